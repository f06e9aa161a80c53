//! Modules import in one direction. Each path in the source is resolved, through re-exports too, to
//! the module that defines what it names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};

/// For each module, its children from the lowest layer to the highest. A child may use only those
/// before it. Every child that is a folder must be listed.
const LAYERS: &[(&str, &[&str])] = &[
    (
        "",
        &[
            "catch_panic",
            "redact",
            "http_client",
            "model",
            "telemetry",
            "wire",
            "upstream",
            "table",
            "proxy",
            "api",
            "manifest",
            "translate",
            "source",
            "writer",
            "control",
            "inspect",
            "inject",
            "webhook",
            "admin",
            "cli",
        ],
    ),
    (
        "proxy",
        &[
            "error",
            "principal",
            "identity",
            "oidc",
            "tls",
            "overload",
            "worker",
            "context",
            "filter",
            "forward",
            "request",
            "downstream",
            "server",
            "dry_run",
        ],
    ),
    (
        "translate",
        &[
            "core",
            "policy",
            "annotations",
            "ingress",
            "gateway",
            "sidecar",
            "traffic_route",
            "knative",
            "route_policy",
            "routing",
        ],
    ),
    (
        "translate::core",
        &["budget", "options", "secrets", "services", "foreign"],
    ),
    (
        "translate::ingress",
        &["hosts", "context", "settings", "planner", "nginx"],
    ),
    (
        "translate::gateway",
        &[
            "catalog",
            "resolver",
            "backend_tls",
            "external_auth",
            "listener",
            "layout",
            "attach",
            "route",
            "virtual_hosts",
            "mesh",
            "addresses",
            "status",
        ],
    ),
    (
        "translate::gateway::route",
        &[
            "matching",
            "filters",
            "settings",
            "access",
            "builder",
            "foreign",
            "policies",
            "backends",
            "rules",
            "mesh",
            "listener_filters",
        ],
    ),
    (
        "translate::sidecar",
        &["inbound", "mesh", "outbound", "egress", "envoy"],
    ),
    (
        "inspect::diff::replay",
        &[
            "request_log",
            "hosts",
            "outcomes",
            "upstreams",
            "traffic",
            "backends",
        ],
    ),
];
/// This layer and those below it know nothing of Kubernetes.
const TOP_OF_DATA_PLANE: &str = "proxy";
const MAX_FILES_IN_A_FOLDER: usize = 20;

type ItemPath = Vec<String>;

#[derive(Default)]
struct Crate {
    modules: BTreeSet<ItemPath>,
    /// What each `use` declares, and the path that it gives for it.
    imports: BTreeMap<ItemPath, ItemPath>,
    /// Each path outside tests, with the module that it is written in.
    paths: Vec<(ItemPath, ItemPath)>,
    current: ItemPath,
}

impl Crate {
    fn read() -> Self {
        let mut all = Self::default();
        all.read_module(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lib.rs"));
        all
    }

    fn read_module(&mut self, file: &Path) {
        self.modules.insert(self.current.clone());
        let source = syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap();
        for item in &source.items {
            match item {
                syn::Item::Mod(child)
                    if child.attrs.iter().any(|one| one.path().is_ident("cfg")) => {}
                syn::Item::Mod(child) if child.content.is_none() => {
                    let base = file.with_file_name(child.ident.to_string());
                    let file = if base.is_dir() {
                        base.join("mod.rs")
                    } else {
                        base.with_extension("rs")
                    };
                    self.current.push(child.ident.to_string());
                    self.read_module(&file);
                    self.current.pop();
                }
                other => self.visit_item(other),
            }
        }
    }

    fn add_import(&mut self, tree: &syn::UseTree, mut path: ItemPath) {
        let (name, alias) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_import(&step.tree, path);
            }
            syn::UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.add_import(tree, path.clone()));
            }
            syn::UseTree::Glob(_) => return self.paths.push((self.current.clone(), path)),
            syn::UseTree::Name(leaf) => (&leaf.ident, None),
            syn::UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        let declared = [
            &self.current[..],
            &[alias.unwrap_or(path[path.len() - 1].clone())],
        ]
        .concat();
        self.imports.insert(declared, path.clone());
        self.paths.push((self.current.clone(), path));
    }

    /// The module that defines what `path` names in `module`. An error names another crate, or a local item.
    fn resolve(&self, module: &[String], path: &[String]) -> Result<ItemPath, String> {
        let mut found = module.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let inside = [&found[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => found.clear(),
                "super" => drop(found.pop()),
                "self" => {}
                _ if self.modules.contains(&inside) => found = inside,
                // `use fastrand::fastrand` would otherwise lead to itself.
                _ => match self
                    .imports
                    .get(&inside)
                    .filter(|target| target[0] != *segment)
                {
                    Some(target) => {
                        return self.resolve(&found, &[target, &path[index + 1..]].concat());
                    }
                    None if index == 0 => return Err(segment.clone()),
                    None => break,
                },
            }
        }
        Ok(found)
    }
}

impl Visit<'_> for Crate {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_import(&item.tree, Vec::new());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|one| one.ident.to_string());
        if path.segments.len() > 1 {
            self.paths.push((self.current.clone(), segments.collect()));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments =
            call.parse_body_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated);
        arguments
            .iter()
            .flatten()
            .for_each(|argument| self.visit_expr(argument));
        visit::visit_macro(self, call);
    }
}

/// The position of the layer of `parent` that holds `module`.
fn layer(parent: &str, order: &[&str], module: &[String]) -> Option<usize> {
    let depth = parent.split_terminator("::").count();
    let child = module
        .get(depth)
        .filter(|_| module[..depth].join("::") == parent)?;
    order.iter().position(|name| name == child)
}

#[test]
fn no_layer_uses_one_above_it() {
    let (all, mut faults, mut checked) = (Crate::read(), BTreeSet::new(), 0);
    let top_of_data_plane = layer("", LAYERS[0].1, &[TOP_OF_DATA_PLANE.to_owned()]);
    for (user, path) in &all.paths {
        let is_fault = match all.resolve(user, path) {
            Ok(used) => LAYERS.iter().any(|(parent, order)| {
                let layers = layer(parent, order, user).zip(layer(parent, order, &used));
                checked += usize::from(layers.is_some_and(|(user, used)| user != used));
                layers.is_some_and(|(user, used)| user < used)
            }),
            Err(name) => {
                matches!(name.as_str(), "kube" | "k8s_openapi")
                    && layer("", LAYERS[0].1, user) <= top_of_data_plane
            }
        };
        faults.extend(is_fault.then(|| format!("{} uses {}", user.join("::"), path.join("::"))));
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(
        checked > 1000,
        "only {checked} paths between layers were found"
    );
}

#[test]
fn every_folder_has_a_layer_and_few_files() {
    let all = Crate::read();
    let mut sizes = BTreeMap::<&[String], usize>::new();
    for module in all.modules.iter().filter(|module| !module.is_empty()) {
        *sizes.entry(&module[..module.len() - 1]).or_default() += 1;
    }
    for (&folder, &size) in &sizes {
        assert!(
            size <= MAX_FILES_IN_A_FOLDER,
            "{folder:?} has {size} modules"
        );
        let Some((name, parent)) = folder.split_last() else {
            continue;
        };
        let order = LAYERS.iter().find(|(own, _)| *own == parent.join("::"));
        assert!(
            order.is_none_or(|(_, order)| order.contains(&name.as_str())),
            "{folder:?} is in no layer"
        );
    }
}

#[test]
fn a_re_export_is_followed_to_the_module_that_defines_it() {
    let words = |text: &str| Vec::from_iter(text.split("::").map(str::to_owned));
    let all = Crate::read();
    let resolved = all.resolve(&words("cli::serve"), &words("crate::proxy::Limits"));
    assert_eq!(resolved, Ok(words("proxy::worker::limits")));
}
