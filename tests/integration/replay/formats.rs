//! The forms that a log can have.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::harness::{Backend, Proxy, service};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// One of the two requests is in the change from `shop("api")` to `shop("new")`.
fn two_lines() -> String {
    default_line("/api/a", 200, "api") + &default_line("/b", 200, "web")
}

fn replay(log: impl AsRef<[u8]>, flags: &[&str]) -> Value {
    diff_json(&shop("api"), &shop("new"), log, flags)
}

#[tokio::test]
async fn each_format_that_the_proxy_writes_is_replayed() {
    let app = Backend::echo().await;
    let manifests = shop("api") + &service("api", &[&app]) + &service("web", &[&app]);
    for flag in ["--access-log=json", "--access-log=text", COMPAT] {
        let proxy = Proxy::start_with(&manifests, &[flag]).await;
        for target in ["/api/a?b=c", "/x/../%61pi", "/apix", "/last"] {
            assert_eq!(proxy.get(target).await.status, 200);
        }
        let report = replay(proxy.printed("/last").await.join("\n"), &[]);
        assert_eq!(counts(&report), [2, 2, 4], "{flag}");
        assert_eq!(report["changes"][0]["traffic"]["share"], 0.5);
    }
}

#[test]
fn prefixes_line_ends_and_encodings_change_nothing() {
    let own_text = r#"2026-01-02T03:04:05.678Z status=200 method="GET" host="App.test:80" path="/api" scheme="http" client="::1" user_agent="a \" path=\"/\"""#;
    let plain = two_lines() + &own_line("GET", "app.test", "/") + own_text + "\n";
    let each =
        |edit: &dyn Fn(&str) -> String| String::from_iter(plain.lines().map(edit)).into_bytes();
    let time = "2026-01-02T03:04:05.123456789Z";
    let utf16 = "\u{feff}".encode_utf16().chain(plain.encode_utf16());
    let (first, second) = plain.split_at(30);
    for log in [
        each(&|line| format!("{line}\r\n\r\n")),
        each(&|line| format!("\u{feff}{line}\n")),
        each(&|line| format!("[pod/nginx-1/controller] {line}\n")),
        each(&|line| format!("[pod/nginx-1/controller] {time} {line}\n")),
        each(&|line| format!("2026-01-02T03:04:05.123456789+01:00 stdout F {line}\n")),
        each(&|line| {
            format!(
                "{time} stdout P {}\n{time} stdout F {}\n",
                &line[..40],
                &line[40..]
            )
        }),
        each(&|line| {
            format!(
                "{}\n",
                json!({"log": format!("{line}\n"), "stream": "stdout"})
            )
        }),
        utf16.flat_map(u16::to_le_bytes).collect(),
        gzip(&plain),
        [gzip(first), gzip(second)].concat(),
    ] {
        let (report, shown) = (replay(&log, &[]), String::from_utf8_lossy(&log));
        assert_eq!(counts(&report), [2, 2, 4], "{shown}");
        assert_eq!(report["requests"]["lines"], 4, "{shown}");
    }
}

#[test]
fn several_files_and_standard_input_add_up() {
    let files = Files::new();
    let [before, after] =
        ["api", "new"].map(|name| files.write(&format!("{name}.yaml"), shop(name)));
    let (plain, packed) = (
        files.write("1.log", two_lines()),
        files.write("2.log.gz", gzip(&two_lines())),
    );
    let empty = files.write("3.log", "");
    let words = [
        "diff",
        "-ojson",
        "--before",
        &before,
        "--after",
        &after,
        "--requests",
        &plain,
        &packed,
    ];
    let report = parsed(&run(
        &[&words[..], &["--requests", "-", &empty]].concat(),
        &two_lines(),
    ));
    assert_eq!(counts(&report), [3, 3, 6]);
    assert_has(
        &report["requests"]["notes"].to_string(),
        "3.log\\\" is empty",
    );

    let missing = run(&[&words[..], &["missing.log"]].concat(), "");
    assert_eq!((missing.status, &*missing.stdout), (2, ""));
    assert_has(&missing.stderr, "cannot read the log \"missing.log\"");
}

#[test]
fn unusable_lines_are_counted_by_cause_and_never_quoted() {
    let junk = |request: &str| default_line("/", 400, "web").replace("GET / HTTP/1.1", request);
    let lines = [
        "I0102 03:04:05.000000       7 controller.go:1] \"Backend successfully reloaded\"\n".into(),
        "2026/01/02 03:04:05 [error] 1#1: request: \"GET /api?token=hunter2 HTTP/1.1\"\n".into(),
        "2026-01-02T03:04:05.678901Z  INFO listening\n".into(),
        junk(r"\x16\x03\x01\x02hunter2"),
        junk(""),
        junk("CONNECT a.test:443 HTTP/1.1"),
        junk("GET /%zz HTTP/1.1"),
        "[192.0.2.7] [02/Jan/2026:03:04:05 +0000] TCP 200 0 0 0.001\n".into(),
        own_line("CONNECT", "", "/").replace("http", "tcp"),
        default_line(&"/hunter2".repeat(300_000), 200, "web"),
        default_line("/elsewhere", 200, "api"),
        "{\"status\":200,\"method\":\"GET\",\"path\":\"/hunter2\n".into(),
    ];
    let log = [
        lines.concat().as_bytes(),
        b"\xff\x00\x1b[2J\n",
        two_lines().as_bytes(),
    ]
    .concat();
    let report = replay(&log, &[]);
    assert_eq!(counts(&report), [1, 1, 2]);
    assert_eq!(report["requests"]["lines"], 15);
    assert_eq!(
        unusable(&report),
        json!({"message": 3, "invalidRequest": 4, "notHttp": 2, "tooLong": 1, "noHost": 1, "unknownFormat": 2})
    );
    for format in ["-otext", "-omarkdown", "-ojson"] {
        let text = diff(&shop("api"), &shop("new"), &log, &[format]).stdout;
        assert_has(&text, "access.log:10");
        assert!(
            !text.contains("hunter2") && !text.contains('\x1b'),
            "{text}"
        );
    }
}

#[test]
fn a_truncated_gzip_gives_its_first_lines() {
    let second = gzip(&two_lines());
    let report = replay(
        [&gzip(&two_lines().repeat(3))[..], &second[..30]].concat(),
        &[],
    );
    assert_eq!(counts(&report), [3, 3, 6]);
    assert_eq!(unusable(&report), json!({"truncated": 1}));

    let lines = (0..5000).map(|number| default_line(&format!("/api/{number}"), 200, "api"));
    let whole = gzip(&String::from_iter(lines));
    let report = replay(&whole[..whole.len() / 2], &[]);
    assert!((2000..3000).contains(&counts(&report)[0]), "{report}");
    assert_eq!(unusable(&report), json!({"truncated": 1}));
}

#[test]
fn a_log_without_a_usable_line_is_bad_input() {
    let joined = two_lines().replace('\n', "\r");
    for (log, cause) in [
        ("", "is empty"),
        ("a;b;c\n", "--requests-format"),
        (&joined, "the format is not known"),
    ] {
        let outcome = diff(&shop("api"), &shop("new"), log, &[]);
        assert_eq!((outcome.status, &*outcome.stdout), (2, ""));
        assert_has(&outcome.stderr, cause);
    }
    for (flag, cause) in [
        ("--requests-format=$status $host", "it has no $request"),
        ("--requests-host=https://app.test", "one host name"),
    ] {
        let outcome = diff(&shop("api"), &shop("new"), two_lines(), &[flag]);
        assert_eq!(outcome.status, 2);
        assert_has(&outcome.stderr, cause);
    }
}

#[test]
fn a_given_format_is_read() {
    for (format, line) in [
        (
            r#"{"agent": "$http_user_agent", "status": $status, "host": "$host", "uri": "$request_uri"}"#,
            r#"{"agent": "a\", \"status\": \\", "status": 200, "host": "app.test", "uri": "/\u0061pi"}"#,
        ),
        (
            "$time_iso8601 $upstream_addr $upstream_status $request_method $scheme://$host$request_uri",
            "2026-01-02T03:04:05+00:00 10.1.0.1:80, 10.1.0.2:80 : 10.1.0.3:80 502, 502 : 200 GET http://app.test/api?a",
        ),
        (
            "$time_local $request ${http_host}|$status",
            "02/Jan/2026:03:04:05 +0000 GET /\\x61pi/\\xC3\\xA9 HTTP/2.0 APP.test.:80|200",
        ),
        (
            r#"$host\t\"$uri$is_args$args\""#,
            "app.test\t\"/api/100%?a=b\"",
        ),
        (
            "\"$request\"\n",
            "\"GET http://ann:hunter2@app.test/api HTTP/1.1\"",
        ),
    ] {
        let report = replay(line, &["--requests-format", format]);
        assert_eq!(counts(&report), [1, 1, 1], "{format}");
        let is_noted = report["requests"]["notes"]
            .to_string()
            .contains("only $uri");
        assert_eq!(is_noted, format.contains("$uri"), "{format}");
    }
}

#[test]
fn the_format_is_taken_from_the_config_map() {
    let data =
        json!({"log-format-upstream": "$msec|$unknown|$host|$request_uri|$proxy_upstream_name\n"});
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ingress-nginx-controller"}, "data": data});
    let [before, after] = ["api", "new"].map(|name| format!("{}---\n{config_map}\n", shop(name)));
    let log = "1.5|a b|app.test|/api|default-api-80\n";
    let flags = [COMPAT, "--configmap=default/ingress-nginx-controller"];
    assert_eq!(counts(&diff_json(&before, &after, log, &flags)), [1, 1, 1]);
    assert_eq!(
        backends::check_json(&before, log, &[])["requests"]["same"],
        1
    );
}
