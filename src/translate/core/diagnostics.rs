use std::collections::BTreeSet;

use super::foreign::ForeignPolicyMode;
use crate::api::{Finding, ObjectKey};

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
