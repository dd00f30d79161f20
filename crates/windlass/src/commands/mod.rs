//! The commands. Each turns its arguments into a call of a library, and prints the result.

pub mod agent;
pub mod apply;
pub mod apps;
pub mod build;
pub mod canary;
pub mod completions;
pub mod delete;
pub mod demo;
pub mod diff;
pub mod forget;
pub mod health;
pub mod history;
pub mod init;
pub mod list;
pub mod logs;
pub mod manual;
pub mod plan;
pub mod push;
pub mod render;
pub mod rollback;
pub mod sandbox;
pub mod status;
pub mod suspension;
pub mod ui;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::ExitCode;

use windlass_manifest::Diagnostic;

/// A command's exit code, or the problems that stopped it, which `main` reports.
pub type Outcome = Result<ExitCode, Vec<Diagnostic>>;

/// Runs the asynchronous part of a command. Commands that only render never pay for a runtime.
pub fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    // The page runs releases in tasks, which need as much stack as the main thread has for a command.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build();
    let runtime = runtime.map_err(|why| Diagnostic::error(format!("cannot start: {why}")))?;
    let outcome = runtime.block_on(work);
    windlass_render::stop_all_renders();
    // A read of standard input may still be blocked; it must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Listens at the address that `flag` has given. Without one it takes `default_port` on loopback, or else any free one.
fn bind(given: Option<SocketAddr>, default_port: u16, flag: &str) -> Result<(TcpListener, SocketAddr), Diagnostic> {
    let addresses = match given {
        Some(address) => vec![address],
        None => vec![(Ipv4Addr::LOCALHOST, default_port).into(), (Ipv4Addr::LOCALHOST, 0).into()],
    };
    let failed =
        |why| Diagnostic::error(format!("cannot listen at {}: {why}", addresses[0])).hint(format!("change {flag}"));
    let socket = TcpListener::bind(&addresses[..]).map_err(failed)?;
    let address = socket.local_addr().map_err(failed)?;
    Ok((socket, address))
}
