//! TrafficRoutes as the backends of other routes.

use std::collections::BTreeMap;

use super::service_port;
use crate::api::{Finding, ObjectKey};
use crate::model::{Action, Backend, Protocol};
use crate::translate::core::catch_all;
use crate::translate::core::inputs::Inputs;

pub const TRAFFIC_ROUTE_NOT_FOUND: &str = "TrafficRouteNotFound";

/// Each rule that names a TrafficRoute gets a copy of its split, so it counts as this many more
/// rules in a budget.
pub(crate) const RULES_PER_REFERENCE: usize = 16;

/// The action of each TrafficRoute that exists. It is `None` if this install does not serve the route.
#[derive(Default)]
pub(crate) struct RouteBackends(BTreeMap<ObjectKey, Option<Action>>);

pub(crate) struct RouteBackend {
    pub action: Action,
    /// The route is not among the files, so its revisions are not known.
    pub is_assumed: bool,
    /// A warning or a note for the referring rule.
    pub finding: Option<Finding>,
}

impl RouteBackends {
    /// `None` removes the route. Returns whether the referring routes must be planned again.
    pub(crate) fn set(&mut self, key: &ObjectKey, new: Option<Option<Action>>) -> bool {
        let differs = self.0.get(key) != new.as_ref();
        match new {
            Some(action) if differs => drop(self.0.insert(key.clone(), action)),
            Some(_) => {}
            None => drop(self.0.remove(key)),
        }
        differs
    }
}

impl Inputs<'_> {
    /// The caller must record `key` as a dependency.
    pub(crate) fn resolve_traffic_route(&self, key: &ObjectKey) -> Result<RouteBackend, Finding> {
        let (cause, fix) = match self.route_backends.0.get(key) {
            Some(Some(action)) => return Ok(served(key, action)),
            None if self.assumes_missing_objects() => return Ok(assumed(key)),
            _ if !self.options.routing.traffic_routes => (
                "is not served, because TrafficRoutes are switched off",
                "start Gunwale without --traffic-routes=false",
            ),
            Some(None) => (
                "is not served by this install",
                "set its className to this install's IngressClass",
            ),
            None => ("does not exist", "create it, or correct the name"),
        };
        Err(Finding::error(TRAFFIC_ROUTE_NOT_FOUND, format!("{key} {cause}")).fix(fix))
    }
}

fn served(key: &ObjectKey, action: &Action) -> RouteBackend {
    let is_refused = (action.delegation()).is_some_and(|(_, only)| only.action == Action::Refuse);
    let finding = is_refused.then(|| {
        let message = format!("{key} cannot serve requests, so they get 503");
        Finding::warning("TrafficRouteNotReady", message).fix("see the TrafficRoute's status")
    });
    RouteBackend {
        action: action.clone(),
        is_assumed: false,
        finding,
    }
}

/// A Service with the route's name stands in for its revisions.
fn assumed(key: &ObjectKey) -> RouteBackend {
    let forward = Action::Forward(Backend {
        service: service_port(key, 0),
        protocol: Protocol::Http1,
    });
    let message = format!("{key} was not supplied and is assumed to exist");
    let note = Finding::note("TrafficRouteAssumed", message).fix("add it to have it checked");
    RouteBackend {
        action: Action::delegate(catch_all(key.origin(), forward), None),
        is_assumed: true,
        finding: Some(note),
    }
}
