//! How a scalar was written. kustomize edits text rather than values, so its results depend on this.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;

use crate::Text;

/// The spelling of a scalar, in four bytes. Only kustomize's dialect of YAML records more than whether a variable
/// had quotes. The default is a scalar without quotes, in its usual form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spelling(u32);

/// The texts of spellings such as `0755`, `1.50` and `~`. They are few, so nodes hold their numbers.
#[derive(Default)]
struct Unusual {
    by_number: Vec<Text>,
    by_text: HashMap<Text, u32>,
}

static UNUSUAL: LazyLock<Mutex<Unusual>> = LazyLock::new(Mutex::default);
const FIRST_UNUSUAL: u32 = 3;
const TYPED_KEY: u32 = 1 << 31;
const UNTYPED: u32 = 1 << 30;
const BARE_VARIABLE: u32 = 1 << 29;
const OPEN_TYPE: u32 = 1 << 28;
const FLAGS: u32 = TYPED_KEY | UNTYPED | BARE_VARIABLE | OPEN_TYPE;

impl Spelling {
    /// The scalar stood in quotes, or was a block of text.
    pub const QUOTED: Self = Self(1);
    /// The scalar is a null that was written as nothing at all.
    pub const BLANK: Self = Self(2);

    /// The spelling of a scalar that was written as `text`, which is not its usual form.
    pub(crate) fn unusual(text: &str) -> Self {
        let Unusual { by_number, by_text } = &mut *UNUSUAL.lock();
        Self(*by_text.entry(text.into()).or_insert_with(|| {
            by_number.push(text.into());
            FIRST_UNUSUAL + by_number.len() as u32 - 1
        }))
    }

    /// The text that was given to [`Self::unusual`].
    pub(crate) fn unusual_text(self) -> Option<Text> {
        let index = (self.0 & !FLAGS).checked_sub(FIRST_UNUSUAL)?;
        UNUSUAL.lock().by_number.get(index as usize).cloned()
    }

    pub(crate) fn under_typed_key(self) -> Self {
        Self(self.0 | TYPED_KEY)
    }

    /// Whether this value's key reads as a number, a boolean or null.
    pub fn has_typed_key(self) -> bool {
        self.0 & TYPED_KEY != 0
    }

    /// Marks a scalar that was made, not read, and so has no type that an edit of its text would have to keep.
    pub fn untyped(self) -> Self {
        Self(self.0 | UNTYPED)
    }

    pub fn is_untyped(self) -> bool {
        self.0 & UNTYPED != 0
    }

    /// Marks a string that was read without quotes, if `has_variable`.
    pub fn bare(self, has_variable: bool) -> Self {
        if has_variable { Self(self.0 | BARE_VARIABLE) } else { self }
    }

    /// Whether this string may have a variable, and was read without quotes.
    pub fn has_bare_variable(self) -> bool {
        self.0 & BARE_VARIABLE != 0
    }

    /// The spelling of a value that variables have given as `text`, and whose field is yet to decide its type.
    pub(crate) fn open(text: &str) -> Self {
        Self(Self::unusual(text).0 | OPEN_TYPE)
    }

    pub(crate) fn is_open(self) -> bool {
        self.0 & OPEN_TYPE != 0
    }

    /// Whether both spellings are the same, apart from their marks.
    pub fn is(self, other: Self) -> bool {
        self.0 & !FLAGS == other.0
    }
}
