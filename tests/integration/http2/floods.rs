//! Each known flood ends its own connection after a bounded amount of work, and harms no other.

use gunwale::wire::http2::PREFACE;
use http::Response;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

/// The proxy's budget is 10,000 frames.
const FRAMES: u32 = 30_000;

/// Sends `start` and then `repeated` for each odd stream id, while it reads what comes back.
async fn assert_is_stopped(start: &[u8], repeated: impl Fn(u32) -> Vec<u8>) {
    let (silent, _calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&silent)).await;
    let before = proxy.peak_mebibytes();
    let flood = Vec::from_iter((0..FRAMES).flat_map(|index| repeated(2 * index + 3)));
    let bytes = [PREFACE, &frame(SETTINGS, 0, 0, b""), start, &flood].concat();
    let (mut reader, mut writer) = TcpStream::connect(proxy.http).await.unwrap().into_split();
    let mut output = Vec::new();
    let both = async { tokio::join!(writer.write_all(&bytes), reader.read_to_end(&mut output)) };
    soon("the connection to end", both).await.1.unwrap();
    let last = &output[output.len() - 17..];
    assert_eq!((last[3], last[16]), (GOAWAY, ENHANCE_YOUR_CALM));
    assert!(
        output.len() < 256 * 1024,
        "{} bytes came back",
        output.len()
    );
    assert_unharmed(&proxy, before).await;
}

async fn assert_unharmed(proxy: &Proxy, mebibytes_before: f64) {
    assert_eq!(proxy.get_from("other.test", "/").await.status, 404);
    let growth = proxy.peak_mebibytes() - mebibytes_before;
    assert!(growth < 24.0, "grew by {growth} MiB");
}

fn post(stream: u32) -> Vec<u8> {
    frame(HEADERS, END_HEADERS, stream, &[b"\x83", &GET[1..]].concat())
}

#[tokio::test]
async fn rapid_resets() {
    assert_is_stopped(b"", |id| {
        [get(id), frame(RST_STREAM, 0, id, &[0, 0, 0, 8])].concat()
    })
    .await;
}

#[tokio::test]
async fn provoked_resets() {
    assert_is_stopped(b"", |id| {
        [get(id), frame(WINDOW_UPDATE, 0, id, &[0; 4])].concat()
    })
    .await;
    assert_is_stopped(b"", |id| [get(id), frame(DATA, 0, id, b"late")].concat()).await;
}

#[tokio::test]
async fn streams_past_the_limit() {
    assert_is_stopped(b"", get).await;
}

#[tokio::test]
async fn continuation_frames() {
    let start = frame(HEADERS, END_STREAM, 1, GET);
    assert_is_stopped(&start, |_| frame(CONTINUATION, 0, 1, b"")).await;
    assert_is_stopped(&start, |_| frame(CONTINUATION, 0, 1, &[0x90; 100])).await;
}

#[tokio::test]
async fn empty_discarded_and_unknown_frames() {
    assert_is_stopped(&post(1), |_| frame(DATA, 0, 1, b"")).await;
    let reset = [post(1), frame(WINDOW_UPDATE, 0, 1, &[0; 4])].concat();
    assert_is_stopped(&reset, |_| frame(DATA, 0, 1, &[0; 30])).await;
    assert_is_stopped(b"", |_| frame(0x77, 0, 0, b"")).await;
}

#[tokio::test]
async fn pings() {
    assert_is_stopped(b"", |_| frame(PING, 0, 0, b"12345678")).await;
}

#[tokio::test]
async fn settings() {
    assert_is_stopped(&get(1), |id| {
        frame(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, id as u8])
    })
    .await;
}

#[tokio::test]
async fn priorities() {
    assert_is_stopped(b"", |id| frame(PRIORITY, 0, id, &[0, 0, 0, 1, 9])).await;
}

#[tokio::test]
async fn a_header_block_that_expands_gets_431() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let before = proxy.peak_mebibytes();
    // Each block refers 12,000 times to one value of 3,967 bytes, which makes 48 MB.
    let block = [
        GET,
        b"\x40\x01x\x7f\x80\x1e",
        &[b'a'; 3967],
        &[0xbe; 12_000],
    ]
    .concat();
    let bomb = |stream| frame(HEADERS, END_STREAM | END_HEADERS, stream, &block);
    let mut raw = raw_http2(&proxy, &Vec::from_iter((1..100).step_by(2).flat_map(bomb))).await;
    for _ in 0..50 {
        assert_eq!(http2_response(&mut raw).await, Ok(()));
    }
    proxy.logged("status", 431).await;
    assert_eq!(app.connections(), 0);
    assert_unharmed(&proxy, before).await;
}

#[tokio::test]
async fn windows_of_one_byte() {
    let app = Backend::new(|_| async { Response::new(body(noise(1 << 20))) }).await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let before = proxy.peak_mebibytes();
    let no_window = frame(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    let mut raw = raw_http2(&proxy, &[no_window, get(1)].concat()).await;
    assert_eq!(http2_response(&mut raw).await, Ok(()));
    let mut rounds = 0;
    let goaway = loop {
        raw.send(frame(WINDOW_UPDATE, 0, 1, &[0, 0, 0, 1])).await;
        if let (GOAWAY, payload) = next_frame(&mut raw).await {
            break payload;
        }
        rounds += 1;
        assert!(rounds < FRAMES);
    };
    assert_eq!(goaway[7], ENHANCE_YOUR_CALM);
    assert_unharmed(&proxy, before).await;
}

#[tokio::test]
async fn a_client_that_sends_requests_and_reads_nothing_is_cut() {
    let large = "x".repeat(30_000);
    let app = Backend::new(move |_| {
        let response = Response::builder().header("large", &large).body(body(""));
        async { response.unwrap() }
    })
    .await;
    let proxy = Proxy::start_with(route("/").to(&app), &["--stall-timeout=1s"]).await;
    let before = proxy.peak_mebibytes();
    let mut tcp = TcpStream::connect(proxy.http).await.unwrap();
    tcp.write_all(&[PREFACE, &frame(SETTINGS, 0, 0, b"")].concat())
        .await
        .unwrap();
    let mut streams = (1..).step_by(2);
    eventually("the proxy to close the connection", async || {
        let requests = Vec::from_iter(streams.by_ref().take(100).flat_map(get));
        tcp.write_all(&requests).await.is_err()
    })
    .await;
    assert_unharmed(&proxy, before).await;
}

#[tokio::test]
async fn ordinary_traffic_earns_its_control_frames() {
    let proxy = Proxy::start(route("/")).await;
    let mut raw = raw_http2(&proxy, b"").await;
    let chatter = [
        frame(PING, 0, 0, b"12345678"),
        frame(WINDOW_UPDATE, 0, 0, &[0, 0, 0, 99]),
    ];
    for stream in (1..FRAMES / 5).step_by(2) {
        raw.send([chatter.concat().repeat(5), get(stream)].concat())
            .await;
        assert_eq!(http2_response(&mut raw).await, Ok(()));
    }
}
