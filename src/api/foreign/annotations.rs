//! Other controllers' annotations that control access. The docs' table is made from this.

use super::ForeignKind;
use crate::api::Protection::{self, *};
use Test::*;

/// What an annotation asks of its controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Protection(Protection),
    /// It names objects of this kind, whose content decides.
    Objects(ForeignKind),
}

#[derive(Clone, Copy)]
pub(super) enum Test {
    /// Any value but one that switches it off.
    Set(Protection),
    /// Likewise, but for a list that admits every address.
    AllowList,
    /// A value with one of these in it, in any case.
    Mentions(&'static [&'static str], Protection),
    Names(ForeignKind),
}

pub(super) struct Controller {
    pub prefixes: &'static [&'static str],
    /// A final `*` stands for any text.
    pub annotations: &'static [(&'static [&'static str], Test)],
}

const HAPROXY_SNIPPET: Test = Mentions(
    &[
        "deny",
        "auth",
        "reject",
        "tarpit",
        "silent-drop",
        "lua.",
        "spoe",
        "return",
        "redirect",
    ],
    Unknown,
);

#[rustfmt::skip]
pub(super) const CONTROLLERS: [Controller; 14] = [
    Controller { prefixes: &["traefik.ingress.kubernetes.io"], annotations: &[
        (&["router.middlewares", "service.middlewares"], Names(ForeignKind::MIDDLEWARE)),
        (&["router.tls.options"], Names(ForeignKind::TLS_OPTION)),
        (&["whitelist-source-range"], AllowList),
        (&["auth-type", "auth-secret"], Set(Password)),
        (&["auth-url"], Set(Authentication)),
    ] },
    Controller { prefixes: &["haproxy.org", "haproxy.com"], annotations: &[
        (&["allow-list", "whitelist"], AllowList),
        (&["deny-list", "blacklist"], Set(IpList)),
        (&["auth-type", "auth-secret"], Set(Password)),
        (&["client-ca"], Set(ClientCertificate)),
        (&["backend-config-snippet", "frontend-config-snippet"], HAPROXY_SNIPPET),
    ] },
    Controller { prefixes: &["haproxy-ingress.github.io"], annotations: &[
        (&["allowlist-source-range", "whitelist-source-range"], AllowList),
        (&["denylist-source-range"], Set(IpList)),
        (&["auth-type", "auth-secret"], Set(Password)),
        (&["auth-url", "oauth"], Set(Authentication)),
        (&["auth-tls-secret"], Set(ClientCertificate)),
        (&["waf"], Set(Firewall)),
        (&["config-backend*"], HAPROXY_SNIPPET),
    ] },
    // The names that these two prefixes share with ingress-nginx are judged beside its own.
    Controller { prefixes: &["ingress.kubernetes.io"], annotations: &[
        (&["oauth"], Set(Authentication)),
        (&["client-ca"], Set(ClientCertificate)),
        (&["waf"], Set(Firewall)),
        (&["config-backend*", "backend-config-snippet"], HAPROXY_SNIPPET),
    ] },
    Controller { prefixes: &["nginx.com"], annotations: &[
        (&["jwt-token", "jwt-login-url"], Set(Authentication)),
    ] },
    Controller { prefixes: &["appprotect.f5.com"], annotations: &[
        (&["app-protect-enable"], Set(Firewall)),
    ] },
    Controller { prefixes: &["alb.ingress.kubernetes.io"], annotations: &[
        (&["inbound-cidrs"], AllowList),
        (&["security-groups", "security-group-prefix-lists", "frontend-nlb-security-groups"], Set(IpList)),
        (&["conditions.*"], Mentions(&["source-ip"], IpList)),
        (&["auth-type", "jwt-validation"], Set(Authentication)),
        (&["mutual-authentication"], Mentions(&["verify", "passthrough"], ClientCertificate)),
        (&["waf-acl-id", "web-acl-id", "wafv2-acl-arn", "wafv2-acl-name"], Set(Firewall)),
        (&["scheme"], Mentions(&["internal"], PrivateAddress)),
    ] },
    Controller { prefixes: &["konghq.com"], annotations: &[
        (&["plugins"], Names(ForeignKind::KONG_PLUGIN)),
    ] },
    Controller { prefixes: &["k8s.apisix.apache.org"], annotations: &[
        (&["allowlist-source-range", "whitelist-source-range"], AllowList),
        (&["blocklist-source-range"], Set(IpList)),
        (&["auth-type", "auth-uri", "http-allow-methods", "http-block-methods"], Set(Authentication)),
        (&["plugin-config-name"], Names(ForeignKind::APISIX_PLUGINS)),
        (&["enable-csrf"], Set(Csrf)),
    ] },
    Controller { prefixes: &["haproxy.router.openshift.io"], annotations: &[
        (&["ip_allowlist", "ip_whitelist"], AllowList),
    ] },
    Controller { prefixes: &["appgw.ingress.kubernetes.io"], annotations: &[
        (&["waf-policy-for-path"], Set(Firewall)),
        (&["appgw-ssl-profile"], Set(ClientCertificate)),
        (&["use-private-ip"], Set(PrivateAddress)),
    ] },
    Controller { prefixes: &["cloud.google.com", "beta.cloud.google.com"], annotations: &[
        (&["backend-config"], Names(ForeignKind::BACKEND_CONFIG)),
    ] },
    Controller { prefixes: &["ingress.pomerium.io"], annotations: &[
        (&["policy", "allowed_*"], Set(Authentication)),
        (&["allow_any_authenticated_user"], Mentions(&["true"], Authentication)),
        (&["allow_public_unauthenticated_access"], Mentions(&["false"], Authentication)),
        (&["tls_downstream_client_ca_secret"], Set(ClientCertificate)),
    ] },
    Controller { prefixes: &["zalando.org"], annotations: &[
        (&["skipper-filter", "skipper-routes"], Mentions(&["basicAuth("], Password)),
        (&["skipper-filter", "skipper-routes"], Mentions(&[
            "oauthToken", "oauthOidc", "oauthGrant", "ClaimsQuery(", "jwtValidation", "opaAuthorize", "webhook(",
        ], Authentication)),
        (&["skipper-filter", "skipper-routes"], Mentions(&["lua(", "status(40", "blockContent"], Unknown)),
        (&["skipper-predicate", "skipper-routes"], Mentions(&["Source(", "SourceFromLast(", "ClientIP("], IpList)),
        (&["skipper-predicate", "skipper-routes"], Mentions(&["JWTPayload", "HeaderSHA256("], Authentication)),
    ] },
];

/// An unlisted prefix with one of these in it is taken for a controller's, and its names are judged by their words.
const CONTROLLER_WORDS: [&str; 5] = ["gress", "gateway", "proxy", "router", "traefik"];

/// Whether some value of it would control access.
pub fn is_foreign_annotation(name: &str) -> bool {
    !tests_of(name).is_empty()
}

pub fn demand(name: &str, value: &str) -> Option<Demand> {
    let own = name.rsplit('/').next().unwrap_or(name);
    let is_on = !Protection::is_switched_off(own, value);
    tests_of(name).into_iter().find_map(|test| match test {
        Set(protection) => {
            (is_on && value.trim() != "disabled").then_some(Demand::Protection(protection))
        }
        AllowList => {
            let admits_all = value
                .split([',', ' '])
                .any(|network| network.trim() == "0.0.0.0/0");
            (!admits_all).then_some(Demand::Protection(IpList))
        }
        Mentions(words, protection) => {
            let value = value.to_ascii_lowercase().replace(char::is_whitespace, "");
            let is_mentioned = words
                .iter()
                .any(|word| value.contains(&word.to_ascii_lowercase()));
            is_mentioned.then_some(Demand::Protection(protection))
        }
        Names(kind) => Some(Demand::Objects(kind)),
    })
}

fn tests_of(name: &str) -> Vec<Test> {
    let lower = name.trim().to_ascii_lowercase();
    let Some((prefix, name)) = lower.split_once('/') else {
        return Vec::new();
    };
    let Some(controller) = CONTROLLERS
        .iter()
        .find(|one| one.prefixes.contains(&prefix))
    else {
        let is_controllers = CONTROLLER_WORDS.iter().any(|word| prefix.contains(word))
            && !crate::api::annotation::is_for_routes(&lower);
        return Vec::from_iter(
            is_controllers
                .then(|| Protection::of_name(name))
                .flatten()
                .map(Set),
        );
    };
    let is_meant = |known: &&str| match known.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => *known == name,
    };
    let listed = controller.annotations.iter();
    listed
        .filter(|(names, _)| names.iter().any(is_meant))
        .map(|(_, test)| *test)
        .collect()
}
