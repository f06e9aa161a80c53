//! The API server's objects as loose JSON, so that one odd object cannot fail a list.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use crate::api::{Kind, Node, Object};

/// An object without its `managedFields`. They are most of its size, and their writer can nest
/// them deeper than the parser will build. Not `Debug`, because it may hold a private key.
#[derive(Clone)]
pub(crate) struct Json(pub(crate) Value);

impl Json {
    /// Empty if the field is absent.
    pub(crate) fn metadata(&self, field: &str) -> &str {
        self.0["metadata"][field].as_str().unwrap_or_default()
    }

    pub(crate) fn decode(&self, kind: Kind) -> Option<Object> {
        let node = Node::deserialize(&self.0).ok()?;
        Some(Object::from_cluster(kind, &node))
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Trim)
    }
}

struct Trim;

impl<'de> Visitor<'de> for Trim {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Json, A::Error> {
        let mut kept = Map::new();
        while let Some(name) = fields.next_key::<String>()? {
            let value = match name.as_str() {
                "managedFields" => {
                    fields.next_value::<IgnoredAny>()?;
                    continue;
                }
                "metadata" => fields.next_value::<Json>()?.0,
                _ => fields.next_value()?,
            };
            kept.insert(name, value);
        }
        Ok(Json(kept.into()))
    }
}
