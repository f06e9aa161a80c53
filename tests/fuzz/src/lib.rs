//! The fuzz targets. The product's files are included by path, so that neither the Kubernetes
//! client nor a cryptography library has to be built.

#[path = "../../integration/differential/checks.rs"]
mod checks;
#[path = "../../integration/differential/generate.rs"]
mod generate;
#[path = "../../integration/differential/ours.rs"]
mod ours;
#[path = "../../../src/model/path.rs"]
mod path;
#[path = "../../integration/differential/reference.rs"]
mod reference;
#[path = "../../../src/wire/mod.rs"]
pub mod wire;

use http::{Method, Version};

pub fn requests(input: &[u8]) {
    checks::requests(input);
}

/// The first byte describes the request.
pub fn replies(input: &[u8]) {
    if let Some((&request, input)) = input.split_first() {
        let (method, client) = request_from(request);
        checks::replies(input, &method, client);
    }
}

pub fn paths(input: &[u8]) {
    let sent = format!("/{}", String::from_utf8_lossy(input));
    let Some(normal) = path::normalise_path(&sent) else {
        return assert!(sent.contains('%'), "refused {sent:?}");
    };
    assert_eq!(path::normalise_path(&normal).as_ref(), Some(&normal));
    assert!(normal.starts_with('/'), "{normal:?}");
    assert!(normal.bytes().all(|byte| byte.is_ascii_graphic()));
    let decoded = normal.to_ascii_lowercase().replace("%2e", ".");
    let has_dot_segment = decoded.split('/').any(|part| matches!(part, "." | ".."));
    assert!(!has_dot_segment, "{normal:?}");
}

/// Gives a target inputs to start from.
pub fn seed_corpus(target: &str) {
    let corpus = format!("{}/target/corpus/{target}", env!("CARGO_MANIFEST_DIR"));
    std::fs::create_dir_all(&corpus).unwrap();
    for number in 0..=u8::MAX {
        std::fs::write(format!("{corpus}/seed-{number}"), seed(target, number)).unwrap();
    }
}

fn seed(target: &str, number: u8) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(number.into());
    let mut bytes = match target {
        "requests" => generate::requests(&mut rng).bytes,
        "replies" => {
            let stream = generate::replies(&mut rng, &request_from(number).0);
            [vec![number], stream.bytes].concat()
        }
        _ => "a/./%2e%2E/../.b//%2f%7e%25é".into(),
    };
    if rng.bool() {
        generate::mutate(&mut rng, &mut bytes);
    }
    bytes
}

fn request_from(byte: u8) -> (Method, Version) {
    let method = if byte & 1 == 0 {
        Method::GET
    } else {
        Method::HEAD
    };
    let version = if byte & 2 == 0 {
        Version::HTTP_11
    } else {
        Version::HTTP_10
    };
    (method, version)
}
