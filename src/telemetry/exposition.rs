//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};
use std::io;

/// Text is passed on in pieces of about this size.
const BUFFER_SIZE: usize = 32 * 1024;

pub(super) struct Exposition<'a> {
    output: &'a mut dyn io::Write,
    /// After an error, nothing more is formatted.
    result: io::Result<()>,
    buffer: String,
    prefix: &'static str,
    family: String,
    /// The `le` labels of the current histogram.
    bounds: Vec<String>,
}

impl<'a> Exposition<'a> {
    pub(super) fn new(prefix: &'static str, output: &'a mut dyn io::Write) -> Self {
        Self {
            output,
            result: Ok(()),
            buffer: String::new(),
            prefix,
            family: String::new(),
            bounds: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.result?;
        self.output.write_all(self.buffer.as_bytes())
    }

    pub(super) fn counter(&mut self, name: &str, help: &str) {
        self.family(name, "counter", help);
    }

    pub(super) fn gauge(&mut self, name: &str, help: &str) {
        self.family(name, "gauge", help);
    }

    pub(super) fn histogram(&mut self, name: &str, help: &str, bounds: &[f64]) {
        self.family(name, "histogram", help);
        let bounds = bounds.iter().map(f64::to_string);
        self.bounds = bounds.chain(["+Inf".to_owned()]).collect();
    }

    /// Adds a sample to the family that was started last.
    pub(super) fn sample(&mut self, labels: impl Display, value: impl Display) {
        self.line("", labels, value);
    }

    /// Adds the only sample of a family that has no labels.
    pub(super) fn value(&mut self, value: u64) {
        self.sample_line(format_args!(" {value}\n"));
    }

    /// Adds one series of a histogram. `counts` is not cumulative, and has one more item than the
    /// histogram has bounds.
    pub(super) fn buckets(&mut self, labels: &str, counts: &[u64], sum: f64) {
        let (bounds, mut total) = (std::mem::take(&mut self.bounds), 0);
        for (bound, count) in bounds.iter().zip(counts) {
            total += count;
            self.line("_bucket", format_args!("{labels},le=\"{bound}\""), total);
        }
        self.bounds = bounds;
        self.line("_sum", labels, sum);
        self.line("_count", labels, total);
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let name = format!("{}_{name}", self.prefix);
        self.write(format_args!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
        self.family = name;
    }

    fn line(&mut self, suffix: &str, labels: impl Display, value: impl Display) {
        self.sample_line(format_args!("{suffix}{{{labels}}} {value}\n"));
    }

    /// Writes the family's name, and then the rest of a line.
    fn sample_line(&mut self, rest: fmt::Arguments<'_>) {
        if self.result.is_ok() {
            self.buffer.push_str(&self.family);
            self.write(rest);
        }
    }

    fn write(&mut self, text: fmt::Arguments<'_>) {
        let _ = self.buffer.write_fmt(text);
        if self.buffer.len() >= BUFFER_SIZE && self.result.is_ok() {
            self.result = self.output.write_all(self.buffer.as_bytes());
            self.buffer.clear();
        }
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
