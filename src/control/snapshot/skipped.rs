//! The routes and Gateways that were read, but are not Gunwale's to serve.

use super::Snapshot;
use super::stand_ins::PARENT_KINDS;
use super::stored_status::{Attachment, attachment};
use crate::api::gateway::{Reference, Resource, Spec};
use crate::api::{Object, Quoted};
use crate::model::Name;

pub struct Skipped<'a> {
    pub object: &'a Object,
    pub cause: String,
}

impl Snapshot {
    pub fn skipped(&self) -> impl Iterator<Item = Skipped<'_>> {
        let others = self
            .store
            .objects()
            .filter(|one| self.covers(one.key()) && !self.reports.contains_key(one.key()));
        others.filter_map(|object| {
            let cause = match object {
                Object::Ingress(ingress) => for_class(ingress.class.as_ref()),
                Object::TrafficRoute(route) => for_class(route.spec.class_name.as_ref()),
                // A stand-in has neither a place in a file nor a uid.
                _ if object.meta().location.is_none() && object.meta().uid.is_none() => {
                    return None;
                }
                Object::Gateway(resource) => match &resource.spec {
                    Spec::Gateway(gateway) => for_class(Some(&gateway.class)),
                    Spec::ListenerSet(set) => self.for_parent(resource, &set.parent)?,
                    Spec::Route(route) => {
                        (route.parents.iter()).find_map(|one| self.for_parent(resource, one))?
                    }
                    _ => return None,
                },
                _ => return None,
            };
            Some(Skipped { object, cause })
        })
    }

    fn for_parent(&self, child: &Resource, reference: &Reference) -> Option<String> {
        let parent = reference.key(&child.meta.key, &PARENT_KINDS)?;
        Some(
            match (self.store.get(&parent), attachment(child, reference)) {
                (_, Attachment::OtherController(name)) => {
                    format!(
                        "its parent {parent} belongs to the controller {}",
                        Quoted(&name)
                    )
                }
                (Some(Object::Gateway(found)), _) if let Some(class) = found.class() => format!(
                    "its parent {parent} has the class {}, which Gunwale does not serve",
                    Quoted(class)
                ),
                (Some(_), _) => format!("Gunwale does not serve its parent {parent}"),
                (None, _) => format!("its parent {parent} was not found"),
            },
        )
    }
}

fn for_class(class: Option<&Name>) -> String {
    match class {
        Some(class) => format!(
            "it has the class {}, which Gunwale does not serve",
            Quoted(class)
        ),
        None => "it names no class, and Gunwale's class is not the default".to_owned(),
    }
}
