use std::net::IpAddr;

use super::foreign::is_foreign_annotation;
use super::gateway::service::GatewayService;
use super::{Annotation, Field, Flag, Meta, PortRef};
use crate::model::Name;

/// The sorted addresses of a DNS name, or why it has none. The error is printed after the name.
pub type DnsAnswer = Result<Vec<std::net::IpAddr>, &'static str>;

/// A name with this ending is looked up with the resolver's search domains in its place. Any other
/// name is absolute.
pub const ANY_SEARCH_DOMAIN: &str = ".*";

/// The annotation that pairs a Service's ports with its sidecars' ports: `80=8443,6379=7443`.
pub const SIDECAR_PORTS: &str = "inject.gunwale.dev/ports";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub meta: Meta,
    /// Only Gunwale's annotations.
    pub annotations: Box<[Annotation]>,
    /// The annotations that may ask another controller for access control.
    pub foreign_annotations: Box<[Annotation]>,
    /// A syntax error may have hidden some annotations, including those for verifying the backend.
    pub has_malformed_annotations: bool,
    /// For the type ExternalName, in lower case and without a final dot.
    pub external_name: Option<Name>,
    /// The external name was written with a final dot.
    pub has_absolute_name: bool,
    /// `trafficDistribution: PreferSameNode`.
    pub prefers_same_node: bool,
    /// Whether the first of its `ipFamilies` is IPv6.
    pub prefers_ipv6: bool,
    pub ports: Box<[ServicePort]>,
    pub selector: Box<[(Name, Name)]>,
    /// The pairs of [`SIDECAR_PORTS`].
    pub sidecar_ports: Option<Vec<(u16, u16)>>,
    /// The Service is labelled as a destination for the egress gateway.
    pub is_egress: bool,
    pub cluster_ips: Box<[IpAddr]>,
    /// `clusterIP: None`.
    pub is_headless: bool,
    pub revision: Option<Box<Revision>>,
    /// The uid of the TrafficRoute with the same name, if that TrafficRoute owns the Service.
    pub route_owner: Option<Name>,
    pub gateway_service: Option<Box<GatewayService>>,
}

/// The labels that describe a Service as one version of an application.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub configuration: Name,
    pub generation: Option<u64>,
    /// The name by which Knative's activator knows it.
    pub knative_name: Option<Name>,
}

impl Revision {
    fn decode(labels: &Field<'_>) -> Option<Self> {
        let label = |name| labels.get(name).name();
        let configuration = label("gunwale.dev/configuration")
            .or_else(|| label("serving.knative.dev/configuration"))?;
        if label("networking.internal.knative.dev/serviceType").as_deref() == Some("Private") {
            return None;
        }
        let number = |name| labels.get(name).parse("a whole number");
        Some(Self {
            configuration,
            generation: number("gunwale.dev/generation")
                .or_else(|| number("serving.knative.dev/configurationGeneration")),
            knative_name: label("serving.knative.dev/revision"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    pub name: Option<Name>,
    pub number: u16,
    /// `targetPort`, which is the port's own number by default.
    pub target: PortRef,
    pub transport: Transport,
    pub app_protocol: Option<Name>,
}

impl Service {
    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        let spec = root.get("spec");
        let families = spec.get("ipFamilies").valid_items(|family| family.name());
        let ports = spec.get("ports").valid_items(|port| {
            port.allow_only(&[
                "name",
                "port",
                "protocol",
                "appProtocol",
                "targetPort",
                "nodePort",
            ]);
            let (name, number) = (port.get("name").name(), port.get("port").required().port()?);
            let target = port
                .get("targetPort")
                .ignoring_errors(|field| field.port_ref());
            Some(ServicePort {
                name,
                number,
                target: (target.filter(|target| !target.is_unspecified()))
                    .unwrap_or(PortRef::Number(number)),
                transport: Transport::of(port),
                app_protocol: port.get("appProtocol").name(),
            })
        });
        let is = |field, value| spec.get(field).name().as_deref() == Some(value);
        let external_name = is("type", "ExternalName").then(|| {
            let name = spec.required_name("externalName");
            name.trim()
                .trim_end_matches('.')
                .to_ascii_lowercase()
                .into()
        });
        let metadata = root.get("metadata");
        let field = metadata.get("annotations");
        let (annotations, is_valid) = field.checked(|| Annotation::decode_ours(&field));
        let is_outdented = metadata
            .entries()
            .any(|(key, _)| key.starts_with("gunwale.dev/") || is_foreign_annotation(key));
        let route_owner = metadata.get("ownerReferences").items().find_map(|owner| {
            let field = |name| owner.get(name).name();
            let is_ours = field("apiVersion")?.starts_with("gunwale.dev/")
                && &*field("kind")? == "TrafficRoute"
                && field("name")? == meta.key.name;
            field("uid").filter(|_| is_ours)
        });
        let address = |field: &Field<'_>| field.name()?.parse().ok();
        Self {
            route_owner,
            selector: spec
                .get("selector")
                .ignoring_errors(|field| field.string_map()),
            sidecar_ports: field
                .get(SIDECAR_PORTS)
                .parse("pairs of ports, such as 80=8443,6379=7443")
                .map(|PortPairs(pairs)| pairs),
            gateway_service: root.ignoring_errors(GatewayService::decode).map(Box::new),
            is_egress: metadata
                .get("labels")
                .get("gunwale.dev/egress")
                .name()
                .is_some_and(|text| matches!(text.parse(), Ok(Flag(true)))),
            revision: Revision::decode(&metadata.get("labels")).map(Box::new),
            cluster_ips: match spec.get("clusterIPs") {
                all if all.is_present() => all.valid_items(address),
                _ => address(&spec.get("clusterIP")).into_iter().collect(),
            },
            annotations,
            foreign_annotations: field.ignoring_errors(Annotation::decode_foreign_of_service),
            is_headless: is("clusterIP", "None"),
            has_malformed_annotations: !is_valid || is_outdented,
            has_absolute_name: external_name.is_some()
                && (spec
                    .get("externalName")
                    .ignoring_errors(|field| field.name()))
                .is_some_and(|name| name.trim().ends_with('.')),
            external_name,
            prefers_same_node: is("trafficDistribution", "PreferSameNode"),
            prefers_ipv6: families.first().is_some_and(|family| &**family == "IPv6"),
            ports,
            meta: meta.finish(root),
        }
    }
}

struct PortPairs(Vec<(u16, u16)>);

impl std::str::FromStr for PortPairs {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let pair = |item: &str| {
            let (own, sidecar) = item.split_once('=')?;
            own.trim().parse().ok().zip(sidecar.trim().parse().ok())
        };
        let items = text.split(',').filter(|item| !item.trim().is_empty());
        items.map(pair).collect::<Option<_>>().map(Self).ok_or(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    Udp,
    Other,
}

impl Transport {
    pub(super) fn of(port: &Field<'_>) -> Self {
        match port
            .get("protocol")
            .name()
            .map(|name| name.to_ascii_uppercase())
            .as_deref()
        {
            None | Some("TCP") => Self::Tcp,
            Some("UDP") => Self::Udp,
            Some(_) => Self::Other,
        }
    }
}
