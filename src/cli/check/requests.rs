//! With `--requests`: compares our choice of backend with nginx's access log.

use std::error::Error;

use crate::cli::default_limits;
use crate::cli::flags::requests::RequestArgs;
use crate::control::{LoadedObjects, Options, Snapshot};
use crate::inspect::diff::{BackendReport, Side, compare_backends};

pub(super) async fn compare(
    args: RequestArgs,
    loaded: &LoadedObjects,
    options: &Options,
) -> Result<Option<BackendReport>, Box<dyn Error>> {
    let Some(compat) = (options.routing.compat.as_ref()).filter(|_| args.names_logs()) else {
        return Ok(None);
    };
    // Compiling the tables uses up a snapshot, and the rest of the report needs one too.
    let snapshot = Snapshot::of_copy(loaded, options).await?;
    let log = args.into_log(&snapshot, options);
    let side = Side::new(snapshot, compat.listeners.clone(), &default_limits())?;
    Ok(log.map(|log| compare_backends(&side, &log)).transpose()?)
}
