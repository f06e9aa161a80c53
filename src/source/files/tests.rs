//! Each test asserts on the very next update, so a gap or a half-read file would show.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tempfile::tempdir;
use tokio::sync::mpsc;

use crate::api::Object;
use crate::manifest::tests::service;
use crate::source::files::Files;
use crate::source::{self, Update};
use crate::telemetry::ControlState;

struct Watched {
    updates: mpsc::Receiver<Update>,
    state: Arc<ControlState>,
}

impl Watched {
    fn start(root: &Path, expected: &[&str]) -> Self {
        let mut files = Files::load(
            vec![root.to_owned()],
            Vec::new(),
            None,
            None,
            Default::default(),
        )
        .unwrap();
        assert_eq!(describe(files.take_update()), expected);
        let ((sender, updates), state) = (source::channel(), Arc::<ControlState>::default());
        files.watch(sender, state.clone()).unwrap();
        Self { updates, state }
    }

    async fn next(&mut self) -> Vec<String> {
        let update = tokio::time::timeout(Duration::from_secs(30), self.updates.recv()).await;
        describe(update.expect("no update came").unwrap())
    }
}

fn describe(update: Update) -> Vec<String> {
    match update {
        Update::Batch(updates) => updates.into_iter().flat_map(describe).collect(),
        Update::Apply(Object::Service(service)) => {
            let problems: String = service
                .meta
                .problems
                .iter()
                .map(|p| format!(" {}", p.reason))
                .collect();
            vec![format!(
                "{}:{}{problems}",
                service.meta.key.name, service.ports[0].number
            )]
        }
        Update::Delete(key) => vec![format!("-{}", key.name)],
        _ => Vec::new(),
    }
}

/// Writes the whole file at once, as most editors do.
fn save(path: PathBuf, text: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path.with_extension("tmp"), text).unwrap();
    fs::rename(path.with_extension("tmp"), path).unwrap();
}

#[tokio::test]
async fn only_the_changed_file_is_read_again() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    save(path("a.yaml"), service("a", 1));
    save(path("deep/er/b.YML"), service("b", 1));
    for scratch in [
        ".a.yaml.swp",
        "a.yaml~",
        "#a.yaml#",
        ".#a.yaml",
        "a.yaml.bak",
        ".git/x.json",
    ] {
        save(path(scratch), "{ broken");
    }
    symlink(folder.path(), path("deep/loop")).unwrap();
    symlink("a.yaml", path("again.yaml")).unwrap();
    symlink("circle.yaml", path("circle.yaml")).unwrap();
    let mut watched = Watched::start(folder.path(), &["a:1", "b:1"]);

    save(path("deep/er/b.YML"), service("b", 2));
    assert_eq!(watched.next().await, ["b:2"]);
    save(path("new/c.yaml"), service("c", 1));
    assert_eq!(watched.next().await, ["c:1"]);
    fs::remove_dir_all(path("deep")).unwrap();
    assert_eq!(watched.next().await, ["-b"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_is_not_read_while_its_writer_has_it_open() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    save(path("a.yaml"), service("a", 1) + &service("b", 1));
    let mut watched = Watched::start(folder.path(), &["a:1", "b:1"]);
    save(path("other.yaml"), service("other", 1));
    assert_eq!(watched.next().await, ["other:1"]);

    let mut file = fs::File::create(path("a.yaml")).unwrap();
    file.write_all((service("a", 2) + &service("b", 8)).trim_end().as_bytes())
        .unwrap();
    save(path("other.yaml"), service("other", 2));
    assert_eq!(watched.next().await, ["other:2"]);
    file.write_all(b"080\n").unwrap();
    drop(file);
    assert_eq!(watched.next().await, ["a:2", "b:8080"]);
}

#[tokio::test]
async fn a_broken_file_keeps_its_last_good_content_until_it_is_deleted() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    save(path("a.yaml"), service("a", 1));
    let mut watched = Watched::start(folder.path(), &["a:1"]);

    save(path("a.yaml"), "kind: [");
    assert!(watched.next().await.is_empty());
    assert_eq!(watched.state.stale_files.load(Relaxed), 1);
    fs::rename(path("a.yaml"), path("b.yaml")).unwrap();
    assert_eq!(watched.next().await, ["a:1"]);
    fs::remove_file(path("b.yaml")).unwrap();
    assert_eq!(watched.next().await, ["-a"]);
    assert_eq!(watched.state.stale_files.load(Relaxed), 0);
}

#[tokio::test]
async fn an_object_moves_between_files_without_a_gap() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    save(path("a.yaml"), service("a", 1));
    let mut watched = Watched::start(folder.path(), &["a:1"]);

    save(path("a.yaml"), "");
    // Long enough for the empty file to be read, and well within the grace.
    tokio::time::sleep(Duration::from_millis(150)).await;
    save(path("b.yaml"), service("a", 2));
    assert_eq!(watched.next().await, ["a:2"]);

    save(path("c.yaml"), service("a", 3));
    assert_eq!(watched.next().await, ["a:3 Duplicate"]);
    fs::remove_file(path("c.yaml")).unwrap();
    assert_eq!(watched.next().await, ["a:2"]);
}

#[tokio::test]
async fn the_kubelets_swap_is_followed_in_a_folder_and_in_one_file() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let swap = |port: u16| {
        save(path(&format!("..{port}/a.yaml")), service("a", port));
        symlink(format!("..{port}"), path("..data_tmp")).unwrap();
        fs::rename(path("..data_tmp"), path("..data")).unwrap();
    };
    swap(1);
    symlink("..data/a.yaml", path("a.yaml")).unwrap();
    let mut both = [path(""), path("a.yaml")].map(|root| Watched::start(&root, &["a:1"]));
    for port in 2..4 {
        swap(port);
        fs::remove_dir_all(path(&format!("..{}", port - 1))).unwrap();
        for watched in &mut both {
            assert_eq!(watched.next().await, [format!("a:{port}")]);
        }
    }
}

#[tokio::test]
async fn the_watched_folder_may_be_replaced_or_removed_and_made_again() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    save(path("live/a.yaml"), service("a", 1));
    let mut watched = Watched::start(&path("live"), &["a:1"]);

    save(path("next/b.yaml"), service("a", 2));
    fs::rename(path("live"), path("old")).unwrap();
    fs::rename(path("next"), path("live")).unwrap();
    assert_eq!(watched.next().await, ["a:2"]);
    fs::remove_dir_all(path("live")).unwrap();
    assert_eq!(watched.next().await, ["-a"]);
    save(path("live/a.yaml"), service("a", 3));
    assert_eq!(watched.next().await, ["a:3"]);
}
