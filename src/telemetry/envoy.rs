//! Request counts under Envoy's names, for the dashboards and alerts that a pod already has.

use std::io;
use std::sync::Weak;

use super::exposition::{Exposition, escape, sum_by_key};
use super::route::RouteLabels;
use super::{Metrics, RouteMetrics};

impl Metrics {
    pub fn write_envoy(&self, is_live: bool, output: &mut dyn io::Write) -> io::Result<()> {
        let mut out = Exposition::new("envoy", output);
        out.gauge("server_live", "1 while ready.");
        out.value(is_live.into());
        let routes = self.used_routes();
        let managers = counts(&routes, "envoy_http_conn_manager_prefix", |labels| {
            let origin = labels.origin.as_ref()?;
            (origin.kind == "EnvoyHost").then_some(&origin.namespace)
        });
        write_classes(&mut out, "http_downstream_rq", &managers);
        let clusters = counts(&routes, "envoy_cluster_name", |labels| {
            let (origin, service) = labels.origin.as_ref().zip(labels.service.as_ref())?;
            (origin.kind == "EnvoyHost").then_some(&service.name)
        });
        write_classes(&mut out, "cluster_upstream_rq", &clusters);
        out.counter("cluster_upstream_rq", "Requests ended, by status code.");
        for ((label, code), count) in clusters {
            out.sample(format!("envoy_response_code=\"{code}\",{label}"), count);
        }
        out.finish()
    }
}

/// Counts by formatted label and status code.
type Counts = Vec<((String, u16), u64)>;

fn counts(
    routes: &[Weak<RouteMetrics>],
    label: &str,
    value: impl Fn(&RouteLabels) -> Option<&str>,
) -> Counts {
    let labelled = routes.iter().filter_map(|route| {
        let route = route.upgrade()?;
        let label = format!("{label}=\"{}\"", escape(value(&route.labels)?));
        let statuses = sum_by_key(route.statuses()).into_iter();
        Some(statuses.map(move |(code, count)| ((label.clone(), code), count)))
    });
    sum_by_key(labelled.flatten()).into_iter().collect()
}

fn write_classes(out: &mut Exposition, name: &str, counts: &Counts) {
    out.counter(&format!("{name}_total"), "Requests ended.");
    for (label, count) in sum_by_key(counts.iter().map(|((label, _), count)| (label, *count))) {
        out.sample(label, count);
    }
    out.counter(&format!("{name}_xx"), "Requests ended, by class of status.");
    let classes = (counts.iter()).map(|((label, code), count)| ((label, code / 100), *count));
    for ((label, class), count) in sum_by_key(classes) {
        let labels = format!("envoy_response_code_class=\"{class}\",{label}");
        out.sample(labels, count);
    }
}
