//! Pairs the listeners of the two sides, and chooses one host for each group of hosts that their
//! rules cannot tell apart.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::automaton::{self, Syntax, TextTest};
use super::side::Side;
use crate::model::{
    Action, Condition, Filter, HostPattern, Listener, ListenerProtocol, Name, TableName, ValueMatch,
};
use crate::proxy::Listening;

/// The same listener on both sides.
#[derive(Default)]
pub(super) struct ListenerPair<'a> {
    pub sides: [Option<&'a Listening>; 2],
    /// The hosts that have rules, on each side.
    served: [HashSet<HostPattern>; 2],
    /// Every host that a rule, a policy or a TLS setting names, on either side.
    named: BTreeSet<HostPattern>,
    host_tests: HashSet<TextTest>,
}

pub(super) struct Listeners<'a> {
    pub all: Vec<ListenerPair<'a>>,
}

/// Who gets a host's requests on each side.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub sides: [Option<&'a Listening>; 2],
    /// The host has moved between the listener for Ingresses and a Gateway.
    pub has_moved: bool,
}

pub(super) struct HostExample {
    /// The pattern that the example stands for.
    pub pattern: String,
    pub listeners: Vec<usize>,
}

/// The port that clients dial. A Service or a load balancer maps the usual ports to the listeners
/// for Ingresses.
pub(super) fn public_port(listener: &Listener) -> u16 {
    listener
        .http_options
        .public_port
        .unwrap_or(match listener.protocol {
            ListenerProtocol::Http => 80,
            ListenerProtocol::Https => 443,
            _ => listener.address.port(),
        })
}

impl<'a> Listeners<'a> {
    pub(super) fn new(sides: [&'a Side; 2]) -> Self {
        let mut pairs = BTreeMap::<_, ListenerPair<'a>>::new();
        for (index, side) in sides.into_iter().enumerate() {
            for listening in side.inspector.listeners.iter() {
                let listener = listening.listener();
                let port = public_port(listener);
                let key = (listener.protocol.has_tls(), port, listener.name.clone());
                let pair = pairs.entry(key).or_default();
                if pair.sides[index].replace(listening).is_none() {
                    pair.add_hosts(side, index, &listener.table);
                }
            }
        }
        Self {
            all: pairs.into_values().collect(),
        }
    }

    /// Returns false as well if some regexes for hosts are too large to analyse.
    pub(super) fn host_examples(&self) -> (BTreeMap<String, HostExample>, bool) {
        let named = BTreeSet::from_iter(self.all.iter().flat_map(|pair| &pair.named));
        let under = |suffix: &str| {
            let labels = (0..).map(|number| match number {
                0 => format!("other.{suffix}"),
                _ => format!("other-{number}.{suffix}"),
            });
            let mut free = labels.filter(|name| {
                let name = Name::from(&**name);
                !named.contains(&HostPattern::Exact(name.clone()))
                    && !named.contains(&HostPattern::Wildcard(name))
            });
            free.next().unwrap_or_default()
        };
        let (mut all, mut is_complete) = (BTreeMap::<String, HostExample>::new(), true);
        for (index, pair) in self.all.iter().enumerate() {
            let mut add = |host: String, pattern: String| {
                let listeners = Vec::new();
                let example = (all.entry(host)).or_insert(HostExample { pattern, listeners });
                (example.listeners)
                    .extend((example.listeners.last() != Some(&index)).then_some(index));
            };
            let protocol = pair.listener().protocol;
            if !protocol.is_http() && !protocol.has_tls() {
                add(String::new(), "*".into());
                continue;
            }
            add(under("invalid"), "*".into());
            for pattern in &pair.named {
                match pattern {
                    HostPattern::Exact(name) => add(name.to_string(), pattern.to_string()),
                    HostPattern::Wildcard(suffix) => {
                        add(under(suffix), pattern.to_string());
                        add(format!("sub.{}", under(suffix)), pattern.to_string());
                    }
                    HostPattern::Any => {}
                }
            }
            if !pair.host_tests.is_empty() {
                let examples = pair.examples_for_tests();
                is_complete &= !examples.is_incomplete;
                (examples.texts.into_iter()).for_each(|host| add(host.clone(), host));
            }
        }
        (all, is_complete)
    }

    /// The address that a name resolves to is not known. So a host that leaves the listener for
    /// Ingresses as it comes to a Gateway, or the reverse, is taken to have moved.
    pub(super) fn entries(&self, host: &str, listeners: &[usize]) -> Vec<Entry<'a>> {
        let pairs = Vec::from_iter(listeners.iter().map(|&index| &self.all[index]));
        let mut entries = Vec::from_iter(pairs.iter().map(|pair| {
            Some(Entry {
                sides: pair.sides,
                has_moved: false,
            })
        }));
        let ranks = Vec::from_iter(pairs.iter().map(|pair| pair.ranks(host)));
        for from in (0..pairs.len()).filter(|&at| ranks[at][0] > ranks[at][1]) {
            let to = (0..pairs.len()).find(|&at| {
                ranks[at][0] < ranks[at][1]
                    && entries[at].is_some()
                    && pairs[from].may_hand_over_to(pairs[at])
            });
            if let Some(to) = to {
                entries[to] = None;
                entries[from] = Some(Entry {
                    sides: [pairs[from].sides[0], pairs[to].sides[1]],
                    has_moved: true,
                });
            }
        }
        entries.into_iter().flatten().collect()
    }
}

impl<'a> ListenerPair<'a> {
    pub(super) fn listener(&self) -> &'a Listener {
        let listening = self.sides[0].or(self.sides[1]);
        listening.expect("one side has the listener").listener()
    }

    pub(super) fn has_host_tests(&self) -> bool {
        !self.host_tests.is_empty()
    }

    /// How specific the most specific host with rules is, on each side.
    pub(super) fn ranks(&self, host: &str) -> [usize; 2] {
        let patterns = Vec::from_iter(HostPattern::Exact(host.into()).with_wildcards());
        self.served.each_ref().map(|served| {
            let found = patterns.iter().position(|one| served.contains(one));
            found.map_or(0, |index| patterns.len() - index)
        })
    }

    fn may_hand_over_to(&self, other: &Self) -> bool {
        let [own, other] = [self.listener(), other.listener()];
        let [public, internal] = [TableName::public(), TableName::internal()];
        (own.table == public) != (other.table == public)
            && ![&own.table, &other.table].contains(&&internal)
            && (own.protocol.has_tls(), public_port(own))
                == (other.protocol.has_tls(), public_port(other))
    }

    fn add_hosts(&mut self, side: &Side, index: usize, first: &TableName) {
        let (mut pending, mut seen) = (vec![first.clone()], BTreeSet::new());
        let mut policies = HashSet::default();
        while let Some(name) = pending.pop() {
            let Some(table) = side.tables.get(&name).filter(|_| seen.insert(name.clone())) else {
                continue;
            };
            self.named.extend(table.named_hosts());
            for (host, route) in table.routes() {
                match &route.rule.action {
                    Action::Reroute(next) if *next != name => {}
                    _ => drop(self.served[index].insert(host.unwrap_or(HostPattern::Any))),
                }
                self.add_host_tests(&route.rule.conditions);
                for rule in route.with_descendants().iter().map(|one| &one.rule) {
                    if let Action::Reroute(next) = &rule.action {
                        pending.extend((!seen.contains(next)).then(|| next.clone()));
                    }
                    for filter in &rule.filters {
                        self.add_policy_hosts(filter, &mut policies);
                    }
                }
            }
        }
    }

    fn add_host_tests(&mut self, conditions: &[Condition]) {
        for condition in conditions {
            match condition {
                Condition::Host(ValueMatch::Exact(name)) => {
                    let name = name.to_str().ok();
                    (self.named).extend(name.map(|name| HostPattern::Exact(name.into())));
                }
                Condition::Host(ValueMatch::Regex(one) | ValueMatch::NotRegex(one)) => {
                    self.host_tests.insert(TextTest::regex(one.as_str()));
                }
                _ => {}
            }
        }
    }

    fn add_policy_hosts(&mut self, filter: &Filter, seen: &mut HashSet<u64>) {
        let targets = match filter {
            Filter::Policy(policy) if !seen.insert(policy.id()) => return,
            Filter::Policy(policy) => Vec::from_iter(policy.exclusions.iter().map(|one| &**one)),
            Filter::Authorize(all) => Vec::from_iter(all.rules.iter().map(|rule| &rule.target)),
            _ => Vec::new(),
        };
        (self.named).extend(targets.iter().flat_map(|one| one.hosts.iter().cloned()));
        (filter.nested()).for_each(|one| self.add_policy_hosts(one, seen));
    }

    fn examples_for_tests(&self) -> automaton::Examples {
        let required = Vec::from_iter(self.host_tests.iter().cloned());
        let mut tests = required.clone();
        for pattern in &self.named {
            match pattern {
                HostPattern::Exact(name) => tests.push(TextTest::literal(name, "$")),
                HostPattern::Wildcard(suffix) => tests.extend(["[^.]+", ".+"].map(|labels| {
                    TextTest::regex(&format!(r"^{labels}\.{}$", regex::escape(suffix)))
                })),
                HostPattern::Any => {}
            }
        }
        automaton::examples(Syntax::Host, &tests, &required)
    }
}
