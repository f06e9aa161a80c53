//! The sidecar's ports on a Service.

use serde_json::{Value, json};

use super::json::{self, items, list_at, map_at, remove_annotation, text, update_named};
use super::object::{Object, Role};
use super::{ADDED, Inbound, Sidecar, pod, ports};
use crate::api::SIDECAR_PORTS;

const OPENSHIFT_SECRET: &str = "service.beta.openshift.io/serving-cert-secret-name";

/// A marker in the annotation that records what we added, next to the port names.
const ADDED_NAME: &str = "port-name";
const ADDED_SECRET: &str = "serving-cert";
/// The name given to a Service's only port, because ports need names once there are several.
const APP_PORT: &str = "app";

pub(super) fn selects(service: &Object<'_>, workload: &Object<'_>, namespace: &str) -> bool {
    let spec = &service.value["spec"];
    let (Some(selector), Some(pod)) = (spec["selector"].as_object(), workload.pod()) else {
        return false;
    };
    service.role == Role::Service
        && service.namespace(namespace) == workload.namespace(namespace)
        && spec["type"] != "ExternalName"
        && !selector.is_empty()
        && (selector.iter()).all(|(key, value)| pod["metadata"]["labels"][key] == *value)
}

/// `secret` is the Secret to request from OpenShift. Returns warnings.
pub(super) fn inject(
    service: &mut Value,
    inbounds: &[Inbound],
    secret: Option<&str>,
) -> Result<Vec<String>, String> {
    if inbounds.is_empty() && secret.is_none() {
        return Ok(remove(service));
    }
    let mut added: Vec<_> = (0..inbounds.len()).map(Inbound::port_name).collect();
    let before = record(service);
    // Ports that are still wanted are kept with any fields added since, such as a nodePort.
    let stale = before.iter().filter(|&item| !added.contains(item));
    undo(service, &stale.map(String::as_str).collect::<Vec<_>>());
    let is_ours = |name: &str| before.iter().any(|item| item == name);
    for port in ports::read(&service["spec"], "port").filter(|port| !is_ours(port.name)) {
        if added.iter().any(|name| name == port.name) {
            return Err(format!("already has a port named {}; rename it", port.name));
        }
        let mut numbers = inbounds.iter().map(|inbound| inbound.listen.port());
        if let Some(number) = numbers.find(|&number| port.takes(number)) {
            return Err(format!(
                "already has port {number}/TCP; choose another for --inbound"
            ));
        }
    }

    let list = list_at(service, &["spec", "ports"])?;
    for (name, inbound) in added.iter().zip(inbounds) {
        let number = inbound.listen.port();
        let mut port =
            json!({"name": name, "port": number, "targetPort": number, "protocol": "TCP"});
        port["appProtocol"] = inbound.is_http().then_some("https").into();
        if !update_named(list, &port) {
            let mut new = json!({});
            json::merge(&mut new, &port);
            list.push(new);
        }
    }
    let is_unnamed = |port: &&mut Value| port.is_object() && text(&port["name"]).is_empty();
    if let Some(port) = list.iter_mut().find(is_unnamed) {
        port["name"] = APP_PORT.into();
        added.push(ADDED_NAME.into());
    } else if is_ours(ADDED_NAME) {
        added.push(ADDED_NAME.into());
    }

    let annotations = map_at(service, &["metadata", "annotations"])?;
    match (secret, annotations.get(OPENSHIFT_SECRET)) {
        (Some(secret), None) => {
            annotations.insert(OPENSHIFT_SECRET.into(), secret.into());
            added.push(ADDED_SECRET.into());
        }
        (Some(secret), Some(other)) if other != secret => {
            return Err(format!(
                "annotation {OPENSHIFT_SECRET} names a Secret other than {secret}; remove it"
            ));
        }
        _ => {}
    }
    annotations.insert(ADDED.into(), added.join(",").into());

    let mut warnings = duplicate_port_warnings(service);
    if let kind @ ("LoadBalancer" | "NodePort") = text(&service["spec"]["type"])
        && inbounds.len() > 1
    {
        warnings.push(format!(
            "is a {kind}, so tls-private is open outside the cluster"
        ));
    }
    Ok(warnings)
}

/// With capture, tells calling sidecars which of the sidecar's ports stands for each of the
/// Service's ports. Returns warnings.
pub(super) fn pair_ports(
    service: &mut Value,
    pods: &[Value],
    sidecar: &Sidecar,
) -> Result<Vec<String>, String> {
    let added = record(service);
    let refuses_plain = sidecar.uses_mutual_tls && !sidecar.is_permissive;
    let Some(exclusions) = &sidecar.capture else {
        remove_annotation(service, SIDECAR_PORTS);
        return Ok(Vec::new());
    };
    let (mut pairs, mut warnings) = (Vec::new(), Vec::new());
    let spec = &service["spec"];
    for (port, value) in ports::read(spec, "port").zip(items(&spec["ports"])) {
        let is_ours = added.iter().any(|name| name == port.name);
        let Some(number) = port.number.filter(|_| port.is_tcp() && !is_ours) else {
            continue;
        };
        let target = |pod| match &value["targetPort"] {
            Value::String(name) => pod::port_named(pod, name),
            target => target
                .as_u64()
                .map_or(Some(number), |one| one.try_into().ok()),
        };
        let mut listens = (pods.iter()).map(|pod| pod::listen_port(pod, sidecar, target(pod)?));
        let first = listens.next().flatten();
        let is_excluded = |port| {
            exclusions
                .inbound_ports
                .iter()
                .any(|one| one.contains(port))
        };
        match first.filter(|_| listens.all(|other| other == first)) {
            Some(listen) => pairs.push(format!("{number}={listen}")),
            None if added.is_empty() && !refuses_plain => {}
            None if pods.iter().filter_map(target).any(is_excluded) => {}
            None => warnings.push(format!(
                "no --inbound leads to the target of port {number}, so mutual TLS refuses calls \
                 to it; add an --inbound, or exclude the target port"
            )),
        }
    }
    if added.is_empty() {
        remove_annotation(service, SIDECAR_PORTS);
        return Ok(warnings);
    }
    let annotations = map_at(service, &["metadata", "annotations"])?;
    annotations.insert(SIDECAR_PORTS.into(), pairs.join(",").into());
    Ok(warnings)
}

/// Returns warnings.
pub(super) fn remove(service: &mut Value) -> Vec<String> {
    let added = record(service);
    if added.is_empty() {
        return Vec::new();
    }
    let warnings = duplicate_port_warnings(service);
    undo(
        service,
        &added.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    if added.iter().any(|item| item == ADDED_NAME)
        && items(&service["spec"]["ports"]).len() == 1
        && let Some(Value::Object(port)) = service.pointer_mut("/spec/ports/0")
        && port.get("name").is_some_and(|name| name == APP_PORT)
    {
        port.remove("name");
    }
    remove_annotation(service, SIDECAR_PORTS);
    remove_annotation(service, ADDED);
    warnings
}

/// The Secret that someone else has asked OpenShift for.
pub(super) fn foreign_secret(service: &Value) -> Option<&str> {
    let is_ours = record(service).iter().any(|item| item == ADDED_SECRET);
    let secret = service["metadata"]["annotations"][OPENSHIFT_SECRET].as_str();
    secret.filter(|_| !is_ours)
}

fn record(service: &Value) -> Vec<String> {
    let added = text(&service["metadata"]["annotations"][ADDED]).split(',');
    let added = added.map(str::trim).filter(|item| !item.is_empty());
    added.map(String::from).collect()
}

fn undo(service: &mut Value, added: &[&str]) {
    let is_port = |item: &&str| ![ADDED_NAME, ADDED_SECRET].contains(item);
    let ports: Vec<_> = added.iter().copied().filter(is_port).collect();
    json::remove_named(service, "ports", &ports);
    if added.contains(&ADDED_SECRET) {
        remove_annotation(service, OPENSHIFT_SECRET);
    }
}

fn duplicate_port_warnings(service: &Value) -> Vec<String> {
    ports::duplicate_port_warnings(ports::read(&service["spec"], "port"))
}
