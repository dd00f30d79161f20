//! The three-way cases of kubectl and its libraries. Each departure is named, and must still depart.

use std::fs;
use std::path::PathBuf;

use windlass_manifest::{Map, Node, Object, Segment, Value};
use windlass_merge::{Change, OpenApi, Schema, conflicts, diff, three_way};

use crate::{node, parse};

fn folder() -> PathBuf {
    PathBuf::from(std::env::var_os("WINDLASS_CORPUS").expect("WINDLASS_CORPUS is not set")).join("merge")
}

/// One of the schemas has commas before closing braces.
fn read(path: PathBuf) -> Node {
    let text = fs::read_to_string(path).unwrap();
    serde_json::from_str(&text)
        .unwrap_or_else(|_| parse(&text.split_whitespace().collect::<String>().replace(",}", "}")))
}

fn definitions(file: &str) -> Node {
    read(folder().join(file)).get("definitions").unwrap().clone()
}

/// `check` says how a case fails. `departures` are reasons, each with the numbers of its cases.
fn run(set: &str, count: usize, departures: &[(&str, &[usize])], check: impl Fn(&Node) -> Result<(), String>) {
    let files: Vec<_> = fs::read_dir(folder().join(set)).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), count);
    let mut surprises = Vec::new();
    for file in files {
        let name = file.file_name().unwrap().to_str().unwrap().to_owned();
        let number: usize = name.split('-').next().unwrap().parse().unwrap();
        match (check(&read(file)), departures.iter().find(|(_, cases)| cases.contains(&number))) {
            (Err(how), None) => surprises.push(format!("{name}: {how}")),
            (Ok(()), Some((reason, _))) => surprises.push(format!("{name} no longer departs ({reason})")),
            _ => {}
        }
    }
    surprises.sort();
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

fn same(got: &Node, want: &Node) -> Result<(), String> {
    if got == want { Ok(()) } else { Err(format!("got {got:?}, want {want:?}")) }
}

fn sides(case: &Node) -> [Node; 3] {
    ["recorded", "local", "remote"]
        .map(|side| case.get(side).filter(|node| !node.is_null()).cloned().unwrap_or(node!({})))
}

/// Rebuilds a tree from its leaves up.
fn rewritten(node: &Node, entry: &impl Fn(&str, Node) -> Option<Node>) -> Node {
    match &node.value {
        Value::Map(map) => {
            let entries =
                map.iter().filter_map(|(name, value)| Some((name.clone(), entry(name, rewritten(value, entry))?)));
            entries.collect::<Map>().into()
        }
        Value::List(items) => items.iter().map(|item| rewritten(item, entry)).collect::<Vec<_>>().into(),
        _ => node.clone(),
    }
}

fn unordered(node: &Node) -> Node {
    rewritten(node, &|name, mut value| {
        if let Some(items) = value.as_list_mut().filter(|_| !name.starts_with("nonMerging")) {
            items.make_mut().sort_by_key(Node::to_json);
        }
        Some(value)
    })
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn strategic() {
    // The cases use `mergeItemPtr` as a list, which their OpenAPI leaves out.
    let mut types = definitions("strategic-schema.json");
    let list = types.at(&["mergeItem", "properties", "mergingList"]).unwrap().clone();
    types.set_at(&["mergeItem", "properties", "mergeItemPtr"], list);
    let schema = OpenApi::from_definitions(&types).schema("fake-group", "some-version", "mergeItem").unwrap();
    let departures: &[(&str, &[usize])] = &[("items with the same key keep their written places", &[78, 79])];
    run("strategic", 115, departures, |case| {
        let [recorded, local, remote] = sides(case);
        let (got, want) = (three_way(&recorded, &local, &remote, &schema), case.get("result").unwrap());
        match case.get("ordered").and_then(Node::as_bool) {
            Some(true) => same(&got, want)?,
            _ => same(&unordered(&got), &unordered(want))?,
        }
        let conflict = !conflicts(&recorded, &local, &remote, &schema).is_empty();
        same(&conflict.into(), case.get("conflict").unwrap())
    });
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn json_merge() {
    run("json-merge", 23, &[], |case| {
        let [recorded, local, remote] = sides(case);
        same(&three_way(&recorded, &local, &remote, &Schema::unknown()), case.get("result").unwrap())
    });
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn visitor() {
    let test_schema = OpenApi::from_definitions(&definitions("visitor-test-schema.json"));
    // That library writes null for what it empties or deletes, where kubectl leaves an empty value or none.
    let without_blanks = |node: &Node| {
        rewritten(node, &|_, value| {
            Some(value).filter(|value| !matches!(value.to_json().as_str(), "null" | "{}" | "[]"))
        })
    };
    let departures: &[(&str, &[usize])] = &[
        ("as in kubectl, removing what somebody has already removed is no conflict", &[2]),
        ("as in kubectl, removing an item that somebody has added a field to is a conflict", &[5]),
        ("others' items are ordered as kubectl orders them, not put last", &[13, 21, 22, 23]),
    ];
    run("visitor", 55, departures, |case| {
        let [recorded, local, remote] = sides(case);
        let object = Object(local.clone());
        let schema = match case.str_at(&["schema"]) {
            Some("test") => test_schema.schema(object.group(), object.version(), object.kind()).unwrap(),
            _ => Schema::builtin(object.api_version(), object.kind()),
        };
        match case.get("result") {
            Some(want) => same(&without_blanks(&three_way(&recorded, &local, &remote, &schema)), &without_blanks(want)),
            None => same(
                &(!conflicts(&recorded, &local, &remote, &schema).is_empty()).into(),
                case.get("conflict").unwrap(),
            ),
        }
    });
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn kubectl() {
    let widget = Schema::from_crd(&read(folder().join("widget-crd.json")), "v1").unwrap();
    let departures: &[(&str, &[usize])] = &[
        ("kubectl loses list items that share their first key field", &[23, 34, 35]),
        ("kubectl has no result: the server refuses two probe handlers, which `reconcile` repairs", &[31]),
        ("we follow a custom resource's list types, as server-side apply does", &[38, 40]),
    ];
    run("kubectl-1.34", 46, departures, |case| {
        let [recorded, local, _] = sides(case);
        let object = Object(local.clone());
        let schema = if object.kind() == "Widget" {
            widget.clone()
        } else {
            Schema::builtin(object.api_version(), object.kind())
        };
        let remote = case.at(&["clientSide", "remote"]).unwrap();
        let want = case.at(&["clientSide", "result"]).ok_or("no result")?;
        // The result has been through the server, which adds defaults. A field that was there before is none.
        let is_default = |change: &Change| {
            let is_field = matches!(change.path.0.last(), Some(Segment::Field(_)));
            let is_new = change.path.find(remote) != change.new.as_ref() && change.path.find(&local).is_none();
            change.old.is_none() && is_field && is_new
        };
        let changes = diff(&three_way(&recorded, &local, remote, &schema), want, &schema);
        if changes.iter().all(is_default) { Ok(()) } else { Err(format!("{changes:?}")) }
    });
}
