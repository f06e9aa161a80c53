//! The `mirror-*` annotations.

use std::sync::Arc;

use http::HeaderValue;

use crate::model::{Filter, HostPattern, Mirror, Template, Variable};
use crate::translate::core::services::service_key;
use crate::translate::ingress::nginx::builder::Builder;

/// The longest DNS name, with a port.
const MAX_AUTHORITY_LENGTH: usize = 260;

impl Builder<'_> {
    pub(in crate::translate::ingress::nginx) fn mirror(
        &mut self,
        host: Option<&HostPattern>,
    ) -> Option<Filter> {
        let url = self.annotations.text("mirror-target")?;
        let found = self.destination("mirror-target", host);
        let mut to = found
            .map_err(|error| self.warn("mirror-target", &error.message, &error.fix))
            .ok()?;
        if !self.may_use_service("mirror-target", &service_key(&to.backend.service)) {
            return None;
        }
        if self.compat().is_some() {
            to.omit_port_from_host();
        }
        if let Some(Ok(host)) = self
            .annotations
            .text("mirror-host")
            .filter(|host| host.len() <= MAX_AUTHORITY_LENGTH)
            .map(HeaderValue::from_str)
        {
            to.host = host;
        }
        if to.target == Template::default() {
            to.target = Variable::OriginalTarget.into();
        } else if self.compat().is_some() && !url.contains(['$', '?']) {
            to.target = to.target.then(Variable::Query(Some('?')));
        }
        if self.compat().is_some() {
            self.note_mirror_differences();
        }
        Some(Filter::Mirror(Arc::new(Mirror {
            backend: to.backend,
            fraction: (1, 1),
            url: Some((to.host, to.target)),
            host_suffix: None,
            copies_body: !self.annotations.is("mirror-request-body", "off"),
            adds_forwarded_headers: self.compat().is_none(),
        })))
    }

    /// nginx reads the whole body before it copies a request, even with buffering off.
    pub(in crate::translate::ingress::nginx) fn reads_for_mirror(&self) -> bool {
        self.compat().is_some()
            && self.annotations.has("mirror-target")
            && !self.annotations.is("mirror-request-body", "off")
    }

    fn note_mirror_differences(&mut self) {
        if self.annotations.has("auth-secret") {
            let message = "the mirror does not get the client's password, which nginx sends it";
            self.note_difference("mirror-target", message, "");
        }
        if self.annotations.is("mirror-request-body", "off") {
            let message =
                "the copy has no Content-Length; nginx announces the body that it leaves out";
            self.note_difference("mirror-request-body", message, "");
        }
    }
}
