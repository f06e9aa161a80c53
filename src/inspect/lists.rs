//! The admin page's lists. They are searched and paginated here, so that the page is fast at any
//! size.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::shapes::{Certificate, Endpoints, Listener, Object, Problem, Rule, report_of};
use super::{Inspector, words};
use crate::api::{Kind, ServingState};
use crate::model::{Filter, HostPattern, TableName};
use crate::redact;
use crate::table::Route;
use crate::telemetry::{Metrics, RequestSummary, Totals};

const MAX_HOSTS: usize = 20;

/// The part of a list that is asked for.
pub(crate) struct ListQuery {
    /// The search terms, in lower case. An item must contain all of them.
    pub(crate) words: Vec<String>,
    pub(crate) offset: usize,
    pub(crate) limit: usize,
}

impl ListQuery {
    pub(super) fn search<T>(&self, all: &mut Vec<T>, text: impl Fn(&T) -> String) {
        if !self.words.is_empty() {
            all.retain(|item| {
                let text = text(item).to_lowercase();
                self.words.iter().all(|word| text.contains(word))
            });
        }
    }

    pub(super) fn paginate<T>(&self, all: Vec<T>, describe: impl FnMut(T) -> Value) -> Value {
        let total = all.len();
        let items = all
            .into_iter()
            .skip(self.offset)
            .take(self.limit)
            .map(describe);
        json!({"total": total, "items": Value::from_iter(items)})
    }
}

type LocatedRoute = (TableName, Option<HostPattern>, Arc<Route>);

impl Inspector {
    pub(crate) fn listener_list(&self) -> Value {
        json!(Vec::from_iter(self.listeners.iter().map(Listener::from)))
    }

    pub(crate) fn routes(&self, query: &ListQuery) -> Value {
        let found = self.find_routes(query, |_| true);
        let reports = self.reports.lock();
        query.paginate(found, |(table, host, route)| {
            json!(Rule::new(&table, host.as_ref(), &route.rule, &reports))
        })
    }

    pub(crate) fn splits(&self, query: &ListQuery, metrics: &Metrics) -> Value {
        let is_rollout = |route: &Route| route.rule.origin.kind == Kind::TrafficRoute.name();
        let mut found =
            self.find_routes(query, |route| route.split().is_some() || is_rollout(route));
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
        let reports = self.reports.lock();
        query.paginate(found, |(table, host, route)| {
            let shares = route
                .final_split()
                .map_or_else(|| vec![(1.0, &route)], |split| split.fractions().collect());
            let shares = shares.into_iter().map(|(fraction, share)| {
                let totals = Totals::default().with(&share.metrics);
                json!({
                    "action": words::outcome(&share.rule, None),
                    "percent": words::percent(fraction),
                    "requests": totals.requests(),
                    "serverErrors": totals.server_errors,
                })
            });
            json!({
                "rule": Rule::new(&table, host.as_ref(), &route.rule, &reports),
                "shares": Value::from_iter(shares),
                "status": status(&route),
            })
        })
    }

    pub(crate) fn problems(&self, query: &ListQuery) -> Value {
        let reports = self.reports.lock();
        let mut all = Vec::from_iter(
            reports
                .iter()
                .filter(|(_, report)| report.state() != ServingState::Served),
        );
        query.search(&mut all, |(key, report)| {
            let findings = report.findings.iter();
            findings.fold(format!("{key} {}", report.state()), |text, one| {
                format!("{text} {} {one}", one.reason)
            })
        });
        all.sort_by_cached_key(|(_, report)| Reverse(report.state()));
        query.paginate(all, |(key, report)| {
            json!({"object": Object::new(&key.origin(), &reports), "verdict": report.state(), "problems": Problem::all_of(report)})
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
                let new = || (Endpoints::from(&**service), Totals::default());
                let (_, totals) = by_port.entry(&service.port).or_insert_with(new);
                *totals = totals.with(&route.metrics);
            }
        }
        let mut all = Vec::from_iter(by_port);
        query.search(&mut all, |(port, (shown, _))| {
            shown.endpoints.iter().fold(port.to_string(), |text, one| {
                format!(
                    "{text} {} {} {}",
                    one.address,
                    one.state,
                    one.zone.as_deref().unwrap_or_default()
                )
            })
        });
        all.sort_by_key(|(_, (shown, _))| {
            (shown.available > 0, shown.available == shown.endpoint_count)
        });
        query.paginate(all, |(port, (endpoints, totals))| {
            let counts = json!({
                "service": port.to_string(),
                "requests": totals.requests(),
                "serverErrors": totals.server_errors,
                "ejections": totals.ejections,
            });
            joined(counts, json!(endpoints))
        })
    }

    pub(crate) fn certificates(&self, query: &ListQuery) -> Value {
        let (tables, mut by_leaf) = (self.tables(), BTreeMap::new());
        for (host, pair) in tables.values().flat_map(|table| table.pairs()) {
            let order = (pair.validity.end, pair.key.cert.first().map(|leaf| &**leaf));
            by_leaf
                .entry(order)
                .or_insert((&pair.key, BTreeSet::new()))
                .1
                .insert(host.to_string());
        }
        let mut all = Vec::from_iter(by_leaf.into_values());
        query.search(&mut all, |(key, hosts)| {
            json!([hosts, Certificate::new(key)]).to_string()
        });
        query.paginate(all, |(key, hosts)| {
            let uses = json!({"hostCount": hosts.len(), "hosts": Vec::from_iter(hosts.iter().take(MAX_HOSTS))});
            joined(uses, json!(Certificate::new(key)))
        })
    }

    pub(crate) fn failures(&self, query: &ListQuery, metrics: &Metrics) -> Value {
        let mut all = Vec::from_iter(
            metrics
                .workers
                .iter()
                .flat_map(|worker| worker.failures.all()),
        );
        all.sort_by_key(|failed| Reverse(failed.ended));
        let mut all = Vec::from_iter(all.iter().map(|failed| self.describe_failure(failed)));
        query.search(&mut all, |failed| {
            Vec::from_iter(
                failed
                    .as_object()
                    .into_iter()
                    .flat_map(|fields| fields.values())
                    .map(Value::to_string),
            )
            .join(" ")
        });
        query.paginate(all, |failed| failed)
    }

    fn describe_failure(&self, failed: &RequestSummary) -> Value {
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
            "host": failed.host,
            "path": redact::url(&failed.path),
            "requestId": failed.request_id,
            "object": failed.rule.as_ref().map(|(origin, _)| Object::new(origin, &self.reports.lock())),
            "backend": failed.backend,
            "endpoint": failed.endpoint,
            "durationMs": outcome.duration.as_micros() as f64 / 1e3,
        })
    }

    /// Sorted by table and host, and then by rank.
    fn find_routes(
        &self,
        query: &ListQuery,
        is_wanted: impl Fn(&Route) -> bool,
    ) -> Vec<LocatedRoute> {
        let mut all = Vec::new();
        for (name, table) in self.tables() {
            let routes = table.routes().filter(|(_, route)| is_wanted(route));
            all.extend(routes.map(|(host, route)| (name.clone(), host, route.clone())));
        }
        query.search(&mut all, |(table, host, route)| {
            let (rule, host) = (&route.rule, host.as_ref().map(HostPattern::to_string));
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
            let url = host.unwrap_or_default() + rule.path.text();
            let policies = rule.filters.iter().filter_map(|filter| match filter {
                Filter::Policy(policy) => Some(&*policy.name),
                _ => None,
            });
            let texts = [
                Vec::from_iter(policies).join(" "),
                url,
                words::matching(rule),
                words::outcome(rule, None),
                rule.origin.to_string(),
                status_text.unwrap_or_default(),
            ];
            format!("{} {}", table.0, texts.join(" "))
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
