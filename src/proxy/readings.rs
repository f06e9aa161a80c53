//! Backends differ on `%2F`, `\`, `;` and `//`. We forward those as sent, since some need them,
//! provided that no way of reading them leads somewhere the request's rule does not expose.

use crate::model::{Filter, Rule, remove_dot_segments};
use crate::table::{Lookup, Route, Table};

/// What a backend might do to a path before resolving its dot segments.
const LIBERTIES: [fn(&str) -> String; 5] = [
    drop_parameters,
    |path| {
        path.replace("%2F", "/")
            .replace("%5C", "\\")
            .replace("%3B", ";")
    },
    |path| path.replace('\\', "/"),
    // Again, for servers that decode first.
    drop_parameters,
    merge_slashes,
];

pub(super) fn all_agree(table: &Table, request: &Lookup<'_>, chosen: &Route) -> bool {
    let mut previous = 0;
    let is_plain = request.path.bytes().all(|byte| {
        let is_double_slash = byte == b'/' && previous == b'/';
        previous = byte;
        !is_double_slash && !matches!(byte, b'%' | b'\\' | b';')
    });
    is_plain
        || other_readings(request.path).all(|path| {
            table
                .route(&Lookup {
                    path: &path,
                    ..*request
                })
                .is_some_and(|other| grants_no_more(chosen, other, &path))
        })
}

/// Whether serving `path` by `chosen` reaches only what is exposed, though `other` is its rule.
fn grants_no_more(chosen: &Route, other: &Route, path: &str) -> bool {
    let (ours, theirs) = (&chosen.rule, &other.rule);
    guards(ours).eq(guards(theirs))
        && (ours.action == theirs.action || (other.service.is_some() && chosen.matches_path(path)))
}

fn guards(rule: &Rule) -> impl Iterator<Item = &Filter> {
    rule.filters.iter().filter(|filter| filter.is_guard())
}

fn other_readings(path: &str) -> impl Iterator<Item = String> {
    let mut readings = vec![path.to_owned()];
    for liberty in LIBERTIES {
        for index in 0..readings.len() {
            let reading = liberty(&readings[index]);
            if !readings.contains(&reading) {
                readings.push(reading);
            }
        }
    }
    readings
        .into_iter()
        .skip(1)
        .flat_map(|reading| [remove_dot_segments(&reading), reading])
}

fn drop_parameters(path: &str) -> String {
    let segments: Vec<_> = path
        .split('/')
        .map(|segment| segment.split_once(';').map_or(segment, |(name, _)| name))
        .collect();
    segments.join("/")
}

fn merge_slashes(path: &str) -> String {
    let mut merged = String::with_capacity(path.len());
    for character in path.chars() {
        if character != '/' || !merged.ends_with('/') {
            merged.push(character);
        }
    }
    merged
}
