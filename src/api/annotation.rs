use std::str::FromStr;
use std::time::Duration;

use super::{Field, Finding, Quoted};
use crate::model::Name;

const GUARD_STEMS: [&str; 12] = [
    "allowlist",
    "whitelist",
    "denylist",
    "blacklist",
    "blocklist",
    "sourcerange",
    "authbasic",
    "basicauth",
    "authsecret",
    "authurl",
    "forwardauth",
    "allowedips",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotation {
    pub name: Name,
    pub value: Name,
    pub line: u32,
}

impl Annotation {
    pub(super) fn decode_ours(annotations: &Field<'_>) -> Box<[Self]> {
        Self::decode_all(annotations, |name| name.starts_with("gunwale.dev/"))
    }

    pub(super) fn decode_for_routes(annotations: &Field<'_>) -> Box<[Self]> {
        Self::decode_all(annotations, is_for_routes)
    }

    /// For an object that takes no guards, where one would otherwise be lost without a word.
    pub(super) fn forbid_guards(annotations: &Field<'_>) {
        for (name, field) in annotations.entries() {
            if is_for_routes(name)
                && Self::sounds_like_guard(name.rsplit('/').next().unwrap_or_default())
            {
                field.invalid(
                    "restricts access only on a route",
                    "move it to each route, under gunwale.dev/",
                );
            }
        }
    }

    /// Of a name without its prefix.
    pub fn sounds_like_guard(name: &str) -> bool {
        let bare = name.to_ascii_lowercase().replace(['-', '_', '.'], "");
        GUARD_STEMS.iter().any(|stem| bare.contains(stem))
    }

    /// Those whose name is wanted. Others, such as kubectl's copy of the whole object,
    /// are not worth their memory.
    fn decode_all(annotations: &Field<'_>, is_wanted: fn(&str) -> bool) -> Box<[Self]> {
        let kept = annotations.entries().filter(|(name, _)| is_wanted(name));
        kept.map(|(name, field)| Self {
            name: name.clone(),
            value: field.name().unwrap_or_default(),
            line: field.line(),
        })
        .collect()
    }

    /// Its name after `gunwale.dev/`.
    pub fn ours(&self) -> Option<&str> {
        self.name.strip_prefix("gunwale.dev/")
    }

    /// As a finding names it.
    pub fn field(&self) -> String {
        format!("metadata.annotations[{}]", Quoted(&self.name))
    }

    /// Its value, or a warning that the default applies.
    pub fn read<T>(
        &self,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Finding> {
        read(self.value.trim()).ok_or_else(|| {
            let message = format!("{} is not valid and has no effect", Quoted(&self.value));
            Finding::warning("InvalidAnnotation", message).fix(format!("write {expected}"))
        })
    }

    pub fn duration(&self, least: Duration, most: Duration) -> Result<Duration, Finding> {
        let expected = format!(
            "a time with its unit, from {} to {}",
            Time(least),
            Time(most)
        );
        self.read(&expected, |text| {
            let Time(time) = text.parse().ok()?;
            (least..=most).contains(&time).then_some(time)
        })
    }
}

/// Ours and nginx's, misspelt or not. Other controllers' are none of our business.
fn is_for_routes(name: &str) -> bool {
    let prefix = name
        .split('/')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    matches!(
        &*prefix,
        "ingress.kubernetes.io" | "nginx.org" | "nginx.com"
    ) || prefix.starts_with("nginx.")
        || prefix.starts_with("gunwale.")
        || (prefix.contains("nginx") && prefix.contains("ingress"))
        || strsim::osa_distance(&prefix, "nginx.ingress.kubernetes.io") <= 2
}

/// A length of time such as `500ms`, `30s` or `1h30m`. Only zero may lack its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let signed = match text {
            "0" => jiff::SignedDuration::ZERO,
            _ => text.parse().map_err(drop)?,
        };
        signed.try_into().map(Self).map_err(drop)
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let signed = jiff::SignedDuration::try_from(self.0).unwrap_or(jiff::SignedDuration::MAX);
        write!(f, "{signed:#}")
    }
}

impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string().replace(' ', ""))
    }
}
