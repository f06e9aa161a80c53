//! Which pod, or which of a primary and its canary, gets a request, and how the request is sent.

mod canary;
mod canary_routes;
mod connections;
mod cookie;
mod port_settings;
mod upstreams;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use canary::drop_inherited_access;
pub(super) use connections::Keepalive;
pub(super) use port_settings::PortName;
pub(crate) use upstreams::Upstreams;

use super::builder::Builder;
use super::chain::IngressRuleInfo;
use crate::api::Finding;
use crate::model::{Action, Failover, Filter, HashMethod, Hashing, Selection};
use crate::translate::annotations::Annotations;
use crate::translate::annotations::memo::Memo;
use crate::translate::ingress::hosts::Canary;
use cookie::Cookie;
use port_settings::Upstream;

const HASH_BY: &str = "upstream-hash-by";
const SERVICE_UPSTREAM: &str = "service-upstream";

/// The balancing of an Ingress's rules. Each part is built when a rule first needs it.
#[derive(Default)]
pub(super) struct BalancingByPort {
    own: Memo<Balancing>,
    /// The Service ports whose settings also depend on other Ingresses.
    shared: BTreeMap<PortName, (Arc<Upstream>, Memo<Balancing>)>,
}

/// What is the same for all rules that lead to one Service port.
#[derive(Clone)]
pub(super) struct Balancing {
    cookie: Option<Arc<Cookie>>,
    hash: Option<Filter>,
    pub uses_cluster_ip: bool,
    /// `None` unless the Ingress is a canary that gets requests.
    pub canary: Option<Arc<Canary>>,
}

impl Builder<'_> {
    pub(super) fn balancing(
        &mut self,
        by_port: &BalancingByPort,
        written: &IngressRuleInfo<'_>,
    ) -> Balancing {
        // The Ingress gets the findings about its own annotations, even if others decide.
        let own = self.memoized(&by_port.own, (), |builder| {
            builder.read_balancing(builder.annotations.is_on("canary"))
        });
        match by_port.shared.get(&written.port_name()) {
            Some((upstream, memo)) => self.memoized(memo, (), |builder| {
                builder.shared_balancing(upstream, written)
            }),
            None => own,
        }
    }

    fn read_balancing(&mut self, is_canary: bool) -> Balancing {
        let has_cookie = self.annotations.has("affinity") && !(is_canary && self.is_compatible());
        Balancing {
            cookie: has_cookie.then(|| self.cookie().into()),
            hash: self.hash(),
            uses_cluster_ip: self.annotations.is_on(SERVICE_UPSTREAM),
            canary: is_canary.then(|| self.canary().into()),
        }
    }

    fn is_compatible(&self) -> bool {
        self.compat().is_some()
    }

    fn hash(&mut self) -> Option<Filter> {
        let annotations = self.annotations;
        let subset_size = annotations.count("upstream-hash-by-subset-size");
        let method = match annotations.is_on("upstream-hash-by-subset") {
            true => HashMethod::Rendezvous(subset_size.unwrap_or(3) as u8),
            false if self.is_compatible() => HashMethod::Ring,
            false => HashMethod::Rendezvous(1),
        };
        let failover = match self.is_compatible() {
            true => Failover::Never,
            false => Failover::WhenEjected,
        };
        let key = self.optional_template(HASH_BY)?;
        Some(Filter::Select(Selection::Hash(
            key,
            Hashing { method, failover },
        )))
    }

    fn shared_balancing(
        &mut self,
        upstream: &Upstream,
        written: &IngressRuleInfo<'_>,
    ) -> Balancing {
        let mut settings = upstream.settings.clone();
        self.global.apply_defaults(&mut settings);
        let is_canary = self.annotations.is_on("canary");
        let mut builder = Builder::new(self.owner, &settings, self.inputs, self.global);
        let mut balancing = builder.read_balancing(is_canary);
        self.uses_rule_variables |= builder.uses_rule_variables;
        if !upstream.is_canary || upstream.has_stray_path {
            balancing.canary = None;
        }
        self.report_sharing(upstream, &settings, written);
        balancing
    }

    fn report_sharing(
        &mut self,
        upstream: &Upstream,
        shared: &Annotations,
        written: &IngressRuleInfo<'_>,
    ) {
        let (own, owner) = (self.annotations, &upstream.owner);
        let port = format!("Service {} port {}", written.service, written.port);
        let note = |message, fix| Finding::note("SharedBackend", message).fix(fix);
        for name in own
            .names()
            .filter(|name| own.text(name) != shared.text(name))
        {
            if let Some(source) = upstream.source_of(name).filter(|key| *key != self.owner) {
                let message =
                    format!("has no effect, as in nginx, because {source} decides it for {port}");
                self.report(name, note(message, "give both Ingresses the same value"));
            }
        }
        match (own.is_on("canary"), upstream.is_canary) {
            (true, false) => {
                let message = format!(
                    "gets no requests, as in nginx, because {owner} uses {port} and is no canary. Unlike nginx, Gunwale does not serve its paths as ordinary rules either"
                );
                self.report(
                    "canary",
                    note(message, "give the canary a Service of its own"),
                );
            }
            (true, true) if upstream.has_stray_path => {
                let message = format!(
                    "{port} gets no requests at all, as in nginx, because a canary's path or default backend for it has no primary"
                );
                self.report("canary", note(message, "remove what the primary lacks"));
            }
            (false, true) => {
                let message = format!(
                    "the rules for {port} are served. nginx drops them, because the canary {owner} uses that port"
                );
                let finding =
                    Finding::note("Differs", message).fix("give the canary a Service of its own");
                self.diagnostics.report_once(finding.at("spec", 0));
            }
            _ => {}
        }
    }

    /// Returns the filters that choose a pod of the backend in `action`.
    pub(super) fn balancing_filters(
        &self,
        balancing: &Balancing,
        written: &IngressRuleInfo<'_>,
        action: &Action,
    ) -> Vec<Filter> {
        match &balancing.cookie {
            Some(cookie) => self.affinity(cookie, written, action),
            None => Vec::from_iter(balancing.hash.clone()),
        }
    }
}
