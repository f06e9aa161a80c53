//! The ConfigMaps of TCP and UDP services: a listener for each entry.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use super::{content, location};
use crate::api::{Finding, Kind, Meta, ObjectKey, Quoted};
use crate::model::{Action, Filter, ForwardOptions, Listener, ListenerProtocol, Rule, TableName};
use crate::translate::core::catch_all;
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::inputs::Inputs;
use crate::translate::core::options::Compat;
use crate::translate::core::services::transport;
use crate::translate::ingress::hosts::{Extras, Plan};
use crate::translate::policy::access::every_network;

const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) fn plan(meta: &Meta, compat: &Compat, inputs: Inputs<'_>) -> Plan {
    let (mut diagnostics, mut listeners) = (Diagnostics::default(), Vec::new());
    let entries = content(&meta.key, inputs, &mut diagnostics)
        .into_iter()
        .flat_map(|content| &content.entries);
    let protocols = [
        (&compat.tcp_services, ListenerProtocol::Tcp),
        (&compat.udp_services, ListenerProtocol::Udp),
    ];
    for entry in entries {
        for (_, protocol) in protocols
            .iter()
            .filter(|(key, _)| key.as_ref() == Some(&meta.key))
        {
            let known = diagnostics.findings.len();
            let mut reader = Reader {
                owner: &meta.key,
                protocol: *protocol,
                inputs,
                diagnostics: &mut diagnostics,
            };
            let value = String::from_utf8_lossy(&entry.value);
            match reader.read(&entry.name, value.trim(), compat) {
                Ok(listener) => listeners.push(listener),
                Err(finding) => diagnostics.report(finding),
            }
            for finding in &mut diagnostics.findings[known..] {
                (finding.field, finding.line) = location(&entry.name, entry.line);
            }
        }
    }
    Plan {
        extras: Some(Box::new(Extras {
            listeners,
            ..Extras::default()
        })),
        ..Plan::new(meta, diagnostics)
    }
}

struct Reader<'a> {
    owner: &'a ObjectKey,
    protocol: ListenerProtocol,
    inputs: Inputs<'a>,
    diagnostics: &'a mut Diagnostics,
}

impl Reader<'_> {
    fn read(
        &mut self,
        name: &str,
        value: &str,
        compat: &Compat,
    ) -> Result<(Listener, Rule), Finding> {
        let invalid = |message: String| {
            Finding::error("InvalidField", message).fix(
                "write PORT: NAMESPACE/SERVICE:PORT, and for TCP perhaps :PROXY or :PROXY:PROXY",
            )
        };
        let is_udp = self.protocol == ListenerProtocol::Udp;
        let port = name
            .parse()
            .ok()
            .filter(|&port: &u16| port > 0)
            .ok_or_else(|| invalid("is not a port".to_owned()))?;
        let parts: Vec<_> = value.split(':').collect();
        let is_switch = |word: &&str| word.is_empty() || (*word == "PROXY" && !is_udp);
        let (service, target, switches) = match &parts[..] {
            [service, target, switches @ ..]
                if switches.len() <= 2 && switches.iter().all(is_switch) =>
            {
                (service.split_once('/'), *target, switches)
            }
            _ => (None, "", &[][..]),
        };
        let (namespace, service) =
            service.ok_or_else(|| invalid(format!("{} names no Service's port", Quoted(value))))?;
        let is_taken = |own: &Listener| own.address.port() == port;
        if !is_udp && compat.listeners.iter().any(is_taken) {
            let finding = Finding::error("PortUnavailable", "is Gunwale's own HTTP or HTTPS port");
            return Err(finding.fix("choose another"));
        }
        let name = format!("{}-{port}", if is_udp { "udp" } else { "tcp" });
        let ip = compat
            .listeners
            .first()
            .map_or(Ipv4Addr::UNSPECIFIED.into(), |own| own.address.ip());
        let table = TableName(name.as_str().into());
        let mut listener = Listener::new(&name, SocketAddr::new(ip, port), self.protocol, table);
        if switches.first() == Some(&"PROXY") {
            listener.peers.proxy_protocol_from = every_network();
        }
        let service = ObjectKey::new(Kind::Service, namespace, service);
        let mut rule = catch_all(self.owner.origin(), self.action(service, target, is_udp));
        if switches.get(1) == Some(&"PROXY") {
            rule.filters.push(Filter::SendProxyProtocol);
        }
        rule.forward_options = Some(Arc::new(ForwardOptions {
            stream_idle_timeout: Some(IDLE_TIMEOUT),
            ..ForwardOptions::default()
        }));
        Ok((listener, rule))
    }

    fn action(&mut self, service: ObjectKey, port: &str, is_udp: bool) -> Action {
        let (services, transport) = (self.inputs.services, transport(is_udp));
        let mut ports = services
            .get(&service)
            .into_iter()
            .flat_map(|found| &found.ports);
        let named =
            ports.find(|one| one.name.as_deref() == Some(port) && one.transport == transport);
        let number = named.map_or(port.parse().unwrap_or(0), |one| one.number);
        let resolved = services.resolve_port(&service, number, is_udp);
        self.diagnostics.uses.insert(service.clone());
        self.diagnostics.findings.extend(resolved.findings);
        if services.asks_for_tls(&service) {
            let message =
                format!("{service} asks for TLS, which this ConfigMap's ports do not use");
            let fix = "use a TCPRoute, or give this port a Service of its own";
            self.diagnostics
                .report(Finding::error("PlainBackend", message).fix(fix));
            return Action::Refuse;
        }
        resolved.backend.map_or(Action::Refuse, Action::Forward)
    }
}
