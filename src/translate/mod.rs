//! Takes objects and the time, and returns changes to the model and findings.
//!
//! The translator indexes what depends on each object, so that an edit costs only what it touches.
//! Nothing here does I/O. The translator asks its caller for Secrets, DNS answers and facts about
//! the machine.

mod annotations;
mod core;
mod gateway;
mod ingress;
mod knative;
mod policy;
mod route_policy;
mod routing;
mod rule_lines;
mod sidecar;
#[cfg(test)]
mod tests;
mod traffic_route;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub use core::address_filter::AddressFilter;
pub use core::budget::{Amounts, Budgets};
pub use core::certificate::{certificate_names, read_ca_bundle};
pub use core::foreign::UNREADABLE_REFERENCE;
pub use core::grants::Grants;
pub use core::host_name::ClusterDomain;
pub use core::options::{
    Compat, Credentials, DEFAULT_REGEX_SIZE, GatewayOptions, HostOwnership, InboundRule,
    KnativeOptions, Locality, Mode, Options, OutboundOptions, OwnServices, PodLabels, Role,
    RoutingOptions, ZoneOptions,
};
pub use core::output::{ProviderAccess, Report, Translation};
pub use core::services::route_backends::TRAFFIC_ROUTE_NOT_FOUND;
pub use core::services::{EndpointFollower, TranslatedPort};
pub use core::static_config::{FileContent, StaticConfig, StaticDependencies, StaticInputs};
pub use core::system::{SystemInfo, SystemQuery};
pub use ingress::hosts::HOST_NOT_OWNED;
pub use rule_lines::{RuleLine, rule_lines};
pub use sidecar::capture::{inbound_capture_listener, outbound_capture_listener};
pub use sidecar::egress::{AllowedDestination, EgressFilter, egress_changes, egress_listener};
pub use sidecar::envoy::{Bootstrap, BootstrapSummary};
pub use sidecar::inbound::{AppProtocol, Inbound, InboundOptions};
pub use sidecar::outbound::outbound_listener;
pub use traffic_route::CanaryRevision;

use crate::api::DnsAnswer;

use crate::api::route_policy::TargetRef;
use crate::api::{Finding, Kind, Object, ObjectKey, Service};
use crate::model::{
    Binding, Change, HostPattern, Listener, Name, Provider, ProviderState, ServicePort, TableName,
};
use core::budget::BudgetUsage;
use core::inputs::Cache;
use core::secrets::Secrets;
use core::services::{Services, service_key};
use gateway::{Gateways, Mandatory};
use policy::compiled::TargetState;
use route_policy::{RoutePolicies, Selection};
use routing::Routing;

pub struct Translator {
    cache: Cache,
    routing: Routing,
    gateways: Gateways,
    route_policies: RoutePolicies,
    selection: Selection,
    has_run: bool,
    /// The output so far of a translation that stopped at a system query.
    unfinished: Translation,
}

impl Translator {
    pub fn new(options: Options) -> Self {
        Self {
            routing: Routing::new(&options.routing),
            gateways: Gateways::default(),
            route_policies: RoutePolicies::default(),
            selection: Selection::default(),
            cache: Cache {
                services: Services::new(&options),
                secrets: Secrets::new(options.mode),
                ledger: BudgetUsage::new(options.routing.budgets),
                route_backends: Default::default(),
                now: Timestamp::MIN,
                options,
            },
            has_run: false,
            unfinished: Translation::default(),
        }
    }

    /// Takes each edited object's new content, or `None` if it does not exist.
    ///
    /// # Errors
    ///
    /// Returns the facts that the translation needs. Put them in [`Self::system_info`], and call
    /// this again with no edits to continue.
    pub fn translate(
        &mut self,
        edits: Vec<(ObjectKey, Option<Object>)>,
        now: Timestamp,
    ) -> Result<Translation, BTreeSet<SystemQuery>> {
        let mut output = std::mem::take(&mut self.unfinished);
        self.cache.now = now;
        let mut changed = self.cache.secrets.advance(now);
        let is_first = !std::mem::replace(&mut self.has_run, true);
        if is_first && let Some(key) = &self.cache.options.default_certificate {
            self.cache.secrets.hold(key);
            changed.insert(key.clone());
        }
        let has_policy_edits = edits.iter().any(|(key, _)| key.kind == Kind::RoutePolicy);
        for (key, object) in edits {
            output
                .reports
                .insert(key.clone(), object.as_ref().and_then(problems));
            self.edit(key, object, &mut changed);
        }

        for key in changed.iter().filter(|key| key.kind == Kind::Secret) {
            self.cache.services.secret_changed(key);
        }

        self.translate_default_certificate(&changed, &mut output);
        let cache = &mut self.cache;
        let has_other_services = self.selection.update(cache, &mut self.route_policies);
        for target in self
            .route_policies
            .compile(&mut changed, &self.gateways, cache)
        {
            match target.kind.is_of_gateway_api() {
                true => self.gateways.policy_target_changed(&target),
                false => self.routing.policy_target_changed(&target),
            }
        }
        let policies = &self.route_policies.compiled;
        if let Some(own) = &cache.options.routing.own_services
            && (is_first || has_policy_edits || has_other_services || !changed.is_empty())
        {
            let changes = self.route_policies.inbound_changes(own, cache.inputs());
            output.changes.extend(changes);
        }
        // All APIs share a namespace's budget, so Gateway API is measured before anything is planned.
        let listeners = self.gateways.lay_out(&changed, cache);
        let access_before = self.routing.controller.global_access.clone();
        let mut rules = self
            .routing
            .translate(&changed, policies, cache, &mut output);
        rules.extend(listeners);
        let global_access = &self.routing.controller.global_access;
        if !Arc::ptr_eq(global_access, &access_before) {
            self.gateways.plan_all_again();
        }
        for key in std::mem::take(&mut self.routing.changed_backends) {
            self.gateways.plan_users_again(&key);
        }
        let mandatory = Mandatory {
            route_policies: policies,
            global_access,
        };
        rules.extend(self.gateways.translate(mandatory, cache, &mut output));
        if !cache.services.system.has_queries() {
            let is_used = |key: &ObjectKey| self.gateways.has_users(key);
            self.routing.report_nameless(&is_used, cache, &mut output);
        }
        if let Role::Outbound(options) = &cache.options.routing.role {
            let merged = self.gateways.mesh.merge(options.own_namespace.as_ref());
            for (service, of_ports) in merged {
                self.routing.set_mesh_rules(service, of_ports);
            }
            let nothing = BTreeSet::new();
            rules.extend(
                self.routing
                    .translate(&nothing, policies, cache, &mut output),
            );
        }
        output.changes.extend(rules);
        let state_of = |target: &ObjectKey, section: Option<&Name>| match target.kind {
            Kind::Service if cache.options.routing.own_services.is_some() => {
                route_policy::state_of_service(target, cache.inputs())
            }
            _ if !cache.options.routing.role.is_edge() => TargetState::NotServed,
            // The install's own policies are read even if its namespace is not watched.
            kind if kind.is_namespaced() && !cache.options.routing.watches(&target.namespace) => {
                TargetState::NotServed
            }
            kind if cache
                .options
                .routing
                .hidden
                .contains(kind, &target.namespace) =>
            {
                TargetState::Served
            }
            Kind::Service => route_policy::state_of_service(target, cache.inputs()),
            kind if kind.is_of_gateway_api() => self.gateways.state_of(target, section, cache),
            _ => self.routing.state_of(target, &cache.options),
        };
        if !cache.services.system.has_queries() {
            self.route_policies
                .report(&state_of, &self.gateways, cache, &mut output);
        }

        let (services, secrets) = (&mut cache.services, &mut cache.secrets);
        let Some((present, removed)) = services.take_endpoints(secrets, now, &mut output.reports)
        else {
            self.unfinished = output;
            return Err(services.system.take_queries());
        };
        services.system.is_local.clear();
        output.changes.splice(..0, present);
        output.changes.extend(removed);
        output.secrets = secrets.take_requests();
        output.names = services.take_dns_requests();
        output.providers = self.route_policies.providers.take_requests();
        Ok(output)
    }

    pub fn system_info(&mut self) -> &mut SystemInfo {
        &mut self.cache.services.system
    }

    /// Records a DNS answer. It takes effect at the next translation.
    pub fn set_dns_answer(&mut self, name: &Name, answer: DnsAnswer) {
        self.cache.services.set_dns_answer(name, answer);
    }

    /// Promises that each provider that a translation asks for will get a state. Until it has one,
    /// its policies are pending.
    pub fn expect_provider_states(&mut self) {
        self.route_policies.providers.are_fetched = true;
    }

    /// Records how fetching from a provider has gone. It takes effect at the next translation.
    pub fn set_provider_state(&mut self, provider: &Provider, state: ProviderState) {
        self.route_policies.providers.set_state(provider, state);
    }

    /// Whether the first fetch from a provider has yet to end.
    pub fn is_awaiting_providers(&self) -> bool {
        self.route_policies.providers.is_awaiting()
    }

    /// Records changes to the stored host owners. They take effect at the next translation.
    pub fn set_recorded_owners(&mut self, changes: BTreeMap<HostPattern, Option<Name>>) {
        self.routing.hosts.owners.set_recorded(changes);
    }

    /// Changes to the hosts' owners from now on are undone by [`Self::end_dry_run`].
    pub fn begin_dry_run(&mut self) {
        self.routing.hosts.owners.begin_dry_run();
    }

    /// Next, translate the stored versions of the objects that the dry run edited.
    pub fn end_dry_run(&mut self) {
        self.routing.hosts.owners.end_dry_run();
    }

    /// Fails if the policy may not have this target.
    pub fn check_policy_target(
        &self,
        policy: &ObjectKey,
        target: &TargetRef,
    ) -> Result<(), Finding> {
        route_policy::check_permitted(policy, target, &self.cache.options)
    }

    /// Returns each host with each object that may have rules or a certificate there. Gateway API
    /// is not included.
    pub fn host_users(&self) -> impl Iterator<Item = (&HostPattern, &ObjectKey)> {
        self.routing.hosts.owners.users()
    }

    /// The credentials take effect at the next translation.
    pub fn set_credentials(&mut self, credentials: Credentials) {
        self.cache.options.routing.credentials = Some(credentials);
        self.routing.plan_all_again();
    }

    /// The labels take effect at the next translation.
    pub fn set_pod_labels(&mut self, labels: PodLabels) {
        self.selection.set_labels(labels);
    }

    pub fn is_awaiting_pod_labels(&self) -> bool {
        let own = self.cache.options.routing.own_services.as_ref();
        own.is_some_and(|own| own.selecting.is_none())
    }

    /// Records the listeners that could not be opened, and why. This takes effect at the next
    /// translation.
    pub fn set_unbound(&mut self, unbound: BTreeMap<Binding, String>) {
        self.gateways.address_manager.set_unbound(unbound);
    }

    pub fn is_awaiting_credentials(&self) -> bool {
        let routing = &self.cache.options.routing;
        routing.credentials.is_none()
            && matches!(&routing.role, Role::Outbound(options) if options.uses_tls)
    }

    /// A Service that this sidecar was given, if nothing is known of that Service.
    pub fn unknown_service(&self) -> Option<&ObjectKey> {
        self.route_policies.unknown_service(self.cache.inputs())
    }

    /// Whether the controller's ConfigMap has an access control that cannot be enforced.
    pub fn is_held_back(&self) -> bool {
        self.routing.controller.is_held_back
    }

    /// Whether a name that was asked for has yet to be resolved, or to fail.
    pub fn is_awaiting_names(&self) -> bool {
        self.cache.services.is_awaiting_names()
    }

    /// Returns the Gateways' listeners, whether or not they can be bound.
    pub fn gateway_listeners(&self) -> Vec<Listener> {
        let gateway_options = self.cache.options.routing.gateways.as_ref();
        gateway_options
            .map(|gateway_options| self.gateways.own_listeners(gateway_options))
            .unwrap_or_default()
    }

    /// Whether only a running proxy could find the port's endpoints.
    pub fn has_unknown_endpoints(&self, port: &ServicePort) -> bool {
        self.cache.services.has_unknown_endpoints(port)
    }

    /// The DNS name or address that the port's endpoints come from, unless they are pods.
    pub fn outside_name(&self, port: &ServicePort) -> Option<Name> {
        self.cache.services.outside_name(&service_key(port))
    }

    /// Returns `None` unless zone-aware routing is on.
    pub fn own_locality(&self) -> Option<Locality> {
        self.cache.services.own_locality()
    }

    /// When to translate again even if nothing is edited.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let wakes = [
            self.cache.secrets.next_wake(),
            self.routing.traffic_routes.next_wake(),
        ];
        wakes.into_iter().flatten().min()
    }

    /// The revisions whose errors or slow responses must be counted.
    pub fn canary_revisions(&self) -> impl Iterator<Item = &CanaryRevision> {
        self.routing.traffic_routes.canary_revisions()
    }

    /// Takes a revision's traffic away at the next translation.
    pub fn abort(&mut self, revision: &CanaryRevision, cause: String, now: Timestamp) {
        self.routing.traffic_routes.abort(revision, cause, now);
    }

    /// How many TrafficRoutes are served from their last good spec.
    pub fn stale_splits(&self) -> usize {
        self.routing.traffic_routes.stale_count()
    }

    /// How many Secrets that were asked for have neither arrived nor been found absent.
    pub fn awaited_secrets(&self) -> usize {
        self.cache.secrets.pending_count()
    }

    /// How many Secrets in use are served from their last good pair.
    pub fn stale_certificates(&self) -> usize {
        self.cache.secrets.stale_count()
    }

    /// Records an edit. `changed` gains the Services and Secrets whose users must be translated.
    fn edit(&mut self, key: ObjectKey, object: Option<Object>, changed: &mut BTreeSet<ObjectKey>) {
        let (services, secrets) = (&mut self.cache.services, &mut self.cache.secrets);
        let (routing, now) = (&self.cache.options.routing, self.cache.now);
        if let Kind::Foreign(kind) = key.kind {
            let new = match object {
                Some(Object::Foreign(new)) => Some(new),
                _ => None,
            };
            for lookup_key in services.foreign.set(&key, new) {
                match kind.is_policy() {
                    true => self.gateways.policy_target_changed(&lookup_key),
                    false => drop(changed.insert(lookup_key)),
                }
            }
            return;
        }
        self.route_policies.note_edit(&key);
        match (key.kind, &object) {
            _ if routing.own_services.is_none() => {}
            (_, Some(Object::RoutePolicy(new))) => {
                self.selection.set_policy(&key, Some(new.clone()))
            }
            (Kind::RoutePolicy, _) => self.selection.set_policy(&key, None),
            (Kind::Service, _) => self.selection.note_service_edit(),
            _ => {}
        }
        if key.kind.is_fetched() {
            changed.insert(key.clone());
        }
        if key.kind == Kind::Service && !routing.role.is_edge() && routing.watches(&key.namespace) {
            self.routing.set(key.clone(), object.clone());
        }
        let mut set_service = |key: ObjectKey, service: Option<Arc<Service>>| {
            if let Some(gateway_options) = &routing.gateways
                && routing.role.is_edge()
            {
                self.gateways.address_manager.set_service(
                    &key,
                    service.as_deref(),
                    gateway_options,
                );
            }
            changed.extend(services.set(key.clone(), service).then_some(key));
        };
        match (object, key.kind) {
            (Some(Object::IngressClass(class)), _) => self.routing.set_class(key, Some(class)),
            (Some(Object::Service(service)), _) => set_service(key, Some(service)),
            (Some(Object::EndpointSlice(slice)), _) => services.set_slice(key, Some(slice)),
            (Some(Object::Secret(secret)), _) => secrets.set(key, Some(secret), now),
            (Some(Object::Node(node)), _) => services.set_node(key.name, Some(&node)),
            (_, Kind::Deployment | Kind::DaemonSet) => {}
            (None, Kind::Node) => services.set_node(key.name, None),
            (None, Kind::IngressClass) => self.routing.set_class(key, None),
            (None, Kind::Service) => set_service(key, None),
            (None, Kind::EndpointSlice) => services.set_slice(key, None),
            (None, Kind::Secret | Kind::ConfigMap) => secrets.set(key, None, now),
            (Some(Object::Namespace(namespace)), _) => {
                self.gateways.set_namespace(key, Some(namespace))
            }
            (None, Kind::Namespace) => self.gateways.set_namespace(key, None),
            (Some(Object::Gateway(resource)), _) => {
                let is_ours = routing.role.is_edge() || gateway::has_service_parent(&resource);
                self.gateways.set(key, is_ours.then_some(resource))
            }
            (None, kind) if kind.is_of_gateway_api() => self.gateways.set(key, None),
            (Some(Object::RoutePolicy(policy)), _) => {
                let own = routing.own_services.as_ref();
                let is_ours =
                    routing.role.is_edge() || own.is_some_and(|own| own.are_targeted_by(&policy));
                self.route_policies.set(key, is_ours.then_some(policy))
            }
            (None, Kind::RoutePolicy) => self.route_policies.set(key, None),
            (object, _) => self.routing.set(key, object),
        }
    }

    fn translate_default_certificate(
        &self,
        changed: &BTreeSet<ObjectKey>,
        output: &mut Translation,
    ) {
        let key = self.cache.options.default_certificate.as_ref();
        let Some(key) = key.filter(|key| changed.contains(key)) else {
            return;
        };
        let found = self.cache.secrets.look_up(key, self.cache.now);
        let certificate = found.pair.map(|pair| pair.certificate.clone());
        let change = Change::Certificate(TableName::public(), HostPattern::Any, certificate);
        output.changes.push(change);

        let findings =
            (found.findings.into_iter()).map(|finding| finding.at("--default-certificate", 0));
        let report = Report::of_problems(self.cache.secrets.object(key), findings);
        output.reports.insert(key.clone(), report);
    }
}

/// Reports errors in a file's object even if nothing uses it, because the error may be why it is
/// unused.
fn problems(object: &Object) -> Option<Report> {
    let meta = object.meta();
    // Most objects of these kinds have nothing to do with Gunwale.
    let is_ours = !matches!(
        meta.key.kind,
        Kind::ConfigMap | Kind::Namespace | Kind::Deployment | Kind::DaemonSet | Kind::Foreign(_)
    );
    (is_ours && meta.location.is_some()).then(|| Report::of_problems(object.clone(), None))?
}
