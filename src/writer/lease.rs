//! Leader election on a Lease. Leading decides who writes, never who serves.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::source::cluster::SETTINGS_ANNOTATION;
use crate::source::cluster::client::CallError;

const DURATION_SECONDS: i32 = 15;
/// Shorter than the duration, so that we have stopped before another replica may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);

pub(super) struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    /// The flags that the holder publishes.
    settings: Option<String>,
    /// The Lease as last read, and when it last changed by our clock. The Lease's own timestamps
    /// come from another machine's clock.
    observed: Option<(LeaseSpec, Instant)>,
    renewed: Instant,
    last_error: String,
}

impl Election {
    /// The Lease is in the client's own namespace.
    pub(super) fn new(
        client: Client,
        name: String,
        identity: String,
        settings: Option<String>,
    ) -> Self {
        Self {
            api: Api::default_namespaced(client),
            name,
            identity,
            settings,
            observed: None,
            renewed: Instant::now(),
            last_error: String::new(),
        }
    }

    pub(super) async fn acquire(&mut self) {
        while self.attempt().await != Some(true) {
            sleep(RETRY_PERIOD).await;
        }
    }

    /// Renews the Lease, and returns when we can no longer be sure that it is ours.
    pub(super) async fn renew(&mut self) {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RETRY_PERIOD).await;
                self.attempt().await
            };
            if let Err(_) | Ok(Some(false)) = timeout_at(deadline, renewal).await {
                return;
            }
        }
    }

    /// Lets another replica take over without waiting for the Lease to run out.
    pub(super) async fn release(&self) {
        let release = async {
            loop {
                match self.try_release().await {
                    // A renewal that we abandoned has landed since we read.
                    Err(error) if error.code() == Some(409) => {}
                    result => return result,
                }
            }
        };
        let result = timeout(RETRY_PERIOD, release).await;
        if let Err(error) = result.unwrap_or(Err(CallError::Timeout)) {
            tracing::warn!("cannot release Lease {}: {error}", self.name);
        }
    }

    async fn try_release(&self) -> Result<(), CallError> {
        if let Some(mut lease) = self.api.get_opt(&self.name).await?
            && let Some(spec) = &mut lease.spec
            && spec.holder_identity.as_ref() == Some(&self.identity)
        {
            spec.holder_identity = None;
            let params = PostParams::default();
            self.api.replace(&self.name, &params, &lease).await?;
        }
        Ok(())
    }

    /// Whether we hold the Lease, or `None` if we could not find out.
    async fn attempt(&mut self) -> Option<bool> {
        let result = timeout(ATTEMPT_DEADLINE, self.try_claim()).await;
        match result.unwrap_or(Err(CallError::Timeout)) {
            Ok(held) => {
                self.last_error.clear();
                Some(held)
            }
            // Another replica wrote first. The next read shows which.
            Err(error) if error.code() == Some(409) => None,
            Err(error) => {
                let error = error.to_string();
                if error != self.last_error {
                    tracing::warn!("cannot claim Lease {}: {error}", self.name);
                    self.last_error = error;
                }
                None
            }
        }
    }

    async fn try_claim(&mut self) -> Result<bool, CallError> {
        let started = Instant::now();
        let mut lease = self.api.get_opt(&self.name).await?.unwrap_or_default();
        let spec = lease.spec.take().unwrap_or_default();
        let changed = match &self.observed {
            Some((observed, changed)) if *observed == spec => *changed,
            _ => Instant::now(),
        };
        self.observed = Some((spec.clone(), changed));
        lease.spec = claim(spec, &self.identity, changed.elapsed());
        if lease.spec.is_none() {
            return Ok(false);
        }

        let annotations = lease.metadata.annotations.get_or_insert_default();
        match &self.settings {
            Some(settings) => annotations.insert(SETTINGS_ANNOTATION.to_owned(), settings.clone()),
            None => annotations.remove(SETTINGS_ANNOTATION),
        };
        let params = PostParams::default();
        if lease.metadata.resource_version.is_some() {
            self.api.replace(&self.name, &params, &lease).await?;
        } else {
            lease.metadata.name = Some(self.name.clone());
            self.api.create(&params, &lease).await?;
        }
        self.renewed = started;
        Ok(true)
    }
}

/// The record to write, unless another holder's time is still running.
fn claim(mut spec: LeaseSpec, identity: &str, unchanged_for: Duration) -> Option<LeaseSpec> {
    let now = MicroTime(jiff::Timestamp::now());
    let holder = spec.holder_identity.as_deref().unwrap_or_default();
    if holder != identity {
        let seconds = spec.lease_duration_seconds.unwrap_or(DURATION_SECONDS);
        if !holder.is_empty() && unchanged_for.as_secs_f64() < f64::from(seconds) {
            return None;
        }
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = Some(now.clone());
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
    }
    spec.lease_duration_seconds = Some(DURATION_SECONDS);
    spec.renew_time = Some(now);
    Some(spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_lease_is_taken_only_after_its_duration_on_our_clock() {
        let mut held = claim(LeaseSpec::default(), "a", Duration::ZERO).unwrap();
        held.renew_time = Some(MicroTime(jiff::Timestamp::UNIX_EPOCH));
        assert_eq!(claim(held.clone(), "b", Duration::from_secs(14)), None);

        let taken = claim(held, "b", Duration::from_secs(15)).unwrap();
        assert_eq!(taken.holder_identity.as_deref(), Some("b"));
        assert_eq!(taken.lease_transitions, Some(1));
    }

    #[test]
    fn renewing_is_not_a_transition() {
        let held = claim(LeaseSpec::default(), "a", Duration::ZERO).unwrap();
        let renewed = claim(held.clone(), "a", Duration::ZERO).unwrap();
        assert_eq!(renewed.acquire_time, held.acquire_time);
        assert_eq!(renewed.lease_transitions, Some(0));
    }
}
