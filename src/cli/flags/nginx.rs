//! The flags for ingress-nginx's annotations, and for standing in for its controller.

use std::net::SocketAddr;

use super::units::switch;
use crate::api::{Kind, ObjectKey};
use crate::control::{Options, read_file};
use crate::model::{CaBundle, Name};
use crate::source::cluster::{NamespacedName, parse_name};
use crate::telemetry::Controller;
use crate::translate::{Compat, read_ca_bundle};

const METRICS_PORT: u16 = 10254;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Product {
    IngressNginx,
}

/// The flags that decide what is served.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "ingress-nginx")]
pub(crate) struct NginxArgs {
    /// Replace this controller: use its class, defaults, ConfigMaps, metric names and log format
    #[arg(long, env = "GUNWALE_COMPAT", value_name = "CONTROLLER", value_enum)]
    compat: Option<Product>,

    /// Apply the supported directives in configuration-snippet and the other snippet annotations
    #[arg(long, env = "GUNWALE_ALLOW_SNIPPETS", value_parser = switch)]
    allow_snippets: bool,

    /// The CA certificates, in PEM, that verify auth servers and mirrors [default: the system's]
    #[arg(long, env = "GUNWALE_AUTH_CA", value_name = "FILE", value_parser = cas)]
    auth_ca: Option<CaBundle>,

    /// The controller's ConfigMap
    #[arg(
        long,
        env = "GUNWALE_CONFIGMAP",
        value_name = "NS/NAME",
        requires = "compat"
    )]
    configmap: Option<NamespacedName>,

    /// The ConfigMap of TCP ports and their Services
    #[arg(
        long,
        env = "GUNWALE_TCP_SERVICES_CONFIGMAP",
        value_name = "NS/NAME",
        requires = "compat"
    )]
    tcp_services_configmap: Option<NamespacedName>,

    /// The ConfigMap of UDP ports and their Services
    #[arg(
        long,
        env = "GUNWALE_UDP_SERVICES_CONFIGMAP",
        value_name = "NS/NAME",
        requires = "compat"
    )]
    udp_services_configmap: Option<NamespacedName>,

    /// The Service for unmatched requests and custom errors
    #[arg(
        long,
        env = "GUNWALE_DEFAULT_BACKEND_SERVICE",
        value_name = "NS/NAME",
        requires = "compat"
    )]
    default_backend_service: Option<NamespacedName>,

    /// Serve the IngressClasses that name this controller
    #[arg(
        long,
        env = "GUNWALE_CONTROLLER_CLASS",
        value_name = "NAME",
        default_value = "k8s.io/ingress-nginx",
        requires = "compat"
    )]
    controller_class: Name,

    /// Serve Ingresses that name no class
    #[arg(long, env = "GUNWALE_WATCH_INGRESS_WITHOUT_CLASS", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch, requires = "compat")]
    watch_ingress_without_class: Option<bool>,

    /// Serve the IngressClass given by --ingress-class, whichever controller it names
    #[arg(long, env = "GUNWALE_INGRESS_CLASS_BY_NAME", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch, requires = "compat")]
    ingress_class_by_name: Option<bool>,

    /// Apply the ssl-passthrough annotation. Without --compat it is always applied
    #[arg(long, env = "GUNWALE_ENABLE_SSL_PASSTHROUGH", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch, requires = "compat")]
    enable_ssl_passthrough: Option<bool>,

    /// Refuse ExternalName Services
    #[arg(long, env = "GUNWALE_DISABLE_SVC_EXTERNAL_NAME", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch, requires = "compat")]
    disable_svc_external_name: Option<bool>,

    /// Refuse rules and default backends that apply to every host
    #[arg(long, env = "GUNWALE_DISABLE_CATCH_ALL", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch, requires = "compat")]
    disable_catch_all: Option<bool>,
}

/// The flags that only a running proxy takes.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "ingress-nginx")]
pub(crate) struct RunningArgs {
    /// Write the status of Ingresses. Turn this on when nginx no longer writes it
    #[arg(long, env = "GUNWALE_UPDATE_STATUS", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch, requires = "compat")]
    update_status: Option<bool>,

    /// Name Gunwale's Lease gunwale-NAME, so that nginx keeps its own Lease
    #[arg(long, env = "GUNWALE_ELECTION_ID", value_name = "NAME", value_parser = parse_name, requires = "compat")]
    election_id: Option<String>,

    /// The port of --http
    #[arg(
        long,
        env = "GUNWALE_HTTP_PORT",
        value_name = "PORT",
        requires = "compat"
    )]
    http_port: Option<u16>,

    /// The port of --https
    #[arg(
        long,
        env = "GUNWALE_HTTPS_PORT",
        value_name = "PORT",
        requires = "compat"
    )]
    https_port: Option<u16>,

    /// The port of --admin
    #[arg(
        long,
        env = "GUNWALE_HEALTHZ_PORT",
        value_name = "PORT",
        requires = "compat"
    )]
    healthz_port: Option<u16>,

    /// Serve ingress-nginx's metrics as well as Gunwale's [default: true]
    #[arg(long, env = "GUNWALE_ENABLE_METRICS", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = switch, requires = "compat")]
    enable_metrics: Option<bool>,
}

impl NginxArgs {
    pub(crate) fn is_compatible(&self) -> bool {
        self.compat.is_some()
    }

    pub(crate) fn apply(self, options: &mut Options) {
        let serving = &mut options.serving;
        (serving.allows_snippets, serving.auth_cas) = (self.allow_snippets, self.auth_ca);

        let config_map = |name: Option<NamespacedName>| -> Option<ObjectKey> {
            Some(name?.key(Kind::ConfigMap))
        };
        serving.compat = self.compat.map(|Product::IngressNginx| Compat {
            config_map: config_map(self.configmap),
            tcp_services: config_map(self.tcp_services_configmap),
            udp_services: config_map(self.udp_services_configmap),
            default_backend: self
                .default_backend_service
                .map(|service| service.key(Kind::Service)),
            controller: self.controller_class,
            takes_classless: self.watch_ingress_without_class == Some(true),
            takes_by_name: self.ingress_class_by_name == Some(true),
            passes_through: self.enable_ssl_passthrough == Some(true),
            has_catch_all: self.disable_catch_all != Some(true),
            logs_as_nginx: true,
            listeners: Vec::new(),
        });
        serving.external_names |=
            serving.compat.is_some() && self.disable_svc_external_name != Some(true);
    }
}

impl RunningArgs {
    /// The addresses of the HTTP, HTTPS and admin ports.
    pub(crate) fn addresses(
        &self,
        mut given: [SocketAddr; 3],
        is_admin_by_default: bool,
    ) -> [SocketAddr; 3] {
        let ports = [
            self.http_port,
            self.https_port,
            self.healthz_port
                .or(is_admin_by_default.then_some(METRICS_PORT)),
        ];
        for (address, port) in given.iter_mut().zip(ports) {
            address.set_port(port.unwrap_or(address.port()));
        }
        given
    }

    /// Returns the labels of ingress-nginx's metrics, if those metrics are enabled.
    pub(crate) fn apply(self, options: &mut Options) -> Option<Controller> {
        let class = options.serving.compat.as_ref()?.controller.to_string();
        let writes = &mut options.writes;
        writes.skips_ingress_status = self.update_status != Some(true);
        writes.lease = writes
            .lease
            .take()
            .or(self.election_id.map(|id| format!("gunwale-{id}")));
        let variable = |name| std::env::var(name).ok();
        (self.enable_metrics != Some(false)).then(|| Controller {
            class,
            namespace: variable("POD_NAMESPACE").unwrap_or_default(),
            pod: variable("POD_NAME")
                .or(variable("HOSTNAME"))
                .unwrap_or_default(),
        })
    }
}

fn cas(path: &str) -> Result<CaBundle, String> {
    read_ca_bundle(&read_file(path.as_ref())?)
        .ok_or_else(|| "it has no usable PEM certificate".to_owned())
}
