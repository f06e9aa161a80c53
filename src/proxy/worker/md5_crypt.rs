//! MD5-crypt: `$1$`, and Apache's `$apr1$`, which `htpasswd` generates by default.

use md5::{Digest, Md5};

const ROUNDS: usize = 1000;
const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// The order in which the digest's bytes are written.
const GROUPS: [&[usize]; 6] = [
    &[0, 6, 12],
    &[1, 7, 13],
    &[2, 8, 14],
    &[3, 9, 15],
    &[4, 10, 5],
    &[11],
];

/// The hash of `password`, of the same kind and with the same salt as `known`.
pub(crate) fn rehash(known: &str, password: &[u8]) -> Option<String> {
    let (kind, salt) = known.rsplit_once('$')?.0.rsplit_once('$')?;
    let (mut text, salt) = (format!("{kind}${salt}$"), salt.as_bytes());
    let other = Md5::digest([password, salt, password].concat());
    let mut first = [password, kind.as_bytes(), b"$", salt].concat();
    first.extend(other.iter().cycle().take(password.len()));
    let bits = std::iter::successors(Some(password.len()), |length| Some(length >> 1))
        .take_while(|&length| length > 0);
    first.extend(bits.map(|length| if length & 1 == 1 { 0 } else { password[0] }));
    let sum = (0..ROUNDS).fold(Md5::digest(first), |sum, round| {
        let (start, end) = if round % 2 == 1 {
            (password, &sum[..])
        } else {
            (&sum[..], password)
        };
        let unless_divides =
            |divisor: usize, part| if round % divisor == 0 { &[][..] } else { part };
        Md5::digest(
            [
                start,
                unless_divides(3, salt),
                unless_divides(7, password),
                end,
            ]
            .concat(),
        )
    });
    for group in GROUPS {
        let number = group
            .iter()
            .fold(0, |number, &index| number << 8 | usize::from(sum[index]));
        text.extend(
            (0..=group.len()).map(|digit| char::from(ALPHABET[number >> (6 * digit) & 63])),
        );
    }
    Some(text)
}
