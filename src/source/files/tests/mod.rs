mod parsing;
mod watching;

fn service(name: &str, port: u16) -> String {
    format!("---\nkind: Service\nmetadata:\n  name: {name}\nspec:\n  ports:\n  - port: {port}\n")
}
