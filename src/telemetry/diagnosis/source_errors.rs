//! The sources of configuration that cannot be read now.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceError {
    pub source: Source,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    ApiServer,
    /// A file or a folder of manifests, by its path.
    Manifest(String),
    /// A bootstrap, a key pair or another file that a flag or a bootstrap names.
    Mount,
}

#[derive(Debug, Default)]
pub struct SourceErrors(Mutex<Vec<Weak<Mutex<Vec<SourceError>>>>>);

/// The errors of one watch. They are listed until this value is dropped.
pub struct WatchErrors(Arc<Mutex<Vec<SourceError>>>);

impl SourceErrors {
    pub fn track(&self) -> WatchErrors {
        let (errors, mut watches) = (Arc::default(), self.0.lock());
        watches.retain(|errors| errors.strong_count() > 0);
        watches.push(Arc::downgrade(&errors));
        WatchErrors(errors)
    }

    /// The errors are sorted by source.
    pub fn all(&self) -> Vec<SourceError> {
        let mut all = Vec::new();
        for errors in self.0.lock().iter().filter_map(Weak::upgrade) {
            all.extend_from_slice(&errors.lock());
        }
        all.sort();
        all
    }
}

impl WatchErrors {
    pub fn set(&self, errors: impl IntoIterator<Item = (Source, String)>) {
        let errors = errors.into_iter();
        *self.0.lock() =
            Vec::from_iter(errors.map(|(source, message)| SourceError { source, message }));
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
