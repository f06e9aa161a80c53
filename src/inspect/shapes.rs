//! The JSON types that `explain` and the admin page share.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use jiff::Timestamp;
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use x509_parser::prelude::{ASN1Time, FromDer, X509Certificate};

use super::{ASSUMED_ENDPOINT, words};
use crate::api::{Finding, Location, ObjectKey, ServingState, Severity};
use crate::model::{self, HostPattern, ListenerProtocol, Origin, TableName};
use crate::proxy::Listening;
use crate::translate::{Report, RuleLine, certificate_names, rule_lines};
use crate::upstream::{Condition, Service};

const MAX_PROBLEMS: usize = 10;
const MAX_ENDPOINTS: usize = 50;

pub(super) type Reports = BTreeMap<ObjectKey, Report>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Object {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Problem {
    pub severity: Severity,
    pub reason: String,
    pub field: Option<String>,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Rule {
    pub table: String,
    pub host: Option<String>,
    pub r#match: String,
    pub action: String,
    pub filters: Vec<String>,
    pub object: Object,
    pub verdict: Option<ServingState>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Listener {
    pub name: String,
    pub address: SocketAddr,
    pub protocol: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Certificate {
    pub names: Vec<Box<str>>,
    pub subject: String,
    pub issuer: String,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Endpoints {
    pub endpoint_count: usize,
    /// The number of endpoints that take traffic and are not known to fail.
    pub available: usize,
    /// The least healthy endpoints.
    pub endpoints: Vec<Endpoint>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Endpoint {
    pub address: SocketAddr,
    pub zone: Option<model::Name>,
    pub state: String,
    pub ejections: u32,
    pub returns_in_seconds: Option<u64>,
}

pub(super) fn report_of<'r>(origin: &Origin, reports: &'r Reports) -> Option<&'r Report> {
    reports.get(&ObjectKey::of(origin)?)
}

/// Where a rule is written, or else its object. If several lines have the rule's path, `find_host` gets
/// them and returns the rule's host.
pub(super) fn location_of(
    rule: &model::Rule,
    report: &Report,
    find_host: impl FnOnce(&[RuleLine]) -> Option<HostPattern>,
) -> Option<Location> {
    let mut location = report.object.meta().location.clone()?;
    let lines = rule_lines(&report.object, rule);
    let host = (lines.len() > 1).then(|| find_host(&lines)).flatten();
    let on_host = lines
        .iter()
        .find(|one| one.host.is_none() || one.host == host);
    if let Some(found) = on_host.or(lines.first()).filter(|found| found.line > 0) {
        location.line = found.line;
    }
    Some(location)
}

impl Object {
    pub(super) fn new(origin: &Origin, reports: &Reports) -> Self {
        let location =
            report_of(origin, reports).and_then(|report| report.object.meta().location.as_ref());
        Self {
            kind: origin.kind.into(),
            namespace: origin.namespace.to_string(),
            name: origin.name.to_string(),
            file: location.map(|at| at.file.to_string_lossy().into()),
            line: location.map(|at| at.line).filter(|&line| line > 0),
        }
    }
}

impl Problem {
    /// The most severe problem comes first.
    pub(super) fn all_of(report: &Report) -> Vec<Self> {
        let findings = Finding::worst_first(&report.findings);
        findings.take(MAX_PROBLEMS).map(Self::new).collect()
    }

    fn new(finding: &Finding) -> Self {
        let given = |text: &String| (!text.is_empty()).then(|| text.clone());
        Self {
            severity: finding.severity,
            reason: finding.reason.into(),
            field: given(&finding.field),
            message: finding.message.clone(),
            fix: given(&finding.fix),
        }
    }
}

impl Rule {
    pub(super) fn new(
        table: &TableName,
        host: Option<&HostPattern>,
        rule: &model::Rule,
        reports: &Reports,
    ) -> Self {
        let report = report_of(&rule.origin, reports);
        Self {
            table: table.0.to_string(),
            host: host.map(HostPattern::to_string),
            r#match: words::matching(rule),
            action: words::outcome(rule, None),
            filters: words::effects(rule)
                .into_iter()
                .map(str::to_owned)
                .collect(),
            object: Object {
                line: (report.and_then(|report| location_of(rule, report, |_| host.cloned())))
                    .map(|at| at.line)
                    .filter(|&line| line > 0),
                ..Object::new(&rule.origin, reports)
            },
            verdict: report.map(Report::state),
            problems: report.map(Problem::all_of).unwrap_or_default(),
        }
    }
}

impl From<&Listening> for Listener {
    fn from(listening: &Listening) -> Self {
        let protocol = match listening.listener().protocol {
            ListenerProtocol::Http => "HTTP",
            ListenerProtocol::Https => "HTTPS",
            ListenerProtocol::Tcp => "TCP",
            ListenerProtocol::Tls => "TLS",
            ListenerProtocol::Udp => "UDP",
        };
        Self {
            name: listening.listener().name.to_string(),
            address: listening.address,
            protocol: protocol.into(),
        }
    }
}

impl Certificate {
    pub(super) fn new(key: &CertifiedKey) -> Option<Self> {
        let (_, leaf) = X509Certificate::from_der(key.cert.first()?).ok()?;
        let time =
            |time: ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        Some(Self {
            names: certificate_names(&leaf).into(),
            subject: leaf.subject().to_string(),
            issuer: leaf.issuer().to_string(),
            not_before: time(leaf.validity().not_before),
            not_after: time(leaf.validity().not_after),
        })
    }
}

impl From<&Service> for Endpoints {
    fn from(service: &Service) -> Self {
        let mut all = service.endpoints();
        all.retain(|(endpoint, _)| endpoint.address != ASSUMED_ENDPOINT);
        all.sort_by_key(|(_, (condition, _))| *condition);
        let shown = all
            .iter()
            .take(MAX_ENDPOINTS)
            .map(|(endpoint, (condition, ejections))| {
                let (state, returns_in) = match condition {
                    Condition::FailsChecks => ("unhealthy", None),
                    Condition::Silent => ("ejected", None),
                    Condition::Ejected(left) => ("ejected", Some(left.as_secs() + 1)),
                    Condition::Unreachable => ("unreachable", None),
                    Condition::Failing => ("failing", None),
                    Condition::Ramping => ("warming", None),
                    Condition::Healthy => ("healthy", None),
                };
                Endpoint {
                    address: endpoint.address,
                    zone: endpoint.zone_name.clone(),
                    state: state.into(),
                    ejections: *ejections,
                    returns_in_seconds: returns_in,
                }
            });
        Self {
            endpoint_count: all.len(),
            available: all
                .iter()
                .filter(|(_, (condition, _))| *condition >= Condition::Ramping)
                .count(),
            endpoints: shown.collect(),
        }
    }
}

/// Such as `for shop.example.com, from CN=R11, valid until 2030-01-01T00:00:00Z`.
pub(crate) fn certificate_summary(pair: &CertifiedKey) -> Option<String> {
    let one = Certificate::new(pair)?;
    let names = one.names.join(", ");
    Some(format!(
        "for {names}, from {}, valid until {}",
        one.issuer, one.not_after
    ))
}
