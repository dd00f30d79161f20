//! A cluster in memory, which holds the app `app` in the namespace `shop`.
//!
//! It stores what it is sent. It has no defaults and no field managers, and rejects only changes to the data of an
//! immutable object. What depends on the real server's answers is tested in the crate `windlass`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use windlass_manifest::{Diagnostic, Object, ObjectId, Text};
use windlass_merge::json_patch;
use windlass_plan::{
    Action, App, AppKey, CanaryInputs, Cause, ClusterIdentity, Desired, DryRun, DryRunResult, Goal, Manifests, Options,
    Phase, Plan, PlanDocument, Planner, Query, Record, RecordUpdate, Rejection, Request, Rollback, Schemas, Selection,
    Snapshot, Step, Write,
};

use crate::objects::{catalog, manifests, object};

const KEY: AppKey = AppKey::Stored([0; 32]);

#[derive(Default)]
pub struct Cluster {
    pub record: Record,
    pub live: BTreeMap<ObjectId, Object>,
    /// The kinds that the credentials may not list.
    pub unlistable: Vec<&'static str>,
    /// The manifests of each revision, by its number.
    revisions: BTreeMap<u64, Manifests>,
    /// How many plans have been executed. It serves as the clock, in minutes, and as a part of each UID.
    runs: i64,
}

impl Cluster {
    /// Returns a cluster on which these objects have been applied.
    pub fn with(objects: &[&str]) -> Self {
        let mut cluster = Self::default();
        cluster.apply(objects);
        cluster
    }

    /// Adds an object as another tool would.
    pub fn add(&mut self, mut object: Object) {
        if catalog().kinds[&object.group_kind()].namespaced && object.namespace().is_empty() {
            object.set_at(&["metadata", "namespace"], "shop");
        }
        let created = self.created(&object);
        self.live.insert(created.id(), created);
    }

    /// Adds an object as the controllers of the objects with these names would.
    pub fn add_owned(&mut self, text: &str, owners: &[&str]) {
        let mut references = Vec::new();
        for name in owners {
            let owner = self.get(name);
            let (api_version, kind, uid) = (owner.api_version(), owner.kind(), owner.metadata("uid"));
            references.push(json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}));
        }
        let mut owned = object(text);
        owned.set_at(&["metadata", "ownerReferences"], json!(references));
        self.add(owned);
    }

    /// Returns the live object of this name, whatever its kind.
    #[track_caller]
    pub fn get(&mut self, name: &str) -> &mut Object {
        self.live.values_mut().find(|object| object.name() == name).unwrap()
    }

    pub fn names(&self) -> Vec<&str> {
        self.live.values().map(|object| object.name()).collect()
    }

    /// Plans and executes an apply, and checks that the next plan has nothing to do.
    #[track_caller]
    pub fn apply(&mut self, objects: &[&str]) -> Plan {
        let plan = self.plan(objects, Goal::Apply, Options::default());
        self.execute(&plan);
        assert!(!self.plan(objects, Goal::Apply, Options::default()).has_changes(), "{objects:?} does not converge");
        plan
    }

    /// Plans and executes a rollback that must not be refused.
    #[track_caller]
    pub fn roll_back(&mut self, to: u64) -> Plan {
        self.roll_back_with(to, Options::default())
    }

    pub fn roll_back_with(&mut self, to: u64, options: Options) -> Plan {
        let request = Request::new(App::new("app", "shop").unwrap(), Goal::Apply, options);
        let request = Request { rollback: Some(Rollback { to, is_full: false }), ..request };
        let (plan, errors) = self.try_request(&self.revisions[&to], request.clone());
        assert_eq!(errors, []);
        self.execute_for(&plan, request);
        plan
    }

    /// Makes a plan that must not be refused.
    #[track_caller]
    pub fn plan(&self, objects: &[&str], goal: Goal, options: Options) -> Plan {
        let (plan, errors) = self.try_plan(&manifests(objects), goal, options);
        assert_eq!(errors, []);
        plan
    }

    /// Returns each error of an apply as `POSITION: MESSAGE [NOTES] (HINT)`.
    pub fn refusals(&self, objects: &[&str], options: Options) -> Vec<String> {
        let (_, errors) = self.try_plan(&manifests(objects), Goal::Apply, options);
        let describe = |error: Diagnostic| {
            let position = error.position.map(|position| position.to_string()).unwrap_or_default();
            format!("{position}: {} {:?} ({})", error.message, error.notes, error.hint.unwrap_or_default())
        };
        errors.into_iter().map(describe).collect()
    }

    /// Feeds the planner as the engine does. Only an apply looks at `manifests`.
    pub fn try_plan(&self, manifests: &Manifests, goal: Goal, options: Options) -> (Plan, Vec<Diagnostic>) {
        self.try_request(manifests, Request::new(App::new("app", "shop").unwrap(), goal, options))
    }

    pub fn try_request(&self, manifests: &Manifests, request: Request) -> (Plan, Vec<Diagnostic>) {
        let catalog = catalog();
        let schemas = Schemas::new();
        let read = |manifests: &Manifests| {
            let live_of = |object: &Object| {
                self.live.values().find(|it| it.kind() == object.kind() && it.name() == object.name())
            };
            let live =
                manifests.generating().filter_map(|(index, object)| Some((index, live_of(object)?.clone()))).collect();
            let mut settled = manifests.clone();
            settled.settle(&live, manifests.charts.keeping(&request, &self.record), jiff::Timestamp::UNIX_EPOCH);
            Desired::new(&settled, &request.app, &catalog, &schemas)
        };
        let desired = match (request.goal, self.revisions.values().next_back()) {
            (Goal::Apply, _) => {
                let inputs = CanaryInputs {
                    app: &request.app,
                    record: &self.record,
                    key: &KEY,
                    catalog: &catalog,
                    schemas: &schemas,
                };
                read(manifests).with_canaries(None, inputs)
            }
            (Goal::Delete, Some(newest)) => read(newest).into_delete_hooks(),
            _ => Desired::default(),
        };
        let mut snapshot = self.snapshot(&desired);
        loop {
            let planned = self.dry_run_all(Planner::new(&request, &desired, &snapshot, &catalog));
            if !snapshot.lookups.has_open_queries() {
                return planned;
            }
            for query in snapshot.lookups.take_open_queries() {
                let found = self.live.values().filter(|object| is_found_by(object, &query)).cloned().collect();
                let is_forbidden = self.unlistable.contains(&query.kind.kind.as_str());
                let answer =
                    if is_forbidden { Err(Rejection { code: 403, ..Rejection::default() }) } else { Ok(found) };
                snapshot.lookups.answer(query, answer);
            }
        }
    }

    fn dry_run_all(&self, mut planner: Planner) -> (Plan, Vec<Diagnostic>) {
        loop {
            let dry_runs = planner.dry_runs();
            if dry_runs.is_empty() {
                return planner.finish();
            }
            planner.accept(dry_runs.iter().map(|dry_run| self.dry_run(dry_run)).collect());
        }
    }

    /// Executes a plan in which every step succeeds.
    pub fn execute(&mut self, plan: &Plan) {
        self.execute_for(plan, Request::new(plan.app.clone(), plan.goal, plan.options));
    }

    fn execute_for(&mut self, plan: &Plan, request: Request) {
        let (mut record_update, is_through) = self.execute_steps(plan, None);
        if !is_through {
            self.record = record_update.record().clone();
            let (rest, errors) = self.try_request(self.revisions.values().next_back().unwrap(), request.clone());
            assert_eq!(errors, []);
            return self.execute_for(&rest, request);
        }
        for hook in plan.steps().filter(|step| step.is_deleted_after(true)) {
            self.live.remove(&hook.id);
            record_update.removed(&hook.id);
        }
        record_update.complete(plan.options);
        self.record = record_update.record().clone();
    }

    /// Executes a plan as a run does that is killed before the first step of this name.
    pub fn execute_until(&mut self, plan: &Plan, name: &str) {
        self.record = self.execute_steps(plan, Some(name)).0.record().clone();
    }

    /// Also returns whether the plan is through. It is not after a kill, or where the rest has to be planned again.
    fn execute_steps(&mut self, plan: &Plan, killed_before: Option<&str>) -> (RecordUpdate, bool) {
        self.runs += 1;
        let mut record_update = plan.record_update.clone();
        if let (Some(revision), Some(objects)) = (&record_update.record().pending, &plan.revision_objects) {
            self.revisions.insert(revision.number, objects.clone());
        }
        for (index, wave) in plan.waves.iter().enumerate() {
            if wave.phase == Phase::Sync {
                record_update.begin_objects();
            }
            for step in wave.steps() {
                if killed_before == Some(&step.id.name) {
                    return (record_update, false);
                }
                if step.is_change() {
                    self.execute_step(step, &mut record_update);
                }
            }
            if plan.ends_phase(index) {
                for hook in plan.steps().filter(|step| step.phase == wave.phase && step.goes_after_phase) {
                    self.live.remove(&hook.id);
                }
                if plan.namesakes_after(wave.phase).next().is_some() {
                    return (record_update, false);
                }
            }
        }
        (record_update, true)
    }

    fn execute_step(&mut self, step: &Step, record_update: &mut RecordUpdate) {
        for write in &step.writes {
            match self.outcome_of(&step.id, write).unwrap() {
                Some(object) => self.live.insert(step.id.clone(), object),
                None => self.live.remove(&step.id),
            };
        }
        if matches!(step.action, Action::Delete | Action::Release) {
            record_update.removed(&step.id);
        } else {
            record_update.written(step, &self.live[&step.id]);
            record_update.succeeded(step);
        }
    }

    fn snapshot(&self, desired: &Desired) -> Snapshot {
        let digest = desired.digest(&KEY);
        let mut recorded = Vec::new();
        if !self.record.since_last_completed().all(|revision| revision.manifests.matches(&digest)) {
            recorded
                .extend(self.record.since_last_completed().map(|revision| self.revisions[&revision.number].clone()));
        }
        let is_read = |id: &ObjectId| self.record.inventory.contains_key(id) || desired.objects().any(|it| it.0 == id);
        Snapshot {
            now: Timestamp::UNIX_EPOCH + SignedDuration::from_mins(self.runs),
            record: self.record.clone(),
            key: KEY,
            live: self.live.clone().into_iter().filter(|(id, _)| is_read(id)).collect(),
            has_leftovers: false,
            unreadable: Default::default(),
            abandoned: Default::default(),
            missing_namespaces: self.missing_namespaces(desired),
            dry_run_namespace: "default".into(),
            autoscalers: Default::default(),
            recorded,
            namespace_secrets: Vec::new(),
            manifests: digest,
            verdicts: Default::default(),
            lookups: Default::default(),
        }
    }

    /// The app's own namespace always exists, and any other only as a live object.
    fn missing_namespaces(&self, desired: &Desired) -> BTreeSet<Text> {
        let exists = |name: &str| name == "shop" || self.live.contains_key(&ObjectId::new("", "Namespace", "", name));
        let namespaces = desired.objects().map(|(id, _)| id.namespace.clone());
        namespaces.filter(|name| !name.is_empty() && !exists(name)).collect()
    }

    fn dry_run(&self, dry_run: &DryRun) -> DryRunResult {
        let result = self.outcome_of(&dry_run.id, &dry_run.write).map(Option::unwrap_or_default);
        DryRunResult { result, moved: None, warnings: Vec::new() }
    }

    /// Returns the object as the write would leave it, or None if it would be gone.
    fn outcome_of(&self, id: &ObjectId, write: &Write) -> Result<Option<Object>, Rejection> {
        let live = self.live.get(id);
        let after = match (write, live) {
            (Write::Delete { .. } | Write::DeleteInForeground { .. } | Write::AwaitGone, _) => return Ok(None),
            (Write::AwaitPods(_) | Write::UntieClaims | Write::DeleteClaims(_) | Write::AwaitClaims(_), _) => {
                return Ok(live.cloned());
            }
            (Write::Create(_) | Write::Post(_), Some(_)) => {
                return Err(Rejection { code: 409, reason: "AlreadyExists".into(), ..Rejection::default() });
            }
            (Write::Create(body) | Write::Post(body) | Write::Apply { body, .. }, None) => self.created(body),
            (Write::Apply { body, .. }, Some(live)) => {
                let mut after = body.clone();
                after.set_at(&["metadata", "uid"], live.metadata("uid").unwrap());
                after
            }
            (Write::Patch(patch), Some(live)) => {
                let mut after = live.clone();
                json_patch::apply(&mut after, patch).unwrap();
                after
            }
            (Write::SettleOwnership { .. } | Write::StoreAgain { .. }, Some(live)) => live.clone(),
            (Write::Put(_), None) => return Err(Rejection { code: 404, ..Rejection::default() }),
            _ => panic!("the test cluster does not know this write to {id}"),
        };
        if live.is_some_and(|live| live.get("immutable").is_some() && live.get("data") != after.get("data")) {
            let message = "Forbidden: field is immutable when `immutable` is set".into();
            let cause = Cause { reason: "FieldValueForbidden".into(), field: "data".into(), message };
            return Err(Rejection { code: 422, reason: "Invalid".into(), causes: vec![cause], ..Rejection::default() });
        }
        Ok(Some(after))
    }

    fn created(&self, body: &Object) -> Object {
        let mut object = body.clone();
        object.set_at(&["metadata", "uid"], format!("{}-{}", body.name(), self.runs));
        object
    }
}

/// Of label selectors, only those of the form `KEY=VALUE,KEY,...` are understood.
fn is_found_by(object: &Object, query: &Query) -> bool {
    let has_label = |pair: &str| match pair.split_once('=') {
        Some((key, value)) => object.label(key) == Some(value),
        None => object.label(pair).is_some(),
    };
    let is_selected = match &query.selection {
        Selection::All | Selection::Metadata => true,
        Selection::Labels(labels) => labels.split(',').all(has_label),
        Selection::Name(name) => object.name() == name.as_str(),
    };
    let is_in_namespace = query.namespace.is_empty() || object.namespace() == query.namespace.as_str();
    object.group_kind() == query.kind && is_in_namespace && is_selected
}

/// The plan as it is shown and saved.
pub fn document(plan: &Plan) -> PlanDocument {
    plan.document(&ClusterIdentity { context: "test".into(), server: "test".into(), uid: None })
}

/// Describes the steps that change something, in order, as in `Create settings, Hook migrate`.
pub fn changes(plan: &Plan) -> String {
    let changes = plan.steps().filter(|step| step.is_change());
    changes.map(|step| format!("{:?} {}", step.action, step.id.name)).collect::<Vec<_>>().join(", ")
}
