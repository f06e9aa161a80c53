//! The findings and the status of each kind.

use std::net::IpAddr;
use std::sync::Arc;

use super::addresses::GatewayAddresses;
use super::attach::{PARENT_KINDS, class_owner_of, gateway_of};
use super::conditions::{
    ConditionUpdate, ConditionWriter, failed, false_because, true_because, unless,
};
use super::features::FEATURES;
use super::layout::{Layout, ListenerGroup};
use super::listener::Listener;
use super::resolver::{ClassOwner, Context, Resolver};
use super::route::RouteErrors;
use super::{CONTROLLER, Gateways, backend_tls, catalog};
use crate::api::desired::Outcome;
use crate::api::gateway::status::{self, Address, Entry, Feature, Parent, RouteKind, Status};
use crate::api::gateway::{
    BackendTlsPolicy, Class, GROUP, Gateway, Namespaces, Reference, Resource, Route, SERVED, Spec,
};
use crate::api::{ConditionResult, ConditionStatus, Finding, Kind, Object, ObjectKey, Quoted};
use crate::model::Name;
use crate::translate::Report;

const MAX_PARENTS: usize = 32;
const MAX_ANCESTORS: usize = 16;
const MAX_ADDRESSES: usize = 16;

/// Builds one object's report.
struct StatusBuilder<'a> {
    all: &'a Gateways,
    context: &'a Context<'a>,
    key: &'a ObjectKey,
    writer: ConditionWriter,
    status: Status,
    findings: Vec<Finding>,
    /// A Secret is being fetched, so the status would be wrong for a moment.
    is_pending: bool,
}

impl Gateways {
    pub(super) fn report(&self, key: &ObjectKey, context: &Context<'_>) -> Option<Report> {
        let resource = self.catalog.get(key)?;
        let before = self.statuses_of_files.get(key).unwrap_or(&resource.status);
        let mut builder = StatusBuilder {
            all: self,
            context,
            key,
            writer: ConditionWriter {
                generation: resource.generation,
                now: context.now,
            },
            status: Status::from_json(before),
            findings: Vec::new(),
            is_pending: false,
        };
        let is_ours = match &resource.spec {
            Spec::Class(class) => builder.class(class),
            Spec::Gateway(gateway) => builder.gateway(gateway),
            Spec::ListenerSet(_) => builder.listener_set(resource),
            Spec::Route(route) => builder.route(route),
            Spec::BackendTlsPolicy(policy) => builder.policy(resource, policy),
            Spec::ReferenceGrant(_) => None,
        };
        let (status, mut findings) = (builder.status.to_json(), builder.findings);
        // An object that Gunwale no longer serves may still have entries to remove.
        let has_status = is_ours.is_some() || (context.is_cluster() && status != *before);
        if !has_status
            && (context.is_cluster() || findings.len() + resource.meta.problems.len() == 0)
        {
            return None;
        }
        findings.extend(resource.meta.problems.iter().cloned());
        findings.sort_by(|a, b| (b.severity, a.line, a).cmp(&(a.severity, b.line, b)));
        findings.dedup();
        let outcome = (has_status && !builder.is_pending)
            .then(|| Outcome::from_json(status, &resource.status));
        Some(Report {
            object: Object::Gateway(resource.clone()),
            findings,
            outcome: outcome.map(Arc::new),
        })
    }
}

/// Each kind's method returns `None` for an object that this install does not serve.
impl StatusBuilder<'_> {
    fn set_conditions(&mut self, updates: impl IntoIterator<Item = ConditionUpdate>) {
        self.status.conditions = self.writer.conditions(&self.status.conditions, updates);
    }

    fn class(&mut self, class: &Class) -> Option<()> {
        (self.context.class_owner(&self.key.name) == ClassOwner::Us).then_some(())?;
        let error = class.has_parameters.then(|| {
            Finding::error("InvalidParameters", "Gunwale takes no parameters")
                .fix("remove it")
                .at("spec.parametersRef", 0)
        });
        self.set_conditions([unless("Accepted", error.as_ref())]);
        self.findings.extend(error);
        self.status.supported_features = FEATURES
            .iter()
            .map(|&name| Feature { name: name.into() })
            .collect();
        Some(())
    }

    fn gateway(&mut self, gateway: &Gateway) -> Option<()> {
        let layout = self.all.layouts.get(self.key)?;
        let gateway_addresses = self.all.address_manager.get(self.key)?;
        let group = layout.groups.get(self.key)?;
        let refused = self.listeners(group, layout, gateway_addresses);
        let accepted = match &layout.refusal {
            Some(refusal) => failed(refusal),
            None => acceptance(&refused, group),
        };
        let programmed = match &gateway_addresses.error {
            _ if accepted.status == ConditionStatus::False => {
                false_because("Invalid", "it is not accepted")
            }
            Some(error) => failed(error),
            None if gateway_addresses.awaits_address => false_because(
                "AddressNotAssigned",
                "waiting for its Service to get an address",
            ),
            None if gateway_addresses.closed.values().any(Option::is_none) => {
                false_because("Pending", "waiting for its Service")
            }
            None => true_because("Programmed", ""),
        };
        let unresolved = group
            .listeners
            .iter()
            .find_map(|listener| listener.unresolved.first());
        let resolved = match (&layout.unresolved, unresolved) {
            (None, Some(error)) => (
                "ResolvedRefs",
                Some(false_because("ListenersNotResolved", error)),
            ),
            (own, _) => unless("ResolvedRefs", own.as_ref()),
        };
        let mut validations = (gateway.validation_by_port.iter().map(|(_, one)| one))
            .chain([&gateway.validation])
            .flatten();
        let is_insecure = validations.any(|validation| validation.allows_insecure_fallback);
        let insecure = true_because(
            "ConfigurationChanged",
            "clients without a valid certificate are let in",
        );
        self.set_conditions([
            ("Accepted", Some(accepted)),
            ("Programmed", Some(programmed)),
            resolved,
            (
                "InsecureFrontendValidationMode",
                is_insecure.then_some(insecure),
            ),
        ]);
        let address = |value: &Name| Address {
            kind: if value.parse::<IpAddr>().is_ok() {
                "IPAddress"
            } else {
                "Hostname"
            }
            .into(),
            value: value.clone(),
        };
        self.status.addresses = gateway_addresses
            .addresses
            .iter()
            .take(MAX_ADDRESSES)
            .map(address)
            .collect();
        let sets = layout.groups.iter().filter(|(key, set)| {
            *key != self.key && set.listeners.iter().any(|one| one.attach_point.is_served)
        });
        // Older CRDs have no such field, and no way to allow sets.
        self.status.attached_listener_sets =
            (gateway.allowed_listeners != Namespaces::None).then(|| sets.count() as u32);
        for error in [
            &layout.refusal,
            &layout.unresolved,
            &gateway_addresses.error,
        ] {
            self.findings.extend(error.clone());
        }
        self.findings.extend_from_slice(&gateway_addresses.findings);
        Some(())
    }

    fn listener_set(&mut self, resource: &Resource) -> Option<()> {
        let parent = catalog::applies_to(resource).pop()?;
        let layout = self.all.layouts.get(&parent)?;
        let gateway_addresses = self.all.address_manager.get(&parent)?;
        let group = layout.groups.get(self.key)?;
        let refused = self.listeners(group, layout, gateway_addresses);
        let attach_points = group.listeners.iter().map(|one| &one.attach_point);
        let served = Vec::from_iter(attach_points.filter(|one| one.is_served));
        let accepted = match &group.refusal {
            Some(refusal) => failed(refusal),
            None if served.is_empty() => {
                false_because("ListenersNotValid", "no listener can be served")
            }
            None => acceptance(&refused, group),
        };
        let is_pending =
            (served.iter()).any(|one| gateway_addresses.closed.get(&one.port) == Some(&None));
        let programmed = match accepted.status {
            ConditionStatus::True if is_pending => {
                false_because("Pending", "waiting for its Gateway's Service")
            }
            ConditionStatus::True => true_because("Programmed", ""),
            _ => accepted.clone(),
        };
        self.set_conditions([
            ("Accepted", Some(accepted)),
            ("Programmed", Some(programmed)),
        ]);
        self.findings.extend(group.refusal.clone());
        Some(())
    }

    /// Returns the reason for each listener that is not accepted.
    fn listeners(
        &mut self,
        group: &ListenerGroup,
        layout: &Layout,
        gateway_addresses: &GatewayAddresses,
    ) -> Vec<Finding> {
        let (before, mut refused) = (std::mem::take(&mut self.status.listeners), Vec::new());
        for listener in &group.listeners {
            let Listener { attach_point, .. } = listener;
            let closed = gateway_addresses.closed.get(&attach_point.port);
            let unavailable = |cause: &String| {
                Finding::error("PortUnavailable", cause)
                    .fix("use another port or address")
                    .at(&listener.field, listener.line)
            };
            let refusal = listener
                .refusal
                .clone()
                .or(closed.and_then(Option::as_ref).map(unavailable));
            let old = before.iter().find(|old| old.name == attach_point.name);
            let kind = |kind: &Kind| RouteKind {
                group: GROUP.into(),
                kind: kind.name().into(),
            };
            self.status.listeners.push(status::Listener {
                name: attach_point.name.clone(),
                supported_kinds: attach_point.kinds.iter().map(kind).collect(),
                attached_routes: self
                    .all
                    .attached
                    .count(&(self.key.clone(), attach_point.name.clone())),
                conditions: self.writer.conditions(
                    old.map_or(&[], |old| &old.conditions),
                    listener_conditions(listener, refusal.as_ref(), closed.is_some()),
                ),
            });
            self.findings
                .extend(listener.unresolved.iter().chain(&refusal).cloned());
            refused.extend(refusal);
        }
        self.findings.extend_from_slice(&group.findings);
        self.is_pending = layout.is_pending;
        refused
    }

    fn route(&mut self, route: &Route) -> Option<()> {
        let plan = self.all.plans.get(self.key)?;
        let none = RouteErrors::default();
        let problem = plan.problem.as_deref().unwrap_or(&none);
        let mut ours = Vec::<(Entry, _)>::new();
        for parent in &plan.parents {
            let refusal = plan
                .refusal()
                .or(parent.attached.as_ref().err().map(Box::as_ref));
            let dropped = problem.dropped.as_ref().filter(|_| refusal.is_none());
            let dropped = dropped
                .map(|error| true_because("UnsupportedValue", format!("Dropped Rule: {error}")));
            let (field, line) = (
                format!("spec.parentRefs[{}]", parent.index),
                route.parents[parent.index].line,
            );
            let closed = (parent.attached.as_ref().ok())
                .and_then(|(owner, names)| self.closed_listeners(owner, names))
                .map(|finding| finding.at(field, line));
            let updates = vec![
                unless("Accepted", refusal),
                unless("ResolvedRefs", problem.unresolved.as_ref()),
                ("PartiallyInvalid", dropped),
                (SERVED, closed.as_ref().map(failed)),
            ];
            let entry = Entry {
                parent_ref: Some(as_parent(&route.parents[parent.index])),
                ..our_entry()
            };
            if ours.iter().all(|(other, _)| *other != entry) {
                ours.push((entry, updates));
            }
            self.findings
                .extend(refusal.cloned().into_iter().chain(closed));
        }
        self.findings.extend_from_slice(&problem.findings);
        self.is_pending = plan.is_pending;
        let is_ours = !ours.is_empty();
        if is_ours || self.status.parents.is_some() {
            let is_other_install = |parent: &Parent| {
                route.parents.iter().any(|one| as_parent(one) == *parent)
                    && self.is_other_install(parent)
            };
            let before = self.status.parents.as_deref().unwrap_or_default();
            self.status.parents =
                Some(
                    self.writer
                        .entries(CONTROLLER, before, ours, is_other_install, MAX_PARENTS),
                );
        }
        is_ours.then_some(())
    }

    /// The specification counts a route as accepted even if its listeners are not served. The route's
    /// owner may be unable to read the Gateway, so the route itself must say so.
    fn closed_listeners(&self, owner: &ObjectKey, names: &[Name]) -> Option<Finding> {
        let layout = self
            .all
            .layouts
            .get(&gateway_of(owner, &self.all.catalog)?)?;
        let all = layout.groups.get(owner)?.listeners.iter();
        let attached = (all.map(|one| &one.attach_point)).filter(|one| names.contains(&one.name));
        let (served, closed): (Vec<_>, Vec<_>) = attached.partition(|one| one.is_served);
        let name = Quoted(&closed.first()?.name);
        let finding = match served.is_empty() {
            true => Finding::error(
                "ParentNotServed",
                format!(
                    "{owner} serves none of this route's listeners, so the route gets no requests there"
                ),
            ),
            false => Finding::warning(
                "ListenerNotServed",
                format!(
                    "{owner} does not serve its listener {name}, so the route gets no requests there"
                ),
            ),
        };
        Some(finding.fix(format!("correct the problems of {owner}")))
    }

    fn policy(&mut self, resource: &Resource, spec: &BackendTlsPolicy) -> Option<()> {
        let start = (self.key.clone(), ObjectKey::new(Kind::Gateway, "", ""));
        let pairs = self.all.ancestors.keys(start..);
        let gateways: Vec<_> = pairs
            .take_while(|(policy, _)| policy == self.key)
            .map(|(_, gateway)| gateway)
            .collect();
        let mut resolver = Resolver::new(self.context);
        let parsed = backend_tls::read(&resource.meta, spec, &mut resolver);
        let errors = backend_tls::target_errors(self.key, spec, self.context);
        let refusal = (errors
            .first()
            .filter(|_| errors.len() == spec.targets.len()))
        .or(parsed.tls.as_ref().err());
        let updates = [
            unless("Accepted", refusal),
            unless("ResolvedRefs", parsed.unresolved.first()),
        ];
        let entry = |gateway: &&ObjectKey| {
            let parent = Parent {
                group: GROUP.into(),
                kind: gateway.kind.name().into(),
                namespace: Some(gateway.namespace.clone()),
                name: gateway.name.clone(),
                section_name: None,
                port: None,
            };
            let entry = Entry {
                ancestor_ref: Some(parent),
                ..our_entry()
            };
            (entry, updates.to_vec())
        };
        let is_ours = !gateways.is_empty();
        if is_ours || self.status.ancestors.is_some() {
            let before = self.status.ancestors.as_deref().unwrap_or_default();
            let ours = gateways.iter().map(entry).collect();
            let is_other_install = |parent: &Parent| self.is_other_install(parent);
            self.status.ancestors = Some(self.writer.entries(
                CONTROLLER,
                before,
                ours,
                is_other_install,
                MAX_ANCESTORS,
            ));
        }
        // Nothing is fetched or tracked for a policy that no route leads to.
        if is_ours {
            self.is_pending = resolver.is_pending;
            let findings = [errors, parsed.unresolved, resolver.diagnostics.findings];
            self.findings.extend(findings.concat());
            self.findings.extend(parsed.tls.err());
        }
        is_ours.then_some(())
    }

    /// Installs share a controller name, and each sees only its own namespaces.
    fn is_other_install(&self, parent: &Parent) -> bool {
        let kind = PARENT_KINDS
            .into_iter()
            .find(|kind| *kind.name() == *parent.kind);
        let namespace = parent.namespace.as_ref().unwrap_or(&self.key.namespace);
        let key = kind.map(|kind| ObjectKey::new(kind, namespace.clone(), parent.name.clone()));
        let class_owner = key.and_then(|key| class_owner_of(&key, self.context));
        class_owner == Some(ClassOwner::AnotherInstall)
            || !self.context.options.routing.watches(namespace)
    }
}

fn acceptance(refused: &[Finding], group: &ListenerGroup) -> ConditionResult {
    match refused.first() {
        None => true_because("Accepted", ""),
        Some(first) if refused.len() < group.listeners.len() => {
            true_because("ListenersNotValid", first)
        }
        Some(first) => false_because("ListenersNotValid", first),
    }
}

fn listener_conditions(
    listener: &Listener,
    refusal: Option<&Finding>,
    is_closed: bool,
) -> [ConditionUpdate; 5] {
    let conflict = refusal.filter(|_| listener.is_conflicted);
    let is_served = listener.attach_point.is_served;
    let programmed = match refusal.or(listener.unresolved.first().filter(|_| !is_served)) {
        Some(error) => false_because(conflict.map_or("Invalid", |error| error.reason), error),
        None if !is_served => false_because("Invalid", "the Gateway is not accepted"),
        None if is_closed => false_because("Pending", "waiting for the Gateway's Service"),
        None => true_because("Programmed", ""),
    };
    let conflicted = conflict.map_or(false_because("NoConflicts", ""), |error| {
        true_because(error.reason, error)
    });
    let overlap = true_because(
        "OverlappingHostnames",
        "a request on a connection to another listener gets 421",
    );
    [
        unless("Accepted", refusal),
        ("Programmed", Some(programmed)),
        unless("ResolvedRefs", listener.unresolved.first()),
        ("Conflicted", Some(conflicted)),
        ("OverlappingTLSConfig", listener.overlaps.then_some(overlap)),
    ]
}

fn our_entry() -> Entry {
    Entry {
        parent_ref: None,
        ancestor_ref: None,
        controller_name: CONTROLLER.into(),
        conditions: Vec::new(),
    }
}

fn as_parent(reference: &Reference) -> Parent {
    Parent {
        group: (reference.kind.as_ref())
            .map_or(GROUP, |kind| kind.group())
            .into(),
        kind: reference.kind_name().into(),
        namespace: reference.namespace.clone(),
        name: reference.name.clone(),
        section_name: reference.section.clone(),
        port: reference.port,
    }
}
