use std::collections::BTreeSet;

use super::foreign::ForeignPolicyMode;
use crate::api::{Finding, ObjectKey, Severity};

/// Collects the findings and the dependencies of one object while it is translated.
#[derive(Default)]
pub(crate) struct Diagnostics {
    pub uses: BTreeSet<ObjectKey>,
    pub findings: Vec<Finding>,
    /// How to treat other controllers' access control on the object's Services.
    pub foreign_mode: ForeignPolicyMode,
    /// A note or warning about a Service is reported once, however many paths lead to the Service.
    pub reported: BTreeSet<Finding>,
}

impl Diagnostics {
    pub(crate) fn new(findings: &[Finding]) -> Self {
        let findings = findings.to_vec();
        Self {
            findings,
            ..Self::default()
        }
    }

    pub(crate) fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    pub(crate) fn report_once(&mut self, finding: Finding) {
        if self.reported.insert(finding.clone()) {
            self.findings.push(finding);
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.uses.extend(other.uses);
        self.findings.extend(other.findings);
    }
}

impl Finding {
    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// Lowers an error to a warning, for a problem that does not stop the object from being served.
    pub(crate) fn at_most_warning(self) -> Self {
        let severity = self.severity.min(Severity::Warning);
        self.with_severity(severity)
    }
}
