//! The page's files, built into the binary.

macro_rules! embed {
    ($name:literal) => {
        ($name, include_str!(concat!("page/", $name)))
    };
}

/// Each file's name under `/page/`, and its content.
pub(super) const FILES: &[(&str, &str)] = &[
    embed!("api.js"),
    embed!("app.js"),
    embed!("backends.js"),
    embed!("certificates.js"),
    embed!("chart.js"),
    embed!("dom.js"),
    embed!("explain.js"),
    embed!("explanation.js"),
    embed!("failures.js"),
    embed!("format.js"),
    embed!("frame.css"),
    embed!("header.js"),
    embed!("icon.svg"),
    embed!("index.html"),
    embed!("keys.js"),
    embed!("overview.js"),
    embed!("parts.js"),
    embed!("place.js"),
    embed!("pointer.js"),
    embed!("policies.js"),
    embed!("poller.js"),
    embed!("problems.js"),
    embed!("question.js"),
    embed!("routes.js"),
    embed!("splits.js"),
    embed!("traffic.js"),
    embed!("view.js"),
    embed!("views.css"),
];
