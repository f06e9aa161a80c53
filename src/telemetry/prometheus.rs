//! [`Metrics`] in Prometheus's text format.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::page::{Page, escape, sum_by_key};
use super::route::{BUCKET_MICROS, RouteLabels};
use super::{Counter, Expiries, Metrics, RouteMetrics, RouteSeries, Totals, WorkerMetrics};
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
        page.counter(
            "spans_total",
            "Spans of sampled requests, by what became of them.",
        );
        page.sample("outcome=\"exported\"", spans.exported.load(Relaxed));
        page.sample("outcome=\"dropped\"", spans.dropped.load(Relaxed));
        page.sample("outcome=\"failed\"", spans.failed.load(Relaxed));
    }

    fn write_workers(&self, page: &mut Page) {
        let by_worker = |page: &mut Page, value: fn(&WorkerMetrics) -> u64| {
            for (index, worker) in self.workers.iter().enumerate() {
                page.sample(format_args!("worker=\"{index}\""), value(worker));
            }
        };
        page.counter("connections_total", "Client connections accepted.");
        by_worker(page, |worker| worker.connections.get());
        page.gauge("open_connections", "Client connections open now.");
        by_worker(page, |worker| worker.open_connections.load(Relaxed));
        page.counter(
            "tls_handshake_failures_total",
            "Client TLS handshakes that failed or timed out.",
        );
        by_worker(page, |worker| worker.failed_handshakes.get());
        page.counter(
            "refused_connections_total",
            "Client connections closed before any request, by reason.",
        );
        let too_many = self.sum(|worker| worker.excess_connections.get());
        page.sample("reason=\"too_many\"", too_many);
        let bad_headers = self.sum(|worker| worker.bad_proxy_headers.get());
        page.sample("reason=\"proxy_header\"", bad_headers);
    }

    fn write_control(&self, page: &mut Page) {
        let control = &self.control;
        let read = |value: &AtomicU64| value.load(Relaxed);
        page.gauge("objects", "Objects of our class, by verdict.");
        page.sample("verdict=\"served\"", read(&control.served_objects));
        page.sample("verdict=\"degraded\"", read(&control.degraded_objects));
        page.sample("verdict=\"refused\"", read(&control.refused_objects));
        page.gauge(
            "last_good",
            "Inputs that are broken now and served as they last were.",
        );
        page.sample("input=\"file\"", read(&control.stale_files));
        let certificates = read(&control.stale_certificates) + read(&control.stale_mounts);
        page.sample("input=\"certificate\"", certificates);
        page.sample("input=\"split\"", read(&control.stale_splits));
        page.gauge("build_info", "The running version.");
        page.sample(concat!("version=\"", env!("CARGO_PKG_VERSION"), "\""), 1);

        page.gauge("leader", "1 if this replica writes status.");
        page.value(control.is_leader.load(Relaxed).into());
        page.counter("watch_errors_total", "Failed lists and watches.");
        page.value(read(&control.watch_errors));
        page.gauge(
            "config_age_seconds",
            "Since every source was last known to be current.",
        );
        page.value(control.staleness.age().as_secs());
        page.counter(
            "dns_failures_total",
            "Failed lookups of ExternalName Services.",
        );
        page.value(read(&control.failed_lookups));
        page.gauge(
            "unhealthy_endpoints",
            "Endpoints that fail their active health check.",
        );
        page.value(read(&self.unhealthy_endpoints));
        page.counter("table_swaps_total", "Route tables published.");
        page.value(self.table_swaps.get());
        page.counter(
            "endpoint_updates_total",
            "Changes to a Service port's endpoints.",
        );
        page.value(self.endpoint_updates.get());
        page.counter(
            "access_log_dropped_lines_total",
            "Access log lines lost to a slow reader.",
        );
        page.value(read(&self.dropped_log_lines));
        page.counter(
            "log_dropped_lines_total",
            "Lines of the process's own log lost to a slow reader.",
        );
        page.value(super::OwnLog::dropped_lines());
    }
}

fn write_expiries(page: &mut Page, expiries: &Expiries) {
    page.gauge(
        "certificate_expiry_timestamp_seconds",
        "When a host's certificate expires, in Unix time.",
    );
    for (host, expiry) in expiries {
        let host = escape(&host.to_string());
        page.sample(format_args!("host=\"{host}\""), expiry);
    }
}

fn write_requests(page: &mut Page, routes: &[Route<'_>]) {
    page.counter("requests_total", "Requests ended, by status code.");
    for route in routes {
        for (code, count) in sum_by_key(route.metrics.statuses()) {
            page.sample(format_args!("{},code=\"{code}\"", route.labels), count);
        }
    }
    page.counter(
        "request_failures_total",
        "Requests that we failed or could not finish, by reason.",
    );
    for route in routes {
        for (reason, count) in sum_by_key(route.metrics.failures()) {
            page.sample(format_args!("{},reason=\"{reason}\"", route.labels), count);
        }
    }
    page.counter(
        "zone_requests_total",
        "Requests forwarded with --zone-aware, by their endpoint's zone.",
    );
    for route in routes {
        for (zone, count) in sum_by_key(route.series().flat_map(|series| series.zones.iter())) {
            let zone = match zone {
                Zone::Same => "same",
                Zone::Other => "other",
                Zone::Unknown => "unknown",
            };
            page.sample(format_args!("{},zone=\"{zone}\"", route.labels), count);
        }
    }
    let by_route = |page: &mut Page, counter: fn(&RouteSeries) -> &Counter| {
        for route in routes {
            page.sample(&route.labels, route.sum(counter));
        }
    };
    page.counter(
        "retries_total",
        "Attempts to reach a backend after a request's first.",
    );
    by_route(page, |series| &series.retries);
    page.counter(
        "server_errors_total",
        "Requests that ended in a 5xx, a reset, a timeout or a gRPC server error.",
    );
    by_route(page, |series| &series.server_errors);
    page.counter(
        "ejections_total",
        "Endpoints taken out of balancing for failing.",
    );
    by_route(page, |series| &series.ejections);
    page.counter("received_bytes_total", "Body bytes from clients.");
    by_route(page, |series| &series.bytes_received);
    page.counter("sent_bytes_total", "Body bytes to clients.");
    by_route(page, |series| &series.bytes_sent);
}

fn write_durations(page: &mut Page, routes: &[Route<'_>]) {
    let seconds = |micros: u64| micros as f64 / 1e6;
    page.histogram(
        "request_duration_seconds",
        "From a request's head to its reply's last byte.",
    );
    let bounds = BUCKET_MICROS.map(seconds);
    for route in routes {
        let counts = Totals::default().with(route.metrics).buckets;
        let sum = seconds(route.sum(|series| &series.total_micros));
        page.buckets(&route.labels, &bounds, &counts, sum);
    }
}

struct Route<'a> {
    labels: String,
    metrics: &'a RouteMetrics,
}

impl<'a> Route<'a> {
    fn new(metrics: &'a RouteMetrics) -> Self {
        let RouteLabels { origin, service } = &metrics.labels;
        let [kind, namespace, name] = match origin {
            Some(origin) => [origin.kind, &origin.namespace, &origin.name].map(escape),
            None => Default::default(),
        };
        let backend = service.as_ref().map(ToString::to_string);
        let backend = escape(&backend.unwrap_or_default());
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
