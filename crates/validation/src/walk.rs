//! Takes an object through its schema, side by side with the object that it replaces.
//!
//! The server *ratchets*: it lets an invalid value be if the update does not change it. A value that has no former
//! self, such as an item of a list without keys, is unchanged only if what holds it is.

use windlass_manifest::{FieldPath, Node, Segment, Value};

use crate::cel::Budget;
use crate::rules::{self, Outcome};
use crate::schema::Schema;
use crate::{Fault, Findings, Validator, lists, values};

pub(crate) struct Walk<'v> {
    validator: &'v mut Validator,
    path: FieldPath,
    findings: Findings,
    /// The rules that have ended in an error. That is only told if nothing else is wrong, which may be its cause.
    failed_rules: Vec<Fault>,
    budget: Budget,
}

impl<'v> Walk<'v> {
    pub fn new(validator: &'v mut Validator) -> Self {
        let budget = Budget::for_object();
        Self { validator, path: FieldPath::default(), findings: Findings::default(), failed_rules: Vec::new(), budget }
    }

    pub fn through(mut self, object: &Node, old: Option<&Node>, schema: Schema) -> Findings {
        self.visit(object, old, schema, false);
        if self.findings.faults.is_empty() {
            self.findings.faults = self.failed_rules;
        }
        self.findings
    }

    fn visit(&mut self, node: &Node, old: Option<&Node>, schema: Schema, is_within_unchanged: bool) {
        let is_unchanged = is_within_unchanged || old.is_some_and(|old| lists::is_unchanged(node, old, Some(schema)));
        if !is_unchanged {
            self.check_value(node, schema);
        }
        if !node.is_null() {
            self.check_rules(node, old.filter(|old| !old.is_null()), schema, is_unchanged);
        }
        for (name, value) in node.entries_at(&[]) {
            let Some(field) = schema.field(name) else { continue };
            self.path.0.push(Segment::Field(name.clone()));
            self.visit(value, old.and_then(|old| old.get(name)), field, is_unchanged);
            self.path.0.pop();
        }
        if let (Value::List(items), Some(item_schema)) = (&node.value, schema.inner("items")) {
            for (index, (item, old)) in lists::pairs(items, old, schema).into_iter().enumerate() {
                self.path.0.push(Segment::Index(index));
                self.visit(item, old, item_schema, is_unchanged);
                self.path.0.pop();
            }
        }
    }

    fn report(&mut self, message: impl Into<String>) {
        self.findings.faults.push(Fault { path: self.path.clone(), message: message.into() });
    }

    fn leave_undecided(&mut self) {
        self.findings.undecided.get_or_insert_with(|| self.path.clone());
    }

    fn require(&mut self, holds: Option<bool>, message: impl FnOnce() -> String) {
        match holds {
            Some(true) => {}
            Some(false) => self.report(message()),
            None => self.leave_undecided(),
        }
    }

    fn check_value(&mut self, node: &Node, schema: Schema) {
        for (holds, message) in values::objections(node, schema, &mut self.validator.patterns) {
            self.require(holds, || message);
        }
        if let Value::Map(map) = &node.value {
            let standard = ["apiVersion", "kind"].into_iter().filter(|_| schema.is_embedded_resource());
            let required = schema.list("required").iter().filter_map(Node::as_str).chain(standard);
            for name in required.filter(|name| !map.contains_key(name)) {
                let path = self.path.join(Segment::Field(name.into()));
                self.findings.faults.push(Fault { path, message: "is required".into() });
            }
        }
        if !node.is_null() {
            self.check_combinations(node, schema);
        }
    }

    /// Checks `allOf`, `anyOf`, `oneOf` and `not`. Nothing within them is ratcheted.
    fn check_combinations(&mut self, node: &Node, schema: Schema) {
        for part in schema.list("allOf") {
            self.visit(node, None, Schema::of(part), false);
        }
        for keyword in ["anyOf", "oneOf"] {
            let forms = schema.list(keyword).iter();
            let forms: Vec<_> = forms.map(|form| self.try_form(node, Schema::of(form))).collect();
            let surely = forms.iter().filter(|form| fits(form) == Some(true)).count();
            let possibly = forms.iter().filter(|form| fits(form) != Some(false)).count();
            if possibly == 0 && !forms.is_empty() {
                let reasons: Vec<_> = forms.iter().filter_map(|form| form.faults.first()).map(as_reason).collect();
                self.report(format!("fits none of the forms that {keyword} allows: {}", reasons.join("; or ")));
            } else if keyword == "oneOf" && surely > 1 {
                self.report(format!("fits {surely} of the forms under oneOf, and must fit exactly one"));
            } else if possibly > surely && (surely == 0 || keyword == "oneOf") {
                self.leave_undecided();
            }
        }
        if let Some(form) = schema.inner("not") {
            let holds = fits(&self.try_form(node, form)).map(|fits| !fits);
            self.require(holds, || format!("must not fit {}", form.node.to_json()));
        }
    }

    fn try_form(&mut self, node: &Node, form: Schema) -> Findings {
        Walk::new(self.validator).through(node, None, form)
    }

    fn check_rules(&mut self, node: &Node, old: Option<&Node>, schema: Schema, is_unchanged: bool) {
        for rule in schema.list("x-kubernetes-validations") {
            let subject = rules::Subject { node, old, schema, is_unchanged };
            match rules::apply(rule, &subject, self.validator, &mut self.budget) {
                Outcome::Passed => {}
                Outcome::Undecided => self.leave_undecided(),
                Outcome::Broken { field, message } => {
                    let path = FieldPath([self.path.0.as_slice(), &field.0].concat());
                    self.findings.faults.push(Fault { path, message });
                }
                Outcome::Failed(message) => self.failed_rules.push(Fault { path: self.path.clone(), message }),
            }
        }
    }
}

fn fits(findings: &Findings) -> Option<bool> {
    if findings.faults.is_empty() { findings.undecided.is_none().then_some(true) } else { Some(false) }
}

fn as_reason(fault: &Fault) -> String {
    let subject = if fault.path.0.is_empty() { "it".into() } else { fault.path.to_string() };
    format!("{subject} {}", fault.message)
}
