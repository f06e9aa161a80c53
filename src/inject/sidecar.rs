//! What the user asks of the sidecar, and the flags that follow from it.

use std::str::FromStr;

use super::capture::Exclusions;
use super::inbound::{Address, Inbound};
use crate::source::cluster::parse_name;

/// The variable that holds the pod's namespace, and how the kubelet expands it in arguments.
pub(super) const NAMESPACE_VARIABLE: &str = "SIDECAR_NAMESPACE";
pub(super) const OWN_NAMESPACE: &str = "$(SIDECAR_NAMESPACE)";
pub(super) const CA_MOUNT: &str = "/ca";
pub(super) const POD_MOUNT: &str = "/pod";

const DEFAULT_ADMIN_PORT: u16 = 9901;
const DEFAULT_OUTBOUND: &str = "127.0.0.1:15001";

#[derive(Clone, Default)]
pub(crate) struct Sidecar {
    pub(crate) image: String,
    pub(crate) inbounds: Vec<Inbound>,
    /// The app sends its HTTP calls to the sidecar, as its `HTTP_PROXY`.
    pub(crate) is_http_proxy: bool,
    /// More entries for `NO_PROXY`.
    pub(crate) no_proxy: Vec<String>,
    /// If set, the pod's TCP is redirected to the sidecar.
    pub(crate) capture: Option<Exclusions>,
    pub(crate) uses_mutual_tls: bool,
    /// Plain text is still allowed, to and from pods that have no sidecar.
    pub(crate) is_permissive: bool,
    /// Without a ConfigMap, the CA is `ca.crt` in the certificate's Secret.
    pub(crate) ca: Option<CaConfigMap>,
    /// Further flags for `gunwale sidecar`.
    pub(crate) args: Vec<String>,
}

/// `NAME` or `NAME/KEY`.
#[derive(Clone, Debug)]
pub(crate) struct CaConfigMap {
    pub(super) name: String,
    pub(super) key: String,
}

impl FromStr for CaConfigMap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (name, key) = text.split_once('/').unwrap_or((text, "ca.crt"));
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if key.is_empty() || !key.bytes().all(is_allowed) {
            return Err("expected NAME or NAME/KEY, such as trust/bundle.pem".into());
        }
        Ok(Self {
            name: parse_name(name)?,
            key: key.into(),
        })
    }
}

impl Sidecar {
    /// The sidecar of a pod that these Services select. Naming them keeps their policies in force
    /// for a pod that starts while a Service is missing.
    pub(super) fn for_services(&self, names: &[&str]) -> Self {
        let mut sidecar = self.clone();
        if self.finds_services() && !names.is_empty() && !self.is_given("--service") {
            sidecar.args.push(format!("--service={}", names.join(",")));
        }
        sidecar
    }

    /// Whether the sidecar enforces the policies of every Service that selects its pod.
    pub(super) fn finds_services(&self) -> bool {
        (self.uses_mutual_tls || self.capture.is_some())
            && !self.inbounds.is_empty()
            && !self.is_given("--from")
    }

    pub(super) fn reads_policies(&self) -> bool {
        self.finds_services() || self.is_given("--service") || self.is_given("--pod-labels")
    }

    pub(super) fn is_given(&self, flag: &str) -> bool {
        !values(&self.args, flag).is_empty()
    }

    /// The flags after `--inbound`, `--cert` and `--key`. A flag that the user gives is not added.
    pub(super) fn flags(&self) -> Vec<String> {
        let is_given = |flag| self.is_given(flag);
        let mut wanted = Vec::new();
        let adds_outbound = self.is_http_proxy || self.capture.is_some();
        if adds_outbound {
            wanted.push(("--outbound", DEFAULT_OUTBOUND));
        }
        if (adds_outbound || self.reads_policies()) && !is_given("--from") {
            wanted.push(("--watch-namespace", OWN_NAMESPACE));
        }
        if self.uses_mutual_tls {
            let ca = match self.ca {
                Some(_) => "/ca/ca.crt",
                None => "/certs/ca.crt",
            };
            wanted.push(("--client-ca", ca));
            if self.makes_calls() {
                wanted.push(("--outbound-ca", ca));
            }
        }
        if self.finds_services() {
            wanted.push(("--pod-labels", "/pod/labels"));
        }
        wanted.retain(|(flag, _)| !is_given(flag));
        let added = wanted.iter().map(|(flag, value)| format!("{flag}={value}"));
        let switches = [
            ("--capture", self.capture.is_some()),
            (
                "--inbound-allow-plain",
                self.is_permissive && self.capture.is_some(),
            ),
            ("--outbound-allow-plain", self.is_permissive),
        ];
        let switches = switches
            .into_iter()
            .filter(|(flag, is_on)| *is_on && !is_given(flag));
        let added = added.chain(switches.map(|(flag, _)| flag.to_owned()));
        added.chain(self.args.iter().cloned()).collect()
    }

    /// The flags as the sidecar will read them, after the kubelet has expanded variables.
    pub(crate) fn expanded_flags(&self) -> Vec<String> {
        let expand = |flag: &String| flag.replace(OWN_NAMESPACE, "default");
        self.flags().iter().map(expand).collect()
    }

    /// A flag of the user's that works only with the rest of what capture adds to the pod.
    pub(crate) fn misplaced_flag(&self) -> Option<&'static str> {
        let mut flags = ["--capture", "--app-probe"].into_iter();
        flags.find(|flag| self.is_given(flag))
    }

    pub(crate) fn makes_calls(&self) -> bool {
        self.is_http_proxy || self.capture.is_some() || self.is_given("--outbound")
    }

    /// The address for the app's `HTTP_PROXY`.
    pub(super) fn http_proxy(&self) -> Result<Option<String>, String> {
        if self.capture.is_some() && !self.is_http_proxy {
            return Ok(None);
        }
        Ok(self.address("--outbound")?.map(|address| match address {
            Address::Port(port) => format!("http://127.0.0.1:{port}"),
            Address::Socket(address) => format!("http://{address}"),
        }))
    }

    /// The namespaces that the sidecar reads from the Kubernetes API.
    pub(super) fn watched_namespaces(&self) -> Vec<String> {
        let flags = self.flags();
        if !values(&flags, "--from").is_empty() {
            return Vec::new();
        }
        let lists = values(&flags, "--watch-namespace").into_iter();
        let names = lists.flat_map(|list| list.split(','));
        names.map(|name| name.trim().to_owned()).collect()
    }

    /// The sidecar's ports that other hosts connect to.
    pub(super) fn open_ports(&self) -> Result<Vec<u16>, String> {
        let listens = self.inbounds.iter().map(|inbound| inbound.listen.port());
        Ok(listens.chain([self.admin_port()?]).collect())
    }

    pub(super) fn admin_port(&self) -> Result<u16, String> {
        match self.address("--admin")? {
            Some(address) if address.is_loopback() => Err(format!(
                "the kubelet cannot probe --admin {address}; use 0.0.0.0 or [::]"
            )),
            address => Ok(address.map_or(DEFAULT_ADMIN_PORT, Address::port)),
        }
    }

    pub(super) fn address(&self, flag: &str) -> Result<Option<Address>, String> {
        let flags = self.flags();
        let parse = |value| Address::parse(value).ok_or(format!("{flag} needs a fixed IP:PORT"));
        values(&flags, flag).first().copied().map(parse).transpose()
    }
}

/// The values of a flag, which is written as `--flag=VALUE` or as `--flag VALUE`.
pub(super) fn values<'a>(args: &'a [String], flag: &str) -> Vec<&'a str> {
    let value = |(index, arg): (usize, &'a String)| match arg.strip_prefix(flag)? {
        "" => Some(args.get(index + 1).map_or("", String::as_str)),
        rest => rest.strip_prefix('='),
    };
    args.iter().enumerate().filter_map(value).collect()
}
