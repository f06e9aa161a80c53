//! Other controllers' annotations that control access. The docs' table is made from this.

use super::ForeignKind;
use crate::api::Protection::{self, *};
use crate::api::annotation::{has_route_prefix, unprefixed};
use Classifier::*;

/// What an annotation asks of its controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    Protection(Protection),
    /// The annotation names objects of this kind, and their content decides.
    Objects(ForeignKind),
}

#[derive(Clone, Copy)]
pub(super) enum Classifier {
    /// Any value asks for the protection, except a value that switches it off.
    Set(Protection),
    /// Like `Set`, except that a list that admits every address asks for nothing.
    AllowList,
    /// A value that contains one of these words, in upper or lower case, asks for the protection.
    Mentions(&'static [&'static str], Protection),
    Names(ForeignKind),
}

pub(super) struct Controller {
    pub prefixes: &'static [&'static str],
    /// A final `*` stands for any text.
    pub annotations: &'static [(&'static [&'static str], Classifier)],
}

const HAPROXY_SNIPPET: Classifier = Mentions(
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
pub(super) const CONTROLLERS: [Controller; 17] = [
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
        (&["config-backend*", "config-frontend*"], HAPROXY_SNIPPET),
    ] },
    // Names that these two prefixes share with ingress-nginx are checked with ingress-nginx's
    // annotations.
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
    Controller { prefixes: &["virtual-server.f5.com"], annotations: &[
        (&["allow-source-range", "whitelist-source-range"], AllowList),
    ] },
    Controller { prefixes: &["k8s.ngrok.com"], annotations: &[
        (&["traffic-policy", "modules"], Set(Unknown)),
    ] },
    Controller { prefixes: &["bunkerweb.io"], annotations: &[
        (&["use_auth_basic"], Set(Password)),
    ] },
];

/// Their controllers apply these annotations to every Ingress of the host. A final `*` matches any
/// text.
const FOR_HOSTS: [&str; 8] = [
    "haproxy-ingress.github.io/auth-tls-*",
    "ingress.kubernetes.io/auth-tls-*",
    "ingress.kubernetes.io/client-ca",
    "haproxy.org/client-ca",
    "haproxy.com/client-ca",
    "ingress.pomerium.io/tls_downstream_client_ca_secret",
    "appgw.ingress.kubernetes.io/appgw-ssl-profile",
    "nginx.org/server-snippets",
];
/// NGINX Inc's minion Ingresses inherit these annotations from their master.
const FOR_MINIONS: [&str; 3] = ["nginx.org/*", "nginx.com/*", "appprotect.f5.com/*"];
/// Under ALB's prefix, these are set on the load balancer that a group shares.
const FOR_GROUPS: [&str; 6] = [
    "inbound-cidrs",
    "security-group*",
    "frontend-nlb-security-groups",
    "mutual-authentication",
    "waf*",
    "web-acl-id",
];
/// Kong presents this certificate to the backend. It does not ask clients for a certificate.
const KONG_CLIENT_CERT: &str = "konghq.com/client-cert";

/// Whether the annotation's controller would apply it to the other Ingresses of the host too.
pub fn covers_host(name: &str, is_on_master: bool) -> bool {
    let name = name.trim().to_ascii_lowercase();
    matches_any(&name, &FOR_HOSTS) || (is_on_master && matches_any(&name, &FOR_MINIONS))
}

/// Whether the annotation would apply to the other Ingresses of an ALB group too.
pub fn covers_group(name: &str) -> bool {
    let name = name.trim().to_ascii_lowercase();
    name.strip_prefix("alb.ingress.kubernetes.io/")
        .is_some_and(|name| matches_any(name, &FOR_GROUPS))
}

fn matches_any(name: &str, known: &[&str]) -> bool {
    known.iter().any(|known| match known.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => *known == name,
    })
}

/// An unlisted prefix that contains one of these words is assumed to be a controller's, and its
/// annotations are classified by the words in their names.
const CONTROLLER_WORDS: [&str; 5] = ["gress", "gateway", "proxy", "router", "traefik"];

/// Whether the annotation could control access, with some value.
pub fn is_foreign_annotation(name: &str) -> bool {
    !classifiers_of(name).is_empty()
}

pub fn requirement_of(name: &str, value: &str) -> Option<Requirement> {
    let is_on = !Protection::is_disabled(unprefixed(name), value);
    classifiers_of(name)
        .into_iter()
        .find_map(|test| match test {
            Set(protection) => {
                (is_on && value.trim() != "disabled").then_some(Requirement::Protection(protection))
            }
            AllowList => {
                let admits_all = value
                    .split([',', ' '])
                    .any(|network| network.trim() == "0.0.0.0/0");
                (!admits_all).then_some(Requirement::Protection(IpList))
            }
            Mentions(words, protection) => {
                let value = value.to_ascii_lowercase().replace(char::is_whitespace, "");
                let is_mentioned = words
                    .iter()
                    .any(|word| value.contains(&word.to_ascii_lowercase()));
                is_mentioned.then_some(Requirement::Protection(protection))
            }
            Names(kind) => Some(Requirement::Objects(kind)),
        })
}

fn classifiers_of(name: &str) -> Vec<Classifier> {
    let lower = name.trim().to_ascii_lowercase();
    let Some((prefix, name)) = lower.split_once('/') else {
        return Vec::new();
    };
    let Some(controller) = CONTROLLERS
        .iter()
        .find(|one| one.prefixes.contains(&prefix))
    else {
        let is_controllers =
            CONTROLLER_WORDS.iter().any(|word| prefix.contains(word)) && !has_route_prefix(&lower);
        return Vec::from_iter(
            Protection::of_name(name)
                .filter(|_| is_controllers)
                .map(Set),
        );
    };
    let listed = (controller.annotations.iter()).filter(|(names, _)| matches_any(name, names));
    let mut tests: Vec<_> = listed.map(|(_, test)| *test).collect();
    if tests.is_empty()
        && !has_route_prefix(&lower)
        && !Protection::is_tuning_option(name)
        && lower != KONG_CLIENT_CERT
    {
        tests.extend(Protection::of_name(name).map(Set));
    }
    tests
}
