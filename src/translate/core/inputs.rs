use jiff::Timestamp;

use super::options::{Mode, Options};
use super::secrets::Secrets;
use super::services::Services;

/// The read-only view that every API is translated against.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub options: &'a Options,
    pub services: &'a Services,
    pub secrets: &'a Secrets,
    /// Whether an annotation may name a Secret or ConfigMap in another namespace.
    pub allows_cross_namespace: bool,
    pub now: Timestamp,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(
        options: &'a Options,
        services: &'a Services,
        secrets: &'a Secrets,
        now: Timestamp,
    ) -> Self {
        Self {
            options,
            services,
            secrets,
            allows_cross_namespace: false,
            now,
        }
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.options.mode, Mode::Cluster(_))
    }

    /// Whether an object that was not supplied is assumed to exist.
    pub(crate) fn assumes_missing_objects(&self) -> bool {
        matches!(self.options.mode, Mode::PartialFiles)
    }
}
