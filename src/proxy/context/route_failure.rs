//! Describes a failed request for the owner of its route. The description is made only from the
//! configuration and fixed text, because it becomes an Event that many people can read.

use std::sync::{Arc, Weak};

use super::RequestContext;
use crate::proxy::error::failure::Failure;
use crate::telemetry::{FailureKind, RouteFailure, RouteFailures};
use crate::upstream::{DialError, Service};

pub(super) fn record(context: &RequestContext, failure: Option<Failure>, all: &RouteFailures) {
    let (Some(route), Some(kind)) = (&context.route, kind_of(context, failure)) else {
        return;
    };
    let route = &route.route;
    all.add(&route.rule.origin, kind, || {
        let service = match kind {
            FailureKind::AuthFailed => (context.filter_state.as_ref())
                .and_then(|state| state.failed_auth_server.as_deref()),
            _ => route.service.as_deref(),
        };
        let rule = Arc::downgrade(route) as Weak<dyn Send + Sync>;
        let endpoints = service.map(Service::current_endpoints);
        RouteFailure {
            requests: 1,
            cause: cause(context, failure, service),
            metrics: Arc::downgrade(&route.metrics),
            successes: route.metrics.successes(),
            configuration: std::iter::once(rule).chain(endpoints).collect(),
        }
    });
}

/// Returns `None` if the client or the proxy is at fault. A refused rule has its own Event.
fn kind_of(context: &RequestContext, failure: Option<Failure>) -> Option<FailureKind> {
    let Some(failure) = failure else {
        let is_from_backend = context.endpoint.is_some() && context.outcome.is_server_error();
        return is_from_backend.then_some(FailureKind::ServerErrors);
    };
    Some(match failure {
        Failure::NoEndpoint => FailureKind::NoEndpoints,
        Failure::Connect(DialError::Exhausted) => return None,
        Failure::Connect(_) => FailureKind::BackendUnreachable,
        Failure::Backend(_) => FailureKind::BackendFailed,
        Failure::ResponseTimeout => FailureKind::BackendTimeout,
        Failure::BackendFull => FailureKind::BackendFull,
        Failure::RetriableStatus(status) if status.is_server_error() => FailureKind::ServerErrors,
        Failure::AuthFailed(_)
        | Failure::NoAuthDecision(..)
        | Failure::AuthTimeout
        | Failure::ProviderUnavailable(_) => FailureKind::AuthFailed,
        Failure::TooManyRewrites | Failure::BadRedirect(_) => FailureKind::RedirectFailed,
        _ => return None,
    })
}

fn cause(context: &RequestContext, failure: Option<Failure>, service: Option<&Service>) -> String {
    let (status, grpc_status) = (context.outcome.status, context.outcome.grpc_status);
    let mut text = match (failure, grpc_status) {
        (Some(failure), _) => failure.to_string(),
        (None, Some(code)) if status < 500 => format!("the backend answered gRPC status {code}"),
        (None, _) => format!("the backend answered {status}"),
    };
    match (service, &context.endpoint) {
        (Some(service), Some(endpoint)) => {
            text += &format!(" ({} at {})", service.port, endpoint.name);
        }
        (Some(service), None) => text += &format!(" ({})", service.port),
        (None, _) => {}
    }
    match failure.and_then(Failure::detail) {
        Some(detail) => format!("{text}: {}", in_words(&detail)),
        None => text,
    }
}

/// The detail of a failed call to an auth server is the access log's reason for that call.
fn in_words(detail: &str) -> &str {
    match detail {
        "connect_failed" => "cannot connect to it",
        "connect_timeout" => "connecting to it timed out",
        "no_endpoint" => "it has no ready endpoint, or its name has no address",
        "backend_failed" => "it did not send a valid response",
        "backend_full" => "it has too many requests in flight",
        "reply_timeout" | "idle_timeout" => "it did not respond in time",
        other => other,
    }
}
