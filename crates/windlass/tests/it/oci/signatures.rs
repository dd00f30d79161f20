//! Signatures that the real cosign has made, with no transparency log.

use super::front::{Reply, serve};
use super::registry::Registry;
use super::{publish, render};
use crate::support::TestApp;

#[test]
fn only_the_keys_signature_of_the_same_artifact_counts() {
    let (app, registry) = (TestApp::offline(), Registry::start());
    let url = registry.url("shop");
    let cosign = |line: &str| app.program("cosign").env("COSIGN_PASSWORD", "").args(line).succeeds();
    cosign("generate-key-pair");
    cosign("generate-key-pair --output-key-prefix other");
    let sign = |command: &str, digest: &str| {
        let offline = "--key cosign.key --use-signing-config=false --tlog-upload=false --yes";
        cosign(&format!("{command} {offline} {}/shop@{digest}", registry.host));
    };
    let verified = |url: &str, tag: &str, key: &str| render(&app, url, &format!("tag: {tag}, verify: {{key: {key}}}"));

    for (tag, suffix, command) in [("old", ".sig", "sign --new-bundle-format=false"), ("new", "", "sign")] {
        let digest = publish(&app, &url, tag, tag);
        // That the cache has the files must make no difference.
        render(&app, &url, &format!("tag: {tag}")).succeeds();
        verified(&url, tag, "cosign.pub").fails().stderr_has("has no signature");
        sign(command, &digest);
        verified(&url, tag, "cosign.pub").succeeds().stdout_has(&format!("is-{tag}-here"));
        verified(&url, tag, "other.pub").fails().stderr_has("is valid for the key");

        let place = |digest: &str| digest.replace(':', "-") + suffix;
        let signatures = registry.manifest("shop", &place(&digest));
        registry.put_manifest("shop", &place(&publish(&app, &url, "copy", "unsigned")), &signatures);
        verified(&url, "copy", "cosign.pub").fails().stderr_has("is valid for the key");
    }

    app.write("predicate.json", "{}");
    sign("attest --predicate predicate.json --type custom", &publish(&app, &url, "attested", "attested"));
    verified(&url, "attested", "cosign.pub").fails().stderr_has("is valid for the key");
    verified(&url, "new", "cosign.key").fails().stderr_has("no public key");

    // This registry has the referrers API, and so no tag for them.
    let real = registry.host.clone();
    let host = serve(move |request| match request.path.split_once("referrers/sha256:") {
        Some((_, hash)) => {
            let (status, _, body) = Registry::request(&real, "GET", &format!("shop/manifests/sha256-{hash}"), b"");
            Reply { status, headers: Vec::new(), body }
        }
        None if request.path.contains("sha256-") => Reply::new(404, "", ""),
        None => request.pass_to(&real),
    });
    verified(&format!("oci://{host}/shop"), "new", "cosign.pub").succeeds();
}
