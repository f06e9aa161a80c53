//! What each command's `--help` ends with.

pub(super) const OVERVIEW: &str = "Examples:
  gunwale demo
  gunwale check --from manifests/
  gunwale explain --from manifests/ https://shop.example.com/cart
  gunwale ingress --from manifests/

In place of Envoy: gunwale -c envoy.json. See gunwale envoy --help";

pub(super) const INGRESS: &str = "Examples:
  gunwale ingress --from manifests/
  gunwale ingress --context staging --ingress-class gunwale --http 127.0.0.1:8080
  gunwale ingress --compat ingress-nginx --configmap ingress-nginx/controller

The standard OTEL_* variables switch on tracing.";

pub(super) const SIDECAR: &str = "Examples:
  gunwale sidecar --inbound 8443=8080 --cert /certs/tls.crt --key /certs/tls.key
  gunwale sidecar --outbound 127.0.0.1:15001 --watch-namespace shop";

pub(super) const EGRESS: &str = "Examples:
  gunwale egress --allow api.example.com:443 --allow '*.cdn.example.com'";

pub(super) const CHECK: &str = "Examples:
  gunwale check --from manifests/
  gunwale check --from manifests/ --output json > old.json
  gunwale check --from manifests/ --baseline old.json
  gunwale check --compat ingress-nginx
  gunwale check --compat ingress-nginx --requests access.log";

pub(super) const EXPLAIN: &str = "Examples:
  gunwale explain --from manifests/ https://shop.example.com/cart
  gunwale explain --from manifests/ -X POST -H 'X-Canary: yes' --expect cart-v2 shop.example.com/cart
  gunwale explain --server http://localhost:9901 https://shop.example.com/cart";

pub(super) const DIFF: &str = "Examples:
  gunwale diff --before main/ --after branch/
  gunwale diff --before main/ --after branch/ --output markdown --fail-on accessWeakened,undecided
  gunwale diff --before main/ --after branch/ --requests access.log.gz
  gunwale diff --after shop.yaml";

pub(super) const INJECT: &str = "Examples:
  gunwale inject --from shop.yaml --inbound 8443=http --image REGISTRY/gunwale:TAG
  gunwale inject --from shop.yaml --inbound 8443=http --capture --mutual-tls --issuer cert-manager:ca
  gunwale inject --from shop.yaml --remove";

pub(super) const CAPTURE: &str = "Examples:
  gunwale capture --sidecar-ports 8443,9901 --exclude-outbound-cidrs 192.0.2.0/24

Run it only in a pod: without a sidecar, the network namespace loses all TCP. To undo it, run
nft delete table inet gunwale";

pub(super) const WEBHOOK: &str = "Examples:
  gunwale webhook --cert /certs/tls.crt --key /certs/tls.key --validate";

pub(super) const DEMO: &str = "Examples:
  gunwale demo
  gunwale demo --http 127.0.0.1:3000 --access-log text";

pub(super) const COMPLETIONS: &str = "Examples:
  gunwale completions bash > ~/.local/share/bash-completion/completions/gunwale
  gunwale completions fish > ~/.config/fish/completions/gunwale.fish";

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use crate::cli::Cli;

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        let whole = Cli::command();
        for command in whole.get_subcommands().chain([&whole]) {
            let help = command.get_after_help().unwrap().to_string();
            let lines = Vec::from_iter(help.lines().filter(|line| line.starts_with("  gunwale ")));
            assert!(!lines.is_empty(), "{}", command.get_name());
            for line in lines {
                let parts = line.split(" > ").next().unwrap().split('\'').enumerate();
                let words = parts.flat_map(|(index, part)| match index % 2 {
                    0 => part.split_whitespace().collect(),
                    _ => vec![part],
                });
                assert_eq!(
                    Cli::try_parse_from(words)
                        .err()
                        .map(|error| error.to_string()),
                    None
                );
            }
        }
    }
}
