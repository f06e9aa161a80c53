//! What a TrafficRoute is doing, and all that must be remembered to carry on after a restart.

use jiff::Timestamp;
use serde::Serialize;

use super::Spec;
use crate::api::{Condition, Field};
use crate::model::Name;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The last generation that Gunwale processed, whether or not that generation is served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<Name>,
    /// The host name that pods use to reach this route.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_internal: Option<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The current traffic split.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traffic: Vec<Traffic>,
    /// The current traffic split, in one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Name>,
    /// The rollout progress of each configuration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub configurations: Vec<Progress>,
    /// Revisions that get no traffic until the annotation gunwale.dev/retry-rollout changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aborted: Vec<Abort>,
    /// The last value of the annotation gunwale.dev/retry-rollout that Gunwale saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_retry: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Wait>,
    /// The spec that is being served. It is the last spec whose traffic could be assigned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_spec: Option<Spec>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    pub revision_name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration_name: Option<Name>,
    pub percent: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub name: Name,
    /// Oldest first. Each stage takes its percentage of the traffic that later stages leave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Stage>,
    /// When the last stage reached its percentage. It is absent while no traffic is moving.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>", extend("format" = "date-time")))]
    pub since: Option<Timestamp>,
    /// The newest revisions that have had a ready endpoint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proven: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub revision_name: Name,
    pub percent: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Abort {
    pub revision_name: Name,
    #[cfg_attr(test, schemars(with = "String", extend("format" = "date-time")))]
    pub time: Timestamp,
    pub message: Name,
}

/// The target that has not had a ready pod yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    pub target: Name,
    #[cfg_attr(test, schemars(with = "String", extend("format" = "date-time")))]
    pub since: Timestamp,
}

impl Status {
    pub(super) fn decode(status: &Field<'_>) -> Self {
        let (waiting, served) = (status.get("waiting"), status.get("servedSpec"));
        let (served_spec, is_valid) = served.checked(|| Spec::decode(&served).without_lines());
        let waiting = waiting
            .get("target")
            .name()
            .zip(waiting.get("since").time());
        Self {
            observed_generation: status.get("observedGeneration").parse(""),
            domain: status.get("domain").name(),
            domain_internal: status.get("domainInternal").name(),
            conditions: status
                .get("conditions")
                .valid_items(Condition::decode)
                .into(),
            traffic: status.get("traffic").valid_items(traffic).into(),
            summary: status.get("summary").name(),
            configurations: status.get("configurations").valid_items(progress).into(),
            aborted: status.get("aborted").valid_items(abort).into(),
            observed_retry: status.get("observedRetry").name(),
            waiting: waiting.map(|(target, since)| Wait { target, since }),
            served_spec: is_valid.then_some(served_spec),
        }
    }
}

fn traffic(entry: &Field<'_>) -> Option<Traffic> {
    Some(Traffic {
        name: entry.get("name").name(),
        revision_name: entry.get("revisionName").name()?,
        configuration_name: entry.get("configurationName").name(),
        percent: entry.get("percent").percent()?,
    })
}

fn progress(entry: &Field<'_>) -> Option<Progress> {
    let stage = |stage: &Field<'_>| {
        Some(Stage {
            revision_name: stage.get("revisionName").name()?,
            percent: stage.get("percent").percent()?,
        })
    };
    Some(Progress {
        name: entry.get("name").name()?,
        stages: entry.get("stages").valid_items(stage).into(),
        since: entry.get("since").time(),
        proven: entry.get("proven").valid_items(|name| name.name()).into(),
    })
}

fn abort(entry: &Field<'_>) -> Option<Abort> {
    Some(Abort {
        revision_name: entry.get("revisionName").name()?,
        time: entry.get("time").time()?,
        message: entry.get("message").name()?,
    })
}
