//! Certificates by SNI, rotation and resumption.

use rustls::HandshakeKind;

use crate::harness::*;

async fn presents(proxy: &Proxy, name: &str, identity: &Identity) -> bool {
    identity.is_presented_on(&connect_tls(proxy.https, name, &tls_client(&[])).await)
}

#[tokio::test]
async fn the_certificate_is_the_exact_one_then_the_wildcard_then_the_default() {
    let [exact, wildcard, default] =
        ["app.example.test", "*.example.test", "default.test"].map(Identity::new);
    let manifests = [
        route("/")
            .named("exact")
            .host("app.example.test")
            .tls("exact")
            .to_string(),
        route("/")
            .named("wildcard")
            .host("*.example.test")
            .tls("wildcard")
            .to_string(),
        secret("exact", &exact),
        secret("wildcard", &wildcard),
        secret("default", &default),
    ];
    let proxy = Proxy::start_with(
        manifests.concat(),
        &["--default-certificate", "default/default"],
    )
    .await;
    assert!(presents(&proxy, "APP.example.test", &exact).await);
    assert!(presents(&proxy, "other.example.test", &wildcard).await);
    for name in ["a.b.example.test", "example.test", "127.0.0.1"] {
        assert!(presents(&proxy, name, &default).await, "{name}");
    }
}

#[tokio::test]
async fn a_rotation_takes_effect_live_and_a_broken_one_does_not() {
    let app = Backend::echo().await;
    let [old, new] = ["app.test"; 2].map(Identity::new);
    let ingress = route("/").to(&app).tls("app");
    let proxy = Proxy::start(format!("{ingress}{}", secret("app", &old))).await;
    let mut open = Client::tls(proxy.https, "h2").await;

    proxy
        .apply(format!("{ingress}{}", secret("app", &new)))
        .await;
    assert!(presents(&proxy, "app.test", &new).await);
    assert_eq!(open.get("/").await.status, 200);

    let escaped = |pem: String| pem.replace('\n', "\\n");
    let mismatched = secret("app", &old).replace(&escaped(old.key_pem()), &escaped(new.key_pem()));
    proxy
        .apply(format!("{ingress}{mismatched}{}", route("/marker")))
        .await;
    eventually("the metric", async || {
        proxy
            .metric("gunwale_last_good input=\"certificate\"")
            .await
            == 1.0
    })
    .await;
    assert!(presents(&proxy, "app.test", &new).await);
}

#[tokio::test]
async fn sessions_resume_on_any_worker() {
    let app = Backend::echo().await;
    let proxy = Proxy::start_with(route("/").to(&app), &["--workers", "2"]).await;
    for version in rustls::ALL_VERSIONS {
        let connector = tls_client_of(&[version], &[]);
        let mut open = Vec::new();
        for expected in [
            HandshakeKind::Full,
            HandshakeKind::Resumed,
            HandshakeKind::Resumed,
        ] {
            let stream = connect_tls(proxy.https, "app.test", &connector).await;
            assert_eq!(stream.get_ref().1.handshake_kind(), Some(expected));
            let mut client = Client::over(stream, false).await;
            assert_eq!(client.get("/").await.status, 200);
            open.push(client);
        }
    }
}

#[tokio::test]
async fn a_failed_handshake_is_counted() {
    let proxy = Proxy::start(route("/")).await;
    let mut client = Raw::connect(proxy.https).await;
    client.send("GET / HTTP/1.1\r\n\r\n").await;
    eventually("the count", async || {
        proxy.metric("gunwale_tls_handshake_failures_total").await == 1.0
    })
    .await;
}

#[tokio::test]
async fn a_valid_wildcard_comes_before_an_expired_exact_certificate() {
    let (expired, wildcard) = (Identity::expired("app.test"), Identity::new("*.test"));
    let exact = format!("{}{}", route("/").tls("exact"), secret("exact", &expired));
    let proxy = Proxy::start(&exact).await;
    assert!(presents(&proxy, "app.test", &expired).await);
    let any = route("/").named("any").host("*.test").tls("any");
    proxy
        .apply(format!("{exact}{any}{}", secret("any", &wildcard)))
        .await;
    assert!(presents(&proxy, "app.test", &wildcard).await);
}
