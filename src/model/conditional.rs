//! The filters that ask something of a request, and those that answer it or edit its reply.

use std::sync::Arc;

use http::{HeaderName, StatusCode};

use super::{Filter, Name, Pattern, Search, Template};

/// Filters that run only if a test holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    pub subject: Template,
    pub test: Test,
    pub is_negated: bool,
    pub then: Vec<Filter>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    Is(Template),
    /// A match sets the groups.
    Matches(Search),
    /// Neither empty nor `0`.
    IsSet,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirectResponse {
    pub status: StatusCode,
    pub location: Option<Template>,
    pub body: Template,
}

/// An edit of the reply, whoever makes that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResponseHeaderEdit {
    pub name: HeaderName,
    pub change: HeaderChange,
    pub apply_when: ApplyWhen,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeaderChange {
    /// Removes it, if this comes to nothing.
    Set(Template),
    Append(Template),
    /// Replaces the first match in each value. The groups are the pattern's.
    Substitute(Pattern, Template),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplyWhen {
    Always,
    OverTls,
    /// 200, 201, 204, 206, or a redirect.
    Success,
    FromBackend,
    /// The rule answers itself.
    Answer,
}

/// Has a say in which share of the next split a request takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitPreference {
    /// The first to be met outranks the weights, but not a session.
    Prefer(u8),
    /// Outranks all.
    Require(u8),
    /// The first share stands in for one that has no endpoints.
    AwayFromEmpty,
}

impl Filter {
    pub fn when(subject: impl Into<Template>, test: Test, then: Vec<Self>) -> Self {
        Self::branch(subject.into(), test, false, then)
    }

    pub fn unless(subject: impl Into<Template>, test: Test, then: Vec<Self>) -> Self {
        Self::branch(subject.into(), test, true, then)
    }

    pub fn branch(subject: Template, test: Test, is_negated: bool, then: Vec<Self>) -> Self {
        Self::When(Arc::new(Branch {
            subject,
            test,
            is_negated,
            then,
        }))
    }

    pub fn answer(status: StatusCode) -> Self {
        Self::Respond(Arc::new(DirectResponse {
            status,
            location: None,
            body: Template::default(),
        }))
    }

    pub fn redirect(status: StatusCode, location: Template) -> Self {
        Self::Respond(Arc::new(DirectResponse {
            status,
            location: Some(location),
            body: Template::default(),
        }))
    }

    pub fn edit_response_header(
        name: HeaderName,
        change: HeaderChange,
        apply_when: ApplyWhen,
    ) -> Self {
        Self::EditResponseHeader(Arc::new(ResponseHeaderEdit {
            name,
            change,
            apply_when,
        }))
    }
}

impl Test {
    pub fn is(text: &str) -> Self {
        Self::Is(text.into())
    }
}

/// A line of the access log in the operator's own form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    /// If empty, no line is written.
    pub template: Template,
    /// Otherwise an odd byte is written as `\xXX`, and an empty gap as `-`.
    pub escapes_as_json: bool,
    /// Targets that are not logged.
    pub skipped: Vec<Name>,
}
