//! No request fails because the table changed under it.

use std::cell::Cell;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::join_all;
use gunwale::control::{Input, Options, Snapshot};
use gunwale::model::{Change, Listener, ListenerProtocol, TableName};
use gunwale::proxy;
use gunwale::table::Publisher;
use gunwale::telemetry::Metrics;
use gunwale::upstream::PoolLimits;
use tokio::sync::watch;

use crate::harness::*;

/// In this process, since a file is read only once it has been still for a moment.
#[tokio::test]
async fn no_get_fails_during_a_thousand_table_swaps() {
    let backends = [
        Backend::with_text("0").await,
        Backend::with_text("1").await.h2c(),
    ];
    // Each swap moves the route to another Ingress and Service, and deletes the old ones.
    let mut versions = [
        changes_for(route("/").named("even").to(&backends[0])).await,
        changes_for(route("/").named("odd").to(&backends[1])).await,
    ];
    let [even, odd] = versions.each_ref().map(|changes| removals(changes));
    versions[0].extend(odd);
    versions[1].extend(even);
    let metrics = Metrics::new(2);
    let mut publisher = Publisher::new(metrics.clone());
    let proxy = start_workers(&mut publisher, metrics.clone());
    publisher.apply(versions[0].clone());
    proxy.serve();

    let (http, https) = (proxy.addresses()[0], proxy.addresses()[1]);
    let clients = [
        Client::http1(http).await,
        Client::h2c(http).await,
        Client::tls(https, "http/1.1").await,
        Client::tls(https, "h2").await,
    ];
    let swaps_before = metrics.table_swaps.get();
    under_load(clients, async |mut responses| {
        for swap in 1..=1000 {
            publisher.apply(versions[swap % 2].clone());
            let served = responses.wait_for(|text| *text == (swap % 2).to_string());
            soon("the new route", served).await.unwrap();
        }
    })
    .await;
    assert_eq!(metrics.table_swaps.get() - swaps_before, 1000);
    proxy.stop().await;
}

#[tokio::test]
async fn no_get_or_handshake_fails_while_the_certificate_rotates() {
    let app = Backend::with_text("0").await;
    let site = route("/").to(&app).tls("site");
    let manifests = |identity: &Identity| format!("{site}{}", secret("site", identity));
    let identities: Vec<_> = (0..=20).map(|_| Identity::new("app.test")).collect();
    let proxy = Proxy::start_with(manifests(&identities[0]), &["--workers=2"]).await;

    // Which identity a full handshake meets.
    let presented = async |protocol| {
        let stream = connect_tls(proxy.https, "app.test", &tls_client(&[protocol])).await;
        let found = identities
            .iter()
            .position(|each| each.is_presented_on(&stream));
        let mut client = Client::over(stream, protocol == "h2").await;
        assert_eq!(client.get("/").await.status, 200);
        found.expect("one of the site's certificates")
    };
    under_load(proxy.every_client().await, async |_| {
        for (next, identity) in identities.iter().enumerate().skip(1) {
            let handshakes = async |protocol| {
                let until_rotated = async { while presented(protocol).await != next {} };
                soon("the new certificate", until_rotated).await;
            };
            tokio::join!(
                proxy.apply(manifests(identity)),
                handshakes("h2"),
                handshakes("http/1.1")
            );
        }
    })
    .await;
}

/// Each client sends GETs for as long as `work` runs, which gets the latest response's text.
async fn under_load(clients: [Client; 4], work: impl AsyncFnOnce(watch::Receiver<String>)) {
    let (latest, responses) = watch::channel(String::new());
    let is_done = Cell::new(false);
    let load = clients.map(async |mut client| {
        while !is_done.get() {
            let response = client.get("/").await;
            assert_eq!(response.status, 200, "{response:?}");
            latest.send_replace(response.text());
        }
    });
    tokio::join!(join_all(load), async {
        work(responses).await;
        is_done.set(true);
    });
}

async fn changes_for(manifests: impl ToString) -> Vec<Change> {
    let options = Options::new(Input::Text(manifests.to_string()));
    let model = Snapshot::take(options).await.unwrap().model;
    let hosts = model.hosts.into_iter();
    let hosts = hosts.map(|((table, pattern), host)| Change::Host(table, pattern, Some(host)));
    let ports = model.endpoints.into_iter();
    let ports = ports.map(|(port, endpoints)| Change::Endpoints(port, Some(endpoints)));
    // As in a translation, endpoints come before the rules that use them.
    ports.chain(hosts).collect()
}

fn removals(changes: &[Change]) -> Vec<Change> {
    let ports = changes.iter().filter_map(|change| match change {
        Change::Endpoints(port, _) => Some(Change::Endpoints(port.clone(), None)),
        _ => None,
    });
    ports.collect()
}

fn start_workers(publisher: &mut Publisher, metrics: Arc<Metrics>) -> proxy::Proxy {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let listeners = [ListenerProtocol::Http, ListenerProtocol::Https].map(|protocol| {
        Listener::new(
            "test",
            SocketAddr::from(([127, 0, 0, 1], 0)),
            protocol,
            TableName::public(),
        )
    });
    let options = proxy::Options {
        rate_limit_store: None,
        limits: gunwale::cli::default_limits(),
        pool_limits: PoolLimits {
            max_requests: 1000,
            spill_at: 1000,
        },
        access_log: None,
        resolver: None,
        tracer: None,
        metrics,
    };
    proxy::Proxy::start(&listeners, publisher, &options).unwrap()
}
