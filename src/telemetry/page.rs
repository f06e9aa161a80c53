//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

pub(super) const COUNTER: &str = "counter";
pub(super) const GAUGE: &str = "gauge";

pub(super) struct Page {
    pub(super) text: String,
    prefix: &'static str,
    family: String,
}

impl Page {
    pub(super) fn new(prefix: &'static str) -> Self {
        Self {
            text: String::new(),
            prefix,
            family: String::new(),
        }
    }

    pub(super) fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.family = format!("{}_{name}", self.prefix);
        let _ = writeln!(
            self.text,
            "# HELP {0} {help}\n# TYPE {0} {kind}",
            self.family
        );
    }

    pub(super) fn sample(&mut self, suffix: &str, labels: impl Display, value: impl Display) {
        let _ = writeln!(self.text, "{}{suffix}{{{labels}}} {value}", self.family);
    }

    pub(super) fn lone_sample(&mut self, value: u64) {
        let _ = writeln!(self.text, "{} {value}", self.family);
    }
}

pub(super) fn sum_by_key<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> BTreeMap<K, u64> {
    let mut sums = BTreeMap::new();
    for (key, count) in counts.filter(|&(_, count)| count > 0) {
        *sums.entry(key).or_default() += count;
    }
    sums
}

pub(super) fn escape(value: &str) -> String {
    value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}
