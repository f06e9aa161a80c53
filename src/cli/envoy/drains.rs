//! Carries out `/drain_listeners`.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tracing::info;

use crate::admin::{DrainRequest, EnvoyPaths};
use crate::proxy::Proxy;

const QUEUED_REQUESTS: usize = 16;

pub(in crate::cli) struct Drains {
    /// Indexed by listener.
    is_inbound: Vec<bool>,
    grace: Duration,
    sender: mpsc::Sender<DrainRequest>,
    requests: mpsc::Receiver<DrainRequest>,
}

impl Drains {
    pub(super) fn new(is_inbound: Vec<bool>, grace: Duration) -> Self {
        let (sender, requests) = mpsc::channel(QUEUED_REQUESTS);
        Self {
            is_inbound,
            grace,
            sender,
            requests,
        }
    }

    pub(in crate::cli) fn paths(&self) -> EnvoyPaths {
        EnvoyPaths {
            drains: self.sender.clone(),
        }
    }

    pub(in crate::cli) async fn follow_drain_requests(mut self, proxy: &Proxy) {
        let mut closings = BTreeMap::<usize, Instant>::new();
        loop {
            let first = closings.iter().map(|(&index, &at)| (at, index)).min();
            let due = async {
                let (at, index) = first?;
                sleep_until(at).await;
                Some(index)
            };
            tokio::select! {
                Some(index) = due => {
                    closings.remove(&index);
                    proxy.close_listener(index);
                }
                Some(drain) = self.requests.recv() => self.take(drain, proxy, &mut closings),
            }
        }
    }

    fn take(&self, drain: DrainRequest, proxy: &Proxy, closings: &mut BTreeMap<usize, Instant>) {
        let chosen = (0..self.is_inbound.len())
            .filter(|&index| self.is_inbound[index] || !drain.is_inbound_only);
        let chosen: Vec<_> = chosen.collect();
        info!(
            "draining {} listeners, as requested on the admin port",
            chosen.len()
        );
        let mut at = Instant::now();
        if drain.is_graceful && !chosen.is_empty() {
            proxy.announce_shutdown();
            at += self.grace;
        }
        for index in chosen.into_iter().filter(|_| !drain.keeps_listening) {
            let closing = closings.entry(index).or_insert(at);
            *closing = at.min(*closing);
        }
    }
}
