//! Names and addresses from flags and annotations, checked as Kubernetes would check them.

use std::net::IpAddr;
use std::str::FromStr;

use crate::api::{Kind, ObjectKey};
use crate::model::Name;

/// Both parts are valid names, and so are safe in a URL or a selector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespacedName {
    pub namespace: Name,
    pub name: Name,
}

impl NamespacedName {
    pub fn new(namespace: &str, name: &str) -> Result<Self, String> {
        Ok(Self {
            namespace: parse_name(namespace)?.into(),
            name: parse_name(name)?.into(),
        })
    }

    pub fn key(self, kind: Kind) -> ObjectKey {
        ObjectKey::new(kind, self.namespace, self.name)
    }
}

impl From<&ObjectKey> for NamespacedName {
    fn from(key: &ObjectKey) -> Self {
        let (namespace, name) = (key.namespace.clone(), key.name.clone());
        Self { namespace, name }
    }
}

impl FromStr for NamespacedName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) = text.split_once('/').ok_or("expected NAMESPACE/NAME")?;
        Self::new(namespace, name)
    }
}

/// An object's name: what Kubernetes calls a DNS subdomain.
pub fn parse_name(text: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        !label.is_empty() && label.trim_matches('-') == label && label.bytes().all(is_allowed)
    };
    if text.len() > 253 || !text.split('.').all(is_label) {
        return Err(format!(
            "{text:?} is not a name: use lower-case letters and digits, joined by '-' or '.'"
        ));
    }
    Ok(text.to_owned())
}

/// An IP address or host name, in the form that Ingress status takes.
pub fn parse_address(text: &str) -> Result<String, String> {
    let text = text.trim();
    if let Ok(ip) = text.parse::<IpAddr>() {
        return Ok(ip.to_canonical().to_string());
    }
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_mistyped_ip = name.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    let name = parse_name(&name).ok().filter(|_| !is_mistyped_ip);
    name.ok_or_else(|| "expected an IP address or a host name, without a scheme or port".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_take_the_form_that_status_accepts() {
        for (text, address) in [
            ("192.0.2.1", Some("192.0.2.1")),
            ("2001:DB8:0::1", Some("2001:db8::1")),
            (" LB.Example.com.", Some("lb.example.com")),
            ("192.0.2.256", None),
            ("lb.example.com:80", None),
            ("", None),
        ] {
            assert_eq!(parse_address(text).ok().as_deref(), address, "{text}");
        }
    }

    #[test]
    fn a_namespaced_name_has_two_valid_parts() {
        assert!("edge/tls.v2".parse::<NamespacedName>().is_ok());
        for text in ["edge", "edge/", "a/b/c", "a/..", "a/b?watch", "A/b", "a/-b"] {
            assert!(text.parse::<NamespacedName>().is_err(), "{text}");
        }
    }
}
