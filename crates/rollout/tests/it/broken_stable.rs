//! Stable pods that are broken hold up neither an abort nor the next revision.

use jiff::SignedDuration;
use windlass_rollout::{CanaryPhase, Progress, Track};

use crate::world::World;
use crate::{ROUTED, read};

/// A canary that is paused at `weight`, beside four stable pods of which none is available.
fn paused(routing: &str, weight: i64, shows_trouble: bool) -> World {
    let spec = format!("{routing}, steps: [{{setWeight: {weight}}}, {{pause: {{}}}}]");
    let mut world = World {
        is_stable_broken: true,
        shows_trouble,
        timeout: SignedDuration::from_secs(20),
        ..World::new(read(&spec, "").unwrap(), 4, false)
    };
    world.play();
    assert_eq!((world.progress.phase, world.track().weight), (CanaryPhase::Stepping, weight));
    world
}

#[test]
fn the_next_revision_takes_over_what_the_canary_serves_and_is_promoted() {
    for routing in [ROUTED, "service: web"] {
        for (weight, shows_trouble) in [(50, true), (50, false), (100, true), (100, false)] {
            let case = format!("{routing}, {weight}%, {shows_trouble}");
            let mut world = paused(routing, weight, shows_trouble);
            let serving = world.pods.available;
            world.progress.supersede();
            world.play();
            assert_eq!((world.pods.available, world.stable.replicas), (serving, 4), "{case}");

            let spec = format!("{routing}, steps: [{{pause: {{duration: 1}}}}, {{setWeight: 10}}, {{pause: {{}}}}]");
            world.canary = read(&spec, "").unwrap();
            let mut next = Progress::new(vec![Track::new(&world.canary, 4, false, Vec::new(), "y")], world.now);
            next.take_over_from(&world.progress);
            world.progress = next;
            world.play();
            assert_eq!((world.track().step, world.track().weight), (2, weight), "{case}: {}", world.reason());
            assert_eq!(world.pods.available, serving, "{case}");
            world.progress.promote();
            world.play();
            assert_eq!(world.progress.phase, CanaryPhase::Promoted, "{case}");
        }
    }
}

#[test]
fn a_fix_that_fails_keeps_the_pods_that_it_took_over_until_it_is_aborted() {
    for routing in [ROUTED, "service: web"] {
        let mut world = paused(routing, 50, true);
        let serving = world.pods.available;
        world.progress.tracks[0].has_taken_over = true;
        world.progress.withdraw(Some(world.canary.id()), "its pods crash".into());
        world.play();
        assert_eq!((world.progress.phase, world.pods.available), (CanaryPhase::Withdrawing, serving), "{routing}");
        world.progress.abort();
        world.play();
        assert_eq!(world.progress.phase, CanaryPhase::Withdrawn, "{routing}");
    }
}

#[test]
fn an_abort_ends_whatever_the_timeout() {
    for routing in [ROUTED, "service: web"] {
        let mut world = paused(routing, 50, true);
        world.progress.withdraw(None, "aborted".into());
        while !world.progress.is_over() {
            assert_eq!(world.tick().stuck, None, "{routing}");
        }
    }
}
