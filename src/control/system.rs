//! Does the I/O that the translator asks for.

use std::collections::BTreeSet;
use std::net::{IpAddr, UdpSocket};

use jiff::Timestamp;

use crate::api::{Object, ObjectKey};
use crate::model::CaBundle;
use crate::translate::{SystemInfo, SystemQuery, Translation, Translator};

/// Runs a translation to its end, and answers its queries on the way.
pub(super) fn translate(
    translator: &mut Translator,
    mut edits: Vec<(ObjectKey, Option<Object>)>,
    now: Timestamp,
) -> Translation {
    loop {
        let queries = match translator.translate(std::mem::take(&mut edits), now) {
            Ok(translation) => return translation,
            Err(queries) => queries,
        };
        answer(queries, translator.system_info());
    }
}

pub(super) fn answer(queries: BTreeSet<SystemQuery>, system: &mut SystemInfo) {
    for query in queries {
        match query {
            SystemQuery::Cas => system.cas = Some(load_cas()),
            SystemQuery::IsLocal(ip) => drop(system.is_local.insert(ip, is_local(ip))),
        }
    }
}

pub(super) fn load_cas() -> CaBundle {
    let found = rustls_native_certs::load_native_certs().certs;
    found.iter().map(|der| der.to_vec()).collect()
}

/// Only an address of this host can be bound. Nothing is sent.
pub(super) fn is_local(address: IpAddr) -> bool {
    let bound = UdpSocket::bind((address, 0));
    !bound.is_err_and(|error| error.kind() == std::io::ErrorKind::AddrNotAvailable)
}
