//! Capture's data path, between two network namespaces that stand for pods.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::*;

const SIDECAR_GROUP: u32 = 15001;
const SIDECAR_SOURCE: &str = "127.0.0.6";
const SERVER: [&str; 2] = ["10.1.0.2", "[fd01::2]"];
const CLUSTER_IPS: [&str; 2] = ["10.2.0.1", "[fd02::1]"];

#[tokio::test]
async fn calls_to_services_get_mutual_tls_and_other_calls_pass_through() {
    let Some([client, server]) = Namespace::pair() else {
        return;
    };
    let ca = Identity::new_ca("ca");
    let [caller, callee] =
        ["caller", "app.default.svc"].map(|name| Mount::of(&ca.issue(name), &ca));
    server.enter();
    let web = Backend::echo().await;
    start_greeters(&[2525, 2526, 2527]).await;
    capture("--sidecar-ports=8443,7443 --exclude-inbound-ports=2526-2527");
    let inbound = format!("--inbound=8443={},7443=2525/tcp", web.address.port());
    let _server = sidecar(&callee, &[&inbound], "").await;

    client.enter();
    // The second run must replace the rules of the first.
    capture("--sidecar-ports=9901 --exclude-outbound-cidrs=0.0.0.0/0,::/0");
    capture("--sidecar-ports=9901 --exclude-outbound-ports=2527");
    let proxy = sidecar(&caller, &[], &service()).await;
    for ip in CLUSTER_IPS {
        // The destination decides, whatever the Host is.
        let response = Client::http1(address(ip, 80)).await.get("/a").await;
        assert!(response.saw("x-forwarded-client-cert")[0].contains("DNS=caller"));
        assert_eq!(response.saw("host"), ["app.test"]);
        assert_eq!(
            Client::h2c(address(ip, 80)).await.get("/").await.status,
            200
        );
        assert_eq!(greeting(ip, 25).await.unwrap(), SIDECAR_SOURCE);
        // This port has no sidecar, and its pods would greet.
        assert!(greeting(ip, 26).await.is_err());
    }
    for (ip, own) in SERVER.into_iter().zip(["10.1.0.1", "fd01::1"]) {
        assert_eq!(greeting(ip, 2526).await.unwrap(), own);
        let mut stream = TcpStream::connect(address(ip, 2526)).await.unwrap();
        let (sent, mut received) = (noise(1 << 20), Vec::new());
        let (mut reader, mut writer) = stream.split();
        let writing = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
        let both = async { tokio::try_join!(writing, reader.read_to_end(&mut received)) };
        soon("a half-closed echo", both).await.unwrap();
        assert!(received.ends_with(&sent));
        let refused = greeting(ip, 2599).await.unwrap_err();
        assert_eq!(refused.kind(), io::ErrorKind::ConnectionReset);
    }
    assert!(greeting("127.0.0.1", 15002).await.is_err(), "a loop");

    // Without the sidecar, only excluded destinations can be reached.
    drop(proxy);
    let is_cut = async || greeting(SERVER[0], 2526).await.is_err();
    eventually("the sidecar to stop", is_cut).await;
    for (excluded, ip) in ["10.1.0.0/24", "fd01::2"].into_iter().zip(SERVER) {
        capture("--sidecar-ports=9901 --exclude-outbound-ports=2527");
        assert!(greeting(ip, 2527).await.is_ok() && greeting(ip, 2526).await.is_err());
        capture(&format!(
            "--sidecar-ports=9901 --exclude-outbound-cidrs={excluded}"
        ));
        for other in SERVER {
            assert_eq!(greeting(other, 2526).await.is_ok(), other == ip);
        }
    }
}

#[tokio::test]
async fn calls_to_the_pods_of_a_headless_service_get_mutual_tls() {
    let Some([client, server]) = Namespace::pair() else {
        return;
    };
    let ca = Identity::new_ca("ca");
    let [caller, callee] =
        ["caller", "app.default.svc"].map(|name| Mount::of(&ca.issue(name), &ca));
    server.enter();
    let web = Backend::echo().await;
    let web_port = web.address.port();
    start_greeters(&[2525, 2526]).await;
    capture("--sidecar-ports=8443,7443 --exclude-inbound-ports=2526");
    let inbound = format!("--inbound=8443={web_port},7443=2525/tcp");
    let _server = sidecar(&callee, &[&inbound], "").await;

    client.enter();
    capture("--sidecar-ports=9901");
    let headless = |ip: &str| {
        let listed = service().replace(SERVER[0], ip.trim_matches(['[', ']']));
        let (service, slice) = listed.split_once("\n---\n").unwrap();
        let [mut service, mut slice] =
            [service, slice].map(|text| text.parse::<serde_json::Value>().unwrap());
        service["spec"]["clusterIP"] = "None".into();
        service["spec"]["clusterIPs"] = json!(["None"]);
        slice["ports"][0]["port"] = web_port.into();
        slice["endpoints"][0]["conditions"] = json!({"ready": false});
        format!("{service}\n---\n{slice}\n")
    };
    let proxy = sidecar(&caller, &[], &headless("10.1.0.9")).await;
    for ip in SERVER {
        proxy.apply(headless(ip)).await;
        let response = Client::http1(address(ip, web_port)).await.get("/").await;
        assert!(response.saw("x-forwarded-client-cert")[0].contains("DNS=caller"));
        assert_eq!(greeting(ip, 2525).await.unwrap(), SIDECAR_SOURCE);
        // This port has no sidecar, and the pod would greet.
        assert!(greeting(ip, 2526).await.is_err());
    }
    drop(proxy);
    let is_cut = async || TcpStream::connect("127.0.0.1:15002").await.is_err();
    eventually("the sidecar to stop", is_cut).await;
    let _proxy = sidecar(&caller, &["--outbound-allow-plain"], &headless(SERVER[0])).await;
    assert_eq!(greeting(SERVER[0], 2525).await.unwrap(), SIDECAR_SOURCE);
    assert_eq!(greeting(SERVER[0], 2526).await.unwrap(), "10.1.0.1");
}

#[tokio::test]
async fn the_api_servers_service_passes_through() {
    let Some([client, server]) = Namespace::pair() else {
        return;
    };
    let ca = Identity::new_ca("ca");
    server.enter();
    start_greeters(&[443]).await;
    client.enter();
    capture("--sidecar-ports=9901");
    let spec = json!({"clusterIP": SERVER[0], "ports": [{"name": "https", "port": 443}]});
    let service = json!({"kind": "Service", "metadata": {"name": "kubernetes"}, "spec": spec});
    let mount = Mount::of(&ca.issue("caller"), &ca);
    let _proxy = sidecar(&mount, &[], &service.to_string()).await;
    assert_eq!(greeting(SERVER[0], 443).await.unwrap(), "10.1.0.1");
}

#[tokio::test]
async fn plain_text_from_outside_is_counted_and_refused_unless_it_is_allowed() {
    for (flag, outcome) in [
        (None, "refused"),
        (Some("--inbound-allow-plain"), "allowed"),
    ] {
        let Some([client, server]) = Namespace::pair() else {
            return;
        };
        let ca = Identity::new_ca("ca");
        let mount = Mount::of(&ca.issue("app.default.svc"), &ca);
        server.enter();
        let web = Backend::echo().await;
        start_greeters(&[2525, 2526]).await;
        capture("--sidecar-ports=8443,7443");
        let inbound = format!("--inbound=8443={},7443=2525/tcp", web.address.port());
        let flags = Vec::from_iter([&*inbound].into_iter().chain(flag));
        let proxy = sidecar(&mount, &flags, "").await;
        assert!(greeting(SERVER[0], 2525).await.is_ok(), "within the pod");
        assert_eq!(greeting("127.0.0.1", 2525).await.unwrap(), "127.0.0.1");

        client.enter();
        for ip in SERVER {
            // An app may ask for no password from 127.0.0.1.
            let source = (outcome == "allowed").then_some(SIDECAR_SOURCE);
            assert_eq!(greeting(ip, 2525).await.ok().as_deref(), source);
            assert_eq!(greeting(ip, 2526).await.is_ok(), outcome == "allowed");
            for private in [15001, 15002, 15003] {
                assert!(greeting(ip, private).await.is_err());
            }
            if outcome == "allowed" {
                let request = http::Request::get("/")
                    .header("host", "app.test")
                    .header("x-forwarded-client-cert", "DNS=admin");
                let mut client = Client::http1(address(ip, web.address.port())).await;
                let response = client.fetch(request.body(body("")).unwrap()).await;
                assert_eq!(response.status, 200);
                assert!(response.saw("x-forwarded-client-cert").is_empty());
            }
        }

        server.enter();
        for source in ["10.1.0.1", "fd01::1"] {
            let labels = format!(r#"source="{source}" port="2525" outcome="{outcome}""#);
            let series = format!("gunwale_plaintext_connections_total {labels}");
            assert_eq!(proxy.metric(&series).await, 1.0, "{series}");
        }
    }
}

/// A network namespace. A test has one thread, whose new sockets and processes are in the namespace
/// that it entered last.
struct Namespace(File);

impl Namespace {
    /// Two namespaces with a link between them. Returns `None` in a user namespace, which has no
    /// group for the sidecar.
    fn pair() -> Option<[Self; 2]> {
        let groups = std::fs::read_to_string("/proc/self/gid_map").unwrap();
        if !groups.contains(&u32::MAX.to_string()) {
            eprintln!("skipped: capture's tests need root");
            return None;
        }
        let holders = [(); 2].map(|()| {
            let mut holder = Command::new("unshare");
            holder.args(["--net", "sh", "-c", "echo; read line"]);
            let piped = std::process::Stdio::piped;
            let mut holder = holder.stdin(piped()).stdout(piped()).spawn().unwrap();
            io::Read::read_exact(holder.stdout.as_mut().unwrap(), &mut [0]).unwrap();
            holder
        });
        let ids = holders.each_ref().map(std::process::Child::id);
        let pair = ids.map(|id| Self(File::open(format!("/proc/{id}/ns/net")).unwrap()));
        pair[0].enter();
        ip(&format!(
            "link add eth0 type veth peer name eth0 netns {}",
            ids[1]
        ));
        for (namespace, host) in pair.iter().zip([1, 2]) {
            namespace.enter();
            ip("link set lo up");
            ip("link set eth0 up");
            ip(&format!("address add 10.1.0.{host}/24 dev eth0"));
            ip(&format!("address add fd01::{host}/64 dev eth0 nodad"));
            ip("route add default dev eth0");
            ip("-6 route add default dev eth0");
        }
        for mut holder in holders {
            holder.wait().unwrap();
        }
        Some(pair)
    }

    fn enter(&self) {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }
}

fn ip(arguments: &str) {
    crate::firewall::run("ip", arguments);
}

fn capture(flags: &str) {
    crate::firewall::run(env!("CARGO_BIN_EXE_gunwale"), &format!("capture {flags}"));
}

async fn sidecar(mount: &Mount, flags: &[&str], manifests: &str) -> Proxy {
    let (mut command, ca) = (Proxy::command(), mount.path("ca.crt"));
    command
        .gid(SIDECAR_GROUP)
        .args(["sidecar", "--capture", "--outbound=15001"]);
    command.args(["--client-ca", &ca, "--outbound-ca", &ca]);
    Proxy::start_by(command.args(mount.pair_flags()).args(flags), manifests).await
}

/// The Service `app`, as `inject --capture` leaves it.
fn service() -> String {
    let metadata = json!({
        "name": "app", "labels": {"kubernetes.io/service-name": "app"},
        "annotations": {"inject.gunwale.dev/ports": "80=8443,25=7443"},
    });
    let ports = |mail, other| {
        json!([
            {"name": "web", "port": 80}, {"name": "mail", "port": mail}, {"name": "other", "port": other},
            {"name": "tls", "port": 8443, "appProtocol": "https"}, {"name": "tls-3", "port": 7443},
        ])
    };
    let spec = json!({"clusterIPs": ["10.2.0.1", "fd02::1"], "ports": ports(25, 26)});
    let service = json!({"kind": "Service", "metadata": metadata, "spec": spec});
    let slice = json!({
        "kind": "EndpointSlice", "metadata": metadata,
        "ports": ports(2525, 2526), "endpoints": [{"addresses": [SERVER[0]]}],
    });
    format!("{service}\n---\n{slice}\n")
}

/// Servers that speak first: each sends its peer's address in a line, and then echoes.
async fn start_greeters(ports: &[u16]) {
    for &port in ports {
        let listener = TcpListener::bind(address("[::]", port)).await.unwrap();
        tokio::spawn(async move {
            while let Ok((mut stream, peer)) = listener.accept().await {
                tokio::spawn(async move {
                    let line = format!("{}\n", peer.ip().to_canonical());
                    stream.write_all(line.as_bytes()).await?;
                    let (mut reader, mut writer) = stream.split();
                    tokio::io::copy(&mut reader, &mut writer).await
                });
            }
        });
    }
}

async fn greeting(ip: &str, port: u16) -> io::Result<String> {
    let reading = async {
        let stream = TcpStream::connect(address(ip, port)).await?;
        let line = BufReader::new(stream).lines().next_line().await?;
        line.ok_or(io::ErrorKind::UnexpectedEof.into())
    };
    soon(&format!("a greeting from {ip}:{port}"), reading).await
}

fn address(ip: &str, port: u16) -> SocketAddr {
    format!("{ip}:{port}").parse().unwrap()
}
