//! Clusters: where their endpoints are, and which protocol they use.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use super::proto::Field;
use super::{BootstrapBuilder, address, health};
use crate::api::Quoted;
use crate::model::{
    Action, Backend, BackendTls, Change, Endpoints, Filter, HttpVersion, Name, Protocol, Selection,
    ServicePolicy, ServicePort, SplitPreference, Test, Variable, WeightedBackend,
};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_THRESHOLD: u32 = 1024;
const HTTP_OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";

pub(super) struct Cluster {
    pub(super) backend: Backend,
    pub(super) connect_timeout: Duration,
    /// The host names of a DNS cluster.
    pub(super) host_names: BTreeSet<Name>,
    /// The endpoints as they are written, each as `host:port`.
    pub(super) authorities: BTreeSet<String>,
    pub(super) max_requests_per_connection: Option<NonZeroU32>,
    policy: ServicePolicy,
    version: HttpVersion,
    /// If true, a route uses the HTTP version of its client instead of `version`.
    uses_downstream_version: bool,
    offers_alpn: bool,
    addresses: BTreeSet<SocketAddr>,
    max_requests: u32,
    max_connections: Option<u32>,
    /// The highest limit, of requests or connections, that applies to a user of the cluster.
    cap: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Usage {
    Requests,
    Connections,
}

impl BootstrapBuilder<'_> {
    pub(super) fn cluster(&mut self, field: &Field<'_>) {
        let name = field.required("name").name().unwrap_or_default();
        field
            .get("lb_policy")
            .choice(&["ROUND_ROBIN", "LEAST_REQUEST", "RANDOM"]);
        field.skip_with_warning(&[
            "alt_stat_name",
            "dns_refresh_rate",
            "dns_failure_refresh_rate",
            "respect_dns_ttl",
            "per_connection_buffer_limit_bytes",
            "track_cluster_stats",
            "upstream_connection_options",
            "dns_jitter",
            "track_timeout_budgets",
            "preconnect_policy",
            "least_request_lb_config",
            "close_connections_on_host_health_failure",
            "ignore_health_on_host_removal",
            "wait_for_warm_on_init",
        ]);
        field.skip(&["metadata"]);
        let (version, uses_downstream_version) = http_version(field);
        let tls = self.upstream_tls(&field.get("transport_socket"), version);
        let offers_alpn = tls.as_ref().is_some_and(|(_, offers_alpn)| *offers_alpn);
        let protocol = match (tls, version) {
            (Some((tls, _)), _) => Protocol::Tls(tls.into()),
            (None, HttpVersion::Http2) => Protocol::H2c,
            (None, HttpVersion::Http1) => Protocol::Http1,
            (None, HttpVersion::Negotiated) => {
                field.refuse("has auto_config, which needs TLS");
                Protocol::Http1
            }
        };
        // No route can ask for the high priority.
        let all = field.get("circuit_breakers").get("thresholds").items();
        let (high, usual): (Vec<_>, Vec<_>) = (all.into_iter())
            .partition(|item| item.get("priority").choice(&["DEFAULT", "HIGH"]) == Some("HIGH"));
        high.iter().for_each(Field::mark_read);
        let thresholds = usual.first();
        let threshold = |name| thresholds.as_ref()?.get(name).number(0..=u32::MAX);
        if let Some(thresholds) = &thresholds {
            thresholds.skip_with_warning(&[
                "max_pending_requests",
                "max_retries",
                "retry_budget",
                "track_remaining",
                "max_connection_pools",
            ]);
        }
        let service = ServicePort::external(name.clone(), 0);
        let mut cluster = Cluster {
            policy: health::policy(field, &name, &protocol),
            authorities: BTreeSet::new(),
            max_requests_per_connection: max_requests_per_connection(field, version),
            backend: Backend { service, protocol },
            connect_timeout: (field.get("connect_timeout").timeout())
                .unwrap_or(DEFAULT_CONNECT_TIMEOUT),
            host_names: BTreeSet::new(),
            version,
            uses_downstream_version,
            offers_alpn,
            addresses: BTreeSet::new(),
            max_requests: threshold("max_requests").unwrap_or(DEFAULT_THRESHOLD),
            max_connections: threshold("max_connections"),
            cap: 0,
        };
        self.find_endpoints(field, &mut cluster);
        if self.clusters.insert(name, cluster).is_some() {
            field.get("name").refuse("is that of another cluster");
        }
    }

    fn find_endpoints(&mut self, field: &Field<'_>, cluster: &mut Cluster) {
        let kind = field
            .get("type")
            .choice(&["STATIC", "STRICT_DNS", "LOGICAL_DNS"]);
        let family = (field.get("dns_lookup_family")).choice(&[
            "AUTO",
            "V4_ONLY",
            "V6_ONLY",
            "V4_PREFERRED",
            "ALL",
        ]);
        let assignment = field.get("load_assignment");
        assignment.skip(&["cluster_name"]);
        let mut first_weight = None;
        for group in assignment.get("endpoints").items() {
            // The weight counts only under `locality_weighted_lb_config`, which is refused.
            group.skip(&["locality", "load_balancing_weight"]);
            group.only_defaults(&[("priority", "0")]);
            for member in group.get("lb_endpoints").items() {
                member.skip(&["metadata"]);
                let field = member.get("load_balancing_weight");
                let weight = field.number(1..=u32::MAX).unwrap_or(1);
                if *first_weight.get_or_insert(weight) != weight {
                    field.refuse("is not supported unless all endpoints have the same weight");
                }
                let (host, port) =
                    address::host_and_port(&member.required("endpoint").required("address"));
                cluster.backend.service.port = port;
                cluster
                    .authorities
                    .extend(host.text().map(|host| match host.contains(':') {
                        true => format!("[{host}]:{port}"),
                        false => format!("{host}:{port}"),
                    }));
                let found = match kind {
                    None | Some("STATIC") => Vec::from_iter(address::ip(&host)),
                    Some(_) => address::dns_name(&host).map_or_else(Vec::new, |name| {
                        cluster.host_names.insert(name.clone());
                        of_family(self.inputs.addresses(&name), family.unwrap_or("AUTO"))
                    }),
                };
                cluster
                    .addresses
                    .extend(found.into_iter().map(|ip| SocketAddr::new(ip, port)));
            }
        }
    }

    /// Uses the cluster that `field` names.
    pub(super) fn use_cluster(&mut self, field: &Field<'_>, usage: Usage) -> Option<&Cluster> {
        let name = field.name()?;
        let Some(cluster) = self.clusters.get_mut(&name) else {
            return field.refused(&format!("there is no cluster {}", Quoted(&name)));
        };
        let queues = (cluster.version != HttpVersion::Http2 || cluster.uses_downstream_version)
            && cluster
                .max_connections
                .is_some_and(|max| max < cluster.max_requests);
        let cap = match usage {
            Usage::Requests if queues => {
                return field.refused(
                    "names a cluster whose max_connections is below its max_requests, \
                     and queueing requests is not supported",
                );
            }
            Usage::Requests => cluster.max_requests,
            Usage::Connections if cluster.offers_alpn => {
                return field
                    .refused("names a cluster with alpn_protocols, which only HTTP supports");
            }
            Usage::Connections => cluster.max_connections.unwrap_or(DEFAULT_THRESHOLD),
        };
        cluster.cap = cluster.cap.max(cap);
        Some(cluster)
    }
}

impl Cluster {
    /// Returns the action of a route, and adds the filters that the action needs.
    pub(super) fn forward(&self, filters: &mut Vec<Filter>) -> Action {
        if !self.uses_downstream_version {
            return Action::Forward(self.backend.clone());
        }
        let backend = |weight, version| WeightedBackend {
            weight,
            filters: Vec::new(),
            action: Action::Forward(Backend {
                service: self.backend.service.clone(),
                protocol: with_version(&self.backend.protocol, version),
            }),
        };
        let second = Filter::Select(Selection::Backend(SplitPreference::Require(1)));
        filters.push(Filter::when(
            Variable::Protocol,
            Test::is("HTTP/2.0"),
            vec![second],
        ));
        Action::Split(
            [
                backend(1, HttpVersion::Http1),
                backend(0, HttpVersion::Http2),
            ]
            .into(),
        )
    }

    pub(super) fn into_change(self) -> Change {
        let policy = ServicePolicy {
            max_requests: Some(self.cap),
            ..self.policy
        };
        let endpoints = Endpoints {
            members: self.addresses.into_iter().map(Into::into).collect(),
            policy: Some(Arc::new(policy)),
        };
        Change::Endpoints(self.backend.service, Some(endpoints))
    }
}

pub(super) fn with_version(protocol: &Protocol, version: HttpVersion) -> Protocol {
    match (protocol, version) {
        (Protocol::Tls(tls), _) => {
            let tls = BackendTls {
                version,
                ..(**tls).clone()
            };
            Protocol::Tls(tls.into())
        }
        (_, HttpVersion::Http2) => Protocol::H2c,
        _ => Protocol::Http1,
    }
}

fn of_family(mut addresses: Vec<IpAddr>, family: &str) -> Vec<IpAddr> {
    let wants_v6 = match family {
        "V4_ONLY" => false,
        "V6_ONLY" => true,
        "V4_PREFERRED" => !addresses.iter().any(IpAddr::is_ipv4),
        "AUTO" => addresses.iter().any(IpAddr::is_ipv6),
        _ => return addresses,
    };
    addresses.retain(|address| address.is_ipv6() == wants_v6);
    addresses
}

/// Also returns whether routes use the version of their client.
fn http_version(cluster: &Field<'_>) -> (HttpVersion, bool) {
    let options = cluster
        .get("typed_extension_protocol_options")
        .get(HTTP_OPTIONS);
    options.type_among(&[HTTP_OPTIONS]);
    for holder in [cluster, &options] {
        holder
            .get("common_http_protocol_options")
            .skip_with_warning(&["idle_timeout"]);
    }
    let older = fixed_version(cluster);
    let kinds = [
        "explicit_http_config",
        "auto_config",
        "use_downstream_protocol_config",
    ];
    match options.required_one_of(&kinds) {
        Some(("auto_config", both)) => {
            fixed_version(&both);
            (HttpVersion::Negotiated, false)
        }
        Some((kind, config)) => (fixed_version(&config), kind != "explicit_http_config"),
        None => (older, false),
    }
}

fn max_requests_per_connection(cluster: &Field<'_>, version: HttpVersion) -> Option<NonZeroU32> {
    let options = (cluster.get("typed_extension_protocol_options")).get(HTTP_OPTIONS);
    let common = [&options, cluster].map(|holder| holder.get("common_http_protocol_options"));
    let limits = common.iter().chain([cluster]).filter_map(|holder| {
        let field = holder.get("max_requests_per_connection");
        let limit = NonZeroU32::new(field.number(0..=u32::MAX)?)?;
        if version != HttpVersion::Http1 {
            field.warn("has no effect on HTTP/2");
        }
        Some(limit)
    });
    limits.min()
}

fn fixed_version(holder: &Field<'_>) -> HttpVersion {
    holder
        .get("http_protocol_options")
        .skip_with_warning(&["enable_trailers"]);
    let Some(http2) = holder.given("http2_protocol_options") else {
        return HttpVersion::Http1;
    };
    skip_http2_tuning(&http2);
    http2.skip_with_warning(&["max_concurrent_streams"]);
    HttpVersion::Http2
}

pub(super) fn skip_http2_tuning(options: &Field<'_>) {
    options.skip_with_warning(&[
        "hpack_table_size",
        "initial_stream_window_size",
        "initial_connection_window_size",
        "connection_keepalive",
    ]);
}
