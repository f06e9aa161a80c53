//! Compresses responses with gzip or Brotli.

use std::io::{self, Write};

use brotli::CompressorWriter;
use bytes::Bytes;
use flate2::write::GzEncoder;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::model::{Coding, Compression};
use crate::proxy::worker::quota::{Quota, QuotaPermit};
use crate::wire::{RequestHead, ResponseHead, forwarded_for};

const BROTLI_BUFFER: usize = 4096;
const BROTLI_WINDOW_BITS: u32 = 18;

pub(crate) struct Encoder {
    writer: Writer,
    has_unflushed: bool,
    _permit: QuotaPermit,
}

enum Writer {
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Brotli(Box<CompressorWriter<Vec<u8>>>),
}

fn name(coding: Coding) -> &'static str {
    match coding {
        Coding::Gzip => "gzip",
        Coding::Brotli => "br",
    }
}

fn members<'h>(
    headers: &'h HeaderMap,
    field: &HeaderName,
) -> impl Iterator<Item = &'h str> + use<'h> {
    forwarded_for::from_the_right(headers, field).filter_map(|member| str::from_utf8(member).ok())
}

pub(crate) fn is_accepted(coding: Coding, request: &RequestHead) -> bool {
    members(&request.headers, &ACCEPT_ENCODING).any(|member| {
        let (offered, weight) = member.split_once(';').unwrap_or((member, ""));
        let is_declined = weight
            .split_once('=')
            .is_some_and(|(_, q)| q.trim().parse() == Ok(0.0));
        offered.trim().eq_ignore_ascii_case(name(coding)) && !is_declined
    })
}

fn is_suitable(settings: &Compression, response: &ResponseHead) -> bool {
    let kind = response
        .headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    let kind = kind.unwrap_or_default().trim().to_ascii_lowercase();
    matches!(response.status.as_u16(), 200 | 403 | 404)
        && response.has_body
        && response
            .content_length
            .is_none_or(|length| length >= settings.min_length)
        && !response.headers.contains_key(CONTENT_ENCODING)
        && !members(&response.headers, &CACHE_CONTROL)
            .any(|member| member.eq_ignore_ascii_case("no-transform"))
        && !kind.starts_with("application/grpc")
        && settings
            .types
            .iter()
            .any(|known| **known == *kind || &**known == "*")
}

impl Encoder {
    /// If the response is to be compressed, updates its headers and returns an encoder.
    pub(crate) fn start(
        settings: &Compression,
        quota: &Quota,
        response: &mut ResponseHead,
    ) -> Option<Box<Self>> {
        let held = is_suitable(settings, response).then(|| quota.take(1))??;
        // A strong ETag identifies exact bytes, so compression makes the ETag weak.
        let strong = response
            .headers
            .get(ETAG)
            .filter(|tag| !tag.as_bytes().starts_with(b"W/"));
        let weak = strong.and_then(|tag| [b"W/", tag.as_bytes()].concat().try_into().ok());
        let (headers, coding) = (&mut response.headers, name(settings.coding));
        headers.remove(ACCEPT_RANGES);
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static(coding));
        headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
        weak.map(|tag| headers.insert(ETAG, tag));
        response.content_length = None;
        let writer = match settings.coding {
            Coding::Gzip => Writer::Gzip(
                GzEncoder::new(Vec::new(), flate2::Compression::new(settings.level)).into(),
            ),
            Coding::Brotli => Writer::Brotli(
                CompressorWriter::new(
                    Vec::new(),
                    BROTLI_BUFFER,
                    settings.level,
                    BROTLI_WINDOW_BITS,
                )
                .into(),
            ),
        };
        Some(Box::new(Self {
            writer,
            has_unflushed: false,
            _permit: held,
        }))
    }

    /// `write`, `flush` and `finish` each return the bytes that are ready to be sent.
    pub(crate) fn write(&mut self, data: &[u8]) -> io::Result<Bytes> {
        self.has_unflushed |= !data.is_empty();
        self.input().write_all(data)?;
        Ok(self.take_output())
    }

    pub(crate) fn flush(&mut self) -> io::Result<Bytes> {
        if std::mem::take(&mut self.has_unflushed) {
            self.input().flush()?;
        }
        Ok(self.take_output())
    }

    pub(crate) fn finish(self) -> io::Result<Bytes> {
        match self.writer {
            Writer::Gzip(writer) => writer.finish().map(Bytes::from),
            Writer::Brotli(writer) => Ok(writer.into_inner().into()),
        }
    }

    fn input(&mut self) -> &mut dyn Write {
        match &mut self.writer {
            Writer::Gzip(writer) => writer,
            Writer::Brotli(writer) => writer,
        }
    }

    fn take_output(&mut self) -> Bytes {
        let output = match &mut self.writer {
            Writer::Gzip(writer) => writer.get_mut(),
            Writer::Brotli(writer) => writer.get_mut(),
        };
        std::mem::take(output).into()
    }
}
