//! What another controller's policy is attached to.

use super::content::items;
use crate::api::gateway::{GROUP, Namespaces, Requirement, selector};
use crate::api::{Field, Kind, Node, ObjectKey, Value};
use crate::model::Name;

const KINDS: [Kind; 9] = [
    Kind::GatewayClass,
    Kind::Gateway,
    Kind::ListenerSet,
    Kind::HttpRoute,
    Kind::GrpcRoute,
    Kind::TlsRoute,
    Kind::TcpRoute,
    Kind::UdpRoute,
    Kind::Service,
];
/// Istio selects a Gateway's pods by either of these.
const GATEWAY_LABELS: [&str; 2] = [
    "gateway.networking.k8s.io/gateway-name",
    "istio.io/gateway-name",
];
/// Istio accepts class-wide policies only from this namespace. Otherwise any tenant could stop
/// every route.
const ISTIO_ROOT: &str = "istio-system";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// For a selector, the key has no name. It also has no namespace if the selector covers
    /// several.
    pub key: ObjectKey,
    /// The names of rules or listeners. Empty means all of them.
    pub sections: Box<[Name]>,
    pub labels: Box<[Requirement]>,
    pub namespaces: Namespaces,
}

pub(super) fn decode(policy: &ObjectKey, spec: &Node) -> Box<[Target]> {
    let references = items(spec.get("targetRef")).chain(items(spec.get("targetRefs")));
    let named = references.filter_map(|node| named(policy, node));
    let selected = items(spec.get("targetSelectors")).filter_map(|node| selected(policy, node));
    let labels = spec
        .get("selector")
        .and_then(|selector| selector.get("matchLabels"));
    let gateways = GATEWAY_LABELS.iter().filter_map(|label| {
        let name = labels?.get(label)?.text()?;
        Some(Target::new(
            policy.sibling(Kind::Gateway, &name.into()),
            spec,
        ))
    });
    // A policy with no selector and no target covers every workload of its namespace, Gateways
    // included.
    let has_labels = matches!(labels, Some(Node { value: Value::Map(all), .. }) if !all.is_empty());
    let has_target = ["targetRef", "targetRefs"]
        .iter()
        .any(|key| items(spec.get(key)).any(|node| node.get("name").is_some()));
    let is_for_namespace =
        policy.kind.name() == "AuthorizationPolicy" && !has_labels && !has_target;
    let every_gateway =
        is_for_namespace.then(|| Target::new(policy.sibling(Kind::Gateway, &"".into()), spec));
    // A mesh enforces its own policies for a Service, and a Service's labels are not kept.
    let is_for_mesh = policy.kind.group() == "security.istio.io";
    let is_kept = |target: &Target| {
        target.key.kind != Kind::Service || !(is_for_mesh || target.key.name.is_empty())
    };
    named
        .chain(selected)
        .chain(gateways)
        .chain(every_gateway)
        .filter(is_kept)
        .collect()
}

impl Target {
    fn new(key: ObjectKey, node: &Node) -> Self {
        let sections = items(node.get("sectionName")).chain(items(node.get("sectionNames")));
        let names = sections
            .filter_map(Node::text)
            .filter(|name| !name.is_empty());
        Self {
            key,
            sections: names.map(Name::from).collect(),
            labels: Box::default(),
            namespaces: Namespaces::All,
        }
    }
}

fn named(policy: &ObjectKey, node: &Node) -> Option<Target> {
    let (kind, name) = (kind(node)?, text(node, "name")?);
    let namespace = match kind {
        Kind::GatewayClass => (*policy.namespace == *ISTIO_ROOT).then_some("")?,
        _ => text(node, "namespace").unwrap_or(&policy.namespace),
    };
    Some(Target::new(ObjectKey::new(kind, namespace, name), node))
}

fn selected(policy: &ObjectKey, node: &Node) -> Option<Target> {
    let kind = kind(node).filter(|kind| kind.is_namespaced())?;
    let (labels, namespaces) = Field::read_ignoring_errors(node, |field| {
        (
            selector(field),
            Namespaces::decode(&field.get("namespaces"), Namespaces::Same),
        )
    });
    let (namespace, namespaces) = match namespaces {
        Namespaces::Same | Namespaces::None => (&*policy.namespace, Namespaces::All),
        wider => ("", wider),
    };
    Some(Target {
        labels,
        namespaces,
        ..Target::new(ObjectKey::new(kind, namespace, ""), node)
    })
}

fn kind(node: &Node) -> Option<Kind> {
    // Istio has a Gateway of its own, and Knative a Service.
    let group = text(node, "group").map(|group| group.split('/').next().unwrap_or(group));
    group
        .is_none_or(|group| [GROUP, "core"].contains(&group))
        .then_some(())?;
    let name = text(node, "kind")?;
    KINDS
        .into_iter()
        .find(|kind| kind.name().eq_ignore_ascii_case(name))
}

fn text<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    Some(node.get(key)?.text()?.trim()).filter(|text| !text.is_empty())
}
