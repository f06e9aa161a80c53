//! Describes the sources that cannot be read, as rows of the admin page's list of problems.

use serde_json::{Value, json};

use super::search::Searchable;
use super::shapes::{Object, Problem};
use crate::api::Severity;
use crate::telemetry::{Source, SourceError};

const MAX_ERRORS: usize = 10;

pub(super) struct StaleSource {
    object: Object,
    problems: Vec<Problem>,
}

impl StaleSource {
    /// `errors` must be sorted by source.
    pub(super) fn all_of(errors: &[SourceError]) -> Vec<Self> {
        errors
            .chunk_by(|a, b| a.source == b.source)
            .map(Self::new)
            .collect()
    }

    fn new(errors: &[SourceError]) -> Self {
        let (kind, name, reason, fix) = match &errors[0].source {
            Source::ApiServer => (
                "Cluster",
                "API server",
                "WatchFailed",
                "check the API server and this replica's permissions. Until then, the replica serves the objects that it read last",
            ),
            Source::Manifest(path) => (
                "File",
                &**path,
                "FileNotLoaded",
                "correct the file. Until then, its last good content is served, if it had any",
            ),
            Source::Mount => (
                "File",
                "bootstrap or mounted file",
                "FileNotLoaded",
                "correct the file. Until then, its last good content is used, or the replica stays unready",
            ),
        };
        let problems = errors.iter().take(MAX_ERRORS).map(|error| Problem {
            severity: Severity::Error,
            reason: reason.into(),
            field: None,
            message: error.message.clone(),
            fix: Some(fix.into()),
        });
        Self {
            object: Object {
                kind: kind.into(),
                namespace: String::new(),
                name: name.into(),
                file: None,
                line: None,
            },
            problems: problems.collect(),
        }
    }

    pub(super) fn searchable(&self) -> Searchable {
        let problems = self.problems.iter();
        Searchable {
            names: vec![format!("{} {}", self.object.kind, self.object.name)],
            text: problems.fold("stale".to_owned(), |text, one| {
                format!("{text} {} {}", one.reason, one.message)
            }),
        }
    }

    pub(super) fn describe(&self) -> Value {
        json!({"object": self.object, "verdict": "stale", "problems": self.problems})
    }
}
