#![no_main]

libfuzzer_sys::fuzz_target!(
    init: gunwale_fuzz::seed_corpus("replies"),
    |input: &[u8]| gunwale_fuzz::replies(input)
);
