//! A translation stops for facts about the machine, and nothing that it built without them is kept.

use std::net::IpAddr;

use serde_json::json;

use super::*;

fn harness() -> Harness {
    let (admin, internal) = (Some(9901), None);
    Harness::with(Options {
        mode: Mode::Cluster(AddressFilter { admin, internal }),
        classes: vec!["ours".into()],
        ..Options::default()
    })
}

fn objects(annotations: Value, target_port: u16) -> [Object; 3] {
    let labels = json!({"kubernetes.io/service-name": "web"});
    let metadata = json!({"name": "web", "labels": labels, "annotations": annotations});
    let spec = json!({"ingressClassName": "ours", "defaultBackend": {"service": {"name": "web"}}});
    let endpoints = json!([{"addresses": ["10.0.0.1"]}, {"addresses": ["10.0.0.2"]}]);
    let ports = json!([{"port": target_port}]);
    let slice = json!({"metadata": metadata, "ports": ports, "endpoints": endpoints});
    [
        object(Kind::Ingress, json!({"metadata": metadata, "spec": spec})),
        named(Kind::Service, "web", json!({"ports": [{"port": 80}]})),
        object(Kind::EndpointSlice, slice),
    ]
}

fn queries<const N: usize>(harness: &mut Harness, objects: [Object; N]) -> Vec<SystemQuery> {
    let edits = objects.map(|object| (object.key().clone(), Some(object)));
    let stopped = harness.translator.translate(edits.into(), harness.now);
    Vec::from_iter(stopped.err().unwrap_or_default())
}

#[test]
fn system_cas_are_requested_only_when_a_route_needs_them() {
    assert_eq!(queries(&mut harness(), objects(json!({}), 80)), []);
    let auth = json!({"gunwale.dev/auth-url": "https://auth.test/"});
    for (cas, is_refused) in [(vec![vec![1]], false), (Vec::new(), true)] {
        let mut harness = harness();
        assert_eq!(
            queries(&mut harness, objects(auth.clone(), 80)),
            [SystemQuery::Cas]
        );
        harness.translator.system_info().cas = Some(cas.into());
        harness.apply([]);
        let rule = &harness.model.fallbacks[&TableName::public()];
        assert_eq!(rule.action == crate::model::Action::Refuse, is_refused);
    }
}

#[test]
fn the_admin_port_of_a_local_address_is_never_an_endpoint() {
    let mut harness = harness();
    let [local, remote] = [1, 2].map(|last| IpAddr::from([10, 0, 0, last]));
    for _ in 0..2 {
        let asked = queries(&mut harness, objects(json!({}), 9901));
        assert_eq!(asked, [local, remote].map(SystemQuery::IsLocal));
        harness.translator.system_info().is_local = [(local, true), (remote, false)].into();
        let endpoints = harness
            .apply([])
            .into_iter()
            .filter_map(|change| match change {
                Change::Endpoints(_, endpoints) => Some(endpoints?.members),
                _ => None,
            });
        assert_eq!(
            Vec::from_iter(endpoints),
            [[std::net::SocketAddr::new(remote, 9901).into()]]
        );
        assert_eq!(harness.model.fallbacks.len(), 1);
    }
}

#[test]
fn a_gateway_route_is_planned_again_with_the_system_cas() {
    let mut options = Options::default();
    options.routing.gateways = Some(GatewayOptions::default());
    let mut harness = Harness::with(options);
    let listeners = json!([{"name": "http", "protocol": "HTTP", "port": 80}]);
    let gateway = json!({"gatewayClassName": "ours", "listeners": listeners});
    let rules = json!([{"backendRefs": [{"name": "web", "port": 80}]}]);
    let route = json!({"parentRefs": [{"name": "edge"}], "rules": rules});
    let validation = json!({"hostname": "web.test", "wellKnownCACertificates": "System"});
    let policy = json!({"targetRefs": [{"name": "web"}], "validation": validation});
    let objects = [
        named(Kind::Gateway, "edge", gateway),
        named(Kind::HttpRoute, "web", route),
        named(Kind::BackendTlsPolicy, "web", policy),
        named(Kind::Service, "web", json!({"ports": [{"port": 80}]})),
    ];
    assert_eq!(queries(&mut harness, objects), [SystemQuery::Cas]);
    harness.translator.system_info().cas = Some([vec![1]].into());
    harness.apply([]);
    assert!(harness.reports.values().all(|one| one.findings.is_empty()));
    let host = harness.model.hosts.pop_first().unwrap().1;
    assert_eq!(host.rules[0].backends().len(), 1);
}
