//! The egress gateway: which outside hosts and ports may be reached.

mod filter;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use http::header::PROXY_AUTHORIZATION;
use ipnet::IpNet;

pub use filter::EgressFilter;

use crate::api::{Finding, Service};
use crate::model::{
    Action, Change, Filter, Forwarding, HeaderEdit, HostPattern, HostPort, HttpOptions, Listener,
    ListenerProtocol, Origin, PathMatch, Rule, TableName, WildcardDepth,
};
use crate::translate::core::host_name::{ip_literal, read_host};
use crate::translate::core::services::tcp_ports;
use crate::translate::core::{catch_all, virtual_host};
use crate::translate::ingress::hosts::{FieldPath, Plan, Route, Visibility};

const HTTP: u16 = 80;
const HTTPS: u16 = 443;

/// One `--allow`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedDestination {
    pub destination: Destination,
    /// The default is ports 80 and 443.
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Name(HostPattern),
    Address(IpAddr),
    /// Allowed names may resolve into the network, on any port. The network allows no host by
    /// itself.
    Network(IpNet),
}

impl FromStr for AllowedDestination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let without_port = |destination| {
            Ok(Self {
                destination,
                port: None,
            })
        };
        if let Ok(network) = text.parse() {
            return without_port(Destination::Network(network));
        }
        if let Ok(address) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
            return without_port(Destination::Address(address));
        }
        let (host, port) = text
            .rsplit_once(':')
            .map_or((text, None), |(host, port)| (host, Some(port)));
        let port = port
            .map(|port| port.parse::<std::num::NonZeroU16>().map(u16::from))
            .transpose();
        let port = port.map_err(|_| "expected HOST or HOST:PORT, with no scheme or path")?;
        let destination = match text.parse::<SocketAddr>() {
            Ok(address) => Destination::Address(address.ip()),
            Err(_) if host == "*" => {
                return Err("name the hosts, or a wildcard such as *.example.com".into());
            }
            Err(_) => Destination::Name(read_host(host).map_err(|finding| finding.to_string())?),
        };
        Ok(Self { destination, port })
    }
}

impl AllowedDestination {
    fn ports(&self) -> Vec<u16> {
        self.port.map_or(vec![HTTP, HTTPS], |port| vec![port])
    }
}

pub fn egress_listener(address: SocketAddr) -> Listener {
    let http_options = HttpOptions {
        // Pod addresses must not leak outside, and signed URLs must arrive unchanged.
        forwarding: Forwarding::Keep,
        normalises_paths: false,
        host_port: HostPort::Always,
        allows_connect: true,
        ..HttpOptions::default()
    };
    Listener {
        http_options,
        ..Listener::new("http", address, ListenerProtocol::Http, TableName::public())
    }
}

/// A request tries the Services' own ports, the flags' own ports, then the upgrades of each, so
/// that an upgrade never takes a port that is allowed as it is. What is left is denied.
pub fn egress_changes(allowed_destinations: &[AllowedDestination]) -> Vec<Change> {
    let [flags, upgrades] = ["allowed", "upgraded"].map(|name| TableName(name.into()));
    let origin = |name: String| Origin {
        kind: "Allow",
        namespace: "".into(),
        name: name.into(),
    };
    let mut ports = BTreeMap::<HostPattern, BTreeSet<u16>>::new();
    for allowance in allowed_destinations {
        let host = match &allowance.destination {
            Destination::Name(host) => host.clone(),
            Destination::Address(address) => literal(*address),
            Destination::Network(_) => continue,
        };
        ports.entry(host).or_default().extend(allowance.ports());
    }
    let mut changes = Vec::new();
    for (host, ports) in ports {
        let ports = ports
            .into_iter()
            .map(|port| (port, port == HTTPS))
            .collect();
        for (pattern, rule, is_upgrade) in rules(&host, &ports, &origin(host.to_string())) {
            let host = virtual_host(vec![rule.into()], WildcardDepth::AnyLabels);
            let table = if is_upgrade { &upgrades } else { &flags };
            changes.push(Change::Host(table.clone(), pattern, Some(host)));
        }
    }
    let rest = Rule::refusing(origin(String::new()), PathMatch::Prefix("/".into()));
    let denial = Rule {
        filters: vec![Filter::Deny],
        ..rest.clone()
    };
    changes.push(Change::Fallback(upgrades.clone(), Some(denial)));
    let order = [TableName::public(), flags, TableName::internal(), upgrades];
    for [table, next] in order.array_windows().rev() {
        let next_route = catch_all(rest.origin.clone(), Action::Reroute(next.clone()));
        changes.push(Change::Fallback(table.clone(), Some(next_route)));
    }
    changes
}

/// Returns `None` if the Service lacks the `gunwale.dev/egress` label.
pub(crate) fn plan(service: &Service) -> Option<Plan> {
    if !service.is_egress {
        return None;
    }
    let mut findings = service.meta.problems.clone();
    let host =
        match &service.external_name {
            Some(name) => name.parse().map(literal).or_else(|_| read_host(name)),
            None => Err(Finding::error("NotExternalName", "is missing")
                .fix("set it, and type: ExternalName")),
        };
    let host = host.and_then(|host| match host {
        HostPattern::Exact(_) => Ok(host),
        _ => {
            Err(Finding::error("InvalidHost", "is a wildcard").fix("name one host, or use --allow"))
        }
    });
    let declared = tcp_ports(service).map(|port| {
        let is_https = port
            .app_protocol
            .as_ref()
            .is_some_and(|name| name.eq_ignore_ascii_case("https"));
        (port.number, is_https || port.number == HTTPS)
    });
    let ports = match service.ports.is_empty() {
        true => [(HTTP, false), (HTTPS, true)].into(),
        false => declared.collect(),
    };
    let rules = match host {
        // An invalid port must not fall back to the default ports.
        Ok(_) if !findings.is_empty() => Vec::new(),
        Ok(host) => rules(&host, &ports, &service.meta.key.origin()),
        Err(finding) => {
            findings.push(finding.at("spec.externalName", 0));
            Vec::new()
        }
    };
    let hosts = rules.into_iter().map(|(host, rule, is_upgrade)| {
        let route = Route::new(rule, FieldPath::Ports.on(0));
        let visibility = if is_upgrade {
            Visibility::Internal
        } else {
            Visibility::Public
        };
        (visibility.host_key(host), [route].into())
    });
    Some(Plan {
        hosts: hosts.collect::<BTreeMap<_, _>>().into_iter().collect(),
        findings: findings.into(),
        ..Plan::empty(&service.meta)
    })
}

/// `ports` says of each whether it takes TLS. If 443 is there and 80 is not, plain requests go to
/// 443, by a rule that is marked as an upgrade.
fn rules(
    host: &HostPattern,
    ports: &BTreeMap<u16, bool>,
    origin: &Origin,
) -> Vec<(HostPattern, Rule, bool)> {
    let upgrade =
        (ports.contains_key(&HTTPS) && !ports.contains_key(&HTTP)).then_some((HTTP, HTTPS, true));
    let ways = ports
        .iter()
        .map(|(&port, &uses_tls)| (port, port, uses_tls))
        .chain(upgrade);
    let rules = ways.map(|(named, port, uses_tls)| {
        let pattern = match host {
            HostPattern::Exact(name) => HostPattern::Exact(format!("{name}:{named}").into()),
            HostPattern::Wildcard(name) => HostPattern::Wildcard(format!("{name}:{named}").into()),
            HostPattern::Any => HostPattern::Any,
        };
        let mut rule = catch_all(origin.clone(), Action::Resolve { port, uses_tls });
        rule.filters.push(Filter::RequestHeader(HeaderEdit::Remove(
            PROXY_AUTHORIZATION,
        )));
        (pattern, rule, named != port)
    });
    rules.collect()
}

fn literal(address: IpAddr) -> HostPattern {
    HostPattern::Exact(ip_literal(address))
}
