//! A request's path: its normal form, and the other ways in which a backend might read that.

use super::model::normalise_path;
use super::wire::path_ambiguity;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    [
        "a/./%2e%2E/../.b//%2f%7e%25é",
        "a;b/..;/%5c..\\c%3Bd/",
        "a/b",
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let sent = format!("/{}", String::from_utf8_lossy(input));
    let Some(normal) = normalise_path(&sent) else {
        assert!(sent.contains('%'));
        return false;
    };
    assert_eq!(normalise_path(&normal).as_ref(), Some(&normal));
    assert!(normal.starts_with('/'), "{normal:?}");
    assert!(normal.bytes().all(|byte| byte.is_ascii_graphic()));
    let decoded = normal.to_ascii_lowercase().replace("%2e", ".");
    let has_dot_segment = decoded.split('/').any(|part| matches!(part, "." | ".."));
    assert!(!has_dot_segment, "{normal:?}");

    let Some(others) = path_ambiguity::others(&normal) else {
        assert!(normal.len() * 32 > path_ambiguity::MAX_COMPARED_BYTES);
        return false;
    };
    assert_eq!(path_ambiguity::has_others(&normal), !others.is_empty());
    let climbs = |path: &String| path.split('/').any(|segment| segment == "..");
    assert_eq!(
        path_ambiguity::has_parent_segment(&normal),
        others.iter().any(climbs)
    );
    assert!(others.is_empty() || !path_ambiguity::is_plain(&normal));
    assert!(others.len() < 32);
    for other in &others {
        assert!(other.starts_with('/') && other.len() <= normal.len() && *other != normal);
    }
    // The most liberal reading leaves nothing more to interpret.
    let is_settled = |path: &str| {
        ["%2F", "%5C", "%3B", "\\", ";", "//"]
            .iter()
            .all(|odd| !path.contains(odd))
    };
    assert!(is_settled(&normal) || others.iter().any(|other| is_settled(other)));
    true
}
