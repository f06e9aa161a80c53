//! In ingress-nginx, affinity, hashing and canaries belong to a Service port, which it calls an
//! upstream. So they reach every Ingress of the namespace that names the port in the same way.
//!
//! The settings are worked out after a round of planning, from the plans' own indexes. An Ingress is
//! planned again only if the settings of one of its ports have changed. Nothing is stored for a
//! Service whose Ingresses have none of these annotations.

use std::collections::{BTreeMap, BTreeSet};

use super::BalancingByPort;
use super::port_settings::{
    CanaryLink, PortName, PortSettingsReader, ServiceState, has_shared_annotations, is_canary,
    port_name,
};
use crate::api::{Ingress, Kind, Object, ObjectKey};
use crate::model::{HostPattern, Name};
use crate::translate::core::index::Index;
use crate::translate::core::options::Compat;
use crate::translate::ingress::hosts::{Hosts, Plan};

#[derive(Default)]
pub(crate) struct Upstreams {
    services: BTreeMap<ObjectKey, ServiceState>,
    links_of_canary: Index<ObjectKey, PortName>,
    /// The namespace and name of each canary.
    canaries: BTreeSet<(Name, Name)>,
    stale_services: BTreeSet<ObjectKey>,
    /// The hosts whose plans have changed, and whether one of these plans was a canary's.
    stale_hosts: BTreeMap<HostPattern, bool>,
}

impl Upstreams {
    pub(in crate::translate::ingress::nginx) fn of(&self, ingress: &Ingress) -> BalancingByPort {
        let mut by_port = BalancingByPort::default();
        if self.services.is_empty() {
            return by_port;
        }
        let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
        let default = ingress.default_backend.iter().map(|(backend, _)| backend);
        let backends = paths.map(|path| &path.backend).chain(default);
        for (service, port) in backends.filter_map(port_name) {
            let state = (self.services).get(&ingress.meta.key.sibling(Kind::Service, &service));
            if let Some(upstream) = state.and_then(|state| state.upstreams.get(&port)) {
                let entry = (upstream.clone(), Default::default());
                by_port.shared.insert((service, port), entry);
            }
        }
        by_port
    }

    /// The primaries' ports that this canary takes requests from.
    pub(in crate::translate::ingress::nginx) fn links<'a>(
        &'a self,
        canary: &'a ObjectKey,
    ) -> impl Iterator<Item = (&'a PortName, &'a CanaryLink)> {
        self.links_of_canary.get(canary).filter_map(|primary| {
            let state = self
                .services
                .get(&canary.sibling(Kind::Service, &primary.0))?;
            Some((primary, state.links.get(&primary.1)?))
        })
    }

    /// Call this with an object's last plan and its next plan.
    pub(crate) fn note_plans(
        &mut self,
        key: &ObjectKey,
        object: Option<&Object>,
        [old, new]: [Option<&Plan>; 2],
    ) {
        if key.kind != Kind::Ingress {
            return;
        }
        let ingress = match object {
            Some(Object::Ingress(ingress)) if new.is_some() => Some(&**ingress),
            _ => None,
        };
        let name = name_of(key);
        let was_canary = match ingress.is_some_and(is_canary) {
            true => !self.canaries.insert(name),
            false => self.canaries.remove(&name),
        };
        let shares = ingress.is_some_and(has_shared_annotations);
        for plan in old.into_iter().chain(new) {
            let stale = services(plan).filter(|key| shares || self.services.contains_key(key));
            self.stale_services.extend(stale.cloned());
            if was_canary || !self.canaries.is_empty() {
                let hosts = plan.hosts.iter().map(|(host_key, _)| host_key.host.clone());
                for host in hosts.chain(plan.claims_fallback().then_some(HostPattern::Any)) {
                    *self.stale_hosts.entry(host).or_default() |= was_canary;
                }
            }
        }
    }

    /// Works out the settings that the noted plans may have changed. Returns the Ingresses to plan
    /// again.
    pub(crate) fn settle(
        &mut self,
        hosts: &Hosts,
        objects: &BTreeMap<ObjectKey, Object>,
        compat: Option<&Compat>,
    ) -> BTreeSet<ObjectKey> {
        let mut reader = PortSettingsReader::new(hosts, objects, compat);
        let mut near_canaries = BTreeMap::new();
        for (host, had_canary) in std::mem::take(&mut self.stale_hosts) {
            let plans = Vec::from_iter(hosts.claimants_of(&host));
            let is_canary = |plan: &&Plan| self.canaries.contains(&name_of(&plan.key));
            if had_canary || plans.iter().any(is_canary) {
                near_canaries.extend(plans.into_iter().map(|plan| (&plan.key, plan)));
            }
        }
        (self.stale_services).extend(near_canaries.into_values().flat_map(services).cloned());
        let mut to_plan = BTreeSet::new();
        for service in std::mem::take(&mut self.stale_services) {
            let mut users = reader.users(hosts.users(&service));
            users.retain(|user| user.plan.key.namespace == service.namespace);
            let first_canary = (self
                .canaries
                .range((service.namespace.clone(), "".into())..))
            .next();
            let has_canaries = first_canary.is_some_and(|(ns, _)| *ns == service.namespace);
            let new = reader.service(&service.name, &users, has_canaries);
            let old = self.services.remove(&service).unwrap_or_default();
            if old.upstreams != new.upstreams {
                to_plan.extend(users.iter().map(|user| user.plan.key.clone()));
            }
            if old.links != new.links {
                for (port, link) in old.links {
                    to_plan.insert(link.canary.clone());
                    (self.links_of_canary).remove(link.canary, (service.name.clone(), port));
                }
                for (port, link) in &new.links {
                    to_plan.insert(link.canary.clone());
                    let primary = (service.name.clone(), port.clone());
                    self.links_of_canary.insert(link.canary.clone(), primary);
                }
            }
            let shares = users.iter().any(|user| user.shares);
            if shares || !new.links.is_empty() {
                self.services.insert(service, new);
            }
        }
        to_plan
    }
}

fn services(plan: &Plan) -> impl Iterator<Item = &ObjectKey> {
    (plan.uses.iter())
        .filter(|key| key.kind == Kind::Service && key.namespace == plan.key.namespace)
}

fn name_of(key: &ObjectKey) -> (Name, Name) {
    (key.namespace.clone(), key.name.clone())
}
