//! A host stays with the namespace that claimed it first.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::harness::*;

const RECORD: &str = "configmaps -l gunwale.dev/host-record";

fn at(path: &str, mut ingress: Value) -> Value {
    ingress["spec"]["rules"][0]["http"]["paths"][0]["path"] = path.into();
    ingress
}

/// Only the owner has a backend, so `/login` gets 503 where the rival's rule is served.
async fn login_statuses(pods: &[Pod]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for pod in pods {
        statuses.push(get(pod.http, "shop.test", "/login").await.unwrap().status);
    }
    statuses
}

async fn until_recorded(install: &Namespace, owner: &Namespace) {
    until("the record", true, async || {
        let maps = install.list(RECORD);
        let mut hosts = maps
            .iter()
            .filter_map(|map| map["data"][&owner.name].as_str());
        hosts.any(|hosts| hosts.contains("shop.test"))
    })
    .await;
}

async fn until_event(ns: &Namespace, reason: &str) {
    let events = format!("events --field-selector reason={reason}");
    until(reason, false, async || ns.list(&events).is_empty()).await;
}

#[tokio::test]
async fn editing_an_older_ingress_wins_no_host_on_any_replica_or_after_a_restart() {
    let (ns, rival, owner) = (Namespace::new(), Namespace::new(), Namespace::new());
    owner.deploy_backend(1);
    rival.apply(ns.ingress("web", "rival.test"));
    let pods = ns.install("replicaCount=2");
    let mut shop = ns.ingress("web", "shop.test");
    owner.apply(&shop);
    until_status(&pods, "shop.test", 200).await;
    until_recorded(&ns, &owner).await;

    rival.apply(at("/login", ns.ingress("web", "shop.test")));
    until_status(&pods, "rival.test", 404).await;
    assert_eq!(login_statuses(&pods).await, [200, 200]);
    until_event(&rival, "HostNotOwned").await;
    until_event(&owner, "HostContested").await;

    let pods = ns.restart().await;
    assert_eq!(login_statuses(&pods).await, [200, 200]);
    let check = |flags: &str| {
        let mut command = gunwale(&format!("check --ingress-class {} {flags}", ns.name));
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let belongs_to = |ns: &Namespace| format!("shop.test belongs to namespace {}", ns.name);
    assert!(check("").contains(&belongs_to(&owner)));
    assert!(check("--host-record default/none").contains(&belongs_to(&rival)));

    ns.kubectl(&format!("delete {RECORD}"));
    until_recorded(&ns, &owner).await;
    assert!(ns.can_i(&format!("update configmaps/{0}-hosts-31 -n {0}", ns.name)));
    assert!(!ns.can_i(&format!("update configmaps/other -n {}", ns.name)));

    shop["metadata"]["annotations"] = json!({"gunwale.dev/share-host-with": rival.name});
    owner.apply(&shop);
    until("consent", [503, 503], async || login_statuses(&pods).await).await;

    owner.kubectl("delete ingress web");
    until_recorded(&ns, &rival).await;
}

#[tokio::test]
async fn a_replica_that_may_not_read_the_record_stays_unready() {
    let ns = Namespace::new();
    ns.install("replicaCount=1,hostOwnership=shared");
    assert!(!ns.can_i(&format!("list configmaps -n {}", ns.name)));
    let patch =
        r#"[{"op":"replace","path":"/spec/template/spec/containers/0/args","value":["ingress"]}]"#;
    let old = ns.pods().remove(0).name;
    ns.kubectl(&format!(
        "patch deployment {} --type json -p {patch}",
        ns.name
    ));
    let running = format!("pods --field-selector status.phase=Running,metadata.name!={old}");
    until("the new replica", 1, async || ns.list(&running).len()).await;
    let pod = ns.pods().into_iter().find(|pod| pod.name != old).unwrap();
    until("a complaint", true, async || {
        let log = ns.kubectl(&format!("logs {}", pod.name));
        log.contains("cannot read the record of host owners")
    })
    .await;
    let status = get(pod.admin, "admin", "/readyz").await.unwrap().status;
    assert_eq!(status, 503);
}

#[tokio::test]
async fn the_webhook_follows_the_record() {
    let (ns, rival, owner) = (Namespace::new(), Namespace::new(), Namespace::new());
    rival.apply(ns.ingress("web", "rival.test"));
    ns.install("replicaCount=1");
    owner.apply(ns.ingress("web", "shop.test"));
    until_recorded(&ns, &owner).await;
    rival.apply(at("/login", ns.ingress("web", "shop.test")));

    // The webhook starts now, and so could tell the owner only by age.
    let certificate = Certificate::new_ca()(&format!("{0}-webhook.{0}.svc", ns.name));
    ns.apply_secret("webhook", &certificate);
    let ca = BASE64_STANDARD.encode(certificate.root_pem());
    ns.install(&format!(
        "replicaCount=1,webhook.validate=true,webhook.replicaCount=1,\
         webhook.secretName=webhook,webhook.caBundle={ca}"
    ));
    ns.await_rollout(&format!("{}-webhook", ns.name));
    let rejection = |tenant: &Namespace| {
        let apply = format!(
            "create ingress more -n {} --class {} --rule shop.test/more=app:80 --dry-run=server",
            tenant.name, ns.name
        );
        String::from_utf8(kubectl(&apply).output().unwrap().stderr).unwrap()
    };
    let cause = format!("belongs to namespace {}", owner.name);
    until("a rejection", true, async || {
        rejection(&rival).contains(&cause)
    })
    .await;
    assert_eq!(rejection(&owner), "");

    // The owner may withdraw its consent, although that leaves the rival out.
    let annotate = "annotate ingress web gunwale.dev/share-host-with";
    owner.kubectl(&format!("{annotate}={}", rival.name));
    until("consent", "", async || rejection(&rival)).await;
    owner.kubectl(&format!("{annotate}-"));
}
