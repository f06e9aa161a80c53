//! Reads YAML and JSON files into documents and Kubernetes objects.

mod error;
mod objects;
pub(crate) mod scalar;
#[cfg(test)]
pub(crate) mod tests;
mod text;
pub(crate) mod typed;
pub(crate) mod walk;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub(crate) use error::ParseError;
pub use error::{FileError, FileErrors};
pub(crate) use objects::{Definition, Manifest};

use crate::api::Node;
use crate::catch_panic::catch_panic;
use crate::model::Name;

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

/// An object that names no namespace is put in `namespace`, or else in `default`.
pub(crate) fn read_file(
    path: &Arc<Path>,
    limits: Limits,
    namespace: Option<&Name>,
) -> Result<Manifest, FileError> {
    let file = File::open(path).map_err(|error| FileError::io(path, &error))?;
    read_in(file, path, limits, namespace)
}

pub(crate) fn read(
    reader: impl Read,
    path: &Arc<Path>,
    limits: Limits,
) -> Result<Manifest, FileError> {
    read_in(reader, path, limits, None)
}

pub(crate) fn read_in(
    reader: impl Read,
    path: &Arc<Path>,
    limits: Limits,
    namespace: Option<&Name>,
) -> Result<Manifest, FileError> {
    let bytes = read_at_most(reader, limits.file_size as u64);
    let parsed = match bytes.map_err(|error| FileError::io(path, &error))? {
        Some(bytes) => catch_panic("parsing", path.display(), || {
            objects::parse(&bytes, path, limits.depth, namespace)
        })
        .unwrap_or_else(|| Err(ParseError::new(0, "triggered a bug in Gunwale"))),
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

/// Reads and decodes a whole file or pipe.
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

/// `None` if the input is longer than `max_size`.
fn read_at_most(reader: impl Read, max_size: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = reader.take(max_size + 1).read_to_end(&mut bytes)?;
    Ok((length as u64 <= max_size).then_some(bytes))
}
