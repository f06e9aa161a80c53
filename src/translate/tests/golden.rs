//! Each file in `tests/golden` holds manifests and, in comments below them, their translation. To
//! regenerate the comments: `UPDATE_GOLDEN=1 cargo test --lib golden`.

use std::fmt::Write;
use std::fs;

use super::{Harness, knative_options};
use crate::model::{Action, Filter, Protocol, TableName};
use crate::source::Store;
use crate::source::files::Files;
use crate::translate::{AddressFilter, Mode};

const DIVIDER: &str = "\n# Translation:\n";

#[test]
fn golden_files_are_current() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
    let files: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!files.is_empty());
    for path in files {
        let name = path.file_name().unwrap().to_str().unwrap();
        let old = fs::read_to_string(&path).unwrap();
        let manifests = old.split(DIVIDER).next().unwrap();
        let new = format!(
            "{manifests}{DIVIDER}{}",
            render(&translate(name, manifests))
        );
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            fs::write(&path, new).unwrap();
        } else {
            assert!(
                old == new,
                "{name} now translates to:\n{}",
                &new[manifests.len()..]
            );
        }
    }
}

fn translate(name: &str, manifests: &str) -> Harness {
    let mut store = Store::default();
    store.apply(Files::from_text(name, manifests).unwrap().take_update());
    let mut harness = match name.split('-').next() {
        Some("cluster") => Harness::new(Mode::Cluster(AddressFilter::default())),
        Some("internal") => Harness::with(knative_options(Mode::Files)),
        _ => Harness::new(Mode::Files),
    };
    harness.edit(store.take_edits());
    harness
}

fn render(harness: &Harness) -> String {
    let mut text = String::new();
    let mut line = |line: String| writeln!(text, "# {line}").unwrap();
    let describe = |rule: &crate::model::Rule| {
        let conditions: String = rule.conditions.iter().map(|c| format!(" {c:?}")).collect();
        let action = effect(&rule.filters, &rule.action);
        format!(
            "{:?}{conditions} -> {action} ({})",
            rule.path, rule.origin.name
        )
    };
    for ((table, pattern), host) in &harness.model.hosts {
        match *table == TableName::public() {
            true => line(format!("host {pattern}")),
            false => line(format!("{} host {pattern}", table.0)),
        }
        host.rules
            .iter()
            .for_each(|rule| line(format!("  {}", describe(rule))));
    }
    for rule in harness.model.fallbacks.values() {
        line(format!("fallback {}", describe(rule)));
    }
    for (port, endpoints) in &harness.model.endpoints {
        let addresses: Vec<_> = endpoints.members.iter().map(|e| e.address).collect();
        line(format!("endpoints {port} {addresses:?}"));
    }
    for (key, report) in &harness.reports {
        line(format!("{key} {}", report.state()));
        if let Some(outcome) = &report.outcome {
            for condition in outcome.status_value()["conditions"].as_array().unwrap() {
                line(
                    format!(
                        "  {} is {}: {}",
                        condition["type"], condition["status"], condition["reason"]
                    )
                    .replace('"', ""),
                );
            }
        }
        for f in &report.findings {
            line(format!(
                "  {} {}, line {}, {}: {}",
                f.severity, f.reason, f.line, f.field, f.message
            ));
        }
    }
    text
}

fn effect(filters: &[Filter], action: &Action) -> String {
    let action = match action {
        Action::Forward(backend) => match &backend.protocol {
            Protocol::Tls(tls) => format!("{} Tls({})", backend.service, tls.server_name),
            plain => format!("{} {plain:?}", backend.service),
        },
        Action::Split(shares) => {
            let shares = shares
                .iter()
                .map(|s| format!("[{}: {}]", s.weight, effect(&s.filters, &s.action)));
            shares.collect()
        }
        Action::Reroute(table) => format!("table {}", table.0),
        Action::Refuse => "503".to_owned(),
        other => format!("{other:?}"),
    };
    filters
        .iter()
        .map(|f| format!("{f:?} "))
        .chain([action])
        .collect()
}
