//! The latest report on each object, so that each finding is logged only once.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::api::{Finding, ObjectKey, ServingState, Severity};
use crate::telemetry::ControlState;
use crate::translate::Report;

/// The admin port also reads the reports, and holds the lock only briefly.
pub type SharedReports = Arc<Mutex<BTreeMap<ObjectKey, Report>>>;

#[derive(Default)]
pub(super) struct Reports {
    pub(super) shared: SharedReports,
    /// Indexed by `ServingState`.
    counts: [usize; 3],
    /// A hash of the objects' names and versions.
    pub(super) fingerprint: u64,
    /// The changes to [`ControlState::object_problems`] that have not been published.
    changed_problems: BTreeMap<ObjectKey, Option<[&'static str; 2]>>,
}

impl Reports {
    pub(super) fn get(&self, key: &ObjectKey) -> Option<Report> {
        self.shared.lock().get(key).cloned()
    }

    pub(super) fn count(&self, state: ServingState) -> usize {
        self.counts[state as usize]
    }

    pub(super) fn set(&mut self, key: ObjectKey, report: Option<Report>) {
        let mut reports = self.shared.lock();
        let old = reports.remove(&key);
        for one in old.iter().chain(&report) {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            self.fingerprint ^= hasher.hash_one((&key, &one.object.meta().resource_version));
        }
        if let Some(old) = &old {
            self.counts[old.state() as usize] -= 1;
        }
        let problem = report.as_ref().and_then(worst_problem);
        if problem != old.as_ref().and_then(worst_problem) {
            self.changed_problems.insert(key.clone(), problem);
        }
        let Some(report) = report else { return };
        let logged = old.iter().flat_map(|old| &old.findings);
        let logged: HashSet<_> = logged.map(identity).collect();
        for finding in &report.findings {
            if !logged.contains(&identity(finding)) {
                log(&report, finding);
            }
        }
        if report.state() == ServingState::Served
            && old.is_some_and(|old| old.state() != ServingState::Served)
        {
            tracing::info!("{key}: is now served as written");
        }
        self.counts[report.state() as usize] += 1;
        reports.insert(key, report);
    }

    pub(super) fn publish_problems(&mut self, state: &ControlState) {
        let mut problems = state.object_problems.lock();
        for (key, problem) in std::mem::take(&mut self.changed_problems) {
            match problem {
                Some(problem) => problems.insert(key.origin(), problem),
                None => problems.remove(&key.origin()),
            };
        }
    }
}

/// Returns the verdict and the reason.
fn worst_problem(report: &Report) -> Option<[&'static str; 2]> {
    let verdict = match report.state() {
        ServingState::Served => return None,
        ServingState::Degraded => "degraded",
        ServingState::Refused => "refused",
    };
    Some([
        verdict,
        Finding::worst_first(&report.findings).next()?.reason,
    ])
}

/// Leaves out the line number, so that adding text above a finding does not make it new.
fn identity(finding: &Finding) -> (&str, &str) {
    (&finding.field, &finding.message)
}

fn log(report: &Report, finding: &Finding) {
    let key = report.object.key();
    let at = report.location(finding).map(tracing::field::display);
    match finding.severity {
        Severity::Note => tracing::debug!(reason = finding.reason, at, "{key}: {finding}"),
        Severity::Warning | Severity::Error => {
            tracing::warn!(reason = finding.reason, at, "{key}: {finding}")
        }
    }
}
