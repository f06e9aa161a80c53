//! The files and DNS names that a configuration from outside Kubernetes refers to.
//!
//! A [`StaticConfig`] requests them and gets their last known values. The caller then fetches
//! [`StaticInputs::wanted`], and runs the configuration again whenever a value changes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::certificate::{TlsKeyPair, read_ca_bundle};
use super::options::PodLabels;
use crate::model::{Backend, CaBundle, Certificate, Change, KeySet, Name, Provider, Shared};

/// Returns the whole model on every call. Unchanged parts cause no table swap.
pub type StaticConfig = Box<dyn FnMut(&mut StaticInputs) -> Vec<Change>>;

/// A file's bytes, or a message that names the file and the error.
pub type FileContent = Result<Arc<[u8]>, String>;

#[derive(Default)]
pub struct StaticInputs {
    pub files: BTreeMap<PathBuf, FileContent>,
    pub addresses: BTreeMap<Name, Vec<IpAddr>>,
    pub wanted: StaticDependencies,
    /// The last good key pairs, by label.
    pairs: BTreeMap<String, Arc<Certificate>>,
    cas: BTreeMap<String, CaBundle>,
    key_sets: BTreeMap<String, Shared<KeySet>>,
    labels: BTreeMap<String, PodLabels>,
}

/// What one run of a [`StaticConfig`] requested, and the errors that it met.
#[derive(Default)]
pub struct StaticDependencies {
    pub files: BTreeSet<PathBuf>,
    pub names: BTreeSet<Name>,
    /// The key sets to fetch, each with the backend that serves it.
    pub providers: BTreeMap<Provider, Backend>,
    /// Each of these errors keeps the proxy from being ready.
    pub missing: BTreeSet<String>,
    /// The errors for which the last good content is still in use.
    pub stale: BTreeSet<String>,
}

impl StaticInputs {
    pub fn file(&mut self, path: &Path) -> FileContent {
        self.wanted.files.insert(path.to_owned());
        self.files
            .get(path)
            .cloned()
            .unwrap_or_else(|| Err(format!("{} has yet to be read", path.display())))
    }

    /// Returns no addresses while the name does not resolve.
    pub fn addresses(&mut self, name: &Name) -> Vec<IpAddr> {
        self.wanted.names.insert(name.clone());
        self.addresses.get(name).cloned().unwrap_or_default()
    }

    /// Parses a PEM chain and key. Falls back to the last good pair with this label.
    pub fn pair(
        &mut self,
        label: &str,
        chain: FileContent,
        key: FileContent,
    ) -> Option<Arc<Certificate>> {
        let read = chain.and_then(|chain| {
            let pair = TlsKeyPair::from_pem(&chain, &key?);
            Ok(pair
                .map_err(|error| format!("{label} {error}; {}", error.fix()))?
                .certificate)
        });
        self.wanted.or_last_good(&mut self.pairs, label, read)
    }

    /// Parses a PEM CA bundle. Falls back to the last good bundle with this label.
    pub fn cas(&mut self, label: &str, pem: FileContent) -> Option<CaBundle> {
        let read = pem.and_then(|pem| {
            read_ca_bundle(&pem).ok_or_else(|| format!("{label} has no usable PEM certificate"))
        });
        self.wanted.or_last_good(&mut self.cas, label, read)
    }

    /// Parses a JSON Web Key Set. Falls back to the last good set in this file.
    pub fn key_set_in(&mut self, path: &Path) -> Option<Shared<KeySet>> {
        let label = path.display().to_string();
        let read = self.file(path).and_then(|json| {
            (KeySet::parse(&json).map(Shared::from)).map_err(|error| format!("{label} {error}"))
        });
        self.wanted.or_last_good(&mut self.key_sets, &label, read)
    }

    /// Parses labels as the downward API writes them. Falls back to the last good labels in this
    /// file.
    pub fn labels_in(&mut self, path: &Path) -> Option<PodLabels> {
        let file = path.display().to_string();
        let parse = |(index, line): (usize, &str)| {
            let pair = line
                .strip_suffix('"')
                .and_then(|line| line.split_once("=\""));
            pair.map(|(name, value)| (name.into(), value.into()))
                .ok_or_else(|| format!(r#"{file}:{} is not NAME="VALUE""#, index + 1))
        };
        let read = self.file(path).and_then(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            text.lines().enumerate().map(parse).collect()
        });
        self.wanted.or_last_good(&mut self.labels, &file, read)
    }

    pub fn pair_in(&mut self, chain: &Path, key: &Path) -> Option<Arc<Certificate>> {
        let label = format!("the pair in {} and {}", chain.display(), key.display());
        let (chain, key) = (self.file(chain), self.file(key));
        self.pair(&label, chain, key)
    }

    pub fn ca_bundle_in(&mut self, path: &Path) -> Option<CaBundle> {
        let pem = self.file(path);
        self.cas(&path.display().to_string(), pem)
    }
}

impl StaticDependencies {
    pub(crate) fn or_last_good<T: Clone>(
        &mut self,
        last_good: &mut BTreeMap<String, T>,
        label: &str,
        read: Result<T, String>,
    ) -> Option<T> {
        match read {
            Ok(good) => drop(last_good.insert(label.to_owned(), good)),
            Err(error) if last_good.contains_key(label) => drop(self.stale.insert(error)),
            Err(error) => drop(self.missing.insert(error)),
        }
        last_good.get(label).cloned()
    }
}
