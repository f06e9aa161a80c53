//! A rule whose backend is another object, which has its own filters and backends.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{Action, Backend, Filter, ForwardOptions, Name, Origin, Rule, WeightedBackend};

/// The rest of a weighted backend's filters, and its action, come from another object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delegation {
    pub origin: Origin,
    /// The object's own host. Its policies test this host as well as the request's host.
    pub host: Option<Name>,
    /// These apply where the delegating rule sets none.
    pub forward_options: Option<Arc<ForwardOptions>>,
}

/// Counts the errors and the slow responses of one revision, whichever rule leads to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measurement {
    pub owner: Origin,
    pub revision: Name,
    /// A response is slow if its headers arrive later than this after the end of the request.
    pub slow_after: Option<Duration>,
}

impl Delegation {
    pub fn among(filters: &[Filter]) -> Option<&Self> {
        filters.iter().find_map(|filter| match filter {
            Filter::Delegate(delegation) => Some(&**delegation),
            _ => None,
        })
    }
}

impl Action {
    /// Hands requests to the filters and the action of `rule`, whose match is not used.
    pub fn delegate(rule: Rule, host: Option<Name>) -> Self {
        let delegation = Delegation {
            origin: rule.origin,
            host,
            forward_options: rule.forward_options,
        };
        let mut filters = rule.filters;
        filters.insert(0, Filter::Delegate(delegation.into()));
        let only = WeightedBackend {
            weight: 1,
            filters,
            action: rule.action,
        };
        Self::Split([only].into())
    }

    /// The inverse of [`Self::delegate`].
    pub fn delegation(&self) -> Option<(&Delegation, &WeightedBackend)> {
        match self {
            Self::Split(shares) if shares.len() == 1 => {
                Some((Delegation::among(&shares[0].filters)?, &shares[0]))
            }
            _ => None,
        }
    }

    /// The filters of every object that some request is delegated to.
    pub fn delegated_filters(&self) -> Vec<&Filter> {
        match (self.delegation(), self) {
            (Some((_, only)), _) => only.filters.iter().collect(),
            (None, Self::Split(shares)) => (shares.iter())
                .flat_map(|share| share.action.delegated_filters())
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Replaces each `Forward`, at any depth.
    pub fn replace_backends(&mut self, replace: &mut dyn FnMut(Backend) -> Self) {
        match self {
            Self::Forward(backend) => *self = replace(backend.clone()),
            Self::Split(shares) => (Arc::make_mut(shares).iter_mut())
                .for_each(|share| share.action.replace_backends(replace)),
            _ => {}
        }
    }
}

impl Rule {
    /// The rule's own filters, and then the filters of the objects that it delegates to.
    pub fn own_and_delegated_filters(&self) -> impl Iterator<Item = &Filter> {
        self.filters.iter().chain(self.action.delegated_filters())
    }
}
