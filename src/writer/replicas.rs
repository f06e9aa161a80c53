//! Asks every replica whether it serves some configuration yet.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join_all;
use http::{Request, StatusCode};
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

use crate::api::{Kind, Object};
use crate::http_client::HttpClient;
use crate::model::Name;
use crate::source::cluster::collection::Collection;
use crate::source::cluster::json::Json;
use crate::source::cluster::watch::Watcher;
use crate::source::cluster::{NamespacedName, Options};

/// Other replicas see a change within moments of us, so the retry interval is short.
const INTERVAL: Duration = Duration::from_millis(25);
const TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BODY_SIZE: usize = 4096;

pub(super) struct Replicas {
    /// `None` if no confirmation will ever be needed.
    service: Option<NamespacedName>,
    admin_port: u16,
    /// The addresses of the ready replicas, by EndpointSlice.
    addresses: RefCell<BTreeMap<Name, Vec<IpAddr>>>,
    listed: SetOnce<()>,
}

impl Replicas {
    pub(super) fn new(options: &Options) -> Self {
        let needs_confirmation = options.kinds.contains(&Kind::KnativeIngress);
        Self {
            service: options
                .internal_service
                .clone()
                .filter(|_| needs_confirmation),
            admin_port: options.admin_port,
            addresses: RefCell::default(),
            listed: SetOnce::new(),
        }
    }

    pub(super) async fn follow(&self, watcher: &Watcher) -> Infallible {
        if let Some(service) = &self.service {
            let mut slices = watcher.watch(Collection::slices_of(service), ready_addresses);
            while let Some(event) = slices.next().await {
                event.apply_to(&mut self.addresses.borrow_mut());
                let _ = self.listed.set(());
            }
        }
        std::future::pending().await
    }

    /// The error says which replica has not confirmed.
    pub(super) async fn confirm(&self, config_hash: &str) -> Result<(), String> {
        if self.service.is_none() {
            return Ok(());
        }
        let listing = timeout(TIMEOUT, self.listed.wait()).await;
        listing.map_err(|_| "the replicas have not been listed yet")?;
        let all = BTreeSet::from_iter(self.addresses.borrow().values().flatten().copied());
        let answers = all
            .into_iter()
            .map(|ip| wait_for_confirmation((ip, self.admin_port).into(), config_hash));
        join_all(answers).await.into_iter().collect()
    }
}

fn ready_addresses(json: Json) -> Option<(Name, Vec<IpAddr>)> {
    let Object::EndpointSlice(slice) = json.decode(Kind::EndpointSlice)? else {
        return None;
    };
    let ready = slice.endpoints.iter().filter(|endpoint| endpoint.is_ready);
    Some((
        slice.meta.key.name.clone(),
        ready.map(|endpoint| endpoint.address).collect(),
    ))
}

async fn wait_for_confirmation(replica: SocketAddr, config_hash: &str) -> Result<(), String> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match timeout(TIMEOUT, ask(replica, config_hash)).await {
            Ok(Ok(StatusCode::OK)) => return Ok(()),
            Ok(Ok(_)) if Instant::now() < deadline => sleep(INTERVAL).await,
            Ok(Ok(_)) => return Err(format!("the replica at {replica} does not serve it yet")),
            Ok(Err(error)) => return Err(format!("cannot ask the replica at {replica}: {error}")),
            Err(_) => return Err(format!("the replica at {replica} does not answer")),
        }
    }
}

async fn ask(replica: SocketAddr, config_hash: &str) -> Result<StatusCode, String> {
    let request = Request::get(format!("http://{replica}/readyz/knative/{config_hash}"));
    let request = request
        .body(Bytes::new())
        .map_err(|error| error.to_string())?;
    // The client is not kept, so that no idle connection takes a place on a replica's admin port.
    let client = HttpClient::of(request.uri());
    Ok(client.call(request, MAX_BODY_SIZE).await?.status)
}
