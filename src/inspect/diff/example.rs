//! Writes a request as a URL and a command, and tries it on the real pipeline.

use std::collections::BTreeMap;

use http::Uri;

use super::change::Example;
use super::request::{Decisions, Part, Request, RequestTest};
use super::view::View;
use crate::model::ListenerProtocol;
use crate::proxy::{DryRunRequest, DryRunResult};
use crate::redact;

/// `view` is a side that has the listener.
pub(super) fn example(view: &View<'_>, decisions: &Decisions<'_, '_>) -> Example {
    let request = decisions.request;
    let has_tested =
        |is_it: fn(&RequestTest<'_>) -> bool| (decisions.made.iter()).any(|(test, _)| is_it(test));
    let claims = request.claims.iter();
    let method = request.value(&Part::Method).unwrap_or_default();
    let mut example = Example {
        method: [method, "CONNECT"][usize::from(view.is_stream())].to_owned(),
        url: origin(view),
        headers: BTreeMap::new(),
        listener: (view.listening).map_or(String::new(), |one| one.listener().name.to_string()),
        client: has_tested(|test| matches!(test, RequestTest::Client(_))).then_some(request.client),
        identity: request.identity.as_deref().map(str::to_owned),
        claims: Vec::from_iter(claims.map(|(name, value)| (name.to_string(), value.to_string()))),
        command: String::new(),
    };
    if !view.is_stream() {
        example.url += &redact::url(&target(request, shown));
        example.headers = headers(request, shown);
    }
    example.command = command(&example);
    example
}

fn origin(view: &View<'_>) -> String {
    let Some(listener) = view.listening.map(|one| one.listener()) else {
        return String::new();
    };
    let (scheme, default) = match listener.protocol {
        ListenerProtocol::Http => ("http", 80),
        ListenerProtocol::Https | ListenerProtocol::Tls if !view.is_stream() => ("https", 443),
        ListenerProtocol::Https | ListenerProtocol::Tls => ("tls", 0),
        ListenerProtocol::Tcp => ("tcp", 0),
        ListenerProtocol::Udp => ("udp", 0),
    };
    let host = Some(&*view.host).filter(|host| !host.is_empty());
    let host = host.unwrap_or("ADDRESS");
    match super::listeners::public_port(listener) {
        port if port == default => format!("{scheme}://{host}"),
        port => format!("{scheme}://{host}:{port}"),
    }
}

/// A rule may match on a credential. Values that were made up here, or that choose a canary, are
/// no secrets.
fn shown(name: &str, value: &str) -> String {
    match ["", "x", "other", "always", "never"].contains(&value) {
        true => value.to_owned(),
        false => redact::value(name, value.as_bytes()),
    }
}

fn target(request: &Request, show: fn(&str, &str) -> String) -> String {
    let mut target = request.path.clone();
    for (part, value) in &request.parts {
        if let Part::Parameter(name) = part {
            let separator = if target.contains('?') { '&' } else { '?' };
            target += &format!("{separator}{name}={}", show(name, value));
        }
    }
    target
}

fn headers(request: &Request, show: fn(&str, &str) -> String) -> BTreeMap<String, String> {
    let mut all = BTreeMap::<String, String>::new();
    for (part, value) in &request.parts {
        let (name, value) = match part {
            Part::Header(name) => (&**name, show(name, value)),
            Part::Cookie(name) => ("cookie", format!("{name}={}", show(name, value))),
            Part::Method | Part::Parameter(_) => continue,
        };
        (all.entry(name.to_owned()))
            .and_modify(|earlier| *earlier += &format!("; {value}"))
            .or_insert(value);
    }
    all
}

fn command(example: &Example) -> String {
    let url = quoted(&example.url);
    if !example.url.starts_with("http") {
        return format!("gunwale explain {url}");
    }
    let mut words = vec!["curl -i".to_owned()];
    match &*example.method {
        "GET" => {}
        "HEAD" => words.push("-I".into()),
        method => words.push(format!("-X {}", quoted(method))),
    }
    words.extend((example.url.contains(['[', ']', '{', '}'])).then(|| "--globoff".into()));
    words.extend(example.headers.iter().map(|(name, value)| {
        // curl sends an empty header only in this form.
        let line = match value.is_empty() {
            true => format!("{name};"),
            false => format!("{name}: {value}"),
        };
        format!("-H {}", quoted(&line))
    }));
    words.push(url);
    words.join(" ")
}

fn quoted(word: &str) -> String {
    let is_safe = |one: char| one.is_ascii_alphanumeric() || "/:._-%".contains(one);
    match word.chars().all(is_safe) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// What the backend or the client would see of the URL, for each way that a split can take.
pub(super) fn resulting_urls(view: &View<'_>, request: &Request) -> Vec<String> {
    let as_it_is = |_: &str, value: &str| value.to_owned();
    let method = request.value(&Part::Method).unwrap_or_default();
    let authority = origin(view);
    let authority = authority.rsplit('/').next().unwrap_or_default();
    let mut head = format!("{method} {} HTTP/1.1\r\n", target(request, as_it_is));
    head += &format!("host: {authority}\r\n");
    for (name, value) in headers(request, as_it_is) {
        head += &format!("{name}: {value}\r\n");
    }
    let request = DryRunRequest {
        server_name: view.host.clone(),
        head: (head + "\r\n").into(),
        client: request.client,
    };
    let outcomes = (view.listening.iter()).flat_map(|one| one.dry_run(&request).outcomes);
    let url = |bytes: &[u8]| redact::url(&String::from_utf8_lossy(bytes));
    let mut all = Vec::from_iter(outcomes.map(|outcome| match outcome.ending {
        DryRunResult::Forwarded { head: None, .. } => "the connection is relayed".to_owned(),
        DryRunResult::Forwarded {
            head: Some(head), ..
        } => {
            let host = head.host.as_ref().map_or(&[][..], |host| host.as_bytes());
            let service = outcome.steps.last().and_then(|step| {
                let backend = step.route.rule.action.first_backend();
                backend.map(|backend| backend.service.to_string())
            });
            let (service, target) = (service.unwrap_or_default(), url(head.target_to_send()));
            format!("{service} gets {}{target}", url(host))
        }
        DryRunResult::Responded { status, location } => match location {
            Some(location) => {
                // A client reads `https://host` as `https://host/`.
                let parsed = Uri::try_from(location.as_bytes()).map(|uri| uri.to_string());
                let location = parsed
                    .as_ref()
                    .map_or(location.as_bytes(), String::as_bytes);
                format!("{} to {}", status.as_str(), url(location))
            }
            None => status.as_str().to_owned(),
        },
        DryRunResult::Failed { reason, .. } => reason.to_owned(),
    }));
    all.sort();
    all.dedup();
    all
}
