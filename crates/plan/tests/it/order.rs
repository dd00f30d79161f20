//! The order of the steps: by phase, wave, kind and name, and providers before their users.

use windlass_plan::{Goal, Options, Plan, Wave};

use crate::Cluster;

/// Describes the order of a plan. Waves are parted by `;`, and batches by `,`.
fn layout(plan: &Plan) -> String {
    let wave = |wave: &Wave| {
        let names = wave
            .batches
            .iter()
            .map(|batch| batch.iter().map(|step| step.id.name.as_str()).collect::<Vec<_>>().join(" "));
        format!("{}/{}: {}", wave.phase, wave.wave, names.collect::<Vec<_>>().join(", "))
    };
    plan.waves.iter().map(wave).collect::<Vec<_>>().join("; ")
}

fn first_install(objects: &[&str]) -> Plan {
    Cluster::default().plan(objects, Goal::Apply, Options::default())
}

#[test]
fn objects_go_by_phase_wave_kind_and_name() {
    let cases: [(&[&str], &str); 5] = [
        (
            &[
                "Namespace/shop",
                "Job/migrate hook=PreSync",
                "CustomResourceDefinition/widgets",
                "Widget/w sync-wave=-1",
                "Rollout/api",
                "Deployment/web",
                "Service/svc",
                "ConfigMap/cfg",
                "Ingress/in sync-wave=1",
                "Job/smoke hook=PostSync",
            ],
            "PreSync/0: shop, migrate; Sync/-1: widgets, w; Sync/0: cfg, svc, web, api; Sync/1: in; PostSync/0: smoke",
        ),
        (&["Widget/c", "Rollout/b", "Widget/a", "Widget/d"], "Sync/0: a, b, c d"),
        (&["Job/j hook=PreSync,PostSync", "ConfigMap/a"], "PreSync/0: j; Sync/0: a; PostSync/0: j"),
        (
            &["Namespace/other sync-wave=5", "ConfigMap/a", "ConfigMap/b ns=other sync-wave=2"],
            "Sync/0: a; Sync/2: other, b",
        ),
        (&["Namespace/shop sync-wave=3", "CustomResourceDefinition/widgets sync-wave=-2"], "Sync/-2: shop, widgets"),
    ];
    for (objects, want) in cases {
        assert_eq!(layout(&first_install(objects)), want);
    }
}

#[test]
fn removal_goes_in_reverse_and_containers_go_last() {
    let objects = [
        "Namespace/other sync-wave=9",
        "CustomResourceDefinition/widgets",
        "Widget/w sync-wave=-1",
        "Deployment/web",
        "ConfigMap/cfg",
        "Ingress/in sync-wave=1",
    ];
    let plan = Cluster::with(&objects).plan(&[], Goal::Delete, Options { prune_data: true, ..Options::default() });
    assert_eq!(layout(&plan), "Prune/1: in; Prune/0: web, cfg; Prune/-1: w; Prune/0: widgets; Prune/9: other");
}

#[test]
fn providers_precede_their_users_whatever_the_waves_and_the_order_of_files() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let all = [
            "Namespace/other",
            "CustomResourceDefinition/widgets",
            "Widget/a ns=other",
            "Widget/b",
            "ConfigMap/c ns=other",
            "Job/d ns=other hook=PreSync",
        ];
        let waved: Vec<_> = all.iter().map(|object| format!("{object} sync-wave={}", rng.i8(-2..3))).collect();
        let mut objects: Vec<_> = waved.iter().map(String::as_str).collect();
        let plan = first_install(&objects);
        let place = |name| plan.steps().position(|step| step.id.name == name).unwrap();
        for (provider, user) in [("other", "a"), ("other", "c"), ("other", "d"), ("widgets", "a"), ("widgets", "b")] {
            assert!(place(provider) < place(user), "seed {seed}: {}", layout(&plan));
        }
        assert!(
            plan.waves.is_sorted_by(|a, b| (a.phase, a.wave) < (b.phase, b.wave)),
            "seed {seed}: {}",
            layout(&plan)
        );
        rng.shuffle(&mut objects);
        assert_eq!(layout(&first_install(&objects)), layout(&plan), "seed {seed}");
    }
}
