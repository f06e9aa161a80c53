//! A client cannot send as a trailer a header that the proxy or an auth server controls.

use http::HeaderMap;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::mpsc;

use super::*;

const TRAILERS: [&str; 10] = [
    "checksum",
    "x-user",
    "x_user",
    "x.user",
    "x-role",
    "x-internal",
    "x-tenant",
    "authorization",
    "x-forwarded-for",
    "x-request-id",
];

/// A POST whose body ends in these trailers, each with the value `forged`.
pub(super) fn with_trailers(head: http::request::Builder, names: &[&str]) -> Request<Body> {
    let field = |name: &&str| (name.parse().unwrap(), "forged".parse().unwrap());
    let frames = [
        Frame::data("data".into()),
        Frame::trailers(HeaderMap::from_iter(names.iter().map(field))),
    ];
    let content = StreamBody::new(futures_util::stream::iter(frames.map(Ok)));
    let head = head.method("POST").header("trailer", names.join(", "));
    head.body(content.boxed()).unwrap()
}

#[tokio::test]
async fn only_trailers_that_nobody_controls_reach_a_backend_or_a_mirror() {
    let (sender, mut received) = mpsc::unbounded_channel();
    let app = Backend::new(move |request| {
        let sender = sender.clone();
        async move {
            let content = request.into_body().collect().await.unwrap();
            let names = content.trailers().into_iter().flat_map(HeaderMap::keys);
            sender
                .send(Vec::from_iter(names.map(ToString::to_string)))
                .unwrap();
            Response::new(body(""))
        }
    })
    .await;
    // The auth server sets none of the headers that it owns.
    let (auth, edge) = (Backend::with_text("").await, gateway_address());
    let owned = ("auth-response-headers", "X-User");
    let snippet = "proxy_set_header X-Role $http_x_nothing; more_clear_input_headers X-Internal;";
    let mirror = ("mirror-target", "http://app.default.svc/copy");
    let to_app = json!({"name": "app", "port": 80});
    let filters = json!([
        {"type": "RequestHeaderModifier", "requestHeaderModifier": {"remove": ["x-role", "x-internal"]}},
        {"type": "RequestMirror", "requestMirror": {"backendRef": to_app}},
    ]);
    let manifests = [
        ingress(
            "app",
            "/",
            &[AUTH_URL, owned, mirror, ("configuration-snippet", snippet)],
        ),
        ingress("next", "/", &[("canary", "true"), ("canary-weight", "50")]),
        gateway(edge),
        http_route(
            "app",
            &[AUTH_URL, owned],
            json!({"filters": filters, "backendRefs": [to_app, to_app]}),
        ),
        service("auth", &[&auth]),
        service("app", &[&app]),
    ];
    let proxy = Proxy::start_with(manifests.concat(), &["--allow-snippets"]).await;
    for address in [proxy.http, edge] {
        for mut client in [Client::http1(address).await, Client::h2c(address).await] {
            let head = Request::builder().uri("/").header("x-tenant", "checked");
            assert_eq!(
                client.fetch(with_trailers(head, &TRAILERS)).await.status,
                200
            );
            for _ in ["the backend", "the mirror"] {
                assert_eq!(
                    soon("a request", received.recv()).await.unwrap(),
                    ["checksum"]
                );
            }
        }
    }
}

#[tokio::test]
async fn a_header_that_selects_a_protected_rule_has_no_other_spelling_and_is_no_trailer() {
    let (app, edge) = (Backend::echo().await, gateway_address());
    let rule = |headers: Value| json!({"matches": [{"headers": headers}], "backendRefs": [{"name": "app", "port": 80}]});
    let manifests = [
        gateway(edge),
        http_route("open", &[], rule(json!([]))),
        http_route(
            "admin",
            &[("allowlist-source-range", OFFICE)],
            rule(json!([{"name": "x-admin", "value": "1"}])),
        ),
        service("app", &[&app]),
    ];
    let _proxy = Proxy::start(manifests.concat()).await;
    let mut client = Client::h2c(edge).await;
    for (name, status) in [
        ("x-admin", 403),
        ("x_admin", 400),
        ("x.admin", 400),
        ("x_other", 200),
    ] {
        assert_eq!(
            client.fetch(get_with("/", &[(name, "1")])).await.status,
            status,
            "{name}"
        );
    }
    let echoed = client
        .fetch(with_trailers(
            Request::builder().header("te", "trailers"),
            &["x-admin", "checksum"],
        ))
        .await;
    assert_eq!(Vec::from_iter(echoed.trailers.keys()), ["checksum"]);
}

#[tokio::test]
async fn no_spelling_of_a_header_that_the_auth_server_owns_reaches_the_backend() {
    let (auth, app) = (Backend::with_text("").await, Backend::echo().await);
    let protected = ingress("app", "/", &[AUTH_URL, ("auth-response-headers", "X-User")]);
    let manifests = protected + &service("auth", &[&auth]) + &service("app", &[&app]);
    for (flags, kept) in [(&[][..], "forged"), (&["--compat=ingress-nginx"], "")] {
        let proxy = Proxy::start_with(&manifests, flags).await;
        let names = ["x.user", "x~user", "x.forwarded.for", "x.other"];
        let request = get_with("/", &names.map(|name| (name, "forged")));
        let response = Client::http1(proxy.http).await.fetch(request).await;
        assert_eq!(
            names.map(|name| response.saw(name).concat()),
            ["", "", "", kept]
        );
    }
}
