//! Which IngressClasses are ours.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::IngressClass;
use crate::model::Name;
use crate::translate::{Mode, Options};

const CONTROLLER: &str = "gunwale.dev/ingress";

#[derive(Default)]
pub(super) struct Classes(BTreeMap<Name, Arc<IngressClass>>);

impl Classes {
    pub(super) fn set(&mut self, name: Name, class: Option<Arc<IngressClass>>) {
        match class {
            Some(class) => self.0.insert(name, class),
            None => self.0.remove(&name),
        };
    }

    pub(super) fn is_ours(&self, class: Option<&Name>, options: &Options) -> bool {
        let is_cluster = matches!(options.mode, Mode::Cluster(_));
        if !is_cluster && options.classes.is_empty() {
            return true;
        }
        let serves = |name: &Name| match self.0.get(name) {
            Some(class) if is_cluster => {
                class.controller.as_deref() == Some(CONTROLLER)
                    && (options.classes.is_empty() || options.classes.contains(name))
            }
            _ => options.classes.contains(name),
        };
        match class {
            Some(name) => serves(name),
            None => self
                .0
                .iter()
                .any(|(name, class)| class.is_default && serves(name)),
        }
    }
}
