//! An HTTPRoute in place of an Ingress.

use super::*;
use crate::harness::{self, Identity};

fn routes(api: &str) -> [String; 2] {
    [
        rule("path: {value: /}", "web"),
        rule(&format!("path: {{type: {api}, value: /api}}"), "api"),
    ]
}

#[test]
fn an_equal_route_is_no_change() {
    let (before, [root, api]) = (shop(&["/ web", "/api api"]), routes("PathPrefix"));
    let after = route(&[&root, &api]);
    assert_eq!(listed(&before, &after), NONE);
    assert_eq!(listed(&(before.clone() + GATEWAY), &after), NONE);
    assert_eq!(listed(&after, &before), NONE);
    let text = diff_with(&before, &after, &[]).stdout;
    assert!(
        text.contains("shop.test moves from the listener http"),
        "{text}"
    );
}

#[test]
fn a_route_that_differs_is_compared_with_the_ingress() {
    let [root, api] = routes("Exact");
    let found = listed(&shop(&["/ web", "/api api"]), &route(&[&root, &api]));
    assert_eq!(found, ["backendChanged GET http://shop.test/api/x"]);
    let protected = ingress(
        "shop",
        "shop.test",
        &["/ web"],
        &[("auth-url", "http://auth.default.svc/check")],
    );
    assert_eq!(kinds(&protected, &route(&[&root])), ["accessWeakened"]);
}

#[test]
fn https_and_its_redirect_must_move_too() {
    let certificate = harness::secret("site", &Identity::new("shop.test"));
    let before = shop(&["/ web"]).replace(
        r#""spec":{"#,
        r#""spec":{"tls":[{"hosts":["shop.test"],"secretName":"site"}],"#,
    );
    let [root, _] = routes("Exact");
    let found = listed(
        &(before.clone() + &certificate),
        &(route(&[&root]) + &certificate),
    );
    assert!(
        found.contains(&"noLongerServed GET https://shop.test/".to_owned()),
        "{found:?}"
    );

    let https = "port: 80}, {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [name: site]}}";
    let after = GATEWAY.replace("port: 80}", https) + &route_alone(&[&root]);
    assert_eq!(
        listed(&(before + &certificate), &(after + &certificate)),
        NONE
    );
}
