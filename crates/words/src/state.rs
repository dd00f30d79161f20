//! Ages, images, gates, and steps that are done.

use jiff::Timestamp;
use windlass_deploy::{ImageChange, repository_of};
use windlass_fetch::git::abbreviate;
use windlass_plan::{Action, Goal, WaitingRelease};

const DIGEST_SHOWN: usize = "@sha256:".len() + 12;

/// How long ago, in the largest unit that gives at least 2, as in `90s` or `3h`.
pub fn age(time: Timestamp, now: Timestamp) -> String {
    let seconds = now.as_second().saturating_sub(time.as_second()).max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

/// An image without its registry and folders, and with a short digest.
pub fn short_image(image: &str) -> String {
    let name = repository_of(image).rsplit('/').next().unwrap_or_default();
    format!("{name}{}", version_of(image))
}

/// The tag with its colon, or else the start of the digest.
fn version_of(image: &str) -> String {
    let version = &image[repository_of(image).len()..];
    match version.split_once('@') {
        Some(("", _)) => version.chars().take(DIGEST_SHOWN).collect(),
        Some((tag, _)) => tag.into(),
        None => version.into(),
    }
}

/// Says it as in `web:1.0 -> 1.1`, `+cache:7` or `-cache:7`.
pub fn image_change(change: &ImageChange) -> String {
    match (&change.old, &change.new) {
        (Some(old), Some(new)) if version_of(old) == version_of(new) => format!("{} (new digest)", short_image(new)),
        (Some(old), Some(new)) => format!("{} -> {}", short_image(old), version_of(new).trim_start_matches(':')),
        (None, new) => format!("+{}", short_image(new.as_deref().unwrap_or_default())),
        (Some(old), None) => format!("-{}", short_image(old)),
    }
}

/// Which release is at a gate, and what it waits for.
pub fn at_gate(release: &WaitingRelease) -> String {
    let WaitingRelease { id, revision, stage, .. } = release;
    let commit = release.commit.as_deref().map(|it| format!(", commit {}", abbreviate(it))).unwrap_or_default();
    let part = if release.is_remainder { "The rest of revision" } else { "Revision" };
    let awaited = match (release.soak_trouble(), release.soak_left(Timestamp::now())) {
        (Some(trouble), _) if release.awaits_approval() => {
            format!("waits for an approval to go to stage {stage}, and cannot soak: {}", trouble.message)
        }
        _ if release.awaits_approval() => format!("waits for an approval to go to stage {stage}"),
        (Some(trouble), _) => format!("cannot soak: {}", trouble.message),
        (None, Some(until)) => format!("waits until {until:.0}, when the stage before has soaked"),
        (None, None) => format!("may go to stage {stage}"),
    };
    format!("{part} {revision} (release {id}{commit}) {awaited}.")
}

/// What has become of an object whose step is done.
pub fn done(action: Action, goal: Goal) -> &'static str {
    match action {
        Action::Create => "created",
        Action::Update => "updated",
        Action::Adopt => "adopted",
        Action::Replace => "replaced",
        Action::Hook => "completed",
        Action::Delete if goal == Goal::Apply => "pruned",
        Action::Delete => "deleted",
        Action::Release => "released",
        Action::Unknown | Action::Unchanged => "healthy",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_has_one_unit() {
        for (seconds, want) in [(-5, "0s"), (119, "119s"), (120, "2m"), (7199, "119m"), (7200, "2h"), (172_800, "2d")] {
            assert_eq!(age(Timestamp::UNIX_EPOCH, Timestamp::from_second(seconds).unwrap()), want);
        }
    }

    #[test]
    fn a_changed_image_is_short() {
        let digest = |digit: &str| format!("@sha256:{}", digit.repeat(64));
        for (old, new, want) in [
            (Some("host:5000/team/web:1.0".into()), Some("host:5000/team/web:1.1".into()), "web:1.0 -> 1.1"),
            (Some(format!("web:1{}", digest("a"))), Some(format!("web:1{}", digest("b"))), "web:1 (new digest)"),
            (None, Some(format!("host/web{}", digest("a"))), "+web@sha256:aaaaaaaaaaaa"),
            (Some("host:5000/web".into()), None, "-web"),
        ] {
            assert_eq!(image_change(&ImageChange { old, new }), want);
        }
    }
}
