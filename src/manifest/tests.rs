use std::path::Path;

use super::read;
use crate::api::Object;

pub(crate) fn service(name: &str, port: u16) -> String {
    format!("---\nkind: Service\nmetadata:\n  name: {name}\nspec:\n  ports:\n  - port: {port}\n")
}

const CLEAN: &str = "\
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  annotations:
    gunwale.dev/https-redirect: \"true\"
    nginx.org/number: \"1.10\"
spec:
  rules:
  - host: a.test
    http:
      paths:
      - path: /café
        pathType: Prefix
        backend: {service: {name: web, port: {number: 80}}}
";

const JSON: &str = r#"{"kind":"Ingress","metadata":{"name":"web","annotations":{
	"gunwale.dev\/https-redirect":true,"nginx.org/number":1.10,"other":"\ud83d\ude00"}},
	"spec":{"rules":[{"host":"a.test","http":{"paths":[{"path":"/caf\u00e9","pathType":"Prefix",
	"backend":{"service":{"name":"web","port":{"number":80}}}}]}}]}}"#;

fn parse(bytes: impl AsRef<[u8]>) -> Result<Vec<Object>, String> {
    let definitions = read(bytes.as_ref(), &Path::new("f").into(), Default::default())
        .map_err(|e| e.to_string())?
        .definitions;
    Ok(definitions
        .into_iter()
        .map(|definition| definition.object)
        .collect())
}

/// The objects with their line numbers blanked.
fn meaning(bytes: impl AsRef<[u8]>) -> String {
    let text = format!("{:?}", parse(bytes).unwrap());
    regex::Regex::new(r"line: \d+")
        .unwrap()
        .replace_all(&text, "")
        .into_owned()
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    for bytes in [
        windows.clone().into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        CLEAN.replace('\n', "\r").into_bytes(),
        [CLEAN.as_bytes(), b"# caf\xe9\n\x1a"].concat(),
    ] {
        assert_eq!(parse(bytes), parse(CLEAN));
    }
}

#[test]
fn utf32_and_utf16_without_a_bom_are_refused_with_the_cause() {
    let with_bom = format!("\u{feff}{CLEAN}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(CLEAN.encode_utf16().flat_map(unit));
    let utf32 =
        |text: &str, unit: fn(u32) -> [u8; 4]| text.chars().map(u32::from).flat_map(unit).collect();
    for bytes in [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        utf32(CLEAN, u32::to_le_bytes),
        utf32(&with_bom, u32::to_le_bytes),
        utf32(&with_bom, u32::to_be_bytes),
    ] {
        let error = parse(bytes).unwrap_err();
        assert!(
            error.starts_with("f:1:") && error.contains("UTF-32, UTF-16 without a BOM"),
            "{error}"
        );
    }
}

#[test]
fn spellings_of_one_object_agree() {
    let item = CLEAN.trim_end().replace('\n', "\n  ");
    let kindless = item.replace("kind: Ingress", "");
    for text in [
        JSON.to_owned(),
        format!("{{\"kind\":\"Pod\"}}\n{JSON}\n"),
        format!("[{JSON}]"),
        format!("{{\"kind\":\" list\",\"items\":[{JSON}]}}").replace(":80", ":80.0"),
        CLEAN.replace('"', ""),
        format!("# a\n---\n---\nnull\n---\n\u{feff}{CLEAN}...\n---\n# b\n"),
        format!("apiVersion: v1\nitems:\n- {item}\nkind: List\n"),
        format!("kind: IngressList\nitems:\n- {kindless}\n"),
        format!("{CLEAN}  tls:\n  defaultBackend: ~\nstatus: {{loadBalancer: {{}}}}\n"),
        format!("x-a: &a {{name: other, port: {{number: 80}}}}\n{CLEAN}")
            .replace("{name: web, port: {number: 80}}", "{name: web, <<: *a}"),
        CLEAN.replace(
            "{service: {name: web, port: {number: 80}}}",
            "{serviceName: web, servicePort: 80}",
        ),
        format!(
            "{CLEAN}---\napiVersion: serving.knative.dev/v1\nkind: Service\n---\nreplicas: 2\n"
        ),
        format!("{CLEAN}---\nkind: Deployment\nmetadata: {{labels: {{a: 1, a: 2}}}}\n"),
    ] {
        assert_eq!(meaning(&text), meaning(CLEAN), "{text}");
    }
}

#[test]
fn errors_give_line_and_cause() {
    let glued = service("a", 80) + &service("b", 80).replace("---\n", "");
    let laughs: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    for (text, start, cause) in [
        ("a: 1\nb: [\n", "f:2:", "unclosed"),
        ("a:\n  b: 1\n c: 2\n", "f:3:", "key"),
        ("a: 1\nname: {{ .Name }}\n", "f:2:", "render it first"),
        ("a: 1\nhost: *.example.com\n", "f:2:", "in quotes"),
        ("apiVersion: v1\nmetadata: {}\n", "f:1:", "no kind"),
        (&CLEAN.replace("Ingress", "Ingres"), "f:1:", "not a kind"),
        (&CLEAN.replace("Ingress", "Ingress."), "f:1:", "not a kind"),
        ("kind:\u{a0}Ingress\n", "f:1:", "no-break"),
        ("apiVers", "f:1:", "plain text"),
        ("a: 1\nb: \0\n", "f:2:", "zero byte"),
        ("a: &a [*a]\n", "f:1:", "alias"),
        (&glued, "f:8:", "---"),
        (&"[".repeat(200), "f:1:", ""),
        (&"- ".repeat(100_000), "f:1:", "deep"),
        (&format!("a0: &a0 x\n{laughs}"), "f:", "expand"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with(start) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_secret_is_never_quoted() {
    for value in [
        "\"HUSH",
        "HUSH: HUSH: HUSH",
        "*HUSH",
        "[HUSH]",
        "HUSH!",
        "!HUSH!HUSH x",
        "\"\\HUSH\"",
    ] {
        let text = format!("kind: Secret\nmetadata: {{name: s}}\ndata:\n  tls.key: {value}\n");
        let outcome = parse(text);
        assert!(
            outcome
                .as_ref()
                .map_or(true, |objects| !objects[0].meta().problems.is_empty())
        );
        assert!(!format!("{outcome:?}").contains("HUSH"), "{outcome:?}");
    }
}

/// However the file is truncated, no path may be served that the whole file does not name.
#[test]
fn a_file_cut_short_exposes_nothing_new() {
    for end in 0..CLEAN.len() {
        for object in parse(&CLEAN.as_bytes()[..end]).unwrap_or_default() {
            let Object::Ingress(ingress) = object else {
                continue;
            };
            for (rule, path) in ingress
                .rules
                .iter()
                .flat_map(|r| r.paths.iter().map(move |p| (r, p)))
            {
                let is_whole = rule.host.as_deref() == Some("a.test") && &*path.path == "/café";
                assert!(
                    is_whole || path.backend == crate::api::IngressBackend::Unusable,
                    "{end}"
                );
            }
        }
    }
}

#[test]
fn mangled_files_never_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut parsed = 0;
    for round in 0..3000 {
        let mut bytes = [CLEAN, JSON][round % 2].as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let (at, byte) = (
                rng.usize(..bytes.len()),
                rng.choice(b"-:&*<[]{}\"'|>#!%\n\t \0\xff").unwrap(),
            );
            bytes.splice(at..at + rng.usize(..2), [*byte]);
        }
        parsed += usize::from(parse(bytes).is_ok());
    }
    assert!((1..3000).contains(&parsed));
}
