//! How an annotation, or a chain of Middlewares, names other controllers' objects.

use super::ForeignKind;
use super::content::items;
use crate::api::{Kind, Node, ObjectKey};
use crate::model::Name;

const TRAEFIK_PROVIDER: &str = "kubernetescrd";
/// Traefik finds the TLSOption of this name in any namespace, and has its own if there is none.
const DEFAULT_OPTIONS: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub written: Name,
    /// The keys to try, in order. Empty for an object outside Kubernetes, such as in Traefik's
    /// files.
    pub lookup_keys: Vec<ObjectKey>,
    /// The namespace that is meant, where a chain gives it apart from the name.
    pub namespace: Option<Name>,
}

impl Reference {
    /// Whether a missing object means that no access control is requested.
    pub fn is_optional(&self) -> bool {
        self.lookup_keys == [default_options_key()]
    }
}

/// The references in an annotation's value, on an object in `namespace`.
pub fn references(kind: ForeignKind, value: &str, namespace: &str) -> Vec<Reference> {
    let key =
        |kind, namespace: &str, name: &str| ObjectKey::new(Kind::Foreign(kind), namespace, name);
    let local = |name: &str| Reference {
        written: name.into(),
        lookup_keys: vec![key(kind, namespace, name)],
        namespace: None,
    };
    let names = value
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty());
    match kind {
        ForeignKind::MIDDLEWARE | ForeignKind::TLS_OPTION => {
            names.map(|name| in_traefik(kind, name)).collect()
        }
        ForeignKind::KONG_PLUGIN => names
            .map(|written| {
                let (namespace, name) = written.split_once(':').unwrap_or((namespace, written));
                Reference {
                    written: written.into(),
                    lookup_keys: vec![
                        key(kind, namespace, name),
                        key(ForeignKind::KONG_CLUSTER_PLUGIN, "", name),
                    ],
                    namespace: None,
                }
            })
            .collect(),
        ForeignKind::BACKEND_CONFIG => match serde_json::from_str::<serde_json::Value>(value) {
            Ok(json) => {
                let ports = json["ports"]
                    .as_object()
                    .into_iter()
                    .flat_map(|ports| ports.values());
                ports
                    .chain([&json["default"]])
                    .filter_map(|name| name.as_str())
                    .map(local)
                    .collect()
            }
            Err(_) => names.map(local).collect(),
        },
        _ => names.map(local).collect(),
    }
}

/// The keys under which references find this object.
pub(super) fn lookup_keys(key: &ObjectKey) -> Vec<ObjectKey> {
    let is_default = key.kind.name() == "TLSOption" && *key.name == *DEFAULT_OPTIONS;
    let keys = [lookup_key(key)].into_iter();
    keys.chain(is_default.then(default_options_key)).collect()
}

fn default_options_key() -> ObjectKey {
    traefik_key(ForeignKind::TLS_OPTION, DEFAULT_OPTIONS)
}

fn lookup_key(key: &ObjectKey) -> ObjectKey {
    let id = || format!("{}-{}", key.namespace, key.name);
    match key.kind.name() {
        "Middleware" => traefik_key(ForeignKind::MIDDLEWARE, &id()),
        "TLSOption" => traefik_key(ForeignKind::TLS_OPTION, &id()),
        _ => key.clone(),
    }
}

pub(super) fn chain(owner: &ObjectKey, spec: &Node) -> Box<[Reference]> {
    let members = items(spec.get("chain").and_then(|chain| chain.get("middlewares")));
    let member = |node: &Node| {
        let text = |key| {
            node.get(key)
                .and_then(Node::text)
                .filter(|text| !text.is_empty())
        };
        let (name, namespace) = (
            text("name").unwrap_or_default(),
            text("namespace").unwrap_or(&owner.namespace),
        );
        match name.contains('@') {
            true => in_traefik(ForeignKind::MIDDLEWARE, name),
            false => Reference {
                namespace: Some(namespace.into()),
                ..in_traefik(
                    ForeignKind::MIDDLEWARE,
                    &format!("{namespace}-{name}@{TRAEFIK_PROVIDER}"),
                )
            },
        }
    };
    members.map(member).collect()
}

fn in_traefik(kind: ForeignKind, written: &str) -> Reference {
    let is_default = kind == ForeignKind::TLS_OPTION && written == DEFAULT_OPTIONS;
    let id = (written.split_once('@'))
        .or(is_default.then_some((written, TRAEFIK_PROVIDER)))
        .filter(|(_, provider)| *provider == TRAEFIK_PROVIDER);
    Reference {
        written: written.into(),
        lookup_keys: Vec::from_iter(id.map(|(id, _)| traefik_key(kind, id))),
        namespace: None,
    }
}

/// Traefik joins a namespace and a name with hyphens, so several objects may have one id.
fn traefik_key(kind: ForeignKind, id: &str) -> ObjectKey {
    let words: Vec<_> = id
        .split(['-', '.', '_'])
        .filter(|word| !word.is_empty())
        .collect();
    ObjectKey::new(Kind::Foreign(kind), "", words.join("-"))
}
