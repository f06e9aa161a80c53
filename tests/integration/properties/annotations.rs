//! ingress-nginx's annotations, each as `NAME=VALUE` and ended by a tab, beside an address list.

use gunwale::model::{Action, Filter};
use serde_json::{Map, json};

use super::manifests::translate;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    [
        "rewrite-target=/$1?a=${host}\tapp-root=/a\tproxy-body-size=8m\tlimit-rpm=5\tserver-alias=b.test,*.c.test",
        "auth-url=http://$host:80/a?$uri\tauth-signin=https://a/?rd=$arg_a\tauth-cache-key=$cookie_a\tauth-cache-duration=200 5m",
        "enable-cors=true\tcors-allow-origin=https://*.a.test:1\taffinity=cookie\tsession-cookie-max-age=9\tproxy-cookie-path=/a /b",
        "configuration-snippet=set $a 'b\\''; if ($a ~* \"(?=c)\") { return 301 /$a; } rewrite ^/(a) /$1? break; # c\nadd_header a $a;",
        "server-snippet=location ^~ /a { deny 10.0.0.0/8; } location ~ \\.b$ { more_set_headers 'a: ${uri}'; return 200 a; }",
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let input = String::from_utf8_lossy(input);
    let pairs = input.split('\t').filter_map(|pair| pair.split_once('='));
    let annotations: Map<_, _> = pairs
        .chain([("allowlist-source-range", "10.0.0.0/8")])
        .map(|(name, value)| (format!("nginx.ingress.kubernetes.io/{name}"), value.into()))
        .collect();
    let backend = json!({"service": {"name": "a", "port": {"number": 80}}});
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "a", "annotations": annotations},
        "spec": {"rules": [{"host": "a.test", "http": {"paths": [{"path": "/a", "pathType": "Prefix", "backend": backend}]}}]},
    });
    let Some(snapshot) = translate(&ingress.to_string()) else {
        return false;
    };
    let forwarding = snapshot
        .rules()
        .filter(|(.., rule)| matches!(rule.action, Action::Forward(_)));
    let controls_access =
        |filter: &Filter| matches!(filter, Filter::IpAccess(_) | Filter::Authenticate(_));
    forwarding
        .inspect(|(.., rule)| {
            assert!(
                rule.filters.iter().any(controls_access),
                "served without its access control"
            )
        })
        .count()
        > 0
}
