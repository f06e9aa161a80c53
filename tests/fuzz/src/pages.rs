//! A page of an API list, against `serde_json` given all of it at once.

#[allow(dead_code)]
#[path = "../../../src/source/cluster/json.rs"]
mod json;
#[path = "../../../src/source/cluster/page.rs"]
mod page;

use kube::core::ListMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::api::Kind;
use json::Json;
use page::Page;

/// All that the API server puts in a list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    #[serde(rename = "kind")]
    _kind: Option<String>,
    metadata: ListMeta,
    items: Option<Vec<Json>>,
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    [
        r#"{"kind":"A","metadata":{"continue":"[\""},"items":[{"a":"]}\\"}, {"b":[{},1]}]}"#,
        r#"{"items":[{"metadata":{"name":"a","managedFields":[]},"spec":{}}],"metadata":{}}"#,
        r#"{"metadata":{"resourceVersion":"1"},"items":null}"#,
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn check(input: &[u8]) -> bool {
    let whole = read(input, usize::MAX);
    assert_eq!(read(input, 3), whole);
    // Serde would also take an array for a struct.
    if input.starts_with(b"{")
        && let Ok(list) = serde_json::from_slice::<List>(input)
    {
        let items = list.items.unwrap_or_default();
        for (item, kind) in items.iter().zip(Kind::ALL) {
            item.decode(kind);
        }
        let items = items.into_iter().map(|item| item.0).collect();
        assert_eq!(whole, Some((items, list.metadata)));
    }
    whole.is_some()
}

fn read(input: &[u8], piece: usize) -> Option<(Vec<Value>, ListMeta)> {
    let (mut page, mut items) = (Page::default(), Vec::new());
    for chunk in input.chunks(piece) {
        page.feed(chunk, |item| items.push(item.0)).ok()?;
    }
    Some((items, page.finish().ok()?))
}
