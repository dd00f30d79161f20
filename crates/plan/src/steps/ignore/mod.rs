//! Fields that are set when an object is created, and afterwards belong to somebody else.

mod place;

use place::Place;
use windlass_formats::project::{PatternPart, Selector, field_pattern};
use windlass_manifest::{FieldPath, Node, Object, ObjectId, Segment};
use windlass_merge::{ListType, Schema};

use crate::input::desired::Item;
use crate::input::inputs::Inputs;
use crate::record::management::IgnoreRule;

/// The fields of one object that the rules of `ignoreDifferences` name.
#[derive(Default)]
pub(super) struct Ignored {
    /// The fields that are left out of the apply, so that no write of ours can race with their owner's.
    pub left_out: Vec<FieldPath>,
    /// The fields within a value that the server takes whole. They are sent as they are live.
    enclosed: Vec<FieldPath>,
    /// What the live object has at each enclosed field, where it has that field's parent.
    live_values: Vec<(FieldPath, Option<Node>)>,
}

impl Ignored {
    /// The ignored fields of `manifest`, which is that of `item`. What a canary makes or moves is for nobody else to
    /// set.
    pub fn for_item(item: &Item, manifest: &Object, inputs: &Inputs) -> Self {
        if windlass_rollout::is_temporary(&item.manifest) {
            return Self::default();
        }
        let given = inputs.desired.project_context.as_ref().map(|project| &project.management);
        let Some(management) = given.or(inputs.snapshot.record.management.as_ref()) else { return Self::default() };
        let mut ignored = Self::of(&management.ignore_differences, manifest, inputs.live(&item.id), &item.schema);
        if inputs.desired.additions.moving.contains(&item.id) {
            ignored.drop_weights();
        }
        ignored
    }

    fn of(rules: &[IgnoreRule], manifest: &Object, live: Option<&Object>, schema: &Schema) -> Self {
        let mut ignored = Self::default();
        let root = Place::root(manifest, live, schema);
        for rule in rules.iter().filter(|rule| covers(rule, &manifest.id())) {
            for mut pattern in rule.fields.iter().filter_map(|field| field_pattern(field)) {
                // By now a Secret's `stringData` has been folded into `data`.
                if manifest.is("", "Secret")
                    && let Some(PatternPart::Name(first)) = pattern.first_mut()
                    && *first == "stringData"
                {
                    *first = "data".into();
                }
                ignored.add_matches(&pattern, &root);
            }
            if !rule.managers.is_empty()
                && let Some(live) = live
            {
                ignored.add_managed_by(&rule.managers, live, &root);
            }
        }
        ignored
    }

    /// Adds the fields that `pattern` leads to from `place`.
    fn add_matches(&mut self, pattern: &[PatternPart], place: &Place) {
        if place.is_reserved() {
            return;
        }
        let Some(value) = place.value() else { return };
        let Some((part, rest)) = pattern.split_first() else {
            if value.as_map().is_some() && !place.is_enclosed && !place.schema.is_atomic_map() {
                // A map is ignored field by field, so that our marks and the map itself stay ours.
                for field in place.fields() {
                    self.add_matches(&[], &field);
                }
            } else {
                self.add(place);
            }
            return;
        };
        let is_list = value.as_list().is_some();
        match part {
            PatternPart::Each if is_list && rest.is_empty() => self.add(place),
            PatternPart::Each => {
                let children = if is_list { place.items() } else { place.fields() };
                for child in children {
                    self.add_matches(rest, &child);
                }
            }
            PatternPart::Name(index) if is_list => {
                if let Ok(index) = index.parse::<usize>()
                    && let Some(item) = place.items().get(index)
                {
                    self.add_matches(rest, item);
                }
            }
            PatternPart::Name(name) => self.add_matches(rest, &place.field(name)),
            PatternPart::Having(path, text) | PatternPart::StartingWith(path, text) => {
                let is_selected = |item: &Node| match part {
                    PatternPart::Having(..) => has_text_at(item, path, text),
                    _ => item
                        .str_at(&Vec::from_iter(path.iter().map(String::as_str)))
                        .is_some_and(|it| it.starts_with(text)),
                };
                if is_selected(value) {
                    let selected = if place.is_enclosed { place.clone().paired_by(is_selected) } else { place.clone() };
                    self.add_matches(rest, &selected);
                }
            }
        }
    }

    /// Adds the declared fields within `place` that one of `managers` has set on `live`.
    fn add_managed_by(&mut self, managers: &[String], live: &Object, place: &Place) {
        let Some(value) = place.declared else { return };
        if place.is_reserved()
            || !windlass_merge::managers_of(live, &place.path).iter().any(|name| managers.contains(name))
        {
            return;
        }
        let children = match value.as_map() {
            Some(_) if !place.schema.is_atomic_map() => place.fields(),
            None if matches!(place.schema.list_type(), ListType::Map(_)) => place.items(),
            _ => return self.add(place),
        };
        for child in children {
            self.add_managed_by(managers, live, &child);
        }
    }

    fn add(&mut self, place: &Place) {
        if !place.is_enclosed {
            return self.leave_out(place.path.clone());
        }
        if self.enclosed.contains(&place.path) {
            return;
        }
        self.enclosed.push(place.path.clone());
        // What lies in a new item of a list is new too, and has no live value to keep.
        let is_field = matches!(place.path.0.last(), Some(Segment::Field(_)));
        if place.live.is_some() || (is_field && place.live_parent.is_some()) {
            self.live_values.push((place.path.clone(), place.live.cloned()));
        }
    }

    pub fn leave_out(&mut self, path: FieldPath) {
        if !self.left_out.contains(&path) {
            self.left_out.push(path);
        }
    }

    /// Stops ignoring the weights of a route.
    fn drop_weights(&mut self) {
        let is_kept = |path: &FieldPath| path.0.last() != Some(&Segment::Field("weight".into()));
        self.left_out.retain(is_kept);
        self.enclosed.retain(is_kept);
        self.live_values.retain(|(path, _)| is_kept(path));
    }

    pub fn is_empty(&self) -> bool {
        self.left_out.is_empty() && self.enclosed.is_empty()
    }

    /// `object` without any ignored field.
    pub fn strip(&self, mut object: Object) -> Object {
        for path in self.left_out.iter().chain(self.enclosed.iter().rev()) {
            path.remove_from(&mut object);
        }
        object
    }

    /// Gives a canary's `copy` the ignored parts of the `live` original, since those stay at the promotion.
    pub fn copy_to_canary(&self, live: &Object, copy: &mut Object) {
        let is_copied = |path: &FieldPath| {
            let is_data = path.starts_with(&["data"]) || path.starts_with(&["binaryData"]);
            let is_pod_label = path.starts_with(&["spec", "template", "metadata", "labels"]);
            is_data || (path.starts_with(&["spec", "template"]) && !is_pod_label)
        };
        for path in self.left_out.iter().filter(|path| is_copied(path)) {
            copy_field(path, live, copy);
        }
        for (path, value) in self.live_values.iter().filter(|(path, _)| is_copied(path)) {
            set_field(path, value.as_ref(), copy);
        }
    }

    /// `manifest` as it is applied to the live object.
    pub fn to_apply(&self, mut manifest: Object) -> Object {
        for (path, value) in &self.live_values {
            set_field(path, value.as_ref(), &mut manifest);
        }
        for path in &self.left_out {
            path.remove_from(&mut manifest);
        }
        manifest
    }
}

fn covers(rule: &IgnoreRule, id: &ObjectId) -> bool {
    let IgnoreRule { group, kind, namespace, name, .. } = rule.clone();
    Selector { group, kind, namespace, name }.matches(id)
}

/// Whether `node` has at `path` the string `text`, or another value with that JSON.
fn has_text_at(node: &Node, path: &[String], text: &str) -> bool {
    let keys: Vec<_> = path.iter().map(String::as_str).collect();
    let Some(found) = node.at(&keys) else { return false };
    match found.as_str() {
        Some(string) => string == text,
        None => found.to_json() == text,
    }
}

/// Makes `to` have at `path` what `from` has there, be that nothing.
pub(crate) fn copy_field(path: &FieldPath, from: &Node, to: &mut Node) {
    set_field(path, path.find(from), to);
}

/// Sets or removes the value at `path`. A field is set only if its map exists, and an item only if it exists itself.
fn set_field(path: &FieldPath, value: Option<&Node>, root: &mut Node) {
    let Some(value) = value else {
        path.remove_from(root);
        return;
    };
    if let Some((Segment::Field(name), parents)) = path.0.split_last() {
        if let Some(map) = FieldPath(parents.to_vec()).find_mut(root) {
            map.set_at(&[name], value.clone());
        }
    } else if let Some(item) = path.find_mut(root) {
        *item = value.clone();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn deployment(replicas: i64, image: &str, args: Value, note: &str) -> Object {
        let containers = json!([{"name": "a", "image": image, "args": args}, {"name": "b", "image": image}]);
        json!({"apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": "web", "annotations": {"note": note, "windlass.dev/x": note}},
            "spec": {"replicas": replicas, "template": {"spec": {"containers": containers}}}})
        .into()
    }

    #[test]
    fn a_field_is_left_out_where_it_can_be_and_else_sent_as_it_is_live() {
        let manifest = deployment(1, "ours", json!(["x", "y"]), "ours");
        let mut live = deployment(5, "theirs", json!(["p", "q"]), "theirs");
        let owned = json!([{"manager": "scaler", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]);
        live.set_at(&["metadata", "managedFields"], owned);
        let schema = Schema::builtin("apps/v1", "Deployment");
        let containers = "spec.template.spec.containers";
        for (field, want) in [
            ("/spec/replicas", "spec.replicas=-".into()),
            ("scaler", "spec.replicas=-".into()),
            ("/metadata", "metadata.annotations.note=-".into()),
            ("/spec/template/spec/containers/1/image", format!("{containers}[b].image=-")),
            ("/spec/template/spec/containers/*/image", format!("{containers}[a].image=- {containers}[b].image=-")),
            (r#".spec.template.spec.containers[] | select(.name == "a").image"#, format!("{containers}[a].image=-")),
            ("/spec/template/spec/containers/0/args/1", format!(r#"{containers}[a].args=["x","q"]"#)),
            ("/spec/template/spec/containers/7/image", String::new()),
            ("/kind", String::new()),
        ] {
            let rule = IgnoreRule { fields: vec![field.into()], managers: vec![field.into()], ..IgnoreRule::default() };
            let sent = Ignored::of(&[rule], &manifest, Some(&live), &schema).to_apply(manifest.clone());
            let show = |change: windlass_merge::Change| {
                format!("{}={}", change.path, change.new.map_or("-".into(), |new| new.to_json()))
            };
            let found: Vec<_> = windlass_merge::diff(&manifest, &sent, &schema).into_iter().map(show).collect();
            assert_eq!(found.join(" "), want, "{field}");
        }
        let other = IgnoreRule { name: Some("api".into()), fields: vec!["/spec".into()], ..IgnoreRule::default() };
        assert_eq!(Ignored::of(&[other], &manifest, Some(&live), &schema).left_out, []);
    }

    #[test]
    fn an_item_without_a_key_is_followed_when_it_moves() {
        let routes =
            |routes: Value| Object::from(json!({"kind": "Secret", "apiVersion": "v1", "data": {"routes": routes}}));
        let manifest = routes(json!([{"to": "new", "weight": 1}, {"to": "a", "weight": 100}]));
        let live = routes(json!([{"to": "a", "weight": 70}, {"to": "b", "weight": 0}]));
        let fields = vec![r#".stringData.routes[] | select(.to == "a") | .weight"#.into()];
        let ignored =
            Ignored::of(&[IgnoreRule { fields, ..IgnoreRule::default() }], &manifest, Some(&live), &Schema::unknown());
        assert_eq!(ignored.to_apply(manifest), routes(json!([{"to": "new", "weight": 1}, {"to": "a", "weight": 70}])));
    }
}
