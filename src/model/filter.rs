use http::{HeaderName, HeaderValue, StatusCode};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Answers plain HTTP with this status and the same URL over HTTPS.
    RedirectToHttps(StatusCode),
    /// Marks the request as having passed, and refuses one that keeps coming back.
    StopLoops,
    /// Replaces every value of a request header. Made by [`Self::set_header`].
    SetHeader(HeaderName, HeaderValue),
    SetHost(HeaderValue),
}

impl Filter {
    /// `None` for what is no header, or is one that frames a message or belongs to one hop.
    pub fn set_header(name: &str, value: &str) -> Option<Self> {
        let name = HeaderName::try_from(name).ok()?;
        let is_reserved = matches!(
            name.as_str(),
            "host"
                | "content-length"
                | "transfer-encoding"
                | "trailer"
                | "te"
                | "expect"
                | "connection"
                | "keep-alive"
                | "proxy-connection"
                | "upgrade"
        );
        let value = HeaderValue::from_bytes(value.trim().as_bytes()).ok()?;
        (!is_reserved).then_some(Self::SetHeader(name, value))
    }

    /// Whether it keeps some requests from the backend, so that none may find a way round it.
    pub fn is_guard(&self) -> bool {
        match self {
            Self::RedirectToHttps(_) => true,
            Self::StopLoops | Self::SetHeader(..) | Self::SetHost(_) => false,
        }
    }
}
