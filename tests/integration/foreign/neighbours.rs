//! Access control that covers a route, though it is set on another object.

use super::*;

/// An Ingress with the path `/other`.
fn neighbour(name: &str, host: &str, annotations: Value) -> Value {
    let mut spec = ingress()["spec"].clone();
    spec["rules"][0]["host"] = host.into();
    spec["rules"][0]["http"]["paths"][0]["path"] = "/other".into();
    let mut object = object(
        "networking.k8s.io/v1",
        "Ingress",
        name,
        json!({"spec": spec}),
    );
    object["metadata"]["annotations"] = annotations;
    object
}

#[test]
fn access_control_for_a_host_refuses_its_other_ingresses() {
    let password = json!({"nginx.org/basic-auth-secret": "users"});
    let plain = neighbour("other", "a.test", password);
    let mut master = annotated(plain.clone(), "nginx.org/mergeable-ingress-type", "master");
    master["spec"]["rules"] = json!([{"host": "a.test"}]);
    let clients = neighbour(
        "other",
        "a.test",
        json!({"haproxy-ingress.github.io/auth-tls-secret": "ca"}),
    );
    for other in [master, clients] {
        let objects = [other.clone(), ingress(), app()];
        run_check(&objects, &[])
            .is("refused", &other)
            .says("covers host a.test");
        run_check(&objects, &COMPAT).is("served", &other);
        run_check(
            &[annotated(other.clone(), HANDLED, "true"), ingress(), app()],
            &[],
        )
        .is("served", &other);
    }
    run_check(&[plain, ingress(), app()], &[]).is("served", "no master");
}

#[test]
fn an_alb_groups_access_control_refuses_only_members_of_the_same_namespace() {
    let group = "alb.ingress.kubernetes.io/group.name";
    let member = annotated(ingress(), group, "staff");
    for name in ["inbound-cidrs", "security-groups", "wafv2-acl-arn"] {
        let annotations =
            json!({group: "staff", format!("alb.ingress.kubernetes.io/{name}"): "10.0.0.0/8"});
        let [own, foreign] =
            ["other", "a-rival/other"].map(|name| neighbour(name, "b.test", annotations.clone()));
        let all = [own.clone(), foreign.clone(), member.clone(), app()];
        run_check(&all, &[]).is("refused", name).says("ALB group");
        run_check(&all, &COMPAT).is("degraded", name);
        run_check(&[foreign, member.clone(), app()], &[])
            .is("degraded", name)
            .says("ALB group");
        run_check(
            &[
                own.clone(),
                annotated(member.clone(), HANDLED, "true"),
                app(),
            ],
            &[],
        )
        .is("served", name);
        run_check(&[own, annotated(ingress(), group, "public"), app()], &[]).is("served", name);
    }
}

#[test]
fn access_control_on_an_ingress_class_refuses_its_routes() {
    let class = json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "staff"}});
    let mut route = ingress();
    route["spec"]["ingressClassName"] = "staff".into();
    for name in [
        "gunwale.dev/allowlist-source-range",
        "nginx.ingress.kubernetes.io/whitelist-source-range",
        "haproxy.org/allow-list",
    ] {
        let class = annotated(class.clone(), name, "10.0.0.0/8");
        run_check(&[class.clone(), route.clone(), app()], &[])
            .is("refused", name)
            .says("IngressClass");
        run_check(&[class.clone(), ingress(), app()], &[]).is("served", name);
        let default = annotated(class, "ingressclass.kubernetes.io/is-default-class", "true");
        run_check(&[default, ingress(), app()], &[]).is("refused", name);
    }
}

#[test]
fn an_istio_policy_without_a_selector_covers_its_namespaces_gateways() {
    for case @ (name, more, state) in &[
        ("all", json!({"spec": {}}), "refused"),
        ("all", json!({}), "refused"),
        ("other/all", json!({"spec": {}}), "served"),
        (
            "pods",
            json!({"spec": {"selector": {"matchLabels": {"app": "db"}}}}),
            "served",
        ),
    ] {
        let policy = object(
            "security.istio.io/v1",
            "AuthorizationPolicy",
            name,
            more.clone(),
        );
        run_check(&[policy, gateway(), gateway_route("HTTPRoute"), app()], &[]).is(state, case);
    }
}

#[test]
fn another_namespaces_middleware_with_the_same_id_only_warns() {
    let middleware = |name, spec| {
        object(
            "traefik.io/v1alpha1",
            "Middleware",
            name,
            json!({"spec": spec}),
        )
    };
    let own = middleware("default/a-gzip", json!({"compress": {}}));
    let foreign = middleware("default-a/gzip", json!({"basicAuth": {"secret": "users"}}));
    let name = "traefik.ingress.kubernetes.io/router.middlewares";
    let route = annotated(ingress(), name, "default-a-gzip@kubernetescrd");
    run_check(&[own, foreign.clone(), route.clone(), app()], &[])
        .is("degraded", "both")
        .says("default-a/gzip");
    run_check(&[foreign, route, app()], &[]).is("refused", "the only match");
}
