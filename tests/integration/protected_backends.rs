//! A backend that must be reached over verified TLS is reached in that way, or not at all.

use http::Request;
use serde_json::{Value, json};

use crate::harness::*;

const NAME: &str = "api.example.test";

/// The status of a request through an Ingress to an ExternalName that presents `presented`. The
/// system trusts `public`, and the Secret `private` holds another CA.
async fn external_status(
    [public, private, presented]: [&Identity; 3],
    app_protocol: Option<&str>,
    [of_ingress, of_service]: [Value; 2],
) -> u16 {
    let (dns, app) = (
        Dns::start().await,
        Backend::presenting(presented, None).await,
    );
    let port = app.address.port();
    let manifests = json!([
        {"kind": "Service", "metadata": {"name": "api", "annotations": of_service}, "spec": {
            "type": "ExternalName", "externalName": NAME,
            "ports": [{"port": port, "appProtocol": app_protocol}],
        }},
        {"kind": "Ingress", "metadata": {"name": "api", "annotations": of_ingress}, "spec": {
            "defaultBackend": {"service": {"name": "api", "port": {"number": port}}},
        }},
    ]);
    let bundle = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&bundle, public.certificate_pem()).unwrap();
    let mut command = Proxy::command();
    command.env("SSL_CERT_FILE", bundle.path()).args([
        "ingress",
        "--external-names",
        &format!("--dns-server={}", dns.address),
    ]);
    let manifests = format!("---\n{manifests}\n{}", secret("private", private));
    let proxy = Proxy::start_by(&mut command, manifests).await;
    proxy.get("/").await.status
}

fn nginx(annotations: &[(&str, &str)]) -> Value {
    let prefixed = |(name, value): &(&str, &str)| {
        (format!("nginx.ingress.kubernetes.io/{name}"), json!(value))
    };
    Value::Object(annotations.iter().map(prefixed).collect())
}

#[tokio::test]
async fn an_external_name_is_verified_against_the_systems_cas() {
    let [public, private] = ["public.test", "private.test"].map(Identity::new_ca);
    let deep = public
        .intermediate_ca("first.test")
        .intermediate_ca("second.test");
    for (app_protocol, of_ingress) in [
        (Some("https"), nginx(&[])),
        (Some("https"), nginx(&[("proxy-body-size", "1m")])),
        (None, nginx(&[("backend-protocol", "HTTPS")])),
        (None, nginx(&[("backend-protocol", "GRPCS")])),
        (
            None,
            nginx(&[("backend-protocol", "HTTPS"), ("proxy-ssl-verify", "on")]),
        ),
    ] {
        for (presented, expected) in [
            (deep.issue(NAME), 200),
            (public.issue("other.example.test"), 502),
            (private.issue(NAME), 502),
        ] {
            let annotations = [of_ingress.clone(), json!({})];
            let status =
                external_status([&public, &private, &presented], app_protocol, annotations);
            assert_eq!(status.await, expected, "{app_protocol:?} {of_ingress}");
        }
    }
}

#[tokio::test]
async fn an_external_name_may_have_its_own_ca_or_no_verification() {
    let [public, private] = ["public.test", "private.test"].map(Identity::new_ca);
    let (https, secret) = (
        ("backend-protocol", "HTTPS"),
        ("proxy-ssl-secret", "private"),
    );
    let (on, off) = (("proxy-ssl-verify", "on"), ("proxy-ssl-verify", "off"));
    let own_ca = json!({"gunwale.dev/backend-ca-secret": "private"});
    for (presented, of_ingress, of_service, expected) in [
        (
            private.issue("other.test"),
            nginx(&[https, off]),
            json!({}),
            200,
        ),
        (private.issue("other.test"), nginx(&[off]), json!({}), 200),
        (private.issue(NAME), nginx(&[https, secret]), json!({}), 200),
        (private.issue(NAME), nginx(&[secret]), json!({}), 200),
        (
            private.issue("api.default.svc"),
            nginx(&[https, secret, on]),
            json!({}),
            200,
        ),
        (public.issue(NAME), nginx(&[https, secret]), json!({}), 502),
        (private.issue(NAME), nginx(&[]), own_ca.clone(), 200),
        (public.issue(NAME), nginx(&[https, off]), own_ca, 502),
    ] {
        let case = format!("{of_ingress} {of_service}");
        let status = external_status(
            [&public, &private, &presented],
            Some("https"),
            [of_ingress, of_service],
        );
        assert_eq!(status.await, expected, "{case}");
    }
}

#[tokio::test]
async fn a_sidecar_never_sends_an_https_request_in_plain_text() {
    let plain = Backend::echo().await;
    let secure = Backend::presenting(&Identity::new("secure.default.svc"), None).await;
    let services = service("plain", &[&plain]) + &service("secure", &[&secure]);
    let proxy = Proxy::start_as("sidecar", services, &["--outbound=127.0.0.1:0"]).await;
    for (url, expected) in [("https://plain:80/", 400), ("https://secure:80/", 200)] {
        for mut client in [
            Client::http1(proxy.http).await,
            Client::h2c(proxy.http).await,
        ] {
            let request = Request::get(url).body(body("")).unwrap();
            assert_eq!(client.fetch(request).await.status, expected, "{url}");
        }
    }
    assert_eq!(plain.connections(), 0);
}
