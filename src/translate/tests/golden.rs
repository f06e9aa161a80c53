//! Each file in `tests/golden` holds manifests and, in comments below them, their translation.
//! To write those anew: `UPDATE_GOLDEN=1 cargo test --lib golden`.

use std::fmt::Write;
use std::fs;

use super::World;
use crate::model::{Action, Protocol};
use crate::source::Store;
use crate::source::files::Files;
use crate::translate::{Guard, Mode};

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

fn translate(name: &str, manifests: &str) -> World {
    let mut store = Store::default();
    store.apply(Files::from_text(name, manifests).unwrap().take_update());
    let mut world = World::new(match name.starts_with("cluster-") {
        true => Mode::Cluster(Guard::default()),
        false => Mode::Files,
    });
    world.edit(store.take_edits());
    world
}

fn render(world: &World) -> String {
    let mut text = String::new();
    let mut line = |line: String| writeln!(text, "# {line}").unwrap();
    let describe = |rule: &crate::model::Rule| {
        let action = match &rule.action {
            Action::Forward(backend) => match &backend.protocol {
                Protocol::Tls(tls) => format!("{} Tls({})", backend.service, tls.server_name),
                plain => format!("{} {plain:?}", backend.service),
            },
            Action::Refuse => "503".to_owned(),
        };
        let filters: String = rule.filters.iter().map(|f| format!("{f:?} ")).collect();
        format!(
            "{:?} -> {filters}{action} ({})",
            rule.path, rule.origin.name
        )
    };
    for ((_, pattern), host) in &world.model.hosts {
        line(format!("host {pattern}"));
        host.rules
            .iter()
            .for_each(|rule| line(format!("  {}", describe(rule))));
    }
    for rule in world.model.fallbacks.values() {
        line(format!("fallback {}", describe(rule)));
    }
    for (port, endpoints) in &world.model.endpoints {
        let addresses: Vec<_> = endpoints.members.iter().map(|e| e.address).collect();
        line(format!("endpoints {port} {addresses:?}"));
    }
    for (key, report) in &world.reports {
        line(format!("{key} {}", report.verdict()));
        for f in &report.findings {
            line(format!(
                "  {} {}, line {}, {}: {}",
                f.severity, f.reason, f.line, f.field, f.message
            ));
        }
    }
    text
}
