//! `core.v3.Address`.

use std::net::{IpAddr, SocketAddr};

use super::proto::Field;
use crate::model::Name;

/// The field that holds the host, and the port.
pub(super) fn host_and_port<'a>(address: &Field<'a>) -> (Field<'a>, u16) {
    let socket = address.required("socket_address");
    socket.only_defaults(&[("protocol", "TCP")]);
    let port = socket.required("port_value").port();
    (socket.required("address"), port.unwrap_or_default())
}

pub(super) fn ip(host: &Field<'_>) -> Option<IpAddr> {
    host.parse("an IP address", |text| text.parse().ok())
}

pub(super) fn dns_name(host: &Field<'_>) -> Option<Name> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    host.parse("a DNS name or an IP address", |text| {
        (text.bytes().all(is_allowed) || text.parse::<IpAddr>().is_ok()).then(|| text.into())
    })
}

pub(super) fn to_bind(address: &Field<'_>) -> Option<SocketAddr> {
    let (host, port) = host_and_port(address);
    Some((ip(&host)?, port).into())
}
