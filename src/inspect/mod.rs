//! What is being served, in words and JSON, for `explain`, `check`, `diff` and the admin page. It only reads.

mod canaries;
mod claims;
pub(crate) mod diff;
mod example_request;
mod example_text;
mod explain;
mod explanation;
pub(crate) mod filter_words;
mod lists;
mod policies;
mod query;
mod search;
mod shapes;
mod sources;
pub(crate) mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

pub(crate) use explanation::Explanation;
pub(crate) use query::ExplainQuery;
pub(crate) use search::ListQuery;
pub(crate) use shapes::certificate_summary;

use crate::api::{Finding, Kind, Location};
use crate::control::{SharedReports, Skipped, Snapshot};
use crate::model::{Action, HostPattern, Listener, Rule, TableName};
use crate::proxy::{Limits, Listening, StartError};
use crate::table::{NextRoute, Publisher, Table};
use crate::telemetry::{Expiries, Metrics};
use crate::translate::Report;

/// Stands for the endpoints of a backend that are not known without a running proxy.
const ASSUMED_ENDPOINT: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

pub(crate) struct Inspector {
    pub(crate) listeners: Arc<[Listening]>,
    pub(crate) reports: SharedReports,
}

impl Inspector {
    /// Inspects a proxy that would start with these listeners. No socket is opened.
    pub(crate) fn offline(
        mut snapshot: Snapshot,
        mut listeners: Vec<Listener>,
        limits: &Limits,
    ) -> Result<Self, StartError> {
        let ports = snapshot
            .rules()
            .flat_map(|(.., rule)| rule.backends())
            .map(|backend| &backend.service);
        for port in Vec::from_iter(
            ports
                .filter(|port| snapshot.translator().has_unknown_endpoints(port))
                .cloned(),
        ) {
            snapshot.model.endpoints.entry(port).or_default().members =
                vec![ASSUMED_ENDPOINT.into()];
        }
        // A policy could start health checks.
        snapshot
            .model
            .endpoints
            .values_mut()
            .for_each(|endpoints| endpoints.policy = None);
        for listener in &mut listeners {
            if let Some(updated) = snapshot
                .updated_listeners
                .iter()
                .rfind(|one| one.name == listener.name)
            {
                listener.clone_from(updated);
            }
        }
        listeners.extend(snapshot.translator().gateway_listeners());
        // Gateway listeners are already in the model, on the ports that clients use.
        let tables = BTreeSet::from_iter(listeners.iter().map(|listener| listener.table.clone()));
        let others = snapshot
            .model
            .listeners
            .values()
            .filter(|listener| !tables.contains(&listener.table));
        listeners.extend(others.map(|listener| Listener::clone(listener)));
        let skipped = snapshot.skipped().map(|Skipped { object, cause }| Report {
            findings: vec![Finding::note(
                "OtherClass",
                match object.key().kind {
                    Kind::Ingress => "it is left to another ingress class".to_owned(),
                    _ => cause,
                },
            )],
            object: object.clone(),
            outcome: None,
        });
        for report in Vec::from_iter(skipped) {
            snapshot.reports.insert(report.object.key().clone(), report);
        }
        let mut publisher = Publisher::new(Metrics::new(1));
        publisher.apply(snapshot.model.into_changes());
        let listeners = listeners
            .iter()
            .map(|listener| Listening::unbound(listener, &mut publisher, limits.clone()));
        Ok(Self {
            listeners: listeners.collect::<Result<_, _>>()?,
            reports: SharedReports::new(snapshot.reports.into()),
        })
    }

    /// The listeners' tables, and the tables that their rules lead to.
    pub(crate) fn tables(&self) -> BTreeMap<TableName, Arc<Table>> {
        let mut tables = BTreeMap::new();
        let mut found = Vec::from_iter(
            self.listeners
                .iter()
                .map(|one| (one.listener().table.clone(), one.table())),
        );
        while let Some((name, table)) = found.pop() {
            if tables.insert(name, table.clone()).is_none() {
                let routes = table
                    .routes()
                    .filter(|(_, route)| route.next_route.is_some());
                for route in routes.flat_map(|(_, route)| route.with_descendants()) {
                    if let (Action::Reroute(name), Some(NextRoute::Table(next))) =
                        (&route.rule.action, route.next_route.as_deref())
                        && !tables.contains_key(name)
                    {
                        found.push((name.clone(), next.load_full()));
                    }
                }
            }
        }
        tables
    }

    /// Where a rule is written, if its object is from a file.
    pub(crate) fn location_of(&self, rule: &Rule) -> Option<Location> {
        let reports = self.reports.lock();
        let report = shapes::report_of(&rule.origin, &reports)?;
        let has_rule = |host: &&HostPattern| {
            self.listeners.iter().any(|listener| {
                let table = listener.table();
                let routes = table.routes_for(&host.to_string());
                routes.iter().any(|route| std::ptr::eq(&*route.rule, rule))
            })
        };
        shapes::location_of(rule, report, |lines| {
            // A host also has the rules of wider hosts.
            let hosts = lines
                .iter()
                .filter_map(|one| one.host.as_ref())
                .filter(has_rule);
            hosts
                .min_by_key(|host| host.with_wildcards().count())
                .cloned()
        })
    }

    /// If a host has several certificates, the earliest expiry is used.
    pub(crate) fn expiries(&self) -> Expiries {
        let mut expiries = Expiries::new();
        for table in self.tables().values() {
            for (host, pair) in table.pairs() {
                let own = (pair.validity.end - 1, pair.secret.clone());
                let earliest = expiries.entry(host).or_insert((i64::MAX, None));
                *earliest = own.min(earliest.clone());
            }
        }
        expiries
    }
}
