//! The schemas of the built-in kinds, for work without a cluster.
//!
//! `scripts/generate-builtin-table` writes `builtin.txt`: one type a line, sorted, as
//! `NAME;MARK=VALUE FIELD:TYPE;MARK=VALUE ...`. A TYPE is a NAME, `[]TYPE` for a list, `{}TYPE` for a map,
//! `*` for anything, or the letters of a scalar.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use super::table::{Entry, KindEntry, Marks, Scalar, Shape, Table, TypeId, comma_separated};

static TABLE: LazyLock<Arc<Table>> = LazyLock::new(|| Arc::new(read(include_str!("builtin.txt"), None)));

/// The few types that a custom resource shares with the built-in kinds.
static METADATA: LazyLock<Table> = LazyLock::new(|| read(include_str!("builtin.txt"), Some("meta.v1.")));

pub fn table() -> &'static Arc<Table> {
    &TABLE
}

/// A table to add custom types to, and the ObjectMeta in it.
pub fn metadata_table() -> (Table, TypeId) {
    let object_meta = METADATA.entries.iter().position(|entry| entry.name == "ObjectMeta");
    (METADATA.clone(), object_meta.unwrap_or(Table::ANY))
}

fn read(text: &'static str, only: Option<&str>) -> Table {
    let wanted = |line: &&str| !line.starts_with('#') && only.is_none_or(|prefix| line.starts_with(prefix));
    let lines: Vec<&str> = text.lines().filter(wanted).collect();
    let names = lines.iter().filter_map(|line| line.split([' ', ';']).next());
    let mut reader = Reader { table: Table::with_named_types(lines.len()), known: names.zip(1..).collect() };
    for (line, id) in lines.iter().zip(1..) {
        reader.named_type(line, id);
    }
    reader.table
}

struct Reader {
    table: Table,
    /// By spelling, so that the many fields of one type share an entry.
    known: HashMap<&'static str, TypeId>,
}

impl Reader {
    fn named_type(&mut self, line: &'static str, id: TypeId) {
        let (head, fields) = line.split_once(' ').unwrap_or((line, ""));
        let (name, marks) = head.split_once(';').unwrap_or((head, ""));
        let name = name.rsplit('.').next().unwrap_or(name);
        for api_version in marks.split(';').filter_map(|mark| mark.strip_prefix("api=")) {
            self.table.kinds.push(KindEntry { api_version: api_version.into(), name: name.into(), id });
        }
        let fields = fields.split(' ').filter_map(|field| field.split_once(':'));
        let fields = fields.map(|(name, spelling)| (name.into(), self.type_of(spelling))).collect();
        let shape = Shape::Map { fields, others: None };
        self.table.entries[id] = Entry { name: name.into(), native: true, shape, marks: read_marks(marks) };
    }

    fn type_of(&mut self, spelling: &'static str) -> TypeId {
        if let Some(id) = self.known.get(spelling) {
            return *id;
        }
        let (bare, marks) = spelling.split_once(';').unwrap_or((spelling, ""));
        let entry = Entry { native: true, shape: self.shape_of(bare), marks: read_marks(marks), ..Entry::default() };
        let id = self.table.push(entry);
        self.known.insert(spelling, id);
        id
    }

    fn shape_of(&mut self, bare: &'static str) -> Shape {
        if let Some(items) = bare.strip_prefix("[]") {
            return Shape::List(self.type_of(items));
        }
        if let Some(values) = bare.strip_prefix("{}") {
            return Shape::Map { fields: Box::default(), others: Some(self.type_of(values)) };
        }
        Shape::Scalar(match bare {
            "s" => Scalar::String,
            "y" => Scalar::Bytes,
            "i" => Scalar::Integer,
            "j" => Scalar::Int32,
            "n" => Scalar::Number,
            "b" => Scalar::Boolean,
            "is" => Scalar::IntOrString,
            "q" => Scalar::Quantity,
            name => return Shape::Reference(self.known.get(name).copied().unwrap_or(Table::ANY)),
        })
    }
}

fn read_marks(text: &str) -> Marks {
    let mut marks = Marks::default();
    for (name, value) in text.split(';').filter_map(|mark| mark.split_once('=')) {
        match name {
            "list" => marks.set_list_type(value),
            "keys" => marks.list_keys = comma_separated(value),
            "patch" => marks.set_patch_strategy(value),
            "by" => marks.merge_keys = comma_separated(value),
            "map" => marks.atomic_map = Some(value == "atomic"),
            "default" => marks.default = Some(value.into()),
            _ => {}
        }
    }
    marks
}
