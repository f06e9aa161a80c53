//! Mutual TLS for captured calls to a headless Service. The app has chosen a pod by its address, so
//! each call goes to that pod's sidecar and is not balanced.

use std::net::SocketAddr;

use super::capture::is_http;
use super::outbound::{mutual_tls, sidecar_port};
use crate::api::{self, EndpointSlice, PortRef, Service, Transport};
use crate::model::{
    Action, Backend, Filter, HeaderEdit, HostPattern, PathMatch, Rule, ServicePort, stream_host,
};
use crate::translate::core::services::{find_port, tcp_ports};
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::{FieldPath, HostKey, Route, Visibility};
use crate::translate::{OutboundOptions, Role};

/// Returns `None` unless the Service's routes depend on its endpoints.
pub(super) fn pod_routes(
    service: &Service,
    context: &Context<'_>,
) -> Option<Vec<(HostKey, Route)>> {
    let Role::Outbound(options) = &context.options.routing.role else {
        return None;
    };
    if !(service.is_headless && options.captures && options.uses_tls) {
        return None;
    }
    let mut routes = Vec::new();
    for slice in context.services.slices_of(&service.meta.key) {
        for port in tcp_ports(service) {
            routes.extend(port_routes(service, port, slice, options, context));
        }
    }
    Some(routes)
}

fn port_routes(
    service: &Service,
    port: &api::ServicePort,
    slice: &EndpointSlice,
    options: &OutboundOptions,
    context: &Context<'_>,
) -> Vec<(HostKey, Route)> {
    let sidecar = sidecar_port(service, &PortRef::Number(port.number));
    // At the sidecar's own port, the app does the handshake itself.
    let passes_through = sidecar.map_or(options.allows_plain, |number| number == port.number);
    let Some(called) = target(slice, port).filter(|_| !passes_through) else {
        return Vec::new();
    };
    let key = &service.meta.key;
    let listen = sidecar.and_then(|number| find_port(service, &PortRef::Number(number)));
    let listen = listen.and_then(|port| target(slice, port));
    let (protocol, is_http) = (mutual_tls(key, context), is_http(service, port, true));
    let route = |endpoint: &api::Endpoint| {
        let mut rule = Rule::refusing(key.origin(), PathMatch::Prefix("/".into()));
        if let Some((listen, protocol)) = listen.zip(protocol.clone()) {
            let service = ServicePort::external(endpoint.address.to_string().into(), listen);
            rule.action = Action::Forward(Backend { service, protocol });
        }
        let destination = SocketAddr::new(endpoint.address, called);
        let host = match is_http {
            true => {
                let removal = HeaderEdit::Remove(http::header::PROXY_AUTHORIZATION);
                rule.filters.push(Filter::RequestHeader(removal));
                destination.to_string().into()
            }
            false => stream_host(destination),
        };
        (
            Visibility::Internal.host_key(HostPattern::Exact(host)),
            Route::new(rule, FieldPath::Ports.on(0)),
        )
    };
    // Unready pods are included, so that a route exists before DNS has the pod's address.
    slice.endpoints.iter().map(route).collect()
}

/// The pods' port for a port of the Service.
fn target(slice: &EndpointSlice, port: &api::ServicePort) -> Option<u16> {
    let mut listed = slice.ports.iter();
    let found = listed.find(|one| one.name == port.name && one.transport == Transport::Tcp);
    Some(found?.number)
}
