//! Says which app and target a line is about, where several run side by side.

use windlass_deploy::AppRef;

use super::terminal::{self, QUIET, paint};

/// What stands before each line of one app. The default is nothing.
#[derive(Default)]
pub struct Label {
    prefix: Option<String>,
}

impl Label {
    pub fn of(AppRef { app, target, .. }: &AppRef) -> Self {
        let name = match target {
            Some(target) => format!("[{}/{target}]", app.name),
            None => format!("[{}]", app.name),
        };
        Self { prefix: Some(paint(QUIET, name)) }
    }

    pub fn is_shown(&self) -> bool {
        self.prefix.is_some()
    }

    /// Writes `text` to standard error, with the label before each line.
    pub fn tell(&self, text: &str) {
        match &self.prefix {
            Some(prefix) => terminal::tell(&text.lines().map(|line| format!("{prefix} {line}\n")).collect::<String>()),
            None => terminal::tell(text),
        }
    }
}
