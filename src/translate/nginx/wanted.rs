//! An object's settings, checked one by one against their list. What is left can be trusted to parse.

use std::collections::BTreeMap;
use std::time::Duration;

use super::catalog::{self, Entry, Support};
use super::values;
use crate::api::{Annotation, Finding, Flag, Kind, Quoted, Severity};
use crate::model::Name;
use crate::translate::annotations::MAX_TIMEOUT;

pub(super) const PREFIX: &str = "nginx.ingress.kubernetes.io";
/// Controllers that take other names and values.
const OTHER_PREFIXES: [&str; 3] = ["ingress.kubernetes.io", "nginx.org", "nginx.com"];
/// Theirs, or mistakes for one of the catalog's.
const OTHER_GUARDS: [&str; 8] = [
    "basic-auth-secret",
    "jwt-key",
    "policies",
    "location-snippets",
    "server-snippets",
    "global-auth-url",
    "block-cidrs",
    "auth-tls-ca",
];
const ABOUT_WEBSOCKETS: [&str; 2] = ["websocket-services", "enable-websocket"];

#[derive(Clone, Default, PartialEq, Eq)]
pub(in crate::translate) struct Wanted {
    given: BTreeMap<&'static str, Given>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Given {
    value: Name,
    /// With its line. `None` for one that is inherited.
    place: Option<(String, u32)>,
    /// It is under `gunwale.dev/`.
    is_ours: bool,
}

/// Whether a name under `gunwale.dev/` is for this module to judge.
pub(in crate::translate) fn is_about_access(name: &str) -> bool {
    catalog::annotation(name).is_some_and(|entry| entry.is_shared || entry.is_guard)
        || nearest_guard(name).is_some()
        || Annotation::sounds_like_guard(name)
}

fn nearest_guard(name: &str) -> Option<&'static str> {
    let guards = catalog::annotations()
        .filter(|entry| entry.is_guard)
        .map(|entry| entry.name);
    nearest(
        name,
        guards.chain(["whitelist-source-range"]).chain(OTHER_GUARDS),
    )
}

/// The one of which `name` could be a slip.
pub(super) fn nearest(
    name: &str,
    known: impl Iterator<Item = &'static str>,
) -> Option<&'static str> {
    let bare = |name: &str| {
        name.to_ascii_lowercase()
            .replace(['-', '_', '.', ' '], "")
            .replace("blacklist", "denylist")
    };
    let name = bare(name);
    let distances = known.map(|known| (strsim::osa_distance(&name, &bare(known)), known));
    let (distance, known) = distances.min()?;
    (distance <= 1 + known.len() / 10).then_some(known)
}

impl Wanted {
    /// Also says whether a guard among them cannot be honoured.
    pub(in crate::translate) fn read(
        annotations: &[Annotation],
        kind: Kind,
        findings: &mut Vec<Finding>,
    ) -> (Self, bool) {
        let (mut wanted, sound) = (Self::default(), findings.len());
        let twin = |name: &str| {
            let found = annotations
                .iter()
                .find(|one| split(&one.name) == (PREFIX, name));
            found.map(|one| one.value.trim())
        };
        for annotation in annotations {
            let (prefix, name) = split(&annotation.name);
            let (value, is_ours) = (annotation.value.trim(), prefix == "gunwale.dev");
            let place = (
                format!("metadata.annotations[{}]", Quoted(&annotation.name)),
                annotation.line,
            );
            let finding = match catalog::annotation(name) {
                _ if is_ours && !is_about_access(name) => continue,
                Some(entry) if prefix == PREFIX && kind != Kind::Ingress => {
                    Some(misplaced(entry, value))
                }
                Some(_)
                    if prefix != PREFIX
                        && !is_ours
                        && twin(name) == Some(value)
                        && kind == Kind::Ingress =>
                {
                    Some(Finding::note(
                        "NeedlessAnnotation",
                        format!("is not needed beside its twin under {PREFIX}"),
                    ))
                }
                Some(_)
                    if name.contains("modsecurity-")
                        && twin("enable-modsecurity").and_then(values::flag) == Some(false) =>
                {
                    Some(Finding::note(
                        "NeedlessAnnotation",
                        "is not needed, since enable-modsecurity is false",
                    ))
                }
                Some(entry) if prefix == PREFIX || (is_ours && entry.is_shared) => {
                    wanted.add(entry, value, place.clone(), is_ours).err()
                }
                _ => Some(stranger(prefix, name, value)),
            };
            findings.extend(finding.map(|finding| finding.at(place.0, place.1)));
        }
        (
            wanted,
            findings[sound..]
                .iter()
                .any(|finding| finding.severity == Severity::Error),
        )
    }

    /// Anything but `Ok` means that it has no effect.
    pub(super) fn add(
        &mut self,
        entry: &Entry,
        value: &str,
        place: (String, u32),
        is_ours: bool,
    ) -> Result<(), Finding> {
        let fault = |reason, message: String| match entry.is_guard {
            true => Finding::error(
                "UnsupportedGuard",
                format!("{message}, so what it covers is not served"),
            ),
            false => Finding::warning(reason, format!("{message}, and has no effect")),
        };
        match entry.support {
            _ if value.is_empty() && entry.is_guard => Err(Finding::warning(
                "InvalidAnnotation",
                "is empty, and has no effect",
            )
            .fix("fill it in, or remove it")),
            _ if value.is_empty() => Ok(()),
            Support::Needless => Err(Finding::note(
                "NeedlessAnnotation",
                format!("is not needed. {}", entry.words),
            )),
            Support::Lacking(but_for)
                if but_for
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(value)) =>
            {
                Err(Finding::note(
                    "NeedlessAnnotation",
                    "asks for what happens without it",
                ))
            }
            Support::Lacking(_) => {
                Err(fault("UnsupportedAnnotation", "is not honoured".to_owned()).fix(entry.words))
            }
            Support::Works => {
                let invalid = |expected| {
                    fault(
                        "InvalidAnnotation",
                        format!("{} is not valid", Quoted(value)),
                    )
                    .fix(format!("write {expected}"))
                };
                entry.syntax.check(value).map_err(invalid)?;
                let given = Given {
                    value: value.into(),
                    place: Some(place),
                    is_ours,
                };
                match self.given.insert(entry.name, given) {
                    Some(other) if *other.value != *value => Err(fault(
                        "InvalidAnnotation",
                        format!("gives {} a second value", entry.name),
                    )
                    .fix("keep one of them")),
                    _ => Ok(()),
                }
            }
        }
    }

    pub(super) fn inherit(&mut self, name: &'static str, value: &str) {
        self.given.entry(name).or_insert_with(|| Given {
            value: value.into(),
            place: None,
            is_ours: false,
        });
    }

    pub(super) fn inherit_all(&mut self, defaults: &Self) {
        defaults
            .given
            .iter()
            .for_each(|(name, given)| self.inherit(name, &given.value));
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.given.remove(name);
    }

    pub(in crate::translate) fn is_empty(&self) -> bool {
        self.given.is_empty()
    }

    /// It has some means of keeping strangers out.
    pub(super) fn restricts_access(&self) -> bool {
        let names = [
            "allowlist-source-range",
            "denylist-source-range",
            "auth-secret",
            "auth-url",
            "configuration-snippet",
        ];
        names.iter().any(|name| self.place(name).is_some())
    }

    /// `None` unless the object itself gives it.
    pub(super) fn place(&self, name: &str) -> Option<&(String, u32)> {
        self.given.get(name)?.place.as_ref()
    }

    pub(super) fn is_ours(&self, name: &str) -> bool {
        self.given.get(name).is_some_and(|given| given.is_ours)
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        Some(&self.given.get(name)?.value)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    pub(super) fn is(&self, name: &str, word: &str) -> bool {
        self.text(name)
            .is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        values::flag(self.text(name)?)
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    pub(super) fn count(&self, name: &str) -> Option<u32> {
        values::count(self.text(name)?)
    }

    /// Zero stands for none.
    pub(super) fn positive(&self, name: &str) -> Option<u32> {
        self.count(name).filter(|&count| count > 0)
    }

    pub(super) fn seconds(&self, name: &str) -> Option<Duration> {
        Some(Duration::from_secs(self.positive(name)?.into()).min(MAX_TIMEOUT))
    }

    pub(super) fn status(&self, name: &str) -> Option<http::StatusCode> {
        values::status(self.text(name)?)
    }

    pub(super) fn networks(&self, name: &str) -> Vec<ipnet::IpNet> {
        self.text(name)
            .and_then(values::networks)
            .unwrap_or_default()
    }
}

/// The prefix and the rest. Where a dot stands for the slash, the prefix is empty.
fn split(name: &str) -> (&str, &str) {
    name.split_once('/')
        .unwrap_or(("", name.rsplit('.').next().unwrap_or(name)))
}

/// Guards that are about how a request is forwarded, rather than whether.
fn only_shapes(guard: &str) -> bool {
    let starts = [
        "rewrite-target",
        "use-regex",
        "backend-protocol",
        "cors-",
        "proxy-ssl",
        "ssl-passthrough",
    ];
    starts.iter().any(|start| guard.starts_with(start))
}

fn is_off(value: &str) -> bool {
    value.is_empty() || matches!(value.parse(), Ok(Flag(false)))
}

/// One of nginx's, on a route that is no Ingress.
fn misplaced(entry: &Entry, value: &str) -> Finding {
    let finding = match entry.is_guard && !only_shapes(entry.name) && !is_off(value) {
        true => Finding::error(
            "UnsupportedGuard",
            "is honoured only on an Ingress, so what it covers is not served",
        ),
        false => Finding::warning("MisplacedAnnotation", "has effect only on an Ingress"),
    };
    finding.fix(match entry.is_shared {
        true => format!("write gunwale.dev/{}", entry.name),
        false => "remove it".to_owned(),
    })
}

/// One that is not in the catalog, or not under its prefix.
fn stranger(prefix: &str, name: &str, value: &str) -> Finding {
    let is_anothers = OTHER_PREFIXES.contains(&prefix);
    let fix = |meant: &str| match catalog::annotation(meant) {
        Some(entry) if prefix == "gunwale.dev" && entry.is_shared => {
            format!("write gunwale.dev/{}", entry.name)
        }
        Some(_) => format!("on an Ingress, write {PREFIX}/{meant}"),
        None => "remove it if the backend is safe without it".to_owned(),
    };
    // Another controller's are not slips, and its tuning is no danger.
    let is_restriction = |guard: &&str| !is_anothers || !only_shapes(guard);
    let is_harmless_snippet = name.contains("snippet") && !super::snippet::could_guard(value);
    let by_sound = Annotation::sounds_like_guard(name) && !name.starts_with("limit");
    let meant = if name.to_ascii_lowercase().contains("auth") {
        "auth-secret"
    } else if ["deny", "black", "block"]
        .iter()
        .any(|stem| name.contains(stem))
    {
        "denylist-source-range"
    } else {
        "allowlist-source-range"
    };
    match nearest_guard(name)
        .filter(is_restriction)
        .or(by_sound.then_some(meant))
    {
        Some(guard) if !is_off(value) && !is_harmless_snippet => {
            let message = "looks like one that restricts access, and is not honoured, so what it covers is not served";
            Finding::error("UnsupportedGuard", message).fix(fix(guard))
        }
        _ if ABOUT_WEBSOCKETS.contains(&name) => Finding::note(
            "NeedlessAnnotation",
            "is not needed. WebSocket always works",
        ),
        _ => {
            let meant = nearest(name, catalog::annotations().map(|entry| entry.name));
            let finding = match is_anothers {
                true => Finding::warning(
                    "UnsupportedAnnotation",
                    "is another controller's, and has no effect",
                ),
                false => Finding::warning(
                    "UnknownAnnotation",
                    "is unknown to ingress-nginx too, and has no effect",
                ),
            };
            finding.fix(meant.map_or("remove it".to_owned(), fix))
        }
    }
}
