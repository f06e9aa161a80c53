//! Reads the two configurations that `diff` compares.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::snapshot::stand_ins::{Sections, assumed_gateway};
use super::{ASSUMED, Error, Input, LoadedObjects, Options, Snapshot};
use crate::api::gateway::Spec;
use crate::api::{Kind, Object, ObjectKey};
use crate::manifest::FileErrors;
use crate::model::Name;
use crate::source::files::Files;

const MAX_SKIPPED: usize = 10;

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
            let [before, after] = Self::with_applied(loaded, &applied, options).await?;
            let mut notes = after.notices.clone();
            notes.extend(
                before
                    .notices
                    .iter()
                    .filter(|one| !after.notices.contains(one))
                    .cloned(),
            );
            notes.extend(after.skipped_files());
            return Ok(([before, after], notes));
        };
        let (before, after) = std::thread::scope(|scope| {
            let before = scope.spawn(|| options.load_files(before.clone()));
            let after = options.load_files(after);
            (before.join().expect("the reader catches its panics"), after)
        });
        let files = [before?, after?];
        let mut notes = empty_paths(&files)?;
        let mut sides = files.map(|files| LoadedObjects::of_files(files, options));
        let class = gateway_class(&sides, options);
        for (key, sections) in missing_gateways(&sides) {
            notes.push(format!(
                "{key} was not supplied. It is assumed to take every route, and to have no policy of its own."
            ));
            let gateway = assumed_gateway(&key, &sections, &class);
            (sides.iter_mut()).for_each(|side| side.insert(gateway.clone()));
        }
        let [before, after] = sides;
        let (before, after) = (Self::of(before, options), Self::of(after, options));
        let [before, after] = [before.await?, after.await?];
        notes.extend(after.skipped_files());
        Ok(([before, after], notes))
    }

    /// A change to these objects would look like no change.
    fn skipped_files(&self) -> impl Iterator<Item = String> {
        let skipped = self
            .skipped()
            .filter(|one| one.object.meta().location.is_some());
        (skipped.take(MAX_SKIPPED))
            .map(|one| format!("{} was skipped: {}.", one.object.key(), one.cause))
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

/// A policy on a class then covers the assumed Gateways.
fn gateway_class(sides: &[LoadedObjects; 2], options: &Options) -> Name {
    let policies = sides.iter().flat_map(LoadedObjects::objects);
    let of_policies = policies.filter_map(|object| match object {
        Object::RoutePolicy(policy) => {
            let mut targets = policy.spec.target_refs.iter();
            Some(&targets.find(|one| one.kind == Kind::GatewayClass)?.name)
        }
        _ => None,
    });
    let given = options.routing.gateways.iter().flat_map(|all| &all.classes);
    (given.chain(of_policies).next().cloned()).unwrap_or_else(|| ASSUMED.into())
}
