//! Finds, in one lookup, every exact and prefix rule that a path falls under.

use std::collections::BTreeMap;
use std::iter::successors;

use crate::model::PathMatch;

/// A rule's place in its host. The lowest wins.
pub(super) type Rank = u32;
type GroupId = u32;

pub(super) struct PathTree {
    /// Leads to the most specific group that a path falls under.
    router: matchit::Router<GroupId>,
    groups: Vec<Group>,
    left_out: Vec<Rank>,
}

/// The rules that have the same path match.
struct Group {
    ranks: Box<[Rank]>,
    /// The longest prefix that covers all that this group does.
    wider: Option<GroupId>,
}

impl PathTree {
    /// `None` if `matchit` refuses a path, in which case the rules can still be tried in turn.
    pub(super) fn new<'a>(paths: impl Iterator<Item = &'a PathMatch>) -> Option<Self> {
        let mut prefixes = BTreeMap::<&str, Vec<Rank>>::new();
        let mut exacts = BTreeMap::<&str, Vec<Rank>>::new();
        let mut left_out = Vec::new();
        for (rank, path) in (0..).zip(paths) {
            match path {
                // Braces are `matchit`'s syntax.
                _ if path.text().contains(['{', '}']) => left_out.push(rank),
                PathMatch::Regex(_) => left_out.push(rank),
                PathMatch::Exact(path) => exacts.entry(path).or_default().push(rank),
                PathMatch::Prefix(path) => prefixes
                    .entry(path.strip_suffix('/').unwrap_or(path))
                    .or_default()
                    .push(rank),
            }
        }

        let mut groups = Vec::with_capacity(prefixes.len() + exacts.len());
        let mut prefix_groups = BTreeMap::new();
        let mut patterns = BTreeMap::new();
        let mut add_group =
            |path: &str, ranks: Vec<Rank>, prefix_groups: &BTreeMap<&str, GroupId>| {
                let mut shorter = successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
                let wider = shorter.find_map(|prefix| prefix_groups.get(prefix).copied());
                groups.push(Group {
                    ranks: ranks.into(),
                    wider,
                });
                (groups.len() - 1) as GroupId
            };
        // In order, so a prefix comes after those that cover it.
        for (prefix, ranks) in prefixes {
            let group = add_group(prefix, ranks, &prefix_groups);
            prefix_groups.insert(prefix, group);
            // A catch-all matches neither the bare prefix nor an empty rest.
            for ending in ["", "/", "/{*rest}"] {
                patterns.insert(format!("{prefix}{ending}"), group);
            }
        }
        for (path, ranks) in exacts {
            patterns.insert(path.to_owned(), add_group(path, ranks, &prefix_groups));
        }
        patterns.remove("");

        let mut router = matchit::Router::new();
        for (pattern, group) in patterns {
            router.insert(pattern, group).ok()?;
        }
        Some(Self {
            router,
            groups,
            left_out,
        })
    }

    /// Lists of the rules whose path matches, each in order of rank.
    pub(super) fn candidates(&self, path: &str) -> impl Iterator<Item = &[Rank]> {
        let group = |id: GroupId| &self.groups[id as usize];
        let first = self.router.at(path).ok().map(|found| group(*found.value));
        successors(first, move |narrower| narrower.wider.map(group)).map(|group| &*group.ranks)
    }

    /// The rules that the tree cannot hold, in order of rank.
    pub(super) fn left_out(&self) -> impl Iterator<Item = Rank> {
        self.left_out.iter().copied()
    }
}
