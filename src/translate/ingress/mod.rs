//! The Ingress API. Every Ingress comes here by way of `nginx::plan`, which reads its annotations.

mod claims;
pub(super) mod classes;
pub(super) mod context;
pub(super) mod hosts;
pub(super) mod matching;
pub(super) mod nginx;
mod planner;
pub(super) mod settings;

pub(super) use planner::{Style, plan, refuse};

use crate::api::{Ingress, Meta};

pub(super) fn differ_only_in_status(old: &Ingress, new: &Ingress) -> bool {
    let meta = Meta {
        resource_version: new.meta.resource_version.clone(),
        ..old.meta.clone()
    };
    let addresses = new.addresses.clone();
    *new == Ingress {
        meta,
        addresses,
        ..old.clone()
    }
}
