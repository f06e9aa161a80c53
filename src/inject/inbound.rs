//! `LISTEN=APP` as the sidecar takes it, except that APP may also be a container port's name.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use crate::api::Quoted;

#[derive(Clone, Debug)]
pub(crate) struct Inbound {
    pub(super) listen: Address,
    pub(super) app: App,
    /// Empty, `/h2c` or `/tcp`.
    pub(super) suffix: &'static str,
}

#[derive(Clone, Debug)]
pub(super) enum App {
    At(Address),
    Named(String),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Address {
    Port(u16),
    Socket(SocketAddr),
}

impl Inbound {
    /// The name of the pod's and the Services' port for the inbound at `index`.
    pub(super) fn port_name(index: usize) -> String {
        match index {
            0 => "tls".into(),
            1 => "tls-private".into(),
            _ => format!("tls-{}", index + 1),
        }
    }

    pub(super) fn is_http(&self) -> bool {
        self.suffix != "/tcp"
    }
}

impl FromStr for Inbound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (listen, app) =
            (text.split_once('=')).ok_or("expected LISTEN=APP, such as 8443=8080 or 8443=http")?;
        let (listen, app) = (listen.trim(), app.trim());
        let listen = Address::parse(listen)
            .ok_or_else(|| format!("{} is neither a port nor IP:PORT", Quoted(listen)))?;
        if listen.is_loopback() {
            return Err(format!("no Service can reach {listen}; give only the port"));
        }
        let mut suffixes = ["/h2c", "/tcp"].into_iter();
        let suffix = suffixes.find(|suffix| app.ends_with(suffix)).unwrap_or("");
        let app = &app[..app.len() - suffix.len()];
        let is_name = app.bytes().any(|byte| byte.is_ascii_lowercase())
            && (app.bytes()).all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let app = match Address::parse(app) {
            Some(address) => App::At(address),
            None if is_name => App::Named(app.into()),
            None => {
                let expected = "a port, a port's name or IP:PORT, perhaps with /h2c or /tcp";
                return Err(format!("{} is not {expected}", Quoted(app)));
            }
        };
        Ok(Self {
            listen,
            app,
            suffix,
        })
    }
}

impl Address {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let port = text.parse().map(|port: NonZeroU16| Self::Port(port.get()));
        let address = port.ok().or_else(|| text.parse().map(Self::Socket).ok());
        address.filter(|address| address.port() != 0)
    }

    pub(super) fn port(self) -> u16 {
        match self {
            Self::Port(port) => port,
            Self::Socket(address) => address.port(),
        }
    }

    pub(super) fn is_loopback(self) -> bool {
        matches!(self, Self::Socket(address) if address.ip().to_canonical().is_loopback())
    }

    /// Whether the address, used as APP, is inside the pod.
    pub(super) fn is_in_pod(self) -> bool {
        matches!(self, Self::Port(_)) || self.is_loopback()
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Port(port) => port.fmt(f),
            Self::Socket(address) => address.fmt(f),
        }
    }
}
