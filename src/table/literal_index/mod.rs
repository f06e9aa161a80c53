//! Finds, in one pass over a path, the few regexes that could match it.
//!
//! Each rule is listed under one literal that all of its matches contain. The index only leaves
//! rules out, so it changes neither the result nor the order of rules.

use std::collections::BTreeMap;
use std::iter::successors;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashMap;

use super::Route;
use super::path_tree::Rank;
use super::request_path::RequestPath;
use crate::model::{MAX_BACKTRACKED_TEXT, PathMatch, Search, fold_to_ascii};

/// Longer literals are cut into pieces. This bounds how many literals can end at one byte of a
/// path.
const MAX_LITERAL_LENGTH: usize = 64;

pub(super) struct LiteralIndex {
    literals: AhoCorasick,
    /// The rules under each literal.
    ranks: Box<[Vec<Rank>]>,
    without_literal: RankSet,
    /// These rules give up on a long path, which counts as a match.
    backtracking: Vec<Rank>,
}

#[derive(Clone)]
struct RankSet(Box<[u64]>);

impl LiteralIndex {
    /// The rules must be in order of rank.
    pub(super) fn new(rules: &[(Rank, &Route)]) -> Option<Self> {
        let mut users = HashMap::<&[u8], usize>::default();
        for literal in rules.iter().flat_map(|(_, route)| required_literals(route)) {
            *users.entry(literal).or_default() += 1;
        }
        let mut without_literal = RankSet(vec![0; rules.last()?.0 as usize / 64 + 1].into());
        let (mut by_literal, mut backtracking) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for &(rank, route) in rules {
            // The rarest literal tells apart paths that have the same start, such as `/api/v`.
            let rarest = required_literals(route)
                .min_by_key(|literal| (users.get(literal), MAX_LITERAL_LENGTH - literal.len()));
            match rarest {
                Some(literal) => by_literal.entry(literal).or_default().push(rank),
                None => without_literal.insert(rank),
            }
            if let Some(Search::Backtracking(_)) = route.regex.as_deref() {
                backtracking.push(rank);
            }
        }
        let literals = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .prefilter(false)
            .build(by_literal.keys());
        Some(Self {
            literals: literals.ok()?,
            ranks: by_literal.into_values().collect(),
            without_literal,
            backtracking,
        })
    }

    /// The rules that may match, in order of rank.
    pub(super) fn candidates(&self, path: &RequestPath<'_>) -> impl Iterator<Item = Rank> {
        let mut candidates = self.without_literal.clone();
        for form in path.forms() {
            for found in self.literals.find_overlapping_iter(&*fold_to_ascii(form)) {
                let ranks = &self.ranks[found.pattern().as_usize()];
                // A path may repeat a literal many times.
                if !candidates.contains(ranks[0]) {
                    ranks.iter().for_each(|&rank| candidates.insert(rank));
                }
            }
        }
        if path.forms().any(|form| form.len() > MAX_BACKTRACKED_TEXT) {
            (self.backtracking.iter()).for_each(|&rank| candidates.insert(rank));
        }
        candidates.into_ranks()
    }
}

fn required_literals(route: &Route) -> impl Iterator<Item = &[u8]> {
    let of_regex = route.regex.iter();
    let of_regex = of_regex.flat_map(|regex| regex.required_literals().iter().map(|text| &**text));
    let own = match &route.path {
        PathMatch::StartsWith(start) if start.is_ascii() => Some(&**start),
        _ => None,
    };
    (of_regex.chain(own)).flat_map(|text| text.as_bytes().chunks(MAX_LITERAL_LENGTH))
}

impl RankSet {
    fn insert(&mut self, rank: Rank) {
        self.0[rank as usize / 64] |= 1 << (rank % 64);
    }

    fn contains(&self, rank: Rank) -> bool {
        self.0[rank as usize / 64] & (1 << (rank % 64)) != 0
    }

    fn into_ranks(self) -> impl Iterator<Item = Rank> {
        self.0.into_iter().zip(0..).flat_map(|(word, index)| {
            let nonzero = |bits: u64| (bits != 0).then_some(bits);
            successors(nonzero(word), move |bits| nonzero(bits & (bits - 1)))
                .map(move |bits| index * 64 + bits.trailing_zeros())
        })
    }
}

#[cfg(test)]
mod tests;
