//! Finds where a rule is written. The model keeps no lines, because they would cost memory for every
//! route, and moving a rule in its file would count as a change.

use super::annotations::values::path_pattern;
use super::core::host_name::read_host;
use super::core::paths::literal;
use super::gateway;
use crate::api::gateway::Spec;
use crate::api::{Ingress, IngressPath, Object, PathType};
use crate::model::{HostPattern, PathMatch, Rule};

/// A line that may have produced a rule.
pub struct RuleLine {
    pub line: u32,
    /// `None` if the line applies to all of the object's hosts.
    pub host: Option<HostPattern>,
}

/// An Ingress may have the same path on several hosts. The most likely line comes first.
pub fn rule_lines(object: &Object, rule: &Rule) -> Vec<RuleLine> {
    match object {
        Object::Ingress(ingress) => of_ingress(ingress, &rule.path),
        Object::Gateway(resource) if let Spec::Route(route) = &resource.spec => {
            let line = gateway::line_of_rule(route, rule);
            Vec::from_iter(line.map(|line| RuleLine { line, host: None }))
        }
        _ => Vec::new(),
    }
}

fn of_ingress(ingress: &Ingress, wanted: &PathMatch) -> Vec<RuleLine> {
    let mut found = Vec::new();
    for rule in &ingress.rules {
        for path in &rule.paths {
            if let Some(distance) = distance(path, wanted)
                && let Ok(host) = rule.host.as_deref().map_or(Ok(HostPattern::Any), read_host)
            {
                found.push((distance, path.line, Some(host)));
            }
        }
    }
    let default = (ingress.default_backend.as_ref()).filter(|_| wanted.text() == "/");
    found.extend(default.map(|(_, line)| (u8::MAX, *line, None)));
    found.sort();
    Vec::from_iter(
        found
            .into_iter()
            .map(|(_, line, host)| RuleLine { line, host }),
    )
}

/// Zero if the path reads as `wanted`. Annotations can make a regex or a redirect of any path, so
/// paths with the same text follow.
fn distance(path: &IngressPath, wanted: &PathMatch) -> Option<u8> {
    let is_exact = path.path_type == PathType::Exact;
    if literal(&path.path, is_exact).is_ok_and(|read| read == *wanted) {
        return Some(0);
    }
    if matches!(wanted, PathMatch::Regex(regex, _) if **regex == *path_pattern(&path.path, true)) {
        return Some(0);
    }
    let bare = |text: &str| {
        let text = text.trim_start_matches("(?i)").trim_start_matches('^');
        text.replace('\\', "")
    };
    let [written, read] = [bare(&path.path), bare(wanted.text())];
    let ends = ['/', '*'];
    match written == read {
        true => Some(1 + u8::from(is_exact)),
        false => (written.trim_end_matches(ends) == read.trim_end_matches(ends)).then_some(3),
    }
}
