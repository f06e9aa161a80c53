//! The other ways in which a server might interpret a normalised path.

/// Each interpretation costs a copy and a lookup, so their total length is limited.
pub const MAX_COMPARED_BYTES: usize = 128 * 1024;

/// What a backend might do to a path before resolving its dot segments. A transform returns `None`
/// if it would not change the path.
pub const TRANSFORMS: [fn(&str) -> Option<String>; 5] = [
    drop_parameters,
    decode_separators,
    |path| path.contains('\\').then(|| path.replace('\\', "/")),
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
/// Returns `None` as soon as they are known to exceed [`MAX_COMPARED_BYTES`].
pub fn others(path: &str) -> Option<Vec<String>> {
    let limit = MAX_COMPARED_BYTES / path.len().max(1);
    if changing_transforms(path) > limit {
        return None;
    }
    let mut others: Vec<String> = Vec::new();
    for transform in TRANSFORMS {
        for index in 0..=others.len() {
            let source = index.checked_sub(1).map_or(path, |index| &others[index]);
            let other = transform(source).filter(|other| !others.contains(other));
            others.extend(other);
            if others.len() > limit {
                return None;
            }
        }
    }
    Some(others)
}

/// Whether the path has another interpretation. This copies nothing.
pub fn has_others(path: &str) -> bool {
    changing_transforms(path) > 0
}

/// Whether any server could find a `..` segment in the path. The path need not be normalised.
pub fn has_parent_segment(path: &str) -> bool {
    if !path.contains("..") && !path.contains('%') {
        return false;
    }
    let path = path.to_ascii_uppercase().replace("%2E", ".");
    // The interpretation that splits in the most places has every `..` that another one has.
    path.contains("..")
        && (decode_separators(&path).unwrap_or(path).split(['/', '\\']))
            .any(|segment| segment == ".." || segment.starts_with("..;"))
}

/// How many different transforms change the path. Each gives a distinct interpretation.
fn changing_transforms(path: &str) -> usize {
    let changes = [
        path.contains(';'),
        has_escaped_separator(path),
        path.contains('\\'),
        path.contains("//"),
    ];
    changes.into_iter().filter(|&changes| changes).count()
}

fn has_escaped_separator(path: &str) -> bool {
    path.contains("%2F") || path.contains("%5C") || path.contains("%3B")
}

fn decode_separators(path: &str) -> Option<String> {
    has_escaped_separator(path).then(|| {
        let (mut decoded, mut rest) = (Vec::with_capacity(path.len()), path.as_bytes());
        loop {
            let byte;
            (byte, rest) = match rest {
                [b'%', b'2', b'F', rest @ ..] => (b'/', rest),
                [b'%', b'5', b'C', rest @ ..] => (b'\\', rest),
                [b'%', b'3', b'B', rest @ ..] => (b';', rest),
                [byte, rest @ ..] => (*byte, rest),
                [] => return String::from_utf8(decoded).expect("only ASCII was replaced"),
            };
            decoded.push(byte);
        }
    })
}

fn drop_parameters(path: &str) -> Option<String> {
    let mut is_parameter = false;
    path.contains(';').then(|| {
        retain(path, |byte| {
            is_parameter = byte == b';' || (is_parameter && byte != b'/');
            !is_parameter
        })
    })
}

/// Returns `None` if the path has no repeated slash.
pub fn merge_slashes(path: &str) -> Option<String> {
    let mut previous = 0;
    path.contains("//").then(|| {
        retain(path, |byte| {
            std::mem::replace(&mut previous, byte) != b'/' || byte != b'/'
        })
    })
}

/// One pass over bytes costs the same however many segments the path has.
fn retain(path: &str, mut keeps: impl FnMut(u8) -> bool) -> String {
    let mut bytes = path.as_bytes().to_vec();
    bytes.retain(|&byte| keeps(byte));
    String::from_utf8(bytes).expect("each removed range starts and ends at an ASCII character")
}
