//! W3C Trace Context, and the choice of what to sample.

use std::io::Write;

use http::{HeaderMap, HeaderName, HeaderValue};

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

const SAMPLED: u8 = 1;
/// W3C Trace Context forbids passing on unknown flags.
const KNOWN_FLAGS: u8 = 3;
const TRACEPARENT_LENGTH: usize = 55;
const MAX_STATE_LENGTH: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sampler {
    pub(super) is_parent_based: bool,
    /// The fraction of traces to sample, from 0 to 1.
    pub(super) ratio: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Parent {
    trace_id: u128,
    span_id: u64,
    flags: u8,
}

#[derive(Clone)]
pub struct SpanContext {
    pub trace_id: u128,
    pub(super) span_id: u64,
    pub(super) parent_id: Option<u64>,
    pub(super) flags: u8,
    pub(super) state: String,
}

impl Sampler {
    /// The ratio test uses only the trace id, so that services with the same ratio sample the same
    /// traces.
    fn samples(self, trace_id: u128, parent: Option<Parent>) -> bool {
        match parent.filter(|_| self.is_parent_based) {
            Some(parent) => parent.flags & SAMPLED != 0,
            None => (trace_id as u64 >> 1) < (self.ratio * (1u64 << 63) as f64) as u64,
        }
    }
}

impl Parent {
    pub(super) fn read(headers: &HeaderMap) -> Option<Self> {
        let mut lines = headers.get_all(&TRACEPARENT).iter();
        let line = lines.next().filter(|_| lines.next().is_none())?;
        Self::parse(line.to_str().ok()?)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let mut number = |digits: usize| {
            let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field = fields
                .next()
                .filter(|field| field.len() == digits && field.bytes().all(is_digit))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace_id, span_id, flags) =
            (number(2)?, number(32)?, number(16)?, number(2)?);
        // Later versions may have more fields.
        let is_whole = version != 0 || text.len() == TRACEPARENT_LENGTH;
        (is_whole && version != 0xff && trace_id != 0 && span_id != 0).then_some(Self {
            trace_id,
            span_id: span_id as u64,
            flags: flags as u8 & KNOWN_FLAGS,
        })
    }
}

impl SpanContext {
    pub(super) fn new(
        parent: Option<Parent>,
        sampler: Sampler,
        mut random: impl FnMut() -> u64,
    ) -> Self {
        let (trace_id, flags) = match parent {
            Some(parent) => (parent.trace_id, parent.flags & !SAMPLED),
            None => (u128::from(random().max(1)) << 64 | u128::from(random()), 0),
        };
        Self {
            trace_id,
            span_id: random().max(1),
            parent_id: parent.map(|parent| parent.span_id),
            flags: flags | u8::from(sampler.samples(trace_id, parent)),
            state: String::new(),
        }
    }

    pub(super) fn is_sampled(&self) -> bool {
        self.flags & SAMPLED != 0
    }

    /// An unsampled context is written too, so that backends do not start traces that lack their
    /// root.
    pub(super) fn write(&self, headers: &mut HeaderMap) {
        let mut text = [0; TRACEPARENT_LENGTH];
        let Self {
            trace_id,
            span_id,
            flags,
            ..
        } = self;
        let _ = write!(
            &mut text[..],
            "00-{trace_id:032x}-{span_id:016x}-{flags:02x}"
        );
        let mut value = HeaderValue::from_bytes(&text).expect("digits and dashes are ASCII");
        // The value never repeats, so it is kept out of the HPACK table.
        value.set_sensitive(true);
        let _ = headers.try_insert(&TRACEPARENT, value);
        if self.parent_id.is_none() {
            headers.remove(&TRACESTATE);
        }
    }

    pub(super) fn with_state_from(self, headers: &HeaderMap) -> Self {
        let lines = headers.get_all(&TRACESTATE).iter();
        let state = Vec::from_iter(lines.filter_map(|line| line.to_str().ok())).join(",");
        match self.parent_id.is_some() && state.len() <= MAX_STATE_LENGTH {
            true => Self { state, ..self },
            false => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "0123456789abcdef0123456789abcdef-00000000000000a1";

    #[test]
    fn only_a_well_formed_parent_is_accepted() {
        let flags = |text: String| Parent::parse(&text).map(|parent| parent.flags);
        assert_eq!(flags(format!("00-{IDS}-01")), Some(1));
        assert_eq!(flags(format!("00-{IDS}-fe")), Some(2));
        assert_eq!(flags(format!("07-{IDS}-01-more")), Some(1));
        for bad in [
            format!("00-{IDS}-01-more"),
            format!("07-{IDS}-01more"),
            format!("ff-{IDS}-01"),
            format!("00-{IDS}-+1"),
            format!("00-{IDS}"),
            format!("00-{}-01", IDS.to_uppercase()),
            format!("00-{:032}-{:016}-01", 0, 1),
            format!("00-{:032}-{:016}-01", 1, 0),
            String::new(),
        ] {
            assert_eq!(flags(bad.clone()), None, "{bad}");
        }
    }

    #[test]
    fn a_ratio_samples_its_share_of_new_traces() {
        let mut rng = fastrand::Rng::with_seed(1);
        let percents = [0.0, 0.25, 1.0].map(|ratio| {
            let sampler = Sampler {
                is_parent_based: true,
                ratio,
            };
            let all = (0..100_000).map(|_| SpanContext::new(None, sampler, || rng.u64(..)));
            (all.filter(SpanContext::is_sampled).count() + 500) / 1000
        });
        assert_eq!(percents, [0, 25, 100]);
    }
}
