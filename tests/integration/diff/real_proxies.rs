//! Holds `diff` to two real proxies, on random manifests.
//!
//! Each rule sends to a backend that gives its name, so a response shows which rule took a request.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use fastrand::Rng;
use http::Request;

use super::{changes, ingress, secret};
use crate::harness::*;

const SEEDS: u64 = 40;
const REQUESTS: usize = 150;
const SERVICES: [&str; 6] = ["s0", "s1", "s2", "s3", "s4", "s5"];
const HOSTS: [&str; 4] = ["a.test", "b.a.test", "*.a.test", "*.test"];
const PATHS: [&str; 6] = ["/", "/a", "/a/b", "/ab", "/a/", "/b"];
const REGEXES: [&str; 5] = ["/a.*", "/[ab]+", "/a/[0-9]+", "/(a|b)/b.*", ".*/b"];
const GATEWAY_PORT: u16 = 18080;

fn pick<T: Copy>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())]
}

fn random_ingress(rng: &mut Rng, index: usize) -> String {
    let (path, annotations) = match rng.u8(..8) {
        0 => (
            format!("~{}", pick(rng, &REGEXES[..4])),
            vec![("use-regex", "true")],
        ),
        1 | 2 => (format!("={}", pick(rng, &PATHS)), vec![]),
        _ => (pick(rng, &PATHS).to_owned(), vec![]),
    };
    let access: &[_] = match rng.u8(..6) {
        0 => &[("auth-type", "basic"), ("auth-secret", "users")],
        _ => &[],
    };
    let host = if rng.u8(..6) == 0 {
        ""
    } else {
        pick(rng, &HOSTS)
    };
    let rule = format!("{path} {}", pick(rng, &SERVICES));
    ingress(
        &format!("i{index}"),
        host,
        &[&rule],
        &[&annotations, access].concat(),
    )
}

fn random_route(rng: &mut Rng, index: usize) -> String {
    let mut tests = vec![match rng.u8(..4) {
        0 => format!(
            "path: {{type: RegularExpression, value: '{}'}}",
            pick(rng, &REGEXES)
        ),
        1 => format!("path: {{type: Exact, value: {}}}", pick(rng, &PATHS)),
        _ => format!("path: {{value: {}}}", pick(rng, &PATHS)),
    }];
    let headers = [
        "headers: [{name: x-a, value: '1'}]",
        "headers: [{name: x-a, value: '2'}, {name: x-b, value: '1'}]",
        "headers: [{name: x-b, type: RegularExpression, value: '[12]+'}]",
    ];
    let others = [
        &headers[..],
        &["method: GET", "method: POST"],
        &["queryParams: [{name: q, value: '1'}]"],
    ];
    for choices in others {
        tests.extend((rng.u8(..3) == 0).then(|| pick(rng, choices).to_owned()));
    }
    let hosts = if rng.u8(..4) == 0 {
        String::new()
    } else {
        format!("'{}'", pick(rng, &HOSTS))
    };
    let rule = super::rule(&tests.join(", "), pick(rng, &SERVICES));
    format!(
        "---\napiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: {{name: r{index}}}\n\
         spec: {{parentRefs: [name: edge], hostnames: [{hosts}], rules: [{rule}]}}\n"
    )
}

type Sent = (String, String, Vec<(String, String)>);

fn random_request(rng: &mut Rng) -> Sent {
    let host = pick(
        rng,
        &[
            "a.test",
            "b.a.test",
            "c.a.test",
            "d.c.a.test",
            "c.test",
            "else.example",
        ],
    );
    let parts = ["/a", "/b", "/ab", "/1", "/A", "b", "a"];
    let mut path = String::from_iter((0..rng.usize(..4)).map(|_| pick(rng, &parts)));
    path = format!("/{}", path.trim_start_matches('/'));
    path += pick(rng, &["", "", if path.ends_with('/') { "" } else { "/" }]);
    let mut headers = Vec::new();
    for name in ["x-a", "x-b"] {
        headers.extend(rng.bool().then(|| {
            (
                name.to_owned(),
                pick(rng, &["1", "2", "12", "3"]).to_owned(),
            )
        }));
    }
    let url = format!("http://{host}{path}{}", pick(rng, &["", "?q=1", "?q=2"]));
    (pick(rng, &["GET", "POST", "PUT"]).to_owned(), url, headers)
}

/// The status and the backend, for a client without the password and for a client with it.
async fn observe(client: &mut Client, (method, url, headers): &Sent) -> Vec<String> {
    let uri: http::Uri = url.parse().unwrap();
    let mut seen = Vec::new();
    for password in [None, Some("Basic YW5uOnB3")] {
        let mut request = (Request::builder().method(&**method))
            .uri(uri.path_and_query().unwrap().as_str())
            .header("host", uri.host().unwrap());
        for (name, value) in headers {
            request = request.header(name, value);
        }
        if let Some(password) = password {
            request = request.header("authorization", password);
        }
        let response = client.fetch(request.body(body("")).unwrap()).await;
        seen.push(match response.status {
            200 => response.text(),
            status => status.to_string(),
        });
    }
    seen
}

async fn holds_for(random_object: fn(&mut Rng, usize) -> String, uses_gateway: bool) {
    let (mut backends, mut common) = (Vec::new(), secret("users", "auth: 'ann:{PLAIN}pw'"));
    for name in SERVICES {
        backends.push(Backend::with_text(name).await);
        common += &service(name, &[backends.last().unwrap()]);
    }
    let gateway = |address: &str| {
        let listeners =
            format!("{address}listeners: [{{name: http, protocol: HTTP, port: {GATEWAY_PORT}}}]");
        super::GATEWAY.replace(
            "listeners: [{name: http, protocol: HTTP, port: 80}]",
            &listeners,
        )
    };
    let (mut examples, mut differing) = (0, 0);
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let before = Vec::from_iter((0..rng.usize(2..9)).map(|index| random_object(rng, index)));
        let mut after = before.clone();
        for _ in 0..rng.usize(1..3) {
            let index = rng.usize(..after.len());
            match rng.u8(..3) {
                0 => after[index].clear(),
                1 => after[index] = random_object(rng, index),
                _ => after.push(random_object(rng, after.len())),
            }
        }
        let sides = [before, after].map(|objects| objects.concat() + &common);
        let context = format!("seed {seed}\n{}\n=====\n{}", sides[0], sides[1]);
        let found = changes(
            &(sides[0].clone() + &gateway("")),
            &(sides[1].clone() + &gateway("")),
        );

        let (mut proxies, mut clients) = (Vec::new(), Vec::new());
        for side in &sides {
            let ip = spare_address();
            let proxy =
                Proxy::start(side.clone() + &gateway(&format!("addresses: [value: {ip}], "))).await;
            let address = if uses_gateway {
                SocketAddr::new(ip, GATEWAY_PORT)
            } else {
                proxy.http
            };
            clients.push(Client::http1(address).await);
            proxies.push(proxy);
        }
        let mut on_both = async |sent: &Sent| {
            [
                observe(&mut clients[0], sent).await,
                observe(&mut clients[1], sent).await,
            ]
        };

        let mut reported = BTreeSet::new();
        for change in &found {
            let example = &change["example"];
            let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
            let headers = example["headers"].as_object().unwrap().iter();
            let headers = headers.map(|(name, value)| (name.clone(), text(value)));
            let seen = on_both(&(
                text(&example["method"]),
                text(&example["url"]),
                headers.collect(),
            ))
            .await;
            assert_ne!(seen[0], seen[1], "{change:#}\n{context}");
            let is_open = |seen: &[String]| SERVICES.contains(&&*seen[0]);
            let is_weakened = seen[0][0] == "401" && is_open(&seen[1]);
            assert_eq!(
                change["kind"] == "accessWeakened",
                is_weakened,
                "{change:#}\n{context}"
            );
            reported.insert(seen);
            examples += 1;
        }
        for _ in 0..REQUESTS {
            let sent = random_request(rng);
            let seen = on_both(&sent).await;
            differing += usize::from(seen[0] != seen[1]);
            assert!(
                seen[0] == seen[1] || reported.contains(&seen),
                "{sent:?} {seen:?}\n{found:#?}\n{context}"
            );
        }
    }
    assert!(
        examples > 20 && differing > 100,
        "{examples} examples, {differing} differing requests"
    );
}

#[tokio::test]
async fn changes_to_ingresses_are_real_and_complete() {
    holds_for(random_ingress, false).await;
}

#[tokio::test]
async fn changes_to_http_routes_are_real_and_complete() {
    holds_for(random_route, true).await;
}
