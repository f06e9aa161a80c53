use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{HostPattern, PathMatch};

/// Something that the owner of an object should know.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Finding {
    pub severity: Severity,
    /// One word in UpperCamelCase, fit to be an Event's reason.
    pub reason: &'static str,
    /// Such as `spec.rules[0].host`; empty for the object as a whole.
    pub field: String,
    /// The field's line in the object's file, or 0.
    pub line: u32,
    pub message: String,
    /// How to fix the problem.
    pub fix: String,
    /// The host, or the path on it, that went to another rule.
    pub conflict: Option<Box<(HostPattern, Option<PathMatch>)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The object behaves as written.
    Note,
    /// A setting is not supported.
    Warning,
    /// A rule is not served.
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServingState {
    Served,
    Degraded,
    Refused,
}

impl Finding {
    pub fn note(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, reason, message)
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, reason, message)
    }

    pub fn error(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, reason, message)
    }

    /// The finding for an object whose handling panicked.
    pub fn bug() -> Self {
        Self::error(
            "InternalError",
            "triggered a bug in Gunwale, and is not served",
        )
        .fix("report the bug, with the object and Gunwale's log")
    }

    fn new(severity: Severity, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity,
            reason,
            field: String::new(),
            line: 0,
            message: message.into(),
            fix: String::new(),
            conflict: None,
        }
    }

    /// Findings of the same severity keep their order.
    pub fn worst_first(findings: &[Self]) -> impl Iterator<Item = &Self> {
        let of = |severity| findings.iter().filter(move |one| one.severity == severity);
        [Severity::Error, Severity::Warning, Severity::Note]
            .into_iter()
            .flat_map(of)
    }

    pub fn at(self, field: impl Into<String>, line: u32) -> Self {
        let field = field.into();
        Self {
            field,
            line,
            ..self
        }
    }

    pub fn with_conflict(self, host: &HostPattern, path: Option<&PathMatch>) -> Self {
        let conflict = Some((host.clone(), path.cloned()).into());
        Self { conflict, ..self }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        let fix = fix.into();
        Self { fix, ..self }
    }
}

/// One line, as for an Event or a log.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.message)?;
        if !self.fix.is_empty() {
            write!(f, "; {}", self.fix)?;
        }
        Ok(())
    }
}

impl ServingState {
    pub fn of(findings: &[Finding]) -> Self {
        match findings.iter().map(|finding| finding.severity).max() {
            None | Some(Severity::Note) => Self::Served,
            Some(Severity::Warning) => Self::Degraded,
            Some(Severity::Error) => Self::Refused,
        }
    }
}

impl fmt::Display for ServingState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Served => "served",
            Self::Degraded => "degraded",
            Self::Refused => "refused",
        })
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// A user's text inside a message: in quotes, escaped, cut short, and without a URL's credentials.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARS: usize = 120;
        let text = crate::redact::without_parameters(self.0);
        match text.char_indices().nth(MAX_CHARS) {
            Some((end, _)) => write!(f, "{:?}...", &text[..end]),
            None => write!(f, "{text:?}"),
        }
    }
}
