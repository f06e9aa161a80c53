//! Objects and the time go in; changes to the model and findings come out.
//!
//! Nothing here does I/O. The translator keeps indexes from each object to what depends on it, so
//! that an edit costs what it touches.

mod certificate;
mod grants;
mod guard;
mod index;
mod ingress;
mod secrets;
mod services;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

pub use grants::Grants;
pub use guard::{Guard, OwnPort};
pub use services::{Place, ZoneOptions};

use crate::api::{Finding, Kind, Location, Object, ObjectKey, Verdict};
use crate::model::{Change, HostPattern, Name, TableName};
use crate::source::Answer;
use ingress::Ingresses;
use secrets::Secrets;
use services::Services;

#[derive(Clone, Debug)]
pub struct Options {
    pub mode: Mode,
    /// The IngressClasses to serve. If empty: all of ours in a cluster, and any at all in files.
    pub classes: Vec<Name>,
    pub default_certificate: Option<ObjectKey>,
    pub serving: Serving,
}

pub const DEFAULT_REGEX_SIZE: usize = 256 * 1024;

/// What the operator allows tenants, and does for them unasked.
#[derive(Clone, Debug)]
pub struct Serving {
    pub grants: Grants,
    pub external_names: bool,
    pub max_regex_size: usize,
    /// Zero for none.
    pub slow_start: Duration,
    pub zones: Option<ZoneOptions>,
}

impl Default for Serving {
    fn default() -> Self {
        Self {
            grants: Grants::default(),
            external_names: false,
            max_regex_size: DEFAULT_REGEX_SIZE,
            slow_start: Duration::ZERO,
            zones: None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// Endpoints must pass the guard, and Secrets arrive only once they are asked for.
    Cluster(Guard),
    Files,
    /// As `Files`, but a Service or Secret that was not supplied is assumed to exist.
    PartialFiles,
}

#[derive(Debug, Default)]
pub struct Translation {
    /// In an order that is safe to apply one by one: endpoints outlast the rules that use them.
    pub changes: Vec<Change>,
    /// Every Ingress of ours that may have changed, and other objects if they have findings.
    /// `None`: there is nothing (more) to say of that object.
    pub reports: BTreeMap<ObjectKey, Option<Report>>,
    /// In a cluster, the Secrets that are now referred to (`true`) or no longer are.
    pub secrets: BTreeMap<ObjectKey, bool>,
    /// The same for the DNS names of ExternalName Services.
    pub names: BTreeMap<Name, bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub object: Object,
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn verdict(&self) -> Verdict {
        Verdict::of(&self.findings)
    }

    /// Where a finding is, if the object is from a file.
    pub fn location(&self, finding: &Finding) -> Option<Location> {
        let mut location = self.object.meta().location.clone()?;
        if finding.line != 0 {
            location.line = finding.line;
        }
        Some(location)
    }
}

pub struct Translator {
    options: Options,
    ingresses: Ingresses,
    services: Services,
    secrets: Secrets,
    has_run: bool,
}

impl Translator {
    pub fn new(options: Options) -> Self {
        Self {
            ingresses: Ingresses::default(),
            services: Services::new(&options),
            secrets: Secrets::new(options.mode),
            has_run: false,
            options,
        }
    }

    /// Takes each edited object's new content, or `None` if it does not exist.
    pub fn translate(
        &mut self,
        edits: Vec<(ObjectKey, Option<Object>)>,
        now: Timestamp,
    ) -> Translation {
        let mut output = Translation::default();
        let mut changed = self.secrets.advance(now);
        if !std::mem::replace(&mut self.has_run, true)
            && let Some(key) = &self.options.default_certificate
        {
            self.secrets.hold(key);
            changed.insert(key.clone());
        }
        for (key, object) in edits {
            output
                .reports
                .insert(key.clone(), object.as_ref().and_then(problems));
            self.edit(key, object, now, &mut changed);
        }

        for key in changed.iter().filter(|key| key.kind == Kind::Secret) {
            self.services.secret_changed(key);
        }

        let context = ingress::Context {
            options: &self.options,
            services: &mut self.services,
            secrets: &mut self.secrets,
            now,
        };
        let routing = self
            .ingresses
            .translate(&changed, context, &mut output.reports);
        let (present, removed) =
            self.services
                .take_endpoints(&self.secrets, now, &mut output.reports);
        output.changes = present;
        self.translate_default_certificate(&changed, now, &mut output);
        output.changes.extend(routing);
        output.changes.extend(removed);
        output.secrets = self.secrets.take_demand();
        output.names = self.services.take_name_demand();
        output
    }

    /// Takes effect at the next translation.
    pub fn learn(&mut self, name: &Name, answer: Answer) {
        self.services.learn(name, answer);
    }

    /// Whether a name that was asked for has yet to be resolved, or to fail.
    pub fn is_awaiting_names(&self) -> bool {
        self.services.is_awaiting_names()
    }

    /// `None` unless zones are followed.
    pub fn own_place(&self) -> Option<Place> {
        self.services.own_place()
    }

    /// When to translate again even if nothing is edited.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.secrets.next_wake()
    }

    /// How many Secrets that were asked for have neither arrived nor been found absent.
    pub fn awaited_secrets(&self) -> usize {
        self.secrets.pending_count()
    }

    /// How many Secrets in use are served from their last good pair.
    pub fn stale_certificates(&self) -> usize {
        self.secrets.stale_count()
    }

    /// Records an edit. `changed` gains the Services and Secrets whose users must be translated.
    fn edit(
        &mut self,
        key: ObjectKey,
        object: Option<Object>,
        now: Timestamp,
        changed: &mut BTreeSet<ObjectKey>,
    ) {
        if key.kind == Kind::Secret {
            changed.insert(key.clone());
        }
        let mut set_service = |key: ObjectKey, service| {
            changed.extend(self.services.set(key.clone(), service).then_some(key));
        };
        match (object, key.kind) {
            (Some(Object::Ingress(ingress)), _) => self.ingresses.set(key, Some(ingress)),
            (Some(Object::IngressClass(class)), _) => self.ingresses.set_class(key, Some(class)),
            (Some(Object::Service(service)), _) => set_service(key, Some(service)),
            (Some(Object::EndpointSlice(slice)), _) => self.services.set_slice(key, Some(slice)),
            (Some(Object::Secret(secret)), _) => self.secrets.set(key, Some(secret), now),
            (Some(Object::Node(node)), _) => self.services.set_node(key.name, Some(&node)),
            (None, Kind::Node) => self.services.set_node(key.name, None),
            (None, Kind::Ingress) => self.ingresses.set(key, None),
            (None, Kind::IngressClass) => self.ingresses.set_class(key, None),
            (None, Kind::Service) => set_service(key, None),
            (None, Kind::EndpointSlice) => self.services.set_slice(key, None),
            (None, Kind::Secret) => self.secrets.set(key, None, now),
        }
    }

    fn translate_default_certificate(
        &self,
        changed: &BTreeSet<ObjectKey>,
        now: Timestamp,
        output: &mut Translation,
    ) {
        let key = self.options.default_certificate.as_ref();
        let Some(key) = key.filter(|key| changed.contains(key)) else {
            return;
        };
        let found = self.secrets.look_up(key, now);
        let certificate = found.pair.map(|pair| pair.certificate.clone());
        let change = Change::Certificate(TableName::public(), HostPattern::Any, certificate);
        output.changes.push(change);

        let object = self.secrets.object(key);
        let mut findings = object.meta().problems.clone();
        findings.extend(
            found
                .findings
                .into_iter()
                .map(|f| f.at("--default-certificate", 0)),
        );
        let report = (!findings.is_empty()).then_some(Report { object, findings });
        output.reports.insert(key.clone(), report);
    }
}

/// In a file, even an object that nothing uses is worth a report: the mistake may be why.
fn problems(object: &Object) -> Option<Report> {
    let meta = object.meta();
    (meta.location.is_some() && !meta.problems.is_empty()).then(|| Report {
        object: object.clone(),
        findings: meta.problems.clone(),
    })
}
