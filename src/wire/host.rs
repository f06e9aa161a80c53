//! The value of `Host` or `:authority`.

const MAX_HOST_LENGTH: usize = 260;

/// Returns the name without the port or a final dot, or `None` if the value is invalid.
pub fn name(host: &str) -> Option<&str> {
    name_and_port(host).map(|(name, _)| name)
}

/// The port is not range-checked. It may be empty or have too many digits.
#[inline]
pub fn name_and_port(host: &str) -> Option<(&str, &str)> {
    let end = match host.strip_prefix('[') {
        Some(rest) => {
            let (address, _) = rest.split_once(']')?;
            address.parse::<std::net::Ipv6Addr>().ok()?;
            address.len() + 2
        }
        None => host
            .bytes()
            .take_while(
                |byte| matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_'),
            )
            .count(),
    };
    let (name, port) = host.split_at(end);
    let name = name.strip_suffix('.').unwrap_or(name);
    let digits = if port.is_empty() {
        port
    } else {
        port.strip_prefix(':')?
    };
    let is_port = digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_port && !name.is_empty() && host.len() <= MAX_HOST_LENGTH).then_some((name, digits))
}
