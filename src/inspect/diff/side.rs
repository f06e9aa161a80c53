//! One of the two configurations, compiled as a proxy would compile it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::assumptions::Assumptions;
use crate::api::{Kind, Location, Object, ObjectKey, PortRef, Transport};
use crate::control::Snapshot;
use crate::inspect::Inspector;
use crate::model::{Endpoints, Listener, Name, ServicePort, TableName};
use crate::proxy::{Limits, StartError};
use crate::table::Table;

pub(crate) struct Side {
    pub(super) inspector: Inspector,
    pub(super) tables: BTreeMap<TableName, Arc<Table>>,
    pub(super) services: HashMap<ServicePort, ServiceState>,
    pub(super) assumptions: Assumptions,
    /// Every object, with a digest of its content if it is from a file.
    pub(super) objects: BTreeMap<ObjectKey, (Option<u64>, Option<Location>)>,
}

/// What decides where the requests for a Service port go.
#[derive(PartialEq)]
pub(super) struct ServiceState {
    /// `None` if the Service was not supplied.
    pub pods: Option<Pods>,
    pub outside_name: Option<Name>,
    pub endpoints: Endpoints,
    pub has_known_endpoints: bool,
}

#[derive(PartialEq)]
pub(super) struct Pods {
    pub selector: Box<[(Name, Name)]>,
    pub target_port: PortRef,
}

impl Side {
    pub(crate) fn new(
        snapshot: Snapshot,
        listeners: Vec<Listener>,
        limits: &Limits,
    ) -> Result<Self, StartError> {
        let backends = snapshot.rules().flat_map(|(.., rule)| rule.backends());
        let ports = BTreeSet::from_iter(backends.map(|backend| &backend.service));
        let state = |port: &ServicePort| (port.clone(), ServiceState::of(port, &snapshot));
        let services = ports.into_iter().map(state).collect();
        let objects = snapshot.objects().map(|key| {
            let location = (snapshot.object(key)).and_then(|one| one.meta().location.clone());
            (key.clone(), (snapshot.digests.get(key).copied(), location))
        });
        let objects = objects.collect();
        let mut assumptions = Assumptions::default();
        snapshot
            .reports
            .values()
            .for_each(|report| assumptions.add(report));
        let inspector = Inspector::offline(snapshot, listeners, limits)?;
        Ok(Self {
            tables: inspector.tables(),
            inspector,
            services,
            assumptions,
            objects,
        })
    }
}

impl ServiceState {
    fn of(port: &ServicePort, snapshot: &Snapshot) -> Self {
        let pods = match snapshot.object(&service_key(port)) {
            Some(Object::Service(service)) => (service.ports.iter())
                .find(|own| {
                    own.number == port.port && (own.transport == Transport::Udp) == port.is_udp
                })
                .map(|own| Pods {
                    selector: service.selector.clone(),
                    target_port: own.target.clone(),
                }),
            _ => None,
        };
        let endpoints = snapshot.model.endpoints.get(port).cloned();
        Self {
            pods,
            outside_name: snapshot.translator().outside_name(port),
            endpoints: endpoints.unwrap_or_default(),
            has_known_endpoints: !snapshot.translator().has_unknown_endpoints(port),
        }
    }
}

pub(super) fn service_key(port: &ServicePort) -> ObjectKey {
    ObjectKey::new(Kind::Service, port.namespace.clone(), port.name.clone())
}
