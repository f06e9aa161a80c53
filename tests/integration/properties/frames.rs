//! Where HTTP/2 heads begin and end, however the bytes arrive.

use super::wire::http2::{HeaderBlockTracker, PREFACE};

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let frame = |kind, flags, payload: &[u8]| {
        [
            &[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, 1],
            payload,
        ]
        .concat()
    };
    let (settings, whole) = (frame(4, 0, b""), frame(1, 4, b"abc"));
    let (start, end) = (frame(1, 0, b"a"), frame(9, 4, b""));
    vec![
        [&settings[..], &whole, &frame(0, 0, &start)].concat(),
        [&start[..], &frame(9, 0, b"bc"), &end, &whole].concat(),
    ]
}

pub(crate) fn check(input: &[u8]) -> bool {
    let expected = ends_inside_a_head(input);
    let connection = [PREFACE, input].concat();
    for piece in [connection.len(), 7, 1] {
        let mut heads = HeaderBlockTracker::default();
        for bytes in connection.chunks(piece) {
            heads.follow(bytes);
            heads.note_wait();
        }
        assert_eq!(heads.waiting_since().is_some(), expected, "by {piece}");
    }
    !expected
}

fn ends_inside_a_head(mut input: &[u8]) -> bool {
    let mut is_inside = false;
    while let [a, b, c, kind, flags, _, _, _, _, ref rest @ ..] = *input {
        let length = u32::from_be_bytes([0, a, b, c]) as usize;
        if kind == 1 || kind == 9 {
            is_inside = flags & 4 == 0 || rest.len() < length;
        }
        input = rest.get(length..).unwrap_or_default();
    }
    is_inside
}
