//! Finds the step of RollingSync in which an Application is synced.

use windlass_manifest::{Diagnostic, Node, Object};

use crate::selector::Selector;
use crate::{Sync, fields};

/// A set without RollingSync has no steps.
pub struct Steps<'a>(Vec<Step<'a>>);

struct Step<'a> {
    selector: Selector<'a>,
    is_by_hand: bool,
}

impl<'a> Steps<'a> {
    pub fn read(spec: &'a Node) -> Result<Self, Diagnostic> {
        let Some(strategy) = fields::given(spec, "strategy") else { return Ok(Self(Vec::new())) };
        fields::check_known(strategy, "`strategy`", &["type", "rollingSync", "deletionOrder"])?;
        let steps = match (fields::text(strategy, "type")?, fields::given(strategy, "rollingSync")) {
            ("" | "AllAtOnce", _) | ("RollingSync", None) => &[],
            ("RollingSync", Some(rolling)) => {
                fields::check_known(rolling, "`rollingSync`", &["steps"])?;
                fields::list(rolling, "steps")?
            }
            (other, _) => {
                return Err(Diagnostic::error(format!("the strategy {other:?} is not supported"))
                    .at(strategy.position)
                    .hint("use AllAtOnce or RollingSync"));
            }
        };
        steps.iter().map(Step::read).collect::<Result<_, _>>().map(Self)
    }

    /// An Application that several steps select belongs to the first.
    pub fn sync_of(&self, application: &Object) -> Sync {
        if self.0.is_empty() {
            return Sync::ByItsPolicy;
        }
        let found = self.0.iter().zip(1..).find(|(step, _)| step.selector.matches(|key| application.label(key)));
        found.map_or(Sync::InNoStep, |(step, number)| Sync::InStep { step: number, is_by_hand: step.is_by_hand })
    }
}

impl<'a> Step<'a> {
    fn read(node: &'a Node) -> Result<Self, Diagnostic> {
        fields::check_known(node, "a step of RollingSync", &["matchExpressions", "maxUpdate"])?;
        let is_by_hand = match fields::given(node, "maxUpdate") {
            None => false,
            Some(limit) => {
                let percent = || limit.as_str()?.strip_suffix('%')?.parse().ok();
                let number = limit.as_i64().or_else(percent).filter(|number| *number >= 0);
                let message = "`maxUpdate` must be a count such as 2, or a percentage such as 10%";
                number.ok_or_else(|| Diagnostic::error(message).at(limit.position))? == 0
            }
        };
        Ok(Self { selector: Selector::of_expressions(node)?, is_by_hand })
    }
}
