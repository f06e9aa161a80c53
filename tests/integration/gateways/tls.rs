use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::*;

fn listener(name: &str, protocol: &str, hostname: &str, tls: &str) -> String {
    format!(
        "{{name: {name}, protocol: {protocol}, port: 18443, hostname: '{hostname}', tls: {{{tls}}}}}"
    )
}

fn ca_config_map(name: &str, identity: &Identity) -> String {
    let data = serde_json::json!({"ca.crt": identity.certificate_pem()});
    format!("---\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {data}\n")
}

/// `None` if the handshake or the request fails.
async fn fetch(
    edge: Gateway,
    client: &TlsConnector,
    name: &str,
    host: &str,
) -> Option<FullResponse> {
    let tcp = TcpStream::connect(edge.at(18443)).await.unwrap();
    let stream = client
        .connect(name.to_owned().try_into().unwrap(), tcp)
        .await
        .ok()?;
    let (mut sender, connection) = hyper::client::conn::http2::handshake(
        hyper_util::rt::TokioExecutor::new(),
        hyper_util::rt::TokioIo::new(stream),
    )
    .await
    .ok()?;
    tokio::spawn(connection);
    let request =
        Request::get(format!("https://{host}/")).header("x-forwarded-client-cert", "forged");
    FullResponse::read(
        soon(
            "a response",
            sender.send_request(request.body(body("")).unwrap()),
        )
        .await
        .ok()?,
    )
    .await
    .ok()
}

#[tokio::test]
async fn one_port_serves_https_ends_tls_and_passes_it_through_by_name() {
    let (ours, second, theirs) = (
        Identity::new("*.a.test"),
        Identity::new("b.a.test"),
        Identity::new("through.a.test"),
    );
    let (_backends, services) = named_backends(&["app", "inside"]).await;
    let secure = Backend::presenting(&theirs, None).await;
    let tls_route = |name: &str| {
        object(
            "TLSRoute",
            name,
            &format!(
                "parentRefs: [name: edge], hostnames: [{name}.a.test], rules: [{}]",
                to(name)
            ),
        )
    };
    let edge = Gateway::new("edge");
    let _proxy = Proxy::start(
        [
            edge.with(&[
                &listener(
                    "wild",
                    "HTTPS",
                    "*.a.test",
                    "certificateRefs: [name: second, name: ours]",
                ),
                &listener(
                    "exact",
                    "HTTPS",
                    "exact.a.test",
                    "certificateRefs: [name: ours]",
                ),
                &listener(
                    "broken",
                    "HTTPS",
                    "broken.a.test",
                    "certificateRefs: [name: absent]",
                ),
                &listener(
                    "inside",
                    "TLS",
                    "inside.a.test",
                    "certificateRefs: [name: ours]",
                ),
                &listener("through", "TLS", "through.a.test", "mode: Passthrough"),
            ]),
            http_route("app", "", &[&to("app")]),
            tls_route("inside"),
            tls_route("through"),
            service("through", &[&secure]),
            secret("ours", &ours) + &secret("second", &second) + &services,
        ]
        .concat(),
    )
    .await;
    let client = tls_client(&["h2"]);
    for (name, identity) in [
        ("x.a.test", &ours),
        ("b.a.test", &second),
        ("inside.a.test", &ours),
        ("through.a.test", &theirs),
    ] {
        assert!(
            identity.is_presented_on(&connect_tls(edge.at(18443), name, &client).await),
            "{name}"
        );
    }
    assert_eq!(
        fetch(edge, &client, "inside.a.test", "any")
            .await
            .unwrap()
            .text(),
        "inside"
    );
    assert_eq!(
        fetch(edge, &client, "through.a.test", "any")
            .await
            .unwrap()
            .saw("x-forwarded-client-cert"),
        ["forged"]
    );
    for (name, host, status) in [
        ("x.a.test", "y.z.a.test", Some(200)),
        ("exact.a.test", "exact.a.test", Some(200)),
        ("x.a.test", "exact.a.test", Some(421)),
        ("exact.a.test", "x.a.test", Some(421)),
        ("x.a.test", "through.a.test", Some(421)),
        ("x.a.test", "inside.a.test", Some(421)),
        ("x.a.test", "broken.a.test", Some(404)),
        ("x.a.test", "b.test", Some(404)),
        ("broken.a.test", "x.a.test", None),
        ("b.test", "x.a.test", None),
    ] {
        assert_eq!(
            fetch(edge, &client, name, host)
                .await
                .map(|response| response.status),
            status,
            "{host} on {name}"
        );
    }
}

#[tokio::test]
async fn clients_certificates_are_checked_as_the_gateway_says() {
    let (ca, ours, app) = (
        Identity::new_ca("ca.test"),
        Identity::new("app.test"),
        Backend::echo().await,
    );
    let edge = Gateway::new("edge");
    let manifests = |validation: &str| {
        let https = listener(
            "https",
            "HTTPS",
            "app.test",
            "certificateRefs: [name: ours]",
        );
        let tls = format!(
            "tls: {{frontend: {{default: {{}}, perPort: [{{port: 18443, tls: {{{validation}}}}}]}}}}"
        );
        edge.with_spec(&[&https], &tls)
            + &http_route("app", "", &[&to("app")])
            + &service("app", &[&app])
            + &secret("ours", &ours)
            + &ca_config_map("ca", &ca)
    };
    let trusting = |name, more| {
        manifests(&format!(
            "validation: {{caCertificateRefs: [{{kind: ConfigMap, name: {name}}}], {more}}}"
        ))
    };
    let clients = [
        ca.issue("good.test").client(),
        Identity::new("bad.test").client(),
        tls_client(&["h2"]),
    ];
    // Whether each is let in, and if so whether the backend is told who it is.
    let outcomes = async || {
        let mut all = Vec::new();
        for client in &clients {
            let response = fetch(edge, client, "app.test", "app.test").await;
            all.push(response.map(|response| {
                response
                    .saw("x-forwarded-client-cert")
                    .iter()
                    .any(|told| told.contains("DNS="))
            }));
        }
        all
    };
    let proxy = Proxy::start(manifests("")).await;
    let mut early = Client::tls(edge.at(18443), "h2").await;
    assert_eq!(outcomes().await, [Some(false); 3]);
    proxy.apply(trusting("ca", "")).await;
    assert_eq!(outcomes().await, [Some(true), None, None]);
    assert_eq!(early.get("/").await.status, 421);
    proxy
        .apply(trusting("ca", "mode: AllowInsecureFallback"))
        .await;
    assert_eq!(outcomes().await, [Some(true), Some(false), Some(false)]);
    proxy.apply(trusting("absent", "")).await;
    assert_eq!(outcomes().await, [None; 3]);
}

#[tokio::test]
async fn a_policy_verifies_a_backend_and_presents_the_gateways_certificate() {
    let ca = Identity::new_ca("ca.test");
    let app = Backend::presenting(&ca.issue("api.test"), Some(&ca)).await;
    let plain = Backend::echo().await;
    let cases = [
        ("good", "hostname: api.test", "ca", 200),
        (
            "named",
            "hostname: other.test, subjectAltNames: [{type: Hostname, hostname: api.test}]",
            "ca",
            200,
        ),
        ("misnamed", "hostname: other.test", "ca", 503),
        ("stranger", "hostname: api.test", "other", 503),
        ("absent", "hostname: api.test", "absent", 500),
        (
            "misspelt",
            "hostname: api.test, subjectAltName: []",
            "ca",
            500,
        ),
    ];
    let policy = |name, service, validation, ca| {
        object(
            "BackendTLSPolicy",
            name,
            &format!(
                "targetRefs: [{{kind: Service, name: {service}}}], validation: {{{validation}, caCertificateRefs: [{{kind: ConfigMap, name: {ca}}}]}}"
            ),
        )
    };
    let edge = Gateway::new("edge");
    let mut manifests = edge.with_spec(
        &[HTTP],
        "tls: {backend: {clientCertificateRef: {name: ours}}}",
    ) + &secret("ours", &ca.issue("proxy.test"));
    manifests += &(ca_config_map("ca", &ca)
        + &ca_config_map("other", &Identity::new_ca("ca.test"))
        + &policy("younger", "good", "hostname: other.test", "ca"));
    for (name, validation, ca, status) in cases {
        let address = if status == 500 {
            plain.address
        } else {
            app.address
        };
        manifests += &(policy(name, name, validation, ca)
            + &service_at(name, &[address])
            + &http_route(name, name, &[&to(name)]));
    }
    let slips = [
        ("lower", "kind: service"),
        ("typo", "kind: Serivce"),
        ("versioned", "group: v1, kind: Service"),
    ];
    for (name, kind) in slips {
        manifests += &(policy(name, name, "hostname: api.test", "ca")
            .replace("kind: Service", kind)
            + &service_at(name, &[plain.address])
            + &http_route(name, name, &[&to(name)]));
    }
    let proxy = Proxy::start(manifests).await;
    for (name, .., status) in cases {
        assert_eq!(edge.get(name, "/").await.status, status, "{name}");
    }
    for (name, _) in slips {
        assert_eq!(edge.get(name, "/").await.status, 500, "{name}");
    }
    assert_eq!(plain.connections(), 0);
    let of =
        async |name| conditions(&proxy.status_of("BackendTLSPolicy", name).await["ancestors"][0]);
    assert_eq!(of("good").await, "Accepted ResolvedRefs");
    assert_eq!(of("younger").await, "Accepted=Conflicted ResolvedRefs");
    assert_eq!(
        of("absent").await,
        "Accepted=NoValidCACertificate ResolvedRefs=InvalidCACertificateRef"
    );
}
