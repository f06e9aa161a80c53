//! Checks annotations against the catalog.

pub(crate) mod catalog;
pub(crate) mod checked;
pub(crate) mod harmless;
pub(crate) mod snippet_syntax;
pub(crate) mod unknown;
pub(crate) mod values;
pub(crate) mod variables;

pub(crate) use checked::Annotations;
pub(crate) use unknown::is_about_access;
