//! The kinds of Gateway API, from v1.2 on and in either channel.

mod external_auth;
mod filter;
mod listener;
mod policy;
mod reference;
mod route;
mod selector;
pub mod service;
pub mod status;

pub use external_auth::{AuthProtocol, ExternalAuth, ForwardBody, GrpcAuth, HttpAuth};
pub use filter::{Cors, Filter, HeaderModifier, PathModifier, Redirect};
pub use listener::{Gateway, Listener, ListenerSet, Validation};
pub use policy::{BackendTlsPolicy, ReferenceGrant};
pub use reference::Reference;
pub use route::{BackendRef, Match, PathMatcher, Route, Rule, Session, Settings, ValueMatcher};
pub(super) use selector::selector;
pub use selector::{Namespaces, Requirement};

use super::{Annotation, Field, Finding, Kind, Meta, Quoted};
use crate::model::Name;

pub const GROUP: &str = "gateway.networking.k8s.io";
pub const CONTROLLER: &str = "gunwale.dev/gateway";
/// A route has this condition, as False, while a listener that it is attached to is not served.
pub const SERVED: &str = "gunwale.dev/Served";
/// The reason of a finding about a value that an enum does not have.
pub const UNSUPPORTED_VALUE: &str = "UnsupportedValue";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub meta: Meta,
    pub generation: Option<u64>,
    /// The version that the object was read in, which the cluster therefore serves.
    pub api_version: &'static str,
    /// Other controllers' policies select objects by these labels.
    pub labels: Box<[(Name, Name)]>,
    pub spec: Spec,
    /// The status is kept as JSON, which is much smaller than a [`status::Status`].
    pub status: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spec {
    Class(Class),
    Gateway(Box<Gateway>),
    ListenerSet(Box<ListenerSet>),
    Route(Route),
    ReferenceGrant(ReferenceGrant),
    BackendTlsPolicy(Box<BackendTlsPolicy>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Class {
    pub controller: Option<Name>,
    pub has_parameters: bool,
    /// An annotation asks for access control, which works only on a route.
    pub has_misplaced_annotation: bool,
}

impl Resource {
    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        let (kind, spec) = (meta.key.kind, &root.get("spec").required());
        let (metadata, written) = (&root.get("metadata"), root.get("apiVersion").name());
        let mut versions = kind.api_versions();
        Self {
            generation: metadata.get("generation").parse("a whole number"),
            api_version: (versions.find(|version| written.as_deref() == Some(version)))
                .unwrap_or(kind.resource()[0]),
            labels: metadata
                .get("labels")
                .ignoring_errors(|labels| labels.string_map()),
            spec: match kind {
                Kind::GatewayClass => Spec::Class(Class::decode(metadata, spec)),
                Kind::Gateway => Spec::Gateway(Gateway::decode(metadata, spec).into()),
                Kind::ListenerSet => Spec::ListenerSet(ListenerSet::decode(metadata, spec).into()),
                Kind::ReferenceGrant => Spec::ReferenceGrant(ReferenceGrant::decode(spec)),
                Kind::BackendTlsPolicy => {
                    Spec::BackendTlsPolicy(BackendTlsPolicy::decode(spec).into())
                }
                _ => Spec::Route(Route::decode(kind, metadata, spec)),
            },
            status: root
                .get("status")
                .ignoring_errors(status::Status::decode)
                .to_json(),
            meta: meta.finish(root),
        }
    }

    /// Whether both objects would be served in the same way.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.meta, &other.meta);
        self.spec == other.spec
            && self.labels == other.labels
            && (&ours.uid, ours.created) == (&theirs.uid, theirs.created)
            && ours.problems == theirs.problems
    }

    /// Takes the stored status. The status stays current only if the route attaches as it did.
    pub fn keep_status_of(&mut self, stored: &Self) {
        let identity = |one: &Reference| Reference {
            line: 0,
            ..one.clone()
        };
        let attaches_alike = match (&self.spec, &stored.spec) {
            (Spec::Route(new), Spec::Route(old)) => {
                new.hostnames == old.hostnames
                    && (new.parents.iter().map(identity)).eq(old.parents.iter().map(identity))
            }
            _ => false,
        };
        self.status = stored.status.clone();
        self.generation = stored.generation.filter(|_| attaches_alike);
    }

    /// Empty unless this is a Gateway or a ListenerSet.
    pub fn foreign_annotations(&self) -> &[Annotation] {
        match &self.spec {
            Spec::Gateway(gateway) => &gateway.foreign_annotations,
            Spec::ListenerSet(set) => &set.foreign_annotations,
            _ => &[],
        }
    }

    /// `None` unless this is a Gateway.
    pub fn class(&self) -> Option<&Name> {
        match &self.spec {
            Spec::Gateway(gateway) => Some(&gateway.class),
            _ => None,
        }
    }
}

impl Class {
    fn decode(metadata: &Field<'_>, spec: &Field<'_>) -> Self {
        let ((), is_valid) =
            metadata.checked(|| Annotation::forbid_access_controls(&metadata.get("annotations")));
        spec.allow_only(&["controllerName", "parametersRef", "description"]);
        Self {
            controller: spec.get("controllerName").required().name(),
            has_parameters: spec.get("parametersRef").is_present(),
            has_misplaced_annotation: !is_valid,
        }
    }
}

/// `None` if the field is absent or has another value. Another value is reported.
pub(super) fn one_of(field: &Field<'_>, values: &[&'static str]) -> Option<&'static str> {
    let text = field.name()?;
    let known = values.iter().copied().find(|value| **value == *text);
    if known.is_none() {
        let finding = Finding::error(
            UNSUPPORTED_VALUE,
            format!("{} is not a known value", Quoted(&text)),
        );
        field.report(finding.fix(format!("write one of {}", values.join(", "))));
    }
    known
}

fn names(list: &Field<'_>) -> Box<[Name]> {
    list.items()
        .filter_map(|item| name_or_blank(&item))
        .collect()
}

/// For fields where an absent name means "all". An empty name, as from a template's unset variable,
/// must not mean that.
fn name_or_blank(field: &Field<'_>) -> Option<Name> {
    field.name().or_else(|| field.any_text())
}
