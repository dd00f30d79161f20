//! How many pods a weight takes.

/// An autoscaled Deployment is never shrunk, so a weight near 100 would take pods without end.
const MOST_PER_STABLE_POD: i64 = 4;

/// The pods that carry `weight` percent of what `replicas` pods carry.
pub(crate) fn share(replicas: i64, weight: i64) -> i64 {
    (replicas * weight + 99) / 100
}

/// Without a router: the canary and stable pods whose ratio is nearest to `weight`.
pub(crate) fn split(replicas: i64, weight: i64, may_surge: bool) -> (i64, i64) {
    let up = share(replicas, weight);
    let down = replicas * weight / 100;
    if weight == 0 || weight == 100 || replicas == 0 {
        return (up, replicas - up);
    }
    let totals = replicas..=replicas + i64::from(may_surge || replicas == 1);
    let candidates = totals.flat_map(|total| {
        let rounds_down = down > 0 && total * weight % 100 != 50;
        [(up < total).then_some((up, total)), rounds_down.then_some((down, total))]
    });
    let error = |(canary, total): &(i64, i64)| (*canary as f64 * 100.0 / *total as f64 - weight as f64).abs();
    let (canary, total) =
        candidates.flatten().min_by(|a, b| error(a).total_cmp(&error(b))).unwrap_or((1, replicas + 1));
    (canary, total - canary)
}

/// Without a router: the canary pods that make `weight` beside `stable` pods, whose number is the autoscaler's.
pub(crate) fn beside(stable: i64, weight: i64) -> i64 {
    let rest = (100 - weight).max(1);
    let nearest = (stable * weight + rest / 2) / rest;
    nearest.min(stable * MOST_PER_STABLE_POD).max(i64::from(weight > 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_is_as_near_to_the_weight_as_whole_pods_allow() {
        for (replicas, weight, may_surge, want) in [
            (10, 10, true, (1, 9)),
            (10, 41, true, (4, 6)),
            (10, 15, true, (2, 9)),
            (10, 5, true, (1, 10)),
            (4, 20, true, (1, 4)),
            (1, 50, true, (1, 1)),
            (10, 1, false, (1, 9)),
            (10, 99, false, (9, 1)),
            (3, 0, true, (0, 3)),
            (3, 100, true, (3, 0)),
        ] {
            assert_eq!(split(replicas, weight, may_surge), want, "{weight}% of {replicas}");
        }
        assert_eq!([0, 1, 20, 50, 100].map(|weight| beside(8, weight)), [0, 1, 2, 8, 32]);
        assert_eq!(share(10, 25), 3);
    }
}
