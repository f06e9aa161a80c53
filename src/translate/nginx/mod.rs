//! ingress-nginx: its annotations, its snippets and its controller's ConfigMaps.
//!
//! [`Wanted`] checks each setting against the catalog, and a `Builder` turns them into filters.

mod access;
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
mod strays;
#[cfg(test)]
mod tests;
mod url;
mod values;
mod variables;
mod wanted;

pub(super) use builder::World;
pub(super) use controller::{Controller, Global};
pub(super) use planner::plan;
pub(super) use strays::is_about_access;
pub(super) use wanted::Wanted;

use super::context::Notes;
use crate::api::ObjectKey;
use crate::model::Filter;
use builder::Builder;

/// What the shared annotations come to on a route that is no Ingress.
pub(super) struct Guards {
    /// `None` if the route must not be served.
    pub filters: Option<Vec<Filter>>,
    pub notes: Notes,
}

pub(super) fn guards(owner: &ObjectKey, wanted: &Wanted, world: World<'_>) -> Guards {
    let mut builder = Builder::new(owner, wanted, world);
    let filters = builder.apart(|builder| {
        let access = builder.access(&Default::default());
        builder.guards(&access, None, true)
    });
    Guards {
        filters,
        notes: builder.notes,
    }
}
