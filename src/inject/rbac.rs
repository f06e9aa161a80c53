//! The Role and RoleBinding that let a sidecar read the namespaces that it watches.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::json::{merge, text};
use super::object::{Object, Role};
use super::sidecar::OWN_NAMESPACE;
use super::{ADDED, Options, Report, Sidecar};

const GROUP: &str = "rbac.authorization.k8s.io";

/// One Role and its RoleBinding.
struct Grant {
    /// The namespace to write, which is `None` beside a workload that has no namespace.
    namespace: Option<String>,
    workload: String,
    /// The names of service accounts. Workloads of different kinds may share a name.
    accounts: BTreeSet<String>,
    /// The accounts' namespace, if it is not the Role's.
    account_namespace: Option<String>,
}

/// Updates or removes what an earlier run made for `workloads`, and returns the new objects.
pub(super) fn reconcile(
    objects: &mut [Object<'_>],
    workloads: &BTreeMap<usize, Sidecar>,
    options: &Options,
    report: &mut Report,
) -> Vec<Value> {
    let mut grants = BTreeMap::new();
    for (&index, sidecar) in workloads {
        add_grants(&objects[index], sidecar, options, &mut grants, report);
    }
    let mut grants = Vec::from_iter(grants);
    // The pod's own namespace comes first, as it does when a later run adds other namespaces.
    grants.sort_by_key(|(_, grant)| grant.account_namespace.is_some());
    let mut wanted = Vec::new();
    for ((namespace, name), grant) in &grants {
        wanted.extend(manifests(name, grant).map(|value| (&**namespace, value)));
    }
    let injected = BTreeSet::from_iter(workloads.keys().map(|&at| objects[at].name.clone()));
    for object in objects.iter_mut().filter(|one| one.role == Role::Rbac) {
        let position = wanted.iter().position(|(namespace, value)| {
            *namespace == object.namespace(options.namespace())
                && value["kind"] == object.kind
                && value["metadata"]["name"] == object.name
        });
        let workload = text(&object.value["metadata"]["annotations"][ADDED]);
        match position {
            Some(index) if object.is_ours() => merge(object.value, &wanted.remove(index).1),
            Some(_) => {
                let text = "has the name that the sidecar's permissions need; rename it";
                report.record(object, Err(text.into()));
            }
            None if injected.contains(workload) => *object.value = Value::Null,
            None => {}
        }
    }
    wanted.into_iter().map(|(_, value)| value).collect()
}

/// The key of a grant is its namespace and name.
fn add_grants(
    workload: &Object<'_>,
    sidecar: &Sidecar,
    options: &Options,
    grants: &mut BTreeMap<(String, String), Grant>,
    report: &mut Report,
) {
    let (mut watched, own) = (
        sidecar.watched_namespaces(),
        workload.namespace(options.namespace()),
    );
    let Some(spec) = workload.pod().map(|pod| &pod["spec"]) else {
        return;
    };
    if !watched.is_empty() && spec["automountServiceAccountToken"] == false {
        let text = "automountServiceAccountToken is false, so the sidecar cannot read Services and \
                    stays unready; remove the field, or mount a token in the sidecar";
        report.warn(workload, text);
    }
    let names = ["serviceAccountName", "serviceAccount"].map(|field| text(&spec[field]));
    let account = names.into_iter().find(|name| !name.is_empty());
    let written = Some(workload.namespace("")).filter(|name| !name.is_empty());
    let is_unknown = written.is_none() && options.namespace.is_none();
    // Policies are read from the pod's own namespace, whether or not it is watched.
    if sidecar.reads_policies() && !watched.is_empty() && !is_unknown {
        watched.push(own.into());
    }
    for namespace in &watched {
        let is_own = namespace == OWN_NAMESPACE || namespace == own;
        // Without a namespace to go by, a single watched namespace is most likely the pod's own.
        let (key, namespace, account_namespace) = if is_own || is_unknown && watched.len() == 1 {
            let namespace = if is_own { written } else { Some(&**namespace) };
            let name = format!("{}-gunwale", workload.name);
            ((namespace.unwrap_or(own).to_owned(), name), namespace, None)
        } else {
            if is_unknown {
                let text = format!(
                    "has no namespace, so the RoleBinding in {namespace} is for a service account \
                     in the namespace default; see --namespace"
                );
                report.warn(workload, &text);
            }
            let name = format!("{own}.{}-gunwale", workload.name);
            ((namespace.clone(), name), Some(&**namespace), Some(own))
        };
        let grant = grants.entry(key).or_insert_with(|| Grant {
            namespace: namespace.map(String::from),
            workload: workload.name.clone(),
            accounts: BTreeSet::new(),
            account_namespace: account_namespace.map(String::from),
        });
        grant.accounts.insert(account.unwrap_or("default").into());
    }
}

fn manifests(name: &str, grant: &Grant) -> [Value; 2] {
    let mut metadata = json!({"name": name, "annotations": {ADDED: grant.workload}});
    if let Some(namespace) = &grant.namespace {
        metadata["namespace"] = json!(namespace);
    }
    let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]});
    // A subject without a namespace is in the RoleBinding's namespace.
    let subject = |account| {
        let mut subject = json!({"kind": "ServiceAccount", "name": account});
        if let Some(namespace) = &grant.account_namespace {
            subject["namespace"] = json!(namespace);
        }
        subject
    };
    [
        json!({
            "apiVersion": format!("{GROUP}/v1"), "kind": "Role", "metadata": metadata,
            "rules": [
                rule("", &["services"]),
                rule("discovery.k8s.io", &["endpointslices"]),
                rule("gunwale.dev", &["trafficroutes", "routepolicies"]),
                rule("gateway.networking.k8s.io", &["httproutes", "grpcroutes"]),
            ],
        }),
        json!({
            "apiVersion": format!("{GROUP}/v1"), "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": "Role", "name": name},
            "subjects": grant.accounts.iter().map(subject).collect::<Value>(),
        }),
    ]
}
