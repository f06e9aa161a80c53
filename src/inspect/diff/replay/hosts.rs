//! The listeners and rules of the hosts in a log, in a cache of a bounded size.

use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::inspect::diff::classes::example_on;
use crate::inspect::diff::listeners::{Entry, ListenerPair, public_port};
use crate::inspect::diff::request::{Decisions, Request};
use crate::inspect::diff::view::View;
use crate::inspect::diff::{Diff, has_only_self_signed_https, search, settings};
use crate::proxy::Listening;
use crate::table::{Route, Table};

const MAX_CACHED_BYTES: usize = 128 << 20;
/// These two sizes are estimates.
const BYTES_PER_VIEW: usize = 1024;
const BYTES_PER_ROUTE: usize = 64;

pub(super) struct Hosts<'a> {
    /// One name for each group of hosts that the rules cannot tell apart.
    pub examples: Vec<String>,
    /// Exact names, and wildcards with their `*.`.
    patterns: HashSet<String>,
    has_regexes: bool,
    cached: HashMap<String, Rc<Host<'a>>>,
    bytes: usize,
    next_id: usize,
}

pub(super) struct Host<'a> {
    pub listeners: Vec<HostListener<'a>>,
    pub has_changes: bool,
}

/// What one listener does for one host, before and after.
pub(super) struct HostListener<'a> {
    /// No other value of this type has had the same id.
    pub id: usize,
    pub views: [View<'a>; 2],
    /// A side has its table here if the host and the path alone choose the rule.
    pub plain_tables: [Option<Arc<Table>>; 2],
    pub has_changed_rules: bool,
    /// The changes that affect every request, such as a new certificate.
    pub settings: Vec<usize>,
    pub matches_decoded_path: bool,
    pub has_tls: bool,
    port: u16,
    /// How specific the listener's rules for the host are. The rules from before count first.
    rank: [usize; 2],
}

impl<'a> Hosts<'a> {
    pub(super) fn new(diff: &Diff<'a>) -> Self {
        let (all, _) = diff.listeners.host_examples();
        Self {
            patterns: all.values().map(|one| one.pattern.clone()).collect(),
            examples: all.into_keys().filter(|name| !name.is_empty()).collect(),
            has_regexes: diff.listeners.all.iter().any(ListenerPair::has_host_tests),
            cached: HashMap::default(),
            bytes: 0,
            next_id: 0,
        }
    }

    pub(super) fn get(&mut self, name: &str, diff: &mut Diff<'a>) -> Rc<Host<'a>> {
        if let Some(host) = self.cached.get(name) {
            return host.clone();
        }
        let group = self.group(name);
        if let Some(host) = self.cached.get(&group) {
            return host.clone();
        }
        if self.bytes > MAX_CACHED_BYTES {
            (self.cached, self.bytes) = Default::default();
        }
        let host = Rc::new(self.build(name, diff));
        self.cached.insert(group, host.clone());
        host
    }

    /// Scanners and wildcards bring endless names, so the names that no rule has share an entry.
    fn group(&self, name: &str) -> String {
        if self.has_regexes || self.patterns.contains(name) {
            return name.to_owned();
        }
        let mut wildcards = name
            .match_indices('.')
            .enumerate()
            .filter_map(|(depth, (at, _))| {
                let pattern = ["*", &name[at..]].concat();
                (self.patterns.contains(&pattern)).then(|| match depth {
                    0 => pattern,
                    _ => ["*.", &pattern].concat(),
                })
            });
        wildcards.next().unwrap_or_else(|| "*".to_owned())
    }

    fn build(&mut self, name: &str, diff: &mut Diff<'a>) -> Host<'a> {
        let indexes = Vec::from_iter(0..diff.listeners.all.len());
        let entries = diff.listeners.entries(name, &indexes);
        let has_moved = entries.iter().any(|entry| entry.has_moved);
        let mut listeners = Vec::new();
        self.bytes += BYTES_PER_VIEW;
        for entry in entries {
            let views = diff.views(entry.sides, name);
            let is_absent = |view: &View<'_>| view.listening.is_none() || view.is_stream();
            let is_skipped = has_moved && !entry.has_moved && has_only_self_signed_https(&views);
            if !views.iter().all(is_absent) && !is_skipped {
                let size =
                    |view: &View<'_>| BYTES_PER_VIEW + BYTES_PER_ROUTE * view.routes().count();
                self.bytes += views.iter().map(size).sum::<usize>();
                self.next_id += 1;
                listeners.push(HostListener::new(self.next_id, entry, views, diff));
            }
        }
        let has_changes =
            |one: &HostListener<'_>| one.has_changed_rules || !one.settings.is_empty();
        Host {
            has_changes: listeners.iter().any(has_changes),
            listeners,
        }
    }
}

impl Host<'_> {
    pub(super) fn has_rules(&self, has_tls: bool) -> bool {
        (self.listeners.iter()).any(|one| one.has_tls == has_tls && one.rank != [0, 0])
    }

    /// A log does not name the listener. The request came to a listener that has rules for its host.
    pub(super) fn listeners_for(
        &self,
        has_tls: bool,
        port: Option<u16>,
    ) -> impl Iterator<Item = usize> {
        let port = port.unwrap_or(if has_tls { 443 } else { 80 });
        let is_usual = matches!(port, 80 | 443);
        let rank = move |one: &HostListener<'_>| {
            let has_port = one.port == port;
            (
                has_port && !is_usual && one.rank != [0, 0],
                one.rank,
                has_port,
            )
        };
        let all =
            (self.listeners.iter().enumerate()).filter(move |(_, one)| one.has_tls == has_tls);
        let best = all.clone().map(|(_, one)| rank(one)).max();
        all.filter_map(move |(index, one)| (Some(rank(one)) == best).then_some(index))
    }
}

impl<'a> HostListener<'a> {
    fn new(id: usize, entry: Entry<'a>, views: [View<'a>; 2], diff: &mut Diff<'a>) -> Self {
        let side = usize::from(entry.sides[0].is_none());
        let address = |one: Option<&Listening>| one.map(ptr::from_ref);
        let is_own =
            |pair: &&ListenerPair<'a>| address(pair.sides[side]) == address(entry.sides[side]);
        let pair = diff.listeners.all.iter().find(is_own);
        let pair = pair.expect("an entry is made from pairs");
        let (listener, [before, after]) = (pair.listener(), pair.ranks(&views[0].host));
        let changed = settings::certificate(&views)
            .into_iter()
            .chain(settings::listener(pair));
        let request = Request::new("/".into());
        let example = || example_on(&views, &Decisions::new(&request));
        let settings = changed.map(|one| diff.classes.add_setting(one, Vec::new(), example));
        Self {
            id,
            settings: settings.collect(),
            plain_tables: views.each_ref().map(plain_table),
            has_changed_rules: !search::is_unchanged(&views),
            matches_decoded_path: (entry.sides.iter().flatten())
                .all(|one| one.listener().http_options.matches_decoded_path),
            has_tls: listener.protocol.has_tls(),
            port: public_port(listener),
            rank: [before, if before == 0 { after } else { 0 }],
            views,
        }
    }
}

fn plain_table(view: &View<'_>) -> Option<Arc<Table>> {
    let is_plain = |route: &Route| route.rule.conditions.is_empty() && !route.backtracks();
    let listening = view.listening?;
    (view.further.is_empty() && view.routes().all(is_plain)).then(|| listening.table())
}
