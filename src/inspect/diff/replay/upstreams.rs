//! The names that nginx logs for the backends of rules, and the hosts that have each name.

use std::ptr;
use std::rc::Rc;

use foldhash::HashMap;

use super::Replayer;
use crate::api::Kind;
use crate::model::{Action, Backend, Filter, Labels};
use crate::table::Route;

pub(super) const DEFAULT_BACKEND: &str = "upstream-default-backend";

#[derive(Default)]
pub(super) struct UpstreamNames {
    by_route: HashMap<usize, Rc<[String]>>,
    /// Only a log without hosts needs this index.
    by_name: Option<HashMap<String, Rc<Candidates>>>,
}

/// The hosts that have a rule for one upstream.
#[derive(Default)]
pub(super) struct Candidates {
    pub name: String,
    pub changed: Vec<Rc<str>>,
    pub unchanged: Vec<Rc<str>>,
}

impl UpstreamNames {
    /// Whether nginx would log `name` for a request that this rule takes, or that no rule takes.
    pub(super) fn has(&mut self, route: Option<&Route>, name: &str) -> bool {
        match route {
            Some(route) => self.of(route).iter().any(|own| own == name),
            None => name == DEFAULT_BACKEND,
        }
    }

    fn of(&mut self, route: &Route) -> &Rc<[String]> {
        let entry = self.by_route.entry(ptr::from_ref(route).addr());
        entry.or_insert_with(|| match labels(route) {
            Some(labels) => [labels.backend.to_string()].into(),
            None if route.rule.origin.kind == Kind::ConfigMap.name() => {
                [DEFAULT_BACKEND.to_owned()].into()
            }
            None => (backends(&route.rule.action).into_iter())
                .flat_map(|backend| [name_of(backend), with_any_port_name(backend)])
                .collect(),
        })
    }
}

impl Replayer<'_, '_> {
    /// Returns `None` if no rule had this upstream before the change.
    pub(super) fn candidates(&mut self, name: &str) -> Option<Rc<Candidates>> {
        if self.names.by_name.is_none() {
            self.names.by_name = Some(self.index_hosts());
        }
        let all = self.names.by_name.as_ref()?;
        // Without `--compat`, a rule knows only its port's number, and nginx may log the port's name.
        let has_number = name.rsplit('-').next()?.parse::<u16>().is_ok();
        let mut dashes = name.rmatch_indices('-').filter(|_| !has_number);
        let found = all
            .get(name)
            .or_else(|| dashes.find_map(|(at, _)| all.get(&name[..=at])));
        found.cloned()
    }

    fn index_hosts(&mut self) -> HashMap<String, Rc<Candidates>> {
        let mut all = HashMap::<String, Candidates>::default();
        for example in std::mem::take(&mut self.hosts.examples) {
            let (host, example) = (self.host(&example), Rc::<str>::from(example));
            let mut add = |name: &str| {
                let candidates = all.entry(name.to_owned()).or_default();
                let list = match host.has_changes {
                    true => &mut candidates.changed,
                    false => &mut candidates.unchanged,
                };
                list.extend((list.last() != Some(&example)).then(|| example.clone()));
            };
            add(DEFAULT_BACKEND);
            for route in host.listeners.iter().flat_map(|one| one.views[0].routes()) {
                self.names.of(route).iter().for_each(|name| add(name));
            }
        }
        let named = all
            .into_iter()
            .map(|(name, candidates)| (name.clone(), Rc::new(Candidates { name, ..candidates })));
        named.collect()
    }
}

pub(super) fn labels(route: &Route) -> Option<&Labels> {
    route
        .rule
        .filters
        .iter()
        .rev()
        .find_map(|filter| match filter {
            Filter::Label(labels) => Some(&**labels),
            _ => None,
        })
}

pub(super) fn name_of(backend: &Backend) -> String {
    format!("{}{}", with_any_port_name(backend), backend.service.port)
}

fn with_any_port_name(backend: &Backend) -> String {
    format!("{}-{}-", backend.service.namespace, backend.service.name)
}

fn backends(action: &Action) -> Vec<&Backend> {
    match action {
        Action::Forward(backend) => vec![backend],
        Action::Split(shares) => shares
            .iter()
            .flat_map(|one| backends(&one.action))
            .collect(),
        _ => Vec::new(),
    }
}
