//! `X-Forwarded-For`, a line of input for each line of the field.

use std::net::IpAddr;

use http::{HeaderMap, HeaderValue};

use super::wire::forwarded_for::{X_FORWARDED_FOR, trusted_hops};

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let chain = "10.0.0.1,".repeat(20);
    [
        "192.0.2.1, 10.0.0.2:443\n10.0.0.1",
        "unknown, [2001:db8::1]:80 ,, ::ffff:10.0.0.1",
        &chain,
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let hops = read(input);
    assert!(hops.len() <= 16);
    assert!(hops.iter().all(|hop| *hop == hop.to_canonical()));
    assert!(hops.iter().rev().skip(1).all(|hop| is_trusted(*hop)));

    // Whatever a client sends, the address that a trusted proxy adds for it is the one believed.
    let client = IpAddr::from([192, 0, 2, 7]);
    let added = read(&[input, b"\n192.0.2.7, 10.0.0.1"].concat());
    assert_eq!(added, [[10, 0, 0, 1].into(), client]);

    let written: Vec<_> = hops.iter().rev().map(IpAddr::to_string).collect();
    assert_eq!(read(written.join(", ").as_bytes()), hops);
    if input.iter().all(|&byte| byte >= b' ' && byte != 0x7f) {
        let on_lines = input.iter().map(|&b| if b == b',' { b'\n' } else { b });
        assert_eq!(read(&on_lines.collect::<Vec<_>>()), hops);
        assert_eq!(read(&[input, b",192.0.2.7"].concat()), [client]);
    }
    !hops.is_empty()
}

fn read(input: &[u8]) -> Vec<IpAddr> {
    let lines = input.split(|&byte| byte == b'\n');
    let lines = lines.filter_map(|line| HeaderValue::from_bytes(line).ok());
    let headers: HeaderMap = lines.map(|line| (X_FORWARDED_FOR.clone(), line)).collect();
    trusted_hops(&headers, &X_FORWARDED_FOR, is_trusted)
}

fn is_trusted(hop: IpAddr) -> bool {
    matches!(hop, IpAddr::V4(hop) if hop.is_private())
}
