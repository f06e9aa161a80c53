//! Policies on a Service, which its sidecars enforce.

use serde_json::json;
use tokio::io::AsyncReadExt;

use super::*;

const ON_WEB: &str = "targetRefs: [{group: '', kind: Service, name: web}]";
const ONLY_CART: &str = "authorization: {rules: [{action: Allow, identities: [cart.test]}]}";

/// A sidecar of the Service `web`, which verifies its clients.
struct Sidecar {
    proxy: Proxy,
    ca: Identity,
    _mount: Mount,
}

impl Sidecar {
    /// Each of `apps` is the APP of one `--inbound`.
    async fn start(apps: &[&str], manifests: &str) -> Self {
        Self::start_with("--service=web", apps, manifests).await
    }

    async fn start_with(flag: &str, apps: &[&str], manifests: &str) -> Self {
        let ca = Identity::new_ca("ca.test");
        let mount = Mount::of(&ca.issue("web.default.svc"), &ca);
        let mut command = Proxy::command();
        command.args(["sidecar", flag, "--client-ca", &mount.path("ca.crt")]);
        command.args(
            apps.iter()
                .map(|app| format!("--inbound=127.0.0.1:0={app}")),
        );
        Self {
            proxy: Proxy::start_by(command.args(mount.pair_flags()), manifests).await,
            ca,
            _mount: mount,
        }
    }

    async fn client(&self, caller: &str) -> Client {
        let connector = self.ca.issue(caller).client();
        Client::over(connect_tls(self.proxy.http, "web", &connector).await, true).await
    }

    async fn send(&self, caller: &str, line: &str, headers: &[(&str, &str)]) -> FullResponse {
        let mut client = self.client(caller).await;
        client.fetch(request(line, headers)).await
    }

    async fn status(&self, caller: &str, line: &str) -> u16 {
        self.send(caller, line, &[]).await.status
    }

    /// Whether a connection reaches the app, which is a [`greeter`].
    async fn connects(&self, caller: &str, address: SocketAddr) -> bool {
        let mut stream = connect_tls(address, "web", &self.ca.issue(caller).client()).await;
        soon("a greeting or the end", stream.read_u8())
            .await
            .is_ok()
    }
}

/// Starts a server that speaks first, and returns its port.
async fn greeter() -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            Raw::new(tcp).send("+").await;
        }
    });
    port
}

fn web_service(ports: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{ports: [{ports}]}}}}\n"
    )
}

fn on_port(name: &str) -> String {
    format!("targetRefs: [{{kind: Service, name: web, sectionName: {name}}}]")
}

#[tokio::test]
async fn identities_get_their_methods_and_paths_in_any_spelling() {
    let app = Backend::echo().await;
    let rules = "authorization: {rules: [\
        {action: Allow, identities: [admin.test]}, {action: Deny, pathPrefixes: [/admin]}, \
        {action: Allow, identities: [cart.test], methods: [GET]}]}, exclude: [{pathPrefixes: [/healthz]}]";
    let of_other = policy(
        "other",
        "targetRefs: [{kind: Service, name: db}]",
        "ipAccess: {deny: [0.0.0.0/0]}",
    );
    let manifests = policy("own", ON_WEB, rules) + &of_other;
    let sidecar = Sidecar::start(&[&app.address.to_string()], &manifests).await;
    for (caller, line, status) in [
        ("cart.test", "/items", 200),
        ("cart.test", "POST /items", 403),
        ("cart.test", "/admin", 403),
        ("admin.test", "POST /admin", 200),
        ("third.test", "/items", 403),
        ("third.test", "/healthz", 200),
        ("third.test", "/healthz/../items", 403),
        ("third.test", "/healthz/..%2Fitems", 403),
    ] {
        assert_eq!(
            sidecar.status(caller, line).await,
            status,
            "{caller} {line}"
        );
    }
    for path in [
        "//admin",
        "/./admin",
        "/x/../admin",
        "/x/%2e%2e/admin",
        "/x/..;/admin",
        "/%61dmin",
        "/%2561dmin",
        "/ADMIN",
        "/admin;a",
        "/admin%2Fusers",
    ] {
        let status = sidecar.status("cart.test", path).await;
        assert!(matches!(status, 400 | 403), "{path}: {status}");
    }
    // An app that decodes this path, and keeps its dot segments, would find /admin.
    let response = sidecar.send("cart.test", "/%61dmin/../items", &[]).await;
    assert_eq!(response.header("echo-uri"), "/items");
    assert!(response.saw("x-forwarded-client-cert")[0].ends_with("DNS=cart.test"));

    let forged = [("x-forwarded-client-cert", "DNS=admin.test")];
    assert_eq!(sidecar.send("third.test", "/", &forged).await.status, 403);
    let entry = sidecar.proxy.logged("identity", "third.test").await;
    assert_eq!(entry["failure"], "forbidden");
}

#[tokio::test]
async fn an_edit_reaches_open_connections_and_a_lost_policy_opens_nothing() {
    let app = Backend::echo().await;
    let first = policy("own", ON_WEB, ONLY_CART);
    let sidecar = Sidecar::start(&[&app.address.to_string()], &first).await;
    let mut cart = sidecar.client("cart.test").await;
    assert_eq!(cart.get("/").await.status, 200);
    for (manifests, status) in [
        (first.replace("cart.test", "till.test"), 403),
        (first.replace("identities", "identitys"), 503),
        (first.clone(), 200),
        (first.replace("name: web", "name: wbe"), 503),
        (web_service("{port: 80}"), 200),
    ] {
        sidecar.proxy.apply(&manifests).await;
        assert_eq!(cart.get("/").await.status, status, "{manifests}");
    }
}

#[tokio::test]
async fn the_pods_labels_and_the_services_selectors_decide_which_policies_apply() {
    let (app, folder) = (Backend::echo().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("labels");
    let write_labels = |text: &str| {
        std::fs::write(folder.path().join("new"), text).unwrap();
        std::fs::rename(folder.path().join("new"), &file).unwrap();
    };
    let manifests = |selector: &str| {
        let service = web_service("{port: 80}");
        policy("own", ON_WEB, ONLY_CART)
            + &service.replace("spec: {", &format!("spec: {{selector: {{{selector}}}, "))
    };
    write_labels("app=\"web\"\nrole=\"replica\"");
    let (flag, app) = (
        format!("--pod-labels={}", file.display()),
        app.address.to_string(),
    );
    let sidecar = Sidecar::start_with(&flag, &[&app], &manifests("app: web")).await;
    assert_eq!(sidecar.status("cart.test", "/").await, 200);
    assert_eq!(sidecar.status("third.test", "/").await, 403);
    for (selector, status) in [
        ("", 200),
        ("app: web, role: replica", 403),
        ("app: web, role: primary", 200),
    ] {
        sidecar.proxy.apply(manifests(selector)).await;
        assert_eq!(
            sidecar.status("third.test", "/").await,
            status,
            "{selector}"
        );
    }
    write_labels("app=\"web\"\nrole=\"primary\"");
    let gets = async |status| sidecar.status("third.test", "/").await == status;
    eventually("the new labels", async || gets(403).await).await;

    // Neither a lost Service nor a lost file opens the pod.
    let edited = policy("own", ON_WEB, ONLY_CART).replace("cart.test", "till.test");
    sidecar.proxy.apply(edited).await;
    assert!(gets(403).await);
    sidecar.proxy.apply("").await;
    assert!(gets(503).await);
}

#[tokio::test]
async fn a_token_does_not_stand_in_for_a_certificate_and_limits_are_by_caller() {
    let (app, key) = (Backend::echo().await, SigningKey::new("one", "ES256"));
    let jwt = "authentication: {jwt: [{issuer: 'https://id.test', audiences: [shop], jwks: {secretName: jwks}}]}";
    let callers = "authorization: {rules: [{action: Allow, identities: [cart.test, till.test]}]}, \
        rateLimits: [{requests: 1, per: 1h, key: Identity}]";
    let keys = format!("jwks.json: {}", Value::from(key_set(&[&key])));
    let manifests = policy("a-users", ON_WEB, jwt)
        + &policy("b-callers", ON_WEB, callers)
        + &secret_with("jwks", &keys);
    let sidecar = Sidecar::start(&[&app.address.to_string()], &manifests).await;
    assert_eq!(sidecar.status("cart.test", "/").await, 401);

    let claims = json!({"iss": "https://id.test", "aud": "shop", "sub": "cart.test", "exp": unix_now() + 3600});
    let token = format!("Bearer {}", key.sign(&claims));
    for (caller, status) in [
        ("third.test", 403),
        ("cart.test", 200),
        ("cart.test", 429),
        ("till.test", 200),
    ] {
        let response = sidecar
            .send(caller, "/", &[("authorization", &token)])
            .await;
        assert_eq!(response.status, status, "{caller}");
    }
}

#[tokio::test]
async fn a_connection_passes_only_what_holds_for_all_its_requests() {
    let rules = "authorization: {rules: [\
        {action: Deny, identities: [audit.test], methods: [POST]}, \
        {action: Allow, identities: [reader.test], pathPrefixes: [/read]}, \
        {action: Allow, identities: [cart.test, audit.test, till.test]}]}, \
        rateLimits: [{requests: 1, per: 1h, key: Identity}]";
    let app = format!("{}/tcp", greeter().await);
    let sidecar = Sidecar::start(&[&app], &policy("own", ON_WEB, rules)).await;
    let address = sidecar.proxy.http;
    for (caller, connects) in [
        ("cart.test", true),
        ("cart.test", false),
        ("till.test", true),
        ("audit.test", false),
        ("reader.test", false),
        ("third.test", false),
    ] {
        assert_eq!(
            sidecar.connects(caller, address).await,
            connects,
            "{caller}"
        );
    }

    let keys = policy(
        "own",
        ON_WEB,
        "authentication: {apiKey: {secretName: keys}}",
    );
    let manifests = keys + &secret_with("keys", "ann: hush");
    sidecar.proxy.apply(manifests).await;
    assert!(!sidecar.connects("new.test", address).await);
    sidecar.proxy.wait_for_log("/tcp port is refused").await;
}

#[tokio::test]
async fn a_section_covers_one_port_and_a_wrong_section_refuses_all() {
    let (app, db) = (Backend::echo().await, greeter().await);
    let service = web_service(&format!(
        "{{name: http, port: 80, targetPort: {}}}, {{name: db, port: 5432, targetPort: {db}}}",
        app.address.port()
    ));
    let apps = [app.address.to_string(), format!("{db}/tcp")];
    let manifests = |section| service.clone() + &policy("own", &on_port(section), ONLY_CART);
    let sidecar = Sidecar::start(&[&apps[0], &apps[1]], &manifests("db")).await;
    let seen = async |caller| {
        let connects = sidecar.connects(caller, sidecar.proxy.https).await;
        (sidecar.status(caller, "/").await, connects)
    };
    assert_eq!(seen("third.test").await, (200, false));
    assert_eq!(seen("cart.test").await, (200, true));
    sidecar.proxy.apply(manifests("http")).await;
    assert_eq!(seen("third.test").await, (403, true));
    sidecar.proxy.apply(manifests("htp")).await;
    assert_eq!(seen("cart.test").await, (503, false));
}

#[tokio::test]
async fn a_sidecar_waits_for_its_service_and_needs_certificates_for_identities() {
    let (app, folder) = (Backend::echo().await, tempfile::tempdir().unwrap());
    let inbound = format!("--inbound=127.0.0.1:0={}", app.address);
    let mut command = Proxy::command();
    command.args(["sidecar", &inbound, "--service=web", "--from"]);
    let proxy = Proxy::listening(command.arg(folder.path())).await;
    proxy.wait_for_log("not ready: Service default/web").await;
    assert_eq!(proxy.admin_get("/readyz").await.status, 503);

    let rules = "authorization: {rules: [{action: Deny, identities: [a]}, {action: Allow}]}";
    std::fs::write(folder.path().join("a.yaml"), policy("own", ON_WEB, rules)).unwrap();
    proxy.until_ready().await;
    assert_eq!(proxy.get("/").await.status, 503);
    proxy.wait_for_log("--client-ca").await;
}

#[tokio::test]
async fn the_status_and_check_agree_with_the_sidecar() {
    let service = web_service("{name: http, port: 80, targetPort: web}");
    let (app, folder) = (Backend::echo().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("all.yaml");
    let auth_server = "externalAuth: {protocol: HTTP, backendRef: {name: web, port: 80}}";
    let claims = "authorization: {rules: [{action: Deny, claims: {a: [b]}}, {action: Allow}]}";
    for (targets, spec, is_accepted, text) in [
        (ON_WEB, ONLY_CART, true, "run with --service web"),
        (ON_WEB, auth_server, false, "cannot enforce externalAuth"),
        (ON_WEB, claims, false, "tests claims"),
        (
            ON_WEB,
            "exclude: [{hosts: [a.test]}]",
            false,
            "could send a host",
        ),
        (&on_port("http"), ONLY_CART, false, "is a name"),
        (&on_port("htp"), ONLY_CART, false, "no TCP port is named"),
    ] {
        let manifests = service.clone() + &policy("own", targets, spec);
        let edge = Proxy::start(&manifests).await;
        let status = edge.status_of("RoutePolicy", "own").await;
        let accepted = &status["ancestors"][0]["conditions"][0];
        assert_eq!(accepted["status"] == "True", is_accepted, "{status}");
        assert!(
            accepted["message"].as_str().unwrap().contains(text),
            "{status}"
        );

        std::fs::write(&file, &manifests).unwrap();
        let check = Proxy::command()
            .args(["check", "--from"])
            .arg(&file)
            .output();
        let output = soon("check", check).await.unwrap();
        assert_eq!(output.status.success(), is_accepted, "{output:?}");

        let sidecar = Sidecar::start(&[&app.address.to_string()], &manifests).await;
        let expected = if is_accepted { 200 } else { 503 };
        assert_eq!(sidecar.status("cart.test", "/").await, expected, "{spec}");
    }
    let edge = Proxy::start(policy("own", ON_WEB, ONLY_CART)).await;
    let status = edge.status_of("RoutePolicy", "own").await;
    assert_eq!(
        status["ancestors"][0]["conditions"][0]["reason"],
        "TargetNotFound"
    );
}
