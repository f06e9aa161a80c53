//! Well-formed streams of messages, and damage to do to them.

use fastrand::Rng;
use http::Method;

const METHODS: &str = "GET|HEAD|POST|PUT|DELETE|OPTIONS|PATCH|M-SEARCH";
const TARGETS: &str =
    "/|/a/b?c=d&e|//a/../%2e|/?|http://b.test|HTTPS://b.test:8/x?y|http://[::1]?q";
const FIELDS: &str = "Accept: */*|x-a:1|X-A: \t two words \t|X-Empty:|Cookie: a=1|cookie: b=2|\
    X-Text: café|Connection: keep-alive|Connection: close|Connection: X-A , upgrade|TE: trailers|\
    Upgrade: websocket|Keep-Alive: timeout=5|Trailer: x-a|Expect: 100-continue|Expect: other";
const DATA: &str = "a|hello|\r\n|0\r\n\r\n|GET / HTTP/1.1\r\nHost: c\r\n\r\n|\0\u{ff}";
const EXTENSIONS: &str = "|||;a|;a=b;c|;a=\"b; \\\"c\"| ;a";
const DAMAGE: &str = "\r|\n|\r\n|\r\n\r\n| |\t|\0|\x0b|\x7f|:|;|,|+|-|#|<|0|1|f|0x|\
    ffffffffffffffff|Content-Length: 3\r\n|Content-Length: 3, 3\r\n|Transfer-Encoding: chunked\r\n|\
    Transfer-Encoding: gzip, chunked\r\n|Host: c\r\n|Connection: content-length, host\r\n|\
    x[id]: 1\r\n|Cookie: \x01\r\n|no colon\r\n";

#[derive(Default)]
pub(crate) struct Stream {
    pub(crate) bytes: Vec<u8>,
    /// Where each request or final response ends.
    pub(crate) ends: Vec<usize>,
}

pub(crate) fn requests(rng: &mut Rng) -> Stream {
    stream(rng, |rng, _| {
        let (method, target) = (pick(rng, METHODS), pick(rng, TARGETS));
        let (stray, version) = (pick(rng, "|||\r\n"), pick(rng, "1.1|1.1|1.1|1.0"));
        let host = match version == "1.0" && rng.bool() {
            true => "",
            false => "Host: a.test\r\n",
        };
        let (framing, body) = match rng.u8(..3) {
            0 => Default::default(),
            _ => framed_body(rng, version),
        };
        let (before, after) = (fields(rng), fields(rng));
        format!(
            "{stray}{method} {target} HTTP/{version}\r\n{before}{host}{framing}{after}\r\n{body}"
        )
    })
}

pub(crate) fn responses(rng: &mut Rng, method: &Method) -> Stream {
    stream(rng, |rng, is_last| {
        let interim = repeat(rng, 2, |rng| {
            let status = pick(rng, "100 Continue|102 |103 Early Hints");
            format!("HTTP/1.1 {status}\r\n{}\r\n", fields(rng))
        });
        if is_last && rng.u8(..16) == 0 {
            return format!("{interim}HTTP/1.1 101 \r\nConnection: upgrade\r\nUpgrade: a\r\n\r\n");
        }
        let status = pick(rng, "200 OK|200 Fine|204 |304 Same|404 Not Found|599 ");
        let version = pick(rng, "1.1|1.1|1.1|1.0");
        let (framing, mut body) = match is_last && rng.u8(..3) == 0 {
            true => (String::new(), data(rng)),
            false => framed_body(rng, version),
        };
        if method == Method::HEAD || matches!(&status[..3], "204" | "304") {
            body.clear();
        }
        let (before, after) = (fields(rng), fields(rng));
        format!("{interim}HTTP/{version} {status}\r\n{before}{framing}{after}\r\n{body}")
    })
}

pub(crate) fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..rng.u8(1..=3) {
        let mut at = rng.usize(..=bytes.len());
        // Parsers part ways at the edges of lines.
        if let Some(offset) = bytes[at..].iter().position(|&byte| byte == b'\r')
            && rng.bool()
        {
            at = bytes.len().min(at + offset + rng.usize(..=2));
        }
        let end = bytes.len().min(at + rng.usize(..=1));
        let replacement = match rng.u8(..4) {
            0 => Vec::new(),
            1 => vec![rng.u8(..)],
            _ => pick(rng, DAMAGE).into(),
        };
        bytes.splice(at..end, replacement);
    }
}

/// `message` is told whether it is the last.
fn stream(rng: &mut Rng, message: impl Fn(&mut Rng, bool) -> String) -> Stream {
    let mut stream = Stream::default();
    for following in (0..rng.u8(1..=3)).rev() {
        stream.bytes.extend(message(rng, following == 0).bytes());
        stream.ends.push(stream.bytes.len());
    }
    stream
}

/// The framing fields and the body.
fn framed_body(rng: &mut Rng, version: &str) -> (String, String) {
    if version == "1.0" || rng.u8(..3) == 0 {
        let (body, zeros) = (data(rng), pick(rng, "||00"));
        let line = format!("Content-Length: {zeros}{}\r\n", body.len());
        return (line.repeat(rng.usize(1..=2)), body);
    }
    let chunks = repeat(rng, 3, |rng| {
        let data = data(rng) + "x";
        let (size, extension) = (data.len(), pick(rng, EXTENSIONS));
        match rng.bool() {
            true => format!("{size:x}{extension}\r\n{data}\r\n"),
            false => format!("{size:04X}{extension}\r\n{data}\r\n"),
        }
    });
    let (coding, extension) = (pick(rng, "chunked|Chunked"), pick(rng, EXTENSIONS));
    let body = format!("{chunks}0{extension}\r\n{}\r\n", fields(rng));
    (format!("Transfer-Encoding: {coding}\r\n"), body)
}

fn fields(rng: &mut Rng) -> String {
    repeat(rng, 2, |rng| format!("{}\r\n", pick(rng, FIELDS)))
}

fn data(rng: &mut Rng) -> String {
    repeat(rng, 2, |rng| pick(rng, DATA).to_owned())
}

fn repeat(rng: &mut Rng, most: u8, part: impl Fn(&mut Rng) -> String) -> String {
    (0..rng.u8(..=most)).map(|_| part(rng)).collect()
}

fn pick(rng: &mut Rng, choices: &'static str) -> &'static str {
    rng.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
}
