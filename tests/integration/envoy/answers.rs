//! Each case is a bootstrap, and requests with the answers that Envoy gave. A request is a line
//! such as `> LISTENER PROTOCOL METHOD TARGET | name: value`, and its answer follows after `<`.
//! The name `body` gives the request a body.
//! A line `# logged: TEXT` makes the requests wait until Gunwale has logged that text.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use http::{Request, Version};
use regex::Regex;
use tokio::process::Command;

use super::BootstrapFile;
use super::filter_peers::{FilterPeers, without_tokens};
use crate::harness::*;

/// A recorded response from the app lists only the headers that differ from these.
const DEFAULT_HEADERS: [&str; 7] = [
    "echo-method: GET",
    "echo-version: HTTP/1.1",
    "saw-host: app.test",
    "saw-x-envoy-expected-rq-timeout-ms: 15000",
    "saw-x-forwarded-proto: http",
    "saw-x-request-id: UUID",
    "server: envoy",
];
/// Framing, the time, and those that docs/envoy.md lists as different.
const UNCOMPARED: [&str; 7] = [
    "connection",
    "content-length",
    "transfer-encoding",
    "date",
    "x-envoy-upstream-healthchecked-cluster",
    "x-envoy-upstream-service-time",
    "x-request-id",
];

#[tokio::test]
async fn we_answer_as_envoy_did() {
    let world = Fixture::new().await;
    for case in cases() {
        let saved = world.bootstrap(&case);
        let proxy = Proxy::run(&mut saved.command()).await;
        let listening = proxy.wait_for_log(" listening ").await;
        let requests = std::fs::read_to_string(case.with_extension("txt")).unwrap();
        for text in (requests.lines()).filter_map(|line| line.strip_prefix("# logged: ")) {
            proxy.wait_for_log(text).await;
        }
        let addresses = listening
            .split(' ')
            .filter_map(|word| word.split_once('=')?.1.parse().ok());
        compare(
            &case,
            &world.transcript(&case, &Vec::from_iter(addresses)).await,
        );
    }
}

#[tokio::test]
#[ignore = "needs Envoy: set ENVOY to its path, and UPDATE_GOLDEN=1 to record its answers"]
async fn envoy_answers_as_recorded() {
    let world = Fixture::new().await;
    for case in cases() {
        let saved = world.bootstrap(&case);
        let admin_file = saved.path().with_extension("admin");
        let _envoy = Command::new(std::env::var_os("ENVOY").expect("ENVOY is not set"))
            .args([
                "--disable-hot-restart",
                "--concurrency",
                "1",
                "-l",
                "error",
                "-c",
            ])
            .arg(saved.path())
            .arg("--admin-address-path")
            .arg(&admin_file)
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let admin = || {
            std::fs::read_to_string(&admin_file)
                .ok()?
                .parse::<SocketAddr>()
                .ok()
        };
        eventually("Envoy", async || match admin() {
            Some(admin) => Client::http1(admin).await.get("/ready").await.status == 200,
            None => false,
        })
        .await;
        let listeners = Client::http1(admin().unwrap())
            .await
            .get("/listeners")
            .await
            .text();
        let addresses = listeners
            .lines()
            .map(|line| line.split_once("::").unwrap().1.parse().unwrap());
        let transcript = world.transcript(&case, &Vec::from_iter(addresses)).await;
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            std::fs::write(case.with_extension("txt"), &transcript).unwrap();
        }
        compare(&case, &transcript);
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/integration/envoy/cases")
}

fn cases() -> Vec<PathBuf> {
    let files = std::fs::read_dir(folder())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let cases: Vec<_> = files
        .filter(|path| path.extension().unwrap() != "txt")
        .collect();
    assert!(!cases.is_empty());
    cases
}

fn compare(case: &Path, transcript: &str) {
    let recorded = std::fs::read_to_string(case.with_extension("txt")).unwrap();
    let [recorded, got] = [&*recorded, transcript].map(|text| Vec::from_iter(text.split("\n> ")));
    let differing = recorded
        .iter()
        .zip(&got)
        .filter(|(recorded, got)| recorded != got);
    let shown: String = differing
        .map(|(recorded, got)| format!("\nrecorded: {recorded}\ngot: {got}\n"))
        .collect();
    assert!(recorded == got, "{}:{shown}", case.display());
}

struct Fixture {
    ca: Identity,
    mount: Mount,
    filter_peers: FilterPeers,
    misbehaving: [(&'static str, Backend); 2],
    backends: [(&'static str, Backend); 5],
}

impl Fixture {
    async fn new() -> Self {
        let ca = Identity::new_ca("ca.test");
        let mount = Mount::of(&ca.issue("app.test"), &ca);
        let backends = [
            ("$APP", Backend::echo().await),
            (
                "$MUTUAL",
                Backend::presenting(&ca.issue("backend.test"), Some(&ca)).await,
            ),
            (
                "$STRANGER",
                Backend::presenting(&Identity::new("backend.test"), None).await,
            ),
            ("$SILENT", Backend::new(|_| std::future::pending()).await),
            ("$HANGS_UP", Backend::accepting(async |_| {}).await),
        ];
        let file = |name| format!("{{filename: {}}}", mount.path(name));
        let secret = |name, body| {
            let kind = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret";
            let text = format!("resources: [{{'@type': {kind}, name: {name}, {body}}}]");
            std::fs::write(mount.path(&format!("{name}.yaml")), text).unwrap();
        };
        secret(
            "pair",
            format!(
                "tls_certificate: {{certificate_chain: {}, private_key: {}}}",
                file("tls.crt"),
                file("tls.key")
            ),
        );
        secret(
            "trust",
            format!("validation_context: {{trusted_ca: {}}}", file("ca.crt")),
        );
        Self {
            ca,
            mount,
            filter_peers: FilterPeers::new().await,
            misbehaving: super::backends::misbehaving().await,
            backends,
        }
    }

    fn bootstrap(&self, case: &Path) -> BootstrapFile {
        let mut text = std::fs::read_to_string(case)
            .unwrap()
            .replace("$CERTS/", &self.mount.path(""));
        for (blank, backend) in self.backends.iter().chain(&self.misbehaving) {
            text = text.replace(blank, &backend.address.port().to_string());
        }
        BootstrapFile::new(self.filter_peers.fill_bootstrap(&text))
    }

    async fn transcript(&self, case: &Path, listeners: &[SocketAddr]) -> String {
        let mut transcript = String::new();
        for line in std::fs::read_to_string(case.with_extension("txt"))
            .unwrap()
            .lines()
        {
            if !line.starts_with('<') {
                transcript += &format!("{line}\n");
            }
            if let Some(request) = line.strip_prefix("> ") {
                let request = self.filter_peers.fill_request(request);
                let response = self.ask(&request, listeners).await;
                let answer = response.map_or("no reply".into(), describe);
                transcript += &format!("< {}\n", without_tokens(&answer));
            }
        }
        transcript
    }

    async fn ask(&self, line: &str, listeners: &[SocketAddr]) -> Option<FullResponse> {
        let mut parts = line.split(" | ");
        let words = Vec::from_iter(parts.next().unwrap().split(' '));
        let [listener, protocol, method, target] = words[..] else {
            panic!("{line}")
        };
        let address = listeners[listener.parse::<usize>().unwrap()];
        let mut request = Request::builder().method(method).uri(target);
        let mut content = String::new();
        for (name, value) in parts.map(|header| header.split_once(':').unwrap()) {
            match name {
                "body" => content = value.trim().to_owned(),
                _ => request = request.header(name, value.trim()),
            }
        }
        let over_tls = async |connector| {
            let stream = connect_tls(address, "app.test", &connector).await;
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            Client::over(stream, is_http2).await
        };
        let mut client = match protocol {
            "h1" | "h1.0" => Client::http1(address).await,
            "h2c" => Client::h2c(address).await,
            "tls" => over_tls(tls_client(&["h2", "http/1.1"])).await,
            "tls-stranger" => over_tls(Identity::new("cart.test").client()).await,
            name if let Some(name) = name.strip_prefix("sni-") => {
                let tcp = tokio::net::TcpStream::connect(address).await.unwrap();
                let (connector, name) = (tls_client(&["h2", "http/1.1"]), name.to_owned());
                let handshake = connector.connect(name.try_into().unwrap(), tcp);
                let stream = soon("a handshake", handshake).await.ok()?;
                let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                Client::over(stream, is_http2).await
            }
            name => {
                over_tls(
                    self.ca
                        .issue(name.strip_prefix("tls-as-").unwrap())
                        .client(),
                )
                .await
            }
        };
        if protocol == "h1.0" {
            request = request.version(Version::HTTP_10);
        }
        FullResponse::read(
            client
                .send(request.body(body(content)).unwrap())
                .await
                .ok()?,
        )
        .await
        .ok()
    }
}

fn describe(response: FullResponse) -> String {
    let is_from_app = response.headers.contains_key("echo-uri");
    // The words of a failure are each proxy's own.
    if !is_from_app && matches!(response.status, 400 | 403 | 426 | 431 | 502..) {
        return response.status.to_string();
    }
    if let Some(challenge) = response.headers.get("www-authenticate") {
        let error = challenge.to_str().unwrap().split_once("error=");
        return format!(
            "{} | {}",
            response.status,
            error.map_or("no token", |(_, error)| error)
        );
    }
    let uuid = Regex::new("^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$")
        .unwrap();
    // For a peer on loopback, Envoy gives an address of its own host.
    let appends_peer = !response.saw("x-envoy-external-address").is_empty();
    let compared = response
        .headers
        .keys()
        .filter(|name| !UNCOMPARED.contains(&name.as_str()));
    let mut fields = BTreeSet::from_iter(compared.map(|name| {
        let values = response
            .headers
            .get_all(name)
            .iter()
            .map(|value| value.to_str().unwrap());
        let value = Vec::from_iter(values).join(",");
        match name == "saw-x-forwarded-for" && appends_peer {
            true => format!("{name}: {}PEER", value.trim_end_matches(|c| c != ',')),
            false => format!("{name}: {}", uuid.replace(&value, "UUID")),
        }
    }));
    for usual in DEFAULT_HEADERS
        .iter()
        .filter(|usual| is_from_app || usual.starts_with("server"))
    {
        let name = usual.split_inclusive(':').next().unwrap();
        if !fields.remove(*usual) && !fields.iter().any(|field| field.starts_with(name)) {
            fields.insert(format!("{name} NONE"));
        }
    }
    let is_plain = !response.body.is_empty() && !response.headers.contains_key("content-encoding");
    let body = is_plain.then(|| format!("{:?}", String::from_utf8_lossy(&response.body)));
    Vec::from_iter(
        [response.status.to_string()]
            .into_iter()
            .chain(body)
            .chain(fields),
    )
    .join(" | ")
}
