//! The sidecar's outbound side: a route for every Service, at each of its names and ports.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use http::header::PROXY_AUTHORIZATION;

use super::{capture, headless, mesh};
use crate::api::{Finding, ObjectKey, PortRef, Service};
use crate::model::{
    Action, BackendTls, Filter, Forwarding, HeaderEdit, HostPattern, HostPort, HttpOptions,
    Listener, ListenerProtocol, Name, PathMatch, Protocol, Rule, TableName, WeightedBackend,
};
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::host_name::{ip_literal, svc_name};
use crate::translate::core::services::{Signal, find_port, is_sidecar_port, tcp_ports};
use crate::translate::gateway::PortRules;
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::{FieldPath, Plan, Route, Visibility};
use crate::translate::{Role, RoutingOptions};

const HTTP_PORT: u16 = 80;

pub fn outbound_listener(address: SocketAddr) -> Listener {
    let http_options = HttpOptions {
        forwarding: Forwarding::Keep,
        normalises_paths: false,
        host_port: HostPort::Always,
        ..HttpOptions::default()
    };
    Listener {
        http_options,
        ..Listener::new(
            "outbound",
            address,
            ListenerProtocol::Http,
            TableName::internal(),
        )
    }
}

/// Returns `None` for a Service that has no pods of its own, or that capture passes through.
/// `mesh_rules` are those of the routes whose parent is the Service.
pub(crate) fn plan(
    service: &Service,
    mesh_rules: Option<&PortRules>,
    context: &Context<'_>,
) -> Option<Plan> {
    if service.external_name.is_some()
        || capture::passes_through(service, &context.options.routing.role)
    {
        return None;
    }
    let (key, mut hosts) = (&service.meta.key, BTreeMap::new());
    let mut diagnostics = Diagnostics::new(&service.meta.problems);
    let mut names = names(key, &context.options.routing);
    names.extend(service.cluster_ips.iter().copied().map(ip_literal));
    let mut ports: BTreeMap<_, _> = tcp_ports(service)
        .map(|port| (port.number, port.number))
        .collect();
    if matches!(&context.options.routing.role, Role::Outbound(options) if options.uses_tls)
        && let Some(tls) = tls_port(service)
    {
        ports.entry(HTTP_PORT).or_insert(tls);
    }
    for (called, resolved) in ports {
        let mut resolve = |key, port: &PortRef| {
            resolve_backend(&mut diagnostics, key, port, "spec.ports", context)
        };
        let rules = match mesh_rules.and_then(|all| all.get(&resolved)) {
            Some(rules) => Vec::from_iter(
                rules
                    .iter()
                    .map(|one| mesh::resolve_rule(one, &mut resolve)),
            ),
            None => {
                let weighted = resolve(key.clone(), &PortRef::Number(resolved));
                let rule = Rule::refusing(key.origin(), PathMatch::Prefix("/".into()));
                vec![rule.with_backends(Vec::from_iter(weighted))]
            }
        };
        let route = |rule| Route::new(rule, FieldPath::Ports.on(0));
        let routes: Box<[_]> = rules.into_iter().map(route).collect();
        for name in &names {
            let host = HostPattern::Exact(format!("{name}:{called}").into());
            hosts.insert(Visibility::Internal.host_key(host), routes.clone());
        }
    }
    let of_pods = headless::pod_routes(service, context);
    let subscription = of_pods.as_ref().map(|_| Signal::Readiness(key.clone()));
    let streams = capture::stream_routes(service, &mut diagnostics, context);
    for (host, route) in streams.into_iter().chain(of_pods.into_iter().flatten()) {
        hosts.insert(host, [route].into());
    }
    Some(Plan {
        hosts: hosts.into_iter().collect(),
        // This keeps the rules in Gateway API's order.
        is_exclusive: mesh_rules.is_some(),
        subscriptions: subscription.into_iter().collect(),
        ..Plan::new(&service.meta, diagnostics)
    })
}

/// Returns the Service's names, longest first.
pub(crate) fn names(service: &ObjectKey, routing: &RoutingOptions) -> Vec<Name> {
    let is_own = matches!(&routing.role, Role::Outbound(options) if options.own_namespace.as_ref() == Some(&service.namespace));
    let bare = is_own.then(|| service.name.clone());
    routing
        .cluster_domain
        .names(service)
        .into_iter()
        .chain(bare)
        .collect()
}

/// Like [`Diagnostics::resolve_backend`], but a sidecar that uses TLS goes through the other pod's
/// sidecar.
pub(crate) fn resolve_backend(
    diagnostics: &mut Diagnostics,
    key: ObjectKey,
    port: &PortRef,
    field: &str,
    context: &Context<'_>,
) -> Option<WeightedBackend> {
    let Role::Outbound(options) = &context.options.routing.role else {
        return diagnostics.resolve_backend(key, port, field, 0, context);
    };
    let sidecar = context
        .services
        .get(&key)
        .and_then(|service| sidecar_port(service, port));
    let mut weighted = match sidecar.filter(|_| options.uses_tls) {
        Some(number) => {
            let protocol = mutual_tls(&key, context);
            // The Service's TLS annotations are for the edge. A sidecar has its own certificate
            // and CAs, and may not read the Secrets that the annotations name.
            let resolved = context.services.resolve_port(&key, number, false);
            diagnostics.uses.insert(key);
            let (mut backend, _) = (resolved.into_result())
                .map_err(|finding| diagnostics.report(finding.at(field, 0)))
                .ok()?;
            backend.protocol = protocol?;
            WeightedBackend {
                action: Action::Forward(backend),
                ..WeightedBackend::REFUSED
            }
        }
        None if options.uses_tls && !options.allows_plain => {
            // Most Services of a namespace are never called, so this is no warning.
            let message =
                format!("{key} has a port with no sidecar in front of it, so calls to it get 503");
            let fix = "inject a sidecar there, or start this sidecar with --outbound-allow-plain";
            diagnostics.report(Finding::note("NoTlsPort", message).fix(fix));
            diagnostics.uses.insert(key);
            return None;
        }
        None => diagnostics.resolve_backend(key, port, field, 0, context)?,
    };
    weighted
        .filters
        .push(Filter::RequestHeader(HeaderEdit::Remove(
            PROXY_AUTHORIZATION,
        )));
    Some(weighted)
}

/// How to call the Service's sidecars. Returns `None` until this sidecar has its certificate.
pub(super) fn mutual_tls(service: &ObjectKey, context: &Context<'_>) -> Option<Protocol> {
    let ours = context.options.routing.credentials.as_ref()?;
    Some(Protocol::Tls(Arc::new(BackendTls {
        client_certificate: Some(ours.certificate.clone()),
        ..BackendTls::new(svc_name(service), Some(ours.cas.clone()))
    })))
}

/// The port `tls` stands for the Service's port 80, or for its only port. With other ports, a guess
/// could send a call to the wrong server, so the Service must list their sidecar ports.
pub(super) fn sidecar_port(service: &Service, wanted: &PortRef) -> Option<u16> {
    let own = tcp_ports(service).filter(|port| !is_sidecar_port(port));
    match find_port(service, wanted)? {
        port if is_sidecar_port(port) => Some(port.number),
        port if let Some(pairs) = &service.sidecar_ports => {
            let has_port = |(own, sidecar): &&(u16, u16)| [*own, *sidecar].contains(&port.number);
            pairs.iter().find(has_port).map(|(_, sidecar)| *sidecar)
        }
        port if port.number == HTTP_PORT || own.count() == 1 => tls_port(service),
        _ => None,
    }
}

fn tls_port(service: &Service) -> Option<u16> {
    Some(find_port(service, &PortRef::Name("tls".into()))?.number)
}
