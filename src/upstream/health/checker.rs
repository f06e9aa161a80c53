//! Active health checks. Their thread starts when the first check is configured.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::probe::{BadResponse, probe};
use super::state::Health;
use crate::model::{HealthCheck, HealthCheckOptions, ServicePort};
use crate::telemetry::Metrics;
use crate::upstream::Service;
use crate::upstream::dial::{DialError, Dialer};

/// Probes compete with traffic for file descriptors, so their total is limited. Each Service port
/// queues only a few probes at a time.
const CONCURRENT_PROBES: usize = 128;
const CONCURRENT_PROBES_OF_PORT: usize = 16;

pub(in crate::upstream) struct Checker {
    metrics: Arc<Metrics>,
    probe_permits: Arc<Semaphore>,
    /// The thread takes each job at once, so no queue builds up.
    jobs: Option<mpsc::UnboundedSender<Job>>,
    /// Dropping the sender ends the job.
    running: HashMap<ServicePort, (HealthCheck, oneshot::Sender<()>)>,
}

struct Job {
    service: Arc<Service>,
    check: HealthCheck,
    metrics: Arc<Metrics>,
    probe_permits: Arc<Semaphore>,
    stop: oneshot::Receiver<()>,
}

impl Checker {
    pub(in crate::upstream) fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            probe_permits: Arc::new(Semaphore::new(CONCURRENT_PROBES)),
            jobs: None,
            running: HashMap::default(),
        }
    }

    pub(in crate::upstream) fn set(&mut self, service: &Arc<Service>, check: Option<&HealthCheck>) {
        if self.running.get(&service.port).map(|(check, _)| check) == check {
            return;
        }
        self.running.remove(&service.port);
        let Some(check) = check else { return };
        if self.jobs.is_none() {
            let report = |error: &_| tracing::error!("cannot start health checks: {error}");
            self.jobs = start_thread().inspect_err(report).ok();
        }
        let (handle, stop) = oneshot::channel();
        let job = Job {
            service: service.clone(),
            check: check.clone(),
            metrics: self.metrics.clone(),
            probe_permits: self.probe_permits.clone(),
            stop,
        };
        if self
            .jobs
            .as_ref()
            .is_some_and(|jobs| jobs.send(job).is_ok())
        {
            self.running
                .insert(service.port.clone(), (check.clone(), handle));
        }
    }
}

fn start_thread() -> std::io::Result<mpsc::UnboundedSender<Job>> {
    let (sender, mut jobs) = mpsc::unbounded_channel::<Job>();
    let run = move || {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build_local(LocalOptions::default())
            .inspect_err(|error| tracing::error!("cannot run health checks: {error}"));
        runtime.map(|runtime| {
            runtime.block_on(async {
                while let Some(job) = jobs.recv().await {
                    tokio::task::spawn_local(job.run());
                }
            })
        })
    };
    std::thread::Builder::new()
        .name("health".into())
        .spawn(run)?;
    Ok(sender)
}

impl Job {
    async fn run(self) {
        tokio::select! {
            _ = self.stop => {}
            () = check_regularly(&self.service, &self.check, &self.probe_permits, &self.metrics) => {}
        }
    }
}

async fn check_regularly(
    service: &Service,
    check: &HealthCheck,
    probe_permits: &Semaphore,
    metrics: &Metrics,
) {
    let (port, dialer) = (&service.port, Rc::new(Dialer::new(&check.protocol)));
    let mut probe_states = HashMap::<SocketAddr, RefCell<ProbeState<'_>>>::default();
    // Jitter keeps the replicas from probing every Service at the same moment.
    if !check.options.first_result_decides {
        sleep(check.interval.mul_f64(fastrand::f64())).await;
    }
    loop {
        let next_round = Instant::now() + check.interval;
        probe_states = (service.endpoint_set.load().members.iter())
            .map(|member| {
                let address = member.endpoint.address;
                let known = probe_states.remove(&address);
                let known = known.filter(|p| Arc::ptr_eq(&p.borrow().health, &member.health));
                let new = || ProbeState::new(member.health.clone(), metrics).into();
                (address, known.unwrap_or_else(new))
            })
            .collect();
        let check_endpoint =
            async |(&address, probe_state): (&SocketAddr, &RefCell<ProbeState<'_>>)| {
                let _permit = probe_permits.acquire().await;
                let probing = probe(&dialer, address, check);
                let result = timeout(check.options.timeout, probing).await;
                let result = result.unwrap_or_else(|_| Err("timed out".into()));
                let is_local_failure = (result.as_ref())
                    .is_err_and(|e| e.downcast_ref() == Some(&DialError::Exhausted));
                let found = match &result {
                    Ok(()) => CheckResult::Healthy,
                    Err(error) if error.is::<BadResponse>() => CheckResult::BadResponse,
                    Err(_) => CheckResult::NoResponse,
                };
                if !is_local_failure && probe_state.borrow_mut().record(found, &check.options) {
                    match result {
                        Ok(()) => {
                            tracing::info!("{address} of {port} passes its health check again")
                        }
                        Err(cause) => {
                            tracing::warn!("{address} of {port} fails its health check: {cause}")
                        }
                    }
                }
            };
        stream::iter(&probe_states)
            .for_each_concurrent(CONCURRENT_PROBES_OF_PORT, check_endpoint)
            .await;
        sleep_until(next_round).await;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CheckResult {
    Healthy,
    BadResponse,
    NoResponse,
}

/// An endpoint starts as healthy, because Kubernetes has usually found it ready.
struct ProbeState<'m> {
    health: Arc<Health>,
    is_healthy: bool,
    was_checked: bool,
    contrary_results: u32,
    metrics: &'m Metrics,
}

impl<'m> ProbeState<'m> {
    fn new(health: Arc<Health>, metrics: &'m Metrics) -> Self {
        Self {
            health,
            is_healthy: true,
            was_checked: false,
            contrary_results: 0,
            metrics,
        }
    }

    /// Returns whether the endpoint's health has changed.
    fn record(&mut self, found: CheckResult, options: &HealthCheckOptions) -> bool {
        let is_first = !std::mem::replace(&mut self.was_checked, true);
        let threshold = match found {
            CheckResult::Healthy => options.healthy_threshold,
            CheckResult::BadResponse if options.bad_response_decides => 1,
            _ if is_first && options.first_result_decides => 1,
            _ => options.unhealthy_threshold,
        };
        self.contrary_results = match (found == CheckResult::Healthy) == self.is_healthy {
            true => 0,
            false => self.contrary_results + 1,
        };
        let has_changed = self.contrary_results >= threshold.max(1);
        if has_changed {
            self.toggle();
        }
        has_changed
    }

    fn toggle(&mut self) {
        (self.is_healthy, self.contrary_results) = (!self.is_healthy, 0);
        if self.is_healthy {
            self.health.reinstate();
            self.metrics.unhealthy_endpoints.fetch_sub(1, Relaxed);
        } else {
            self.health.suspend();
            self.metrics.unhealthy_endpoints.fetch_add(1, Relaxed);
        }
    }
}

impl Drop for ProbeState<'_> {
    /// Reinstates an unhealthy endpoint, because nothing else would once its checks have stopped.
    fn drop(&mut self) {
        if !self.is_healthy {
            self.toggle();
        }
    }
}
