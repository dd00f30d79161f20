//! Evaluates CEL as Kubernetes does, or finds that it cannot.
//!
//! Only the parser is that of the crate `cel`. Its interpreter knows nothing of schemas, by which Kubernetes types
//! fields and compares lists, and has no way to say that a result is unknown. Here, whatever is not provided for ends
//! in [`Stop::Unknown`], which spreads to all that depends on it. The server has checked a rule's types when it
//! accepted the CRD, so operands that do not fit are unknown too, and no error.
//!
//! `value` reads an object's fields, `evaluator` walks an expression, and the other modules hold what it calls.

mod comparison;
mod evaluator;
mod functions;
mod message;
mod operators;
mod quantity;
mod strings;
mod value;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Env, IdedExpr, extensions};
pub(crate) use evaluator::Evaluator;
pub(crate) use value::Value;

const LONGEST_EXPRESSION: usize = 16 << 10;

/// The macros that the parser expands.
static ENVIRONMENT: LazyLock<Option<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    extensions::two_var_comprehensions(&mut environment).ok()?;
    Some(environment)
});

/// Why an expression has no value.
#[derive(Clone)]
pub(crate) enum Stop {
    /// The server will meet this error too. The text quotes no value.
    Error(String),
    Unknown,
}

type Outcome<'a> = Result<Value<'a>, Stop>;

fn error<T>(why: &str) -> Result<T, Stop> {
    Err(Stop::Error(why.into()))
}

/// The expressions that have been asked for. One that does not parse has no tree.
#[derive(Default)]
pub(crate) struct Programs(HashMap<String, Option<Arc<IdedExpr>>>);

impl Programs {
    pub fn get(&mut self, source: &str) -> Option<Arc<IdedExpr>> {
        if source.len() > LONGEST_EXPRESSION {
            return None;
        }
        let parse = || ENVIRONMENT.as_ref()?.parser().parse(source).ok().map(Arc::new);
        self.0.entry(source.into()).or_insert_with(parse).clone()
    }
}

/// The steps that are left to the rules of one object. A step is a node of an expression, an item, or 16 bytes of text.
pub(crate) struct Budget(usize);

impl Budget {
    pub fn for_object() -> Self {
        Self(2_000_000)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.0 = self.0.saturating_sub(steps);
        if self.0 == 0 { Err(Stop::Unknown) } else { Ok(()) }
    }

    fn spend_on_text(&mut self, bytes: usize) -> Result<(), Stop> {
        self.spend(bytes / 16)
    }
}
