//! Reads the two configurations that `diff` compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::json;

use super::{Error, Input, LoadedObjects, Options, Snapshot};
use crate::api::gateway::Spec;
use crate::api::{Kind, Object, ObjectKey};
use crate::manifest::FileErrors;
use crate::model::Name;
use crate::source::files::Files;

/// The sections and ports that routes ask of a Gateway.
type Sections = BTreeSet<(Option<Name>, Option<u16>)>;

impl Snapshot {
    /// `options` gives the input before the change. If that is a cluster, `after` is applied to its
    /// objects. Also returns notes on what was assumed.
    pub async fn before_and_after(
        options: &Options,
        after: Vec<PathBuf>,
    ) -> Result<([Self; 2], Vec<String>), Error> {
        let Input::Files(before) = &options.input else {
            let applied = options.load_files(after)?;
            applied.require_objects()?;
            let loaded = LoadedObjects::take(options).await?;
            let snapshots = Self::with_applied(loaded, &applied, options).await?;
            return Ok((snapshots, Vec::new()));
        };
        let (before, after) = std::thread::scope(|scope| {
            let before = scope.spawn(|| options.load_files(before.clone()));
            let after = options.load_files(after);
            (before.join().expect("the reader catches its panics"), after)
        });
        let files = [before?, after?];
        let mut notes = empty_paths(&files)?;
        let mut sides = files.map(|files| LoadedObjects::of_files(files, options));
        for (key, sections) in missing_gateways(&sides) {
            notes.push(format!(
                "{key} was not supplied. It is assumed to take every route, and to have no policy."
            ));
            let gateway = assumed_gateway(&key, &sections);
            (sides.iter_mut()).for_each(|side| side.insert(gateway.clone()));
        }
        let [before, after] = sides;
        let (before, after) = (Self::of(before, options), Self::of(after, options));
        Ok(([before.await?, after.await?], notes))
    }
}

/// A change may add the first object or delete the last. But with none on either side, the
/// command that wrote the files has probably failed.
fn empty_paths(files: &[Files; 2]) -> Result<Vec<String>, FileErrors> {
    if files.iter().all(|side| side.digests().next().is_none()) {
        files.iter().try_for_each(Files::require_objects)?;
    }
    let paths = files.iter().flat_map(Files::empty_roots);
    Ok(Vec::from_iter(paths.map(|path| {
        format!("{path:?} has no Kubernetes objects.")
    })))
}

/// A team's files seldom include the platform's Gateway, without which its routes have no rules.
fn missing_gateways(sides: &[LoadedObjects; 2]) -> BTreeMap<ObjectKey, Sections> {
    let mut missing = BTreeMap::<_, Sections>::new();
    for object in sides.iter().flat_map(LoadedObjects::objects) {
        let own = object.key();
        if let Object::Gateway(resource) = object
            && let (Spec::Route(route), Kind::HttpRoute | Kind::GrpcRoute) =
                (&resource.spec, own.kind)
        {
            for parent in (route.parents.iter()).filter(|one| one.kind == Ok(Kind::Gateway)) {
                let namespace = parent.namespace.as_ref().unwrap_or(&own.namespace);
                let key = ObjectKey::new(Kind::Gateway, namespace.clone(), parent.name.clone());
                if !sides.iter().any(|side| side.may_contain(&key)) {
                    (missing.entry(key).or_default()).insert((parent.section.clone(), parent.port));
                }
            }
        }
    }
    missing
}

/// Each section gets a port of its own, because the listeners' hostnames are not known.
fn assumed_gateway(key: &ObjectKey, sections: &Sections) -> Object {
    let mut ports = BTreeSet::from_iter(sections.iter().filter_map(|(_, port)| *port));
    let is_needed = |one: &&(Option<Name>, _)| **one != (None, None) || sections.len() == 1;
    let listeners = sections.iter().filter(is_needed).map(|(section, port)| {
        let name = section.as_deref().unwrap_or_default();
        let has_tls = *port == Some(443) || name.contains("https") || name.contains("secure");
        let mut free = [if has_tls { 443 } else { 80 }].into_iter().chain(8001..);
        let port = port.or_else(|| free.find(|&port| ports.insert(port)));
        json!({
            "name": section.clone().unwrap_or(format!("port-{}", port.unwrap_or(0)).into()),
            "port": port,
            "protocol": if has_tls { "HTTPS" } else { "HTTP" },
            "tls": has_tls.then(|| json!({"certificateRefs": [{"name": "assumed"}]})),
            "allowedRoutes": {"namespaces": {"from": "All"}},
        })
    });
    let gateway = json!({
        "metadata": {"namespace": key.namespace, "name": key.name},
        "spec": {"gatewayClassName": "assumed", "listeners": Vec::from_iter(listeners)},
    });
    let node = serde_json::from_value(gateway).expect("any JSON is a node");
    Object::from_cluster(Kind::Gateway, &node)
}
