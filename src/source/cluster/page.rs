//! Reads a page of a list as it arrives, an item at a time.
//!
//! A page's size is counted in objects, and says little of its bytes: even the metadata of a
//! Secret can hold 256 KiB, since `kubectl apply` copies the whole object into an annotation.

use kube::core::ListMeta;
use serde::Deserialize;

use super::json::Json;

/// The depth inside the list's one array, `items`.
const ITEMS: usize = 2;

/// Only finds where items end. The JSON parser checks the syntax.
#[derive(Default)]
pub(super) struct Page {
    /// The list with its items left out.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    is_in_items: bool,
    is_in_string: bool,
    is_escaped: bool,
}

#[derive(Deserialize)]
struct Envelope {
    metadata: ListMeta,
}

impl Page {
    /// Gives `take` each item that `chunk` completes.
    pub(super) fn feed(
        &mut self,
        chunk: &[u8],
        mut take: impl FnMut(Json),
    ) -> serde_json::Result<()> {
        for &byte in chunk {
            let is_syntax = self.scan(byte);
            if !self.is_in_items {
                self.envelope.push(byte);
                self.is_in_items = is_syntax && byte == b'[' && self.depth == ITEMS;
            } else if self.depth < ITEMS || (is_syntax && byte == b',' && self.depth == ITEMS) {
                if !self.item.trim_ascii().is_empty() {
                    take(serde_json::from_slice(&self.item)?);
                }
                self.item.clear();
                if self.depth < ITEMS {
                    self.envelope.push(byte);
                    self.is_in_items = false;
                }
            } else {
                self.item.push(byte);
            }
        }
        Ok(())
    }

    /// Fails if the page was cut short.
    pub(super) fn finish(self) -> serde_json::Result<ListMeta> {
        serde_json::from_slice(&self.envelope).map(|Envelope { metadata }| metadata)
    }

    /// Whether the byte is outside every string.
    fn scan(&mut self, byte: u8) -> bool {
        let was_in_string = self.is_in_string;
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !was_in_string,
            _ if was_in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        !was_in_string
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(text: &[u8], chunk_size: usize) -> serde_json::Result<(Vec<Value>, ListMeta)> {
        let (mut page, mut items) = (Page::default(), Vec::new());
        for chunk in text.chunks(chunk_size) {
            page.feed(chunk, |item| items.push(item.0))?;
        }
        Ok((items, page.finish()?))
    }

    fn awkward_text(random: &mut fastrand::Rng) -> String {
        let characters = ['"', '\\', '[', ']', '{', '}', ',', 'é', '\n', 'a'];
        (0..random.usize(..6))
            .filter_map(|_| random.choice(characters))
            .collect()
    }

    #[test]
    fn any_page_in_any_chunks_gives_its_items() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let count = random.usize(..4);
            let mut text = || awkward_text(&mut random);
            let items: Vec<_> = (0..count)
                .map(|_| json!({text(): [text(), {text(): []}], "b": text()}))
                .collect();
            let token = text();
            let page = json!({"items": items, "kind": text(), "metadata": {"continue": token}});
            for page in [format!("{page}"), format!("{page:#}\n")] {
                let (found, metadata) = read(page.as_bytes(), random.usize(1..40)).unwrap();
                assert_eq!(
                    (&found, metadata.continue_.as_ref()),
                    (&items, Some(&token))
                );
            }
        }
    }

    #[test]
    fn a_list_of_metadata_may_have_null_for_its_items() {
        assert!(
            read(br#"{"metadata":{},"items":null}"#, 9)
                .unwrap()
                .0
                .is_empty()
        );
    }

    #[test]
    fn a_page_that_is_cut_short_or_is_no_list_is_an_error() {
        let page = br#"{"metadata":{"resourceVersion":"1"},"items":[{"a":"]}"},{"b":[]}]}"#;
        assert_eq!(read(page, 7).unwrap().0.len(), 2);
        for length in 0..page.len() {
            assert!(read(&page[..length], 7).is_err(), "{length}");
        }
        for text in ["<html>", "]]{}", r#"{"metadata":{},"items":[1]}"#] {
            assert!(read(text.as_bytes(), 7).is_err(), "{text}");
        }
    }
}
