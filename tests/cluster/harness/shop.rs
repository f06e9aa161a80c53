//! A configuration named `shop`, and the TrafficRoute of that name.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Client, Namespace, Pod, until};

/// The route's domain.
pub(crate) const SHOP: &str = "shop.test";
const SAMPLE: u64 = 200;

pub(crate) struct Shop<'a> {
    ns: &'a Namespace,
    class: &'a str,
}

/// Percentages by revision, without those that get nothing.
pub(crate) type Split = BTreeMap<String, u64>;

pub(crate) fn split<const N: usize>(shares: [(&str, u64); N]) -> Split {
    shares.map(|(name, share)| (name.to_owned(), share)).into()
}

impl<'a> Shop<'a> {
    /// Deploys the first revision in `ns`, for the proxy that is or will be in `install`.
    pub(crate) fn new(ns: &'a Namespace, install: &'a Namespace) -> Self {
        let class = &install.name;
        let shop = Self { ns, class };
        shop.deploy(1);
        shop
    }

    /// The revision `shop-GENERATION`. Does not wait for it.
    pub(crate) fn deploy(&self, generation: u32) {
        let manifests = include_str!("revision.yaml");
        self.ns
            .apply(manifests.replace("GENERATION", &generation.to_string()));
    }

    /// A TrafficRoute at `NAME.test` that sends everything to the latest revision, not yet applied.
    pub(crate) fn route(&self, name: &str) -> Value {
        json!({
            "apiVersion": "gunwale.dev/v1alpha1", "kind": "TrafficRoute",
            "metadata": {"name": name},
            "spec": {
                "className": self.class, "domain": format!("{name}.test"),
                "traffic": [{"configurationName": "shop", "percent": 100}],
            },
        })
    }

    /// Applies the route, and waits until all of `pods` send it to the first revision.
    pub(crate) async fn open(&self, pods: &[Pod]) {
        self.ns.apply(self.route("shop"));
        self.until_split(pods, split([("shop-1", 100)])).await;
    }

    /// Merges `spec` into the route's, waits until the edit has been judged, and gives the status.
    pub(crate) async fn edit(&self, spec: Value) -> Value {
        let patch = json!({"spec": spec});
        let generation = self.ns.kubectl(&format!(
            "patch trafficroute shop --type=merge -p {patch} -o jsonpath={{.metadata.generation}}"
        ));
        until("the observed generation", generation, async || {
            self.status()["observedGeneration"].to_string()
        })
        .await;
        self.status()
    }

    pub(crate) fn status(&self) -> Value {
        self.ns.get("trafficroute shop")["status"].take()
    }

    /// Its `Ready` condition, such as `False RevisionMissing`, and that condition's message.
    pub(crate) fn readiness(&self) -> (String, String) {
        let status = self.status();
        let mut conditions = status["conditions"].as_array().unwrap().iter();
        let ready = conditions.find(|one| one["type"] == "Ready").unwrap();
        let text = |field: &str| ready[field].as_str().unwrap_or_default().to_owned();
        (
            format!("{} {}", text("status"), text("reason")),
            text("message"),
        )
    }

    /// What the status says.
    pub(crate) fn split(&self) -> Split {
        let mut split = Split::new();
        for entry in self.status()["traffic"].as_array().into_iter().flatten() {
            let revision = entry["revisionName"].as_str().unwrap().to_owned();
            *split.entry(revision).or_default() += entry["percent"].as_u64().unwrap();
        }
        split.retain(|_, percent| *percent > 0);
        split
    }

    /// Waits until the status gives `expected`, and each of `pods` serves it.
    pub(crate) async fn until_split(&self, pods: &[Pod], expected: Split) {
        until("the status", expected.clone(), async || self.split()).await;
        for pod in pods {
            let what = format!("the split on {}", pod.name);
            until(&what, expected.clone(), async || pod.split().await).await;
        }
    }

    /// Returns once the leader has done whatever it had to do, by giving it one more status to write.
    pub(crate) async fn until_leader_is_idle(&self) {
        let mut route = self.route("later");
        route["spec"]["traffic"] = json!([{"revisionName": "shop-1", "percent": 100}]);
        self.ns.apply(route);
        self.ns
            .kubectl("wait trafficroute later --for=condition=Ready --timeout=90s");
    }
}

impl Pod {
    /// Who answers a run of requests, to the nearest five points. Nothing else may be sending.
    /// A response that is not from a revision counts under its status.
    pub(crate) async fn split(&self) -> Split {
        let mut client = Client::connect(self.http).await.unwrap();
        let mut split = Split::new();
        for _ in 0..SAMPLE {
            let response = client.get(SHOP, "/").await.unwrap();
            let revision = response.seen["pod"].as_str().map(str::to_owned);
            *split
                .entry(revision.unwrap_or(response.status.to_string()))
                .or_default() += 1;
        }
        for count in split.values_mut() {
            *count = (*count * 20 + SAMPLE / 2) / SAMPLE * 5;
        }
        split
    }
}
