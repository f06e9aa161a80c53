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

/// The new or worse findings of each object that has any.
pub(super) type Regressions = Vec<(ObjectKey, Vec<Finding>)>;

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
            let key = ObjectKey::new(Kind::named(&object.kind)?, object.namespace, object.name);
            Some((key, (object.findings, object.rules)))
        });
        Ok(Self(objects.collect()))
    }

    pub(super) fn regressions(mut self, snapshot: &Snapshot) -> Regressions {
        let (mut all, rules) = (Vec::new(), rules_by_object(snapshot));
        for (key, report) in &snapshot.reports {
            let (old_findings, old_rules) = self.0.remove(key).unzip();
            let mut worse = new_or_worse(&report.findings, old_findings.unwrap_or_default());
            if let Some(old_rules) =
                old_rules.filter(|_| ServingState::of(&worse) != ServingState::Refused)
            {
                worse.extend(rules[key].worse_than(&old_rules));
            }
            all.extend((!worse.is_empty()).then(|| (key.clone(), worse)));
        }
        // Objects of other kinds are listed only while something is wrong with them.
        let is_route = |key: &&ObjectKey| {
            key.kind == Kind::Ingress
                || (key.kind.is_custom()
                    && key.kind.is_namespaced()
                    && key.kind != Kind::ReferenceGrant)
        };
        let routes = snapshot.objects().filter(is_route);
        for key in routes.filter(|key| self.0.contains_key(key)) {
            let finding = no_longer_served("still exists, but Gunwale no longer serves it");
            all.push((key.clone(), vec![finding]));
        }
        all
    }
}

/// Each old finding accounts for one new finding that has the same reason and is no worse. Either the
/// field or the message must match too. Adding a rule changes the field, and a new release may
/// change the message.
fn new_or_worse(new: &[Finding], mut old: Vec<OldFinding>) -> Vec<Finding> {
    let mut new = new.to_vec();
    new.retain(|finding| finding.severity > Severity::Note);
    new.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    old.sort_by_key(|finding| finding.severity);
    let mut is_used = vec![false; old.len()];
    for (by_field, by_message) in [(true, true), (false, true), (true, false)] {
        let identity = |reason: &str, field: &str, message: &str| {
            let field = by_field.then(|| field.to_owned());
            (
                reason.to_owned(),
                field,
                by_message.then(|| message.to_owned()),
            )
        };
        let mut unused = BTreeMap::<_, Vec<usize>>::new();
        for (index, one) in old.iter().enumerate().filter(|(index, _)| !is_used[*index]) {
            let field = one.field.as_deref().unwrap_or_default();
            let key = identity(&one.reason, field, &one.message);
            unused.entry(key).or_default().push(index);
        }
        new.retain(|finding| {
            let alike = unused.get_mut(&identity(finding.reason, &finding.field, &finding.message));
            let matched = alike
                .and_then(|alike| alike.pop_if(|index| old[*index].severity >= finding.severity));
            matched.inspect(|&index| is_used[index] = true).is_none()
        });
    }
    new
}

pub(super) fn to_json<'a>(all: &'a Regressions, snapshot: &Snapshot) -> Vec<JsonRegression<'a>> {
    let of_objects = all.iter().flat_map(|(key, findings)| {
        findings.iter().map(|finding| JsonRegression {
            kind: key.kind.name(),
            namespace: &key.namespace,
            name: &key.name,
            finding: super::json_finding(snapshot.reports.get(key), finding),
        })
    });
    of_objects.collect()
}

pub(super) fn write_text(
    out: &mut impl Write,
    regressions: &Regressions,
    snapshot: &Snapshot,
) -> io::Result<()> {
    if regressions.is_empty() {
        return writeln!(out, "\nNothing is worse than in the baseline.");
    }
    writeln!(out, "\nWorse than in the baseline:")?;
    for (key, findings) in regressions {
        writeln!(out, "{key}")?;
        for finding in findings {
            super::write_finding(out, snapshot.reports.get(key), finding)?;
        }
    }
    Ok(())
}
