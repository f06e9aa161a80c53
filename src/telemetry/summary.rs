//! A request that has ended, in a form that can be kept.

use std::time::SystemTime;

use super::{LogEntry, Outcome};
use crate::model::{Name, Origin};

/// The length limit for each field that the client controls.
const MAX_TEXT: usize = 512;

#[derive(Clone)]
pub struct RequestSummary {
    pub ended: SystemTime,
    pub request_id: String,
    pub client: String,
    pub scheme: &'static str,
    pub protocol: &'static str,
    pub method: String,
    pub host: String,
    /// The path excludes the query and path parameters, because both may hold credentials.
    pub path: String,
    pub user_agent: Option<String>,
    /// The rule's source object and path.
    pub rule: Option<(Origin, Name)>,
    pub backend: Option<String>,
    pub endpoint: Option<String>,
    pub failure_detail: Option<String>,
    pub outcome: Outcome,
}

impl From<&LogEntry<'_>> for RequestSummary {
    fn from(entry: &LogEntry<'_>) -> Self {
        let text =
            |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT)]).into();
        let path = entry.path.split(';').next().unwrap_or_default();
        Self {
            ended: SystemTime::now(),
            request_id: text(entry.request_id),
            client: text(entry.client),
            scheme: entry.scheme,
            protocol: entry.protocol,
            method: text(entry.method.as_bytes()),
            host: text(entry.host),
            path: text(path.as_bytes()),
            user_agent: entry.user_agent.map(text),
            rule: entry
                .rule
                .map(|rule| (rule.origin.clone(), rule.path.name().clone())),
            backend: entry.backend.map(str::to_owned),
            endpoint: entry.endpoint.map(str::to_owned),
            failure_detail: entry.failure_detail.map(str::to_owned),
            outcome: *entry.outcome,
        }
    }
}
