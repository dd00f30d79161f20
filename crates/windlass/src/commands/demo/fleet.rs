//! `demo --ui`: gives a sample fleet a short past that leaves each app in another state, and serves its page.

use std::net::SocketAddr;

use serde_json::json;
use tokio::process::Command;
use windlass_manifest::Diagnostic;
use windlass_sandbox::Sandbox;

use super::checkout::Checkout;
use super::{FAILED, PAUSED, cannot, heading, metrics, windlass};
use crate::commands::sandbox::explain;
use crate::output::terminal::{self, printable};

const FILES: [(&str, &str); 11] = example!("fleet":
    "windlass.yaml", "catalog/catalog.yaml", "checkout/checkout.yaml", "checkout-canary/canary.yaml",
    "mailer/mailer.yaml", "reviews/reviews.yaml", "sales-tax/sales-tax.yaml", "search/search.yaml",
    "storefront/migration.yaml", "storefront/sessions.yaml", "storefront/web.yaml"
);

const LAST_GOOD_LINE: &str = "INFO  listening on :8080";
/// Ends the pods' log with the cause, and tells the simulated node to let them crash.
const CRASH: &str = "FATAL cannot reach the rates service: TAX_RATES_URL is not set
        sandbox.windlass.dev/exit-code: '1'
        sandbox.windlass.dev/back-off: 200ms";
const GATE: &str = "\nstages:\n- {stage: 3, approval: manual}\napps:\n";

/// Returns only if the page's server ends by itself.
pub async fn show(sandbox: &Sandbox, listen: Option<SocketAddr>) -> Result<(), Diagnostic> {
    heading("A sample fleet: seven apps of a shop, in three stages");
    let fleet = Fleet { sandbox, checkout: Checkout::create(sandbox, "shop", &FILES).await? };
    fleet.release_all().await?;
    fleet.update_storefront().await?;
    fleet.break_sales_tax().await?;
    fleet.hold_search().await?;
    fleet.pause_checkout().await?;
    fleet.suspend_mailer().await?;
    fleet.let_catalog_drift()?;
    fleet.edit_reviews()?;
    fleet.serve(listen).await
}

struct Fleet<'a> {
    sandbox: &'a Sandbox,
    checkout: Checkout<'a>,
}

impl Fleet<'_> {
    async fn release_all(&self) -> Result<(), Diagnostic> {
        tell("Releasing every app");
        let metrics = format!("http://{}/", metrics::serve().await?);
        self.checkout.edit("checkout-canary/canary.yaml", "http://metrics.example/", &metrics)?;
        self.checkout.commit("Deploy the shop to staging and production").await?;
        self.run(0, &["apply", "--yes"]).await
    }

    async fn update_storefront(&self) -> Result<(), Diagnostic> {
        tell("storefront gets two more releases");
        for (old, new, setting, changed, subject) in [
            (":2.3.0", ":2.4.0", "PAGE: \"20\"", "PAGE: \"24\"", "Show 24 products a page with storefront 2.4.0"),
            (":2.4.0", ":2.5.0", "LISTS: \"off\"", "LISTS: \"on\"", "Turn on wish lists with storefront 2.5.0"),
        ] {
            self.checkout.edit("storefront/migration.yaml", old, new)?;
            self.checkout.edit("storefront/web.yaml", old, new)?;
            self.checkout.edit("storefront/web.yaml", setting, changed)?;
            self.checkout.commit(subject).await?;
            self.apply(0, "storefront").await?;
        }
        Ok(())
    }

    async fn break_sales_tax(&self) -> Result<(), Diagnostic> {
        tell("sales-tax gets a release whose pods crash");
        self.checkout.edit("sales-tax/sales-tax.yaml", ":1.2.0", ":1.3.0")?;
        self.checkout.edit("sales-tax/sales-tax.yaml", LAST_GOOD_LINE, CRASH)?;
        self.checkout.commit("Fetch tax rates from the rates service with sales-tax 1.3.0").await?;
        self.apply(FAILED, "sales-tax").await
    }

    /// The gate comes only now, since every earlier release would have had to be approved.
    async fn hold_search(&self) -> Result<(), Diagnostic> {
        tell("search waits for an approval before production-us");
        self.checkout.edit("windlass.yaml", "\napps:\n", GATE)?;
        self.checkout.commit("Ask for an approval before production-us").await?;
        self.checkout.edit("search/search.yaml", ":5.1.0", ":5.2.0")?;
        self.checkout.commit("Tolerate typing mistakes with search 5.2.0").await?;
        self.apply(PAUSED, "search").await
    }

    async fn pause_checkout(&self) -> Result<(), Diagnostic> {
        tell("checkout's canary is measured, and pauses");
        self.checkout.edit("checkout/checkout.yaml", ":3.0.4", ":3.1.0")?;
        self.checkout.commit("Accept gift cards with checkout 3.1.0").await?;
        self.apply(PAUSED, "checkout").await
    }

    async fn suspend_mailer(&self) -> Result<(), Diagnostic> {
        tell("mailer is suspended");
        let reason = "Frozen while the mail provider moves our account";
        self.run(0, &["suspend", "mailer", "--target", "production-eu", "--reason", reason]).await
    }

    fn let_catalog_drift(&self) -> Result<(), Diagnostic> {
        tell("catalog is changed behind Windlass's back");
        let container = json!({"name": "catalog", "env": [{"name": "LOG_LEVEL", "value": "debug"}]});
        let patch = json!({"spec": {"replicas": 4, "template": {"spec": {"containers": [container]}}}});
        let path = "/apis/apps/v1/namespaces/production-eu/deployments/catalog";
        self.sandbox.patch(path, "kubectl-edit", &patch).map_err(explain)
    }

    fn edit_reviews(&self) -> Result<(), Diagnostic> {
        tell("reviews has an edit that is not applied yet");
        self.checkout.edit("reviews/reviews.yaml", ":0.4.0", ":0.5.0")?;
        self.checkout.edit("reviews/reviews.yaml", "memory: 128Mi", "memory: 256Mi")
    }

    /// The server is the sandbox's companion, so it ends with that, even if this process is killed.
    async fn serve(&self, listen: Option<SocketAddr>) -> Result<(), Diagnostic> {
        heading("The fleet's page, until Ctrl-C");
        tell("To try commands such as `windlass status` on it, in another terminal:");
        tell(&format!("  cd {}", self.checkout.dir().display()));
        tell(&format!("  export KUBECONFIG={}", self.sandbox.kubeconfig().display()));
        let mut ui = self.windlass()?;
        ui.arg("ui").args(listen.map(|address| format!("--listen={address}"))).env("WINDLASS_SETTLE", "2s");
        let mut ui = self.sandbox.start_companion(ui.into_std()).map_err(explain)?;
        let ended = tokio::task::spawn_blocking(move || ui.wait()).await.unwrap_or_else(|why| Err(why.into()));
        match ended.map_err(cannot("wait for `windlass ui`"))? {
            status if status.success() => Ok(()),
            status => Err(Diagnostic::error(format!("the demo stopped: `windlass ui` ended with {status}"))),
        }
    }

    async fn apply(&self, exit_code: i32, app: &str) -> Result<(), Diagnostic> {
        self.run(exit_code, &["apply", "--app", app, "--yes"]).await
    }

    /// Runs a command whose output is shown only if it ends otherwise than expected.
    async fn run(&self, exit_code: i32, arguments: &[&str]) -> Result<(), Diagnostic> {
        let output = self.windlass()?.args(arguments).env("WINDLASS_SETTLE", "0").output().await;
        let output = output.map_err(cannot("run windlass"))?;
        if output.status.code() == Some(exit_code) {
            return Ok(());
        }
        terminal::tell(&String::from_utf8_lossy(&output.stderr));
        let command = arguments.join(" ");
        Err(Diagnostic::error(format!("the demo stopped: `windlass {command}` ended with {}", output.status)))
    }

    fn windlass(&self) -> Result<Command, Diagnostic> {
        let mut command = windlass(self.sandbox)?;
        command.current_dir(self.checkout.dir());
        Ok(command)
    }
}

fn tell(line: &str) {
    terminal::tell(&format!("{}\n", printable(line)));
}
