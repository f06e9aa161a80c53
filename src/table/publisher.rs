use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::{HashMap, HashSet};

use super::host::optional_client_policy;
use super::keys::{LoadedKeys, set_certificate, set_sni_config};
use super::shared_routes::{self, SharedRoutes};
use super::slot::Slots;
use super::{
    CompiledHost, EndpointPublisher, FilterRefs, NextRoute, OidcEndpoints, Route, Split, Table,
};
use crate::catch_panic::catch_panic;
use crate::model::{
    Action, Backend, Change, Delegation, Filter, ForwardOptions, Host, HostPattern, MAX_REGEX_SIZE,
    Origin, PathMatch, Rule, Search, TableName, WeightedBackend,
};
use crate::telemetry::Metrics;

const SUBREQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub type SharedTable = Arc<ArcSwap<Table>>;

/// Applies changes to the tables that workers read.
pub struct Publisher {
    tables: BTreeMap<TableName, SharedTable>,
    /// When there are this many tables, the empty and unused tables are removed.
    prune_at: usize,
    endpoints: EndpointPublisher,
    metrics: Arc<Metrics>,
    slots: Slots,
    shared_routes: SharedRoutes,
    /// A rule from this kind of object is counted as a share even if it has only one backend.
    pub always_split_kind: Option<&'static str>,
}

impl Publisher {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            tables: BTreeMap::new(),
            prune_at: 0,
            endpoints: EndpointPublisher::new(metrics.clone()),
            metrics,
            slots: Slots::default(),
            shared_routes: SharedRoutes::default(),
            always_split_kind: None,
        }
    }

    pub fn endpoints(&self) -> EndpointPublisher {
        self.endpoints.clone()
    }

    pub fn table(&mut self, name: &TableName) -> SharedTable {
        if !self.tables.contains_key(name) && self.tables.len() >= self.prune_at {
            (self.tables)
                .retain(|_, table| Arc::strong_count(table) > 1 || !table.load().is_empty());
            self.prune_at = self.tables.len() * 2;
        }
        self.tables.entry(name.clone()).or_default().clone()
    }

    /// Swaps each changed table once. Endpoints take effect before the swap, so a new route never
    /// lacks its endpoints. The proxy applies listener changes itself.
    pub fn apply(&mut self, changes: Vec<Change>) {
        let mut drafts = BTreeMap::<TableName, (Table, bool)>::new();
        let mut keys = LoadedKeys::default();
        let mut retired = HashSet::default();
        for change in changes {
            let name = match change {
                // Routes in the old table may use these endpoints until the swap.
                Change::Endpoints(port, None) => {
                    retired.insert(port);
                    continue;
                }
                Change::Endpoints(port, Some(endpoints)) => {
                    retired.remove(&port);
                    self.endpoints.set(&port, endpoints);
                    continue;
                }
                Change::Listener(..) | Change::UpdateListener(_) => continue,
                Change::Host(ref name, ..)
                | Change::SniConfig(ref name, ..)
                | Change::Fallback(ref name, _)
                | Change::Clients(ref name, _)
                | Change::Certificate(ref name, ..) => name,
            };
            let (draft, differs) = drafts
                .entry(name.clone())
                .or_insert_with(|| (Table::clone(&self.table(name).load()), false));
            *differs |= match change {
                Change::Host(_, pattern, host) => self.set_host(draft, pattern, host),
                Change::Fallback(_, rule) => self.set_fallback(draft, rule),
                Change::Certificate(_, pattern, certificate) => {
                    set_certificate(draft, pattern, certificate, &mut keys)
                }
                Change::Clients(_, policy) => {
                    // An equal policy is not replaced, so that the clients' TLS sessions survive.
                    let differs = draft.clients != policy;
                    if differs {
                        draft.clients = policy;
                    }
                    differs
                }
                Change::SniConfig(_, pattern, sni_config) => {
                    set_sni_config(draft, pattern, sni_config, &mut keys)
                }
                Change::Endpoints(..) | Change::Listener(..) | Change::UpdateListener(_) => false,
            };
        }
        for (name, (draft, differs)) in drafts {
            if differs {
                self.table(&name).store(Arc::new(draft));
                self.metrics.table_swaps.add(1);
            }
        }
        for port in retired {
            self.endpoints.retire(port);
        }
    }

    fn set_host(&mut self, draft: &mut Table, pattern: HostPattern, host: Option<Host>) -> bool {
        let current = draft.hosts.get(&pattern);
        let compiled = match (current, host) {
            (None, None) => return false,
            (Some(current), Some(host)) if current.is_compiled_from(&host) => return false,
            (_, None) => None,
            (_, Some(host)) => {
                Some(self.compile_host(&host, current.map_or(&[], |host| &host.routes)))
            }
        };
        if let Some(host) = &compiled {
            draft.has_escaped_paths |= host.has_escaped_paths;
            draft.has_conditions |= host.tested.is_some();
            draft.has_access_controls |= host.controls_access;
            draft.has_optional_client_policies |= host.optional_client_policy.is_some();
            draft.has_oidc |= host.oidc.is_some();
            draft.has_denying_rules |= host
                .routes
                .iter()
                .any(|route| route.denies_all() || route.overridable_controls().next().is_some());
        }
        draft.hosts.set(pattern, compiled);
        true
    }

    fn set_fallback(&mut self, draft: &mut Table, rule: Option<Rule>) -> bool {
        let differs = draft.fallback.as_ref().map(|route| &*route.rule) != rule.as_ref();
        if differs {
            let previous = draft.fallback.take();
            draft.fallback = rule.map(|rule| self.replace_route(rule.into(), previous.as_deref()));
            draft.fallback_client_policy = optional_client_policy(draft.fallback.as_slice());
            draft.fallback_oidc = self.compile_oidc(draft.fallback.as_slice());
            draft.has_oidc |= draft.fallback_oidc.is_some();
        }
        differs
    }

    /// Unchanged rules keep their routes, and with them their regexes and the workers' state.
    fn compile_host(&mut self, host: &Host, current: &[Arc<Route>]) -> CompiledHost {
        fn identity(rule: &Rule) -> impl Eq + std::hash::Hash {
            (&rule.path, &rule.conditions, &rule.origin)
        }
        let current: HashMap<_, _> = current
            .iter()
            .map(|route| (identity(&route.rule), route))
            .collect();
        let routes = host
            .rules
            .iter()
            .map(|rule| match current.get(&identity(rule)) {
                Some(&route) if route.rule == *rule => route.clone(),
                previous => self.replace_route(rule.clone(), previous.map(|route| &***route)),
            });
        let routes: Arc<[_]> = routes.collect();
        let oidc = self.compile_oidc(&routes);
        CompiledHost::new(host, routes, oidc)
    }

    fn replace_route(&mut self, rule: Arc<Rule>, previous: Option<&Route>) -> Arc<Route> {
        let counts_whole = self.always_split_kind == Some(rule.origin.kind);
        let route = self.compile_route(rule);
        route.count_shares(previous, counts_whole, self.metrics.workers.len());
        route
    }

    fn compile_oidc(&mut self, routes: &[Arc<Route>]) -> Option<Arc<[OidcEndpoints]>> {
        OidcEndpoints::of(routes, |rule| self.compile_route(rule.into()))
    }

    fn compile_route(&mut self, rule: Arc<Rule>) -> Arc<Route> {
        let regex = catch_panic("compiling", &rule.origin, || match &rule.path {
            PathMatch::Regex(pattern, _) => {
                Search::at_start(pattern, MAX_REGEX_SIZE).ok().map(Box::new)
            }
            PathMatch::Exact(_) | PathMatch::Prefix(_) | PathMatch::StartsWith(_) => None,
        });
        let (port, next_route) = match &rule.action {
            _ if regex.is_none() => (None, None),
            Action::Forward(backend) => (Some(&backend.service), None),
            Action::Split(backends) => (None, Some(self.compile_split(&rule, backends))),
            Action::Reroute(table) => (None, Some(NextRoute::Table(self.table(table)))),
            _ => (None, None),
        };
        Arc::new(Route {
            slot: self.slots.take(),
            path: rule.path.clone(),
            has_conditions: !rule.conditions.is_empty(),
            is_refused: regex.is_none() || rule.action == Action::Refuse,
            service: port.map(|port| self.endpoints.service(port)),
            metrics: self.metrics.route(&rule.origin, port),
            next_route: next_route.map(Box::new),
            filter_refs: self.compile_filter_refs(&rule),
            regex: regex.flatten(),
            share_counts: Default::default(),
            rule,
        })
    }

    fn compile_filter_refs(&mut self, rule: &Rule) -> Option<Box<FilterRefs>> {
        let routes = rule.subrequest_backends().into_iter().map(|backend| {
            let mut filters = rule.filters.iter();
            let Some(owner) = filters.find_map(|one| shared_routes::owner(one, backend)) else {
                return self.compile_subrequest_route(&rule.origin, backend);
            };
            let key = (owner.clone(), backend.clone());
            let known = self.shared_routes.get(&key, &self.endpoints);
            known.unwrap_or_else(|| {
                let route = self.compile_subrequest_route(owner, backend);
                self.shared_routes.insert(key, &route);
                route
            })
        });
        let subrequest_routes: Box<[_]> = routes.collect();
        let details = rule.filters.iter().rev().find_map(|filter| match filter {
            Filter::Label(labels) => Some(self.metrics.details(&rule.origin, labels)),
            _ => None,
        });
        let revision = rule.filters.iter().find_map(|filter| match filter {
            Filter::Measure(one) => Some(self.metrics.revision(&one.owner, &one.revision)),
            _ => None,
        });
        (!subrequest_routes.is_empty() || details.is_some() || revision.is_some()).then(|| {
            FilterRefs {
                subrequest_routes,
                details,
                revision,
            }
            .into()
        })
    }

    fn compile_subrequest_route(&mut self, origin: &Origin, backend: &Backend) -> Arc<Route> {
        let options = ForwardOptions {
            total_timeout: Some(SUBREQUEST_TIMEOUT),
            ..ForwardOptions::default()
        };
        self.compile_route(Arc::new(Rule {
            action: Action::Forward(backend.clone()),
            forward_options: Some(options.into()),
            ..Rule::refusing(origin.clone(), PathMatch::Prefix("/".into()))
        }))
    }

    /// Each weighted backend becomes a route, with its own pool and metrics.
    fn compile_split(&mut self, rule: &Rule, backends: &[WeightedBackend]) -> NextRoute {
        let labels = rule
            .filters
            .iter()
            .filter(|filter| matches!(filter, Filter::Label(_)));
        let routes = backends.iter().map(|backend| {
            let rule = Rule {
                filters: labels.clone().chain(&backend.filters).cloned().collect(),
                action: backend.action.clone(),
                conditions: Vec::new(),
                path: rule.path.clone(),
                forward_options: forward_options_of(backend, rule),
                origin: rule.origin.clone(),
            };
            (backend.weight, self.compile_route(Arc::new(rule)))
        });
        NextRoute::Split(Split::new(routes.collect(), self.metrics.workers.len()))
    }
}

fn forward_options_of(backend: &WeightedBackend, rule: &Rule) -> Option<Arc<ForwardOptions>> {
    let delegation = Delegation::among(&backend.filters);
    let delegated = delegation.and_then(|one| one.forward_options.as_ref());
    match (delegated, &rule.forward_options) {
        (Some(delegated), Some(own)) => Some(delegated.overlay(own).into()),
        (delegated, own) => own.as_ref().or(delegated).cloned(),
    }
}
