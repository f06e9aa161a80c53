//! Data flows one way: sources → translate → model → tables → proxy.

use std::path::Path;

const KUBERNETES: [&str; 6] = [
    "kube::",
    "k8s_openapi",
    "crate::api",
    "crate::source",
    "crate::translate",
    "crate::control",
];

fn assert_avoids(path: &Path, forbidden: &[&str]) {
    if path.is_dir() {
        return path
            .read_dir()
            .unwrap()
            .for_each(|entry| assert_avoids(&entry.unwrap().path(), forbidden));
    }
    let source = std::fs::read_to_string(path).unwrap();
    for name in forbidden {
        assert!(!source.contains(name), "{} uses {name}", path.display());
    }
}

#[test]
fn the_data_plane_knows_neither_kubernetes_nor_the_layers_above() {
    let layers = ["model", "telemetry", "wire", "upstream", "table", "proxy"];
    for (index, layer) in layers.iter().enumerate() {
        let above: Vec<_> = layers[index + 1..]
            .iter()
            .map(|layer| format!("crate::{layer}"))
            .collect();
        let forbidden: Vec<_> = above.iter().map(String::as_str).chain(KUBERNETES).collect();
        assert_avoids(
            &Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("src")
                .join(layer),
            &forbidden,
        );
    }
}
