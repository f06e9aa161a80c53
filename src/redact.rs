//! Hides credentials in output. Nothing marks a value as a credential, so this goes by its name and
//! its form, and prefers to hide too much.

use percent_encoding::percent_decode_str;

pub(crate) const HIDDEN: &str = "(hidden)";

const SECRET_WORDS: [&str; 8] = ["auth", "jwt", "key", "pass", "pwd", "sid", "sig", "verify"];
/// These stems also match inside a longer word.
const SECRET_STEMS: [&str; 13] = [
    "accesskey",
    "apikey",
    "authenticat",
    "authoriz",
    "cookie",
    "credential",
    "oauth",
    "passw",
    "privatekey",
    "secret",
    "session",
    "signature",
    "token",
];
/// The values of these headers look like tokens, but are not secret.
const PUBLIC_HEADERS: [&str; 4] = ["host", "x-forwarded-host", "x-request-id", "traceparent"];
const MIN_TOKEN_LENGTH: usize = 16;

pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    name == "code"
        || words.any(|word| SECRET_WORDS.contains(&word))
        || SECRET_STEMS.iter().any(|stem| name.contains(stem))
}

/// Redacts the value of a header or a query parameter.
pub(crate) fn value(name: &str, value: &[u8]) -> String {
    let value = String::from_utf8_lossy(value);
    match value.starts_with('/') || value.contains("://") {
        _ if is_secret_name(name) => HIDDEN.into(),
        true => url(&value),
        false if !PUBLIC_HEADERS.contains(&name) && looks_secret(&value) => HIDDEN.into(),
        false => value.into(),
    }
}

/// Redacts a whole URL, or a path and query.
pub(crate) fn url(url: &str) -> String {
    let url = without_parameters(url);
    let path = url
        .find("://")
        .map_or(Some(0), |at| Some(at + 3 + url[at + 3..].find('/')?));
    let end = url.find(['?', '#']).unwrap_or(url.len());
    let start = path.unwrap_or(end).min(end);
    let segments = url[start..end]
        .split('/')
        .map(|segment| if has_token(segment) { HIDDEN } else { segment });
    [
        &url[..start],
        &Vec::from_iter(segments).join("/"),
        &url[end..],
    ]
    .concat()
}

/// For text that may or may not be a URL. Only a user, and parameters that look secret, are hidden.
pub(crate) fn without_parameters(text: &str) -> String {
    let (place, parameters) = text.split_at(text.find(['?', '#']).unwrap_or(text.len()));
    let mut shown = match place.split_once("://") {
        // A password may have a slash that was not escaped.
        Some((scheme, rest))
            if let Some(at) = rest.rfind('@')
                && rest
                    .split('/')
                    .next()
                    .is_some_and(|first| first.contains([':', '@'])) =>
        {
            format!("{scheme}://{HIDDEN}{}", &rest[at..])
        }
        _ => place.to_owned(),
    };
    for pair in parameters.split_inclusive(['&', '#']) {
        let (pair, separator) = pair.split_at(pair.strip_suffix(['&', '#']).unwrap_or(pair).len());
        match pair.split_once('=') {
            Some((name, given))
                if is_secret_name(name.trim_start_matches('?'))
                    || looks_secret(given)
                    || has_secret_query(given) =>
            {
                shown.extend([name, "=", HIDDEN])
            }
            _ => shown += pair,
        }
        shown += separator;
    }
    shown
}

fn looks_secret(value: &str) -> bool {
    let is_uuid = value.len() == 36
        && value
            .bytes()
            .all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    let lower = value.to_ascii_lowercase();
    is_uuid || lower.contains("bearer ") || lower.contains("basic ") || has_token(value)
}

/// A token is a long run of characters with digits. Names have digits too, but they are in one case
/// and are broken up by dashes or dots.
fn has_token(text: &str) -> bool {
    let runs = |marks: &'static str| {
        text.split(move |c: char| !c.is_ascii_alphanumeric() && !marks.contains(c))
    };
    let is_long =
        |run: &&str| run.len() >= MIN_TOKEN_LENGTH && run.contains(|c: char| c.is_ascii_digit());
    let is_mixed = |run: &str| run.contains(char::is_uppercase) && run.contains(char::is_lowercase);
    runs("+=").any(|run| is_long(&run)) || runs("+=/_-.~").filter(is_long).any(is_mixed)
}

/// A parameter may be a URL with a query of its own, escaped or not.
fn has_secret_query(text: &str) -> bool {
    let text = percent_decode_str(text).decode_utf8_lossy();
    text.split_once('?')
        .is_some_and(|(_, query)| is_secret_name(query))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_by_their_name_or_their_form() {
        for (name, given, shown) in [
            ("authorization", "x", HIDDEN),
            ("x-api-key", "/x", HIDDEN),
            ("x-origin", "f3a9c1d27b5e48069a1c", HIDDEN),
            ("x-origin", "Ab1~cd.EF-gh2_ijKL3", HIDDEN),
            ("x-origin", "123e4567-e89b-12d3-a456-426614174000", HIDDEN),
            ("x-upstream", "Bearer x", HIDDEN),
            ("x-db", "postgres://u:a/b@db/x", "postgres://(hidden)@db/x"),
            (
                "x-next",
                "/bot1:f3a9c1d27b5e48069a1c/x#access_token=a",
                "/(hidden)/x#access_token=(hidden)",
            ),
            (
                "x-next",
                "/in?code=1&rd=%2Fa%3Ftoken%3Dx&to=/a?b=c",
                "/in?code=(hidden)&rd=(hidden)&to=/a?b=c",
            ),
        ] {
            assert_eq!(value(name, given.as_bytes()), shown);
        }
    }

    #[test]
    fn ordinary_values_are_shown() {
        for (name, given) in [
            ("x-env", "production-europe-west-1"),
            ("x-request-id", "f3a9c1d27b5e48069a1c"),
            (
                "referer",
                "https://a.test/@ann/é?keyword=shoes&author=ann&design=1#top",
            ),
            ("x-odd", "/?a=b://"),
        ] {
            assert_eq!(value(name, given.as_bytes()), given);
        }
    }
}
