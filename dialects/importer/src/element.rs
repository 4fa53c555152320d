//! The tag or edge that a row becomes, and its mapping.

use std::collections::BTreeSet;

use graphferry_dialect::{Block, sql};
use graphferry_job::tree::{Node, Value};
use graphferry_job::{Columns, End, Label, Mapping, Properties};
use graphferry_model::{IdRule, Mode, Place, Result, Type};

use crate::values;

/// The types that a property can be given.
#[rustfmt::skip]
pub const TYPES: &[&str] = &[
    "string", "int", "float", "double", "bool", "date", "time", "datetime", "timestamp",
    "geography", "geography(point)", "geography(linestring)", "geography(polygon)",
];

const MAX_ID_PARTS: usize = 100;
const MAX_ID_TEXT: usize = 1024;

/// The name of the column of `+` and `-`, which has no index.
const SIGN: &str = "sign";

/// One tag or edge of each row of a file.
#[derive(Clone)]
pub struct Element {
    pub name: String,
    pub place: Place,
    pub shape: Shape,
    pub properties: Vec<Property>,
    pub action: Action,
    pub filter: Option<Filter>,
}

#[derive(Clone)]
pub enum Shape {
    Tag(Id),
    Edge { from: Id, to: Id, rank: Option<usize> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Insert,
    Update,
    Delete,
    /// The row's sign says whether to insert or to delete.
    Signed {
        /// A delete takes every tag of the vertex.
        all_tags: bool,
    },
}

/// A condition in SQL, and the indexes of the columns that it reads.
#[derive(Clone)]
pub struct Filter {
    pub sql: String,
    pub indexes: BTreeSet<usize>,
}

/// A vertex id.
#[derive(Clone, Default)]
pub struct Id {
    pub index: usize,
    /// What is joined in place of that column, if anything.
    pub parts: Vec<Part>,
    pub prefix: String,
    pub is_int: bool,
    pub is_hashed: bool,
}

#[derive(Clone)]
pub enum Part {
    Column(usize),
    Constant(String),
}

#[derive(Clone)]
pub struct Property {
    pub name: String,
    pub index: usize,
    /// One of [`TYPES`].
    pub ty: &'static str,
    pub null: Option<NullRule>,
}

/// What takes the place of a cell that holds `word`.
#[derive(Clone)]
pub struct NullRule {
    word: String,
    alternatives: Vec<usize>,
    default: Option<String>,
}

/// The columns of a file that are read.
#[derive(Default)]
pub struct Cells(BTreeSet<usize>);

/// The name of the column at an index.
pub fn column(index: usize) -> String {
    format!("c{index}")
}

impl Cells {
    fn take(&mut self, index: usize) -> String {
        self.0.insert(index);
        column(index)
    }

    /// The source's option `columns`.
    pub fn names(&self, has_sign: bool) -> String {
        let name = |index| if self.0.contains(&index) { column(index) } else { String::new() };
        let names = (0..=self.0.last().copied().unwrap_or(0)).map(name);
        has_sign
            .then(|| SIGN.to_owned())
            .into_iter()
            .chain(names)
            .chain(["...".to_owned()])
            .collect::<Vec<_>>()
            .join(",")
    }
}

impl Id {
    /// The keys that both formats have. `index` is the column of an id that names none.
    pub fn read(block: Block, index: usize, prefix: &str) -> Result<Self> {
        let is_hashed = values::word(block, "function")?.is_some() && block.word("function", &["hash"])?.is_some();
        let parts: Vec<_> = block.items("concatItems").iter().map(Part::read).collect::<Result<_>>()?;
        let length = |part: &Part| if let Part::Constant(text) = part { text.len() } else { 0 };
        if parts.len() > MAX_ID_PARTS || prefix.len() + parts.iter().map(length).sum::<usize>() > MAX_ID_TEXT {
            let message = format!("this id has more than {MAX_ID_PARTS} parts or {MAX_ID_TEXT} bytes of fixed text");
            return block.refuse("concatItems", message, "shorten it");
        }
        Ok(Self {
            index: values::own_index(block)?.unwrap_or(index),
            parts,
            prefix: prefix.to_owned(),
            is_int: block.word("type", &["string", "int"])? == Some("int"),
            is_hashed,
        })
    }

    /// Gives the column that has the id, which is computed under `name` if need be.
    fn map(&self, name: &str, mapping: &mut Mapping, cells: &mut Cells) -> Columns {
        let mut parts = Vec::from_iter((!self.prefix.is_empty()).then(|| sql::text(&self.prefix)));
        parts.extend(self.parts.is_empty().then(|| cells.take(self.index)));
        parts.extend(self.parts.iter().map(|part| match part {
            Part::Column(index) => cells.take(*index),
            Part::Constant(text) => sql::text(text),
        }));
        let text = if let [only] = parts.as_slice() { only.clone() } else { format!("concat({})", parts.join(", ")) };
        let name = match self {
            Self { is_hashed: true, .. } => computed(mapping, name, format!("nebula_hash({text})")),
            Self { is_int: true, .. } => whole_number(mapping, name, &text),
            _ if text == column(self.index) => text,
            _ => computed(mapping, name, text),
        };
        Columns(vec![name])
    }
}

impl Part {
    /// A bare whole number is a column.
    fn read(node: &Node) -> Result<Self> {
        let is_number = |text: &str| text.contains(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
        match &node.value {
            Value::Text { text, plain: true } if is_number(text) => values::index(node).map(Self::Column),
            Value::Text { text, .. } if !values::is_null(node) => Ok(Self::Constant(text.clone())),
            _ => node.at.refuse("this is neither an index nor text", "put text in quotes"),
        }
    }
}

impl Property {
    /// `index` gives the column of a property that names none.
    pub fn read(block: Block, index: impl FnOnce() -> Result<usize>) -> Result<Self> {
        let null = || -> Result<_> {
            Ok(NullRule {
                word: values::text(block, "nullValue")?.unwrap_or_default().to_owned(),
                alternatives: block.items("alternativeIndices").iter().map(values::index).collect::<Result<_>>()?,
                default: values::text(block, "defaultValue")?.map(str::to_owned),
            })
        };
        Ok(Self {
            name: values::needed(block, "name")?.to_owned(),
            index: values::own_index(block)?.map_or_else(index, Ok)?,
            ty: block.word("type", TYPES)?.unwrap_or("string"),
            null: values::is_on(block, "nullable")?.then(null).transpose()?,
        })
    }

    /// Its value as text, which the target reads as the type that its schema has.
    fn sql(&self, cells: &mut Cells) -> String {
        let mut text = cells.take(self.index);
        if let Some(NullRule { word, alternatives, default }) = &self.null {
            let tried = [text].into_iter().chain(alternatives.iter().map(|index| cells.take(*index)));
            let tried = tried.map(|cell| format!("nullif({cell}, {})", sql::text(word)));
            let all: Vec<String> = tried.chain(default.as_deref().map(sql::text)).collect();
            text = if let [only] = all.as_slice() { only.clone() } else { format!("coalesce({})", all.join(", ")) };
        }
        let is_unquoted = matches!(self.ty, "int" | "float" | "double" | "bool" | "timestamp");
        if is_unquoted { format!("nebula_literal({text})") } else { text }
    }
}

impl Element {
    pub fn is_tag(&self) -> bool {
        matches!(self.shape, Shape::Tag(_))
    }

    /// `is_ranked` says that some edges of its type have a rank, so that all need one.
    pub fn mapping(&self, is_ranked: bool, cells: &mut Cells) -> Mapping {
        let mut mapping = Mapping { label: Some(Label::Fixed(self.name.clone())), ..Mapping::default() };
        if let Some(Filter { sql, indexes }) = &self.filter {
            cells.0.extend(indexes);
            mapping.filter = Some(sql.clone());
        }
        match &self.shape {
            Shape::Tag(id) => {
                mapping.id = Some(id.map("vid", &mut mapping, cells));
                mapping.ids = Some(IdRule::Global);
            }
            Shape::Edge { from, to, rank } => {
                mapping.from = Some(End { label: None, id: from.map("src", &mut mapping, cells) });
                mapping.to = Some(End { label: None, id: to.map("dst", &mut mapping, cells) });
                let rank = match rank {
                    Some(index) => Some(whole_number(&mut mapping, "rank", &cells.take(*index))),
                    None => is_ranked.then(|| computed(&mut mapping, "rank", "0".to_owned())),
                };
                mapping.key = Some(Columns(rank.into_iter().collect()));
            }
        }
        self.map_action(&mut mapping);
        let mut properties = Properties::default();
        for property in self.properties.iter().filter(|_| self.action != Action::Delete) {
            let mut sql = property.sql(cells);
            if matches!(self.action, Action::Signed { .. }) {
                // A delete is not rejected for a value that it has no use for.
                sql = format!("CASE WHEN {SIGN} = '+' THEN {sql} END");
            }
            let source = match sql {
                sql if sql == column(property.index) => sql,
                sql => computed(&mut mapping, &format!("new_{}", property.name), sql),
            };
            properties.0.insert(property.name.clone(), source);
        }
        Mapping { properties: Some(properties), ..mapping }
    }

    fn map_action(&self, mapping: &mut Mapping) {
        let removal = match self.action {
            Action::Insert => None,
            Action::Update => {
                mapping.mode = Some(Mode::Update);
                None
            }
            Action::Delete => {
                mapping.mode = Some(Mode::Delete);
                Some("tag")
            }
            Action::Signed { all_tags } => {
                // In quotes, a blank or a word such as `delete` is no operation, and rejects its row.
                let sql = format!(r#"CASE WHEN {SIGN} IN ('+', '-') THEN {SIGN} ELSE concat('"', {SIGN}, '"') END"#);
                mapping.op = Some(computed(mapping, "operation", sql));
                Some(if all_tags { "vertex" } else { "tag" })
            }
        };
        mapping.options.extend(removal.filter(|_| self.is_tag()).map(|what| ("delete".to_owned(), what.to_owned())));
        if mapping.mode.is_none() {
            mapping.options.insert("whole_row".to_owned(), "true".to_owned());
        }
    }
}

fn computed(mapping: &mut Mapping, name: &str, sql: String) -> String {
    mapping.compute.insert(name.to_owned(), sql);
    name.to_owned()
}

fn whole_number(mapping: &mut Mapping, name: &str, text: &str) -> String {
    mapping.types.insert(name.to_owned(), Type::Int64);
    computed(mapping, name, format!("nebula_literal({text})"))
}
