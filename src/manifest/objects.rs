//! The objects in one file.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use serde::de::IgnoredAny;

use super::yaml::Documents;
use super::{ParseError, text};
use crate::api::foreign::{Foreign, ForeignKind};
use crate::api::{Kind, Node, Object, Quoted, Value, Workload, gateway};
use crate::model::Name;

#[derive(Clone)]
pub(crate) struct Definition {
    pub object: Object,
    /// Definitions with the same content have the same digest, wherever they are.
    pub digest: u64,
}

#[derive(Default)]
pub(crate) struct Manifest {
    pub definitions: Vec<Definition>,
    /// Whether the file has a Kubernetes object of any kind, even one that we do not read.
    pub has_objects: bool,
}

pub(super) fn parse(
    bytes: &[u8],
    file: &Arc<Path>,
    max_depth: usize,
    namespace: Option<&Name>,
) -> Result<Manifest, ParseError> {
    let text = text::decode(bytes)?;
    let mut manifest = Manifest::default();
    let mut lines_before = 0;
    for part in split_json(&text).unwrap_or_else(|| vec![&text]) {
        let mut documents = Documents::new(part, lines_before, max_depth);
        while let Some(document) = documents
            .next_document()
            .map_err(|error| error.with_hint(&text))?
        {
            if document.text().is_some() {
                let error = ParseError::new(document.line, "expected an object, found plain text");
                return Err(error.with_hint(&text));
            }
            collect(&document, None, file, namespace, &mut manifest)?;
        }
        lines_before += text::count_lines(part);
    }
    manifest.definitions.shrink_to_fit();
    Ok(manifest)
}

/// Splits concatenated JSON values, as `jq` prints them. A YAML parser reads JSON, but only one
/// value at a time.
pub(super) fn split_json(text: &str) -> Option<Vec<&str>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        value.ok()?;
        parts.push(&text[start..values.byte_offset()]);
        start = values.byte_offset();
    }
    Some(parts)
}

/// `implied` is the kind of a typed list's items, which need not repeat it.
fn collect(
    node: &Node,
    implied: Option<Kind>,
    file: &Arc<Path>,
    namespace: Option<&Name>,
    manifest: &mut Manifest,
) -> Result<(), ParseError> {
    let entries = match &node.value {
        Value::Map(entries) => entries,
        Value::List(items) => {
            return items
                .iter()
                .try_for_each(|item| collect(item, implied, file, namespace, manifest));
        }
        Value::Null | Value::Text(_) => return Ok(()),
    };
    // Without this check, two objects with no `---` between them would silently merge.
    let mut keys = HashSet::new();
    let mut top_keys = entries
        .iter()
        .filter(|(key, _)| matches!(&**key, "kind" | "items"));
    if let Some((key, value)) = top_keys.find(|(key, _)| !keys.insert(key)) {
        let cause = format!("{key} is given twice; put a line with --- between objects");
        return Err(ParseError::new(value.line, cause));
    }

    let api_version = node.get("apiVersion").and_then(Node::text);
    let kind = match node.get("kind").and_then(Node::text).map(str::trim) {
        Some(name) => match (list_item_kind(name), node.get("items")) {
            (Some(_), Some(items)) if !matches!(items.value, Value::List(_)) => {
                return Err(ParseError::new(items.line, "items must be a list"));
            }
            (Some(name), Some(items)) => {
                return collect(
                    items,
                    known_kind(name, api_version),
                    file,
                    namespace,
                    manifest,
                );
            }
            _ if is_policy_of_wrong_group(name, api_version) => {
                let [version, kind, _] = Kind::RoutePolicy.resource();
                let cause = format!("the apiVersion of a {kind} is {version}");
                return Err(ParseError::new(node.line, cause));
            }
            _ if is_mistyped(name, api_version, node) => {
                let cause = format!("{} is not a kind; check its spelling", Quoted(name));
                return Err(ParseError::new(node.line, cause));
            }
            _ => known_kind(name, api_version).or_else(|| {
                Foreign::is_unlisted_policy(node)
                    .then_some(Kind::Foreign(ForeignKind::UNLISTED_POLICY))
            }),
        },
        None if implied.is_none() && looks_like_object(node) => {
            return Err(ParseError::new(node.line, "this object has no kind"));
        }
        None => implied,
    };
    // A Status is how the API server reports an error.
    let is_error = node.get("kind").and_then(Node::text) == Some("Status");
    let is_list = entries.iter().any(|(key, _)| &**key == "items");
    manifest.has_objects |= kind.is_some() || (looks_like_object(node) && !is_error && !is_list);
    let is_of_use = |kind: &Kind| {
        !matches!(kind, Kind::Deployment | Kind::DaemonSet) || Workload::may_be_controller(node)
    };
    if let Some(kind) = kind.filter(is_of_use) {
        let namespace = namespace.filter(|_| kind.is_namespaced());
        let placed = namespace.and_then(|namespace| with_namespace(node, namespace));
        let node = placed.as_ref().unwrap_or(node);
        let mut hasher = DefaultHasher::new();
        digest(node, &mut hasher);
        manifest.definitions.push(Definition {
            object: Object::from_file(kind, node, file),
            digest: hasher.finish(),
        });
    }
    Ok(())
}

/// Returns `None` if the object names a namespace itself, or has no metadata.
fn with_namespace(object: &Node, namespace: &Name) -> Option<Node> {
    let with = |map: &Node, key: &str, value| {
        let Value::Map(entries) = &map.value else {
            return None;
        };
        let line = map.get(key).unwrap_or(map).line;
        let others = entries.iter().filter(|(name, _)| **name != *key).cloned();
        Some(Value::Map(
            others.chain([(key.into(), Node { line, value })]).collect(),
        ))
    };
    let metadata = object.get("metadata")?;
    if metadata
        .get("namespace")
        .is_some_and(|own| own.text() != Some(""))
    {
        return None;
    }
    let metadata = with(metadata, "namespace", Value::Text(namespace.clone()))?;
    Some(Node {
        line: object.line,
        value: with(object, "metadata", metadata)?,
    })
}

/// Tells Kubernetes objects from Helm values, a `package.json` and other files in the same folder.
fn looks_like_object(node: &Node) -> bool {
    let has = |key| node.get(key).is_some();
    (has("apiVersion") && (has("metadata") || has("items"))) || (has("metadata") && has("spec"))
}

fn list_item_kind(kind: &str) -> Option<&str> {
    let (item, suffix) = kind.split_at_checked(kind.len().checked_sub("List".len())?)?;
    suffix.eq_ignore_ascii_case("List").then_some(item)
}

/// An object with a mistyped kind would be skipped as unrelated, and its routes would be silently
/// lost.
fn is_mistyped(kind: &str, api_version: Option<&str>, node: &Node) -> bool {
    let has_rules = node
        .get("spec")
        .is_some_and(|spec| spec.get("rules").is_some());
    let is_meant_as_ingress = has_rules && api_version == Some("networking.k8s.io/v1");
    let is_of_ours = api_version.is_some_and(|version| version.starts_with("gunwale.dev/"));
    // Later releases will add kinds, but few that name parents or a class.
    let has = |key| node.get("spec").is_some_and(|spec| spec.get(key).is_some());
    let is_meant_for_gateways = api_version
        .is_some_and(|version| version.starts_with(gateway::GROUP))
        && (has("parentRefs") || has("gatewayClassName"));
    let is_word = kind.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (looks_like_object(node) && !is_word)
        || ((is_meant_as_ingress || is_of_ours || is_meant_for_gateways)
            && known_kind(kind, None).is_none())
}

/// A skipped policy would leave its targets open. Other projects have a kind of this name too.
fn is_policy_of_wrong_group(kind: &str, api_version: Option<&str>) -> bool {
    let group = api_version.and_then(|version| version.trim().split('/').next());
    let is_meant = |group: &str| {
        let first_label = group.split('.').next().unwrap_or_default();
        strsim::osa_distance(&first_label.to_lowercase(), "gunwale") <= 2
            || group.ends_with(".k8s.io")
    };
    kind.eq_ignore_ascii_case(Kind::RoutePolicy.name())
        && group.is_some_and(is_meant)
        && known_kind(kind, api_version).is_none()
}

fn known_kind(name: &str, api_version: Option<&str>) -> Option<Kind> {
    // Other groups reuse these names: Knative has both a Service and an Ingress.
    let group = api_version.and_then(|version| version.trim().split_once('/'));
    let is_built_in = |group: &str| !group.contains('.') || group.ends_with(".k8s.io");
    Kind::ALL.into_iter().chain(Kind::foreign()).find(|kind| {
        let [version, known, _] = kind.resource();
        let is_in_group = match group {
            Some((group, _)) if kind.is_custom() => version.split('/').next() == Some(group),
            Some((group, _)) => is_built_in(group),
            None => !matches!(kind, Kind::KnativeIngress | Kind::Foreign(_)),
        };
        is_in_group && known.eq_ignore_ascii_case(name)
    })
}

fn digest(node: &Node, hasher: &mut DefaultHasher) {
    std::mem::discriminant(&node.value).hash(hasher);
    match &node.value {
        Value::Null => {}
        Value::Text(text) => text.hash(hasher),
        Value::List(items) => {
            items.len().hash(hasher);
            items.iter().for_each(|item| digest(item, hasher));
        }
        Value::Map(entries) => {
            entries.len().hash(hasher);
            for (key, value) in entries.iter() {
                key.hash(hasher);
                digest(value, hasher);
            }
        }
    }
}
