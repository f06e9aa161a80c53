//! Chooses the protocol for a Service port.

use std::sync::Arc;

use jiff::Timestamp;

use super::Services;
use super::ports::find_port;
use super::settings::Settings;
use crate::api::{Finding, PortRef, Quoted, Service, Severity};
use crate::model::{BackendTls, Protocol};
use crate::translate::core::secrets::Secrets;

/// Why there is no protocol.
pub(super) enum ProtocolError {
    /// The cause is among the findings.
    Unusable,
    AwaitingSecret,
}

pub(super) struct ProtocolResolver<'a> {
    pub services: &'a Services,
    pub service: &'a Service,
    pub settings: &'a Settings,
    pub secrets: &'a Secrets,
    pub now: Timestamp,
    pub findings: &'a mut Vec<Finding>,
}

impl ProtocolResolver<'_> {
    pub(super) fn protocol(&mut self, port: u16) -> Result<Protocol, ProtocolError> {
        let key = &self.service.meta.key;
        if self.settings.has_error() {
            return Err(ProtocolError::Unusable);
        }
        let port = find_port(self.service, &PortRef::Number(port));
        let name = port.and_then(|port| port.app_protocol.as_deref());
        let asks_for_tls = self.settings.asks_for_tls();
        match name.map(str::to_ascii_lowercase).as_deref() {
            Some("https" | "kubernetes.io/wss" | "grpcs") => self.tls(),
            Some("http" | "kubernetes.io/ws") => self.plain(Protocol::Http1, asks_for_tls),
            Some("kubernetes.io/h2c" | "h2c" | "grpc") => self.plain(Protocol::H2c, asks_for_tls),
            _ if asks_for_tls => self.tls(),
            None => Ok(Protocol::Http1),
            Some(_) => {
                let name = Quoted(name.unwrap_or_default());
                let message = format!("{key} has appProtocol {name}, and gets HTTP/1.1");
                let fix = "for another protocol, write kubernetes.io/h2c, grpc or https";
                (self.findings).push(Finding::note("UnknownAppProtocol", message).fix(fix));
                Ok(Protocol::Http1)
            }
        }
    }

    fn plain(&mut self, protocol: Protocol, asks_for_tls: bool) -> Result<Protocol, ProtocolError> {
        if asks_for_tls {
            let key = &self.service.meta.key;
            let message = format!("{key} asks for TLS, but this port's appProtocol has no TLS");
            let fix = "write https or grpcs, or give the plain port a Service of its own";
            (self.findings).push(Finding::error("PlainBackend", message).fix(fix));
            return Err(ProtocolError::Unusable);
        }
        Ok(protocol)
    }

    fn tls(&mut self) -> Result<Protocol, ProtocolError> {
        let (key, settings, secrets) = (&self.service.meta.key, self.settings, self.secrets);
        let cas = match &settings.ca_secret {
            Some(secret) => match secrets.cas(secret) {
                Ok(cas) => Some(cas),
                Err(finding) => self.without(finding)?,
            },
            None if self.services.external_server_name(self.service).is_some() => {
                match self.services.system_cas(key) {
                    Ok(cas) => Some(cas),
                    Err(finding) => self.without(Some(finding))?,
                }
            }
            None => {
                let message =
                    format!("{key} is reached over TLS, but its certificate is not verified");
                let fix = "annotate it with gunwale.dev/backend-ca-secret";
                (self.findings).push(Finding::note("UnverifiedBackend", message).fix(fix));
                None
            }
        };
        let client = settings.client_secret.as_ref();
        let client_certificate = match client.map(|secret| secrets.look_up(secret, self.now)) {
            None => None,
            Some(mut found) => match found.pair {
                Some(pair) => {
                    self.findings.append(&mut found.findings);
                    Some(pair.certificate.clone())
                }
                None => self.without(found.findings.pop())?,
            },
        };
        Ok(Protocol::Tls(Arc::new(BackendTls {
            client_certificate,
            ..BackendTls::new(settings.server_name(self.service), cas)
        })))
    }

    /// Only `check` carries on without a Secret, which it assumes to exist.
    fn without<T>(&mut self, cause: Option<Finding>) -> Result<Option<T>, ProtocolError> {
        let mut finding = cause.ok_or(ProtocolError::AwaitingSecret)?;
        let is_assumed = finding.severity == Severity::Note;
        if !is_assumed {
            finding.severity = Severity::Error;
        }
        self.findings.push(finding);
        is_assumed.then_some(None).ok_or(ProtocolError::Unusable)
    }
}
