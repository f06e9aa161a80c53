//! How much one object, and one namespace, may ask of the proxy.
//!
//! Each object is measured from its text before it is planned. Which objects fit depends only on
//! the objects that exist, so every replica refuses the same objects.

mod regex_size;
mod regex_text;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::re2::to_regex_syntax;
use crate::api::{Finding, Meta, ObjectKey};
use crate::model::Name;
use regex_size::Size;
pub(crate) use regex_text::required_prefix;
use regex_text::split_prefix;

const OVER_BUDGET: &str = "OverBudget";
/// A path's literal start needs no automaton, so this many of its bytes count as one.
const PREFIX_BYTES_PER_UNIT: usize = 3;
/// A literal path with at most this many dots is an ordinary one, such as `/app.min.js`.
const MAX_ORDINARY_DOTS: usize = 2;
/// Few hosts turn their paths into regexes, so an ordinary path counts as a part of its size.
const ORDINARY_DISCOUNT: u64 = 3;

/// What an object asks for, or a limit on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    /// A rule counts once for each of its hosts, and for each of its backends.
    pub rules: u32,
    pub hosts: u32,
    pub regexes: u32,
    /// The sum of the regexes' lengths, with each part weighted by its compiled size.
    pub regex_length: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Budgets {
    pub object: Amounts,
    pub namespace: Amounts,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            object: Amounts {
                rules: 50_000,
                hosts: 20_000,
                regexes: 12_000,
                regex_length: 2_000_000,
            },
            namespace: Amounts {
                rules: 250_000,
                hosts: 100_000,
                regexes: 25_000,
                regex_length: 4_000_000,
            },
        }
    }
}

/// The words for each amount, and the end of its flags, in the order of [`Amounts::to_array`].
const NAMES: [(&str, &str); 4] = [
    ("rules, counted on each host", "rules"),
    ("hosts", "hosts"),
    ("regexes", "regexes"),
    (
        "characters of regexes, weighted by their compiled size",
        "regex-length",
    ),
];

impl Amounts {
    pub(crate) fn add_rules(&mut self, rules: usize, hosts: usize) {
        add(&mut self.rules, rules.saturating_mul(hosts));
    }

    pub(crate) fn add_hosts(&mut self, hosts: usize) {
        add(&mut self.hosts, hosts);
    }

    /// Adds an RE2 or PCRE regex that is not a rule's path.
    pub(crate) fn add_regex(&mut self, pattern: &str) {
        add(&mut self.regexes, 1);
        let size = Size::of(&to_regex_syntax(pattern));
        add(&mut self.regex_length, size.with_engines());
    }

    /// Adds an RE2 or PCRE regex that is a rule's path.
    pub(crate) fn add_path_regex(&mut self, pattern: &str) {
        add(&mut self.regexes, 1);
        self.add_path_copy(pattern);
    }

    /// Adds the length of a path's regex that is compiled whole, as it is for a rewrite.
    pub(crate) fn add_path_copy(&mut self, pattern: &str) {
        let size = Size::of(&to_regex_syntax(pattern));
        add(&mut self.regex_length, size.units());
    }

    /// Adds an Ingress's path that is a regex. With `has_unicode`, classes such as `\d` may have
    /// their Unicode meaning.
    pub(crate) fn add_ingress_regex<'a>(
        &mut self,
        pattern: &'a str,
        has_unicode: bool,
        automata: &mut Automata<'a>,
    ) {
        add(&mut self.regexes, 1);
        let units = automata.add(pattern, has_unicode, 1);
        add(&mut self.regex_length, units);
    }

    /// Adds a literal path that another Ingress can turn into a regex.
    pub(crate) fn add_forced_regex<'a>(&mut self, path: &'a str, automata: &mut Automata<'a>) {
        let discount = match path.matches('.').count() <= MAX_ORDINARY_DOTS {
            true => ORDINARY_DISCOUNT,
            false => 1,
        };
        add(&mut self.regex_length, automata.add(path, false, discount));
    }

    fn to_array(self) -> [u64; 4] {
        [self.rules, self.hosts, self.regexes, self.regex_length].map(u64::from)
    }

    /// The position of the first amount that is over this limit.
    fn exceeded_by(self, amounts: [u64; 4]) -> Option<usize> {
        (amounts.into_iter().zip(self.to_array())).position(|(amount, limit)| amount > limit)
    }
}

/// The automata that an object's paths need. Paths that differ only in their literal start share
/// one.
#[derive(Default)]
pub(crate) struct Automata<'a>(BTreeSet<(&'a str, bool)>);

impl<'a> Automata<'a> {
    /// Returns what the path adds to the length of the object's regexes.
    fn add(&mut self, pattern: &'a str, has_unicode: bool, discount: u64) -> u64 {
        let (prefix, rest) = split_prefix(pattern);
        let of_prefix = prefix.len().div_ceil(PREFIX_BYTES_PER_UNIT) as u64;
        if rest.is_empty() || self.0.contains(&(rest, has_unicode)) {
            // Each path still keeps its text.
            return pattern.len().div_ceil(PREFIX_BYTES_PER_UNIT) as u64;
        }
        let units = match Size::of(&to_regex_syntax(rest)) {
            Size::Linear(units) => {
                self.0.insert((rest, has_unicode));
                units / discount
            }
            Size::Whole(_) => Size::of(&to_regex_syntax(pattern)).units(),
        };
        // A path with Unicode classes is never run by backtracking.
        let with_unicode = match has_unicode.then(|| Size::of(rest)) {
            Some(Size::Linear(units)) => units,
            _ => 0,
        };
        units.max(with_unicode).saturating_add(of_prefix)
    }
}

fn add(total: &mut u32, more: impl TryInto<u32>) {
    *total = total.saturating_add(more.try_into().unwrap_or(u32::MAX));
}

/// Records what each object asks for, and decides which objects are refused.
pub(crate) struct BudgetUsage {
    budgets: Budgets,
    /// The objects that are over their own budget, each with the position of the amount. They take
    /// nothing from their namespace.
    too_large: BTreeMap<ObjectKey, usize>,
    namespaces: BTreeMap<Name, NamespaceUsage>,
    to_settle: BTreeSet<Name>,
    /// The objects whose verdict has changed since they were last planned.
    to_plan: BTreeSet<ObjectKey>,
}

#[derive(Default)]
struct NamespaceUsage {
    objects: BTreeMap<ObjectKey, (Timestamp, Amounts)>,
    /// The sum over `objects`, including those that do not fit.
    total: [u64; 4],
    /// The objects that do not fit, each with the position of the amount.
    refused: BTreeMap<ObjectKey, usize>,
}

impl BudgetUsage {
    pub(crate) fn new(budgets: Budgets) -> Self {
        Self {
            budgets,
            too_large: BTreeMap::new(),
            namespaces: BTreeMap::new(),
            to_settle: BTreeSet::new(),
            to_plan: BTreeSet::new(),
        }
    }

    /// Records an object that is about to be planned. `None` gives its share back.
    pub(crate) fn set(&mut self, key: &ObjectKey, usage: Option<(&Meta, Amounts)>) {
        let mut new = usage.map(|(meta, amounts)| (meta.created_or_max(), amounts));
        self.too_large.remove(key);
        let limit = self.budgets.object;
        if let Some(position) = new.and_then(|(_, amounts)| limit.exceeded_by(amounts.to_array())) {
            self.too_large.insert(key.clone(), position);
            new = None;
        }
        let account = self.namespaces.get(&key.namespace);
        let old = account.and_then(|account| account.objects.get(key).copied());
        if old == new {
            return;
        }
        let account = self.namespaces.entry(key.namespace.clone()).or_default();
        match new {
            Some(new) => account.objects.insert(key.clone(), new),
            None => account.objects.remove(key),
        };
        let [old, new] = [old, new].map(|entry| entry.unwrap_or_default().1.to_array());
        account.total = std::array::from_fn(|index| account.total[index] + new[index] - old[index]);
        self.to_settle.insert(key.namespace.clone());
    }

    /// Decides for every namespace that has changed. Returns the objects that `is_mine` accepts and
    /// that must be planned again because of it.
    pub(crate) fn settle(&mut self, is_mine: impl Fn(&ObjectKey) -> bool) -> Vec<ObjectKey> {
        for namespace in std::mem::take(&mut self.to_settle) {
            let Some(account) = self.namespaces.get_mut(&namespace) else {
                continue;
            };
            let new = account.refusals(self.budgets.namespace);
            let old = std::mem::replace(&mut account.refused, new);
            let both = old.keys().chain(account.refused.keys());
            let changed = both.filter(|key| old.get(key) != account.refused.get(key));
            self.to_plan.extend(changed.cloned());
            if account.objects.is_empty() {
                self.namespaces.remove(&namespace);
            }
        }
        self.to_plan.extract_if(.., is_mine).collect()
    }

    /// Says why the object is refused, if it is. The message has no count of what the object uses,
    /// so that the webhook does not see a new error when the object is reduced in steps.
    pub(crate) fn refusal(&self, key: &ObjectKey) -> Option<Finding> {
        let (message, fix) = if let Some(&position) = self.too_large.get(key) {
            let (limit, (what, flag)) = (self.budgets.object.to_array()[position], NAMES[position]);
            (
                format!("{key} has more than {limit} {what}"),
                format!("make it smaller, or raise --max-object-{flag}"),
            )
        } else {
            let position = *self.namespaces.get(&key.namespace)?.refused.get(key)?;
            let (limit, (what, flag)) =
                (self.budgets.namespace.to_array()[position], NAMES[position]);
            (
                format!(
                    "{key} and the older objects of its namespace have more than {limit} {what}"
                ),
                format!("remove some, or raise --max-namespace-{flag}"),
            )
        };
        let finding = Finding::error(OVER_BUDGET, message + ", so its rules return 503");
        Some(finding.fix(fix).at("spec", 0))
    }
}

impl NamespaceUsage {
    /// Admits the oldest objects first. An object that does not fit takes nothing, so a newer and
    /// smaller object may still fit.
    fn refusals(&self, limit: Amounts) -> BTreeMap<ObjectKey, usize> {
        let (mut used, mut refused) = ([0; 4], BTreeMap::new());
        if limit.exceeded_by(self.total).is_none() {
            return refused;
        }
        let mut objects = Vec::from_iter(&self.objects);
        // The sort is stable, so objects of the same age stay in the order of their keys.
        objects.sort_by_key(|(_, (created, _))| created);
        for (key, (_, amounts)) in objects {
            let sum = std::array::from_fn(|index| used[index] + amounts.to_array()[index]);
            match limit.exceeded_by(sum) {
                Some(position) => drop(refused.insert(key.clone(), position)),
                None => used = sum,
            }
        }
        refused
    }
}
