//! ingress-nginx: its annotations, its snippets and its controller's ConfigMaps.
//!
//! [`Annotations`] checks each setting against the catalog, and a `Builder` turns them into filters.

mod access;
mod annotations;
mod backend;
mod balancing;
mod builder;
mod catalog;
mod chain;
mod clients;
mod controller;
mod external_tls;
mod headers;
mod hosts;
mod htpasswd;
mod locations;
mod paths;
mod planner;
mod redirects;
mod snippet;
#[cfg(test)]
mod tests;
mod unknown;
mod url;
mod values;
mod variables;

pub(super) use annotations::Annotations;
pub(super) use builder::Inputs;
pub(super) use controller::{Controller, Global};
pub(super) use planner::plan;
pub(super) use unknown::is_about_access;

use super::context::Diagnostics;
use crate::api::ObjectKey;
use crate::model::Filter;
use builder::Builder;

/// What the shared annotations come to on a route that is no Ingress.
pub(super) struct AccessFilters {
    /// `None` if the route must not be served.
    pub filters: Option<Vec<Filter>>,
    pub diagnostics: Diagnostics,
}

pub(super) fn access_controls(
    owner: &ObjectKey,
    annotations: &Annotations,
    inputs: Inputs<'_>,
) -> AccessFilters {
    let mut builder = Builder::new(owner, annotations, inputs);
    let filters = builder.apart(|builder| {
        let access = builder.access(&Default::default());
        builder.access_controls(&access, None, true)
    });
    AccessFilters {
        filters,
        diagnostics: builder.diagnostics,
    }
}
