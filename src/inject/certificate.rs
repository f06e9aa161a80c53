//! Asking an issuer for the Secret that the sidecar mounts.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_json::{Value, json};

use super::json::{merge, text};
use super::object::{Object, Role};
use super::{ADDED, Options, Report, Secret, SecretUser, service};
use crate::source::cluster::parse_name;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Issuer {
    OpenShift,
    CertManager { kind: &'static str, name: String },
}

impl FromStr for Issuer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = match text.trim().split_once(':') {
            None if text.trim() == "openshift" => return Ok(Self::OpenShift),
            Some(("cert-manager", name)) => match name.strip_prefix("ClusterIssuer/") {
                Some(name) => ("ClusterIssuer", name),
                None => ("Issuer", name),
            },
            _ => {
                let forms = "openshift, cert-manager:NAME or cert-manager:ClusterIssuer/NAME";
                return Err(format!("expected {forms}"));
            }
        };
        let name = parse_name(name)?;
        Ok(Self::CertManager { kind, name })
    }
}

/// OpenShift ties a Secret to one Service, and a Service to one Secret. Fills in `chosen`.
pub(super) fn choose_services<'a>(
    objects: &[Object<'_>],
    users: &'a BTreeMap<Secret, SecretUser>,
    chosen: &mut BTreeMap<usize, Option<&'a str>>,
    report: &mut Report,
) {
    // Workloads with the fewest Services choose first.
    let mut users = Vec::from_iter(users);
    users.sort_by_key(|(_, user)| user.services.len());
    for ((_, secret), user) in users {
        let workload = &objects[user.workload];
        let free = (user.services.iter()).filter(|index| chosen.get(index) == Some(&None));
        let best = free.max_by_key(|&&index| {
            let asked = service::foreign_secret(objects[index].value);
            let has_same_name = objects[index].name == workload.name;
            let is_first = std::cmp::Reverse(index);
            (
                asked == Some(secret),
                asked.is_none(),
                has_same_name,
                is_first,
            )
        });
        let Some(&index) = best else {
            let text = format!(
                "OpenShift will not issue {secret}, so the workload's pods will stay unready; give \
                 it a Service of its own"
            );
            report.warn(workload, &text);
            continue;
        };
        chosen.insert(index, Some(secret));
        if user.services.len() > 1 {
            let name = objects[index].name.escape_debug();
            let text = format!("several Services select it, and its certificate names only {name}");
            report.warn(workload, &text);
        }
    }
}

/// Updates or removes the Certificate that an earlier run made for `secret`, or returns a new
/// Certificate.
pub(super) fn reconcile(
    objects: &mut [Object<'_>],
    namespace: &str,
    secret: &str,
    user: &SecretUser,
    options: &Options,
    report: &mut Report,
) -> Option<Value> {
    let mut wanted = certificate(objects, secret, user, options, report);
    let is_wanted = wanted.is_some();
    for object in objects {
        let is_related = object.role == Role::Certificate
            && object.namespace(options.namespace()) == namespace
            && (object.name == secret || object.value["spec"]["secretName"] == secret);
        if is_related && object.is_ours() {
            match wanted.take() {
                Some(wanted) => merge(object.value, &wanted),
                None => *object.value = Value::Null,
            }
        } else if is_related && is_wanted {
            let text = format!(
                "clashes with the Certificate for {secret}; remove it, or leave out --issuer"
            );
            report.record(object, Err(text));
        }
    }
    wanted
}

fn certificate(
    objects: &[Object<'_>],
    secret: &str,
    user: &SecretUser,
    options: &Options,
    report: &mut Report,
) -> Option<Value> {
    let Some(Issuer::CertManager { kind, name }) = &options.issuer else {
        return None;
    };
    let workload = &objects[user.workload];
    let mut metadata = json!({"name": secret, "annotations": {ADDED: "certificate"}});
    match text(&workload.value["metadata"]["namespace"]) {
        "" if options.namespace.is_none() => {
            let text = "has no namespace, so its certificate is for the namespace default; see --namespace";
            report.warn(workload, text);
        }
        "" => {}
        namespace => metadata["namespace"] = namespace.into(),
    }

    let mut services: Vec<_> = user.services.iter().map(|&at| &objects[at]).collect();
    if services.is_empty() {
        services.push(workload);
    }
    let (namespace, mut names) = (workload.namespace(options.namespace()), Vec::new());
    for service in services {
        let short = format!("{}.{namespace}", service.name);
        let long = [
            format!("{short}.svc"),
            format!("{short}.svc.{}", options.cluster_domain),
        ];
        names.extend([service.name.clone(), short]);
        names.extend(long.clone());
        if service.value["spec"]["clusterIP"] == "None" {
            names.extend(long.map(|name| format!("*.{name}")));
        }
    }
    Some(json!({
        "apiVersion": "cert-manager.io/v1",
        "kind": "Certificate",
        "metadata": metadata,
        "spec": {
            "secretName": secret,
            "dnsNames": names,
            // With --outbound-ca the sidecar shows the same certificate as a client.
            "usages": ["digital signature", "key encipherment", "server auth", "client auth"],
            "issuerRef": {"name": name, "kind": kind, "group": "cert-manager.io"},
        },
    }))
}
