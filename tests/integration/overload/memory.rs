//! Each flood here would take several times the memory budget.

use std::future::pending;

use bytes::Bytes;
use gunwale::wire::http2::PREFACE;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::raise_own_descriptor_limit;
use crate::harness::*;
use crate::properties::frames::frame;

const BUDGET_MIB: u64 = 48;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
static CHUNK: [u8; 16 << 10] = [b'x'; 16 << 10];

/// Sends a body without end for a GET, and never reads or answers an upload.
async fn flooded(request: Request<Incoming>) -> Response<Body> {
    if request.method() == "POST" {
        return pending().await;
    }
    let chunks = futures_util::stream::repeat_with(|| Ok(Frame::data(Bytes::from_static(&CHUNK))));
    Response::new(BodyExt::boxed(StreamBody::new(chunks)))
}

async fn start(flooded: &Backend, neighbour: &Backend) -> Proxy {
    raise_own_descriptor_limit();
    let routes = [route("/").to(flooded), route("/neighbour").to(neighbour)];
    let budget = format!("--max-memory={BUDGET_MIB}MiB");
    Proxy::start_with(format!("{}{}", routes[0], routes[1]), &[&budget]).await
}

/// A field of `/proc/PID/status`, in MiB.
fn status_field(proxy: &Proxy, name: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.id())).unwrap();
    let mut words = status.split_once(name).unwrap().1.split_whitespace();
    words.next().unwrap().parse::<u64>().unwrap() >> 10
}

/// The flood returns its connections, which stay open until the peak has been read.
async fn survives(proxy: &Proxy, flood: impl Future<Output = Vec<TcpStream>>) {
    let before = status_field(proxy, "RssAnon:");
    let mut neighbour = Client::h2c(proxy.http).await;
    let flooding = async {
        let connections = flood.await;
        proxy.wait_for_log("shedding load").await;
        connections
    };
    let working = async {
        loop {
            assert_eq!(neighbour.post("/neighbour", "hello").await.text(), "hello");
        }
    };
    let connections = tokio::select! {
        connections = flooding => connections,
        never = working => never,
    };
    let peak = status_field(proxy, "VmHWM:") - status_field(proxy, "RssFile:");
    assert!(peak <= BUDGET_MIB, "the peak was {peak} MiB");
    drop(connections);
    eventually("the memory to be returned", async || {
        status_field(proxy, "RssAnon:") <= before + 12
    })
    .await;
}

/// Returns once the proxy has read all that was sent, and has answered `probe` or has disconnected.
async fn until_read(connections: &mut [TcpStream], probe: &[u8], answer: &[u8]) {
    for tcp in connections {
        let (_, mut read) = (tcp.write_all(probe).await, Vec::new());
        while !read.windows(answer.len()).any(|part| part == answer)
            && matches!(soon("an answer", tcp.read_buf(&mut read)).await, Ok(1..))
        {}
    }
}

async fn until_pinged(connections: &mut [TcpStream], payload: &[u8; 8]) {
    until_read(connections, &frame(PING, 0, 0, payload), payload).await;
}

/// Opens 128 streams on a connection whose windows take no response data.
async fn open_streams(proxy: &Proxy, method: u8, flags: u8) -> TcpStream {
    let block = [&[method][..], b"\x86\x84\x01\x08app.test"].concat();
    let mut bytes = [PREFACE, &frame(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0])].concat();
    for stream in (1..256).step_by(2) {
        bytes.extend(frame(HEADERS, END_HEADERS | flags, stream, &block));
    }
    let mut tcp = TcpStream::connect(proxy.http).await.unwrap();
    let _ = tcp.write_all(&bytes).await;
    tcp
}

#[tokio::test]
async fn stalled_downloads_stay_within_the_budget() {
    let neighbour = Backend::echo().await;
    let app = Backend::new(flooded).await.h2c();
    let proxy = start(&app, &neighbour).await;
    let flood = async {
        let mut connections = Vec::new();
        for _ in 0..30 {
            connections.push(open_streams(&proxy, 0x82, END_STREAM).await);
            until_pinged(connections.last_chunk_mut::<1>().unwrap(), b"opened..").await;
        }
        proxy.logged("failure", "overloaded").await;
        connections
    };
    survives(&proxy, flood).await;
    let line = proxy.logged("failure", "overloaded").await;
    assert!(line.to_string().contains("memory is short"), "{line}");
    assert!(proxy.metric("gunwale_shed_total kind=\"request\"").await > 0.0);
    let budget = proxy.metric("gunwale_memory_budget_bytes").await;
    assert_eq!(budget, (BUDGET_MIB << 20) as f64);
    assert!((1.0..budget).contains(&proxy.metric("gunwale_memory_used_bytes").await));
}

/// Refusing new requests cannot help here, because every stream is open before the data comes.
#[tokio::test]
async fn uploads_that_begin_at_once_stay_within_the_budget() {
    let neighbour = Backend::echo().await;
    let app = Backend::new(flooded).await.h2c();
    let proxy = start(&app, &neighbour).await;
    let flood = async {
        let mut connections = Vec::new();
        for _ in 0..16 {
            connections.push(open_streams(&proxy, 0x83, 0).await);
        }
        until_pinged(&mut connections, b"opened..").await;
        for tcp in &mut connections {
            for stream in (1..256).step_by(2) {
                let data = frame(DATA, 0, stream, &CHUNK[1..]);
                let _ = tcp.write_all(&data.repeat(4)).await;
            }
        }
        until_pinged(&mut connections, b"uploaded").await;
        connections
    };
    survives(&proxy, flood).await;
    let line = proxy.logged("failure", "overloaded").await;
    assert!(
        line.to_string().contains("this transfer was slow"),
        "{line}"
    );
}

#[tokio::test]
async fn unfinished_headers_stay_within_the_budget() {
    let neighbour = Backend::echo().await;
    let proxy = start(&neighbour, &neighbour).await;
    let start = [&b"GET / HTTP/1.1\r\nx: "[..], &CHUNK.repeat(3)].concat();
    let flood = async {
        let mut connections = Vec::new();
        for _ in 0..2000 {
            let mut tcp = TcpStream::connect(proxy.http).await.unwrap();
            let _ = tcp.write_all(&start).await;
            connections.push(tcp);
        }
        until_read(&mut connections, b"\r\n\r\n", b"HTTP/1.1").await;
        connections
    };
    survives(&proxy, flood).await;
}
