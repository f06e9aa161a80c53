//! Describes the result of a dry run.

use std::collections::BTreeSet;

use http::HeaderName;

use super::explanation::{Backend, Filter, LocalResponse, NearMiss, Outcome, Request};
use super::query::{self, DEFAULT_CLIENT};
use super::shapes::{Certificate, Endpoints, Reports, Rule};
use super::{ASSUMED_ENDPOINT, ExplainQuery, Explanation, Inspector, claims, filter_words, words};
use crate::api::Quoted;
use crate::model::{self, Action, HostPattern, ListenerProtocol, TlsMode};
use crate::proxy::{DryRun, DryRunOutcome, DryRunResult, Listening, Step};
use crate::redact;
use crate::table::{Miss, MissReason};
use crate::wire::{RequestHead, http1};

const MAX_NEAR_MISSES: usize = 10;
const MAX_NAMED_LISTENERS: usize = 10;

impl Inspector {
    /// The error says what is wrong with the query.
    pub(crate) fn explain(&self, query: &ExplainQuery) -> Result<Explanation, String> {
        let request = query.parse()?;
        let candidates = self.candidates(&request, query.listener.as_deref())?;
        let mut all = Vec::from_iter(
            candidates
                .into_iter()
                .map(|one| (one, one.dry_run(&request.to_dry_run(one)))),
        );
        // We cannot know which address the name resolves to, so the most likely listener is chosen.
        all.sort_by_key(|(_, result)| {
            let host = result.winner.as_ref().map(|(host, _)| host.as_ref());
            let rank = match host {
                Some(Some(HostPattern::Exact(_))) => 0,
                Some(Some(HostPattern::Wildcard(_))) => 1,
                _ if result
                    .misses
                    .iter()
                    .any(|miss| !miss.reason.is_other_host() && miss.host != HostPattern::Any) =>
                {
                    2
                }
                Some(Some(HostPattern::Any)) => 3,
                _ => 4,
            };
            (rank, host.is_none())
        });
        let (listening, result) = all.remove(0);
        let (host, is_for_host) = (
            request.routed_host(),
            matches!(&result.winner, Some((Some(host), _)) if *host != HostPattern::Any),
        );
        let is_worth_naming = |other: &&Listening| match all
            .iter()
            .find(|(candidate, _)| std::ptr::eq(*candidate, *other))
        {
            _ if other.listener().table == listening.listener().table => false,
            Some((_, theirs)) => {
                theirs.winner.is_some() || (!is_for_host && result.winner.is_some())
            }
            None => !is_for_host && other.table().has_host(&host),
        };
        let others = names(self.listeners.iter().filter(is_worth_naming));
        let mut explainer = Explainer {
            listening,
            request: &request,
            reports: &self.reports.lock(),
            notes: BTreeSet::new(),
        };
        if !others.is_empty() {
            explainer.note(format!(
                "The request may be meant for another listener, which you can choose with the URL's port or --listener: {others}."
            ));
        }
        Ok(explainer.into_explanation(&result))
    }

    /// The result is never empty.
    fn candidates(
        &self,
        request: &query::Request,
        named: Option<&str>,
    ) -> Result<Vec<&Listening>, String> {
        let usable = self.listeners.iter().filter(|one| request.can_use(one));
        let found = match named.map(str::trim) {
            Some(name) => usable
                .clone()
                .filter(|one| *one.listener().name == *name || one.address.to_string() == name)
                .collect(),
            None => request.listeners(&self.listeners),
        };
        let (scheme, usable) = (request.scheme, names(usable));
        match (named, request.port()) {
            _ if !found.is_empty() => Ok(found),
            _ if usable.is_empty() => Err(format!("no listener takes {scheme}")),
            (Some(name), _) => Err(format!(
                "no listener for {scheme} is called {}; there are {usable}",
                Quoted(name)
            )),
            (None, Some(port)) => Err(format!(
                "no listener takes {scheme} on port {port}; there are {usable}"
            )),
            (None, None) => Err(format!("a {scheme} URL needs a port; there are {usable}")),
        }
    }
}

fn names<'l>(listeners: impl Iterator<Item = &'l Listening>) -> String {
    let names =
        listeners.map(|one| format!("{} on {}", one.listener().name.escape_debug(), one.address));
    Vec::from_iter(names.take(MAX_NAMED_LISTENERS)).join(", ")
}

struct Explainer<'a> {
    listening: &'a Listening,
    request: &'a query::Request,
    reports: &'a Reports,
    notes: BTreeSet<String>,
}

impl Explainer<'_> {
    fn into_explanation(mut self, result: &DryRun) -> Explanation {
        let listener = self.listening.listener();
        let rule = |host: Option<&HostPattern>, rule: &model::Rule| {
            Rule::new(&listener.table, host, rule, self.reports)
        };
        let describe = |miss: &Miss| {
            let rule = rule(Some(&miss.host), &miss.route.rule);
            NearMiss {
                object: rule.object.clone(),
                rule: Some(rule),
                reason: near_miss_reason(miss),
            }
        };
        let mut near_misses = claims::unserved(
            &self.request.routed_host(),
            self.listening,
            result,
            self.reports,
        );
        let count = near_misses.len() + result.misses.len();
        let mut places = (near_misses.len()..).zip(&result.misses);
        let closest_host = places.find(|(_, miss)| miss.reason.is_other_host());
        near_misses.extend(result.misses.iter().take(MAX_NEAR_MISSES).map(describe));
        near_misses.truncate(MAX_NEAR_MISSES);
        // The host may be misspelt, however many other rules came close.
        if let Some((MAX_NEAR_MISSES.., miss)) = closest_host {
            near_misses[MAX_NEAR_MISSES - 1] = describe(miss);
        }
        let rule = result
            .winner
            .as_ref()
            .map(|(host, route)| rule(host.as_ref(), &route.rule));
        self.note_handshake(result);
        if result.is_truncated {
            let count = result.outcomes.len();
            self.note(format!(
                "The splits have more outcomes than the {count} that are shown."
            ));
        }
        Explanation {
            listener: self.listening.into(),
            certificate: result.certificate.as_deref().and_then(Certificate::new),
            rule,
            more_near_misses: count - near_misses.len(),
            near_misses,
            outcomes: result
                .outcomes
                .iter()
                .map(|dry_run_outcome| self.outcome(dry_run_outcome))
                .collect(),
            notes: self.notes.into_iter().collect(),
        }
    }

    fn note_handshake(&mut self, result: &DryRun) {
        match result.handling {
            Some(TlsMode::Passthrough) if result.winner.is_none() => {}
            Some(TlsMode::Passthrough) => {
                self.note("TLS is passed through, so the backend shows its own certificate.")
            }
            Some(TlsMode::Refuse) => {
                self.note("The TLS handshake is refused: nothing is served for this name.")
            }
            _ if result.certificate.is_none() && self.listening.listener().protocol.has_tls() => {
                let mut findings = self.reports.values().flat_map(|report| &report.findings);
                self.note(match findings.any(|finding| finding.reason == "SecretAssumed") {
                    true => "No certificate for this name was found. It may be in a Secret that was not supplied or could not be read.",
                    false => "No certificate covers this name, so a self-signed one is shown.",
                })
            }
            _ => {}
        }
        if result.asks_for_certificate {
            self.note("The client is asked for a certificate, and is assumed to have a valid one.");
        }
    }

    fn outcome(&mut self, dry_run_outcome: &DryRunOutcome) -> Outcome {
        let mut outcome = Outcome {
            percent: words::percent(dry_run_outcome.chance),
            via: Vec::new(),
            filters: Vec::new(),
            answer: None,
            backend: None,
            request: None,
            lacks_credentials: !self.request.has_header("authorization")
                && dry_run_outcome.steps.iter().any(assumes_credentials),
        };
        let mut table = &self.listening.listener().table;
        for step in &dry_run_outcome.steps {
            let rule = &step.route.rule;
            outcome.via.extend(
                step.rematched_on
                    .iter()
                    .map(|host| Rule::new(table, host.as_ref(), rule, self.reports)),
            );
            outcome.filters.extend(self.filters(step));
            if let Action::Reroute(next) = &rule.action {
                table = next;
            }
        }
        let last = dry_run_outcome.steps.last();
        match &dry_run_outcome.ending {
            DryRunResult::Forwarded { head, pinned_to } => {
                outcome.backend = last.and_then(|step| self.backend(step, head.is_none()));
                outcome.request = head
                    .as_ref()
                    .map(|head| self.as_sent(head, dry_run_outcome));
                if let Some(address) = pinned_to.filter(|address| *address != ASSUMED_ENDPOINT) {
                    self.note(format!("Its session or its hash leads to {address}."));
                }
            }
            DryRunResult::Responded { status, location } => {
                let location = location
                    .as_ref()
                    .map(|url| redact::url(&String::from_utf8_lossy(url.as_bytes())));
                outcome.answer = Some(LocalResponse {
                    status: Some(status.as_u16()),
                    reason: None,
                    message: None,
                    location,
                });
            }
            DryRunResult::Failed {
                status,
                reason,
                message,
            } => {
                outcome.backend = last
                    .filter(|step| !step.was_stopped)
                    .and_then(|step| self.backend(step, false));
                outcome.answer = Some(LocalResponse {
                    status: status.map(|status| status.as_u16()),
                    reason: Some((*reason).into()),
                    message: Some(message.clone()),
                    location: None,
                });
            }
        }
        outcome
    }

    fn filters(&mut self, step: &Step) -> Vec<Filter> {
        let reached = step.heads.len() - usize::from(!step.was_stopped);
        let mut filters = Vec::new();
        for (index, filter) in step.route.rule.filters.iter().enumerate().take(reached) {
            let effect = match (step.heads.get(index + 1), filter) {
                (None, _) if step.was_rematched => Some("applies".to_owned()),
                (None, _) => Some("ends the request".to_owned()),
                (Some(_), _) if step.assumed.contains(&index) => {
                    Some("is assumed to pass; no call is made".to_owned())
                }
                (Some(_), _) if step.untaken_branches.contains(&index) => {
                    Some("does not apply".to_owned())
                }
                (Some(after), model::Filter::Policy(_)) if filter.controls_access() => {
                    difference(&step.heads[index], after).or(Some("admits the request".to_owned()))
                }
                (Some(after), model::Filter::When(_) | model::Filter::Policy(_)) => {
                    difference(&step.heads[index], after).or(Some("applies".to_owned()))
                }
                (Some(after), _) => difference(&step.heads[index], after),
            };
            if tests_address(filter) && self.request.client == DEFAULT_CLIENT {
                self.note(format!(
                    "The client is assumed to be {DEFAULT_CLIENT}; use --client for another address."
                ));
            }
            filters.extend(filter_words::describe(filter).map(|description| Filter {
                description,
                effect,
            }));
        }
        filters
    }

    fn backend(&mut self, step: &Step, is_stream: bool) -> Option<Backend> {
        let (service, protocol) = match &step.route.rule.action {
            Action::Forward(backend) => {
                (words::service(backend), words::protocol(&backend.protocol))
            }
            Action::Resolve { port, uses_tls } => {
                self.note(
                    "The host's addresses are looked up and checked only when a request comes.",
                );
                (
                    format!("{}:{port}", self.request.host()),
                    if *uses_tls {
                        "verified TLS"
                    } else {
                        "HTTP/1.1"
                    },
                )
            }
            _ => return None,
        };
        let known = step.route.service.as_deref();
        if known.is_some_and(|known| {
            known
                .endpoints()
                .iter()
                .any(|(one, _)| one.address == ASSUMED_ENDPOINT)
        }) {
            self.note(format!(
                "The endpoints of {service} are not known here, and are assumed to be ready."
            ));
        }
        let protocol = match self.listening.listener().protocol {
            ListenerProtocol::Udp => "UDP",
            other if is_stream || !other.is_http() => "TCP",
            _ => protocol,
        };
        Some(Backend {
            service,
            protocol: protocol.into(),
            endpoints: known.map(Endpoints::from).unwrap_or_default(),
        })
    }

    fn as_sent(&self, head: &RequestHead, dry_run_outcome: &DryRunOutcome) -> Request {
        let first = dry_run_outcome
            .steps
            .first()
            .and_then(|step| step.heads.first());
        let made_id = first
            .and_then(|head| head.headers.get("x-request-id"))
            .filter(|_| !self.request.has_header("x-request-id"));
        let bytes = http1::write_request(head, &dry_run_outcome.request_style());
        let fields = bytes
            .split(|&byte| byte == b'\n')
            .skip(1)
            .filter_map(|line| {
                let (name, value) = line.split_at(memchr::memchr(b':', line)?);
                let (name, value) = (
                    String::from_utf8_lossy(name).into_owned(),
                    value[1..].trim_ascii(),
                );
                // A generated id is not shown, so that the same query always gives the same output.
                let shown = match made_id.is_some_and(|id| id == value) {
                    true => "(a new id)".to_owned(),
                    false => redact::value(&name.to_ascii_lowercase(), value),
                };
                Some((name, shown))
            });
        Request {
            method: head.method.to_string(),
            target: redact::url(&String::from_utf8_lossy(head.target_to_send())),
            headers: fields.collect(),
        }
    }

    fn note(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }
}

fn difference(before: &RequestHead, after: &RequestHead) -> Option<String> {
    let mut changes = Vec::new();
    if before.target != after.target {
        changes.push(format!("makes the target {}", redact::url(&after.target)));
    }
    if let Some(host) = after.host.as_ref().filter(|_| before.host != after.host) {
        changes.push(format!(
            "makes the host {}",
            redact::value("host", host.as_bytes())
        ));
    }
    let is_new = |name: &&HeaderName| !before.headers.contains_key(*name);
    for name in before
        .headers
        .keys()
        .chain(after.headers.keys().filter(is_new))
    {
        match after.headers.contains_key(name) {
            false => changes.push(format!("removes {name}")),
            true if before.headers.get_all(name) != after.headers.get_all(name) => {
                changes.push(format!("sets {name}"))
            }
            true => {}
        }
    }
    (!changes.is_empty()).then(|| changes.join(", "))
}

fn near_miss_reason(miss: &Miss) -> String {
    match &miss.reason {
        MissReason::Unmet(condition) => format!(
            "its path matches, but it needs: {}",
            words::condition(condition)
        ),
        MissReason::Case => "its path differs in upper and lower case".into(),
        MissReason::FinalSlash => "its path differs by a final slash".into(),
        MissReason::PartOfSegment => "a prefix matches only whole segments".into(),
        MissReason::Longer => "it needs an exact match, and the request's path is longer".into(),
        MissReason::Outranked => "it matches too, but the winner has precedence".into(),
        MissReason::LessSpecific => "it matches too, but the winner's host is more specific".into(),
        MissReason::Hidden(host) => {
            format!("it matches, but requests for {host} never go on to a less specific host")
        }
        MissReason::NotAllowed => {
            "it matches, but the host is not shared with its namespace".into()
        }
        MissReason::TooDeep => "its wildcard matches only one label".into(),
        MissReason::OtherHost => "it would match, but its host is spelt differently".into(),
        MissReason::OtherHostAndRule => {
            "its host is spelt differently, and no rule of that host would match".into()
        }
        MissReason::OtherPath(_) => "its path does not match".into(),
    }
}

fn assumes_credentials(step: &Step) -> bool {
    let filters = &step.route.rule.filters;
    let mut assumed = step.assumed.iter().filter_map(|&index| filters.get(index));
    assumed.any(responds_401_without_credentials)
}

/// A sign-in may redirect instead, and an address, a certificate or an auth server may admit the
/// client.
fn responds_401_without_credentials(filter: &model::Filter) -> bool {
    match filter {
        model::Filter::Authenticate(auth) => {
            auth.passwords.is_some() && auth.satisfy_any.is_none() && auth.sign_in.is_none()
        }
        model::Filter::Identify(all) => all.oidc.is_none() && all.client_certificates.is_none(),
        model::Filter::Policy(policy) => {
            policy.filters.iter().any(responds_401_without_credentials)
        }
        other => other
            .members()
            .into_iter()
            .flatten()
            .any(responds_401_without_credentials),
    }
}

fn tests_address(filter: &model::Filter) -> bool {
    match filter {
        model::Filter::IpAccess(_) => true,
        model::Filter::Authorize(all) => all.rules.iter().any(|rule| !rule.networks.is_empty()),
        other => other.nested().any(tests_address),
    }
}
