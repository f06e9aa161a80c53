//! What clients do not read, we do not hold. `benches/soak` sends a 5 GiB body.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::*;

const LARGE_BODY: usize = 256 << 20;

#[tokio::test]
async fn two_thousand_stalled_clients_hold_up_nobody_and_little_memory() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
    let (app, (large, sent)) = (Backend::with_text("ok").await, sending_a_large_body().await);
    let manifests = format!("{}{}", route("/").to(&app), route("/large").to(&large));
    let flags = [
        "--handshake-timeout=1h",
        "--head-timeout=1h",
        "--stall-timeout=1h",
    ];
    let proxy = Proxy::start_with(manifests, &flags).await;
    let is_serving = async || {
        for mut client in proxy.every_client().await {
            assert_eq!(client.get("/").await.text(), "ok");
        }
    };
    is_serving().await;
    let before = proxy.peak_mebibytes();

    // Readers are the fewest, because each also fills megabytes of the kernel's buffers.
    let mut stalled = Vec::new();
    for _ in 0..100 {
        let mut reader = proxy
            .raw("GET /large HTTP/1.1\r\nHost: app.test\r\n\r\n")
            .await;
        assert!(reader.read_headers().await.starts_with("HTTP/1.1 200"));
        stalled.push(reader);
    }
    for _ in 0..950 {
        stalled.push(proxy.raw("GET / HTTP/1.1\r\nHost: app").await);
        stalled.push(Raw::connect(proxy.https).await);
    }
    eventually("every buffer to fill", async || {
        let sent_before = sent.load(Relaxed);
        is_serving().await;
        sent.load(Relaxed) == sent_before
    })
    .await;
    assert!(proxy.metric("gunwale_open_connections").await >= 2000.0);
    let added = proxy.peak_mebibytes() - before;
    println!("2,000 stalled clients added {added:.1} MiB");
    assert!(added < 100.0);
}

#[tokio::test]
async fn a_large_body_through_a_slow_reader_takes_little_memory() {
    let (app, (large, _)) = (Backend::with_text("ok").await, sending_a_large_body().await);
    let manifests = format!("{}{}", route("/").to(&app), route("/large").to(&large));
    let proxy = Proxy::start(manifests).await;
    // The first is spliced and the second copied.
    let mut clients = [
        Client::http1(proxy.http).await,
        Client::h2c(proxy.http).await,
    ];
    for client in &mut clients {
        client.get("/").await;
    }
    let before = proxy.peak_mebibytes();
    for client in &mut clients {
        let request = Request::get("/large").body(body("")).unwrap();
        let (mut response, mut received) = (client.send(request).await.unwrap(), 0);
        while let Some(frame) = soon("more of the body", response.frame()).await {
            let length = frame.unwrap().into_data().unwrap().len();
            // Dawdles after each 32 MiB, far longer than the backend takes to send as much.
            if (received + length) >> 25 > received >> 25 {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            received += length;
        }
        assert_eq!(received, LARGE_BODY);
    }
    let added = proxy.peak_mebibytes() - before;
    println!("a large body added {added:.1} MiB");
    assert!(added < 10.0);
}

/// Answers one request on each connection, and counts the chunks that it has been able to send.
async fn sending_a_large_body() -> (Backend, Arc<AtomicUsize>) {
    let (sent, chunk) = (Arc::new(AtomicUsize::new(0)), noise(1 << 18));
    let count = sent.clone();
    let backend = Backend::accepting(move |mut tcp| {
        let (count, chunk) = (count.clone(), chunk.clone());
        let sending = async move {
            SockRef::from(&tcp).set_send_buffer_size(chunk.len())?;
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(tcp.read_u8().await?);
            }
            let head = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {LARGE_BODY}\r\n\r\n"
            );
            tcp.write_all(head.as_bytes()).await?;
            for _ in 0..LARGE_BODY / chunk.len() {
                tcp.write_all(&chunk).await?;
                count.fetch_add(1, Relaxed);
            }
            std::io::Result::Ok(())
        };
        async { drop(sending.await) }
    });
    (backend.await, sent)
}
