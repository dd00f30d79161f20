//! The simulated node: stands in for the kubelet, a volume provisioner and a load balancer. It runs no container.

mod addresses;
mod api;
mod claims;
mod logs;
mod pod;
mod registration;
mod server;

use std::path::Path;
use std::time::Duration;

use crate::credentials::Access;
use crate::directory::MARKER;
use crate::error::{Error, IoContext};
use crate::process::Process;
use api::Api;
pub(crate) use registration::is_schedulable;

pub(crate) const NAME: &str = "sandbox";
/// What the annotations that steer the simulation begin with.
const PREFIX: &str = "sandbox.windlass.dev/";

/// Plays the node of the sandbox in `dir`, which becomes the current directory, until it is killed.
/// Failed requests are passed to `log` and tried again.
pub async fn run(dir: &Path, log: fn(&str)) -> Result<(), Error> {
    let api = Api::connect(&Access::load(dir)?, log)?;
    let marker = std::path::absolute(dir.join(MARKER)).cannot("open", dir)?;
    let processes = Process::all_in(dir);
    std::env::set_current_dir(dir).cannot("enter", dir)?;
    let server = server::Server::bind(api.clone())?;
    let work = async {
        claims::create_classes(&api).await;
        tokio::join!(
            registration::keep(&api),
            pod::run_all(&api),
            claims::run(&api),
            addresses::run(&api),
            server.run()
        )
    };
    tokio::select! {
        _ = work => Ok(()),
        // With the directory gone, `down` can no longer find the processes.
        () = removal_of(&marker) => Process::stop_all(&processes),
    }
}

async fn removal_of(marker: &Path) {
    while marker.try_exists().unwrap_or(true) {
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
