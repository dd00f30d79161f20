//! `windlass ui`: serves the page that shows and steers the fleet.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use futures::FutureExt;
use windlass_deploy::Clusters;
use windlass_manifest::Diagnostic;
use windlass_ui::{Checkout, Entrance, PlanRequest, Server, Settings};

use super::{Outcome, bind, block_on};
use crate::args::{PlaceArgs, SettleArg};
use crate::output::terminal;
use crate::signals;

const DEFAULT_PORT: u16 = 7470;
const TOKEN_VARIABLE: &str = "WINDLASS_UI_TOKEN";

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen. Port 0 picks a free one [default: 127.0.0.1:7470, or else a free port]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,

    /// Offer no action. A page that others can reach is read-only anyway, unless they sign in
    #[arg(long)]
    read_only: bool,

    /// Let visitors sign in with Kubernetes tokens, and see and act with their own rights
    #[arg(long, conflicts_with_all = ["project", "targets"])]
    sign_in: bool,

    /// A host under which the page is reached, as behind a proxy; can be repeated
    #[arg(long = "host", value_name = "NAME[:PORT]")]
    hosts: Vec<String>,

    /// The path that a proxy serves the page under, such as /windlass
    #[arg(long, value_name = "PATH", value_parser = parse_base_path)]
    base_path: Option<String>,

    /// Show the apps of all namespaces, even in the directory of a project
    #[arg(short = 'A', long, conflicts_with_all = ["project", "targets", "namespace"])]
    all_namespaces: bool,

    #[command(flatten)]
    settle: SettleArg,

    #[command(flatten)]
    place: PlaceArgs,
}

fn parse_base_path(text: &str) -> Result<String, String> {
    let is_plain = |part: &str| part.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    let parts: Vec<_> = text.split('/').filter(|part| !part.is_empty()).collect();
    if !parts.iter().all(|part| is_plain(part)) {
        return Err("use only letters, digits, `-`, `_` and `/`".into());
    }
    Ok(parts.iter().map(|part| format!("/{part}")).collect())
}

pub fn run(args: Args) -> Outcome {
    if let Some(request) = PlanRequest::of_parent() {
        return block_on(async {
            let clusters = args.place.cluster.clusters();
            terminal::print_json(&request.answer(checkout(args.place, &clusters).as_ref(), &clusters).await)?;
            Ok(ExitCode::SUCCESS)
        });
    }
    let (socket, address) = bind(args.listen, DEFAULT_PORT, "--listen")?;
    let is_shared = !address.ip().is_loopback() || !args.hosts.is_empty();
    let is_read_only = args.read_only || (is_shared && !args.sign_in);
    let token = std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned());
    block_on(async {
        let clusters = args.place.cluster.clusters();
        let settings = Settings {
            hosts: args.hosts,
            base_path: args.base_path.unwrap_or_default(),
            entrance: if args.sign_in { Entrance::SignIn } else { Entrance::Token(token) },
            is_read_only,
            settle: args.settle.settle,
            // A checkout is the server's own, and so not for visitors with rights of their own.
            checkout: if args.sign_in || args.all_namespaces { None } else { checkout(args.place, &clusters) },
            in_all_namespaces: clusters.namespace.is_none(),
        };
        let server = Server::new(socket, clusters, settings, signals::catch()?).await?;
        terminal::print_data(&format!("{}\n", server.address()))?;
        let why = if is_read_only && !args.read_only { " It is read-only, since others can reach it." } else { "" };
        terminal::tell(&format!("Serving the page until Ctrl-C.{why}\n"));
        server.run().await?;
        Ok(ExitCode::SUCCESS)
    })
}

/// The project that the flags name, or that of the current directory. A namespace names the apps instead.
fn checkout(place: PlaceArgs, clusters: &Clusters) -> Option<Checkout> {
    let file = place.project.file(None);
    // A project that was asked for and is missing is reported when it is read.
    let file = if place.project.is_given() {
        file.unwrap_or_default()
    } else {
        file.filter(|_| clusters.namespace.is_none())?
    };
    let (place, clusters) = (Arc::new(place), clusters.clone());
    let read = move |access| {
        let (place, clusters) = (place.clone(), clusters.clone());
        async move {
            let no_apps = || {
                let problem = Diagnostic::error("the project has no app in that context");
                problem.hint("add -A to show the apps that the cluster has").into()
            };
            place.whole_project(&clusters, access).await?.ok_or_else(no_apps)
        }
        .boxed()
    };
    Some(Checkout { file, read: Box::new(read) })
}
