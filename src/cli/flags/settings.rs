//! The flags that a proxy publishes, so that `check`, `explain` and `diff` can use them.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::edge::EdgeArgs;

/// These flags choose the input, or hold a password or a path. Every other flag is published.
const PRIVATE: [&str; 8] = [
    "from",
    "context",
    "max-manifest-size",
    "max-manifest-depth",
    "auth-ca",
    "rate-limit-store-password",
    "rate-limit-store-password-file",
    "rate-limit-store-ca",
];
/// Its URL may hold a password, and only its presence affects what is served.
const STORE: &str = "rate-limit-store";
/// The API server would reject a Lease with more than 256 KiB of annotations.
const MAX_SIZE: usize = 64 << 10;

/// The flags of [`EdgeArgs`] that were given, on the command line or as variables. Put this field
/// before the [`EdgeArgs`], which take their values out of the matches.
#[derive(Debug, Default)]
pub(crate) struct GivenFlags(BTreeMap<String, Vec<OsString>>);

impl GivenFlags {
    pub(crate) fn has(&self, flag: &str) -> bool {
        self.0.contains_key(flag)
    }

    pub(crate) fn words(&self, flag: &str) -> &[OsString] {
        self.0.get(flag).map_or(&[], Vec::as_slice)
    }

    /// The flags that may be published, as a JSON list.
    pub(crate) fn to_published(&self) -> Option<String> {
        let public = self
            .0
            .iter()
            .filter(|(flag, _)| !PRIVATE.contains(&flag.as_str()));
        let words = public.flat_map(|(flag, words)| {
            words.iter().map(move |word| match flag == STORE {
                true => format!("--{STORE}=redis://hidden"),
                false => word.to_string_lossy().into_owned(),
            })
        });
        let json = serde_json::Value::from_iter(words).to_string();
        if json.len() > MAX_SIZE {
            tracing::warn!(
                "the flags are too long to publish, so `gunwale check` needs them repeated"
            );
            return None;
        }
        Some(json)
    }

    /// Parses these flags and the published flags that they do not replace. Also returns the published
    /// flags that are used, and the names of the flags that this release does not take.
    pub(crate) fn over<'p>(&self, published: &'p [String]) -> Result<Merged<'p>, clap::Error> {
        let command = edge_command();
        let name = |word: &'p str| {
            word.trim_start_matches('-')
                .split('=')
                .next()
                .unwrap_or_default()
        };
        let is_known = |word: &&'p str| {
            word.starts_with("--")
                && !PRIVATE.contains(&name(word))
                && command
                    .get_arguments()
                    .any(|arg| arg.get_long() == Some(name(word)))
        };
        let words = published.iter().map(String::as_str);
        let (used, unknown): (Vec<_>, Vec<_>) = words
            .filter(|word| !self.has(name(word)))
            .partition(is_known);
        let own = self.0.values().flatten().cloned();
        let matches = command.try_get_matches_from(own.chain(used.iter().map(OsString::from)))?;
        Ok(Merged {
            edge: EdgeArgs::from_arg_matches(&matches)?,
            unknown: unknown.into_iter().map(name).collect(),
            used,
        })
    }
}

pub(crate) struct Merged<'p> {
    pub(crate) edge: EdgeArgs,
    pub(crate) used: Vec<&'p str>,
    pub(crate) unknown: Vec<&'p str>,
}

fn edge_command() -> Command {
    EdgeArgs::augment_args(Command::new("gunwale").no_binary_name(true))
}

impl FromArgMatches for GivenFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Self::default();
        for arg in edge_command().get_arguments() {
            let (id, flag) = (arg.get_id().as_str(), arg.get_long().unwrap_or_default());
            if matches
                .value_source(id)
                .is_none_or(|source| source == ValueSource::DefaultValue)
            {
                continue;
            }
            let values = matches.get_raw(id).into_iter().flatten();
            let words = match arg.get_action().takes_values() {
                true => Vec::from_iter(values.map(|value| {
                    let mut word = OsString::from(format!("--{flag}="));
                    word.push(value);
                    word
                })),
                false => Vec::from_iter(matches.get_flag(id).then(|| format!("--{flag}").into())),
            };
            given.0.insert(flag.to_owned(), words);
        }
        Ok(given)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for GivenFlags {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_password_or_path_is_published() {
        for arg in edge_command().get_arguments() {
            let (flag, names) = (
                arg.get_long().unwrap(),
                arg.get_value_names().unwrap_or_default(),
            );
            let is_private = |name: &clap::builder::Str| {
                ["FILE", "PASSWORD", "URL"]
                    .iter()
                    .any(|word| name.contains(word))
            };
            if arg.is_hide_env_values_set() || names.iter().any(is_private) {
                assert!(PRIVATE.contains(&flag) || flag == STORE, "{flag}");
            }
        }
        let matches = edge_command().get_matches_from([
            "--rate-limit-store=redis://user:hunter2@store",
            "--rate-limit-store-password=hunter2",
            "--ingress-class=a,b",
            "--external-names",
        ]);
        let published = GivenFlags::from_arg_matches(&matches)
            .unwrap()
            .to_published();
        assert_eq!(
            published.unwrap(),
            r#"["--external-names","--ingress-class=a","--ingress-class=b","--rate-limit-store=redis://hidden"]"#
        );
    }
}
