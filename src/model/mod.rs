//! What the proxy serves, as plain data. Every API is translated into these types.

mod backend;
mod capture;
mod certificate;
mod endpoints;
mod filter;
mod host;
mod identity;
mod listener;
mod networks;
mod path;
mod pattern;
mod regex_cache;
mod rule;
mod search;
mod shared;
mod sni_config;
mod template;
mod x509_v1;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use backend::{Backend, BackendTls, CaBundle, HttpVersion, PeerNames, Protocol, ServicePort};
pub use capture::{Capture, stream_host};
pub use certificate::{Certificate, ChainRules, ClientAuthMode, ClientPolicy, normalise_pem};
pub use endpoints::{Distance, Endpoint, Endpoints, HealthCheck, Probe, ServicePolicy, Zone};
pub use endpoints::{HealthCheckOptions, OutlierDetection};
pub use filter::*;
pub use host::{Host, HostPattern, WildcardDepth};
pub use identity::*;
pub use listener::{
    Binding, ClientLimits, Forwarding, HostPort, HttpOptions, Listener, ListenerProtocol, Peers,
    RealIpOptions, ServerHeader, TableName, TlsVersion,
};
pub use listener::{HeaderNames, ProxyProtocolOptions, RequestIds, TrustOriginFrom};
pub use networks::Networks;
pub use path::{
    ESCAPED_SLASH, byte_as_char, bytes_as_text, decode_segments, decode_symbols,
    decoded_merged_path, normalise_escapes, normalise_path, remove_dot_segments,
};
pub use pattern::{MAX_REGEX_SIZE, Pattern};
pub use rule::{
    Action, Condition, ConnectionOption, ForwardOptions, Http1Options, Origin, PathEncoding,
    PathMatch, Retry, RetryMethods, Rule, ValueMatch, WeightedBackend,
};
pub use search::{MAX_BACKTRACKED_TEXT, Search, Undecided, fold_to_ascii};
pub use shared::Shared;
pub use sni_config::{SniConfig, TlsMode};
pub use template::{
    CertificatePart, Escape, Label, OutcomeField, Segment, Template, Transform, Variable,
};
pub use x509_v1::{UpgradedCertificate, parsable_certificate};

/// A name that many parts of the model share.
pub type Name = Arc<str>;

/// An edit of the model. Sending edits makes a change cost only what it touches. A value of `None`
/// removes the item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Host(TableName, HostPattern, Option<Host>),
    /// The rule that takes what no host's rules match.
    Fallback(TableName, Option<Rule>),
    /// [`HostPattern::Any`] is the default certificate.
    Certificate(TableName, HostPattern, Option<Arc<Certificate>>),
    /// Without a policy, clients are not asked for a certificate.
    Clients(TableName, Option<Arc<ClientPolicy>>),
    /// For the names that it covers, the config overrides the listener's protocol and `Clients`.
    SniConfig(TableName, HostPattern, Option<SniConfig>),
    Endpoints(ServicePort, Option<Endpoints>),
    /// A dynamic listener, in addition to the listeners that the process starts with.
    Listener(Binding, Option<Box<Listener>>),
    /// New settings for a listener that the process started with. The name identifies the listener.
    UpdateListener(Box<Listener>),
}

/// The sum of a series of [`Change`]s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Model {
    pub hosts: BTreeMap<(TableName, HostPattern), Host>,
    pub fallbacks: BTreeMap<TableName, Rule>,
    pub certificates: BTreeMap<(TableName, HostPattern), Arc<Certificate>>,
    pub clients: BTreeMap<TableName, Arc<ClientPolicy>>,
    pub sni_configs: BTreeMap<(TableName, HostPattern), SniConfig>,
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
                Change::SniConfig(table, pattern, sni_config) => {
                    set(&mut self.sni_configs, (table, pattern), sni_config);
                }
                Change::Listener(binding, listener) => set(&mut self.listeners, binding, listener),
                Change::UpdateListener(_) => {}
                Change::Endpoints(port, endpoints) => set(&mut self.endpoints, port, endpoints),
            }
        }
    }

    /// The changes that build this model from an empty model.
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
        let sni_configs = self
            .sni_configs
            .into_iter()
            .map(|((table, name), one)| Change::SniConfig(table, name, Some(one)));
        let listeners = self
            .listeners
            .into_iter()
            .map(|(binding, one)| Change::Listener(binding, Some(one)));
        endpoints
            .chain(hosts)
            .chain(fallbacks)
            .chain(pairs)
            .chain(clients)
            .chain(sni_configs)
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
