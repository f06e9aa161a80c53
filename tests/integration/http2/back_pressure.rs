//! A stream that is not read stops its own sender, and nothing else.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use h2::SendStream;
use h2::client::SendRequest;
use http::{Request, Response};
use tokio::net::TcpStream;

use crate::harness::*;

const MESSAGE: &[u8; 20] = b"a 20-byte message...";

/// Sends each message in a frame of its own, for as long as the window allows.
async fn send_messages(mut stream: SendStream<Bytes>, sent: Arc<AtomicUsize>) -> Option<()> {
    loop {
        stream.reserve_capacity(MESSAGE.len());
        while stream.capacity() < MESSAGE.len() {
            poll_fn(|cx| stream.poll_capacity(cx)).await?.ok()?;
        }
        stream.send_data(Bytes::from_static(MESSAGE), false).ok()?;
        sent.fetch_add(MESSAGE.len(), Relaxed);
        tokio::task::consume_budget().await;
    }
}

/// `/messages` sends messages without end, `/paused` reads nothing, and other paths respond at once.
async fn backend(sent: Arc<AtomicUsize>) -> Backend {
    let serve = async |tcp, sent: Arc<AtomicUsize>| {
        let mut builder = h2::server::Builder::new();
        builder
            .initial_window_size(100)
            .initial_connection_window_size(1 << 30);
        let (mut connection, mut paused) = (builder.handshake(tcp).await.unwrap(), Vec::new());
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            let path = request.uri().path();
            let stream = respond
                .send_response(Response::new(()), path == "/")
                .unwrap();
            match path {
                "/messages" => drop(tokio::spawn(send_messages(stream, sent.clone()))),
                _ => paused.push((request, stream)),
            }
        }
    };
    Backend::accepting(move |tcp| serve(tcp, sent.clone()))
        .await
        .h2c()
}

async fn connect(proxy: &Proxy) -> SendRequest<Bytes> {
    let mut builder = h2::client::Builder::new();
    builder
        .initial_window_size(100)
        .initial_connection_window_size(1 << 30);
    let tcp = TcpStream::connect(proxy.http).await.unwrap();
    tcp.set_nodelay(true).unwrap();
    let (client, connection) = builder.handshake(tcp).await.unwrap();
    tokio::spawn(connection);
    client
}

fn request(method: &str, path: &str) -> Request<()> {
    Request::builder()
        .method(method)
        .uri(format!("http://app.test{path}"))
        .body(())
        .unwrap()
}

/// Makes healthy requests on the same connections until nothing more is sent, and returns the total.
async fn until_stopped(
    client: &mut SendRequest<Bytes>,
    sent: &AtomicUsize,
    at_least: usize,
) -> usize {
    eventually("the senders to stop", async || {
        let before = sent.load(Relaxed);
        for _ in 0..3 {
            let (response, _) = client.send_request(request("GET", "/"), true).unwrap();
            assert_eq!(response.await.unwrap().status(), 200);
        }
        before >= at_least && sent.load(Relaxed) == before
    })
    .await;
    sent.load(Relaxed)
}

#[tokio::test]
async fn stalled_readers_of_small_messages_cut_no_other_stream() {
    let sent = Arc::new(AtomicUsize::new(0));
    let app = backend(sent.clone()).await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let (mut client, mut stalled) = (connect(&proxy).await, Vec::new());
    for _ in 0..60 {
        let (response, _) = client
            .send_request(request("GET", "/messages"), true)
            .unwrap();
        stalled.push(soon("a response", response).await.unwrap().into_body());
    }
    let total = until_stopped(&mut client, &sent, 60 * 32_000).await;
    assert!(total < 60 * 64 * 1024, "{total} bytes were taken");
    assert_eq!(app.connections(), 1);

    let (body, mut read) = (&mut stalled[0], Vec::new());
    while read.len() < 40_000 {
        let data = soon("more messages", body.data()).await.unwrap().unwrap();
        body.flow_control().release_capacity(data.len()).unwrap();
        read.extend(data);
    }
    assert_eq!(read[..40_000], MESSAGE.repeat(2000));
}

#[tokio::test]
async fn small_message_uploads_to_a_paused_backend_leave_their_connection_open() {
    let (sent, app) = (Arc::new(AtomicUsize::new(0)), backend(Arc::default()).await);
    let proxy = Proxy::start(route("/").to(&app)).await;
    let (mut client, mut uploads) = (connect(&proxy).await, Vec::new());
    for _ in 0..8 {
        let (response, stream) = client
            .send_request(request("POST", "/paused"), false)
            .unwrap();
        let response = soon("a response", response).await.unwrap();
        uploads.push((response, tokio::spawn(send_messages(stream, sent.clone()))));
    }
    let total = until_stopped(&mut client, &sent, 8 * 65_000).await;
    assert!(total < 8 * 96 * 1024, "{total} bytes were taken");
    assert!(uploads.iter().all(|(_, sending)| !sending.is_finished()));
}
