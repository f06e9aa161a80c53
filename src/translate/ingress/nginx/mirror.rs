//! The `mirror-*` annotations.

use std::sync::Arc;

use http::HeaderValue;

use super::builder::Builder;
use crate::model::{Filter, HostPattern, Mirror, Template, Variable};
use crate::translate::core::services::service_key;

/// The longest DNS name, with a port.
const MAX_AUTHORITY_LENGTH: usize = 260;

impl Builder<'_> {
    pub(super) fn mirror(&mut self, host: Option<&HostPattern>) -> Option<Filter> {
        self.annotations.text("mirror-target")?;
        let found = self.destination("mirror-target", host);
        let mut to = found
            .map_err(|error| self.warn("mirror-target", &error.message, &error.fix))
            .ok()?;
        if !self.may_use_service("mirror-target", &service_key(&to.backend.service)) {
            return None;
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
        }
        Some(Filter::Mirror(Arc::new(Mirror {
            backend: to.backend,
            fraction: (1, 1),
            url: Some((to.host, to.target)),
            copies_body: !self.annotations.is("mirror-request-body", "off"),
        })))
    }
}
