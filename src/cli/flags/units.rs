//! Times and sizes, as flags take them.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::api::{Flag, Time};

const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse().map(|Time(time)| time).ok();
    parsed
        .filter(|&duration| duration <= MAX_DURATION)
        .ok_or("expected a time with its unit, such as 500ms, 30s or 1h30m, of at most a year")
}

/// Bytes, KiB, MiB or GiB.
pub(crate) fn size(text: &str, allowed: RangeInclusive<usize>) -> Option<usize> {
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let shift = match &*unit.trim().to_ascii_lowercase() {
        "" => 0,
        "k" | "ki" | "kib" => 10,
        "m" | "mi" | "mib" => 20,
        "g" | "gi" | "gib" => 30,
        _ => return None,
    };
    let size = digits.parse::<usize>().ok()?.checked_mul(1 << shift)?;
    allowed.contains(&size).then_some(size)
}

/// Parses the environment variable of a flag that takes no value.
pub(crate) fn switch(text: &str) -> Result<bool, &'static str> {
    match text.trim() {
        "1" => Ok(true),
        "" | "0" => Ok(false),
        text => text
            .parse()
            .map(|Flag(flag)| flag)
            .map_err(|()| "expected true or false"),
    }
}
