use serde_json::json;

use super::{Harness, named, object};
use crate::api::Kind;
use crate::model::{Action, Change};
use crate::translate::{Mode, Options, RoutingOptions};

#[test]
fn a_service_edit_that_keeps_its_ports_rebuilds_no_host() {
    let service = |version: &str, port: u16| {
        let metadata = json!({"name": "app", "resourceVersion": version});
        let spec = json!({"ports": [{"port": port}]});
        object(Kind::Service, json!({"metadata": metadata, "spec": spec}))
    };
    let spec = json!({"defaultBackend": {"service": {"name": "app", "port": {"number": 80}}}});
    let ingress = named(Kind::Ingress, "web", spec);
    let mut harness = Harness::new(Mode::Files);
    harness.apply([ingress, service("1", 80)]);
    let is_route = |change: &Change| !matches!(change, Change::Endpoints(..));
    assert!(!harness.apply([service("2", 80)]).iter().any(is_route));
    assert!(harness.apply([service("3", 81)]).iter().any(is_route));
}

#[test]
fn a_backend_keeps_its_protocol_while_a_new_secret_is_fetched() {
    let service = |annotations| {
        let metadata = json!({"name": "app", "annotations": annotations});
        let spec = json!({"ports": [{"port": 80}]});
        object(Kind::Service, json!({"metadata": metadata, "spec": spec}))
    };
    let class = json!({
        "metadata": {"name": "ours", "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}},
        "spec": {"controller": "gunwale.dev/ingress"},
    });
    let spec = json!({"defaultBackend": {"service": {"name": "app"}}});
    let ingress = json!({"metadata": {"name": "web"}, "spec": spec});
    let mut harness = Harness::new(Mode::Cluster(Default::default()));
    harness.apply([
        object(Kind::IngressClass, class),
        object(Kind::Ingress, ingress),
        service(json!({})),
    ]);
    let action = |harness: &Harness| {
        harness
            .model
            .fallbacks
            .values()
            .next()
            .unwrap()
            .action
            .clone()
    };
    let before = action(&harness);
    assert_ne!(before, Action::Refuse);

    harness.apply([service(json!({"gunwale.dev/backend-ca-secret": "ca"}))]);
    assert_eq!(action(&harness), before);
    harness.edit(vec![(harness.wanted.first().unwrap().clone(), None)]);
    assert_eq!(action(&harness), Action::Refuse);
}

#[test]
fn the_address_filter_applies_to_dns_answers() {
    let mut harness = Harness::with(Options {
        mode: Mode::Cluster(Default::default()),
        classes: vec!["ours".into()],
        routing: RoutingOptions {
            external_names: true,
            ..RoutingOptions::default()
        },
        ..Options::default()
    });
    let backend = json!({"service": {"name": "api", "port": {"number": 80}}});
    let with = |kind, spec| object(kind, json!({"metadata": {"name": "api"}, "spec": spec}));
    harness.apply([
        with(
            Kind::Ingress,
            json!({"ingressClassName": "ours", "defaultBackend": backend}),
        ),
        with(
            Kind::Service,
            json!({"type": "ExternalName", "externalName": "api.test"}),
        ),
    ]);
    assert!(harness.translator.is_awaiting_names());
    let addresses = [
        "10.0.0.1",
        "127.0.0.1",
        "169.254.169.254",
        "::ffff:127.0.0.1",
    ];
    let answer = Ok(addresses.map(|address| address.parse().unwrap()).into());
    harness
        .translator
        .set_dns_answer(&"api.test".into(), answer);
    harness.apply([]);
    let members = harness.model.endpoints.pop_first().unwrap().1.members;
    assert_eq!(
        members,
        [std::net::SocketAddr::from(([10, 0, 0, 1], 80)).into()]
    );
    let report = harness.reports.pop_last().unwrap().1;
    assert_eq!(report.findings[0].reason, "ForbiddenAddress");
}
