//! Resolves the hosts that the egress gateway is asked for, and applies its guard.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::options::own_port;
use super::{Error, read_file};
use crate::model::Authorities;
use crate::source::dns::Dns;
use crate::translate::{Allowance, EgressGuard, Guard, read_authorities};
use crate::upstream::{Resolver, Unresolved};

const LITERAL_LIFETIME: Duration = Duration::from_secs(60);

pub struct EgressResolver {
    dns: Dns,
    guard: EgressGuard,
    authorities: Authorities,
}

impl EgressResolver {
    /// The system's authorities are trusted, and those in `ca`.
    pub fn new(
        allowances: Vec<Allowance>,
        [http, admin]: [SocketAddr; 2],
        dns_servers: &[SocketAddr],
        ca: Option<&Path>,
    ) -> Result<Self, Error> {
        let system = rustls_native_certs::load_native_certs().certs;
        let mut authorities: Vec<_> = system.iter().map(|der| der.to_vec()).collect();
        if let Some(path) = ca {
            let read = read_authorities(&read_file(path).map_err(Error::Authorities)?);
            let read = read.ok_or_else(|| {
                Error::Authorities(format!("{} has no usable PEM certificate", path.display()))
            })?;
            authorities.extend_from_slice(&read);
        }
        if authorities.is_empty() {
            tracing::warn!("no authority is trusted, so only CONNECT can reach HTTPS; give --ca");
        }
        let guard = Guard {
            admin: Some(own_port(admin)),
            internal: Some(own_port(http)),
        };
        Ok(Self {
            dns: Dns::new(dns_servers).map_err(|error| Error::Dns(error.to_string()))?,
            guard: EgressGuard { allowances, guard },
            authorities: authorities.into(),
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
            match addresses
                .iter()
                .find_map(|&ip| self.guard.objection((ip, port).into()))
            {
                Some(objection) => Err(Unresolved::Forbidden(objection)),
                None => Ok((addresses, lifetime)),
            }
        };
        resolving.boxed_local()
    }

    fn authorities(&self) -> Authorities {
        self.authorities.clone()
    }
}
