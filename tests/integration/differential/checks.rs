//! What must hold for any bytes at all. The fuzzer runs these too.

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue, Method, Version};
use tokio::runtime::{Builder, Runtime};

use super::ours::{self, Reading, Received};
use super::reference;

/// What a message means, whatever its framing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Message {
    pub(crate) method_or_status: String,
    pub(crate) host: Vec<u8>,
    pub(crate) target: String,
    pub(crate) fields: HeaderMap,
    pub(crate) body: Vec<u8>,
    pub(crate) trailers: HeaderMap,
}

/// Returns where each request that we accept ends.
pub(crate) fn requests(input: &[u8]) -> Vec<usize> {
    run(async {
        let (read, ends) = however_split(input, ours::read_requests).await;
        let mut start = 0;
        for (request, &end) in read.into_iter().zip(&ends) {
            let message = request.message();
            let theirs = reference::request(&input[start..], &message).await;
            let comparable = |message| without_repaired(message, &input[start..end]);
            let theirs = theirs.map(|(message, length)| (comparable(message), length));
            let expected = Ok((comparable(message.clone()), end - start));
            assert_eq!(theirs, expected, "reading {}", input.escape_ascii());
            start = end;

            let written = ours::write_request(request).await;
            let theirs = reference::request(&written, &message).await;
            let expected = Ok((as_written(message), written.len()));
            assert_eq!(theirs, expected, "wrote {}", written.escape_ascii());
        }
        ends
    })
}

/// Returns where each final response that we accept ends.
pub(crate) fn responses(input: &[u8], method: &Method, client: Version) -> Vec<usize> {
    run(async {
        let read_responses = async |pieces| ours::read_responses(pieces, method).await;
        let (read, ends) = however_split(input, read_responses).await;
        let mut start = 0;
        for (response, &end) in read.into_iter().zip(&ends) {
            let mut messages = response.messages();
            let theirs = reference::response(&input[start..], method).await;
            let comparable = |all: Vec<Message>| {
                Vec::from_iter(
                    all.into_iter()
                        .map(|one| without_repaired(one, &input[start..end])),
                )
            };
            let theirs = theirs.map(|(messages, length)| (comparable(messages), length));
            let expected = Ok((comparable(messages.clone()), end - start));
            assert_eq!(theirs, expected, "reading {}", input.escape_ascii());
            start = end;

            if client == Version::HTTP_10 {
                // The message has neither interim responses nor trailers.
                messages.drain(..messages.len() - 1);
                messages[0].trailers.clear();
            }
            let written = ours::write_response(response, client).await;
            let theirs = reference::response(&written, method).await;
            let messages = messages.into_iter().map(as_written).collect();
            let expected = Ok((messages, written.len()));
            assert_eq!(theirs, expected, "wrote {}", written.escape_ascii());
        }
        ends
    })
}

/// Reads the input whole, in random pieces, and byte by byte, which shows where messages end.
async fn however_split<'i, T: Received>(
    input: &'i [u8],
    read: impl AsyncFn(Vec<&'i [u8]>) -> Reading<T>,
) -> (Vec<T>, Vec<usize>) {
    let mut rng = fastrand::Rng::with_seed(input.len() as u64);
    let pieces = input.split_inclusive(|_| rng.u8(..12) == 0).collect();
    let whole = read(vec![input]).await;
    let in_pieces = read(pieces).await;
    let bytewise = read(input.chunks(1).collect()).await;
    for split in [&in_pieces, &bytewise] {
        let (split, whole) = (split.outcome(), whole.outcome());
        assert_eq!(split, whole, "splitting {}", input.escape_ascii());
    }
    (whole.accepted, bytewise.ends)
}

/// hyper skips a line whose value has a control byte. We replace that byte with a space.
fn without_repaired(mut message: Message, input: &[u8]) -> Message {
    for line in input.split(|&byte| byte == b'\n') {
        let is_control = |byte: &u8| byte.is_ascii_control() && !b"\t\r".contains(byte);
        let name = line.split(|&byte| byte == b':').next().unwrap_or_default();
        if line.iter().any(is_control)
            && let Ok(name) = str::from_utf8(name.trim_ascii_end())
        {
            message.fields.remove(name);
        }
    }
    message
}

/// We write all cookies on one line.
fn as_written(mut message: Message) -> Message {
    for fields in [&mut message.fields, &mut message.trailers] {
        let cookies = fields.get_all(COOKIE).into_iter();
        let cookies: Vec<_> = cookies.map(HeaderValue::as_bytes).collect();
        if !cookies.is_empty() {
            let line = cookies.join(&b"; "[..]);
            fields.insert(COOKIE, line.trim_ascii().try_into().unwrap());
        }
    }
    message
}

fn run<T>(checks: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_io().build().unwrap();
    }
    // A yield for fairness would look like a wait for more input.
    RUNTIME.with(|runtime| runtime.block_on(tokio::task::unconstrained(checks)))
}
