use fastrand::Rng;

use super::*;
use crate::model::MAX_REGEX_SIZE;

const PARTS: [&str; 26] = [
    "/",
    "/",
    "a",
    "k",
    "S",
    "ab",
    "é",
    "(?i)",
    "(?-i)",
    "(/|$)",
    "(.*)",
    "(a|ab)",
    "(b)?",
    "a*?",
    "[a-k]+",
    "[kK]",
    "(x){0}",
    "(?:a+)?",
    r"\b",
    r"(?-u:\B)",
    "^",
    "$",
    "|",
    ".",
    r"\d",
    "(k/)",
];
const CHARACTERS: [&str; 14] = [
    "/", "/", "a", "a", "b", "k", "K", "\u{212A}", "s", "S", "\u{17F}", "é", "\n", "1",
];

fn joined(random: &mut Rng, parts: &[&str], most: usize) -> String {
    let count = random.usize(..=most);
    String::from_iter((0..count).map(|_| parts[random.usize(..parts.len())]))
}

fn assert_agrees(search: &Search, text: &str, reference: &regex::Regex) {
    let groups = reference
        .captures(text)
        .map(|all| std::array::from_fn(|index| all.get(index).map_or("", |group| group.as_str())));
    assert_eq!(search.groups(text), Ok(groups), "{search:?} {text:?}");
    assert_eq!(search.is_match(text), Ok(groups.is_some()));
    let folded = fold_to_ascii(text).to_ascii_lowercase();
    let mut required = search.required_literals().iter();
    assert!(groups.is_none() || required.all(|literal| folded.contains(&**literal)));
}

/// There are more regexes than a thread keeps DFAs for, so both the DFA and the NFA are tested.
#[test]
fn matches_and_groups_agree_with_the_regex_crate() {
    let (random, mut in_use) = (&mut Rng::with_seed(1), Vec::new());
    for _ in 0..1500 {
        let pattern = joined(random, &PARTS, 5);
        let compile = [Search::anywhere, Search::at_start][random.usize(..2)];
        let search = compile(&pattern, MAX_REGEX_SIZE).unwrap();
        let reference = regex::Regex::new(search.as_str()).unwrap();
        for _ in 0..40 {
            assert_agrees(&search, &joined(random, &CHARACTERS, 5), &reference);
        }
        in_use.push(search);
    }
}

#[test]
fn a_text_that_is_too_long_to_backtrack_still_has_groups() {
    let search = Search::at_start(r"/a/(\w+)\b(.*)", MAX_REGEX_SIZE).unwrap();
    let reference = regex::Regex::new(search.as_str()).unwrap();
    assert_agrees(&search, &format!("/a/{}/b", "é".repeat(8000)), &reference);
}

#[test]
fn an_equal_regex_is_shared() {
    for pattern in ["/shared/[0-9]+", "/shared/(?!admin)"] {
        let in_table = Search::at_start(pattern, MAX_REGEX_SIZE).unwrap();
        let checked = Search::at_start(pattern, 256 * 1024).unwrap();
        assert!(std::ptr::eq(in_table.as_str(), checked.as_str()));
    }
}

#[test]
fn a_stray_parenthesis_cannot_escape_the_anchor_through_the_cache() {
    let _in_use = Search::anywhere("^(?:(?s)/a)|(/b)", MAX_REGEX_SIZE).unwrap();
    assert!(Search::at_start("/a)|(/b", MAX_REGEX_SIZE).is_err());
}
