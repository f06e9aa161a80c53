use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};

use super::*;

const BASIC: [&str; 2] = ["auth-type: basic", "auth-secret: users"];

fn basic(pair: &str) -> String {
    format!("authorization: Basic {}", BASE64_STANDARD.encode(pair))
}

#[tokio::test]
async fn each_kind_of_hash_takes_its_password_and_no_other() {
    // Made by htpasswd and openssl, each of "secret".
    let lines = [
        ANNS_HASH,
        "bcrypt:$2y$05$UcZ6HKnpQNC6xwXQ0sHtUO2H7B.LT08tnAVXLpLPXkVOH8TpUDQbm",
        "sha1:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=",
        "sha256:$5$BrXWqo9Tig6Dnqvf$GPd0QkKFhvJwu1/bqz/.CPMfMWy3f0gtTibm/UKHmI2",
        "sha512:$6$rounds=1000$ZwlHyZWSTknqqV8H$BqqrZXZa016atTJESMOi71IxJL.qtDhHIVv4cWj7wC.VZLER57IkOSzCqmm/p7wwhHLVHAn3dNj8rUn9vyou2.",
        "md5:$1$abc$iCQ2D3nhptRYi27fDYv2s1:a comment",
        "plain:{PLAIN}secret",
    ];
    let file = format!(
        "auth: \u{feff}# staff\r\n{}\r\n\r\ndes:j3bWt2zjikn5k\r\nempty:\r\n",
        lines.join("\r\n")
    );
    let edge = Edge::serve(&[
        &at("/", &[BASIC[0], BASIC[1], "auth-realm: Staff \"only\""]),
        &opaque_secret("users", &[&file]),
    ])
    .await;
    for user in lines.map(|line| line.split(':').next().unwrap()) {
        for (password, status) in [("secret", 200), ("secret", 200), ("Secret", 401), ("", 401)] {
            let response = edge
                .get("/", &[&basic(&format!("{user}:{password}"))])
                .await;
            assert_eq!(response.status, status, "{user}:{password}");
            assert!(response.saw("authorization").is_empty());
        }
    }
    for pair in [
        "des:secret",
        "des:j3bWt2zjikn5k",
        "empty:",
        "nobody:secret",
        ":",
        "ann",
    ] {
        assert_eq!(edge.status("/", &[&basic(pair)]).await, 401, "{pair}");
    }
    assert_eq!(
        edge.get("/", &[]).await.header("www-authenticate"),
        r#"Basic realm="Staff \"only\"""#
    );
    assert!(
        !edge
            .proxy
            .wait_for_log("UnusablePassword")
            .await
            .contains("j3bW")
    );
}

#[tokio::test]
async fn a_changed_or_missing_secret_takes_effect() {
    let ingress = at("/", &[BASIC[0], BASIC[1], "auth-secret-type: auth-map"]);
    let edge = Edge::serve(&[
        &ingress,
        &opaque_secret("users", &[&ANNS_HASH.replacen(':', ": ", 1)]),
    ])
    .await;
    assert_eq!(edge.status("/", &[ANN]).await, 200);
    edge.apply(&[&ingress, &opaque_secret("users", &["ann: {PLAIN}new"])])
        .await;
    assert_eq!(edge.status("/", &[ANN]).await, 401);
    assert_eq!(edge.status("/", &[&basic("ann:new")]).await, 200);
    edge.apply(&[&ingress]).await;
    assert_eq!(edge.status("/", &[&basic("ann:new")]).await, 503);
}

#[tokio::test]
async fn another_namespaces_secret_is_not_used() {
    let theirs = users().replace(r#""name":"users""#, r#""name":"users","namespace":"other""#);
    let edge = Edge::serve(&[&at("/", &[BASIC[0], "auth-secret: other/users"]), &theirs]).await;
    assert_eq!(edge.status("/", &[ANN]).await, 503);
}

#[tokio::test]
async fn a_digest_is_good_once_for_its_own_target_client_and_nonce() {
    let hex = |text: String| -> String {
        Md5::digest(text)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    };
    let edge = Edge::serve(&[
        &at(
            "/",
            &[
                "auth-type: digest",
                "auth-secret: users",
                "auth-realm: staff",
            ],
        ),
        &opaque_secret(
            "users",
            &["auth: ann:staff:a80c15c2a74f331ae181a22970c6d746"],
        ),
    ])
    .await;
    let challenge = edge.get("/a", &[ANN]).await;
    let nonce = challenge
        .header("www-authenticate")
        .split("nonce=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let answer = |password: &str, nonce: &str| {
        let (user, target) = (hex(format!("ann:staff:{password}")), hex("GET:/a".into()));
        let response = hex(format!("{user}:{nonce}:00000001:c:auth:{target}"));
        format!(
            r#"authorization: Digest username="ann", realm="staff", nonce="{nonce}", uri="/a", qop=auth, nc=00000001, cnonce="c", response="{response}""#
        )
    };
    let right = answer("secret", nonce);
    assert_eq!(edge.status("/b", &[&right]).await, 401);
    assert_eq!(
        edge.status("/a", &[&right, "x-forwarded-for: 192.0.2.1"])
            .await,
        401
    );
    assert_eq!(edge.status("/a", &[&right]).await, 200);
    let replayed = edge.get("/a", &[&right]).await;
    assert!(replayed.status == 401 && replayed.header("www-authenticate").contains("stale=true"));
    assert_eq!(edge.status("/a", &[&answer("wrong", nonce)]).await, 401);
    assert_eq!(edge.status("/a", &[&answer("secret", "1")]).await, 401);
}

#[tokio::test]
async fn an_address_and_a_password_are_both_needed_unless_any_satisfies() {
    let both = [BASIC[0], BASIC[1], "allowlist-source-range: 10.0.0.0/8"];
    let edge = Edge::serve(&[
        &at("/all", &both),
        &at("/any", &[&both[..], &["satisfy: any"]].concat()),
        &users(),
    ])
    .await;
    let inside = "x-forwarded-for: 10.0.0.1";
    for (headers, statuses) in [
        (&[inside, ANN][..], [200, 200]),
        (&[inside], [401, 200]),
        (&[ANN], [403, 200]),
        (&[], [403, 401]),
    ] {
        assert_eq!(
            [
                edge.status("/all", headers).await,
                edge.status("/any", headers).await
            ],
            statuses,
            "{headers:?}"
        );
    }
}
