//! Describes a status in text. The conditions' messages appear among the findings.

use serde_json::Value;

use crate::api::Quoted;
use crate::translate::Report;

/// Lines such as `Ready: False (RevisionMissing)`.
pub(super) fn describe(report: &Report) -> Vec<String> {
    let Some(status) = report
        .outcome
        .as_ref()
        .map(|outcome| outcome.status_value())
    else {
        return Vec::new();
    };
    if !report.object.key().kind.is_of_gateway_api() {
        let ready = items(&status["conditions"]).filter(|one| one["type"] == "Ready");
        return ready.map(condition).collect();
    }
    let listeners = items(&status["listeners"]).map(|one| {
        format!(
            "listener {}: attached routes: {}, {}",
            Quoted(text(&one["name"])),
            one["attachedRoutes"],
            conditions(one)
        )
    });
    let entries = [("parents", "parentRef"), ("ancestors", "ancestorRef")]
        .into_iter()
        .flat_map(|(list, field)| {
            items(&status[list]).map(move |one| {
                let parts =
                    ["namespace", "name", "sectionName"].map(|part| text(&one[field][part]));
                let name = parts.join("/").trim_matches('/').escape_debug().to_string();
                format!(
                    "{} {name}: {}",
                    text(&one[field]["kind"]).escape_debug(),
                    conditions(one)
                )
            })
        });
    let own = Some(conditions(&status)).filter(|line| !line.is_empty());
    own.into_iter().chain(listeners).chain(entries).collect()
}

fn conditions(holder: &Value) -> String {
    let telling = items(&holder["conditions"]).filter(|one| one["reason"] != "NoConflicts");
    telling.map(condition).collect::<Vec<_>>().join(", ")
}

fn condition(one: &Value) -> String {
    let [kind, truth, reason] = ["type", "status", "reason"].map(|field| text(&one[field]));
    let line = match reason.is_empty() || reason == kind {
        true => format!("{kind}: {truth}"),
        false => format!("{kind}: {truth} ({reason})"),
    };
    line.escape_debug().to_string()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
