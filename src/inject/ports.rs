//! The ports of containers and Services, each known by its number and protocol together.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::json::{items, text};

pub(super) struct Port<'a> {
    pub(super) name: &'a str,
    pub(super) number: Option<u16>,
    pub(super) protocol: &'a str,
}

impl Port<'_> {
    pub(super) fn is_tcp(&self) -> bool {
        self.protocol.eq_ignore_ascii_case("TCP")
    }

    pub(super) fn takes(&self, number: u16) -> bool {
        self.is_tcp() && self.number == Some(number)
    }
}

/// `key` is the field that holds the number.
pub(super) fn read<'a>(owner: &'a Value, key: &'static str) -> impl Iterator<Item = Port<'a>> {
    items(&owner["ports"]).iter().map(move |port| {
        let number = port[key].as_u64().and_then(|n| n.try_into().ok());
        let protocol = port["protocol"].as_str().filter(|name| !name.is_empty());
        Port {
            name: text(&port["name"]),
            number: number.or_else(|| text(&port[key]).parse().ok()),
            protocol: protocol.unwrap_or("TCP"),
        }
    })
}

/// Warns about each port number that is used with several protocols, because a strategic merge
/// patch identifies ports by number alone.
pub(super) fn duplicate_port_warnings<'a>(ports: impl Iterator<Item = Port<'a>>) -> Vec<String> {
    let mut protocols = BTreeMap::<_, BTreeSet<_>>::new();
    for port in ports {
        if let Some(number) = port.number {
            let name = format!("{number}/{}", port.protocol.escape_debug());
            protocols.entry(number).or_default().insert(name);
        }
    }
    let duplicate_port_warnings = protocols.into_values().filter(|names| names.len() > 1);
    let warning = |names| {
        format!(
            "ports {} share a number, and client-side `kubectl apply` can drop or corrupt such \
             ports; use `kubectl apply --server-side`",
            Vec::from_iter(names).join(" and ")
        )
    };
    duplicate_port_warnings.map(warning).collect()
}
