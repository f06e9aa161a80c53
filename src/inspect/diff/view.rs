//! What one listener does for one host: its TLS settings, and the rules that a request can reach.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use rustls::sign::CertifiedKey;

use super::side::Side;
use crate::api::ObjectKey;
use crate::model::{Action, ClientPolicy, Filter, PathMatch, Selection, TableName, TlsMode};
use crate::proxy::Listening;
use crate::table::Route;

/// A table, and the host that is looked up in it.
pub(super) type Lookup = (TableName, String);

pub(super) struct View<'a> {
    pub side: &'a Side,
    /// `None` if this side has no such listener.
    pub listening: Option<&'a Listening>,
    pub host: String,
    pub tls: Tls<'a>,
    pub rules: Rules<'a>,
    /// The lookups that those rules lead to.
    pub further: BTreeMap<Lookup, Rules<'a>>,
}

#[derive(Default)]
pub(super) struct Tls<'a> {
    pub mode: Option<TlsMode>,
    pub clients: Option<&'a Arc<ClientPolicy>>,
    pub certificate: Option<&'a Arc<CertifiedKey>>,
    /// The Secret that has the certificate, if it was not supplied.
    pub missing_secret: Option<&'a ObjectKey>,
}

/// Rules in order of precedence.
#[derive(Default)]
pub(super) struct Rules<'a> {
    pub routes: Vec<&'a Route>,
    /// Most hosts have not changed, and never need an index.
    index: OnceCell<Index<'a>>,
}

#[derive(Default)]
struct Index<'a> {
    by_literal: HashMap<&'a str, Vec<usize>>,
    regexes: Vec<usize>,
}

impl<'a> View<'a> {
    pub(super) fn new(side: &'a Side, listening: Option<&'a Listening>, host: &str) -> Self {
        let mut view = Self {
            side,
            listening,
            host: host.to_owned(),
            tls: Tls::default(),
            rules: Rules::default(),
            further: BTreeMap::new(),
        };
        let Some(listener) = listening.map(Listening::listener) else {
            return view;
        };
        let table = &side.tables[&listener.table];
        if listener.protocol.has_tls() {
            let config = table.sni_config(host);
            let own = config.and_then(|config| config.pairs.first());
            let gateway = (listener.table != TableName::public()).then_some(&*listener.table.0);
            view.tls = Tls {
                missing_secret: side.assumptions.certificate(gateway, host),
                mode: config.map(|config| config.handling),
                clients: (config.map_or(&table.clients, |config| &config.clients)).as_ref(),
                certificate: own.map(|pair| &pair.key).or(table.certificate(host)),
            };
        }
        view.rules = Rules::of(side, &listener.table, host);
        let mut pending = view.rules.lookups(host);
        while let Some(lookup) = pending.pop() {
            if let Entry::Vacant(entry) = view.further.entry(lookup) {
                let rules = Rules::of(side, &entry.key().0, &entry.key().1);
                pending.extend(rules.lookups(host));
                entry.insert(rules);
            }
        }
        view
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &'a Route> {
        let all = std::iter::once(&self.rules).chain(self.further.values());
        all.flat_map(|rules| rules.routes.iter().copied())
    }

    pub(super) fn has_tls(&self) -> bool {
        (self.listening).is_some_and(|one| one.listener().protocol.has_tls())
    }

    /// Whether the listener relays bytes instead of reading requests.
    pub(super) fn is_stream(&self) -> bool {
        match self.tls.mode {
            Some(mode) => matches!(mode, TlsMode::Terminate | TlsMode::Passthrough),
            None => (self.listening).is_some_and(|one| !one.listener().protocol.is_http()),
        }
    }
}

impl<'a> Rules<'a> {
    fn of(side: &'a Side, table: &TableName, host: &str) -> Self {
        let table = side.tables.get(table);
        Self {
            routes: table.map_or(Vec::new(), |table| table.routes_for(host)),
            index: OnceCell::new(),
        }
    }

    fn lookups(&self, host: &str) -> Vec<Lookup> {
        let mut found = Vec::new();
        for route in &self.routes {
            add_lookups(route, host, &mut found);
        }
        found
    }

    /// The rules whose path matches, and those whose regex cannot be analysed.
    pub(super) fn candidates(&self, path: &str) -> impl Iterator<Item = &'a Route> {
        let index = self.index.get_or_init(|| {
            let mut index = Index::default();
            for (rank, route) in self.routes.iter().enumerate() {
                match &route.rule.path {
                    PathMatch::Regex(..) => index.regexes.push(rank),
                    other => index.by_literal.entry(other.text()).or_default().push(rank),
                }
            }
            index
        });
        let starts = (0..=path.len()).filter_map(|end| index.by_literal.get(path.get(..end)?));
        let mut ranks = Vec::from_iter(starts.flatten().chain(&index.regexes).copied());
        ranks.sort_unstable();
        (ranks.into_iter().map(|rank| self.routes[rank]))
            .filter(move |route| route.backtracks() || route.matches_path(path))
    }
}

fn add_lookups(route: &Route, host: &str, found: &mut Vec<Lookup>) {
    if route.next_route.is_none() {
        return;
    }
    let all = route.with_descendants();
    let filters = all.iter().flat_map(|one| &one.rule.filters);
    let selected =
        Vec::from_iter(
            Filter::ungrouped(filters)
                .into_iter()
                .filter_map(|filter| match filter {
                    Filter::Select(Selection::Host(name)) => Some(&**name),
                    _ => None,
                }),
        );
    for one in &all {
        if let Action::Reroute(table) = &one.rule.action {
            let is_always_selected = all.len() == 1 && !selected.is_empty();
            let hosts = (selected.iter().copied()).chain((!is_always_selected).then_some(host));
            found.extend(hosts.map(|host| (table.clone(), host.to_owned())));
        }
    }
}
