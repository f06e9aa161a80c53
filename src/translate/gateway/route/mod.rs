//! What one route asks for, before it is merged with the other routes of its hosts.

mod access;
mod backends;
mod budget;
mod builder;
mod filters;
mod foreign;
mod listener_filters;
mod matching;
mod mesh;
mod policies;
mod rules;
mod settings;
mod traffic_routes;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::attach::{self, Attachment, PARENT_KINDS};
use super::layout::Layout;
use super::listener::HostKey;
use super::resolver::{Context, MALFORMED, Resolver, as_error, unsupported};
use crate::api::gateway::{Filter, Route, UNSUPPORTED_VALUE};
use crate::api::{Finding, Meta, ObjectKey};
use crate::model::{HostPattern, Name, Rule, ServicePort, TlsMode};
use crate::translate::core::host_name::read_host;
use crate::translate::policy::stack::{PolicyList, Stage};
pub(super) use budget::measure;
pub(crate) use builder::Mandatory;
pub(super) use builder::RouteErrors;
use builder::{Builder, ListenerSettings, RankedRule};
pub(crate) use filters::{cors, header_edits};
pub(super) use listener_filters::plan_listeners;
pub(crate) use matching::line_of_rule;
use mesh::ServiceClaim;
pub(super) use mesh::parent_service;

/// Plans are equal by key alone, and ordered oldest first, then by namespace, name and kind.
pub(super) struct Plan {
    pub key: ObjectKey,
    created: Timestamp,
    /// The parents that this install serves.
    pub parents: Box<[Parent]>,
    /// Sorted by host key.
    pub claims: Box<[HostRules]>,
    /// Only a sidecar keeps these claims.
    pub service_claims: Box<[ServiceClaim]>,
    pub uses: Box<[ObjectKey]>,
    /// Each policy that applies to a backend, paired with each Gateway.
    pub policies: Box<[(ObjectKey, ObjectKey)]>,
    pub problem: Option<Box<RouteErrors>>,
    pub is_pending: bool,
    /// The RoutePolicies of each rule that has any.
    route_policies: Vec<PolicyList>,
    /// The ExternalAuth filters, each with the position of its rule.
    auth_filters: Box<[(usize, Filter)]>,
}

pub(super) struct Parent {
    /// The position in `parentRefs`.
    pub index: usize,
    /// The parent, and the names of the listeners that the route is attached to.
    pub attached: Result<(ObjectKey, Box<[Name]>), Box<Finding>>,
}

#[derive(Clone)]
pub(super) struct HostRules {
    pub host_key: HostKey,
    /// How many steps wider the route's own hostname is. This outranks all else.
    pub distance: u8,
    pub rules: Arc<[RankedRule]>,
}

pub(super) fn plan(
    meta: &Meta,
    route: &Route,
    layouts: &BTreeMap<ObjectKey, Layout>,
    previous: Option<&Plan>,
    mandatory: Mandatory<'_>,
    context: &Context<'_>,
) -> Plan {
    let mut builder = Builder::new(meta, route, mandatory, Resolver::new(context));
    let hostnames = hostnames(route, &mut builder);
    let (mut parents, service_claims) = attach_to_services(&mut builder);
    let (mut claims, mut gateways) = (Vec::new(), BTreeSet::new());
    let is_edge = context.options.routing.role.is_edge();
    let mut is_reported = !context.is_cluster() && route.parents.is_empty();
    // Other controllers' access control on its listeners, and whether some listener has none.
    let (mut foreign, mut has_open_listener) = (None, false);
    for (index, reference) in route.parents.iter().enumerate() {
        let locate =
            |finding: Finding| finding.at(format!("spec.parentRefs[{index}]"), reference.line);
        let Some(parent) = reference.key(&meta.key, &PARENT_KINDS).filter(|_| is_edge) else {
            let finding = mesh::missing_group(reference).filter(|_| !context.is_cluster());
            builder.resolver.report_all(finding.map(locate));
            continue;
        };
        let Some((gateway, layout)) = attach::find_gateway(&parent, layouts, &mut builder.resolver)
        else {
            if let Some(finding) = missing(&parent, context) {
                is_reported = true;
                builder.foreign_of_listener(&parent, &parent, reference.section.as_ref(), &locate);
                builder.resolver.report(locate(finding));
            }
            continue;
        };
        let resolver = &mut builder.resolver;
        let attached = attach::attach(&meta.key, &hostnames, &parent, reference, layout, resolver);
        for attachment in attached.iter().flatten() {
            let listener = Some(&attachment.attach_point.name);
            let error = builder.foreign_of_listener(&parent, gateway, listener, &locate);
            let (name, all) = (&attachment.attach_point.name, mandatory.route_policies);
            let stage = match attachment.attach_point.has_filters {
                true => Stage::RouteAfterListener,
                false => Stage::Route,
            };
            let policies =
                policies::of_listener(gateway, &parent, name, stage, all, context.catalog);
            claims.extend(claim(
                attachment,
                layout,
                policies,
                error.is_some(),
                &mut builder,
            ));
            has_open_listener |= error.is_none();
            foreign = foreign.or(error);
            gateways.insert(gateway);
        }
        let names = |all: Vec<Attachment<'_>>| {
            all.iter()
                .map(|one| one.attach_point.name.clone())
                .collect()
        };
        let attached = attached
            .map(|all| (parent, names(all)))
            .map_err(|finding| locate(finding).into());
        parents.push(Parent { index, attached });
    }
    if is_reported || !parents.is_empty() {
        builder.check();
    }
    match foreign {
        Some(error) if has_open_listener => builder.drop_partially(error),
        Some(error) => builder.refuse(error),
        None => {}
    }
    if route.parents.is_empty() && is_reported {
        let message = "is missing, so no Gateway serves this route";
        let finding = Finding::error("NoMatchingParent", message).fix("name a Gateway");
        builder.resolver.report(finding.at("spec.parentRefs", 0));
    }
    claims.sort_by(|a, b| (&a.host_key, a.distance).cmp(&(&b.host_key, b.distance)));
    claims.dedup_by(|a, b| a.host_key == b.host_key);
    if builder.is_over_budget {
        let rules = budget::refusals(&meta.key, route, claims.len());
        claims
            .iter_mut()
            .for_each(|claim| claim.rules = rules.clone());
    }
    let mut policies = Vec::new();
    for policy in &builder.policies {
        policies.extend(gateways.iter().map(|&one| (policy.clone(), one.clone())));
    }
    let route_policies = std::mem::take(&mut builder.applied_policies);
    let auth_filters = auth_filters(route);
    let (resolver, problem) = builder.finish();
    Plan {
        parents: parents.into(),
        // While a newly named CA is fetched, the route is served as before, unless that would serve
        // something that is now refused, or leave out a policy or an auth server.
        claims: match previous.filter(|previous| {
            resolver.is_pending
                && previous.route_policies == route_policies
                && previous.auth_filters == auth_filters
                && delegated_controls(&previous.claims) == delegated_controls(&claims)
                && problem.refusal.is_none()
                && problem.dropped.is_none()
        }) {
            Some(previous) => claims
                .iter()
                .map(|new| previous.claim(&new.host_key).unwrap_or(new).clone())
                .collect(),
            None => claims.into(),
        },
        service_claims: service_claims.into(),
        uses: resolver.diagnostics.uses.into_iter().collect(),
        policies: policies.into(),
        problem: (problem != RouteErrors::default()).then(|| problem.into()),
        is_pending: resolver.is_pending,
        route_policies,
        auth_filters,
        ..Plan::empty(meta)
    }
}

/// The ingress controller keeps no claims, because it only writes the status of these parents.
fn attach_to_services(builder: &mut Builder<'_>) -> (Vec<Parent>, Vec<ServiceClaim>) {
    let (mut parents, mut claims) = (Vec::new(), Vec::new());
    let routing = &builder.resolver.context.options.routing;
    for (index, reference) in builder.route.parents.iter().enumerate() {
        let service = parent_service(&builder.meta.key, reference);
        let Some(service) = service.filter(|key| routing.watches(&key.namespace)) else {
            continue;
        };
        let (claim, accepted) = mesh::attach(&service, reference, builder);
        claims.extend(claim.filter(|_| !routing.role.is_edge()));
        let locate =
            |finding: Finding| finding.at(format!("spec.parentRefs[{index}]"), reference.line);
        let attached = accepted
            .map(|()| (service, Box::default()))
            .map_err(|finding| locate(finding).into());
        parents.push(Parent { index, attached });
    }
    (parents, claims)
}

/// The access controls of the TrafficRoutes that the rules have as backends.
fn delegated_controls(claims: &[HostRules]) -> Vec<&crate::model::Filter> {
    let rules = claims.iter().flat_map(|claim| claim.rules.iter());
    let filters = rules.flat_map(|ranked| ranked.rule.action.delegated_filters());
    filters.filter(|filter| filter.controls_access()).collect()
}

fn auth_filters(route: &Route) -> Box<[(usize, Filter)]> {
    let mut all = Vec::new();
    for (index, rule) in route.rules.iter().enumerate() {
        let of_backends = rule.backends.iter().flat_map(|backend| &backend.filters);
        let filters = rule.filters.iter().chain(of_backends);
        let wanted = filters.filter(|filter| matches!(filter, Filter::ExternalAuth(_)));
        all.extend(wanted.map(|filter| (index, filter.clone())));
    }
    all.into()
}

/// A route whose hostnames cannot be read must not match every host.
fn hostnames(route: &Route, builder: &mut Builder<'_>) -> Vec<HostPattern> {
    if route.is_malformed {
        builder.refuse(unsupported(MALFORMED, ""));
    } else if route.hostnames.is_empty() {
        return vec![HostPattern::Any];
    }
    let mut hosts = Vec::new();
    for (index, name) in route.hostnames.iter().enumerate() {
        let field = format!("spec.hostnames[{index}]");
        match read_host(name).map_err(|finding| as_error(finding, UNSUPPORTED_VALUE)) {
            Ok(host) => hosts.push(host),
            Err(finding) => builder.resolver.report(finding.at(field, 0)),
        }
    }
    hosts
}

/// In a cluster, such a route may be waiting for another controller's Gateway.
fn missing(parent: &ObjectKey, context: &Context<'_>) -> Option<Finding> {
    if context.is_cluster() || attach::class_owner_of(parent, context).is_some() {
        return None;
    }
    Some(match context.assumes_missing_objects() {
        true => Finding::note(
            "GatewayAssumed",
            format!("{parent} was not supplied and is assumed to take this route"),
        )
        .fix("add it to have it checked"),
        false => Finding::error("NoMatchingParent", format!("{parent} does not exist"))
            .fix("create it, or correct the name"),
    })
}

fn claim(
    attachment: &Attachment<'_>,
    layout: &Layout,
    policies: PolicyList,
    is_refused: bool,
    builder: &mut Builder<'_>,
) -> Vec<HostRules> {
    let attach_point = attachment.attach_point;
    let rules = builder.rules(ListenerSettings {
        client_certificate: layout.client_certificate.clone(),
        passes_identity: attach_point.verifies_clients,
        is_encrypted: attach_point.handling == Some(TlsMode::Passthrough),
        is_mesh: false,
        is_refused,
        policies,
    });
    let claim = |(host, distance): &(HostPattern, u8)| HostRules {
        host_key: (attach_point.table_of_routes(), host.clone()),
        distance: *distance,
        rules: rules.clone(),
    };
    attachment.hosts.iter().map(claim).collect()
}

impl Plan {
    fn empty(meta: &Meta) -> Self {
        Self {
            key: meta.key.clone(),
            created: meta.created_or_max(),
            parents: Box::default(),
            claims: Box::default(),
            service_claims: Box::default(),
            uses: Box::default(),
            policies: Box::default(),
            problem: None,
            is_pending: false,
            route_policies: Vec::new(),
            auth_filters: Box::default(),
        }
    }

    /// Used after planning has panicked. The previous rules keep their matches and refuse requests.
    pub(super) fn refusing(meta: &Meta, previous: Option<&Self>) -> Self {
        let refuse = |RankedRule { rank, rule }: &RankedRule| RankedRule {
            rank: *rank,
            rule: Arc::new(Rule {
                conditions: rule.conditions.clone(),
                ..Rule::refusing(meta.key.origin(), rule.path.clone())
            }),
        };
        let claims = previous.iter().flat_map(|plan| &plan.claims);
        let problem = RouteErrors {
            findings: vec![Finding::bug()],
            ..RouteErrors::default()
        };
        Self {
            claims: claims
                .map(|claim| HostRules {
                    rules: claim.rules.iter().map(refuse).collect(),
                    ..claim.clone()
                })
                .collect(),
            problem: Some(problem.into()),
            ..Self::empty(meta)
        }
    }

    pub(super) fn claim(&self, host_key: &HostKey) -> Option<&HostRules> {
        let found = self
            .claims
            .binary_search_by(|claim| claim.host_key.cmp(host_key));
        found.ok().map(|index| &self.claims[index])
    }

    pub(super) fn refusal(&self) -> Option<&Finding> {
        self.problem.as_ref()?.refusal.as_ref()
    }

    /// Returns the listeners that count this route as attached.
    pub(super) fn listeners(&self) -> BTreeSet<(ObjectKey, Name)> {
        let parents = self.parents.iter().filter(|_| self.refusal().is_none());
        let attached = parents.filter_map(|parent| parent.attached.as_ref().ok());
        attached
            .flat_map(|(owner, names)| names.iter().map(|name| (owner.clone(), name.clone())))
            .collect()
    }

    pub(super) fn ports(&self) -> impl Iterator<Item = &ServicePort> {
        let rules = self.claims.iter().flat_map(|claim| claim.rules.iter());
        rules
            .flat_map(|ranked| ranked.rule.backends())
            .map(|backend| &backend.service)
    }

    fn order(&self) -> impl Ord {
        let key = &self.key;
        (self.created, &key.namespace, &key.name, key.kind)
    }
}

impl Ord for Plan {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order().cmp(&other.order())
    }
}

impl PartialOrd for Plan {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Plan {}
