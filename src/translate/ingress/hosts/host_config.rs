//! What one object asks of a host beyond its own rules, and what that does to the others' rules.

use std::sync::Arc;

use super::plan::{Plan, Rank, Route};

use crate::api::Finding;
use crate::model::{CaBundle, Certificate, Filter, HostPattern, Name, PathMatch, Rule, SniConfig};

#[derive(Default)]
pub(crate) struct HostConfig {
    pub settings: Vec<HostSetting>,
    pub sni_config: Option<SniConfig>,
    /// For connections that are passed through.
    pub stream: Option<Arc<Rule>>,
    pub has_tls: bool,
    pub proxy_ssl: Option<Arc<ProxySsl>>,
    /// Every path of the host is to be read as a regex.
    pub spreads_regexes: bool,
    /// For what no rule matches. The oldest object's is used.
    pub root: Option<Route>,
    /// Its routes only take parts of others'.
    pub is_canary: bool,
    /// The host that this name is an alias of. It has only a root, and gives way to any object with rules.
    pub alias_of: Option<HostPattern>,
}

impl HostConfig {
    pub(crate) fn is_alias(&self) -> bool {
        self.alias_of.is_some()
    }
}

/// Of those with one name, the oldest object's goes on every rule.
#[derive(Clone)]
pub(crate) struct HostSetting {
    pub name: &'static str,
    /// `None` if it cannot be honoured.
    pub filters: Option<Vec<Filter>>,
    /// The host gains these.
    pub routes: Vec<Route>,
    /// Without this no certificate could be issued for the host.
    pub exempts_acme: bool,
    pub place: (String, u32),
}

impl HostSetting {
    /// Its filters, then its routes'.
    pub(crate) fn every_filter(&self) -> impl Iterator<Item = &Filter> {
        let of_routes = self.routes.iter().flat_map(|route| &route.rule.filters);
        self.filters.iter().flatten().chain(of_routes)
    }
}

#[derive(Clone)]
pub(crate) struct Canary {
    /// The primary's, and its own.
    pub weights: [u32; 2],
    pub steering: Vec<Filter>,
    /// The primary's cookie has a say in which of the two gets a request.
    pub is_sticky: bool,
    pub label: Name,
    /// It is only served behind a primary that has these too.
    pub access_controls: Vec<Filter>,
    /// What to say if there is no primary.
    pub orphaned: Finding,
}

/// What the `proxy-ssl-*` annotations of an Ingress with a `proxy-ssl-secret` ask for.
#[derive(Clone, Default)]
pub(crate) struct ProxySsl {
    /// `None` unless the backend is to be verified.
    pub cas: Option<CaBundle>,
    pub client_certificate: Option<Arc<Certificate>>,
    pub name: Option<Name>,
    pub sends_name: bool,
    pub max_intermediates: u8,
    /// The Secret has a CA, whether or not it is used.
    pub has_ca: bool,
    /// The annotations cannot be honoured, or the Secret has yet to be fetched.
    pub is_refused: bool,
    /// An external backend that is verified against these has no CA of its own.
    pub system_cas: Option<CaBundle>,
}

/// What becomes of a route depending on its neighbours.
#[derive(Clone, Default)]
pub(crate) struct MergeOptions {
    pub written: Option<Name>,
    /// Its `pathType` is `Exact`, whatever its match has become.
    pub is_exact: bool,
    pub as_regex: Option<(PathMatch, Rank)>,
    pub yields_to_regexes: bool,
    pub outranks_regexes: bool,
    /// So many of its filters come before the host's.
    pub setup: usize,
    pub has_own_ip_list: bool,
    /// To be inserted there if the host has TLS.
    pub if_tls: Option<(usize, Filter)>,
    pub canary: Option<Canary>,
}

/// That of the oldest object with rules, or else of an alias.
pub(super) fn sni_config(host: &HostPattern, plans: &[&Plan]) -> Option<SniConfig> {
    let all = plans
        .iter()
        .filter_map(|plan| plan.extras.as_ref()?.host_config.get(host));
    let has_owner =
        all.clone().count() < plans.len() || all.clone().any(|host_config| !host_config.is_alias());
    all.filter(|host_config| host_config.is_alias() != has_owner)
        .find_map(|host_config| host_config.sni_config.clone())
}
