//! The flags that limit what one object, and one namespace, may ask for.

use crate::translate::{Amounts, Budgets};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Budgets")]
pub(crate) struct BudgetArgs {
    /// The most rules in one Ingress or route, counted on each host
    #[arg(long, value_name = "N", default_value_t = Budgets::default().object.rules)]
    max_object_rules: u32,

    /// The most hosts in one Ingress or route
    #[arg(long, value_name = "N", default_value_t = Budgets::default().object.hosts)]
    max_object_hosts: u32,

    /// The most regexes in one Ingress or route
    #[arg(long, value_name = "N", default_value_t = Budgets::default().object.regexes)]
    max_object_regexes: u32,

    /// The total length of the regexes in one Ingress or route, weighted by their compiled size
    #[arg(long, value_name = "N", default_value_t = Budgets::default().object.regex_length)]
    max_object_regex_length: u32,

    /// The most rules in one namespace, counted on each host
    #[arg(long, value_name = "N", default_value_t = Budgets::default().namespace.rules)]
    max_namespace_rules: u32,

    /// The most hosts in one namespace
    #[arg(long, value_name = "N", default_value_t = Budgets::default().namespace.hosts)]
    max_namespace_hosts: u32,

    /// The most regexes in one namespace
    #[arg(long, value_name = "N", default_value_t = Budgets::default().namespace.regexes)]
    max_namespace_regexes: u32,

    /// The total length of the regexes in one namespace, weighted by their compiled size
    #[arg(long, value_name = "N", default_value_t = Budgets::default().namespace.regex_length)]
    max_namespace_regex_length: u32,
}

impl From<BudgetArgs> for Budgets {
    fn from(args: BudgetArgs) -> Self {
        Self {
            object: Amounts {
                rules: args.max_object_rules,
                hosts: args.max_object_hosts,
                regexes: args.max_object_regexes,
                regex_length: args.max_object_regex_length,
            },
            namespace: Amounts {
                rules: args.max_namespace_rules,
                hosts: args.max_namespace_hosts,
                regexes: args.max_namespace_regexes,
                regex_length: args.max_namespace_regex_length,
            },
        }
    }
}
