//! Follows the files on a thread of its own, and passes on only finished saves.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::events::{Events, Hints};
use super::{Files, version_now};
use crate::manifest::walk::{self, ContentId, FileName, ListedFile};
use crate::manifest::{Definition, FileError, read_file};
use crate::source::Update;
use crate::telemetry::{ControlState, Source};

/// A file is read once it has stayed the same for this long.
const DEBOUNCE: Duration = Duration::from_millis(30);
/// A change that deletes objects waits this long, in case the objects are being moved to another
/// file.
const DELETION_GRACE: Duration = Duration::from_secs(1);
/// Further deletions extend that wait, up to this limit.
const MAX_DELETION_DELAY: Duration = Duration::from_secs(5);
/// Polling covers file systems that send no events, such as network file systems.
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Polling takes at most one part in this many of the time.
const POLL_IDLE_FACTOR: u32 = 100;

impl Files {
    /// Sends each later change, until the receiver is dropped.
    pub fn watch(
        self,
        updates: mpsc::Sender<Update>,
        state: Arc<ControlState>,
    ) -> std::io::Result<()> {
        if self.roots.is_empty() {
            return Ok(());
        }
        let watch = Watch {
            files: self,
            events: Events::new(),
            by_real_path: HashMap::new(),
            broken: BTreeMap::new(),
            unlisted: BTreeMap::new(),
            next_poll: Instant::now(),
            pending: None,
            removed: HashMap::new(),
        };
        let thread = std::thread::Builder::new().name("files".into());
        thread.spawn(move || watch.run(&updates, &state)).map(drop)
    }
}

struct Watch {
    files: Files,
    events: Events,
    by_real_path: HashMap<Arc<Path>, FileName>,
    /// The files that do not parse, each with the error that was last logged.
    broken: BTreeMap<FileName, String>,
    /// The paths that could not be listed, each with its error.
    unlisted: BTreeMap<PathBuf, String>,
    next_poll: Instant,
    pending: Option<PendingDeletion>,
    /// The content of removed files, kept until the removal is sent. This lets a broken file keep
    /// its last good content through a rename, even if the two names are seen in different scans.
    removed: HashMap<ContentId, Vec<Definition>>,
}

struct PendingDeletion {
    deletions: usize,
    due: Instant,
    limit: Instant,
}

/// Files that differ from what was last read. `None`: gone.
type Differences = Vec<(FileName, Option<ListedFile>)>;

impl Watch {
    fn run(mut self, updates: &mpsc::Sender<Update>, state: &ControlState) {
        let last_sync = state.staleness.track();
        let errors = state.source_errors.track();
        while !updates.is_closed() {
            let due = self.pending.as_ref().map(|pending| pending.due);
            let deadline = due.map_or(self.next_poll, |due| due.min(self.next_poll));
            let hints = self.events.wait(deadline);
            let woken = Instant::now();
            let differences = match self.scan_hints(hints) {
                Some(differences) if woken < deadline => differences,
                _ => self.full_scan(),
            };
            // The pause also stops a busy file nearby, such as a log, from causing a tight loop.
            std::thread::sleep(DEBOUNCE);
            let has_read = self.reload(differences);
            let stale = self.broken.len() + self.unlisted.len();
            state.stale_files.store(stale as u64, Relaxed);
            errors.set(self.errors());
            if stale == 0 {
                last_sync.update();
            }
            if (has_read || self.pending.is_some()) && !self.must_wait(woken) {
                self.pending = None;
                self.removed.clear();
                if updates.blocking_send(self.files.take_update()).is_err() {
                    return;
                }
            }
        }
    }

    fn errors(&self) -> impl Iterator<Item = (Source, String)> {
        let broken = self.broken.iter().map(|(name, error)| (&*name.path, error));
        let unlisted = self.unlisted.iter().map(|(path, error)| (&**path, error));
        (broken.chain(unlisted))
            .map(|(path, error)| (Source::Manifest(path.display().to_string()), error.clone()))
    }

    /// Whether what has been read must wait, because it deletes objects that may yet come back.
    fn must_wait(&mut self, looked: Instant) -> bool {
        let (deletions, now) = (self.files.catalog.deletions(), Instant::now());
        if deletions == 0 {
            return false;
        }
        let pending = self.pending.get_or_insert(PendingDeletion {
            deletions: 0,
            due: now,
            limit: now + MAX_DELETION_DELAY,
        });
        if deletions > std::mem::replace(&mut pending.deletions, deletions) {
            pending.due = pending.limit.min(now + DELETION_GRACE);
        }
        looked < pending.due
    }

    /// `None` unless the hints describe only new content in known files.
    fn scan_hints(&mut self, hints: Hints) -> Option<Differences> {
        let mut differences = Vec::new();
        let mut is_enough = !hints.is_incomplete;
        for path in hints.paths {
            let is_plain_file = path
                .symlink_metadata()
                .ok()
                .map(|metadata| metadata.is_file());
            match (self.by_real_path.get(path.as_path()), is_plain_file) {
                (Some(name), Some(true)) if let Some(version) = version_now(&name.path) => {
                    let real_path = path.into();
                    differences.push((name.clone(), Some(ListedFile { real_path, version })));
                }
                (Some(_), _) => is_enough = false,
                (None, _) => {
                    let is_root = |root: &PathBuf| root.file_name() == path.file_name();
                    is_enough &= !(self.events.forget(&path)
                        || is_plain_file == Some(false)
                        || walk::is_manifest_name(&path)
                        || self.files.roots.iter().any(is_root));
                }
            }
        }
        differences.retain(|(name, found)| !self.is_current(name, found.as_ref()));
        is_enough.then_some(differences)
    }

    fn full_scan(&mut self) -> Differences {
        let start = Instant::now();
        let listing = walk::walk(&self.files.roots);
        let interval = MIN_POLL_INTERVAL.max(start.elapsed() * POLL_IDLE_FACTOR);
        self.next_poll = match self.events.watch(listing.folders) {
            true => start,
            false => start + interval,
        };

        let mut kept = Vec::new();
        let logged = std::mem::take(&mut self.unlisted);
        for (path, error) in listing.errors {
            let message = FileError::io(&path, &error).to_string();
            if !logged.contains_key(&path) {
                tracing::warn!("{message}");
            }
            kept.extend((!walk::is_dangling(&error)).then(|| path.clone()));
            self.unlisted.insert(path, message);
        }
        let is_gone = |name: &&FileName| {
            !listing.files.contains_key(name)
                && !kept.iter().any(|path| name.path.starts_with(path))
        };
        let gone = self.files.known.keys().filter(is_gone);
        let mut differences: Differences = gone.map(|name| (name.clone(), None)).collect();
        self.by_real_path.clear();
        for (name, found) in listing.files {
            self.by_real_path
                .insert(found.real_path.clone(), name.clone());
            if !self.is_current(&name, Some(&found)) {
                differences.push((name, Some(found)));
            }
        }
        differences
    }

    /// Handles removed files first. Returns whether anything was read or dropped.
    fn reload(&mut self, differences: Differences) -> bool {
        let mut has_read = false;
        for (name, found) in differences {
            let Some(found) = found else {
                let definitions = self.files.catalog.remove(&name);
                if let Some(old) = self.files.known.remove(&name) {
                    self.removed.insert(old.version.content, definitions);
                }
                self.broken.remove(&name);
                has_read = true;
                continue;
            };
            // A file that is skipped now is checked again at its next event, or at the next poll.
            let is_settled = || {
                !self.events.is_being_written(&found.real_path)
                    && version_now(&name.path) == Some(found.version)
            };
            let namespace = self.files.default_namespace.as_ref();
            let read = is_settled().then(|| read_file(&name.path, self.files.limits, namespace));
            match read.filter(|_| is_settled()) {
                None => continue,
                Some(Ok(manifest)) => {
                    tracing::debug!(file = ?name.path, "read");
                    self.files.catalog.set(&name, manifest.definitions);
                    self.broken.remove(&name);
                }
                Some(Err(error)) => {
                    if let Some(definitions) = self.removed.remove(&found.version.content) {
                        self.files.catalog.set(&name, definitions);
                    }
                    let error = error.to_string();
                    if self.broken.insert(name.clone(), error.clone()).as_ref() != Some(&error) {
                        tracing::error!("{error}; keeping its last good content");
                    }
                }
            }
            self.files.known.insert(name, found);
            has_read = true;
        }
        has_read
    }

    fn is_current(&self, name: &FileName, found: Option<&ListedFile>) -> bool {
        self.files.known.get(name).map(|known| known.version) == found.map(|found| found.version)
    }
}
