//! Tests which namespace owns a host as objects are created, edited and deleted.

use serde_json::{Value, json};

use super::{Harness, knative_options, object, pem_pair};
use crate::api::{Kind, Object, ObjectKey, Severity};
use crate::model::{Change, HostPattern, TableName};
use crate::table::Publisher;
use crate::telemetry::Metrics;
use crate::translate::{HostOwnership, Mode};

const SHARE: &str = "gunwale.dev/share-host-with";
const NGINX: &str = "nginx.ingress.kubernetes.io";

/// The objects in `old` are older than the objects in `shop`, and the others are newer.
fn metadata(namespace: &str, name: &str, annotations: Value) -> Value {
    let year = match namespace {
        "old" => 2020,
        "shop" => 2021,
        _ => 2022,
    };
    json!({
        "namespace": namespace, "name": name, "annotations": annotations,
        "creationTimestamp": format!("{year}-01-01T00:00:00Z"),
    })
}

fn rules(host: &str, path: &str) -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let paths = json!([{"path": path, "pathType": "Prefix", "backend": backend}]);
    json!({"rules": [{"host": host, "http": {"paths": paths}}]})
}

fn ingress(namespace: &str, annotations: Value, spec: Value) -> Object {
    let metadata = metadata(namespace, "web", annotations);
    object(Kind::Ingress, json!({"metadata": metadata, "spec": spec}))
}

fn plain(namespace: &str, host: &str) -> Object {
    ingress(namespace, json!({}), rules(host, &format!("/{namespace}")))
}

fn knative(namespace: &str, host: &str, visibility: &str) -> Object {
    let class = json!({"networking.knative.dev/ingress.class": "ours"});
    let paths = json!([{"splits": [{"serviceName": "web", "servicePort": 80}]}]);
    let rule = json!({"hosts": [host], "visibility": visibility, "http": {"paths": paths}});
    let json = json!({"metadata": metadata(namespace, "web", class), "spec": {"rules": [rule]}});
    object(Kind::KnativeIngress, json)
}

fn traffic_route(namespace: &str, domain: &str, status: Value) -> Object {
    let spec = json!({"domain": domain, "traffic": [{"revisionName": "web", "percent": 100}]});
    let metadata = metadata(namespace, "route", json!({}));
    let json = json!({"metadata": metadata, "spec": spec, "status": status});
    object(Kind::TrafficRoute, json)
}

/// Each namespace has a ready Service `web` and a Secret `tls`. They are yet to be applied.
fn fixtures() -> Vec<Object> {
    let of = |namespace| {
        let labels = json!({"kubernetes.io/service-name": "web"});
        let metadata = json!({"namespace": namespace, "name": "web", "labels": labels});
        let (ports, endpoints) = (json!([{"port": 80}]), json!([{"addresses": ["10.0.0.1"]}]));
        let mut pair = pem_pair("*.test", 2040);
        pair["ca.crt"] = pair["tls.crt"].clone();
        [
            (
                Kind::Service,
                json!({"metadata": metadata, "spec": {"ports": ports}}),
            ),
            (
                Kind::EndpointSlice,
                json!({"metadata": metadata, "ports": ports, "endpoints": endpoints}),
            ),
            (
                Kind::Secret,
                json!({"metadata": {"namespace": namespace, "name": "tls"}, "stringData": pair}),
            ),
        ]
    };
    let all = ["old", "shop", "new"].into_iter().flat_map(of);
    all.map(|(kind, json)| object(kind, json)).collect()
}

fn start() -> Harness {
    let mut harness = Harness::with(knative_options(Mode::Files));
    harness.apply(fixtures());
    harness
}

fn exact(host: &str) -> HostPattern {
    HostPattern::Exact(host.into())
}

/// The namespaces that have rules for a host, in order of their names.
fn users_in(harness: &Harness, table: TableName, host: &str) -> String {
    let host = harness.model.hosts.get(&(table, exact(host)));
    let rules = host.into_iter().flat_map(|host| &host.rules);
    let mut all: Vec<_> = rules.map(|rule| &*rule.origin.namespace).collect();
    all.sort();
    all.dedup();
    all.join(" ")
}

fn users(harness: &Harness, host: &str) -> String {
    users_in(harness, TableName::public(), host)
}

fn reasons(harness: &Harness, object: &Object) -> Vec<&'static str> {
    let findings = harness.reports[object.key()].findings.iter();
    let problems = findings.filter(|finding| finding.severity > Severity::Note);
    problems.map(|finding| finding.reason).collect()
}

fn delete(harness: &mut Harness, namespace: &str) {
    harness.edit(vec![(
        ObjectKey::new(Kind::Ingress, namespace, "web"),
        None,
    )]);
}

#[test]
fn an_older_object_cannot_change_a_host_that_another_namespace_owns() {
    let annotated = |name: &str, value: &str, host, path| {
        ingress(
            "old",
            json!({format!("{NGINX}/{name}"): value}),
            rules(host, path),
        )
    };
    let tls = json!({"tls": [{"hosts": ["shop.test"], "secretName": "tls"}]});
    let redirect = json!({format!("{NGINX}/ssl-redirect"): "true"});
    for claim in [
        plain("old", "shop.test"),
        plain("old", "SHOP.test."),
        ingress(
            "old",
            json!({}),
            rules("shop.test", "/.well-known/acme-challenge/a"),
        ),
        ingress("old", json!({SHARE: "old, shop"}), rules("shop.test", "/a")),
        ingress("old", json!({}), tls),
        annotated("server-alias", "shop.test", "old.test", "/"),
        annotated("from-to-www-redirect", "true", "www.shop.test", "/"),
        annotated("canary", "true", "shop.test", "/shop"),
        annotated("ssl-passthrough", "true", "shop.test", "/"),
        annotated("auth-tls-secret", "tls", "shop.test", "/a"),
        annotated("app-root", "/a", "shop.test", "/a"),
        traffic_route("old", "shop.test", json!({})),
        knative("old", "shop.test", "ExternalIP"),
        knative("old", "shop.test", "ClusterLocal"),
    ] {
        let mut harness = start();
        let owner = ingress("shop", redirect.clone(), rules("shop.test", "/shop"));
        harness.apply([owner.clone()]);
        let view = |harness: &Harness| {
            let sites = [TableName::public(), TableName::internal()]
                .map(|table| (table, exact("shop.test")));
            sites.map(|host_key| {
                let model = &harness.model;
                (
                    model.hosts.get(&host_key).cloned(),
                    model.certificates.get(&host_key).cloned(),
                    model.sni_configs.get(&host_key).cloned(),
                )
            })
        };
        let before = view(&harness);
        harness.apply([claim.clone()]);
        assert_eq!(view(&harness), before, "{claim:?}");
        assert_eq!(reasons(&harness, &claim), ["HostNotOwned"], "{claim:?}");
        assert_eq!(reasons(&harness, &owner), ["HostContested"]);

        harness.edit(vec![(claim.key().clone(), None)]);
        assert!(reasons(&harness, &owner).is_empty());
    }
}

#[test]
fn an_alias_is_served_only_while_its_target_is() {
    let mut harness = start();
    harness.apply([plain("shop", "shop.test")]);
    let alias = json!({format!("{NGINX}/server-alias"): "alias.test"});
    harness.apply([ingress("old", alias, rules("shop.test", "/a"))]);
    assert_eq!(users(&harness, "alias.test"), "");
    delete(&mut harness, "shop");
    assert_eq!(users(&harness, "alias.test"), "old");
}

#[test]
fn only_the_owner_can_share_a_host_and_a_shared_namespace_inherits_it() {
    let mut harness = start();
    let sharing = |namespace, with| {
        ingress(
            namespace,
            json!({SHARE: with}),
            rules("shop.test", &format!("/{namespace}")),
        )
    };
    harness.apply([sharing("shop", "new, *")]);
    harness.apply([sharing("new", "old"), plain("old", "shop.test")]);
    assert_eq!(users(&harness, "shop.test"), "new shop");
    assert!(reasons(&harness, &plain("shop", "")).contains(&"InvalidAnnotation"));

    harness.apply([plain("shop", "shop.test")]);
    assert_eq!(users(&harness, "shop.test"), "shop");

    harness.apply([sharing("shop", "new"), plain("new", "shop.test")]);
    delete(&mut harness, "shop");
    assert_eq!(users(&harness, "shop.test"), "new");
    delete(&mut harness, "new");
    assert_eq!(users(&harness, "shop.test"), "old");
}

#[test]
fn the_recorded_owner_wins_while_it_claims_the_host() {
    let mut harness = start();
    harness.apply([plain("old", "shop.test"), plain("shop", "shop.test")]);
    assert_eq!(users(&harness, "shop.test"), "old");
    assert_eq!(
        harness.owners,
        [(exact("shop.test"), Some("old".into()))].into()
    );

    let record = [(exact("shop.test"), Some("shop".into()))];
    harness.translator.set_recorded_owners(record.into());
    harness.apply([]);
    assert_eq!(users(&harness, "shop.test"), "shop");
    assert!(harness.owners.is_empty());

    // A deleted record is written again from memory.
    harness
        .translator
        .set_recorded_owners([(exact("shop.test"), None)].into());
    harness.apply([]);
    assert_eq!(
        harness.owners,
        [(exact("shop.test"), Some("shop".into()))].into()
    );

    let stale = [(exact("gone.test"), Some("shop".into()))];
    harness.translator.set_recorded_owners(stale.into());
    harness.apply([]);
    assert!(!harness.owners.contains_key(&exact("gone.test")));
    harness.now += jiff::SignedDuration::from_hours(24);
    harness.apply([]);
    assert_eq!(harness.owners[&exact("gone.test")], None);
}

#[test]
fn an_owner_is_remembered_while_nobody_claims_the_host() {
    let both = || [plain("old", "shop.test"), plain("shop", "shop.test")];
    let delete_both =
        |harness: &mut Harness| harness.edit(both().map(|one| (one.key().clone(), None)).into());
    let mut harness = start();
    harness.apply([plain("shop", "shop.test")]);
    harness.apply(both());
    delete_both(&mut harness);
    assert_eq!(harness.owners[&exact("shop.test")], Some("shop".into()));
    harness.dry_run(plain("old", "shop.test"), None);

    let mut restarted = Harness::with(knative_options(Mode::Files));
    restarted
        .translator
        .set_recorded_owners(harness.owners.clone());
    restarted.apply(fixtures());
    assert!(restarted.owners.is_empty());
    for harness in [&mut harness, &mut restarted] {
        harness.apply(both());
        assert_eq!(users(harness, "shop.test"), "shop");
    }

    // If the last owner does not return, another namespace gets the host at once.
    delete_both(&mut harness);
    harness.apply([plain("old", "shop.test")]);
    assert_eq!(users(&harness, "shop.test"), "old");
}

#[test]
fn another_namespaces_wildcard_adds_no_client_auth_to_an_owned_host() {
    let mut harness = start();
    let tls = json!({"tls": [{"hosts": ["shop.test"], "secretName": "tls"}]});
    let clients = json!({format!("{NGINX}/auth-tls-secret"): "new/tls"});
    harness.apply([
        ingress("shop", json!({}), tls),
        ingress("new", clients, rules("*.test", "/")),
    ]);
    let mut publisher = Publisher::new(Metrics::new(1));
    publisher.apply(harness.model.into_changes());
    let table = publisher.table(&TableName::public()).load_full();
    assert!(table.sni_config("other.test").is_some());
    assert!(table.sni_config("shop.test").is_none());
}

#[test]
fn an_edit_to_an_alb_group_or_a_class_updates_its_ingresses() {
    let (mut harness, group) = (start(), "alb.ingress.kubernetes.io/group.name");
    let mut spec = rules("shop.test", "/");
    spec["ingressClassName"] = "public".into();
    let member = ingress("shop", json!({group: "a"}), spec);
    harness.apply([member.clone()]);
    let protected = json!({group: "a", "alb.ingress.kubernetes.io/inbound-cidrs": "10.0.0.0/8"});
    let other =
        json!({"metadata": metadata("shop", "other", protected), "spec": rules("other.test", "/")});
    let class = json!({"metadata": {"name": "public", "annotations": {"gunwale.dev/auth-url": "http://a"}}});
    for (cause, reason) in [
        (object(Kind::Ingress, other), "ForeignAccessControl"),
        (object(Kind::IngressClass, class), "UnsupportedGuard"),
    ] {
        harness.apply([cause.clone()]);
        assert_eq!(reasons(&harness, &member), [reason]);
        harness.edit(vec![(cause.key().clone(), None)]);
        assert!(reasons(&harness, &member).is_empty());
    }
}

#[test]
fn grants_and_shared_ownership_allow_several_namespaces_on_a_host() {
    let mut granted = knative_options(Mode::Files);
    let wildcard = HostPattern::Wildcard("test".into());
    let grants = ["old", "shop"].map(|namespace| (wildcard.clone(), namespace.into()));
    granted.routing.grants = grants.into_iter().collect();
    let mut shared = knative_options(Mode::Files);
    shared.routing.host_ownership = Some(HostOwnership::Shared);
    for (options, expected) in [(granted, "old shop"), (shared, "new old shop")] {
        let mut harness = Harness::with(options);
        harness.apply(["old", "shop", "new"].map(|namespace| plain(namespace, "shop.test")));
        assert_eq!(users(&harness, "shop.test"), expected);
    }
}

#[test]
fn an_acme_solver_does_not_become_the_hosts_owner() {
    let mut harness = start();
    let solver = rules("shop.test", "/.well-known/acme-challenge/token");
    harness.apply([ingress("old", json!({}), solver)]);
    assert_eq!(users(&harness, "shop.test"), "old");
    harness.apply([plain("shop", "shop.test")]);
    assert_eq!(users(&harness, "shop.test"), "shop");
    harness.apply([ingress(
        "shop",
        json!({SHARE: "old"}),
        rules("shop.test", "/"),
    )]);
    assert_eq!(users(&harness, "shop.test"), "old shop");
}

#[test]
fn copies_of_a_wildcard_certificate_serve_their_own_namespaces_hosts() {
    let mut harness = start();
    let with_wildcard = |namespace, secret| {
        let mut spec = rules(&format!("{namespace}.test"), "/");
        spec["tls"] = json!([{"hosts": ["*.test"], "secretName": secret}]);
        ingress(namespace, json!({}), spec)
    };
    let (first, second) = (with_wildcard("old", "absent"), with_wildcard("shop", "tls"));
    harness.apply([first, second.clone()]);
    let hosts = |harness: &Harness| {
        Vec::from_iter(
            harness
                .model
                .certificates
                .keys()
                .map(|(_, host)| host.to_string()),
        )
    };
    assert_eq!(hosts(&harness), ["shop.test"]);
    assert!(reasons(&harness, &second).is_empty());
    delete(&mut harness, "old");
    assert_eq!(hosts(&harness), ["*.test"]);
}

#[test]
fn an_internal_name_belongs_to_the_namespace_that_it_names() {
    let mut harness = start();
    let foreign = knative("old", "web.shop", "ClusterLocal");
    harness.apply([foreign.clone()]);
    harness.apply([knative("shop", "web.shop", "ClusterLocal")]);
    assert_eq!(
        users_in(&harness, TableName::internal(), "web.shop"),
        "shop"
    );
    assert_eq!(reasons(&harness, &foreign), ["HostNotOwned"]);
}

#[test]
fn a_traffic_route_keeps_its_domain_until_the_new_domain_is_shared() {
    let mut harness = start();
    let route = traffic_route("old", "old.test", json!({}));
    harness.apply([route.clone(), plain("shop", "shop.test")]);
    let status = |harness: &Harness| {
        harness.reports[route.key()]
            .outcome
            .as_ref()
            .unwrap()
            .status_value()
    };
    let edited = traffic_route("old", "shop.test", status(&harness));
    harness.apply([edited.clone()]);

    let mut restarted = Harness::with(knative_options(Mode::Files));
    restarted
        .translator
        .set_recorded_owners(harness.owners.clone());
    restarted.apply(
        fixtures()
            .into_iter()
            .chain([edited, plain("shop", "shop.test")]),
    );
    for harness in [&mut harness, &mut restarted] {
        assert_eq!(
            [users(harness, "old.test"), users(harness, "shop.test")],
            ["old", "shop"]
        );
        assert_eq!(status(harness)["conditions"][0]["reason"], "DomainConflict");
        harness.apply([ingress(
            "shop",
            json!({SHARE: "old"}),
            rules("shop.test", "/shop"),
        )]);
        assert_eq!(
            [users(harness, "old.test"), users(harness, "shop.test")],
            ["", "old shop"]
        );
    }
}

#[test]
fn a_dry_run_does_not_change_a_hosts_owner() {
    let mut harness = start();
    let owner = plain("shop", "shop.test");
    harness.apply([owner.clone()]);
    harness.apply([plain("old", "shop.test")]);
    let leaving = plain("shop", "other.test");
    harness.dry_run(leaving, Some(owner.clone()));
    harness.apply([owner]);
    assert_eq!(users(&harness, "shop.test"), "shop");
}

#[test]
fn a_default_backend_changes_no_host() {
    let mut harness = start();
    harness.apply([plain("shop", "shop.test")]);
    let spec = json!({"defaultBackend": {"service": {"name": "web"}}});
    let changes = harness.apply([ingress("old", json!({}), spec)]);
    assert!(
        !changes
            .iter()
            .any(|change| matches!(change, Change::Host(.., Some(_))))
    );
}
