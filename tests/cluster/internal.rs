//! A TrafficRoute's internal name, and the placeholder Service behind it.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn an_internal_name_is_served_to_pods_and_to_nobody_else() {
    // With our own namespace unwatched, the chart's narrowest rights must be enough.
    let (ns, tenant) = (Namespace::new(), Namespace::new());
    let shop = Shop::new(&tenant, &ns);
    let pods = ns.install(&format!(
        "replicaCount=1,internal.enabled=true,externalNames=true,watchNamespaces={{{}}}",
        tenant.name
    ));
    shop.open(&pods).await;
    let public = async |host: &str, path: &str| get(pods[0].http, host, path).await.unwrap();
    let internal = format!("shop.{}.svc.cluster.local", tenant.name);
    assert_eq!(shop.status()["domainInternal"], internal);
    for name in [&internal, &format!("shop.{}", tenant.name)] {
        until(&format!("{name} from a pod"), json!(name), async || {
            public(SHOP, &format!("/via/{name}")).await.seen["headers"]["host"].take()
        })
        .await;
        assert_eq!(public(name, "/").await.status, 404);
    }

    // An Ingress keeps the client's Host, which is what the internal listener routes by.
    let to = |service: &str| json!({"service": {"name": service, "port": {"number": 80}}});
    let mut ingress = ns.ingress("leak", "loaded.test");
    ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"] = to("shop-1");
    let everything = json!({"paths": [{"path": "/", "pathType": "Prefix", "backend": to("shop")}]});
    let rules = ingress["spec"]["rules"].as_array_mut().unwrap();
    rules.extend([
        json!({"http": everything}),
        json!({"host": internal, "http": everything}),
    ]);
    tenant.apply(ingress);
    until_status(&pods, "loaded.test", 200).await;
    for name in [&internal, &format!("shop.{}", tenant.name)] {
        let response = public(name, "/").await;
        assert!(
            [404, 503].contains(&response.status),
            "{name}: {response:?}"
        );
    }

    assert!(!ns.can_i(&format!("create services -n {}", ns.name)));
    let log = ns.kubectl(&format!("logs {}", pods[0].name));
    assert!(!log.contains("forbidden"), "{log}");
}

#[tokio::test]
async fn a_placeholder_is_kept_in_order_and_displaces_no_service() {
    let ns = Namespace::new();
    let shop = Shop::new(&ns, &ns);
    ns.kubectl("create service clusterip shop --tcp=80");
    let theirs = ns.get("service shop");
    let pods = ns.install("replicaCount=1,internal.enabled=true");
    shop.open(&pods).await;
    let messages = "get events --field-selector involvedObject.kind=TrafficRoute \
                    -o jsonpath={.items[*].message}";
    until("a report", true, async || {
        ns.kubectl(messages).contains("Service")
    })
    .await;
    assert_eq!(ns.get("service shop"), theirs);
    assert!(shop.status()["domainInternal"].is_null());

    let target =
        || ns.kubectl("get service shop --ignore-not-found -o jsonpath={.spec.externalName}");
    let listener = format!("{0}-internal.{0}.svc.cluster.local", ns.name);
    ns.kubectl("delete service shop");
    until("the placeholder", &*listener, async || target()).await;
    ns.kubectl(r#"patch service shop -p {"spec":{"externalName":"elsewhere.test"}}"#);
    until("its repair", &*listener, async || target()).await;

    let before = writes("services", "");
    ns.kubectl("annotate trafficroute shop touched=yes");
    shop.until_leader_is_idle().await;
    assert_eq!(writes("services", ""), before);

    let owner = &ns.get("service shop")["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], ns.get("trafficroute shop")["metadata"]["uid"]);
}
