//! Decides how two outcomes of one request differ.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::access;
use super::assumptions::Subject;
use super::change::Kind;
use super::effects::Effects;
use super::outcome::{Ending, Outcome, Share};
use super::side::{ServiceState, Side, service_key};
use crate::api::{ObjectKey, Severity};
use crate::inspect::filter_words;
use crate::model::{Backend, Filter, ForwardOptions};
use crate::table::Route;

/// Weights that differ by less than this share of the requests count as equal.
const TOLERANCE: f64 = 1e-9;
/// The reasons for which a rule is refused because its access control cannot be enforced.
const ACCESS_REASONS: [&str; 7] = [
    "UnsupportedGuard",
    "ForeignAccessControl",
    "ForeignObjectNotFound",
    "PolicyNotFound",
    "InvalidPolicy",
    "UnsupportedPolicy",
    "SecretNotFound",
];

const OTHER_SECRET: &str = "another Secret is used, and its content was not supplied";

#[derive(Default)]
pub(super) struct Difference {
    /// The worst kind, or `None` if no difference is certain.
    pub kind: Option<Kind>,
    pub details: Vec<String>,
    /// The URL is rewritten or redirected in another way, which may give the same result.
    pub has_other_url_edits: bool,
    has_unknown_access: bool,
}

impl Difference {
    fn add(&mut self, kind: Kind) {
        self.kind = Some(self.kind.map_or(kind, |own| own.min(kind)));
    }

    fn explain(&mut self, kind: Kind, detail: impl Into<String>) {
        self.add(kind);
        self.note(detail.into());
    }

    fn note(&mut self, detail: String) {
        if !self.details.contains(&detail) {
            self.details.push(detail);
        }
    }
}

pub(super) fn compare<'a>(sides: [&Side; 2], old: &Outcome<'a>, new: &Outcome<'a>) -> Difference {
    let mut found = Difference::default();
    compare_endings(old, new, &mut found);
    if is_refused_for_access(sides[0], old) && part(new, Ending::gives_content) > 0.0 {
        let is_open = |share: &Share<'_>| !share.filters.iter().any(|one| one.can_deny());
        if new.shares.iter().any(is_open) {
            let detail = "the rule kept every client out, and the new rule has no access control";
            found.explain(Kind::AccessWeakened, detail);
        }
    }
    let assumed = |subject| {
        [(sides[0], old), (sides[1], new)].map(|(side, own)| side.assumptions.behind(own, subject))
    };
    let [secrets, other_secrets, ports] = [
        Subject::AccessSecret,
        Subject::OtherSecret,
        Subject::NamedPort,
    ]
    .map(assumed);
    for (old, new) in counterparts(old, new) {
        compare_access(old, new, &secrets, &mut found);
        if old.ending.gives_content() && new.ending.gives_content() {
            compare_auth_servers(sides, new, &mut found);
            if !is_same_set(&other_secrets[0], &other_secrets[1]) {
                found.explain(Kind::Undecided, OTHER_SECRET);
            }
        }
        if old.ending.is_served() && new.ending.is_served() {
            compare_effects(old, new, &mut found);
        }
        match (old.ending, new.ending) {
            (Ending::Forward(old), Ending::Forward(new)) => {
                compare_backends(sides, [old, new], &ports, &mut found);
            }
            (Ending::MatchAgain, Ending::MatchAgain) => found.has_other_url_edits = true,
            _ => {}
        }
    }
    // Access may be weaker, which a milder kind would hide.
    if found.has_unknown_access && found.kind != Some(Kind::AccessWeakened) {
        found.kind = found.kind.filter(|&kind| kind <= Kind::BackendChanged);
        found.explain(Kind::Undecided, OTHER_SECRET);
    }
    found
}

/// The share of the requests whose ending passes the test.
fn part<'a>(outcome: &Outcome<'a>, test: impl Fn(Ending<'a>) -> bool) -> f64 {
    let shares = outcome.shares.iter().filter(|share| test(share.ending));
    shares.map(|share| share.fraction).sum()
}

fn compare_endings<'a>(old: &Outcome<'a>, new: &Outcome<'a>, found: &mut Difference) {
    let sign = |growth: f64| i8::from(growth > TOLERANCE) - i8::from(growth < -TOLERANCE);
    let growth = |test: &dyn Fn(Ending<'a>) -> bool| sign(part(new, test) - part(old, test));
    let served = growth(&Ending::is_served);
    let content = growth(&Ending::gives_content);
    let denied = growth(&|ending| matches!(ending, Ending::Denied(_)));
    let [old_redirected, new_redirected] = [old, new].map(|outcome| {
        let shares = outcome
            .shares
            .iter()
            .filter(|share| share.redirect_controls_access);
        shares.map(|share| share.fraction).sum::<f64>()
    });
    let redirected = sign(new_redirected - old_redirected);
    let endings = old.shares.iter().chain(&new.shares).map(|one| one.ending);
    let mut differing = endings.filter(|&own| growth(&|other| is_same_place(own, other)) != 0);
    match () {
        _ if content > 0 && (denied < 0 || redirected < 0) => found.add(Kind::AccessWeakened),
        _ if denied > 0 && served < 0 => found.add(Kind::AccessTightened),
        _ if redirected > 0 && content < 0 => found.add(Kind::AccessTightened),
        _ if served < 0 => found.add(Kind::NoLongerServed),
        _ if served > 0 => found.add(Kind::NewlyServed),
        _ if differing.clone().any(|one| one == Ending::MatchAgain) => {
            found.has_other_url_edits = true;
        }
        _ if (differing.clone()).any(|one| matches!(one, Ending::Forward(_))) => {
            found.add(Kind::BackendChanged);
        }
        _ if differing.next().is_some() => found.add(Kind::OtherChange),
        _ => {}
    }
}

/// Leaves out what [`compare_backends`] and [`compare_effects`] decide.
fn is_same_place(one: Ending<'_>, other: Ending<'_>) -> bool {
    match (one, other) {
        (Ending::Forward(one), Ending::Forward(other)) => {
            let [one, other] = [&one.service, &other.service];
            (&one.namespace, &one.name) == (&other.namespace, &other.name)
                && (one.port == other.port || one.port == 0 || other.port == 0)
        }
        (Ending::Denied(_), _) | (_, Ending::Denied(_)) if one.status().is_some() => {
            one.status() == other.status()
        }
        _ if one.is_redirect() => one.status() == other.status(),
        (Ending::NotFound | Ending::NoConnection, Ending::NotFound | Ending::NoConnection) => true,
        _ => one == other,
    }
}

/// Pairs each new share with the old shares that went to the same place, or else with all of them.
fn counterparts<'o, 'a>(
    old: &'o Outcome<'a>,
    new: &'o Outcome<'a>,
) -> Vec<(&'o Share<'a>, &'o Share<'a>)> {
    let is_equal = |one: &Share<'_>, other: &Share<'_>| {
        one.ending == other.ending && one.filters == other.filters
    };
    let mut pairs = Vec::new();
    for share in &new.shares {
        let tests: [&dyn Fn(&&Share<'_>) -> bool; 3] = [
            &|old| is_equal(old, share),
            &|old| is_same_place(old.ending, share.ending),
            &|_| true,
        ];
        let mut found = (tests.iter()).map(|test| Vec::from_iter(old.shares.iter().filter(test)));
        let found = found.find(|all| !all.is_empty()).unwrap_or_default();
        pairs.extend(found.into_iter().map(|old| (old, share)));
    }
    pairs
}

fn is_same_set(one: &[&str], other: &[&str]) -> bool {
    BTreeSet::from_iter(one) == BTreeSet::from_iter(other)
}

/// `secrets` are the missing Secrets of each side's access controls.
fn compare_access<'a>(
    old: &Share<'a>,
    new: &Share<'a>,
    secrets: &[Vec<&str>; 2],
    found: &mut Difference,
) {
    if !new.ending.gives_content() || matches!(old.ending, Ending::NotFound | Ending::NoConnection)
    {
        return;
    }
    let (lifted, added) = (access::lifted(old, new), access::lifted(new, old));
    let may_be_reworded = [&lifted, &added]
        .iter()
        .all(|all| !all.is_empty() && all.iter().all(|one| one.is_conditional()));
    if may_be_reworded || (!lifted.is_empty() && new.ending == Ending::MatchAgain) {
        let detail = "an access control depends on a condition that cannot be analysed";
        found.explain(Kind::Undecided, detail);
    } else if !lifted.is_empty() {
        found.add(Kind::AccessWeakened);
        if lifted.iter().all(|one| one.is_conditional()) {
            found.note("the example may not meet the condition, which cannot be analysed".into());
        }
    } else if is_same_set(&secrets[0], &secrets[1]) || !old.ending.gives_content() {
        if !added.is_empty() && old.ending.gives_content() {
            found.add(Kind::AccessTightened);
        }
    } else {
        let [old, new] = [old, new].map(access::count_requirements);
        let keeps_all = secrets[0].iter().all(|one| secrets[1].contains(one));
        match old.cmp(&new) {
            Ordering::Greater => found.add(Kind::AccessWeakened),
            Ordering::Less if keeps_all => found.add(Kind::AccessTightened),
            _ if old == 0 => {}
            _ => found.has_unknown_access = true,
        }
    }
}

/// Other pods behind an auth server's Service may admit other clients.
fn compare_auth_servers(sides: [&Side; 2], share: &Share<'_>, found: &mut Difference) {
    let checks = share.filters.iter().filter(|filter| filter.can_deny());
    for backend in checks.flat_map(|filter| filter.subrequest_backends()) {
        let mut own = Difference::default();
        if let [Some(old), Some(new)] = sides.map(|side| side.services.get(&backend.service)) {
            compare_services(old, new, &mut own);
        }
        let kind = match own.kind {
            Some(Kind::BackendChanged) => Kind::AccessWeakened,
            Some(other) => other,
            None => continue,
        };
        found.explain(
            kind,
            format!("for the auth server, {}", own.details.join("; ")),
        );
    }
}

fn is_refused_for_access(side: &Side, outcome: &Outcome<'_>) -> bool {
    let is_for_access = |route: &&Route| {
        let reports = side.inspector.reports.lock();
        let report = ObjectKey::of(&route.rule.origin).and_then(|key| reports.get(&key));
        let findings = report.iter().flat_map(|report| &report.findings);
        let errors = Vec::from_iter(findings.filter(|one| one.severity == Severity::Error));
        // Without an error, the rule has no backend on purpose.
        errors.is_empty()
            || errors
                .iter()
                .any(|one| ACCESS_REASONS.contains(&one.reason))
    };
    part(outcome, |ending| matches!(ending, Ending::Refused(_))) > 0.0
        && outcome.routes.iter().any(is_for_access)
}

fn compare_effects<'a>(old: &Share<'a>, new: &Share<'a>, found: &mut Difference) {
    if old.ending.is_redirect() && new.ending.is_redirect() && old.ending != new.ending {
        found.has_other_url_edits = true;
    }
    if old.is_stream != new.is_stream {
        found.explain(Kind::OtherChange, "TLS is handled in another way");
    }
    if old.client_policy != new.client_policy {
        let detail = "the handshake checks client certificates in another way";
        found.explain(Kind::OtherChange, detail);
    }
    if let (Ending::Forward(_), Ending::Forward(_)) = (old.ending, new.ending) {
        let default = ForwardOptions::default();
        let options = |share: &Share<'_>| {
            (share.default_options.unwrap_or(&default)).overlay(share.options.unwrap_or(&default))
        };
        if options(old) != options(new) {
            let detail = "the timeouts, retries or connection settings differ";
            found.explain(Kind::OtherChange, detail);
        }
    } else if old.ending.gives_content() != new.ending.gives_content() {
        return;
    }
    let (old, new) = (Effects::of(old), Effects::of(new));
    if old == new {
        return;
    }
    let (removed, added) = (old.missing_from(&new), new.missing_from(&old));
    let is_conditional = |filter: &&Filter| matches!(filter, Filter::When(_));
    let may_be_reworded = removed.iter().any(is_conditional) && added.iter().any(is_conditional);
    found.has_other_url_edits |= old.captures != new.captures;
    for filter in removed.iter().chain(&added) {
        match filter {
            Filter::Rewrite(_) => found.has_other_url_edits = true,
            Filter::When(_) if may_be_reworded => found.add(Kind::Undecided),
            Filter::SetVariable(..) => found.add(Kind::Undecided),
            _ => found.add(Kind::OtherChange),
        }
    }
    if removed.is_empty() && added.is_empty() && old.filters != new.filters {
        found.explain(Kind::Undecided, "the same filters run in another order");
    }
    let [removed, added] = [removed, added]
        .map(|all| Vec::from_iter(all.into_iter().filter_map(filter_words::describe)));
    for text in &removed {
        let word = ["removed", "changed"][usize::from(added.contains(text))];
        found.note(format!("{word}: {text}"));
    }
    for text in added.iter().filter(|text| !removed.contains(text)) {
        found.note(format!("added: {text}"));
    }
}

fn compare_backends(
    sides: [&Side; 2],
    [old, new]: [&Backend; 2],
    ports: &[Vec<&str>; 2],
    found: &mut Difference,
) {
    if !is_same_place(Ending::Forward(old), Ending::Forward(new)) {
        return;
    }
    let service = format!("{} ", service_key(&old.service));
    let [old_names, new_names] = (ports.each_ref())
        .map(|all| Vec::from_iter(all.iter().filter(|one| one.starts_with(&service))));
    let has_one_name = BTreeSet::from_iter(old_names.iter().chain(&new_names)).len() == 1;
    let may_differ = old.service.port == 0 && old_names != new_names && !has_one_name;
    if old.service != new.service || may_differ {
        let detail = "a port is given by name, and its Service was not supplied";
        return found.explain(Kind::Undecided, detail);
    }
    if old.protocol != new.protocol {
        let detail = "the protocol or the TLS settings towards the backend differ";
        found.explain(Kind::OtherChange, detail);
    }
    if let [Some(old), Some(new)] = sides.map(|side| side.services.get(&old.service)) {
        compare_services(old, new, found);
    }
}

fn compare_services(old: &ServiceState, new: &ServiceState, found: &mut Difference) {
    match (&old.pods, &new.pods) {
        (Some(_), None) => return found.explain(Kind::NoLongerServed, "the Service is deleted"),
        (Some(old), Some(new)) if old.selector != new.selector => {
            found.explain(Kind::BackendChanged, "the Service selects other pods");
        }
        (Some(old), Some(new)) if old.target_port != new.target_port => {
            found.explain(Kind::BackendChanged, "the Service has another targetPort");
        }
        _ => {}
    }
    if old.outside_name != new.outside_name {
        found.explain(Kind::BackendChanged, "the Service has another ExternalName");
    }
    if old.endpoints.policy != new.endpoints.policy {
        let detail = "the Service's limits or health checks differ";
        found.explain(Kind::OtherChange, detail);
    }
    if !old.has_known_endpoints || !new.has_known_endpoints {
        return;
    }
    let (old, new) = (&old.endpoints.members, &new.endpoints.members);
    let has_common = (old.iter()).any(|old| new.iter().any(|new| old.address == new.address));
    let (kind, detail) = match (old.is_empty(), new.is_empty()) {
        (false, true) => (Kind::NoLongerServed, "the Service has no ready endpoint"),
        (true, false) => (Kind::NewlyServed, "the Service now has a ready endpoint"),
        (false, false) if !has_common => (Kind::BackendChanged, "the Service has other endpoints"),
        _ => return,
    };
    found.explain(kind, detail);
}
