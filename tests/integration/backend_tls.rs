//! Verified TLS to backends.

use crate::harness::*;

const NAME: &str = "app.default.svc";

async fn verifying(backend: &Backend, ca: &Identity) -> Proxy {
    let route = route("/").to(backend).with("backend-ca-secret", "ca");
    Proxy::start(format!("{route}{}", secret("ca", ca))).await
}

#[tokio::test]
async fn a_backend_is_verified_against_the_given_ca_and_name() {
    let (ca, other) = (Identity::new_ca("ca.test"), Identity::new_ca("other.test"));
    let good = Backend::presenting(&ca.issue(NAME), None).await;
    assert_eq!(verifying(&good, &ca).await.get("/").await.status, 200);

    let expired = Identity::expired(NAME);
    for (presented, trusted, cause) in [
        (&other.issue(NAME), &ca, "not from the given CA"),
        (&ca.issue("web.default.svc"), &ca, "for another name"),
        (&other, &other, "for another name"),
        (&expired, &expired, "expired"),
    ] {
        let backend = Backend::presenting(presented, None).await;
        let proxy = verifying(&backend, trusted).await;
        assert_eq!(proxy.get("/").await.status, 502);
        let entry = proxy.logged("failure", "connect_failed").await;
        assert!(
            entry["failure_detail"].as_str().unwrap().contains(cause),
            "{entry}"
        );
    }
}

#[tokio::test]
async fn a_self_signed_backend_can_be_its_own_ca() {
    let identity = Identity::new_ca(NAME);
    let backend = Backend::presenting(&identity, None).await;
    assert_eq!(
        verifying(&backend, &identity).await.get("/").await.status,
        200
    );
}

#[tokio::test]
async fn a_new_ca_applies_at_once_even_with_a_connection_open() {
    let ca = Identity::new_ca("ca.test");
    let backend = Backend::presenting(&ca.issue(NAME), None).await;
    let proxy = verifying(&backend, &ca).await;
    assert_eq!(proxy.get("/").await.status, 200);
    let route = route("/").to(&backend).with("backend-ca-secret", "ca");
    proxy
        .apply(format!(
            "{route}{}",
            secret("ca", &Identity::new_ca("ca.test"))
        ))
        .await;
    assert_eq!(proxy.get("/").await.status, 502);
}

#[tokio::test]
async fn a_client_certificate_and_a_server_name_can_be_given() {
    let ca = Identity::new_ca("ca.test");
    let backend = Backend::presenting(&ca.issue("api.test"), Some(&ca)).await;
    // The annotations ask for TLS by themselves, without an appProtocol.
    let to = |path| {
        (route(path).to_address(backend.address))
            .with("backend-ca-secret", "ca")
            .with("backend-server-name", "api.test")
    };
    let proxy = Proxy::start(format!(
        "{}{}{}{}",
        to("/with").with("backend-client-secret", "client"),
        to("/without"),
        secret("ca", &ca),
        secret("client", &ca.issue("proxy.test"))
    ))
    .await;
    assert_eq!(proxy.get("/with").await.status, 200);
    assert_eq!(proxy.get("/without").await.status, 502);
}

#[tokio::test]
async fn verification_that_cannot_be_done_as_asked_fails_closed() {
    let (ca, backend) = (Identity::new("ca.test"), Backend::echo().await);
    let to = |path| route(path).to(&backend);
    let plain = Backend::echo().await.h2c();
    let proxy = Proxy::start(format!(
        "{}{}{}{}{}{}{}",
        to("/both").annotated("gunwale.dev/backend-ca-secrets", "ca"),
        to("/listed")
            .with("slow-start", "0")
            .to_string()
            .replace(r#"{"gunwale.dev/slow-start":"0"}"#, "[x]"),
        to("/absent").with("backend-ca-secret", "absent"),
        to("/misspelt").with("backend-ca", "ca"),
        to("/misplaced").annotated("gunwale.dev/backend-ca-secret", "ca"),
        route("/plain").to(&plain).with("backend-ca-secret", "ca"),
        secret("ca", &ca),
    ))
    .await;
    for path in [
        "/both",
        "/listed",
        "/absent",
        "/misspelt",
        "/misplaced",
        "/plain",
    ] {
        assert_eq!(proxy.get(path).await.status, 503, "{path}");
    }
    assert_eq!(backend.connections() + plain.connections(), 0);
}
