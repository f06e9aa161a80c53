//! Host names as users write them, and those that the cluster's DNS gives to Services.

use std::net::IpAddr;

use crate::api::{Finding, ObjectKey, Quoted};
use crate::model::{HostPattern, Name};

/// Turns SNI off for a backend, because an IP address is never sent as a server name.
pub(crate) const NO_SERVER_NAME: &str = "0.0.0.0";

pub(crate) fn read_host(text: &str) -> Result<HostPattern, Finding> {
    let lower = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let name = lower.strip_prefix("*.").unwrap_or(&lower);
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        (1..=63).contains(&label.len()) && label.bytes().all(is_allowed)
    };
    if lower.len() <= 253 && name.split('.').all(is_label) {
        return Ok(match name.len() < lower.len() {
            true => HostPattern::Wildcard(name.into()),
            false => HostPattern::Exact(name.into()),
        });
    }
    let fix = if text == "*" {
        "leave the host out to match every name"
    } else if !text.is_ascii() {
        "write the name in ASCII, in its xn-- form if it is international"
    } else {
        "write a name such as shop.example.com or *.example.com, with no scheme, port or path"
    };
    let message = format!("{} is not a host name", Quoted(text));
    Err(Finding::error("InvalidHost", message).fix(fix))
}

pub(crate) fn without_port(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    }
}

/// Writes an address as the host of a URL.
pub(crate) fn ip_literal(address: IpAddr) -> Name {
    match address {
        IpAddr::V4(address) => address.to_string().into(),
        IpAddr::V6(address) => format!("[{address}]").into(),
    }
}

/// Returns `NAME.NAMESPACE.svc`, the name that a Service's certificate is expected to have.
pub(crate) fn svc_name(service: &ObjectKey) -> Name {
    format!("{}.{}.svc", service.name, service.namespace).into()
}

#[derive(Clone, Debug)]
pub struct ClusterDomain(pub Name);

impl ClusterDomain {
    pub(crate) fn full_name(&self, service: &ObjectKey) -> Name {
        format!("{}.{}", svc_name(service), self.0).into()
    }

    /// Returns a Service's names, longest first. The bare name is left out because it has no
    /// namespace.
    pub(crate) fn names(&self, service: &ObjectKey) -> [Name; 3] {
        let short = format!("{}.{}", service.name, service.namespace);
        [self.full_name(service), svc_name(service), short.into()]
    }

    /// The namespace of a name that can only be internal.
    pub(crate) fn namespace_of<'a>(&self, host: &'a HostPattern) -> Option<&'a str> {
        let (HostPattern::Exact(name) | HostPattern::Wildcard(name)) = host else {
            return None;
        };
        self.strip_suffix(name)?.rsplit('.').next()
    }

    /// Returns what comes before `.svc` or `.svc.DOMAIN`, if the name is inside the cluster.
    pub(crate) fn strip_suffix<'a>(&self, name: &'a str) -> Option<&'a str> {
        let without_domain = name.strip_suffix(&format!(".{}", self.0));
        without_domain.unwrap_or(name).strip_suffix(".svc")
    }

    /// Whether a host is one of the internal names under a namespace.
    pub(crate) fn is_in(&self, host: &HostPattern, namespace: &str) -> bool {
        let short = match host {
            HostPattern::Exact(name) => name.split_once('.').map(|(_, rest)| rest),
            HostPattern::Wildcard(_) | HostPattern::Any => None,
        };
        self.namespace_of(host).or(short) == Some(namespace)
    }
}

impl Default for ClusterDomain {
    fn default() -> Self {
        Self("cluster.local".into())
    }
}
