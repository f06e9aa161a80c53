//! Listeners, a filter chain, and `tcp_proxy`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::cluster::Usage;
use super::format::FormatContext;
use super::proto::Field;
use super::{BootstrapBuilder, address};
use crate::api::Quoted;
use crate::model::{
    Action, Change, ForwardOptions, Listener, ListenerProtocol, Origin, PathMatch, Rule, TableName,
    WeightedBackend,
};
use crate::translate::policy::access::every_network;

const MANAGER: &str = "http_connection_manager.v3.HttpConnectionManager";
const TCP_PROXY: &str = "tcp_proxy.v3.TcpProxy";
const PROXY_PROTOCOL: &str = "listener.proxy_protocol.v3.ProxyProtocol";
const TLS_INSPECTOR: &str = "tls_inspector.v3.TlsInspector";
const DEFAULT_TCP_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

impl BootstrapBuilder<'_> {
    pub(super) fn listener(&mut self, field: &Field<'_>) {
        field.skip_with_warning(&[
            "per_connection_buffer_limit_bytes",
            "enable_reuse_port",
            "stat_prefix",
            "reuse_port",
            "tcp_backlog_size",
            "tcp_fast_open_queue_length",
            "tcp_keepalive",
            "connection_balance_config",
            "drain_type",
            "listener_filters_timeout",
        ]);
        field.skip(&["metadata"]);
        let index = self.outline.listeners.len();
        let name = field
            .get("name")
            .name()
            .unwrap_or_else(|| format!("listener-{index}").into());
        let at = field.required("address");
        let address = address::to_bind(&at).unwrap_or(SocketAddr::from(([0; 4], 0)));
        if address.port() != 0 && self.outline.listeners.iter().any(|l| l.address == address) {
            at.refuse("is that of another listener");
        }
        let table = TableName(format!("listener-{index}").into());
        let mut listener = Listener::new(&name, address, ListenerProtocol::Http, table);
        listener.is_ipv6_only = !at.get("socket_address").get("ipv4_compat").is_true();
        let mut has_inspector = false;
        for filter in field.get("listener_filters").items() {
            // The HTTP inspector only serves matches that are refused.
            let known = [
                PROXY_PROTOCOL,
                TLS_INSPECTOR,
                "http_inspector.v3.HttpInspector",
            ];
            match extension(&filter, &known) {
                Some((PROXY_PROTOCOL, _)) => listener.peers.proxy_protocol_from = every_network(),
                Some((TLS_INSPECTOR, _)) => has_inspector = true,
                _ => {}
            }
        }
        self.filter_chains(field, has_inspector, &mut listener);
        let direction =
            field
                .get("traffic_direction")
                .choice(&["UNSPECIFIED", "INBOUND", "OUTBOUND"]);
        self.outline.is_inbound.push(direction == Some("INBOUND"));
        self.outline.listeners.push(listener);
    }

    pub(super) fn filter_chain(&mut self, chain: &Field<'_>, listener: &mut Listener) {
        chain.skip(&["name"]);
        let has_tls = self.downstream_tls(&chain.get("transport_socket"), listener);
        let filters = chain.required("filters");
        let items = filters.items();
        if items.is_empty() && filters.is_given() {
            filters.refuse("is empty");
        }
        let known = items
            .iter()
            .filter_map(|filter| extension(filter, &[MANAGER, TCP_PROXY]));
        for (place, (kind, config)) in known.enumerate() {
            if place > 0 {
                config.refuse("follows a filter that ends the chain");
                continue;
            }
            listener.protocol = match (kind, has_tls) {
                (MANAGER, false) => ListenerProtocol::Http,
                (MANAGER, true) => ListenerProtocol::Https,
                (_, false) => ListenerProtocol::Tcp,
                (_, true) => ListenerProtocol::Tls,
            };
            let log_context = match kind {
                MANAGER => FormatContext::RequestLog,
                _ => FormatContext::ConnectionLog,
            };
            listener.http_options.log_line =
                self.access_log(&config.get("access_log"), log_context);
            match kind {
                MANAGER => self.manager(&config, listener),
                _ => self.tcp_proxy(&config, listener),
            }
        }
    }

    fn tcp_proxy(&mut self, config: &Field<'_>, listener: &Listener) {
        let mut connect_timeout = Duration::ZERO;
        let shares = targets(config).into_iter().filter_map(|target| {
            let cluster = self.use_cluster(&target.cluster, Usage::Connections)?;
            connect_timeout = connect_timeout.max(cluster.connect_timeout);
            let action = Action::Forward(cluster.backend.clone());
            Some(WeightedBackend {
                weight: target.weight,
                filters: Vec::new(),
                action,
            })
        });
        let shares = shares.collect();
        let attempts = config
            .get("max_connect_attempts")
            .number(1..=100)
            .unwrap_or(1);
        let forward_options = ForwardOptions {
            connect_timeout: Some(connect_timeout),
            stream_idle_timeout: config
                .get("idle_timeout")
                .timeout()
                .or(Some(DEFAULT_TCP_IDLE_TIMEOUT)),
            retries: (attempts - 1).try_into().ok(),
            ..ForwardOptions::default()
        };
        let origin = Origin {
            kind: "EnvoyTcpProxy",
            namespace: config.required("stat_prefix").name().unwrap_or_default(),
            name: listener.name.clone(),
        };
        let rule = Rule {
            forward_options: Some(Arc::new(forward_options)),
            ..Rule::refusing(origin, PathMatch::Prefix("/".into()))
        };
        self.changes.push(Change::Fallback(
            listener.table.clone(),
            Some(rule.with_backends(shares)),
        ));
    }
}

/// Returns which of `supported` an extension's `typed_config` is, and the configuration.
pub(super) fn extension<'a>(
    field: &Field<'a>,
    supported: &[&'static str],
) -> Option<(&'static str, Field<'a>)> {
    let name = field.get("name").text().unwrap_or_default();
    let Some(config) = field.given("typed_config") else {
        return field.refused(&format!("{} has no typed_config", Quoted(name)));
    };
    Some((config.type_among(supported)?, config))
}

pub(super) struct Target<'a> {
    pub(super) cluster: Field<'a>,
    pub(super) weight: u32,
    /// The target's item in `weighted_clusters`.
    pub(super) item: Option<Field<'a>>,
}

/// The clusters that a route or a `tcp_proxy` sends to.
pub(super) fn targets<'a>(holder: &Field<'a>) -> Vec<Target<'a>> {
    let weighted = match holder.required_one_of(&["cluster", "weighted_clusters"]) {
        Some(("cluster", _)) => {
            return vec![Target {
                cluster: holder.required("cluster"),
                weight: 1,
                item: None,
            }];
        }
        Some((_, weighted)) => weighted,
        None => return Vec::new(),
    };
    weighted.skip(&["total_weight", "runtime_key_prefix"]);
    let target = |item: Field<'a>| Target {
        cluster: item.required("name"),
        weight: item.required("weight").number(0..=u32::MAX).unwrap_or(1),
        item: Some(item),
    };
    let targets: Vec<_> = weighted
        .get("clusters")
        .items()
        .into_iter()
        .map(target)
        .collect();
    let total: u64 = targets.iter().map(|target| u64::from(target.weight)).sum();
    if !(1..=u32::MAX.into()).contains(&total) {
        weighted.refuse("needs weights whose sum is from 1 to 4294967295");
    }
    targets
}
