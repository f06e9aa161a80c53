//! How an Ingress that is over its budget is read. It keeps its hosts, paths and certificates, so
//! that its requests get 503 and never reach another rule. None of its own regexes is compiled.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::usage::regex_test;
use crate::api::{Ingress, IngressPath};
use crate::model::PathMatch;
use crate::translate::annotations::Annotations;
use crate::translate::annotations::ignored_directives::could_control_access;
use crate::translate::core::budget::required_prefix;
use crate::translate::core::paths::regex_match;
use crate::translate::ingress::hosts::{HostSetting, Plan, Rank};
use crate::translate::ingress::matching::ReadPath;

/// A prefix that ignores case is a regex too, so an Ingress gets only this many.
const MAX_CASELESS_PREFIXES: usize = 64;
const MAX_PREFIX_LENGTH: usize = 256;

/// Keeps only the annotations that claim a name or that affect other Ingresses. Returns a setting
/// that refuses the whole host for each access control of the host that is dropped.
pub(super) fn strip(annotations: &mut Annotations, allows_snippets: bool) -> Vec<HostSetting> {
    let snippet = annotations
        .text("server-snippet")
        .filter(|_| allows_snippets);
    let checks_subjects = annotations.has("auth-tls-match-cn");
    let dropped = [
        ("auth-tls-secret", checks_subjects),
        ("server-snippet", snippet.is_some_and(could_control_access)),
    ];
    let dropped = dropped.into_iter().filter(|(_, is_dropped)| *is_dropped);
    let settings = dropped.filter_map(|(name, _)| {
        Some(HostSetting {
            name,
            filters: None,
            routes: Vec::new(),
            exempts_acme: false,
            location: annotations.location(name)?.clone(),
        })
    });
    let settings = settings.collect();
    annotations.retain(|name| {
        matches!(
            name,
            "canary" | "from-to-www-redirect" | "server-alias" | "ssl-passthrough"
        ) || name.starts_with("proxy-ssl-")
            || (name.starts_with("auth-tls-") && !checks_subjects)
    });
    settings
}

/// Returns a reader that replaces a regex by a prefix of all that the regex matches. The prefix has
/// the regex's rank. The reader returns `None` for a path that is no regex.
pub(super) fn prefix_reader(
    ingress: &Ingress,
    ignores_case: bool,
) -> impl Fn(&IngressPath) -> Option<ReadPath> {
    let is_regex = regex_test(ingress);
    let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    let regexes = paths.filter(|path| is_regex(path));
    let prefixes: Vec<_> = regexes.map(|path| required_prefix(&path.path)).collect();
    let fits = |&length: &usize| {
        let distinct = BTreeSet::from_iter(prefixes.iter().map(|prefix| cut(prefix, length)));
        !ignores_case || distinct.len() <= MAX_CASELESS_PREFIXES
    };
    let length = Vec::from_iter(1..=MAX_PREFIX_LENGTH).partition_point(fits);
    move |path| {
        let prefix = cut(required_prefix(&path.path), length);
        let matcher = is_regex(path).then(|| match ignores_case && prefix != "/" {
            true => regex_match(&format!("(?i){prefix}")),
            false => PathMatch::StartsWith(prefix.into()),
        })?;
        let rank = Rank {
            is_inexact: true,
            length: Reverse(path.path.len()),
            is_placeholder: false,
        };
        Some(ReadPath {
            matcher: Some((matcher, rank)),
            finding: None,
        })
    }
}

/// Many regexes may have the same prefix. Only the route with the best rank stays.
pub(super) fn drop_repeats(plan: &mut Plan) {
    for (_, routes) in &mut plan.hosts {
        let (mut all, mut seen) = (std::mem::take(routes).into_vec(), BTreeSet::new());
        all.sort_by_key(|route| route.rank);
        all.retain(|route| seen.insert(route.rule.path.clone()));
        *routes = all.into();
    }
}

fn cut(prefix: &str, length: usize) -> &str {
    prefix.get(..length).unwrap_or(prefix)
}
