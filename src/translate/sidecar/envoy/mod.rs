//! Envoy's static bootstrap.
//!
//! The whole document is translated again whenever a file or name that it refers to changes.

mod action;
mod address;
mod chains;
mod cluster;
mod format;
mod headers;
mod health;
mod hosts;
mod http_filters;
mod listener;
mod manager;
mod matching;
mod proto;
mod retries;
mod runtime;
mod schema;
mod secrets;
mod timeouts;
mod tls;
mod tracing;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::api::Node;
use crate::model::{Change, Listener, Name};
use crate::telemetry::{Collector, LogDestination};
use crate::translate::{StaticConfig, StaticInputs};
use cluster::Cluster;
use proto::{DocumentReader, Field};
use schema::Message;
use secrets::Secrets;

pub struct Bootstrap {
    root: Node,
    file: PathBuf,
}

/// The parts of a bootstrap that are fixed at start-up.
#[derive(Default)]
pub struct BootstrapSummary {
    pub listeners: Vec<Listener>,
    /// One entry for each listener.
    pub is_inbound: Vec<bool>,
    pub admin: Option<SocketAddr>,
    /// The destination of every access log, or `None` if nothing is logged.
    pub access_log: Option<LogDestination>,
    pub collector: Option<Collector>,
    pub warnings: Vec<String>,
}

/// The state of one translation.
struct BootstrapBuilder<'a> {
    inputs: &'a mut StaticInputs,
    secrets: &'a mut Secrets,
    clusters: BTreeMap<Name, Cluster>,
    outline: BootstrapSummary,
    changes: Vec<Change>,
}

impl Bootstrap {
    pub fn new(root: Node, file: &Path) -> Self {
        Self {
            root,
            file: file.to_owned(),
        }
    }

    /// The error lists every reason why the bootstrap cannot be served as Envoy would serve it, one
    /// to a line.
    pub fn outline(&self) -> Result<BootstrapSummary, String> {
        let translated = self.translate(&mut StaticInputs::default(), &mut Secrets::default());
        translated.map(|(outline, _)| outline)
    }

    /// Call this only if `outline` succeeded. A bootstrap's errors do not depend on the files that
    /// it refers to.
    pub fn into_static_config(self) -> StaticConfig {
        let mut secrets = Secrets::default();
        Box::new(move |inputs| {
            let translated = self.translate(inputs, &mut secrets);
            translated.map(|(_, changes)| changes).unwrap_or_default()
        })
    }

    fn translate(
        &self,
        inputs: &mut StaticInputs,
        secrets: &mut Secrets,
    ) -> Result<(BootstrapSummary, Vec<Change>), String> {
        let reader = DocumentReader::new(&self.root, &self.file);
        let (clusters, outline, changes) = Default::default();
        let mut build = BootstrapBuilder {
            inputs,
            secrets,
            clusters,
            outline,
            changes,
        };
        build.bootstrap(&reader.root());
        build.outline.warnings = reader.finish(Message::BOOTSTRAP)?;
        // Endpoints come before the rules that use them.
        let endpoints = build.clusters.into_values().map(Cluster::into_change);
        Ok((build.outline, endpoints.chain(build.changes).collect()))
    }
}

impl BootstrapBuilder<'_> {
    fn bootstrap(&mut self, root: &Field<'_>) {
        root.skip(&["node"]);
        root.skip_with_warning(&[
            "stats_config",
            "stats_flush_interval",
            "stats_flush_on_admin",
            "enable_dispatcher_stats",
            "overload_manager",
            "watchdog",
            "watchdogs",
            "application_log_config",
        ]);
        runtime::check(&root.get("layered_runtime"));
        if let Some(dynamic) = root.given("dynamic_resources") {
            dynamic.refuse("is not supported: only a static bootstrap is");
        }
        let admin = root.get("admin");
        admin.skip_with_warning(&["access_log", "access_log_path", "profile_path"]);
        admin.skip(&["ignore_global_conn_limit"]);
        self.outline.admin = admin.given("address").and_then(|at| address::to_bind(&at));

        let resources = root.get("static_resources");
        self.secrets.read_static(&resources.get("secrets"));
        for cluster in resources.get("clusters").items() {
            self.cluster(&cluster);
        }
        for listener in resources.get("listeners").items() {
            self.listener(&listener);
        }
        if self.outline.collector.is_none() {
            self.outline.listeners.iter_mut().for_each(allow_tracing);
        }
    }
}

/// If the bootstrap names no collector, the `OTEL_*` variables decide for all listeners.
fn allow_tracing(listener: &mut Listener) {
    listener.http_options.is_traced = true;
    for chain in listener.by_server_name.values_mut() {
        allow_tracing(Arc::make_mut(chain));
    }
}
