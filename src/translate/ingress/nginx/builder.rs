//! The annotation parser, with the settings of ingress-nginx's ConfigMap.

use http::{HeaderName, HeaderValue};

use super::GlobalConfig;
use crate::api::{Finding, Kind, ObjectKey, Quoted};
use crate::model::HeaderEdit;
use crate::translate::annotations::parser::Parser;
use crate::translate::core::foreign::{ForeignControlFinder, ForeignPolicyMode};

pub(super) type Builder<'a> = Parser<'a, GlobalConfig>;

impl<'a> Builder<'a> {
    /// Checks an optional Service, which the setting `name` refers to, for other controllers'
    /// access control.
    pub(super) fn may_use_service(&mut self, name: &str, service: &ObjectKey) -> bool {
        let replaces_nginx = self.compat().is_some();
        let mode = ForeignPolicyMode::new(self.annotations.is_handled_elsewhere, replaces_nginx);
        let uses = &mut self.diagnostics.uses;
        let findings = ForeignControlFinder::new(self.inputs.services, mode, uses).service(service);
        let is_usable = !findings.iter().any(Finding::is_error);
        for finding in findings {
            self.report(name, finding.at_most_warning());
        }
        is_usable
    }

    /// Reads a ConfigMap's entries as headers. Variables in the values are not expanded.
    pub(super) fn headers_in(&mut self, name: &str) -> Vec<(HeaderName, &'a str)> {
        let entries = self
            .fetch(name, Kind::ConfigMap)
            .into_iter()
            .flat_map(|map| &map.entries);
        let headers = entries.filter_map(|entry| {
            let value = str::from_utf8(&entry.value).unwrap_or_default().trim();
            let field: Option<(_, HeaderValue)> = HeaderEdit::field(&entry.name, value);
            if field.is_none() {
                let message = format!("its header {} cannot be set", Quoted(&entry.name));
                self.refuse(name, message, "remove it from the ConfigMap");
            }
            Some((field?.0, value))
        });
        headers.collect()
    }
}
