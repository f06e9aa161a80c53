//! What every API needs: options, Services, Secrets, indexes and the output types.

pub(super) mod address_filter;
pub(super) mod budget;
pub(super) mod certificate;
pub(super) mod dependencies;
pub(super) mod diagnostics;
pub(super) mod foreign;
pub(super) mod foreign_objects;
pub(super) mod grants;
pub(super) mod host_name;
pub(super) mod index;
pub(super) mod inputs;
pub(super) mod options;
pub(super) mod output;
pub(super) mod paths;
pub(super) mod re2;
pub(super) mod ref_counts;
pub(super) mod secrets;
pub(super) mod services;
pub(super) mod static_config;
pub(super) mod system;

use std::sync::Arc;

use crate::model::{Action, Host, Origin, PathMatch, Rule, WildcardDepth};

/// A host whose unmatched requests go to the table's fallback rule.
pub(super) fn virtual_host(rules: Vec<Arc<Rule>>, wildcard_depth: WildcardDepth) -> Host {
    Host {
        rules,
        wildcard_depth,
        falls_through: false,
        fallback_namespaces: None,
    }
}

/// A rule that matches every request.
pub(super) fn catch_all(origin: Origin, action: Action) -> Rule {
    Rule {
        action,
        ..Rule::refusing(origin, PathMatch::Prefix("/".into()))
    }
}

/// A hash that is the same in every process and release.
pub(super) fn stable_hash(text: &str) -> u128 {
    let sum = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    sum.as_ref()
        .first_chunk()
        .map_or(0, |start| u128::from_be_bytes(*start))
}
