//! gzip and Brotli behind one interface, and what each can do without holding up a worker.

use std::io::{self, Write};

use brotli::CompressorWriter;
use bytes::Bytes;
use flate2::write::GzEncoder;

use crate::model::{Coding, Compression};

/// At level 9, the worst input of this size takes under 2 ms.
const GZIP_STEP: usize = 2 * 1024;
/// Brotli works on whole blocks, so smaller writes would not make its longest step shorter.
const BROTLI_STEP: usize = 128 * 1024;
const BROTLI_BUFFER: usize = 4096;
const BROTLI_WINDOW_BITS: u32 = 18;

pub(super) enum Codec {
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Brotli {
        writer: Box<CompressorWriter<Vec<u8>>>,
        level: u32,
    },
}

/// What a step does after it has written its input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Then {
    Continue,
    Flush,
    Finish,
}

/// The codec, unless it has finished, and the bytes that are ready to be sent.
pub(super) type Stepped = io::Result<(Option<Codec>, Bytes)>;

impl Codec {
    pub(super) fn new(&Compression { coding, level, .. }: &Compression) -> Self {
        match coding {
            Coding::Gzip => {
                Self::Gzip(GzEncoder::new(Vec::new(), flate2::Compression::new(level)).into())
            }
            Coding::Brotli => Self::Brotli {
                writer: CompressorWriter::new(Vec::new(), BROTLI_BUFFER, level, BROTLI_WINDOW_BITS)
                    .into(),
                level,
            },
        }
    }

    /// The most input for one step.
    pub(super) fn step_size(&self) -> usize {
        match self {
            Self::Gzip(_) => GZIP_STEP,
            Self::Brotli { .. } => BROTLI_STEP,
        }
    }

    /// Whether a step with this much input takes at most about 2 ms.
    pub(super) fn is_quick(&self, length: usize) -> bool {
        match self {
            Self::Gzip(_) => true,
            Self::Brotli { level: ..=4, .. } => length <= 32 * 1024,
            Self::Brotli { level: ..=6, .. } => length <= 8 * 1024,
            // Only setting up these levels takes several milliseconds.
            Self::Brotli { .. } => false,
        }
    }

    pub(super) fn step(mut self, input: &[u8], then: Then) -> Stepped {
        let (writer, flushes): (&mut dyn Write, _) = match &mut self {
            Self::Gzip(writer) => (writer, then == Then::Flush),
            // Input that Brotli still held would make a later step longer, or the writer's drop.
            Self::Brotli { writer, .. } => (writer, then != Then::Finish),
        };
        writer.write_all(input)?;
        if flushes {
            writer.flush()?;
        }
        if then == Then::Finish {
            let output = match self {
                Self::Gzip(writer) => writer.finish()?,
                Self::Brotli { writer, .. } => writer.finish()?,
            };
            return Ok((None, output.into()));
        }
        let output = std::mem::take(match &mut self {
            Self::Gzip(writer) => writer.get_mut(),
            Self::Brotli { writer, .. } => writer.get_mut(),
        });
        Ok((Some(self), output.into()))
    }
}
