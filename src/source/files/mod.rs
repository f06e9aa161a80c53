//! Objects from manifest files and folders, followed as they change.

mod catalog;
mod events;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::Update;
use crate::api::{Object, ObjectKey};
use crate::manifest::walk::{self, FileName, ListedFile, Version};
use crate::manifest::{
    FileError, FileErrors, Limits, Manifest, ParseError, STDIN, read, read_file, read_in,
};
use crate::model::Name;
use catalog::Catalog;

pub struct Files {
    limits: Limits,
    /// The namespace of the objects that name none.
    default_namespace: Option<Name>,
    roots: Vec<PathBuf>,
    /// Each file as it was when last read, whether or not it parsed.
    known: BTreeMap<FileName, ListedFile>,
    catalog: Catalog,
    /// The roots in which the first reading found no object.
    empty_roots: Vec<PathBuf>,
}

impl Files {
    /// Reads everything once. Objects outside `namespaces`, if there are any, are left out,
    /// except for the policies of `own_namespace`.
    pub fn load(
        roots: Vec<PathBuf>,
        namespaces: Vec<Name>,
        own_namespace: Option<Name>,
        default_namespace: Option<Name>,
        limits: Limits,
    ) -> Result<Self, FileErrors> {
        let mut catalog = Catalog::new(namespaces);
        catalog.own_namespace = own_namespace;
        let mut errors = Vec::new();
        let mut listing = walk::walk(&roots);
        for (path, error) in listing.errors.drain(..) {
            if path != Path::new(STDIN) {
                errors.push(FileError::io(&path, &error));
            }
        }
        let mut has_objects = vec![false; roots.len()];
        let mut add = |name: &FileName, read: Result<Manifest, _>| match read {
            Ok(manifest) => {
                has_objects[name.root] |= manifest.has_objects;
                catalog.set(name, manifest.definitions);
            }
            Err(error) => errors.push(error),
        };
        for name in listing.files.keys() {
            add(
                name,
                read_file(&name.path, limits, default_namespace.as_ref()),
            );
        }
        if let Some(root) = roots.iter().position(|path| path == Path::new(STDIN)) {
            let path = Path::new("<stdin>").into();
            let manifest = read_in(
                io::stdin().lock(),
                &path,
                limits,
                default_namespace.as_ref(),
            );
            add(&FileName { root, path }, manifest);
        }
        if !errors.is_empty() {
            return Err(FileErrors(errors));
        }
        // A file that is under two roots is read under only one root.
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let is_empty = |root: &&PathBuf| {
            let mut others = roots.iter().zip(&has_objects).filter(|(_, has)| **has);
            !others.any(|(other, _)| {
                real(other).starts_with(real(root)) || real(root).starts_with(real(other))
            })
        };
        Ok(Self {
            empty_roots: roots.iter().filter(is_empty).cloned().collect(),
            limits,
            default_namespace,
            roots,
            known: listing.files,
            catalog,
        })
    }

    /// Manifests held in memory, which are reported as the file `name`.
    pub fn from_text(name: &str, text: &str) -> Result<Self, FileErrors> {
        let path = Path::new(name).into();
        let limits = Limits::default();
        let manifest =
            read(text.as_bytes(), &path, limits).map_err(|error| FileErrors(vec![error]))?;
        let mut catalog = Catalog::default();
        catalog.set(&FileName { root: 0, path }, manifest.definitions);
        Ok(Self {
            limits,
            default_namespace: None,
            roots: Vec::new(),
            empty_roots: Vec::new(),
            known: BTreeMap::new(),
            catalog,
        })
    }

    /// Fails if one of the paths held no Kubernetes object, as when the command before a pipe failed.
    pub fn require_objects(&self) -> Result<(), FileErrors> {
        let error = |root: &PathBuf| {
            let (file, fix) = match root == Path::new(STDIN) {
                true => (
                    Path::new("<stdin>"),
                    "see whether the command before the pipe failed",
                ),
                false => (&**root, "check the path, and the command that wrote it"),
            };
            let cause = format!("has no Kubernetes objects, so nothing was checked; {fix}");
            ParseError::new(0, cause).in_file(file.into())
        };
        match self.empty_roots.is_empty() {
            true => Ok(()),
            false => Err(FileErrors(self.empty_roots.iter().map(error).collect())),
        }
    }

    pub fn empty_roots(&self) -> &[PathBuf] {
        &self.empty_roots
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let keys = BTreeSet::from_iter(self.digests().map(|(key, _)| key));
        keys.into_iter().filter_map(|key| self.catalog.object(&key))
    }

    /// If an object has several definitions, the one that counts comes last.
    pub fn digests(&self) -> impl Iterator<Item = (ObjectKey, u64)> {
        self.catalog.digests()
    }

    /// What changed since the last call; at first, everything.
    pub fn take_update(&mut self) -> Update {
        let mut updates = self.catalog.take_updates();
        updates.push(Update::Synced);
        Update::Batch(updates)
    }
}

fn version_now(path: &Path) -> Option<Version> {
    path.metadata().ok().as_ref().map(Version::of)
}
