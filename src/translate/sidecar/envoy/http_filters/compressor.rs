//! The `compressor` filter, for responses.

use std::sync::Arc;

use http::header::ACCEPT_ENCODING;

use crate::model::{BodyFilter, Coding, Compression, CompressionOptions, Filter, HeaderEdit, Name};
use crate::translate::sidecar::envoy::listener::extension;
use crate::translate::sidecar::envoy::proto::Field;

const GZIP: &str = "gzip.compressor.v3.Gzip";
const BROTLI: &str = "brotli.compressor.v3.Brotli";
const ZSTD: &str = "zstd.compressor.v3.Zstd";
const DEFAULT_MIN_LENGTH: u32 = 30;
const DEFAULT_TYPES: &str = "application/javascript application/json application/xhtml+xml application/xml \
    application/x-javascript image/svg+xml text/css text/html text/javascript text/plain text/xml";

pub(super) fn filters(config: &Field<'_>) -> Vec<Filter> {
    let requests = config.get("request_direction_config");
    if requests.is_given() && is_enabled(&requests.get("common_config").get("enabled")) {
        requests.refuse("is not supported: requests cannot be compressed");
    }
    requests.mark_read();
    // The older fields are directly in the configuration, and count only without the newer message.
    let (holder, common, length, switch) = match config.given("response_direction_config") {
        Some(own) => (
            own.clone(),
            own.get("common_config"),
            "min_content_length",
            "enabled",
        ),
        None => (
            config.clone(),
            config.clone(),
            "content_length",
            "runtime_enabled",
        ),
    };
    holder.only_defaults(&[("disable_on_etag_header", "false")]);
    let types = common.get("content_type").items();
    let types = types.iter().filter_map(Field::text);
    let mut types = Vec::from_iter(types.map(|name| Name::from(name.to_ascii_lowercase())));
    if types.is_empty() {
        types.extend(DEFAULT_TYPES.split(' ').map(Name::from));
    }
    let min_length = common.get(length).number(0..=u32::MAX);
    let skipped = holder.get("uncompressible_response_codes").items();
    let skipped = skipped.iter().filter_map(|code| code.number(200..=599));
    let options = CompressionOptions {
        is_negotiated: true,
        wins_ties: config.get("choose_first").is_true(),
        includes_untyped: true,
        skipped_statuses: Some(skipped.map(|code| code as u16).collect()),
        ..CompressionOptions::default()
    };
    let is_enabled = is_enabled(&common.get(switch));
    let compression = library(&config.required("compressor_library")).filter(|_| is_enabled);
    let compression = compression.map(|(coding, level)| Compression {
        coding,
        level,
        min_length: min_length.unwrap_or(DEFAULT_MIN_LENGTH).into(),
        types,
        options,
    });
    let compress = compression.map(|one| Filter::Body(BodyFilter::Compress(Arc::new(one))));
    let removes = holder.get("remove_accept_encoding_header").is_true() && is_enabled;
    let removal = removes.then_some(Filter::RequestHeader(HeaderEdit::Remove(ACCEPT_ENCODING)));
    compress.into_iter().chain(removal).collect()
}

/// `CompressorPerRoute`.
pub(super) fn on_route(config: &Field<'_>, default: &[Filter]) -> Vec<Filter> {
    match config.required_one_of(&["disabled", "overrides"]) {
        Some(("disabled", flag)) => {
            flag.choice(&["true"]);
            Vec::new()
        }
        Some((_, overrides)) => {
            if overrides.given("response_direction_config").is_some() && default.is_empty() {
                overrides.refuse("cannot switch on a compressor whose `enabled` is false; use `disabled` in http_filters");
            }
            default.to_vec()
        }
        None => Vec::new(),
    }
}

/// `RuntimeFeatureFlag`.
fn is_enabled(flag: &Field<'_>) -> bool {
    flag.skip(&["runtime_key"]);
    flag.get("default_value").flag().unwrap_or(true)
}

/// The coding and its level.
fn library(field: &Field<'_>) -> Option<(Coding, u32)> {
    let (kind, config) = extension(field, &[GZIP, BROTLI, ZSTD])?;
    config.skip_with_warning(&["chunk_size"]);
    Some(match kind {
        GZIP => {
            config.skip_with_warning(&["memory_level", "window_bits", "compression_strategy"]);
            let level =
                config
                    .get("compression_level")
                    .parse("a level of gzip", |name| {
                        match &*name.to_ascii_uppercase() {
                            "DEFAULT_COMPRESSION" => Some(6),
                            "BEST_SPEED" => Some(1),
                            "BEST_COMPRESSION" => Some(9),
                            other => (other.trim_start_matches("COMPRESSION_LEVEL_").parse().ok())
                                .filter(|level| (1..=9).contains(level)),
                        }
                    });
            (Coding::Gzip, level.unwrap_or(6))
        }
        BROTLI => {
            config.skip_with_warning(&[
                "encoder_mode",
                "window_bits",
                "input_block_bits",
                "disable_literal_context_modeling",
            ]);
            (
                Coding::Brotli,
                config.get("quality").number(0..=11).unwrap_or(3),
            )
        }
        _ => {
            config.skip_with_warning(&["compression_level", "enable_checksum", "strategy"]);
            (Coding::Zstd, 3)
        }
    })
}
