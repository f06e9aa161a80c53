//! Our HTTP/2, against the `h2` crate and against frames that no library would send.

mod back_pressure;
mod exchanges;
mod floods;
mod flow_control;

use crate::harness::*;
use crate::properties::frames::frame;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const PRIORITY: u8 = 2;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const ENHANCE_YOUR_CALM: u8 = 11;
/// `GET http://app.test/` in HPACK.
const GET: &[u8] = b"\x82\x86\x84\x01\x08app.test";

fn get(stream: u32) -> Vec<u8> {
    frame(HEADERS, END_STREAM | END_HEADERS, stream, GET)
}

async fn raw_http2(proxy: &Proxy, frames: &[u8]) -> Raw {
    let preface = gunwale::wire::http2::PREFACE;
    proxy
        .raw([preface, &frame(SETTINGS, 0, 0, b""), frames].concat())
        .await
}

/// Returns the frame's type and payload.
async fn next_frame(raw: &mut Raw) -> (u8, Vec<u8>) {
    let header = raw.take(9).await;
    (
        header[3],
        raw.take(u16::from_be_bytes([header[1], header[2]]).into())
            .await,
    )
}

/// Skips to a response's headers, or else gives the error code of a GOAWAY.
async fn http2_response(raw: &mut Raw) -> Result<(), u8> {
    loop {
        match next_frame(raw).await {
            (HEADERS, _) => return Ok(()),
            (GOAWAY, payload) => return Err(payload[7]),
            _ => {}
        }
    }
}

#[tokio::test]
async fn unfinished_http2_headers_end_their_connection() {
    let proxy = Proxy::start_with(route("/"), &["--head-timeout", "100ms"]).await;
    let (start, end) = GET.split_at(3);
    let start = frame(HEADERS, END_STREAM, 1, start);
    let whole = [start.clone(), frame(CONTINUATION, END_HEADERS, 1, end)].concat();
    let mut idle = raw_http2(&proxy, &whole).await;
    assert_eq!(http2_response(&mut idle).await, Ok(()));

    for unfinished in [&start, &whole[..whole.len() - 1]] {
        raw_http2(&proxy, unfinished).await.rest().await.unwrap();
    }
    idle.send(frame(HEADERS, END_STREAM | END_HEADERS, 3, GET))
        .await;
    assert_eq!(http2_response(&mut idle).await, Ok(()));
}

#[tokio::test]
async fn a_burst_of_http2_resets_past_the_limit_ends_the_connection() {
    let cancelled = |stream| [get(stream), frame(RST_STREAM, 0, stream, &[0, 0, 0, 8])].concat();
    let mut burst: Vec<_> = (1..60).step_by(2).flat_map(cancelled).collect();
    burst.extend(get(61));
    for (flags, outcome) in [
        (&[][..], Ok(())),
        (&["--max-resets=29"], Err(ENHANCE_YOUR_CALM)),
        (&["--max-streams=10"], Err(ENHANCE_YOUR_CALM)),
        (&["--max-streams=10", "--max-resets=30"], Ok(())),
    ] {
        let proxy = Proxy::start_with(route("/"), flags).await;
        let mut raw = raw_http2(&proxy, &burst).await;
        assert_eq!(http2_response(&mut raw).await, outcome, "{flags:?}");
    }
}

#[tokio::test]
async fn a_malformed_request_is_reset_and_logged_and_its_connection_lives() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut raw = raw_http2(&proxy, b"").await;
    let fields: [&[u8]; 4] = [
        b"\0\x01x\x07a\r\nb: c",
        b"\0\x01X\x01a",
        b"\0\x11transfer-encoding\x07chunked",
        b"\0\x0econtent-length\x015",
    ];
    for (stream, field) in (1..).step_by(2).zip(fields) {
        raw.send(frame(
            HEADERS,
            END_STREAM | END_HEADERS,
            stream,
            &[GET, field].concat(),
        ))
        .await;
        while next_frame(&mut raw).await != (RST_STREAM, vec![0, 0, 0, 1]) {}
    }
    assert_eq!(proxy.logged("failure", "bad_request").await["status"], 400);
    assert_eq!(app.connections(), 0);
    raw.send(get(99)).await;
    assert_eq!(http2_response(&mut raw).await, Ok(()));
}
