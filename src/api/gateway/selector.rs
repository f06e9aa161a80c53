use super::{names, one_of};
use crate::api::Field;
use crate::model::Name;

/// The namespaces whose objects may attach to something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Namespaces {
    None,
    Same,
    All,
    Selected(Box<[Requirement]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    key: Name,
    /// `None` stands for any.
    values: Option<Box<[Name]>>,
    is_negated: bool,
}

impl Namespaces {
    /// A selector that cannot be read admits no namespace.
    pub(in crate::api) fn decode(field: &Field<'_>, default: Self) -> Self {
        let (read, is_valid) = field.checked(|| {
            field.allow_only(&["from", "selector"]);
            match one_of(&field.get("from"), &["All", "Same", "Selector", "None"]) {
                None => default,
                Some("All") => Self::All,
                Some("Same") => Self::Same,
                Some("Selector") => Self::Selected(selector(&field.get("selector").required())),
                Some(_) => Self::None,
            }
        });
        if is_valid { read } else { Self::None }
    }
}

impl Requirement {
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a Name>) -> bool {
        let is_listed = |value| {
            self.values
                .as_ref()
                .is_none_or(|values| values.contains(value))
        };
        label(&self.key).is_some_and(is_listed) != self.is_negated
    }
}

pub(in crate::api) fn selector(field: &Field<'_>) -> Box<[Requirement]> {
    field.allow_only(&["matchLabels", "matchExpressions"]);
    let labels: Vec<_> = field.get("matchLabels").string_map();
    let labels = labels.into_iter().map(|(key, value)| Requirement {
        key,
        values: Some([value].into()),
        is_negated: false,
    });
    let expressions: Vec<_> = field.get("matchExpressions").each(|item| {
        item.allow_only(&["key", "operator", "values"]);
        let operators = ["In", "NotIn", "Exists", "DoesNotExist"];
        let operator = one_of(&item.get("operator").required(), &operators);
        Requirement {
            key: item.required_name("key"),
            values: matches!(operator, Some("In" | "NotIn"))
                .then(|| names(&item.get("values").required())),
            is_negated: matches!(operator, Some("NotIn" | "DoesNotExist")),
        }
    });
    labels.chain(expressions).collect()
}
