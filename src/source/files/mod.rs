//! Objects from manifest files and folders, followed as they change.

mod catalog;
mod error;
mod events;
mod manifest;
pub(crate) mod scalar;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod typed;
mod walk;
mod watch;
mod yaml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::{FileError, FileErrors};

use super::Update;
use crate::api::Node;
use crate::catch_panic::catch_panic;
use crate::model::Name;
use catalog::Catalog;
use error::ParseError;
use manifest::Manifest;
use walk::{FileName, Found, Version};

/// The name for standard input among the paths.
pub const STDIN: &str = "-";

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub file_size: usize,
    pub depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            file_size: 256 << 20,
            depth: 128,
        }
    }
}

pub struct Files {
    limits: Limits,
    roots: Vec<PathBuf>,
    /// Each file as it was when last read, whether or not it parsed.
    known: BTreeMap<FileName, Found>,
    catalog: Catalog,
    /// The roots in which the first reading found no object.
    empty_roots: Vec<PathBuf>,
}

impl Files {
    /// Reads everything once. Objects outside `namespaces`, if there are any, are left out.
    pub fn load(
        roots: Vec<PathBuf>,
        namespaces: Vec<Name>,
        limits: Limits,
    ) -> Result<Self, FileErrors> {
        let mut catalog = Catalog::new(namespaces);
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
            add(name, read_file(&name.path, limits));
        }
        if let Some(root) = roots.iter().position(|path| path == Path::new(STDIN)) {
            let path = Path::new("<stdin>").into();
            let manifest = read(io::stdin().lock(), &path, limits);
            add(&FileName { root, path }, manifest);
        }
        if !errors.is_empty() {
            return Err(FileErrors(errors));
        }
        // A file that two roots share is read under only one of them.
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

    /// What changed since the last call; at first, everything.
    pub fn take_update(&mut self) -> Update {
        let mut updates = self.catalog.take_updates();
        updates.push(Update::Synced);
        Update::Batch(updates)
    }
}

fn read_file(path: &Arc<Path>, limits: Limits) -> Result<Manifest, FileError> {
    read(
        File::open(path).map_err(|error| FileError::io(path, &error))?,
        path,
        limits,
    )
}

fn read(reader: impl Read, path: &Arc<Path>, limits: Limits) -> Result<Manifest, FileError> {
    let bytes = read_at_most(reader, limits.file_size as u64);
    let parsed = match bytes.map_err(|error| FileError::io(path, &error))? {
        Some(bytes) => catch_panic("parsing", path.display(), || {
            manifest::parse(&bytes, path, limits.depth)
        })
        .unwrap_or_else(|| Err(ParseError::new(0, "set off a bug in Gunwale"))),
        None => {
            let cause = format!(
                "is over {} bytes; split it, or raise --max-manifest-size",
                limits.file_size
            );
            Err(ParseError::new(0, cause))
        }
    };
    parsed.map_err(|error| error.in_file(path.clone()))
}

/// A whole file or pipe, however it was saved.
pub fn text_of(file: &Path, max_size: u64) -> Result<String, String> {
    let bytes = File::open(file).and_then(|file| read_at_most(file, max_size));
    match bytes.map_err(|error| error.to_string())? {
        Some(bytes) => text::decode(&bytes)
            .map(String::from)
            .map_err(|error| error.cause),
        None => Err(format!("is over {} MiB", max_size >> 20)),
    }
}

/// The one document in a file of another program's configuration.
pub fn document(bytes: &[u8], file: &Path) -> Result<Node, FileError> {
    let parse = || {
        let text = text::decode(bytes)?;
        let mut documents = yaml::Documents::new(&text, 0, Limits::default().depth);
        let mut found = None;
        let hinted = |error: ParseError| error.with_hint(&text);
        while let Some(next) = documents.next_document().map_err(hinted)? {
            let line = next.line;
            if !next.is_null() && found.replace(next).is_some() {
                return Err(ParseError::new(
                    line,
                    "a second document begins here; keep one",
                ));
            }
        }
        found.ok_or_else(|| ParseError::new(0, "is empty"))
    };
    parse().map_err(|error| error.in_file(file.into()))
}

/// `None` if there is more.
fn read_at_most(reader: impl Read, max_size: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = reader.take(max_size + 1).read_to_end(&mut bytes)?;
    Ok((length as u64 <= max_size).then_some(bytes))
}

fn version_now(path: &Path) -> Option<Version> {
    path.metadata().ok().as_ref().map(Version::of)
}
