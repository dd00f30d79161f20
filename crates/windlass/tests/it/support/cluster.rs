//! The clusters that tests run against.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, OnceLock};

use windlass_sandbox::{Guard, Programs, Sandbox, Sources};

use super::WINDLASS;

/// An address of releases that cannot be fetched, so that no test ever downloads a release.
pub const NO_RELEASES: &str = "no-downloads-in-tests:";

/// The sandboxes beside the shared one, for tests that would disturb some others but not each other.
#[derive(Clone, Copy)]
pub enum Pool {
    /// This one takes namespaces with fixed names, and the real CRDs of Argo Rollouts and the Gateway API.
    FixedNames,
    /// This one takes stand-ins for those CRDs. The tests on the shared sandbox count on their kinds being unknown.
    StandInCrds,
}

pub struct Cluster {
    kubeconfig: PathBuf,
    sandbox: Option<Sandbox>,
    _guard: Option<Guard>,
}

impl Cluster {
    /// The sandbox of all tests, started on first use. It goes down when this process ends, however that happens.
    /// If WINDLASS_TEST_SANDBOX names a directory, it is the sandbox there instead, which is left running.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(|| match env::var_os("WINDLASS_TEST_SANDBOX") {
            Some(dir) => Cluster::start(Path::new(&dir), None, &sources()),
            None => Cluster::private(),
        });
        SHARED.clone()
    }

    /// Returns a sandbox of the pool, which starts on first use and goes down when this process ends.
    pub fn pooled(member: Pool) -> Arc<Self> {
        static POOL: [OnceLock<Arc<Cluster>>; 2] = [const { OnceLock::new() }; 2];
        POOL[member as usize].get_or_init(Self::private).clone()
    }

    /// Starts a sandbox for a test that breaks its cluster. It costs seconds of CPU, and goes down when dropped.
    pub fn private() -> Arc<Self> {
        Self::temporary(&sources())
    }

    /// The sandbox with the oldest Kubernetes that Windlass supports, which starts on first use.
    pub fn oldest() -> Arc<Self> {
        static OLDEST: LazyLock<Arc<Cluster>> = LazyLock::new(|| {
            let mut tools = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/tools"));
            let tools = tools.env("WINDLASS_KUBERNETES", "oldest").output().unwrap();
            assert!(tools.status.success(), "{}", String::from_utf8_lossy(&tools.stderr));
            Cluster::temporary(&Sources { path: String::from_utf8(tools.stdout).unwrap().trim().into(), ..sources() })
        });
        OLDEST.clone()
    }

    fn temporary(sources: &Sources) -> Arc<Self> {
        let dir = tempfile::tempdir().unwrap().keep();
        Self::start(&dir, Some(Guard::new(Path::new(WINDLASS), &dir).unwrap()), sources)
    }

    /// The cluster with a real kubelet that scripts/test-on-node has started.
    pub fn with_real_node() -> Arc<Self> {
        let kubeconfig = env::var_os("WINDLASS_TEST_NODE").expect("this test is run by scripts/test-on-node");
        Arc::new(Self { kubeconfig: kubeconfig.into(), sandbox: None, _guard: None })
    }

    /// The administrator's kubeconfig. A sandbox's is in JSON.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn sandbox(&self) -> &Sandbox {
        self.sandbox.as_ref().expect("this cluster is no sandbox")
    }

    fn start(dir: &Path, guard: Option<Guard>, sources: &Sources) -> Arc<Self> {
        let sandbox = windlass_sandbox::up(dir, Path::new(WINDLASS), sources, &drop)
            .unwrap_or_else(|error| panic!("cannot start a sandbox: {error}\n{error:?}"));
        Arc::new(Self { kubeconfig: sandbox.kubeconfig(), sandbox: Some(sandbox), _guard: guard })
    }
}

/// A PATH on which `windlass sandbox up` finds its programs, whatever its HOME is.
pub fn path_with_kubernetes() -> OsString {
    let sources = sources();
    let Programs { etcd, api_server, controller_manager, scheduler } = Programs::obtain(&sources, &drop).unwrap();
    let dirs = [etcd, api_server, controller_manager, scheduler].map(|program| program.parent().unwrap().to_owned());
    env::join_paths(env::split_paths(&sources.path).chain(dirs)).unwrap()
}

fn sources() -> Sources {
    Sources { kubernetes_releases: NO_RELEASES.into(), etcd_releases: NO_RELEASES.into(), ..Sources::from_env() }
}
