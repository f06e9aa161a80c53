//! An object's annotations, each checked against the catalog. The values that remain are known to
//! parse.

use std::collections::BTreeMap;
use std::time::Duration;

use super::catalog::{
    self, EMPTY_MEANS_NONE, Entry, NEVER_EMPTY, NEVER_EMPTY_FOR_HOSTS, NEVER_EMPTY_WITH_AUTH_URL,
    PREFIX, Support,
};
use super::compat::{self, CompatDecision, Compatibility};
use super::unknown::{Unknown, is_about_access, misplaced, needless, refusal};
use super::values::{self, Syntax};
use crate::api::foreign::is_foreign_annotation;
use crate::api::{Annotation, Finding, Kind, Quoted, is_blank};
use crate::model::{Name, Networks};
use crate::translate::policy::timeouts::MAX_TIMEOUT;

pub(crate) const FILL_IN: &str = "give it a value, or set the template's variable. Leave it out only if no such protection is wanted";

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Annotations {
    given: BTreeMap<&'static str, Value>,
    /// The owner says that other controllers' access control need not stop the object.
    pub is_handled_elsewhere: bool,
}

#[derive(Clone, PartialEq, Eq)]
struct Value {
    value: Name,
    /// The field and its line. `None` if the value is inherited.
    location: Option<(String, u32)>,
    /// Whether the annotation is under `gunwale.dev/`.
    is_ours: bool,
    /// A list of networks is parsed once, and shared by every object that inherits it.
    networks: Option<Networks>,
}

impl Annotations {
    /// Also returns whether an access control cannot be enforced.
    pub(crate) fn read(
        given: &[Annotation],
        kind: Kind,
        compat: Option<Compatibility<'_>>,
        findings: &mut Vec<Finding>,
    ) -> (Self, bool) {
        let (mut annotations, known) = (Self::default(), findings.len());
        let is_handled_elsewhere = Annotation::is_handled_elsewhere(given);
        annotations.is_handled_elsewhere = is_handled_elsewhere;
        let prefixed = given.iter().rev().filter_map(|one| {
            let (prefix, name) = split(&one.name);
            (prefix == PREFIX).then(|| (name, one.value.trim()))
        });
        let prefixed: BTreeMap<_, _> = prefixed.collect();
        let prefixed_value = |name: &str| prefixed.get(name).copied();
        for annotation in given {
            let (prefix, name) = split(&annotation.name);
            let (value, is_ours) = (annotation.value.trim(), prefix == "gunwale.dev");
            let location = (annotation.field(), annotation.line);
            let finding = match catalog::annotation(name) {
                _ if is_ours && !is_about_access(name) => continue,
                _ if is_foreign_annotation(&annotation.name) => continue,
                Some(entry) if prefix == PREFIX && kind != Kind::Ingress => {
                    Some(misplaced(entry, value))
                }
                Some(_)
                    if prefix != PREFIX
                        && !is_ours
                        && prefixed_value(name) == Some(value)
                        && kind == Kind::Ingress =>
                {
                    let message =
                        format!("is not needed beside the same annotation under {PREFIX}");
                    Some(needless(message))
                }
                Some(_)
                    if name.contains("modsecurity-")
                        && prefixed_value("enable-modsecurity").and_then(values::flag)
                            == Some(false) =>
                {
                    Some(needless("is not needed, since enable-modsecurity is false"))
                }
                Some(entry)
                    if prefix == PREFIX
                        && let Some(compat) = &compat =>
                {
                    match compat.treatment(entry, &annotation.value) {
                        CompatDecision::Skip(finding) => Some(finding),
                        CompatDecision::Read(difference) => {
                            findings.extend(difference.map(|one| one.at(&location.0, location.1)));
                            let added = annotations.add(entry, value, location.clone(), false);
                            added.err().map(|one| compat::if_empty(entry, value, one))
                        }
                    }
                }
                Some(entry) if prefix == PREFIX || (is_ours && entry.is_shared) => annotations
                    .add(entry, value, location.clone(), is_ours)
                    .err(),
                _ => {
                    let unknown = Unknown {
                        prefix,
                        name,
                        value,
                        is_handled_elsewhere,
                        replaces_nginx: compat.is_some(),
                    };
                    Some(unknown.finding(|name| prefixed.contains_key(name)))
                }
            };
            findings.extend(finding.map(|finding| finding.at(location.0, location.1)));
        }
        (annotations, findings[known..].iter().any(Finding::is_error))
    }

    /// An error means that the annotation has no effect.
    pub(crate) fn add(
        &mut self,
        entry: &Entry,
        value: &str,
        location: (String, u32),
        is_ours: bool,
    ) -> Result<(), Finding> {
        let error = |reason, message: String| match entry.controls_access {
            true => refusal(message),
            false => Finding::warning(reason, format!("{message}, and has no effect")),
        };
        let differs = || Finding::note("Differs", format!("has no effect. {}", entry.description));
        let value = if entry.controls_access && is_blank(value) {
            ""
        } else {
            value
        };
        let is_kept = NEVER_EMPTY_WITH_AUTH_URL.contains(&entry.name)
            || NEVER_EMPTY_FOR_HOSTS.contains(&entry.name)
            || EMPTY_MEANS_NONE.contains(&entry.name);
        match entry.support {
            _ if value.is_empty() && NEVER_EMPTY.contains(&entry.name) && !is_kept => {
                Err(error("InvalidAnnotation", "is empty".to_owned()).fix(FILL_IN))
            }
            _ if value.is_empty() && entry.controls_access && !is_kept => Err(Finding::warning(
                "InvalidAnnotation",
                "is empty, and has no effect",
            )
            .fix("fill it in, or remove it")),
            _ if value.is_empty() && !is_kept => Ok(()),
            Support::NeedlessUpTo(most) if values::size(value).is_some_and(|size| size > most) => {
                Err(differs())
            }
            Support::Needless | Support::NeedlessUpTo(_) => {
                Err(needless(format!("is not needed. {}", entry.description)))
            }
            Support::Unsupported(but_for) | Support::Differs(but_for)
                if but_for
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(value)) =>
            {
                Err(needless("asks for what happens without it"))
            }
            Support::Differs(_) => Err(differs()),
            Support::Unsupported(_) => Err(error(
                "UnsupportedAnnotation",
                "is not supported".to_owned(),
            )
            .fix(entry.description)),
            Support::Works => {
                if let Err(expected) = entry.syntax.check(value) {
                    let message = format!("{} is not valid", Quoted(value));
                    return Err(
                        error("InvalidAnnotation", message).fix(format!("write {expected}"))
                    );
                }
                let given = Value {
                    value: value.into(),
                    location: Some(location),
                    is_ours,
                    networks: matches!(entry.syntax, Syntax::Networks)
                        .then(|| values::networks(value).into_iter().flatten().collect()),
                };
                match self.given.insert(entry.name, given) {
                    Some(other) if *other.value != *value => Err(error(
                        "InvalidAnnotation",
                        format!("gives {} a second value", entry.name),
                    )
                    .fix("keep one of them")),
                    _ => Ok(()),
                }
            }
        }
    }

    pub(crate) fn inherit(&mut self, name: &'static str, value: &str) {
        self.given.entry(name).or_insert_with(|| Value {
            value: value.into(),
            location: None,
            is_ours: false,
            networks: None,
        });
    }

    pub(crate) fn inherit_all(&mut self, defaults: &Self) {
        for (name, given) in &defaults.given {
            self.given.entry(name).or_insert_with(|| Value {
                value: given.value.clone(),
                location: None,
                is_ours: false,
                networks: given.networks.clone(),
            });
        }
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.given.remove(name);
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.given.retain(|name, _| is_kept(name));
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.given.keys().copied()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.given.is_empty()
    }

    /// Whether the object sets any access control itself.
    pub(crate) fn restricts_access(&self) -> bool {
        let names = [
            "allowlist-source-range",
            "denylist-source-range",
            "auth-secret",
            "auth-url",
            "configuration-snippet",
        ];
        names.iter().any(|name| self.location(name).is_some())
    }

    /// Returns `None` unless the object sets the annotation itself.
    pub(crate) fn location(&self, name: &str) -> Option<&(String, u32)> {
        self.given.get(name)?.location.as_ref()
    }

    pub(crate) fn is_ours(&self, name: &str) -> bool {
        self.given.get(name).is_some_and(|given| given.is_ours)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        Some(&self.given.get(name)?.value)
    }

    pub(crate) fn text_or<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.text(name).unwrap_or(default)
    }

    pub(crate) fn list<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        values::list(self.text_or(name, ""))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    pub(crate) fn is(&self, name: &str, word: &str) -> bool {
        self.text(name)
            .is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        values::flag(self.text(name)?)
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    pub(crate) fn is_off(&self, name: &str) -> bool {
        self.flag(name) == Some(false)
    }

    pub(crate) fn count(&self, name: &str) -> Option<u32> {
        values::count(self.text(name)?)
    }

    /// Zero is treated as not set.
    pub(crate) fn positive(&self, name: &str) -> Option<u32> {
        self.count(name).filter(|&count| count > 0)
    }

    pub(crate) fn seconds(&self, name: &str) -> Option<Duration> {
        Some(Duration::from_secs(self.positive(name)?.into()).min(MAX_TIMEOUT))
    }

    pub(crate) fn status(&self, name: &str) -> Option<http::StatusCode> {
        values::status(self.text(name)?)
    }

    pub(crate) fn networks(&self, name: &str) -> Networks {
        let networks = self
            .given
            .get(name)
            .and_then(|given| given.networks.clone());
        networks.unwrap_or_default()
    }
}

/// Splits off the prefix. If the name has a dot in place of the slash, the prefix is empty.
fn split(name: &str) -> (&str, &str) {
    name.split_once('/')
        .unwrap_or(("", name.rsplit('.').next().unwrap_or(name)))
}
