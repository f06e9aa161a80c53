//! Generates the CRD. To write it anew: `UPDATE_GOLDEN=1 cargo test --lib crd`.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::spec::MAX_TARGETS;
use super::{Spec, Status};
use crate::api::crd::{LABEL, assert_is_current, column, extend, rule, schema_of};

pub(super) fn int_or_string(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true})
}

/// What `Spec::decode` demands, so that the API server refuses it first.
fn validated_spec() -> Value {
    let name = json!({"minLength": 1, "maxLength": 253});
    let target = "/traffic/items/properties";
    let mut spec = schema_of::<Spec>();
    for (place, more) in [
        ("/className".to_owned(), name.clone()),
        (
            "/domain".to_owned(),
            json!({"maxLength": 253, "pattern": format!(r"^{LABEL}(\.{LABEL})*$")}),
        ),
        (
            "/port".to_owned(),
            json!({"x-kubernetes-validations": [rule(
                "type(self) == string || (self >= 1 && self <= 65535)",
                "must be a port's name, or a number from 1 to 65535",
            )]}),
        ),
        ("/tls/properties/secretName".to_owned(), name.clone()),
        (
            "/rollout/properties/duration".to_owned(),
            json!({"maxLength": 32, "pattern": "^(0|[0-9]+ms|([0-9]+h)?([0-9]+m)?([0-9]+s)?)$"}),
        ),
        (
            "/rollout/properties/abortAboveErrorPercent".to_owned(),
            json!({"minimum": 0, "maximum": 100}),
        ),
        (
            "/rollout/properties/abortAboveLatency".to_owned(),
            json!({"maxLength": 32, "pattern": "^[1-9][0-9]*(ms|s|m)$"}),
        ),
        (
            "/rollout/properties/latencyPercentile".to_owned(),
            json!({"minimum": 1, "maximum": 100}),
        ),
        (
            "/rollout".to_owned(),
            json!({"x-kubernetes-validations": [rule(
                "!has(self.latencyPercentile) || has(self.abortAboveLatency)",
                "latencyPercentile needs abortAboveLatency",
            )]}),
        ),
        (
            "/traffic".to_owned(),
            json!({
                "minItems": 1, "maxItems": MAX_TARGETS,
                "x-kubernetes-validations": [
                    rule("self.map(t, t.percent).sum() == 100", "the percentages must sum to 100"),
                    rule(
                        "self.all(t, !has(t.name) || self.exists_one(u, has(u.name) && u.name == t.name))",
                        "names must be unique",
                    ),
                ],
            }),
        ),
        (
            "/traffic/items".to_owned(),
            json!({"x-kubernetes-validations": [rule(
                "has(self.revisionName) != has(self.configurationName)",
                "needs exactly one of revisionName and configurationName",
            )]}),
        ),
        (
            format!("{target}/name"),
            json!({"maxLength": 63, "pattern": format!("^{LABEL}$")}),
        ),
        (format!("{target}/revisionName"), name.clone()),
        (format!("{target}/configurationName"), name),
        (format!("{target}/percent"), json!({"maximum": 100})),
    ] {
        extend(spec["properties"].pointer_mut(&place).unwrap(), more);
    }
    spec["x-kubernetes-validations"] = json!([rule(
        "!has(self.public) || self.public || !(has(self.domain) || has(self.tls))",
        "a route with public: false can have neither domain nor tls",
    )]);
    spec
}

fn crd() -> Value {
    let mut internal = column("Internal", "string", ".status.domainInternal");
    internal["priority"] = 1.into();
    let mut status = schema_of::<Status>();
    // So that a new object reads as Unknown, not as absent, before any controller has seen it.
    let unknown = ["AllTrafficAssigned", "Ready"].map(|kind| {
        json!({
            "type": kind, "status": "Unknown", "reason": "Pending",
            "message": "waiting for a controller", "lastTransitionTime": "1970-01-01T00:00:00Z",
        })
    });
    status["default"] = json!({"conditions": unknown});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "trafficroutes.gunwale.dev"},
        "spec": {
            "group": "gunwale.dev",
            "scope": "Namespaced",
            "names": {"kind": "TrafficRoute", "plural": "trafficroutes", "singular": "trafficroute", "shortNames": ["troute"]},
            "versions": [{
                "name": "v1alpha1", "served": true, "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Domain", "string", ".status.domain"),
                    column("Traffic", "string", ".status.summary"),
                    column("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#),
                    column("Reason", "string", r#".status.conditions[?(@.type=="Ready")].reason"#),
                    internal,
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "Splits requests between revisions, and rolls out new revisions.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object"},
                        "spec": validated_spec(),
                        "status": status,
                    },
                }},
            }],
        },
    })
}

#[test]
fn the_crd_is_current() {
    assert_is_current(&crd(), "traffic_route");
}
