use super::*;

async fn assert_forwarded(pair: &mut Pair, host: &str, sent: &[u8], expected: &[u8]) {
    let text = sent.escape_ascii();
    let [request, _] = (pair.get(host, sent, &[]).await).unwrap_or_else(|| panic!("{text}"));
    let in_http1 = [b"GET ", expected, b" "].concat();
    let in_http2 = [&[expected.len() as u8], expected].concat();
    assert!(
        request.starts_with(&in_http1) || contains(&request, in_http2),
        "{text} became {}",
        request.escape_ascii()
    );
}

#[tokio::test]
async fn a_target_is_forwarded_byte_for_byte_and_logged() {
    for mut pair in Pair::every(&[]).await {
        for (sent, logged) in [
            (&br#"/q?query=up{job="x"}>0"#[..], "/q"),
            (br#"/<a>"b"`c`{d}|^"#, r#"/<a>"b"`c`{d}|^"#),
            (b"/caf\xe9/x?name=Jos\xe9", "/caf%E9/x"),
            (b"/latin?\xe9=\xc3\xa9%e9", "/latin"),
            ("/é?é".as_bytes(), "/%C3%A9"),
            (b"/b/./key", "/b/key"),
            (b"/b/a/../c", "/b/c"),
            (b"/b/%7Ex%c3%a9?X-Amz-Signature=%2f", "/b/~x%C3%A9"),
            (b"/b//d/%2e%2e/e%2f%20;f", "/b//e%2F%20;f"),
        ] {
            assert_forwarded(&mut pair, "app.test", sent, sent).await;
            assert_eq!(pair.proxy.logged("path", logged).await["status"], 200);
        }
    }
}

#[tokio::test]
async fn a_query_keeps_its_bytes_when_the_path_changes() {
    for mut pair in Pair::every(&[]).await {
        for query in [&b"?a=\xe9&b=%e9"[..], "?a=é".as_bytes(), br#"?a={"b"}>0"#] {
            for (host, sent, expected) in [
                ("app.test", "/../a", "/a"),
                ("rewrite.test", "/old/./%7Ea", "/new/~a"),
            ] {
                let [sent, expected] =
                    [sent, expected].map(|path| [path.as_bytes(), query].concat());
                assert_forwarded(&mut pair, host, &sent, &expected).await;
            }
        }
    }
}

#[tokio::test]
async fn a_target_cannot_break_the_request_line() {
    for mut pair in Pair::every(&[]).await {
        for target in [
            &b"/\xe9 b"[..],
            b"/\xe9\x00",
            b"/\xe9\x7f",
            b"/\xe9#b",
            b"\xe9/",
            b"http://\xe9/",
        ] {
            assert_eq!(pair.get("app.test", target, &[]).await, None);
        }
        assert!(pair.received.is_empty());
    }
}
