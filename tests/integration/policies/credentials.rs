//! API keys, passwords and client certificates.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const CERTIFICATES: &str =
    "authentication: {clientCertificate: {caSecretName: clients}, identityHeader: X-User}";

fn basic(credentials: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(credentials))
}

#[tokio::test]
async fn a_key_or_a_password_admits_and_is_neither_forwarded_nor_logged() {
    let secrets = secret_with(
        "keys",
        r#"billing: "\ufeffsecret-key\r\n", empty: '', a: same, b: same"#,
    ) + &secret_with(
        "users",
        &format!("auth: 'ann:{}'", bcrypt::hash("secret-word", 4).unwrap()),
    );
    let spec = "authentication: {apiKey: {secretName: keys}, basic: {secretName: users, realm: Shop}, identityHeader: X-User}";
    let (proxy, _backend) = protect(spec, &secrets).await;
    let password = basic("ann:secret-word");
    for (header, identity) in [
        (("x-api-key", "secret-key"), "billing"),
        (("authorization", &password), "ann"),
    ] {
        for mut client in proxy.every_client().await {
            let response = client
                .fetch(request(
                    "/",
                    &[header, ("x-user", "root"), ("x.user", "root")],
                ))
                .await;
            assert_eq!(
                (response.status, response.saw("x-user")),
                (200, vec![identity])
            );
            assert!(response.saw(header.0).is_empty() && response.saw("x.user").is_empty());
        }
        assert_eq!(proxy.logged("identity", identity).await["status"], 200);
    }
    let wrong = basic("ann:secret");
    for header in [
        ("x-api-key", ""),
        ("x-api-key", "same"),
        ("x-api-key", "secret"),
        ("authorization", &wrong),
        ("x-user", "ann"),
    ] {
        let response = send(proxy.http, "/", &[header]).await;
        assert_eq!(response.status, 401, "{header:?}");
        let challenges = Vec::from_iter(response.headers.get_all("www-authenticate"));
        assert_eq!(
            challenges,
            ["ApiKey header=\"x-api-key\"", "Basic realm=\"Shop\""]
        );
    }
    let log = proxy.printed("it has no credentials").await.concat();
    let pages = [
        proxy.api("/api/page/policies").await,
        proxy.api("/api/page/routes").await,
        proxy.api("/api/status").await,
    ];
    let shown = log + &Value::from(pages).to_string();
    assert!(
        shown.contains("its API key is not known") && shown.contains("an API key in x-api-key")
    );
    assert!(
        !shown.contains("secret-") && !shown.contains(&password[6..]),
        "{shown}"
    );
    assert_eq!(
        conditions(&proxy, "own").await,
        ["app Accepted=True/Accepted Degraded=True/InvalidApiKey"]
    );
}

#[tokio::test]
async fn a_trailer_cannot_carry_a_key_or_an_identity() {
    let spec = "authentication: {apiKey: {secretName: keys}, identityHeader: X-User}, exclude: [pathPrefixes: [/open]]";
    let (proxy, _backend) = protect(spec, &secret_with("keys", "ann: key")).await;
    for (name, arrives) in [("x-user", false), ("x-api-key", false), ("x-sum", true)] {
        let (sender, content) = streaming();
        let head = Request::post("/open")
            .header("te", "trailers")
            .header("trailer", name);
        let mut client = Client::h2c(proxy.http).await;
        let sending = async {
            sender.data("a").await;
            sender.trailer(name, "key").await
        };
        let (response, ()) = tokio::join!(client.fetch(head.body(content).unwrap()), sending);
        assert_eq!(response.trailers.contains_key(name), arrives, "{name}");
    }
}

#[tokio::test]
async fn two_policies_can_check_the_same_header_and_a_revoked_key_stops_at_once() {
    let backend = Backend::echo().await;
    let manifests = |teams_keys: &str| {
        let spec = "authentication: {apiKey: {secretName: keys, header: Authorization}}";
        [
            route("/").to(&backend).to_string(),
            policy("gunwale/platform", ON_CLASSES, spec),
            secret_with("gunwale/keys", "ann: a, bob: b"),
            policy("own", ON_APP, spec),
            secret_with("keys", teams_keys),
        ]
        .concat()
    };
    let proxy = Proxy::start(manifests("someone-else: a, eve: e")).await;
    let mut client = Client::http1(proxy.http).await;
    for (key, status) in [
        ("Bearer a", 200),
        ("Bearer b", 401),
        ("Bearer e", 401),
        ("a", 401),
    ] {
        let response = client.fetch(request("/", &[("authorization", key)])).await;
        assert_eq!(
            (response.status, response.saw("authorization")),
            (status, vec![]),
            "{key}"
        );
    }
    assert_eq!(proxy.logged("status", 200).await["identity"], "ann");
    proxy.apply(manifests("eve: e")).await;
    assert_eq!(
        client
            .fetch(request("/", &[("authorization", "Bearer a")]))
            .await
            .status,
        401
    );
}

async fn with_certificate(proxy: &Proxy, server_name: &str, identity: &Identity) -> Client {
    Client::over(
        connect_tls(proxy.https, server_name, &identity.client()).await,
        true,
    )
    .await
}

#[tokio::test]
async fn a_certificate_counts_only_for_the_policy_that_trusts_its_ca() {
    let (ca, other_ca, backend) = (
        Identity::new_ca("ca"),
        Identity::new_ca("other"),
        Backend::echo().await,
    );
    let rules = "authorization: {rules: [{action: Allow, identities: [ann.test]}]}";
    let manifests = [
        route("/").to(&backend).to_string(),
        route("/other")
            .to(&backend)
            .annotated("gunwale.dev/policy", "other")
            .to_string(),
        route("/open").to(&backend).to_string(),
        policy("own", ON_APP, &format!("{CERTIFICATES}, {rules}")),
        policy("other", "", &CERTIFICATES.replace("clients", "others")),
        secret("clients", &ca),
        secret("others", &other_ca),
    ];
    let proxy = Proxy::start(manifests.concat()).await;
    for (identity, expected) in [
        (ca.issue("ann.test"), [200, 401, 200]),
        (ca.intermediate_ca("sub").issue("ann.test"), [200, 401, 200]),
        (ca.issue("bob.test"), [403, 401, 200]),
        (other_ca.issue("ann.test"), [401, 200, 200]),
        (Identity::new("ann.test"), [401, 401, 200]),
    ] {
        let mut client = with_certificate(&proxy, "app.test", &identity).await;
        for (path, status) in ["/", "/other", "/open"].into_iter().zip(expected) {
            assert_eq!(client.get(path).await.status, status, "{path} {expected:?}");
        }
    }
    let ann = ca.issue("ann.test");
    let response = with_certificate(&proxy, "app.test", &ann)
        .await
        .get("/")
        .await;
    assert_eq!(response.saw("x-user"), ["ann.test"]);
    for mut client in proxy.every_client().await {
        assert_eq!(
            [
                client.get("/").await.status,
                client.get("/open").await.status
            ],
            [401, 200]
        );
    }
    // A browser reuses a connection for another host, and that handshake asked for no certificate.
    let mut reused = with_certificate(&proxy, "other.test", &ann).await;
    assert_eq!(reused.get("/").await.status, 421);
}

#[tokio::test]
async fn a_gateways_listener_asks_for_a_certificate_if_a_route_accepts_one() {
    let (ca, ip, backend) = (
        Identity::new_ca("ca"),
        spare_address(),
        Backend::echo().await,
    );
    let listener = "{name: https, protocol: HTTPS, port: 18443, hostname: '*.test', tls: {certificateRefs: [name: site]}}";
    let manifests = [
        object(
            "Gateway",
            "edge",
            &format!(
                "spec: {{gatewayClassName: gunwale, addresses: [value: {ip}], listeners: [{listener}]}}"
            ),
        ),
        http_route("app", "{backendRefs: [{name: app, port: 80}]}"),
        service("app", &[&backend]),
        policy("own", ON_CLASSES, CERTIFICATES),
        secret("site", &Identity::new("app.test")),
        secret("clients", &ca),
    ];
    let _proxy = Proxy::start(manifests.concat()).await;
    let stream = connect_tls(
        (ip, 18443).into(),
        "app.test",
        &ca.issue("ann.test").client(),
    )
    .await;
    assert_eq!(
        Client::over(stream, true)
            .await
            .get("/")
            .await
            .saw("x-user"),
        ["ann.test"]
    );
    assert_eq!(
        Client::tls((ip, 18443).into(), "h2")
            .await
            .get("/")
            .await
            .status,
        401
    );
}

#[tokio::test]
async fn a_referring_rules_host_asks_for_the_certificate_that_a_traffic_route_needs() {
    use super::traffic_route_backends::{LATEST, ON_TRAFFIC_ROUTE, ingress, traffic_route};
    let (ca, backend) = (Identity::new_ca("ca"), Backend::echo().await);
    let manifests = [
        revision("v1", &backend) + &traffic_route(LATEST) + &ingress(),
        policy("own", ON_TRAFFIC_ROUTE, CERTIFICATES) + &secret("clients", &ca),
    ];
    let proxy = Proxy::start(manifests.concat()).await;
    let mut ann = with_certificate(&proxy, "app.test", &ca.issue("ann.test")).await;
    assert_eq!(ann.get("/api").await.saw("x-user"), ["ann.test"]);
    let mut nobody = Client::tls(proxy.https, "h2").await;
    assert_eq!(nobody.get("/api").await.status, 401);
}

#[tokio::test]
async fn a_default_backends_many_cas_do_not_disturb_another_hosts_handshake() {
    let cas = Vec::from_iter(
        (0..40).map(|index| Identity::new_ca(&format!("{index}{}", "a".repeat(2000)))),
    );
    let bundle = Value::from(String::from_iter(cas.iter().map(Identity::certificate_pem)));
    let backend = Backend::echo().await;
    let manifests = [
        route("/").to(&backend).to_string(),
        object(
            "Ingress",
            "rest",
            "spec: {defaultBackend: {service: {name: app, port: {number: 80}}}}",
        ),
        policy(
            "own",
            "targetRefs: [{kind: Ingress, name: rest}]",
            CERTIFICATES,
        ),
        secret_with("clients", &format!("ca.crt: {bundle}")),
    ];
    let (proxy, ann) = (
        Proxy::start(manifests.concat()).await,
        cas[39].issue("ann.test"),
    );
    let to_default = || request("https://other.test/", &[]);
    let response = with_certificate(&proxy, "other.test", &ann)
        .await
        .fetch(to_default())
        .await;
    assert_eq!(response.saw("x-user"), ["ann.test"]);
    // The handshake for app.test has asked for no certificate.
    assert_eq!(
        with_certificate(&proxy, "app.test", &ann)
            .await
            .fetch(to_default())
            .await
            .status,
        421
    );
}
