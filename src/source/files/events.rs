//! File system notifications. They only hint at where and when to look, because files are also
//! polled.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::{Condvar, Mutex};

const MAX_PATHS: usize = 4096;
/// A writer that keeps its file open is taken to have finished after this long without a write.
const MAX_WRITER_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Events {
    watcher: Option<RecommendedWatcher>,
    folders: BTreeSet<(PathBuf, u64)>,
    shared: Arc<Shared>,
    has_warned: bool,
}

#[derive(Default)]
pub(super) struct Hints {
    pub paths: HashSet<PathBuf>,
    /// Events were lost, so anything may have changed.
    pub is_incomplete: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    hints: Hints,
    /// Files written to and not yet closed, with the time of the last write.
    open: HashMap<PathBuf, Instant>,
}

impl Events {
    pub(super) fn new() -> Self {
        let shared = Arc::<Shared>::default();
        let handler = {
            let shared = shared.clone();
            move |event: notify::Result<Event>| {
                shared.state.lock().record(event.ok());
                shared.arrived.notify_one();
            }
        };
        let config =
            Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        Self {
            watcher: RecommendedWatcher::new(handler, config)
                .inspect_err(warn)
                .ok(),
            folders: BTreeSet::new(),
            shared,
            has_warned: false,
        }
    }

    /// Watches exactly these folders. Returns whether any folder is new, because a new folder may
    /// have changed before it was watched.
    pub(super) fn watch(&mut self, folders: BTreeSet<(PathBuf, u64)>) -> bool {
        let Some(watcher) = &mut self.watcher else {
            return false;
        };
        for (gone, _) in self.folders.difference(&folders) {
            // Fails if the folder was deleted, which ends its watch anyway.
            watcher.unwatch(gone).ok();
        }
        let mut any_new = false;
        for (new, _) in folders.difference(&self.folders) {
            any_new = true;
            if let Err(error) = watcher.watch(new, RecursiveMode::NonRecursive)
                && new.exists()
                && !std::mem::replace(&mut self.has_warned, true)
            {
                warn(&error);
            }
        }
        self.folders = folders;
        any_new
    }

    /// Whether `path` was a watched folder. If so, the next [`Self::watch`] watches it afresh,
    /// since a folder made in its place can have the same inode.
    pub(super) fn forget(&mut self, path: &Path) -> bool {
        let range = (path.to_owned(), 0)..=(path.to_owned(), u64::MAX);
        let was_watched = self.folders.extract_if(range, |_| true).count() > 0;
        if was_watched && let Some(watcher) = &mut self.watcher {
            watcher.unwatch(path).ok();
        }
        was_watched
    }

    pub(super) fn wait(&self, deadline: Instant) -> Hints {
        let is_quiet =
            |state: &mut State| state.hints.paths.is_empty() && !state.hints.is_incomplete;
        let (mut state, arrived) = (self.shared.state.lock(), &self.shared.arrived);
        arrived.wait_while_until(&mut state, is_quiet, deadline);
        state
            .open
            .retain(|_, written| written.elapsed() < MAX_WRITER_PAUSE);
        std::mem::take(&mut state.hints)
    }

    pub(super) fn is_being_written(&self, real_path: &Path) -> bool {
        self.shared.state.lock().open.contains_key(real_path)
    }
}

impl State {
    fn record(&mut self, event: Option<Event>) {
        let Some(event) = event.filter(|event| !event.need_rescan()) else {
            self.hints.is_incomplete = true;
            self.open.clear();
            return;
        };
        for path in event.paths {
            match event.kind {
                // Only Linux tells when a writer closes its file.
                EventKind::Modify(ModifyKind::Data(_))
                    if cfg!(target_os = "linux") && self.open.len() < MAX_PATHS =>
                {
                    self.open.insert(path.clone(), Instant::now());
                }
                EventKind::Access(AccessKind::Close(AccessMode::Write))
                | EventKind::Modify(ModifyKind::Name(_))
                | EventKind::Remove(_) => drop(self.open.remove(&path)),
                _ => {}
            }
            match self.hints.paths.len() < MAX_PATHS {
                true => drop(self.hints.paths.insert(path)),
                false => self.hints.is_incomplete = true,
            }
        }
    }
}

fn warn(error: &notify::Error) {
    tracing::warn!(error = ?error.to_string(), "cannot watch for changes, so changes will take a few seconds to apply");
}
