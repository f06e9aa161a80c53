//! The type that kubectl gives a YAML scalar.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use serde_saphyr::granit_parser::Tag;

const MERGE_KEY: &str = "<<";

/// A scalar's JSON spelling, which unlike its text tells its type.
pub(super) fn as_json(
    text: &str,
    is_plain: bool,
    tag: Option<&Tag>,
) -> Result<String, &'static str> {
    let value = match tag.map(Tag::core_suffix) {
        None if is_plain && text == MERGE_KEY => return Ok(text.into()),
        None if is_plain => plain(text).ok_or("JSON has no such number; put it in quotes")?,
        Some(Some("int" | "float" | "bool" | "null")) => {
            let value = plain(text).filter(|value| !value.is_string());
            value.ok_or("this value does not match its YAML tag")?
        }
        _ if tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"))
            == Some("binary".into()) =>
        {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
            text.ok_or("a !!binary value must be the base64 of UTF-8 text")?
                .into()
        }
        _ => text.into(),
    };
    Ok(value.to_string())
}

/// Reads an unquoted scalar as kubectl does: YAML 1.1 without base-60 numbers. `None` for infinity
/// and NaN.
pub(crate) fn plain(text: &str) -> Option<Json> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return None,
        // After a leading point, and only there, an underscore must stand between digits.
        _ if text.starts_with('.') && has_stray_underscore(text) => text.into(),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            let number = integer(&digits).or_else(|| float(&digits));
            number.unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn has_stray_underscore(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut underscores = text.match_indices('_');
    underscores
        .any(|(at, _)| !text[..at].ends_with(is_digit) || !text[at + 1..].starts_with(is_digit))
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Json> {
    let lower = unsigned(text).to_ascii_lowercase();
    let (radix, digits) = match lower.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if lower.starts_with('0') => (8, &*lower),
        _ => (10, &*lower),
    };
    let size = u64::from_str_radix(digits, radix).ok();
    let size = size.filter(|_| !digits.starts_with('+'))?;
    match text.starts_with('-') {
        true => 0i64.checked_sub_unsigned(size).map(Json::from),
        false => Some(size.into()),
    }
}

fn float(text: &str) -> Option<Json> {
    let number: f64 = text.parse().ok()?;
    // kubectl sends 2.0 as 2, so a field that takes integers accepts it.
    let is_whole = number.fract() == 0.0 && number.abs() < 2f64.powi(53);
    number.is_finite().then(|| match is_whole {
        true => (number as i64).into(),
        false => number.into(),
    })
}
