//! How many lines of the logs were used. It has no text from a line, which may hold credentials.

use std::fmt;
use std::path::Path;

use serde::Serialize;

/// Why a line cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Cause {
    Truncated,
    UnknownFormat,
    NoHost,
    AmbiguousHost,
    NoUpstream,
    Undecided,
    InvalidRequest,
    TooLong,
    NotHttp,
    Message,
}

#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub file: &'a Path,
    pub line: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    /// Empty lines are not counted.
    pub lines: u64,
    pub requests: u64,
    pub unusable: Vec<Unusable>,
    /// What was assumed.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Unusable {
    cause: Cause,
    lines: u64,
    /// The file and the number of the first such line.
    first: String,
}

impl Summary {
    pub(super) fn new(notes: Vec<String>) -> Self {
        Self {
            lines: 0,
            requests: 0,
            unusable: Vec::new(),
            notes,
        }
    }

    pub(super) fn count(&mut self, result: Result<(), Cause>, place: Place<'_>) {
        self.lines += 1;
        let Err(cause) = result else {
            self.requests += 1;
            return;
        };
        match self.unusable.binary_search_by_key(&cause, |one| one.cause) {
            Ok(index) => self.unusable[index].lines += 1,
            Err(index) => {
                let (lines, first) = (1, place.to_string());
                (self.unusable).insert(
                    index,
                    Unusable {
                        cause,
                        lines,
                        first,
                    },
                );
            }
        }
    }

    /// Adds a sentence about some requests, unless there are none.
    pub(crate) fn note(&mut self, requests: u64, predicate: &str) {
        if requests > 0 {
            (self.notes).push(format!("{} {predicate}.", counted(requests, "request")));
        }
    }

    pub(crate) fn headline(&self) -> String {
        let (requests, lines) = (
            counted(self.requests, "request"),
            counted(self.lines, "line"),
        );
        match self.lines - self.requests {
            0 => format!("Replayed {requests} from {lines}."),
            others => format!("Replayed {requests} from {lines}; {others} could not be used."),
        }
    }

    /// One text for each cause, and then the notes.
    pub(crate) fn details(&self) -> impl Iterator<Item = String> {
        let causes = self.unusable.iter().map(|one| {
            let (lines, cause) = (counted(one.lines, "line"), one.cause.describe());
            format!("{lines}, first at {}: {cause}", one.first)
        });
        causes.chain(self.notes.iter().cloned())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.details().try_for_each(|text| write!(f, "\n  {text}"))
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.to_string_lossy().replace(char::is_control, "?");
        write!(f, "{file}:{}", self.line)
    }
}

impl Cause {
    fn describe(self) -> &'static str {
        match self {
            Self::Truncated => "the file is cut off or damaged here, and the rest of it is lost",
            Self::UnknownFormat => {
                "the format is not known; give nginx's log-format-upstream with --requests-format"
            }
            Self::NoHost => {
                "there is no host, and no rule has the logged upstream and path; give --requests-host"
            }
            Self::AmbiguousHost => {
                "there is no host, and too many or disagreeing hosts have the logged upstream; log $host, or give --requests-host"
            }
            Self::NoUpstream => {
                "nginx did not log the backend of a rule, which is $proxy_upstream_name"
            }
            Self::Undecided => "the rules for the request are too complex to follow offline",
            Self::InvalidRequest => "the method, the host or the path is not valid",
            Self::TooLong => "the length is 1 MiB or more",
            Self::NotHttp => "this is a TCP connection or a UDP flow",
            Self::Message => "this is a message of the controller, not a request",
        }
    }
}

/// Such as `1 line` or `2 lines`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
