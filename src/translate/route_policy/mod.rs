//! RoutePolicy. Each policy is compiled once, before any route is planned. The other APIs find the
//! results in [`Policies`], and add them to their rules.

mod authentication;
mod authorization;
mod compiler;
mod external_auth;
mod inbound;
mod jwt;
mod oidc;
mod provider_url;
mod providers;
mod rate_limits;
mod selection;
mod service_target;
mod settings;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Translation;
use super::core::dependencies::Dependencies;
use super::core::index::Index;
use super::core::inputs::Cache;
use super::gateway::Gateways;
use super::policy::compiled::{CompiledPolicy, Policies, Target};
use crate::api::{Finding, Kind, ObjectKey, RoutePolicy};
use crate::catch_panic::catch_panic;
pub(super) use selection::Selection;
pub(super) use service_target::state_of as state_of_service;
pub(super) use status::check_permitted;

#[derive(Default)]
pub(super) struct RoutePolicies {
    pub(super) compiled: Policies,
    pub(super) providers: providers::Providers,
    entries: BTreeMap<ObjectKey, Entry>,
    dependencies: Dependencies<ObjectKey>,
    /// The policies that name each object as a target, whether or not they may.
    by_target: Index<ObjectKey, ObjectKey>,
    to_compile: BTreeSet<ObjectKey>,
    to_report: BTreeSet<ObjectKey>,
    had_open_gateways: bool,
    /// What the last version of each deleted policy used.
    released: Vec<(ObjectKey, Vec<ObjectKey>)>,
}

struct Entry {
    policy: Arc<RoutePolicy>,
    uses: Vec<ObjectKey>,
    findings: Vec<Finding>,
    /// A Secret is being fetched.
    is_pending: bool,
    /// The targets that this install has written a status for.
    reported: BTreeSet<ObjectKey>,
}

impl RoutePolicies {
    pub(super) fn set(&mut self, key: ObjectKey, new: Option<Arc<RoutePolicy>>) {
        let old = self.entries.remove(&key);
        for target in old.iter().flat_map(|old| &old.policy.spec.target_refs) {
            self.by_target.remove(target.key(&key), key.clone());
        }
        for target in new.iter().flat_map(|new| &new.spec.target_refs) {
            self.by_target.insert(target.key(&key), key.clone());
        }
        // Every status that Gunwale writes comes back as an edit.
        let is_same = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| {
            (&old.policy.spec, &old.policy.meta.problems) == (&new.spec, &new.meta.problems)
        });
        if !is_same {
            self.to_compile.insert(key.clone());
        }
        self.to_report.insert(key.clone());
        let entry = match (old, new) {
            (Some(old), Some(policy)) => Entry { policy, ..old },
            (None, Some(policy)) => Entry {
                policy,
                uses: Vec::new(),
                findings: Vec::new(),
                is_pending: false,
                reported: BTreeSet::new(),
            },
            (old, None) => return self.released.extend(old.map(|old| (key, old.uses))),
        };
        self.entries.insert(key, entry);
    }

    /// Records the edit of an object that a policy may target or refer to.
    pub(super) fn note_edit(&mut self, key: &ObjectKey) {
        match key.kind {
            _ if self.entries.is_empty() => {}
            // These decide which other objects this install serves.
            Kind::IngressClass | Kind::GatewayClass | Kind::Gateway | Kind::ListenerSet => {
                self.to_report.extend(self.entries.keys().cloned())
            }
            _ => self.to_report.extend(self.by_target.get(key).cloned()),
        }
    }

    /// Compiles the policies that were `set`, or that use a `changed` object. `changed` gains the
    /// policies whose effect has changed. Returns their targets.
    pub(super) fn compile(
        &mut self,
        changed: &mut BTreeSet<ObjectKey>,
        gateways: &Gateways,
        cache: &mut Cache,
    ) -> BTreeSet<ObjectKey> {
        for (key, uses) in self.released.drain(..) {
            self.dependencies.remove(&key, &uses, &mut cache.secrets);
            self.providers.forget(&key);
        }
        let mut stale = std::mem::take(&mut self.to_compile);
        let causes = changed.iter().chain(gateways.edited());
        stale.extend(causes.flat_map(|key| self.dependencies.users(key)).cloned());
        let mut targets = BTreeSet::new();
        for key in stale {
            let compiled = self.compile_one(&key, gateways, cache);
            // An Ingress gets its policies after the merge, so its plan does not hold their ports.
            let (old, new) = (self.compiled.get(&key), compiled.iter().map(|(new, _)| new));
            (new.flat_map(|new| new.ports())).for_each(|port| cache.services.hold(port));
            (old.iter().flat_map(|old| old.ports())).for_each(|port| cache.services.release(port));
            if let Some(affected) = self.compiled.set(&key, compiled) {
                targets.extend(affected);
                changed.insert(key.clone());
            }
            self.to_report.insert(key);
        }
        (self.to_report).extend(self.providers.update(&mut cache.services));
        targets
    }

    fn compile_one(
        &mut self,
        key: &ObjectKey,
        gateways: &Gateways,
        cache: &mut Cache,
    ) -> Option<(Arc<CompiledPolicy>, BTreeSet<Target>)> {
        let entry = self.entries.get_mut(key)?;
        let (policy, inputs) = (&entry.policy, cache.inputs());
        let output = catch_panic("translating", key, || {
            compiler::compile(policy, inputs, gateways)
        });
        let output = output.unwrap_or_else(|| compiler::Output::after_panic(key));
        if inputs.services.system.has_queries() {
            self.to_compile.insert(key.clone());
        }
        let targets = (policy.spec.target_refs.iter())
            .filter(|target| check_permitted(key, target, inputs.options).is_ok())
            .map(|target| (target.key(key), target.section_name.clone()));
        let targets = targets.collect();

        let is_enforceable = output.policy.content.is_some();
        (self.providers).set(
            key,
            policy.meta.created_or_max(),
            output.providers,
            is_enforceable,
        );
        let uses = Vec::from_iter(output.diagnostics.uses);
        self.dependencies
            .remove(key, &entry.uses, &mut cache.secrets);
        self.dependencies.add(key, &uses, &mut cache.secrets);
        (entry.uses, entry.findings) = (uses, output.diagnostics.findings);
        entry.is_pending = output.is_pending;
        // While a newly named Secret is fetched, the policy is enforced as before.
        let previous = self.compiled.get(key).filter(|_| output.is_pending);
        Some((previous.cloned().unwrap_or(output.policy.into()), targets))
    }

    /// Call this after the routes are planned. `state_of` describes a target or one of its sections.
    pub(super) fn report(
        &mut self,
        state_of: &status::TargetLookup<'_>,
        gateways: &Gateways,
        cache: &Cache,
        output: &mut Translation,
    ) {
        let has_open_gateways =
            gateways.has_own_class(cache) && self.compiled.classes(Kind::GatewayClass).is_empty();
        if std::mem::replace(&mut self.had_open_gateways, has_open_gateways) != has_open_gateways {
            self.to_report.extend(self.entries.keys().cloned());
        }
        for key in std::mem::take(&mut self.to_report) {
            let entry = self.entries.get_mut(&key);
            let report = entry.and_then(|entry| {
                catch_panic("describing", &key, || {
                    status::report(
                        entry,
                        &self.providers,
                        has_open_gateways,
                        state_of,
                        cache.inputs(),
                    )
                })
            });
            output.reports.insert(key, report);
        }
    }
}
