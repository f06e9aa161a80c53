//! Describes an outcome, and names the objects behind it.

use std::collections::BTreeSet;

use super::assumptions::policy_key;
use super::change::{Responsible, SideName};
use super::outcome::{Ending, Outcome, Share};
use super::side::{Side, service_key};
use crate::api::{Location, ObjectKey};
use crate::inspect::{filter_words, words};

const MAX_INDIRECT_OBJECTS: usize = 5;
const SIDE_NAMES: [SideName; 2] = [SideName::Before, SideName::After];

pub(super) fn outcome(outcome: &Outcome<'_>) -> String {
    let mut parts = Vec::<(String, f64)>::new();
    for one in &outcome.shares {
        let text = share(one);
        match parts.iter_mut().find(|(own, _)| *own == text) {
            Some((_, fraction)) => *fraction += one.fraction,
            None => parts.push((text, one.fraction)),
        }
    }
    if let [(only, _)] = &parts[..] {
        return only.clone();
    }
    let part = |(text, fraction): &(String, f64)| format!("{}% {text}", words::percent(*fraction));
    Vec::from_iter(parts.iter().map(part)).join("; ")
}

pub(super) fn ending(ending: Ending<'_>) -> String {
    match ending {
        Ending::Forward(backend) => words::service(backend).escape_debug().to_string(),
        Ending::ToHttps(status) => format!("{} to HTTPS", status.as_str()),
        Ending::Redirect(redirect) => format!("a {} redirect", redirect.status.as_str()),
        Ending::Direct(response) => words::answering(response),
        Ending::Fixed(status, _) => format!("{} from the proxy", status.as_str()),
        Ending::MatchAgain => "rewritten and matched again".into(),
        Ending::Denied(Some(status)) => format!("{}, denied", status.as_str()),
        Ending::Denied(None) => "denied by closing the connection".into(),
        Ending::NotFound => "404".into(),
        Ending::Refused(status) => format!("{}, because the rule is refused", status.as_str()),
        Ending::NoConnection => "no connection".into(),
    }
}

fn share(share: &Share<'_>) -> String {
    let ending = ending(share.ending);
    let checks = share.filters.iter().filter(|filter| filter.can_deny());
    let checks = Vec::from_iter(checks.filter_map(|filter| filter_words::describe(filter)));
    match checks.is_empty() || !share.ending.is_served() {
        true => ending,
        false => format!("{ending} ({})", checks.join("; ")),
    }
}

/// The objects whose content differs between the sides.
pub(super) fn edited_objects([old, new]: [&Side; 2]) -> BTreeSet<&ObjectKey> {
    let digest = |side: &Side, key| side.objects.get(key).map(|(digest, _)| *digest);
    let keys = old.objects.keys().chain(new.objects.keys());
    BTreeSet::from_iter(keys.filter(|&key| digest(old, key) != digest(new, key)))
}

/// Names the rule that takes the request on each side, and the edited objects that the request
/// depends on.
pub(super) fn responsible(
    sides: [&Side; 2],
    outcomes: [&Outcome<'_>; 2],
    edited: &BTreeSet<&ObjectKey>,
) -> Vec<Responsible> {
    let (mut all, mut used) = (Vec::new(), BTreeSet::new());
    for ((side, outcome), name) in sides.into_iter().zip(outcomes).zip(SIDE_NAMES) {
        for rule in outcome.routes.iter().map(|route| &route.rule) {
            let Some(key) = ObjectKey::of(&rule.origin) else {
                continue;
            };
            let location = side.inspector.location_of(rule);
            let named = object(name, &key, Some(words::matching(rule)), location.as_ref());
            all.extend((!all.contains(&named)).then_some(named));
            used.insert(key);
        }
    }
    let mut others = BTreeSet::new();
    for outcome in outcomes {
        others.extend(outcome.policies.iter().filter_map(|one| policy_key(one)));
        others.extend(outcome.shares.iter().filter_map(|one| match one.ending {
            Ending::Forward(backend) => Some(service_key(&backend.service)),
            _ => None,
        }));
    }
    others.retain(|key| edited.contains(key));
    if others.is_empty() && !used.iter().any(|key| edited.contains(key)) {
        // The cause is an object without rules of its own, such as a Secret, a canary or a Gateway.
        let is_near = |key: &&&ObjectKey| used.iter().any(|own| own.namespace == key.namespace);
        let has_near = edited.iter().any(|key| is_near(&key));
        let likely = edited.iter().filter(|key| !has_near || is_near(key));
        others.extend(likely.take(MAX_INDIRECT_OBJECTS).map(|&key| key.clone()));
    }
    all.extend(others.iter().map(|key| whole_object(sides, key)));
    all
}

/// An object is shown where it is now, unless it has been deleted.
pub(super) fn whole_object(sides: [&Side; 2], key: &ObjectKey) -> Responsible {
    let index = usize::from(sides[1].objects.contains_key(key));
    let location = (sides[index].objects.get(key)).and_then(|(_, location)| location.as_ref());
    object(SIDE_NAMES[index], key, None, location)
}

fn object(
    side: SideName,
    key: &ObjectKey,
    rule: Option<String>,
    location: Option<&Location>,
) -> Responsible {
    Responsible {
        side,
        kind: key.kind.name(),
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
        rule,
        file: location.map(|at| at.file.display().to_string()),
        line: location.map(|at| at.line),
    }
}
