//! Manifest text, through decoding, YAML and translation.

use futures_util::FutureExt;
use gunwale::control::{Input, Options, Snapshot};
use gunwale::model::{HostPattern, MAX_REGEX_SIZE, PathMatch, Search, normalise_path};
use gunwale::wire::host;

const ALIASES: &str = "
kind: List
items:
- &a {kind: Service, metadata: {name: a}, spec: {ports: [{port: 80, name: !!str b}]}}
- <<: *a
  metadata:
    name: >-
      b
";
const SETTINGS: &str = "
kind: Ingress
metadata:
  name: a
  annotations: {gunwale.dev/reply-timeout: 1m30s, gunwale.dev/retries: '2'}
spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}
---
kind: Service
metadata:
  name: a
  annotations:
    gunwale.dev/max-requests: '10'
    gunwale.dev/slow-start: 500ms
    gunwale.dev/health-check-path: /healthz?a
    gunwale.dev/backend-server-name: a.test
spec: {ports: [port: 80], trafficDistribution: PreferClose}
";
const JSON: &str = r#"{"kind": "Secret", "metadata": {"name": "a"}, "data": {"tls.crt": "YQ=="}}
[{"kind": "IngressClass", "metadata": {"name": "b"}, "spec": {"controller": "c"}}]"#;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    [
        include_str!("../../../config/local-app.yaml"),
        include_str!("../../golden/annotations.yaml"),
        include_str!("../../golden/endpoints.yaml"),
        include_str!("../../golden/ports.yaml"),
        include_str!("../../../config/http-route.yaml"),
        include_str!("../../../config/grpc-route.yaml"),
        include_str!("../../../config/tls-route.yaml"),
        ALIASES,
        SETTINGS,
        JSON,
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some(snapshot) = translate(&text) else {
        return false;
    };
    let with_bom = translate(&format!("\u{feff}{text}")).unwrap();
    assert_eq!(with_bom.model, snapshot.model);
    true
}

/// `None` if the text does not parse. Checks that a request could match each rule.
pub(super) fn translate(text: &str) -> Option<Snapshot> {
    let mut options = Options::new(Input::Text(text.into()));
    options.routing.gateways = Some(Default::default());
    options.routing.allows_snippets = true;
    let taking = Snapshot::take(options);
    let snapshot = taking.now_or_never().unwrap().ok()?;
    for (_, pattern, rule) in snapshot.rules() {
        if let Some(HostPattern::Exact(name) | HostPattern::Wildcard(name)) = pattern {
            assert_eq!(host::name(name), Some(&*name.to_ascii_lowercase()));
        }
        match &rule.path {
            PathMatch::Regex(pattern, _) => {
                drop(Search::at_start(pattern, MAX_REGEX_SIZE).unwrap())
            }
            PathMatch::Exact(path) | PathMatch::Prefix(path) | PathMatch::StartsWith(path) => {
                assert!(path.starts_with('/') && !path.contains(['?', '#']));
                assert_eq!(normalise_path(path).as_deref(), Some(&**path));
            }
        }
        if let PathMatch::Prefix(path) = &rule.path {
            assert!(path.len() == 1 || !path.ends_with('/'), "{path}");
        }
    }
    Some(snapshot)
}
