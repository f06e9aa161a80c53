use super::*;

async fn statuses(edge: &Edge, path: &str, client: &str, count: usize) -> Vec<u16> {
    let mut all = Vec::new();
    for _ in 0..count {
        all.push(
            edge.status(path, &[&format!("x-forwarded-for: {client}")])
                .await,
        );
    }
    all
}

#[tokio::test]
async fn address_lists_deny_first() {
    let edge = Edge::serve(&[
        &at(
            "/both",
            &[
                "allowlist-source-range: 10.0.0.0/8, 2001:db8::/32,",
                "denylist-source-range: 10.0.0.5",
            ],
        ),
        &at("/old", &["whitelist-source-range: 10.1.2.3/16"]),
        &at("/deny", &["denylist-source-range: 10.0.0.0/8"]),
    ])
    .await;
    for (path, client, status) in [
        ("/both", "10.0.0.4", 200),
        ("/both", "2001:db8::1", 200),
        ("/both", "10.0.0.5", 403),
        ("/both", "::ffff:10.0.0.5", 403),
        ("/both", "10.0.0.4, 192.0.2.1", 403),
        ("/both", "2001:db9::1", 403),
        ("/old", "10.1.9.9", 200),
        ("/old", "10.2.0.1", 403),
        ("/deny", "10.0.0.1", 403),
        ("/deny", "192.0.2.1", 200),
    ] {
        assert_eq!(
            statuses(&edge, path, client, 1).await,
            [status],
            "{path} {client}"
        );
    }
}

#[tokio::test]
async fn a_rate_is_each_clients_for_the_whole_replica_and_outlasts_a_change() {
    let slow = at(
        "/slow",
        &[
            "limit-rpm: 1",
            "limit-burst-multiplier: 2",
            "limit-allowlist: 10.9.0.0/16",
        ],
    );
    let old = at("/old", &["limit-rpm: 1", "limit-whitelist: 10.9.0.1"]);
    let edge = Edge::serve_with(&[&slow, &old], &["--workers=2"]).await;
    assert_eq!(
        statuses(&edge, "/slow", "10.0.0.1", 12).await,
        [&[200; 3][..], &[503; 9]].concat()
    );
    assert_eq!(statuses(&edge, "/slow", "10.0.0.2", 1).await, [200]);
    assert_eq!(
        statuses(&edge, "/old", "10.0.0.1", 7).await,
        [200, 200, 200, 200, 200, 200, 503]
    );
    for path in ["/slow", "/old"] {
        assert_eq!(statuses(&edge, path, "10.9.0.1", 8).await, [200; 8]);
    }
    edge.apply(&[&slow, &at("/new", &[])]).await;
    assert_eq!(statuses(&edge, "/slow", "10.0.0.1", 1).await, [503]);
}

#[tokio::test]
async fn a_rate_limited_client_is_allowed_again_later() {
    let edge = Edge::serve(&[&at("/", &["limit-rps: 2", "limit-burst-multiplier: 1"])]).await;
    for status in [503, 200] {
        eventually("a turn", async || edge.status("/", &[]).await == status).await;
    }
}

#[tokio::test]
async fn requests_in_flight_are_limited_until_their_responses_end() {
    let edge = Edge::serve(&[&at("/", &["limit-connections: 1"])]).await;
    let (feeder, content) = streaming();
    assert!(feeder.data("a").await);
    let mut client = Client::h2c(edge.proxy.http).await;
    let held = client
        .send(Request::post("/").body(content).unwrap())
        .await
        .unwrap();
    assert_eq!(edge.status("/", &[]).await, 503);
    assert_eq!(statuses(&edge, "/", "10.0.0.1", 1).await, [200]);
    drop((held, client, feeder));
    eventually("room", async || edge.status("/", &[]).await == 200).await;
}

#[tokio::test]
async fn behind_a_cdn_and_a_load_balancer_the_client_is_the_forwarded_one() {
    let keys = [
        "use-proxy-protocol: true",
        "proxy-real-ip-cidr: 127.0.0.1, 198.51.100.0/24",
        "use-forwarded-headers: true",
    ];
    let (cdn, denied, other) = ("198.51.100.7", "203.0.113.9", "192.0.2.1");
    let ingress = at("/", &["denylist-source-range: 203.0.113.0/24"]);
    let client_seen = async |edge: &Edge, peer: &str, forwarded: &str| {
        let request = format!(
            "PROXY TCP4 {peer} 192.0.2.80 50000 80\r\n\
             GET / HTTP/1.1\r\nhost: app.test\r\nx-forwarded-for: {forwarded}\r\n\r\n"
        );
        let head = edge.proxy.raw(request).await.read_headers().await;
        let seen = head
            .lines()
            .find_map(|line| line.strip_prefix("saw-x-real-ip: "));
        seen.unwrap_or(&head[9..12]).to_owned()
    };
    let both = Edge::start_compat(&keys, &[&ingress]).await;
    assert_eq!(client_seen(&both, cdn, denied).await, "403");
    assert_eq!(client_seen(&both, cdn, other).await, other);
    assert_eq!(
        client_seen(&both, cdn, &format!("{other}, {denied}")).await,
        "403"
    );
    // A client that connects to the load balancer itself cannot name another address.
    assert_eq!(client_seen(&both, denied, other).await, "403");
    let only_proxy_protocol = Edge::start_compat(&keys[..2], &[&ingress]).await;
    assert_eq!(client_seen(&only_proxy_protocol, cdn, denied).await, cdn);
}

#[tokio::test]
async fn a_control_byte_does_not_hide_the_address_in_a_custom_header() {
    let keys = [
        "use-forwarded-headers: true",
        "proxy-real-ip-cidr: 127.0.0.1",
        "forwarded-for-header: X-Client",
    ];
    // Without the header, the client would get the trusted proxy's address, which is allowed.
    let ingress = at("/", &["allowlist-source-range: 127.0.0.1, 10.0.0.1"]);
    let edge = Edge::start_compat(&keys, &[&ingress]).await;
    for (address, status) in [("192.0.2.1", 403), ("10.0.0.1", 200)] {
        let request =
            format!("GET / HTTP/1.1\r\nhost: app.test\r\nx-client: \x01, {address}\r\n\r\n");
        assert_eq!(edge.proxy.raw(request).await.status().await, status);
    }
}
