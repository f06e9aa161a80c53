//! Decides which objects to plan again, hands each to its API, and reports on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::core::budget::Amounts;
use super::core::foreign::Groups;
use super::core::inputs::{Cache, Inputs};
use super::gateway::PortRules;
use super::ingress::classes::Classes;
use super::ingress::context::Context;
use super::ingress::hosts::{Hosts, Plan, read_shared_namespaces};
use super::ingress::{self, Controller, Upstreams};
use super::knative::{self, Knative};
use super::policy::compiled::{Policies, TargetState};
use super::sidecar::{egress, outbound};
use super::traffic_route::{self, NO_DOMAIN, TrafficRoutes};
use super::{Options, Report, Role, RoutingOptions, Translation};
use crate::api::{Ingress, IngressClass, Kind, Object, ObjectKey};
use crate::catch_panic::catch_panic;
use crate::model::Change;

/// A TrafficRoute that waits for a host is planned again once the host's owner is known. It may
/// then release a host that another route waits for. Work that is left after this many rounds waits
/// for the next edit.
const MAX_ROUNDS: usize = 8;

#[derive(Default)]
pub(super) struct Routing {
    classes: Classes,
    groups: Groups,
    /// Includes objects of other classes, because a class may become Gunwale's.
    objects: BTreeMap<ObjectKey, Object>,
    pub(super) hosts: Hosts,
    pub(super) traffic_routes: TrafficRoutes,
    /// The TrafficRoutes whose referring Gateway API routes must be planned again.
    pub(super) changed_backends: BTreeSet<ObjectKey>,
    /// The TrafficRoutes that have no host, each with whether another route has it as a backend.
    nameless: BTreeMap<ObjectKey, bool>,
    knative: Knative,
    pub(super) controller: Controller,
    upstreams: Upstreams,
    /// In a sidecar, the rules of the routes whose parent is each Service.
    mesh_rules: BTreeMap<ObjectKey, PortRules>,
    to_plan: BTreeSet<ObjectKey>,
    to_report: BTreeSet<ObjectKey>,
    classes_changed: bool,
}

impl Routing {
    pub(super) fn new(routing: &RoutingOptions) -> Self {
        Self {
            hosts: Hosts::new(routing),
            ..Self::default()
        }
    }

    pub(super) fn set(&mut self, key: ObjectKey, object: Option<Object>) {
        let old = match &object {
            Some(object) => self.objects.insert(key.clone(), object.clone()),
            None => self.objects.remove(&key),
        };
        self.groups
            .replace(as_ingress(old.as_ref()), as_ingress(object.as_ref()));
        // Every status that Gunwale writes comes back as an edit, which must not rebuild its hosts.
        let is_same = matches!(
            (old, object),
            (Some(Object::Ingress(old)), Some(Object::Ingress(new)))
                if ingress::differ_only_in_status(&old, &new)
        );
        if !is_same {
            self.to_plan.insert(key.clone());
        }
        self.to_report.insert(key);
    }

    pub(super) fn set_mesh_rules(&mut self, service: ObjectKey, rules: PortRules) {
        match rules.is_empty() {
            true => self.mesh_rules.remove(&service),
            false => self.mesh_rules.insert(service.clone(), rules),
        };
        self.to_plan.insert(service);
    }

    pub(super) fn plan_all_again(&mut self) {
        self.to_plan.extend(self.objects.keys().cloned());
    }

    pub(super) fn set_class(&mut self, key: ObjectKey, class: Option<Arc<IngressClass>>) {
        if self.classes.set(key.name, class) {
            self.plan_all_again();
        }
        self.classes_changed = true;
    }

    pub(super) fn policy_target_changed(&mut self, target: &ObjectKey) {
        match target.kind {
            Kind::IngressClass => self.plan_all_again(),
            _ if self.objects.contains_key(target) => drop(self.to_plan.insert(target.clone())),
            _ => {}
        }
    }

    pub(super) fn state_of(&self, target: &ObjectKey, options: &Options) -> TargetState {
        match (target.kind, self.objects.get(target)) {
            (Kind::IngressClass, _) => self.classes.state(&target.name, options),
            (_, Some(object)) if self.is_ours(object, options) => TargetState::Served,
            (Kind::TrafficRoute, _) if !options.routing.traffic_routes => TargetState::NotServed,
            (_, Some(_)) => TargetState::NotServed,
            (_, None) => TargetState::Missing,
        }
    }

    /// Translates the objects that were `set`, are due, or use a `changed` Service or Secret.
    pub(super) fn translate(
        &mut self,
        changed: &BTreeSet<ObjectKey>,
        policies: &Policies,
        cache: &mut Cache,
        output: &mut Translation,
    ) -> Vec<Change> {
        let (now, signals) = (cache.now, cache.services.take_signals());
        let mut to_plan = std::mem::take(&mut self.to_plan);
        to_plan.extend(self.hosts.dependants(changed, &signals));
        to_plan.extend(self.traffic_routes.take_due(now));
        to_plan.extend(self.groups.take_affected());
        if std::mem::take(&mut self.classes_changed) {
            // The default class decides which policies cover an object that names no class.
            let has_policies = !policies.classes(Kind::IngressClass).is_empty();
            let moved = (self.objects.iter()).filter(|(key, object)| {
                has_policies
                    || self.is_ours(object, &cache.options) != self.hosts.plan(key).is_some()
            });
            to_plan.extend(moved.map(|(key, _)| key.clone()));
        }
        let mut changes = self.follow_controller(&mut to_plan, cache.inputs());
        for key in &to_plan {
            let usage = (self.objects.get(key))
                .and_then(|object| Some((object.meta(), self.measure(object, &cache.options)?)));
            cache.ledger.set(key, usage);
        }
        to_plan.extend(cache.ledger.settle(|key| !key.kind.is_of_gateway_api()));
        for _ in 0..MAX_ROUNDS {
            self.plan_all(to_plan, policies, cache);
            if cache.services.system.has_queries() {
                return changes;
            }
            to_plan = self.hosts.resolve_owners(now, &mut self.to_report);
            to_plan.append(&mut self.to_plan);
            to_plan.extend(self.upstreams.settle(
                &self.hosts,
                &self.objects,
                cache.options.routing.compat.as_ref(),
            ));
            if to_plan.is_empty() {
                break;
            }
        }
        self.to_plan = to_plan;
        output.owners.extend(self.hosts.owners.take_updates());
        changes.extend(self.hosts.merge(now, &mut self.to_report));
        for key in std::mem::take(&mut self.to_report) {
            let report = self.report(&key, &cache.options, now);
            output.reports.insert(key, report);
        }
        changes
    }

    /// Stops at the first system query, and leaves the remaining objects in `to_plan`.
    fn plan_all(&mut self, keys: BTreeSet<ObjectKey>, policies: &Policies, cache: &mut Cache) {
        // Plan the oldest first, because a plan may depend on older plans.
        let mut queue: BTreeSet<_> = keys.into_iter().map(|key| self.with_age(key)).collect();
        while let Some((_, key)) = queue.pop_first() {
            let plan = self.plan(&key, policies, cache.inputs());
            if cache.services.system.has_queries() {
                self.to_plan
                    .extend(queue.into_iter().map(|(_, key)| key).chain([key]));
                return;
            }
            if cache.options.routing.compat.is_some() {
                let plans = [self.hosts.plan(&key), plan.as_ref()];
                (self.upstreams).note_plans(&key, self.objects.get(&key), plans);
            }
            if key.kind == Kind::TrafficRoute && cache.options.routing.role.is_edge() {
                self.set_backend(&key, plan.as_ref(), cache);
            }
            let mut newer = self.hosts.newer_claimants(&key);
            self.hosts.set(&key, plan, cache);
            newer.extend(self.hosts.newer_claimants(&key));
            queue.extend(newer.into_iter().map(|key| self.with_age(key)));
            self.to_report.insert(key);
        }
    }

    /// Offers a TrafficRoute to other routes. The Ingresses that name it are planned in the next round.
    fn set_backend(&mut self, key: &ObjectKey, plan: Option<&Plan>, cache: &mut Cache) {
        let action = plan.and_then(|plan| self.traffic_routes.as_backend(plan));
        let entry = self.objects.contains_key(key).then_some(action);
        if cache.route_backends.set(key, entry) {
            self.to_plan
                .extend(referring_ingresses(&self.hosts, key).cloned());
            self.changed_backends.insert(key.clone());
        }
        match plan.is_some_and(|plan| plan.findings.iter().any(|one| one.reason == NO_DOMAIN)) {
            true => _ = self.nameless.entry(key.clone()).or_default(),
            false => _ = self.nameless.remove(key),
        }
    }

    /// A TrafficRoute needs no host while it is a backend. That is known only after Gateway API's
    /// routes are planned, which `is_used_by_gateways` stands for.
    pub(super) fn report_nameless(
        &mut self,
        is_used_by_gateways: &dyn Fn(&ObjectKey) -> bool,
        cache: &Cache,
        output: &mut Translation,
    ) {
        let mut changed = Vec::new();
        for (key, was_used) in &mut self.nameless {
            let is_used =
                is_used_by_gateways(key) || referring_ingresses(&self.hosts, key).next().is_some();
            changed.extend((std::mem::replace(was_used, is_used) != is_used).then(|| key.clone()));
        }
        for key in changed {
            let report = self.report(&key, &cache.options, cache.now);
            output.reports.insert(key, report);
        }
    }

    /// The controller's ConfigMaps are planned like any object, and every Ingress depends on the
    /// first.
    fn follow_controller(
        &mut self,
        to_plan: &mut BTreeSet<ObjectKey>,
        inputs: Inputs<'_>,
    ) -> Vec<Change> {
        let Some(compat) = &inputs.options.routing.compat else {
            return Vec::new();
        };
        for key in compat.config_maps().chain([&compat.key()]) {
            if to_plan.contains(key) || !self.objects.contains_key(key) {
                self.objects.insert(key.clone(), inputs.secrets.object(key));
                to_plan.insert(key.clone());
            }
        }

        let changes = to_plan
            .contains(&compat.key())
            .then(|| self.controller.update(compat, inputs))
            .flatten();
        if changes.is_some() {
            to_plan.extend(self.objects.keys().cloned());
        }
        changes.unwrap_or_default()
    }

    fn with_age(&self, key: ObjectKey) -> (Timestamp, ObjectKey) {
        let created = self
            .objects
            .get(&key)
            .map(|object| object.meta().created_or_max());
        (created.unwrap_or(Timestamp::MIN), key)
    }

    fn is_ours(&self, object: &Object, options: &Options) -> bool {
        let routing = &options.routing;
        match object {
            Object::Service(_) | Object::Secret(_) => true,
            // A sidecar follows a route whichever install rolls it out.
            Object::TrafficRoute(_) if matches!(routing.role, Role::Outbound(_)) => true,
            _ if !routing.role.is_edge() => false,
            Object::Ingress(ingress) => self.classes.serves_ingress(ingress, options),
            Object::TrafficRoute(route) => {
                routing.traffic_routes
                    && self.classes.serves(route.spec.class_name.as_ref(), options)
            }
            Object::KnativeIngress(ingress) => (routing.knative.as_ref())
                .is_some_and(|ours| ingress.class.as_ref() == Some(&ours.class)),
            _ => false,
        }
    }

    /// Returns `None` for an object that has no budget.
    fn measure(&self, object: &Object, options: &Options) -> Option<Amounts> {
        if !options.routing.role.is_edge() || !self.is_ours(object, options) {
            return None;
        }
        catch_panic("measuring", object.key(), || match object {
            Object::Ingress(ingress) => {
                Some(ingress::measure(ingress, options.routing.compat.is_some()))
            }
            Object::TrafficRoute(route) => Some(traffic_route::measure(route)),
            Object::KnativeIngress(ingress) => Some(knative::measure(ingress)),
            _ => None,
        })?
    }

    fn plan(&mut self, key: &ObjectKey, policies: &Policies, inputs: Inputs<'_>) -> Option<Plan> {
        let (options, global) = (inputs.options, &self.controller.global);
        let Some(object) = self
            .objects
            .get(key)
            .filter(|object| self.is_ours(object, options))
        else {
            self.traffic_routes.forget(key);
            self.knative.forget(key);
            return None;
        };
        let previous = self.hosts.plan(key);
        let classes = |name: &Option<_>| self.classes.with_access_control(name.as_ref(), options);
        let (classes, group) = match object {
            Object::Ingress(one) => (classes(&one.class), self.groups.access_control_of(one)),
            Object::TrafficRoute(route) => (classes(&route.spec.class_name), None),
            _ => (Vec::new(), None),
        };
        let context = &Context {
            inputs: Inputs {
                allows_cross_namespace: global.allows_cross_namespace,
                ..inputs
            },
            hosts: &self.hosts,
            global_access: &self.controller.global_access,
            previous,
            classes,
            group,
            has_policy: policies.on(key, None).next().is_some(),
        };
        let plan = catch_panic("translating", key, || match object {
            Object::Ingress(ingress) => {
                Some(ingress::plan(ingress, global, &self.upstreams, context))
            }
            Object::Secret(map) => Some(self.controller.plan(
                &map.meta,
                options.routing.compat.as_ref()?,
                context,
            )),
            Object::TrafficRoute(route) => Some(self.traffic_routes.plan(route, context)),
            Object::KnativeIngress(ingress) => Some(self.knative.plan(ingress, context)),
            Object::Service(service) => match options.routing.role {
                Role::Outbound(_) => outbound::plan(service, self.mesh_rules.get(key), context),
                Role::Egress => egress::plan(service),
                Role::Edge | Role::Inbound => None,
            },
            _ => None,
        });
        let mut plan = plan.unwrap_or_else(|| {
            Some(match object {
                Object::Ingress(ingress) => ingress::refuse(ingress, context),
                other => Plan::refusing(other.meta(), previous),
            })
        })?;
        read_shared_namespaces(object, &mut plan);
        if options.routing.role.is_edge() {
            ingress::policies::attach(object, &mut plan, &self.classes, policies, inputs);
        }
        Some(plan)
    }

    fn report(&mut self, key: &ObjectKey, options: &Options, now: Timestamp) -> Option<Report> {
        let (mut findings, object) = (self.hosts.findings(key)?, self.objects.get(key)?.clone());
        if self.nameless.get(key) == Some(&true) {
            findings.retain(|finding| finding.reason != NO_DOMAIN);
        }
        if key.namespace.is_empty() && findings.is_empty() {
            // This object is only a placeholder for a ConfigMap that was not named.
            return None;
        }
        let outcome = match &object {
            Object::TrafficRoute(route) => self.traffic_routes.build_status(route, &findings, now),
            Object::KnativeIngress(ingress) => {
                self.knative.build_status(ingress, &findings, options, now)
            }
            _ => None,
        };
        let outcome = outcome.map(Arc::new);
        Some(Report {
            object,
            findings,
            outcome,
        })
    }
}

fn referring_ingresses<'h>(
    hosts: &'h Hosts,
    route: &ObjectKey,
) -> impl Iterator<Item = &'h ObjectKey> + use<'h> {
    let users = hosts.users(route).map(|plan| &plan.key);
    users.filter(|key| key.kind == Kind::Ingress)
}

fn as_ingress(object: Option<&Object>) -> Option<&Ingress> {
    match object? {
        Object::Ingress(ingress) => Some(ingress),
        _ => None,
    }
}
