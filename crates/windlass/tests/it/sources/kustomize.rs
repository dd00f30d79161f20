//! `windlass build` and kustomizations as sources, beside the real kustomize.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use super::chart_server::ChartServer;
use super::{config_map, example, names, objects};
use crate::support::{Run, TestApp};

fn windlass(app: &TestApp) -> Run {
    app.program(env!("CARGO_BIN_EXE_windlass"))
}

/// Runs `build` with both programs, and returns what both print.
#[track_caller]
fn build_with_both(app: &TestApp, arguments: &str, prepare: impl Fn(Run) -> Run) -> String {
    let [ours, real] = [windlass(app), app.program("kustomize")]
        .map(|run| prepare(run.args("build").args(arguments)).succeeds().stdout);
    assert_eq!(ours, real);
    ours
}

#[test]
fn the_example_builds_as_in_kustomize() {
    let app = TestApp::offline();
    for flags in ["", "--reorder none", "--enable-managedby-label --enable-alpha-plugins"] {
        let built = build_with_both(&app, flags, |run| run.arg(example("kustomize/production")));
        assert!(built.contains("name: prod-web-"), "{built}");
    }
}

#[test]
fn the_example_is_applied_directly() {
    let app = TestApp::shared();
    app.windlass("apply --yes --app $APP -n $APP").arg(example("kustomize/production")).succeeds();
    assert_eq!(app.get("deployment/prod-web")["status"]["readyReplicas"], 3);
    app.windlass("plan --app $APP -n $APP --exit-code -k").arg(example("kustomize/production")).succeeds();
}

#[test]
fn a_rejection_points_at_the_patch() {
    let app = TestApp::shared();
    app.write("k/kustomization.yaml", "resources: [c.yaml]\npatches: [{path: patch.yaml}]\n");
    app.write("k/c.yaml", "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}]}}");
    app.write("k/patch.yaml", "apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec:\n  sessionAffinity: Always\n");
    app.windlass("plan k --app $APP -n $APP").fails().says("k/patch.yaml:5");
}

#[test]
fn output_goes_to_a_file_or_to_a_file_for_each_object() {
    let app = TestApp::offline();
    app.write("kustomization.yaml", "resources: [r.yaml]\n");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: Admin}}";
    let read = |directory: &str| -> BTreeMap<_, _> {
        let entries = fs::read_dir(app.dir().join(directory)).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
    };
    for namespace in ["default", "other"] {
        app.write(
            "r.yaml",
            &format!("{role}\n---\n{}---\n{}  namespace: {namespace}\n", config_map("a"), config_map("b")),
        );
        for (program, directory) in [(env!("CARGO_BIN_EXE_windlass"), "ours"), ("kustomize", "real")] {
            fs::create_dir_all(app.dir().join(directory)).unwrap();
            app.program(program).args("build -o").arg(directory).succeeds();
            app.program(program).args("build -o").arg(format!("{directory}/all.yaml")).succeeds();
        }
        assert_eq!(read("ours"), read("real"));
    }
    app.write("r.yaml", "{kind: ../X, metadata: {name: a}}");
    windlass(&app).args("build -o ours").fails().stderr_has("cannot have a file of its own");
}

#[test]
fn every_command_that_renders_takes_the_load_restrictor() {
    let app = TestApp::offline();
    app.write("k/kustomization.yaml", "resources: [../outside.yaml]\n");
    app.write("outside.yaml", &config_map("outside"));
    for command in ["build k", "render k", "render -k k"] {
        windlass(&app).args(command).fails().stderr_has("--load-restrictor LoadRestrictionsNone");
        windlass(&app)
            .args(command)
            .args("--load-restrictor LoadRestrictionsNone")
            .succeeds()
            .stdout_has("name: outside");
    }
}

#[test]
fn linked_as_kustomize_it_answers_build_and_version() {
    let app = TestApp::offline();
    let link = app.dir().join("kustomize");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_windlass"), &link).unwrap();
    app.write("kustomization.yaml", "configMapGenerator: [{name: c}]\n");
    for command in ["version", "build"] {
        let [ours, real] =
            [link.to_str().unwrap(), "kustomize"].map(|it| app.program(it).args(command).succeeds().stdout);
        assert_eq!(ours, real);
    }
    Run::new(&link, app.dir()).args("edit set image a=b").fails().stderr_has("edit");
}

fn git(app: &TestApp, line: &str) -> String {
    let git = app.program("git").args("-C repo -c user.name=test -c user.email=test@example.test");
    git.args(line).succeeds().stdout.trim().to_owned()
}

/// Commits a base that generates a ConfigMap of this name.
fn commit(app: &TestApp, name: &str) -> String {
    app.write(
        "repo/deploy/kustomization.yaml",
        &format!("resources: [../common]\nconfigMapGenerator: [{{name: {name}}}]\n"),
    );
    app.write("repo/common/kustomization.yaml", "resources: [c.yaml]\n");
    app.write("repo/common/c.yaml", &config_map("common"));
    for line in ["init --quiet --initial-branch main", "add .", "commit --quiet --message change"] {
        git(app, line);
    }
    git(app, "rev-parse HEAD")
}

fn use_base(app: &TestApp, suffix: &str) {
    let url = format!("file://{}/repo//{suffix}", app.dir().display());
    app.write("k/kustomization.yaml", &format!("resources: ['{url}']\nbuildMetadata: [originAnnotations]\n"));
}

#[test]
fn remote_bases_follow_their_ref_and_are_cached_by_commit() {
    let app = TestApp::offline();
    let first = commit(&app, "first");
    git(&app, "tag --annotate --message release v1");
    use_base(&app, "deploy?ref=main");
    assert!(build_with_both(&app, "k", |run| run).contains("name: first-"));
    commit(&app, "second");
    for (query, name) in
        [("?ref=main", "second"), ("", "second"), ("?ref=v1", "first"), (&format!("?ref={first}"), "first")]
    {
        use_base(&app, &format!("deploy{query}"));
        assert!(build_with_both(&app, "k", |run| run).contains(&format!("name: {name}-")), "{query}");
    }
    build_with_both(&app, &format!("file://{}/repo//deploy?ref=v1", app.dir().display()), |run| run);
    fs::remove_dir_all(app.dir().join("repo")).unwrap();
    windlass(&app).args("build k").succeeds().stdout_has("name: first-");
    use_base(&app, "deploy?ref=main");
    windlass(&app).args("build k").fails().stderr_has("cannot fetch `main`").stderr_has("k/kustomization.yaml:1");
}

#[test]
fn a_new_commit_displaces_the_checkouts_that_are_no_longer_used() {
    let app = TestApp::offline();
    let cache = app.dir().join("own-cache");
    let build = |commit: &str| {
        use_base(&app, &format!("deploy?ref={commit}"));
        windlass(&app).env("XDG_CACHE_HOME", &cache).args("build k").succeeds();
    };
    let entries = |directory: &Path| fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let [unused, used, new] = ["unused", "used", "new"].map(|name| commit(&app, name));
    [&unused, &used].into_iter().for_each(|commit| build(commit));
    let repository = entries(&cache.join("windlass/git")).next().unwrap();
    for checkout in entries(&repository) {
        fs::File::open(checkout).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    [&used, &new].into_iter().for_each(|commit| build(commit));
    let kept: std::collections::BTreeSet<_> = entries(&repository).collect();
    assert_eq!(kept, [used, new].map(|commit| repository.join(commit)).into());
}

#[test]
fn a_remote_base_stays_within_its_repository() {
    let app = TestApp::offline();
    let private = app.write("private/c.yaml", &config_map("private"));
    app.write("private/kustomization.yaml", "resources: [c.yaml]\n");
    app.write("repo/file/kustomization.yaml", &format!("resources: [{}]\n", private.display()));
    app.write("repo/link/kustomization.yaml", "resources: [out]\n");
    std::os::unix::fs::symlink(app.dir().join("private"), app.dir().join("repo/link/out")).unwrap();
    commit(&app, "any");
    for (suffix, message) in [
        ("file", "leads out of the repository"),
        ("link", "leads out of the repository"),
        ("../..", "has no directory"),
        ("deploy?ref=--help", "cannot fetch `--help`"),
    ] {
        use_base(&app, suffix);
        windlass(&app).args("build k --load-restrictor LoadRestrictionsNone").fails().stderr_has(message);
    }
}

/// Serves one ConfigMap on loopback, and returns the host.
fn serve_over_tls(certificate_file: &Path) -> String {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(certificate_file, made.cert.pem()).unwrap();
    #[allow(deprecated, reason = "ring is the one TLS backend in the binary")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
            let head = BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let is_found = head.filter(|line| line.starts_with("GET /releases/v1/c.yaml ")).count() == 1;
            let (status, body) = if is_found { (200, config_map("remote")) } else { (404, String::new()) };
            let _ = write!(
                stream,
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            let _ = stream.flush();
        }
    });
    host
}

#[test]
fn remote_files_come_over_verified_https() {
    let app = TestApp::offline();
    let certificate = app.dir().join("certificate.pem");
    let host = serve_over_tls(&certificate);
    let trusting = |run: Run| run.env("SSL_CERT_FILE", &certificate);
    let url = format!("https://{host}/releases/v1/c.yaml");
    app.write("kustomization.yaml", &format!("resources: [{url}]\nconfigMapGenerator: [{{name: c, files: [{url}]}}]\nbuildMetadata: [originAnnotations]\n"));
    assert!(build_with_both(&app, "", trusting).contains("name: remote"));
    windlass(&app).args("build").fails().stderr_has("certificate");
    app.write("kustomization.yaml", &format!("resources: ['https://me:hunter2@{host}/a/b/c.yaml?token=hunter3']\n"));
    trusting(windlass(&app)).args("build").fails().stderr_has("404").never_says("hunter");
}

#[test]
fn a_chart_is_pulled_without_writing_to_the_kustomization() {
    let app = TestApp::offline();
    let server = ChartServer::start(&app);
    app.write("chart/Chart.yaml", "{apiVersion: v2, name: small, version: 0.0.0}");
    app.write("chart/values.yaml", "{a: own, b: own}");
    app.write("chart/templates/c.yaml", &config_map("{{ .Release.Name }}-{{ .Values.a }}-{{ .Values.b }}"));
    server.publish(&app, "chart", "small", "1.0.0");
    let chart = format!(
        "{{name: small, repo: '{}', version: 1.0.0, releaseName: r, valuesInline: {{b: inline}}}}",
        server.url()
    );
    app.write("k/kustomization.yaml", &format!("helmCharts: [{chart}]\n"));
    assert_eq!(names(&objects(windlass(&app).args("render k --enable-helm"))), "ConfigMap/r-own-inline");
    assert!(!app.dir().join("k/charts").exists());
    build_with_both(&app, "k --enable-helm", |run| run);
}

#[test]
fn an_encrypted_resource_is_built_but_never_passes_for_decrypted() {
    let app = TestApp::offline();
    app.write("kustomization.yaml", "resources: [c.yaml]\n");
    app.write("c.yaml", &(config_map("c") + "sops: {mac: x}\n"));
    build_with_both(&app, "", |run| run);
    windlass(&app).args("render . --decrypt").fails().stderr_has("encrypted with SOPS");
}

#[test]
fn a_slip_in_a_secrets_generator_is_refused_and_not_printed() {
    let app = TestApp::offline();
    let wrapped = format!("KEY={}\nd2FsbnV0IQ==", "QUJD".repeat(19));
    let envs = "envs: [db.env]";
    for (entry, lines, place) in [
        (envs, "A=1\nPASSWORD: walnut", "db.env:2"),
        (envs, "A=1\n\nwalnut", "db.env:3"),
        (envs, "PASSWORD: walnut=1", "db.env:1"),
        (envs, "A=1\nd2FsbnV0LWhhcmJvdXI=", "db.env:2"),
        (envs, "SETTINGS=\"one\nwalnut=1\nlast=2\"", "db.env:2"),
        (envs, &wrapped, "db.env:2"),
        ("literals: ['PASSWORD: walnut=1']", "", "kustomization.yaml:1"),
        ("literals: [d2FsbnV0IQ==]", "", "kustomization.yaml:1"),
        ("files: [PASSWORD=walnut]", "", "kustomization.yaml:1"),
        ("envs: [PASSWORD=walnut]", "", "kustomization.yaml:1"),
        ("PASSWORD=walnut", "", "kustomization.yaml:1"),
    ] {
        app.write("k/kustomization.yaml", &format!("secretGenerator: [{{name: db, {entry}}}]"));
        app.write("k/db.env", lines);
        app.windlass("render k").fails().stderr_has(place).never_says("walnut").never_says("d2FsbnV0");
    }

    app.write("k/kustomization.yaml", "secretGenerator: [{name: db, envs: [db.env]}]");
    app.write("k/db.env", "EMPTY=\nQUOTE=\"a\nTOKEN=YQ==\nwalnut");
    let built = app.windlass("build k").succeeds().stderr_has("this line has no `=`").stderr_has("db.env:4");
    assert_eq!(built.stdout, app.program("kustomize").args("build k").succeeds().stdout);
    assert!(!built.stderr.contains("walnut"), "{built}");
    let filled = "{resources: [../k], secretGenerator: [{name: db, behavior: merge, literals: [walnut=1]}]}";
    app.write("filled/kustomization.yaml", filled);
    app.windlass("render filled").succeeds();

    app.write("k/db.env", "USER=shop\nSMTP_PASSWORD");
    let rendered = app.windlass("render k").succeeds();
    assert!(rendered.stdout.contains("SMTP_PASSWORD:"), "{rendered}");
    assert_eq!(app.windlass("build k").succeeds().stderr, "");
}

#[test]
fn a_gateway_means_a_secret_unless_it_states_another_kind() {
    let app = TestApp::offline();
    app.write("k/kustomization.yaml", "{resources: [gateway.yaml], secretGenerator: [{name: t, literals: [a=b]}]}");
    for (reference, warns) in [("{name: t}", true), ("{name: t, kind: Vault}", false)] {
        let head = "apiVersion: gateway.networking.k8s.io/v1\nkind: Gateway\nmetadata: {name: g}";
        app.write(
            "k/gateway.yaml",
            &format!("{head}\nspec: {{listeners: [{{tls: {{certificateRefs: [{reference}]}}}}]}}"),
        );
        let built = app.windlass("build k").succeeds();
        assert_eq!(built.stderr.contains("refers to the Secret `t`"), warns, "{built}");
    }
}

#[test]
fn a_reference_that_misses_its_generated_object_gets_a_warning() {
    let app = TestApp::offline();
    let user = |kind: &str, namespace: &str| {
        let spec = "{containers: [{name: a, envFrom: [{configMapRef: {name: settings}}]}]}";
        format!(
            "---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: web, namespace: {namespace}}}, spec: {spec}}}\n"
        )
    };
    let plain = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: b}}";
    for (objects, hint) in [
        (user("Pod", "b"), Some("only within one namespace")),
        (user("Rollout", "a"), Some("nameReference")),
        (user("Pod", "a"), None),
        (user("Pod", "a") + &user("Pod", "b"), None),
        (user("Pod", "b") + plain, None),
    ] {
        app.write("k/objects.yaml", &objects);
        app.write(
            "k/kustomization.yaml",
            "{resources: [objects.yaml], configMapGenerator: [{name: settings, namespace: a}]}",
        );
        let built = app.windlass("build k").succeeds();
        match hint {
            Some(hint) => {
                drop(built.stderr_has("the ConfigMap `settings`").stderr_has("objects.yaml:2").stderr_has(hint))
            }
            None => assert_eq!(built.stderr, "", "{objects}"),
        }
    }
}
