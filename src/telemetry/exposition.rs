//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

pub(super) struct Exposition {
    pub(super) text: String,
    prefix: &'static str,
    family: String,
}

impl Exposition {
    pub(super) fn new(prefix: &'static str) -> Self {
        Self {
            text: String::new(),
            prefix,
            family: String::new(),
        }
    }

    pub(super) fn counter(&mut self, name: &str, help: &str) {
        self.family(name, "counter", help);
    }

    pub(super) fn gauge(&mut self, name: &str, help: &str) {
        self.family(name, "gauge", help);
    }

    pub(super) fn histogram(&mut self, name: &str, help: &str) {
        self.family(name, "histogram", help);
    }

    /// Adds a sample to the family that was started last.
    pub(super) fn sample(&mut self, labels: impl Display, value: impl Display) {
        self.line("", labels, value);
    }

    /// Adds the only sample of a family that has no labels.
    pub(super) fn value(&mut self, value: u64) {
        let _ = writeln!(self.text, "{} {value}", self.family);
    }

    /// Adds one series of a histogram. `counts` is not cumulative, and has one more item than `bounds`.
    pub(super) fn buckets(&mut self, labels: &str, bounds: &[f64], counts: &[u64], sum: f64) {
        let bounds = bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(counts) {
            total += count;
            self.line("_bucket", format_args!("{labels},le=\"{bound}\""), total);
        }
        self.line("_sum", labels, sum);
        self.line("_count", labels, total);
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let name = format!("{}_{name}", self.prefix);
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self.family = name;
    }

    fn line(&mut self, suffix: &str, labels: impl Display, value: impl Display) {
        let _ = writeln!(self.text, "{}{suffix}{{{labels}}} {value}", self.family);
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
