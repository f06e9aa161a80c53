//! Gateway API. A Gateway and its ListenerSets become a `layout` of listeners, with one table for
//! each port. A `route` becomes a plan of rules for hosts in those tables, and `virtual_hosts`
//! merges plans.

mod addresses;
mod attach;
mod backend_tls;
mod catalog;
pub(super) mod conditions;
mod external_auth;
mod features;
mod gateway_services;
mod layout;
mod listener;
mod mesh;
mod resolver;
mod route;
mod status;
mod virtual_hosts;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::core::dependencies::Dependencies;
use super::core::diagnostics::Diagnostics;
use super::core::inputs::{Cache, Inputs};
use super::core::ref_counts::RefCounts;
use super::core::secrets::Secrets;
use super::policy::compiled::TargetState;
use super::{GatewayOptions, Translation};
use crate::api::gateway::{CONTROLLER, ExternalAuth, Resource, Spec};
use crate::api::{Finding, Kind, Labelled, ObjectKey};
use crate::catch_panic::catch_panic;
use crate::model::{Change, ExtAuthz, Listener, Name};
use addresses::AddressManager;
use catalog::Catalog;
use external_auth::Caller;
use layout::Layout;
use mesh::MeshRoutes;
pub(super) use mesh::PortRules;
use resolver::{ClassOwner, Context, Resolver};
use route::Plan;
pub(super) use route::{Mandatory, cors, header_edits, line_of_rule};
use virtual_hosts::VirtualHosts;

#[derive(Default)]
pub(super) struct Gateways {
    catalog: Catalog,
    layouts: BTreeMap<ObjectKey, Layout>,
    pub(super) address_manager: AddressManager,
    plans: BTreeMap<ObjectKey, Arc<Plan>>,
    virtual_hosts: VirtualHosts,
    /// It is empty unless this is a sidecar.
    pub(super) mesh: MeshRoutes,
    dependencies: Dependencies<ObjectKey>,
    /// Includes other controllers' Gateways, because their class may become Gunwale's.
    uses_of_gateways: BTreeMap<ObjectKey, Vec<ObjectKey>>,
    /// How many routes each listener has, by its owner and name.
    attached: RefCounts<(ObjectKey, Name)>,
    /// How many routes of a Gateway each policy applies to, by policy and Gateway.
    ancestors: RefCounts<(ObjectKey, ObjectKey)>,
    /// The statuses that a cluster would have stored for objects from files.
    statuses_of_files: BTreeMap<ObjectKey, Name>,
    edited: BTreeSet<ObjectKey>,
    /// The objects that `lay_out` has left for `translate`.
    to_plan: BTreeSet<ObjectKey>,
    to_report: BTreeSet<ObjectKey>,
}

impl Gateways {
    pub(super) fn own_listeners(&self, gateway_options: &GatewayOptions) -> Vec<Listener> {
        self.layouts
            .values()
            .flat_map(|layout| addresses::own_listeners(layout, gateway_options))
            .collect()
    }

    pub(super) fn set(&mut self, key: ObjectKey, new: Option<Arc<Resource>>) {
        let old = self.catalog.set(&key, new.clone());
        let both = old.as_ref().zip(new.as_ref());
        // Every status that Gunwale writes comes back as an edit.
        if !both.is_some_and(|(old, new)| old.is_equivalent(new)) {
            for resource in old.iter().chain(&new) {
                self.edited.extend(catalog::applies_to(resource));
            }
            self.edited.insert(key.clone());
        }
        if key.kind == Kind::Gateway
            && !both.is_some_and(|(old, new)| has_same_foreign_controls(old, new))
        {
            self.edited.extend(self.dependencies.users(&key).cloned());
        }
        self.to_report.insert(key);
    }

    pub(super) fn set_namespace(&mut self, key: ObjectKey, namespace: Option<Arc<Labelled>>) {
        if self.catalog.set_namespace(&key.name, namespace) {
            self.edited.insert(key);
        }
    }

    /// Marks the routes under a policy's target. Policies are few, so routes keep no index of them.
    pub(super) fn policy_target_changed(&mut self, target: &ObjectKey) {
        let keys: Vec<_> = match target.kind {
            Kind::GatewayClass => self.catalog.keys_of(Kind::Gateway, "").cloned().collect(),
            kind if target.name.is_empty() => self
                .catalog
                .keys_of(kind, &target.namespace)
                .cloned()
                .collect(),
            _ => vec![target.clone()],
        };
        for key in keys {
            // A listener with filters has a rule of its own, which is in its Gateway's plan.
            let gateway = attach::gateway_of(&key, &self.catalog);
            (self.edited).extend(gateway.filter(|gateway| self.plans.contains_key(gateway)));
            match key.kind {
                Kind::Gateway | Kind::ListenerSet | Kind::Service => {
                    self.edited.extend(self.dependencies.users(&key).cloned())
                }
                _ => drop(self.edited.insert(key)),
            }
        }
    }

    /// The objects that were edited since the last translation, and the objects that they apply to.
    pub(super) fn edited(&self) -> &BTreeSet<ObjectKey> {
        &self.edited
    }

    /// Whether a tenant could have a Gateway that this install serves.
    pub(super) fn has_own_class(&self, cache: &Cache) -> bool {
        let is_ours = |class| self.state_of(class, None, cache) == TargetState::Served;
        !self.layouts.is_empty() || self.catalog.keys_of(Kind::GatewayClass, "").any(is_ours)
    }

    /// Translates the auth server of an object of another API. Also returns whether a Secret is being
    /// fetched.
    pub(super) fn external_auth(
        &self,
        key: &ObjectKey,
        spec: &ExternalAuth,
        field: &str,
        inputs: Inputs<'_>,
    ) -> (Option<ExtAuthz>, Diagnostics, bool) {
        // References do not depend on the options, and Gateway API may be switched off.
        let context = Context {
            inputs,
            gateway_options: &GatewayOptions::default(),
            catalog: &self.catalog,
        };
        let caller = Caller {
            key,
            field,
            client_certificate: None,
            tls_policies: &mut BTreeSet::new(),
        };
        let mut resolver = Resolver::new(&context);
        let call = external_auth::translate(spec, caller, &mut resolver).unwrap_or_else(|error| {
            let reads_no_grants = inputs.is_cluster() && inputs.options.routing.gateways.is_none();
            resolver.report(match error.reason {
                "RefNotPermitted" if reads_no_grants => error.fix(
                    "name a Service in this namespace, or switch Gateway API on and add a ReferenceGrant",
                ),
                _ => error,
            });
            None
        });
        (call, resolver.diagnostics, resolver.is_pending)
    }

    /// Describes a policy's target, or the target's listener or rule.
    pub(super) fn state_of(
        &self,
        target: &ObjectKey,
        section: Option<&Name>,
        cache: &Cache,
    ) -> TargetState {
        if cache.options.routing.gateways.is_none() {
            return TargetState::NotServed;
        }
        let context = Context::new(cache, &self.catalog);
        if target.kind == Kind::GatewayClass {
            // In files, a class need not exist. Its name is a typo if only other names are in use.
            let defined = self
                .catalog
                .keys_of(Kind::GatewayClass, "")
                .map(|key| &key.name);
            let gateways = self.catalog.keys_of(Kind::Gateway, "");
            let used = gateways.filter_map(|key| self.catalog.get(key)?.class());
            let mut names = defined.chain(used).peekable();
            let is_typo = names.peek().is_some() && names.all(|name| *name != target.name);
            return match context.class_owner(&target.name) {
                ClassOwner::Us if is_typo => TargetState::Missing,
                ClassOwner::Us => TargetState::Served,
                ClassOwner::Nobody => TargetState::Missing,
                _ => TargetState::NotServed,
            };
        }
        let Some(resource) = self.catalog.get(target) else {
            return TargetState::Missing;
        };
        let is_another_class = |parent: &ObjectKey| {
            attach::class_owner_of(parent, &context).is_some_and(|owner| owner != ClassOwner::Us)
        };
        let (is_served, sections): (_, Vec<_>) = match &resource.spec {
            Spec::Route(route) => {
                let parents = route.parents.iter();
                let mut parents = parents.map(|one| one.key(target, &attach::PARENT_KINDS));
                let is_served = route.parents.is_empty()
                    || parents.any(|parent| parent.is_some_and(|key| !is_another_class(&key)));
                (
                    is_served,
                    route.rules.iter().flat_map(|rule| &rule.name).collect(),
                )
            }
            Spec::Gateway(gateway) => (
                !is_another_class(target),
                gateway.listeners.iter().map(|one| &one.name).collect(),
            ),
            Spec::ListenerSet(set) => (
                !is_another_class(target),
                set.listeners.iter().map(|one| &one.name).collect(),
            ),
            _ => return TargetState::Missing,
        };
        match section {
            _ if !is_served => TargetState::NotServed,
            Some(name) if !sections.contains(&name) => TargetState::SectionMissing,
            _ => TargetState::Served,
        }
    }

    /// Finds the objects that were `set`, or that use a `changed` Service, Secret or ConfigMap. Lays
    /// out the Gateways among them, and measures the routes.
    pub(super) fn lay_out(
        &mut self,
        changed: &BTreeSet<ObjectKey>,
        cache: &mut Cache,
    ) -> Vec<Change> {
        if cache.options.routing.gateways.is_none() {
            (self.edited, self.to_report) = Default::default();
            return Vec::new();
        }
        let mut stale = std::mem::take(&mut self.edited);
        // A Gateway's routes are planned again only if its listeners turn out to differ.
        let causes = changed
            .iter()
            .chain(&stale)
            .filter(|key| key.kind != Kind::Gateway);
        let users: Vec<_> = causes
            .flat_map(|key| self.dependencies.users(key))
            .cloned()
            .collect();
        stale.extend(users);

        let mut changes = Vec::new();
        let gateways = stale.iter().filter(|key| key.kind == Kind::Gateway);
        for key in &Vec::from_iter(gateways.cloned()) {
            let context = Context::new(cache, &self.catalog);
            let layout = catch_panic("translating", key, || {
                layout::lay_out(key, self.layouts.get(key), &context)
            });
            let (layout, uses) = layout.unwrap_or_else(|| layout::refuse(key, &context));
            if self.set_layout(key, layout, uses, &mut cache.secrets, &mut changes) {
                stale.extend(self.dependencies.users(key).cloned());
            }
        }
        for key in stale.iter().filter(|key| key.kind.is_of_gateway_api()) {
            let usage = self.catalog.get(key).and_then(|resource| {
                let Spec::Route(route) = &resource.spec else {
                    return None;
                };
                // The size depends on the listeners, which a hidden parent's stand-in only guesses.
                let hidden = &cache.options.routing.hidden;
                let mut parents =
                    (route.parents.iter()).filter_map(|one| one.key(key, &attach::PARENT_KINDS));
                if parents.any(|parent| hidden.contains(parent.kind, &parent.namespace)) {
                    return None;
                }
                let context = Context::new(cache, &self.catalog);
                let measure = || route::measure(key, route, &self.layouts, &context);
                Some((&resource.meta, catch_panic("measuring", key, measure)??))
            });
            cache.ledger.set(key, usage);
        }
        self.to_plan = stale;
        changes
    }

    pub(super) fn plan_all_again(&mut self) {
        self.to_plan.extend(self.plans.keys().cloned());
    }

    pub(super) fn plan_users_again(&mut self, used: &ObjectKey) {
        self.to_plan.extend(self.dependencies.users(used).cloned());
    }

    pub(super) fn has_users(&self, used: &ObjectKey) -> bool {
        self.dependencies.users(used).next().is_some()
    }

    /// Plans the routes that [`Self::lay_out`] has found.
    pub(super) fn translate(
        &mut self,
        mandatory: Mandatory<'_>,
        cache: &mut Cache,
        output: &mut Translation,
    ) -> Vec<Change> {
        if cache.options.routing.gateways.is_none() {
            return Vec::new();
        }
        let (mut stale, mut changes) = (std::mem::take(&mut self.to_plan), Vec::new());
        stale.extend(cache.ledger.settle(|key| key.kind.is_of_gateway_api()));
        for key in stale {
            let Some(resource) = self.catalog.get(&key) else {
                self.set_plan(&key, None, cache);
                continue;
            };
            if !matches!(resource.spec, Spec::Route(_) | Spec::Gateway(_)) {
                continue;
            }
            let (layouts, context) = (&self.layouts, Context::new(cache, &self.catalog));
            let (meta, previous) = (&resource.meta, self.plans.get(&key).map(Arc::as_ref));
            let plan = catch_panic("translating", &key, || match &resource.spec {
                Spec::Route(route) => Some(route::plan(
                    meta, route, layouts, previous, mandatory, &context,
                )),
                _ => route::plan_listeners(meta, layouts.get(&key)?, mandatory, &self.catalog),
            });
            let plan = plan.unwrap_or_else(|| Some(Plan::refusing(meta, previous)));
            match cache.services.system.has_queries() {
                true => drop(self.edited.insert(key)),
                false => self.set_plan(&key, plan, cache),
            }
        }
        if cache.services.system.has_queries() {
            return changes;
        }
        changes.extend(self.virtual_hosts.merge(&mut self.to_report));

        let context = Context::new(cache, &self.catalog);
        let updates = &mut output.gateway_services;
        let moved = self
            .address_manager
            .update(&self.layouts, &context, &mut changes, updates);
        for layout in moved.iter().filter_map(|key| self.layouts.get(key)) {
            self.to_report.extend(layout.owners().cloned());
        }
        for key in std::mem::take(&mut self.to_report) {
            let mut report =
                catch_panic("describing", &key, || self.report(&key, &context)).flatten();
            if let (Some(report), Some(plan)) = (&mut report, self.plans.get(&key))
                && self.virtual_hosts.has_failed(plan)
            {
                report.findings.insert(0, Finding::bug());
            }
            match report.as_ref().and_then(|report| report.outcome.as_ref()) {
                Some(outcome) if !context.is_cluster() => self
                    .statuses_of_files
                    .insert(key.clone(), outcome.status.clone()),
                _ => self.statuses_of_files.remove(&key),
            };
            output.reports.insert(key, report);
        }
        changes
    }

    /// Returns whether the Gateway's routes must be planned again.
    fn set_layout(
        &mut self,
        key: &ObjectKey,
        new: Option<Layout>,
        uses: BTreeSet<ObjectKey>,
        secrets: &mut Secrets,
        changes: &mut Vec<Change>,
    ) -> bool {
        let old = self.layouts.remove(key);
        let old_uses = self.uses_of_gateways.remove(key).unwrap_or_default();
        let uses = Vec::from_iter(uses);
        self.dependencies.remove(key, &old_uses, secrets);
        self.dependencies.add(key, &uses, secrets);
        self.uses_of_gateways
            .extend((!uses.is_empty()).then(|| (key.clone(), uses)));
        self.virtual_hosts
            .replace_listeners(old.as_ref(), new.as_ref());
        changes.extend(layout::sni_config_changes(old.as_ref(), new.as_ref()));
        self.to_report
            .extend(old.iter().chain(&new).flat_map(Layout::owners).cloned());
        self.to_report.insert(key.clone());
        self.address_manager.is_stale = true;
        let is_same = old
            .zip(new.as_ref())
            .is_some_and(|(old, new)| old.has_same_attach_points(new));
        self.layouts.extend(new.map(|layout| (key.clone(), layout)));
        !is_same
    }

    fn set_plan(&mut self, key: &ObjectKey, new: Option<Plan>, cache: &mut Cache) {
        let (services, secrets) = (&mut cache.services, &mut cache.secrets);
        let (old, new) = (self.plans.remove(key), new.map(Arc::new));
        let uses = [&old, &new].map(|plan| plan.as_ref().map_or(&[][..], |plan| &plan.uses));
        self.dependencies.remove(key, uses[0], secrets);
        self.dependencies.add(key, uses[1], secrets);
        let [old_listeners, new_listeners] =
            [&old, &new].map(|plan| plan.as_deref().map(Plan::listeners).unwrap_or_default());
        let recounted = recount(&mut self.attached, &old_listeners, &new_listeners);
        self.to_report
            .extend(recounted.into_iter().map(|(owner, _)| owner));
        // A policy's status also depends on its CAs, which are dependencies of its routes.
        let [old_policies, new_policies] = [&old, &new].map(|plan| {
            plan.iter()
                .flat_map(|plan| &plan.policies)
                .cloned()
                .collect::<BTreeSet<_>>()
        });
        self.to_report.extend(
            old_policies
                .union(&new_policies)
                .map(|(policy, _)| policy.clone()),
        );
        recount(&mut self.ancestors, &old_policies, &new_policies);
        if let Some(plan) = old {
            self.virtual_hosts.remove(&plan);
            self.mesh.remove(&plan);
            plan.ports().for_each(|port| services.release(port));
        }
        if let Some(plan) = new {
            self.virtual_hosts.insert(&plan);
            self.mesh.insert(&plan);
            plan.ports().for_each(|port| services.hold(port));
            self.plans.insert(key.clone(), plan);
            self.to_report.insert(key.clone());
        }
    }
}

/// Of all Gateway API's objects, a sidecar reads only these routes.
pub(super) fn has_service_parent(resource: &Resource) -> bool {
    let is_service = |parent| route::parent_service(&resource.meta.key, parent).is_some();
    matches!(&resource.spec, Spec::Route(route) if route.parents.iter().any(is_service))
}

/// Returns the keys whose count has changed.
fn recount<K: Ord + Clone>(
    ref_counts: &mut RefCounts<K>,
    old: &BTreeSet<K>,
    new: &BTreeSet<K>,
) -> Vec<K> {
    for key in old.difference(new) {
        ref_counts.remove(key);
    }
    for key in new.difference(old) {
        ref_counts.add(key);
    }
    old.symmetric_difference(new).cloned().collect()
}

/// Whether the same policies and annotations cover the routes of both Gateways.
fn has_same_foreign_controls(old: &Resource, new: &Resource) -> bool {
    (&old.labels, old.foreign_annotations(), old.class())
        == (&new.labels, new.foreign_annotations(), new.class())
}
