use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use windlass_fetch::git::{self, Repository, Source};
use windlass_manifest::Diagnostic;

use crate::server::{Protocol, Server};

/// Lists the files below a directory as `path=text`, in order.
fn contents(root: &Path) -> Vec<String> {
    let mut found = Vec::new();
    let mut waiting = vec![root.to_owned()];
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            waiting.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if !path.ends_with(".gitmodules") {
            found.push(format!(
                "{}={}",
                path.strip_prefix(root).unwrap().display(),
                fs::read_to_string(&path).unwrap()
            ));
        }
    }
    found.sort();
    found
}

/// Checks a source out from a task, while the test's own thread runs the server.
async fn check_out(source: &Source, cache: &Path) -> Result<PathBuf, Diagnostic> {
    let source = source.clone();
    let cache = cache.to_owned();
    tokio::task::spawn_blocking(move || source.check_out_in(&cache)).await.unwrap()
}

/// Checks `main` out as the agent does, and lists its files.
async fn contents_when_followed(url: &str) -> Result<Vec<String>, Diagnostic> {
    let mut repository = Repository::new(url, "main").await?;
    let commit = repository.fetch().await?;
    Ok(contents(&repository.check_out(&commit).await?))
}

/// Commits `commit` of the repository at `url` as the submodule `library` of `app`.
fn add_submodule(server: &Server, url: &str, commit: &str) {
    server.git("app", &format!("update-index --add --cacheinfo 160000,{commit},library"));
    server.commit("app", ".gitmodules", &format!("[submodule \"library\"]\npath = library\nurl = {url}\n"));
}

#[tokio::test]
async fn a_repository_is_followed_with_or_without_shallow_fetches() {
    for protocol in [Protocol::Dumb, Protocol::Smart, Protocol::NoShallow] {
        let server = Server::start().await;
        let mut repository = Repository::new(&server.url(protocol, "app"), "main").await.unwrap();
        let first = server.commit("app", "a", "1");
        assert_eq!(repository.fetch().await.unwrap(), first);
        let held = repository.check_out(&first).await.unwrap();

        server.git("app", "rm a");
        let second = server.commit("app", "b", "2");
        assert_eq!(repository.fetch().await.unwrap(), second);
        let newer = repository.check_out(&second).await.unwrap();
        assert_eq!([contents(&held), contents(&newer)], [["a=1"], ["b=2"]]);

        let freed = held.to_path_buf();
        drop(held);
        assert_eq!(*repository.check_out(&second).await.unwrap(), freed);
        assert_eq!(contents(&freed), ["b=2"]);
    }
}

#[tokio::test]
async fn a_source_is_checked_out_from_a_server_of_plain_files() {
    let server = Server::start().await;
    let cache = tempfile::tempdir().unwrap();
    let first = server.commit("app", "a", "1");
    server.commit("app", "a", "2");
    server.git("app", "tag --annotate --message release v2");
    server.commit("app", "a", "3");
    for (reference, want) in [(&*first, "a=1"), ("v2", "a=2"), ("main", "a=3"), ("", "a=3")] {
        let source = Source::new(server.url(Protocol::Dumb, "app"), reference.into());
        assert_eq!(contents(&check_out(&source, cache.path()).await.unwrap()), [want], "{reference}");
    }
}

#[tokio::test]
async fn a_submodule_behind_its_branch_comes_from_any_server() {
    let server = Server::start().await;
    let cache = tempfile::tempdir().unwrap();
    let wanted = server.commit("library", "b", "1");
    server.commit("library", "b", "2");
    server.commit("app", "a", "1");
    for url in
        ["../library".to_owned(), server.url(Protocol::Dumb, "library"), server.url(Protocol::NoShallow, "library")]
    {
        add_submodule(&server, &url, &wanted);
        let source = Source::new(server.url(Protocol::Smart, "app"), "main".into());
        assert_eq!(contents(&check_out(&source, cache.path()).await.unwrap()), ["a=1", "library/b=1"], "{url}");
        // A followed repository is shallow and holds its submodules too, and such a server refuses a shallow client.
        if url != server.url(Protocol::NoShallow, "library") {
            assert_eq!(contents_when_followed(&source.url).await.unwrap(), ["a=1", "library/b=1"], "{url}");
        }
        let source = Source { submodules: false, ..source };
        assert_eq!(contents(&check_out(&source, cache.path()).await.unwrap()), ["a=1"], "{url}");
    }
}

#[tokio::test]
async fn a_submodule_that_cannot_be_fetched_fails_the_checkout() {
    let server = Server::start().await;
    let cache = tempfile::tempdir().unwrap();
    let commit = server.commit("library", "b", "1");
    let on_disk = server.directory("library").display().to_string();
    for (url, commit, want) in
        [(&*on_disk, &*commit, "transport 'file' not allowed"), ("../library", &"1".repeat(40), "unadvertised")]
    {
        add_submodule(&server, url, commit);
        let source = Source::new(server.url(Protocol::Smart, "app"), "main".into());
        let problem = check_out(&source, cache.path()).await.unwrap_err();
        assert!(problem.message.contains(want), "{problem:?}");
        let problem = contents_when_followed(&source.url).await.unwrap_err();
        assert!(problem.message.contains("the submodule library: cannot fetch"), "{problem:?}");
        assert!(problem.notes[0].contains(want), "{problem:?}");
    }
}

#[tokio::test]
async fn a_source_fails_for_a_submodule_that_has_no_address() {
    let server = Server::start().await;
    let commit = server.commit("app", "a", "1");
    server.git("app", &format!("update-index --add --cacheinfo 160000,{commit},library"));
    server.commit("app", "a", "2");
    let source = Source::new(server.url(Protocol::Smart, "app"), "main".into());
    let problem = check_out(&source, tempfile::tempdir().unwrap().path()).await.unwrap_err();
    assert!(problem.message.contains("No url found for submodule path 'library'"), "{problem:?}");
}

#[tokio::test]
async fn a_submodule_that_should_be_shallow_comes_from_a_server_of_plain_files() {
    let server = Server::start().await;
    let cache = tempfile::tempdir().unwrap();
    let commit = server.commit("library", "b", "1");
    add_submodule(&server, "../library\nshallow = true", &commit);
    let source = Source::new(server.url(Protocol::Dumb, "app"), "main".into());
    assert_eq!(contents(&check_out(&source, cache.path()).await.unwrap()), ["library/b=1"]);
}

#[tokio::test]
async fn a_submodule_that_takes_too_long_names_the_remedy() {
    let server = Server::start().await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    add_submodule(&server, &format!("git://{}/library", silent.local_addr().unwrap()), &"1".repeat(40));
    let source = Source::new(server.url(Protocol::Smart, "app"), "main".into());
    let source = Source { timeout: Duration::from_secs(2), ..source };
    let problem = check_out(&source, tempfile::tempdir().unwrap().path()).await.unwrap_err();
    assert!(problem.message.ends_with("set a longer `?timeout=`"), "{problem:?}");
}

#[tokio::test]
async fn a_server_that_stays_away_is_asked_only_once_more_and_its_first_failure_is_reported() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("git://{}/app", listener.local_addr().unwrap());
    let repository = Repository::new(&url, &"1".repeat(40)).await.unwrap();
    let mut connections = Vec::new();
    let refuse = async {
        loop {
            let (mut connection, _) = listener.accept().await.unwrap();
            connection.write_all(format!("0011ERR refusal {}", connections.len()).as_bytes()).await.unwrap();
            connections.push(connection);
        }
    };
    let problem = tokio::select! {
        fetched = repository.fetch() => fetched.unwrap_err(),
        never = refuse => never,
    };
    assert!(problem.notes[0].contains("refusal 0"), "{problem:?}");
    assert_eq!(connections.len(), 2);
}

#[tokio::test]
async fn no_failure_repeats_a_credential() {
    let server = Server::start().await;
    let cache = tempfile::tempdir().unwrap();
    let url = server.url(Protocol::Dumb, "absent?token=hunter3").replace("//", "//me:hunter2@");
    let followed = Repository::new(&url, "main").await.unwrap().fetch().await.unwrap_err();
    let cached = check_out(&Source::new(url, "main".into()), cache.path()).await.unwrap_err();
    for problem in [followed, cached] {
        let said = format!("{problem:?}");
        assert!(said.contains("cannot fetch") && said.contains("not found") && !said.contains("hunter"), "{said}");
    }
}

#[tokio::test]
async fn git_is_killed_when_its_future_is_dropped_or_its_time_is_up() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("git://{}/app", silent.local_addr().unwrap());
    let repository = Repository::new(&url, "main").await.unwrap();
    let fetch = tokio::spawn(async move { repository.fetch().await });
    let (mut connection, _) = silent.accept().await.unwrap();
    fetch.abort();
    // The connection ends only with the process.
    tokio::time::timeout(Duration::from_secs(60), connection.read_to_end(&mut Vec::new())).await.unwrap().unwrap();

    let source = Source { timeout: Duration::from_millis(100), ..Source::new(url, "main".into()) };
    let problem = check_out(&source, tempfile::tempdir().unwrap().path()).await.unwrap_err();
    assert!(problem.message.ends_with("git did not finish in 100ms; set a longer `?timeout=`"), "{problem}");
}

#[tokio::test]
async fn a_clone_tells_its_commit_and_its_remotes() {
    let server = Server::start().await;
    let url = "https://t0ken@git.example.test/team/app.git";
    server.git("app", &format!("remote add origin {url}"));
    let clone = server.directory("app");
    assert_eq!(git::commit_of(&clone).await, None);

    let commit = server.commit("app", "a", "1");
    assert_eq!(git::commit_of(&clone.join("a")).await.unwrap(), commit);
    fs::write(clone.join("a"), "changed").unwrap();
    assert_eq!(git::abbreviate(&git::commit_of(&clone).await.unwrap()), format!("{}-dirty", &commit[..10]));

    fs::create_dir(clone.join("prod")).unwrap();
    assert_eq!(git::place_of(&clone.join("prod")).await, "git.example.test/team/app/prod");
    let remotes = git::remotes_of(&clone);
    assert_eq!((remotes.urls, remotes.current_branch.as_deref()), (vec![url.to_owned()], Some("main")));
}

#[tokio::test]
async fn every_future_can_run_on_another_thread() {
    let server = Server::start().await;
    let commit = server.commit("app", "a", "1");
    let clone = server.directory("app");
    let work = tokio::spawn(async move {
        let mut repository = Repository::new(&git::place_of(&clone).await, "HEAD").await.unwrap();
        let fetched = repository.fetch().await.unwrap();
        assert_eq!(contents(&repository.check_out(&fetched).await.unwrap()), ["a=1"]);
        git::commit_of(&clone).await
    });
    assert_eq!(work.await.unwrap(), Some(commit));
}
