//! TLS to an ExternalName outside the cluster, which is verified by default.

use super::Services;
use super::settings::Settings;
use crate::api::{Finding, ObjectKey, Service};
use crate::model::{CaBundle, Name};
use crate::translate::Mode;

impl Services {
    /// The name to verify, if the Service is an ExternalName that leads out of the cluster.
    pub(crate) fn external_server_name(&self, service: &Service) -> Option<Name> {
        let name = service.external_name.as_ref()?;
        let is_inside = self.cluster_domain.strip_suffix(name).is_some();
        (!is_inside).then(|| Settings::of(service).server_name(service))
    }

    /// `check` assumes that the proxy's image has CAs, even if this machine has none.
    pub(crate) fn system_cas(&self, key: &ObjectKey) -> Result<CaBundle, Finding> {
        let assumed = || matches!(self.mode, Mode::PartialFiles).then(CaBundle::default);
        self.system.ca_bundle().or_else(assumed).ok_or_else(|| {
            let message = format!("{key} is verified against the system's CAs, and there are none");
            Finding::error("InvalidCertificate", message).fix(
                "name a CA bundle in SSL_CERT_FILE, or annotate the Service with gunwale.dev/backend-ca-secret",
            )
        })
    }

    /// Whether the Service names a CA or a client certificate, which no route can switch off.
    pub(crate) fn names_tls_secret(&self, key: &ObjectKey) -> bool {
        (self.get(key)).is_some_and(|service| Settings::of(service).secrets().next().is_some())
    }

    /// Whether the Service's annotations ask for TLS, or may have been meant to.
    pub(crate) fn asks_for_tls(&self, key: &ObjectKey) -> bool {
        let settings = self.get(key).map(Settings::of);
        settings.is_some_and(|settings| settings.asks_for_tls() || settings.has_error())
    }
}
