//! `gunwale -c envoy.json`: the proxy in place of an Envoy with a static bootstrap.

mod args;
mod drains;

use std::io::{self, Write};
use std::path::Path;

use std::time::Duration;

use tracing::warn;

pub(super) use args::Args;
pub(super) use drains::Drains;

use super::serve::{Addresses, ProxyConfig, Settings, serve};
use super::{Failure, default_limits, failed};
use crate::control::{StaticSource, read_file};
use crate::manifest::document;
use crate::proxy::Limits;
use crate::telemetry::{LogFormat, TraceSettings};
use crate::translate::{Bootstrap, BootstrapSummary};

/// Envoy's default for any stream on which nothing moves.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let file = (args.config_path.as_deref()).unwrap_or(Path::new("--config-yaml"));
    // Envoy exits with 1, whatever the cause.
    let (outline, mut local) = load(file, args.config_yaml.as_deref()).map_err(failed)?;
    if !args.serves() {
        let missing = Vec::from_iter(local.missing().iter().cloned());
        if !missing.is_empty() {
            return Err(failed(missing.join("\n")));
        }
        let _ = writeln!(io::stdout(), "configuration '{}' OK", file.display());
        return Ok(());
    }
    let drain_time = Duration::from_secs(args.drain_time_s.into());
    let settings = Settings {
        workers: args.concurrency.map(|workers| workers.max(1)),
        access_log: outline.access_log.is_some().then_some(LogFormat::Json),
        drain_timeout: drain_time,
        admin_allow: Default::default(),
        limits: Limits {
            stall_timeout: STALL_TIMEOUT,
            ..default_limits()
        },
    };
    let config = ProxyConfig {
        admin: outline.admin,
        local: Some(local),
        // Each cluster has a cap of its own.
        max_service_requests: Some(u32::MAX),
        drains: Some(Drains::new(outline.is_inbound, drain_time)),
        traces: outline.collector.and_then(TraceSettings::for_collector),
        log_destination: outline.access_log.unwrap_or_default(),
        ..ProxyConfig::new(outline.listeners, settings)
    };
    serve(config, |addresses| {
        write_admin_address(addresses, args.admin_address_path.as_deref())
    })
}

fn load(file: &Path, inline: Option<&str>) -> Result<(BootstrapSummary, StaticSource), String> {
    let bytes = inline.map_or_else(|| read_file(file), |text| Ok(text.as_bytes().into()))?;
    let root = document(&bytes, file).map_err(|error| error.to_string())?;
    let bootstrap = Bootstrap::new(root, file);
    let outline = bootstrap.outline()?;
    for warning in &outline.warnings {
        warn!("{warning}");
    }
    Ok((outline, StaticSource::new(bootstrap.into_static_config())))
}

fn write_admin_address(addresses: &Addresses, path: Option<&Path>) {
    if let Some((address, path)) = addresses.admin.zip(path)
        && let Err(error) = std::fs::write(path, address.to_string())
    {
        warn!("cannot write {}: {error}", path.display());
    }
}
