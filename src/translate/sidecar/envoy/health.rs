//! A cluster's `health_checks` and `outlier_detection`.

use std::ops::Range;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;

use super::cluster::with_version;
use super::headers::literal_headers;
use super::proto::Field;
use super::timeouts::unless_never;
use crate::model::{
    HealthCheck, HealthCheckOptions, HttpVersion, Name, OutlierDetection, Probe, Protocol,
    ServicePolicy,
};

const DEFAULT_EJECTION_TIME: Duration = Duration::from_secs(30);
const DEFAULT_MAX_EJECTION_TIME: Duration = Duration::from_secs(300);
const DEFAULT_FAILURES: u32 = 5;
const DEFAULT_EJECTED_PERCENT: u32 = 10;

pub(super) fn policy(cluster: &Field<'_>, name: &Name, protocol: &Protocol) -> ServicePolicy {
    let check = cluster.get("health_checks").only_item();
    let panic = cluster
        .get("common_lb_config")
        .get("healthy_panic_threshold");
    let never_panics = panic.is_given() && panic.percent().is_none_or(|value| value == 0.0);
    if panic.is_given() && !never_panics {
        panic.warn("has no effect: unhealthy endpoints are used only while none is healthy");
    }
    ServicePolicy {
        health_check: check.and_then(|check| health_check(&check, name, protocol)),
        outlier_detection: (cluster.given("outlier_detection").as_ref()).map(outlier_detection),
        fails_without_healthy_endpoint: never_panics,
        ..ServicePolicy::default()
    }
}

fn health_check(field: &Field<'_>, cluster: &Name, protocol: &Protocol) -> Option<HealthCheck> {
    field.skip_with_warning(&[
        "initial_jitter",
        "interval_jitter",
        "interval_jitter_percent",
        "reuse_connection",
        "no_traffic_interval",
        "no_traffic_healthy_interval",
        "unhealthy_interval",
        "unhealthy_edge_interval",
        "healthy_edge_interval",
        "event_log_path",
        "event_logger",
        "always_log_health_check_failures",
        "always_log_health_check_success",
    ]);
    let [timeout, interval] = ["timeout", "interval"].map(|name| {
        let field = field.required(name);
        unless_never(Some(field.timeout()?))
            .filter(|time| time.as_millis() > 0)
            .or_else(|| field.refused("must be at least 0.001s"))
    });
    let [unhealthy, healthy] = ["unhealthy_threshold", "healthy_threshold"]
        .map(|name| field.required(name).number(0..=u32::MAX));
    let kinds = ["http_health_check", "grpc_health_check", "tcp_health_check"];
    let (kind, check) = field.required_one_of(&kinds)?;
    let (mut statuses, mut headers) = (Vec::new(), Vec::new());
    let (probe, host, protocol) = match kind {
        "http_health_check" => {
            check.only_defaults(&[("method", "GET")]);
            statuses.extend(
                check
                    .get("expected_statuses")
                    .items()
                    .iter()
                    .filter_map(range),
            );
            headers = literal_headers(&check.get("request_headers_to_add"));
            // A check has its own HTTP version, whichever version the cluster's requests use.
            let version = match check.get("codec_client_type").choice(&["HTTP1", "HTTP2"]) {
                Some("HTTP2") => HttpVersion::Http2,
                _ => HttpVersion::Http1,
            };
            let probe = path(&check.required("path")).map(Probe::Http);
            (probe, check.given("host"), with_version(protocol, version))
        }
        "grpc_health_check" => {
            headers = literal_headers(&check.get("initial_metadata"));
            let probe = Probe::Grpc(check.get("service_name").name().unwrap_or_default());
            let protocol = with_version(protocol, HttpVersion::Http2);
            (Some(probe), check.given("authority"), protocol)
        }
        _ => (Some(Probe::Connect), None, protocol.clone()),
    };
    let host = host.and_then(|host| host.name()).unwrap_or(cluster.clone());
    if HeaderValue::from_str(&host).is_err() {
        check.refuse("has a host that is not a header's value");
    }
    if statuses.is_empty() {
        statuses.push(200..201);
    }
    // Apps look for this value to keep the checks out of their logs.
    if !headers.iter().any(|(name, _)| name == USER_AGENT) {
        headers.push((USER_AGENT, HeaderValue::from_static("Envoy/HC")));
    }
    Some(HealthCheck {
        probe: probe?,
        host,
        interval: interval?,
        protocol,
        options: HealthCheckOptions {
            timeout: timeout?,
            unhealthy_threshold: unhealthy?,
            healthy_threshold: healthy?,
            healthy_statuses: statuses,
            headers,
            first_result_decides: true,
            bad_response_decides: true,
        },
    })
}

fn path(field: &Field<'_>) -> Option<Name> {
    field.parse("a path that begins with /", |text| {
        (text.starts_with('/') && text.bytes().all(|byte| byte.is_ascii_graphic()))
            .then(|| text.into())
    })
}

fn range(field: &Field<'_>) -> Option<Range<u16>> {
    let [start, end] = ["start", "end"].map(|name| field.required(name).number(100..=600));
    Some(start? as u16..end? as u16)
        .filter(|range| !range.is_empty())
        .or_else(|| field.refused("is empty, because its end is excluded"))
}

fn outlier_detection(field: &Field<'_>) -> OutlierDetection {
    field.only_defaults(&[
        ("split_external_local_origin_errors", "false"),
        ("enforcing_failure_percentage", "0"),
    ]);
    // These fields count only if the two above are changed.
    field.skip(&[
        "consecutive_local_origin_failure",
        "enforcing_consecutive_local_origin_failure",
        "enforcing_local_origin_success_rate",
        "failure_percentage_threshold",
        "failure_percentage_minimum_hosts",
        "failure_percentage_request_volume",
    ]);
    field.skip_with_warning(&[
        "interval",
        "max_ejection_time_jitter",
        "enforcing_success_rate",
        "success_rate_minimum_hosts",
        "success_rate_request_volume",
        "success_rate_stdev_factor",
    ]);
    let failures = |name: &str, default| {
        let count = field.get(name).number(0..=255).unwrap_or(DEFAULT_FAILURES);
        let enforcing = field
            .get(&format!("enforcing_{name}"))
            .choice(&["0", "100"]);
        (enforcing.unwrap_or(default) == "100" && count > 0).then_some(count as u8)
    };
    let time = |name, default| field.get(name).timeout().unwrap_or(default);
    let base_ejection_time = time("base_ejection_time", DEFAULT_EJECTION_TIME);
    let percent = field.get("max_ejection_percent").number(0..=100);
    OutlierDetection {
        consecutive_failures: failures("consecutive_5xx", "100"),
        consecutive_gateway_failures: failures("consecutive_gateway_failure", "0"),
        base_ejection_time,
        max_ejection_time: time("max_ejection_time", DEFAULT_MAX_EJECTION_TIME)
            .max(base_ejection_time),
        max_ejected_percent: percent.unwrap_or(DEFAULT_EJECTED_PERCENT) as u8,
        always_ejects_one: field.get("always_eject_one_host").is_true(),
    }
}
