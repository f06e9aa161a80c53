//! Finds the manifest files under the given paths, without reading them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_FOLDER_DEPTH: usize = 64;

/// A file as the user knows it. Ordered by `--from`, then by path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileName {
    pub root: usize,
    pub path: Arc<Path>,
}

pub(crate) type ContentId = (u64, u64, u64, i64, i64);

/// Changes whenever a file's content may have changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Version {
    /// What stays the same when the file is renamed: device, inode, size and time of writing.
    pub content: ContentId,
    changed: (i64, i64),
}

#[derive(Clone)]
pub(crate) struct ListedFile {
    /// With links resolved, as change events name it.
    pub real_path: Arc<Path>,
    pub version: Version,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub files: BTreeMap<FileName, ListedFile>,
    /// The real folders in which a change may matter, with their inodes.
    pub folders: BTreeSet<(PathBuf, u64)>,
    pub errors: Vec<(PathBuf, io::Error)>,
    /// The devices and inodes already visited, so that links cannot cause anything to be read
    /// twice.
    seen: HashSet<(u64, u64)>,
}

pub(crate) fn walk(roots: &[PathBuf]) -> Listing {
    let mut listing = Listing::default();
    for (root, path) in roots.iter().enumerate() {
        // The path itself may be replaced, and only a watch on its parent sees that.
        if let Ok(absolute) = std::path::absolute(path) {
            let parent = absolute
                .ancestors()
                .skip(1)
                .find_map(|up| up.canonicalize().ok());
            listing.watch(parent.as_deref());
        }
        if let Err(error) = listing.visit(root, path, None, 0) {
            listing.errors.push((path.clone(), error));
        }
    }
    listing
}

/// Skipping hidden names covers the kubelet's `..data` and most editors' temporary files. Other
/// editors use another extension.
pub(crate) fn is_manifest_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    let is_known = ["yaml", "yml", "json"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known));
    is_known && !is_hidden(path)
}

fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    matches!(name.first(), Some(b'.' | b'#'))
}

impl Listing {
    /// `real_path` is given where it is known without asking the system.
    fn visit(
        &mut self,
        root: usize,
        path: &Path,
        real_path: Option<PathBuf>,
        depth: usize,
    ) -> io::Result<()> {
        let metadata = fs::metadata(path)?;
        // A path that the user gave directly is read whatever its name, even if it is a pipe.
        let is_wanted =
            depth == 0 || metadata.is_dir() || (metadata.is_file() && is_manifest_name(path));
        if !is_wanted || !self.seen.insert((metadata.dev(), metadata.ino())) {
            return Ok(());
        }
        let real_path = real_path.unwrap_or_else(|| {
            let resolved = path.canonicalize().ok();
            self.watch(resolved.as_deref().and_then(Path::parent));
            resolved.unwrap_or_else(|| path.to_owned())
        });
        if metadata.is_dir() {
            self.folders.insert((real_path.clone(), metadata.ino()));
            return self.visit_folder(root, path, &real_path, depth);
        }
        let found = ListedFile {
            real_path: real_path.into(),
            version: Version::of(&metadata),
        };
        let path = path.into();
        self.files.insert(FileName { root, path }, found);
        Ok(())
    }

    fn visit_folder(
        &mut self,
        root: usize,
        path: &Path,
        real_path: &Path,
        depth: usize,
    ) -> io::Result<()> {
        if depth >= MAX_FOLDER_DEPTH {
            return Err(io::Error::other(format!(
                "more than {MAX_FOLDER_DEPTH} folders deep"
            )));
        }
        let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            if is_hidden(&path) {
                continue;
            }
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            let real_path = (!is_link).then(|| real_path.join(entry.file_name()));
            match self.visit(root, &path, real_path, depth + 1) {
                Err(error) if !is_dangling(&error) => self.errors.push((path, error)),
                _ => {}
            }
        }
        Ok(())
    }

    fn watch(&mut self, folder: Option<&Path>) {
        let found =
            folder.and_then(|folder| Some((folder.to_owned(), folder.metadata().ok()?.ino())));
        self.folders.extend(found);
    }
}

/// The entry was just removed, or is a dangling or circular link.
pub(crate) fn is_dangling(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    ) || error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error())
}

impl Version {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        // A pipe can be read only once, so it never counts as changed.
        if !metadata.is_file() {
            return Self::default();
        }
        let m = metadata;
        Self {
            content: (m.dev(), m.ino(), m.size(), m.mtime(), m.mtime_nsec()),
            changed: (m.ctime(), m.ctime_nsec()),
        }
    }
}
