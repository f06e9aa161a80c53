//! Tests a TrafficRoute over time. After every step, a new replica must agree with the old one.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Harness, object};
use crate::api::desired::Outcome;
use crate::api::{Kind, Object, ObjectKey};
use crate::model::{Action, HostPattern, TableName};
use crate::translate::Mode;

/// A leader, and a cluster that stores what it writes.
struct Shop {
    harness: Harness,
    objects: BTreeMap<ObjectKey, Object>,
    route: Value,
}

impl Shop {
    fn new(rollout: Value) -> Self {
        let spec = json!({"domain": "shop.test", "rollout": rollout, "traffic": [
            {"configurationName": "shop", "percent": 100},
        ]});
        let mut shop = Self {
            harness: Harness::new(Mode::Files),
            objects: BTreeMap::new(),
            route: json!({"metadata": {"name": "shop", "generation": 1}, "spec": spec}),
        };
        shop.put([]);
        shop.deploy(1, true);
        shop
    }

    fn deploy(&mut self, generation: u32, is_ready: bool) {
        let name = format!("v{generation}");
        let labels = json!({
            "gunwale.dev/configuration": "shop", "gunwale.dev/generation": generation,
            "kubernetes.io/service-name": name,
        });
        let metadata = json!({"name": name, "labels": labels});
        let endpoints = json!([{"addresses": ["10.0.0.1"], "conditions": {"ready": is_ready}}]);
        let ports = json!([{"port": 80}]);
        self.put([
            object(
                Kind::Service,
                json!({"metadata": metadata, "spec": {"ports": ports}}),
            ),
            object(
                Kind::EndpointSlice,
                json!({"metadata": metadata, "ports": ports, "endpoints": endpoints}),
            ),
        ]);
    }

    fn delete(&mut self, name: &str) {
        let key = ObjectKey::new(Kind::Service, "default", name);
        self.objects.remove(&key);
        self.harness.edit(vec![(key, None)]);
        self.put([]);
    }

    fn edit(&mut self, field: &str, value: Value) {
        self.route["spec"][field] = value;
        let generation = &mut self.route["metadata"]["generation"];
        *generation = (generation.as_u64().unwrap() + 1).into();
        self.put([]);
    }

    fn wait(&mut self, seconds: i64) {
        self.harness.now += SignedDuration::from_secs(seconds);
        // Only the translator's own timer may advance the rollout.
        self.harness.edit(Vec::new());
        self.route["status"] = outcome(&self.harness).status_value();
        self.put([]);
    }

    fn abort(&mut self, revision: &str) {
        abort(&mut self.harness, revision);
        self.put([]);
    }

    fn put<const N: usize>(&mut self, objects: [Object; N]) {
        self.objects
            .extend(objects.clone().map(|object| (object.key().clone(), object)));
        self.harness
            .apply(objects.into_iter().chain([self.stored_route()]));
        self.route["status"] = outcome(&self.harness).status_value();
        self.harness.apply([self.stored_route()]);
        for harness in [&self.harness, &self.replica()] {
            assert!(
                outcome(harness).is_stored,
                "{}\n{}",
                outcome(harness).status,
                self.route["status"]
            );
            assert_eq!(harness.model, self.harness.model);
            assert_eq!(served(harness, "shop.test"), self.split_in_status());
        }
    }

    fn stored_route(&self) -> Object {
        object(Kind::TrafficRoute, self.route.clone())
    }

    fn replica(&self) -> Harness {
        let mut harness = Harness::new(Mode::Files);
        harness.now = self.harness.now;
        harness.apply(self.objects.values().cloned().chain([self.stored_route()]));
        harness
    }

    fn split_in_status(&self) -> String {
        let mut totals = BTreeMap::<_, u64>::new();
        for entry in self.route["status"]["traffic"]
            .as_array()
            .into_iter()
            .flatten()
        {
            *totals
                .entry(entry["revisionName"].as_str().unwrap())
                .or_default() += entry["percent"].as_u64().unwrap();
        }
        let parts = totals
            .iter()
            .filter(|(_, total)| **total > 0)
            .map(|(name, total)| format!("{name}={total}"));
        parts.collect::<Vec<_>>().join(" ")
    }

    fn ready(&self) -> &Value {
        &self.route["status"]["conditions"][1]
    }

    #[track_caller]
    fn expect(&self, split: &str, condition: &str) {
        let text = |field: &str| self.ready()[field].as_str().unwrap();
        assert_eq!(
            (
                &*self.split_in_status(),
                &*format!("{} {}", text("status"), text("reason"))
            ),
            (split, condition)
        );
    }
}

fn outcome(harness: &Harness) -> &Outcome {
    let key = ObjectKey::new(Kind::TrafficRoute, "default", "shop");
    harness.reports[&key].outcome.as_ref().unwrap()
}

fn abort(harness: &mut Harness, revision: &str) {
    let canary = harness
        .translator
        .canary_revisions()
        .find(|canary| *canary.port.name == *revision);
    let canary = canary.expect("a trial").clone();
    harness
        .translator
        .abort(&canary, "it failed".into(), harness.now);
    harness.edit(Vec::new());
}

fn served(harness: &Harness, host: &str) -> String {
    let name = |action: &Action| match action {
        Action::Forward(to) => to.service.name.clone(),
        _ => panic!("{action:?}"),
    };
    match &harness.model.hosts[&(TableName::public(), HostPattern::Exact(host.into()))].rules[0]
        .action
    {
        Action::Refuse => String::new(),
        Action::Split(shares) => {
            let parts = shares
                .iter()
                .map(|share| format!("{}={}", name(&share.action), share.weight));
            parts.collect::<Vec<_>>().join(" ")
        }
        only => format!("{}=100", name(only)),
    }
}

#[test]
fn traffic_moves_to_the_latest_ready_revision_and_stays_if_it_becomes_unready() {
    let mut shop = Shop::new(Value::Null);
    shop.deploy(10, false);
    shop.expect("v1=100", "True Assigned");
    shop.deploy(10, true);
    shop.expect("v10=100", "True Assigned");
    shop.deploy(10, false);
    shop.deploy(9, true);
    shop.deploy(9, false);
    shop.expect("v10=100", "True Assigned");
    shop.delete("v10");
    shop.expect("v9=100", "True Assigned");
    shop.delete("v9");
    shop.delete("v1");
    shop.expect("", "False ConfigurationMissing");
}

#[test]
fn paused_time_does_not_count_towards_a_rollouts_duration() {
    let mut shop = Shop::new(json!({"duration": "190s"}));
    let since = shop.ready()["lastTransitionTime"].clone();
    shop.deploy(2, true);
    shop.expect("v1=95 v2=5", "True RollingOut");
    shop.wait(95);
    shop.expect("v1=50 v2=50", "True RollingOut");
    shop.edit("rollout", json!({"duration": "190s", "paused": true}));
    shop.deploy(3, true);
    shop.wait(1000);
    shop.expect("v1=50 v2=50", "True RolloutPaused");
    shop.delete("v3");
    shop.edit("rollout", json!({"duration": "3m10s"}));
    shop.wait(99);
    shop.expect("v1=5 v2=95", "True RollingOut");
    shop.wait(1);
    shop.expect("v2=100", "True Assigned");
    assert_eq!(shop.ready()["lastTransitionTime"], since);
    assert_eq!(shop.harness.translator.next_wake(), None);
}

#[test]
fn overlapping_rollouts_split_traffic_and_an_abort_restores_the_split() {
    let mut shop = Shop::new(json!({"duration": "190s", "abortAboveErrorPercent": 0.5}));
    shop.deploy(2, true);
    shop.wait(70);
    shop.deploy(3, true);
    shop.wait(90);
    shop.expect("v1=30 v2=20 v3=50", "True RollingOut");
    shop.abort("v3");
    shop.expect("v1=60 v2=40", "False RevisionAborted");
    shop.wait(10);
    shop.expect("v1=55 v2=45", "False RevisionAborted");
    for generation in 4..=6 {
        shop.deploy(generation, true);
    }
    shop.expect("v1=49 v4=42 v5=4 v6=5", "True RollingOut");
    shop.wait(190);
    shop.expect("v6=100", "True Assigned");
}

#[test]
fn a_revision_aborted_during_probation_stays_aborted_until_a_retry() {
    let mut shop = Shop::new(json!({"abortAboveErrorPercent": 5}));
    shop.deploy(2, true);
    shop.wait(299);
    shop.expect("v2=100", "True Assigned");
    shop.abort("v2");
    shop.wait(9999);
    shop.deploy(2, false);
    shop.deploy(2, true);
    shop.expect("v1=100", "False RevisionAborted");
    for attempt in ["1", "2"] {
        shop.route["metadata"]["annotations"] = json!({"gunwale.dev/retry-rollout": attempt});
        shop.put([]);
        shop.expect("v2=100", "True Assigned");
        shop.abort("v2");
        shop.route["metadata"]["annotations"] = json!({});
        shop.put([]);
        shop.expect("v1=100", "False RevisionAborted");
    }
    shop.deploy(3, true);
    shop.wait(300);
    shop.expect("v3=100", "True Assigned");
    assert_eq!(shop.harness.translator.canary_revisions().count(), 0);
}

#[test]
fn a_followers_abort_survives_a_status_write_by_the_leader() {
    let mut shop = Shop::new(json!({"duration": "190s", "abortAboveErrorPercent": 5}));
    shop.deploy(2, true);
    let mut follower = shop.replica();
    abort(&mut follower, "v2");
    shop.wait(10);
    follower.now = shop.harness.now;
    follower.apply([shop.stored_route()]);
    assert_eq!(served(&follower, "shop.test"), "v1=100");
    assert!(outcome(&follower).is_urgent);

    shop.route["status"] = outcome(&follower).status_value();
    shop.put([]);
    shop.expect("v1=100", "False RevisionAborted");
    follower.apply([shop.stored_route()]);
    assert!(!outcome(&follower).is_urgent);
}

#[test]
fn the_last_good_spec_is_served_until_the_new_targets_are_ready() {
    let mut shop = Shop::new(Value::Null);
    let with_next = |percent| {
        json!([
            {"revisionName": "v1", "percent": 90},
            {"name": "next", "revisionName": "v2", "percent": percent},
        ])
    };
    shop.edit("traffic", with_next(11));
    shop.expect("v1=100", "False InvalidField");
    shop.edit("traffic", with_next(10));
    shop.expect("v1=100", "False RevisionMissing");
    assert_eq!(shop.route["status"]["observedGeneration"], 3);
    assert_eq!(shop.harness.translator.stale_splits(), 1);
    shop.deploy(2, false);
    shop.wait(599);
    shop.expect("v1=100", "Unknown WaitingForRevision");
    shop.wait(1);
    shop.expect("v1=100", "False RevisionNotReady");
    assert!(shop.ready()["message"].as_str().unwrap().contains("v2"));
    shop.deploy(2, true);
    shop.deploy(2, false);
    shop.expect("v1=90 v2=10", "True Assigned");
    assert_eq!(served(&shop.harness, "next.shop.test"), "v2=100");
    assert_eq!(shop.harness.translator.stale_splits(), 0);

    shop.edit("port", json!("absent"));
    shop.expect("v1=90 v2=10", "False PortNotFound");
    shop.edit("port", json!(80));
    shop.delete("v2");
    shop.expect("v1=100", "False RevisionMissing");
    assert_eq!(served(&shop.harness, "next.shop.test"), "");
}

#[test]
fn a_refused_edit_can_only_pause_the_rollout() {
    let mut shop = Shop::new(json!({"duration": "190s"}));
    shop.deploy(2, true);
    shop.edit("traffic", json!([{"configurationName": "shop", "percent": 50}, {"revisionName": "typo", "percent": 50}]));
    shop.edit("rollout", Value::Null);
    shop.wait(10);
    shop.expect("v1=90 v2=10", "False RevisionMissing");
    shop.edit("rollout", json!({"paused": true}));
    shop.wait(100);
    shop.expect("v1=90 v2=10", "False RevisionMissing");
}

#[test]
fn a_route_keeps_its_domain_while_the_new_domain_is_taken() {
    let mut shop = Shop::new(Value::Null);
    let spec =
        |domain| json!({"domain": domain, "traffic": [{"revisionName": "v1", "percent": 100}]});
    let metadata = json!({"name": "z", "creationTimestamp": "2020-01-01T00:00:00Z"});
    let older = |domain| {
        object(
            Kind::TrafficRoute,
            json!({"metadata": metadata, "spec": spec(domain)}),
        )
    };
    shop.put([older("taken.test")]);
    shop.edit("domain", json!("taken.test"));
    shop.expect("v1=100", "False DomainConflict");
    shop.harness.apply([older("elsewhere.test")]);
    assert_eq!(
        outcome(&shop.harness).status_value()["domain"],
        "taken.test"
    );
}

#[test]
fn a_revision_without_the_port_gets_no_traffic_and_a_pinned_revision_stays_proven() {
    let mut shop = Shop::new(Value::Null);
    shop.edit("port", json!(80));
    let metadata = json!({"name": "v3", "labels": {"gunwale.dev/configuration": "shop", "gunwale.dev/generation": 3, "kubernetes.io/service-name": "v3"}});
    shop.put([
        object(
            Kind::Service,
            json!({"metadata": metadata, "spec": {"ports": [{"port": 81}]}}),
        ),
        object(
            Kind::EndpointSlice,
            json!({"metadata": metadata, "endpoints": [{"addresses": ["10.0.0.1"]}]}),
        ),
    ]);
    shop.expect("v1=100", "True Assigned");
    assert_eq!(reasons(&shop.harness), ["PortNotFound"]);

    shop.deploy(2, true);
    shop.edit("traffic", json!([{"revisionName": "v2", "percent": 100}]));
    shop.deploy(2, false);
    shop.edit(
        "traffic",
        json!([{"configurationName": "shop", "percent": 100}]),
    );
    shop.expect("v2=100", "True Assigned");
}

#[test]
fn every_abort_is_reported_and_probation_ends_with_the_next_revision() {
    let mut shop = Shop::new(json!({"duration": "190s", "abortAboveErrorPercent": 5}));
    shop.deploy(2, true);
    shop.wait(190);
    shop.deploy(3, true);
    shop.deploy(4, true);
    assert_eq!(shop.harness.translator.canary_revisions().count(), 2);
    shop.abort("v3");
    shop.expect("v2=95 v4=5", "True RollingOut");
    assert_eq!(reasons(&shop.harness), ["RevisionAborted"]);
}

fn reasons(harness: &Harness) -> Vec<&str> {
    let findings = harness.reports.values().flat_map(|report| &report.findings);
    findings.map(|finding| finding.reason).collect()
}

#[test]
fn random_edits_keep_the_split_at_100_percent_on_every_replica() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut shop = Shop::new(json!({"duration": "190s", "abortAboveErrorPercent": 5}));
        for _ in 0..40 {
            let (generation, percent) = (rng.u32(2..9), rng.u8(..=100));
            let canary = shop
                .harness
                .translator
                .canary_revisions()
                .next()
                .map(|canary| canary.port.name.clone());
            match (rng.u8(..9), canary) {
                (0, _) => shop.delete(&format!("v{generation}")),
                (1, Some(revision)) => shop.abort(&revision),
                (2, _) => shop.edit("traffic", json!([
                    {"configurationName": "shop", "percent": percent.max(1)},
                    {"name": "x", "revisionName": format!("v{generation}"), "percent": 100 - percent.max(1)},
                ])),
                (3, _) => shop.edit("rollout", json!({"duration": "190s", "abortAboveErrorPercent": 5, "paused": rng.bool()})),
                (4 | 5, _) => shop.wait(rng.i64(1..90)),
                _ => shop.deploy(generation, rng.u8(..4) > 0),
            }
            let traffic = shop.route["status"]["traffic"].as_array().unwrap();
            let sum: u64 = traffic
                .iter()
                .map(|entry| entry["percent"].as_u64().unwrap())
                .sum();
            assert_eq!(sum, 100, "seed {seed}: {}", shop.route);
        }
    }
}
