//! The admin page's list of RoutePolicies.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::search::{ListQuery, Searchable};
use super::shapes::{Object, Problem};
use super::{Inspector, filter_words};
use crate::api::route_policy::TargetRef;
use crate::api::{self, ObjectKey};
use crate::model::{Filter, Name};

/// What a policy does in the tables that are being served.
#[derive(Default)]
struct Effect {
    rules: usize,
    /// The policy's filters on the first rule that it covers.
    filters: Vec<String>,
}

impl Inspector {
    pub(crate) fn policies(&self, query: &ListQuery) -> Value {
        let (effects, reports) = (self.effects(), self.reports.lock());
        let mut all = Vec::from_iter(reports.iter().filter_map(|(key, report)| {
            let api::Object::RoutePolicy(policy) = &report.object else {
                return None;
            };
            let targets = policy.spec.target_refs.iter().map(|one| target(one, key));
            Some((key, report, Vec::from_iter(targets)))
        }));
        query.search(&mut all, |(key, report, targets)| Searchable {
            names: [key.to_string()]
                .into_iter()
                .chain(targets.clone())
                .collect(),
            text: report.state().to_string(),
        });
        all.sort_by_key(|(_, report, _)| Reverse(report.state()));
        query.paginate(all, |(key, report, targets)| {
            let effect = effects.get(key.to_string().as_str());
            json!({
                "object": Object::new(&key.origin(), &reports),
                "verdict": report.state(),
                "problems": Problem::all_of(report),
                "targets": targets,
                "rules": effect.map_or(0, |effect| effect.rules),
                "filters": effect.map_or(&[][..], |effect| &effect.filters),
            })
        })
    }

    fn effects(&self) -> BTreeMap<Name, Effect> {
        let mut effects = BTreeMap::<_, Effect>::new();
        for table in self.tables().values() {
            for (_, route) in table.routes() {
                let mut of_rule = BTreeMap::<_, Vec<_>>::new();
                for filter in &route.rule.filters {
                    if let Filter::Policy(policy) = filter {
                        of_rule
                            .entry(&policy.name)
                            .or_default()
                            .extend(&policy.filters);
                    }
                }
                for (name, filters) in of_rule {
                    let effect = effects.entry(name.clone()).or_default();
                    effect.rules += 1;
                    if effect.rules == 1 {
                        effect
                            .filters
                            .extend(filters.into_iter().filter_map(filter_words::describe));
                    }
                }
            }
        }
        effects
    }
}

fn target(target: &TargetRef, policy: &ObjectKey) -> String {
    match &target.section_name {
        Some(section) => format!("{}, section {section}", target.key(policy)),
        None => target.key(policy).to_string(),
    }
}
