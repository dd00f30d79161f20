//! A real, headless Firefox, driven over WebDriver. `scripts/tools` installs it, and a test fails without it.
//!
//! Invariant: the browser reaches nothing but loopback. Its own services are off, and all else goes to a dead proxy.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::support::Run;

/// WebDriver's codes for the keys that have no character.
pub mod key {
    pub const TAB: char = '\u{e004}';
    pub const ENTER: char = '\u{e007}';
}

/// The limit is generous, since only a failing test reaches it.
const PATIENCE: Duration = Duration::from_secs(90);
/// The field of WebDriver's JSON that names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// Kills the driver and the browser once its input ends, which it does even if the test is killed.
const DRIVER: &str =
    r#"{ geckodriver --host 127.0.0.1 --port 0 --binary "$(command -v firefox)"; kill -9 0; } & read -r _; kill -9 0"#;

/// Finds the first visible control whose text or label is the argument, or else the first whose text holds it.
const FIND_CONTROL: &str = "
    const all = document.querySelectorAll('a[href], button, summary, label, input[type=submit], [role=button]');
    const shown = [...all].filter(it => it.checkVisibility() && !it.disabled);
    const names = it => [it.innerText, it.ariaLabel, it.type === 'submit' && it.value]
        .map(name => (name || '').replace(/\\s+/g, ' ').trim());
    return shown.find(it => names(it).includes(arguments[0]))
        ?? shown.find(it => names(it)[0].includes(arguments[0])) ?? null;";

pub struct Browser {
    /// The address of the WebDriver session.
    session: String,
    http: ureq::Agent,
    _driver: Driver,
}

impl Browser {
    /// Starts a browser that prefers light pages.
    pub fn start() -> Self {
        Self::preferring(false)
    }

    /// Starts a browser that prefers dark pages.
    pub fn start_dark() -> Self {
        Self::preferring(true)
    }

    fn preferring(is_dark: bool) -> Self {
        let mut driver = Driver::start();
        let options = json!({
            "args": ["-headless", "-profile", driver.dir.path().join("profile")],
            "prefs": preferences(driver.dead_proxy.local_addr().unwrap().port(), is_dark),
        });
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let http = config.timeout_global(Some(2 * PATIENCE)).build().into();
        let sessions = format!("http://{}/session", driver.address());
        let wanted = json!({"capabilities": {"alwaysMatch": {"moz:firefoxOptions": options}}});
        let started = answer_of(ureq::Agent::post(&http, &sessions).send(wanted.to_string()));
        let started = started.unwrap_or_else(|why| driver.fail(&why));
        Self { session: format!("{sessions}/{}", started["sessionId"].as_str().unwrap()), http, _driver: driver }
    }

    /// Goes to an address, and waits until its page has loaded.
    #[track_caller]
    pub fn open(&self, address: &str) -> &Self {
        self.post("/url", json!({"url": address})).unwrap();
        self
    }

    #[track_caller]
    pub fn address(&self) -> String {
        self.get("/url").unwrap().as_str().unwrap().to_owned()
    }

    /// Runs the body of a function in the page, and gives what it returns. A promise is waited for.
    #[track_caller]
    pub fn script(&self, body: &str) -> Value {
        self.try_script(body, json!([])).unwrap()
    }

    /// Clicks the link or button that has this text, as soon as there is one.
    #[track_caller]
    pub fn click(&self, text: &str) -> &Self {
        self.until(&format!("{text:?} can be clicked"), || self.act(FIND_CONTROL, text, "click", json!({})))
    }

    /// Clicks the first element that a CSS selector matches, for what its text does not tell apart.
    #[track_caller]
    pub fn click_on(&self, selector: &str) -> &Self {
        self.until(&format!("{selector} can be clicked"), || self.act_on(selector, "click", json!({})))
    }

    /// Types at the end of the field that a CSS selector matches, and leaves the focus there.
    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) -> &Self {
        self.until(&format!("{selector} takes text"), || self.act_on(selector, "value", json!({"text": text})))
    }

    /// Presses keys together, wherever the focus is: `['/']`, or `[key::TAB]`.
    #[track_caller]
    pub fn press(&self, keys: &[char]) -> &Self {
        let down = keys.iter().map(|key| json!({"type": "keyDown", "value": key}));
        let up = keys.iter().rev().map(|key| json!({"type": "keyUp", "value": key}));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": down.chain(up).collect::<Vec<_>>()});
        self.post("/actions", json!({"actions": [keyboard]})).unwrap();
        self
    }

    /// Waits until the page's text holds `text`.
    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        self.until(&format!("the page shows {text:?}"), || Ok(self.try_text()?.contains(text)))
    }

    /// Waits until the page's text lacks `text`. An empty page lacks everything, so wait for what it shows first.
    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        self.until(&format!("the page lacks {text:?}"), || Ok(!self.try_text()?.contains(text)))
    }

    /// Waits until a JavaScript expression is true.
    #[track_caller]
    pub fn holds(&self, expression: &str) -> &Self {
        self.until(expression, || Ok(self.try_script(&format!("return !!({expression})"), json!([]))? == true))
    }

    /// Sizes the window so that the page has this many CSS pixels.
    #[track_caller]
    pub fn resize(&self, width: u64, height: u64) -> &Self {
        self.until(&format!("the page is {width} by {height}"), || {
            let sizes = "return [innerWidth, innerHeight, outerWidth - innerWidth, outerHeight - innerHeight]";
            let sizes = self.try_script(sizes, json!([]))?;
            let [inner_width, inner_height, sides, bars] = [0, 1, 2, 3].map(|at| sizes[at].as_u64().unwrap_or(0));
            let fits = (inner_width, inner_height) == (width, height);
            if !fits {
                self.post("/window/rect", json!({"width": width + sides, "height": height + bars}))?;
            }
            Ok(fits)
        })
    }

    /// Closes the current tab, and switches to the first of the others. If there is none, an empty one is opened.
    #[track_caller]
    pub fn close_tab(&self) -> &Self {
        // The session would end with its last tab.
        if self.get("/window/handles").unwrap()[1].is_null() {
            self.post("/window/new", json!({"type": "tab"})).unwrap();
        }
        let others = answer_of(self.http.delete(format!("{}/window", self.session)).call()).unwrap();
        self.post("/window", json!({"handle": others[0]})).unwrap();
        self
    }

    /// Saves the whole page as a PNG, also what is below the window's edge.
    #[track_caller]
    pub fn screenshot(&self, path: impl AsRef<Path>) -> &Self {
        let encoded = self.get("/moz/screenshot/full").unwrap();
        fs::write(path, BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap();
        self
    }

    /// Polls until `check` is true. An error counts as false, since a live page may replace an element at any time.
    #[track_caller]
    fn until(&self, what: &str, check: impl Fn() -> Result<bool, String>) -> &Self {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let outcome = check();
            if outcome == Ok(true) {
                return self;
            }
            if Instant::now() > deadline {
                let why = outcome.err().map(|why| format!(": {why}")).unwrap_or_default();
                let (address, text) = (self.get("/url").unwrap_or_default(), self.try_text().unwrap_or_else(|why| why));
                panic!("timed out waiting until {what}{why}\n--- the page at {address}:\n{text}");
            }
            sleep(Duration::from_millis(100));
        }
    }

    fn act_on(&self, selector: &str, action: &str, body: Value) -> Result<bool, String> {
        self.act("return document.querySelector(arguments[0])", selector, action, body)
    }

    /// Acts on the element that the script `find` returns for `argument`, and says whether there was one.
    fn act(&self, find: &str, argument: &str, action: &str, body: Value) -> Result<bool, String> {
        let found = self.try_script(find, json!([argument]))?;
        let Some(id) = found[ELEMENT].as_str() else { return Ok(false) };
        self.post(&format!("/element/{id}/{action}"), body).map(|_| true)
    }

    /// The text that the page shows, without what is hidden or folded.
    fn try_text(&self) -> Result<String, String> {
        let text = self.try_script("return document.body.innerText", json!([]))?;
        text.as_str().map(str::to_owned).ok_or_else(|| "the page is being replaced".to_owned())
    }

    fn try_script(&self, body: &str, arguments: Value) -> Result<Value, String> {
        self.post("/execute/sync", json!({"script": body, "args": arguments}))
    }

    fn get(&self, path: &str) -> Result<Value, String> {
        answer_of(self.http.get(format!("{}{path}", self.session)).call())
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        answer_of(self.http.post(format!("{}{path}", self.session)).send(body.to_string()))
    }
}

fn answer_of(response: Result<http::Response<ureq::Body>, ureq::Error>) -> Result<Value, String> {
    let mut response = response.map_err(|why| why.to_string())?;
    let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).map_err(|why| why.to_string())?;
    let value = answer["value"].take();
    if response.status().is_success() { Ok(value) } else { Err(format!("{}: {}", value["error"], value["message"])) }
}

/// geckodriver, in a process group that the browser will share.
struct Driver {
    shell: Child,
    /// The browser's home, with its profile and the log.
    dir: TempDir,
    /// It is bound and never listens, so its port refuses every connection and no other program can take it.
    dead_proxy: TcpSocket,
}

impl Driver {
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        // Without this a window cannot be as narrow as a phone.
        fs::create_dir_all(dir.path().join("profile/chrome")).unwrap();
        let style = ":root { min-width: 0 !important } #navigator-toolbox { display: none !important }";
        fs::write(dir.path().join("profile/chrome/userChrome.css"), style).unwrap();
        let dead_proxy = TcpSocket::new_v4().unwrap();
        dead_proxy.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();

        let run = Run::new("sh", dir.path()).arg("-c").arg(DRIVER).env("TMPDIR", dir.path());
        // Firefox lets a preference turn its remote settings off only with the first of these.
        let run = run.env("MOZ_DISABLE_NONLOCAL_CONNECTIONS", "1").env("MOZ_CRASHREPORTER_DISABLE", "1");
        let run = run.env("DBUS_SESSION_BUS_ADDRESS", "disabled:").env("DBUS_SYSTEM_BUS_ADDRESS", "disabled:");
        let log = File::create(dir.path().join("log")).unwrap();
        let mut command = run.into_command();
        command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).process_group(0);
        Self { shell: command.spawn().unwrap(), dir, dead_proxy }
    }

    /// Waits until the driver says where it listens.
    fn address(&mut self) -> String {
        crate::support::eventually("geckodriver listens", || {
            if self.shell.try_wait().unwrap().is_some() {
                self.fail("geckodriver has ended");
            }
            Some(self.log().split_once("Listening on ")?.1.split_once('\n')?.0.to_owned())
        })
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.path().join("log")).unwrap()).into_owned()
    }

    fn fail(&self, why: &str) -> ! {
        panic!("cannot start the browser: {why}; scripts/tools installs firefox and geckodriver\n{}", self.log())
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // Waiting closes the shell's input first.
        let _ = self.shell.wait();
    }
}

/// What is set beyond geckodriver's own defaults for automation.
fn preferences(proxy_port: u16, is_dark: bool) -> Value {
    let mut preferences = json!({
        // Firefox sends no request for loopback through a proxy.
        "network.proxy.type": 1,
        "network.proxy.http": "127.0.0.1",
        "network.proxy.http_port": proxy_port,
        "network.proxy.ssl": "127.0.0.1",
        "network.proxy.ssl_port": proxy_port,
        // No name is looked up, with the machine's resolver or over HTTPS.
        "network.dns.native-is-localhost": true,
        "network.trr.mode": 5,
        "services.settings.server": "data:,#remote-settings-dummy/v1",
        // The machine's sound server is left alone.
        "media.cubeb.force_null_context": true,
        "layout.css.prefers-color-scheme.content-override": if is_dark { 0 } else { 1 },
        "toolkit.legacyUserProfileCustomizations.stylesheets": true,
    });
    for name in [
        "app.normandy.enabled",
        "app.update.auto",
        "browser.newtabpage.enabled",
        "browser.region.update.enabled",
        "browser.safebrowsing.malware.enabled",
        "browser.safebrowsing.phishing.enabled",
        "datareporting.healthreport.uploadEnabled",
        "datareporting.policy.dataSubmissionEnabled",
        "datareporting.usage.uploadEnabled",
        "dom.ipc.processPrelaunch.enabled",
        "dom.push.connection.enabled",
        "extensions.systemAddon.update.enabled",
        "extensions.update.enabled",
        "media.gmp-manager.updateEnabled",
        "network.captive-portal-service.enabled",
        "network.connectivity-service.enabled",
        "network.dns.native_https_query",
        "network.proxy.allow_bypass",
        "network.proxy.failover_direct",
        "toolkit.telemetry.unified",
    ] {
        preferences[name] = false.into();
    }
    preferences
}
