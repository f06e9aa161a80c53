//! Cross-origin requests, as the Fetch standard defines them.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderName, HeaderValue, Method};

use crate::model::{Allowed, Cors, HeaderEdit};
use crate::wire::RequestHead;

pub(crate) fn is_preflight(head: &RequestHead) -> bool {
    head.method == Method::OPTIONS
        && head.headers.contains_key(ORIGIN)
        && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

pub(crate) fn response_edits(cors: &Cors, head: &RequestHead) -> Vec<HeaderEdit> {
    let origin = (head.headers.get(ORIGIN)).filter(|origin| {
        origin
            .to_str()
            .is_ok_and(|text| cors.origins.is_match(text))
    });
    let edit = |name, value: Option<&HeaderValue>| match origin.and(value) {
        Some(value) => HeaderEdit::Set(name, value.clone().into()),
        None => HeaderEdit::Remove(name),
    };
    let vary = |names| HeaderEdit::Append(VARY, HeaderValue::from_static(names).into());
    let yes = HeaderValue::from_static("true");
    let mut edits = vec![
        edit(ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        edit(
            ACCESS_CONTROL_ALLOW_CREDENTIALS,
            cors.allows_credentials.then_some(&yes),
        ),
        edit(ACCESS_CONTROL_EXPOSE_HEADERS, cors.exposed_headers.as_ref()),
        vary("Origin"),
    ];
    if is_preflight(head) {
        let methods = granted(&cors.methods, head, ACCESS_CONTROL_REQUEST_METHOD);
        let headers = granted(&cors.headers, head, ACCESS_CONTROL_REQUEST_HEADERS);
        edits.extend([
            edit(ACCESS_CONTROL_ALLOW_METHODS, methods),
            edit(ACCESS_CONTROL_ALLOW_HEADERS, headers),
            edit(ACCESS_CONTROL_MAX_AGE, Some(&cors.max_age)),
            vary("Access-Control-Request-Method, Access-Control-Request-Headers"),
        ]);
    }
    edits
}

fn granted<'a>(
    allowed: &'a Allowed,
    head: &'a RequestHead,
    request_header: HeaderName,
) -> Option<&'a HeaderValue> {
    match allowed {
        Allowed::Safelisted => None,
        Allowed::Listed(list) => Some(list),
        Allowed::Any => head.headers.get(request_header),
    }
}
