//! What the proxy serves, as plain data. Every API is translated into these types.

mod backend;
mod certificate;
mod endpoints;
mod filter;
mod host;
mod listener;
mod path;
mod pattern;
mod rule;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use backend::{
    Authorities, Backend, BackendTls, HttpVersion, PeerNames, Protocol, ServicePort,
};
pub use certificate::{Certificate, ClientPolicy};
pub use endpoints::{Distance, Endpoint, Endpoints, HealthCheck, Probe, ServicePolicy, Zone};
pub use filter::{Fact, Filter, HeaderEdit, PathEdit, Redirect, RedirectPort};
pub use host::{Host, HostPattern, WildcardDepth};
pub use listener::{
    ClientLimits, Forwarding, HostPort, Listener, ListenerProtocol, Manners, Networks, Peers,
    ServerHeader, TableName, TlsVersion,
};
pub use path::{normalise_path, remove_dot_segments};
pub use pattern::{MAX_REGEX_SIZE, Pattern, compile_regex};
pub use rule::{Action, Condition, Origin, PathMatch, Rule, Share, Tuning, ValueMatch};

/// A name that many parts of the model share.
pub type Name = Arc<str>;

/// The model travels as edits, so that a change costs only what it touches. `None` removes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Host(TableName, HostPattern, Option<Host>),
    /// The rule that takes what no host's rules match.
    Fallback(TableName, Option<Rule>),
    /// [`HostPattern::Any`] is the default certificate.
    Certificate(TableName, HostPattern, Option<Arc<Certificate>>),
    /// Without one, clients are not asked for a certificate.
    Clients(TableName, Option<Arc<ClientPolicy>>),
    Endpoints(ServicePort, Option<Endpoints>),
}

/// The sum of a series of [`Change`]s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Model {
    pub hosts: BTreeMap<(TableName, HostPattern), Host>,
    pub fallbacks: BTreeMap<TableName, Rule>,
    pub certificates: BTreeMap<(TableName, HostPattern), Arc<Certificate>>,
    pub clients: BTreeMap<TableName, Arc<ClientPolicy>>,
    pub endpoints: BTreeMap<ServicePort, Endpoints>,
}

impl Model {
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            match change {
                Change::Host(table, pattern, host) => set(&mut self.hosts, (table, pattern), host),
                Change::Fallback(table, rule) => set(&mut self.fallbacks, table, rule),
                Change::Certificate(table, pattern, certificate) => {
                    set(&mut self.certificates, (table, pattern), certificate);
                }
                Change::Clients(table, policy) => set(&mut self.clients, table, policy),
                Change::Endpoints(port, endpoints) => set(&mut self.endpoints, port, endpoints),
            }
        }
    }
}

fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
