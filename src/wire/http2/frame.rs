//! The syntax of frames (RFC 9113 §4 and §6).

use std::fmt;

pub(super) const HEADER_LENGTH: usize = 9;
/// The default limit, which every peer accepts and which the proxy never raises.
pub(super) const MAX_PAYLOAD: usize = 16 * 1024;
/// The largest stream id, and also the largest window.
pub(super) const MAX_U31: u32 = (1 << 31) - 1;
pub(super) const DEFAULT_WINDOW: u32 = 65_535;

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
pub(super) const PRIORITY: u8 = 2;
pub(super) const RST_STREAM: u8 = 3;
pub(super) const SETTINGS: u8 = 4;
pub(super) const PUSH_PROMISE: u8 = 5;
pub(super) const PING: u8 = 6;
pub(super) const GOAWAY: u8 = 7;
pub(super) const WINDOW_UPDATE: u8 = 8;
pub(super) const CONTINUATION: u8 = 9;

pub(super) const END_STREAM: u8 = 0x1;
pub(super) const ACK: u8 = 0x1;
pub(super) const END_HEADERS: u8 = 0x4;
pub(super) const PADDED: u8 = 0x8;
pub(super) const HAS_PRIORITY: u8 = 0x20;

pub(super) const HEADER_TABLE_SIZE: u16 = 1;
pub(super) const ENABLE_PUSH: u16 = 2;
pub(super) const MAX_CONCURRENT_STREAMS: u16 = 3;
pub(super) const INITIAL_WINDOW_SIZE: u16 = 4;
pub(super) const MAX_FRAME_SIZE: u16 = 5;
pub(super) const MAX_HEADER_LIST_SIZE: u16 = 6;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) length: usize,
    pub(super) kind: u8,
    pub(super) flags: u8,
    pub(super) stream: u32,
}

impl Header {
    pub(super) fn parse(bytes: &[u8; HEADER_LENGTH]) -> Self {
        let [high, middle, low, kind, flags, stream @ ..] = *bytes;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        Self {
            length,
            kind,
            flags,
            stream: u31(stream),
        }
    }

    pub(super) fn encode(kind: u8, flags: u8, stream: u32, length: usize) -> [u8; HEADER_LENGTH] {
        let ([_, high, middle, low], [a, b, c, d]) =
            ((length as u32).to_be_bytes(), stream.to_be_bytes());
        [high, middle, low, kind, flags, a, b, c, d]
    }

    pub(super) fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub(super) fn without_padding(self, mut payload: &[u8]) -> Result<&[u8], Reason> {
        if !self.has(PADDED) {
            return Ok(payload);
        }
        let padding = *payload.split_off_first().ok_or(Reason::FRAME_SIZE_ERROR)?;
        let length = payload.len().checked_sub(padding.into());
        Ok(&payload[..length.ok_or(Reason::PROTOCOL_ERROR)?])
    }
}

/// Ignores the reserved bit.
pub(super) fn u31(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & MAX_U31
}

pub(super) fn exactly<const N: usize>(payload: &[u8]) -> Result<[u8; N], Reason> {
    payload.try_into().map_err(|_| Reason::FRAME_SIZE_ERROR)
}

/// An error code (RFC 9113 §7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u32);

macro_rules! reasons {
    ($($code:literal $name:ident)*) => {
        impl Reason {
            $(pub const $name: Self = Self($code);)*
        }

        impl fmt::Display for Reason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($code => f.write_str(stringify!($name)),)*
                    code => write!(f, "error code {code}"),
                }
            }
        }
    };
}

reasons! {
    0 NO_ERROR 1 PROTOCOL_ERROR 2 INTERNAL_ERROR 3 FLOW_CONTROL_ERROR 4 SETTINGS_TIMEOUT
    5 STREAM_CLOSED 6 FRAME_SIZE_ERROR 7 REFUSED_STREAM 8 CANCEL 9 COMPRESSION_ERROR
    10 CONNECT_ERROR 11 ENHANCE_YOUR_CALM 12 INADEQUATE_SECURITY 13 HTTP_1_1_REQUIRED
}
