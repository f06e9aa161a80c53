//! Splits, rollouts and internal names, from files.

use std::collections::BTreeMap;

use http::Response;
use serde_json::{Value, json};

use crate::harness::*;

fn traffic_route(mut spec: Value) -> String {
    spec["domain"] = "app.test".into();
    let route = json!({
        "apiVersion": "gunwale.dev/v1alpha1", "kind": "TrafficRoute",
        "metadata": {"name": "app"}, "spec": spec,
    });
    format!("---\n{route}\n")
}

#[tokio::test]
async fn each_request_on_one_connection_is_split_by_weight() {
    let backends = [
        Backend::with_text("v1").await,
        Backend::with_text("v2").await.h2c(),
        Backend::with_text("v3").await,
    ];
    let identity = Identity::new("app.test");
    let mut manifests = traffic_route(json!({"tls": {"secretName": "app"}, "traffic": [
        {"revisionName": "v1", "percent": 87},
        {"revisionName": "v2", "percent": 13},
        {"name": "next", "configurationName": "app"},
    ]}));
    for (name, backend) in ["v1", "v2", "v3"].into_iter().zip(&backends) {
        manifests += &revision(name, backend);
    }
    let proxy = Proxy::start(manifests + &secret("app", &identity)).await;
    assert!(
        identity.is_presented_on(&connect_tls(proxy.https, "app.test", &tls_client(&["h2"])).await)
    );

    for mut client in proxy.every_client().await {
        let mut counts = BTreeMap::<_, u32>::new();
        for _ in 0..300 {
            *counts.entry(client.get("/").await.text()).or_default() += 1;
        }
        assert_eq!(counts, [("v1".into(), 261), ("v2".into(), 39)].into());
    }
    assert_eq!(proxy.get_from("next.app.test", "/").await.text(), "v3");
    assert_eq!(
        proxy.logged("backend", "default/v3:80").await["kind"],
        "TrafficRoute"
    );
    let selector = r#"gunwale_requests_total kind="TrafficRoute" backend="default/v2:80""#;
    assert_eq!(proxy.metric(selector).await, 4.0 * 39.0);
    assert_eq!(proxy.status().await["summary"], "87% v1, 13% v2");
    assert_eq!(
        proxy.admin_get("/api/status").await.status,
        403,
        "the Host is not ours"
    );
}

#[tokio::test]
async fn a_rollout_moves_by_itself_and_fails_no_request() {
    let (old, new) = (
        Backend::with_text("v1").await,
        Backend::with_text("v2").await,
    );
    let traffic = json!([{"configurationName": "app", "percent": 100}]);
    let first = traffic_route(json!({"rollout": {"duration": "500ms"}, "traffic": traffic}))
        + &revision("v1", &old);
    let proxy = Proxy::start(&first).await;
    proxy.apply(first + &revision("v2", &new)).await;
    let mut client = Client::h2c(proxy.http).await;
    eventually("the end of the rollout", async || {
        assert_eq!(client.get("/").await.status, 200);
        proxy.status().await["summary"] == "100% v2"
    })
    .await;
    assert_eq!(client.get("/").await.text(), "v2");
}

#[tokio::test]
async fn each_kind_of_failure_aborts_a_revision() {
    let old = Backend::with_text("v1").await;
    let answering = |status: u16, grpc: &'static str| {
        Backend::new(move |_| async move {
            Response::builder()
                .status(status)
                .header("grpc-status", grpc)
                .body(body(""))
                .unwrap()
        })
    };
    let ending = |is_cut: bool| {
        Backend::new(move |_| async move {
            let (feeder, content) = streaming();
            tokio::spawn(async move {
                feeder.data("begun").await;
                match is_cut {
                    true => feeder.fail().await,
                    false => feeder.trailer("grpc-status", "14").await,
                }
            });
            Response::new(content)
        })
    };
    let failing = [
        answering(500, "0").await,
        answering(200, "13").await.h2c(),
        ending(false).await.h2c(),
        ending(true).await.h2c(),
        Backend::new(|_| std::future::pending()).await,
    ];
    let aborts = failing.iter().enumerate().map(async |(case, new)| {
        let route = traffic_route(json!({
            "rollout": {"abortAboveErrorPercent": 50},
            "traffic": [{"configurationName": "app", "percent": 100}],
        }));
        let first = route + &revision("v1", &old);
        let flags: &[_] = if case == 4 {
            &["--reply-timeout=20ms", "--stream-idle-timeout=20ms"]
        } else {
            &[]
        };
        let proxy = Proxy::start_with(&first, flags).await;
        proxy.apply(first + &revision("v2", new)).await;
        eventually(&format!("abort {case}"), async || {
            let call = http::Request::post("/").header("content-type", "application/grpc");
            if let Ok(response) = Client::h2c(proxy.http)
                .await
                .send(call.body(body([0; 5].as_slice())).unwrap())
                .await
            {
                let _ = FullResponse::read(response).await;
            }
            proxy.status().await["aborted"][0]["revisionName"] == "v2"
        })
        .await;
        proxy.wait_for_log("was aborted").await;
        assert_eq!(proxy.status().await["summary"], "100% v1");
        proxy.get("/after").await;
        assert_eq!(
            proxy.logged("path", "/after").await["backend"],
            "default/v1:80"
        );
    });
    futures_util::future::join_all(aborts).await;
}

#[tokio::test]
async fn internal_names_are_served_on_the_internal_listener_alone() {
    let app = Backend::with_text("v1").await;
    let route = traffic_route(json!({"traffic": [{"revisionName": "v1", "percent": 100}]}));
    let flags = ["--internal=127.0.0.1:0", "--cluster-domain=east.local"];
    let proxy = Proxy::start_with(route + &revision("v1", &app), &flags).await;
    let mut internal = proxy.internal().await;
    for name in [
        "app.default.svc.east.local",
        "app.default.svc",
        "app.default:80",
    ] {
        assert_eq!(internal.get(&format!("http://{name}/")).await.text(), "v1");
        assert_eq!(proxy.get_from(name, "/").await.status, 404);
    }
    assert_eq!(internal.get("/").await.status, 404);
    assert_eq!(
        proxy.status().await["domainInternal"],
        "app.default.svc.east.local"
    );
}
