//! Makes up a request that a rule matches, for the admin page's Explain buttons.

use std::sync::Arc;

use http::{HeaderMap, Method};
use percent_encoding::{AsciiSet, utf8_percent_encode};
use serde_json::{Value, json};

use super::query::URL_ESCAPES;
use super::{Inspector, example_text, words};
use crate::model::{
    Condition, HostPattern, Listener, ListenerProtocol, Name, PathMatch, TableName, ValueMatch,
    normalise_path,
};
use crate::proxy::Listening;
use crate::redact;
use crate::table::{Lookup, Route, Table};

const PATH_ESCAPES: &AsciiSet = &URL_ESCAPES.add(b'?').add(b'#');

impl Inspector {
    /// Returns `None` if no matching request was found. Credentials in conditions are hidden.
    /// `names` are the names of the table and of a table that leads to it.
    pub(super) fn example_request(
        &self,
        table: &Table,
        names: [Option<&TableName>; 2],
        host: Option<&HostPattern>,
        route: &Arc<Route>,
    ) -> Option<Value> {
        let mut host = match host {
            Some(HostPattern::Exact(name)) => name.to_string(),
            Some(HostPattern::Wildcard(suffix)) => format!("any.{suffix}"),
            Some(HostPattern::Any) | None => "any.invalid".to_owned(),
        };
        let is_stream = words::matching(&route.rule) == words::CONNECTIONS;
        let (mut method, mut target) = (None, None);
        let (mut headers, mut query) = (Vec::new(), Vec::new());
        for condition in route.rule.conditions.iter().filter(|_| !is_stream) {
            match condition {
                Condition::Method(test) => method = value("method", test, "GET"),
                Condition::Host(test) => host = value("host", test, &host).unwrap_or(host),
                Condition::Header(name, test) => {
                    let value = value(name.as_str(), test, "any");
                    headers.extend(value.map(|value| format!("{name}: {value}")));
                }
                Condition::Query(name, test) => {
                    query.extend(value(name, test, "any").map(|value| format!("{name}={value}")));
                }
                Condition::Target(test) => target = value("target", test, "/"),
                Condition::Upgrade(test) => {
                    let value = value("upgrade", test, "websocket");
                    headers.extend(
                        value.map(|value| format!("connection: upgrade\nupgrade: {value}")),
                    );
                }
            }
        }
        let mut target = target.or_else(|| path(table, &host, route))?;
        if !query.is_empty() {
            target.push(if target.contains('?') { '&' } else { '?' });
            target += &query.join("&");
        }
        let listener = names.into_iter().flatten().find_map(|name| {
            (self.listeners.iter())
                .filter(|one| serves(one.listener(), |own| own.table == *name))
                .min_by_key(|one| is_stream == (one.listener().protocol == ListenerProtocol::Http))
        });
        Some(json!({
            "url": format!("http://{host}{target}"),
            "method": method,
            "headers": headers.join("\n"),
            "listener": listener.map(|one| self.listener_id(one)),
        }))
    }

    /// The listener to choose in `explain` for a request that came to this one.
    pub(super) fn listener_of(&self, (name, table): &(Name, TableName)) -> Option<String> {
        let is_it = |own: &Listener| own.name == *name && own.table == *table;
        let found = self
            .listeners
            .iter()
            .find(|one| serves(one.listener(), is_it));
        found.map(|one| self.listener_id(one))
    }

    /// The listener's name, or its address if other listeners have the same name.
    pub(super) fn listener_id(&self, listening: &Listening) -> String {
        let name = &listening.listener().name;
        match self
            .listeners
            .iter()
            .filter(|one| one.listener().name == *name)
            .count()
        {
            1 => name.to_string(),
            _ => listening.address.to_string(),
        }
    }
}

/// Tests the listener, and the listeners that it hands connections to.
fn serves(listener: &Listener, test: impl Fn(&Listener) -> bool) -> bool {
    test(listener) || listener.by_server_name.values().any(|chosen| test(chosen))
}

/// Prefers a path that no other rule takes first.
fn path(table: &Table, host: &str, route: &Arc<Route>) -> Option<String> {
    let texts: Box<dyn Iterator<Item = String>> = match &route.rule.path {
        PathMatch::Regex(pattern, _) => Box::new(example_text::candidates(pattern)),
        literal => {
            let longer = format!("{}/any", literal.text().trim_end_matches('/'));
            Box::new([literal.text().to_owned(), longer].into_iter())
        }
    };
    let mut matching = texts.filter_map(|text| {
        let slash = if text.starts_with('/') { "" } else { "/" };
        let path = format!("{slash}{}", utf8_percent_encode(&text, PATH_ESCAPES));
        let path = normalise_path(&path)?.into_owned();
        (route.matches_path(&path) && !route.is_undecided(&path)).then_some(path)
    });
    let wins = |path: &String| {
        let winner = table.route(&Lookup {
            host,
            path,
            query: "",
            method: &Method::GET,
            headers: &HeaderMap::new(),
            upgrade: None,
        });
        winner.is_some_and(|winner| Arc::ptr_eq(winner, route))
    };
    let first = matching.next()?;
    match !route.rule.conditions.is_empty() || wins(&first) {
        true => Some(first),
        false => matching.find(wins).or(Some(first)),
    }
}

/// Returns `None` if the value must be absent, or if no accepted value was found.
fn value(name: &str, test: &ValueMatch, usual: &str) -> Option<String> {
    let is_accepted = |text: &String| test.accepts(Some(text.as_bytes()));
    let found = match test {
        ValueMatch::Exact(exact) => return Some(redact::value(name, exact.as_bytes())),
        _ if is_accepted(&usual.to_owned()) => return Some(usual.to_owned()),
        ValueMatch::Regex(pattern) => example_text::candidates(pattern.as_str()).find(is_accepted),
        ValueMatch::NotRegex(_) => Some("0".to_owned()).filter(is_accepted),
        ValueMatch::Present | ValueMatch::Absent => None,
    };
    found.map(|text| redact::value(name, text.as_bytes()))
}
