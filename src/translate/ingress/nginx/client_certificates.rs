//! Client certificates. As in nginx, the handshake admits every client, and each request is
//! checked.

use std::sync::Arc;

use http::{HeaderName, StatusCode};

use super::builder::Builder;
use crate::api::Kind;
use crate::model::{
    CertificatePart, ClientAuthMode, ClientPolicy, DirectResponse, Filter, Shared, Template, Test,
    Variable,
};
use crate::translate::annotations::catalog::NEVER_EMPTY_FOR_HOSTS;
use crate::translate::annotations::validated::FILL_IN;
use crate::translate::annotations::{values, variables};
use crate::translate::core::certificate::read_revocations;

const SECRET: &str = "auth-tls-secret";
/// Each header, and its variable.
const CLIENT_CERT_HEADERS: [(&str, &str); 4] = [
    ("ssl-client-verify", "ssl_client_verify"),
    ("ssl-client-subject-dn", "ssl_client_s_dn"),
    ("ssl-client-issuer-dn", "ssl_client_i_dn"),
    ("ssl-client-cert", "ssl_client_escaped_cert"),
];

#[derive(Default)]
pub(super) struct ClientCertificateAuth {
    pub policy: Option<Arc<ClientPolicy>>,
    /// These filters apply to the whole host.
    pub filters: Vec<Filter>,
    pub client_cert_headers: Vec<(HeaderName, Template)>,
}

impl Builder<'_> {
    pub(super) fn clients(&mut self) -> ClientCertificateAuth {
        let annotations = self.annotations;
        if annotations.is("auth-tls-verify-client", "off") {
            // The backend may still trust these headers, so they are removed.
            let removals = CLIENT_CERT_HEADERS
                .map(|(name, _)| Filter::clear_request_header(HeaderName::from_static(name)));
            return ClientCertificateAuth {
                filters: removals.into(),
                ..ClientCertificateAuth::default()
            };
        }
        let is_empty = |name: &&str| annotations.text(name) == Some("");
        if let Some(name) = NEVER_EMPTY_FOR_HOSTS.into_iter().find(is_empty) {
            self.refuse(name, "is empty", FILL_IN);
            return ClientCertificateAuth::default();
        }
        if let Some(name) = ["auth-tls-verify-client", "auth-tls-match-cn"]
            .into_iter()
            .find(|name| annotations.has(name) && !annotations.has(SECRET))
        {
            self.refuse(
                name,
                "has no auth-tls-secret, and nginx would ask for no certificate",
                "add auth-tls-secret, which names a Secret with the clients' CA. Remove this annotation only if clients are meant to need no certificate",
            );
        }
        if !annotations.has(SECRET) {
            return ClientCertificateAuth::default();
        }
        let policy = Arc::new(self.client_policy());
        let mut filters = vec![Filter::VerifyClientCertificate(policy.clone())];
        let refusal = self
            .redirect_in("auth-tls-error-page", StatusCode::FOUND)
            .unwrap_or_else(|| {
                Filter::Respond(
                    DirectResponse {
                        status: StatusCode::BAD_REQUEST,
                        location: None,
                        body: "400: a valid client certificate is needed\n".into(),
                    }
                    .into(),
                )
            });
        let decision = Variable::Certificate(CertificatePart::VerifyResult);
        let unless_verified = Filter::unless(decision.clone(), Test::is("SUCCESS"), vec![refusal]);
        if annotations.is("auth-tls-verify-client", "optional") {
            filters.push(Filter::unless(
                decision,
                Test::is("NONE"),
                vec![unless_verified],
            ));
        } else if !annotations.is("auth-tls-verify-client", "optional_no_ca") {
            self.note_difference(
                SECRET,
                "plain HTTP is refused or redirected too, where nginx could serve it",
                "",
            );
            // Users of ingress-nginx rely on this redirect.
            filters.extend([self.to_https(), unless_verified]);
        }
        filters.extend(self.subject_check());
        let passes = annotations.is_on("auth-tls-pass-certificate-to-upstream");
        let client_cert_headers = Vec::from(CLIENT_CERT_HEADERS.map(|(name, variable)| {
            let value = variables::request_variable(variable)
                .filter(|_| passes || name != "ssl-client-cert");
            (HeaderName::from_static(name), value.unwrap_or_default())
        }));
        filters.extend(
            client_cert_headers
                .iter()
                .cloned()
                .map(|(name, value)| Filter::set_request_header(name, value)),
        );
        ClientCertificateAuth {
            policy: Some(policy),
            filters,
            client_cert_headers,
        }
    }

    fn client_policy(&mut self) -> ClientPolicy {
        let secret = self.fetch(SECRET, Kind::Secret);
        let cas = secret.and_then(|secret| self.ca_bundle(SECRET, secret));
        let revocations = secret.and_then(|secret| {
            let pem = secret.entry("ca.crl")?;
            let parse = || read_revocations(pem).map(Shared::from);
            Some(self.inputs.secrets.parsed(secret, "", parse))
        });
        if revocations == Some(None) {
            let fix = "put version 2 CRLs there, in PEM";
            self.refuse(SECRET, "its ca.crl is not usable", fix);
        }
        let depth = self.annotations.count("auth-tls-verify-depth").unwrap_or(1);
        ClientPolicy {
            max_intermediates: Some(depth as u8),
            revocations: revocations.flatten().unwrap_or_default(),
            ..ClientPolicy::new(cas.unwrap_or_default(), ClientAuthMode::Nothing)
        }
    }

    fn subject_check(&mut self) -> Option<Filter> {
        let pcre = self.annotations.text("auth-tls-match-cn")?;
        let search = self.search(&values::pattern(pcre, false));
        let search = search
            .map_err(|error| self.refuse("auth-tls-match-cn", error, "correct it"))
            .ok()?;
        Some(Filter::unless(
            Variable::Certificate(CertificatePart::Subject),
            Test::Matches(search),
            vec![Filter::respond(StatusCode::FORBIDDEN)],
        ))
    }
}
