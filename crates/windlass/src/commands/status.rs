//! `windlass status`: every app at a glance, or one app with its objects and pods.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use windlass_deploy::fleet::{Fleet, FleetView};
use windlass_deploy::{Access, Deployer};
use windlass_health::Status;
use windlass_manifest::{Diagnostic, Severity};

use super::{Outcome, block_on};
use crate::args::PlaceArgs;
use crate::output::{self, Format, FormatArg, fleet, status, targets, terminal};

const ONE_APP_READ_EVERY: Duration = Duration::from_secs(2);
/// A screen is drawn at least this often, since it shows ages.
const REDRAWN_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The app's name, or in a project that of its document [default: every app of the project, or of the namespace]
    app: Option<String>,

    /// Show the apps of all namespaces, and not those of a project
    #[arg(short = 'A', long, conflicts_with_all = ["app", "project", "targets", "namespace"])]
    all_namespaces: bool,

    /// Keep running, and show each change
    #[arg(short, long)]
    watch: bool,

    /// Exit with 1 unless there are apps, and each is healthy
    #[arg(long, conflicts_with = "watch")]
    exit_code: bool,

    #[command(flatten)]
    pub output: FormatArg,

    #[command(flatten)]
    place: PlaceArgs,
}

pub fn run(args: Args) -> Outcome {
    let format = args.output.format;
    block_on(async {
        let is_healthy = match &args.app {
            Some(app) if args.watch => return watch_app(&args.place.deployer(app).await?, format).await,
            Some(app) => show_app(&args.place.deployer(app).await?, format).await?,
            None if args.watch => return watch_fleet(&fleet_of(&args).await?, format).await,
            None => show_fleet(&fleet_of(&args).await?.read().await, format)?,
        };
        Ok(if args.exit_code && !is_healthy { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    })
}

async fn fleet_of(args: &Args) -> Result<Fleet, Vec<Diagnostic>> {
    let clusters = args.place.cluster.clusters();
    let project =
        if args.all_namespaces { None } else { args.place.whole_project(&clusters, Access::Concealed).await? };
    project
        .map_or_else(|| Ok(Fleet::of_cluster(&clusters, args.all_namespaces)), |it| Fleet::of_project(&it, &clusters))
}

/// Prints one app, and says whether it is healthy at each of its targets.
async fn show_app(deployer: &Deployer, format: Format) -> Result<bool, Vec<Diagnostic>> {
    let answers = deployer.status().await;
    let is_healthy = answers.iter().flatten().all(|answer| answer.value.status.health <= Status::Suspended);
    targets::print(answers, format, |_, found| status::json(found), |_, found| status::text(found))?;
    Ok(is_healthy)
}

/// Prints the fleet, and says whether it has apps and all are healthy.
fn show_fleet(view: &FleetView, format: Format) -> Result<bool, Vec<Diagnostic>> {
    if view.is_blind {
        return Err(view.warnings.iter().map(|it| Diagnostic { severity: Severity::Error, ..it.clone() }).collect());
    }
    output::report(&view.warnings);
    match (format, &view.namespace) {
        (Format::Json, _) => terminal::print_json(&json!({"apps": view.apps, "warnings": view.warnings}))?,
        (_, Some(namespace)) if view.apps.is_empty() => {
            terminal::tell(&format!("No apps in {}; -A looks in all namespaces.\n", terminal::printable(namespace)));
        }
        (_, None) if view.apps.is_empty() => terminal::tell("No apps.\n"),
        _ => terminal::print_styled(&fleet::text(view))?,
    }
    Ok(!view.apps.is_empty() && view.apps.iter().all(|app| app.is_healthy()))
}

fn is_screen(format: Format) -> bool {
    format == Format::Text && std::io::stdout().is_terminal()
}

async fn watch_app(deployer: &Deployer, format: Format) -> Outcome {
    let mut shown = None;
    while !terminal::is_closed() {
        let answers = deployer.status().await;
        let facts =
            answers.iter().map(|answer| answer.as_ref().map(|it| status::json(&it.value)).map_err(Clone::clone));
        let facts = Some(Vec::from_iter(facts));
        if facts != shown || is_screen(format) {
            if is_screen(format) {
                terminal::clear_screen()?;
            } else if shown.is_some() && format == Format::Text {
                terminal::print_data("\n")?;
            }
            if let Err(problems) = targets::print(answers, format, |_, it| status::json(it), |_, it| status::text(it)) {
                output::report(&problems);
            }
            shown = facts;
        }
        sleep(ONE_APP_READ_EVERY).await;
    }
    Ok(ExitCode::SUCCESS)
}

async fn watch_fleet(fleet: &Fleet, format: Format) -> Outcome {
    let (sender, mut views) = watch::channel(Arc::new(FleetView { is_loading: true, ..FleetView::default() }));
    let printing = async {
        let mut shown: Option<Arc<FleetView>> = None;
        while !terminal::is_closed() {
            let _ = timeout(REDRAWN_EVERY, views.changed()).await;
            let view = views.borrow_and_update().clone();
            match &shown {
                _ if is_screen(format) => {
                    terminal::clear_screen()?;
                    output::report(&view.warnings);
                    let room = terminal::height().saturating_sub(3 * view.warnings.len());
                    terminal::print_styled(&fleet::screen(&view, room))?;
                }
                None if view.is_loading => continue,
                None => drop(show_fleet(&view, format)?),
                Some(before) => show_changes(before, &view, format)?,
            }
            shown = Some(view);
        }
        Ok(ExitCode::SUCCESS)
    };
    tokio::select! {
        outcome = printing => outcome,
        () = fleet.follow(&sender) => Ok(ExitCode::SUCCESS),
    }
}

/// Prints a line for each row that has changed, or the JSON of all.
fn show_changes(before: &FleetView, now: &FleetView, format: Format) -> Result<(), Diagnostic> {
    output::report(&Vec::from_iter(now.warnings.iter().filter(|it| !before.warnings.contains(it)).cloned()));
    if format == Format::Json {
        let [before, now] = [before, now].map(|view| json!({"apps": view.apps, "warnings": view.warnings}));
        return if before == now { Ok(()) } else { terminal::print_json(&now) };
    }
    let mut earlier: HashMap<_, _> = before.apps.iter().map(|it| ((&it.place.context, &it.place.app), it)).collect();
    let mut lines = Vec::new();
    for app in &now.apps {
        let line = fleet::line(app);
        if earlier.remove(&(&app.place.context, &app.place.app)).is_none_or(|before| fleet::line(before) != line) {
            lines.push(line);
        }
    }
    lines.extend(earlier.values().map(|app| terminal::printable(format!("{} is gone", fleet::name(app)))));
    let time = Timestamp::now();
    terminal::print_data(&String::from_iter(lines.iter().map(|line| format!("{time:.0} {line}\n"))))
}
