//! Generates the CRD. To write it anew: `UPDATE_GOLDEN=1 cargo test --lib crd`.
//!
//! The types give the fields. The decoder says which fields are required, which may not be empty
//! and how long each list may be. `validations` has the rest.

mod decoder;
mod validations;

use std::borrow::Cow;
use std::collections::BTreeSet;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{Header, Located, MAX_TARGETS, Network, Size, Spec};
use crate::api::Time;
use crate::api::crd::{assert_is_current, column, extend, rule, schema_of};
use crate::api::gateway::{Cors, HeaderModifier};
use decoder::FieldPath;

fn crd() -> Value {
    let condition =
        |entry, test, field| format!(".status.ancestors[{entry}].conditions[?({test})].{field}");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": "routepolicies.gunwale.dev",
            "labels": {"gateway.networking.k8s.io/policy": "Inherited"},
        },
        "spec": {
            "group": "gunwale.dev",
            "scope": "Namespaced",
            "names": {"kind": "RoutePolicy", "plural": "routepolicies", "singular": "routepolicy", "shortNames": ["rpolicy"]},
            "versions": [{
                "name": "v1alpha1", "served": true, "storage": true,
                "subresources": {"status": {}},
                // A column shows one value, so only the last two look beyond the first target.
                "additionalPrinterColumns": [
                    column("Kind", "string", ".spec.targetRefs[0].kind"),
                    column("Target", "string", ".spec.targetRefs[0].name"),
                    column("Accepted", "string", &condition("0", r#"@.type=="Accepted""#, "status")),
                    column("Problem", "string", &condition("*", r#"@.reason!="Accepted""#, "reason")),
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "Access controls, limits and settings for any kind of route.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object"},
                        "spec": spec(),
                        "status": status(),
                    },
                }},
            }],
        },
    })
}

fn spec() -> Value {
    let mut spec = schema_of::<Spec>();
    // The decoder checks the group and does not keep it.
    at(&mut spec, "targetRefs[]")["properties"]["group"] = json!({
        "description": "The group of the kind. It may be left out.",
        "type": "string",
    });
    walk(&mut spec, &FieldPath::default(), &mut |schema, place| {
        list_variants(schema);
        add_demands_of_decoder(schema, place);
    });
    for (path, more) in validations::all() {
        extend(at(&mut spec, path), more);
    }
    spec
}

/// Kubernetes takes an enum only as a plain list of strings.
fn list_variants(schema: &mut Value) {
    let Some(entries) = schema.as_object_mut() else {
        return;
    };
    let choices = ["oneOf", "anyOf"].map(|key| entries.remove(key));
    for mut choice in choices.into_iter().flatten().flat_map(into_items) {
        list_variants(&mut choice);
        let mut values = into_items(entries.remove("enum").unwrap_or_default());
        assert!(
            choice["enum"].is_array(),
            "{choice} is not an enum's variant"
        );
        values.extend(into_items(choice["enum"].take()));
        entries.extend([
            ("type".into(), "string".into()),
            ("enum".into(), values.into()),
        ]);
    }
    if let Some(Value::Array(values)) = entries.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

fn into_items(list: Value) -> Vec<Value> {
    serde_json::from_value(list).unwrap_or_default()
}

fn add_demands_of_decoder(schema: &mut Value, place: &FieldPath) {
    if let Some(fields) = schema["properties"].as_object() {
        let required = fields.keys().filter(|key| place.requires(key)).cloned();
        let required = Vec::from_iter(required);
        schema.as_object_mut().unwrap().remove("required");
        if !required.is_empty() {
            schema["required"] = required.into();
        }
    }
    let (least, empty) = match schema["type"].as_str() {
        Some("array") => ("minItems", json!([])),
        Some("object") => ("minProperties", json!({})),
        Some("string") => ("minLength", json!("")),
        _ => return,
    };
    if let Some(most) = empty.is_array().then(|| place.most_items()).flatten() {
        schema["maxItems"] = most.into();
    }
    let is_implied = schema.get("required").is_some() || schema.get("enum").is_some();
    if !is_implied && place.refuses(empty) {
        schema[least] = 1.into();
    }
    // The API server drops a null unless the field is nullable. An access control whose template
    // variable is unset would vanish, where the decoder refuses the policy's targets.
    if place.refuses_null_but_not_absence() {
        schema["nullable"] = true.into();
    }
}

/// Visits a schema, and then each schema in it.
fn walk(schema: &mut Value, place: &FieldPath, visit: &mut impl FnMut(&mut Value, &FieldPath)) {
    visit(schema, place);
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        for (key, field) in fields {
            walk(field, &place.field(key), visit);
        }
    }
    if let Some(item) = schema.get_mut("items") {
        walk(item, &place.item(), visit);
    }
    if let Some(value) = schema.get_mut("additionalProperties") {
        walk(value, &place.field("any"), visit);
    }
}

/// In `path`, `[]` stands for a list's items and `{}` for a map's values.
fn at<'a>(spec: &'a mut Value, path: &str) -> &'a mut Value {
    let pointer = (format!(".{path}").replace('.', "/properties/"))
        .replace("[]", "/items")
        .replace("{}", "/additionalProperties");
    let schema = spec.pointer_mut(&pointer);
    schema.unwrap_or_else(|| panic!("the spec has no {path}"))
}

/// Gateway API's `PolicyStatus`. A reference has no defaults, so its group and kind are required.
fn status() -> Value {
    let text = json!({"type": "string"});
    let condition = json!({
        "type": "object",
        "required": ["type", "status", "reason", "message", "lastTransitionTime"],
        "properties": {
            "type": text, "reason": text, "message": text,
            "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
            "observedGeneration": {"type": "integer", "minimum": 0},
            "lastTransitionTime": {"type": "string", "format": "date-time"},
        },
    });
    let reference = json!({
        "description": "One of the policy's targets. A policy that has no targets names itself.",
        "type": "object",
        "required": ["group", "kind", "name"],
        "properties": {
            "group": text, "kind": text, "namespace": text, "name": text, "sectionName": text,
            "port": {"type": "integer", "minimum": 1, "maximum": 65535},
        },
    });
    let ancestor = json!({
        "type": "object",
        "required": ["ancestorRef", "controllerName", "conditions"],
        "properties": {
            "ancestorRef": reference,
            "controllerName": text,
            "conditions": {
                "description": "Accepted says whether the policy is enforced on the target. Degraded says which part does not work as written.",
                "type": "array", "maxItems": 8, "items": condition,
                "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"],
            },
        },
    });
    json!({
        "type": "object",
        "properties": {"ancestors": {"type": "array", "maxItems": MAX_TARGETS, "items": ancestor}},
    })
}

#[test]
fn the_crd_is_current() {
    assert_is_current(&crd(), "route_policy");
}

/// The API server drops a field that the schema lacks, and a policy with a field that the decoder
/// lacks refuses its targets.
#[test]
fn the_schema_and_the_decoder_have_the_same_fields() {
    let mut objects = 0;
    walk(&mut spec(), &FieldPath::default(), &mut |schema, place| {
        let fields = schema["properties"].as_object();
        let fields = fields.map(|fields| BTreeSet::from_iter(fields.keys().cloned()));
        assert_eq!(fields, place.known_fields(), "{place}");
        objects += usize::from(fields.is_some());
    });
    assert!(objects > 10);
}

#[test]
fn the_decoder_takes_every_variant_and_the_schema_has_no_default() {
    walk(&mut spec(), &FieldPath::default(), &mut |schema, place| {
        assert_eq!(schema.get("default"), None, "{place}");
        for variant in schema["enum"].as_array().into_iter().flatten() {
            assert!(!place.refuses(variant.clone()), "{place}: {variant}");
        }
        assert!(
            schema.get("enum").is_none() || place.refuses("other".into()),
            "{place}"
        );
    });
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

macro_rules! schema {
    ($name:ident, $schema:tt) => {
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

fn strings(description: &str) -> Value {
    json!({"description": description, "type": "array", "items": {"type": "string"}})
}

fn headers(description: &str) -> Value {
    let header = json!({"name": schema_of::<Header>(), "value": {"type": "string"}});
    json!({"description": description, "type": "array", "items": {"type": "object", "properties": header}})
}

schema!(Header, {"type": "string", "maxLength": 256, "pattern": validations::TOKEN});
schema!(Network, {"type": "string", "pattern": validations::network()});
schema!(Size, {"x-kubernetes-int-or-string": true, "minimum": 0, "pattern": "^[0-9]{1,18}([kMG]|[KMG]i)?$"});
// YAML reads an unquoted 0 as a number.
schema!(Time, {
    "x-kubernetes-int-or-string": true, "maxLength": 32, "pattern": validations::TIME,
    "x-kubernetes-validations": [rule("type(self) == string || self == 0", "needs a unit, as in 30s")],
});
schema!(Cors, {"type": "object", "properties": {
    "allowOrigins": strings("Origins such as https://example.com or https://*.example.com, or *."),
    "allowMethods": strings("Methods, or *."),
    "allowHeaders": strings("The request headers that a page may send, or *."),
    "exposeHeaders": strings("The response headers that a page may read, or *."),
    "allowCredentials": {"description": "Whether a page may send cookies.", "type": "boolean"},
    "maxAge": {
        "description": "For how many seconds a browser may cache the answer to a preflight request.",
        "type": "integer", "minimum": 0, "maximum": u32::MAX,
    },
}});
schema!(HeaderModifier, {"type": "object", "properties": {
    "set": headers("These headers replace the backend's."),
    "add": headers("These headers are added to the backend's."),
    "remove": {"description": "These headers are removed.", "type": "array", "items": schema_of::<Header>()},
}});
