use super::*;

#[test]
fn a_wrong_service_a_deleted_path_and_a_new_path_are_listed_worst_first() {
    let before = shop(&["/api api", "/cart cart", "/same same"]);
    let after = shop(&["/new new", "/api cart", "/same same"]);
    let found = changes(&before, &after);
    let expected = [
        "noLongerServed GET http://shop.test/cart",
        "backendChanged GET http://shop.test/api",
        "newlyServed GET http://shop.test/new",
    ];
    assert_eq!(lines(&found), expected);
    assert_eq!(
        [&found[1]["before"], &found[1]["after"]],
        ["default/api:80", "default/cart:80"]
    );
}

#[test]
fn rewording_is_no_change() {
    let before = shop(&["/ web", "/api api", "/same web"]);
    let after = ingress("b", "shop.test", &["/api/ api"], &[])
        + &ingress("a", "shop.test", &["/ web"], &[]);
    assert_eq!(listed(&before, &after), NONE);

    let regex = |value: &str| {
        route(&[&rule(
            &format!("path: {{type: RegularExpression, value: '{value}'}}"),
            "api",
        )])
    };
    assert_eq!(
        listed(&regex("/v(1|2)/[0-9]+"), &regex("/v[12]/[0-9][0-9]*")),
        NONE
    );
    let found = listed(&regex("/v(1|2)/[0-9]+"), &regex("/v[12]/[0-9]{1,3}"));
    assert_eq!(found, ["noLongerServed GET http://shop.test/v1/0000"]);

    let split = |old, new| {
        route(&[&format!(
            "{{backendRefs: [{{name: a, port: 80, weight: {old}}}, {{name: b, port: 80, weight: {new}}}]}}"
        )])
    };
    assert_eq!(listed(&split(80, 20), &split(4, 1)), NONE);
    let found = changes(&split(80, 20), &split(1, 1));
    assert_eq!(found[0]["kind"], "backendChanged");
    assert_eq!(found[0]["after"], "50% default/a:80; 50% default/b:80");
}

#[test]
fn an_example_avoids_the_rules_that_win_over_the_changed_rule() {
    let found = listed(&shop(&["/api api"]), &shop(&["=/api api"]));
    assert_eq!(found, ["noLongerServed GET http://shop.test/api/x"]);
    let [before, after] = ["/ old", "/ new"].map(|root| shop(&["=/ home", "/x x", root]));
    assert_eq!(
        listed(&before, &after),
        ["backendChanged GET http://shop.test/y"]
    );
}

#[test]
fn methods_headers_and_queries_are_in_the_example() {
    let base = rule("path: {value: /}", "web");
    let test = "method: POST, queryParams: [{name: v, value: '2'}], \
                headers: [{name: X-Team, type: RegularExpression, value: 'qa-[0-9]'}]";
    let found = listed(&route(&[&base]), &route(&[&base, &rule(test, "beta")]));
    assert_eq!(
        found,
        ["backendChanged POST http://shop.test/?v=2 x-team=qa-0"]
    );
}

#[test]
fn a_wildcard_and_the_hosts_that_fall_to_it_are_compared() {
    let wildcard = ingress("all", "*.test", &["/ other"], &[]);
    let found = listed(&(shop(&["/ web"]) + &wildcard), &wildcard);
    assert_eq!(found, ["backendChanged GET http://shop.test/"]);
    let found = changes(&shop(&["/ web"]), &(shop(&["/ web"]) + &wildcard));
    assert_eq!(lines(&found), ["newlyServed GET http://other.test/"]);
    assert_eq!(found[0]["hosts"], json!(["*.test"]));
}

#[test]
fn look_around_is_undecided() {
    let with = |regex: &str| {
        ingress(
            "shop",
            "shop.test",
            &[&format!("~{regex} web")],
            &[("use-regex", "true")],
        )
    };
    let found = kinds(&with("/(?!admin).*"), &with("/(?!private).*"));
    assert!(
        !found.is_empty() && found.iter().all(|kind| kind == "undecided"),
        "{found:?}"
    );
    assert_eq!(kinds(&with("/(?!admin).*"), &with("/(?!admin).*")), NONE);
}

#[test]
fn a_canary_is_compared_by_its_header_and_its_weight() {
    let canary = |more: (&str, &str)| {
        shop(&["/ web"])
            + &ingress(
                "next",
                "shop.test",
                &["/ next"],
                &[("canary", "true"), more],
            )
    };
    let found = changes(&shop(&["/ web"]), &canary(("canary-by-header", "x-next")));
    assert_eq!(
        lines(&found),
        ["backendChanged GET http://shop.test/ x-next=always"]
    );
    assert!(
        found[0]["objects"]
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one["name"] == "next")
    );
    let found = changes(
        &canary(("canary-weight", "5")),
        &canary(("canary-weight", "50")),
    );
    assert_eq!(found[0]["after"], "50% default/web:80; 50% default/next:80");
}

#[test]
fn a_rewrite_is_shown_by_what_the_backend_gets() {
    let with = |target| {
        ingress(
            "shop",
            "shop.test",
            &["~/api(/|$)(.*) api"],
            &[("rewrite-target", target)],
        )
    };
    let found = changes(&with("/$2"), &with("/"));
    assert_eq!(
        lines(&found),
        ["otherChange GET http://shop.test/api/x/y.z"]
    );
    let details = found[0]["details"].to_string();
    assert!(
        details.contains("gets shop.test/x/y.z; after, default/api:80 gets shop.test/\""),
        "{details}"
    );
}

#[test]
fn a_services_own_changes_count() {
    let with = |selector: &str, port: u16| {
        let spec =
            format!("{{selector: {{app: {selector}}}, ports: [{{port: 80, targetPort: {port}}}]}}");
        shop(&["/ web"]) + &format!("---\nkind: Service\nmetadata: {{name: web}}\nspec: {spec}\n")
    };
    assert_eq!(
        kinds(&with("blue", 80), &with("green", 80)),
        ["backendChanged"]
    );
    assert_eq!(
        kinds(&with("blue", 80), &with("blue", 81)),
        ["backendChanged"]
    );
    assert_eq!(
        kinds(&with("blue", 80), &shop(&["/ web"])),
        ["noLongerServed"]
    );
    assert_eq!(kinds(&shop(&["/ web"]), &with("blue", 80)), NONE);
}

#[test]
fn what_was_not_supplied_hides_no_change() {
    let [old, new] =
        ["old", "new"].map(|service| route_alone(&[&rule("path: {value: /}", service)]));
    assert_eq!(listed(&old, &new), ["backendChanged GET http://shop.test/"]);
    let [old, new] =
        [old, new].map(|text| text.replace("[name: edge]", "[{name: edge, sectionName: https}]"));
    assert_eq!(
        listed(&old, &new),
        ["backendChanged GET https://shop.test/"]
    );

    let named =
        |port: &str| shop(&["/ web"]).replace(r#""number":80"#, &format!(r#""name":"{port}""#));
    assert_eq!(kinds(&named("http"), &named("admin")), ["undecided"]);
    let protected = |secret| {
        ingress(
            "shop",
            "shop.test",
            &["/ web"],
            &[("auth-type", "basic"), ("auth-secret", secret)],
        )
    };
    assert_eq!(
        kinds(&protected("staff"), &protected("guests")),
        ["undecided"]
    );
}

#[test]
fn a_tcp_route_is_compared() {
    let with = |service: &str| {
        GATEWAY.replace("HTTP, port: 80", "TCP, port: 5432")
            + &route_alone(&[&format!(
                "{{backendRefs: [{{name: {service}, port: 5432}}]}}"
            )])
            .replace("HTTPRoute", "TCPRoute")
            .replace("hostnames: [shop.test], ", "")
    };
    assert_eq!(
        listed(&with("a"), &with("b")),
        ["backendChanged CONNECT tcp://ADDRESS:5432"]
    );
}
