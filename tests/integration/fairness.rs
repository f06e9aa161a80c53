//! One request or one tenant must not hold up the others on its worker.

use std::cell::Cell;
use std::future::poll_fn;
use std::io::Read;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use gunwale::wire::{BodyReader, BodyWriter, Error, Frame, Relay, skip_body};
use http::{Request, Response};
use serde_json::json;
use tokio::net::UdpSocket;
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::{JoinSet, spawn_local};

use crate::harness::*;

async fn compressing(coding: &str, level: u32, routes: String) -> Proxy {
    let (switch, name) = match coding {
        "br" => ("enable-brotli", "brotli-level"),
        _ => ("use-gzip", "gzip-level"),
    };
    let settings = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "controller"},
        "data": {switch: "true", name: level.to_string()},
    });
    let flags = ["--compat=ingress-nginx", "--configmap=default/controller"];
    Proxy::start_with(format!("{settings}\n{routes}"), &flags).await
}

fn nginx_route(path: &str, backend: &Backend) -> String {
    let route = route(path).annotated("kubernetes.io/ingress.class", "nginx");
    route.to(backend).to_string()
}

fn accepting(coding: &str) -> Request<Body> {
    let request = Request::get("/large").header("accept-encoding", coding);
    request.body(body("")).unwrap()
}

fn decode(response: &FullResponse) -> Vec<u8> {
    let mut decoder: Box<dyn Read> = match response.header("content-encoding") {
        "br" => Box::new(brotli::Decompressor::new(&response.body[..], 4096)),
        _ => Box::new(flate2::read::GzDecoder::new(&response.body[..])),
    };
    let mut decoded = Vec::new();
    decoder.read_to_end(&mut decoded).unwrap();
    decoded
}

#[tokio::test]
async fn other_requests_are_served_while_a_response_is_compressed() {
    // Two letters in random order are the slowest input for both codings.
    let text: Vec<_> = noise(256 << 10)
        .iter()
        .map(|byte| b'a' + byte % 2)
        .collect();
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {}\r\n\r\n",
        text.len()
    );
    let small = Backend::with_text("small").await;
    for (coding, level, is_http2) in [("gzip", 9, false), ("gzip", 9, true), ("br", 7, true)] {
        let (large, mut calls) = Backend::scripted().await;
        let routes = nginx_route("/large", &large) + &nginx_route("/small", &small);
        let proxy = compressing(coding, level, routes).await;
        let mut other = Client::http1(proxy.http).await;
        other.get("/small").await;
        let mut client = match is_http2 {
            true => Client::h2c(proxy.http).await,
            false => Client::http1(proxy.http).await,
        };
        let download = tokio::spawn(async move { client.fetch(accepting(coding)).await });
        let (mut backend, _) = calls.next().await;
        backend.send([head.as_bytes(), &text].concat()).await;
        let mut served = 0;
        while served < 10 {
            assert!(
                !download.is_finished(),
                "{coding}: only {served} were served"
            );
            assert_eq!(other.get("/small").await.text(), "small");
            served += 1;
        }
        assert!(decode(&download.await.unwrap()) == text);
    }
}

#[tokio::test]
async fn a_stream_that_is_compressed_off_the_worker_keeps_its_data_and_trailers() {
    let text = noise(150_000);
    let sent = text.clone();
    let large = Backend::new(move |_| {
        let ((sender, content), text) = (streaming(), sent.clone());
        tokio::spawn(async move {
            for part in text.chunks(100) {
                sender.data(text.slice_ref(part)).await;
            }
            sender.trailer("x-sum", "1").await;
        });
        let response = Response::builder().header("content-type", "text/html");
        async { response.body(content).unwrap() }
    });
    let large = large.await.h2c();
    let route = route("/large")
        .annotated("kubernetes.io/ingress.class", "nginx")
        .annotated("nginx.ingress.kubernetes.io/backend-protocol", "GRPC");
    let proxy = compressing("br", 7, route.to(&large).to_string()).await;
    let response = Client::h2c(proxy.http).await.fetch(accepting("br")).await;
    assert!(decode(&response) == text);
    assert_eq!(response.trailers["x-sum"], "1");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn pipelined_requests_take_turns_with_other_connections() {
    use rustix::process::{Pid, Signal, kill_process};

    let proxy = Proxy::start(route("/app")).await;
    let get = |path: &str| format!("GET {path} HTTP/1.1\r\nHost: app.test\r\n\r\n");
    let (mut busy, mut other) = (proxy.raw(get("/")).await, proxy.raw(get("/")).await);
    assert_eq!((busy.status().await, other.status().await), (404, 404));
    // The proxy is stopped, so that it finds both connections ready at once.
    let pid = Pid::from_raw(proxy.id() as i32).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    eventually("the proxy to stop", async || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", proxy.id())).unwrap();
        let stat = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("stat"));
        (threads.flatten().flat_map(stat)).all(|stat| stat.contains(") T "))
    })
    .await;
    busy.send(get("/pipelined").repeat(100)).await;
    other.send(get("/other")).await;
    kill_process(pid, Signal::CONT).unwrap();
    let log = proxy.printed("/other").await;
    let earlier = log.iter().take_while(|line| !line.contains("/other"));
    let earlier = earlier.filter(|line| line.contains("/pipelined")).count();
    assert!(earlier < 10, "{earlier} pipelined requests came first");
    for _ in 0..100 {
        assert_eq!(busy.status().await, 404);
    }
}

const FRAMES: usize = 20_000;

/// A body that never makes its reader wait.
struct FastSource {
    data: Bytes,
    frames_read: Rc<Cell<usize>>,
}

impl BodyReader for FastSource {
    fn poll_frame(&mut self, _: &mut Context<'_>, _: bool) -> Poll<Result<Frame, Error>> {
        self.frames_read.update(|count| count + 1);
        Poll::Ready(Ok(match self.frames_read.get() {
            FRAMES => Frame::Last(self.data.clone()),
            _ => Frame::Data(self.data.clone()),
        }))
    }
}

struct FastSink;

impl BodyWriter for FastSink {
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn push(&mut self, _: Frame) -> Result<(), Error> {
        Ok(())
    }

    fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn poll_closed(&mut self, _: &mut Context<'_>) -> Poll<Error> {
        Poll::Pending
    }
}

/// How many frames `consume` reads before another task gets a datagram that has already arrived.
fn frames_before_io(size: usize, consume: impl AsyncFnOnce(FastSource) + 'static) -> usize {
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_all().build_local(LocalOptions::default());
    let frames_read = Rc::new(Cell::new(0));
    let source = FastSource {
        data: noise(size),
        frames_read: frames_read.clone(),
    };
    runtime.unwrap().block_on(async {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let sender = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        sender.send_to(b"x", socket.local_addr().unwrap()).unwrap();
        let other = spawn_local(async move {
            socket.readable().await.unwrap();
            frames_read.get()
        });
        let busy = spawn_local(async move {
            let mut consuming = pin!(consume(source));
            // An HTTP/2 connection wakes itself like this whenever it has written.
            poll_fn(|cx| {
                cx.waker().wake_by_ref();
                consuming.as_mut().poll(cx)
            })
            .await;
        });
        busy.await.unwrap();
        other.await.unwrap()
    })
}

#[test]
fn a_fast_body_yields_to_other_connections_whatever_the_size_of_its_frames() {
    for (size, most) in [(256 << 10, 8), (1, 2048)] {
        let relayed = frames_before_io(size, async move |mut source| {
            let mut relay = Relay::new(true);
            let relayed = poll_fn(|cx| relay.poll(cx, &mut source, &mut FastSink));
            relayed.await.unwrap();
            assert_eq!(relay.bytes, (FRAMES * size) as u64);
        });
        let skipped = frames_before_io(size, async |mut source| {
            assert!(skip_body(&mut source, Duration::from_secs(600)).await);
        });
        assert!(
            relayed.max(skipped) <= most,
            "{relayed} and {skipped} frames of {size} bytes"
        );
    }
}

#[tokio::test]
async fn wrong_passwords_for_a_slow_hash_do_not_lock_another_namespace_out() {
    let app = Backend::with_text("ok").await;
    // With a cost of 5, this is the hash of "secret".
    let tenants = [("flooded", 14), ("quiet", 5)].map(|(namespace, cost)| {
        let hash =
            format!("ann:$2y${cost:02}$UcZ6HKnpQNC6xwXQ0sHtUO2H7B.LT08tnAVXLpLPXkVOH8TpUDQbm");
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users"},
            "stringData": {"auth": hash},
        });
        let route = (route("/").host(&format!("{namespace}.test")).to(&app))
            .annotated("nginx.ingress.kubernetes.io/auth-type", "basic")
            .annotated("nginx.ingress.kubernetes.io/auth-secret", "users");
        let metadata = format!(r#""metadata":{{"namespace":"{namespace}","#);
        format!("{route}---\n{secret}\n").replace(r#""metadata":{"#, &metadata)
    });
    let proxy = Proxy::start(tenants.concat()).await;
    let address = proxy.http;
    let sign_in = async move |host: &str, pair: &str| {
        let credentials = format!("Basic {}", BASE64_STANDARD.encode(pair));
        let request = Request::get("/").header("host", host);
        let request = request.header("authorization", credentials).body(body(""));
        let mut client = Client::http1(address).await;
        client.fetch(request.unwrap()).await.status
    };
    let mut flood: JoinSet<_> = (0..200)
        .map(|_| async move { sign_in("flooded.test", "ann:wrong").await })
        .collect();
    while flood.join_next().await.unwrap().unwrap() != 503 {}
    assert_eq!(sign_in("quiet.test", "ann:wrong").await, 401);
    assert_eq!(sign_in("quiet.test", "ann:secret").await, 200);
    while flood.try_join_next().is_some() {}
    assert!(flood.len() > 100, "the queue had emptied");
}
