//! The programs that tests run, always against the cluster in `GUNWALE_TEST_KUBECONFIG`.

use std::io::Write;
use std::process::{Command, Stdio};

pub(crate) fn kubectl(arguments: &str) -> Command {
    command("kubectl", arguments)
}

pub(crate) fn helm(arguments: &str) -> Command {
    command("helm", arguments)
}

/// The binary, outside the cluster.
pub(crate) fn gunwale(arguments: &str) -> Command {
    command(env!("CARGO_BIN_EXE_gunwale"), arguments)
}

/// The script of tests/testbed, if that is where we run.
pub(crate) fn testbed(arguments: &str) -> Option<Command> {
    Some(command(
        &std::env::var("GUNWALE_TEST_TESTBED").ok()?,
        arguments,
    ))
}

/// Waits until the API server serves a CRD. The first wait is needed because `--for=condition`
/// fails, and does not wait, while a new CRD's conditions are still null.
pub(crate) fn await_crd(name: &str) {
    let (plural, _group) = name.split_once('.').unwrap();
    let accepted = format!("jsonpath={{.status.acceptedNames.plural}}={plural}");
    for condition in [&*accepted, "condition=Established"] {
        run(kubectl(&format!("wait crd/{name} --for={condition}")));
    }
}

/// Standard output. A failure fails the test.
pub(crate) fn run(command: Command) -> String {
    run_with_input(command, "")
}

pub(crate) fn run_with_input(mut command: Command, input: &str) -> String {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

fn command(program: &str, arguments: &str) -> Command {
    let kubeconfig = std::env::var_os("GUNWALE_TEST_KUBECONFIG").filter(|path| !path.is_empty());
    let kubeconfig = kubeconfig.expect("no cluster: use tests/cluster/run (see docs/testing.md)");
    let mut command = Command::new(program);
    // These would choose another cluster or context than the kubeconfig's.
    for (name, _) in std::env::vars_os() {
        let prefixes = ["HELM_KUBE", "KUBERNETES_", "GUNWALE_"];
        if prefixes
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
        .env("KUBECONFIG", kubeconfig)
        .args(arguments.split_whitespace());
    command
}
