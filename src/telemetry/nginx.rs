//! [`Metrics`] under ingress-nginx's names, for the dashboards and alerts that were made for it.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::details::{HISTOGRAMS, Histogram, RuleHistograms, Series};
use super::exposition::{Exposition, escape};
use super::{Expiries, Metrics};
use crate::model::HostPattern;

/// ingress-nginx's default `log-format-upstream`.
pub const NGINX_LOG_FORMAT: &str = "$remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \"$http_referer\" \"$http_user_agent\" \
    $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr $upstream_response_length \
    $upstream_response_time $upstream_status $req_id";
/// Linux reports CPU time in clock ticks.
const TICKS_PER_SECOND: f64 = 100.0;

/// The labels that every series has.
pub struct NginxLabels {
    pub class: String,
    pub namespace: String,
    pub pod: String,
}

impl Metrics {
    /// Writes nothing unless `nginx_labels` is set.
    pub(super) fn write_nginx(
        &self,
        expiries: &Expiries,
        output: &mut dyn io::Write,
    ) -> io::Result<()> {
        let mut out = Exposition::new("nginx_ingress_controller", output);
        if let Some(labels) = self.nginx_labels.get() {
            let [class, namespace, pod] =
                [&labels.class, &labels.namespace, &labels.pod].map(|text| escape(text));
            let own = format!(
                r#"controller_class="{class}",controller_namespace="{namespace}",controller_pod="{pod}""#
            );
            self.write_details(&mut out, &own);
            self.write_process(&mut out, &own);
            out.gauge(
                "ssl_expire_time_seconds",
                "When a host's certificate expires, in Unix time.",
            );
            for (host, (expiry, _)) in expiries {
                let host = match host {
                    HostPattern::Any => "_".to_owned(),
                    host => escape(&host.to_string()),
                };
                let labels = format!(r#"class="{class}",host="{host}",namespace="{namespace}""#);
                out.sample(labels, expiry);
            }
        }
        out.finish()
    }

    fn write_details(&self, out: &mut Exposition, own: &str) {
        let groups = self.rules_by_labels();
        let all = || groups.iter().flat_map(|rules| summed_series(rules, own));
        out.counter("requests", "Requests ended.");
        for (labels, [durations, ..]) in all() {
            out.sample(labels, durations.buckets.iter().sum::<u64>());
        }
        for (index, (name, help, bounds)) in HISTOGRAMS.into_iter().enumerate() {
            out.histogram(name, help, bounds);
            for (labels, histograms) in all() {
                let Histogram { buckets, sum } = &histograms[index];
                out.buckets(&labels, buckets, *sum);
            }
        }
    }

    /// Rules that differ only in their port have the same labels here, and form one group. The
    /// references are weak for the same reason as in `used_routes`.
    fn rules_by_labels(&self) -> Vec<Vec<Weak<RuleHistograms>>> {
        let mut rules = self.details.lock().all();
        rules.retain(|rule| rule.is_used());
        rules.sort_unstable_by(|a, b| label_values(a).cmp(&label_values(b)));
        let groups = rules.chunk_by(|a, b| label_values(a) == label_values(b));
        groups
            .map(|group| group.iter().map(Arc::downgrade).collect())
            .collect()
    }

    fn write_process(&self, out: &mut Exposition, own: &str) {
        out.gauge("nginx_process_connections", "Client connections open now.");
        out.sample(format!("{own},state=\"active\""), self.open_connections());
        out.counter(
            "nginx_process_connections_total",
            "Client connections accepted.",
        );
        let accepted = self.sum(|worker| worker.connections.get());
        for state in ["accepted", "handled"] {
            out.sample(format!("{own},state=\"{state}\""), accepted);
        }
        let routes = self.used_routes();
        let requests: u64 = routes
            .iter()
            .filter_map(Weak::upgrade)
            .map(|route| super::Totals::default().with(&route).requests())
            .sum();
        let (control, usage) = (&self.control, usage());
        let is_in_force = !control.is_config_map_refused.load(Relaxed);
        out.gauge(
            "config_last_reload_successful",
            "0 while the ConfigMap is refused.",
        );
        out.sample(own, u8::from(is_in_force));
        out.gauge(
            "config_hash",
            "Equal on replicas that have the same configuration.",
        );
        out.sample(own, control.fingerprint.load(Relaxed) as u32);
        out.counter("success", "Route tables published.");
        out.sample(own, self.table_swaps.get());
        out.counter(
            "nginx_process_requests_total",
            "Requests ended, counting only the routes that exist now.",
        );
        out.sample(own, requests);
        out.counter("nginx_process_cpu_seconds_total", "CPU time used.");
        usage.inspect(|[seconds, _]| out.sample(own, seconds));
        out.gauge("nginx_process_resident_memory_bytes", "Resident memory.");
        usage.inspect(|[_, bytes]| out.sample(own, bytes));
    }
}

fn label_values(rule: &RuleHistograms) -> [&str; 6] {
    let (origin, labels) = &rule.labels;
    [
        &labels.canary,
        &labels.host,
        &origin.name,
        &origin.namespace,
        &labels.path,
        &labels.service,
    ]
}

/// The labels and histograms of a group of rules, for each method and status.
fn summed_series(
    rules: &[Weak<RuleHistograms>],
    own: &str,
) -> impl Iterator<Item = (String, [Histogram; HISTOGRAMS.len()])> {
    let (mut total, mut values) = (Series::new(), Default::default());
    for rule in rules.iter().filter_map(Weak::upgrade) {
        rule.add_to(&mut total);
        values = label_values(&rule).map(escape);
    }
    let [canary, host, ingress, namespace, path, service]: [String; 6] = values;
    total.into_iter().map(move |((method, status), histograms)| {
        let labels = format!(
            r#"canary="{canary}",{own},host="{host}",ingress="{ingress}",method="{method}",namespace="{namespace}",path="{path}",service="{service}",status="{status}""#
        );
        (labels, *histograms)
    })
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
