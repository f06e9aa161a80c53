//! The sidecar in a pod or a pod template.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::capture::{INBOUND_PORT, OUTBOUND_PORT};
use super::inbound::{Address, App, Inbound};
use super::json::{items, list_at, merge, remove_item, remove_named, set_item, text};
use super::ports::{self, Port};
use super::sidecar::{CA_MOUNT, NAMESPACE_VARIABLE, OWN_NAMESPACE, POD_MOUNT, Sidecar, values};
use super::{capture_container, probes, proxy_env};
use crate::api::{Flag, Quoted};

pub(crate) const INJECT: &str = "gunwale.dev/inject";

const CONTAINER: &str = "gunwale";
const VOLUME: &str = "gunwale-certs";
const CA_VOLUME: &str = "gunwale-ca";
const POD_VOLUME: &str = "gunwale-pod";
/// The user id that the image runs as.
const USER: u32 = 65532;

/// Returns warnings. An existing sidecar keeps the fields that `sidecar` does not set.
pub(crate) fn inject(
    pod: &mut Value,
    sidecar: &Sidecar,
    secret: &str,
) -> Result<Vec<String>, String> {
    check_compatible(pod, secret)?;
    let mut names = (items(&pod["spec"]["volumes"]).iter()).map(|one| text(&one["name"]));
    if let Some(name) = names.find(|name| [CA_VOLUME, POD_VOLUME].contains(name))
        && !has_sidecar(pod)
    {
        return Err(format!("a volume is already named {name}; rename it"));
    }
    let apps = sidecar
        .inbounds
        .iter()
        .map(|inbound| resolve(&inbound.app, pod));
    let apps = apps.collect::<Result<Vec<_>, _>>()?;
    check_ports(pod, sidecar, &apps)?;

    let probes = probes::rewrite(pod, sidecar)?;
    let mut new = container(pod);
    let containers = list_at(pod, &["spec", "initContainers"])?;
    if let Some(old) = containers.iter_mut().find(|one| is_sidecar(one)) {
        sidecar.apply(old, &apps, probes)?;
    } else {
        sidecar.apply(&mut new, &apps, probes)?;
        // The first init container starts before every other container, and stops after them all.
        containers.insert(0, new);
    }
    // Optional, since an issuer may make the Secret only after it has seen the Service.
    let volume = json!({"name": VOLUME, "secret": {"secretName": secret, "optional": true}});
    let volumes = list_at(pod, &["spec", "volumes"])?;
    if !volumes.iter().any(|volume| volume["name"] == VOLUME) {
        volumes.push(volume);
    }
    let labels = json!({"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}});
    let volume = json!({"name": POD_VOLUME, "downwardAPI": {"items": [labels]}});
    set_item(
        &mut pod["spec"],
        "volumes",
        volume,
        sidecar.finds_services(),
    )?;
    match &sidecar.ca {
        Some(ca) => {
            let items = json!([{"key": ca.key, "path": "ca.crt"}]);
            let source = json!({"name": ca.name, "items": items, "optional": true});
            let volume = json!({"name": CA_VOLUME, "configMap": source});
            set_item(&mut pod["spec"], "volumes", volume, true)?;
        }
        None => remove_item(&mut pod["spec"], "volumes", CA_VOLUME),
    }
    let mut warnings = proxy_env::inject(pod, sidecar)?;
    warnings.extend(capture_container::inject(pod, sidecar)?);
    warnings.extend(undeclared_ports(pod, &apps));
    warnings.extend(unmounted_files(pod, sidecar));
    warnings.extend(privileged_ports(pod, sidecar));
    if pod["spec"]["hostNetwork"] == true {
        warnings.push(
            "with hostNetwork, the sidecar's ports and its admin port open on the node".into(),
        );
    }
    Ok(warnings)
}

/// Returns warnings.
pub(super) fn remove(pod: &mut Value) -> Vec<String> {
    if !has_sidecar(pod) {
        return Vec::new();
    }
    probes::restore(pod);
    proxy_env::remove(pod);
    capture_container::remove(pod);
    remove_named(pod, "initContainers", &[CONTAINER]);
    remove_item(&mut pod["spec"], "volumes", CA_VOLUME);
    remove_item(&mut pod["spec"], "volumes", POD_VOLUME);
    let mut mounts = containers(pod).flat_map(|container| items(&container["volumeMounts"]));
    let is_shared = mounts.any(|mount| mount["name"] == VOLUME);
    drop(mounts);
    let mut warnings = duplicate_port_warnings(pod);
    match is_shared {
        true => warnings.push(format!(
            "volume {VOLUME} stays: another container mounts it"
        )),
        false => remove_named(pod, "volumes", &[VOLUME]),
    }
    warnings
}

pub(crate) fn has_sidecar(pod: &Value) -> bool {
    items(&pod["spec"]["initContainers"]).iter().any(is_sidecar)
}

/// The value of the object's inject annotation, if it has that annotation.
pub(crate) fn is_wanted(object: &Value) -> Result<Option<bool>, String> {
    switch(object, INJECT)
}

/// The value of an annotation that is true or false, if the object has that annotation.
pub(crate) fn switch(object: &Value, name: &str) -> Result<Option<bool>, String> {
    match &object["metadata"]["annotations"][name] {
        Value::Null => Ok(None),
        value => match text(value).trim().parse() {
            Ok(Flag(is_on)) => Ok(Some(is_on)),
            Err(()) => Err(format!(
                r#"annotation {name} must be "true" or "false", in quotes"#
            )),
        },
    }
}

/// The owner reference to the object's controller.
pub(crate) fn owner(object: &Value) -> Option<&Value> {
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners.iter().find(|owner| owner["controller"] == true)
}

pub(super) fn duplicate_port_warnings(pod: &Value) -> Vec<String> {
    let duplicate_port_warnings =
        |container| ports::duplicate_port_warnings(ports::read(container, "containerPort"));
    containers(pod).flat_map(duplicate_port_warnings).collect()
}

impl Sidecar {
    /// The container's arguments, given each inbound's APP.
    fn command_line(&self, apps: &[Address]) -> Vec<String> {
        let mut args = vec!["sidecar".to_owned()];
        for (Inbound { listen, suffix, .. }, app) in self.inbounds.iter().zip(apps) {
            args.push(format!("--inbound={listen}={app}{suffix}"));
        }
        args.extend([
            "--cert=/certs/tls.crt".into(),
            "--key=/certs/tls.key".into(),
        ]);
        args.extend(self.flags());
        args
    }

    /// Sets the fields that follow from the flags.
    fn apply(
        &self,
        container: &mut Value,
        apps: &[Address],
        probes: Vec<String>,
    ) -> Result<(), String> {
        let ports = self.inbounds.iter().enumerate().map(|(index, inbound)| {
            let (name, number) = (Inbound::port_name(index), inbound.listen.port());
            let old = items(&container["ports"])
                .iter()
                .find(|port| port["name"] == name);
            let mut port = old.cloned().unwrap_or_default();
            merge(
                &mut port,
                &json!({"name": name, "containerPort": number, "protocol": "TCP"}),
            );
            port
        });
        let ports: Vec<_> = ports.collect();
        let settings = json!({
            "name": CONTAINER,
            "image": self.image,
            "args": ([self.command_line(apps), probes].concat()),
            "ports": (!ports.is_empty()).then_some(ports),
        });
        merge(container, &settings);
        capture_container::set_group(container, self.capture.is_some());
        let field = json!({"fieldRef": {"fieldPath": "metadata.namespace"}});
        let namespace = json!({"name": NAMESPACE_VARIABLE, "valueFrom": field});
        let is_used = self.flags().iter().any(|flag| flag.contains(OWN_NAMESPACE));
        set_item(container, "env", namespace, is_used)?;
        let mount = json!({"name": POD_VOLUME, "mountPath": POD_MOUNT, "readOnly": true});
        set_item(container, "volumeMounts", mount, self.finds_services())?;
        let mount = json!({"name": CA_VOLUME, "mountPath": CA_MOUNT, "readOnly": true});
        set_item(container, "volumeMounts", mount, self.ca.is_some())?;
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            if let Some(Value::Object(get)) = container.pointer_mut(&format!("/{probe}/httpGet")) {
                get.insert("port".into(), self.admin_port()?.into());
            }
        }
        Ok(())
    }
}

/// The initial container. Users may change these fields, and a later run keeps their changes.
fn container(pod: &Value) -> Value {
    // No user id, so that OpenShift can choose one.
    let mut security = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    let inherited = &pod["spec"]["securityContext"];
    if inherited["runAsUser"] == 0 {
        security["runAsUser"] = USER.into();
    }
    if inherited["seccompProfile"].is_null() {
        security["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    let probe = |path, period, failures| {
        json!({
            "httpGet": {"path": path},
            "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures,
        })
    };
    json!({
        "restartPolicy": "Always",
        "volumeMounts": [{"name": VOLUME, "mountPath": "/certs", "readOnly": true}],
        // The app waits for this probe, so it must not depend on the Secret as /readyz does.
        "startupProbe": probe("/healthz", 1, 60),
        "readinessProbe": probe("/readyz", 2, 3),
        "livenessProbe": probe("/healthz", 10, 6),
        // An autoscaler that goes by utilisation needs requests on every container.
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": security,
    })
}

pub(super) fn is_sidecar(container: &Value) -> bool {
    let mounts = items(&container["volumeMounts"]);
    container["name"] == CONTAINER
        && container["args"][0] == "sidecar"
        && mounts.iter().any(|mount| mount["name"] == VOLUME)
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["initContainers", "containers"].into_iter();
    lists.flat_map(|list| items(&pod["spec"][list]))
}

fn is_app(container: &Value) -> bool {
    container.is_object() && !is_sidecar(container) && !capture_container::is_capture(container)
}

pub(super) fn app_containers(pod: &Value) -> impl Iterator<Item = &Value> {
    containers(pod).filter(|container| is_app(container))
}

pub(super) fn app_containers_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let spec = pod.get_mut("spec").and_then(Value::as_object_mut);
    let lists = (spec.into_iter().flatten())
        .filter(|(key, _)| matches!(key.as_str(), "initContainers" | "containers"));
    let all = lists.filter_map(|(_, list)| list.as_array_mut()).flatten();
    all.filter(|container| is_app(container))
}

/// The ports that other containers declare, each with its container's name.
fn app_ports(pod: &Value) -> impl Iterator<Item = (Quoted<'_>, Port<'_>)> {
    app_containers(pod).flat_map(|container| {
        let ports = ports::read(container, "containerPort");
        ports.map(|port| (Quoted(text(&container["name"])), port))
    })
}

fn check_compatible(pod: &Value, secret: &str) -> Result<(), String> {
    let spec = &pod["spec"];
    let is_foreign = |container: &Value| container["name"] == CONTAINER && !is_sidecar(container);
    // `remove` leaves our volume in place if the app mounts it too.
    let is_other =
        |volume: &Value| volume["name"] == VOLUME && volume["secret"]["secretName"] != secret;
    let has_volume = items(&spec["volumes"]).iter().any(is_other);
    let is_valid = |container: &Value| {
        container.is_object() && (container["ports"].is_null() || container["ports"].is_array())
    };
    Err(if items(&spec["containers"]).is_empty() {
        "the pod's spec.containers must be a list of containers".into()
    } else if !containers(pod).all(is_valid) {
        "each container must be a mapping, and its ports a list".into()
    } else if spec["os"]["name"] == "windows" {
        format!(r#"the sidecar does not run on Windows; annotate the pod {INJECT}: "false""#)
    } else if containers(pod).any(is_foreign) {
        format!("a container is already named {CONTAINER}; rename it")
    } else if has_volume && !has_sidecar(pod) {
        format!("a volume is already named {VOLUME}; rename it")
    } else {
        return Ok(());
    })
}

fn resolve(app: &App, pod: &Value) -> Result<Address, String> {
    let name = match app {
        App::At(address) => return Ok(*address),
        App::Named(name) => name,
    };
    let named = || app_ports(pod).filter(|(_, port)| port.name == name);
    let mut numbers = named().filter_map(|(_, port)| port.number.filter(|_| port.is_tcp()));
    let first = numbers.next();
    let name = Quoted(name);
    match first {
        Some(number) if numbers.all(|other| other == number) => Ok(Address::Port(number)),
        Some(_) => Err(format!(
            "several ports are named {name}; give APP as a number"
        )),
        None if named().next().is_some() => Err(format!("port {name} is not a TCP port")),
        None => Err(format!(
            r#"no container has a port named {name}; give APP as a number, or leave this pod out with the annotation {INJECT}: "false""#
        )),
    }
}

pub(super) fn port_named(pod: &Value, name: &str) -> Option<u16> {
    Some(resolve(&App::Named(name.into()), pod).ok()?.port())
}

/// The LISTEN of the first inbound that leads to this port of the pod.
pub(super) fn listen_port(pod: &Value, sidecar: &Sidecar, port: u16) -> Option<u16> {
    let leads_there = |inbound: &&Inbound| {
        resolve(&inbound.app, pod).is_ok_and(|app| app.is_in_pod() && app.port() == port)
    };
    Some(sidecar.inbounds.iter().find(leads_there)?.listen.port())
}

fn check_ports(pod: &Value, sidecar: &Sidecar, apps: &[Address]) -> Result<(), String> {
    let mut taken = BTreeMap::new();
    for app in apps.iter().filter(|app| app.is_in_pod()) {
        taken.insert(app.port(), "the app".to_owned());
    }
    for (container, port) in app_ports(pod) {
        let mut names = (0..sidecar.inbounds.len()).map(Inbound::port_name);
        if let Some(name) = names.find(|name| name == port.name) {
            return Err(format!(
                "container {container} already has a port named {name}; rename it"
            ));
        }
        if let Some(number) = port.number.filter(|_| port.is_tcp()) {
            taken.insert(number, format!("container {container}"));
        }
    }
    let inbounds = sidecar.inbounds.iter();
    let mut wanted: Vec<_> = inbounds
        .map(|one| (one.listen.port(), "--inbound"))
        .collect();
    wanted.extend(
        sidecar
            .address("--outbound")?
            .map(|to| (to.port(), "--outbound")),
    );
    wanted.push((sidecar.admin_port()?, "--admin"));
    if sidecar.capture.is_some() {
        wanted.extend([OUTBOUND_PORT, INBOUND_PORT].map(|port| (port, "--capture")));
    }
    for (number, flag) in wanted {
        if let Some(owner) = taken.insert(number, format!("its {flag}")) {
            return Err(format!(
                "the sidecar's {flag} needs port {number}/TCP, which {owner} has; choose another"
            ));
        }
    }
    Ok(())
}

/// One command often covers several workloads, and not all of them serve APP.
fn undeclared_ports(pod: &Value, apps: &[Address]) -> Vec<String> {
    let numbers = apps
        .iter()
        .filter(|app| app.is_in_pod())
        .map(|app| app.port());
    let undeclared = numbers.filter(|&number| !app_ports(pod).any(|(_, port)| port.takes(number)));
    let warning = |number| {
        format!(
            "no container declares port {number}/TCP, so the sidecar may have nothing to forward \
             to; check APP, or leave this pod out with the annotation {INJECT}: \"false\""
        )
    };
    undeclared.map(warning).collect()
}

fn unmounted_files(pod: &Value, sidecar: &Sidecar) -> Vec<String> {
    let own = containers(pod).filter(|container| is_sidecar(container));
    let mounts = Vec::from_iter(own.flat_map(|container| items(&container["volumeMounts"])));
    let is_mounted = |file: &str| {
        let file = std::path::Path::new(file);
        (mounts.iter()).any(|mount| file.starts_with(text(&mount["mountPath"])))
    };
    let warning = |flag| {
        let file = *values(&sidecar.args, flag).first()?;
        (!is_mounted(file)).then(|| {
            format!(
                "no volume of the sidecar has {}, so the pod stays unready; use --mutual-tls in \
                 place of {flag}, or mount the file",
                Quoted(file)
            )
        })
    };
    let flags = ["--client-ca", "--outbound-ca"];
    flags.into_iter().filter_map(warning).collect()
}

fn privileged_ports(pod: &Value, sidecar: &Sidecar) -> Vec<String> {
    const SYSCTL: &str = "net.ipv4.ip_unprivileged_port_start";
    let sysctls = items(&pod["spec"]["securityContext"]["sysctls"]);
    let start = sysctls.iter().find(|sysctl| sysctl["name"] == SYSCTL);
    let start = start.and_then(|sysctl| text(&sysctl["value"]).parse().ok());
    let ports = sidecar.inbounds.iter().map(|inbound| inbound.listen.port());
    let warning =
        |port| format!("the sidecar is not root, so port {port} may need the sysctl {SYSCTL}");
    ports
        .filter(|&port| port < start.unwrap_or(1024))
        .map(warning)
        .collect()
}
