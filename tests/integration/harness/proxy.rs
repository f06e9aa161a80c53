use std::fmt::Display;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use http::Request;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use super::{Client, FullResponse, Raw, body, eventually, soon};

pub(crate) struct Proxy {
    pub(crate) http: SocketAddr,
    pub(crate) https: SocketAddr,
    pub(crate) admin: SocketAddr,
    child: Child,
    stdout: Lines,
    stderr: Lines,
    is_read: watch::Sender<bool>,
    folder: Option<TempDir>,
}

type Lines = watch::Receiver<Vec<String>>;

impl Proxy {
    pub(crate) async fn start(manifests: impl Display) -> Self {
        Self::start_with(manifests, &[]).await
    }

    pub(crate) async fn start_with(manifests: impl Display, flags: &[&str]) -> Self {
        Self::start_as("ingress", manifests, flags).await
    }

    pub(crate) async fn start_as(mode: &str, manifests: impl Display, flags: &[&str]) -> Self {
        Self::start_by(Self::command().arg(mode).args(flags), manifests).await
    }

    pub(crate) async fn start_by(command: &mut Command, manifests: impl Display) -> Self {
        let folder = TempDir::new().unwrap();
        write_atomically(folder.path(), manifests);
        let proxy = Self::run(command.arg("--from").arg(folder.path())).await;
        Self {
            folder: Some(folder),
            ..proxy
        }
    }

    pub(crate) async fn start_from(path: &Path, flags: &[&str]) -> Self {
        Self::run(
            Self::command()
                .args(["ingress", "--from"])
                .arg(path)
                .args(flags),
        )
        .await
    }

    /// Its settings are variables, so that a test's flags override them.
    pub(crate) fn command() -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gunwale"));
        command
            .env_clear()
            .envs(
                ["GUNWALE_HTTP", "GUNWALE_HTTPS", "GUNWALE_ADMIN"]
                    .map(|name| (name, "127.0.0.1:0")),
            )
            .envs([("GUNWALE_WORKERS", "1"), ("GUNWALE_DRAIN_DELAY", "0s")])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// Returns once it is ready.
    pub(crate) async fn run(command: &mut Command) -> Self {
        let proxy = Self::listening(command).await;
        proxy.until_ready().await;
        proxy
    }

    pub(crate) async fn until_ready(&self) {
        find(&self.stderr, "ready", |line| line.ends_with(" ready")).await;
    }

    pub(crate) async fn listening(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let is_read = watch::Sender::new(true);
        let stdout = collect(child.stdout.take(), false, is_read.subscribe());
        let stderr = collect(child.stderr.take(), true, is_read.subscribe());
        let listening = find(&stderr, "listening", |line| line.contains(" listening ")).await;
        // Another mode's first two listeners stand in for these.
        let all = listening.split(' ').filter_map(|word| word.split_once('='));
        let all: Vec<SocketAddr> = all.map(|(_, address)| address.parse().unwrap()).collect();
        let (http, https, admin) = (all[0], all[1.min(all.len() - 1)], all[all.len() - 1]);
        Self {
            http,
            https,
            admin,
            child,
            stdout,
            stderr,
            is_read,
            folder: None,
        }
    }

    /// Replaces the manifests, and returns once the difference is being served.
    pub(crate) async fn apply(&self, manifests: impl Display) {
        let changes = async || {
            let page = self.admin_get("/metrics").await.text();
            (
                sum(&page, "gunwale_table_swaps_total"),
                sum(&page, "gunwale_endpoint_updates_total"),
            )
        };
        let before = changes().await;
        write_atomically(self.folder.as_ref().unwrap().path(), manifests);
        eventually("the change to be served", async || {
            // Endpoints change before routes do.
            changes().await != before && self.metric("gunwale_config_pending").await == 0.0
        })
        .await;
    }

    /// Over a new HTTP/1.1 connection, to `app.test`.
    pub(crate) async fn get(&self, target: &str) -> FullResponse {
        self.get_from("app.test", target).await
    }

    pub(crate) async fn get_from(&self, host: &str, target: &str) -> FullResponse {
        let request = Request::get(target)
            .header("host", host)
            .body(body(""))
            .unwrap();
        Client::http1(self.http).await.fetch(request).await
    }

    /// One client of each kind: HTTP/1.1 and HTTP/2, plain and over TLS.
    pub(crate) async fn every_client(&self) -> [Client; 4] {
        [
            Client::http1(self.http).await,
            Client::h2c(self.http).await,
            Client::tls(self.https, "http/1.1").await,
            Client::tls(self.https, "h2").await,
        ]
    }

    /// Opens a connection and sends these bytes.
    pub(crate) async fn raw(&self, request: impl AsRef<[u8]>) -> Raw {
        let mut raw = Raw::connect(self.http).await;
        raw.send(request).await;
        raw
    }

    /// A client of the listener that `--internal` opened.
    pub(crate) async fn internal(&self) -> Client {
        let line = self.wait_for_log(" listening ").await;
        Client::h2c(
            line.split_once("internal=")
                .unwrap()
                .1
                .split(' ')
                .next()
                .unwrap()
                .parse()
                .unwrap(),
        )
        .await
    }

    /// The status of the first object that has one.
    pub(crate) async fn status(&self) -> Value {
        self.statuses().await[0]["status"].take()
    }

    pub(crate) async fn status_of(&self, kind: &str, name: &str) -> Value {
        let all = self.statuses().await;
        let mut objects = all.as_array().unwrap().iter();
        objects
            .find(|one| one["kind"] == kind && one["name"] == name)
            .unwrap()["status"]
            .clone()
    }

    async fn statuses(&self) -> Value {
        self.api("/api/status").await["objects"].take()
    }

    pub(crate) async fn api(&self, target: &str) -> Value {
        let request = Request::get(target).header("host", "localhost");
        let response = Client::http1(self.admin)
            .await
            .fetch(request.body(body("")).unwrap())
            .await;
        serde_json::from_slice(&response.body)
            .unwrap_or_else(|_| panic!("{target}: {}", response.text()))
    }

    pub(crate) async fn admin_get(&self, path: &str) -> FullResponse {
        Client::http1(self.admin).await.get(path).await
    }

    /// The sum of the series that `selector` names: a metric, then any `label="value"`s after spaces.
    pub(crate) async fn metric(&self, selector: &str) -> f64 {
        sum(&self.admin_get("/metrics").await.text(), selector)
    }

    /// The first access log entry whose field has this value.
    pub(crate) async fn logged(&self, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let parse = |line: &str| serde_json::from_str::<Value>(line).unwrap();
        parse(&find(&self.stdout, field, |line| parse(line)[field] == value).await)
    }

    /// Everything on standard output, once a line contains this.
    pub(crate) async fn printed(&self, text: &str) -> Vec<String> {
        find(&self.stdout, text, |line| line.contains(text)).await;
        self.stdout.borrow().clone()
    }

    /// The first line of the process's own log that contains this.
    pub(crate) async fn wait_for_log(&self, text: &str) -> String {
        find(&self.stderr, text, |line| line.contains(text)).await
    }

    /// Stops or resumes reading its standard output and error.
    pub(crate) fn read_output(&self, is_read: bool) {
        self.is_read.send_replace(is_read);
    }

    /// How many lines have been read from its standard output and error.
    pub(crate) fn lines_read(&self) -> [usize; 2] {
        [&self.stdout, &self.stderr].map(|lines| lines.borrow().len())
    }

    /// The most memory that it has had resident.
    #[cfg(target_os = "linux")]
    pub(crate) fn peak_mebibytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let mut words = status.split_once("VmHWM:").unwrap().1.split_whitespace();
        words.next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub(crate) fn terminate(&self) {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), Signal::TERM).unwrap();
    }

    pub(crate) async fn exited(&mut self) -> ExitStatus {
        soon("the proxy to exit", self.child.wait()).await.unwrap()
    }
}

fn write_atomically(folder: &Path, manifests: impl Display) {
    std::fs::write(folder.join("next.tmp"), manifests.to_string()).unwrap();
    std::fs::rename(folder.join("next.tmp"), folder.join("manifests.yaml")).unwrap();
}

fn sum(page: &str, selector: &str) -> f64 {
    let mut words = selector.split(' ');
    let name = words.next().unwrap();
    page.lines()
        .filter(|line| {
            line.split(['{', ' ']).next() == Some(name)
                && words.clone().all(|label| line.contains(label))
        })
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

fn collect(
    stream: Option<impl AsyncRead + Unpin + Send + 'static>,
    show: bool,
    mut is_read: watch::Receiver<bool>,
) -> Lines {
    let (lines, collected) = watch::channel(Vec::new());
    tokio::spawn(async move {
        let Some(stream) = stream else { return };
        let mut reader = BufReader::new(stream).lines();
        while let Ok(Some(line)) = reader.next_line().await {
            if show {
                eprintln!("{line}");
            }
            lines.send_modify(|lines| lines.push(line));
            let _ = is_read.wait_for(|is_read| *is_read).await;
        }
    });
    collected
}

async fn find(lines: &Lines, what: &str, matches: impl Fn(&str) -> bool) -> String {
    let mut lines = lines.clone();
    let found = soon(
        what,
        lines.wait_for(|lines| lines.iter().any(|line| matches(line))),
    )
    .await;
    let lines = found.unwrap_or_else(|_| panic!("the proxy ended before {what:?}"));
    lines.iter().find(|line| matches(line)).unwrap().clone()
}
