//! Routes keep no index of other controllers' policies, so every kind of edit is tried against a
//! fresh start.

use fastrand::Rng;
use serde_json::json;

use super::properties::pick;
use super::*;

fn foreign(name: &str) -> Kind {
    Kind::foreign().find(|kind| kind.name() == name).unwrap()
}

fn random_object(rng: &mut Rng) -> Object {
    let name = |rng: &mut Rng| pick(rng, &["a", "b"]);
    let (policy, middleware) = (foreign("SecurityPolicy"), foreign("Middleware"));
    let kinds = [
        Kind::Gateway,
        Kind::ListenerSet,
        Kind::HttpRoute,
        Kind::Service,
        Kind::Ingress,
        Kind::ReferenceGrant,
        policy,
        policy,
        middleware,
    ];
    let kind = pick(rng, &kinds);
    let target = pick(rng, &["Gateway", "ListenerSet", "HTTPRoute", "Service"]);
    let everyone = json!({"namespaces": {"from": "All"}});
    let listeners = |port: u16| json!([{"name": "a", "protocol": "HTTP", "port": port, "allowedRoutes": everyone}]);
    let spec = match kind {
        Kind::Gateway => {
            json!({"gatewayClassName": "ours", "listeners": listeners(80), "allowedListeners": everyone})
        }
        Kind::ListenerSet => json!({"parentRef": {"name": name(rng)}, "listeners": listeners(81)}),
        Kind::HttpRoute => json!({
            "parentRefs": [{"kind": pick(rng, &["Gateway", "ListenerSet"]), "namespace": name(rng), "name": name(rng)}],
            "rules": [{"name": name(rng), "backendRefs": [{"name": name(rng), "port": 80}]}],
        }),
        Kind::Service => json!({"ports": [{"port": 80}]}),
        Kind::Ingress => json!({"defaultBackend": {"service": {"name": name(rng)}}}),
        Kind::ReferenceGrant => json!({
            "from": [{"group": policy.group(), "kind": policy.name(), "namespace": name(rng)}],
            "to": [{"group": Kind::Gateway.group(), "kind": target}],
        }),
        _ if kind == middleware => {
            json!({pick(rng, &["basicAuth", "compress", "chain"]): {"middlewares": [{"name": name(rng)}]}})
        }
        _ => json!({
            pick(rng, &["jwt", "jwt", "cors"]): {},
            pick(rng, &["targetRefs", "targetSelectors"]): [{
                "kind": target,
                "name": name(rng),
                "sectionName": pick(rng, &["", "a"]),
                "matchLabels": {"team": name(rng)},
                "namespaces": {"from": pick(rng, &["Same", "All"])},
            }],
        }),
    };
    let middlewares = (rng.u8(..4) == 0).then(|| format!("a-{}@kubernetescrd", name(rng)));
    let metadata = json!({
        // Which namespace owns a host is meant to depend on history.
        "namespace": if kind == Kind::Ingress { "a" } else { name(rng) },
        "name": name(rng),
        "labels": {"team": name(rng)},
        "annotations": {
            "traefik.ingress.kubernetes.io/router.middlewares": middlewares,
            "gunwale.dev/access-control-handled-elsewhere": rng.u8(..5) == 0,
        },
    });
    object(kind, json!({"metadata": metadata, "spec": spec}))
}

#[test]
fn incremental_translation_equals_full_translation() {
    let new_harness = || {
        let mut options = knative_options(Mode::Files);
        options.routing.gateways = Some(GatewayOptions::default());
        Harness::with(options)
    };
    let findings = |harness: &Harness| -> Vec<_> {
        let reports = harness
            .reports
            .iter()
            .filter(|(key, _)| matches!(key.kind, Kind::HttpRoute | Kind::Ingress));
        reports
            .map(|(key, report)| (key.clone(), report.findings.clone()))
            .collect()
    };
    let mut has_seen_policy = false;
    for seed in 0..8 {
        let (mut rng, mut harness, mut objects) =
            (Rng::with_seed(seed), new_harness(), BTreeMap::new());
        for step in 0..150 {
            let object = random_object(&mut rng);
            let (key, object) = (object.key().clone(), (rng.u8(..6) > 0).then_some(object));
            objects.insert(key.clone(), object.clone());
            harness.edit(vec![(key, object)]);
            let mut fresh = new_harness();
            fresh.apply(objects.values().flatten().cloned());
            assert_eq!(
                findings(&harness),
                findings(&fresh),
                "seed {seed}, step {step}"
            );
            has_seen_policy |= format!("{:?}", findings(&harness)).contains("SecurityPolicy");
        }
    }
    assert!(has_seen_policy);
}
