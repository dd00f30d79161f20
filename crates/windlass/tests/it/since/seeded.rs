//! Random edits, after which no app may be missing whose manifests or health rules differ between the two trees.

use std::collections::BTreeMap;

use windlass_deploy::{Access, Clusters, Connection, Deployer, Inclusion, Overrides, Project};

use super::fleet::{Edit, Fleet, INCLUDING, OWN};
use super::inputs::{OF_INCLUDED_APPS, OF_OWN_APPS};
use crate::support::{RUNTIME, seeds};

const STEPS: usize = 4;

/// What each app comes to when it is rendered in full. The result is `None` if the project cannot be read.
fn render(fleet: &Fleet, project: &str) -> Option<BTreeMap<String, Option<String>>> {
    let connection = Connection { kubeconfig: Some(fleet.0.dir().join("no-kubeconfig")), ..Connection::default() };
    let clusters = Clusters::new(connection, None);
    let file = fleet.path(project);
    let mut project = Project::read(&file, &file, "fleet").ok()?;
    RUNTIME.block_on(async {
        project.include(Inclusion::new(&clusters, Access::Full)).await.ok()?;
        let deployer = Deployer::new(project, &clusters, Overrides::default());
        let mut apps = BTreeMap::new();
        for (unit, rendered) in deployer.project().units.iter().zip(deployer.preview(false).await) {
            let rules = deployer.project().health_rules(Some(&unit.app), &Overrides::default()).await;
            let text = rendered.ok().zip(rules.ok()).map(|(rendered, rules)| {
                let mut hasher = std::hash::DefaultHasher::new();
                rules.hash_meaning(&mut hasher);
                let settings = (&unit.target, &unit.namespace, unit.stage, unit.options(Default::default()));
                format!("{:?}", (rendered.objects, settings, std::hash::Hasher::finish(&hasher)))
            });
            apps.insert(unit.app.clone(), text);
        }
        Some(apps)
    })
}

/// Makes one of the edits of the tables, or else does something to any file or directory.
fn edit_at_random(fleet: &Fleet, random: &mut fastrand::Rng) -> String {
    let listing = fleet.0.git("-C repo/fleet ls-files -z").stdout;
    let files: Vec<_> = listing.split_terminator('\0').filter(|file| ![OWN, INCLUDING].contains(file)).collect();
    let [file, other] = [(); 2].map(|()| *random.choice(&files).unwrap());
    let directory = file.rsplit_once('/').map_or("new", |(directory, _)| directory);
    let names = ["new.yaml", "ignored.yaml", "more/new.yml", "kustomization.yaml", "Chart.yaml", "main.jsonnet"];
    let beside = format!("{directory}/{}", random.choice(names).unwrap());
    let target = format!("{}{other}", "../".repeat(file.matches('/').count()));
    let known: Vec<_> = OF_OWN_APPS.iter().chain(OF_INCLUDED_APPS).flat_map(|(edits, _)| *edits).collect();
    let edit = match random.u8(..12) {
        0 => Edit::Add(&beside),
        1 => Edit::Remove(random.choice([file, directory]).unwrap()),
        2 => Edit::Rename(file, &beside),
        3 => Edit::Link(file, &target),
        4..8 => Edit::Bump(file),
        _ => (*random.choice(&known).unwrap()).clone(),
    };
    fleet.edit(&edit);
    format!("{edit:?}")
}

#[test]
fn no_app_is_missed_whose_rendering_differs() {
    let (mut differing, mut left_out) = (0, 0);
    for seed in seeds(0..2) {
        let (fleet, mut random) = (Fleet::new(), fastrand::Rng::with_seed(seed));
        let project = if seed % 2 == 0 { OWN } else { INCLUDING };
        let mut before = render(&fleet, project).unwrap();
        assert!(before.values().all(Option::is_some), "{before:#?}");
        let mut history = Vec::new();
        for _ in 0..STEPS {
            let reference = fleet.0.git("-C repo rev-parse HEAD").stdout;
            for _ in 0..random.usize(2..6) {
                history.push(edit_at_random(&fleet, &mut random));
            }
            match random.u8(..3) {
                0 => fleet.edit(&Edit::Git("add -A")),
                1 => fleet.commit(),
                _ => {}
            }
            let Some(after) = render(&fleet, project) else { break };
            let chosen = fleet.chosen(project, &format!("--since {reference}"));
            for (app, rendering) in &after {
                let differs = before.get(app) != Some(rendering);
                assert!(!differs || chosen.contains(app), "seed {seed}: {app} is missed after {history:#?}");
                differing += usize::from(differs);
                left_out += usize::from(!chosen.contains(app));
            }
            // The next step compares with this tree, so the commit has to hold the ignored files too.
            fleet.edit(&Edit::Git("add -Af"));
            fleet.commit();
            before = after;
        }
    }
    assert!(differing > 0 && left_out > 0, "{differing} apps differed, and {left_out} were left out");
}
