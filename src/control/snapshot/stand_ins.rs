//! Replaces the classes, Gateways and policies that the account may not read. Without them, the
//! translator would skip or refuse routes that the proxy serves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::stored_status::{self, Attachment};
use crate::api::gateway::{CONTROLLER, Filter, Namespaces, Reference, Resource, Spec};
use crate::api::route_policy::POLICY_ANNOTATION;
use crate::api::{Finding, Hidden, Kind, Object, ObjectKey, Secret};
use crate::control::Options;
use crate::model::Name;
use crate::source::cluster::parse_name;
use crate::source::{Store, Update};

/// The name of an assumed class or certificate.
pub(crate) const ASSUMED: &str = "assumed.gunwale.dev";
pub(super) const PARENT_KINDS: [Kind; 2] = [Kind::Gateway, Kind::ListenerSet];

/// The sections and ports that routes ask of a Gateway.
pub(crate) type Sections = BTreeSet<(Option<Name>, Option<u16>)>;

pub(super) struct StandIns<'a> {
    hidden: &'a Hidden,
    options: &'a Options,
    /// The namespace that is reported on.
    namespace: Option<&'a Name>,
    /// To compare two versions of a route, each section must be a listener of its own. Otherwise
    /// routes go on the usual ports, where a URL finds them.
    keeps_sections: bool,
    /// The parents for which another controller has written a route's status.
    of_others: BTreeSet<ObjectKey>,
    gateways: BTreeMap<ObjectKey, Sections>,
    objects: BTreeMap<ObjectKey, Object>,
}

impl<'a> StandIns<'a> {
    /// Adds the same stand-ins to each store, and returns them. Secrets are only returned.
    pub(super) fn add(
        stores: &mut [Store],
        hidden: &'a Hidden,
        namespace: Option<&'a Name>,
        options: &'a Options,
    ) -> BTreeMap<ObjectKey, Object> {
        if hidden.kinds.is_empty() && namespace.is_none() {
            return BTreeMap::new();
        }
        let mut all = Self {
            hidden,
            options,
            namespace,
            keeps_sections: stores.len() > 1,
            of_others: stores
                .iter()
                .flat_map(stored_status::parents_of_other_controllers)
                .collect(),
            gateways: BTreeMap::new(),
            objects: BTreeMap::new(),
        };
        for store in &mut *stores {
            all.assume_classes(store);
            all.assume_policies(store);
            let edited = store
                .objects()
                .filter_map(|object| all.attach(object, store));
            let edited = Vec::from_iter(edited.map(Update::Apply));
            store.apply(Update::Batch(edited));
        }
        if let Some(store) = stores.first() {
            all.assume_gateways(store);
        }
        for store in stores {
            for (key, object) in &all.objects {
                if !key.kind.is_fetched() && store.get(key).is_none() {
                    store.apply(Update::Apply(object.clone()));
                }
            }
        }
        all.objects
    }

    fn assume(&mut self, key: ObjectKey, annotations: Value, spec: Value) {
        let object = decode(&key, annotations, spec);
        self.objects.insert(key, object);
    }

    fn assume_classes(&mut self, store: &Store) {
        let (options, hidden) = (self.options, &self.hidden.kinds);
        let is_listed = |list: &[Name], name| list.is_empty() || list.contains(name);
        if hidden.contains(&Kind::IngressClass) && options.routing.compat.is_none() {
            for object in store.objects() {
                let class = match object {
                    Object::Ingress(ingress) => &ingress.class,
                    Object::TrafficRoute(route) => &route.spec.class_name,
                    _ => continue,
                };
                let default = options.classes.first().cloned().unwrap_or(ASSUMED.into());
                let name = class.as_ref().unwrap_or(&default);
                if options.classes.is_empty() || options.classes.contains(name) {
                    self.assume(
                        ObjectKey::new(Kind::IngressClass, "", name.clone()),
                        json!({"ingressclass.kubernetes.io/is-default-class": *name == default}),
                        json!({"controller": "gunwale.dev/ingress"}),
                    );
                }
            }
        }
        if hidden.contains(&Kind::GatewayClass)
            && let Some(gateways) = &options.routing.gateways
        {
            for object in store.objects() {
                if let Object::Gateway(resource) = object
                    && !self.of_others.contains(object.key())
                    && let Some(class) = resource
                        .class()
                        .filter(|name| is_listed(&gateways.classes, name))
                {
                    self.assume_gateway_class(class.clone());
                }
            }
        }
    }

    fn assume_gateway_class(&mut self, name: Name) {
        let key = ObjectKey::new(Kind::GatewayClass, "", name);
        self.assume(key, json!({}), json!({"controllerName": CONTROLLER}));
    }

    fn assume_policies(&mut self, store: &Store) {
        for object in store.objects() {
            if !self
                .hidden
                .contains(Kind::RoutePolicy, &object.key().namespace)
            {
                continue;
            }
            let (annotations, rules) = match object {
                Object::Ingress(ingress) => (&ingress.annotations, &[][..]),
                Object::TrafficRoute(route) => (&route.annotations, &[][..]),
                Object::Gateway(resource) if let Spec::Route(route) = &resource.spec => {
                    (&route.annotations, &route.rules[..])
                }
                _ => continue,
            };
            let lists = annotations
                .iter()
                .filter(|one| *one.name == *POLICY_ANNOTATION);
            let names = lists.flat_map(|list| list.value.split(',').map(str::trim));
            let filters = rules.iter().flat_map(|rule| &rule.filters);
            let of_filters = filters.filter_map(|filter| match filter {
                Filter::Extension(one) if one.kind == Ok(Kind::RoutePolicy) => Some(&*one.name),
                _ => None,
            });
            for name in names.chain(of_filters) {
                let key = object.key().sibling(Kind::RoutePolicy, &name.into());
                if parse_name(name).is_ok() {
                    self.assume(key, json!({}), json!({}));
                }
            }
        }
    }

    /// Returns a route whose parents had to be changed. Where the account cannot work out whether a
    /// parent takes the route, the route's stored status decides.
    fn attach(&mut self, object: &Object, store: &Store) -> Option<Object> {
        let Object::Gateway(stored) = object else {
            return None;
        };
        let key = &stored.meta.key;
        let route = match &stored.spec {
            Spec::Route(route) => route,
            Spec::ListenerSet(set) => {
                let parent = set.parent.key(key, &[Kind::Gateway])?;
                if self.hidden.contains(Kind::Gateway, &parent.namespace) {
                    self.gateways.entry(parent).or_default();
                }
                return None;
            }
            _ => return None,
        };
        let is_reported = self.namespace == Some(&key.namespace);
        if !is_reported && self.hidden.kinds.is_empty() {
            return None;
        }
        let (mut route, mut findings) = (route.clone(), Vec::new());
        for (index, reference) in route.parents.iter_mut().enumerate() {
            let Some(parent) = reference.key(key, &PARENT_KINDS) else {
                continue;
            };
            let (is_known, line) = (store.get(&parent).is_some(), reference.line);
            let is_hidden = !is_known && self.hidden.contains(parent.kind, &parent.namespace);
            let mut report = |finding: Finding| {
                findings.push(finding.at(format!("spec.parentRefs[{index}]"), line))
            };
            match stored_status::attachment(stored, reference) {
                // A Gateway that can be read gives the reason itself, unless it needs a Namespace's labels.
                Attachment::Refused
                    if is_hidden || self.needs_hidden_labels(store.get(&parent)) =>
                {
                    detach(reference)
                }
                Attachment::OtherController(_) => {}
                _ if self.of_others.contains(&parent) => {}
                Attachment::NoStatus if is_hidden => {
                    detach(reference);
                    report(
                    Finding::error("NoStatus", format!("no controller has taken this route for {parent}, which this account may not read"))
                        .fix("check the parent's name and namespace, and ask its owner whether it exists and has Gunwale's class"),
                );
                }
                _ if is_hidden => {
                    let message =
                        format!("this account may not read {parent}, so its listeners are assumed");
                    report(Finding::note("ListenersAssumed", message));
                    self.attach_to_stand_in(key, parent, reference);
                }
                _ if !is_known && is_reported && self.options.watches(&parent.namespace) => report(
                    Finding::error("NoMatchingParent", format!("{parent} does not exist"))
                        .fix("create it, or correct the name"),
                ),
                _ => {}
            }
        }
        let mut resource = Resource::clone(stored);
        resource.spec = Spec::Route(route);
        resource.meta.problems.extend(findings);
        (resource != **stored).then(|| Object::Gateway(Arc::new(resource)))
    }

    fn needs_hidden_labels(&self, parent: Option<&Object>) -> bool {
        let listeners = match parent {
            Some(Object::Gateway(one)) if let Spec::Gateway(gateway) = &one.spec => {
                &gateway.listeners
            }
            Some(Object::Gateway(one)) if let Spec::ListenerSet(set) = &one.spec => &set.listeners,
            _ => return false,
        };
        self.hidden.kinds.contains(&Kind::Namespace)
            && (listeners.iter()).any(|one| matches!(one.namespaces, Namespaces::Selected(_)))
    }

    fn attach_to_stand_in(
        &mut self,
        route: &ObjectKey,
        parent: ObjectKey,
        reference: &mut Reference,
    ) {
        if !matches!(route.kind, Kind::HttpRoute | Kind::GrpcRoute) {
            return detach(reference);
        }
        if parent.kind == Kind::ListenerSet {
            reference.name = format!("{}.listenerset", parent.name).into();
            reference.kind = Ok(Kind::Gateway);
        }
        if !self.keeps_sections
            && let Some(section) = reference.section.take()
        {
            let is_plain = section.contains("http").then_some(80);
            let guess = sounds_secure(&section).then_some(443).or(is_plain);
            reference.port = reference.port.or(guess);
        }
        let gateway = ObjectKey::new(Kind::Gateway, parent.namespace, reference.name.clone());
        let sections = self.gateways.entry(gateway).or_default();
        sections.insert((reference.section.clone(), reference.port));
    }

    fn assume_gateways(&mut self, store: &Store) {
        let Some(options) = &self.options.routing.gateways else {
            return;
        };
        let own = store.objects().find_map(|object| match object {
            Object::Gateway(resource) if let Spec::Class(class) = &resource.spec => {
                (class.controller.as_deref() == Some(CONTROLLER)).then_some(&object.key().name)
            }
            _ => None,
        });
        let class = options
            .classes
            .first()
            .or(own)
            .cloned()
            .unwrap_or(ASSUMED.into());
        for (key, sections) in std::mem::take(&mut self.gateways) {
            if store
                .get(&ObjectKey::new(Kind::GatewayClass, "", class.clone()))
                .is_none()
            {
                self.assume_gateway_class(class.clone());
            }
            let secret = Secret::hidden(key.sibling(Kind::Secret, &ASSUMED.into()));
            (self.objects).insert(secret.meta.key.clone(), Object::Secret(secret.into()));
            let gateway = assumed_gateway(&key, &sections, &class);
            self.objects.insert(key, gateway);
        }
    }
}

/// Each section gets a port of its own, because the listeners' hostnames are not known.
pub(crate) fn assumed_gateway(key: &ObjectKey, sections: &Sections, class: &str) -> Object {
    let mut ports = BTreeSet::from_iter(sections.iter().filter_map(|(_, port)| *port));
    let mut sections = sections.clone();
    // A route without a section takes every listener, also those that no route names.
    let unnamed = [("assumed-http", 80), ("assumed-https", 443)].into_iter();
    let has_unnamed = sections.remove(&(None, None));
    let unnamed = unnamed
        .filter(|&(_, port)| has_unnamed && !sections.contains(&(None, Some(port))))
        .map(|(name, _)| (Some(Name::from(name)), None));
    let listeners = sections
        .iter()
        .cloned()
        .chain(unnamed)
        .map(|(section, port)| {
            let has_tls = port == Some(443) || section.as_deref().is_some_and(sounds_secure);
            let mut free = [if has_tls { 443 } else { 80 }].into_iter().chain(8001..);
            let port = port.or_else(|| free.find(|&port| ports.insert(port)));
            json!({
                "name": section.clone().unwrap_or(format!("port-{}", port.unwrap_or(0)).into()),
                "port": port,
                "protocol": if has_tls { "HTTPS" } else { "HTTP" },
                "tls": has_tls.then(|| json!({"certificateRefs": [{"name": ASSUMED}]})),
                "allowedRoutes": {"namespaces": {"from": "All"}},
            })
        });
    let spec = json!({
        "gatewayClassName": class,
        "listeners": Vec::from_iter(listeners),
        "allowedListeners": {"namespaces": {"from": "All"}},
    });
    decode(key, json!({}), spec)
}

fn sounds_secure(section: &str) -> bool {
    section.contains("https") || section.contains("secure")
}

/// The translator ignores a parent of an unknown kind, and the other parents keep their positions.
fn detach(reference: &mut Reference) {
    reference.kind = Err("Detached".into());
}

fn decode(key: &ObjectKey, annotations: Value, spec: Value) -> Object {
    let metadata =
        json!({"namespace": key.namespace, "name": key.name, "annotations": annotations});
    let node = serde_json::from_value(json!({"metadata": metadata, "spec": spec}));
    Object::from_cluster(key.kind, &node.expect("any JSON is a node"))
}
