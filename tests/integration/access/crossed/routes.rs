//! A random host's rules, and the manifests that say them in each API.

use fastrand::Rng;

use super::*;

/// An open path with a mirror, which every site has.
pub(super) const LAST: &str = "/last/x";
/// A segment of one to three characters. For nginx, they are bytes.
const SHORT: &str = "[^/]{1,3}";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Api {
    Ingress,
    /// Ingresses under `--compat ingress-nginx`.
    Nginx,
    Gateway,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Control {
    Open,
    Addresses,
    Password,
    AuthServer,
    /// A control that cannot be honoured.
    Broken,
}

#[derive(Debug)]
pub(super) struct Site {
    api: Api,
    /// Most segments first.
    rules: Vec<Rule>,
}

#[derive(Debug)]
pub(super) struct Rule {
    prefix: &'static [&'static str],
    pub(super) control: Control,
    /// The segment that a rewrite puts before the path.
    pub(super) mount: Option<&'static str>,
    has_mirror: bool,
    has_canary: bool,
}

impl Site {
    pub(super) const MOUNTS: [&str; 2] = ["app", "v2"];

    pub(super) fn random(api: Api, rng: &mut Rng) -> Self {
        use Control::*;
        let is_mounted = rng.bool();
        // Gateway API cannot rewrite a regex's match, and nginx's rules are all regexes or none.
        let has_regex = is_mounted != (api == Api::Gateway);
        let prefixes: [&[&str]; 7] = [
            &["u", SHORT, "k"],
            &["a", "b"],
            &["a"],
            &["b"],
            &["c:d"],
            &["last"],
            &[],
        ];
        let mut rules = Vec::new();
        for prefix in prefixes {
            let is_last = prefix == ["last"];
            if (!is_last && rng.u8(..5) == 0) || (prefix.contains(&SHORT) && !has_regex) {
                continue;
            }
            let control = rng.choice([
                Open, Open, Open, Addresses, Password, AuthServer, AuthServer, Broken,
            ]);
            rules.push(Rule {
                prefix,
                control: if is_last { Open } else { control.unwrap() },
                mount: rng.choice(Self::MOUNTS).filter(|_| is_mounted),
                has_mirror: is_last || rng.bool(),
                has_canary: rng.bool(),
            });
        }
        Self { api, rules }
    }

    pub(super) fn is_mounted(&self) -> bool {
        self.rules[0].mount.is_some()
    }

    pub(super) fn random_rule(&self, rng: &mut Rng) -> &Rule {
        rng.choice(&self.rules).unwrap()
    }

    /// The rule that the path belongs to. A prefix describes the path as it is spelled, and a regex
    /// describes the decoded path.
    pub(super) fn owner(&self, path: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| {
            let is_regex =
                rule.prefix.contains(&SHORT) || (self.api != Api::Gateway && self.is_mounted());
            let mut segments = path.split('/').skip(1).map(|segment| match is_regex {
                true => Vec::from_iter(percent_encoding::percent_decode_str(segment)),
                false => segment.into(),
            });
            rule.prefix.iter().all(|&wanted| {
                segments.next().is_some_and(|segment| match wanted {
                    SHORT if self.api == Api::Gateway => {
                        (1..=3).contains(&String::from_utf8_lossy(&segment).chars().count())
                    }
                    SHORT => (1..=3).contains(&segment.len()),
                    _ => segment == wanted.as_bytes(),
                })
            })
        })
    }

    pub(super) async fn serve(&self, services: &[(&str, &Backend)]) -> (Proxy, SocketAddr) {
        let users = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users"}, "stringData": {"auth": "ann:{PLAIN}secret"}});
        let (mut manifests, edge) = (format!("{users}\n"), gateway_address());
        manifests.extend(
            services
                .iter()
                .map(|(name, backend)| service(name, &[backend])),
        );
        manifests.extend((self.api == Api::Gateway).then(|| gateway(edge)));
        manifests.extend(
            self.rules
                .iter()
                .enumerate()
                .map(|(index, rule)| match self.api {
                    Api::Gateway => rule.as_http_route(&format!("rule-{index}")),
                    _ => rule.as_ingress(&format!("rule-{index}")),
                }),
        );
        let mut flags = vec!["--trusted-proxies=127.0.0.0/8"];
        flags.extend((self.api == Api::Nginx).then_some("--compat=ingress-nginx"));
        let proxy = Proxy::start_with(manifests, &flags).await;
        let address = if self.api == Api::Gateway {
            edge
        } else {
            proxy.http
        };
        (proxy, address)
    }
}

impl Rule {
    pub(super) fn admits(&self, passes: &[Control]) -> bool {
        self.control == Control::Open || passes.contains(&self.control)
    }

    /// The segments of a path at or near the rule's own.
    pub(super) fn sample(&self, rng: &mut Rng) -> Vec<&'static str> {
        let fill = |&segment| match segment {
            SHORT => rng.choice(["ann", "a%20b", "%C3%A9", "annabelle"]).unwrap(),
            literal => literal,
        };
        self.prefix.iter().map(fill).collect()
    }

    fn path(&self) -> String {
        format!("/{}", self.prefix.join("/"))
    }

    fn control_annotations(&self) -> Vec<(&'static str, &str)> {
        match self.control {
            Control::Open => Vec::new(),
            Control::Addresses => vec![("allowlist-source-range", OFFICE)],
            Control::Password => vec![("auth-type", "basic"), ("auth-secret", "users")],
            Control::AuthServer => vec![AUTH_URL, ("auth-response-headers", "X-User,X-Judged")],
            Control::Broken => vec![("auth-type", "basic"), ("auth-secret", "missing")],
        }
    }

    fn as_ingress(&self, name: &str) -> String {
        let path = match (self.mount, self.prefix) {
            (None, _) => self.path(),
            (Some(_), []) => "/(.*)".to_owned(),
            (Some(_), _) => format!("/({}(/.*|$))", self.prefix.join("/")),
        };
        let target = self.mount.map(|mount| format!("/{mount}/$1"));
        let mut annotations = self.control_annotations();
        annotations.extend(target.as_deref().map(|target| ("rewrite-target", target)));
        annotations.extend(
            self.has_mirror
                .then_some(("mirror-target", "http://mirror.default.svc$request_uri")),
        );
        let canary = [("canary", "true"), ("canary-weight", "50")];
        let canary = self
            .has_canary
            .then(|| ingress_to("canary", &format!("{name}-canary"), &path, &canary));
        ingress(name, &path, &annotations) + &canary.unwrap_or_default()
    }

    fn as_http_route(&self, name: &str) -> String {
        let to = |name: &str| json!({"name": name, "port": 80});
        let path = match self.prefix.contains(&SHORT) {
            true => json!({"type": "RegularExpression", "value": self.path() + "(/.*)?"}),
            false => json!({"value": self.path()}),
        };
        let (mut annotations, mut filters) = (self.control_annotations(), Vec::new());
        filters.extend(self.has_mirror.then(
            || json!({"type": "RequestMirror", "requestMirror": {"backendRef": to("mirror")}}),
        ));
        filters.extend(
            self.mount
                .map(|mount| rewrite_prefix(&format!("/{mount}{}", self.path()))),
        );
        if self.control == Control::Broken && self.has_mirror {
            annotations.clear();
            filters.push(json!({"type": "ExtensionRef", "extensionRef": {"group": "example.com", "kind": "Login", "name": "staff"}}));
        }
        let backends = [to("app"), to("canary")];
        let backends = &backends[..=usize::from(self.has_canary)];
        http_route(
            name,
            &annotations,
            json!({"matches": [{"path": path}], "filters": filters, "backendRefs": backends}),
        )
    }
}
