//! What `check` says.

use super::*;
use crate::check::check;

fn status_of(manifests: &str, kind: &str) -> Value {
    let mut report: Value =
        serde_json::from_str(&check(manifests, &["-o", "json"]).stdout).unwrap();
    let mut objects = report["objects"].as_array_mut().unwrap().iter_mut();
    objects.find(|object| object["kind"] == kind).unwrap()["status"].take()
}

#[test]
fn every_example_is_served_without_a_finding() {
    for kind in ["HTTP", "GRPC", "TLS", "TCP", "UDP"] {
        let path = format!(
            "{}/config/{}-route.yaml",
            env!("CARGO_MANIFEST_DIR"),
            kind.to_lowercase()
        );
        let outcome = check(&std::fs::read_to_string(path).unwrap(), &[]);
        assert!(
            outcome
                .stdout
                .ends_with("2 served, 0 degraded, 0 refused\n"),
            "{}",
            outcome.stdout
        );
        assert!(
            outcome
                .stdout
                .contains("Accepted: True, ResolvedRefs: True\n\n")
                && !outcome.stdout.contains("note:")
        );
    }
}

#[test]
fn a_routes_status_says_why_it_is_not_attached() {
    let selector =
        "from: Selector, selector: {matchExpressions: [{key: team, operator: In, values: [a]}]}";
    let listener = format!(
        "{{name: http, protocol: HTTP, port: 80, hostname: app.test, allowedRoutes: {{namespaces: {{{selector}}}}}}}"
    );
    let namespace = |name| {
        format!("---\nkind: Namespace\nmetadata: {{name: {name}, labels: {{team: {name}}}}}\n")
    };
    let grant = object(
        "ReferenceGrant",
        "app",
        "from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: a}], to: [{group: '', kind: Service, name: app}]",
    );
    let rest = Gateway::new("edge").with(&[&listener]) + &namespace("a") + &namespace("b") + &grant;
    for (name, parent, host, backend, expected) in [
        (
            "a/app",
            "port: 80",
            "'*.test'",
            "name: app",
            "Accepted ResolvedRefs",
        ),
        (
            "a/app",
            "port: 81",
            "",
            "name: other",
            "Accepted=NoMatchingParent ResolvedRefs=RefNotPermitted",
        ),
        (
            "a/app",
            "sectionName: http",
            "b.test",
            "name: app, kind: Bucket",
            "Accepted=NoMatchingListenerHostname ResolvedRefs=InvalidKind",
        ),
        (
            "b/app",
            "",
            "",
            "name: app",
            "Accepted=NotAllowedByListeners ResolvedRefs=RefNotPermitted",
        ),
    ] {
        let spec = format!(
            "parentRefs: [{{name: edge, namespace: default, {parent}}}], hostnames: [{host}], rules: [backendRefs: [{{namespace: default, port: 80, {backend}}}]]"
        );
        let manifests = rest.clone() + &object("HTTPRoute", name, &spec);
        assert_eq!(
            conditions(&status_of(&manifests, "HTTPRoute")["parents"][0]),
            expected
        );
        let attached = &status_of(&manifests, "Gateway")["listeners"][0]["attachedRoutes"];
        assert_eq!(*attached, u8::from(expected.starts_with("Accepted ")));
    }
}

#[test]
fn a_listeners_status_says_what_is_wrong_with_it() {
    for (listener, expected) in [
        (
            "protocol: SCTP, port: 1",
            "Accepted=UnsupportedProtocol Programmed=Invalid ResolvedRefs",
        ),
        (
            "protocol: TCP, port: 18080",
            "Accepted=ProtocolConflict Programmed=ProtocolConflict ResolvedRefs Conflicted",
        ),
        (
            "protocol: HTTP, port: 18080",
            "Accepted=HostnameConflict Programmed=HostnameConflict ResolvedRefs Conflicted",
        ),
        (
            "protocol: HTTP, port: 1, allowedRoutes: {kinds: [kind: TCPRoute]}",
            "Accepted Programmed ResolvedRefs=InvalidRouteKinds",
        ),
        (
            "protocol: HTTPS, port: 1, tls: {certificateRefs: [{name: a, namespace: b}]}",
            "Accepted Programmed=Invalid ResolvedRefs=RefNotPermitted",
        ),
        (
            "protocol: HTTP, port: 1, hostName: a.test",
            "Accepted=UnsupportedValue Programmed=Invalid ResolvedRefs",
        ),
    ] {
        let manifests = Gateway::new("edge").with(&[&format!("{{name: a, {listener}}}"), HTTP]);
        assert_eq!(
            conditions(&status_of(&manifests, "Gateway")["listeners"][0]),
            expected
        );
        assert_eq!(check(&manifests, &[]).status, 1);
    }
}

#[test]
fn a_route_alone_is_checked_and_another_controllers_is_not() {
    let route = http_route(
        "app",
        "",
        &[&format!("timeouts: {{request: 5}}, {}", to("app"))],
    );
    let alone = check(&route, &[]);
    assert_eq!(alone.status, 1);
    assert!(
        alone
            .stdout
            .contains("<stdin>:5: spec.rules[0].timeouts.request: \"5\" is not valid"),
        "{}",
        alone.stdout
    );
    assert!(
        alone
            .stdout
            .contains("Gateway default/edge was not supplied")
    );

    let theirs = object("GatewayClass", "any", "controllerName: other.test/gateway")
        + &Gateway::new("edge").with(&[HTTP]);
    let outcome = check(&(theirs + &http_route("app", "", &[&to("app")])), &[]);
    assert_eq!(outcome.status, 0);
    assert!(
        outcome.stdout.ends_with("\nno Ingress to serve\n"),
        "{}",
        outcome.stdout
    );
}
