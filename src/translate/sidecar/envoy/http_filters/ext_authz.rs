//! The `ext_authz` filter.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use http::{HeaderName, HeaderValue, StatusCode};

use super::error_status;
use super::matchers::{Scope, any_string};
use crate::model::{
    Backend, Change, CopiedHeaders, Endpoints, ExtAuthz, ExtAuthzOptions, ExtAuthzProtocol, Filter,
    HttpVersion, Name, Pattern, Protocol, ServicePort, Shared,
};
use crate::translate::sidecar::envoy::BootstrapBuilder;
use crate::translate::sidecar::envoy::cluster::Usage;
use crate::translate::sidecar::envoy::headers::header_name;
use crate::translate::sidecar::envoy::proto::Field;
use crate::wire::host::name_and_port;

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(200);
/// `grpc-timeout` has room for eight digits of milliseconds.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// The body is held in memory.
const MAX_BODY_SIZE: u32 = 16 << 20;
const FAILED_OPEN: HeaderName = HeaderName::from_static("x-envoy-auth-failure-mode-allowed");

/// `ExtAuthzPerRoute`.
#[derive(Default)]
pub(super) struct CheckSettings {
    is_disabled: bool,
    omits_body: bool,
    context: BTreeMap<String, String>,
}

impl BootstrapBuilder<'_> {
    pub(super) fn ext_authz(
        &mut self,
        config: &Field<'_>,
        scope: &Scope,
    ) -> Option<Shared<ExtAuthz>> {
        config.get("transport_api_version").choice(&["V3", "AUTO"]);
        // Gunwale always checks the server's edits.
        config.skip(&["validate_mutations"]);
        config.skip_with_warning(&[
            "stat_prefix",
            "charge_cluster_response_stats",
            "emit_filter_state_stats",
        ]);
        config.only_defaults(&[
            ("include_tls_session", "false"),
            ("encode_raw_headers", "false"),
        ]);
        let clears_route = config.get("clear_route_cache");
        match (clears_route.is_true(), scope.has_conditional_routes) {
            (true, true) => clears_route
                .refuse("is not supported if a route matches headers or query parameters"),
            (true, false) => clears_route
                .warn("has no effect: an auth server cannot change the host or the path"),
            (false, _) => {}
        }
        let marks_failures = config.get("failure_mode_allow_header_add").is_true();
        let body = config.get("with_request_body");
        let options = ExtAuthzOptions {
            allowed_headers: header_names(&config.get("allowed_headers")),
            disallowed_headers: header_names(&config.get("disallowed_headers")),
            error_status: error_status(&config.get("status_on_error"))
                .or(Some(StatusCode::FORBIDDEN)),
            allows_partial_body: body.get("allow_partial_message").is_true(),
            sends_certificate: config.get("include_peer_certificate").is_true(),
            fails_open: config.get("failure_mode_allow").is_true(),
            failed_open_header: marks_failures.then_some(FAILED_OPEN),
            ..ExtAuthzOptions::default()
        };
        let max_body_size = max_body_size(&body);
        // A gRPC server gets the body twice, and usually fails a message over 4 MiB. A client could
        // cause that failure on purpose.
        if options.fails_open && max_body_size > 1 << 20 && config.given("grpc_service").is_some() {
            (body.get("max_request_bytes"))
                .refuse("must be at most 1048576 with grpc_service and failure_mode_allow");
        }
        let call = match config.required_one_of(&["http_service", "grpc_service"])? {
            ("http_service", service) => self.http_service(&service, options),
            (_, service) => self.grpc_service(&service, options),
        };
        Some(
            ExtAuthz {
                max_body_size,
                ..call?
            }
            .into(),
        )
    }

    fn http_service(
        &mut self,
        service: &Field<'_>,
        mut options: ExtAuthzOptions,
    ) -> Option<ExtAuthz> {
        let request = service.get("authorization_request");
        if let Some(older) = request.given("allowed_headers") {
            if options.allowed_headers.is_some() {
                older.refuse("cannot be set together with the filter's own allowed_headers");
            }
            options.allowed_headers = header_names(&older);
        }
        options.added_headers = added_headers(&request.get("headers_to_add"));
        let response = service.get("authorization_response");
        options.copied_headers = Some(CopiedHeaders {
            set_on_request: header_names(&response.get("allowed_upstream_headers")),
            appended_to_request: header_names(&response.get("allowed_upstream_headers_to_append")),
            appended_to_response: header_names(&response.get("allowed_client_headers_on_success")),
            kept_in_denial: header_names(&response.get("allowed_client_headers")),
        });
        let path_prefix = service
            .get("path_prefix")
            .parse("the start of a path", |text| {
                let is_plain = text
                    .bytes()
                    .all(|byte| byte.is_ascii_graphic() && byte != b'#');
                (is_plain && (text.is_empty() || text.starts_with('/'))).then_some(text)
            });
        let protocol = ExtAuthzProtocol::Http {
            path_prefix: path_prefix.unwrap_or_default().into(),
        };
        // Envoy uses only the cluster, and nothing of the URI.
        let server = service.required("server_uri");
        server.skip(&["uri"]);
        let timeout = server.required("timeout").timeout();
        let cluster = self.use_cluster(&server.required("cluster"), Usage::Requests)?;
        Some(ExtAuthz {
            request_headers: Some(Shared::default()),
            ..call(cluster.backend.clone(), protocol, timeout, options)
        })
    }

    fn grpc_service(
        &mut self,
        service: &Field<'_>,
        mut options: ExtAuthzOptions,
    ) -> Option<ExtAuthz> {
        options.added_headers = added_headers(&service.get("initial_metadata"));
        let timeout = service.get("timeout").timeout();
        let (backend, authority) = match service.required_one_of(&["envoy_grpc", "google_grpc"])? {
            ("envoy_grpc", server) => self.envoy_grpc(&server),
            (_, server) => self.google_grpc(&server),
        }?;
        Some(ExtAuthz {
            request_headers: options.allowed_headers.is_some().then(Shared::default),
            ..call(
                backend,
                ExtAuthzProtocol::Grpc { authority },
                timeout,
                options,
            )
        })
    }

    /// Returns the server and its authority.
    fn envoy_grpc(&mut self, server: &Field<'_>) -> Option<(Backend, HeaderValue)> {
        let name = server.required("cluster_name");
        let authority = server.given("authority").unwrap_or_else(|| name.clone());
        let authority = authority.parse("a host", |text| text.try_into().ok());
        let backend = self.use_cluster(&name, Usage::Requests)?.backend.clone();
        let speaks_only_http1 = match &backend.protocol {
            Protocol::Tls(tls) => tls.version == HttpVersion::Http1,
            plain => *plain == Protocol::Http1,
        };
        if speaks_only_http1 {
            name.refuse("names a cluster without HTTP/2, which gRPC needs");
        }
        Some((backend, authority?))
    }

    /// The server has no cluster, so this adds its endpoints.
    fn google_grpc(&mut self, server: &Field<'_>) -> Option<(Backend, HeaderValue)> {
        server.skip(&["stat_prefix"]);
        let (host, port, authority) =
            server
                .required("target_uri")
                .parse("a host and a port", |text| {
                    let (host, port) = name_and_port(text)?;
                    let host = Name::from(host.trim_matches(['[', ']']));
                    Some((host, port.parse().ok()?, text.try_into().ok()?))
                })?;
        let addresses = self.inputs.addresses(&host).into_iter();
        let endpoints = Endpoints {
            members: addresses
                .map(|ip| SocketAddr::new(ip, port).into())
                .collect(),
            policy: None,
        };
        // The prefix keeps the name apart from the names of clusters.
        let service = ServicePort::external(format!("google_grpc/{host}").into(), port);
        self.changes
            .push(Change::Endpoints(service.clone(), Some(endpoints)));
        let protocol = Protocol::H2c;
        Some((Backend { service, protocol }, authority))
    }
}

fn call(
    backend: Backend,
    protocol: ExtAuthzProtocol,
    timeout: Option<Duration>,
    options: ExtAuthzOptions,
) -> ExtAuthz {
    ExtAuthz {
        backend,
        protocol,
        request_headers: None,
        trusted_headers: Shared::default(),
        max_body_size: 0,
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT),
        owner: None,
        options,
    }
}

/// `ListStringMatcher`.
fn header_names(field: &Field<'_>) -> Option<Pattern> {
    any_string(&field.required("patterns"))
}

/// The values may be credentials, so no error quotes them.
fn added_headers(list: &Field<'_>) -> Vec<(HeaderName, HeaderValue)> {
    let read = |item: &Field<'_>| {
        let (name, field) = (header_name(&item.required("key")), item.get("value"));
        let text = field.text().unwrap_or_default();
        if text.replace("%%", "").contains('%') {
            return field
                .refused("has a %COMMAND%, which is not supported here; write a plain % as %%");
        }
        let value = HeaderValue::try_from(text.trim().replace("%%", "%")).ok();
        let mut value = value.or_else(|| field.refused("is not a header's value"))?;
        value.set_sensitive(true);
        Some((name?, value))
    };
    list.items().iter().filter_map(read).collect()
}

/// `BufferSettings`.
fn max_body_size(field: &Field<'_>) -> u64 {
    // A gRPC server gets the body both as text and as bytes.
    field.skip(&["pack_as_bytes"]);
    (field
        .required("max_request_bytes")
        .number(1..=MAX_BODY_SIZE))
    .map_or(0, u64::from)
}

impl CheckSettings {
    pub(super) fn read(config: &Field<'_>) -> Self {
        match config.required_one_of(&["disabled", "check_settings"]) {
            Some(("check_settings", settings)) => Self {
                is_disabled: false,
                omits_body: settings.get("disable_request_body_buffering").is_true(),
                context: (settings.get("context_extensions").map_entries().into_iter())
                    .filter_map(|(key, value)| Some((key.to_owned(), value.text()?.to_owned())))
                    .collect(),
            },
            other => Self {
                is_disabled: other.is_some_and(|(_, flag)| flag.is_true()),
                ..Self::default()
            },
        }
    }
}

/// `levels` has the most specific settings first.
pub(super) fn filters(call: &Shared<ExtAuthz>, levels: &[&CheckSettings]) -> Vec<Filter> {
    let mut own = ExtAuthz::clone(call);
    match levels.first() {
        Some(settings) if settings.is_disabled => return Vec::new(),
        Some(settings) if settings.omits_body => own.max_body_size = 0,
        _ => {}
    }
    for settings in levels.iter().rev() {
        own.options.context.extend(settings.context.clone());
    }
    ExtAuthz::filters(&own.into()).collect()
}
