//! The TrafficRoute CRD: who installs it, and what the API server makes of it.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

const CRD: &str = "crd trafficroutes.gunwale.dev";

#[tokio::test]
async fn the_crd_may_come_late_is_shared_and_outlives_its_release() {
    let (ns, owner) = (Namespace::new(), Namespace::new());
    let shop = Shop::new(&ns, &ns);
    let crd = || ns.kubectl(&format!("get {CRD} -o name --ignore-not-found"));
    ns.kubectl(&format!("delete {CRD} --ignore-not-found"));
    // Installing waits for readiness.
    let pods = ns.install("replicaCount=1,trafficRoutes.installCRD=false");
    assert_eq!(crd(), "");

    owner.install("replicaCount=1");
    await_crd(CRD.trim_start_matches("crd "));
    shop.open(&pods).await;

    let is_managed_by = |ns: &Namespace| {
        let manifests = run(helm(&format!("get manifest {0} -n {0}", ns.name)));
        manifests.contains("kind: CustomResourceDefinition")
    };
    ns.install("replicaCount=1");
    owner.install("replicaCount=1");
    assert!(is_managed_by(&owner) && !is_managed_by(&ns));

    drop(owner);
    assert!(ns.get(CRD)["metadata"]["deletionTimestamp"].is_null());
    // As if it had been applied by hand.
    ns.kubectl(&format!(
        "annotate {CRD} meta.helm.sh/release-name- meta.helm.sh/release-namespace-"
    ));
    ns.install("replicaCount=1");
    assert!(!is_managed_by(&ns));
    assert_eq!(shop.split(), split([("shop-1", 100)]));
}

#[tokio::test]
async fn an_upgrade_updates_the_crd_and_an_uninstall_keeps_its_objects() {
    let ns = Namespace::new();
    let name = &ns.name;
    ns.kubectl(&format!("delete {CRD} --ignore-not-found"));
    let older = tempfile::tempdir().unwrap();
    let mut copy = Command::new("cp");
    copy.args(["-RT", CHART]).arg(older.path());
    run(copy);
    let file = older.path().join("files/trafficroutes.yaml");
    let text = std::fs::read_to_string(&file).unwrap();
    std::fs::write(file, text.replace("paused:", "frozen:")).unwrap();
    let mut install = helm(&format!("install {name} -n {name} --set replicaCount=0"));
    install.arg(older.path());
    run(install);
    let has_field = || ns.get(CRD)["spec"].to_string().contains(r#""paused""#);
    assert!(!has_field());

    run(ns.upgrade("replicaCount=0"));
    assert!(has_field());

    await_crd(CRD.trim_start_matches("crd "));
    ns.apply(Shop::new(&ns, &ns).route("shop"));
    run(helm(&format!("uninstall {name} -n {name} --wait")));
    assert!(ns.get(CRD)["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(ns.list("trafficroutes").len(), 1);
}

#[tokio::test]
async fn the_api_server_refuses_invalid_specs_and_prints_the_columns() {
    let ns = Namespace::new();
    let shop = Shop::new(&ns, &ns);
    let pods = ns.install("replicaCount=1,trafficRoutes.domain=apps.test");
    shop.open(&pods).await;

    let target =
        |name: &str, percent: i32| json!({"name": name, "revisionName": "r", "percent": percent});
    let both = json!({"revisionName": "r", "configurationName": "c", "percent": 100});
    for (spec, complaint) in [
        (json!({"traffic": []}), "at least 1"),
        (json!({"traffic": [target("a", 99)]}), "sum to 100"),
        (json!({"traffic": [{"revisionName": "r"}]}), "sum to 100"),
        (
            json!({"traffic": [target("a", 100), target("b", 1), target("c", -1)]}),
            "[2].percent",
        ),
        (
            json!({"traffic": [target("a", 50), target("a", 50)]}),
            "unique",
        ),
        (json!({"traffic": [target("a.b", 100)]}), "[0].name"),
        (json!({"traffic": [both]}), "exactly one"),
        (json!({"traffic": [{"percent": 100}]}), "exactly one"),
        (json!({"domain": "https://shop.test"}), "spec.domain"),
        (json!({"port": 65536}), "spec.port"),
        (json!({"tls": {}}), "secretName"),
        (json!({"rollout": {"duration": "10"}}), "duration"),
        (
            json!({"rollout": {"abortAboveErrorPercent": 101}}),
            "abortAboveErrorPercent",
        ),
    ] {
        let mut patch = kubectl(&format!(
            "-n {} patch trafficroute shop --type=merge -p",
            ns.name
        ));
        let output = patch
            .arg(json!({"spec": spec}).to_string())
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{spec}");
        assert!(errors.contains(complaint), "{spec}: {errors}");
    }

    shop.edit(json!({"domain": null})).await;
    let domain = format!("shop.{}.apps.test", ns.name);
    until_status(&pods, &domain, 200).await;
    let table = ns.kubectl("get trafficroutes");
    let (header, row) = table.split_once('\n').unwrap();
    let columns: Vec<_> = header.split_whitespace().collect();
    assert_eq!(
        columns,
        ["NAME", "DOMAIN", "TRAFFIC", "READY", "REASON", "AGE"]
    );
    for cell in [&domain, "shop-1", "100%", "True"] {
        assert!(row.contains(cell), "{table}");
    }
}
