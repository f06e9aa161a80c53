//! Splits a log file into lines of a bounded length, and undoes what a container runtime did to them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::prefix::{self, Record};
use super::summary::Cause;
use crate::manifest::STDIN;

const MAX_LINE: usize = 1 << 20;
const BUFFER_SIZE: usize = 64 * 1024;
/// RFC 1952 §2.3.1.
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A line's number, and its text without any prefix.
type Line<'l> = (u64, Result<&'l str, Cause>);

pub(super) struct Lines {
    reader: Box<dyn BufRead>,
    is_gzip: bool,
    number: u64,
    raw: Vec<u8>,
    /// A runtime splits a long line into several records.
    parts: String,
    text: String,
}

impl Lines {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut source: Box<dyn Read> = match path == Path::new(STDIN) {
            true => Box::new(io::stdin().lock()),
            false => Box::new(File::open(path)?),
        };
        let mut start = Vec::new();
        source.by_ref().take(2).read_to_end(&mut start)?;
        let is_gzip = start == GZIP_MAGIC;
        source = Box::new(Cursor::new(start).chain(source));
        if is_gzip {
            source = Box::new(MultiGzDecoder::new(source));
        }
        // PowerShell redirects output to UTF-16 with a BOM.
        let text = DecodeReaderBytesBuilder::new().build(source);
        Ok(Self {
            reader: Box::new(BufReader::with_capacity(BUFFER_SIZE, text)),
            is_gzip,
            number: 0,
            raw: Vec::new(),
            parts: String::new(),
            text: String::new(),
        })
    }

    /// Skips empty lines.
    pub(super) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        loop {
            self.number += 1;
            match self.read_raw() {
                Ok(0) if self.parts.is_empty() => return Ok(None),
                Ok(0) => {
                    self.parts.clear();
                    return Ok(Some((self.number - 1, Err(Cause::Truncated))));
                }
                Ok(MAX_LINE..) => return Ok(Some((self.number, Err(Cause::TooLong)))),
                Ok(_) => {}
                Err(error) if self.is_gzip && is_about_content(&error) => {
                    self.reader = Box::new(io::empty());
                    self.parts.clear();
                    return Ok(Some((self.number, Err(Cause::Truncated))));
                }
                Err(error) => return Err(error),
            }
            let line = String::from_utf8_lossy(&self.raw);
            let Record {
                text,
                is_partial,
                is_from_stderr,
            } = prefix::record(&line);
            // Requests are logged to stdout, and a message can come between the parts of one.
            if is_partial {
                if !is_from_stderr && self.parts.len() < MAX_LINE {
                    self.parts += &text;
                }
                continue;
            }
            self.text.clear();
            if !is_from_stderr {
                std::mem::swap(&mut self.text, &mut self.parts);
            }
            self.text += &text;
            if self.text.len() >= MAX_LINE {
                return Ok(Some((self.number, Err(Cause::TooLong))));
            }
            if !self.text.trim().is_empty() {
                let text = prefix::without_time(self.text.trim_start());
                return Ok(Some((self.number, Ok(text))));
            }
        }
    }

    /// Returns the number of bytes that were kept.
    fn read_raw(&mut self) -> io::Result<usize> {
        self.raw.clear();
        let mut bounded = self.reader.by_ref().take(MAX_LINE as u64);
        let length = bounded.read_until(b'\n', &mut self.raw)?;
        if length == MAX_LINE && !self.raw.ends_with(b"\n") {
            self.reader.skip_until(b'\n')?;
        }
        Ok(length)
    }
}

fn is_about_content(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData
    )
}
