//! The failures that a route's owner can act on, counted until the writer of Events takes them.

use std::collections::hash_map::Entry;
use std::sync::Weak;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::model::Origin;
use crate::telemetry::RouteMetrics;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FailureKind {
    NoEndpoints,
    BackendUnreachable,
    BackendFailed,
    BackendTimeout,
    BackendFull,
    AuthFailed,
    RedirectFailed,
    /// The backend itself answered with a server error.
    ServerErrors,
}

impl FailureKind {
    pub const ALL: [Self; 8] = [
        Self::NoEndpoints,
        Self::BackendUnreachable,
        Self::BackendFailed,
        Self::BackendTimeout,
        Self::BackendFull,
        Self::AuthFailed,
        Self::RedirectFailed,
        Self::ServerErrors,
    ];

    /// The reason of the Event, and of the finding.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoEndpoints => "NoEndpoints",
            Self::BackendUnreachable => "BackendUnreachable",
            Self::BackendFailed => "BackendFailed",
            Self::BackendTimeout => "BackendTimeout",
            Self::BackendFull => "BackendFull",
            Self::AuthFailed => "AuthFailed",
            Self::RedirectFailed => "RedirectFailed",
            Self::ServerErrors => "ServerErrors",
        }
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::NoEndpoints => "check that the Service selects pods, and that they are ready",
            Self::BackendUnreachable => {
                "check that the pod runs and listens on the Service's targetPort, and that no \
                 NetworkPolicy blocks it"
            }
            Self::BackendFailed => "check the pod's log, and the protocol of the Service's port",
            Self::BackendTimeout => "check the pod's log and load, or raise the route's timeout",
            Self::BackendFull => "add pods, or raise the Service's limit on requests",
            Self::AuthFailed => "check the address of the auth server or provider, and its log",
            Self::RedirectFailed => "check the route's rewrites and the backend's redirects",
            Self::ServerErrors => "check the pod's log",
        }
    }
}

pub struct RouteFailure {
    pub requests: u64,
    /// The cause holds no text from a client or a backend.
    pub cause: String,
    pub metrics: Weak<RouteMetrics>,
    /// The route's successful requests at the time of the failure.
    pub successes: u64,
    /// The route and the list of endpoints that failed. A change to either one replaces it.
    pub configuration: Vec<Weak<dyn Send + Sync>>,
}

impl RouteFailure {
    /// Says why the cause may be gone, or returns `None` if it is likely to last.
    pub fn sign_of_recovery(&self) -> Option<&'static str> {
        let metrics = self.metrics.upgrade();
        if metrics.is_some_and(|metrics| metrics.successes() > self.successes) {
            return Some("later requests have succeeded");
        }
        (self.configuration.iter().any(|one| one.strong_count() == 0))
            .then_some("the route or its endpoints have changed since then")
    }
}

type Counts = HashMap<(Origin, FailureKind), RouteFailure>;

/// One worker's failures. The number of objects bounds the entries. Nothing is kept until the
/// first call of [`Self::take`], so a process that writes no Events keeps nothing.
#[derive(Default)]
pub struct RouteFailures(Mutex<Option<Counts>>);

impl RouteFailures {
    /// Only the first failure of each kind is described, which keeps an outage cheap.
    pub fn add(&self, origin: &Origin, kind: FailureKind, describe: impl FnOnce() -> RouteFailure) {
        if let Some(counts) = &mut *self.0.lock() {
            match counts.entry((origin.clone(), kind)) {
                Entry::Occupied(mut known) => known.get_mut().requests += 1,
                Entry::Vacant(new) => _ = new.insert(describe()),
            }
        }
    }

    pub fn take(&self) -> Counts {
        self.0.lock().replace(Counts::default()).unwrap_or_default()
    }
}
