//! Pods that stop responding, and pods that only seem to. Each test runs its cases together, because
//! they spend their time waiting. `tests/faults` has the cases that drop packets.

mod outage;
mod pod;

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use http::{Method, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use crate::harness::*;
use outage::{Callers, Traffic, WORKERS};
use pod::{Pod, Protocol};

#[tokio::test]
async fn frozen_pods_get_no_requests_until_they_thaw() {
    let cases = [
        (Protocol::Http1, Traffic::Pooled),
        (Protocol::Http1, Traffic::Sticky),
        (Protocol::H2c, Traffic::Pooled),
        (Protocol::Tls("http/1.1"), Traffic::Fresh),
        (Protocol::Tls("h2"), Traffic::Pooled),
    ];
    let cases =
        cases.map(|(protocol, traffic)| outage::of_one_pod(protocol, traffic, 22, Pod::freeze));
    tokio::join!(
        join_all(cases),
        outage::of_the_zone(22, Pod::freeze),
        outage::during_a_call(Protocol::H2c, Pod::freeze),
    );
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Workload {
    LongPolls,
    Streams,
    SlowEverywhere,
    /// Every request waits at the same pod, and no other request shows that the pod works.
    StickyLongPolls,
}

#[tokio::test]
async fn callers_that_give_up_eject_no_healthy_pod() {
    use Workload::*;
    join_all([LongPolls, Streams, SlowEverywhere, StickyLongPolls].map(ejects_nothing)).await;
}

async fn ejects_nothing(workload: Workload) {
    let was_probed = Arc::new(AtomicBool::new(false));
    let pods = join_all([(); 3].map(|()| {
        let was_probed = was_probed.clone();
        Backend::new(move |request| {
            let is_probe = request.method() == Method::OPTIONS && request.uri() == "*";
            was_probed.fetch_or(is_probe, SeqCst);
            async move {
                match (workload, request.uri().path()) {
                    (Workload::SlowEverywhere, _) => sleep(Duration::from_secs(5)).await,
                    (Workload::Streams, "/wait") => {
                        let (sender, stream) = streaming();
                        tokio::spawn(async move { (pending::<()>().await, sender) });
                        return Response::new(stream);
                    }
                    (_, "/wait") => pending().await,
                    _ => {}
                }
                Response::new(body("ok"))
            }
        })
    }))
    .await;
    let route = (pods.iter().fold(route("/"), |route, pod| route.to(pod)))
        .annotated("nginx.ingress.kubernetes.io/affinity", "cookie");
    let proxy = Proxy::start_with(route, &WORKERS).await;
    let mut callers = Callers::of(&proxy).await;
    if workload == Workload::StickyLongPolls {
        callers.stick_to("ok").await;
    }
    assert!(callers.last_failure("/wait", 10).await.is_some());
    let ejections = proxy.metric("gunwale_ejections_total").await;
    assert_eq!(ejections, 0.0, "{workload:?}");
    assert!(was_probed.load(SeqCst) || workload == Workload::Streams);
}

#[tokio::test]
async fn timeouts_at_every_pod_eject_none() {
    let pods = join_all([(); 4].map(|()| Backend::new(|_| pending()))).await;
    let route = pods.iter().fold(route("/"), |route, pod| route.to(pod));
    let proxy = Proxy::start_with(route, &["--reply-timeout", "50ms"]).await;
    let client = Client::h2c(proxy.http).await;
    let statuses = join_all((0..40).map(async |_| client.share().get("/").await.status)).await;
    assert_eq!(statuses, [504; 40]);
    assert_eq!(proxy.metric("gunwale_ejections_total").await, 0.0);
}

#[tokio::test]
async fn an_http2_upload_that_is_not_being_read_is_not_cut() {
    const WIDE_WINDOWS: &[u8] =
        b"\0\0\x06\x04\0\0\0\0\0\0\x04\x70\0\0\0\0\0\x04\x08\0\0\0\0\0\x70\0\0\0";
    const STATUS_200: &[u8] = b"\0\0\x01\x01\x04\0\0\0\x01\x88";
    let (app, mut calls) = Backend::scripted().await;
    let app = app.h2c();
    let proxy = Proxy::start(route("/").to(&app)).await;
    let mut client = Client::h2c(proxy.http).await;
    let upload = http::Request::post("/").body(body(vec![0; 16 << 20]));
    let (response, _connection) = tokio::join!(client.send(upload.unwrap()), async {
        let mut connection = Raw::new(calls.next_socket().await);
        connection.send(WIDE_WINDOWS).await;
        // The proxy gets no acknowledgement, so it tests the pod with a second connection.
        let mut second = calls.next_socket().await;
        second.write_all(WIDE_WINDOWS).await.unwrap();
        soon("its end", second.read_to_end(&mut Vec::new()))
            .await
            .unwrap();
        connection.send(STATUS_200).await;
        connection
    });
    assert_eq!(response.unwrap().status(), 200);
}
