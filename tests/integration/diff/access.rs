use super::*;

const PASSWORD: [(&str, &str); 2] = [("auth-type", "basic"), ("auth-secret", "users")];

fn site(admin: &[(&str, &str)]) -> String {
    shop(&["/ web"])
        + &ingress("admin", "shop.test", &["/admin admin"], admin)
        + &secret("users", "auth: 'ann:{PLAIN}swordfish'")
}

#[test]
fn a_removed_password_weakens_access_and_a_new_one_tightens_it() {
    let (closed, open) = (site(&PASSWORD), site(&[]));
    let without_secret = |text: &str| text[..text.rfind("---").unwrap()].to_owned();
    for flags in [&[][..], &["--compat=ingress-nginx"]] {
        for (closed, open) in [
            (closed.clone(), open.clone()),
            (without_secret(&closed), without_secret(&open)),
        ] {
            let found = lines(&changes_with(&closed, &open, flags));
            assert_eq!(found, ["accessWeakened GET http://shop.test/admin"]);
            let found = lines(&changes_with(&open, &closed, flags));
            assert_eq!(found, ["accessTightened GET http://shop.test/admin"]);
        }
    }
}

#[test]
fn an_open_rule_under_a_protected_path_weakens_access() {
    let after = site(&PASSWORD) + &ingress("debug", "shop.test", &["/admin/debug admin"], &[]);
    assert_eq!(
        listed(&site(&PASSWORD), &after),
        ["accessWeakened GET http://shop.test/admin/debug"]
    );
    assert_eq!(
        listed(&site(&PASSWORD), &shop(&["/ web"])),
        ["accessWeakened GET http://shop.test/admin"]
    );
}

#[test]
fn a_new_user_weakens_access_and_no_password_is_shown() {
    let before = site(&PASSWORD);
    let after = before.replace(
        "'ann:{PLAIN}swordfish'",
        r#""ann:{PLAIN}swordfish\nbob:{PLAIN}hunter2""#,
    );
    assert_eq!(kinds(&before, &after), ["accessWeakened"]);
    assert_eq!(kinds(&after, &before), ["accessTightened"]);
    let text = diff_with(&before, &after, &[]).stdout;
    assert!(
        text.contains("Secret default/users") && !text.contains("hunter2"),
        "{text}"
    );
}

#[test]
fn address_lists_are_compared_by_the_addresses_that_they_admit() {
    let allowing = |list| site(&[("allowlist-source-range", list)]);
    assert_eq!(
        kinds(
            &allowing("10.0.0.0/8"),
            &allowing("10.128.0.0/9,10.0.0.0/9")
        ),
        NONE
    );
    let found = changes(
        &allowing("10.0.0.0/16"),
        &allowing("10.0.0.0/17,10.9.0.0/16"),
    );
    let found = found
        .iter()
        .map(|one| [&one["kind"], &one["example"]["client"]]);
    assert_eq!(
        Vec::from_iter(found),
        [
            ["accessWeakened", "10.9.0.1"],
            ["accessTightened", "10.0.128.0"]
        ]
    );
    let by_policy = shop(&["/ web"]) + &policy("ipAccess: {allow: [10.0.0.0/8]}");
    let by_annotation = ingress(
        "shop",
        "shop.test",
        &["/ web"],
        &[("allowlist-source-range", "10.0.0.0/8")],
    );
    assert_eq!(kinds(&by_annotation, &by_policy), NONE);
}

#[test]
fn a_policys_exclusions_and_rules_are_decided_exactly() {
    let with = |more: &str| {
        shop(&["/ web"])
            + &secret("keys", "ann: 0123456789abcdef0123")
            + &policy(&format!(
                "authentication: {{apiKey: {{secretName: keys}}}}, {more}"
            ))
    };
    let found = changes(&with(""), &with("exclude: [{pathPrefixes: [/metrics]}]"));
    assert_eq!(
        lines(&found),
        ["accessWeakened GET http://shop.test/metrics"]
    );
    assert!(
        found[0]["objects"]
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one["kind"] == "RoutePolicy")
    );

    let rules = |first: &str| {
        with(&format!(
            "authorization: {{rules: [{{action: Allow, {first}}}, {{action: Allow, methods: [GET]}}]}}"
        ))
    };
    let found = changes(
        &rules("identities: [ann]"),
        &rules("identities: [bob, ann]"),
    );
    assert_eq!(lines(&found), ["accessWeakened POST http://shop.test/"]);
    assert_eq!(found[0]["example"]["identity"], "bob");
    assert_eq!(
        kinds(
            &rules("identities: [ann, bob]"),
            &rules("identities: [bob, ann]")
        ),
        NONE
    );
}

#[test]
fn a_higher_limit_weakens_access() {
    let with = |rate: u32| {
        shop(&["/ web"]) + &policy(&format!("rateLimits: [{{requests: {rate}, per: 1s}}]"))
    };
    assert_eq!(kinds(&with(10), &with(20)), ["accessWeakened"]);
    assert_eq!(kinds(&with(20), &with(10)), ["accessTightened"]);
    assert_eq!(
        kinds(&with(10), &with(10).replace("staff", "renamed")),
        NONE
    );
}

#[test]
fn dropping_an_access_control_that_was_refused_weakens_access() {
    assert_eq!(
        kinds(&site(&[("auth-type", "basic")]), &site(&[])),
        ["accessWeakened"]
    );
}

#[test]
fn a_snippets_denial_is_compared() {
    let flags = ["--compat=ingress-nginx"];
    let config = "---\nkind: ConfigMap\nmetadata: {name: nginx}\n\
                  data: {allow-snippet-annotations: 'true', annotations-risk-level: Critical}\n";
    let with = |denied: &str| {
        let snippet = format!("if ($uri ~ \"\\.({denied})$\") {{ return 403; }}");
        ingress(
            "shop",
            "shop.test",
            &["/ web"],
            &[("configuration-snippet", &snippet)],
        ) + config
    };
    let flags = [flags[0], "--configmap=default/nginx"];
    let found = changes_with(&with("env|git"), &with("git"), &flags);
    assert_eq!(lines(&found), ["accessWeakened GET http://shop.test/.env"]);
    assert_eq!(
        lines(&changes_with(&with("env|git"), &with("git|env"), &flags)),
        NONE
    );
}
