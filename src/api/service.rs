use super::{Field, Meta};
use crate::model::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub meta: Meta,
    pub is_external_name: bool,
    /// Whether the first of its `ipFamilies` is IPv6.
    pub prefers_ipv6: bool,
    pub ports: Box<[ServicePort]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    pub name: Option<Name>,
    pub number: u16,
    pub is_tcp: bool,
    pub app_protocol: Option<Name>,
}

impl Service {
    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        let spec = root.get("spec");
        let families = spec.get("ipFamilies").sound_items(|family| family.name());
        let ports = spec.get("ports").sound_items(|port| {
            port.allow_only(&[
                "name",
                "port",
                "protocol",
                "appProtocol",
                "targetPort",
                "nodePort",
            ]);
            Some(ServicePort {
                name: port.get("name").name(),
                number: port.get("port").required().port()?,
                is_tcp: is_tcp(port),
                app_protocol: port.get("appProtocol").name(),
            })
        });
        Self {
            is_external_name: spec.get("type").name().as_deref() == Some("ExternalName"),
            prefers_ipv6: families.first().is_some_and(|family| &**family == "IPv6"),
            ports,
            meta: meta.finish(root),
        }
    }
}

pub(super) fn is_tcp(port: &Field<'_>) -> bool {
    let protocol = port.get("protocol").name();
    protocol.is_none_or(|protocol| protocol.eq_ignore_ascii_case("TCP"))
}
