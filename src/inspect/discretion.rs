//! Keeps credentials out of what is shown. Nothing marks a value as one, so this goes by its name
//! and its look, and would rather hide too much.

pub(super) const HIDDEN: &str = "(hidden)";

const SECRET_WORDS: [&str; 12] = [
    "auth",
    "cookie",
    "credential",
    "jwt",
    "key",
    "pass",
    "pwd",
    "secret",
    "session",
    "sig",
    "token",
    "verify",
];
const MIN_TOKEN_LENGTH: usize = 16;

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name == "code" || SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// A long run of letters and digits, or what follows a scheme of `Authorization`.
fn looks_secret(value: &str) -> bool {
    let is_token =
        |run: &str| run.len() >= MIN_TOKEN_LENGTH && run.contains(|c: char| c.is_ascii_digit());
    let is_uuid = value.len() == 36
        && value
            .bytes()
            .all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    let lower = value.to_ascii_lowercase();
    is_uuid
        || lower.contains("bearer ")
        || lower.contains("basic ")
        || value
            .split(|c: char| !c.is_ascii_alphanumeric() && !"+=_".contains(c))
            .any(is_token)
}

/// That of a header or a parameter.
pub(super) fn value(name: &str, value: &[u8]) -> String {
    let value = String::from_utf8_lossy(value);
    let is_public = ["host", "x-forwarded-host", "x-request-id", "traceparent"].contains(&name);
    match value.starts_with('/') || value.contains("://") {
        _ if is_secret_name(name) => HIDDEN.into(),
        true => url(&value),
        false if !is_public && looks_secret(&value) => HIDDEN.into(),
        false => value.into(),
    }
}

/// A whole URL, or a path and query.
pub(super) fn url(url: &str) -> String {
    let (place, query) = url
        .split_once('?')
        .map_or((url, None), |(place, query)| (place, Some(query)));
    let mut shown = match place.split_once("://") {
        Some((scheme, rest))
            if let Some(at) = rest
                .split('/')
                .next()
                .and_then(|authority| authority.rfind('@')) =>
        {
            format!("{scheme}://{HIDDEN}{}", &rest[at..])
        }
        _ => place.to_owned(),
    };
    if let Some(query) = query {
        let pair = |pair: &str| match pair.split_once('=') {
            // It may be a URL with a query of its own, escaped or not.
            Some((name, given))
                if is_secret_name(name) || looks_secret(given) || has_secret_query(given) =>
            {
                format!("{name}={HIDDEN}")
            }
            None if looks_secret(pair) => HIDDEN.to_owned(),
            _ => pair.to_owned(),
        };
        shown = format!(
            "{shown}?{}",
            Vec::from_iter(query.split('&').map(pair)).join("&")
        );
    }
    shown
}

fn has_secret_query(text: &str) -> bool {
    let text = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    text.split_once('?')
        .is_some_and(|(_, query)| is_secret_name(query))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_by_their_name_or_their_look() {
        for (name, given, shown) in [
            ("authorization", "x", HIDDEN),
            ("x-api-key", "/x", HIDDEN),
            ("x-origin", "f3a9c1d27b5e48069a1c", HIDDEN),
            ("x-origin", "123e4567-e89b-12d3-a456-426614174000", HIDDEN),
            ("x-upstream", "Bearer x", HIDDEN),
            (
                "x-env",
                "production-europe-west-1",
                "production-europe-west-1",
            ),
            (
                "x-request-id",
                "f3a9c1d27b5e48069a1c",
                "f3a9c1d27b5e48069a1c",
            ),
            (
                "referer",
                "https://a:b@c/d@e?page=2&Token=x",
                "https://(hidden)@c/d@e?page=2&Token=(hidden)",
            ),
            (
                "x-next",
                "/in?rd=%2Fa%3Ftoken%3Dx&to=/a?b=c",
                "/in?rd=(hidden)&to=/a?b=c",
            ),
        ] {
            assert_eq!(value(name, given.as_bytes()), shown);
        }
    }
}
