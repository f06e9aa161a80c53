//! What is refused has no side effects, and what asks for TLS never goes out in plain text.

use tokio::sync::mpsc;

use super::*;
use crate::check::check;

const MIRROR: &str = "{type: RequestMirror, requestMirror: {backendRef: {name: copy, port: 80}}}";
const EXTENSION: &str =
    "{type: ExtensionRef, extensionRef: {group: a.test, kind: Auth, name: staff}}";

#[tokio::test]
async fn a_refused_request_is_not_mirrored() {
    let (sender, mut copies) = mpsc::unbounded_channel();
    let copy = Backend::new(move |request| {
        sender.send(request.uri().path().to_owned()).unwrap();
        async { http::Response::new(body("")) }
    })
    .await;
    let app = Backend::echo().await;
    let backend = |filters: &str| format!("{{name: app, port: 80, filters: [{filters}]}}");
    let (open, closed) = (backend(""), backend(EXTENSION));
    let cases = [
        ("/before", format!("{MIRROR}, {EXTENSION}"), open.clone()),
        ("/after", format!("{EXTENSION}, {MIRROR}"), open.clone()),
        ("/of-backend", MIRROR.to_owned(), closed.clone()),
        (
            "/in-backend",
            String::new(),
            backend(&format!("{MIRROR}, {EXTENSION}")),
        ),
        ("/of-all", MIRROR.to_owned(), format!("{closed}, {closed}")),
        (
            "/absent",
            MIRROR.to_owned(),
            "{name: absent, port: 80}".to_owned(),
        ),
        ("/none", MIRROR.to_owned(), String::new()),
        ("/half", MIRROR.to_owned(), format!("{open}, {closed}")),
    ];
    let rules = cases.each_ref().map(|(path, filters, backends)| {
        under(
            path,
            &format!("filters: [{filters}], backendRefs: [{backends}]"),
        )
    });
    let route = http_route("app", "", &rules.each_ref().map(String::as_str));
    let (_proxy, edge) = serve(route + &service("app", &[&app]) + &service("copy", &[&copy])).await;
    let mut served = 0;
    for (path, ..) in &cases {
        for number in 0..6 {
            let path = format!("{path}/{number}");
            let status = edge.get("a.test", &path).await.status;
            if status == 200 {
                served += 1;
                assert_eq!(soon("a copy", copies.recv()).await, Some(path));
            }
        }
    }
    assert_eq!(served, 3);
    assert!(copies.is_empty());
}

fn tls_policy() -> String {
    let validation = "{hostname: app.test, caCertificateRefs: [{kind: Secret, name: ca}]}";
    let spec = format!("targetRefs: [{{kind: Service, name: app}}], validation: {validation}");
    object("BackendTLSPolicy", "app", &spec)
}

fn stream_route(kind: &str) -> String {
    object(
        kind,
        "app",
        &format!("parentRefs: [name: edge], rules: [{{{}}}]", to("app")),
    )
}

#[tokio::test]
async fn a_tcp_route_uses_the_tls_that_its_backend_asks_for() {
    let (ca, other) = (Identity::new_ca("ca.test"), Identity::new_ca("other.test"));
    let annotations = r#""metadata":{"annotations":{"gunwale.dev/backend-ca-secret":"ca","gunwale.dev/backend-server-name":"app.test"},"#;
    for (issuer, by_policy) in [(&ca, true), (&ca, false), (&other, true)] {
        let app = Backend::presenting(&issuer.issue("app.test"), None).await;
        let mut service = service("app", &[&app]);
        match by_policy {
            true => service += &tls_policy(),
            false => {
                service = service
                    .replace(r#""annotations":{},"#, "")
                    .replace(r#""metadata":{"#, annotations)
            }
        }
        let edge = Gateway::new("edge");
        let gateway = edge.with(&["{name: tcp, protocol: TCP, port: 18090}"]);
        let _proxy =
            Proxy::start(gateway + &stream_route("TCPRoute") + &service + &secret("ca", &ca)).await;
        let mut client = Raw::connect(edge.at(18090)).await;
        client
            .send("GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
            .await;
        let response = client.rest().await.unwrap_or_default();
        assert_eq!(
            response.starts_with("HTTP/1.1 200"),
            std::ptr::eq(issuer, &ca),
            "{response}"
        );
    }
}

#[test]
fn a_udp_route_to_a_backend_that_asks_for_tls_is_refused() {
    let gateway = Gateway::new("edge").with(&["{name: udp, protocol: UDP, port: 53}"]);
    let report = check(&(gateway + &stream_route("UDPRoute") + &tls_policy()), &[]).stdout;
    assert!(
        report.contains("UDP cannot carry") && !report.contains("-> default/app"),
        "{report}"
    );
}
