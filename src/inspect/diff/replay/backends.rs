//! Compares the backend that the rules choose with the backend that nginx logged.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::{fmt, ptr};

use serde::Serialize;

use super::hosts::Host;
use super::outcomes::{Way, matched_path};
use super::request_log::{Cause, Error, LoggedRequest, Place, RequestLog, Summary, counted};
use super::traffic::percent;
use super::upstreams::{DEFAULT_BACKEND, labels, name_of};
use super::{MAX_CANDIDATE_HOSTS, Replayer};
use crate::inspect::diff::outcome::Ending;
use crate::inspect::diff::{Diff, Side, words};
use crate::inspect::words::matching;
use crate::model::{Action, Backend, BodyFilter, Filter};
use crate::redact;
use crate::table::Route;

/// A log can name any number of upstreams.
const MAX_DIFFERENCES: usize = 1000;
const MAX_SHOWN_PATH: usize = 200;
/// nginx logs such a name after it has replaced a response with an error page.
const ERROR_PAGES: &str = "custom-default-backend-";

#[derive(Serialize)]
pub(crate) struct BackendReport {
    #[serde(flatten)]
    log: Summary,
    same: u64,
    pub different: u64,
    /// The most frequent difference comes first.
    differences: Vec<Difference>,
}

#[derive(Serialize)]
struct Difference {
    requests: u64,
    share: f64,
    nginx: String,
    gunwale: String,
    /// The object and the match of Gunwale's rule.
    rule: Option<String>,
    example: LoggedExample,
}

/// The query is left out, because it may hold credentials.
#[derive(Serialize)]
struct LoggedExample {
    method: Option<String>,
    host: Option<String>,
    path: String,
    /// The file and the number of the line.
    line: String,
}

/// What nginx did with a request.
struct NginxChoice<'l> {
    upstream: &'l str,
    /// The outer `None` means that the line does not tell.
    canary: Option<Option<&'l str>>,
    was_forwarded: bool,
}

/// What Gunwale does with a request, if that is not what nginx did.
#[derive(Clone, Copy)]
enum Verdict<'a> {
    Same,
    Other(Option<&'a Route>, Ending<'a>),
    /// The line has no host, and no host has a rule for the upstream and the path.
    NoRule,
}

pub(crate) fn compare_backends(side: &Side, log: &RequestLog) -> Result<BackendReport, Error> {
    let mut diff = Diff::new(side, side);
    let mut replayer = Replayer::new(&mut diff);
    let (mut same, mut inferred, mut groups) = (0, 0, BTreeMap::<_, Difference>::new());
    let mut summary = log.read(|request, place| {
        let upstream = request
            .upstream()
            .filter(|name| !name.starts_with(ERROR_PAGES));
        let upstream = upstream.ok_or(Cause::NoUpstream)?;
        let nginx = NginxChoice {
            upstream: &upstream,
            // nginx chooses a canary only as it forwards a request.
            canary: request
                .canary()
                .filter(|_| request.was_forwarded != Some(false)),
            was_forwarded: request.was_forwarded == Some(true),
        };
        let verdict = replayer.verdict(request, &nginx)?;
        inferred += u64::from(request.host.is_none());
        let (route, gunwale) = match verdict {
            Verdict::Same => {
                same += 1;
                return Ok(());
            }
            Verdict::Other(route, ending) => (route, describe(route, ending)),
            Verdict::NoRule => (None, "no host has a rule for this backend and path".into()),
        };
        let nginx = nginx.canary.flatten().unwrap_or(nginx.upstream).to_owned();
        let key = (
            nginx,
            gunwale,
            route.map(|one| (&one.rule.origin, &one.rule.path)),
        );
        if let Some(difference) = groups.get_mut(&key) {
            difference.requests += 1;
        } else if groups.len() < MAX_DIFFERENCES {
            let difference = Difference {
                requests: 1,
                share: 0.0,
                nginx: key.0.clone(),
                gunwale: key.1.clone(),
                rule: route.map(|one| format!("{}, {}", one.rule.origin, matching(&one.rule))),
                example: LoggedExample::new(request, place),
            };
            groups.insert(key, difference);
        }
        Ok(())
    })?;
    let mut differences = Vec::from_iter(groups.into_values());
    differences.sort_by_key(|one| Reverse(one.requests));
    for one in &mut differences {
        one.share = one.requests as f64 / summary.requests as f64;
    }
    let different = summary.requests - same;
    summary.note(
        inferred,
        "had no host, so each host with a rule for the logged upstream and path was tried",
    );
    summary.note(
        different - differences.iter().map(|one| one.requests).sum::<u64>(),
        &format!("had other differences than the {MAX_DIFFERENCES} that are listed"),
    );
    Ok(BackendReport {
        log: summary,
        same,
        different,
        differences,
    })
}

impl<'a> Replayer<'a, '_> {
    fn verdict(
        &mut self,
        request: &LoggedRequest<'_>,
        nginx: &NginxChoice<'_>,
    ) -> Result<Verdict<'a>, Cause> {
        if let Some(name) = &request.host {
            let host = self.host(name);
            return self.verdict_on(&host, request, nginx);
        }
        let Some(candidates) = self.candidates(nginx.upstream) else {
            return Ok(Verdict::NoRule);
        };
        if candidates.unchanged.len() > MAX_CANDIDATE_HOSTS {
            return Err(Cause::AmbiguousHost);
        }
        let mut all = Verdict::NoRule;
        for name in &candidates.unchanged {
            let host = self.host(name);
            all = match (all, self.verdict_on(&host, request, nginx)?) {
                (_, Verdict::Other(..)) if !self.has_rule(&host, request, nginx.upstream) => all,
                (Verdict::NoRule, own) => own,
                (Verdict::Same, Verdict::Other(..)) | (Verdict::Other(..), Verdict::Same) => {
                    return Err(Cause::AmbiguousHost);
                }
                _ => all,
            };
        }
        Ok(all)
    }

    /// Whether a rule for the upstream matches the path, even if another rule outranks it.
    fn has_rule(&mut self, host: &Host<'a>, request: &LoggedRequest<'_>, upstream: &str) -> bool {
        host.listeners.iter().any(|listener| {
            let path = matched_path(listener, request);
            let mut routes = listener.views[0].rules.candidates(&path);
            routes.any(|route| self.names.has(Some(route), upstream))
        })
    }

    /// Weights, and headers that the log lacks, give Gunwale several choices. One must be nginx's.
    fn verdict_on(
        &mut self,
        host: &Host<'a>,
        request: &LoggedRequest<'_>,
        nginx: &NginxChoice<'_>,
    ) -> Result<Verdict<'a>, Cause> {
        let arrivals = self.arrivals(host, request)?;
        let ways = || arrivals.all.iter().flat_map(|(_, outcomes)| &outcomes.ways);
        if ways().any(|way| self.is_same(way, nginx)) {
            return Ok(Verdict::Same);
        }
        if ways().any(|way| way.endings.contains(&Ending::MatchAgain)) {
            return Err(Cause::Undecided);
        }
        let has_page = |way: &Way<'_>| {
            way.route
                .is_some_and(|one| has_error_page(one, request.status))
        };
        if nginx.upstream == DEFAULT_BACKEND && ways().any(has_page) {
            return Err(Cause::NoUpstream);
        }
        let first = ways().find_map(|way| Some(Verdict::Other(way.route, *way.endings.first()?)));
        Ok(first.unwrap_or(Verdict::Other(None, Ending::NoConnection)))
    }

    fn is_same(&mut self, way: &Way<'_>, nginx: &NginxChoice<'_>) -> bool {
        self.names.has(way.route, nginx.upstream)
            && way.endings.iter().any(|ending| match ending {
                Ending::Forward(backend) => {
                    (nginx.canary).is_none_or(|logged| logged == canary(way.route, backend))
                }
                Ending::Refused(_) | Ending::NoConnection => false,
                Ending::MatchAgain => true,
                // nginx's default backend is a server that returns 404.
                _ => !nginx.was_forwarded || nginx.upstream == DEFAULT_BACKEND,
            })
    }
}

/// The canary's name, if `backend` belongs to the rule's canary.
fn canary<'a>(route: Option<&'a Route>, backend: &Backend) -> Option<&'a str> {
    let has_backend =
        |one: &&Route| matches!(&one.rule.action, Action::Forward(own) if ptr::eq(own, backend));
    route?.split()?.backends().find_map(|share| {
        let name = Some(&*labels(share)?.canary).filter(|name| !name.is_empty())?;
        (share.with_descendants().iter().any(has_backend)).then_some(name)
    })
}

fn has_error_page(route: &Route, status: Option<u16>) -> bool {
    Filter::ungrouped(&route.rule.filters)
        .into_iter()
        .any(|filter| {
            matches!(filter, Filter::Body(BodyFilter::ErrorPages(pages))
            if pages.statuses.iter().any(|one| Some(one.as_u16()) == status))
        })
}

/// A backend gets nginx's form of name, so that the two are easy to compare.
fn describe(route: Option<&Route>, ending: Ending<'_>) -> String {
    let Ending::Forward(backend) = ending else {
        return words::ending(ending);
    };
    let primary = || Some(&*labels(route?)?.backend);
    (canary(route, backend).or_else(primary)).map_or_else(|| name_of(backend), str::to_owned)
}

impl LoggedExample {
    fn new(request: &LoggedRequest<'_>, place: Place<'_>) -> Self {
        // Java servers put the session's id after a semicolon.
        let path = redact::url(request.path.split(';').next().unwrap_or_default());
        // In a real request, a UUID may be a token, as in a link that resets a password.
        let segments = path.split('/').map(|one| redact::value("", one.as_bytes()));
        let mut path = Vec::from_iter(segments).join("/");
        if path.len() > MAX_SHOWN_PATH {
            path.replace_range(path.floor_char_boundary(MAX_SHOWN_PATH).., "...");
        }
        Self {
            method: request.method.map(str::to_owned),
            host: request.host.as_deref().map(str::to_owned),
            path,
            line: place.to_string(),
        }
    }
}

impl fmt::Display for BackendReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.log.requests;
        for one in &self.differences {
            let (requests, share) = (
                counted(one.requests, "request"),
                percent(one.requests, total),
            );
            writeln!(f, "another backend than in nginx: {requests} ({share})")?;
            writeln!(f, "  nginx    {}", one.nginx)?;
            writeln!(f, "  Gunwale  {}", one.gunwale)?;
            if let Some(rule) = &one.rule {
                writeln!(f, "  rule     {}", rule.replace(char::is_control, "?"))?;
            }
            let LoggedExample {
                method,
                host,
                path,
                line,
            } = &one.example;
            let method = method
                .as_ref()
                .map_or(String::new(), |one| format!("{one} "));
            let host = host.as_deref().unwrap_or_default();
            writeln!(f, "  example  {method}{host}{path} ({line})\n")?;
        }
        writeln!(f, "{}", self.log)?;
        let (same, share) = (self.same, percent(self.same, total));
        let total = counted(total, "request");
        writeln!(
            f,
            "Gunwale chooses nginx's backend for {same} of {total} ({share})."
        )
    }
}
