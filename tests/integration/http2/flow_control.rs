//! How streams share a connection, and how a connection ends.

use std::collections::BTreeMap;

use gunwale::wire::http2::PREFACE;
use http::Response;

use super::*;

async fn large_responses() -> Backend {
    let large = noise(1 << 20);
    Backend::new(move |_| std::future::ready(Response::new(body(large.clone())))).await
}

fn window_update(stream: u32, increment: usize) -> Vec<u8> {
    frame(WINDOW_UPDATE, 0, stream, &(increment as u32).to_be_bytes())
}

/// Skips to a DATA frame, and returns its stream and length.
async fn next_data(raw: &mut Raw) -> (u8, usize) {
    loop {
        let header = raw.take(9).await;
        let payload = raw
            .take(u16::from_be_bytes([header[1], header[2]]).into())
            .await;
        assert!(
            ![GOAWAY, RST_STREAM].contains(&header[3]),
            "{header:?} {payload:?}"
        );
        if header[3] == DATA {
            return (header[8], payload.len());
        }
    }
}

#[tokio::test]
async fn streams_take_turns_in_a_small_connection_window() {
    let app = large_responses().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let large_windows = frame(SETTINGS, 0, 0, &[0, 4, 0x10, 0, 0, 0]);
    let mut raw = raw_http2(
        &proxy,
        &[large_windows, get(1), get(3), get(5), get(7)].concat(),
    )
    .await;
    let mut received = BTreeMap::<u8, usize>::new();
    while received.values().all(|&count| count < 1 << 20) {
        let (stream, length) = next_data(&mut raw).await;
        *received.entry(stream).or_default() += length;
        // The window is given back slowly, so that every stream has data waiting.
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        raw.send(window_update(0, length)).await;
    }
    assert!(
        received.len() == 4 && received.values().all(|&count| count > 1 << 18),
        "{received:?}"
    );
}

#[tokio::test]
async fn a_peer_may_give_credit_back_in_small_steps() {
    let app = large_responses().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let start = [
        frame(SETTINGS, 0, 0, &[0, 4, 0, 0x20, 0, 0]),
        window_update(0, 1 << 20),
        get(1),
    ];
    let (mut raw, mut total) = (raw_http2(&proxy, &start.concat()).await, 0);
    while total < 1 << 20 {
        total += next_data(&mut raw).await.1;
    }
    raw.send(
        [window_update(0, 64), window_update(1, 64)]
            .concat()
            .repeat(total / 64),
    )
    .await;
    raw.send(get(3)).await;
    assert_eq!(http2_response(&mut raw).await, Ok(()));
}

#[tokio::test]
async fn a_request_that_is_reset_for_an_error_before_it_starts_is_not_forwarded() {
    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let _raw = raw_http2(&proxy, &[get(1), window_update(1, 0)].concat()).await;
    assert_eq!(proxy.logged("status", 400).await["failure"], "bad_request");
    assert_eq!(app.connections(), 0);
}

#[tokio::test]
async fn a_clients_goaway_closes_its_idle_connection() {
    let proxy = Proxy::start(route("/")).await;
    raw_http2(&proxy, &frame(GOAWAY, 0, 0, &[0; 8]))
        .await
        .rest()
        .await
        .unwrap();
}

#[tokio::test]
async fn an_upload_arrives_whole_after_an_early_response_and_a_goaway() {
    const LENGTH: usize = 1_000_000;
    let (app, mut calls) = Backend::scripted().await;
    let app = app.h2c();
    let proxy = Proxy::start(route("/").to(&app)).await;
    let head = format!("POST / HTTP/1.1\r\nhost: app.test\r\ncontent-length: {LENGTH}\r\n\r\n");
    let mut client = proxy.raw(head).await;
    let mut backend = Raw::new(calls.next_socket().await);
    backend
        .send(
            [
                frame(SETTINGS, 0, 0, &[0, 4, 0, 0x20, 0, 0]),
                window_update(0, LENGTH),
            ]
            .concat(),
        )
        .await;
    backend.take(PREFACE.len()).await;
    while next_frame(&mut backend).await.0 != HEADERS {}
    let goaway = frame(GOAWAY, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 0]);
    backend
        .send([frame(HEADERS, END_STREAM | END_HEADERS, 1, b"\x88"), goaway].concat())
        .await;
    assert_eq!(client.status().await, 200);
    tokio::join!(client.send(noise(LENGTH)), async {
        let mut total = 0;
        while total < LENGTH {
            let (_, length) = next_data(&mut backend).await;
            backend.send(window_update(0, length)).await;
            total += length;
        }
    });
    while next_frame(&mut backend).await.0 != GOAWAY {}
}
