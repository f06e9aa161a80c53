use serde_json::json;

use super::{World, object};
use crate::api::Kind;
use crate::model::Change;
use crate::translate::Mode;

#[test]
fn a_service_edit_that_keeps_its_ports_rebuilds_no_host() {
    let service = |version: &str, port: u16| {
        let metadata = json!({"name": "app", "resourceVersion": version});
        let spec = json!({"ports": [{"port": port}]});
        object(Kind::Service, json!({"metadata": metadata, "spec": spec}))
    };
    let spec = json!({"defaultBackend": {"service": {"name": "app", "port": {"number": 80}}}});
    let ingress = object(
        Kind::Ingress,
        json!({"metadata": {"name": "web"}, "spec": spec}),
    );
    let mut world = World::new(Mode::Files);
    world.apply([ingress, service("1", 80)]);
    let is_route = |change: &Change| !matches!(change, Change::Endpoints(..));
    assert!(!world.apply([service("2", 80)]).iter().any(is_route));
    assert!(world.apply([service("3", 81)]).iter().any(is_route));
}
