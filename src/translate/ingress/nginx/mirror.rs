//! The `mirror-*` annotations.

use http::HeaderValue;

use super::builder::Builder;
use crate::api::{Kind, ObjectKey};
use crate::model::{Destination, Filter, HostPattern, Mirror, ServicePort, Template};

impl Builder<'_> {
    pub(super) fn mirror(&mut self, host: Option<&HostPattern>) -> Option<Filter> {
        self.annotations.text("mirror-target")?;
        let found = self.destination("mirror-target", host);
        let Destination {
            backend,
            host,
            target,
        } = found
            .map_err(|fault| self.warn("mirror-target", &fault.message, &fault.fix))
            .ok()?;
        let ServicePort {
            namespace, name, ..
        } = backend.service.clone();
        let service = ObjectKey::new(Kind::Service, namespace, name);
        self.may_use_service("mirror-target", &service)
            .then_some(())?;
        let host = self
            .annotations
            .text("mirror-host")
            .and_then(|text| HeaderValue::from_str(text).ok())
            .unwrap_or(host);
        let target = if target == Template::default() {
            crate::model::Variable::AskedTarget.into()
        } else {
            target
        };
        let copies_body = !self.annotations.is("mirror-request-body", "off");
        Some(Filter::Mirror(
            Mirror {
                backend,
                fraction: (1, 1),
                url: Some((host, target)),
                copies_body,
            }
            .into(),
        ))
    }
}
