//! The clusters that Applications go to, and that the repository does not describe.

use windlass_import::Reading;
use windlass_manifest::{ErrorKind, Node};

use super::Lines;
use super::trial::Trials;
use crate::fields::{Fields, map};

/// An Application on a new cluster may hold further ones, but hardly this deep.
const MOST_ROUNDS: usize = 4;

/// Adds a line for each such cluster, and returns what the includes give with them.
pub fn add_destinations(trials: &Trials, lines: &mut Lines) -> Vec<Reading> {
    let mut readings = trials.read(&lines.include, &lines.clusters);
    for _ in 0..MOST_ROUNDS {
        let before = lines.clusters.clone();
        let apps = readings.iter().flat_map(|reading| &reading.apps);
        let lost = apps.filter(|app| app.problems.iter().any(|problem| problem.kind == ErrorKind::UnknownCluster));
        for line in lost.filter_map(|app| app.cluster.as_deref()).map(line_for) {
            match lines.clusters.iter_mut().find(|known| known.text("name") == line.text("name")) {
                Some(known) => *known = line,
                None => lines.clusters.push(line),
            }
        }
        if lines.clusters == before {
            break;
        }
        readings = trials.read(&lines.include, &lines.clusters);
    }
    readings
}

/// A cluster that is known only by its address is named after the host in that.
fn line_for(destination: &str) -> Node {
    let Some((_, rest)) = destination.split_once("://") else { return map([("name", destination.into())]) };
    map([("name", rest.trim_end_matches('/').trim_end_matches(":443").into()), ("server", destination.into())])
}
