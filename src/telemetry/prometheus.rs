//! [`Metrics`] in Prometheus's text format.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::exposition::{Exposition, escape, sum_by_key};
use super::route::{BUCKET_MICROS, RouteLabels};
use super::{Counter, Expiries, Metrics, RouteMetrics, RouteSeries, Totals, WorkerMetrics};
use crate::model::Zone;

impl Metrics {
    pub fn write_prometheus(
        &self,
        expiries: &Expiries,
        output: &mut dyn io::Write,
    ) -> io::Result<()> {
        let mut out = Exposition::new("gunwale", output);
        let routes = self.used_routes();
        write_requests(&mut out, &routes);
        write_durations(&mut out, &routes);
        self.write_ready_endpoints(&mut out);
        self.write_workers(&mut out);
        self.plain_text.write(&mut out);
        self.write_resources(&mut out);
        self.write_rate_limits(&mut out);
        self.write_control(&mut out);
        self.write_object_problems(&mut out);
        self.write_spans(&mut out);
        write_expiries(&mut out, expiries);
        out.finish()?;
        self.write_nginx(expiries, output)
    }

    fn write_ready_endpoints(&self, out: &mut Exposition) {
        out.gauge(
            "ready_endpoints",
            "Ready endpoints of a Service port that routes use.",
        );
        // The copy keeps a slow scraper from holding the lock that endpoint changes need.
        let counts = self.ready_endpoints.lock().clone();
        for (port, count) in counts {
            let (namespace, backend) = (escape(&port.namespace), escape(&port.to_string()));
            out.sample(
                format_args!(r#"namespace="{namespace}",backend="{backend}""#),
                count,
            );
        }
    }

    fn write_object_problems(&self, out: &mut Exposition) {
        out.gauge(
            "object_problem",
            "1 for each object that is degraded or refused, with the reason of its worst finding.",
        );
        let problems = self.control.object_problems.lock().clone();
        for (origin, [verdict, reason]) in problems {
            let [kind, namespace, name] =
                [origin.kind, &origin.namespace, &origin.name].map(escape);
            let object = format!(r#"kind="{kind}",namespace="{namespace}",name="{name}""#);
            out.sample(
                format_args!(r#"{object},verdict="{verdict}",reason="{reason}""#),
                1,
            );
        }
    }

    fn write_spans(&self, out: &mut Exposition) {
        let Some(spans) = self.spans.get() else {
            return;
        };
        out.counter("spans_total", "Spans of sampled requests, by outcome.");
        out.sample("outcome=\"exported\"", spans.exported.load(Relaxed));
        out.sample("outcome=\"dropped\"", spans.dropped.load(Relaxed));
        out.sample("outcome=\"failed\"", spans.failed.load(Relaxed));
    }

    fn write_rate_limits(&self, out: &mut Exposition) {
        let Some(limits) = self.rate_limits.get() else {
            return;
        };
        out.counter(
            "rate_limit_overflows_total",
            "Requests counted in a shared bucket, because their limit had no room for another key.",
        );
        out.value(limits.overflows.load(Relaxed));
        if !limits.has_store.load(Relaxed) {
            return;
        }
        out.gauge(
            "rate_limit_store_up",
            "1 while global rate limits are counted in the store, and 0 while this replica counts alone.",
        );
        out.value(limits.is_store_up.load(Relaxed).into());
        out.counter(
            "rate_limit_store_errors_total",
            "Failed connections and calls to the rate limit store.",
        );
        out.value(limits.store_errors.load(Relaxed));
        out.counter(
            "rate_limit_store_dropped_total",
            "Admitted requests that were not counted in the store, because it was too slow.",
        );
        out.value(limits.unsent_requests.load(Relaxed));
    }

    fn write_workers(&self, out: &mut Exposition) {
        let by_worker = |out: &mut Exposition, value: fn(&WorkerMetrics) -> u64| {
            for (index, worker) in self.workers.iter().enumerate() {
                out.sample(format_args!("worker=\"{index}\""), value(worker));
            }
        };
        out.counter("connections_total", "Client connections accepted.");
        by_worker(out, |worker| worker.connections.get());
        out.gauge("open_connections", "Client connections open now.");
        by_worker(out, |worker| worker.open_connections.load(Relaxed));
        out.counter(
            "tls_handshake_failures_total",
            "Client TLS handshakes that failed or timed out.",
        );
        by_worker(out, |worker| worker.failed_handshakes.get());
        out.counter(
            "refused_connections_total",
            "Client connections closed before any request, by reason.",
        );
        let too_many = self.sum(|worker| worker.excess_connections.get());
        out.sample("reason=\"too_many\"", too_many);
        let bad_headers = self.sum(|worker| worker.bad_proxy_headers.get());
        out.sample("reason=\"proxy_header\"", bad_headers);
    }

    fn write_control(&self, out: &mut Exposition) {
        let control = &self.control;
        let read = |value: &AtomicU64| value.load(Relaxed);
        out.gauge(
            "objects",
            "Objects of Gunwale's class that are served, degraded or refused.",
        );
        out.sample("verdict=\"served\"", read(&control.served_objects));
        out.sample("verdict=\"degraded\"", read(&control.degraded_objects));
        out.sample("verdict=\"refused\"", read(&control.refused_objects));
        out.gauge(
            "last_good",
            "Inputs that are invalid now, and are served from their last good version.",
        );
        out.sample("input=\"file\"", read(&control.stale_files));
        let certificates = read(&control.stale_certificates) + read(&control.stale_mounts);
        out.sample("input=\"certificate\"", certificates);
        out.sample("input=\"split\"", read(&control.stale_splits));
        out.gauge("build_info", "The running version.");
        out.sample(concat!("version=\"", env!("CARGO_PKG_VERSION"), "\""), 1);

        out.gauge("leader", "1 if this replica writes status.");
        out.value(control.is_leader.load(Relaxed).into());
        out.counter("watch_errors_total", "Failed lists and watches.");
        out.value(read(&control.watch_errors));
        out.gauge(
            "config_age_seconds",
            "Time since every source was last known to be current.",
        );
        out.value(control.staleness.age().as_secs());
        out.gauge(
            "config_pending",
            "1 while a received change is not applied.",
        );
        out.value(u64::from(control.is_change_pending.load(Relaxed)));
        out.counter(
            "dns_failures_total",
            "Failed lookups of ExternalName Services.",
        );
        out.value(read(&control.failed_lookups));
        out.counter(
            "key_fetch_failures_total",
            "Failed fetches of an identity provider's keys.",
        );
        out.value(read(&control.failed_key_fetches));
        out.gauge(
            "unhealthy_endpoints",
            "Endpoints that fail their active health check.",
        );
        out.value(read(&self.unhealthy_endpoints));
        out.counter("table_swaps_total", "Route tables published.");
        out.value(self.table_swaps.get());
        out.counter(
            "endpoint_updates_total",
            "Changes to a Service port's endpoints.",
        );
        out.value(self.endpoint_updates.get());
        out.counter(
            "access_log_dropped_lines_total",
            "Access log lines lost to a slow reader.",
        );
        out.value(read(&self.dropped_log_lines));
        out.counter(
            "log_dropped_lines_total",
            "Lines of the process's own log lost to a slow reader.",
        );
        out.value(super::ProcessLog::dropped_lines());
    }
}

fn write_expiries(out: &mut Exposition, expiries: &Expiries) {
    out.gauge(
        "certificate_expiry_timestamp_seconds",
        "When a host's certificate expires, in Unix time.",
    );
    for (host, (expiry, secret)) in expiries {
        let (namespace, name) =
            (secret.as_deref().and_then(|one| one.split_once('/'))).unwrap_or_default();
        let [host, namespace, name] = [&host.to_string(), namespace, name].map(escape);
        let labels = format_args!("host=\"{host}\",namespace=\"{namespace}\",secret=\"{name}\"");
        out.sample(labels, expiry);
    }
}

fn write_requests(out: &mut Exposition, routes: &[Weak<RouteMetrics>]) {
    out.counter("requests_total", "Requests ended, by status code.");
    for route in Route::each(routes) {
        for (code, count) in sum_by_key(route.metrics.statuses()) {
            out.sample(format_args!("{},code=\"{code}\"", route.labels), count);
        }
    }
    out.counter(
        "request_failures_total",
        "Requests that the proxy failed or could not finish, by reason.",
    );
    for route in Route::each(routes) {
        for (reason, count) in sum_by_key(route.metrics.failures()) {
            out.sample(format_args!("{},reason=\"{reason}\"", route.labels), count);
        }
    }
    out.counter(
        "zone_requests_total",
        "Requests forwarded with --zone-aware, by their endpoint's zone.",
    );
    for route in Route::each(routes) {
        for (zone, count) in sum_by_key(route.series().flat_map(|series| series.zones.iter())) {
            let zone = match zone {
                Zone::Same => "same",
                Zone::Other => "other",
                Zone::Unknown => "unknown",
            };
            out.sample(format_args!("{},zone=\"{zone}\"", route.labels), count);
        }
    }
    let by_route = |out: &mut Exposition, counter: fn(&RouteSeries) -> &Counter| {
        for route in Route::each(routes) {
            out.sample(&route.labels, route.sum(counter));
        }
    };
    out.counter(
        "retries_total",
        "Attempts to reach a backend, not counting each request's first attempt.",
    );
    by_route(out, |series| &series.retries);
    out.counter(
        "server_errors_total",
        "Requests that ended in a 5xx, a reset, a timeout or a gRPC server error.",
    );
    by_route(out, |series| &series.server_errors);
    out.counter(
        "ejections_total",
        "Endpoints ejected from load balancing because they failed.",
    );
    by_route(out, |series| &series.ejections);
    out.counter("received_bytes_total", "Body bytes from clients.");
    by_route(out, |series| &series.bytes_received);
    out.counter("sent_bytes_total", "Body bytes to clients.");
    by_route(out, |series| &series.bytes_sent);
}

fn write_durations(out: &mut Exposition, routes: &[Weak<RouteMetrics>]) {
    let seconds = |micros: u64| micros as f64 / 1e6;
    out.histogram(
        "request_duration_seconds",
        "Time from the request's headers to the last byte of the response.",
        &BUCKET_MICROS.map(seconds),
    );
    for route in Route::each(routes) {
        let counts = Totals::default().with(&route.metrics).buckets;
        let sum = seconds(route.sum(|series| &series.total_micros));
        out.buckets(&route.labels, &counts, sum);
    }
}

struct Route {
    labels: String,
    metrics: Arc<RouteMetrics>,
}

impl Route {
    /// Formats the labels of one route at a time, so that a scrape does not hold them all.
    fn each(routes: &[Weak<RouteMetrics>]) -> impl Iterator<Item = Self> {
        routes.iter().filter_map(Weak::upgrade).map(Self::new)
    }

    fn new(metrics: Arc<RouteMetrics>) -> Self {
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
