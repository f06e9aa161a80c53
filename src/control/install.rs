//! Finds the install's namespace. Only the policies in that namespace may target a class.

use std::collections::BTreeSet;

use super::snapshot::view::View;
use super::{Error, Options, Source};
use crate::api::{Kind, Object};
use crate::model::Name;
use crate::source::Store;
use crate::source::cluster::parse_name;
use crate::translate::RoutingOptions;

/// For the proxy and the webhook, which are parts of the install.
pub(super) fn use_own_namespace(source: &Source, routing: &mut RoutingOptions) {
    if let Source::Cluster(cluster) = source
        && routing.role.is_edge()
    {
        let own = cluster.own_namespace();
        tracing::info!("RoutePolicies in namespace {own} may target a class");
        routing.own_namespace = Some(own.clone());
    }
}

/// For `check` and `explain`, which may run anywhere. Adds the install's policies to `store`, and
/// returns its namespace.
pub(super) async fn read_policies(
    source: &Source,
    store: &mut Store,
    view: &mut View,
    options: &Options,
) -> Result<Option<Name>, Error> {
    let given = options.routing.own_namespace.clone();
    let Source::Cluster(cluster) = source else {
        return Ok(given);
    };
    let known = given.or_else(|| named_by_classes(store, options));
    let namespace = known.unwrap_or_else(|| {
        let guess = cluster.own_namespace();
        if may_miss_policies(guess, store, options) {
            tracing::warn!(
                "Gunwale is assumed to be installed in namespace {guess}, so the policies on classes \
                 in other namespaces are left out; give --install-namespace"
            );
        }
        guess.clone()
    });
    view.read_more(cluster, [namespace.clone()].into(), store)
        .await?;
    let is_hidden =
        options.watches(&namespace) && view.hidden.contains(Kind::RoutePolicy, &namespace);
    match cluster.read_policies_of(&namespace).await? {
        Some(policies) if !is_hidden => store.apply(policies),
        _ => view.notices.push(format!(
            "This account may not list the RoutePolicies in namespace {namespace}, so the policies on \
             classes are left out, although the proxy enforces them."
        )),
    }
    Ok(Some(namespace))
}

/// A tenant cannot write an IngressClass. Returns `None` if the classes belong to several installs.
fn named_by_classes(store: &Store, options: &Options) -> Option<Name> {
    let is_selected = |name| options.classes.is_empty() || options.classes.contains(name);
    let names = store.objects().filter_map(|object| match object {
        Object::IngressClass(class) if is_selected(&class.meta.key.name) => {
            class.install_namespace.as_ref()
        }
        _ => None,
    });
    let mut names: BTreeSet<_> = names.filter(|name| parse_name(name).is_ok()).collect();
    names.pop_first().filter(|_| names.is_empty()).cloned()
}

fn may_miss_policies(guess: &Name, store: &Store, options: &Options) -> bool {
    let is_left_out = |object: &Object| match object {
        Object::RoutePolicy(policy) => {
            policy.meta.key.namespace != *guess && policy.targets_a_class()
        }
        _ => false,
    };
    !options.namespaces.is_empty() || store.objects().any(is_left_out)
}
