//! Changes a request's host, path and query. The filter state keeps what the client asked for.

use http::HeaderValue;

use crate::model::PathEdit;
use crate::proxy::context::filter_state::FilterState;
use crate::proxy::error::failure::Failure;
use crate::wire::{RequestHead, path_ambiguity};

pub(crate) fn set_host(host: HeaderValue, head: &mut RequestHead, state: &mut FilterState) {
    let asked_for = head.host.replace(host);
    state.host = state.host.take().or(asked_for);
}

pub(crate) fn set_path(
    edit: &PathEdit,
    head: &mut RequestHead,
    state: &mut FilterState,
) -> Result<(), Failure> {
    let (path, query) = head.target.split_at(head.path().len());
    let path = edit.apply(path);
    // A backend could follow `..` out of the folder that the rewrite names.
    if path_ambiguity::has_parent_segment(&path) {
        return Err(Failure::AmbiguousPath);
    }
    let target = format!("{path}{query}");
    set_target(target, head, state);
    Ok(())
}

pub(crate) fn set_target(target: String, head: &mut RequestHead, state: &mut FilterState) {
    let asked_for = std::mem::replace(&mut head.target, target);
    state.target.get_or_insert(asked_for);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_keeps_the_query_and_original_target_and_rejects_parent_segments() {
        let mut head = RequestHead {
            target: "/a/b?c".to_owned(),
            ..RequestHead::default()
        };
        let mut state = FilterState::default();
        for prefix in ["/x", "/y"] {
            set_path(&PathEdit::Start(2, prefix.into()), &mut head, &mut state).unwrap();
        }
        assert_eq!(
            (&*head.target, state.target.as_deref()),
            ("/y/b?c", Some("/a/b?c"))
        );
        let climbing = set_path(&PathEdit::Start(2, "/..;".into()), &mut head, &mut state);
        assert_eq!(climbing, Err(Failure::AmbiguousPath));
    }
}
