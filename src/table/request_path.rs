use std::cell::OnceCell;

use super::regex_work::RegexWork;
use crate::model::{PathEncoding, Search, Undecided, bytes_as_text, decode_segments};

/// A path during one lookup. It is decoded at most once, however many regexes test it.
pub(super) struct RequestPath<'a> {
    pub(super) escaped: &'a str,
    pub(super) work: RegexWork,
    decoded: OnceCell<Option<Box<Decoded>>>,
}

struct Decoded {
    bytes: String,
    utf8: String,
}

impl<'a> RequestPath<'a> {
    pub(super) fn new(escaped: &'a str) -> Self {
        Self {
            escaped,
            work: RegexWork::default(),
            decoded: OnceCell::new(),
        }
    }

    pub(super) fn matches(
        &self,
        regex: &Search,
        encoding: PathEncoding,
    ) -> Result<bool, Undecided> {
        match (encoding, self.decoded(encoding)) {
            (_, None) => regex.is_match(self.escaped),
            (PathEncoding::DecodedBytes, Some(decoded)) => regex.is_match(&decoded.bytes),
            (_, Some(decoded)) => {
                Ok(regex.is_match(self.escaped)? || regex.is_match(&decoded.utf8)?)
            }
        }
    }

    /// Every form of the path that a rule may test.
    pub(super) fn forms(&self) -> impl Iterator<Item = &str> {
        let decoded = self.decoded(PathEncoding::EscapedOrDecoded).into_iter();
        let decoded = decoded.flat_map(|decoded| [&*decoded.bytes, &*decoded.utf8]);
        std::iter::once(self.escaped).chain(decoded)
    }

    /// Returns `None` if the escaped path is the only form to test.
    fn decoded(&self, encoding: PathEncoding) -> Option<&Decoded> {
        let decode = || Decoded {
            bytes: decode_segments(self.escaped, |bytes, text| {
                text.push_str(&bytes_as_text(bytes))
            }),
            utf8: decode_segments(self.escaped, |bytes, text| {
                text.push_str(&String::from_utf8_lossy(bytes))
            }),
        };
        if encoding == PathEncoding::Escaped {
            return None;
        }
        (self
            .decoded
            .get_or_init(|| self.escaped.contains('%').then(|| decode().into())))
        .as_deref()
    }
}
