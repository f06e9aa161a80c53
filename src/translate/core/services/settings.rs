//! What a Service's annotations ask of every rule that leads to it.

use std::time::Duration;

use http::uri::PathAndQuery;
use rustls::pki_types::ServerName;

use crate::api::{Annotation, Finding, Flag, Kind, ObjectKey, Protection, Service, Severity};
use crate::model::{Name, Probe};
use crate::translate::core::host_name::svc_name;

pub(crate) const NAMES: [&str; 8] = [
    "max-requests",
    "slow-start",
    "health-check-path",
    "health-check-grpc",
    "health-check-interval",
    "backend-ca-secret",
    "backend-client-secret",
    "backend-server-name",
];

const HOUR: Duration = Duration::from_secs(3600);
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PROBE_LENGTH: usize = 1024;

#[derive(Default)]
pub(super) struct Settings {
    pub max_requests: Option<u32>,
    pub slow_start: Option<Duration>,
    pub probe: Option<Probe>,
    pub check_interval: Option<Duration>,
    pub ca_secret: Option<ObjectKey>,
    pub client_secret: Option<ObjectKey>,
    pub server_name: Option<Name>,
    pub findings: Vec<Finding>,
}

impl Settings {
    pub(super) fn of(service: &Service) -> Self {
        let (mut settings, key) = (Self::default(), &service.meta.key);
        if service.has_malformed_annotations {
            let message = format!("{key} has annotations that cannot be read, so requests get 503");
            let fix = "write \"name: value\" lines, indented under annotations";
            settings
                .findings
                .push(Finding::error("InvalidAnnotation", message).fix(fix));
        }
        for annotation in &service.annotations {
            if let Err(mut finding) = settings.read(annotation, key) {
                // Carrying on would send requests to a backend that has not been verified.
                if annotation.ours().is_some_and(is_about_tls) {
                    finding.severity = Severity::Error;
                    finding.message.push_str(", so requests get 503");
                }
                let name = annotation.name.escape_debug();
                finding.message = format!("{key}: annotation {name}: {}", finding.message);
                settings.findings.push(finding);
            }
        }
        settings
    }

    pub(super) fn server_name(&self, service: &Service) -> Name {
        let given = self.server_name.as_ref().or(service.external_name.as_ref());
        given
            .cloned()
            .unwrap_or_else(|| svc_name(&service.meta.key))
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &ObjectKey> {
        self.ca_secret.iter().chain(&self.client_secret)
    }

    pub(super) fn asks_for_tls(&self) -> bool {
        self.secrets().next().is_some() || self.server_name.is_some()
    }

    pub(super) fn has_error(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }

    fn read(&mut self, annotation: &Annotation, key: &ObjectKey) -> Result<(), Finding> {
        let secret = || {
            annotation.read("the name of a Secret in the Service's namespace", |name| {
                let is_name = !name.is_empty() && !name.contains(['/', ' ']);
                is_name.then(|| key.sibling(Kind::Secret, &name.into()))
            })
        };
        match annotation.ours().unwrap_or_default() {
            "max-requests" => {
                let count = |text: &str| text.parse().ok().filter(|&count| count > 0);
                self.max_requests = Some(annotation.read("a whole number above 0", count)?);
            }
            "slow-start" => self.slow_start = Some(annotation.duration(Duration::ZERO, HOUR)?),
            "health-check-path" => {
                self.set_probe(annotation.read("a path such as /healthz", path)?)?
            }
            "health-check-grpc" => {
                let expected = "a gRPC service's name, or \"\" for the whole server";
                self.set_probe(annotation.read(expected, grpc_service)?)?;
            }
            "health-check-interval" => {
                self.check_interval = Some(annotation.duration(MIN_CHECK_INTERVAL, HOUR)?);
            }
            "backend-ca-secret" => self.ca_secret = Some(secret()?),
            "backend-client-secret" => self.client_secret = Some(secret()?),
            "backend-server-name" => {
                let name = |text: &str| ServerName::try_from(text).ok().map(|_| text.into());
                self.server_name = Some(annotation.read("a DNS name or an IP address", name)?);
            }
            _ if *annotation.name == *Annotation::HANDLED_ELSEWHERE => {
                annotation.read("\"true\" or \"false\"", |text| text.parse::<Flag>().ok())?;
            }
            _ => {
                let fix = format!("a Service takes these annotations: {}", NAMES.join(", "));
                return Err(Finding::warning("UnknownAnnotation", "is unknown here").fix(fix));
            }
        }
        Ok(())
    }

    fn set_probe(&mut self, probe: Probe) -> Result<(), Finding> {
        match self.probe.replace(probe) {
            None => Ok(()),
            Some(_) => {
                self.probe = None;
                let message = "there are two kinds of health check, so neither is made";
                Err(Finding::warning("InvalidAnnotation", message).fix("remove one"))
            }
        }
    }
}

pub(super) fn asks_for_access_control(annotation: &Annotation) -> bool {
    let name = annotation.unprefixed_name();
    Protection::may_be_access_control(name)
        && !name.starts_with("backend")
        && *annotation.name != *Annotation::HANDLED_ELSEWHERE
        && !Protection::is_disabled(name, &annotation.value)
}

/// Also returns true for misspelt names.
pub(crate) fn is_about_tls(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("backend") || name.contains("secret")
}

fn path(text: &str) -> Option<Probe> {
    let is_valid = text.starts_with('/')
        && text.len() <= MAX_PROBE_LENGTH
        && text.is_ascii()
        && PathAndQuery::try_from(text).is_ok_and(|parsed| parsed == text);
    is_valid.then(|| Probe::Http(text.into()))
}

fn grpc_service(text: &str) -> Option<Probe> {
    // Someone who writes `true` means the whole server, and would see every endpoint fail.
    let is_valid = text.len() <= MAX_PROBE_LENGTH && !matches!(text, "true" | "false");
    is_valid.then(|| Probe::Grpc(text.into()))
}
