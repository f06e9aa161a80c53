use std::fmt::Write;

use super::annotations::{CONTROLLERS, Classifier};
use super::kinds::Content;
use super::*;

const START: &str =
    "<!-- From here on, made from the code by `UPDATE_GOLDEN=1 cargo test the_docs`. -->\n";

fn quoted<'a>(names: impl IntoIterator<Item = &'a &'a str>) -> String {
    let all: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    all.join(", ")
}

fn tables() -> String {
    let mut text = "\n### Annotations\n\n| Prefix | Names | Taken as |\n|---|---|---|\n".to_owned();
    for controller in CONTROLLERS {
        for (names, test) in controller.annotations {
            let meaning = match test {
                Classifier::Set(protection) => protection.describe().to_owned(),
                Classifier::AllowList => {
                    "a list of client addresses, unless it has `0.0.0.0/0`".to_owned()
                }
                Classifier::Mentions(words, protection) => format!(
                    "{}, if the value has one of {}",
                    protection.describe(),
                    quoted(*words)
                ),
                Classifier::Names(kind) => {
                    format!("whatever its {} asks for", Kind::Foreign(*kind).name())
                }
            };
            writeln!(
                text,
                "| {} | {} | {meaning} |",
                quoted(controller.prefixes),
                quoted(*names)
            )
            .unwrap();
        }
    }
    text += "\n### Kinds\n\n| Group | Kind | Found by | Counts if it has |\n|---|---|---|---|\n";
    for foreign in ForeignKind::listed() {
        let fields = match foreign.content() {
            Content::Settings(fields) | Content::Policy(fields)
                if fields.iter().all(|(path, _)| !path.is_empty()) =>
            {
                quoted(fields.iter().map(|(path, _)| path))
            }
            Content::Middleware => "a type that is not known to be harmless".to_owned(),
            Content::KongPlugin | Content::ApisixPlugins => {
                "an enabled plugin that is not known to be harmless".to_owned()
            }
            _ => "anything".to_owned(),
        };
        let (kind, way) = (
            Kind::Foreign(foreign),
            if foreign.is_policy() {
                "its targets"
            } else {
                "an annotation"
            },
        );
        writeln!(
            text,
            "| `{}` | {} | {way} | {fields} |",
            kind.group(),
            kind.name()
        )
        .unwrap();
    }
    text
}

#[test]
fn the_docs_list_other_controllers_access_control() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/other-controllers.md");
    let old = std::fs::read_to_string(path).unwrap();
    let new = format!("{}{START}{}", old.split(START).next().unwrap(), tables());
    match std::env::var_os("UPDATE_GOLDEN") {
        Some(_) => std::fs::write(path, new).unwrap(),
        None => assert!(old == new, "run UPDATE_GOLDEN=1 cargo test the_docs"),
    }
}

#[test]
fn the_chart_grants_every_kind() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/deploy/chart/templates/_foreign.tpl"
    );
    let rules = std::fs::read_to_string(path).unwrap();
    for kind in ForeignKind::listed().map(Kind::Foreign) {
        let grants = |rule: &str| {
            let words: Vec<_> = rule.split([' ', ',', '[', ']']).collect();
            words.contains(&kind.group()) && words.contains(&kind.resource()[2])
        };
        assert!(
            rules.split("- apiGroups").any(grants),
            "{:?}",
            kind.resource()
        );
    }
}
