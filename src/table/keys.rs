//! Loads certificates into a table.

use std::sync::Arc;

use foldhash::HashMap;

use super::{LoadedCertificate, LoadedSniConfig, Table};
use crate::catch_panic::catch_panic;
use crate::model::{Certificate, HostPattern, SniConfig};
use crate::upstream::load_key;

/// Many hosts often share one certificate, which is then loaded once for a batch.
pub(super) type LoadedKeys = HashMap<Arc<Certificate>, Option<LoadedCertificate>>;

pub(super) fn set_certificate(
    draft: &mut Table,
    pattern: HostPattern,
    certificate: Option<Arc<Certificate>>,
    keys: &mut LoadedKeys,
) -> bool {
    let is_current = match (draft.certificates.get(&pattern), &certificate) {
        (Some(current), Some(new)) => {
            is_loaded_from(current, new) && current.namespace == new.namespace
        }
        (current, new) => current.is_none() && new.is_none(),
    };
    if !is_current {
        let key = certificate.and_then(|certificate| load_once(certificate, &pattern, keys));
        draft.certificates.set(pattern, key);
    }
    !is_current
}

/// An equal config is not replaced, so that its client policy and TLS sessions survive.
pub(super) fn set_sni_config(
    draft: &mut Table,
    pattern: HostPattern,
    sni_config: Option<SniConfig>,
    keys: &mut LoadedKeys,
) -> bool {
    let current = draft.sni_configs.as_ref().and_then(|all| all.get(&pattern));
    let is_current = match (current, &sni_config) {
        (Some(current), Some(new)) => {
            (current.handling, &current.clients) == (new.handling, &new.clients)
                && current.only_with_rules_of.is_some() == new.follows_rules
                && current.pairs.len() == new.certificates.len()
                && (current.pairs.iter().zip(&new.certificates))
                    .all(|(pair, new)| is_loaded_from(pair, new))
        }
        (current, new) => current.is_none() && new.is_none(),
    };
    if !is_current {
        let loaded = sni_config.map(|new| LoadedSniConfig {
            handling: new.handling,
            pairs: (new.certificates.into_iter())
                .filter_map(|certificate| load_once(certificate, &pattern, keys))
                .collect(),
            clients: new.clients,
            only_with_rules_of: new.follows_rules.then(|| pattern.clone()),
        });
        draft
            .sni_configs
            .get_or_insert_default()
            .set(pattern, loaded.map(Arc::new));
    }
    !is_current
}

/// Comparing the chains is enough, because a chain determines its key.
fn is_loaded_from(loaded: &LoadedCertificate, certificate: &Certificate) -> bool {
    let chain = loaded.key.cert.iter().map(|der| &**der);
    chain.eq(&certificate.chain) && loaded.secret == certificate.secret
}

fn load_once(
    certificate: Arc<Certificate>,
    host: &HostPattern,
    keys: &mut LoadedKeys,
) -> Option<LoadedCertificate> {
    let secret = certificate.secret.clone();
    let loaded = (keys.entry(certificate))
        .or_insert_with_key(|certificate| load_certificate(certificate, host));
    Some(LoadedCertificate {
        secret,
        ..loaded.clone()?
    })
}

fn load_certificate(certificate: &Certificate, host: &HostPattern) -> Option<LoadedCertificate> {
    let key = catch_panic("loading the key of", host, || load_key(certificate))??;
    Some(LoadedCertificate {
        key: Arc::new(key),
        validity: certificate.validity.clone(),
        namespace: certificate.namespace.clone(),
        secret: None,
    })
}
