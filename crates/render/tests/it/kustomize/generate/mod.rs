//! Seeded trees of bases, components and overlays that use the fields of a kustomization together.

mod objects;

use fastrand::Rng;
use serde_json::{Value, json};
use windlass_manifest::yaml;

use objects::{KINDS, name, namespace, pick, scalar, some, with_some_of};

/// What the generator knows of an object, so that most targets exist.
#[derive(Clone)]
struct Known {
    api_version: &'static str,
    kind: &'static str,
    name: String,
    namespace: &'static str,
}

impl Known {
    fn document(&self, mut body: Value) -> Value {
        body["apiVersion"] = self.api_version.into();
        body["kind"] = self.kind.into();
        body["metadata"]["name"] = self.name.as_str().into();
        if !self.namespace.is_empty() {
            body["metadata"]["namespace"] = self.namespace.into();
        }
        body
    }

    fn is(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }
}

struct Generator {
    rng: Rng,
    files: String,
    directories: usize,
    vars: usize,
}

/// In the form that `tree` reads.
pub fn tree_of_overlays(seed: u64) -> String {
    let mut generator = Generator { rng: Rng::with_seed(seed), files: String::new(), directories: 0, vars: 0 };
    let (mut top, _) = generator.layer(".", 2, Vec::new(), false);
    let optional = json!({"sortOptions": {"order": "fifo"}, "buildMetadata": [pick(&mut generator.rng, "originAnnotations managedByLabel transformerAnnotations")]});
    top = with_some_of(&mut generator.rng, top, optional);
    generator.text(top) + &generator.files
}

impl Generator {
    fn chance(&mut self, one_in: u8) -> bool {
        self.rng.u8(..one_in) == 0
    }

    /// As JSON all strings are quoted, which changes what patches make of them.
    fn text(&mut self, document: Value) -> String {
        if self.chance(4) { format!("{document}\n") } else { yaml::write_all([&document.into()]) }
    }

    fn write(&mut self, directory: &str, name: &str, documents: Vec<Value>) {
        let texts: Vec<String> = documents.into_iter().map(|document| self.text(document)).collect();
        self.files += &format!(">>> {directory}/{name}\n{}", texts.join("---\n"));
    }

    /// Writes a base or a component, and returns how `parent` names it.
    fn child(
        &mut self,
        parent: &str,
        depth: u32,
        known: Option<Vec<Known>>,
        must_rename: bool,
    ) -> (String, Vec<Known>) {
        self.directories += 1;
        let (directory, is_component) = (format!("d{}", self.directories), known.is_some());
        let (mut fields, known) = self.layer(&directory, depth, known.unwrap_or_default(), must_rename);
        if is_component {
            fields["kind"] = "Component".into();
        }
        self.write(&directory, "kustomization.yaml", vec![fields]);
        (if parent == "." { directory } else { format!("../{directory}") }, known)
    }

    fn layer(&mut self, directory: &str, depth: u32, mut known: Vec<Known>, must_rename: bool) -> (Value, Vec<Known>) {
        let mut resources = vec!["objects.yaml".to_owned()];
        for index in 0..self.rng.u32(0..=depth) {
            let (path, more) = self.child(directory, depth - 1, None, index > 0);
            resources.push(path);
            known.extend(more);
        }
        self.rng.shuffle(&mut resources);
        let mut fields = json!({"resources": resources});
        self.objects(directory, &mut known);
        self.generators(&mut fields, &mut known);
        if depth > 0 && self.chance(4) {
            let (path, all) = self.child(directory, 0, Some(known), false);
            (fields["components"], known) = (json!([path]), all);
        }
        self.patches(directory, &mut fields, &known);
        self.edits(directory, &mut fields, &known);
        self.rename(directory, &mut fields, &mut known, must_rename);
        (fields, known)
    }

    fn identity(&mut self, (api_version, kind): (&'static str, &'static str)) -> Known {
        let namespace = if self.chance(3) { namespace(&mut self.rng) } else { "" };
        Known { api_version, kind, name: name(&mut self.rng).into(), namespace }
    }

    fn objects(&mut self, directory: &str, known: &mut Vec<Known>) {
        let mut documents = Vec::new();
        for _ in 0..self.rng.u8(2..7) {
            let kind = self.rng.choice(KINDS).unwrap();
            let object = self.identity(kind);
            if !known.iter().any(|other| other.is(&object)) {
                let mut body = objects::body(&mut self.rng, object.kind, false);
                let optional =
                    json!({"labels": {"tier": name(&mut self.rng)}, "annotations": {"note": scalar(&mut self.rng)}});
                body["metadata"] = with_some_of(&mut self.rng, json!({}), optional);
                documents.push(object.document(body));
                known.push(object);
            }
        }
        self.write(directory, "objects.yaml", documents);
    }

    fn generators(&mut self, fields: &mut Value, known: &mut Vec<Known>) {
        for (field, kind) in [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")] {
            if self.chance(2) {
                continue;
            }
            let mut object = self.identity(("v1", kind));
            let rng = &mut self.rng;
            let options = with_some_of(rng, json!({}), json!({"disableNameSuffixHash": true, "labels": {"made": "1"}}));
            let literal = format!("{}={}", pick(rng, "k l m"), pick(rng, "1 word yes <&> 'q'"));
            let mut entry = json!({"name": object.name, "literals": [literal], "options": options});
            match known.iter().find(|other| other.is(&object)) {
                Some(other) => (object, entry["behavior"]) = (other.clone(), pick(rng, "merge replace").into()),
                None => known.push(object.clone()),
            }
            entry["namespace"] = object.namespace.into();
            fields[field] = json!([entry]);
        }
    }

    fn target(&mut self, object: &Known) -> Value {
        let optional = json!({"name": self.rng.choice([&*object.name, "a.*", ".*b"]), "labelSelector": pick(&mut self.rng, "tier !made tier!=a")});
        with_some_of(&mut self.rng, json!({"kind": object.kind}), optional)
    }

    fn patches(&mut self, directory: &str, fields: &mut Value, known: &[Known]) {
        for index in 0..self.rng.u8(..4) {
            let object = self.rng.choice(known).unwrap();
            let patch = object.document(objects::body(&mut self.rng, object.kind, true));
            let path = pick(&mut self.rng, "/extra /metadata/annotations/added /metadata/labels");
            let value = if path.ends_with("labels") { json!({"tier": "b"}) } else { scalar(&mut self.rng) };
            let operations = self.text(json!([{"op": "add", "path": path, "value": value}]));
            let file = format!("patch-{index}.yaml");
            self.write(directory, &file, vec![patch.clone()]);
            let (field, entry) = match self.rng.u8(..6) {
                0 => ("patchesStrategicMerge", json!(file)),
                1 => ("patches", json!({"path": file})),
                2 | 3 => ("patches", json!({"patch": self.text(patch), "target": self.target(object)})),
                4 if !path.contains("annotations") => {
                    ("patchesJson6902", json!({"patch": operations, "target": {"name": object.name}}))
                }
                _ => ("patches", json!({"patch": operations, "target": self.target(object)})),
            };
            fields[field] = fields[field].as_array().into_iter().flatten().cloned().chain([entry]).collect();
        }
    }

    fn edits(&mut self, directory: &str, fields: &mut Value, known: &[Known]) {
        let (source, other) = (self.rng.choice(known).unwrap(), self.rng.choice(known).unwrap());
        let image = |rng: &mut Rng| {
            let optional = json!({"newName": pick(rng, "db r.test/app"), "newTag": "1.10", "digest": "sha256:ab", "tagSuffix": "-s"});
            let entry = json!({"name": pick(rng, "app db r.test/app r.test:5000/db .*app")});
            with_some_of(rng, entry, optional)
        };
        let target = json!({
            "select": self.target(other),
            "fieldPaths": [pick(&mut self.rng, "copy metadata.labels.copy list.[name=a].copy")],
            "options": with_some_of(&mut self.rng, json!({"create": true}), json!({"delimiter": "-", "index": 1})),
        });
        let optional = json!({
            "images": some(&mut self.rng, 3, image),
            "commonLabels": {"common": pick(&mut self.rng, "1 word")},
            "commonAnnotations": {"note": "true"},
            "labels": [{"pairs": {"tier": "a"}, "includeSelectors": self.rng.bool(), "includeTemplates": self.rng.bool()}],
        });
        *fields = with_some_of(&mut self.rng, fields.take(), optional);
        let is_unique = known.iter().filter(|other| other.kind == source.kind).count() == 1;
        match self.rng.u8(..5) {
            0 | 1 if is_unique => {
                fields["replacements"] = json!([{"source": {"kind": source.kind}, "targets": [target]}])
            }
            2 if is_unique => {
                let object = json!({"apiVersion": source.api_version, "kind": source.kind, "name": source.name});
                fields["vars"] = json!([{"name": format!("V{}", self.vars), "objref": object}]);
                self.vars += 1;
            }
            3 => {
                let references =
                    json!([{"kind": "ConfigMap", "fieldSpecs": [{"kind": "Widget", "path": "spec/source"}]}]);
                let labels = json!([{"kind": "Widget", "path": "spec/template/metadata/labels", "create": true}]);
                self.write(
                    directory,
                    "config.yaml",
                    vec![json!({"nameReference": references, "commonLabels": labels})],
                );
                fields["configurations"] = json!(["config.yaml"]);
            }
            _ if source.kind == "Deployment" => fields["replicas"] = json!([{"name": source.name, "count": 5}]),
            _ => {}
        }
    }

    fn rename(&mut self, directory: &str, fields: &mut Value, known: &mut [Known], must_rename: bool) {
        let mark = directory.replace('.', "top");
        if self.chance(3) {
            fields["nameSuffix"] = format!("-{mark}").into();
            known.iter_mut().for_each(|object| object.name += &format!("-{mark}"));
        }
        if self.chance(3) || (must_rename && fields.get("nameSuffix").is_none()) {
            fields["namePrefix"] = format!("{mark}-").into();
            known.iter_mut().for_each(|object| object.name.insert_str(0, &format!("{mark}-")));
        }
        if self.chance(3) {
            let namespace = namespace(&mut self.rng);
            fields["namespace"] = namespace.into();
            known.iter_mut().for_each(|object| object.namespace = namespace);
        }
    }
}
