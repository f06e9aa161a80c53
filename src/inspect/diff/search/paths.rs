//! Chooses one path for each group of paths that a host's rules and filters cannot tell apart.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::inspect::diff::automaton::{self, Examples, Form, Syntax, TextTest};
use crate::model::{
    Filter, PathEncoding, PathMatch, Search, Segment, TargetMatch, Test, Variable, normalise_path,
};
use crate::table::Route;

/// A rule's path is extended by the first of these that leads to no other rule's path.
const EXTENSIONS: &str = "xyzabcdefghijklmnopqrstuvw0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-_~!$*+,=@";

#[derive(Default)]
pub(super) struct PathTests {
    literals: BTreeSet<PathMatch>,
    regexes: HashSet<TextTest>,
}

impl PathTests {
    pub(super) fn add_match(&mut self, route: &Route) {
        let PathMatch::Regex(_, encoding) = route.rule.path else {
            self.literals.insert(route.rule.path.clone());
            return;
        };
        let forms: &[Form] = match encoding {
            PathEncoding::Escaped => &[Form::AsSent],
            PathEncoding::EscapedOrDecoded => &[Form::AsSent, Form::DecodedUtf8],
            PathEncoding::DecodedBytes => &[Form::DecodedBytes],
        };
        match route.regex() {
            Some(search @ Search::Linear(_)) => {
                forms.iter().for_each(|&form| self.add_regex(search, form));
            }
            // The regex may match any path. Its literal start often gives a real example.
            _ => {
                let text = route.rule.path.text().trim_start_matches(['^', '(']);
                let text = text.trim_start_matches("?i)");
                let is_literal = |one: char| one.is_ascii_alphanumeric() || "/-_".contains(one);
                let start = text.split(|one| !is_literal(one)).next();
                let start = start.filter(|start| start.starts_with('/'));
                let starts = start.into_iter().chain(["/"]);
                (self.literals).extend(starts.map(|start| PathMatch::StartsWith(start.into())));
            }
        }
    }

    pub(super) fn add_filter(&mut self, filter: &Filter, host: &str) {
        match filter {
            Filter::Policy(policy) => {
                (policy.exclusions.iter()).for_each(|target| self.add_target(target, host));
            }
            Filter::Authorize(all) => {
                for target in all.rules.iter().map(|rule| &rule.target) {
                    self.add_target(target, host);
                    // These rules also test the path without regard to case.
                    let prefixes = target.path_prefixes.iter();
                    let other_cases =
                        prefixes.flat_map(|one| [one.to_uppercase(), one.to_lowercase()]);
                    (self.literals).extend(other_cases.map(|one| PathMatch::Prefix(one.into())));
                }
            }
            Filter::When(branch) => {
                let form = match branch.subject.segments() {
                    [Segment::Variable(Variable::Path, _)] => Some(Form::AsSent),
                    [Segment::Variable(Variable::DecodedPath, _)] => Some(Form::DecodedBytes),
                    _ => None,
                };
                match (form, &branch.test) {
                    (Some(form), Test::Matches(search @ Search::Linear(_))) => {
                        self.add_regex(search, form);
                    }
                    (Some(form), Test::Is(text)) if let Some(text) = text.constant() => {
                        let test = TextTest::literal(&text, "$");
                        self.regexes.insert(TextTest { form, ..test });
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        filter.nested().for_each(|one| self.add_filter(one, host));
    }

    fn add_regex(&mut self, search: &Search, form: Form) {
        let test = TextTest::regex(search.as_str());
        self.regexes.insert(TextTest { form, ..test });
    }

    fn add_target(&mut self, target: &TargetMatch, host: &str) {
        if target.has_host(host) {
            let prefixes = target.path_prefixes.iter().filter(|one| !one.is_empty());
            (self.literals).extend(prefixes.cloned().map(PathMatch::Prefix));
        }
    }

    /// Paths that match none of `required` may be left out. If it is empty, no path is left out.
    pub(super) fn examples(&self, syntax: Syntax, required: &Self) -> Examples {
        match self.regexes.is_empty() {
            true => self.literal_examples(),
            false => automaton::examples(syntax, &self.as_regexes(), &required.as_regexes()),
        }
    }

    /// Literal tests see only the longest literal that a path begins with, and whether the path then
    /// ends, begins a segment or goes on in the same segment.
    fn literal_examples(&self) -> Examples {
        let texts = BTreeSet::from_iter(self.literals.iter().map(PathMatch::text).chain(["/"]));
        let mut found = Examples::default();
        for &text in &texts {
            found.texts.push(text.to_owned());
            let with_slash = format!("{text}/");
            let has_own_examples = text.ends_with('/') || texts.contains(&*with_slash);
            let starts = (!has_own_examples).then_some(&*with_slash);
            for start in starts.into_iter().chain([text]) {
                let mut longer = EXTENSIONS.chars().map(|next| format!("{start}{next}"));
                let new = longer.find(|path| !texts.contains(&**path));
                found.is_incomplete |= new.is_none();
                found.texts.extend(new);
            }
        }
        let is_normal = |path: &str| normalise_path(path).is_some_and(|normal| normal == path);
        (found.texts).retain(|path| path.starts_with('/') && is_normal(path));
        found
    }

    fn as_regexes(&self) -> Vec<TextTest> {
        let literals = self.literals.iter().map(|literal| match literal {
            PathMatch::Exact(text) => TextTest::literal(text, "$"),
            PathMatch::Prefix(text) if text.len() > 1 => TextTest::literal(text, "(?:/|$)"),
            other => TextTest::literal(other.text(), ""),
        });
        Vec::from_iter(literals.chain(self.regexes.iter().cloned()))
    }
}
