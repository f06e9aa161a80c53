//! Tracks which Secrets and ConfigMaps are needed, each Secret's last good key pair, and the next
//! expiry.

use std::any::{Any, TypeId};
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::certificate::{KeyPairError, TlsKeyPair, read_ca_bundle};
use super::ref_counts::RefCounts;
use crate::api::{Finding, Meta, Object, ObjectKey, Secret};
use crate::catch_panic::catch_panic;
use crate::model::CaBundle;
use crate::translate::Mode;

#[derive(Default)]
pub(crate) struct Secrets {
    mode: Mode,
    entries: BTreeMap<ObjectKey, Entry>,
    users: RefCounts<ObjectKey>,
    /// The objects that were requested and have not arrived yet.
    pending: BTreeSet<ObjectKey>,
    /// The objects that the source has been asked to fetch.
    requested: BTreeSet<ObjectKey>,
    /// The objects that may have to be added to or removed from `requested`.
    dirty: BTreeSet<ObjectKey>,
    wakes: BTreeSet<(Timestamp, ObjectKey)>,
    stale: BTreeSet<ObjectKey>,
}

type ParserKey = (TypeId, &'static str);

struct Entry {
    secret: Arc<Secret>,
    last_good: Option<Arc<TlsKeyPair>>,
    /// Why the current content is unusable.
    error: Option<KeyPairError>,
    /// Most Secrets that contain CAs are never used as CA bundles.
    cas: OnceCell<Option<CaBundle>>,
    /// The results of [`Secrets::parsed`], by their type and their settings.
    parsed: RefCell<BTreeMap<ParserKey, Box<dyn Any + Send>>>,
}

#[derive(Default)]
pub(crate) struct KeyPairLookup {
    pub pair: Option<Arc<TlsKeyPair>>,
    pub is_pending: bool,
    pub findings: Vec<Finding>,
}

impl Secrets {
    pub(crate) fn new(mode: Mode) -> Self {
        Self {
            mode,
            ..Self::default()
        }
    }

    pub(crate) fn set(&mut self, key: ObjectKey, secret: Option<Arc<Secret>>, now: Timestamp) {
        self.pending.remove(&key);
        self.dirty.insert(key.clone());
        let last_good = self.remove(&key);
        let Some(secret) = secret else { return };
        let (last_good, error) = match read_pair(&secret) {
            Ok(mut pair) => {
                let name = format!("{}/{}", key.namespace, key.name);
                Arc::make_mut(&mut pair.certificate).secret = Some(name.into());
                (Some(Arc::new(pair)), None)
            }
            Err(error) => (last_good, Some(error)),
        };
        if let Some(pair) = &last_good {
            let deadlines = pair
                .validity_bounds()
                .into_iter()
                .filter(|time| *time > now);
            self.wakes.extend(deadlines.map(|time| (time, key.clone())));
            self.stale.extend(error.as_ref().map(|_| key.clone()));
        }
        let entry = Entry {
            secret,
            last_good,
            error,
            cas: OnceCell::new(),
            parsed: RefCell::default(),
        };
        self.entries.insert(key, entry);
    }

    pub(crate) fn look_up(&self, key: &ObjectKey, now: Timestamp) -> KeyPairLookup {
        let mut found = KeyPairLookup::default();
        let entry = match self.entry(key) {
            Ok(entry) => entry,
            Err(cause) => {
                found.is_pending = cause.is_none();
                found.findings.extend(cause);
                return found;
            }
        };
        found.pair = entry.last_good.clone();
        if let Some(error) = &entry.error {
            let finding = match found.pair {
                Some(_) => {
                    let message = format!("{key} {error}, so its last good pair is served");
                    Finding::warning("StaleCertificate", message)
                }
                None => Finding::warning("InvalidCertificate", format!("{key} {error}")),
            };
            found.findings.push(finding.fix(error.fix()));
        }
        if let Some(pair) = found.pair.as_ref().filter(|pair| !pair.is_valid_at(now)) {
            let finding = if now < pair.not_before {
                let message = format!("{key} is not valid before {}", pair.not_before);
                Finding::warning("CertificateNotYetValid", message).fix("check the clocks")
            } else {
                let message = format!("{key} expired at {}", pair.not_after);
                Finding::warning("CertificateExpired", message).fix("renew it")
            };
            found.findings.push(finding);
        }
        found
    }

    /// The error is `None` while the Secret is being fetched.
    pub(crate) fn cas(&self, key: &ObjectKey) -> Result<CaBundle, Option<Finding>> {
        let entry = self.entry(key)?;
        let read = || catch_panic("reading", key, || read_ca_bundle(&entry.secret.cas))?;
        entry.cas.get_or_init(read).clone().ok_or_else(|| {
            let error = unreadable(&entry.secret).map_or_else(
                || "has no usable PEM certificate in ca.crt".to_owned(),
                |error| error.to_string(),
            );
            let finding = Finding::error("InvalidCertificate", format!("{key} {error}"));
            Some(finding.fix("put the CA certificate in ca.crt"))
        })
    }

    /// The error is `None` while the object is being fetched.
    pub(crate) fn content(&self, key: &ObjectKey) -> Result<&Secret, Option<Finding>> {
        let entry = self.entry(key)?;
        match unreadable(&entry.secret) {
            Some(error) => Err(Some(Finding::error("Unreadable", format!("{key} {error}")))),
            None => Ok(&entry.secret),
        }
    }

    /// Parses a Secret once for all the objects that name it. The result must depend only on the
    /// Secret and on `settings`, and each parser must have its own type `T`. The settings are static,
    /// so that no tenant can add entries by choosing them.
    pub(crate) fn parsed<T: Any + Clone + Send>(
        &self,
        secret: &Secret,
        settings: &'static str,
        parse: impl FnOnce() -> T,
    ) -> T {
        let Some(entry) = self.entries.get(&secret.meta.key) else {
            return parse();
        };
        let key = (TypeId::of::<T>(), settings);
        let known = (entry.parsed.borrow().get(&key)).and_then(|any| any.downcast_ref().cloned());
        known.unwrap_or_else(|| {
            let value = parse();
            entry
                .parsed
                .borrow_mut()
                .insert(key, Box::new(value.clone()));
            value
        })
    }

    /// Returns the Secret, or an empty Secret to report on if it does not exist.
    pub(crate) fn object(&self, key: &ObjectKey) -> Object {
        Object::Secret(match self.entries.get(key) {
            Some(entry) => entry.secret.clone(),
            None => Arc::new(Secret::empty(Meta::new(key.clone()))),
        })
    }

    pub(crate) fn hold(&mut self, key: &ObjectKey) {
        self.users.add(key);
        self.dirty.insert(key.clone());
    }

    pub(crate) fn release(&mut self, key: &ObjectKey) {
        if self.users.remove(key) {
            self.dirty.insert(key.clone());
        }
    }

    /// In a cluster, drops the Secrets that nothing uses, and says what to fetch or stop fetching.
    pub(crate) fn take_requests(&mut self) -> BTreeMap<ObjectKey, bool> {
        let dirty = std::mem::take(&mut self.dirty);
        let mut requests = BTreeMap::new();
        if !matches!(self.mode, Mode::Cluster(_)) {
            return requests;
        }
        for key in dirty {
            if self.users.count(&key) == 0 {
                self.remove(&key);
                self.pending.remove(&key);
                self.requested.remove(&key);
                requests.insert(key, false);
            } else if self.requested.insert(key.clone()) {
                if !self.entries.contains_key(&key) {
                    self.pending.insert(key.clone());
                }
                requests.insert(key, true);
            }
        }
        requests
    }

    /// The Secrets that have become valid or expired since the last call.
    pub(crate) fn advance(&mut self, now: Timestamp) -> BTreeSet<ObjectKey> {
        let mut changed = BTreeSet::new();
        while self.next_wake().is_some_and(|time| time <= now) {
            changed.extend(self.wakes.pop_first().map(|(_, key)| key));
        }
        changed
    }

    pub(crate) fn next_wake(&self) -> Option<Timestamp> {
        self.wakes.first().map(|(time, _)| *time)
    }

    pub(crate) fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub(crate) fn stale_count(&self) -> usize {
        let stale = self.stale.iter();
        stale.filter(|key| self.users.count(key) > 0).count()
    }

    /// The error is `None` while the object is being fetched.
    fn entry(&self, key: &ObjectKey) -> Result<&Entry, Option<Finding>> {
        let is_pending = || {
            matches!(self.mode, Mode::Cluster(_))
                && (self.pending.contains(key) || !self.requested.contains(key))
        };
        let cause = || (!is_pending()).then(|| self.absent(key));
        let entry = self.entries.get(key).ok_or_else(cause)?;
        if entry.secret.is_hidden {
            let message = format!("this account may not read {key}, which is assumed to be valid");
            return Err(Some(Finding::note("SecretAssumed", message)));
        }
        Ok(entry)
    }

    fn absent(&self, key: &ObjectKey) -> Finding {
        if matches!(self.mode, Mode::PartialFiles) {
            let message = format!("{key} was not supplied and is assumed to exist");
            return Finding::note("SecretAssumed", message).fix("add it to have it checked");
        }
        let finding = Finding::warning("SecretNotFound", format!("{key} does not exist"));
        finding.fix("create it, or correct the name")
    }

    fn remove(&mut self, key: &ObjectKey) -> Option<Arc<TlsKeyPair>> {
        self.stale.remove(key);
        let pair = self.entries.remove(key)?.last_good?;
        for time in pair.validity_bounds() {
            self.wakes.remove(&(time, key.clone()));
        }
        Some(pair)
    }
}

fn read_pair(secret: &Secret) -> Result<TlsKeyPair, KeyPairError> {
    let read = || TlsKeyPair::from_pem(&secret.certificate, &secret.key);
    catch_panic("reading the pair in", &secret.meta.key, read)
        .unwrap_or(Err(KeyPairError::Bug))
        .map_err(|error| unreadable(secret).unwrap_or(error))
}

fn unreadable(secret: &Secret) -> Option<KeyPairError> {
    let mut problems = secret.meta.problems.iter();
    let cause = problems.find(|problem| problem.is_error())?;
    let cause = format!("{} {}", cause.field, cause.message);
    Some(KeyPairError::Unreadable(cause.trim_start().to_owned()))
}
