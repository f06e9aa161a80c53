use jiff::Timestamp;

use super::budget::BudgetUsage;
use super::options::{Mode, Options};
use super::secrets::Secrets;
use super::services::route_backends::RouteBackends;
use super::services::{ResolvedPort, Services};
use crate::api::{ObjectKey, PortRef};

/// The state that all APIs share.
pub(crate) struct Cache {
    pub options: Options,
    pub services: Services,
    pub secrets: Secrets,
    pub ledger: BudgetUsage,
    pub route_backends: RouteBackends,
    /// The time of the current translation.
    pub now: Timestamp,
}

/// The read-only view that every API is translated against.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub options: &'a Options,
    pub services: &'a Services,
    pub secrets: &'a Secrets,
    pub ledger: &'a BudgetUsage,
    pub route_backends: &'a RouteBackends,
    /// Whether an annotation may name a Secret or ConfigMap in another namespace.
    pub allows_cross_namespace: bool,
    pub now: Timestamp,
}

impl Cache {
    pub(crate) fn inputs(&self) -> Inputs<'_> {
        Inputs {
            options: &self.options,
            services: &self.services,
            secrets: &self.secrets,
            ledger: &self.ledger,
            route_backends: &self.route_backends,
            allows_cross_namespace: false,
            now: self.now,
        }
    }
}

impl Inputs<'_> {
    pub(crate) fn resolve(&self, service: &ObjectKey, port: &PortRef) -> ResolvedPort {
        self.services.resolve(service, port, self.secrets, self.now)
    }

    pub(crate) fn max_regex_size(&self) -> usize {
        self.options.routing.max_regex_size
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.options.mode, Mode::Cluster(_))
    }

    /// Whether an object that was not supplied is assumed to exist.
    pub(crate) fn assumes_missing_objects(&self) -> bool {
        matches!(self.options.mode, Mode::PartialFiles)
    }
}
