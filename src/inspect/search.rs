//! Searches and pages a list of the admin page.

use std::collections::BTreeSet;

use http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};

use crate::model::normalise_path;
use crate::table::{Lookup, Route, Table};

const MAX_TERMS: usize = 16;

/// The part of a list that is asked for.
pub(crate) struct ListQuery {
    /// An item must match all the terms.
    pub(super) terms: Vec<Term>,
    pub(crate) offset: usize,
    pub(crate) limit: usize,
}

pub(super) struct Term {
    /// The text is in lower case.
    text: String,
    is_quoted: bool,
    /// The term as a URL or a host name, if it could be one.
    url: Option<Uri>,
}

/// What the terms are compared with.
pub(super) struct Searchable {
    /// A term in quotes must equal one of the names.
    pub names: Vec<String>,
    /// Any other term must be part of a name or of this text.
    pub text: String,
}

impl ListQuery {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            terms: Vec::new(),
            offset: 0,
            limit,
        }
    }

    pub(crate) fn set_search(&mut self, text: &str) {
        let mut terms = Vec::new();
        let mut rest = text.trim_start();
        while !rest.is_empty() && terms.len() < MAX_TERMS {
            let quoted = rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
            let word = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            // A quote that is not closed yet is left out.
            let (term, after) = quoted.unwrap_or((word.0.trim_start_matches('"'), word.1));
            terms.push(Term {
                text: term.to_lowercase(),
                is_quoted: quoted.is_some(),
                url: parse_url(term).filter(|_| quoted.is_none()),
            });
            rest = after.trim_start();
        }
        self.terms = terms;
    }

    pub(super) fn search<T>(&self, all: &mut Vec<T>, describe: impl Fn(&T) -> Searchable) {
        self.search_with(all, describe, |_, _| false);
    }

    /// `also_matches` gets an item and the index of a term that its text does not match.
    pub(super) fn search_with<T>(
        &self,
        all: &mut Vec<T>,
        describe: impl Fn(&T) -> Searchable,
        also_matches: impl Fn(&T, usize) -> bool,
    ) {
        if self.terms.is_empty() {
            return;
        }
        all.retain(|item| {
            let Searchable { names, text } = describe(item);
            let text = format!("{} {text}", names.join(" ")).to_lowercase();
            (self.terms.iter().enumerate()).all(|(index, term)| match term.is_quoted {
                true => names.iter().any(|name| name.to_lowercase() == term.text),
                false => text.contains(&term.text) || also_matches(item, index),
            })
        });
    }

    pub(super) fn paginate<T>(&self, all: Vec<T>, describe: impl FnMut(T) -> Value) -> Value {
        let total = all.len();
        let items = all.into_iter().skip(self.offset).take(self.limit);
        json!({"total": total, "items": Value::from_iter(items.map(describe))})
    }
}

fn parse_url(text: &str) -> Option<Uri> {
    // The query is left out, because browsers send characters there that a `Uri` cannot hold.
    let text = text.split(['?', '#']).next()?;
    let has_dot = || {
        text.split('/')
            .next()
            .is_some_and(|host| host.contains('.'))
    };
    match text.split_once('/') {
        _ if text.contains("://") => text.parse().ok(),
        _ if !has_dot() => None,
        Some(_) => format!("any://{text}").parse().ok(),
        None => text.parse().ok(),
    }
}

impl Term {
    /// The rules that may serve this URL, or any path of this host name. Whether a rule with
    /// conditions does so depends on the rest of the request.
    pub(super) fn routes_in<'t>(&self, table: &'t Table) -> Vec<&'t Route> {
        let Some((url, host)) = self.url.as_ref().and_then(|url| Some((url, url.host()?))) else {
            return Vec::new();
        };
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let mut routes = table.routes_for(&host);
        if let Some(path) = normalise_path(url.path()).filter(|_| url.scheme().is_some()) {
            let winner = table.route(&Lookup {
                host: &host,
                path: &path,
                query: "",
                method: &Method::GET,
                headers: &HeaderMap::new(),
                upgrade: None,
            });
            routes.retain(|route| match route.rule.conditions.is_empty() {
                true => winner.is_some_and(|winner| std::ptr::eq(&**winner, *route)),
                false => route.matches_path(&path),
            });
        }
        // Without a scheme, any word with a dot would find the rules that take every host.
        if !self.text.contains("://") {
            let of_any_host = table.routes_for("").into_iter().map(std::ptr::from_ref);
            let of_any_host = BTreeSet::from_iter(of_any_host);
            routes.retain(|route| !of_any_host.contains(&std::ptr::from_ref(*route)));
        }
        routes
    }
}
