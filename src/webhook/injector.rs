//! Which new pods get the sidecar, and the patch that gives it to them.

use serde_json::Value;
use tracing::{info, warn};

use super::patch;
use super::review::{Admitted, Request};
use crate::catch_panic::catch_panic;
use crate::inject::capture::{Exclusions, parse_network};
use crate::inject::{self, Sidecar, pod};
use crate::source::cluster::parse_name;

const INBOUND: &str = "gunwale.dev/inbound";
const OUTBOUND: &str = "gunwale.dev/outbound";
const NO_PROXY: &str = "gunwale.dev/no-proxy";
const CAPTURE: &str = "gunwale.dev/capture";
const INBOUND_PORTS: &str = "gunwale.dev/exclude-inbound-ports";
const OUTBOUND_PORTS: &str = "gunwale.dev/exclude-outbound-ports";
const OUTBOUND_CIDRS: &str = "gunwale.dev/exclude-outbound-cidrs";
const PERMISSIVE: &str = "gunwale.dev/permissive";
const MUTUAL_TLS: &str = "gunwale.dev/mutual-tls";
const CA: &str = "gunwale.dev/ca-config-map";
const ARGS: &str = "gunwale.dev/sidecar-args";
const SECRET: &str = "gunwale.dev/sidecar-secret";

const MAX_INBOUNDS: usize = 64;
const MAX_ARGS: usize = 1024;

pub(crate) struct Injector {
    pub(crate) image: String,
    pub(crate) check_args: fn(&[String]) -> Result<(), String>,
}

impl Injector {
    pub(super) fn admit(&self, request: &Request) -> Result<Admitted, String> {
        let is_new_pod = request.operation == "CREATE"
            && (&*request.kind.group, &*request.kind.kind) == ("", "Pod")
            && request.sub_resource.as_deref().is_none_or(str::is_empty);
        // A pod is sent to us again if a later webhook changes it.
        if !is_new_pod || pod::has_sidecar(&request.object) {
            return Ok(Admitted::default());
        }
        let (namespace, workload) = (request.namespace.as_deref(), workload(&request.object));
        let decision = catch_panic("injecting", workload, || {
            self.inject(&request.object, workload)
        })
        .unwrap_or_else(|| Err(format!("the pod {}", inject::BUG)));
        match &decision {
            Ok(admitted) if admitted.patch.is_empty() => {}
            Ok(_) => info!(namespace, workload, "injected a pod"),
            Err(reason) => warn!(namespace, workload, reason, "refused a pod"),
        }
        decision
    }

    fn inject(&self, original: &Value, workload: &str) -> Result<Admitted, String> {
        let annotation = |name| original["metadata"]["annotations"][name].as_str();
        let about = |name| move |cause| format!("annotation {name}: {cause}");
        let is_marked = [INBOUND, OUTBOUND, CAPTURE, MUTUAL_TLS]
            .into_iter()
            .any(|name| annotation(name).is_some());
        let is_wanted = pod::is_wanted(original)?;
        if !is_wanted.unwrap_or(is_marked) {
            return Ok(Admitted::default());
        }
        let is_on = |name| Ok::<_, String>(pod::switch(original, name)? == Some(true));
        let inbounds = annotation(INBOUND).map(parse_inbounds).transpose();
        let ca = annotation(CA).map(str::parse).transpose();
        let exclusions = Exclusions {
            inbound_ports: parse_list(original, INBOUND_PORTS, str::parse)?,
            outbound_ports: parse_list(original, OUTBOUND_PORTS, str::parse)?,
            outbound_networks: parse_list(original, OUTBOUND_CIDRS, parse_network)?,
        };
        let sidecar = Sidecar {
            image: self.image.clone(),
            inbounds: inbounds.map_err(about(INBOUND))?.unwrap_or_default(),
            is_http_proxy: is_on(OUTBOUND)?,
            no_proxy: Vec::from_iter(entries(annotation(NO_PROXY)).map(String::from)),
            capture: is_on(CAPTURE)?.then_some(exclusions),
            is_permissive: is_on(PERMISSIVE)?,
            uses_mutual_tls: is_on(MUTUAL_TLS)?,
            ca: ca.map_err(about(CA))?,
            args: parse_args(annotation(ARGS).unwrap_or_default()).map_err(about(ARGS))?,
        };
        if let Some(flag) = sidecar.misplaced_flag() {
            return Err(about(ARGS)(format!(
                "{flag} is set by injection; use {CAPTURE}"
            )));
        }
        (self.check_args)(&sidecar.expanded_flags()).map_err(about(ARGS))?;
        if sidecar.inbounds.is_empty() && !sidecar.makes_calls() {
            // A pod that asks for mutual TLS must not start without it.
            return match is_wanted.is_some() || sidecar.uses_mutual_tls {
                true => Err(format!("annotation {INBOUND} is missing; write LISTEN=APP")),
                false => Ok(Admitted::default()),
            };
        }
        if sidecar.ca.is_some() && !sidecar.uses_mutual_tls {
            return Err(format!(r#"annotation {CA} needs {MUTUAL_TLS}: "true""#));
        }
        let secret = match annotation(SECRET) {
            Some(name) => parse_name(name.trim()).map_err(about(SECRET))?,
            None => parse_name(&inject::secret(workload))
                .map_err(|_| format!("name the sidecar's Secret in the annotation {SECRET}"))?,
        };
        let mut injected = original.clone();
        let warnings = pod::inject(&mut injected, &sidecar, &secret)?;
        Ok(Admitted {
            patch: patch::between(original, &injected),
            warnings,
        })
    }
}

/// Takes space-separated words, or a JSON list for arguments that contain spaces.
fn parse_args(text: &str) -> Result<Vec<String>, String> {
    let args: Vec<String> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text).map_err(|_| "expected a JSON list of strings")?,
        false => text.split_whitespace().map(String::from).collect(),
    };
    match args.len() {
        0..=MAX_ARGS => Ok(args),
        _ => Err(format!("expected at most {MAX_ARGS} arguments")),
    }
}

fn entries(list: Option<&str>) -> impl Iterator<Item = &str> {
    let all = list.unwrap_or_default().split([',', '\n']).map(str::trim);
    all.filter(|entry| !entry.is_empty())
}

fn parse_list<T>(
    pod: &Value,
    name: &str,
    parse: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<Vec<T>, String> {
    let items = entries(pod["metadata"]["annotations"][name].as_str()).map(parse);
    (items.collect::<Result<_, _>>()).map_err(|cause| format!("annotation {name}: {cause}"))
}

fn parse_inbounds(text: &str) -> Result<Vec<inject::Inbound>, String> {
    let inbounds: Vec<_> = entries(Some(text))
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    match inbounds.len() {
        1..=MAX_INBOUNDS => Ok(inbounds),
        _ => Err(format!(
            "expected 1 to {MAX_INBOUNDS} of LISTEN=APP, joined by commas"
        )),
    }
}

/// The name that `gunwale inject` would have seen, from the names that controllers give.
fn workload(pod: &Value) -> &str {
    let metadata = &pod["metadata"];
    let Some(owner) = pod::owner(pod) else {
        let prefix = metadata["generateName"]
            .as_str()
            .filter(|name| !name.is_empty());
        let prefix = prefix.map(|prefix| prefix.trim_end_matches(['-', '.']));
        return prefix.or(metadata["name"].as_str()).unwrap_or_default();
    };
    let name = owner["name"].as_str().unwrap_or_default();
    let (stem, suffix) = name.rsplit_once('-').unwrap_or((name, ""));
    let is_derived = match owner["kind"].as_str() {
        Some("ReplicaSet") => metadata["labels"]["pod-template-hash"] == suffix,
        // A CronJob's Jobs end in the minute of Unix time for which they were due.
        Some("Job") => suffix.len() == 8 && matches!(suffix.parse(), Ok(28_000_000..50_000_000)),
        Some("ReplicationController") => {
            metadata["annotations"]["openshift.io/deployment-config.name"] == stem
        }
        _ => false,
    };
    if is_derived { stem } else { name }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catch_panic::fault_injection;

    #[test]
    fn a_panic_refuses_only_the_pod_that_caused_it() {
        let injector = Injector {
            image: inject::DEFAULT_IMAGE.into(),
            check_args: |_| Ok(()),
        };
        let admit = |name| {
            let pod = json!({"metadata": {"name": name}});
            let kind = json!({"group": "", "kind": "Pod"});
            let request = json!({"uid": "1", "operation": "CREATE", "kind": kind, "object": pod});
            injector.admit(&serde_json::from_value(request).unwrap())
        };
        fault_injection::arm("injecting", "bad");
        assert!(admit("bad").is_err_and(|cause| cause.contains(inject::BUG)));
        assert!(admit("good").is_ok());
    }
}
