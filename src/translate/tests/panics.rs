//! A panic at any stage costs only the object, or at worst the host, that set it off.

use http::{HeaderMap, Method};
use serde_json::json;

use super::{World, object};
use crate::api::Kind;
use crate::contain::sabotage;
use crate::model::TableName;
use crate::table::{Lookup, Publisher};
use crate::telemetry::Metrics;
use crate::translate::Mode;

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
