//! Finds, in one lookup, every exact and prefix rule that a path falls under.

use std::collections::BTreeMap;
use std::iter::successors;

use crate::model::PathMatch;

/// A rule's position in its host. The lowest rank wins.
pub(super) type Rank = u32;

pub(super) struct PathTree {
    /// Maps a path to the first rule in its chain of matching rules.
    router: matchit::Router<Rank>,
    /// For each rule, the next rule that matches all of its paths. That is another rule with the
    /// same path, or else the first rule with the next shorter prefix.
    next: Box<[Option<Rank>]>,
    left_out: Vec<Rank>,
}

impl PathTree {
    /// Returns `None` if `matchit` rejects a path. The rules can then still be scanned in order.
    pub(super) fn new<'a>(paths: impl Iterator<Item = &'a PathMatch>) -> Option<Self> {
        let mut prefixes = BTreeMap::<&str, Vec<Rank>>::new();
        let mut exacts = BTreeMap::<&str, Vec<Rank>>::new();
        let mut left_out = Vec::new();
        for (rank, path) in (0..).zip(paths) {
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
        Some(Self {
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

    /// The rules that the tree cannot hold, in order of rank.
    pub(super) fn left_out(&self) -> impl Iterator<Item = Rank> {
        self.left_out.iter().copied()
    }
}

fn parent(path: &str) -> Option<&str> {
    Some(path.rsplit_once('/')?.0)
}
