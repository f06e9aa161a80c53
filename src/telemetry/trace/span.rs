//! Converts requests to OTLP messages, following the semantic conventions for HTTP servers.

use std::time::SystemTime;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{
    AnyValue, InstrumentationScope, KeyValue, any_value::Value,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{
    ResourceSpans, ScopeSpans, Span, SpanFlags, Status, span::SpanKind, status::StatusCode,
};

use super::{EndedSpan, SpanContext, TraceSettings};
use crate::telemetry::RequestSummary;

/// Other methods are left out of span names. Otherwise clients could create unlimited names.
const KNOWN_METHODS: [&str; 10] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY",
];

pub(super) fn message(
    batch: impl Iterator<Item = EndedSpan>,
    settings: &TraceSettings,
) -> ExportTraceServiceRequest {
    let resource = settings
        .resource
        .iter()
        .map(|(key, value)| attribute(key, Value::StringValue(value.clone())));
    let scope = ScopeSpans {
        scope: Some(InstrumentationScope {
            name: "gunwale".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        }),
        spans: batch
            .map(|(context, request)| span(context, request, settings.max_value_length))
            .collect(),
        ..Default::default()
    };
    ExportTraceServiceRequest {
        resource_spans: vec![ResourceSpans {
            resource: Some(Resource {
                attributes: resource.collect(),
                ..Default::default()
            }),
            scope_spans: vec![scope],
            ..Default::default()
        }],
    }
}

fn span(context: SpanContext, request: RequestSummary, max_value_length: usize) -> Span {
    let ended = request
        .ended
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    let method = KNOWN_METHODS
        .into_iter()
        .find(|known| *known == request.method);
    let remoteness = match context.parent_id {
        Some(_) => SpanFlags::ContextIsRemoteMask as u32,
        None => 0,
    };
    Span {
        trace_id: context.trace_id.to_be_bytes().into(),
        span_id: context.span_id.to_be_bytes().into(),
        parent_span_id: context
            .parent_id
            .map(|id| id.to_be_bytes().into())
            .unwrap_or_default(),
        trace_state: context.state,
        flags: u32::from(context.flags) | SpanFlags::ContextHasIsRemoteMask as u32 | remoteness,
        name: match &request.rule {
            Some((_, path)) => format!("{} {path}", method.unwrap_or("HTTP")),
            None => method.unwrap_or("HTTP").into(),
        },
        kind: SpanKind::Server.into(),
        start_time_unix_nano: ended.saturating_sub(request.outcome.duration).as_nanos() as u64,
        end_time_unix_nano: ended.as_nanos() as u64,
        attributes: attributes(&request, method, max_value_length),
        status: request.outcome.is_server_error().then(|| Status {
            code: StatusCode::Error.into(),
            message: request.failure_detail.unwrap_or_default(),
        }),
        ..Default::default()
    }
}

fn attributes(request: &RequestSummary, method: Option<&str>, max_length: usize) -> Vec<KeyValue> {
    let (outcome, status) = (&request.outcome, request.outcome.status.to_string());
    let (origin, route) = request
        .rule
        .as_ref()
        .map(|(origin, path)| (origin, &**path))
        .unzip();
    let (address, port) = match request
        .host
        .rsplit_once(':')
        .map(|(name, port)| (name, port.parse::<u16>()))
    {
        Some((name, Ok(port))) => (name, Some(port)),
        _ => (&*request.host, None),
    };
    let texts = [
        ("http.request.method", method.or(Some("_OTHER"))),
        (
            "http.request.method_original",
            Some(&*request.method).filter(|_| method.is_none()),
        ),
        ("http.route", route),
        ("url.scheme", Some(request.scheme)),
        ("url.path", Some(&request.path)),
        ("server.address", Some(address.trim_matches(['[', ']']))),
        ("client.address", Some(&request.client)),
        (
            "network.protocol.version",
            request.protocol.strip_prefix("HTTP/"),
        ),
        ("user_agent.original", request.user_agent.as_deref()),
        (
            "error.type",
            outcome
                .failure
                .or(Some(&status))
                .filter(|_| outcome.is_server_error()),
        ),
        ("gunwale.request_id", Some(&request.request_id)),
        ("gunwale.route.kind", origin.map(|origin| origin.kind)),
        (
            "gunwale.route.namespace",
            origin.map(|origin| &*origin.namespace),
        ),
        ("gunwale.route.name", origin.map(|origin| &*origin.name)),
        ("gunwale.backend", request.backend.as_deref()),
        ("gunwale.endpoint", request.endpoint.as_deref()),
        ("gunwale.failure", outcome.failure),
    ];
    let numbers = [
        ("http.response.status_code", Some(outcome.status.into())),
        ("server.port", port.map(u64::from)),
        ("http.request.body.size", Some(outcome.bytes_received)),
        ("http.response.body.size", Some(outcome.bytes_sent)),
        ("gunwale.grpc_status", outcome.grpc_status.map(u64::from)),
        ("gunwale.attempts", Some(outcome.attempts.into())),
    ];
    let texts = texts
        .into_iter()
        .filter_map(|(key, text): (_, Option<&str>)| {
            Some(attribute(
                key,
                Value::StringValue(text?.chars().take(max_length).collect()),
            ))
        });
    let numbers = numbers
        .into_iter()
        .filter_map(|(key, number)| Some(attribute(key, Value::IntValue(number? as i64))));
    texts.chain(numbers).collect()
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..Default::default()
    }
}
