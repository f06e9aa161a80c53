//! Other controllers' kinds that can hold access control. The docs' table is made from this.

use crate::api::Protection::{self, *};
use Content::*;

/// An index into [`KINDS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ForeignKind(u8);

/// Paths under `spec`, where `*` is any key and lists are searched. An empty path always matches.
pub(super) type Fields = &'static [(&'static str, Protection)];

#[derive(Clone, Copy)]
pub(super) enum Content {
    Middleware,
    KongPlugin,
    ApisixPlugins,
    /// An annotation refers to the object.
    Settings(Fields),
    /// The object names its own targets.
    Policy(Fields),
    /// A policy of a kind that is not listed, which only files can supply.
    UnlistedPolicy,
}

const TLS_OPTION: Content = Settings(&[("clientAuth.clientAuthType", ClientCertificate)]);
#[rustfmt::skip]
const GLOO_OPTIONS: Content = Policy(&[
    ("options.extauth", Authentication), ("options.jwt", Authentication), ("options.jwtStaged", Authentication),
    ("options.rbac", Authentication), ("options.waf", Firewall),
]);

/// Each version is only the usual version. A cluster is asked which versions it serves.
#[rustfmt::skip]
const KINDS: [([&str; 3], Content); 26] = [
    (["traefik.io/v1alpha1", "Middleware", "middlewares"], Middleware),
    (["traefik.io/v1alpha1", "TLSOption", "tlsoptions"], TLS_OPTION),
    (["configuration.konghq.com/v1", "KongPlugin", "kongplugins"], KongPlugin),
    (["configuration.konghq.com/v1", "KongClusterPlugin", "kongclusterplugins"], KongPlugin),
    (["apisix.apache.org/v2", "ApisixPluginConfig", "apisixpluginconfigs"], ApisixPlugins),
    (["cloud.google.com/v1", "BackendConfig", "backendconfigs"], Settings(&[("iap", Authentication), ("securityPolicy.name", Firewall)])),
    (["/", "Policy", ""], UnlistedPolicy),
    (["traefik.containo.us/v1alpha1", "Middleware", "middlewares"], Middleware),
    (["traefik.containo.us/v1alpha1", "TLSOption", "tlsoptions"], TLS_OPTION),
    (["gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "securitypolicies"], Policy(&[
        ("basicAuth", Password), ("apiKeyAuth", Authentication), ("jwt", Authentication), ("oidc", Authentication),
        ("extAuth", Authentication), ("authorization.rules.principal.clientCIDRs", IpList),
        ("authorization", Authentication), ("csrf", Csrf),
    ])),
    (["gateway.envoyproxy.io/v1alpha1", "ClientTrafficPolicy", "clienttrafficpolicies"], Policy(&[("tls.clientValidation", ClientCertificate)])),
    (["gateway.envoyproxy.io/v1alpha1", "EnvoyExtensionPolicy", "envoyextensionpolicies"], Policy(&[
        ("wasm", Unknown), ("extProc", Unknown), ("lua", Unknown), ("dynamicModule", Unknown),
    ])),
    (["gateway.kgateway.dev/v1alpha1", "TrafficPolicy", "trafficpolicies"], Policy(&[
        ("acl", IpList), ("basicAuth", Password), ("apiKeyAuth", Authentication), ("apiKeyAuthentication", Authentication),
        ("extAuth", Authentication), ("jwt", Authentication), ("jwtAuth", Authentication), ("oauth2", Authentication),
        ("rbac", Authentication), ("extProc", Unknown), ("csrf", Csrf),
    ])),
    (["gateway.kgateway.dev/v1alpha1", "ListenerPolicy", "listenerpolicies"], Policy(&[
        ("default.clientCertificateValidation", ClientCertificate), ("perPort.*.clientCertificateValidation", ClientCertificate),
    ])),
    (["agentgateway.dev/v1alpha1", "AgentgatewayPolicy", "agentgatewaypolicies"], Policy(&[
        ("frontend.networkAuthorization", IpList), ("traffic.basicAuthentication", Password),
        ("traffic.apiKeyAuthentication", Authentication), ("traffic.jwtAuthentication", Authentication),
        ("traffic.authorization", Authentication), ("*.extAuth", Authentication), ("backend.mcp.authentication", Authentication),
        ("backend.mcp.authorization", Authentication), ("traffic.extProc", Unknown), ("traffic.csrf", Csrf),
    ])),
    (["gateway.solo.io/v1", "RouteOption", "routeoptions"], GLOO_OPTIONS),
    (["gateway.solo.io/v1", "VirtualHostOption", "virtualhostoptions"], GLOO_OPTIONS),
    (["security.istio.io/v1", "AuthorizationPolicy", "authorizationpolicies"], Policy(&[
        ("rules.from.source.ipBlocks", IpList), ("rules.from.source.remoteIpBlocks", IpList), ("", Authentication),
    ])),
    (["security.istio.io/v1", "RequestAuthentication", "requestauthentications"], Policy(&[("jwtRules", Authentication)])),
    (["kuadrant.io/v1", "AuthPolicy", "authpolicies"], Policy(&[("", Authentication)])),
    (["gateway.nginx.org/v1alpha1", "SnippetsPolicy", "snippetspolicies"], Policy(&[("snippets", Unknown)])),
    (["gateway.nginx.org/v1alpha1", "WAFPolicy", "wafpolicies"], Policy(&[("", Firewall)])),
    (["networking.gke.io/v1", "GCPBackendPolicy", "gcpbackendpolicies"], Policy(&[("default.iap", Authentication), ("default.securityPolicy", Firewall)])),
    (["alb.networking.azure.io/v1", "FrontendTLSPolicy", "frontendtlspolicies"], Policy(&[("*.verify", ClientCertificate)])),
    (["alb.networking.azure.io/v1", "WebApplicationFirewallPolicy", "webapplicationfirewallpolicy"], Policy(&[("", Firewall)])),
    (["application-networking.k8s.aws/v1alpha1", "IAMAuthPolicy", "iamauthpolicies"], Policy(&[("", Authentication)])),
];

impl ForeignKind {
    pub const MIDDLEWARE: Self = Self(0);
    pub const TLS_OPTION: Self = Self(1);
    pub const KONG_PLUGIN: Self = Self(2);
    pub const KONG_CLUSTER_PLUGIN: Self = Self(3);
    pub const APISIX_PLUGINS: Self = Self(4);
    pub const BACKEND_CONFIG: Self = Self(5);
    pub const UNLISTED_POLICY: Self = Self(6);

    /// The kinds that can be requested from a cluster.
    pub fn listed() -> impl Iterator<Item = Self> {
        let all = (0..KINDS.len() as u8).map(Self);
        all.filter(|kind| *kind != Self::UNLISTED_POLICY)
    }

    pub(in crate::api) fn resource(self) -> [&'static str; 3] {
        KINDS[usize::from(self.0)].0
    }

    pub(super) fn content(self) -> Content {
        KINDS[usize::from(self.0)].1
    }

    /// Nothing on a route shows that a policy covers it. Other kinds are named by an annotation.
    pub fn is_policy(self) -> bool {
        matches!(self.content(), Policy(_) | UnlistedPolicy)
    }
}
