//! Says what to use in place of a flag of Helm's that Windlass does not have.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use windlass_manifest::Diagnostic;

/// The commands that stand for one of Helm's.
const COMMANDS: [&str; 9] = ["apply", "plan", "diff", "render", "rollback", "delete", "list", "status", "history"];

/// Flags of Helm 3 and 4, and the advice for them.
#[rustfmt::skip]
const ADVICE: &[(&str, &str)] = &[
    ("--atomic --cleanup-on-fail --rollback-on-failure", "use `windlass apply --rollback-on-failure`"),
    ("--create-namespace", "leave it out: a missing namespace is always created"),
    ("--install -i --replace", "leave it out: `windlass apply` installs or upgrades, as needed"),
    ("--wait --wait-for-jobs", "leave it out: a run waits for health and for Jobs, unless --no-wait is given"),
    ("--dry-run", "use `windlass plan` to see what an apply would change, or `windlass render` for the objects; \
        without --yes, any command that writes shows its plan and asks first"),
    ("--reuse-values --reset-then-reuse-values", "values are not remembered: give all of them, with --values. \
        `helm get values RELEASE -o yaml` prints those of a release"),
    ("--reset-values", "leave it out: every run starts from the chart's own values"),
    ("--force --force-replace", "use --replace-immutable, which replaces only what cannot be updated"),
    ("--force-conflicts", "leave it out: fields that others have changed are taken back, unless --fail-on-conflict is given"),
    ("--server-side", "leave it out: server-side apply is used, unless --client-side is given"),
    ("--take-ownership", "use --take-over; objects of Helm and kubectl are adopted without it"),
    ("--disable-openapi-validation", "use --validate=false"),
    ("--skip-schema-validation", "the chart's schema always holds: mend the values, or remove values.schema.json from a copy of the chart"),
    ("--post-renderer --post-renderer-args", "give the source a `kustomize` in a project, \
        or pipe `windlass render` through the program into `windlass apply -`"),
    ("--recreate-pods", "pods restart when their ConfigMaps or Secrets change; otherwise use `kubectl rollout restart`"),
    ("--dependency-update", "leave it out: missing dependencies are always fetched"),
    ("--devel", "use --version '>0.0.0-0'"),
    ("--generate-name -g --name-template", "name the app with --app, and the release with --release-name if that differs"),
    ("--description --labels -l", "there is no release to carry it; `windlass history` shows each revision's user and commit"),
    ("--enable-dns", "charts are rendered without DNS: pass the address as a value"),
    ("--hide-secret", "leave it out: a plan never shows a Secret's values"),
    ("--hide-notes --render-subchart-notes", "leave it out: an apply shows the notes of the chart itself"),
    ("--include-crds", "leave it out: crds/ is included, unless --skip-crds is given"),
    ("--skip-tests", "leave it out: tests are always skipped"),
    ("--keep-history", "the history goes with the app; `windlass forget` leaves the objects running"),
    ("--username --password --pass-credentials --ca-file --cert-file --key-file --insecure-skip-tls-verify",
        "give it to `helm repo add`, and name the chart REPO/NAME; for a registry, use `helm registry login`"),
    ("--verify --keyring", "run `helm pull --verify`, and name the archive"),
    ("--registry-config", "set HELM_REGISTRY_CONFIG"),
    ("--repository-config", "set HELM_REPOSITORY_CONFIG"),
    ("--repository-cache", "set HELM_REPOSITORY_CACHE"),
    ("--content-cache", "set HELM_CONTENT_CACHE"),
    ("--kube-context", "use --context"),
    ("--kube-as-user", "use --as"),
    ("--kube-as-group", "use --as-group"),
    ("--kube-apiserver --kube-token --kube-ca-file --kube-tls-server-name --kube-insecure-skip-tls-verify",
        "put it into a kubeconfig, and name that with --kubeconfig"),
    ("--burst-limit --qps", "leave it out: requests slow down when the server asks for that"),
    ("--debug", "use --verbose, or `windlass render` for the objects"),
    ("--color --colour", "leave it out: a terminal gets colour, unless NO_COLOR is set"),
];

/// The error to give in place of `usage`, if that is about a flag of Helm's. It never repeats the flag's value.
pub fn advice_on_helm_flag(command: &str, usage: &clap::Error) -> Option<Diagnostic> {
    if usage.kind() != ErrorKind::UnknownArgument || !COMMANDS.contains(&command) {
        return None;
    }
    let ContextValue::String(argument) = usage.get(ContextKind::InvalidArg)? else { return None };
    let flag = argument.split('=').next()?;
    let (_, advice) = ADVICE.iter().find(|(flags, _)| flags.split(' ').any(|known| known == flag))?;
    Some(Diagnostic::error(format!("`windlass {command}` does not take Helm's {flag}")).hint(*advice))
}
