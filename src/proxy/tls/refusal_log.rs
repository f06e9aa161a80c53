//! Logs why a client's certificate was refused. The client sees only an alert or a status.

use std::fmt::Arguments;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::identity::distinguished_name_text;

/// Any client can cause a refusal, so further lines in a period are logged at debug level.
const MAX_WARNINGS: u32 = 20;
const PERIOD: Duration = Duration::from_secs(60);
const MAX_NAME: usize = 256;

/// The start of the current period, and the number of refusals in it.
static REFUSALS: Mutex<Option<(Instant, u32)>> = Mutex::new(None);

pub(super) fn certificate(der: &[u8], reason: &str) {
    let names = X509Certificate::from_der(der).map(|(_, certificate)| {
        [certificate.subject(), certificate.issuer()].map(distinguished_name_text)
    });
    let [subject, issuer] = names.unwrap_or_default();
    write(format_args!(
        "the client certificate \"{subject:.MAX_NAME$}\" from \"{issuer:.MAX_NAME$}\" is not accepted: {reason}"
    ));
}

pub(crate) fn write(line: Arguments<'_>) {
    match count() {
        ..MAX_WARNINGS => tracing::warn!("{line}"),
        MAX_WARNINGS => {
            tracing::warn!("{line} (more refusals in this minute are logged at debug level)")
        }
        _ => tracing::debug!("{line}"),
    }
}

fn count() -> u32 {
    let mut refusals = REFUSALS.lock();
    refusals.take_if(|(start, _)| start.elapsed() >= PERIOD);
    let (_, count) = refusals.get_or_insert_with(|| (Instant::now(), 0));
    *count = count.saturating_add(1);
    *count
}
