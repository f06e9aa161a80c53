//! Describes a rule in text.

use super::filter_words::url;
use crate::model::{
    Action, Backend, Condition, DirectResponse, Filter, HostPattern, Model, PathMatch, Protocol,
    Rewrite, Rule, TableName, ValueMatch, Variable,
};
use crate::redact::{self, HIDDEN};

/// What a rule matches if it takes whole connections.
pub(super) const CONNECTIONS: &str = "connections";

/// The whole rule in one line, as `check` lists it.
pub(crate) fn line(
    table: &TableName,
    host: Option<&HostPattern>,
    rule: &Rule,
    model: &Model,
) -> String {
    let mut text = match host {
        Some(host) if is_passthrough(rule) && *table == TableName::public() => {
            return format!(
                "{host} TLS, passed through -> {}",
                action(&rule.action, Some(model))
            );
        }
        Some(host) => format!("{host} {}", matching(rule)),
        None => "anything unmatched".to_owned(),
    };
    if *table != TableName::public() {
        text += &format!(" ({})", table.0);
    }
    text += &format!(" -> {}", outcome(rule, Some(model)));
    effects(rule)
        .iter()
        .fold(text, |text, effect| format!("{text}, {effect}"))
}

fn is_passthrough(rule: &Rule) -> bool {
    matches!(&rule.conditions[..], [Condition::Method(ValueMatch::Exact(method))] if method == "CONNECT")
        && rule.origin.kind == "Ingress"
}

pub(crate) fn matching(rule: &Rule) -> String {
    if is_passthrough(rule) || ["TLSRoute", "TCPRoute", "UDPRoute"].contains(&rule.origin.kind) {
        return CONNECTIONS.to_owned();
    }
    let conditions = rule.conditions.iter().map(condition);
    conditions.fold(path(&rule.path), |text, condition| {
        format!("{text} if {condition}")
    })
}

pub(crate) fn condition(condition: &Condition) -> String {
    match condition {
        Condition::Method(test) => format!("method {}", value("method", test)),
        Condition::Host(test) => format!("host {}", value("host", test)),
        Condition::Header(name, test) => format!("header {name} {}", value(name.as_str(), test)),
        Condition::Target(test) => format!("target {}", value("target", test)),
        Condition::Upgrade(test) => format!("upgrade {}", value("upgrade", test)),
        Condition::Query(name, test) => format!("query {name:?} {}", value(name, test)),
    }
}

/// With a model, the text includes the number of endpoints of each backend.
pub(super) fn outcome(rule: &Rule, model: Option<&Model>) -> String {
    match direct_response(rule) {
        Some(answer) => answering(answer),
        None if rule.filters.contains(&Filter::Deny) => "403".to_owned(),
        None => action(&rule.action, model),
    }
}

pub(crate) fn answering(answer: &DirectResponse) -> String {
    let location = answer
        .location
        .as_ref()
        .map(|location| format!(" to {}", url(location)));
    format!("{}{}", answer.status.as_str(), location.unwrap_or_default())
}

fn direct_response(rule: &Rule) -> Option<&DirectResponse> {
    Filter::ungrouped(&rule.filters)
        .into_iter()
        .find_map(|filter| match filter {
            Filter::Respond(answer) => Some(&**answer),
            _ => None,
        })
}

pub(super) fn effects(rule: &Rule) -> Vec<&str> {
    if rule.action == Action::Refuse && direct_response(rule).is_none() {
        return Vec::new();
    }
    let delegated = (rule.action.delegation().into_iter()).flat_map(|(_, only)| &only.filters);
    let reached = Filter::ungrouped(rule.filters.iter().chain(delegated))
        .into_iter()
        .take_while(|filter| !matches!(filter, Filter::Respond(_)));
    let mut effects = Vec::new();
    for effect in reached.filter_map(effect) {
        if !effects.contains(&effect) {
            effects.push(effect);
        }
    }
    effects
}

/// Describes only the filters that a reader would want to see in a one-line summary.
fn effect(filter: &Filter) -> Option<&str> {
    Some(match filter {
        Filter::Policy(policy) => &policy.name,
        Filter::RedirectToHttps(_) => "HTTP redirects to HTTPS",
        Filter::When(branch)
            if branch.subject == Variable::Scheme.into() && filter.controls_access() =>
        {
            "HTTP redirects to HTTPS"
        }
        Filter::When(branch) => return branch.then.iter().find_map(effect),
        Filter::Respond(_) => "answers some requests itself",
        Filter::Rewrite(Rewrite::Target(_)) | Filter::Rewrite(Rewrite::Path(_)) => "rewritten",
        Filter::VerifyClientCertificate(_) => "client certificates",
        Filter::IpAccess(_) => "address list",
        Filter::RateLimit(_) | Filter::KeyedRateLimits(_) => "limited",
        Filter::Authenticate(_) | Filter::ExtAuthz(_) => "authenticated",
        _ => return None,
    })
}

fn value(name: &str, test: &ValueMatch) -> String {
    let quoted = |text: &[u8]| match redact::value(name, text) {
        hidden if hidden == HIDDEN => hidden,
        shown => format!("{shown:?}"),
    };
    match test {
        ValueMatch::Exact(value) => format!("is {}", quoted(value.as_bytes())),
        ValueMatch::Regex(pattern) => format!("matches {}", quoted(pattern.as_str().as_bytes())),
        ValueMatch::NotRegex(pattern) => {
            format!("does not match {}", quoted(pattern.as_str().as_bytes()))
        }
        ValueMatch::Present => "is present".to_owned(),
        ValueMatch::Absent => "is absent".to_owned(),
    }
}

/// Rounded to two decimal places.
pub(crate) fn percent(fraction: f64) -> f64 {
    (fraction * 10_000.0).round() / 100.0
}

fn path(path: &PathMatch) -> String {
    match path {
        PathMatch::Exact(path) => format!("exact {path}"),
        PathMatch::Prefix(path) => format!("prefix {path}"),
        PathMatch::StartsWith(start) => format!("starts with {start}"),
        PathMatch::Regex(pattern, _) if pattern.contains(char::is_control) => {
            format!("regex {pattern:?}")
        }
        PathMatch::Regex(pattern, _) => format!("regex {pattern}"),
    }
}

fn action(action: &Action, model: Option<&Model>) -> String {
    if let Some((delegation, only)) = action.delegation() {
        let origin = delegation.origin.to_string();
        let inner = self::action(&only.action, model);
        return format!("{} ({inner})", origin.escape_debug());
    }
    match action {
        Action::Forward(to) => backend(to, model),
        Action::Split(shares) => {
            let total: u64 = shares.iter().map(|share| u64::from(share.weight)).sum();
            let parts = shares.iter().map(|share| {
                let percent = percent(f64::from(share.weight) / total.max(1) as f64);
                format!("{percent}% {}", self::action(&share.action, model))
            });
            parts.collect::<Vec<_>>().join("; ")
        }
        Action::Reroute(table) if *table == TableName::public() => {
            "another host's rules".to_owned()
        }
        Action::Reroute(table) => format!("the {} listener's rules", table.0),
        Action::Resolve { port, .. } => format!("that host's port {port}"),
        Action::Redirect(redirect) => format!("a {} redirect", redirect.status.as_str()),
        Action::Respond(status, _) => status.as_str().to_owned(),
        Action::Refuse => "503".to_owned(),
        Action::Fail => "500".to_owned(),
    }
}

fn backend(backend: &Backend, model: Option<&Model>) -> String {
    let mut text = service(backend).escape_debug().to_string();
    if backend.protocol != Protocol::Http1 {
        text += &format!(", {}", protocol(&backend.protocol));
    }
    let endpoints = model.and_then(|model| model.endpoints.get(&backend.service));
    match endpoints.map_or(0, |endpoints| endpoints.members.len()) {
        0 => text,
        1 => text + ", 1 endpoint",
        count => format!("{text}, {count} endpoints"),
    }
}

pub(crate) fn service(backend: &Backend) -> String {
    let service = backend.service.to_string();
    // Port 0 stands for a named port of a Service that is only assumed to exist.
    service.strip_suffix(":0").unwrap_or(&service).to_owned()
}

pub(super) fn protocol(protocol: &Protocol) -> &'static str {
    match protocol {
        Protocol::Http1 => "HTTP/1.1",
        Protocol::H2c => "h2c",
        Protocol::Tls(tls) if tls.cas.is_some() => "verified TLS",
        Protocol::Tls(_) => "TLS",
    }
}
