//! `gunwale sidecar`: the proxy in an app's own pod.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;

use std::time::Duration;

use tokio::sync::watch;

use super::flags::backends::BackendArgs;
use super::flags::inbound::inbound;
use super::flags::peers::PeerArgs;
use super::flags::routes::ClusterDomainArg;
use super::flags::sources::{InputArgs, name};
use super::flags::units::{duration, switch};
use super::serve::{ProxyConfig, ServeArgs, serve};
use super::{Failure, bad_input};
use crate::api::{Kind, ObjectKey};
use crate::control::{self, Input, StaticSource};
use crate::model::Name;
use crate::translate::{
    Credentials, GatewayOptions, Inbound, InboundOptions, OutboundOptions, OwnServices, Role,
    StaticInputs, outbound_listener,
};

const OWN_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("objects").args(["watch_namespace", "from"]).multiple(true).requires("readers"))]
#[command(group = clap::ArgGroup::new("readers").args(["outbound", "service", "pod_labels"]).multiple(true))]
pub(super) struct Args {
    /// Serve the app's port APP at LISTEN (repeatable). Each is IP:PORT or a port, which means every
    /// address for LISTEN and 127.0.0.1 for APP. APP may end in /h2c or /tcp
    #[arg(long, value_name = "LISTEN=APP", value_delimiter = ',', value_parser = inbound, required_unless_present = "outbound")]
    inbound: Vec<Inbound>,

    /// The sidecar's certificate chain, in PEM. Turns on TLS for --inbound
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,

    /// The private key for --cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,

    /// Require client certificates signed by these CAs, and describe them to the app in
    /// X-Forwarded-Client-Cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    client_ca: Option<PathBuf>,

    /// Enforce the RoutePolicies that target this Service of the pod's namespace (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = name, requires = "inbound")]
    service: Vec<Name>,

    /// Enforce the RoutePolicies of every Service that selects the pod. FILE has the pod's labels,
    /// from the downward API
    #[arg(long, value_name = "FILE", requires = "inbound")]
    pod_labels: Option<PathBuf>,

    /// The loopback address where the app can send plain HTTP for Services and TrafficRoutes
    #[arg(long, value_name = "ADDR", value_parser = loopback, requires = "objects")]
    outbound: Option<SocketAddr>,

    /// Call other pods over mutual TLS, at their Service's port "tls", trusting these CAs
    #[arg(long, value_name = "FILE", requires_all = ["outbound", "cert"])]
    outbound_ca: Option<PathBuf>,

    /// With --outbound-ca, use plain text for ports that have no sidecar, instead of refusing the
    /// call
    #[arg(long, value_parser = switch)]
    outbound_allow_plain: bool,

    #[command(flatten)]
    capture: super::capture::SidecarArgs,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    domain: ClusterDomainArg,

    /// Where to serve /healthz, /readyz, /metrics and, on loopback, the admin page
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:9901")]
    admin: SocketAddr,

    /// How long to keep accepting connections after SIGTERM, counted from when the app closes its
    /// ports [default: 5s with --outbound, else 0s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    drain_delay: Option<Duration>,

    #[command(flatten)]
    serve: ServeArgs,

    #[command(flatten)]
    peers: PeerArgs,

    #[command(flatten)]
    backends: BackendArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let inbounds = InboundOptions {
        ports: args.inbound,
        pair: args.cert.zip(args.key).map(<[_; 2]>::from),
        client_ca: args.client_ca,
        has_policies: !args.service.is_empty() || args.pod_labels.is_some(),
    };
    let mut listeners = inbounds.listeners(&args.peers.into());
    listeners.extend(args.outbound.map(outbound_listener));
    (args.capture).add_listeners(
        &mut listeners,
        &inbounds.ports,
        inbounds.client_ca.is_some(),
    )?;

    let (credentials, latest) = watch::channel(None);
    let (labels, latest_labels) = watch::channel(None);
    let has_outbound = args.outbound.is_some();
    let mut control = (has_outbound || inbounds.has_policies).then(|| {
        let mut control = args.input.into_options();
        args.backends.apply(&mut control);
        control.routing.cluster_domain = args.domain.into();
        control.routing.role = Role::Outbound(OutboundOptions {
            own_namespace: own_namespace(&control.input, &control.namespaces),
            uses_tls: args.outbound_ca.is_some(),
            allows_plain: args.outbound_allow_plain,
            captures: args.capture.capture,
        });
        control.routing.gateways = has_outbound.then(GatewayOptions::default);
        control.credentials = Some(latest);
        control.pod_labels = args.pod_labels.is_some().then_some(latest_labels);
        control
    });
    if let Some(control) = control.as_mut().filter(|_| inbounds.has_policies) {
        enforce_policies(control, &args.service, &inbounds, has_outbound)?;
    }
    // An app that has closed its ports may still make outbound calls for requests in flight.
    let usual_delay = Duration::from_secs(if has_outbound { 5 } else { 0 });
    let app_addresses = inbounds.ports.iter().map(|port| port.app).collect();
    let static_config = move |inputs: &mut StaticInputs| {
        if let Some((ca, [chain, key])) = args.outbound_ca.as_ref().zip(inbounds.pair.as_ref()) {
            let found = inputs.pair_in(chain, key).zip(inputs.ca_bundle_in(ca));
            let found = found.map(|(certificate, cas)| Credentials { certificate, cas });
            credentials.send_if_modified(|known| std::mem::replace(known, found) != *known);
        }
        if let Some(path) = &args.pod_labels {
            let found = inputs.labels_in(path);
            labels.send_if_modified(|known| std::mem::replace(known, found) != *known);
        }
        inbounds.changes(inputs)
    };
    let config = ProxyConfig {
        admin: Some(args.admin),
        control,
        local: Some(StaticSource::new(Box::new(static_config))),
        max_service_requests: args.backends.max_service_requests,
        zone_spill_requests: args.backends.zone_spill_requests,
        app_addresses,
        app_probes: args.capture.app_probe,
        drain_delay: args.drain_delay.unwrap_or(usual_delay),
        ..ProxyConfig::new(listeners, args.serve)
    };
    serve(config, |_| {})
}

fn enforce_policies(
    control: &mut control::Options,
    services: &[Name],
    inbounds: &InboundOptions,
    has_outbound: bool,
) -> Result<(), Failure> {
    let namespace = own_namespace(&control.input, &control.namespaces).ok_or_else(|| {
        bad_input("cannot read policies: the pod has no service account token; use --from, or give --watch-namespace")
    })?;
    let key = |name: &Name| ObjectKey::new(Kind::Service, namespace.clone(), name.clone());
    let own = OwnServices {
        namespace: namespace.clone(),
        named: services.iter().map(key).collect(),
        selecting: control.pod_labels.is_none().then(BTreeSet::new),
        rules: inbounds.rules(),
        verifies_clients: inbounds.client_ca.is_some(),
    };
    control.routing.own_services = Some(own.into());
    if !has_outbound {
        (control.routing.role, control.routing.traffic_routes) = (Role::Inbound, false);
        control.namespaces = vec![namespace];
    }
    Ok(())
}

/// The pod's namespace. Outside a pod, the first watched namespace.
fn own_namespace(input: &Input, watched: &[Name]) -> Option<Name> {
    let first = watched.first().cloned();
    match input {
        Input::Cluster { .. } => std::fs::read_to_string(OWN_NAMESPACE_FILE)
            .ok()
            .map(|text| text.trim().into())
            .or(first),
        Input::Files(_) | Input::Text(_) => first.or(Some("default".into())),
    }
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let on_loopback = |_| {
        text.parse::<u16>()
            .map(|port| ([127, 0, 0, 1], port).into())
    };
    let address: SocketAddr = text
        .parse()
        .or_else(on_loopback)
        .map_err(|_| "expected IP:PORT or a port")?;
    let refusal =
        "it must be on loopback, or any other pod could make calls with this pod's identity";
    address.ip().is_loopback().then_some(address).ok_or(refusal)
}
