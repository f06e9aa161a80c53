//! [`Metrics`] under ingress-nginx's names, for the dashboards and alerts that were made for it.

use std::sync::atomic::Ordering::Relaxed;

use super::details::HISTOGRAMS;
use super::page::{COUNTER, GAUGE, Page, escape};
use super::{Expiries, Metrics, WorkerMetrics};
use crate::model::HostPattern;

/// Linux reports CPU time in clock ticks.
const TICKS_PER_SECOND: f64 = 100.0;

/// The labels that every series has.
pub struct Controller {
    pub class: String,
    pub namespace: String,
    pub pod: String,
}

impl Metrics {
    /// Returns an empty string unless `controller` is set.
    pub(super) fn to_nginx(&self, expiries: &Expiries) -> String {
        let mut page = Page::new("nginx_ingress_controller");
        if let Some(Controller {
            class,
            namespace,
            pod,
        }) = self.controller.get()
        {
            let [class, namespace, pod] = [class, namespace, pod].map(|text| escape(text));
            let own = format!(
                r#"controller_class="{class}",controller_namespace="{namespace}",controller_pod="{pod}""#
            );
            self.write_details(&mut page, &own);
            self.write_process(&mut page, &own);
            page.family(
                "ssl_expire_time_seconds",
                GAUGE,
                "When a host's certificate expires, in Unix time.",
            );
            for (host, expiry) in expiries {
                let host = if *host == HostPattern::Any {
                    "_".to_owned()
                } else {
                    escape(&host.to_string())
                };
                page.sample(
                    "",
                    format_args!(r#"class="{class}",host="{host}",namespace="{namespace}""#),
                    expiry,
                );
            }
        }
        page.text
    }

    fn write_details(&self, page: &mut Page, own: &str) {
        let mut rules = self.details.lock().all();
        rules.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        // Rules that differ only in their port have the same labels here.
        let mut all = std::collections::BTreeMap::<_, Vec<_>>::new();
        for rule in &rules {
            let (origin, labels) = &rule.labels;
            let texts = [
                &labels.canary,
                &labels.host,
                &origin.name,
                &origin.namespace,
                &labels.path,
                &labels.service,
            ];
            let [canary, host, ingress, namespace, path, service] = texts.map(|text| escape(text));
            for ((method, status), histograms) in rule.total() {
                let labels = format!(
                    r#"canary="{canary}",{own},host="{host}",ingress="{ingress}",method="{method}",namespace="{namespace}",path="{path}",service="{service}",status="{status}""#
                );
                all.entry(labels).or_default().push(histograms);
            }
        }
        page.family("requests", COUNTER, "Requests ended.");
        for (labels, parts) in &all {
            page.sample(
                "",
                labels,
                parts.iter().flat_map(|part| part[0].buckets).sum::<u64>(),
            );
        }
        for (index, (name, help, bounds)) in HISTOGRAMS.into_iter().enumerate() {
            page.family(name, "histogram", help);
            for (labels, parts) in &all {
                let mut count = 0;
                for (bucket, bound) in bounds
                    .iter()
                    .map(f64::to_string)
                    .chain(["+Inf".to_owned()])
                    .enumerate()
                {
                    count += parts
                        .iter()
                        .map(|part| part[index].buckets[bucket])
                        .sum::<u64>();
                    page.sample("_bucket", format_args!("{labels},le=\"{bound}\""), count);
                }
                page.sample(
                    "_sum",
                    labels,
                    parts.iter().map(|part| part[index].sum).sum::<f64>(),
                );
                page.sample("_count", labels, count);
            }
        }
    }

    fn write_process(&self, page: &mut Page, own: &str) {
        let total = |count: fn(&WorkerMetrics) -> u64| self.workers.iter().map(count).sum::<u64>();
        page.family(
            "nginx_process_connections",
            GAUGE,
            "Client connections open now.",
        );
        page.sample(
            "",
            format_args!("{own},state=\"active\""),
            total(|worker| worker.open_connections.load(Relaxed)),
        );
        page.family(
            "nginx_process_connections_total",
            COUNTER,
            "Client connections accepted.",
        );
        for state in ["accepted", "handled"] {
            page.sample(
                "",
                format_args!("{own},state=\"{state}\""),
                total(|worker| worker.connections.get()),
            );
        }
        let requests: u64 = self
            .used_routes()
            .iter()
            .map(|route| route.score().requests)
            .sum();
        let (control, usage) = (&self.control, usage());
        let is_in_force = !control.is_held_back.load(Relaxed);
        for (name, kind, help, value) in [
            (
                "config_last_reload_successful",
                GAUGE,
                "0 while the ConfigMap is refused.",
                Some(f64::from(is_in_force)),
            ),
            (
                "config_hash",
                GAUGE,
                "Equal on replicas that are in step.",
                Some(f64::from(control.fingerprint.load(Relaxed) as u32)),
            ),
            (
                "success",
                COUNTER,
                "Route tables published.",
                Some(self.table_swaps.get() as f64),
            ),
            (
                "nginx_process_requests_total",
                COUNTER,
                "Requests ended, of the routes that there are now.",
                Some(requests as f64),
            ),
            (
                "nginx_process_cpu_seconds_total",
                COUNTER,
                "CPU time used.",
                usage.map(|[seconds, _]| seconds),
            ),
            (
                "nginx_process_resident_memory_bytes",
                GAUGE,
                "Resident memory.",
                usage.map(|[_, bytes]| bytes),
            ),
        ] {
            page.family(name, kind, help);
            value.inspect(|value| page.sample("", own, value));
        }
    }
}

/// Seconds of CPU and resident bytes, from proc_pid_stat(5).
fn usage() -> Option<[f64; 2]> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
    Some([
        (field(14)? + field(15)?) / TICKS_PER_SECOND,
        field(24)? * rustix::param::page_size() as f64,
    ])
}
