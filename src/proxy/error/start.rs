use std::io;
use std::net::SocketAddr;

use crate::model::Name;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address} for {name}: {cause}")]
    Bind {
        name: Name,
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot start a worker: {0}")]
    Worker(#[from] io::Error),
}
