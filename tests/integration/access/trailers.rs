//! A client cannot send as a trailer a header that the proxy or an auth server controls.

use http::HeaderMap;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::mpsc;

use super::*;

const TRAILERS: [&str; 9] = [
    "checksum",
    "x-user",
    "x_user",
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
    let (auth, edge) = (Backend::saying("").await, gateway_address());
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
