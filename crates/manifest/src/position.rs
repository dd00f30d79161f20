//! Where in the user's files a node was written.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

/// The name of a source file, interned so that every node can carry it in four bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileName(NonZeroU32);

#[derive(Default)]
struct Names {
    by_number: Vec<Arc<str>>,
    by_text: HashMap<Arc<str>, FileName>,
}

static NAMES: LazyLock<Mutex<Names>> = LazyLock::new(Mutex::default);

impl FileName {
    pub fn new(name: &str) -> Self {
        let mut names = NAMES.lock();
        if let Some(known) = names.by_text.get(name) {
            return *known;
        }
        let file = Self(NonZeroU32::MIN.saturating_add(names.by_number.len() as u32));
        let text: Arc<str> = name.into();
        names.by_number.push(text.clone());
        names.by_text.insert(text, file);
        file
    }

    pub fn text(self) -> Arc<str> {
        let names = NAMES.lock();
        names.by_number.get(self.0.get() as usize - 1).cloned().unwrap_or_default()
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl fmt::Debug for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

/// A line of a file, counted from 1. Line 0 stands for the file as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub file: FileName,
    pub line: u32,
}

impl Position {
    pub fn whole_file(file: FileName) -> Self {
        Self { file, line: 0 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}
