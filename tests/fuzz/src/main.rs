#![no_main]

use std::sync::OnceLock;

use gunwale_fuzz::{Check, prepare};

static CHECK: OnceLock<Check> = OnceLock::new();

libfuzzer_sys::fuzz_target!(
    init: CHECK.get_or_init(|| prepare(&std::env::var("FUZZ_TARGET").unwrap_or_default())),
    |input: &[u8]| {
        CHECK.wait()(input);
    }
);
