//! The public addresses that go into Ingress status.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::api::Kind;
use crate::source::backoff::backoff;
use crate::source::cluster::NamespacedName;
use crate::source::cluster::client::{CallError, call};
use crate::source::cluster::collection::Collection;
use crate::source::cluster::json::Json;
use crate::source::cluster::watch::{Event, Watcher};

/// Nodes are read, not watched: we need a few, and their addresses seldom change.
const NODE_REFRESH: Duration = Duration::from_secs(60);

/// IP addresses and host names.
pub(super) type Addresses = BTreeSet<String>;

#[derive(Debug, PartialEq)]
enum PublishedAddresses {
    /// Empty while a load balancer is being made.
    At(Addresses),
    /// The Service is reached at the nodes of its ready endpoints, which are our replicas.
    OnNodes,
}

/// Keeps `addresses` current with how the Service is exposed. Empty stands for unknown.
pub(super) async fn follow_service(
    watcher: &Watcher,
    published: &NamespacedName,
    addresses: &watch::Sender<Addresses>,
) -> Infallible {
    let NamespacedName { namespace, name } = published;
    let services = Collection::one(Kind::Service, published);
    let mut services = watcher.watch(services, typed::<Service>);
    let mut event = services.next().await;
    loop {
        let service = match event {
            Some(Event::Listed(mut services)) => services.pop(),
            Some(Event::Applied(service)) => Some(service),
            Some(Event::Deleted(_)) | None => None,
        };
        let known = match service.map(published_addresses) {
            Some(PublishedAddresses::OnNodes) => {
                event = tokio::select! {
                    event = services.next() => event,
                    never = follow_nodes(watcher, published, addresses) => match never {},
                };
                continue;
            }
            Some(PublishedAddresses::At(known)) => {
                if known.is_empty() {
                    tracing::info!("Service {namespace}/{name} has no address to publish yet");
                }
                known
            }
            None => {
                tracing::warn!("Service {namespace}/{name} does not exist; see --publish-service");
                Addresses::new()
            }
        };
        addresses.send_replace(known);
        event = services.next().await;
    }
}

fn published_addresses(service: Service) -> PublishedAddresses {
    let spec = service.spec.unwrap_or_default();
    let mut addresses: Addresses = spec.external_ips.into_iter().flatten().collect();
    match spec.type_.as_deref() {
        Some("LoadBalancer") => {
            let entries = service.status.and_then(|s| s.load_balancer?.ingress);
            let entries = entries.into_iter().flatten();
            // Publishing both an IP address and a host name would make external-dns create an A and
            // a CNAME record for one name.
            addresses.extend(entries.filter_map(|entry| entry.ip.or(entry.hostname)));
        }
        _ if !addresses.is_empty() => {}
        Some("ExternalName") => {
            let name = spec.external_name;
            addresses.extend(name.map(|name| name.trim_end_matches('.').to_owned()));
        }
        Some("NodePort") => return PublishedAddresses::OnNodes,
        _ if spec.cluster_ip.as_deref() == Some("None") => return PublishedAddresses::OnNodes,
        _ => addresses.extend(spec.cluster_ips.into_iter().flatten()),
    }
    PublishedAddresses::At(addresses)
}

async fn follow_nodes(
    watcher: &Watcher,
    service: &NamespacedName,
    addresses: &watch::Sender<Addresses>,
) -> Infallible {
    let slices = Collection::slices_of(service);
    let mut slices = watcher.watch(slices, |slice| typed(slice).map(ready_nodes));
    let api = Api::all(watcher.client.clone());
    let mut nodes = BTreeMap::new();
    let mut failures = 0;
    let mut pause = NODE_REFRESH;
    loop {
        tokio::select! {
            Some(event) = slices.next() => event.apply_to(&mut nodes),
            () = sleep(pause) => {}
        }
        match read_nodes(&api, nodes.values().flatten().cloned().collect()).await {
            Ok(found) => {
                addresses.send_replace(found);
                (failures, pause) = (0, NODE_REFRESH);
            }
            Err(error) => {
                if failures == 0 {
                    tracing::warn!("cannot read our nodes' addresses, retrying: {error}");
                }
                failures += 1;
                pause = backoff(failures);
            }
        }
    }
}

/// The slice's name, and the names of the nodes on which it has a ready endpoint.
fn ready_nodes(slice: EndpointSlice) -> (Option<String>, Vec<String>) {
    let nodes = slice
        .endpoints
        .into_iter()
        .filter(|endpoint| endpoint.conditions.as_ref().and_then(|c| c.ready) != Some(false))
        .filter_map(|endpoint| endpoint.node_name);
    (slice.metadata.name, nodes.collect())
}

async fn read_nodes(api: &Api<Node>, names: BTreeSet<String>) -> Result<Addresses, CallError> {
    let mut nodes = stream::iter(names)
        .map(|name| async move { call(api.get_opt(&name)).await })
        .buffer_unordered(4);
    let mut addresses = Addresses::new();
    while let Some(node) = nodes.next().await {
        addresses.extend(node?.into_iter().flat_map(node_addresses));
    }
    Ok(addresses)
}

/// A node's external addresses, or its internal addresses if it has no external address.
fn node_addresses(node: Node) -> Addresses {
    let all = node.status.and_then(|s| s.addresses).unwrap_or_default();
    let has_external = all.iter().any(|address| address.type_ == "ExternalIP");
    let wanted = if has_external {
        "ExternalIP"
    } else {
        "InternalIP"
    };
    let chosen = all.into_iter().filter(|address| address.type_ == wanted);
    chosen.map(|address| address.address).collect()
}

fn typed<K: serde::de::DeserializeOwned>(object: Json) -> Option<K> {
    serde_json::from_value(object.0)
        .inspect_err(|error| tracing::warn!("cannot read the published Service: {error}"))
        .ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn set(addresses: &[&str]) -> Addresses {
        addresses.iter().map(|&address| address.into()).collect()
    }

    #[test]
    fn each_type_of_service_has_its_addresses() {
        let at = |addresses| PublishedAddresses::At(set(addresses));
        let balancer = json!([{"ip": "192.0.2.1", "hostname": "a.test"}, {"hostname": "b.test"}]);
        let (private, external) = (["10.0.0.1"], ["192.0.2.9"]);
        for (spec, entries, expected) in [
            (
                json!({"type": "LoadBalancer", "clusterIPs": private}),
                json!([]),
                at(&[]),
            ),
            (
                json!({"type": "LoadBalancer", "externalIPs": external}),
                balancer,
                at(&["192.0.2.1", "192.0.2.9", "b.test"]),
            ),
            (json!({"clusterIPs": private}), json!([]), at(&private)),
            (
                json!({"clusterIPs": private, "externalIPs": external}),
                json!([]),
                at(&external),
            ),
            (
                json!({"type": "NodePort", "externalIPs": external}),
                json!([]),
                at(&external),
            ),
            (
                json!({"type": "ExternalName", "externalName": "c.test."}),
                json!([]),
                at(&["c.test"]),
            ),
            (
                json!({"type": "NodePort"}),
                json!([]),
                PublishedAddresses::OnNodes,
            ),
            (
                json!({"clusterIP": "None"}),
                json!([]),
                PublishedAddresses::OnNodes,
            ),
        ] {
            let service = json!({"spec": spec, "status": {"loadBalancer": {"ingress": entries}}});
            assert_eq!(
                published_addresses(from_value(service).unwrap()),
                expected,
                "{spec}"
            );
        }
    }

    #[test]
    fn only_nodes_with_a_ready_replica_count() {
        let slice = json!({"addressType": "IPv4", "endpoints": [
            {"addresses": [], "nodeName": "a"},
            {"addresses": [], "nodeName": "b", "conditions": {"ready": false}},
            {"addresses": [], "nodeName": "c", "conditions": {"ready": true}},
        ]});
        assert_eq!(ready_nodes(from_value(slice).unwrap()).1, ["a", "c"]);
    }

    #[test]
    fn a_nodes_external_address_is_preferred() {
        let of = |addresses| {
            node_addresses(from_value(json!({"status": {"addresses": addresses}})).unwrap())
        };
        let internal = json!({"type": "InternalIP", "address": "10.0.0.1"});
        let external = json!({"type": "ExternalIP", "address": "192.0.2.1"});
        assert_eq!(of(json!([internal])), set(&["10.0.0.1"]));
        assert_eq!(of(json!([internal, external])), set(&["192.0.2.1"]));
    }
}
