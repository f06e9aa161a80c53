//! Adds the sidecar to manifests and takes it out again. Pure functions over JSON, so that fields
//! we do not know survive. Only `capture`, which runs in the pod, does I/O.

pub(crate) mod capture;
mod capture_container;
mod certificate;
mod inbound;
mod json;
mod object;
pub(crate) mod pod;
mod ports;
mod probes;
mod proxy_env;
mod rbac;
mod service;
mod sidecar;
pub(crate) mod write;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::catch_panic::catch_panic;
pub(crate) use certificate::Issuer;
pub(crate) use inbound::Inbound;
use object::{Object, Role};
pub(crate) use sidecar::{CaConfigMap, Sidecar};

/// Lists what we added to a Service or a pod, and marks a new object as ours. It is not under
/// `gunwale.dev/`, where a Service's annotations are settings.
const ADDED: &str = "inject.gunwale.dev/added";

pub(crate) const BUG: &str = "triggered a bug in Gunwale; report it, with the object and the log";

pub(crate) const DEFAULT_IMAGE: &str = concat!("gunwale:", env!("CARGO_PKG_VERSION"));

pub(crate) struct Options {
    pub(crate) sidecar: Sidecar,
    pub(crate) issuer: Option<Issuer>,
    /// The namespace of objects that do not specify a namespace.
    pub(crate) namespace: Option<String>,
    pub(crate) cluster_domain: String,
}

/// After an error the documents are half edited, and must not be used.
#[derive(Default)]
pub(crate) struct Report {
    /// How many workloads got the sidecar.
    pub(crate) workloads: usize,
    pub(crate) errors: Vec<Diagnostic>,
    pub(crate) warnings: Vec<Diagnostic>,
}

pub(crate) struct Diagnostic {
    /// An index into the documents.
    pub(crate) document: usize,
    pub(crate) text: String,
}

/// A Secret's namespace and name.
type Secret = (String, String);

/// The pods that mount one Secret.
struct SecretUser {
    /// An index into the objects, as are `services`.
    workload: usize,
    services: Vec<usize>,
}

/// Documents keep their positions. A new document is appended, and a removed document becomes null.
pub(crate) fn inject(documents: &mut Vec<Value>, options: &Options) -> Report {
    let mut report = Report::default();
    let mut objects = object::all(documents, &mut report);
    let (mut users, mut workloads) = (BTreeMap::new(), BTreeMap::new());
    for index in 0..objects.len() {
        let namespace = options.namespace();
        let selects =
            |&other: &usize| service::selects(&objects[other], &objects[index], namespace);
        let services = match objects[index].role {
            Role::Workload(_) => Vec::from_iter((0..objects.len()).filter(selects)),
            _ => Vec::new(),
        };
        let names = Vec::from_iter(services.iter().map(|&at| &*objects[at].name));
        let sidecar = options.sidecar.for_services(&names);
        let inject = |object: &mut _, report: &mut _| inject_workload(object, &sidecar, report);
        if report.contain_panic(&mut objects[index], inject) == Some(true) {
            report.workloads += 1;
            workloads.insert(index, sidecar);
            let workload = &objects[index];
            let secret = (workload.namespace(namespace).into(), secret(&workload.name));
            let user = users.entry(secret).or_insert(SecretUser {
                workload: index,
                services: Vec::new(),
            });
            user.services.extend(services);
            user.services.sort_unstable();
            user.services.dedup();
        }
    }

    let mut services: BTreeMap<usize, Option<&str>> = (users.values())
        .flat_map(|user| user.services.iter().map(|&index| (index, None)))
        .collect();
    if options.issuer == Some(Issuer::OpenShift) {
        certificate::choose_services(&objects, &users, &mut services, &mut report);
    }
    for (index, secret) in services {
        let selects =
            |at: &&usize| service::selects(&objects[index], &objects[**at], options.namespace());
        let pods = workloads
            .keys()
            .filter(selects)
            .filter_map(|&at| objects[at].pod().cloned());
        let pods: Vec<_> = pods.collect();
        report.contain_panic(&mut objects[index], |service, report| {
            let outcome = service::inject(service.value, &options.sidecar.inbounds, secret);
            report.record(service, outcome);
            let outcome = service::pair_ports(service.value, &pods, &options.sidecar);
            report.record(service, outcome);
        });
    }
    let mut added = Vec::new();
    for ((namespace, secret), user) in &users {
        if user.services.is_empty() && !options.sidecar.inbounds.is_empty() {
            let text = "no Service in the input selects its pods, so none got the sidecar's ports";
            report.warn(&objects[user.workload], text);
        }
        let bug = objects[user.workload].diagnostic(BUG);
        let reconcile =
            || certificate::reconcile(&mut objects, namespace, secret, user, options, &mut report);
        match catch_panic("writing the Certificate", secret, reconcile) {
            Some(new) => added.extend(new),
            None => report.errors.push(bug),
        }
    }
    added.extend(rbac::reconcile(
        &mut objects,
        &workloads,
        options,
        &mut report,
    ));
    object::remove_null_items(documents);
    documents.extend(added);
    report
}

pub(crate) fn remove(documents: &mut [Value]) -> Report {
    let mut report = Report::default();
    for mut object in object::all(documents, &mut report) {
        report.contain_panic(&mut object, |object, report| match object.role {
            Role::Workload(_) => {
                let warnings = object.pod_mut().map(pod::remove).unwrap_or_default();
                report.record(object, Ok(warnings));
            }
            Role::Service => {
                let warnings = service::remove(object.value);
                report.record(object, Ok(warnings));
            }
            Role::Certificate | Role::Rbac if object.is_ours() => *object.value = Value::Null,
            Role::Certificate | Role::Rbac | Role::Other => {}
        });
    }
    object::remove_null_items(documents);
    report
}

pub(crate) fn secret(workload: &str) -> String {
    format!("{workload}-serving-cert")
}

/// Says whether the object now has the sidecar.
fn inject_workload(object: &mut Object<'_>, sidecar: &Sidecar, report: &mut Report) -> bool {
    if !matches!(object.role, Role::Workload(_)) {
        if object.value["spec"]["template"]["spec"]["containers"].is_array() {
            report.warn(object, "left alone: this kind of workload is unknown");
        }
        return false;
    }
    let (name, is_owned) = (object.name.clone(), pod::owner(object.value).is_some());
    let opt_ins =
        [Some(&*object.value), object.pod()].map(|part| part.map_or(Ok(None), pod::is_wanted));
    if opt_ins.contains(&Ok(Some(false))) {
        if object.pod().is_some_and(pod::has_sidecar) {
            report.warn(
                object,
                "left alone, with its existing sidecar; use --remove to remove the sidecar",
            );
        }
        return false;
    }
    let outcome = match object.pod_mut() {
        _ if is_owned => {
            report.warn(object, "left alone: its controller decides what it runs");
            return false;
        }
        _ if name.is_empty() => Err("metadata.name is missing".into()),
        None => Err("has no pod template".into()),
        Some(pod) => match opt_ins.into_iter().find_map(Result::err) {
            Some(fault) => Err(fault),
            None => pod::inject(pod, sidecar, &secret(&name)),
        },
    };
    let is_injected = outcome.is_ok();
    if is_injected && let Some(pod) = object.pod() {
        let duplicate_port_warnings = pod::duplicate_port_warnings(pod);
        duplicate_port_warnings
            .iter()
            .for_each(|text| report.warn(object, text));
    }
    report.record(object, outcome);
    is_injected
}

impl Options {
    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}

impl Report {
    /// Runs `edit`, and reports a panic as an error of `object`.
    fn contain_panic<'a, T>(
        &mut self,
        object: &mut Object<'a>,
        edit: impl FnOnce(&mut Object<'a>, &mut Self) -> T,
    ) -> Option<T> {
        let result = catch_panic("injecting", object.name.clone(), || edit(object, self));
        if result.is_none() {
            self.errors.push(object.diagnostic(BUG));
        }
        result
    }

    fn warn(&mut self, object: &Object<'_>, text: &str) {
        self.warnings.push(object.diagnostic(text));
    }

    fn record(&mut self, object: &Object<'_>, outcome: Result<Vec<String>, String>) {
        match outcome {
            Ok(warnings) => warnings.iter().for_each(|text| self.warn(object, text)),
            Err(text) => self.errors.push(object.diagnostic(&text)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catch_panic::fault_injection;

    #[test]
    fn a_panic_is_an_error_of_the_object_that_caused_it() {
        let pod = |name| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"name": "app"}]}});
        let mut documents = vec![pod("good"), pod("bad")];
        let options = Options {
            sidecar: Sidecar {
                image: DEFAULT_IMAGE.into(),
                inbounds: vec!["8443=8080".parse().unwrap()],
                ..Sidecar::default()
            },
            issuer: None,
            namespace: None,
            cluster_domain: "cluster.local".into(),
        };
        fault_injection::arm("injecting", "bad");
        let injected = inject(&mut documents, &options);
        assert_eq!(injected.workloads, 1);
        for report in [injected, remove(&mut documents)] {
            let [error] = &report.errors[..] else {
                panic!("expected one error");
            };
            assert!(error.document == 1 && error.text.contains(BUG));
        }
    }
}
