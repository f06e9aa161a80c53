//! Runs a [`StaticConfig`]: fetches the files and names that it asks for, and follows them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::static_providers::StaticProviders;
use crate::model::{Change, Name};
use crate::telemetry::{ControlState, Source};
use crate::translate::{FileContent, StaticConfig, StaticDependencies, StaticInputs};

/// Polling detects every way of replacing a file, including the kubelet's. It is cheap, because the
/// files are few and small.
const FILE_INTERVAL: Duration = Duration::from_millis(500);
/// A file must stay unchanged this long, because a half-written certificate chain can look
/// complete.
const DEBOUNCE: Duration = Duration::from_millis(50);
const MAX_FILE_SIZE: u64 = 4 << 20;
const NAME_INTERVAL: Duration = Duration::from_secs(5);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// Files may refer to further files, up to this depth.
const MAX_ROUNDS: usize = 8;

pub struct StaticSource {
    static_config: StaticConfig,
    inputs: StaticInputs,
}

impl StaticSource {
    pub fn new(static_config: StaticConfig) -> Self {
        Self {
            static_config,
            inputs: StaticInputs::default(),
        }
    }

    /// What is missing for the proxy to be ready now. This resolves no DNS names.
    pub fn missing(&mut self) -> &BTreeSet<String> {
        self.build();
        &self.inputs.wanted.missing
    }

    /// Publishes the model now and after each change. The `bool` says whether nothing is missing.
    pub async fn run(
        mut self,
        mut publish: impl AsyncFnMut(Vec<Change>, bool),
        state: &Arc<ControlState>,
    ) {
        let mut providers = StaticProviders::new(state.clone());
        let errors = state.source_errors.track();
        self.build();
        self.resolve(state).await;
        let (mut logged, mut resolved) = (StaticDependencies::default(), Instant::now());
        loop {
            let changes = self.build();
            let wanted = &self.inputs.wanted;
            for fault in wanted.missing.difference(&logged.missing) {
                tracing::warn!("waiting, unready: {fault}");
            }
            for fault in wanted.stale.difference(&logged.stale) {
                tracing::warn!("keeping the last good version: {fault}");
            }
            (logged.missing, logged.stale) = (wanted.missing.clone(), wanted.stale.clone());
            state.stale_mounts.store(wanted.stale.len() as u64, Relaxed);
            let faults = wanted.stale.iter().chain(&wanted.missing);
            errors.set(faults.map(|fault| (Source::Mount, fault.clone())));
            providers.follow(&wanted.providers, &changes);
            publish(changes, wanted.missing.is_empty()).await;
            loop {
                sleep(FILE_INTERVAL).await;
                let mut has_changed = self.read_again().await;
                if resolved.elapsed() >= NAME_INTERVAL {
                    has_changed |= self.resolve(state).await;
                    resolved = Instant::now();
                }
                if has_changed {
                    break;
                }
            }
        }
    }

    fn build(&mut self) -> Vec<Change> {
        let (inputs, mut changes) = (&mut self.inputs, Vec::new());
        for _ in 0..MAX_ROUNDS {
            inputs.wanted = StaticDependencies::default();
            changes = (self.static_config)(inputs);
            inputs
                .files
                .retain(|path, _| inputs.wanted.files.contains(path));
            if inputs.files.len() == inputs.wanted.files.len() {
                break;
            }
            for path in &inputs.wanted.files {
                inputs
                    .files
                    .entry(path.clone())
                    .or_insert_with(|| read_file(path));
            }
        }
        changes
    }

    async fn read_again(&mut self) -> bool {
        let paths = &self.inputs.wanted.files;
        let read_all = || -> BTreeMap<PathBuf, FileContent> {
            paths
                .iter()
                .map(|path| (path.clone(), read_file(path)))
                .collect()
        };
        let files = read_all();
        if files == self.inputs.files {
            return false;
        }
        sleep(DEBOUNCE).await;
        let is_unchanged = files == read_all();
        if is_unchanged {
            self.inputs.files = files;
        }
        is_unchanged
    }

    /// A name that stops resolving keeps its addresses, because the system resolver does not give
    /// the cause.
    async fn resolve(&mut self, state: &ControlState) -> bool {
        let names = &self.inputs.wanted.names;
        let mut has_changed = false;
        for (name, found) in names.iter().zip(join_all(names.iter().map(look_up)).await) {
            let known = self.inputs.addresses.get(name);
            if found.is_empty() {
                state.failed_lookups.fetch_add(1, Relaxed);
            }
            if known.is_none() && found.is_empty() {
                tracing::warn!("cannot resolve {name}, retrying");
            }
            if known.is_none_or(|known| !found.is_empty() && *known != found) {
                self.inputs.addresses.insert(name.clone(), found);
                has_changed = true;
            }
        }
        has_changed
    }
}

/// Uses the system resolver, so the pod's search domains and hosts file apply.
async fn look_up(name: &Name) -> Vec<IpAddr> {
    let found = timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((&**name, 0))).await;
    let addresses: BTreeSet<_> = found
        .into_iter()
        .flatten()
        .flatten()
        .map(|address| address.ip())
        .collect();
    addresses.into_iter().collect()
}

pub fn read_file(path: &Path) -> FileContent {
    let read = || {
        // Opening a pipe would wait for its writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        match File::open(path)?
            .take(MAX_FILE_SIZE + 1)
            .read_to_end(&mut bytes)? as u64
        {
            ..=MAX_FILE_SIZE => Ok(bytes.into()),
            _ => Err(io::Error::other("it is over 4 MiB")),
        }
    };
    read().map_err(|error| format!("cannot read {}: {error}", path.display()))
}
