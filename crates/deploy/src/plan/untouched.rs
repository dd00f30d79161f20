//! Tells the agent which units a commit has left alone, so that it need not render them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::task::spawn_blocking;
use windlass_manifest::Object;
use windlass_plan::{Redactor, is_secret};
use windlass_project::{Basis, Checkout, Choice, Prepared};

use crate::Deployer;

/// What a unit was rendered from. It covers secret values, so it must never be stored or shown.
#[derive(Clone)]
pub struct Provenance(Arc<Parts>);

struct Parts {
    basis: Basis,
    /// The subject of a later commit is masked with these, as it would be after a render.
    secrets: Vec<Object>,
    secret_values: BTreeSet<String>,
}

impl Deployer {
    /// The provenance of a render. There is none if the same files may give other manifests.
    pub(super) async fn provenance_of(&self, index: usize, prepared: &Prepared) -> Option<Provenance> {
        let (deployer, prepared) = (self.clone(), prepared.clone());
        let examine = move || {
            let basis = deployer.checkout()?.basis_of(index, &prepared, &deployer.shared.declarations)?;
            let secrets = prepared.manifests.objects.iter().filter(|it| is_secret(&it.id())).cloned().collect();
            let secret_values = prepared.manifests.secret_values.iter().cloned().collect();
            Some(Provenance(Arc::new(Parts { basis, secrets, secret_values })))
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
                    let redactor = Redactor::default().learning(&parts.secrets).knowing(&parts.secret_values);
                    deployer.shared.subject.learn(index, &redactor);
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
