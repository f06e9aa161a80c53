//! Works out the settings of a Service's ports from the Ingresses that use them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::{HASH_BY, SERVICE_UPSTREAM};
use crate::api::{Annotation, Ingress, IngressBackend, Kind, Object, ObjectKey, PathType};
use crate::model::{HostPattern, Name};
use crate::translate::annotations::catalog::PREFIX;
use crate::translate::annotations::compat::Compatibility;
use crate::translate::annotations::{Annotations, values};
use crate::translate::core::host_name::read_host;
use crate::translate::core::options::Compat;
use crate::translate::ingress::hosts::{Hosts, Plan};
use crate::translate::ingress::nginx::usage::annotation;

/// Each Ingress of a port builds its filters from the values, outside its budget. If a value is
/// longer, each Ingress keeps its own settings.
const MAX_SHARED_VALUE: usize = 1024;
const MODE: &str = "affinity-mode";

/// A Service's name, and its port's name or number as a rule writes it.
pub(in crate::translate::ingress::nginx) type PortName = (Name, Name);

type NameTest = fn(&str) -> bool;

#[derive(Default)]
pub(super) struct ServiceState {
    pub upstreams: BTreeMap<Name, Arc<Upstream>>,
    pub links: BTreeMap<Name, CanaryLink>,
}

/// The settings of a port, where they may differ from an Ingress's own.
#[derive(PartialEq)]
pub(super) struct Upstream {
    pub settings: Annotations,
    /// The Ingress that decides everything but the cookie.
    pub owner: ObjectKey,
    cookie_owner: Option<ObjectKey>,
    /// Whether `owner` is a canary.
    pub is_canary: bool,
    /// A canary names the port where it has no primary.
    pub has_stray_path: bool,
}

/// The canary of a primary's port.
#[derive(PartialEq)]
pub(in crate::translate::ingress::nginx) struct CanaryLink {
    pub(super) canary: ObjectKey,
    pub backend: PortName,
    /// The hosts that have rules for the primary's port.
    pub hosts: BTreeSet<HostPattern>,
}

impl Upstream {
    /// The Ingress whose value of this annotation counts, if the annotation is shared.
    pub(super) fn source_of(&self, name: &str) -> Option<&ObjectKey> {
        match is_about_cookie(name) {
            true => self.cookie_owner.as_ref(),
            false => is_decided_by_owner(name).then_some(&self.owner),
        }
    }
}

/// Reads each Ingress and each host at most once.
pub(super) struct PortSettingsReader<'a> {
    hosts: &'a Hosts,
    objects: &'a BTreeMap<ObjectKey, Object>,
    compat: Option<&'a Compat>,
    users: BTreeMap<&'a ObjectKey, Rc<ReferringIngress<'a>>>,
    paths: BTreeMap<HostPattern, HostPaths<'a>>,
}

pub(super) struct ReferringIngress<'a> {
    pub plan: &'a Plan,
    ingress: &'a Ingress,
    is_canary: bool,
    /// The Ingress has an annotation that other Ingresses may share.
    pub shares: bool,
    by_service: BTreeMap<Name, Vec<Location<'a>>>,
    by_host: BTreeMap<HostPattern, Vec<Location<'a>>>,
}

/// The text of a path, and whether it is exact. `None` is for a canary's default backend, which
/// stands for every path of the host `*`.
type Path<'a> = Option<(&'a str, bool)>;

/// A path of a host that leads to a port.
#[derive(Clone)]
struct Location<'a> {
    host: HostPattern,
    path: Path<'a>,
    port: PortName,
    is_default: bool,
}

/// The oldest Ingress with each path of a host, by path and namespace.
type PathOwners<'a> = BTreeMap<(Path<'a>, &'a str), (&'a Plan, PortName)>;

#[derive(Default)]
struct HostPaths<'a> {
    primaries: PathOwners<'a>,
    canaries: PathOwners<'a>,
    namespaces_with_primaries: BTreeSet<&'a str>,
}

impl<'a> PortSettingsReader<'a> {
    pub(super) fn new(
        hosts: &'a Hosts,
        objects: &'a BTreeMap<ObjectKey, Object>,
        compat: Option<&'a Compat>,
    ) -> Self {
        Self {
            hosts,
            objects,
            compat,
            users: BTreeMap::new(),
            paths: BTreeMap::new(),
        }
    }

    /// Returns the Ingresses among the plans, oldest first.
    pub(super) fn users(
        &mut self,
        plans: impl Iterator<Item = &'a Plan>,
    ) -> Vec<Rc<ReferringIngress<'a>>> {
        let users = BTreeSet::from_iter(plans).into_iter().filter_map(|plan| {
            let Object::Ingress(ingress) = self.objects.get(&plan.key)? else {
                return None;
            };
            let known = self.users.entry(&plan.key);
            Some(
                known
                    .or_insert_with(|| ReferringIngress::new(plan, ingress).into())
                    .clone(),
            )
        });
        users.collect()
    }

    pub(super) fn service(
        &mut self,
        service: &Name,
        users: &[Rc<ReferringIngress<'a>>],
        has_canaries: bool,
    ) -> ServiceState {
        let mut by_port = BTreeMap::<&Name, Vec<(&ReferringIngress<'a>, bool)>>::new();
        for user in users {
            let own = user
                .locations(service)
                .map(|one| (&one.port.1, one.is_default));
            for (port, is_default) in BTreeSet::from_iter(own) {
                by_port.entry(port).or_default().push((user, is_default));
            }
        }
        let (mut state, mut stray_ports) = (ServiceState::default(), BTreeSet::new());
        if has_canaries {
            (state.links, stray_ports) = self.canaries(service, users);
        }
        for (port, uses) in by_port {
            let upstream = upstream(&uses, stray_ports.contains(port), self.compat);
            (state.upstreams).extend(upstream.map(|upstream| (port.clone(), upstream.into())));
        }
        state
    }

    /// Returns the canary of each port, and the ports that a canary names without a primary.
    fn canaries(
        &mut self,
        service: &Name,
        users: &[Rc<ReferringIngress<'a>>],
    ) -> (BTreeMap<Name, CanaryLink>, BTreeSet<Name>) {
        let mut found = BTreeMap::<Name, (Option<(&Plan, PortName)>, BTreeSet<_>)>::new();
        let mut stray_ports = BTreeSet::new();
        for user in users {
            let namespace = &*user.plan.key.namespace;
            for Location {
                host, path, port, ..
            } in user.locations(service).cloned()
            {
                let paths = self.paths(&host);
                let owner = paths.primaries.get(&(path, namespace));
                if user.is_canary {
                    stray_ports.extend(paths.is_stray(path, namespace).then_some(port.1));
                } else if owner.is_some_and(|owner| owner.0 == user.plan && owner.1 == port) {
                    let (oldest, hosts) = found.entry(port.1.clone()).or_default();
                    let canaries = [path, None].map(|path| paths.canaries.get(&(path, namespace)));
                    let canaries = canaries.into_iter().flatten().filter(|one| one.1 != port);
                    *oldest = (oldest.take().into_iter().chain(canaries.cloned()))
                        .min_by_key(|one| one.0);
                    hosts.insert(host);
                }
            }
        }
        let links = found.into_iter().filter_map(|(port, (canary, hosts))| {
            let (canary, backend) = canary.map(|(plan, backend)| (plan.key.clone(), backend))?;
            Some((
                port,
                CanaryLink {
                    canary,
                    backend,
                    hosts,
                },
            ))
        });
        (links.collect(), stray_ports)
    }

    fn paths(&mut self, host: &HostPattern) -> &HostPaths<'a> {
        if !self.paths.contains_key(host) {
            let users = self.users(self.hosts.claimants_of(host));
            self.paths
                .insert(host.clone(), HostPaths::new(host, &users));
        }
        &self.paths[host]
    }
}

impl<'a> HostPaths<'a> {
    fn new(host: &HostPattern, users: &[Rc<ReferringIngress<'a>>]) -> Self {
        let all = users.iter().flat_map(|user| {
            let own = user.by_host.get(host).into_iter().flatten();
            own.map(move |location| (user, location))
        });
        let (mut paths, mut all) = (Self::default(), Vec::from_iter(all));
        // A default backend gets only what no rule takes.
        all.sort_by_key(|(_, location)| location.is_default);
        for (user, Location { path, port, .. }) in all {
            let namespace = &*user.plan.key.namespace;
            let owners = match user.is_canary {
                true => &mut paths.canaries,
                false => &mut paths.primaries,
            };
            (owners.entry((*path, namespace))).or_insert_with(|| (user.plan, port.clone()));
            (paths.namespaces_with_primaries).extend((!user.is_canary).then_some(namespace));
        }
        paths
    }

    fn is_stray(&self, path: Path<'a>, namespace: &str) -> bool {
        let has_primaries = self.namespaces_with_primaries.contains(namespace);
        let next = self.primaries.range((path, "")..).next();
        match path {
            None => !has_primaries,
            Some(_) => has_primaries && next.is_none_or(|((other, _), _)| *other != path),
        }
    }
}

impl<'a> ReferringIngress<'a> {
    fn new(plan: &'a Plan, ingress: &'a Ingress) -> Self {
        let mut user = Self {
            plan,
            ingress,
            is_canary: is_canary(ingress),
            shares: has_shared_annotations(ingress),
            by_service: BTreeMap::new(),
            by_host: BTreeMap::new(),
        };
        let is_granted = |host: &HostPattern| {
            (plan.extras.as_ref()).is_some_and(|extras| extras.host_config.contains_key(host))
        };
        let (root, default) = (Some(("/", false)), ingress.default_backend.as_ref());
        for rule in &ingress.rules {
            let host = rule.host.as_deref().map_or(Ok(HostPattern::Any), read_host);
            let Some(host) = host.ok().filter(is_granted) else {
                continue;
            };
            for path in &rule.paths {
                let is_exact = path.path_type == PathType::Exact;
                user.add(&host, Some((&path.path, is_exact)), &path.backend, false);
            }
            if let Some((backend, _)) = default.filter(|_| !user.is_canary) {
                user.add(&host, root, backend, true);
            }
        }
        if let Some((backend, _)) = default.filter(|_| user.is_canary || !ingress.has_rules) {
            let path = root.filter(|_| !user.is_canary);
            user.add(&HostPattern::Any, path, backend, true);
        }
        user
    }

    fn add(
        &mut self,
        host: &HostPattern,
        path: Path<'a>,
        backend: &IngressBackend,
        is_default: bool,
    ) {
        let Some(port) = port_name(backend) else {
            return;
        };
        let location = Location {
            host: host.clone(),
            path,
            port,
            is_default,
        };
        (self.by_host.entry(host.clone()).or_default()).push(location.clone());
        (self.by_service.entry(location.port.0.clone()).or_default()).push(location);
    }

    fn locations(&self, service: &Name) -> impl Iterator<Item = &Location<'a>> + use<'_, 'a> {
        self.by_service.get(service).into_iter().flatten()
    }
}

/// `uses` are oldest first, each with whether it is a default backend. Returns `None` if each
/// Ingress can follow its own annotations.
fn upstream(
    uses: &[(&ReferringIngress<'_>, bool)],
    has_stray_path: bool,
    compat: Option<&Compat>,
) -> Option<Upstream> {
    let (first, _) = uses.first()?;
    let is_shared = uses.iter().any(|(user, _)| user.plan != first.plan)
        && (uses.iter()).any(|(user, _)| user.shares);
    if !is_shared && !has_stray_path {
        return None;
    }
    // nginx makes an upstream anew for each default backend, but only once for rules.
    let last_default = uses.iter().rfind(|(_, is_default)| *is_default);
    let owner = last_default.map_or(first, |(user, _)| user);
    let of_rules = (uses.iter())
        .filter(|(user, is_default)| !is_default && !user.is_canary)
        .map(|(user, _)| user.ingress);
    let has_cookie = |ingress: &&Ingress| annotation(ingress, "affinity") == Some("cookie");
    let cookie_owner = of_rules.clone().rfind(has_cookie);
    let mode_owner = of_rules
        .clone()
        .find(|ingress| annotation(ingress, MODE).is_some());
    let sources: [(_, NameTest); 3] = [
        // The other canary annotations are ignored without `canary`.
        (Some(owner.ingress), |name| {
            name == "canary" || is_decided_by_owner(name)
        }),
        (cookie_owner, is_about_cookie),
        (mode_owner, |name| name == MODE),
    ];
    let mut settings = Annotations::default();
    for (ingress, is_taken) in sources {
        let all = ingress.iter().flat_map(|ingress| &ingress.annotations);
        let taken = Vec::from_iter(
            all.filter(|one| nginx_name(one).is_some_and(is_taken))
                .cloned(),
        );
        if taken.iter().any(|one| one.value.len() > MAX_SHARED_VALUE) {
            return None;
        }
        let compat = compat.map(|compat| Compatibility::new(&taken, compat, false));
        settings.inherit_all(&Annotations::read(&taken, Kind::Ingress, compat, &mut Vec::new()).0);
    }
    Some(Upstream {
        settings,
        owner: owner.plan.key.clone(),
        cookie_owner: cookie_owner.map(|ingress| ingress.meta.key.clone()),
        is_canary: owner.is_canary,
        has_stray_path,
    })
}

fn is_about_cookie(name: &str) -> bool {
    name == "affinity" || name.starts_with("session-cookie-")
}

fn is_decided_by_owner(name: &str) -> bool {
    name == SERVICE_UPSTREAM || name.starts_with(HASH_BY) || name.starts_with("canary-")
}

pub(super) fn has_shared_annotations(ingress: &Ingress) -> bool {
    let mut names = ingress.annotations.iter().filter_map(nginx_name);
    names.any(|name| name == "canary" || is_about_cookie(name) || is_decided_by_owner(name))
}

fn nginx_name(annotation: &Annotation) -> Option<&str> {
    annotation.name.strip_prefix(PREFIX)?.strip_prefix('/')
}

/// The value is not trimmed, because with `--compat` the planner ignores `"true "`, as nginx does.
pub(super) fn is_canary(ingress: &Ingress) -> bool {
    (ingress.annotations.iter())
        .any(|one| nginx_name(one) == Some("canary") && values::flag(&one.value) == Some(true))
}

pub(super) fn port_name(backend: &IngressBackend) -> Option<PortName> {
    match backend {
        IngressBackend::Service(service, port) => Some((service.clone(), port.text())),
        IngressBackend::TrafficRoute(_) | IngressBackend::Unusable => None,
    }
}
