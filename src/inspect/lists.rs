//! The admin page's lists. They are searched and paginated here, so that the page is fast at any
//! size.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::canaries::Canaries;
use super::search::{ListQuery, Searchable};
use super::shapes::{Certificate, Endpoints, Listener, Object, Problem, Rule, report_of};
use super::sources::StaleSource;
use super::{Inspector, words};
use crate::api::{Kind, ObjectKey, ServingState};
use crate::model::{Action, Filter, HostPattern, TableName};
use crate::redact;
use crate::table::{Route, Table};
use crate::telemetry::{FailedRequest, Metrics, Totals};
use crate::translate::Report;

const MAX_HOSTS: usize = 20;
/// Fewer errors make a backend count as failing only if it has had no other requests.
const MIN_FREQUENT_ERRORS: u64 = 3;

type LocatedRoute = (TableName, Option<HostPattern>, Arc<Route>);

/// What the rows of one list of routes share.
struct RouteIndex {
    tables: BTreeMap<TableName, Arc<Table>>,
    /// For each table that rules lead to, the table of one such rule.
    parents: BTreeMap<TableName, TableName>,
    canaries: Canaries,
}

enum Troubled<'r> {
    Source(StaleSource),
    Object(&'r ObjectKey, &'r Report),
}

struct BackendState {
    endpoints: Endpoints,
    totals: Totals,
    frequent_errors: u64,
}

impl BackendState {
    fn is_failing(&self) -> bool {
        self.frequent_errors >= self.totals.requests().clamp(1, MIN_FREQUENT_ERRORS)
    }

    fn needs_attention(&self) -> bool {
        let mut states = self.endpoints.endpoints.iter().map(|one| &*one.state);
        self.is_failing()
            || self.endpoints.available < self.endpoints.endpoint_count.max(1)
            || states.any(|state| !matches!(state, "healthy" | "unknown"))
    }
}

impl Inspector {
    pub(crate) fn listener_list(&self) -> Value {
        let describe = |one| {
            joined(
                json!(Listener::from(one)),
                json!({"id": self.listener_id(one)}),
            )
        };
        self.listeners.iter().map(describe).collect()
    }

    pub(crate) fn routes(&self, query: &ListQuery) -> Value {
        let index = self.route_index();
        let found = self.find_routes(query, &index, |_| true);
        query.paginate(found, |found| self.describe_route(&found, &index))
    }

    pub(crate) fn stale_source_count(metrics: &Metrics) -> usize {
        StaleSource::all_of(&metrics.control.source_errors.all()).len()
    }

    pub(crate) fn splits(&self, query: &ListQuery, metrics: &Metrics) -> Value {
        let is_rollout = |route: &Route| route.rule.origin.kind == Kind::TrafficRoute.name();
        let index = self.route_index();
        let is_split = |route: &Route| route.split().is_some() || is_rollout(route);
        let mut found = self.find_routes(query, &index, is_split);
        let status = |route: &Route| {
            let origin = match route.rule.action.delegation() {
                Some((delegation, _)) => &delegation.origin,
                None => is_rollout(route).then_some(&route.rule.origin)?,
            };
            let status = metrics.control.served.lock().statuses.get(origin).cloned();
            serde_json::from_str::<Value>(&status?).ok()
        };
        // Rollouts that are in progress or have failed come first.
        found.sort_by_cached_key(|(.., route)| {
            let is_settled =
                status(route).is_none_or(|status| status["conditions"][0]["reason"] == "Assigned");
            (is_settled, route.split().is_none())
        });
        query.paginate(found, |found| {
            let (.., route) = &found;
            let shares = route
                .final_split()
                .map_or_else(|| vec![(1.0, route)], |split| split.fractions().collect());
            let shares = shares.into_iter().map(|(fraction, share)| {
                let totals = share.share_totals();
                json!({
                    "action": words::outcome(&share.rule, None),
                    "percent": words::percent(fraction),
                    "requests": totals.requests,
                    "serverErrors": totals.server_errors,
                })
            });
            json!({
                "rule": self.describe_route(&found, &index),
                "shares": Value::from_iter(shares),
                "status": status(route),
            })
        })
    }

    pub(crate) fn problems(&self, query: &ListQuery, metrics: &Metrics) -> Value {
        let sources = StaleSource::all_of(&metrics.control.source_errors.all());
        let reports = self.reports.lock();
        let objects = (reports.iter()).filter(|(_, report)| report.state() != ServingState::Served);
        let mut objects = Vec::from_iter(objects);
        objects.sort_by_cached_key(|(_, report)| Reverse(report.state()));
        let objects = objects
            .into_iter()
            .map(|(key, report)| Troubled::Object(key, report));
        let mut all = Vec::from_iter(sources.into_iter().map(Troubled::Source).chain(objects));
        query.search(&mut all, |troubled| match troubled {
            Troubled::Source(source) => source.searchable(),
            Troubled::Object(key, report) => Searchable {
                names: vec![key.to_string(), key.origin().to_string()],
                text: (report.findings.iter()).fold(report.state().to_string(), |text, one| {
                    format!("{text} {} {one}", one.reason)
                }),
            },
        });
        query.paginate(all, |troubled| match troubled {
            Troubled::Source(source) => source.describe(),
            Troubled::Object(key, report) => json!({
                "object": Object::new(&key.origin(), &reports),
                "verdict": report.state(),
                "problems": Problem::all_of(report),
            }),
        })
    }

    pub(crate) fn backends(&self, query: &ListQuery) -> Value {
        let (tables, mut by_port, mut counted) = (self.tables(), BTreeMap::new(), BTreeSet::new());
        let routes = tables.values().flat_map(|table| table.routes());
        for route in routes.flat_map(|(_, route)| route.with_descendants()) {
            // An object's rules for one backend share their metrics.
            if let Some(service) = route
                .service
                .as_ref()
                .filter(|_| counted.insert(Arc::as_ptr(&route.metrics)))
            {
                let state = by_port
                    .entry(&service.port)
                    .or_insert_with(|| BackendState {
                        endpoints: Endpoints::from(&**service),
                        totals: Totals::default(),
                        frequent_errors: 0,
                    });
                state.totals = state.totals.with(&route.metrics);
                state.frequent_errors += route.metrics.frequent_errors();
            }
        }
        let mut all = Vec::from_iter(by_port);
        query.search(&mut all, |(port, state)| {
            let failing = if state.is_failing() { "failing" } else { "" };
            Searchable {
                names: vec![port.to_string()],
                text: (state.endpoints.endpoints.iter()).fold(failing.to_owned(), |text, one| {
                    let zone = one.zone.as_deref().unwrap_or_default();
                    format!("{text} {} {} {zone}", one.address, one.state)
                }),
            }
        });
        all.sort_by_cached_key(|(_, state)| {
            (
                !state.is_failing(),
                state.endpoints.available > 0,
                !state.needs_attention(),
            )
        });
        query.paginate(all, |(port, state)| {
            let counts = json!({
                "service": port.to_string(),
                "requests": state.totals.requests(),
                "serverErrors": state.totals.server_errors,
                "ejections": state.totals.ejections,
                "isFailing": state.is_failing(),
                "needsAttention": state.needs_attention(),
            });
            joined(counts, json!(state.endpoints))
        })
    }

    pub(crate) fn certificates(&self, query: &ListQuery) -> Value {
        let (tables, mut by_leaf) = (self.tables(), BTreeMap::new());
        for (host, pair) in tables.values().flat_map(|table| table.pairs()) {
            let leaf = pair.key.cert.first().map(|leaf| &**leaf);
            by_leaf
                .entry((pair.validity.end, leaf, &pair.secret))
                .or_insert((pair, BTreeSet::new()))
                .1
                .insert(host.to_string());
        }
        let mut all = Vec::from_iter(by_leaf.into_values());
        query.search(&mut all, |(pair, hosts)| {
            let certificate = Certificate::new(&pair.key);
            let issued_for = certificate.iter().flat_map(|one| {
                (one.names.iter().map(ToString::to_string)).chain([one.subject.clone()])
            });
            let secret = pair.secret.iter().map(|name| format!("Secret {name}"));
            Searchable {
                names: issued_for.chain(secret).chain(hosts.clone()).collect(),
                text: json!(certificate).to_string(),
            }
        });
        query.paginate(all, |(pair, hosts)| {
            let uses = json!({
                "secret": pair.secret,
                "hostCount": hosts.len(),
                "hosts": Vec::from_iter(hosts.iter().take(MAX_HOSTS)),
            });
            joined(uses, json!(Certificate::new(&pair.key)))
        })
    }

    /// The newest failure comes first, within each class if `server_errors_first` is true.
    pub(crate) fn failures(
        &self,
        query: &ListQuery,
        server_errors_first: bool,
        metrics: &Metrics,
    ) -> Value {
        let mut all = Vec::from_iter(
            metrics
                .workers
                .iter()
                .flat_map(|worker| worker.failures.all()),
        );
        all.sort_by_key(|FailedRequest { request, .. }| {
            Reverse((
                server_errors_first && request.outcome.is_server_error(),
                request.ended,
            ))
        });
        let mut all = Vec::from_iter(all.iter().map(|failed| self.describe_failure(failed)));
        query.search(&mut all, |failed| {
            let values = failed.as_object().into_iter().flat_map(|all| all.values());
            Searchable {
                names: values
                    .clone()
                    .filter_map(Value::as_str)
                    .map(str::to_owned)
                    .collect(),
                text: Vec::from_iter(values.map(Value::to_string)).join(" "),
            }
        });
        query.paginate(all, |failed| failed)
    }

    fn describe_failure(
        &self,
        FailedRequest {
            request: failed,
            listener,
        }: &FailedRequest,
    ) -> Value {
        let outcome = &failed.outcome;
        let grpc_status = outcome
            .grpc_status
            .map(|status| format!("gRPC status {status}"));
        json!({
            "time": Timestamp::try_from(failed.ended).ok(),
            "status": outcome.status,
            "reason": outcome.failure.unwrap_or("backend_error"),
            "detail": failed.failure_detail.as_ref().or(grpc_status.as_ref()),
            "method": failed.method,
            "scheme": failed.scheme,
            "listener": self.listener_of(listener),
            "host": failed.host,
            "path": redact::url(&failed.path),
            "requestId": failed.request_id,
            "object": failed.rule.as_ref().map(|(origin, _)| Object::new(origin, &self.reports.lock())),
            "backend": failed.backend,
            "endpoint": failed.endpoint,
            "durationMs": outcome.duration.as_micros() as f64 / 1e3,
        })
    }

    fn route_index(&self) -> RouteIndex {
        let (tables, mut parents) = (self.tables(), BTreeMap::new());
        for (name, table) in &tables {
            for (_, route) in table.routes().filter(|(_, one)| one.next_route.is_some()) {
                if let Action::Reroute(next) = &route.rule.action {
                    parents.insert(next.clone(), name.clone());
                }
            }
        }
        RouteIndex {
            tables,
            parents,
            canaries: Canaries::new(&self.reports.lock()),
        }
    }

    fn describe_route(&self, (table, host, route): &LocatedRoute, index: &RouteIndex) -> Value {
        let host = host.as_ref();
        let rule = Rule::new(table, host, &route.rule, &self.reports.lock());
        let names = [Some(table), index.parents.get(table)];
        let more = json!({
            "canary": index.canaries.of(host, &route.rule),
            "example": self.example_request(&index.tables[table], names, host, route),
        });
        joined(json!(rule), more)
    }

    /// Sorted by table and host, and then by rank.
    fn find_routes(
        &self,
        query: &ListQuery,
        RouteIndex {
            tables, canaries, ..
        }: &RouteIndex,
        is_wanted: impl Fn(&Route) -> bool,
    ) -> Vec<LocatedRoute> {
        let mut all = Vec::new();
        for (name, table) in tables {
            let routes = table.routes().filter(|(_, route)| is_wanted(route));
            all.extend(routes.map(|(host, route)| (name.clone(), host, route.clone())));
        }
        let by_url = Vec::from_iter(query.terms.iter().map(|term| {
            let routes = tables.values().flat_map(|table| term.routes_in(table));
            BTreeSet::from_iter(routes.map(std::ptr::from_ref))
        }));
        let describe = |(table, host, route): &LocatedRoute| {
            let rule = &route.rule;
            // The lock is taken for each rule, so that a search does not delay configuration
            // changes.
            let status_text = report_of(&rule.origin, &self.reports.lock()).map(|report| {
                let file = report
                    .object
                    .meta()
                    .location
                    .as_ref()
                    .map(ToString::to_string);
                format!("{} {}", report.state(), file.unwrap_or_default())
            });
            let mut names = vec![rule.origin.to_string()];
            names.extend(canaries.of(host.as_ref(), rule));
            names.extend(rule.backends().iter().map(|one| one.service.to_string()));
            names.extend(rule.filters.iter().filter_map(|filter| match filter {
                Filter::Policy(policy) => Some(policy.name.to_string()),
                _ => None,
            }));
            let host = host.as_ref().map(HostPattern::to_string);
            names.extend(host.clone());
            let texts = [
                table.0.to_string(),
                host.unwrap_or_default() + rule.path.text(),
                words::matching(rule),
                words::outcome(rule, None),
                status_text.unwrap_or_default(),
            ];
            Searchable {
                names,
                text: texts.join(" "),
            }
        };
        query.search_with(&mut all, describe, |(.., route), term| {
            by_url[term].contains(&Arc::as_ptr(route))
        });
        let public = TableName::public();
        all.sort_by(|(table, host, _), (other, others_host, _)| {
            (*table != public, table, host.is_none(), host).cmp(&(
                *other != public,
                other,
                others_host.is_none(),
                others_host,
            ))
        });
        all
    }
}

fn joined(mut fields: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut fields, more) {
        fields.extend(more);
    }
    fields
}
