use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;

use crate::api::{Field, PortRef, Quoted, Time};
use crate::model::Name;

pub(super) const MAX_TARGETS: usize = 32;
const DEFAULT_PERCENTILE: f64 = 95.0;
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The IngressClass of the install that serves this route. If unset, the default class is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_name: Option<Name>,
    /// The public host name. The default is {name}.{namespace} under the install's route domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<Name>,
    /// If it is false, the route has no public host. An Ingress or an HTTPRoute can still use it as a backend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public: Option<bool>,
    /// The name or number of the revisions' port. It is optional if they have only one port.
    #[serde(default, skip_serializing_if = "PortRef::is_unspecified")]
    #[cfg_attr(test, schemars(schema_with = "super::crd::int_or_string"))]
    pub port: PortRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The targets that receive requests. Their percentages must sum to 100.
    pub traffic: Vec<Target>,
    #[serde(skip)]
    pub domain_line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// A TLS Secret in this namespace. It is used for the domain and for each named target.
    pub secret_name: Name,
}

/// How traffic moves to a configuration's new latest revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// How long a rollout takes, such as 90s or 1h30m. If it is not set, traffic moves at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub duration: Option<Time>,
    /// If a new revision fails more than this percentage of its requests, it loses its traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abort_above_error_percent: Option<Percentage>,
    /// If a new revision takes longer than this to respond at latencyPercentile, it loses its traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub abort_above_latency: Option<Time>,
    /// The percentage of responses that must come within abortAboveLatency. The default is 95.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_percentile: Option<Percentage>,
    /// Pauses the rollout, and keeps the current traffic split.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

/// A percentage from 0 to 100, and so never NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Percentage(pub f64);

impl Eq for Percentage {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// If it is set, {name}.{domain} sends all of its requests to this target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    /// The name of a Service in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision_name: Option<Name>,
    /// Selects the latest ready Service whose label gunwale.dev/configuration has this value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration_name: Option<Name>,
    /// The percentage of requests that this target receives.
    #[serde(default)]
    pub percent: u8,
    #[serde(skip)]
    pub line: u32,
}

pub enum Source<'a> {
    Revision(&'a Name),
    Configuration(&'a Name),
}

impl Target {
    pub fn source(&self) -> Option<Source<'_>> {
        match (&self.revision_name, &self.configuration_name) {
            (Some(name), None) => Some(Source::Revision(name)),
            (None, Some(name)) => Some(Source::Configuration(name)),
            _ => None,
        }
    }

    fn decode(field: &Field<'_>) -> Self {
        field.allow_only(&["name", "revisionName", "configurationName", "percent"]);
        let target = Self {
            name: field.get("name").name(),
            revision_name: field.get("revisionName").name(),
            configuration_name: field.get("configurationName").name(),
            percent: field.get("percent").percent().unwrap_or_default(),
            line: field.line(),
        };
        if target.source().is_none() {
            field.invalid(
                "needs exactly one of revisionName and configurationName",
                "set one of the two fields, and not the other",
            );
        }
        if let Some(name) = target.name.as_ref().filter(|name| !is_dns_label(name)) {
            let fix = "use up to 63 lower-case letters, digits and \"-\", with no \"-\" at the start or the end";
            field
                .get("name")
                .invalid(&format!("{} is not a DNS label", Quoted(name)), fix);
        }
        target
    }
}

impl Spec {
    pub(super) fn decode(spec: &Field<'_>) -> Self {
        spec.allow_only(&[
            "className",
            "domain",
            "public",
            "port",
            "tls",
            "rollout",
            "traffic",
        ]);
        let (tls, rollout) = (spec.get("tls"), spec.get("rollout"));
        tls.allow_only(&["secretName"]);
        let secret = tls.if_present(|tls| tls.get("secretName").required().name());
        let public = spec.get("public").flag();
        for field in ["domain", "tls"].map(|name| spec.get(name)) {
            if public == Some(false) && field.is_present() {
                field.invalid(
                    "is set, but public is false",
                    "remove one of the two fields",
                );
            }
        }
        Self {
            public,
            class_name: spec.get("className").name(),
            domain: spec.get("domain").name(),
            domain_line: spec.get("domain").line(),
            port: spec.get("port").port_ref().unwrap_or_default(),
            tls: secret.flatten().map(|secret_name| Tls { secret_name }),
            rollout: rollout.if_present(Rollout::decode),
            traffic: decode_traffic(&spec.get("traffic").required()),
        }
    }

    /// The spec as it reads after being stored in a status, which keeps no line numbers.
    pub fn without_lines(&self) -> Self {
        let mut spec = Self {
            domain_line: 0,
            ..self.clone()
        };
        spec.traffic.iter_mut().for_each(|target| target.line = 0);
        spec
    }
}

fn decode_traffic(traffic: &Field<'_>) -> Vec<Target> {
    let mut names = BTreeSet::new();
    let read = |field: Field<'_>| {
        let target = Target::decode(&field);
        if let Some(name) = &target.name
            && !names.insert(name.clone())
        {
            let message = format!("{} is used twice", Quoted(name));
            field
                .get("name")
                .invalid(&message, "give each target a different name");
        }
        target
    };
    let (mut targets, is_valid): (Vec<_>, _) =
        traffic.checked(|| traffic.items().map(read).collect());
    let sum: usize = targets
        .iter()
        .map(|target| usize::from(target.percent))
        .sum();
    if targets.len() > MAX_TARGETS {
        traffic.invalid(
            &format!("has more than {MAX_TARGETS} targets"),
            "remove some of the targets",
        );
        targets.truncate(MAX_TARGETS);
    } else if is_valid && traffic.is_present() && sum != 100 {
        traffic.invalid(
            &format!("has percentages that sum to {sum}"),
            "make them sum to 100",
        );
    }
    targets
}

impl Rollout {
    pub fn can_abort(&self) -> bool {
        self.abort_above_error_percent.is_some() || self.abort_above_latency.is_some()
    }

    pub fn percentile(&self) -> f64 {
        self.latency_percentile
            .map_or(DEFAULT_PERCENTILE, |one| one.0)
    }

    fn decode(rollout: &Field<'_>) -> Self {
        rollout.allow_only(&[
            "duration",
            "abortAboveErrorPercent",
            "abortAboveLatency",
            "latencyPercentile",
            "paused",
        ]);
        let field = rollout.get("duration");
        let duration: Option<Time> = field.parse("a time with its unit, such as 90s or 1h30m");
        if duration.is_some_and(|Time(time)| time > MAX_DURATION) {
            field.invalid("is more than a year", "use a duration of at most a year");
        }
        let limit = rollout.get("abortAboveErrorPercent");
        let percentage = |text: &str| {
            let number = text.parse().ok()?;
            (0.0..=100.0)
                .contains(&number)
                .then_some(Percentage(number))
        };
        let (latency, percentile) = (
            rollout.get("abortAboveLatency"),
            rollout.get("latencyPercentile"),
        );
        if percentile.is_present() && !latency.is_present() {
            percentile.invalid(
                "has no effect without abortAboveLatency",
                "add abortAboveLatency, or remove this field",
            );
        }
        let time = |text: &str| {
            let time: Time = text.parse().ok()?;
            (Duration::from_millis(1)..=MAX_DURATION)
                .contains(&time.0)
                .then_some(time)
        };
        Self {
            abort_above_latency: latency
                .parse_with("a time above zero with its unit, such as 500ms or 2s", time),
            latency_percentile: percentile.parse_with("a number from 1 to 100", |text: &str| {
                percentage(text).filter(|one| one.0 >= 1.0)
            }),
            duration: duration.filter(|Time(time)| *time <= MAX_DURATION),
            abort_above_error_percent: limit
                .parse_with("a number from 0 to 100, without a % sign", percentage),
            paused: rollout.get("paused").flag().unwrap_or_default(),
        }
    }
}

pub fn is_dns_label(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    (1..=63).contains(&text.len()) && text.trim_matches('-') == text && text.bytes().all(is_allowed)
}
