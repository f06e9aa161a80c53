//! What one Ingress's annotations do to the other Ingresses of its host, and to other hosts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;

use super::*;

const REGEX: &str = "use-regex: true";
const PASSWORD: [&str; 2] = ["auth-type: basic", "auth-secret: users"];
const HTTPS: &str = "backend-protocol: HTTPS";

fn typed(ingress: Ingress, path_type: &str) -> Ingress {
    ingress.set("/spec/rules/0/http/paths/0/pathType", path_type)
}

#[tokio::test]
async fn regexes_of_equal_length_go_by_their_text() {
    // Without timestamps, the first name is the oldest.
    for [open, closed] in [["a", "b"], ["b", "a"]] {
        let objects = joined(&[
            &at("/(.*)", &[REGEX]).named(open),
            &at("/docs", &PASSWORD).named(closed),
            &at("/x(?<", &[REGEX, PASSWORD[0], PASSWORD[1]]).named("broken"),
            &users(),
        ]);
        for edge in [
            Edge::start_compat(&[], &[&objects]).await,
            Edge::serve(&[&objects]).await,
        ] {
            for (path, status) in [("/docs", 401), ("/docs/a", 401), ("/x", 401), ("/a", 200)] {
                assert_eq!(edge.status(path, &[]).await, status, "{path}");
            }
        }
    }
}

#[tokio::test]
async fn on_a_regex_host_a_prefix_root_beats_an_exact_one() {
    let objects = joined(&[
        &typed(at("/", &[REGEX]), "Exact").named("a"),
        &typed(at("/", &PASSWORD), "Prefix").named("b"),
        &typed(at("/", &[REGEX]), "Exact").host("alone.test"),
        &users(),
    ]);
    let edge = Edge::start_compat(&[], &[&objects]).await;
    for path in ["/", "/a"] {
        assert_eq!(edge.status(path, &[]).await, 401);
        assert_eq!(edge.status(path, &["host: alone.test"]).await, 404);
    }
    edge.proxy
        .wait_for_log("because host alone.test uses regexes")
        .await;
    assert_eq!(Edge::serve(&[&objects]).await.status("/a", &[]).await, 401);
}

#[tokio::test]
async fn on_a_regex_host_an_older_prefix_leaves_its_own_path_to_an_exact_rule() {
    let edge = Edge::start_compat(
        &[],
        &[
            &typed(at("/a", &[]), "Prefix").named("a"),
            &typed(at("/a", &PASSWORD), "Exact").named("b"),
            &at("/other", &[REGEX]),
            &users(),
        ],
    )
    .await;
    for (path, status) in [("/a", 401), ("/ab", 401), ("/a/b", 200)] {
        assert_eq!(edge.status(path, &[]).await, status, "{path}");
    }
}

#[tokio::test]
async fn proxy_ssl_covers_the_host_unless_it_is_for_locations_only() {
    let ca = Identity::new_ca("ca.test");
    let real = Backend::presenting(&ca.issue("shop.internal"), Some(&ca)).await;
    let impostor = Backend::presenting(&Identity::new("shop.internal"), None).await;
    let ours = ca.issue("edge");
    let pair = [
        format!("ca.crt: {}", ca.certificate_pem()),
        format!("tls.crt: {}", ours.certificate_pem()),
        format!("tls.key: {}", ours.key_pem()),
    ];
    let verify = "proxy-ssl-verify: on";
    let only_ca = "proxy-ssl-secret: default/ca";
    let settings = [
        "proxy-ssl-secret: default/pair",
        "proxy-ssl-name: shop.internal",
        verify,
    ];
    let objects = joined(&[
        // The settings count even though this Ingress's own backend has no TLS.
        &at("/", &settings),
        &at("/real", &[HTTPS]).to("real"),
        &at("/impostor", &[HTTPS]).to("impostor"),
        &at("/partial", &[HTTPS, only_ca, verify]).to("real"),
        &at("/unverified", &[HTTPS, only_ca]).to("impostor"),
        &at("/", &[HTTPS]).host("other.test").to("impostor"),
        &at("/", &["proxy-ssl-secret: default/absent"]).host("broken.test"),
        &at("/tls", &[HTTPS])
            .host("broken.test")
            .named("neighbour")
            .to("impostor"),
        &opaque_secret("pair", &pair.each_ref().map(String::as_str)),
        &opaque_secret("ca", &[&pair[0]]),
        &service_at("real", &[real.address]),
        &service_at("impostor", &[impostor.address]),
    ]);
    let edges = [
        Edge::serve(&[&objects]).await,
        Edge::start_compat(&[], &[&objects]).await,
        Edge::start_compat(&["proxy-ssl-location-only: true"], &[&objects]).await,
    ];
    for (host, path, statuses) in [
        ("app.test", "/", [200; 3]),
        ("app.test", "/real", [200, 200, 502]),
        ("app.test", "/impostor", [502, 502, 200]),
        ("app.test", "/partial", [200, 200, 502]),
        ("app.test", "/unverified", [200; 3]),
        ("other.test", "/", [200; 3]),
        ("broken.test", "/tls", [503, 503, 200]),
    ] {
        for (edge, status) in edges.iter().zip(statuses) {
            let found = edge.status(path, &[&format!("host: {host}")]).await;
            assert_eq!(found, status, "{host}{path}");
        }
    }
}

#[tokio::test]
async fn an_external_backend_takes_the_hosts_ca_but_is_never_left_unverified() {
    let [public, private] = ["public.test", "private.test"].map(Identity::new_ca);
    let bundle = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&bundle, public.certificate_pem()).unwrap();
    let dns = Dns::start().await;
    for (verify, issuer, status) in [
        ("on", &private, 200),
        ("on", &public, 502),
        ("off", &private, 502),
        ("off", &public, 200),
    ] {
        let app = Backend::presenting(&issuer.issue("api.example.test"), None).await;
        let port = app.address.port();
        let spec = json!({"type": "ExternalName", "externalName": "api.example.test"});
        let service = json!({"kind": "Service", "metadata": {"name": "api"}, "spec": spec});
        let mut neighbour = at("/api", &[HTTPS]).to("api");
        neighbour.0["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] =
            json!({"number": port});
        let verify = format!("proxy-ssl-verify: {verify}");
        let manifests = joined(&[
            &at("/", &["proxy-ssl-secret: default/ca", &verify]),
            &neighbour,
            &opaque_secret("ca", &[&format!("ca.crt: {}", private.certificate_pem())]),
            &format!("---\n{service}\n"),
        ]);
        let mut command = Proxy::command();
        command.env("SSL_CERT_FILE", bundle.path()).args([
            "ingress",
            "--external-names",
            &format!("--dns-server={}", dns.address),
        ]);
        let proxy = Proxy::start_by(&mut command, manifests).await;
        assert_eq!(proxy.get("/api").await.status, status, "{verify}");
    }
}

/// A client that has no certificate, and records that the server asked for one.
#[derive(Debug, Default)]
struct RecordingCertResolver(AtomicBool);

impl ResolvesClientCert for RecordingCertResolver {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        true
    }
}

/// Whether the handshake asked for a client certificate, and the status of a request.
async fn visit(edge: &Edge, server_name: &str, host: &str) -> (bool, u16) {
    let prompt = Arc::new(RecordingCertResolver::default());
    let mut config = rustls::ClientConfig::clone(tls_client(&["h2"]).config());
    config.client_auth_cert_resolver = prompt.clone();
    let stream = connect_tls(edge.proxy.https, server_name, &Arc::new(config).into()).await;
    let request = request("GET", &format!("https://{host}/"), &[]).map(|()| body(""));
    let response = Client::over(stream, true).await.fetch(request).await;
    (prompt.0.load(Ordering::Relaxed), response.status)
}

#[tokio::test]
async fn only_the_hosts_that_an_ingress_serves_ask_for_its_client_certificates() {
    let clients = ["auth-tls-secret: default/ca"];
    let others = joined(&[
        &at("/", &["server-alias: alias.shop.test"]).host("open.shop.test"),
        &at("/", &[]).host("*.deep.shop.test"),
        &secret("ca", &Identity::new_ca("ca.test")),
    ]);
    let wildcard = at("/", &clients).host("*.shop.test");
    let hostless = at("/", &clients).set("/spec/rules/0/host", "");
    for (ingress, unknown) in [(wildcard, (false, 404)), (hostless, (true, 400))] {
        let edge = Edge::serve(&[&ingress, &others]).await;
        for (host, expected) in [
            ("any.shop.test", (true, 400)),
            ("open.shop.test", (false, 200)),
            ("alias.shop.test", (false, 200)),
            ("a.deep.shop.test", (false, 200)),
            ("two.labels.shop.test", unknown),
        ] {
            assert_eq!(visit(&edge, host, host).await, expected, "{host}");
        }
        let reused = visit(&edge, "open.shop.test", "any.shop.test").await;
        assert_eq!(reused, (false, 421));
    }
}
