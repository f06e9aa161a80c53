//! The ConfigMaps of TCP and UDP services: a listener for each entry.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::{content, place};
use crate::api::{Finding, Kind, Meta, ObjectKey, Quoted, Transport};
use crate::model::{
    Action, Filter, ForwardOptions, Listener, ListenerProtocol, Networks, PathMatch, Rule,
    TableName,
};
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::inputs::Inputs;
use crate::translate::core::options::Compat;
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
            let mut reader = Reader {
                owner: &meta.key,
                protocol: *protocol,
                inputs,
                diagnostics: Diagnostics::default(),
            };
            let read = reader.read(
                &entry.name,
                String::from_utf8_lossy(&entry.value).trim(),
                compat,
            );
            let (field, line) = place(&entry.name, entry.line);
            diagnostics.findings.extend(
                reader
                    .diagnostics
                    .findings
                    .into_iter()
                    .chain(read.clone().err())
                    .map(|finding| finding.at(&field, line)),
            );
            diagnostics.uses.extend(reader.diagnostics.uses);
            listeners.extend(read);
        }
    }
    Plan {
        extras: Some(
            Extras {
                listeners,
                ..Extras::default()
            }
            .into(),
        ),
        uses: diagnostics.uses.into_iter().collect(),
        findings: diagnostics.findings.into(),
        ..Plan::empty(meta)
    }
}

struct Reader<'a> {
    owner: &'a ObjectKey,
    protocol: ListenerProtocol,
    inputs: Inputs<'a>,
    diagnostics: Diagnostics,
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
        if !is_udp
            && compat
                .listeners
                .iter()
                .any(|own| own.address.port() == port)
        {
            return Err(
                Finding::error("PortUnavailable", "is Gunwale's own HTTP or HTTPS port")
                    .fix("choose another"),
            );
        }
        let name = format!("{}-{port}", if is_udp { "udp" } else { "tcp" });
        let ip = compat
            .listeners
            .first()
            .map_or(Ipv4Addr::UNSPECIFIED.into(), |own| own.address.ip());
        let mut listener = Listener::new(
            &name,
            SocketAddr::new(ip, port),
            self.protocol,
            TableName(name.as_str().into()),
        );
        if switches.first() == Some(&"PROXY") {
            listener.peers.proxy_protocol_from = Networks(every_network().into());
        }
        let rule = Rule {
            filters: Vec::from_iter(
                (switches.get(1) == Some(&"PROXY")).then_some(Filter::SendProxyProtocol),
            ),
            action: self.action(
                ObjectKey::new(Kind::Service, namespace, service),
                target,
                is_udp,
            ),
            forward_options: Some(
                ForwardOptions {
                    stream_idle_timeout: Some(IDLE_TIMEOUT),
                    ..ForwardOptions::default()
                }
                .into(),
            ),
            ..Rule::refusing(self.owner.origin(), PathMatch::Prefix("/".into()))
        };
        Ok((listener, rule))
    }

    fn action(&mut self, service: ObjectKey, port: &str, is_udp: bool) -> Action {
        let (services, transport) = (
            self.inputs.services,
            if is_udp {
                Transport::Udp
            } else {
                Transport::Tcp
            },
        );
        let mut ports = services
            .get(&service)
            .into_iter()
            .flat_map(|found| &found.ports);
        let named =
            ports.find(|one| one.name.as_deref() == Some(port) && one.transport == transport);
        let resolved = services.resolve_port(
            &service,
            named.map_or(port.parse().unwrap_or(0), |one| one.number),
            is_udp,
        );
        self.diagnostics.uses.insert(service.clone());
        self.diagnostics.findings.extend(resolved.findings);
        if services.asks_for_tls(&service) {
            let message =
                format!("{service} asks for TLS, which this ConfigMap's ports do not use");
            let fix = "use a TCPRoute, or give this port a Service of its own";
            self.diagnostics
                .findings
                .push(Finding::error("PlainBackend", message).fix(fix));
            return Action::Refuse;
        }
        resolved.backend.map_or(Action::Refuse, Action::Forward)
    }
}
