//! `plan --since`, and the agent on a commit that leaves most apps alone.

mod agent;
mod fleet;
mod inputs;
mod plans;
mod seeded;

use crate::support::{Outcome, TestApp};

impl TestApp {
    #[track_caller]
    fn git(&self, line: &str) -> Outcome {
        self.program("git").args("-c user.name=t -c user.email=t@example.com").args(line).succeeds()
    }

    /// The sorted names of the apps that `plan -o json` with these words has an entry for.
    ///
    /// Without a cluster each of them is unreachable, which shows the choice just as well.
    #[track_caller]
    fn chosen(&self, line: &str) -> Vec<String> {
        let outcome = self.windlass(&format!("plan -o json {line}")).run();
        let document = outcome.json();
        let plans = document["plans"].as_array().unwrap_or_else(|| panic!("no plans in {outcome}"));
        let mut names: Vec<String> = plans.iter().map(|entry| entry["app"].as_str().unwrap().into()).collect();
        names.sort();
        names
    }
}
