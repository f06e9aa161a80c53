//! The Ingresses of an ALB group share a load balancer, and with it any member's access control.

use std::collections::BTreeSet;

use super::ForeignPolicyMode;
use crate::api::foreign::{Requirement, covers_group, requirement_of};
use crate::api::{Finding, Ingress, ObjectKey, Protection, Quoted};
use crate::model::Name;
use crate::translate::core::index::Index;

type MemberAccessControl = (ObjectKey, Protection);

/// Members of every class count, since some may still be the other controller's.
#[derive(Default)]
pub(crate) struct Groups {
    members: Index<Name, ObjectKey>,
    /// Keyed by group and namespace. Each entry is also stored under its group with no namespace.
    access_controls: Index<(Name, Option<Name>), MemberAccessControl>,
    changed: BTreeSet<Name>,
}

/// The access control that one member of a group gets from another.
pub(crate) struct GroupAccessControl<'a> {
    group: &'a Name,
    control: &'a MemberAccessControl,
}

impl Groups {
    pub(crate) fn replace(&mut self, old: Option<&Ingress>, new: Option<&Ingress>) {
        let [old, new] = [old, new].map(|ingress| {
            let (ingress, group) = (ingress?, ingress?.alb_group.as_ref()?);
            Some((group, &ingress.meta.key, protection(ingress)))
        });
        if old == new {
            return;
        }
        for (member, is_new) in [(old, false), (new, true)] {
            let Some((group, key, protection)) = member else {
                continue;
            };
            match is_new {
                true => self.members.insert(group.clone(), key.clone()),
                false => self.members.remove(group.clone(), key.clone()),
            }
            let Some(protection) = protection else {
                continue;
            };
            self.changed.insert(group.clone());
            for namespace in [None, Some(key.namespace.clone())] {
                let (index_key, control) = ((group.clone(), namespace), (key.clone(), protection));
                match is_new {
                    true => self.access_controls.insert(index_key, control),
                    false => self.access_controls.remove(index_key, control),
                }
            }
        }
    }

    /// The members of the groups whose access control has changed.
    pub(crate) fn take_affected(&mut self) -> Vec<ObjectKey> {
        let changed = std::mem::take(&mut self.changed);
        let members = changed.iter().flat_map(|group| self.members.get(group));
        members.cloned().collect()
    }

    /// Prefers a member in the Ingress's own namespace. Returns `None` if the Ingress has its own
    /// access control.
    pub(crate) fn access_control_of<'a>(
        &'a self,
        ingress: &'a Ingress,
    ) -> Option<GroupAccessControl<'a>> {
        let group = (ingress.alb_group.as_ref()).filter(|_| protection(ingress).is_none())?;
        let first = |namespace| self.access_controls.get(&(group.clone(), namespace)).next();
        let control = first(Some(ingress.meta.key.namespace.clone())).or_else(|| first(None))?;
        Some(GroupAccessControl { group, control })
    }
}

impl GroupAccessControl<'_> {
    /// Any tenant can name a group, so another namespace's member only causes a warning.
    pub(crate) fn finding(&self, member: &ObjectKey, foreign_mode: ForeignPolicyMode) -> Finding {
        let (holder, protection) = self.control;
        let subject = format!("{holder}, for the whole ALB group {},", Quoted(self.group));
        let finding = match holder.namespace == member.namespace {
            true => foreign_mode.on(&subject, *protection),
            false => {
                let cause = format!(
                    "{subject} asks another controller for {}",
                    protection.describe()
                );
                foreign_mode.warning(&cause, *protection)
            }
        };
        finding.at("metadata.annotations", 0)
    }
}

/// What an Ingress asks for on behalf of its whole group.
fn protection(ingress: &Ingress) -> Option<Protection> {
    let mut annotations = ingress
        .annotations
        .iter()
        .filter(|one| covers_group(&one.name));
    annotations.find_map(|one| match requirement_of(&one.name, &one.value)? {
        Requirement::Protection(protection) => Some(protection),
        Requirement::Objects(_) => None,
    })
}
