//! The values of one line. In every format, they have the names of nginx's variables.

use std::borrow::Cow;

/// Not a variable of nginx. It is the path as it was sent, without the query.
pub(super) const SENT_PATH: &str = "sent path";
/// Not a variable of nginx. It stands for `$uri$is_args$args`.
pub(super) const URI_AND_QUERY: &str = "uri and query";
/// Not a variable of nginx. It is who the client proved to be.
pub(super) const IDENTITY: &str = "proven identity";

pub(super) struct Fields<'l>(pub Vec<(&'l str, Cow<'l, str>)>);

impl Fields<'_> {
    /// Returns `None` if the format lacks the variable, and an empty text if the request lacked it.
    pub(super) fn logged(&self, name: &str) -> Option<&str> {
        let found = self.0.iter().find(|(own, _)| *own == name);
        found.map(|(_, value)| &**value)
    }

    /// The first of these variables that has a value.
    pub(super) fn first(&self, names: &[&str]) -> Option<&str> {
        (names.iter()).find_map(|name| self.logged(name).filter(|value| !value.is_empty()))
    }

    /// Finds a variable such as `http_user_agent`, by its prefix and the name `User-Agent`.
    pub(super) fn named(&self, prefix: &str, name: &str) -> Option<&str> {
        let spelled = || {
            name.bytes().map(|byte| match byte {
                b'-' => b'_',
                other => other.to_ascii_lowercase(),
            })
        };
        let is_it =
            |own: &str| (own.strip_prefix(prefix)).is_some_and(|own| own.bytes().eq(spelled()));
        let found = self.0.iter().find(|(own, _)| is_it(own));
        found.map(|(_, value)| &**value)
    }
}
