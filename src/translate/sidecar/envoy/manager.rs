//! The HTTP connection manager: what holds for every request on a listener.

use std::time::Duration;

use http::{HeaderName, HeaderValue, Version};

use super::BootstrapBuilder;
use super::cluster::skip_http2_tuning;
use super::headers::header_name;
use super::http_filters::HttpFilters;
use super::listener::extension;
use super::proto::Field;
use super::timeouts::unless_never;
use crate::model::{ApplyWhen, HeaderEdit, RedirectPort, Rewrite, Transform};
use crate::model::{
    ClientLimits, Filter, Forwarding, HostPort, HttpOptions, Listener, Name, ServerHeader, Variable,
};

const DEFAULT_STREAM_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_CONNECTION_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
const DEFAULT_HEAD_KIB: u32 = 60;
const DEFAULT_STREAMS: u32 = 1024;
const MAX_STREAMS: u32 = 4096;

/// Envoy accepts these headers only from internal addresses. By default no address is internal.
const INTERNAL_HEADERS: [&str; 16] = [
    "x-envoy-internal",
    "x-envoy-retry-on",
    "x-envoy-retry-grpc-on",
    "x-envoy-max-retries",
    "x-envoy-retriable-status-codes",
    "x-envoy-retriable-header-names",
    "x-envoy-upstream-rq-timeout-ms",
    "x-envoy-upstream-rq-per-try-timeout-ms",
    "x-envoy-upstream-alt-stat-name",
    "x-envoy-upstream-rq-timeout-alt-response",
    "x-envoy-expected-rq-timeout-ms",
    "x-envoy-force-trace",
    "x-envoy-ip-tags",
    "x-envoy-original-url",
    "x-envoy-hedge-on-per-try-timeout",
    "x-envoy-upstream-stream-duration-ms",
];
/// With `use_remote_address`, these headers are removed too.
const EDGE_HEADERS: [&str; 5] = [
    "x-envoy-original-path",
    "x-envoy-original-host",
    "x-envoy-decorator-operation",
    "x-envoy-downstream-service-cluster",
    "x-envoy-downstream-service-node",
];

/// What a manager hands down to its routes.
pub(super) struct ConnectionManager {
    pub(super) stat_prefix: Name,
    /// The filters for every route that forwards.
    pub(super) filters: Vec<Filter>,
    pub(super) http_filters: HttpFilters,
    /// Each protocol, and whether it is switched on.
    pub(super) upgrades: Vec<(Name, bool)>,
    pub(super) stream_idle_timeout: Duration,
    pub(super) max_stream_duration: Option<Duration>,
    pub(super) request_timeout: Option<Duration>,
    /// The port of a redirect that names neither a host nor a port.
    pub(super) redirect_port: RedirectPort,
    pub(super) adds_envoy_headers: bool,
}

impl BootstrapBuilder<'_> {
    pub(super) fn manager(&mut self, config: &Field<'_>, listener: &mut Listener) {
        config.only_defaults(&[
            ("skip_xff_append", "false"),
            ("strip_matching_host_port", "false"),
            ("path_with_escaped_slashes_action", "KEEP_UNCHANGED"),
            ("add_user_agent", "false"),
            ("proxy_100_continue", "false"),
        ]);
        config.skip_with_warning(&[
            "drain_timeout",
            "delayed_close_timeout",
            "stream_error_on_invalid_http_message",
        ]);
        if let Some(internal) = config.given("internal_address_config") {
            internal.mark_read();
            internal.warn("has no effect: every client counts as external");
        }
        let mut manager = ConnectionManager {
            stat_prefix: config.required("stat_prefix").name().unwrap_or_default(),
            max_stream_duration: (config.get("common_http_protocol_options"))
                .get("max_stream_duration")
                .timeout(),
            request_timeout: unless_never(config.get("request_timeout").timeout()),
            redirect_port: RedirectPort::Keep,
            filters: Vec::new(),
            http_filters: self.http_filters(config, listener),
            upgrades: upgrades(config),
            stream_idle_timeout: (config.get("stream_idle_timeout").timeout())
                .unwrap_or(DEFAULT_STREAM_IDLE_TIMEOUT),
            adds_envoy_headers: !router(&config.required("http_filters")),
        };
        listener.limits = limits(config, manager.stream_idle_timeout);
        let http_options = &mut listener.http_options;
        *http_options = HttpOptions {
            has_strict_request_line: false,
            max_request_line: None,
            default_host: (config.get("http_protocol_options"))
                .get("default_host_for_http_10")
                .parse("a header's value", |host| host.try_into().ok()),
            log_line: http_options.log_line.take(),
            is_traced: self.tracing(config),
            matches_decoded_path: false,
            obeys_accel_headers: false,
            reserved_headers: INTERNAL_HEADERS.map(HeaderName::from_static).into(),
            forwarding: Forwarding::Trust,
            trusted_hops: config
                .get("xff_num_trusted_hops")
                .number(0..=255)
                .unwrap_or(0) as u8,
            forced_scheme: (config.get("scheme_header_transformation"))
                .get("scheme_to_overwrite")
                .choice(&["http", "https"])
                .map(HeaderValue::from_static),
            generates_uuids: true,
            request_ids: http_options.request_ids,
            server: server_header(config),
            normalises_paths: config.get("normalize_path").is_true(),
            merges_slashes: config.get("merge_slashes").is_true(),
            keeps_raw_paths: false,
            keeps_header_case: false,
            host_port: HostPort::AsSent,
            allows_connect: false,
            allows_irregular_upgrades: false,
            versions: versions(config),
            fails_as_unavailable: true,
            sends_grpc_statuses: true,
            public_port: None,
            passes_scheme: true,
            alpn: std::mem::take(&mut http_options.alpn),
        };
        describe_client(config, http_options, &mut manager.filters);
        request_ids(config, http_options, &mut manager.filters);
        host_port(config, http_options, &mut manager);
        if let Some(rds) = config.given("rds") {
            return rds.refuse("is not supported: routes must be in route_config");
        }
        let routes = config.required("route_config");
        let internal = routes.get("internal_only_headers").items();
        http_options
            .reserved_headers
            .extend(internal.iter().filter_map(header_name));
        self.route_config(&routes, &manager, &listener.table);
    }
}

/// Returns whether the router suppresses Envoy's own headers.
fn router(filters: &Field<'_>) -> bool {
    let items = filters.items();
    if items.is_empty() && filters.is_given() {
        filters.refuse("lacks the router");
    }
    let mut suppresses = false;
    if let Some((_, router)) =
        (items.last()).and_then(|item| extension(item, &["router.v3.Router"]))
    {
        router.skip_with_warning(&["dynamic_stats", "start_child_span"]);
        suppresses = router.get("suppress_envoy_headers").is_true();
    }
    suppresses
}

pub(super) fn upgrades(holder: &Field<'_>) -> Vec<(Name, bool)> {
    let items = holder.get("upgrade_configs").items();
    let upgrade = |item: &Field<'_>| {
        let is_enabled = item.get("enabled").flag().unwrap_or(true);
        let name = item.required("upgrade_type").parse("supported", |name| {
            (!name.eq_ignore_ascii_case("connect")).then(|| name.to_ascii_lowercase())
        })?;
        Some((name.into(), is_enabled))
    };
    items.iter().filter_map(upgrade).collect()
}

fn limits(config: &Field<'_>, stream_idle_timeout: Duration) -> ClientLimits {
    let http2 = config.get("http2_protocol_options");
    skip_http2_tuning(&http2);
    let streams = http2.get("max_concurrent_streams");
    let max_streams = streams.number(1..=u32::MAX).unwrap_or(DEFAULT_STREAMS);
    if max_streams > MAX_STREAMS {
        streams.warn(&format!("is held to {MAX_STREAMS}"));
    }
    let head_kib = config.get("max_request_headers_kb").number(1..=512);
    let head_timeouts = ["request_headers_timeout", "request_timeout"].into_iter();
    let head_timeouts = head_timeouts.filter_map(|name| config.get(name).timeout());
    let common = config.get("common_http_protocol_options");
    common.only_defaults(&[("headers_with_underscores_action", "ALLOW")]);
    let idle_timeout = common.get("idle_timeout").timeout();
    ClientLimits {
        max_head_size: Some(head_kib.unwrap_or(DEFAULT_HEAD_KIB) as usize * 1024),
        max_streams: Some(max_streams.min(MAX_STREAMS)),
        head_timeout: Some(head_timeouts.fold(stream_idle_timeout, Duration::min)),
        keep_alive_timeout: idle_timeout.or(Some(DEFAULT_CONNECTION_IDLE_TIMEOUT)),
    }
}

fn versions(config: &Field<'_>) -> std::ops::RangeInclusive<Version> {
    let http1 = config.get("http_protocol_options");
    http1.skip_with_warning(&["enable_trailers"]);
    let oldest = match http1.get("accept_http_10").is_true() {
        true => Version::HTTP_10,
        false => Version::HTTP_11,
    };
    match config.get("codec_type").choice(&["AUTO", "HTTP1", "HTTP2"]) {
        Some("HTTP1") => oldest..=Version::HTTP_11,
        Some("HTTP2") => Version::HTTP_2..=Version::HTTP_2,
        _ => oldest..=Version::HTTP_2,
    }
}

fn request_ids(config: &Field<'_>, http_options: &mut HttpOptions, filters: &mut Vec<Filter>) {
    let name = HeaderName::from_static("x-request-id");
    let generator = config.get("request_id_extension").required("typed_config");
    generator.type_among(&["uuid.v3.UuidRequestIdConfig"]);
    generator.skip_with_warning(&["pack_trace_reason", "use_request_id_for_trace_sampling"]);
    if config.get("generate_request_id").flag() == Some(false) {
        http_options.request_ids.are_generated = false;
        (http_options.reserved_headers).retain(|reserved| *reserved != name);
    }
    if config.get("always_set_request_id_in_response").is_true() {
        let edit = HeaderEdit::Set(name.clone(), Variable::Header(name).into());
        filters.push(edit.on_response(ApplyWhen::FromBackend));
    }
}

fn host_port(config: &Field<'_>, http_options: &mut HttpOptions, manager: &mut ConnectionManager) {
    let is_stripped = config.get("strip_any_host_port").is_true();
    let is_ignored = (config
        .get("route_config")
        .get("ignore_port_in_host_matching"))
    .is_true();
    if is_stripped || is_ignored {
        http_options.host_port = HostPort::Ignored;
    }
    if is_stripped {
        let rewrite = Rewrite::Host(Variable::OriginalHostName.into());
        manager.filters.push(Filter::Rewrite(rewrite));
        manager.redirect_port = RedirectPort::Omit;
    }
}

fn server_header(config: &Field<'_>) -> ServerHeader {
    let name = config
        .get("server_name")
        .parse("a header's value", |name| name.try_into().ok());
    let name = name.filter(|name: &HeaderValue| !name.is_empty());
    let name = name.unwrap_or(HeaderValue::from_static("envoy"));
    let ways = ["OVERWRITE", "APPEND_IF_ABSENT", "PASS_THROUGH"];
    match config.get("server_header_transformation").choice(&ways) {
        Some("APPEND_IF_ABSENT") => ServerHeader::IfAbsent(name),
        Some("PASS_THROUGH") => ServerHeader::Untouched,
        _ => ServerHeader::Always(name),
    }
}

/// Which headers say who the client is, and which of them it may not set.
fn describe_client(config: &Field<'_>, http_options: &mut HttpOptions, filters: &mut Vec<Filter>) {
    let reserved = &mut http_options.reserved_headers;
    let mut reserve = |name| reserved.push(HeaderName::from_static(name));
    let keeps_ids = config.get("preserve_external_request_id").is_true();
    if config.get("use_remote_address").is_true() {
        http_options.forwarding = Forwarding::Append;
        EDGE_HEADERS.into_iter().for_each(&mut reserve);
        if !keeps_ids {
            reserve("x-request-id");
        }
        let name = HeaderName::from_static("x-envoy-external-address");
        let address = match http_options.trusted_hops {
            0 => Variable::PeerAddress,
            _ => Variable::ForwardedAddress { has_port: false }
                .derived(Transform::Or(Variable::PeerAddress)),
        };
        filters.push(Filter::set_request_header(name, address));
    }
    let details = config.get("set_current_client_cert_details");
    details.skip(&["subject", "uri", "dns"]);
    details.only_defaults(&[("cert", "false"), ("chain", "false")]);
    let field = config.get("forward_client_cert_details");
    let way = field.choice(&["SANITIZE", "SANITIZE_SET", "ALWAYS_FORWARD_ONLY"]);
    if way != Some("ALWAYS_FORWARD_ONLY") {
        reserve("x-forwarded-client-cert");
    }
    if way == Some("SANITIZE_SET") {
        field.warn("always gives Hash, Subject, URI and DNS, and never By");
        filters.push(Filter::pass_client_identity());
    }
}
