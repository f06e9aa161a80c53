//! Outages under default settings, with callers that give up after two seconds. The caller of this
//! module supplies the cause, which lasts until its result is dropped.

use std::time::Duration;

use futures_util::future::join_all;
use http::Request;
use http_body_util::BodyExt;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};

use super::pod::{Pod, Protocol};
use crate::harness::*;

pub(crate) const WORKERS: [&str; 2] = ["--workers", "4"];
const PATIENCE: Duration = Duration::from_secs(2);
const REQUESTS_PER_SECOND: u32 = 4;
const EJECTED_WITHIN: Duration = Duration::from_secs(15);
const NOTICED_WITHIN: Duration = Duration::from_secs(20);

/// One connection to each worker, all from the same address.
pub(crate) struct Callers {
    clients: Vec<Client>,
    cookie: String,
}

impl Callers {
    pub(crate) async fn of(proxy: &Proxy) -> Self {
        Self {
            clients: join_all([proxy.http; 4].map(Client::h2c)).await,
            cookie: "none=".into(),
        }
    }

    async fn call(&self, turn: u32, path: &str) -> FullResponse {
        let request = Request::get(path).header("cookie", &self.cookie);
        let mut client = self.clients[turn as usize % self.clients.len()].share();
        client.fetch(request.body(body("")).unwrap()).await
    }

    /// Gives each worker connections to a few pods.
    pub(crate) async fn warm_up(&self) {
        for turn in 0..12 {
            assert_eq!(self.call(turn, "/").await.status, 200);
        }
    }

    /// Calls until a response has this body, and returns that response.
    pub(crate) async fn reach(&self, text: &str) -> FullResponse {
        let mut found = None;
        eventually(text, async || {
            found = Some(self.call(0, "/").await).filter(|response| response.text() == text);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub(crate) async fn stick_to(&mut self, text: &str) {
        let response = self.reach(text).await;
        let cookie = response.header("set-cookie").split(';').next();
        self.cookie = cookie.unwrap().into();
    }

    /// Calls at a steady rate. Returns when the last failed call began.
    pub(crate) async fn last_failure(&self, path: &str, seconds: u32) -> Option<Duration> {
        let started = Instant::now();
        let calls = (0..seconds * REQUESTS_PER_SECOND).map(async |turn| {
            let offset = Duration::from_secs(turn.into()) / REQUESTS_PER_SECOND;
            sleep_until(started + offset).await;
            let response = timeout(PATIENCE, self.call(turn, path)).await;
            (!response.is_ok_and(|response| response.status == 200)).then_some(offset)
        });
        join_all(calls).await.into_iter().flatten().max()
    }

    pub(crate) async fn expect_failures_to_stop(&self, case: &str, seconds: u32) {
        let last = self.last_failure("/", seconds).await;
        println!("{case}: the last failed call began at {last:?}");
        assert!(last.is_some_and(|last| last < EJECTED_WITHIN), "{case}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Traffic {
    /// The pod fails while it has pooled connections.
    Pooled,
    /// The pod fails before its first connection.
    Fresh,
    /// Every caller has a session on the pod.
    Sticky,
}

pub(crate) async fn of_one_pod<T>(
    protocol: Protocol,
    traffic: Traffic,
    seconds: u32,
    cause: impl AsyncFn(&Pod) -> T,
) {
    let pods = join_all(["victim", "b", "c"].map(|name| Pod::start(name, protocol))).await;
    let mut route = (pods.iter()).fold(route("/"), |route, pod| route.to(&pod.backend));
    if traffic == Traffic::Sticky {
        route = route.annotated("nginx.ingress.kubernetes.io/affinity", "cookie");
    }
    let proxy = Proxy::start_with(route, &WORKERS).await;
    let mut callers = Callers::of(&proxy).await;
    match traffic {
        Traffic::Pooled => callers.warm_up().await,
        Traffic::Fresh => {}
        Traffic::Sticky => callers.stick_to("victim").await,
    }

    let (outage, case) = (cause(&pods[0]).await, format!("{protocol:?}, {traffic:?}"));
    callers.expect_failures_to_stop(&case, seconds).await;
    assert!(proxy.metric("gunwale_ejections_total").await >= 1.0);

    drop(outage);
    let recovered = Instant::now();
    callers.reach("victim").await;
    println!("{case}: back after {:?}", recovered.elapsed());
}

/// The zone has twelve of the fourteen pods, which is far more than errors may eject.
pub(crate) async fn of_the_zone<T>(seconds: u32, cause: impl AsyncFn(&Pod) -> T) {
    let zones = [&["near"; 12][..], &["far"; 2]].concat();
    let pods = join_all(zones.iter().map(|zone| Pod::start(zone, Protocol::Http1))).await;
    let slices = pods.iter().zip(&zones).map(|(pod, zone)| {
        let (ip, port) = (pod.backend.address.ip(), pod.backend.address.port());
        let labels = json!({"kubernetes.io/service-name": "app"});
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"name": format!("app-{port}"), "labels": labels},
            "ports": [{"port": port}],
            "endpoints": [{"addresses": [ip], "zone": zone}],
        });
        format!("---\n{slice}\n")
    });
    let manifests = slices.collect::<String>() + &route("/").to_string();
    let flags = [&WORKERS[..], &["--zone-aware", "--zone", "near"]].concat();
    let proxy = Proxy::start_with(manifests, &flags).await;
    let callers = Callers::of(&proxy).await;
    callers.warm_up().await;

    let outage = join_all(pods[..12].iter().map(|pod| cause(pod))).await;
    callers.expect_failures_to_stop("the zone", seconds).await;
    drop(outage);
    callers.reach("near").await;
}

/// A gRPC call is open on an HTTP/2 connection to a pod that has left the slice.
pub(crate) async fn during_a_call<T>(protocol: Protocol, cause: impl AsyncFn(&Pod) -> T) {
    let pods = join_all(["old", "new"].map(|name| Pod::start(name, protocol))).await;
    let proxy = Proxy::start(route("/").to(&pods[0].backend)).await;
    let (_sender, messages) = streaming();
    let call = Request::post("/echo").header("content-type", "application/grpc");
    let mut client = Client::h2c(proxy.http).await;
    let response = client.send(call.body(messages).unwrap()).await.unwrap();
    proxy.apply(route("/").to(&pods[1].backend)).await;

    let _outage = cause(&pods[0]).await;
    expect_end(&format!("a call over {protocol:?}"), response.collect())
        .await
        .ok();
    let entry = proxy.logged("path", "/echo").await;
    assert_eq!(entry["failure"], "backend_failed");
    assert_eq!(entry["failure_detail"], "timed out");
}

pub(crate) async fn expect_end<T>(case: &str, request: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let ended = timeout(NOTICED_WITHIN, request).await;
    println!("{case}: waited for {:?}", started.elapsed());
    ended.unwrap_or_else(|_| panic!("{case} still hangs"))
}
