//! Our HPACK decoder against the `h2` crate's. An input is a series of header blocks, each with one
//! byte of length before it.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::HeaderMap;
use tokio::io::AsyncWriteExt;

use super::frames::frame;
use super::wire::http2::PREFACE;
use super::wire::http2::hpack::{Decoder, Field};

/// `GET http:/`. It comes before each block, so that `h2` shows the block's fields.
const REQUEST: &[u8] = b"\x82\x86\x84";

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let blocks = |all: &[&[u8]]| {
        Vec::from_iter(
            all.iter()
                .flat_map(|one| [&[one.len() as u8], *one].concat()),
        )
    };
    // The Huffman-coded strings are from RFC 7541, Appendix C.4.
    let custom =
        b"\x40\x88\x25\xa8\x49\xe9\x5b\xa9\x7d\x7f\x89\x25\xa8\x49\xe9\x5b\xb8\xe8\xb4\xbf";
    vec![
        blocks(&[
            custom,
            b"\xbe\x58\x86\xa8\xeb\x10\x64\x9c\xbf",
            b"\xbe\xbf\x90",
        ]),
        blocks(&[
            b"\x1f\x08\x03a=b\x00\x01x\x82\xff\xcf",
            b"\x1f\x08\x03a=b\x1f\x08\x03a=c",
            b"\x60\x01c\x7e\x01d\xbe\xbf",
        ]),
    ]
}

pub(crate) fn check(mut input: &[u8]) -> bool {
    let cx = &mut Context::from_waker(Waker::noop());
    let (mut client, server) = tokio::io::duplex(1 << 20);
    let mut send = |bytes: &[u8]| {
        let cx = &mut Context::from_waker(Waker::noop());
        assert!(pin!(client.write_all(bytes)).poll(cx).is_ready())
    };
    send(&[PREFACE, &frame(4, 0, 0, b"")].concat());
    let Poll::Ready(Ok(mut reference)) =
        pin!(h2::server::Builder::new().handshake::<_, Bytes>(server)).poll(cx)
    else {
        panic!("h2 did not start");
    };
    let (mut decoder, mut stream) = (Decoder::default(), 1);
    while let Some(&length) = input.split_off_first() {
        let block = [
            REQUEST,
            input.split_off(..input.len().min(length.into())).unwrap(),
        ]
        .concat();
        let (mut ours, mut is_plain) = (HeaderMap::new(), true);
        let mut count = 0;
        let decoded = decoder.decode(&block, usize::MAX, |field| {
            count += 1;
            match field {
                Field::Header(name, value) => {
                    // `h2` refuses a request with one of these, or checks its value.
                    let special = [
                        "connection",
                        "transfer-encoding",
                        "upgrade",
                        "keep-alive",
                        "proxy-connection",
                        "te",
                        "content-length",
                        "host",
                    ];
                    is_plain &= !special.contains(&name.as_str());
                    ours.append(name, value);
                }
                _ => is_plain &= count <= REQUEST.len(),
            }
        });
        send(&frame(1, 5, stream, &block));
        stream += 2;
        let theirs = match reference.poll_accept(cx) {
            Poll::Ready(Some(Ok((request, _)))) => Some(request.into_parts().0.headers),
            _ => None,
        };
        match (decoded, theirs) {
            (None, theirs) => {
                assert_eq!(theirs, None);
                return false;
            }
            (Some(_), _) if !is_plain => return false,
            (Some(_), theirs) => {
                let theirs = theirs.expect("h2 refused the block");
                let trimmed = |headers: &HeaderMap| {
                    Vec::from_iter(headers.iter().map(|(name, value)| {
                        (name.clone(), value.as_bytes().trim_ascii().to_vec())
                    }))
                };
                assert_eq!(trimmed(&ours), trimmed(&theirs));
            }
        }
    }
    true
}
