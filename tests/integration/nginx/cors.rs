use super::*;

const ORIGIN: &str = "access-control-allow-origin";

#[tokio::test]
async fn by_default_every_origin_is_allowed_and_preflight_needs_no_password() {
    let edge = Edge::serve(&[
        &at(
            "/",
            &[
                "enable-cors: true",
                "auth-type: basic",
                "auth-secret: users",
            ],
        ),
        &users(),
    ])
    .await;
    let origin = "origin: https://shop.test";
    for (response, status) in [
        (edge.send("OPTIONS", "/", &[origin], "").await, 204),
        (edge.get("/", &[origin]).await, 401),
        (edge.get("/", &[ANN]).await, 200),
    ] {
        assert_eq!((response.status, response.header(ORIGIN)), (status, "*"));
        assert_eq!(
            response.header("access-control-allow-methods"),
            "GET, PUT, POST, DELETE, PATCH, OPTIONS"
        );
        assert_eq!(response.header("access-control-allow-credentials"), "true");
        assert_eq!(response.header("access-control-max-age"), "1728000");
    }
}

#[tokio::test]
async fn only_listed_origins_are_answered() {
    let edge = Edge::serve(&[&at(
        "/",
        &[
            "enable-cors: true",
            "cors-allow-origin: https://shop.test, https://*.team.test:8443",
            "cors-allow-methods: GET, PUT",
            "cors-allow-headers: X-Token",
            "cors-allow-credentials: false",
            "cors-expose-headers: X-Count",
            "cors-max-age: 60",
        ],
    )])
    .await;
    for origin in ["https://shop.test", "https://a.team.test:8443"] {
        let response = edge.get("/", &[&format!("origin: {origin}")]).await;
        let names = [
            "allow-origin",
            "allow-methods",
            "allow-headers",
            "expose-headers",
            "max-age",
        ];
        assert_eq!(
            names.map(|name| response.header(&format!("access-control-{name}"))),
            [origin, "GET, PUT", "X-Token", "X-Count", "60"]
        );
        assert!(
            !response
                .headers
                .contains_key("access-control-allow-credentials")
        );
    }
    for origin in [
        "https://shop.test.evil.test",
        "https://shopxtest",
        "http://shop.test",
        "https://a.b.team.test:8443",
        "null",
    ] {
        let response = edge
            .send("OPTIONS", "/", &[&format!("origin: {origin}")], "")
            .await;
        assert_eq!(
            (response.status, response.headers.get(ORIGIN)),
            (200, None),
            "{origin}"
        );
    }
}
