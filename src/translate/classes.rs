//! Which IngressClasses are ours.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::IngressClass;
use crate::model::Name;
use crate::translate::{Mode, Options};

const CONTROLLER: &str = "gunwale.dev/ingress";
const NGINX_CLASS: &str = "nginx";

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
        let is_cluster = matches!(options.mode, Mode::Cluster(_)) || options.serving.heeds_classes;
        if !is_cluster && options.classes.is_empty() {
            return true;
        }
        let compat = options.serving.compat.as_ref();
        let serves = |name: &Name| {
            let is_listed = options.classes.contains(name);
            let is_named = is_listed
                || (options.classes.is_empty() && compat.is_some() && &**name == NGINX_CLASS);
            match self.0.get(name).map(|class| class.controller.as_deref()) {
                Some(controller)
                    if compat.is_some_and(|compat| {
                        controller == Some(&compat.controller) || (compat.takes_by_name && is_named)
                    }) =>
                {
                    true
                }
                Some(controller) if is_cluster => {
                    controller == Some(CONTROLLER) && (options.classes.is_empty() || is_listed)
                }
                _ => is_named,
            }
        };
        match class {
            Some(name) => serves(name),
            None if compat.is_some_and(|compat| compat.takes_classless) => true,
            None => self
                .0
                .iter()
                .any(|(name, class)| class.is_default && serves(name)),
        }
    }
}
