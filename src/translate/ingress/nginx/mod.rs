//! ingress-nginx: its annotations, its snippets and its controller's ConfigMaps.
//!
//! [`Annotations`] checks each setting against the catalog, and a `Builder` turns them into filters.

mod access;
mod backend;
mod balancing;
mod builder;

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

mod url;

pub(crate) use builder::Inputs;
pub(crate) use controller::{Controller, Global};
pub(crate) use planner::plan;

use super::context::Diagnostics;
use crate::api::ObjectKey;
use crate::model::Filter;
use crate::translate::policy::annotations::Annotations;
use builder::Builder;

/// What the shared annotations come to on a route that is no Ingress.
pub(crate) struct AccessFilters {
    /// `None` if the route must not be served.
    pub filters: Option<Vec<Filter>>,
    pub diagnostics: Diagnostics,
}

pub(crate) fn access_controls(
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
