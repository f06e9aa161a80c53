//! Knative's own Ingress. The spec's fields are in the order of its Go types, with the same ones
//! left out when empty, because Knative and we must arrive at the same hash of its JSON.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;

use super::{Annotation, Condition, Field, Meta, PortRef};
use crate::model::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ingress {
    pub meta: Meta,
    pub generation: Option<u64>,
    pub class: Option<Name>,
    pub annotations: Box<[Annotation]>,
    pub spec: Spec,
    /// The hash that a probe of this spec gets in its response.
    pub hash: Name,
    pub is_malformed: bool,
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tls: Vec<Tls>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_option: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_namespace: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rule {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Name>,
    pub visibility: Name,
    pub http: Http,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Http {
    pub paths: Vec<Path>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Path {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewrite_host: Option<Name>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<Name, HeaderMatch>,
    pub splits: Vec<Split>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub append_headers: BTreeMap<Name, Name>,
    #[serde(skip)]
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HeaderMatch {
    pub exact: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Split {
    pub service_namespace: Name,
    pub service_name: Name,
    pub service_port: PortRef,
    #[serde(skip_serializing_if = "is_zero")]
    pub percent: u8,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub append_headers: BTreeMap<Name, Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<u64>,
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_load_balancer: Option<LoadBalancerStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_load_balancer: Option<LoadBalancerStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LoadBalancerStatus {
    pub ingress: [Entry; 1],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    Ip(Name),
    Domain(Name),
    DomainInternal(Name),
}

fn is_zero(percent: &u8) -> bool {
    *percent == 0
}

impl Ingress {
    pub(super) fn decode(meta: Meta, root: &Field<'_>) -> Self {
        let (metadata, spec) = (root.get("metadata"), root.get("spec").required());
        let annotations = metadata.get("annotations");
        spec.allow_only(&["tls", "rules", "httpOption"]);
        let spec = Spec {
            tls: spec.get("tls").each(tls),
            rules: spec.get("rules").each(rule),
            http_option: one_of(&spec.get("httpOption"), ["Enabled", "Redirected"]),
        };
        Self {
            generation: metadata.get("generation").parse("a whole number"),
            class: annotations
                .get("networking.knative.dev/ingress.class")
                .name(),
            annotations: Annotation::decode_for_routes(&annotations),
            hash: hash(&spec, &meta),
            spec,
            is_malformed: root.problem_count() > 0,
            status: root.get("status").ignoring_errors(status),
            meta: meta.finish(root),
        }
    }
}

fn hash(spec: &Spec, meta: &Meta) -> Name {
    let mut json = serde_json::to_string(spec).unwrap_or_default();
    // Go escapes these characters, which can occur only inside strings.
    for character in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        json = json.replace(character, &format!("\\u{:04x}", u32::from(character)));
    }
    let sum = digest(
        &SHA256,
        format!("{json}{}{}", meta.key.namespace, meta.key.name).as_bytes(),
    );
    const_hex::encode(sum).into()
}

fn one_of(field: &Field<'_>, allowed: [&str; 2]) -> Option<Name> {
    let value = field.name()?;
    if !allowed.contains(&&*value) {
        field.invalid(
            "has an unknown value",
            &format!("write {}", allowed.join(" or ")),
        );
    }
    Some(value)
}

fn names(list: &Field<'_>) -> Vec<Name> {
    list.valid_items(|item| item.name()).into()
}

fn tls(tls: &Field<'_>) -> Tls {
    tls.allow_only(&["hosts", "secretName", "secretNamespace"]);
    Tls {
        hosts: names(&tls.get("hosts")),
        secret_name: tls.get("secretName").name(),
        secret_namespace: tls.get("secretNamespace").name(),
    }
}

fn rule(rule: &Field<'_>) -> Rule {
    let ((visibility, hosts), is_valid) = rule.checked(|| {
        rule.allow_only(&["hosts", "visibility", "http"]);
        let visibility = one_of(&rule.get("visibility"), ["ExternalIP", "ClusterLocal"]);
        (visibility, names(&rule.get("hosts")))
    });
    let http = rule.get("http").required();
    let paths = http.get("paths").each(path);
    // A rule that could not be read must not become public.
    let default = if is_valid {
        "ExternalIP"
    } else {
        "ClusterLocal"
    };
    Rule {
        hosts,
        visibility: visibility.unwrap_or_else(|| default.into()),
        http: Http { paths },
    }
}

fn path(path: &Field<'_>) -> Path {
    path.allow_only(&["path", "rewriteHost", "headers", "splits", "appendHeaders"]);
    let field = path.get("splits").required();
    let mut splits: Vec<_> = field.each(split);
    if let [only @ Split { percent: 0, .. }] = &mut splits[..] {
        only.percent = 100;
    }
    let sum: usize = splits.iter().map(|split| usize::from(split.percent)).sum();
    if field.is_present() && sum != 100 {
        field.invalid(
            &format!("has percentages that sum to {sum}"),
            "make them sum to 100",
        );
    }
    let headers = path.get("headers");
    let headers = headers.entries().map(|(name, test)| {
        let exact = test.get("exact").name().unwrap_or_default();
        (name.clone(), HeaderMatch { exact })
    });
    Path {
        path: path.get("path").name(),
        rewrite_host: path.get("rewriteHost").name(),
        headers: headers.collect(),
        splits,
        append_headers: path.get("appendHeaders").string_map(),
        line: path.line(),
    }
}

fn split(split: &Field<'_>) -> Split {
    split.allow_only(&[
        "serviceNamespace",
        "serviceName",
        "servicePort",
        "percent",
        "appendHeaders",
    ]);
    Split {
        service_namespace: split.get("serviceNamespace").name().unwrap_or_default(),
        service_name: split.required_name("serviceName"),
        service_port: split.get("servicePort").port_ref().unwrap_or_default(),
        percent: split.get("percent").percent().unwrap_or_default(),
        append_headers: split.get("appendHeaders").string_map(),
    }
}

fn status(status: &Field<'_>) -> Status {
    let entry = |entry: &Field<'_>| {
        let field = |name| entry.get(name).name();
        (field("domainInternal").map(Entry::DomainInternal))
            .or_else(|| field("ip").map(Entry::Ip))
            .or_else(|| field("domain").map(Entry::Domain))
    };
    let balancer = |name| {
        let entries = status.get(name).get("ingress").valid_items(entry);
        let ingress = entries.into_vec().try_into().ok()?;
        Some(LoadBalancerStatus { ingress })
    };
    Status {
        observed_generation: status.get("observedGeneration").parse(""),
        conditions: status
            .get("conditions")
            .valid_items(Condition::decode)
            .into(),
        public_load_balancer: balancer("publicLoadBalancer"),
        private_load_balancer: balancer("privateLoadBalancer"),
    }
}
