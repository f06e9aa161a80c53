//! What the recorded cases cannot show of the HTTP filters: where Gunwale is stricter than Envoy,
//! and what changes over time.

use std::net::SocketAddr;

use http::Request;
use http_body_util::BodyExt;

use super::*;

fn typed(kind: &str, config: Value) -> Value {
    with(
        config,
        "/@type",
        format!("{TYPES}.filters.http.{kind}").into(),
    )
}

/// A bootstrap with this filter, named `own`, before the router.
fn with_filter(app: u16, kind: &str, config: Value) -> Value {
    let mut document = bootstrap(app);
    let filters = document.pointer_mut(&format!("{FILTER}/http_filters"));
    let filter = json!({"name": "own", "typed_config": typed(kind, config)});
    filters.unwrap().as_array_mut().unwrap().insert(0, filter);
    document
}

fn deny(permission: Value) -> Value {
    let policy = json!({"permissions": [permission], "principals": [{"any": true}]});
    json!({"rules": {"action": "DENY", "policies": {"one": policy}}})
}

fn jwt_for_admin(keys: (&str, Value)) -> Value {
    let rule = json!({"match": {"prefix": "/admin"}, "requires": {"provider_name": "id"}});
    json!({"providers": {"id": {keys.0: keys.1}}, "rules": [rule]})
}

async fn start(document: &Value) -> (Proxy, SocketAddr) {
    let saved = BootstrapFile::new(document.to_string());
    let proxy = Proxy::run(&mut saved.command()).await;
    let listening = proxy.wait_for_log(" listening ").await;
    let mut words = listening.split(' ');
    let address = words.find_map(|word| word.split_once('=')?.1.parse().ok());
    (proxy, address.unwrap())
}

async fn status(address: SocketAddr, target: &str, headers: &[(&str, &str)]) -> u16 {
    let request = (headers.iter()).fold(Request::get(target), |request, (name, value)| {
        request.header(*name, *value)
    });
    let mut client = Client::http1(address).await;
    client.fetch(request.body(body("")).unwrap()).await.status
}

/// Normalising `/x//../admin` gives a harmless path, which the backend may get.
async fn is_stopped(address: SocketAddr, target: &str) -> bool {
    let response = Client::http1(address).await.get(target).await;
    matches!(response.status, 400 | 401 | 403) || response.header("echo-uri") == "/x/admin"
}

const ODD_SPELLINGS: [&str; 12] = [
    "/x/../admin",
    "/x/%2e%2e/admin",
    "/x/..%2fadmin",
    "/x/..;/admin",
    "/x//../admin",
    "/x\\..\\admin",
    "//admin",
    "/./admin",
    "/%61dmin",
    "/%2561dmin",
    "/admin;a",
    "/admin/",
];

#[tokio::test]
async fn no_spelling_of_a_path_gets_past_rbac_or_jwt_rules() {
    let app = Backend::echo().await;
    let keys = json!({"inline_string": key_set(&[&SigningKey::new("one", "ES256")])});
    let by_header = json!({"header": {"name": ":path", "exact_match": "/admin"}});
    for (kind, config) in [
        (
            "rbac.v3.RBAC",
            deny(json!({"url_path": {"path": {"exact": "/admin"}}})),
        ),
        ("rbac.v3.RBAC", deny(by_header)),
        (
            "jwt_authn.v3.JwtAuthentication",
            jwt_for_admin(("local_jwks", keys)),
        ),
    ] {
        for normalises in [false, true] {
            let document = with_filter(app.address.port(), kind, config.clone());
            let document = with(
                document,
                &format!("{FILTER}/normalize_path"),
                normalises.into(),
            );
            let (_proxy, address) = start(&document).await;
            for path in ODD_SPELLINGS.into_iter().chain(["/ADMIN", "/admin?a"]) {
                assert!(
                    is_stopped(address, path).await,
                    "{kind} {normalises} {path}"
                );
            }
            for path in ["/", "/x/admin", "/a%2Fb", "/a//b;c", "/%C3%A9"] {
                assert_eq!(
                    status(address, path, &[]).await,
                    200,
                    "{kind} {normalises} {path}"
                );
            }
        }
    }
}

#[tokio::test]
async fn no_spelling_of_a_path_leaves_a_route_that_switches_a_filter_off() {
    let app = Backend::echo().await;
    let keys = json!({"inline_string": key_set(&[&SigningKey::new("one", "ES256")])});
    let server = json!({"server_uri": {"uri": "a", "cluster": "app", "timeout": "1s"}});
    let off = json!({"@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "disabled": true});
    let routes = json!([
        {"match": {"prefix": "/x"}, "route": {"cluster": "app"}, "typed_per_filter_config": {"own": off}},
        {"match": {"prefix": "/"}, "route": {"cluster": "app"}},
    ]);
    for (kind, config) in [
        ("rbac.v3.RBAC", deny(json!({"any": true}))),
        (
            "jwt_authn.v3.JwtAuthentication",
            jwt_for_admin(("local_jwks", keys)),
        ),
        ("ext_authz.v3.ExtAuthz", json!({"http_service": server})),
    ] {
        for normalises in [false, true] {
            let document = with_filter(app.address.port(), kind, config.clone());
            let document = with(
                document,
                &format!("{FILTER}/normalize_path"),
                normalises.into(),
            );
            let pointer = format!("{FILTER}/route_config/virtual_hosts/0/routes");
            let (_proxy, address) = start(&with(document, &pointer, routes.clone())).await;
            // A normalised path reaches the auth server, which admits everything.
            let stays =
                |path: &&str| !normalises || !kind.starts_with("ext") || path.contains(";/");
            for path in ODD_SPELLINGS
                .into_iter()
                .filter(|path| path.starts_with("/x"))
                .filter(stays)
            {
                assert!(
                    is_stopped(address, path).await,
                    "{kind} {normalises} {path}"
                );
            }
            assert_eq!(
                status(address, "/x/a%2Fb", &[]).await,
                200,
                "{kind} {normalises}"
            );
        }
    }
}

#[tokio::test]
async fn no_spelling_of_a_method_a_host_or_a_header_gets_past_rbac() {
    let app = Backend::echo().await;
    let header = |name, value| json!({"header": {"name": name, "string_match": {"exact": value}}});
    let rules = [
        header(":method", "DELETE"),
        header(":authority", "admin.test"),
        header("x-role", "root"),
    ];
    let config = deny(json!({"or_rules": {"rules": rules}}));
    let (_proxy, address) = start(&with_filter(app.address.port(), "rbac.v3.RBAC", config)).await;
    for headers in [
        &[("x-http-method-override", "delete")][..],
        &[("host", "Admin.test")],
        &[("host", "admin.test.:80")],
        &[("x_role", "root")],
        &[("x-role", "guest"), ("x-role", "root")],
    ] {
        assert_eq!(status(address, "/", headers).await, 403, "{headers:?}");
    }
    assert_eq!(status(address, "/", &[("x-role", "guest")]).await, 200);
}

#[tokio::test]
async fn an_auth_server_decides_on_the_start_of_a_body_and_the_rest_is_streamed() {
    let (sender, mut calls) = tokio::sync::mpsc::unbounded_channel();
    let server = Backend::new(move |request| {
        let sender = sender.clone();
        async move {
            if !request.uri().path().starts_with("/check") {
                return echo(request).await;
            }
            let (head, content) = request.into_parts();
            let content = content.collect().await.unwrap().to_bytes();
            sender
                .send((head.headers["x-envoy-auth-partial-body"].clone(), content))
                .unwrap();
            http::Response::new(body(""))
        }
    })
    .await;
    let uri = json!({"uri": "a", "cluster": "app", "timeout": "10s"});
    let config = json!({
        "http_service": {"server_uri": uri, "path_prefix": "/check"},
        "allowed_headers": {"patterns": [{"prefix": "x-"}]},
        "with_request_body": {"max_request_bytes": 4, "allow_partial_message": true},
    });
    let document = with_filter(server.address.port(), "ext_authz.v3.ExtAuthz", config);
    let (_proxy, address) = start(&document).await;
    for mut client in [Client::http1(address).await, Client::h2c(address).await] {
        let ((writer, content), rest) = (streaming(), "z".repeat(3 << 20));
        let request = Request::post("/").header("x-envoy-auth-partial-body", "false");
        let writing = async {
            writer.data("abcdef").await;
            let (is_partial, start) = soon("a call", calls.recv()).await.unwrap();
            assert_eq!(
                (is_partial.as_bytes(), &start[..]),
                (&b"true"[..], &b"abcd"[..])
            );
            writer.data(rest.clone()).await;
            drop(writer);
        };
        let (response, ()) = tokio::join!(client.fetch(request.body(content).unwrap()), writing);
        assert!(
            response.text() == format!("abcdef{rest}"),
            "{}",
            response.status
        );
    }
}

#[tokio::test]
async fn a_key_that_leaves_the_file_stops_its_tokens() {
    let (app, folder) = (Backend::echo().await, TempDir::new().unwrap());
    let [old, new] = ["old", "new"].map(|id| SigningKey::new(id, "ES256"));
    let file = folder.path().join("jwks.json");
    std::fs::write(&file, key_set(&[&old])).unwrap();
    let config = jwt_for_admin(("local_jwks", json!({"filename": file})));
    let (proxy, address) = start(&with_filter(
        app.address.port(),
        "jwt_authn.v3.JwtAuthentication",
        config,
    ))
    .await;
    let [old_token, new_token] = [&old, &new].map(|key| format!("Bearer {}", key.sign(&json!({}))));
    let ask = async |token| status(address, "/admin", &[("authorization", token)]).await;
    assert_eq!([ask(&old_token).await, ask(&new_token).await], [200, 401]);

    std::fs::write(&file, "{").unwrap();
    proxy.wait_for_log("jwks.json is not JSON").await;
    assert_eq!(ask(&old_token).await, 200);
    std::fs::write(&file, key_set(&[&new])).unwrap();
    eventually("the new key", async || ask(&new_token).await == 200).await;
    assert_eq!(ask(&old_token).await, 401);
}

#[tokio::test]
async fn no_token_passes_until_the_remote_keys_are_fetched() {
    let key = SigningKey::new("one", "ES256");
    let server = KeyServer::presenting(Some(&Identity::new("id.test")), &[&key]).await;
    server.answer(500, "");
    let uri = json!({"uri": "https://id.test/keys", "cluster": "app", "timeout": "1s"});
    let config = jwt_for_admin(("remote_jwks", json!({"http_uri": uri})));
    let document = with_filter(
        server.backend.address.port(),
        "jwt_authn.v3.JwtAuthentication",
        config,
    );
    let tls = json!({"@type": format!("{TYPES}.transport_sockets.tls.v3.UpstreamTlsContext"), "sni": "id.test"});
    let socket = json!({"name": "tls", "typed_config": tls});
    let document = with(
        document,
        "/static_resources/clusters/0/transport_socket",
        socket,
    );
    let pointer = format!("{FILTER}/route_config/virtual_hosts/0/routes");
    let routes = json!([{"match": {"prefix": "/"}, "direct_response": {"status": 200}}]);
    let (proxy, address) = start(&with(document, &pointer, routes)).await;
    let token = format!("Bearer {}", key.sign(&json!({})));
    let ask = async || status(address, "/admin", &[("authorization", &token)]).await;
    assert_eq!(ask().await, 503);
    proxy.wait_for_log("id.test answers 500").await;
    server.publish(&[&key]);
    eventually("the keys", async || ask().await == 200).await;
}

#[tokio::test]
async fn an_access_control_that_cannot_be_enforced_stops_start_up() {
    let (rbac, jwt, auth) = (
        "rbac.v3.RBAC",
        "jwt_authn.v3.JwtAuthentication",
        "ext_authz.v3.ExtAuthz",
    );
    let limit = "local_ratelimit.v3.LocalRateLimit";
    let server = json!({"server_uri": {"uri": "a", "cluster": "app", "timeout": "1s"}});
    let secret = json!({"keys": [{"kty": "oct", "k": "hunter2"}]}).to_string();
    let metadata = json!({"filter": "lua", "path": [{"key": "a"}, {"key": "b"}], "value": {"bool_match": true}});
    let policy = json!({"permissions": [{"any": true}], "principals": [{"any": true}], "condition": {"id": 1}});
    for (kind, config, path) in [
        (rbac, json!({"matcher": {}}), "matcher: "),
        (
            auth,
            json!({
                "grpc_service": {"envoy_grpc": {"cluster_name": "app"}}, "failure_mode_allow": true,
                "with_request_body": {"max_request_bytes": 3 << 20},
            }),
            "with_request_body.max_request_bytes: ",
        ),
        (
            rbac,
            json!({"rules": {"policies": {"a": policy}}}),
            "rules.policies.a.condition: ",
        ),
        (
            rbac,
            json!({"rules": {"policies": {"a": {}}}}),
            "rules.policies.a.principals: ",
        ),
        (
            rbac,
            deny(json!({"requested_server_name": {"exact": "a"}})),
            "rules.policies.one.permissions[0].requested_server_name: ",
        ),
        (
            rbac,
            deny(json!({"metadata": metadata})),
            "rules.policies.one.permissions[0].metadata.filter: ",
        ),
        (
            rbac,
            deny(json!({"header": {"name": "a", "range_match": {}}})),
            "rules.policies.one.permissions[0].header.range_match: ",
        ),
        (
            jwt,
            jwt_for_admin(("local_jwks", json!({"inline_string": secret}))),
            "providers.id.local_jwks: has no",
        ),
        (
            jwt,
            jwt_for_admin(("subjects", json!({"exact": "a"}))),
            "providers.id.subjects: ",
        ),
        (
            jwt,
            json!({"rules": [{"match": {"prefix": "/"}, "requires": {"provider": "a"}}]}),
            "rules[0].requires.provider: ",
        ),
        (
            jwt,
            json!({"rules": [{"match": {"prefix": "/"}, "requirement_name": "a"}]}),
            "rules[0].requirement_name: ",
        ),
        (
            jwt,
            json!({"filter_state_rules": {"name": "a"}}),
            "filter_state_rules: ",
        ),
        (
            auth,
            json!({"http_service": server, "include_tls_session": true}),
            "include_tls_session: ",
        ),
        (
            auth,
            json!({"http_service": server, "filter_enabled": {}}),
            "filter_enabled: ",
        ),
        (
            auth,
            json!({"grpc_service": {"google_grpc": {"target_uri": "127.0.0.1:1", "channel_credentials": {}}}}),
            "grpc_service.google_grpc.channel_credentials: ",
        ),
        (
            auth,
            json!({"grpc_service": {"envoy_grpc": {"cluster_name": "app"}}}),
            "grpc_service.envoy_grpc.cluster_name: ",
        ),
        (limit, json!({"descriptors": [{}]}), "descriptors: "),
        (
            limit,
            json!({"filter_enforced": {"default_value": {"numerator": 50}}}),
            "filter_enforced.default_value: ",
        ),
    ] {
        let saved = BootstrapFile::new(with_filter(1, kind, config).to_string());
        let output = soon("an exit", saved.command().output()).await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let names_field = text.contains(&format!("http_filters[0].typed_config.{path}"));
        assert!(
            output.status.code() == Some(1) && names_field,
            "{path}{text}"
        );
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn clear_route_cache_is_refused_if_an_auth_server_could_change_the_route() {
    let server = json!({"server_uri": {"uri": "a", "cluster": "app", "timeout": "1s"}});
    let config = json!({"http_service": server, "clear_route_cache": true});
    let document = with(
        with_filter(1, "ext_authz.v3.ExtAuthz", config),
        &format!("{FILTER}/route_config/virtual_hosts/0/routes/0/match/headers"),
        json!([{"name": "x-tier"}]),
    );
    let errors = BootstrapFile::new(document.to_string()).errors().await;
    assert!(
        errors.contains("clear_route_cache: is not supported if"),
        "{errors}"
    );
}
