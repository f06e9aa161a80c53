//! Long lists of filters, which rules share instead of copying.

use crate::model::{Filter, Template, Test};

/// A group costs an allocation for each request, so a list of up to this length is copied. A rule
/// can have about ten such lists, so the length must stay small.
const MAX_COPIED: usize = 4;

impl Filter {
    /// Returns a short list that has the same effect. The edits of response headers move to the
    /// front, so no filter before them may respond.
    pub fn grouped(filters: Vec<Self>) -> Vec<Self> {
        if filters.len() <= MAX_COPIED {
            return filters;
        }
        let (mut edits, mut others) = (Vec::new(), Vec::new());
        for filter in filters {
            match filter {
                Self::ResponseHeader(edit) => edits.push((*edit).clone()),
                Self::ResponseHeaders(more) => edits.extend_from_slice(&more),
                other => others.push(other),
            }
        }
        if others.len() > MAX_COPIED {
            others = vec![Self::when(Template::default(), Test::is(""), others)];
        }
        let edits = (!edits.is_empty()).then(|| Self::ResponseHeaders(edits.into()));
        edits.into_iter().chain(others).collect()
    }

    /// The filters of a branch that is always taken.
    pub fn members(&self) -> Option<&[Self]> {
        let Self::When(branch) = self else {
            return None;
        };
        let is_empty = |template: &Template| template.segments().is_empty();
        let holds =
            is_empty(&branch.subject) && matches!(&branch.test, Test::Is(text) if is_empty(text));
        (holds && !branch.is_negated).then_some(&branch.then)
    }

    /// Replaces each group by its members.
    pub fn ungrouped<'a>(filters: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut all = Vec::new();
        for filter in filters {
            match filter.members() {
                Some(members) => all.extend(Self::ungrouped(members)),
                None => all.push(filter),
            }
        }
        all
    }
}
