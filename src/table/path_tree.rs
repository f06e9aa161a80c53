//! Finds, in one lookup, every exact and prefix rule that a path falls under.

use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::Arc;

use super::Route;
use super::literal_index::LiteralIndex;
use super::request_path::RequestPath;
use crate::model::PathMatch;

/// Up to this many rules outside the tree are tried one by one, which needs no index.
const MAX_SCANNED_LEFT_OUT: usize = 16;

/// A rule's position in its host. The lowest rank wins.
pub(super) type Rank = u32;

pub(super) struct PathTree {
    /// Maps a path to the first rule in its chain of matching rules.
    router: matchit::Router<Rank>,
    /// For each rule, the next rule that matches all of its paths. That is another rule with the
    /// same path, or else the first rule with the next shorter prefix.
    next: Box<[Option<Rank>]>,
    left_out: Vec<Rank>,
    left_out_index: Option<Box<LiteralIndex>>,
}

impl PathTree {
    /// Returns `None` if `matchit` rejects a path. The rules can then still be scanned in order.
    pub(super) fn new(routes: &[Arc<Route>]) -> Option<Self> {
        let mut prefixes = BTreeMap::<&str, Vec<Rank>>::new();
        let mut exacts = BTreeMap::<&str, Vec<Rank>>::new();
        let mut left_out = Vec::new();
        for (rank, path) in (0..).zip(routes.iter().map(|route| &route.path)) {
            match path {
                // Braces are `matchit`'s syntax.
                _ if path.text().contains(['{', '}']) => left_out.push(rank),
                PathMatch::StartsWith(_) | PathMatch::Regex(..) => left_out.push(rank),
                PathMatch::Exact(path) => exacts.entry(path).or_default().push(rank),
                PathMatch::Prefix(path) => prefixes
                    .entry(path.strip_suffix('/').unwrap_or(path))
                    .or_default()
                    .push(rank),
            }
        }

        let count = prefixes
            .values()
            .chain(exacts.values())
            .map(Vec::len)
            .sum::<usize>()
            + left_out.len();
        let mut next = vec![None; count].into_boxed_slice();
        let mut link = |ranks: &[Rank], wider: Option<&str>| {
            let mut shorter = successors(wider, |path| parent(path));
            let wider = shorter.find_map(|prefix| Some(prefixes.get(prefix)?[0]));
            for (place, &rank) in ranks.iter().enumerate() {
                next[rank as usize] = ranks.get(place + 1).copied().or(wider);
            }
            ranks[0]
        };
        let mut patterns = BTreeMap::new();
        for (prefix, ranks) in &prefixes {
            let first = link(ranks, parent(prefix));
            // A catch-all matches neither the bare prefix nor an empty rest.
            for ending in ["", "/", "/{*rest}"] {
                patterns.insert(format!("{prefix}{ending}"), first);
            }
        }
        for (path, ranks) in exacts {
            patterns.insert(path.to_owned(), link(&ranks, Some(path)));
        }
        patterns.remove("");

        let mut router = matchit::Router::new();
        for (pattern, first) in patterns {
            router.insert(pattern, first).ok()?;
        }
        let left_out_index = (left_out.len() > MAX_SCANNED_LEFT_OUT).then(|| {
            let rules = left_out.iter().map(|&rank| (rank, &*routes[rank as usize]));
            LiteralIndex::new(&Vec::from_iter(rules)).map(Box::new)
        });
        Some(Self {
            left_out_index: left_out_index.flatten(),
            router,
            next,
            left_out,
        })
    }

    /// The rules whose path matches, in no order of rank.
    pub(super) fn candidates(&self, path: &str) -> impl Iterator<Item = Rank> {
        let first = self.router.at(path).ok().map(|found| *found.value);
        successors(first, |&rank| self.next[rank as usize])
    }

    /// The first rule that the tree cannot hold, that ranks before `limit` and that `matches`.
    #[inline]
    pub(super) fn find_left_out(
        &self,
        path: &RequestPath<'_>,
        limit: Option<Rank>,
        matches: impl Fn(&Rank) -> bool,
    ) -> Option<Rank> {
        let is_before = |&rank: &Rank| limit.is_none_or(|limit| rank < limit);
        self.left_out.first().copied().filter(is_before)?;
        match &self.left_out_index {
            Some(index) => index.candidates(path).take_while(is_before).find(matches),
            None => (self.left_out.iter().copied().take_while(is_before)).find(matches),
        }
    }
}

fn parent(path: &str) -> Option<&str> {
    Some(path.rsplit_once('/')?.0)
}
