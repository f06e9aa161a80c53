//! Pods that reject requests at once.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use http::{Request, Response};
use hyper::body::Incoming;

use crate::harness::*;

#[derive(Clone, Copy, Debug)]
enum Rejection {
    TooManyRequests,
    TrailersOnly,
    Trailers,
}

async fn reject(rejection: Rejection) -> Response<Body> {
    let head = Response::builder().header("x-rejected", "1");
    match rejection {
        Rejection::TooManyRequests => head.status(429).body(body("")),
        Rejection::TrailersOnly => head.header("grpc-status", "14").body(body("")),
        Rejection::Trailers => {
            let (sender, trailers) = streaming();
            sender.trailer("grpc-status", "14").await;
            head.body(trailers)
        }
    }
    .unwrap()
}

async fn work(_: Request<Incoming>) -> Response<Body> {
    tokio::time::sleep(Duration::from_millis(20)).await;
    Response::new(body(""))
}

#[tokio::test]
async fn a_pod_that_rejects_gets_less_than_its_share() {
    use Rejection::*;
    for rejection in [TooManyRequests, TrailersOnly, Trailers] {
        let mut pods = vec![Backend::new(move |_| reject(rejection)).await.h2c()];
        for _ in 0..3 {
            pods.push(Backend::new(work).await.h2c());
        }
        let proxy = Proxy::start(pods.iter().fold(route("/"), |route, pod| route.to(pod))).await;
        let client = Client::h2c(proxy.http).await;
        let caller = async |_| {
            let mut rejected = 0;
            for _ in 0..25 {
                let call = Request::post("/").header("content-type", "application/grpc");
                let call = call.body(body("message")).unwrap();
                let response = client.share().fetch(call).await;
                rejected += u32::from(response.headers.contains_key("x-rejected"));
            }
            rejected
        };
        let rejected: u32 = join_all((0..16).map(caller)).await.into_iter().sum();
        println!("{rejection:?}: {rejected} of 400");
        assert!((1..60).contains(&rejected), "{rejection:?}: {rejected}");
    }
}

#[tokio::test]
async fn one_client_over_its_quota_moves_no_other_traffic() {
    let pod = |name: &'static str| {
        Backend::new(move |request| async move {
            let is_limited = request.uri().path() == "/limited";
            let head = Response::builder().status(if is_limited { 429 } else { 200 });
            head.body(body(name)).unwrap()
        })
    };
    let pods = join_all(["a", "b", "c", "d"].map(pod)).await;
    let route = (pods.iter().fold(route("/"), |route, pod| route.to(pod)))
        .annotated("nginx.ingress.kubernetes.io/affinity", "cookie");
    for is_sticky in [false, true] {
        let proxy = Proxy::start(&route).await;
        let mut client = Client::http1(proxy.http).await;
        let first = client.get("/").await;
        let session = first.header("set-cookie").split(';').next().unwrap();
        for _ in 0..100 {
            let cookie = if is_sticky { session } else { "none=" };
            let request = Request::get("/limited").header("cookie", cookie);
            let response = client.fetch(request.body(body("")).unwrap()).await;
            assert_eq!(response.status, 429);
            assert!(!is_sticky || response.text() == first.text());
        }

        let mut shares = BTreeMap::new();
        for _ in 0..40 {
            *shares.entry(client.get("/").await.text()).or_insert(0) += 1;
        }
        assert_eq!(shares.into_values().collect::<Vec<_>>(), [10; 4]);
        assert_eq!(proxy.metric("gunwale_ejections_total").await, 0.0);
    }
}

#[tokio::test]
async fn a_pod_that_passes_probes_but_hangs_gets_less_than_its_share() {
    let (arrived, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let hung = Backend::new(move |request| {
        let arrived = arrived.clone();
        async move {
            if request.uri() != "*" {
                arrived.send(()).unwrap();
                std::future::pending::<()>().await;
            }
            Response::new(body(""))
        }
    })
    .await;
    let well = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&hung).to(&well)).await;
    let client = Client::h2c(proxy.http).await;
    eventually("a smaller share", async || {
        let mut abandoned = 0;
        for _ in 0..40 {
            let mut caller = client.share();
            tokio::select! {
                _ = caller.get("/") => {}
                _ = arrivals.recv() => abandoned += 1,
            }
        }
        abandoned < 8
    })
    .await;
}
