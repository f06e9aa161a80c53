//! Other controllers' policies that attach to Gateway API objects.

use std::net::SocketAddr;

use super::*;
use crate::harness::{Backend, Client, Proxy, eventually, service, spare_address};

const ENVOY: &str = "gateway.envoyproxy.io/v1alpha1";

fn target(kind: &str, name: &str) -> Value {
    json!({"group": "gateway.networking.k8s.io", "kind": kind, "name": name})
}

fn security_policy(name: &str, mut spec: Value) -> Value {
    spec["basicAuth"] = json!({"users": {"name": "staff"}});
    object(ENVOY, "SecurityPolicy", name, json!({"spec": spec}))
}

#[test]
fn a_policy_refuses_only_if_it_controls_access() {
    let kgateway = "gateway.kgateway.dev/v1alpha1";
    for (version, kind, mut spec, state) in [
        (
            ENVOY,
            "SecurityPolicy",
            json!({"jwt": {"providers": []}}),
            "refused",
        ),
        (
            ENVOY,
            "SecurityPolicy",
            json!({"ldapAuth": {}, "csrf": {}}),
            "refused",
        ),
        (
            ENVOY,
            "SecurityPolicy",
            json!({"cors": {"allowHeaders": ["authorization"]}}),
            "served",
        ),
        (
            ENVOY,
            "ClientTrafficPolicy",
            json!({"tls": {"clientValidation": {}}}),
            "refused",
        ),
        (
            ENVOY,
            "ClientTrafficPolicy",
            json!({"tls": {"minVersion": "1.3"}}),
            "served",
        ),
        (
            ENVOY,
            "BackendTrafficPolicy",
            json!({"rateLimit": {}}),
            "served",
        ),
        (
            kgateway,
            "TrafficPolicy",
            json!({"extAuth": {"extensionRef": {}}}),
            "refused",
        ),
        (
            kgateway,
            "TrafficPolicy",
            json!({"extAuth": {"disable": {}}, "timeouts": {}}),
            "served",
        ),
        (
            "security.istio.io/v1beta1",
            "AuthorizationPolicy",
            json!({}),
            "refused",
        ),
        (
            "security.istio.io/v1",
            "AuthorizationPolicy",
            json!({"action": "AUDIT"}),
            "served",
        ),
        (
            "kuadrant.io/v1",
            "AuthPolicy",
            json!({"rules": {}}),
            "refused",
        ),
        (
            "kuadrant.io/v1",
            "RateLimitPolicy",
            json!({"limits": {}}),
            "served",
        ),
        (
            "example.com/v1",
            "EdgePolicy",
            json!({"default": {"oidc": {}}}),
            "refused",
        ),
    ] {
        for target in [target("HTTPRoute", "web"), target("Gateway", "edge")] {
            spec["targetRef"] = target;
            let policy = object(version, kind, "it", json!({"spec": spec}));
            let route = gateway_route("HTTPRoute");
            let result = run_check(&[route.clone(), gateway(), policy.clone()], &[]);
            result.is(state, &policy);
            if state == "refused" {
                result.says(&format!("{kind} default/it")).says(HANDLED);
                run_check(&[route.clone(), policy.clone()], &[]).is(state, "without its Gateway");
            }
            run_check(&[annotated(route, HANDLED, "true"), gateway(), policy], &[])
                .is("served", kind);
        }
    }
}

#[test]
fn a_policy_covers_what_it_selects_and_needs_a_grant_for_other_namespaces() {
    let mut route = gateway_route("HTTPRoute");
    route["metadata"]["labels"] = json!({"team": "shop"});
    let selecting = |more: Value| {
        let mut selector = more;
        selector["kind"] = "HTTPRoute".into();
        json!({"targetSelectors": [selector]})
    };
    let everywhere = selecting(json!({"namespaces": {"from": "All"}}));
    let from =
        json!({"group": "gateway.envoyproxy.io", "kind": "SecurityPolicy", "namespace": "granted"});
    let to = json!({"group": "gateway.networking.k8s.io", "kind": "HTTPRoute"});
    let grant = of_gateway_api(
        "ReferenceGrant",
        "policies",
        json!({"from": [from], "to": [to]}),
    );
    let istio = |name, spec: Value| {
        object(
            "security.istio.io/v1",
            "AuthorizationPolicy",
            name,
            json!({"spec": spec}),
        )
    };
    let (of_class, of_service) = (
        json!({"targetRefs": [target("GatewayClass", "ours")]}),
        json!({"group": "", "kind": "Service", "name": "app"}),
    );
    let iap = json!({"spec": {"targetRef": of_service, "default": {"iap": {"enabled": true}}}});
    for (policy, state) in [
        (
            security_policy(
                "it",
                json!({"targetRefs": [target("HTTPRoute", "other"), target("GRPCRoute", "web")]}),
            ),
            "served",
        ),
        (
            security_policy(
                "other/it",
                json!({"targetRefs": [target("HTTPRoute", "web")]}),
            ),
            "served",
        ),
        (
            security_policy("it", selecting(json!({"matchLabels": {"team": "shop"}}))),
            "refused",
        ),
        (
            security_policy("it", selecting(json!({"matchLabels": {"team": "blog"}}))),
            "served",
        ),
        (
            security_policy(
                "it",
                selecting(json!({"matchExpressions": [{"key": "team", "operator": "Exists"}]})),
            ),
            "refused",
        ),
        (
            security_policy("it", json!({"targetSelectors": [{"kind": "Gateway"}]})),
            "refused",
        ),
        (security_policy("other/it", everywhere.clone()), "served"),
        (security_policy("granted/it", everywhere), "refused"),
        (
            istio(
                "it",
                json!({"selector": {"matchLabels": {"gateway.networking.k8s.io/gateway-name": "edge"}}}),
            ),
            "refused",
        ),
        (istio("it", json!({"targetRefs": [of_service]})), "served"),
        (istio("istio-system/it", of_class.clone()), "refused"),
        (istio("other/it", of_class), "served"),
        (
            object("networking.gke.io/v1", "GCPBackendPolicy", "it", iap),
            "refused",
        ),
    ] {
        run_check(
            &[route.clone(), gateway(), grant.clone(), policy.clone()],
            &[],
        )
        .is(state, policy);
    }
}

#[test]
fn another_controllers_routes_are_not_reported() {
    let class = of_gateway_api(
        "GatewayClass",
        "ours",
        json!({"controllerName": "example.com/other"}),
    );
    let route = annotated(gateway_route("HTTPRoute"), "konghq.com/plugins", "key-auth");
    let policy = security_policy("it", json!({"targetRefs": [target("HTTPRoute", "web")]}));
    let outcome = check(&json!([class, gateway(), route, policy]).to_string(), &[]);
    assert_eq!(outcome.status, 0, "{}", outcome.stdout);
}

#[tokio::test]
async fn a_running_proxy_refuses_only_the_rule_or_listener_that_is_covered() {
    let (app, ip) = (Backend::echo().await, spare_address());
    let mut edge = gateway();
    edge["spec"]["addresses"] = json!([{"value": ip}]);
    edge["spec"]["listeners"][0]["port"] = 18080.into();
    edge["spec"]["listeners"][1]["port"] = 18081.into();
    let mut labelled = edge.clone();
    labelled["metadata"]["labels"] = json!({"private": "yes"});
    let mut route = gateway_route("HTTPRoute");
    let open = route["spec"]["rules"][0].clone();
    let admin = json!({"name": "admin", "matches": [{"path": {"value": "/admin"}}], "backendRefs": open["backendRefs"]});
    route["spec"]["rules"] = json!([open, admin]);
    let manifests = |edge: &Value, spec: Value| {
        format!(
            "{}---\n{}",
            service("app", &[&app]),
            json!([edge, route, security_policy("it", spec)])
        )
    };
    let section = |kind, name, section: &str| {
        let mut target = target(kind, name);
        target["sectionName"] = section.into();
        json!({"targetRefs": [target]})
    };
    let selector =
        json!({"targetSelectors": [{"kind": "Gateway", "matchLabels": {"private": "yes"}}]});
    let proxy = Proxy::start(manifests(&edge, json!({}))).await;
    for (edge, spec, expected) in [
        (
            &edge,
            section("HTTPRoute", "web", "admin"),
            [200, 500, 200, 500],
        ),
        (
            &edge,
            section("Gateway", "edge", "staff"),
            [200, 200, 500, 500],
        ),
        (&edge, selector.clone(), [200; 4]),
        (&labelled, selector, [500; 4]),
        (&labelled, json!({}), [200; 4]),
    ] {
        proxy.apply(manifests(edge, spec)).await;
        eventually(&format!("{expected:?}"), async || {
            let mut statuses = Vec::new();
            for (port, path) in [
                (18080, "/"),
                (18080, "/admin"),
                (18081, "/"),
                (18081, "/admin"),
            ] {
                let mut client = Client::http1(SocketAddr::new(ip, port)).await;
                statuses.push(client.get(path).await.status);
            }
            statuses == expected
        })
        .await;
    }
}
