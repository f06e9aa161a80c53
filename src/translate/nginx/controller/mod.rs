//! What `--compat ingress-nginx` reads from the controller's ConfigMaps.

mod everywhere;
pub(super) mod keys;
mod listeners;
mod streams;

use std::cmp::Reverse;

use http::{HeaderName, StatusCode};

use super::access::OF_CALLS;
use super::builder::{Builder, World};
use super::snippet::Script;
use super::strays::nearest;
use super::{Wanted, catalog};
use crate::api::{Finding, Meta, ObjectKey, Quoted, Secret, Severity};
use crate::model::{Action, Change, Filter, HostPattern, Listener, Name, PathMatch, Rule};
use crate::translate::context::{Context, Notes};
use crate::translate::hosts::{DefaultBackend, Plan, Rank, Reach, Route, Side, Spot};
use crate::translate::options::Compat;

/// What ingress-nginx does unasked.
const DEFAULTS: [(&str, &str); 8] = [
    ("backend-protocol", "HTTP"),
    ("proxy-body-size", "1m"),
    ("proxy-connect-timeout", "5"),
    ("proxy-next-upstream", "error timeout"),
    ("proxy-read-timeout", "60"),
    ("proxy-request-buffering", "on"),
    ("proxy-send-timeout", "60"),
    ("ssl-redirect", "true"),
];
const HEALTH_PATH: &str = "/healthz";

/// What holds for every Ingress. The default is for when there is no `--compat`.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::translate) struct Global {
    defaults: Wanted,
    /// `global-auth-*`, under the annotations' names.
    auth: Wanted,
    pub(super) allows_snippets: bool,
    pub(super) crosses_namespaces: bool,
    pub(super) retries_any_method: bool,
    pub(super) believes_origin: bool,
    pub(super) is_proxy_ssl_location_only: bool,
    pub(super) allowed_reply_headers: Vec<HeaderName>,
    pub(super) redirect_status: StatusCode,
    pub(super) rate_status: StatusCode,
    pub(super) crowd_status: StatusCode,
    /// Rules under these are spared the redirect to HTTPS, and authentication.
    pub(super) plain_paths: Vec<Name>,
    pub(super) open_paths: Vec<Name>,
    pub(super) setup: Vec<Filter>,
    pub(super) guards: Vec<Filter>,
    pub(super) requests: Vec<Filter>,
    pub(super) location_script: Script,
    listeners: Vec<Listener>,
}

impl Default for Global {
    fn default() -> Self {
        Self {
            defaults: Wanted::default(),
            auth: Wanted::default(),
            allows_snippets: false,
            crosses_namespaces: false,
            retries_any_method: false,
            believes_origin: false,
            is_proxy_ssl_location_only: false,
            allowed_reply_headers: Vec::new(),
            redirect_status: StatusCode::PERMANENT_REDIRECT,
            rate_status: StatusCode::SERVICE_UNAVAILABLE,
            crowd_status: StatusCode::SERVICE_UNAVAILABLE,
            plain_paths: Vec::new(),
            open_paths: Vec::new(),
            setup: Vec::new(),
            guards: Vec::new(),
            requests: Vec::new(),
            location_script: Script::default(),
            listeners: Vec::new(),
        }
    }
}

impl Global {
    /// Fills in what an Ingress leaves unsaid.
    pub(super) fn bequeath(&self, wanted: &mut Wanted) {
        if self.auth.has("auth-url")
            && !wanted.has("auth-url")
            && wanted.flag("enable-global-auth") != Some(false)
        {
            OF_CALLS.iter().for_each(|name| wanted.remove(name));
            wanted.inherit_all(&self.auth);
        }
        wanted.inherit_all(&self.defaults);
    }
}

#[derive(Default)]
pub(in crate::translate) struct Controller {
    pub global: Global,
    /// The ConfigMap is missing, or has a guard that cannot be honoured. The last good settings stay, if there are any.
    pub is_held_back: bool,
    has_been_good: bool,
    notes: Notes,
}

impl Controller {
    /// Reads the ConfigMap again. If that makes a difference, gives the listeners' part of it.
    pub(in crate::translate) fn update(
        &mut self,
        compat: &Compat,
        world: World<'_>,
    ) -> Option<Vec<Change>> {
        let (key, mut notes) = (compat.key(), Notes::default());
        let content = compat
            .config_map
            .as_ref()
            .map(|key| content(key, world, &mut notes));
        // Without it, every guard that it holds would be gone.
        for finding in notes
            .findings
            .iter_mut()
            .filter(|one| one.severity == Severity::Warning)
        {
            finding.severity = Severity::Error;
        }
        let (global, is_pending) = read(&key, content.flatten(), compat, world, &mut notes);
        let is_pending = is_pending
            || (compat.config_map.is_some() && matches!(world.secrets.content(&key), Err(None)));
        self.is_held_back = notes
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Error);
        self.notes = notes;
        // Until there has been a good one we are not ready, and `check` makes do with the rest of it.
        if (self.has_been_good && (is_pending || self.is_held_back)) || global == self.global {
            self.has_been_good |= !is_pending && !self.is_held_back;
            return None;
        }
        (self.global, self.has_been_good) = (global, !is_pending && !self.is_held_back);
        Some(
            self.global
                .listeners
                .iter()
                .map(|listener| Change::Retune(listener.clone().into()))
                .collect(),
        )
    }

    /// Of one of the controller's ConfigMaps.
    pub(in crate::translate) fn plan(
        &self,
        meta: &Meta,
        compat: &Compat,
        context: &Context<'_>,
    ) -> Plan {
        if meta.key != compat.key() {
            return streams::plan(meta, compat, World::from(context));
        }
        let nothing = Wanted::default();
        let mut builder = Builder::new(&meta.key, &nothing, World::from(context));
        let last_resort = builder.last_resort();
        let mut findings = self.notes.findings.clone();
        if let (Some(service), Action::Respond(..)) = (&compat.default_backend, &last_resort.action)
        {
            let finding = Finding::warning(
                "ServiceNotFound",
                format!("{service} cannot be reached, so we answer 404 ourselves"),
            );
            findings.push(
                finding
                    .fix("create it, or correct the name")
                    .at("--default-backend-service", 0),
            );
        }
        // For clouds' probes, which name no host of ours.
        let health = Rule {
            action: Action::Respond(StatusCode::OK, "".into()),
            filters: vec![Filter::Unlogged],
            ..Rule::refusing(meta.key.origin(), PathMatch::Prefix(HEALTH_PATH.into()))
        };
        let rank = Rank {
            is_inexact: true,
            length: Reverse(HEALTH_PATH.len()),
            is_stand_in: true,
        };
        let health = Route {
            rule: health.into(),
            rank,
            place: Spot::Rules.on(0),
            latent: None,
        };
        Plan {
            hosts: [(Side::Public.site(HostPattern::Any), [health].into())].into(),
            default_backend: matches!(last_resort.action, Action::Forward(_)).then(|| {
                DefaultBackend {
                    rule: Rule {
                        filters: self.global.guards.clone(),
                        ..last_resort
                    }
                    .into(),
                    reach: Reach::Controller,
                    may_leave_its_hosts: true,
                    line: 0,
                }
            }),
            uses: builder
                .notes
                .uses
                .union(&self.notes.uses)
                .cloned()
                .collect(),
            findings: findings.into(),
            ..Plan::empty(meta)
        }
    }
}

fn content<'a>(key: &ObjectKey, world: World<'a>, notes: &mut Notes) -> Option<&'a Secret> {
    notes.uses.insert(key.clone());
    world
        .secrets
        .content(key)
        .map_err(|cause| notes.findings.extend(cause))
        .ok()
}

fn place(name: &str, line: u32) -> (String, u32) {
    (format!("data[{}]", Quoted(name)), line)
}

/// Also says whether it waits for another ConfigMap.
fn read(
    key: &ObjectKey,
    content: Option<&Secret>,
    compat: &Compat,
    world: World<'_>,
    notes: &mut Notes,
) -> (Global, bool) {
    let (mut own, mut global) = (Wanted::default(), Global::default());
    for entry in content.into_iter().flat_map(|content| &content.entries) {
        let (name, value, place) = (
            &*entry.name,
            String::from_utf8_lossy(&entry.value),
            place(&entry.name, entry.line),
        );
        let of_calls = name
            .strip_prefix("global-")
            .filter(|name| OF_CALLS.contains(name));
        let found = match of_calls {
            Some(name) => catalog::annotation(name).map(|entry| (*entry, &mut global.auth)),
            None if keys::DEFAULTS.contains(&name) => {
                catalog::annotation(name).map(|entry| (*entry, &mut global.defaults))
            }
            None => keys::key(name).map(|entry| (entry, &mut own)),
        };
        let added = found
            .ok_or_else(|| unknown(name))
            .and_then(|(entry, wanted)| wanted.add(&entry, value.trim(), place.clone(), false));
        notes
            .findings
            .extend(added.err().map(|finding| finding.at(place.0, place.1)));
    }
    DEFAULTS
        .into_iter()
        .for_each(|(name, value)| global.defaults.inherit(name, value));

    let mut builder = Builder::new(key, &own, world);
    builder.fill(&mut global);
    global.listeners = compat
        .listeners
        .iter()
        .map(|listener| builder.listener(listener, compat))
        .collect();
    let is_pending = builder.is_pending;
    notes.absorb(builder.notes);

    // Each Ingress will build these for itself. Here they are only checked.
    let mut builder = Builder::new(key, &global.auth, world);
    let access = builder.access(&Default::default());
    builder.guards(
        &access,
        Some(&HostPattern::Exact("host.invalid".into())),
        true,
    );
    let is_passing =
        |finding: &Finding| matches!(finding.reason, "ServiceNotFound" | "PortNotFound");
    notes.findings.extend(
        builder
            .notes
            .findings
            .into_iter()
            .filter(|finding| !is_passing(finding)),
    );
    let mut builder = Builder::new(key, &global.defaults, world);
    drop((builder.tuning(&Default::default()), builder.substitutions()));
    notes.findings.extend(builder.notes.findings);
    (global, is_pending)
}

fn unknown(name: &str) -> Finding {
    let guards = keys::KEYS
        .iter()
        .filter(|entry| entry.is_guard)
        .map(|entry| entry.name);
    let guards = guards.chain([
        "global-auth-url",
        "whitelist-source-range",
        "allowlist-source-range",
        "denylist-source-range",
        "enable-modsecurity",
    ]);
    match nearest(name, guards) {
        Some(guard) => Finding::error(
            "UnsupportedGuard",
            "looks like one that restricts access, and is not honoured",
        )
        .fix(format!("write {}", guard.replace("allowlist", "whitelist"))),
        None => Finding::warning(
            "UnknownAnnotation",
            "is unknown to ingress-nginx too, and has no effect",
        )
        .fix("remove it"),
    }
}
