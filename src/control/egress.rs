//! Resolves the hosts that clients of the egress gateway ask for, and applies its allow list.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::system;
use super::{Error, read_file};
use crate::model::CaBundle;
use crate::source::dns::Dns;
use crate::translate::{AddressFilter, AllowedDestination, EgressFilter, read_ca_bundle};
use crate::upstream::{Resolver, Unresolved};

const LITERAL_LIFETIME: Duration = Duration::from_secs(60);

pub struct EgressResolver {
    dns: Dns,
    filter: EgressFilter,
    cas: CaBundle,
}

impl EgressResolver {
    /// Trusts the system's CAs and the CAs in the file `ca`.
    pub fn new(
        allowed_destinations: Vec<AllowedDestination>,
        http: SocketAddr,
        admin: SocketAddr,
        dns_servers: &[SocketAddr],
        ca: Option<&Path>,
    ) -> Result<Self, Error> {
        let mut cas = system::load_cas().to_vec();
        if let Some(path) = ca {
            let read = read_ca_bundle(&read_file(path).map_err(Error::CaBundle)?);
            let read = read.ok_or_else(|| {
                Error::CaBundle(format!("{} has no usable PEM certificate", path.display()))
            })?;
            cas.extend_from_slice(&read);
        }
        if cas.is_empty() {
            tracing::warn!("no CA is trusted, so only CONNECT can reach HTTPS; give --ca");
        }
        let address_filter = AddressFilter {
            admin: Some(admin.port()),
            internal: Some(http.port()),
        };
        Ok(Self {
            dns: Dns::new(dns_servers).map_err(|error| Error::Dns(error.to_string()))?,
            filter: EgressFilter {
                allowed_destinations,
                address_filter,
            },
            cas: cas.into(),
        })
    }
}

impl Resolver for EgressResolver {
    fn resolve<'a>(
        &'a self,
        host: &'a str,
        port: u16,
    ) -> LocalBoxFuture<'a, Result<(Vec<IpAddr>, Duration), Unresolved>> {
        let resolving = async move {
            let (addresses, lifetime) = match host.parse::<IpAddr>() {
                Ok(address) => (vec![address.to_canonical()], LITERAL_LIFETIME),
                Err(_) => self
                    .dns
                    .look_up(host, false)
                    .await
                    .map_err(|_| Unresolved::NoAddress)?,
            };
            let is_own_port = self.filter.address_filter.has_port(port);
            let deny_reason = |&ip: &IpAddr| {
                let is_local = is_own_port && system::is_local(ip.to_canonical());
                self.filter.deny_reason((ip, port).into(), is_local)
            };
            match addresses.iter().find_map(deny_reason) {
                Some(deny_reason) => Err(Unresolved::Forbidden(deny_reason)),
                None => Ok((addresses, lifetime)),
            }
        };
        resolving.boxed_local()
    }

    fn cas(&self) -> CaBundle {
        self.cas.clone()
    }
}
