//! Ingress, in its v1 and v1beta1 shapes, and IngressClass.
//!
//! A part with a problem keeps its match but loses its backend. If its match is what cannot be
//! read it is left out, since an absent host or path would mean every host or path.

use super::meta::METADATA_FIELDS;
use super::{Annotation, Field, Finding, Kind, Meta};
use crate::model::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ingress {
    pub meta: Meta,
    /// `spec.ingressClassName`, or else the older annotation.
    pub class: Option<Name>,
    /// The class is from the annotation, even if that is empty.
    pub is_class_annotated: bool,
    pub annotations: Box<[Annotation]>,
    /// The group whose load balancer the Ingress would share under AWS's controller.
    pub alb_group: Option<Name>,
    /// The default backend and its line number.
    pub default_backend: Option<(IngressBackend, u32)>,
    pub rules: Box<[IngressRule]>,
    /// Whether any rule was written, even a rule that had to be left out.
    pub has_rules: bool,
    pub tls: Box<[IngressTls]>,
    /// There is a problem outside the rules, which may affect any rule.
    pub is_malformed: bool,
    /// `status.loadBalancer.ingress`.
    pub addresses: Box<[Address]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IngressRule {
    pub host: Option<Name>,
    pub paths: Box<[IngressPath]>,
    pub index: u32,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IngressPath {
    pub path: Name,
    pub path_type: PathType,
    pub backend: IngressBackend,
    pub index: u32,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathType {
    Exact,
    Prefix,
    ImplementationSpecific,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IngressBackend {
    Service(Name, PortRef),
    TrafficRoute(Name),
    /// The reason is among the object's problems.
    Unusable,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(untagged)]
pub enum PortRef {
    Number(u16),
    Name(Name),
    /// The Service's only port.
    #[default]
    Unspecified,
}

impl PortRef {
    pub fn is_unspecified(&self) -> bool {
        *self == Self::Unspecified
    }

    /// The number or the name, or nothing.
    pub fn text(&self) -> Name {
        match self {
            Self::Number(number) => number.to_string().into(),
            Self::Name(name) => name.clone(),
            Self::Unspecified => "".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IngressTls {
    pub hosts: Box<[Name]>,
    pub secret: Option<Name>,
    pub index: u32,
    pub line: u32,
}

/// An entry of an Ingress's status.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub ip: Option<Name>,
    pub hostname: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IngressClass {
    pub meta: Meta,
    pub controller: Option<Name>,
    pub is_default: bool,
    /// `NAMESPACE/NAME` of the record of host owners that its install keeps.
    pub host_record: Option<Name>,
    /// The namespace of its install, where policies may target the class.
    pub install_namespace: Option<Name>,
    /// The annotations that would control access if they were on a route.
    pub access_annotations: Box<[Annotation]>,
}

impl Ingress {
    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        let (metadata, spec) = (root.get("metadata"), root.get("spec").required());
        root.allow_only(&["apiVersion", "kind", "metadata", "spec", "status"]);
        metadata.allow_only(&METADATA_FIELDS);
        spec.allow_only(&[
            "ingressClassName",
            "defaultBackend",
            "backend",
            "rules",
            "tls",
        ]);
        let annotations = metadata.get("annotations");
        let class = spec.get("ingressClassName").name();
        let class_annotation = annotations.get("kubernetes.io/ingress.class");
        let is_class_annotated = class.is_none() && class_annotation.is_present();
        let class = class.or_else(|| class_annotation.name());
        let alb_group = annotations
            .get("alb.ingress.kubernetes.io/group.name")
            .any_text();
        let alb_group = alb_group.filter(|group| !group.is_empty());
        let annotations = Annotation::decode_for_routes(&annotations);
        let is_malformed = root.problem_count() > 0;

        let default_backend = [spec.get("defaultBackend"), spec.get("backend")];
        let default_backend = default_backend.iter().find(|field| field.is_present());
        let rules = spec.get("rules");
        let (has_rules, rules_are_a_list) = rules.checked(|| rules.items().next().is_some());
        let status = root.get("status");
        let balancer = status.get("loadBalancer");
        Self {
            class,
            is_class_annotated,
            annotations,
            alb_group,
            default_backend: default_backend.map(|field| (backend(field), field.line())),
            rules: rules.items().filter_map(|field| rule(&field)).collect(),
            has_rules: has_rules || !rules_are_a_list,
            tls: spec.get("tls").valid_items(tls),
            is_malformed,
            addresses: balancer.get("ingress").valid_items(address),
            meta: meta.finish(root),
        }
    }
}

fn rule(rule: &Field<'_>) -> Option<IngressRule> {
    let (host, is_valid) = rule.checked(|| {
        rule.allow_only(&["host", "http"]);
        rule.get("http").allow_only(&["paths"]);
        rule.get("host").name()
    });
    let http = rule.get("http");
    let paths = http.get("paths");
    let paths = paths.items().filter_map(|field| path(&field, is_valid));
    let paths = paths.collect();
    (is_valid || host.is_some()).then(|| IngressRule {
        host,
        paths,
        index: rule.index(),
        line: rule.line(),
    })
}

fn path(path: &Field<'_>, rule_is_valid: bool) -> Option<IngressPath> {
    let ((text, path_type), is_valid) = path.checked(|| {
        path.allow_only(&["path", "pathType", "backend"]);
        let path_type = path.get("pathType");
        let path_type = path_type.parse("Exact, Prefix or ImplementationSpecific");
        (path.get("path").name(), path_type)
    });
    let (backend, has_backend) = path.checked(|| backend(&path.get("backend").required()));
    if text.is_none() && !(is_valid && has_backend) {
        return None;
    }
    Some(IngressPath {
        path: text.unwrap_or_else(|| "/".into()),
        path_type: path_type.unwrap_or(PathType::ImplementationSpecific),
        backend: match is_valid && rule_is_valid {
            true => backend,
            false => IngressBackend::Unusable,
        },
        index: path.index(),
        line: path.line(),
    })
}

fn backend(backend: &Field<'_>) -> IngressBackend {
    match backend.checked(|| usable_backend(backend)) {
        (Some(backend), true) => backend,
        _ => IngressBackend::Unusable,
    }
}

fn usable_backend(backend: &Field<'_>) -> Option<IngressBackend> {
    if !backend.is_present() {
        return None;
    }
    backend.allow_only(&["service", "resource", "serviceName", "servicePort"]);
    let resource = backend.get("resource");
    if !resource.is_present() {
        return service_backend(backend).map(|(name, port)| IngressBackend::Service(name, port));
    }
    let [group, kind] = ["apiGroup", "kind"].map(|name| resource.get(name).name());
    let wanted = Kind::TrafficRoute;
    if group.as_deref() != Some(wanted.group()) || kind.as_deref() != Some(wanted.name()) {
        let message = "only a Service or a TrafficRoute can be a backend";
        let fix = "use a Service, or the apiGroup gunwale.dev with the kind TrafficRoute";
        resource.report(Finding::error("UnsupportedBackend", message).fix(fix));
        return None;
    }
    resource.allow_only(&["apiGroup", "kind", "name"]);
    if backend.get("service").is_present() || backend.get("serviceName").is_present() {
        backend.invalid("has both a Service and a resource", "keep only one of them");
    }
    (resource.get("name").required().name()).map(IngressBackend::TrafficRoute)
}

fn service_backend(backend: &Field<'_>) -> Option<(Name, PortRef)> {
    if let Some(name) = backend.get("serviceName").name() {
        return Some((name, backend.get("servicePort").port_ref()?));
    }
    let service = backend.get("service");
    service.allow_only(&["name", "port"]);
    let port = service.get("port");
    if port.is_scalar() {
        port.invalid(
            "must be a mapping",
            "put \"number: 80\" or \"name: http\" under it",
        );
        return None;
    }
    port.allow_only(&["name", "number"]);
    let port = match (port.get("number").port(), port.get("name").name()) {
        (Some(number), None) => PortRef::Number(number),
        (None, Some(name)) => PortRef::Name(name),
        (None, None) => PortRef::Unspecified,
        (Some(_), Some(_)) => {
            port.invalid(
                "has both a name and a number",
                "keep only the name or only the number",
            );
            return None;
        }
    };
    Some((service.get("name").required().name()?, port))
}

fn tls(tls: &Field<'_>) -> Option<IngressTls> {
    tls.allow_only(&["hosts", "secretName"]);
    Some(IngressTls {
        hosts: tls.get("hosts").valid_items(|host| host.name()),
        secret: tls.get("secretName").name(),
        index: tls.index(),
        line: tls.line(),
    })
}

fn address(address: &Field<'_>) -> Option<Address> {
    Some(Address {
        ip: address.get("ip").name(),
        hostname: address.get("hostname").name(),
    })
}

impl std::str::FromStr for PathType {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "Exact" => Ok(Self::Exact),
            "Prefix" => Ok(Self::Prefix),
            "ImplementationSpecific" => Ok(Self::ImplementationSpecific),
            _ => Err(()),
        }
    }
}

impl IngressClass {
    pub fn is_gunwales(&self) -> bool {
        self.controller.as_deref() == Some("gunwale.dev/ingress")
    }

    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        let metadata = root.get("metadata");
        let annotations = metadata.get("annotations");
        let default = annotations.get("ingressclass.kubernetes.io/is-default-class");
        Self {
            controller: root.get("spec").get("controller").name(),
            // This is exactly the test that the API server applies.
            is_default: default.name().as_deref() == Some("true"),
            host_record: annotations.get("gunwale.dev/host-record").name(),
            install_namespace: annotations.get("gunwale.dev/install-namespace").name(),
            access_annotations: Annotation::decode_of_class(&annotations),
            meta: meta.finish(root),
        }
    }
}
