//! The page's files, built into the binary.

/// Each one's name under `/page/`, and its text.
pub(super) const FILES: &[(&str, &str)] = &[("index.html", include_str!("page/index.html"))];
