//! A panic at any stage costs only the object, or at worst the host, that set it off.

use http::{HeaderMap, Method};
use serde_json::json;

use super::{World, object};
use crate::api::gateway_service::{FRONT_LABEL, GATEWAY_ANNOTATION};
use crate::api::{Kind, Object, ObjectKey};
use crate::catch_panic::sabotage;
use crate::model::TableName;
use crate::table::{Lookup, Publisher};
use crate::telemetry::Metrics;
use crate::translate::{AddressFilter, GatewayOptions, Mode, Options, Serving};

/// Which of three requests are forwarded, and which objects are blamed, from a cold start.
fn outcome(stage: &'static str, subject: &'static str) -> ([bool; 3], Vec<String>) {
    sabotage::plant(stage, subject);
    let ingress = |name: &str, host: &str, path: &str| {
        let path =
            json!({"path": path, "pathType": "Prefix", "backend": {"service": {"name": "web"}}});
        let spec = json!({"rules": [{"host": host, "http": {"paths": [path]}}]});
        object(
            Kind::Ingress,
            json!({"metadata": {"name": name}, "spec": spec}),
        )
    };
    let service = json!({"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}});
    let mut world = World::new(Mode::Files);
    let mut publisher = Publisher::new(Metrics::new(1));
    publisher.apply(world.apply([
        ingress("poison", "a.test", "/poison"),
        ingress("neighbour", "a.test", "/"),
        ingress("stranger", "b.test", "/"),
        object(Kind::Service, service),
    ]));
    let table = publisher.table(&TableName::public()).load_full();
    let is_forwarded = |(host, path)| {
        let (method, headers) = (&Method::GET, &HeaderMap::new());
        let route = table.route(&Lookup {
            query: "",
            host,
            path,
            method,
            headers,
        });
        route.unwrap().service.is_some()
    };
    let blamed = world.reports.iter().filter(|(_, report)| {
        (report.findings.iter()).any(|finding| finding.reason == "InternalError")
    });
    (
        [("a.test", "/poison"), ("a.test", "/"), ("b.test", "/")].map(is_forwarded),
        blamed.map(|(key, _)| key.name.to_string()).collect(),
    )
}

#[test]
fn a_panic_refuses_only_what_set_it_off() {
    assert_eq!(outcome("", ""), ([true; 3], vec![]));
    assert_eq!(
        outcome("translating", "poison"),
        ([false, true, true], vec!["poison".into()])
    );
    assert_eq!(outcome("compiling", "poison").0, [false, true, true]);
    assert_eq!(outcome("merging", "a.test").0, [false, false, true]);
    // Its rules are unknown, so there is no match to keep.
    assert_eq!(
        outcome("reading", "poison"),
        ([true; 3], vec!["poison".into()])
    );
}

#[test]
fn a_gateway_that_sets_off_a_panic_is_blamed_and_keeps_its_service() {
    let gateways = GatewayOptions {
        service: Some(ObjectKey::new(Kind::Service, "edge", "gunwale")),
        ..GatewayOptions::default()
    };
    let mut world = World::with(Options {
        mode: Mode::Cluster(AddressFilter::default()),
        classes: Vec::new(),
        default_certificate: None,
        serving: Serving {
            gateways: Some(gateways),
            ..Serving::default()
        },
    });
    let mut translate = |object: Object| {
        let edit = (object.key().clone(), Some(object));
        world.translator.translate(vec![edit], world.now)
    };
    let gateway = |port: u16| {
        let listener = json!({"name": "http", "protocol": "HTTP", "port": port});
        let spec = json!({"gatewayClassName": "ours", "listeners": [listener]});
        object(
            Kind::Gateway,
            json!({"metadata": {"name": "poison"}, "spec": spec}),
        )
    };
    let key = gateway(80).key().clone();
    let spec = json!({"controllerName": "gunwale.dev/gateway"});
    translate(object(
        Kind::GatewayClass,
        json!({"metadata": {"name": "ours"}, "spec": spec}),
    ));
    let order = translate(gateway(80)).gateway_services[&key]
        .clone()
        .unwrap();
    let metadata = json!({
        "namespace": "edge",
        "name": order.name(),
        "labels": {FRONT_LABEL: "gunwale"},
        "annotations": {GATEWAY_ANNOTATION: "default/poison"},
    });
    translate(object(Kind::Service, json!({"metadata": metadata})));

    sabotage::plant("translating", "poison");
    let refused = translate(gateway(81));
    assert_eq!(refused.gateway_services[&key], None);
    let findings = &refused.reports[&key].as_ref().unwrap().findings;
    assert_eq!(findings[0].reason, "InternalError");
}
