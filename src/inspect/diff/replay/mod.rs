//! Follows logged requests through the rules.
//!
//! A line seldom has everything that rules can test. So each request is followed for every host,
//! listener and header that it may have had, and a result is certain only if all of them agree.

mod backends;
mod hosts;
mod outcomes;
mod request_log;
mod traffic;
mod upstreams;

pub(crate) use backends::{BackendReport, compare_backends};
pub(crate) use request_log::{Format, RequestLog, Summary, parse_host};
pub(crate) use traffic::Traffic;

use std::rc::Rc;

use super::Diff;
use hosts::{Host, Hosts};
use outcomes::{OutcomeCache, Outcomes};
use request_log::{Cause, LoggedRequest};
use upstreams::UpstreamNames;

/// A line without a host is followed on at most this many hosts.
const MAX_CANDIDATE_HOSTS: usize = 32;

struct Replayer<'a, 'd> {
    diff: &'d mut Diff<'a>,
    hosts: Hosts<'a>,
    cache: OutcomeCache<'a>,
    names: UpstreamNames,
}

/// The outcomes of a request on each listener that it may have come to.
struct Arrivals<'a> {
    /// Each has the index of its listener in [`Host::listeners`].
    all: Vec<(usize, Rc<Outcomes<'a>>)>,
    /// The logged status is not possible with the logged scheme.
    has_other_scheme: bool,
}

impl<'a, 'd> Replayer<'a, 'd> {
    fn new(diff: &'d mut Diff<'a>) -> Self {
        Self {
            hosts: Hosts::new(diff),
            diff,
            cache: OutcomeCache::default(),
            names: UpstreamNames::default(),
        }
    }

    fn host(&mut self, name: &str) -> Rc<Host<'a>> {
        self.hosts.get(name, self.diff)
    }

    /// The logged status often tells the scheme, for example if HTTP only gets a redirect.
    fn arrivals(
        &mut self,
        host: &Host<'a>,
        request: &LoggedRequest<'_>,
    ) -> Result<Arrivals<'a>, Cause> {
        let scheme = request.has_tls.or(request.given_tls);
        let fits = |(_, outcomes): &(usize, Rc<Outcomes<'a>>)| outcomes.can_give_status_of(request);
        let (mut all, mut has_other_scheme) = (Vec::new(), false);
        for has_tls in [true, false] {
            let is_likely = || host.has_rules(has_tls) || !host.has_rules(!has_tls);
            if scheme.map_or_else(is_likely, |own| own == has_tls) {
                self.arrive(host, has_tls, request, &mut all)?;
            }
        }
        if all.iter().any(fits) {
            all.retain(fits);
        } else if let Some(has_tls) = request.has_tls {
            // Behind a load balancer that ends TLS, the client's scheme is not the listener's.
            let mut others = Vec::new();
            self.arrive(host, !has_tls, request, &mut others)?;
            others.retain(|one| fits(one) && one.1.forwards());
            if !others.is_empty() {
                (all, has_other_scheme) = (others, true);
            }
        }
        Ok(Arrivals {
            all,
            has_other_scheme,
        })
    }

    fn arrive(
        &mut self,
        host: &Host<'a>,
        has_tls: bool,
        request: &LoggedRequest<'_>,
        all: &mut Vec<(usize, Rc<Outcomes<'a>>)>,
    ) -> Result<(), Cause> {
        for index in host.listeners_for(has_tls, request.port) {
            let outcomes =
                (self.cache).get(&host.listeners[index], request, &mut self.diff.classes)?;
            all.push((index, outcomes));
        }
        Ok(())
    }
}
