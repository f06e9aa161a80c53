//! The other ways in which a server might interpret a normalised path.

/// What a backend might do to a path before resolving its dot segments.
const TRANSFORMS: [fn(&str) -> String; 5] = [
    drop_parameters,
    |path| {
        path.replace("%2F", "/")
            .replace("%5C", "\\")
            .replace("%3B", ";")
    },
    |path| path.replace('\\', "/"),
    // Parameters are dropped again, for servers that decode first.
    drop_parameters,
    merge_slashes,
];

/// A quick test for paths that have only one interpretation.
pub fn is_plain(path: &str) -> bool {
    let mut previous = 0;
    path.bytes().all(|byte| {
        let is_double_slash = byte == b'/' && previous == b'/';
        previous = byte;
        !is_double_slash && !matches!(byte, b'%' | b'\\' | b';')
    })
}

/// The distinct paths that any combination of the transforms produces, except the path itself.
pub fn others(path: &str) -> impl Iterator<Item = String> {
    let mut interpretations = vec![path.to_owned()];
    for transform in TRANSFORMS {
        for index in 0..interpretations.len() {
            let interpretation = transform(&interpretations[index]);
            if !interpretations.contains(&interpretation) {
                interpretations.push(interpretation);
            }
        }
    }
    interpretations.into_iter().skip(1)
}

/// Whether any server could find a `..` segment in the path. The path need not be normalised.
pub fn has_parent_segment(path: &str) -> bool {
    if !path.contains("..") && !path.contains('%') {
        return false;
    }
    let path = path.to_ascii_uppercase().replace("%2E", ".");
    let climbs = |path: &str| path.split('/').any(|segment| segment == "..");
    path.contains("..") && (climbs(&path) || others(&path).any(|other| climbs(&other)))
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
