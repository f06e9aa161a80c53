//! Large scrapes, scrapers that stall, and the gauge of ready endpoints.

use std::collections::HashSet;

use http::Request;
use serde_json::json;

use crate::harness::*;

const METHODS: [&str; 6] = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const REQUESTS: &str = "nginx_ingress_controller_requests{";

/// Long paths make a large scrape from few requests: about 2 MiB for each path.
async fn with_used_paths(count: usize) -> (Backend, Proxy) {
    let app = Backend::with_text("ok").await;
    let paths = (0..count).map(|index| format!("/{index}/{}", "a".repeat(4000)));
    let backend = json!({"service": {"name": "app", "port": {"number": 80}}});
    let rules =
        (paths.clone()).map(|path| json!({"path": path, "pathType": "Prefix", "backend": backend}));
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "app"},
        "spec": {
            "ingressClassName": "nginx",
            "rules": [{"host": "app.test", "http": {"paths": Vec::from_iter(rules)}}],
        },
    });
    let manifests = format!("{ingress}\n{}", service("app", &[&app]));
    let flags = ["--compat=ingress-nginx", "--access-log=off"];
    let proxy = Proxy::start_with(manifests, &flags).await;
    let mut client = Client::http1(proxy.http).await;
    for path in paths.clone() {
        for method in METHODS {
            let request = Request::builder().method(method).uri(&path);
            let response = client.fetch(request.body(body("")).unwrap()).await;
            assert_eq!(response.status, 200);
        }
    }
    // A request is counted before the next one on its connection is read. This one adds no series.
    client.get(&paths.take(1).collect::<String>()).await;
    (app, proxy)
}

async fn scrape(proxy: &Proxy, accepted: &str) -> FullResponse {
    let request = Request::get("/metrics").header("accept-encoding", accepted);
    let mut client = Client::http1(proxy.admin).await;
    client.fetch(request.body(body("")).unwrap()).await
}

/// Each line without its value.
fn series(page: &str) -> Vec<&str> {
    (page.lines().map(|line| line.rsplit_once(' ').unwrap().0)).collect()
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_large_scrape_takes_little_memory() {
    let (_app, proxy) = with_used_paths(32).await;
    let before = proxy.peak_mebibytes();
    let page = proxy.admin_get("/metrics").await.text();
    let grown = proxy.peak_mebibytes() - before;
    assert!(page.len() > 60 << 20, "{} bytes", page.len());
    assert!(grown < 16.0, "the proxy grew by {grown} MiB");
    assert_eq!(page.matches(REQUESTS).count(), 32 * METHODS.len());
}

#[tokio::test]
async fn a_scraper_that_asks_for_gzip_gets_the_same_series() {
    let (_app, proxy) = with_used_paths(1).await;
    let (plain, packed) = (
        scrape(&proxy, "gzip;q=0").await,
        scrape(&proxy, "br, gzip").await,
    );
    assert!(!plain.headers.contains_key("content-encoding"));
    assert_eq!(packed.headers["content-encoding"], "gzip");
    assert!(packed.body.len() < plain.body.len() / 10);
    let unpacked = std::io::read_to_string(flate2::read::GzDecoder::new(&packed.body[..]));
    let (plain, unpacked) = (plain.text(), unpacked.unwrap());
    assert!(series(&plain) == series(&unpacked));
    assert_eq!(
        HashSet::<_>::from_iter(series(&plain)).len(),
        plain.lines().count()
    );
}

#[tokio::test]
async fn stalled_scrapers_give_way_to_one_that_reads() {
    let (_app, proxy) = with_used_paths(8).await;
    let mut stalled = Vec::new();
    for _ in 0..4 {
        let mut scraper = Raw::connect(proxy.admin).await;
        scraper
            .send("GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")
            .await;
        assert!(scraper.read_headers().await.starts_with("HTTP/1.1 200"));
        stalled.push(scraper);
    }
    for probe in ["/readyz", "/healthz"] {
        assert_eq!(proxy.admin_get(probe).await.status, 200);
    }
    let page = proxy.admin_get("/metrics").await.text();
    assert_eq!(page.matches(REQUESTS).count(), 8 * METHODS.len());
    let mut cut = 0;
    for mut scraper in stalled {
        let rest = scraper.rest().await.unwrap_or_default();
        let is_complete = rest.len() >= page.len();
        assert_eq!(rest.ends_with("\r\n0\r\n\r\n"), is_complete);
        cut += usize::from(!is_complete);
    }
    assert!(cut > 0);
}

#[tokio::test]
async fn ready_endpoints_are_shown_for_as_long_as_a_route_uses_the_backend() {
    let (one, two) = (Backend::echo().await, Backend::echo().await);
    let (shop, unused) = (route("/shop").named("shop"), service("unused", &[&one]));
    let proxy = Proxy::start(format!("{}{unused}", shop.clone().to(&one).to(&two))).await;
    let shows = async |backend: &str, count: u32| {
        let expected = format!(
            r#"gunwale_ready_endpoints{{namespace="default",backend="default/{backend}:80"}} {count}"#
        );
        eventually(&expected, async || {
            let page = proxy.admin_get("/metrics").await.text();
            let lines = page.lines();
            (lines.filter(|line| line.starts_with("gunwale_ready_endpoints"))).eq([&*expected])
        })
        .await;
    };
    shows("shop", 2).await;
    proxy.apply(format!("{shop}{unused}")).await;
    shows("shop", 0).await;
    let cart = route("/cart").named("cart");
    proxy
        .apply(format!("{cart}{}", service("shop", &[&one])))
        .await;
    shows("cart", 0).await;
}
