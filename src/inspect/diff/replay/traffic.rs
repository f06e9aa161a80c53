//! Counts the logged requests in each change.

use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;

use serde::Serialize;

use super::hosts::Host;
use super::request_log::{Cause, Error, LoggedRequest, RequestLog, counted};
use super::{MAX_CANDIDATE_HOSTS, Replayer};
use crate::inspect::diff::{Diff, Kind};

/// The logged requests that are in one change.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Traffic {
    /// The requests that are certainly in the change.
    pub requests: u64,
    /// Their share, from 0 to 1. It is `None` instead of a zero that is not certain.
    share: Option<f64>,
    /// The same with the requests that may be in the change.
    pub max_requests: u64,
    max_share: f64,
    /// What the log lacks to decide those requests.
    depends_on: BTreeSet<Rc<str>>,
    #[serde(skip)]
    total: u64,
}

/// The changes that one request is in.
#[derive(Default)]
struct Affected {
    certainly: Vec<usize>,
    /// This list includes the first.
    possibly: Vec<usize>,
    depends_on: Vec<Rc<str>>,
}

/// How often something was worked out that the line does not say.
#[derive(Default)]
struct Inferred {
    host: u64,
    other_scheme: u64,
}

impl Diff<'_> {
    /// Gives each change its share of the logged requests.
    pub(crate) fn replay(&mut self, log: &RequestLog) -> Result<(), Error> {
        let (mut all, mut inferred) = (Vec::<Traffic>::new(), Inferred::default());
        let mut replayer = Replayer::new(self);
        let mut summary = log.read(|request, _| {
            let affected = replayer.affected(request, &mut inferred)?;
            for &index in &affected.possibly {
                all.resize_with(all.len().max(index + 1), Traffic::default);
                all[index].max_requests += 1;
                match affected.certainly.contains(&index) {
                    true => all[index].requests += 1,
                    false => (all[index].depends_on).extend(affected.depends_on.iter().cloned()),
                }
            }
            Ok(())
        })?;
        summary.note(
            inferred.host,
            "had no host, so each host with a rule for the logged upstream and path was tried",
        );
        summary.note(
            inferred.other_scheme,
            "had a status that only the other scheme gives, and that scheme was used",
        );
        all.resize_with(self.classes.changes.len(), Traffic::default);
        let of_requests = self.classes.indexes_of_requests();
        for (index, (change, mut traffic)) in self.classes.changes.iter_mut().zip(all).enumerate() {
            let is_unmeasured = change.kind == Kind::Undecided && !of_requests.contains(&index);
            if is_unmeasured && traffic.max_requests == 0 {
                traffic.max_requests = summary.requests;
            }
            change.traffic = Some(traffic.out_of(summary.requests));
        }
        self.requests = Some(summary);
        Ok(())
    }
}

impl<'a> Replayer<'a, '_> {
    fn affected(
        &mut self,
        request: &LoggedRequest<'_>,
        inferred: &mut Inferred,
    ) -> Result<Affected, Cause> {
        let Some(name) = &request.host else {
            let affected = self.affected_on_any_host(request, inferred)?;
            inferred.host += 1;
            return Ok(affected);
        };
        let host = self.host(name);
        match host.has_changes {
            true => Ok((self.affected_on(&host, request, None, inferred)?).unwrap_or_default()),
            false => Ok(Affected::default()),
        }
    }

    fn affected_on_any_host(
        &mut self,
        request: &LoggedRequest<'_>,
        inferred: &mut Inferred,
    ) -> Result<Affected, Cause> {
        let upstream = request.upstream().ok_or(Cause::NoHost)?;
        let Some(candidates) = self.candidates(&upstream) else {
            // A request that no rule took may have been for any host. Other teams' requests count
            // towards the total, as they do in a log that has hosts.
            return match upstream.contains("default-backend") {
                true => Err(Cause::NoHost),
                false => Ok(Affected::default()),
            };
        };
        if candidates.changed.len() > MAX_CANDIDATE_HOSTS {
            return Err(Cause::AmbiguousHost);
        }
        let (mut all, mut on_candidates) = (None, Inferred::default());
        let mut on_host = |name: &str, inferred: &mut Inferred| {
            let host = self.host(name);
            self.affected_on(&host, request, Some(&candidates.name), inferred)
        };
        for name in &candidates.changed {
            if let Some(affected) = on_host(name, &mut on_candidates)? {
                affected.merge_into(&mut all, || Some("the host".into()));
            }
        }
        // One unchanged host that may have had the request tells as much as all of them.
        if all.as_ref().is_none_or(|one| !one.possibly.is_empty()) {
            for (tried, name) in candidates.unchanged.iter().enumerate() {
                if tried == MAX_CANDIDATE_HOSTS || on_host(name, &mut on_candidates)?.is_some() {
                    Affected::default().merge_into(&mut all, || Some("the host".into()));
                    break;
                }
            }
        }
        inferred.other_scheme += on_candidates.other_scheme.min(1);
        all.ok_or(Cause::NoHost)
    }

    /// Returns `None` if the host cannot have sent the request to `upstream`.
    fn affected_on(
        &mut self,
        host: &Host<'a>,
        request: &LoggedRequest<'_>,
        upstream: Option<&str>,
        inferred: &mut Inferred,
    ) -> Result<Option<Affected>, Cause> {
        let arrivals = self.arrivals(host, request)?;
        inferred.other_scheme += u64::from(arrivals.has_other_scheme);
        let (mut all, mut previous_tls) = (None, None);
        for (index, outcomes) in &arrivals.all {
            let (listener, mut own) = (&host.listeners[*index], None);
            for way in &outcomes.ways {
                if upstream.is_none_or(|name| self.names.has(way.route, name)) {
                    let changes =
                        Vec::from_iter(way.change.iter().chain(&listener.settings).copied());
                    Affected::by(changes).merge_into(&mut own, || None);
                }
            }
            if let Some(mut own) = own {
                own.depends_on.extend(outcomes.depends_on.iter().cloned());
                let is_same_scheme =
                    previous_tls.replace(listener.has_tls) == Some(listener.has_tls);
                own.merge_into(&mut all, || match is_same_scheme {
                    true => Some("the listener".into()),
                    false => Some("the scheme".into()),
                });
            }
        }
        Ok(all)
    }
}

impl Affected {
    fn by(changes: Vec<usize>) -> Self {
        Self {
            certainly: changes.clone(),
            possibly: changes,
            depends_on: Vec::new(),
        }
    }

    /// `all` becomes what is known of a request that is described by either value.
    fn merge_into(self, all: &mut Option<Self>, difference: impl FnOnce() -> Option<Rc<str>>) {
        let Some(all) = all else {
            *all = Some(self);
            return;
        };
        if (&all.certainly, &all.possibly) != (&self.certainly, &self.possibly) {
            all.depends_on.extend(difference());
            all.certainly.retain(|one| self.certainly.contains(one));
            all.possibly.extend(self.possibly);
            all.possibly.sort_unstable();
            all.possibly.dedup();
        }
        all.depends_on.extend(self.depends_on);
    }
}

impl Traffic {
    fn out_of(self, total: u64) -> Self {
        let share = |requests: u64| requests as f64 / total as f64;
        Self {
            share: (self.requests > 0 || self.max_requests == 0).then(|| share(self.requests)),
            max_share: share(self.max_requests),
            total,
            ..self
        }
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (least, most) = (self.requests, self.max_requests);
        let [low, high] = [least, most].map(|requests| percent(requests, self.total));
        let total = counted(self.total, "request");
        if least == most {
            return write!(f, "{low} ({least} of {total})");
        }
        match least {
            _ if self.depends_on.is_empty() => {
                return f
                    .write_str("not known, because the change is not about particular requests");
            }
            0 => write!(f, "not known, at most {high} ({most} of {total})")?,
            _ => write!(f, "{low} to {high} ({least} to {most} of {total})")?,
        }
        let lacking = Vec::from_iter(self.depends_on.iter().map(|one| &**one)).join(" and ");
        write!(f, "; it depends on {lacking}, which the log lacks")
    }
}

/// A few requests are never rounded to none, nor most requests to all.
pub(super) fn percent(part: u64, total: u64) -> String {
    let rounded = (part as f64 / total as f64 * 10_000.0).round() / 100.0;
    match rounded {
        0.0 if part > 0 => "under 0.01%".to_owned(),
        100.0 if part < total => "over 99.99%".to_owned(),
        _ => format!("{rounded}%"),
    }
}
