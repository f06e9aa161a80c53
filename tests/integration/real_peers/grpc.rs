use http::Request;
use hyper::body::Body as _;

use super::*;

fn call(path: &str, content_type: &str) -> Request<Body> {
    let head = Request::post(path).header("content-type", content_type);
    head.body(body(&b"\0\0\0\0\0"[..])).unwrap()
}

#[tokio::test]
async fn a_call_that_the_proxy_fails_gets_a_grpc_status() {
    let (app, closing) = (
        Backend::echo().await.h2c(),
        Backend::accepting(async |_| {}).await,
    );
    let nginx = |name: &str| format!("nginx.ingress.kubernetes.io/{name}");
    let routes = [
        route("/empty"),
        route("/broken").to(&closing),
        route("/denied")
            .annotated(&nginx("allowlist-source-range"), "192.0.2.0/24")
            .to(&app),
        route("/snippet")
            .annotated(
                &nginx("server-snippet"),
                "location /snippet { return 401 'é 100%'; }",
            )
            .to(&app),
    ];
    let manifests = routes.map(|route| route.to_string()).concat();
    let proxy = Proxy::start_with(manifests, &["--allow-snippets"]).await;
    let mut client = Client::h2c(proxy.http).await;
    for (path, http_status, grpc_status, message) in [
        ("/missing", 404, 12, "404: no rule matches"),
        ("/empty", 503, 14, "503: the backend has no ready endpoint"),
        ("/broken", 502, 14, "502: "),
        ("/denied", 403, 7, "403: "),
        ("/snippet", 401, 16, "%C3%A9 100%25"),
        (
            "/%zz",
            400,
            13,
            "400: bad request: the path has an invalid %25 escape",
        ),
    ] {
        let response = client
            .send(call(path, "application/grpc+proto"))
            .await
            .unwrap();
        assert!(response.body().is_end_stream(), "{path}");
        let response = FullResponse::read(response).await.unwrap();
        assert_eq!(response.status, 200, "{path}");
        assert_eq!(response.header("content-type"), "application/grpc");
        assert_eq!(response.header("grpc-status"), grpc_status.to_string());
        assert!(
            response.header("grpc-message").starts_with(message),
            "{response:?}"
        );
        let line = proxy.logged("path", path).await;
        assert_eq!(
            [&line["status"], &line["grpc_status"]],
            [http_status, grpc_status]
        );
    }
    assert_eq!(
        proxy.logged("path", "/empty").await["failure"],
        "no_endpoint"
    );
    // UNIMPLEMENTED and INTERNAL do not turn a client's mistake into a server error.
    assert_eq!(proxy.metric("gunwale_server_errors_total").await, 2.0);

    for content_type in ["application/grpc-web", "application/json"] {
        assert_eq!(
            client.fetch(call("/missing", content_type)).await.status,
            404
        );
    }
    let mut http1 = Client::http1(proxy.http).await;
    assert_eq!(
        http1
            .fetch(call("/missing", "application/grpc"))
            .await
            .status,
        404
    );
}
