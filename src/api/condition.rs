use jiff::Timestamp;
use serde::Serialize;

use super::Field;
use crate::model::Name;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Name,
    pub status: ConditionStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Name>,
    #[cfg_attr(test, schemars(with = "String", extend("format" = "date-time")))]
    pub last_transition_time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// A condition's content, apart from its type and time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConditionResult {
    pub status: ConditionStatus,
    pub reason: &'static str,
    pub message: String,
}

impl ConditionResult {
    pub fn new(status: ConditionStatus, reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            status,
            reason,
            message,
        }
    }

    /// Keeps the transition time of the matching condition in `before`, unless the status has
    /// changed.
    pub fn condition(&self, kind: &str, before: &[Condition], now: Timestamp) -> Condition {
        let same = before
            .iter()
            .find(|old| *old.kind == *kind && old.status == self.status);
        let text = |text: &str| (!text.is_empty()).then(|| text.into());
        Condition {
            kind: kind.into(),
            status: self.status,
            reason: text(self.reason),
            // The decoder would report U+FFFD as invalid Unicode when it reads the status back.
            message: text(&self.message.replace(char::REPLACEMENT_CHARACTER, "?")),
            last_transition_time: same.map_or(whole_seconds(now), |old| old.last_transition_time),
        }
    }
}

impl Condition {
    pub(super) fn decode(condition: &Field<'_>) -> Option<Self> {
        Some(Self {
            kind: condition.get("type").name()?,
            status: match &*condition.get("status").name()? {
                "True" => ConditionStatus::True,
                "False" => ConditionStatus::False,
                _ => ConditionStatus::Unknown,
            },
            reason: condition.get("reason").name(),
            message: condition.get("message").name(),
            last_transition_time: condition.get("lastTransitionTime").time()?,
        })
    }
}

/// Truncates the time to seconds, as Kubernetes does in a status.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
