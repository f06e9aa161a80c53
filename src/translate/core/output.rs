//! What a translation returns.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::desired::{GatewayServiceUpdate, Outcome, OwnerUpdate};

use crate::api::{Finding, Location, Object, ObjectKey, Verdict};
use crate::model::{Change, HostPattern, Name};

#[derive(Debug, Default)]
pub struct Translation {
    /// In an order that is safe to apply one by one: endpoints outlast the rules that use them.
    pub changes: Vec<Change>,
    /// Every Ingress and route of ours that may have changed, and other objects if they have findings.
    /// `None`: there is nothing (more) to say of that object.
    pub reports: BTreeMap<ObjectKey, Option<Report>>,
    /// In a cluster, the Secrets and ConfigMaps that are now referred to (`true`) or no longer are.
    pub secrets: BTreeMap<ObjectKey, bool>,
    /// The same for the DNS names of ExternalName Services, auth servers and mirrors.
    pub names: BTreeMap<Name, bool>,
    /// What to do about the Service of each Gateway. `None`: nothing more.
    pub gateway_services: BTreeMap<ObjectKey, Option<Arc<GatewayServiceUpdate>>>,
    /// How to correct the record of hosts' owners. `None`: the record is right for that host.
    pub owners: BTreeMap<HostPattern, Option<OwnerUpdate>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub object: Object,
    pub findings: Vec<Finding>,
    /// The status to store, for a TrafficRoute, a Knative Ingress or a kind of Gateway API.
    pub outcome: Option<Arc<Outcome>>,
}

impl Report {
    pub(crate) fn new(object: Object, findings: Vec<Finding>) -> Self {
        let outcome = None;
        Self {
            object,
            findings,
            outcome,
        }
    }

    pub fn verdict(&self) -> Verdict {
        Verdict::of(&self.findings)
    }

    /// Where a finding is, if the object is from a file.
    pub fn location(&self, finding: &Finding) -> Option<Location> {
        let mut location = self.object.meta().location.clone()?;
        if finding.line != 0 {
            location.line = finding.line;
        }
        Some(location)
    }
}
