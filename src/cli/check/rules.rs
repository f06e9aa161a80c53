//! A rule in words.

use crate::model::{
    Action, Backend, Condition, Fact, Filter, HostPattern, Model, PathMatch, Piece, Protocol, Rule,
    TableName, Template, ValueMatch,
};

pub(super) fn describe(
    table: &TableName,
    host: Option<&HostPattern>,
    rule: &Rule,
    model: &Model,
) -> String {
    let mut text = match host {
        Some(host) => format!("{host} {}", path(&rule.path)),
        None => "anything unmatched".to_owned(),
    };
    let is_stream = matches!(&rule.conditions[..], [Condition::Method(ValueMatch::Exact(method))] if method == "CONNECT");
    if let Some(host) = host.filter(|_| is_stream && *table == TableName::public()) {
        return format!(
            "{host} TLS, passed through -> {}",
            action(&rule.action, model)
        );
    }
    for condition in &rule.conditions {
        text += &match condition {
            Condition::Method(test) => format!(" if method {}", value(test)),
            Condition::Host(test) => format!(" if host {}", value(test)),
            Condition::Header(name, test) => format!(" if header {name} {}", value(test)),
            Condition::Query(name, test) => format!(" if query {name:?} {}", value(test)),
        };
    }
    if *table != TableName::public() {
        text += &format!(" ({})", table.0);
    }
    let answer = rule.filters.iter().find_map(|filter| match filter {
        Filter::Answer(answer) => Some(answer),
        _ => None,
    });
    if let Some(answer) = answer {
        let location = answer
            .location
            .as_ref()
            .map(|location| format!(" to {}", template(location)));
        text += &format!(
            " -> {}{}",
            answer.status.as_str(),
            location.unwrap_or_default()
        );
    } else {
        text += &format!(" -> {}", action(&rule.action, model));
    }
    let mut effects: Vec<_> = rule
        .filters
        .iter()
        .take_while(|filter| !matches!(filter, Filter::Answer(_)))
        .filter_map(effect)
        .filter(|_| rule.action != Action::Refuse || answer.is_some())
        .collect();
    effects.dedup();
    effects
        .iter()
        .fold(text, |text, effect| format!("{text}, {effect}"))
}

/// Of those that a reader would miss.
fn effect(filter: &Filter) -> Option<&'static str> {
    Some(match filter {
        Filter::RedirectToHttps(_) => "HTTP redirects to HTTPS",
        Filter::When(branch) if branch.subject == Fact::Scheme.into() && filter.is_guard() => {
            "HTTP redirects to HTTPS"
        }
        Filter::When(branch) => return branch.then.iter().find_map(effect),
        Filter::Answer(_) => "answers some requests itself",
        Filter::SetTarget(_) => "rewritten",
        Filter::CheckClient(_) => "client certificates",
        Filter::Screen(_) => "address list",
        Filter::Limit(_) => "limited",
        Filter::Authenticate(_) => "authenticated",
        _ => return None,
    })
}

/// Gaps are in capitals.
fn template(template: &Template) -> String {
    let word = |piece: &Piece| match piece {
        Piece::Text(text) => text.escape_debug().to_string(),
        Piece::Fact(Fact::Scheme, _) => "SCHEME".to_owned(),
        Piece::Fact(Fact::AskedHost | Fact::AskedHostName, _) => "HOST".to_owned(),
        Piece::Fact(Fact::AskedTarget | Fact::Path, _) => "/PATH".to_owned(),
        Piece::Fact(Fact::Query(_), _) => "?QUERY".to_owned(),
        Piece::Fact(..) => "VALUE".to_owned(),
    };
    template.pieces().iter().map(word).collect()
}

fn value(test: &ValueMatch) -> String {
    match test {
        ValueMatch::Exact(value) => format!("is {value:?}"),
        ValueMatch::Regex(pattern) => format!("matches {pattern:?}"),
        ValueMatch::Unlike(pattern) => format!("does not match {pattern:?}"),
        ValueMatch::Present => "is present".to_owned(),
        ValueMatch::Absent => "is absent".to_owned(),
    }
}

fn path(path: &PathMatch) -> String {
    match path {
        PathMatch::Exact(path) => format!("exact {path}"),
        PathMatch::Prefix(path) => format!("prefix {path}"),
        PathMatch::StartsWith(start) => format!("starts with {start}"),
        PathMatch::Regex(pattern) if pattern.contains(char::is_control) => {
            format!("regex {pattern:?}")
        }
        PathMatch::Regex(pattern) => format!("regex {pattern}"),
    }
}

fn action(action: &Action, model: &Model) -> String {
    match action {
        Action::Forward(to) => backend(to, model),
        Action::Split(shares) => {
            let total: u64 = shares.iter().map(|share| u64::from(share.weight)).sum();
            let parts = shares.iter().map(|share| {
                let percent = u64::from(share.weight) * 100 / total.max(1);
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

fn backend(backend: &Backend, model: &Model) -> String {
    let service = backend.service.to_string();
    // Port 0 stands for a named port of a Service that is only assumed to exist.
    let mut text = service
        .strip_suffix(":0")
        .unwrap_or(&service)
        .escape_debug()
        .to_string();
    text.push_str(match &backend.protocol {
        Protocol::Http1 => "",
        Protocol::H2c => ", h2c",
        Protocol::Tls(tls) if tls.authorities.is_some() => ", verified TLS",
        Protocol::Tls(_) => ", TLS",
    });
    match model
        .endpoints
        .get(&backend.service)
        .map_or(0, |e| e.members.len())
    {
        0 => {}
        1 => text.push_str(", 1 endpoint"),
        count => text.push_str(&format!(", {count} endpoints")),
    }
    text
}
