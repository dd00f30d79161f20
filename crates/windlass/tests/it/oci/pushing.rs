//! `windlass push`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::registry::Registry;
use super::{config_map, publish};
use crate::sources::sops::Vault;
use crate::support::TestApp;

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: sesame-1}\n";

#[test]
fn flux_pulls_the_files_as_they_stand_and_nothing_private() {
    let (vault, registry) = (Vault::new(TestApp::offline()), Registry::start());
    let (app, url) = (&vault.app, registry.url("shop"));
    let encrypted = vault.encrypt("out/db.yaml", SECRET, "--encrypted-regex ^stringData$");
    let long = format!("base/{}.yaml", "n".repeat(120));
    app.write(&format!("out/{long}"), &config_map("a"));
    symlink(&long, app.dir().join("out/link.yaml")).unwrap();
    app.write("out/.decrypted~db.yaml", SECRET);
    app.write("out/clear/db.yaml", SECRET);
    app.write("out/.gitignore", "clear/\n");
    app.program("git").args("init -q out").succeeds();

    let pushed = vault.windlass(&format!("push out {url}:1 -o json")).succeeds().stderr_has("out/clear").json();
    assert_eq!(pushed["files"], json!([".gitignore", long, "db.yaml", "link.yaml"]));
    fs::create_dir(app.dir().join("pulled")).unwrap();
    let pull = app.program("flux").args(&format!("pull artifact {url}:1 --output pulled"));
    pull.succeeds().says(pushed["digest"].as_str().unwrap());
    let pulled = |name: &str| fs::read_to_string(app.dir().join("pulled").join(name)).unwrap();
    assert_eq!([pulled("db.yaml"), pulled("link.yaml"), pulled(&long)], [encrypted, config_map("a"), config_map("a")]);

    // Argo CD takes exactly one archive, and of few types.
    let manifest: Value = serde_json::from_slice(&registry.manifest("shop", "1")).unwrap();
    let types: Vec<_> = manifest["layers"].as_array().unwrap().iter().map(|layer| &layer["mediaType"]).collect();
    assert_eq!(types, ["application/vnd.oci.image.layer.v1.tar+gzip"]);

    let push = || app.windlass(&format!("push out {url}:2"));
    for target in ["../key", "..", ".git/config", "clear/db.yaml", ".", "missing"] {
        symlink(target, app.dir().join("out/bad")).unwrap();
        push().fails().stderr_has("`bad`");
        fs::remove_file(app.dir().join("out/bad")).unwrap();
    }
    fs::copy(app.dir().join("key"), app.dir().join("out/age.txt")).unwrap();
    push().fails().stderr_has("`age.txt` holds a private key");
    assert_eq!(Registry::request(&registry.host, "GET", "shop/manifests/2", b"").0, 404);

    // A directory that git ignores as a whole is the output of a build.
    let outcome = app.windlass(&format!("push out/clear {url}:3")).succeeds();
    outcome.stderr_has("this Secret is not encrypted").never_says("sesame-1");
}

#[test]
fn the_same_files_have_the_same_digest() {
    let (app, registry) = (TestApp::offline(), Registry::start());
    let url = registry.url("shop");
    let digest = publish(&app, &url, "1", "a");
    app.program("touch").args("-t 200101010000 out/map.yaml").succeeds();
    app.program("chmod").args("600 out/map.yaml").succeeds();
    assert_eq!(app.windlass(&format!("push out/map.yaml {url}:2")).succeeds().stdout, format!("{url}:2@{digest}\n"));
    assert_ne!(publish(&app, &url, "1", "b"), digest);
    app.windlass(&format!("push out {url}")).fails().stderr_has("has no tag");
}
