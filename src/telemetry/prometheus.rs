//! [`Metrics`] in Prometheus's text format.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::page::{COUNTER, GAUGE, Page, escape, sum_by_key};
use super::route::{BUCKET_MICROS, RouteLabels};
use super::{Counter, Expiries, Metrics, RouteMetrics, RouteSeries, WorkerMetrics};
use crate::model::Zone;

impl Metrics {
    pub fn to_prometheus(&self, expiries: &Expiries) -> String {
        let mut page = Page::new("gunwale");
        let routes = self.used_routes();
        let routes: Vec<_> = routes.iter().map(|route| Route::new(route)).collect();
        write_requests(&mut page, &routes);
        write_durations(&mut page, &routes);
        self.write_workers(&mut page);
        self.write_control(&mut page);
        self.write_spans(&mut page);
        write_expiries(&mut page, expiries);
        page.text + &self.to_nginx(expiries)
    }

    fn write_spans(&self, page: &mut Page) {
        let Some(spans) = self.spans.get() else {
            return;
        };
        page.family(
            "spans_total",
            COUNTER,
            "Spans of sampled requests, by what became of them.",
        );
        page.sample("", "outcome=\"exported\"", spans.exported.load(Relaxed));
        page.sample("", "outcome=\"dropped\"", spans.dropped.load(Relaxed));
        page.sample("", "outcome=\"failed\"", spans.failed.load(Relaxed));
    }

    fn write_workers(&self, page: &mut Page) {
        let mut family = |name, kind, help, value: fn(&WorkerMetrics) -> u64| {
            page.family(name, kind, help);
            for (index, worker) in self.workers.iter().enumerate() {
                page.sample("", format_args!("worker=\"{index}\""), value(worker));
            }
        };
        family(
            "connections_total",
            COUNTER,
            "Client connections accepted.",
            |worker| worker.connections.get(),
        );
        family(
            "open_connections",
            GAUGE,
            "Client connections open now.",
            |worker| worker.open_connections.load(Relaxed),
        );
        family(
            "tls_handshake_failures_total",
            COUNTER,
            "Client TLS handshakes that failed or timed out.",
            |worker| worker.failed_handshakes.get(),
        );
        let total = |count: fn(&WorkerMetrics) -> u64| self.workers.iter().map(count).sum::<u64>();
        page.family(
            "refused_connections_total",
            COUNTER,
            "Client connections closed before any request, by reason.",
        );
        page.sample(
            "",
            "reason=\"too_many\"",
            total(|worker| worker.excess_connections.get()),
        );
        page.sample(
            "",
            "reason=\"proxy_header\"",
            total(|worker| worker.bad_proxy_headers.get()),
        );
    }

    fn write_control(&self, page: &mut Page) {
        let control = &self.control;
        let read = |value: &AtomicU64| value.load(Relaxed);
        page.family("objects", GAUGE, "Objects of our class, by verdict.");
        page.sample("", "verdict=\"served\"", read(&control.served_objects));
        page.sample("", "verdict=\"degraded\"", read(&control.degraded_objects));
        page.sample("", "verdict=\"refused\"", read(&control.refused_objects));
        page.family(
            "last_good",
            GAUGE,
            "Inputs that are broken now and served as they last were.",
        );
        page.sample("", "input=\"file\"", read(&control.stale_files));
        page.sample(
            "",
            "input=\"certificate\"",
            read(&control.stale_certificates) + read(&control.stale_mounts),
        );
        page.sample("", "input=\"split\"", read(&control.stale_splits));
        page.family("build_info", GAUGE, "The running version.");
        page.sample(
            "",
            concat!("version=\"", env!("CARGO_PKG_VERSION"), "\""),
            1,
        );

        for (name, kind, help, value) in [
            (
                "leader",
                GAUGE,
                "1 if this replica writes status.",
                control.is_leader.load(Relaxed).into(),
            ),
            (
                "watch_errors_total",
                COUNTER,
                "Failed lists and watches.",
                read(&control.watch_errors),
            ),
            (
                "config_age_seconds",
                GAUGE,
                "Since every source was last known to be current.",
                control.staleness.age().as_secs(),
            ),
            (
                "dns_failures_total",
                COUNTER,
                "Failed lookups of ExternalName Services.",
                read(&control.failed_lookups),
            ),
            (
                "unhealthy_endpoints",
                GAUGE,
                "Endpoints that fail their active health check.",
                read(&self.unhealthy_endpoints),
            ),
            (
                "table_swaps_total",
                COUNTER,
                "Route tables published.",
                self.table_swaps.get(),
            ),
            (
                "endpoint_updates_total",
                COUNTER,
                "Changes to a Service port's endpoints.",
                self.endpoint_updates.get(),
            ),
            (
                "access_log_dropped_lines_total",
                COUNTER,
                "Access log lines lost to a slow reader.",
                read(&self.dropped_log_lines),
            ),
            (
                "log_dropped_lines_total",
                COUNTER,
                "Lines of the process's own log lost to a slow reader.",
                super::OwnLog::dropped_lines(),
            ),
        ] {
            page.family(name, kind, help);
            page.lone_sample(value);
        }
    }
}

fn write_expiries(page: &mut Page, expiries: &Expiries) {
    page.family(
        "certificate_expiry_timestamp_seconds",
        GAUGE,
        "When a host's certificate expires, in Unix time.",
    );
    for (host, expiry) in expiries {
        page.sample(
            "",
            format_args!("host=\"{}\"", escape(&host.to_string())),
            expiry,
        );
    }
}

fn write_requests(page: &mut Page, routes: &[Route<'_>]) {
    page.family("requests_total", COUNTER, "Requests ended, by status code.");
    for route in routes {
        for (code, count) in sum_by_key(route.metrics.statuses()) {
            page.sample("", format_args!("{},code=\"{code}\"", route.labels), count);
        }
    }
    page.family(
        "request_failures_total",
        COUNTER,
        "Requests that we failed or could not finish, by reason.",
    );
    for route in routes {
        for (reason, count) in sum_by_key(route.series().flat_map(|series| series.failures.iter()))
        {
            page.sample(
                "",
                format_args!("{},reason=\"{reason}\"", route.labels),
                count,
            );
        }
    }
    page.family(
        "zone_requests_total",
        COUNTER,
        "Requests forwarded with --zone-aware, by their endpoint's zone.",
    );
    for route in routes {
        for (zone, count) in sum_by_key(route.series().flat_map(|series| series.zones.iter())) {
            let zone = match zone {
                Zone::Same => "same",
                Zone::Other => "other",
                Zone::Unknown => "unknown",
            };
            page.sample("", format_args!("{},zone=\"{zone}\"", route.labels), count);
        }
    }
    let mut family = |name, help, counter: fn(&RouteSeries) -> &Counter| {
        page.family(name, COUNTER, help);
        for route in routes {
            page.sample("", &route.labels, route.sum(counter));
        }
    };
    family(
        "retries_total",
        "Attempts to reach a backend after a request's first.",
        |series| &series.retries,
    );
    family(
        "server_errors_total",
        "Requests that ended in a 5xx, a reset, a timeout or a gRPC server error.",
        |series| &series.server_errors,
    );
    family(
        "ejections_total",
        "Endpoints taken out of balancing for failing.",
        |series| &series.ejections,
    );
    family(
        "received_bytes_total",
        "Body bytes from clients.",
        |series| &series.bytes_received,
    );
    family("sent_bytes_total", "Body bytes to clients.", |series| {
        &series.bytes_sent
    });
}

fn write_durations(page: &mut Page, routes: &[Route<'_>]) {
    let seconds = |micros: u64| micros as f64 / 1e6;
    page.family(
        "request_duration_seconds",
        "histogram",
        "From a request's head to its reply's last byte.",
    );
    for route in routes {
        let mut count = 0;
        for bucket in 0..=BUCKET_MICROS.len() {
            count += route.sum(|series| &series.buckets[bucket]);
            let bound = BUCKET_MICROS
                .get(bucket)
                .map_or("+Inf".into(), |&micros| seconds(micros).to_string());
            page.sample(
                "_bucket",
                format_args!("{},le=\"{bound}\"", route.labels),
                count,
            );
        }
        page.sample(
            "_sum",
            &route.labels,
            seconds(route.sum(|series| &series.total_micros)),
        );
        page.sample("_count", &route.labels, count);
    }
}

struct Route<'a> {
    labels: String,
    metrics: &'a RouteMetrics,
}

impl<'a> Route<'a> {
    fn new(metrics: &'a RouteMetrics) -> Self {
        let RouteLabels { origin, service } = &metrics.labels;
        let [kind, namespace, name] = origin
            .as_ref()
            .map_or([""; 3], |origin| {
                [origin.kind, &origin.namespace, &origin.name]
            })
            .map(escape);
        let backend = service
            .as_ref()
            .map(|port| escape(&port.to_string()))
            .unwrap_or_default();
        let labels =
            format!(r#"kind="{kind}",namespace="{namespace}",name="{name}",backend="{backend}""#);
        Self { labels, metrics }
    }

    fn series(&self) -> impl Iterator<Item = &RouteSeries> {
        self.metrics.all_series()
    }

    fn sum(&self, counter: impl Fn(&RouteSeries) -> &Counter) -> u64 {
        self.series().map(|series| counter(series).get()).sum()
    }
}
