//! The tour in the terminal: two releases of a small application, then a good and a bad canary.

use std::path::Path;
use std::{fs, io};

use windlass_manifest::Diagnostic;
use windlass_sandbox::Sandbox;

use super::{PAUSED, WITHDRAWN, cannot, heading, windlass};
use crate::output::{Format, terminal};

const FILES: [(&str, &str); 5] =
    example!("demo": "banner.yaml", "cache.yaml", "discounts.yaml", "migration.yaml", "web.yaml");
/// What the second release changes.
const EDITS: [(&str, &str); 2] = [("bookshop:1.0", "bookshop:1.1"), ("percent: 10", "percent: 15")];
const DROPPED: &str = "banner.yaml";

const MANIFESTS: &str = "bookshop";
const PLAN: &str = "plan bookshop --app bookshop -n bookshop";
const APPLY: &str = "apply bookshop --app bookshop -n bookshop --settle 2s --yes";

const CANARY_FILES: [(&str, &str); 2] = example!("canary": "canary.yaml", "web.yaml");
const CANARY_APPLY: &str = "apply web --app web -n web --settle 2s --yes";
const POD_LABELS: &str = "\n      labels: {app: web}";
/// Tells the simulated node to let the pods crash.
const CRASH: &str = "
      annotations:
        sandbox.windlass.dev/exit-code: '1'
        sandbox.windlass.dev/back-off: 200ms
        sandbox.windlass.dev/log: DATABASE_URL is not set";

pub struct Tour<'a> {
    pub sandbox: &'a Sandbox,
    pub format: Format,
}

impl Tour<'_> {
    pub async fn play(&self) -> Result<(), Diagnostic> {
        let manifests = self.sandbox.dir().join(MANIFESTS);
        write_first_release(&manifests).map_err(cannot("write the example"))?;
        self.step("The first release: a migration hook, two waves, and a CRD with an instance", APPLY).await?;
        edit_for_second_release(&manifests).map_err(cannot("change the example"))?;
        self.step("A new image, a larger discount and one file less: what would that do?", PLAN).await?;
        self.step("The second release", APPLY).await?;
        self.step("Nothing is left to do", &format!("{PLAN} --exit-code")).await?;
        self.play_canaries().await
    }

    async fn play_canaries(&self) -> Result<(), Diagnostic> {
        let dir = self.sandbox.dir().join("web");
        let release = |version, pods| write_canary_release(&dir, version, pods).map_err(cannot("write the example"));
        release("1.0", "")?;
        self.step("Another app, with a Canary beside its Deployment. Its first release skips the steps", CANARY_APPLY)
            .await?;
        release("1.1", "")?;
        self.step_to(PAUSED, "A good release: it passes its smoke test, and stops at the manual pause", CANARY_APPLY)
            .await?;
        self.step("Where it stands", "status web -n web").await?;
        self.step("A promotion needs no sources", "promote web -n web --settle 2s").await?;
        release("1.2", CRASH)?;
        self.step_to(WITHDRAWN, "A bad release: its pods crash, and it is withdrawn", CANARY_APPLY).await
    }

    async fn step(&self, title: &str, arguments: &str) -> Result<(), Diagnostic> {
        self.step_to(0, title, arguments).await
    }

    async fn step_to(&self, exit_code: i32, title: &str, arguments: &str) -> Result<(), Diagnostic> {
        heading(title);
        terminal::tell(&format!("$ windlass {arguments}\n"));
        let status = windlass(self.sandbox)?.args(arguments.split(' ')).args(self.format_flag()).status().await;
        match status.map_err(cannot("run windlass"))? {
            status if status.code() == Some(exit_code) => Ok(()),
            status => Err(Diagnostic::error(format!("the demo stopped: `windlass {arguments}` ended with {status}"))),
        }
    }

    fn format_flag(&self) -> Option<&str> {
        (self.format == Format::Json).then_some("--output=json")
    }
}

fn write_first_release(dir: &Path) -> io::Result<()> {
    fs::create_dir(dir)?;
    FILES.iter().try_for_each(|(name, text)| fs::write(dir.join(name), text))
}

fn edit_for_second_release(dir: &Path) -> io::Result<()> {
    for (name, text) in FILES {
        fs::write(dir.join(name), EDITS.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new)))?;
    }
    fs::remove_file(dir.join(DROPPED))
}

fn write_canary_release(dir: &Path, version: &str, pod_metadata: &str) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    CANARY_FILES.iter().try_for_each(|(name, text)| {
        let text = text.replace("web:1.0", &format!("web:{version}"));
        fs::write(dir.join(name), text.replace(POD_LABELS, &format!("{POD_LABELS}{pod_metadata}")))
    })
}
