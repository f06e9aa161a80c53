//! Joins each canary's route to the primary rules whose traffic it shares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::api::Finding;
use crate::model::{
    Action, Affinity, Backend, BodyFilter, ErrorPages, Filter, HostPattern, IssueWhen, Labels,
    Protocol, Rule, Selection, SplitPreference, WeightedBackend,
};
use crate::translate::ingress::hosts::{
    CONFLICT, Canary, Conflicts, HostConfig, HostKey, HostSetting, Plan, Route, Visibility,
};

#[derive(Clone, Copy)]
struct CanaryRoute<'p> {
    plan: &'p Plan,
    route: &'p Route,
    canary: &'p Canary,
}

/// The canaries of one host.
pub(super) struct Canaries<'p> {
    /// Oldest first.
    by_path: Vec<CanaryRoute<'p>>,
    /// By the primary's namespace, Service and port.
    by_port: BTreeMap<[&'p str; 3], CanaryRoute<'p>>,
    settings: &'p [&'p HostSetting],
    /// The indexes of the primaries that have a canary.
    taken: BTreeSet<usize>,
}

pub(in crate::translate::ingress::nginx) fn add_canary_to_fallback(
    (owner, rule): (&Plan, &mut Rule),
    plans: &[&Plan],
    conflicts: &mut Conflicts,
) {
    let host_key = Visibility::Public.host_key(HostPattern::Any);
    let configs = (plans.iter()).filter_map(|&plan| Some((plan, plan.host_config(&host_key)?)));
    let canaries = Canaries::new(&host_key, &Vec::from_iter(configs), &[]);
    if let Some(canary) = canaries.of_port(owner, rule) {
        canaries.join_if_safe(canary, owner, rule, conflicts);
    }
}

impl<'p> Canaries<'p> {
    /// `plans` are oldest first.
    pub(super) fn new(
        host_key: &HostKey,
        plans: &[(&'p Plan, &'p HostConfig)],
        settings: &'p [&'p HostSetting],
    ) -> Self {
        let of = |plan, routes: &'p [Route]| {
            routes.iter().filter_map(move |route| {
                let canary = route.merge_options.as_ref()?.canary.as_deref()?;
                Some(CanaryRoute {
                    plan,
                    route,
                    canary,
                })
            })
        };
        let by_path = (plans.iter()).flat_map(|&(plan, _)| of(plan, plan.routes(host_key)));
        let by_port = (plans.iter()).flat_map(|&(plan, config)| of(plan, &config.port_canaries));
        let by_port = by_port.filter_map(|one| {
            let (service, port) = one.canary.primary.as_ref()?;
            Some(([&*one.plan.key.namespace, &**service, &**port], one))
        });
        Self {
            by_path: by_path.collect(),
            by_port: by_port.collect(),
            settings,
            taken: BTreeSet::new(),
        }
    }

    pub(super) fn join_by_path(
        &mut self,
        primaries: &mut [(&Plan, Route)],
        conflicts: &mut Conflicts,
    ) {
        if self.by_path.is_empty() {
            return;
        }
        let written = |route: &Route, is_compatible: bool| {
            let options = route.merge_options.as_ref()?;
            Some((options.written.clone()?, options.is_exact && is_compatible))
        };
        let is_compatible = self.by_path[0].canary.is_compatible;
        let real = (primaries.iter().enumerate().rev())
            .filter(|(_, (_, route))| !route.rank.is_placeholder);
        let by_path: BTreeMap<_, _> = (real.clone().filter(|_| !is_compatible))
            .map(|(index, (_, route))| (route.rule.path.clone(), index))
            .collect();
        let by_text: BTreeMap<_, _> = real
            .filter_map(|(index, (_, route))| Some((written(route, is_compatible)?, index)))
            .collect();
        let with_ports = BTreeSet::from_iter(self.by_port.values().map(|one| &one.plan.key));
        for one @ CanaryRoute {
            plan,
            route,
            canary,
        } in std::mem::take(&mut self.by_path)
        {
            let mut report =
                |finding| conflicts.push((plan.key.clone(), route.location.locate(finding)));
            let found = (by_path.get(&route.rule.path))
                .or_else(|| by_text.get(&written(route, is_compatible)?));
            let Some(&index) = found else {
                // The primary of `/` may be a default backend, which is joined by its port.
                if route.rule.path.text() != "/" || !with_ports.contains(&plan.key) {
                    report(canary.orphaned.clone());
                }
                continue;
            };
            let (owner, Route { rule: primary, .. }) = &mut primaries[index];
            let of_port = self.of_port(owner, primary);
            if self.taken.contains(&index) {
                let message = "an older canary has this host and path";
                report(Finding::error(CONFLICT, message).fix("remove one of them"));
            } else if let Some(first) =
                of_port.filter(|first| first.plan <= plan && first.canary.label != canary.label)
            {
                let message = format!(
                    "gets no requests, as in nginx, because the primary's Service port already has a canary in {}",
                    first.plan.key
                );
                report(
                    Finding::note("SharedBackend", message)
                        .fix("give this primary a Service of its own"),
                );
            } else {
                if is_compatible && owner.key.namespace != plan.key.namespace {
                    let message = "takes requests only from this rule of another namespace. In nginx, it takes them from every rule for the same Service port";
                    report(
                        Finding::note("Differs", message).fix("move it to the primary's namespace"),
                    );
                }
                self.taken.insert(index);
                self.join_if_safe(one, owner, Arc::make_mut(primary), conflicts);
            }
        }
    }

    /// `rules` begin with the primaries of [`Self::join_by_path`].
    pub(super) fn join_by_port<'r>(
        &self,
        rules: impl Iterator<Item = (&'r Plan, &'r mut Arc<Rule>)>,
        conflicts: &mut Conflicts,
    ) {
        if self.by_port.is_empty() {
            return;
        }
        for (_, (owner, rule)) in rules
            .enumerate()
            .filter(|(index, _)| !self.taken.contains(index))
        {
            if let Some(canary) = self.of_port(owner, rule) {
                self.join_if_safe(canary, owner, Arc::make_mut(rule), conflicts);
            }
        }
    }

    fn of_port(&self, owner: &Plan, rule: &Rule) -> Option<CanaryRoute<'p>> {
        let labels = labels(rule)?;
        let key = [&*owner.key.namespace, &labels.service, &labels.port];
        self.by_port.get(&key).copied()
    }

    fn join_if_safe(
        &self,
        CanaryRoute {
            plan,
            route,
            canary,
        }: CanaryRoute<'_>,
        owner: &Plan,
        primary: &mut Rule,
        conflicts: &mut Conflicts,
    ) {
        if primary.action == Action::Refuse || route.rule.action == Action::Refuse {
            return;
        }
        let mut report =
            |finding| conflicts.push((plan.key.clone(), route.location.locate(finding)));
        if (primary.action.delegated_filters().into_iter()).any(Filter::can_deny) {
            let message = "the primary's backend is a TrafficRoute with access controls, which this canary would bypass, so it gets no requests";
            let fix = "add the canary's Service to the TrafficRoute, or move the access controls to the Ingress";
            return report(Finding::error("UnsupportedGuard", message).fix(fix));
        }
        let of_host = self
            .settings
            .iter()
            .flat_map(|setting| setting.every_filter());
        let mut restrictions = Vec::new();
        let mut is_safe = owner.has_policies_of(plan);
        for control in missing_controls(of_host.chain(&primary.filters), &canary.access_controls) {
            match control {
                Filter::IpAccess(list) => restrictions.push(Filter::Select(
                    Selection::FirstBackendIfDenied(list.clone()),
                )),
                _ => is_safe = false,
            }
        }
        let fix = "give both Ingresses the same, or only the primary";
        if !is_safe {
            let message = "only the primary's access controls apply to a canary, and this canary would lose its own, so it gets no requests";
            return report(Finding::error("UnsupportedGuard", message).fix(fix));
        }
        if !restrictions.is_empty() {
            let message = "the primary gets the clients that this canary's address list denies. nginx ignores the list";
            report(Finding::warning("Differs", message).fix(fix));
        }
        if canary.is_compatible && error_pages(primary).is_some() {
            let message = "gets no requests for error pages, and no X-Code header. In nginx, it takes its share from the primary's default-backend too";
            report(Finding::note("Differs", message));
        }
        join(primary, &route.rule, canary);
        primary.filters.extend(restrictions);
    }
}

/// The members of a long list must be in the same order in `filters`. Any other order would take
/// the product of the two lengths to compare.
fn missing_controls<'a, 'c>(
    filters: impl Iterator<Item = &'a Filter>,
    controls: &'c [Filter],
) -> Vec<&'c Filter> {
    if controls.is_empty() {
        return Vec::new();
    }
    let filters = Filter::ungrouped(filters);
    let missing = controls.iter().filter(|&control| {
        let (wanted, mut rest) = (Filter::ungrouped([control]), filters.iter());
        !wanted.iter().all(|wanted| rest.any(|one| one == wanted))
    });
    missing.collect()
}

fn join(primary: &mut Rule, rule: &Rule, canary: &Canary) {
    let (mut own, mut filters) = (Vec::new(), rule.filters.clone());
    let action = match (&rule.action, &primary.action) {
        (Action::Forward(backend), Action::Forward(_)) => {
            with_protocol_of(&primary.action, backend)
        }
        (Action::Forward(backend), _) if canary.is_compatible => {
            with_protocol_of(&primary.action, backend)
        }
        (action, _) => action.clone(),
    };
    let affinity = Vec::from_iter(primary.filters.extract_if(.., |one| is_about_affinity(one)));
    if canary.is_sticky && !affinity.is_empty() {
        filters.retain(|filter| !is_about_affinity(filter) && !is_hash(filter));
        let backend =
            (action.first_backend()).map(|one| (one.service.clone(), canary.label.clone()));
        primary.filters.extend(affinity.iter().map(|filter| {
            edit_affinity(filter, &|affinity| {
                if let Some(tokens) = &mut affinity.key_tokens {
                    tokens.backends.extend(backend.clone());
                }
            })
        }));
    } else {
        // In nginx, the primary's cookie still keeps a client from the canary.
        let followed = affinity.first().filter(|_| canary.is_compatible);
        primary.filters.extend(
            followed.map(|filter| edit_affinity(filter, &|one| one.issue_when = IssueWhen::Never)),
        );
        own = affinity;
    }
    if canary.is_compatible {
        own.extend(primary.filters.extract_if(.., |filter| is_hash(filter)));
    }
    if let Some(labels) = labels(primary) {
        let canary = canary.label.clone();
        filters.push(Filter::Label(
            Labels {
                canary,
                ..labels.clone()
            }
            .into(),
        ));
    }
    let [of_primary, of_canary] = canary.weights;
    let shares = [
        WeightedBackend {
            weight: of_primary,
            filters: own,
            action: primary.action.clone(),
        },
        WeightedBackend {
            weight: of_canary,
            filters,
            action,
        },
    ];
    primary.action = Action::Split(shares.into());
    let has_fallback = error_pages(primary).is_some_and(|pages| pages.fallback.is_some());
    // nginx returns 503 for a primary without endpoints before it looks at the canary.
    let if_empty = match canary.is_compatible && !has_fallback {
        true => SplitPreference::NeedFirst,
        false => SplitPreference::SkipEmpty,
    };
    (primary.filters).push(Filter::Select(Selection::Backend(if_empty)));
    primary.filters.extend(canary.selectors.iter().cloned());
}

/// Returns the primary's action, with the canary's backend in it.
fn with_protocol_of(primary: &Action, canary: &Backend) -> Action {
    // The canary is no revision of a TrafficRoute, and takes only the protocol from it.
    let mut action = match primary.delegation() {
        Some(_) => Action::Forward(primary.first_backend().unwrap_or(canary).clone()),
        None => primary.clone(),
    };
    match &mut action {
        Action::Forward(backend) => {
            backend.service = canary.service.clone();
            if canary.protocol != Protocol::Http1 && !matches!(backend.protocol, Protocol::Tls(_)) {
                backend.protocol = canary.protocol.clone();
            }
        }
        Action::Split(shares) => {
            for share in Arc::make_mut(shares) {
                share.action = with_protocol_of(&share.action, canary);
            }
        }
        _ => action = Action::Forward(canary.clone()),
    }
    action
}

fn labels(rule: &Rule) -> Option<&Labels> {
    rule.filters.iter().find_map(|filter| match filter {
        Filter::Label(labels) => Some(&**labels),
        _ => None,
    })
}

fn error_pages(rule: &Rule) -> Option<&ErrorPages> {
    rule.filters.iter().find_map(|filter| match filter {
        Filter::Body(BodyFilter::ErrorPages(pages)) => Some(&**pages),
        _ => None,
    })
}

fn is_hash(filter: &Filter) -> bool {
    matches!(filter, Filter::Select(Selection::Hash(..)))
}

fn is_about_affinity(filter: &Filter) -> bool {
    match filter {
        Filter::When(branch) => branch.then.iter().any(is_about_affinity),
        other => matches!(other, Filter::Select(Selection::Affinity(_))),
    }
}

fn edit_affinity(filter: &Filter, edit: &dyn Fn(&mut Affinity)) -> Filter {
    match filter {
        Filter::When(branch) => {
            let then = branch.then.iter().map(|one| edit_affinity(one, edit));
            let (subject, test) = (branch.subject.clone(), branch.test.clone());
            Filter::branch(subject, test, branch.is_negated, then.collect())
        }
        Filter::Select(Selection::Affinity(affinity)) => {
            let mut affinity = Affinity::clone(affinity);
            edit(&mut affinity);
            Filter::Select(Selection::Affinity(affinity.into()))
        }
        other => other.clone(),
    }
}
