use serde_json::{Value, json};

use super::{Harness, object};
use crate::api::Kind;
use crate::model::Distance::{self, *};
use crate::translate::{Options, RoutingOptions, ZoneOptions};

/// The proxy is on `a1`. Each node is named after its zone. Zone `c` is in another region.
fn distances(zone_label: Option<&str>, distribution: &str, endpoints: &[Value]) -> Vec<Distance> {
    let mut harness = Harness::with(Options {
        routing: RoutingOptions {
            zones: Some(ZoneOptions {
                node: Some("a1".into()),
                zone_label: zone_label.map(Into::into),
                ..ZoneOptions::default()
            }),
            ..RoutingOptions::default()
        },
        ..Options::default()
    });
    let node = |name: &str, prefix: &str, region: &str, rack: &str| {
        let labels = json!({format!("{prefix}/zone"): name[..1], format!("{prefix}/region"): region, "rack": rack});
        object(
            Kind::Node,
            json!({"metadata": {"name": name, "labels": labels}}),
        )
    };
    let mut endpoints = endpoints.to_vec();
    for (index, endpoint) in endpoints.iter_mut().enumerate() {
        endpoint["addresses"] = json!([format!("10.0.0.{index}")]);
    }
    let metadata = json!({"name": "web", "labels": {"kubernetes.io/service-name": "web"}});
    let with = |kind, mut json: Value| {
        json["metadata"] = metadata.clone();
        object(kind, json)
    };
    harness.apply([
        with(
            Kind::Ingress,
            json!({"spec": {"defaultBackend": {"service": {"name": "web"}}}}),
        ),
        with(
            Kind::Service,
            json!({"spec": {"trafficDistribution": distribution, "ports": [{"port": 80}]}}),
        ),
        with(
            Kind::EndpointSlice,
            json!({"ports": [{"port": 80}], "endpoints": endpoints}),
        ),
    ]);
    harness.apply([
        node("a1", "topology.kubernetes.io", "west", "1"),
        node("a2", "failure-domain.beta.kubernetes.io", "west", "2"),
        node("b1", "topology.kubernetes.io", "west", "1"),
        node("c1", "topology.kubernetes.io", "east", "3"),
    ]);
    let mut members = harness.model.endpoints.pop_first().unwrap().1.members;
    assert!(members.is_sorted());
    members.sort_by_key(|member| member.address);
    members.iter().map(|member| member.distance).collect()
}

fn on(nodes: &[&str]) -> Vec<Value> {
    nodes.iter().map(|node| json!({"nodeName": node})).collect()
}

#[test]
fn endpoints_are_ranked_by_node_then_zone_then_region() {
    let everywhere = on(&["a1", "a2", "b1", "c1", "lost"]);
    assert_eq!(
        distances(None, "", &everywhere),
        [Zone, Zone, Region, Far, Far]
    );
    assert_eq!(
        distances(None, "PreferSameNode", &everywhere),
        [Node, Zone, Region, Far, Far]
    );
    assert_eq!(
        distances(Some("rack"), "", &everywhere),
        [Zone, Region, Zone, Far, Far]
    );
    assert_eq!(
        distances(None, "", &[json!({"zone": "a"}), json!({"zone": "b"})]),
        [Zone, Far]
    );
}

#[test]
fn topology_hints_apply_only_if_complete_and_naming_the_local_zone() {
    let hinted = |zones: [Option<&str>; 3]| {
        let mut endpoints = on(&["a1", "b1", "c1"]);
        for (endpoint, zone) in endpoints.iter_mut().zip(zones) {
            endpoint["hints"] = json!(zone.map(|zone| json!({"forZones": [{"name": zone}]})));
        }
        distances(None, "", &endpoints)
    };
    assert_eq!(
        hinted([Some("b"), Some("a"), Some("a")]),
        [Region, Zone, Zone]
    );
    assert_eq!(hinted([Some("b"), Some("a"), None]), [Zone, Region, Far]);
    assert_eq!(
        hinted([Some("b"), Some("b"), Some("c")]),
        [Zone, Region, Far]
    );
}
