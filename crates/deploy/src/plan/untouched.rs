//! Tells the agent which units a commit has left alone, so that it need not render them.

use std::sync::Arc;

use tokio::task::spawn_blocking;
use windlass_plan::Redactor;
use windlass_project::{Basis, Checkout, Choice, Prepared};

use crate::Deployer;

/// What a unit was rendered from. It covers secret values, so it must never be stored or shown.
#[derive(Clone)]
pub struct Provenance(Arc<Parts>);

struct Parts {
    basis: Basis,
    /// The subject of a later commit is masked with this, as it would be after a render.
    redactor: Redactor,
}

impl Deployer {
    /// The provenance of a render. There is none if the same files may give other manifests.
    pub(super) async fn provenance_of(&self, index: usize, prepared: &Prepared) -> Option<Provenance> {
        let (deployer, prepared) = (self.clone(), prepared.clone());
        let examine = move || {
            let basis = deployer.checkout()?.basis_of(index, &prepared, &deployer.shared.declarations)?;
            let redactor = Redactor::default().learning_revisions(std::slice::from_ref(&prepared.manifests));
            Some(Provenance(Arc::new(Parts { basis, redactor })))
        };
        spawn_blocking(examine).await.ok()?
    }

    /// The indexes of those `units` that have the same inputs in this commit as in their provenance.
    ///
    /// A unit is not among them if it may take something from one that it waits for and that is to be rendered.
    pub async fn untouched(&self, units: Vec<(usize, Provenance)>) -> Vec<usize> {
        let deployer = self.clone();
        let examine = move || {
            let mut checkout = deployer.checkout()?;
            let mut choices = vec![Choice::Chosen; deployer.project().units.len()];
            for (index, Provenance(parts)) in units {
                choices[index] = checkout.judge(index, &parts.basis, &deployer.shared.declarations);
                if !choices[index].is_chosen() {
                    deployer.shared.subject.learn(index, &parts.redactor);
                }
            }
            Choice::spread(deployer.project(), &mut choices);
            Some((0..choices.len()).filter(|index| !choices[*index].is_chosen()).collect())
        };
        spawn_blocking(examine).await.ok().flatten().unwrap_or_default()
    }

    fn checkout(&self) -> Option<Checkout<'_>> {
        Checkout::new(self.project(), self.shared.overrides.confine_to.as_deref()?)
    }
}
