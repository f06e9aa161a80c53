use std::sync::Arc;

use super::{Certificate, ClientPolicy};

/// What a TLS listener does with connections that ask for a name. A wildcard spans any number of
/// labels. A request is served only on a connection that was received for its host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SniConfig {
    pub handling: TlsMode,
    /// The first that suits the client is shown. If there are none, the table's are.
    pub certificates: Vec<Arc<Certificate>>,
    pub clients: Option<Arc<ClientPolicy>>,
    /// It covers only the names whose requests go to the rules of the same host pattern.
    pub follows_rules: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsMode {
    Https,
    /// We end TLS, and the bytes inside go to the first rule for that name.
    Terminate,
    /// They go there still encrypted.
    Passthrough,
    Refuse,
}

impl SniConfig {
    pub const fn new(handling: TlsMode) -> Self {
        Self {
            handling,
            certificates: Vec::new(),
            clients: None,
            follows_rules: false,
        }
    }
}
