//! What the proxy serves, as plain data. Every API is translated into these types.

mod access;
mod affinity;
mod backend;
mod certificate;
mod cors;
mod endpoints;
mod filter;
mod host;
mod listener;
mod path;
mod pattern;
mod reception;
mod rule;
mod script;
mod search;
mod template;
mod treatment;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use access::{
    Auth, AuthCache, AuthCall, Destination, Limit, Measure, PasswordHash, Passwords, Screen,
};
pub use affinity::{Affinity, Carrier};
pub use backend::{
    Authorities, Backend, BackendTls, HttpVersion, PeerNames, Protocol, ServicePort,
};
pub use certificate::{Certificate, ClientPolicy, Demand, tidy_pem};
pub use cors::{Allowed, Cors};
pub use endpoints::{Distance, Endpoint, Endpoints, HealthCheck, Probe, ServicePolicy, Zone};
pub use filter::{
    Filter, HeaderEdit, Mirror, PathEdit, Redirect, RedirectPort, dashed, has_odd_name, is_alike,
};
pub use host::{Host, HostPattern, WildcardDepth};
pub use listener::{
    Account, Binding, ClientLimits, Forwarding, HostPort, Listener, ListenerProtocol, Manners,
    Networks, Peers, ServerHeader, TableName, TlsVersion,
};
pub use path::{
    ESCAPED_SLASH, byte_as_char, bytes_as_text, decode_segments, decode_symbols, normalise_path,
    plainest_path, remove_dot_segments,
};
pub use pattern::{MAX_REGEX_SIZE, Pattern};
pub use reception::{Handling, Reception};
pub use rule::{
    Action, Condition, Origin, PathEncoding, PathMatch, Retry, Rule, Share, Tuning, ValueMatch,
};
pub use script::{Amendment, Answer, Branch, HeaderChange, LogLine, Occasion, Steer, Test};
pub use search::{Search, Undecided};
pub use template::{CertificatePart, Ending, Escape, Fact, Label, Piece, Template};
pub use treatment::{Coding, Compression, ErrorPages, Labels, Pace};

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
    /// For the names that it covers, this outranks the listener's protocol and `Clients`.
    Reception(TableName, HostPattern, Option<Reception>),
    Endpoints(ServicePort, Option<Endpoints>),
    /// Beside those that the process starts with.
    Listener(Binding, Option<Box<Listener>>),
    /// New settings for the one of that name among those.
    Retune(Box<Listener>),
}

/// The sum of a series of [`Change`]s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Model {
    pub hosts: BTreeMap<(TableName, HostPattern), Host>,
    pub fallbacks: BTreeMap<TableName, Rule>,
    pub certificates: BTreeMap<(TableName, HostPattern), Arc<Certificate>>,
    pub clients: BTreeMap<TableName, Arc<ClientPolicy>>,
    pub receptions: BTreeMap<(TableName, HostPattern), Reception>,
    pub endpoints: BTreeMap<ServicePort, Endpoints>,
    pub listeners: BTreeMap<Binding, Box<Listener>>,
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
                Change::Reception(table, pattern, reception) => {
                    set(&mut self.receptions, (table, pattern), reception);
                }
                Change::Listener(binding, listener) => set(&mut self.listeners, binding, listener),
                Change::Retune(_) => {}
                Change::Endpoints(port, endpoints) => set(&mut self.endpoints, port, endpoints),
            }
        }
    }

    /// Those that lead to it from an empty one.
    pub fn into_changes(self) -> Vec<Change> {
        let endpoints = self
            .endpoints
            .into_iter()
            .map(|(port, all)| Change::Endpoints(port, Some(all)));
        let hosts = self
            .hosts
            .into_iter()
            .map(|((table, name), host)| Change::Host(table, name, Some(host)));
        let fallbacks = self
            .fallbacks
            .into_iter()
            .map(|(table, rule)| Change::Fallback(table, Some(rule)));
        let pairs = self
            .certificates
            .into_iter()
            .map(|((table, name), pair)| Change::Certificate(table, name, Some(pair)));
        let clients = self
            .clients
            .into_iter()
            .map(|(table, policy)| Change::Clients(table, Some(policy)));
        let receptions = self
            .receptions
            .into_iter()
            .map(|((table, name), one)| Change::Reception(table, name, Some(one)));
        let listeners = self
            .listeners
            .into_iter()
            .map(|(binding, one)| Change::Listener(binding, Some(one)));
        endpoints
            .chain(hosts)
            .chain(fallbacks)
            .chain(pairs)
            .chain(clients)
            .chain(receptions)
            .chain(listeners)
            .collect()
    }
}

fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
