//! Checks annotations against the catalog.

mod access;
pub(crate) mod catalog;
pub(crate) mod checked;
pub(crate) mod harmless;
mod htpasswd;
pub(crate) mod parser;
pub(crate) mod snippet_syntax;
pub(crate) mod unknown;
mod url;
pub(crate) mod values;
pub(crate) mod variables;

pub(crate) use access::access_filters;
pub(crate) use checked::Annotations;
pub(crate) use unknown::is_about_access;
