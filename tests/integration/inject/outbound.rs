//! What `inject` writes for outbound calls and mutual TLS.

use serde_json::{Value, json};

use super::{ONE, POD, SHOP, inject, objects, run};

#[test]
fn outbound_calls_get_their_permissions_and_the_app_its_variables() {
    let flags = format!("{ONE} --outbound --mutual-tls --no-proxy example.test");
    let manifests = format!("{SHOP}      serviceAccountName: shopper\n");
    assert_eq!(run(&manifests, &flags).stderr, "");
    let [_, workload, role, binding] = &objects(&manifests, &flags)[..] else {
        panic!("expected a Role and a RoleBinding");
    };
    let pod = workload.pointer(POD).unwrap();
    let sidecar = &pod["initContainers"][0];
    assert_eq!(
        sidecar["args"].as_array().unwrap()[4..],
        [
            "--outbound=127.0.0.1:15001",
            "--watch-namespace=$(SIDECAR_NAMESPACE)",
            "--client-ca=/certs/ca.crt",
            "--outbound-ca=/certs/ca.crt",
            "--pod-labels=/pod/labels",
            &format!(
                "--service={}",
                objects(SHOP, ONE)[0]["metadata"]["name"].as_str().unwrap()
            ),
        ]
    );
    assert_eq!(sidecar["env"][0]["name"], "SIDECAR_NAMESPACE");
    let direct = "localhost,127.0.0.1,::1,169.254.169.254,example.test";
    let variables = json!([
        {"name": "HTTP_PROXY", "value": "http://127.0.0.1:15001"},
        {"name": "http_proxy", "value": "http://127.0.0.1:15001"},
        {"name": "NO_PROXY", "value": direct},
        {"name": "no_proxy", "value": direct},
    ]);
    assert_eq!(pod["containers"][0]["env"], variables);
    assert_eq!(pod["initContainers"][1]["env"], variables);
    assert_eq!(role["metadata"]["namespace"], "store");
    assert_eq!(role["rules"][0]["resources"], json!(["services"]));
    assert_eq!(binding["roleRef"]["name"], role["metadata"]["name"]);
    assert_eq!(
        binding["subjects"],
        json!([{"kind": "ServiceAccount", "name": "shopper"}])
    );
}

#[test]
fn each_watched_namespace_gets_a_role() {
    let flags = format!("{ONE} -- --outbound 9000 --watch-namespace store --watch-namespace bank");
    let objects = objects(SHOP, &flags);
    let place = |object: &Value| {
        json!([
            object["metadata"]["namespace"],
            object["subjects"][0]["namespace"]
        ])
    };
    let bindings = objects.iter().filter(|one| one["kind"] == "RoleBinding");
    assert_eq!(
        bindings.map(place).collect::<Value>(),
        json!([["store", null], ["bank", "store"]])
    );
    let app = &objects[1].pointer(POD).unwrap()["containers"][0];
    assert_eq!(app["env"][0]["value"], "http://127.0.0.1:9000");
}

#[test]
fn policies_can_be_read_in_an_own_namespace_that_is_not_watched() {
    let objects = objects(SHOP, &format!("{ONE} --capture -- --watch-namespace bank"));
    let roles = objects.iter().filter(|one| one["kind"] == "Role");
    let namespaces = roles.map(|role| &role["metadata"]["namespace"]);
    assert_eq!(Vec::from_iter(namespaces), ["store", "bank"]);
}

#[test]
fn the_ca_can_come_from_a_config_map() {
    let objects = objects(
        SHOP,
        &format!("{ONE} --mutual-tls --ca-config-map trust/all.pem"),
    );
    let pod = objects[1].pointer(POD).unwrap();
    let sidecar = &pod["initContainers"][0];
    assert_eq!(sidecar["args"][5], "--client-ca=/ca/ca.crt");
    assert_eq!(sidecar["volumeMounts"][2]["mountPath"], "/ca");
    assert_eq!(
        pod["volumes"][2]["configMap"]["items"],
        json!([{"key": "all.pem", "path": "ca.crt"}])
    );
}

#[test]
fn only_a_sidecar_that_reads_policies_needs_a_role_for_inbound_traffic() {
    for (flags, has_role) in [
        ("", false),
        ("--mutual-tls", true),
        ("--capture", true),
        ("-- --service other", true),
        ("--mutual-tls -- --service other --from /policies", false),
    ] {
        let objects = objects(SHOP, format!("{ONE} {flags}").trim());
        assert_eq!(
            objects.iter().any(|one| one["kind"] == "Role"),
            has_role,
            "{flags}"
        );
        let text = objects[1].to_string();
        assert_eq!(
            text.matches("--service").count(),
            usize::from(!flags.is_empty()),
            "{flags}"
        );
    }
}

#[test]
fn the_apps_own_variables_are_kept() {
    for (name, is_bypassed) in [("NO_PROXY", false), ("http_proxy", true)] {
        let manifests =
            format!("{SHOP}        env:\n        - name: {name}\n          value: own\n");
        let outcome = run(&manifests, "--outbound");
        assert_eq!(outcome.stderr.contains("bypass the sidecar"), is_bypassed);
        assert!(outcome.stdout.contains("value: own"));
        assert_eq!(inject(outcome.stdout, "--remove"), manifests);
    }
}

#[test]
fn what_would_leave_the_pod_unready_is_named() {
    let role = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, \
                metadata: {name: shop-gunwale, namespace: store}}";
    let no_token = "      automountServiceAccountToken: false";
    for (more, flags, status, complaint) in [
        (
            role,
            "--outbound",
            1,
            "Role store/shop-gunwale: has the name",
        ),
        (no_token, "--outbound", 0, "cannot read Services"),
        (
            "",
            "-- --client-ca=/etc/ca.crt",
            0,
            "no volume of the sidecar has",
        ),
        ("", "--mutual-tls --issuer openshift", 2, "--ca-config-map"),
        (
            "",
            "--mutual-tls --outbound --issuer openshift",
            2,
            "cannot identify a caller",
        ),
        ("", "--ca-config-map trust", 2, "--mutual-tls"),
    ] {
        let outcome = run(format!("{SHOP}{more}"), &format!("{ONE} {flags}"));
        assert!(outcome.stderr.contains(complaint), "{}", outcome.stderr);
        assert_eq!(outcome.status, status, "{complaint}");
    }
}
