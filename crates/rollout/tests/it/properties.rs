//! Random steps, sizes and interruptions: traffic never points at missing capacity, and every release ends.

use fastrand::Rng;
use jiff::SignedDuration;
use windlass_rollout::{CanaryPhase, Progress, Scale, Step};

use crate::world::World;
use crate::{ROUTED, read};

const SEEDS: u64 = 1500;
/// The router goes on sending by an old weight for less than this after it has acknowledged a new one.
const DELAY: i64 = 5;

fn random_world(rng: &mut Rng) -> World {
    let is_routed = rng.u8(..4) > 0;
    let step = |rng: &mut Rng| match rng.u8(..if is_routed { 10 } else { 7 }) {
        0..4 => format!("{{setWeight: {}}}", [0, 100, rng.u8(1..100), rng.u8(1..100)][rng.usize(..4)]),
        4 | 5 => format!("{{pause: {{duration: {}}}}}", rng.u8(..20)),
        6 => "{pause: {}}".into(),
        7 => format!("{{setCanaryScale: {{replicas: {}}}}}", rng.u8(1..9)),
        8 => format!("{{setCanaryScale: {{weight: {}}}}}", rng.u8(1..=100)),
        _ => "{setCanaryScale: {matchTrafficWeight: true}}".into(),
    };
    let steps: Vec<_> = (0..rng.u8(..8)).map(|_| step(rng)).collect();
    let routing = if is_routed { ROUTED } else { "service: web" };
    let spec = format!("{routing}, scaleDownDelaySeconds: {DELAY}, steps: [{}]", steps.join(", "));
    World::new(read(&spec, "").unwrap(), rng.i64(1..=20), rng.bool())
}

/// Checks the cluster as it is against the `load` that it carries, in pods.
fn check(world: &World, load: i64, seed: u64) {
    let (weight, canary, stable) = (world.effective, world.pods.available, world.stable.available);
    let state = || format!("seed {seed}: {weight}% on {canary}+{stable} pods for {load}: {:?}", world.progress);
    if !world.is_routed() {
        return assert!(canary + stable >= load, "{}", state());
    }
    // Whoever fixes the canary's size has said what carries its weight.
    let fixed = world.canary.steps.iter().filter_map(|step| match step {
        Step::Scale(Scale::Replicas(count)) => Some(count * 100),
        Step::Scale(Scale::Percent(percent)) => Some(load * percent),
        _ => None,
    });
    assert!(canary * 100 >= fixed.fold(load * weight, i64::min), "{}", state());
    assert!(stable * 100 >= load * (100 - weight), "{}", state());
}

fn disturb(world: &mut World, rng: &mut Rng, load: i64) {
    match rng.u8(..150) {
        0 => world.progress.withdraw(None, "aborted".into()),
        1 => world.progress.supersede(),
        2 => world.progress.promote_fully(),
        3..6 if world.progress.is_open() => world.progress.promote(),
        // Nobody is running it for a while.
        6..10 => world.now += SignedDuration::from_secs(rng.i64(0..2000)),
        // An autoscaler takes away the pods that the traffic has left.
        10..20 if world.track().is_autoscaled && world.is_routed() && world.progress.phase == CanaryPhase::Stepping => {
            let least = world.written.min(world.effective).min(world.acknowledged).min(world.track().weight);
            world.stable.scale(((load * (100 - least) + 99) / 100).max(1).min(world.stable.replicas));
            world.stable.report();
        }
        _ => return,
    }
    world.progress.resume(world.now);
}

/// Returns how it ended.
fn play(seed: u64) -> CanaryPhase {
    let mut rng = Rng::with_seed(seed);
    let mut world = random_world(&mut rng);
    let (load, mut acknowledged_at) = (world.stable.replicas, world.now);
    for _ in 0..5000 {
        disturb(&mut world, &mut rng, load);
        if world.now >= acknowledged_at + SignedDuration::from_secs(DELAY - 1) || rng.bool() {
            world.effective = world.acknowledged;
        }
        let result = world.decide();
        assert_eq!(result.stuck, None, "seed {seed}");
        if result.is_held {
            world.progress.promote();
        }
        let mut writes = [0, 1, 2];
        rng.shuffle(&mut writes);
        // It is killed after any of them, and the next run knows only what was stored.
        let done = if rng.u8(..5) == 0 { rng.usize(..3) } else { 3 };
        for which in &writes[..done] {
            world.write(*which);
            check(&world, load, seed);
        }
        if done < 3 {
            world.progress =
                serde_json::from_str::<Progress>(&serde_json::to_string(&world.progress).unwrap()).unwrap();
        }
        if world.progress.is_over() {
            world.pods.scale(0);
            check(&world, load, seed);
            return world.progress.phase;
        }
        world.now += SignedDuration::from_secs(1);
        if world.acknowledged != world.written && rng.bool() {
            (world.effective, world.acknowledged, acknowledged_at) = (world.acknowledged, world.written, world.now);
        }
        for deployment in [&mut world.stable, &mut world.pods] {
            (0..rng.u8(..4)).for_each(|_| deployment.start_a_pod());
            rng.bool().then(|| deployment.report());
        }
        check(&world, load, seed);
    }
    panic!("seed {seed} never ends: {:?}", world.progress);
}

#[test]
fn traffic_never_points_at_missing_capacity() {
    let endings: Vec<_> = (0..SEEDS).map(play).collect();
    let promoted = endings.iter().filter(|phase| **phase == CanaryPhase::Promoted).count();
    assert!((200..endings.len() - 200).contains(&promoted), "both endings must be tried, not {promoted} promotions");
}
