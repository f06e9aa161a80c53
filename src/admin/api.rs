//! Serves the admin page and `/api`.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;

use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Response, StatusCode, Uri};
use serde_json::{Value, json};

use super::{Admin, Stage, assets, text, typed};
use crate::api::Quoted;
use crate::inspect::{ExplainQuery, Inspector, ListQuery};
use crate::model::Networks;
use crate::telemetry::{BUCKET_MICROS, ControlState};

const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 500;

pub(super) fn is_api_path(path: &str) -> bool {
    path == "/" || path.starts_with("/api/") || path.starts_with("/page/")
}

/// On loopback the Host header is checked too, because a web page can make its own name resolve to
/// loopback.
pub(super) fn is_allowed(headers: &HeaderMap, peer: SocketAddr, allowed: &Networks) -> bool {
    let host = headers
        .get(HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_ours = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    match peer.ip().to_canonical().is_loopback() {
        true => host.is_some_and(|host| is_ours(host.host())),
        false => allowed.contains(peer.ip()),
    }
}

pub(super) fn respond(uri: &Uri, admin: &Admin) -> Response<String> {
    let mut response = match uri.path() {
        "/" => file("index.html"),
        path if let Some(name) = path.strip_prefix("/page/") => file(name),
        path => match data(path, uri.query().unwrap_or_default(), admin) {
            Ok(Some(value)) => Some(typed("application/json", format!("{value:#}\n"))),
            Ok(None) => None,
            Err(fault) => Some(text(StatusCode::BAD_REQUEST, &format!("{fault}\n"))),
        },
    }
    .unwrap_or_else(|| text(StatusCode::NOT_FOUND, "there is no such page\n"));
    let security_headers = [
        (CONTENT_SECURITY_POLICY, CSP),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(security_headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn file(name: &str) -> Option<Response<String>> {
    let (_, content) = assets::FILES.iter().find(|(known, _)| *known == name)?;
    let content_type = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(typed(content_type, (*content).to_owned()))
}

fn data(path: &str, query: &str, admin: &Admin) -> Result<Option<Value>, String> {
    let (inspector, metrics) = (admin.inspector(), &admin.options.metrics);
    Ok(Some(match path {
        "/api/status" => status(&metrics.control),
        "/api/explain" if admin.stage() == Stage::Starting => {
            return Err("the proxy has not loaded its routes yet".into());
        }
        "/api/explain" => json!(inspector.explain(&ExplainQuery::from_query(query)?)?),
        "/api/page/overview" => overview(admin, &inspector),
        "/api/page/routes" => inspector.routes(&list_query(query)?),
        "/api/page/problems" => inspector.problems(&list_query(query)?, metrics),
        "/api/page/policies" => inspector.policies(&list_query(query)?),
        "/api/page/backends" => inspector.backends(&list_query(query)?),
        "/api/page/splits" => inspector.splits(&list_query(query)?, metrics),
        "/api/page/certificates" => inspector.certificates(&list_query(query)?),
        "/api/page/failures" => {
            let server_errors_first = query.split('&').any(|pair| pair == "first=serverErrors");
            inspector.failures(&list_query(query)?, server_errors_first, metrics)
        }
        _ => return Ok(None),
    }))
}

fn list_query(query: &str) -> Result<ListQuery, String> {
    let mut list_query = ListQuery::new(DEFAULT_LIMIT);
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let not_a_number = |_| format!("{name}: {} is not a number", Quoted(&value));
        let number = || value.parse::<usize>().map_err(not_a_number);
        match &*name {
            "q" => list_query.set_search(&value),
            "offset" => list_query.offset = number()?,
            "limit" => list_query.limit = number()?.min(MAX_LIMIT),
            _ => {}
        }
    }
    Ok(list_query)
}

/// The statuses as this replica computes them, whether or not they are stored in the cluster.
fn status(state: &ControlState) -> Value {
    let statuses = state.served.lock().statuses.clone();
    let objects = statuses.iter().map(|(origin, status)| {
        let status: Value = serde_json::from_str(status).unwrap_or_default();
        json!({"kind": origin.kind, "namespace": origin.namespace, "name": origin.name, "status": status})
    });
    json!({"objects": Value::from_iter(objects)})
}

fn overview(admin: &Admin, inspector: &Inspector) -> Value {
    let metrics = &admin.options.metrics;
    let (control, totals) = (&metrics.control, metrics.totals());
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "stage": admin.stage(),
        "leader": control.is_leader.load(Relaxed),
        "timeMs": jiff::Timestamp::now().as_millisecond(),
        "objects": {
            "served": control.served_objects.load(Relaxed),
            "degraded": control.degraded_objects.load(Relaxed),
            "refused": control.refused_objects.load(Relaxed),
        },
        "staleSources": Inspector::stale_source_count(metrics),
        "openConnections": metrics.open_connections(),
        "requests": totals.requests(),
        "clientErrors": totals.client_errors,
        "serverErrors": totals.server_errors,
        "bucketBoundsMs": BUCKET_MICROS.map(|micros| micros as f64 / 1e3),
        "buckets": totals.buckets,
        "listeners": inspector.listener_list(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_only_the_named_networks_are_allowed() {
        let allows = |peer: &str, networks: &[&str]| {
            let headers = HeaderMap::from_iter([(HOST, HeaderValue::from_static("localhost"))]);
            let networks = networks.iter().map(|one| one.parse().unwrap()).collect();
            is_allowed(&headers, peer.parse().unwrap(), &networks)
        };
        assert!(allows("[::ffff:127.0.0.1]:1", &[]) && allows("10.1.0.1:1", &["10.1.0.0/16"]));
        assert!(!allows("10.1.0.1:1", &[]) && !allows("10.2.0.1:1", &["10.1.0.0/16"]));
    }
}
