//! Measures an Ingress against its budget, without compiling anything.

use std::collections::BTreeSet;

use super::paths::captures;
use crate::api::{Ingress, IngressBackend, IngressPath};
use crate::translate::annotations::catalog::PREFIX;
use crate::translate::annotations::snippet_syntax::{self, Directive};
use crate::translate::annotations::values;
use crate::translate::core::budget::{Amounts, Automata};
use crate::translate::core::paths::REGEX_SYNTAX;
use crate::translate::core::services::route_backends::RULES_PER_REFERENCE;

/// Each of these annotations is compiled to a regex.
const REGEX_ANNOTATIONS: [&str; 6] = [
    "auth-tls-match-cn",
    "canary-by-header-pattern",
    "cors-allow-origin",
    "proxy-cookie-domain",
    "proxy-cookie-path",
    "proxy-redirect-from",
];

pub(crate) fn measure(ingress: &Ingress, is_compatible: bool) -> Amounts {
    let mut usage = Amounts::default();
    let rule_hosts = ingress.rules.iter().map(|rule| rule.host.as_ref());
    let mut hosts: BTreeSet<_> = rule_hosts.collect();
    let aliases = annotation(ingress, "server-alias")
        .into_iter()
        .flat_map(values::list);
    let mut other_names = 0;
    for alias in aliases.flat_map(str::split_whitespace) {
        other_names += 1 + usize::from(alias.starts_with('.'));
        if is_compatible && (alias.starts_with('~') || alias.ends_with(".*")) {
            usage.add_regex(alias);
        }
    }
    if is_on(ingress, "from-to-www-redirect") {
        other_names += hosts.len();
    }
    usage.add_rules(
        other_names + usize::from(ingress.default_backend.is_some()),
        1,
    );

    for name in ["server-snippet", "configuration-snippet"] {
        let parsed = annotation(ingress, name).and_then(|text| snippet_syntax::parse(text).ok());
        let directives = parsed.unwrap_or_default();
        add_regexes(&directives, &mut usage);
        if name == "server-snippet" {
            let locations = directives.iter().filter(|one| one.name == "location");
            usage.add_rules(locations.count(), hosts.len());
        }
    }
    let patterns = REGEX_ANNOTATIONS
        .iter()
        .filter_map(|name| annotation(ingress, name));
    patterns.for_each(|text| usage.add_regex(text));

    let (is_regex, mut automata) = (regex_test(ingress), Automata::default());
    let (uses_regexes, rewrites) = (is_on(ingress, "use-regex"), rewrite_test(ingress));
    let target = annotation(ingress, "rewrite-target");
    let reads_groups = uses_regexes && captures::reads_groups(ingress);
    for rule in &ingress.rules {
        usage.add_rules(rule.paths.len(), 1);
        for path in &rule.paths {
            if is_regex(path) {
                let has_unicode = !(is_compatible || uses_regexes || rewrites(path));
                usage.add_ingress_regex(&path.path, has_unicode, &mut automata);
            } else if is_compatible {
                usage.add_forced_regex(&path.path, &mut automata);
            }
            let is_target = is_compatible && target == Some(&*path.path);
            if rewrites(path)
                || is_target
                || (uses_regexes && captures::are_needed(&path.path, reads_groups))
            {
                usage.add_path_copy(&path.path);
            }
        }
    }
    let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    let references = paths.filter(|path| matches!(path.backend, IngressBackend::TrafficRoute(_)));
    usage.add_rules(references.count(), RULES_PER_REFERENCE);
    if let Some((IngressBackend::TrafficRoute(_), _)) = ingress.default_backend {
        usage.add_rules(RULES_PER_REFERENCE, hosts.len().max(1));
    }
    hosts.extend(ingress.tls.iter().flat_map(|tls| &tls.hosts).map(Some));
    usage.add_hosts(hosts.len() + other_names);
    usage
}

/// Returns a test of whether a path may be read as a regex. Its `pathType` does not decide, because
/// another Ingress can turn every path of a host into a regex.
pub(super) fn regex_test(ingress: &Ingress) -> impl Fn(&IngressPath) -> bool {
    let (uses_regexes, rewrites) = (is_on(ingress, "use-regex"), rewrite_test(ingress));
    move |path| uses_regexes || rewrites(path) || path.path.contains(REGEX_SYNTAX)
}

fn rewrite_test(ingress: &Ingress) -> impl Fn(&IngressPath) -> bool {
    let target = annotation(ingress, "rewrite-target");
    move |path| target.is_some_and(|target| !target.is_empty() && *target != *path.path)
}

pub(super) fn has_regexes(snippet: &str) -> bool {
    let mut usage = Amounts::default();
    add_regexes(
        &snippet_syntax::parse(snippet).unwrap_or_default(),
        &mut usage,
    );
    usage.regexes > 0
}

fn add_regexes(directives: &[Directive], usage: &mut Amounts) {
    for directive in directives {
        let arguments = directive.arguments.concat();
        let pattern = match directive.name.as_str() {
            "rewrite" => directive.arguments.first().map(String::as_str),
            "location" => Some(arguments.trim_start_matches(['~', '*', '='])),
            "if" => tested_regex(&directive.arguments),
            _ => None,
        };
        if let Some(pattern) = pattern {
            usage.add_regex(pattern);
        }
        add_regexes(directive.block.as_deref().unwrap_or_default(), usage);
    }
}

/// The regex of a condition such as `($uri ~ a)`.
fn tested_regex(words: &[String]) -> Option<&str> {
    let is_operator = |word: &String| matches!(word.as_str(), "~" | "~*" | "!~" | "!~*");
    match &words[words.iter().position(is_operator)? + 1..] {
        [last] => last.strip_suffix(')'),
        rest => rest.first().map(String::as_str),
    }
}

pub(super) fn annotation<'a>(ingress: &'a Ingress, name: &str) -> Option<&'a str> {
    let mut all = ingress.annotations.iter();
    let found = all.find(|one| one.name.split_once('/') == Some((PREFIX, name)))?;
    Some(found.value.trim())
}

pub(super) fn is_on(ingress: &Ingress, name: &str) -> bool {
    annotation(ingress, name).and_then(values::flag) == Some(true)
}
