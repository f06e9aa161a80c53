//! The listeners and routes for traffic that the kernel redirects to the sidecar.

use std::net::SocketAddr;

use super::inbound::Inbound;
use super::outbound::{outbound_listener, resolve_backend};
use crate::api::{self, PortRef, Service};
use crate::model::{
    Action, Capture, HostPattern, Listener, ListenerProtocol, PathMatch, Protocol, Rule, TableName,
    stream_host,
};
use crate::translate::Role;
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::services::{find_port, tcp_ports};
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::{FieldPath, HostKey, Route, Visibility};

pub fn outbound_capture_listener(address: SocketAddr) -> Listener {
    Listener {
        name: "outbound-capture".into(),
        capture: Some(Capture::Outbound),
        ..outbound_listener(address)
    }
}

/// `listeners` has the listener of each of `ports`. Plain text to an APP port meets the rules of
/// that listener.
pub fn inbound_capture_listener(
    address: SocketAddr,
    ports: &[Inbound],
    listeners: &[Listener],
    allows_plain: bool,
) -> Listener {
    let without_tls = |(port, listener): (&Inbound, &Listener)| {
        let protocol = match listener.protocol.is_http() {
            true => ListenerProtocol::Http,
            false => ListenerProtocol::Tcp,
        };
        let listener = Listener {
            protocol,
            ..listener.clone()
        };
        (port.app.port(), listener)
    };
    let in_pod = (ports.iter().zip(listeners)).filter(|(port, _)| port.app.ip().is_loopback());
    let name = "inbound-capture";
    Listener {
        capture: Some(Capture::Inbound {
            allows_plain,
            listeners: in_pod.map(without_tls).collect(),
        }),
        ..Listener::new(name, address, ListenerProtocol::Tcp, TableName(name.into()))
    }
}

/// A route for the bytes to each of the Service's ports that is not known to carry plain HTTP.
pub(super) fn stream_routes(
    service: &Service,
    diagnostics: &mut Diagnostics,
    context: &Context<'_>,
) -> Vec<(HostKey, Route)> {
    let (key, mut routes) = (&service.meta.key, Vec::new());
    let Role::Outbound(options) = &context.options.routing.role else {
        return routes;
    };
    if !options.captures || service.cluster_ips.is_empty() {
        return routes;
    }
    for port in tcp_ports(service).filter(|port| !is_http(service, port, options.uses_tls)) {
        let called = PortRef::Number(port.number);
        let mut weighted =
            resolve_backend(diagnostics, key.clone(), &called, "spec.ports", context);
        if let Some(weighted) = &mut weighted {
            weighted.filters.clear();
            // If the called port wants TLS, the app has done the handshake itself.
            if let Action::Forward(backend) = &mut weighted.action
                && backend.service.port == port.number
            {
                backend.protocol = Protocol::Http1;
            }
        }
        let rule = Rule::refusing(key.origin(), PathMatch::Prefix("/".into()))
            .with_backends(Vec::from_iter(weighted));
        let route = Route::new(rule, FieldPath::Ports.on(0));
        for &ip in &service.cluster_ips {
            let host = HostPattern::Exact(stream_host((ip, port.number).into()));
            routes.push((Visibility::Internal.host_key(host), route.clone()));
        }
    }
    routes
}

/// The API server never has a sidecar, and the app brings its own TLS.
pub(super) fn passes_through(service: &Service, role: &Role) -> bool {
    let key = &service.meta.key;
    matches!(role, Role::Outbound(options) if options.captures)
        && (&*key.namespace, &*key.name) == ("default", "kubernetes")
}

/// Any protocol survives as bytes, so a port counts as HTTP only if the Service says so.
pub(super) fn is_http(service: &Service, port: &api::ServicePort, uses_tls: bool) -> bool {
    let declared =
        |port: &api::ServicePort| port.app_protocol.as_deref().map(str::to_ascii_lowercase);
    let mut pairs = service.sidecar_ports.iter().flatten();
    let sidecar = pairs.find(|(own, _)| *own == port.number);
    let sidecar = sidecar.and_then(|(_, number)| find_port(service, &PortRef::Number(*number)));
    match (declared(port).as_deref(), sidecar) {
        (Some("http" | "h2c" | "grpc" | "kubernetes.io/h2c" | "kubernetes.io/ws"), _) => true,
        (Some(_), _) => false,
        (None, Some(sidecar)) if uses_tls => declared(sidecar).as_deref() == Some("https"),
        (None, _) => {
            (port.name.as_deref()).is_some_and(|name| name == "http" || name.starts_with("http-"))
        }
    }
}
