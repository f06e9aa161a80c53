//! Why a file cannot be used, and where in it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::api::Location;

const MAX_ERRORS_SHOWN: usize = 20;

/// Never quotes the file, which may hold a key.
#[derive(Debug, thiserror::Error)]
#[error("{location}: {cause}")]
pub struct FileError {
    pub location: Location,
    pub cause: String,
}

#[derive(Debug, thiserror::Error)]
pub struct FileErrors(pub Vec<FileError>);

pub(crate) struct ParseError {
    /// 0 for the file as a whole.
    line: u32,
    pub(crate) cause: String,
}

impl FileError {
    pub(crate) fn io(path: &Path, error: &io::Error) -> Self {
        let file = path.into();
        Self {
            location: Location { file, line: 0 },
            cause: format!("cannot be read: {error}"),
        }
    }
}

impl ParseError {
    pub(crate) fn new(line: u32, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self { line, cause }
    }

    /// Adds a likely fix if the faulty line of `text` shows a common mistake.
    pub(crate) fn with_hint(mut self, text: &str) -> Self {
        let line = text.lines().nth((self.line as usize).saturating_sub(1));
        let line = line.unwrap_or_default();
        self.cause += if line.contains("{{") {
            "; if this is a template, render it first"
        } else if line.contains('\u{a0}') {
            "; replace the no-break spaces on this line"
        } else if line.trim_start().starts_with("//") {
            "; a comment starts with #"
        } else if line.contains(": *.") || line.contains("- *.") {
            "; put a wildcard host in quotes"
        } else {
            ""
        };
        self
    }

    pub(crate) fn in_file(self, file: Arc<Path>) -> FileError {
        let Self { line, cause } = self;
        FileError {
            location: Location { file, line },
            cause,
        }
    }
}

impl std::fmt::Display for FileErrors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = self
            .0
            .iter()
            .take(MAX_ERRORS_SHOWN)
            .map(FileError::to_string);
        f.write_str(&shown.collect::<Vec<_>>().join("\n"))?;
        match self.0.len().saturating_sub(MAX_ERRORS_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\nand {more} more files"),
        }
    }
}
