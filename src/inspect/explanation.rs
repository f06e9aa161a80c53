//! Why a request goes where it does: the JSON, and the same as text.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use super::shapes::{Certificate, Endpoints, Listener, Object, Rule};
use crate::api::Severity;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Explanation {
    pub(super) listener: Listener,
    pub(super) certificate: Option<Certificate>,
    pub(super) rule: Option<Rule>,
    pub(super) near_misses: Vec<NearMiss>,
    pub(super) more_near_misses: usize,
    pub(super) outcomes: Vec<Outcome>,
    pub(super) notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct NearMiss {
    /// `None` for an object that is not served at all.
    pub rule: Option<Rule>,
    pub object: Object,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Outcome {
    pub percent: f64,
    pub via: Vec<Rule>,
    pub filters: Vec<Filter>,
    pub answer: Option<LocalResponse>,
    pub backend: Option<Backend>,
    pub request: Option<Request>,
    /// The request has no credentials, and would get 401 where it is assumed to pass.
    #[serde(default, rename = "lacksCredentials")]
    pub lacks_credentials: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Filter {
    pub description: String,
    pub effect: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LocalResponse {
    /// `None` for a stream, which is only closed.
    pub status: Option<u16>,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub location: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Backend {
    pub service: String,
    pub protocol: String,
    #[serde(flatten)]
    pub endpoints: Endpoints,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
}

impl Explanation {
    pub(crate) fn note_if_unmatched(&mut self, note: &str) {
        if self.rule.is_none() {
            self.notes.push(note.to_owned());
        }
    }

    /// Without a running proxy, nothing has connected to the endpoints.
    pub(crate) fn forget_health(&mut self) {
        let backends = (self.outcomes.iter_mut()).filter_map(|outcome| outcome.backend.as_mut());
        let mut has_endpoints = false;
        for endpoint in backends.flat_map(|backend| &mut backend.endpoints.endpoints) {
            (endpoint.state, has_endpoints) = ("unchecked".into(), true);
        }
        if has_endpoints {
            let note = "The endpoints are listed as ready. Only a running proxy knows whether they \
                        respond; ask it with --server.";
            self.notes.push(note.to_owned());
        }
    }

    pub(crate) fn add_notes(&mut self, notes: Vec<String>) {
        self.notes.extend(notes);
    }

    /// Every share of a split must give `expected`. A backend is taken to respond with 200.
    pub(crate) fn check_status(&self, expected: u16) -> Result<(), String> {
        let status = |outcome: &Outcome| match &outcome.answer {
            _ if outcome.lacks_credentials => Some(401),
            Some(answer) => answer.status,
            None => None,
        };
        let is_forwarded = |one: &Outcome| one.answer.is_none() && !one.lacks_credentials;
        let other = self
            .outcomes
            .iter()
            .find(|one| status(one) != Some(expected) && !(expected == 200 && is_forwarded(one)));
        let found = match other.map(|one| (status(one), &one.backend)) {
            None if !self.outcomes.is_empty() => return Ok(()),
            Some((Some(status), _)) => format!("the proxy responds with {status}"),
            Some((None, Some(backend))) => {
                format!("the request goes to {}", backend.service.escape_debug())
            }
            _ => "the connection is closed without a response".to_owned(),
        };
        Err(format!("expected the status {expected}, but {found}"))
    }

    /// Each entry of `expected` is `NAME`, with optional `NAMESPACE/` and `:PORT`. The request must
    /// be able to reach each of these Services, and no other.
    pub(crate) fn check(&self, expected: &[String]) -> Result<(), String> {
        let fits = |wanted: &String, outcome: &Outcome| {
            outcome
                .backend
                .as_ref()
                .is_some_and(|Backend { service, .. }| {
                    let service = service.trim_end_matches("/udp");
                    let without_namespace =
                        service.split_once('/').map_or(service, |(_, rest)| rest);
                    let names = [service, without_namespace]
                        .map(|name| [name, name.rsplit_once(':').map_or(name, |(name, _)| name)]);
                    names
                        .as_flattened()
                        .contains(&wanted.trim().trim_end_matches("/udp"))
                })
        };
        if self
            .outcomes
            .iter()
            .all(|outcome| expected.iter().any(|wanted| fits(wanted, outcome)))
            && expected
                .iter()
                .all(|wanted| self.outcomes.iter().any(|outcome| fits(wanted, outcome)))
        {
            return Ok(());
        }
        let found = self
            .outcomes
            .iter()
            .map(|outcome| match (&outcome.backend, &outcome.answer) {
                (Some(backend), _) => backend.service.escape_debug().to_string(),
                (
                    None,
                    Some(LocalResponse {
                        status: Some(status),
                        ..
                    }),
                ) => format!("the answer {status}"),
                (None, _) => "nothing".to_owned(),
            });
        Err(format!(
            "expected {}, but found {}",
            expected.join(" and "),
            Vec::from_iter(found).join(" and ")
        ))
    }
}

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Listener {
            name,
            address,
            protocol,
        } = &self.listener;
        section(f, "Listener", [format!("{name}, {protocol} on {address}")])?;
        section(
            f,
            "Certificate",
            self.certificate.iter().map(Certificate::to_string),
        )?;
        section(
            f,
            "Rule",
            self.rule
                .as_ref()
                .map_or_else(|| vec!["none matches".into()], rule_lines),
        )?;
        let misses = self.near_misses.iter().flat_map(|miss| {
            let rule = miss
                .rule
                .as_ref()
                .map(|rule| format!("{rule}, of "))
                .unwrap_or_default();
            [
                format!("{rule}{}", miss.object),
                format!("  {}", miss.reason),
            ]
        });
        let more =
            (self.more_near_misses > 0).then(|| format!("and {} more", self.more_near_misses));
        section(f, "Near misses", misses.chain(more))?;
        let is_split = self.outcomes.len() > 1;
        for outcome in &self.outcomes {
            writeln!(f)?;
            section(
                f,
                "Share",
                is_split.then(|| format!("{}%", outcome.percent)),
            )?;
            outcome.fmt(f)?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        section(f, "Notes", self.notes.iter().cloned())
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        section(f, "Then", self.via.iter().flat_map(rule_lines))?;
        let filters = self.filters.iter().flat_map(
            |Filter {
                 description,
                 effect,
             }| {
                [
                    Some(description.clone()),
                    effect.as_ref().map(|effect| format!("  {effect}")),
                ]
            },
        );
        section(f, "Filters", filters.flatten())?;
        if let Some(Backend {
            service,
            protocol,
            endpoints: all,
        }) = &self.backend
        {
            let shown = all.endpoints.iter().map(|one| {
                let zone = one.zone.as_ref().map(|zone| format!(", in {zone}"));
                format!(
                    "  {} {}{}",
                    one.address,
                    one.state,
                    zone.unwrap_or_default()
                )
            });
            let more = all.endpoint_count.saturating_sub(all.endpoints.len());
            let more = (more > 0).then(|| format!("  and {more} more"));
            section(
                f,
                "Backend",
                [format!("{service}, by {protocol}")]
                    .into_iter()
                    .chain(shown)
                    .chain(more),
            )?;
        }
        if let Some(Request {
            method,
            target,
            headers,
        }) = &self.request
        {
            let headers = headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}"));
            section(
                f,
                "It gets",
                [format!("{method} {target}")].into_iter().chain(headers),
            )?;
        }
        section(
            f,
            "Answer",
            self.answer.iter().map(LocalResponse::to_string),
        )
    }
}

fn rule_lines(rule: &Rule) -> Vec<String> {
    // The problems belong to the rule's object, so they may be about other rules.
    let whose = if rule.action.contains("503") || rule.action.contains("500") {
        ""
    } else {
        "somewhere in it, "
    };
    let problems = rule
        .problems
        .iter()
        .filter(|problem| problem.severity != Severity::Note)
        .map(|problem| {
            let field = problem.field.as_ref().map(|field| format!("{field}: "));
            format!(
                "  {whose}{}: {}{}",
                problem.severity,
                field.unwrap_or_default(),
                problem.message
            )
        });
    [
        format!("{rule} -> {}", rule.action),
        format!("  of {}", rule.object),
    ]
    .into_iter()
    .chain(problems)
    .collect()
}

/// Text is escaped, so that user input cannot start a line or send terminal control codes.
fn section(
    f: &mut Formatter<'_>,
    mut title: &str,
    lines: impl IntoIterator<Item = String>,
) -> fmt::Result {
    for line in lines {
        write!(f, "{:13}", std::mem::take(&mut title))?;
        for character in line.chars() {
            match character {
                ' '..='~' => write!(f, "{character}")?,
                _ => write!(f, "{}", character.escape_debug())?,
            }
        }
        writeln!(f)?;
    }
    Ok(())
}

impl Display for Rule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.host {
            Some(host) => write!(f, "{host} {}", self.r#match),
            None => f.write_str("anything unmatched"),
        }
    }
}

impl Display for Object {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, " ({file}:{line})"),
            (Some(file), None) => write!(f, " ({file})"),
            (None, _) => Ok(()),
        }
    }
}

impl Display for Certificate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "for {}, by {}, until {}",
            self.names.join(", "),
            self.issuer,
            self.not_after
        )
    }
}

impl Display for LocalResponse {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "{status}")?,
            None => f.write_str("none, for")?,
        }
        let parts = [
            (" to ", &self.location),
            (" ", &self.reason),
            (": ", &self.message),
        ];
        parts.iter().try_for_each(|(before, part)| {
            part.iter().try_for_each(|text| write!(f, "{before}{text}"))
        })
    }
}
