use std::collections::BTreeSet;

use super::*;

const STICKY: &str = "affinity: cookie";

/// The Service `pods`, whose pods each say their name.
async fn pods() -> (Vec<Backend>, String) {
    let mut all = Vec::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        all.push(Backend::with_text(name).await);
    }
    let manifests = service("pods", &Vec::from_iter(&all));
    (all, manifests)
}

async fn answers(edge: &Edge, target: &str, headers: &[&str]) -> Vec<String> {
    let mut all = BTreeSet::new();
    for _ in 0..60 {
        all.insert(edge.get(target, headers).await.text());
    }
    all.into_iter().collect()
}

fn cookie_of(response: &FullResponse) -> String {
    format!(
        "cookie: {}",
        response.header("set-cookie").split(';').next().unwrap()
    )
}

#[tokio::test]
async fn a_cookie_holds_on_every_replica_until_its_pod_is_gone() {
    let ((mut pods, manifests), ingress) = (pods().await, at("/", &[STICKY]).to("pods"));
    let (one, other) = (
        Edge::serve(&[&ingress, &manifests]).await,
        Edge::serve(&[&ingress, &manifests]).await,
    );
    let first = one.get("/", &[]).await;
    let cookie = cookie_of(&first);
    assert!(cookie.starts_with("cookie: INGRESSCOOKIE=") && !cookie.contains("127.0.0.1"));
    for edge in [&one, &other] {
        assert_eq!(answers(edge, "/", &[&cookie]).await, [first.text()]);
    }
    assert_eq!(answers(&one, "/", &[]).await.len(), 6);
    pods.remove(usize::from(first.body[0] - b'a'));
    one.apply(&[&ingress, &service("pods", &Vec::from_iter(&pods))])
        .await;
    let moved = one.get("/", &[&cookie]).await;
    assert_eq!(
        answers(&one, "/", &[&cookie_of(&moved)]).await,
        [moved.text()]
    );
}

#[tokio::test]
async fn the_cookie_has_the_attributes_asked_for() {
    let edge = Edge::serve(&[
        &at("/plain", &[STICKY]),
        &at(
            "/all",
            &[
                STICKY,
                "session-cookie-name: route",
                "session-cookie-expires: 3600",
                "session-cookie-max-age: 60",
                "session-cookie-path: /x",
                "session-cookie-domain: app.test",
                "session-cookie-samesite: None",
                "session-cookie-conditional-samesite-none: true",
                "session-cookie-secure: true",
            ],
        ),
    ])
    .await;
    let attributes = |response: FullResponse| {
        let all = response.header("set-cookie").split("; ").skip(1);
        let mut all: Vec<_> = all
            .map(|one| {
                if one.starts_with("Expires=") && one.ends_with(" GMT") {
                    "Expires"
                } else {
                    one
                }
            })
            .collect();
        all.sort();
        all.join(" ")
    };
    assert_eq!(
        attributes(edge.get("/plain/a", &[]).await),
        "HttpOnly Path=/plain"
    );
    assert_eq!(
        attributes(edge.secure().await.get("/plain").await),
        "HttpOnly Path=/plain Secure"
    );
    let response = edge.get("/all", &[]).await;
    assert!(response.header("set-cookie").starts_with("route="));
    assert_eq!(
        attributes(response),
        "Domain=app.test Expires HttpOnly Max-Age=60 Path=/x SameSite=None Secure"
    );
    assert!(
        !attributes(
            edge.get("/all", &["user-agent: Mozilla/5.0 Chrome/55.0"])
                .await
        )
        .contains("SameSite")
    );
}

#[tokio::test]
async fn equal_keys_go_to_one_pod_or_a_few_on_every_replica() {
    let (_pods, manifests) = pods().await;
    let key = "upstream-hash-by: $arg_user";
    let ingresses = joined(&[
        &at("/one", &[key]).to("pods"),
        &at(
            "/few",
            &[
                key,
                "upstream-hash-by-subset: true",
                "upstream-hash-by-subset-size: 2",
            ],
        )
        .to("pods"),
    ]);
    let (one, other) = (
        Edge::serve(&[&ingresses, &manifests]).await,
        Edge::serve(&[&ingresses, &manifests]).await,
    );
    for (target, count) in [("/one?user=ann", 1), ("/few?user=ann", 2)] {
        let found = answers(&one, target, &[]).await;
        assert_eq!(
            (found.len(), &found),
            (count, &answers(&other, target, &[]).await)
        );
    }
    let mut all = BTreeSet::new();
    for user in 0..40 {
        all.insert(one.get(&format!("/one?user={user}"), &[]).await.text());
    }
    assert!(all.len() >= 3);
}

#[tokio::test]
async fn requests_can_go_to_the_cluster_ip() {
    let (front, pod) = (
        Backend::with_text("cluster IP").await,
        Backend::with_text("pod").await,
    );
    let port = front.address.port();
    let service = service("shop", &[&pod])
        .replace(r#""port":80"#, &format!(r#""port":{port}"#))
        .replace(r#""spec":{"#, r#""spec":{"clusterIP":"127.0.0.1","#);
    let ingresses = joined(&[
        &at("/ip", &["service-upstream: true"]).to("shop"),
        &at("/pod", &[]).to("shop"),
    ]);
    let edge = Edge::serve(&[
        &ingresses.replace(r#""number":80"#, &format!(r#""number":{port}"#)),
        &service,
    ])
    .await;
    assert_eq!(
        [
            edge.get("/ip", &[]).await.text(),
            edge.get("/pod", &[]).await.text()
        ],
        ["cluster IP", "pod"]
    );
}

/// The Services `old` and `new`, with a primary and a canary at each path.
async fn canaries(pairs: &[(&str, &[&str], &[&str])]) -> (Edge, [Backend; 2]) {
    let pods = [
        Backend::with_text("old").await,
        Backend::with_text("new").await,
    ];
    let mut manifests = service("old", &[&pods[0]])
        + &service("new", &[&pods[1]])
        + &users()
        + &secret("ca", &Identity::new_ca("ca.test"));
    for (path, primary, canary) in pairs {
        let canary =
            at(path, &[&["canary: true"], *canary].concat()).named(&format!("a-{}", &path[1..]));
        manifests += &joined(&[&canary.to("new"), &at(path, primary).to("old")]);
    }
    (Edge::serve(&[&manifests]).await, pods)
}

#[tokio::test]
async fn a_canary_is_picked_by_header_then_cookie_then_weight() {
    let header = "canary-by-header: X-Canary";
    let (edge, _pods) = canaries(&[
        (
            "/order",
            &[],
            &[header, "canary-by-cookie: canary", "canary-weight: 100"],
        ),
        ("/value", &[], &[header, "canary-by-header-value: beta"]),
        (
            "/pattern",
            &[],
            &[header, "canary-by-header-pattern: ^v[0-9]$"],
        ),
        (
            "/half",
            &[],
            &["canary-weight: 500", "canary-weight-total: 1000"],
        ),
    ])
    .await;
    for (path, headers, expected) in [
        (
            "/order",
            &["x-canary: never", "cookie: canary=always"][..],
            &["old"][..],
        ),
        (
            "/order",
            &["x-canary: always", "cookie: canary=never"],
            &["new"],
        ),
        (
            "/order",
            &["x-canary: maybe", "cookie: a=b; canary=never"],
            &["old"],
        ),
        ("/order", &[], &["new"]),
        ("/value", &["x-canary: beta"], &["new"]),
        ("/value", &["x-canary: always"], &["old"]),
        ("/pattern", &["x-canary: v2"], &["new"]),
        ("/pattern", &["x-canary: v22"], &["old"]),
        ("/half", &[], &["new", "old"]),
    ] {
        assert_eq!(
            answers(&edge, path, headers).await,
            expected,
            "{path} {headers:?}"
        );
    }
}

#[tokio::test]
async fn a_canary_inherits_its_primarys_access_control_and_never_loses_its_own() {
    let all = "canary-weight: 100";
    let (edge, _pods) = canaries(&[
        (
            "/theirs",
            &["auth-type: basic", "auth-secret: users"],
            &[all],
        ),
        ("/certificate", &[], &[all, "auth-tls-secret: ca"]),
        ("/server", &[], &[all, "server-snippet: deny all;"]),
        (
            "/step",
            &[],
            &[
                all,
                "configuration-snippet: if ($http_key != 1) { return 403; }",
            ],
        ),
        ("/own", &[], &[all, "allowlist-source-range: 10.0.0.0/8"]),
    ])
    .await;
    assert_eq!(edge.status("/theirs", &[]).await, 401);
    assert_eq!(edge.get("/theirs", &[ANN]).await.text(), "new");
    for path in ["/own", "/certificate", "/server", "/step"] {
        assert_eq!(answers(&edge, path, &[]).await, ["old"], "{path}");
    }

    edge.apply(&[&at("/alone", &["canary: true", all])]).await;
    assert_eq!(edge.status("/alone", &[]).await, 404);
}

#[tokio::test]
async fn the_affinity_cookie_outranks_the_weight_unless_legacy() {
    let (half, legacy) = ("canary-weight: 50", "affinity-canary-behavior: legacy");
    let (edge, _pods) = canaries(&[
        ("/sticky", &[STICKY], &[half]),
        ("/legacy", &[STICKY, legacy], &[half, legacy]),
    ])
    .await;
    for (path, count) in [("/sticky", 1), ("/legacy", 2)] {
        let cookie = cookie_of(&edge.get(path, &[]).await);
        assert_eq!(
            answers(&edge, path, &[&cookie]).await.len(),
            count,
            "{path}"
        );
    }
}
