//! With `--baseline`: what has got worse since an earlier report.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::rules::{Rules, no_longer_served, rules_by_object};
use crate::api::{Finding, Kind, ObjectKey, ServingState, Severity};
use crate::control::Snapshot;
use crate::manifest::text_of;

const MAX_SIZE: u64 = 256 << 20;

#[derive(Deserialize)]
struct OldReport {
    objects: Vec<OldObject>,
}

#[derive(Deserialize)]
struct OldObject {
    kind: String,
    namespace: String,
    name: String,
    findings: Vec<OldFinding>,
    rules: Rules,
}

#[derive(Deserialize)]
struct OldFinding {
    severity: Severity,
    reason: String,
    field: Option<String>,
    message: String,
}

pub(super) struct Baseline(BTreeMap<ObjectKey, (Vec<OldFinding>, Rules)>);

pub(super) struct Regression {
    pub(super) key: ObjectKey,
    pub(super) finding: Finding,
}

#[derive(Serialize)]
pub(super) struct JsonRegression<'a> {
    kind: &'static str,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    finding: super::JsonFinding<'a>,
}

impl Baseline {
    pub(super) fn read(file: &Path) -> Result<Self, String> {
        let fault =
            |cause: &dyn std::fmt::Display| format!("--baseline {}: {cause}", file.display());
        let text = text_of(file, MAX_SIZE).map_err(|cause| fault(&cause))?;
        let report: OldReport = serde_json::from_str(&text).map_err(|cause| {
            fault(&format!(
                "is not a report of `gunwale check --output json`: {cause}"
            ))
        })?;
        let objects = report.objects.into_iter().filter_map(|object| {
            let kind = Kind::ALL
                .into_iter()
                .find(|kind| kind.name() == object.kind)?;
            Some((
                ObjectKey::new(kind, object.namespace, object.name),
                (object.findings, object.rules),
            ))
        });
        Ok(Self(objects.collect()))
    }

    pub(super) fn regressions(mut self, snapshot: &Snapshot) -> Vec<Regression> {
        let (mut all, rules) = (Vec::new(), rules_by_object(snapshot));
        for (key, report) in &snapshot.reports {
            let (old_findings, old_rules) = self.0.remove(key).unzip();
            let mut worse = Vec::from_iter(
                new_or_worse(&report.findings, old_findings.unwrap_or_default())
                    .into_iter()
                    .cloned(),
            );
            if let Some(old_rules) =
                old_rules.filter(|_| ServingState::of(&worse) != ServingState::Refused)
            {
                worse.extend(rules[key].worse_than(&old_rules));
            }
            all.extend(worse.into_iter().map(|finding| Regression {
                key: key.clone(),
                finding,
            }));
        }
        // Objects of other kinds are listed only while something is wrong with them.
        let is_route = |key: &&ObjectKey| {
            key.kind == Kind::Ingress
                || (key.kind.is_custom()
                    && key.kind.is_namespaced()
                    && key.kind != Kind::ReferenceGrant)
        };
        for key in snapshot
            .objects()
            .filter(is_route)
            .filter(|key| self.0.contains_key(key))
        {
            let finding = no_longer_served("still exists, but Gunwale no longer serves it");
            all.push(Regression {
                key: key.clone(),
                finding,
            });
        }
        all
    }
}

/// Each old finding excuses one new finding that has the same reason and is no worse. Either the
/// field or the message must match too. Adding a rule changes the field, and a new release may
/// change the message.
fn new_or_worse(new: &[Finding], mut old: Vec<OldFinding>) -> Vec<&Finding> {
    let mut new = Vec::from_iter(
        new.iter()
            .filter(|finding| finding.severity > Severity::Note),
    );
    new.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    old.sort_by_key(|finding| finding.severity);
    let mut is_used = vec![false; old.len()];
    for compared in [[true, true], [false, true], [true, false]] {
        let identity = |reason, field, message| {
            (
                reason,
                compared[0].then_some(field),
                compared[1].then_some(message),
            )
        };
        let mut excuses = BTreeMap::<_, Vec<usize>>::new();
        for (index, one) in old.iter().enumerate().filter(|(index, _)| !is_used[*index]) {
            let field = one.field.as_deref().unwrap_or_default();
            excuses
                .entry(identity(&*one.reason, field, &*one.message))
                .or_default()
                .push(index);
        }
        new.retain(|finding| {
            let alike =
                excuses.get_mut(&identity(finding.reason, &finding.field, &finding.message));
            let excuse = alike
                .and_then(|alike| alike.pop_if(|index| old[*index].severity >= finding.severity));
            excuse.inspect(|&index| is_used[index] = true).is_none()
        });
    }
    new
}

impl Regression {
    pub(super) fn to_json<'a>(&'a self, snapshot: &Snapshot) -> JsonRegression<'a> {
        let finding = super::json_finding(snapshot.reports.get(&self.key), &self.finding);
        JsonRegression {
            kind: self.key.kind.name(),
            namespace: &self.key.namespace,
            name: &self.key.name,
            finding,
        }
    }
}

pub(super) fn write_text(
    out: &mut impl Write,
    regressions: &[Regression],
    snapshot: &Snapshot,
) -> io::Result<()> {
    if regressions.is_empty() {
        return writeln!(out, "\nNothing is worse than in the baseline.");
    }
    writeln!(out, "\nWorse than in the baseline:")?;
    for of_one in regressions.chunk_by(|a, b| a.key == b.key) {
        writeln!(out, "{}", of_one[0].key)?;
        for Regression { key, finding } in of_one {
            super::write_finding(out, snapshot.reports.get(key), finding)?;
        }
    }
    Ok(())
}
