use super::*;

#[tokio::test]
async fn plain_requests_are_sent_to_https() {
    let https = format!("--https={}:18443", spare_address());
    let edge = Edge::serve_with(
        &[
            &at("/on", &["ssl-redirect: true"]).tls(),
            &at("/off", &["ssl-redirect: false"]),
            &at(
                "/slash",
                &["ssl-redirect: true", "preserve-trailing-slash: true"],
            ),
            &at(
                "/port",
                &["ssl-redirect: true", "use-port-in-redirects: true"],
            ),
            &at("/", &["ssl-redirect: true"]).host("plain.test"),
            &at("/", &["force-ssl-redirect: true"]).host("forced.test"),
        ],
        &[&https],
    )
    .await;
    assert_redirect(
        &edge.get("/on/a?b", &["host: app.test:8080"]).await,
        308,
        "https://app.test/on/a?b",
    );
    assert_redirect(&edge.get("/on/", &[]).await, 308, "https://app.test/on");
    assert_redirect(
        &edge.get("/slash/", &[]).await,
        308,
        "https://app.test/slash/",
    );
    let with_port = format!("https://app.test:{}/port", edge.proxy.https.port());
    assert_redirect(&edge.get("/port", &[]).await, 308, &with_port);
    assert_redirect(
        &edge.get("/x", &["host: forced.test"]).await,
        308,
        "https://forced.test/x",
    );
    assert_eq!(edge.status("/off", &[]).await, 200);
    assert_eq!(edge.status("/", &["host: plain.test"]).await, 200);
    assert_eq!(edge.secure().await.get("/on").await.status, 200);
    assert_eq!(
        edge.status("/", &["host: forced.test", "x-forwarded-proto: https"])
            .await,
        200
    );
}

#[tokio::test]
async fn a_rule_can_be_a_redirect() {
    let edge = Edge::serve(&[
        &at("/moved", &["permanent-redirect: https://new.test/here"]).to("absent"),
        &at(
            "/code",
            &[
                "permanent-redirect: https://new.test$request_uri",
                "permanent-redirect-code: 308",
            ],
        ),
        &at(
            "/both",
            &[
                "permanent-redirect: https://a.test",
                "temporal-redirect: https://b.test",
            ],
        ),
        &at(
            "/seven",
            &[
                "temporal-redirect: https://b.test",
                "temporal-redirect-code: 307",
            ],
        ),
        &at(
            "/",
            &["temporal-redirect: /start", "relative-redirects: true"],
        )
        .host("near.test"),
    ])
    .await;
    assert_redirect(
        &edge.get("/moved/x", &[]).await,
        301,
        "https://new.test/here",
    );
    assert_redirect(
        &edge.get("/code/x?y", &[]).await,
        308,
        "https://new.test/code/x?y",
    );
    assert_redirect(&edge.get("/both", &[]).await, 302, "https://b.test");
    assert_redirect(&edge.get("/seven", &[]).await, 307, "https://b.test");
    assert_redirect(&edge.get("/", &["host: near.test"]).await, 302, "/start");
}

#[tokio::test]
async fn the_name_with_or_without_www_is_redirected_to_the_host() {
    let twin = ["from-to-www-redirect: true"];
    let edge = Edge::serve(&[&at("/", &twin), &at("/", &twin).host("www.shop.test")]).await;
    assert_redirect(
        &edge.get("/a?b", &["host: www.app.test"]).await,
        308,
        "http://app.test/a?b",
    );
    assert_redirect(
        &edge.get("/a", &["host: shop.test"]).await,
        308,
        "http://www.shop.test/a",
    );
}
