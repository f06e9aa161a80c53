//! Asks the decoder what it demands of one path in a spec, by decoding policies that have only
//! that path.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use crate::api::route_policy::access::MAX_SEARCHED_VALUES;
use crate::api::{Finding, Kind, Object};

/// The keys that lead from the spec to a value. `None` is the first item of a list.
#[derive(Clone, Default)]
pub(super) struct FieldPath(Vec<Option<String>>);

impl FieldPath {
    pub(super) fn field(&self, key: &str) -> Self {
        Self([&self.0[..], &[Some(key.to_owned())]].concat())
    }

    pub(super) fn item(&self) -> Self {
        Self([&self.0[..], &[None]].concat())
    }

    pub(super) fn requires(&self, key: &str) -> bool {
        let path = self.field(key).to_string();
        let is_missing = |one: &Finding| one.reason == "MissingField" && one.field == path;
        self.problems(json!({})).iter().any(is_missing)
    }

    pub(super) fn refuses(&self, value: Value) -> bool {
        let path = self.to_string();
        self.problems(value).iter().any(|one| one.field == path)
    }

    pub(super) fn refuses_null_but_not_absence(&self) -> bool {
        let Some((Some(key), parent)) = self.0.split_last() else {
            return false;
        };
        self.refuses(Value::Null) && !Self(parent.to_vec()).requires(key)
    }

    pub(super) fn most_items(&self) -> Option<usize> {
        let too_many = vec!["item"; MAX_SEARCHED_VALUES + 1];
        self.problems(too_many.into()).iter().find_map(|one| {
            let most = one.message.strip_prefix("has more than ")?;
            most.strip_suffix(" items")?.parse().ok()
        })
    }

    /// `None` unless the path holds an object with fixed fields.
    pub(super) fn known_fields(&self) -> Option<BTreeSet<String>> {
        let path = self.field("unknown").to_string();
        let mut problems = self.problems(json!({"unknown": "a"})).into_iter();
        let problem = problems.find(|one| one.reason == "UnknownField" && one.field == path)?;
        let (_, fields) = problem.fix.split_once("the fields here are ")?;
        Some(fields.split(", ").map(str::to_owned).collect())
    }

    fn problems(&self, value: Value) -> Vec<Finding> {
        let spec = self.0.iter().rfold(value, |inner, step| match step {
            Some(key) => json!({key: inner}),
            None => json!([inner]),
        });
        let policy = json!({"metadata": {"name": "a"}, "spec": spec});
        let node = serde_json::from_value(policy).unwrap();
        let policy = Object::from_cluster(Kind::RoutePolicy, &node);
        policy.meta().problems.clone()
    }
}

/// As findings write it.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("spec")?;
        self.0.iter().try_for_each(|step| match step {
            Some(key) => write!(f, ".{key}"),
            None => f.write_str("[0]"),
        })
    }
}
