use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use super::{CaBundle, Name, Shared};

/// A chain and its key, already checked to be usable together.
#[derive(Clone, Eq)]
pub struct Certificate {
    /// The chain in DER, leaf first.
    pub chain: Vec<Vec<u8>>,
    /// The key in DER, as PKCS#1, PKCS#8 or SEC1.
    pub key: Vec<u8>,
    /// The validity period, in seconds of Unix time.
    pub validity: Range<i64>,
    /// The namespace of the tenant that supplied this wildcard certificate. On a host that does not
    /// allow the namespace, the default certificate takes precedence.
    pub namespace: Option<Name>,
    /// The `namespace/name` of the Secret that holds the pair. It is only shown, and never compared,
    /// because copies of one pair do not conflict.
    pub secret: Option<Name>,
}

impl Certificate {
    fn content(&self) -> impl Eq + Hash {
        (&self.chain, &self.key, &self.validity, &self.namespace)
    }
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.content() == other.content()
    }
}

impl Hash for Certificate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.content().hash(state);
    }
}

/// Which client certificates are accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientPolicy {
    /// If the bundle is empty, no handshake succeeds.
    pub cas: CaBundle,
    pub mode: ClientAuthMode,
    /// If the list is not empty, the certificate must have one of these DNS names or URIs.
    pub names: Vec<Name>,
    pub max_intermediates: Option<u8>,
    pub rules: ChainRules,
    /// CRLs, in DER. If there are any, each certificate below the root CA needs a CRL.
    pub revocations: Shared<Vec<Vec<u8>>>,
}

impl ClientPolicy {
    pub fn new(cas: CaBundle, mode: ClientAuthMode) -> Self {
        Self {
            cas,
            mode,
            names: Vec::new(),
            max_intermediates: None,
            rules: ChainRules::WebPki,
            revocations: Shared::default(),
        }
    }
}

/// How a peer's certificate is verified against a CA bundle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ChainRules {
    /// Every certificate of the bundle is a trust anchor.
    #[default]
    WebPki,
    /// A chain must end at a self-signed certificate of the bundle, which may be the peer's own. The
    /// peer's certificate may be a CA, and without DNS names its common name counts.
    OpenSsl,
}

/// What a client must present to be let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuthMode {
    Valid,
    ValidOrNone,
    /// Every client is let in, but only a valid certificate gives an identity.
    Nothing,
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The key must never reach a log.
        f.debug_struct("Certificate")
            .field("chain_length", &self.chain.len())
            .finish_non_exhaustive()
    }
}

/// Fixes what hides a block from the PEM reader: a BOM, indentation, or files joined on one line.
pub fn normalise_pem(pem: &[u8]) -> String {
    let text = String::from_utf8_lossy(pem).replace("-----BEGIN", "\n-----BEGIN");
    let lines = text.split(['\r', '\n']).map(str::trim);
    lines
        .filter(|line| !line.is_empty())
        .flat_map(|line| [line, "\n"])
        .collect()
}
