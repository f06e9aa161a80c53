//! ReferenceGrant and BackendTLSPolicy, which apply to other objects.

use super::reference::kind;
use super::{Reference, name_or_blank, one_of};
use crate::api::{Field, Kind, ObjectKey};
use crate::model::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReferenceGrant {
    /// Each entry is a kind and a namespace.
    from: Box<[(Kind, Name)]>,
    /// Each entry is a kind and a name. No name means every object of the kind.
    to: Box<[(Kind, Option<Name>)]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackendTlsPolicy {
    pub targets: Box<[Reference]>,
    pub cas: Box<[Reference]>,
    pub trusts_system: bool,
    pub hostname: Name,
    /// DNS names and URIs.
    pub subject_alt_names: Box<[Name]>,
    pub has_options: bool,
}

impl ReferenceGrant {
    /// A malformed entry grants nothing.
    pub(super) fn decode(spec: &Field<'_>) -> Self {
        spec.allow_only(&["from", "to"]);
        let named = |item: &Field<'_>, other| {
            item.allow_only(&["group", "kind", other]);
            item.get("kind").required().name()?;
            let kind = kind(item, Kind::Service).ok()?;
            Some((kind, name_or_blank(&item.get(other))))
        };
        Self {
            from: spec.get("from").required().valid_items(|item| {
                item.get("group").required();
                let (kind, _) = named(item, "namespace")?;
                Some((kind, item.get("namespace").required().name()?))
            }),
            to: spec
                .get("to")
                .required()
                .valid_items(|item| named(item, "name")),
        }
    }

    /// `to` must be in the grant's namespace.
    pub fn allows(&self, from: &ObjectKey, to: &ObjectKey) -> bool {
        (self.from.iter())
            .any(|(kind, namespace)| (*kind, namespace) == (from.kind, &from.namespace))
            && (self.to.iter()).any(|(kind, name)| {
                *kind == to.kind && name.as_ref().is_none_or(|name| *name == to.name)
            })
    }
}

impl BackendTlsPolicy {
    pub(super) fn decode(spec: &Field<'_>) -> Self {
        spec.allow_only(&["targetRefs", "validation", "options"]);
        let validation = spec.get("validation").required();
        validation.allow_only(&[
            "caCertificateRefs",
            "wellKnownCACertificates",
            "hostname",
            "subjectAltNames",
        ]);
        let local = |item: &Field<'_>, kind| {
            let namespace = item.get("namespace");
            if namespace.is_present() {
                namespace.invalid("is not allowed here", "put the policy in that namespace");
            }
            Reference {
                namespace: None,
                ..Reference::decode(item, kind, &["sectionName"])
            }
        };
        Self {
            targets: spec.get("targetRefs").required().each(|item| {
                let mut target = local(item, Kind::Service);
                // Ignoring such a target would send in plain text what was meant to be encrypted.
                if matches!(&target.kind, Err(kind) if resembles_service(kind)) {
                    item.get("kind").invalid(
                        "looks like Service, but the kind or the group is misspelt",
                        "write `kind: Service` and `group: \"\"`",
                    );
                    target.kind = Ok(Kind::Service);
                }
                target
            }),
            cas: validation
                .get("caCertificateRefs")
                .each(|item| local(item, Kind::ConfigMap)),
            trusts_system: one_of(&validation.get("wellKnownCACertificates"), &["System"])
                .is_some(),
            hostname: validation.required_name("hostname"),
            subject_alt_names: validation.get("subjectAltNames").valid_items(|item| {
                item.allow_only(&["type", "hostname", "uri"]);
                match one_of(&item.get("type").required(), &["Hostname", "URI"])? {
                    "URI" => item.get("uri").required().name(),
                    _ => item.get("hostname").required().name(),
                }
            }),
            has_options: spec.get("options").entries().next().is_some(),
        }
    }
}

/// Takes `kind.group`. A group that contains a dot may be a third party's, such as Knative's.
fn resembles_service(kind: &str) -> bool {
    let (name, group) = kind.split_once('.').unwrap_or((kind, ""));
    !group.contains('.') && strsim::osa_distance(&name.to_ascii_lowercase(), "service") <= 2
}
