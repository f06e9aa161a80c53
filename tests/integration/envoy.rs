//! In place of Envoy.

mod answers;
mod backends;
mod filter_peers;
mod http_filters;
mod refusals;
mod reliability;
mod running;
mod telemetry;
mod traffic;

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::*;

const TYPES: &str = "type.googleapis.com/envoy.extensions";
const FILTER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";

/// A bootstrap's file.
struct BootstrapFile(TempDir);

impl BootstrapFile {
    fn new(content: impl AsRef<[u8]>) -> Self {
        let saved = Self(TempDir::new().unwrap());
        std::fs::write(saved.path(), content).unwrap();
        saved
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("envoy.yaml")
    }

    fn command(&self) -> Command {
        let mut command = Proxy::command();
        command.arg("-c").arg(self.path());
        command.args(["--concurrency", "2"]);
        command
    }

    /// Returns what a start that must fail has printed.
    async fn errors(&self) -> String {
        let output = soon("an exit", self.command().output()).await.unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    }
}

fn at(port: u16) -> Value {
    json!({"socket_address": {"address": "127.0.0.1", "port_value": port}})
}

/// One listener, whose one route leads to this port.
fn bootstrap(app: u16) -> Value {
    let route = json!({"match": {"prefix": "/"}, "route": {"cluster": "app"}});
    let manager = json!({
        "@type": format!("{TYPES}.filters.network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "in",
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
        "http_filters": [{"name": "router", "typed_config": {"@type": format!("{TYPES}.filters.http.router.v3.Router")}}],
    });
    json!({
        "admin": {"address": at(0)},
        "static_resources": {
            "listeners": [{"address": at(0), "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}]}],
            "clusters": [{"name": "app", "load_assignment": {"endpoints": [{"lb_endpoints": [{"endpoint": {"address": at(app)}}]}]}}],
        },
    })
}

/// Sets a field, whose parent must exist.
fn with(mut document: Value, pointer: &str, value: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    document.pointer_mut(parent).unwrap()[key] = value;
    document
}

fn with_tls(document: Value, context: Value) -> Value {
    let context = with(
        context,
        "/@type",
        format!("{TYPES}.transport_sockets.tls.v3.DownstreamTlsContext").into(),
    );
    let socket = json!({"name": "tls", "typed_config": context});
    with(
        document,
        "/static_resources/listeners/0/filter_chains/0/transport_socket",
        socket,
    )
}
