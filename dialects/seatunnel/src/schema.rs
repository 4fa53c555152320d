//! The block `schema`, and the names of tables.

use std::fmt;

use graphferry_dialect::Block;
use graphferry_job::tree::Position;
use graphferry_model::Result;

use crate::options::Options;
use crate::types::Declared;

/// `[database.[schema.]]table`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TableId {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub table: String,
}

impl TableId {
    pub fn parse(path: &str, schema_first: bool) -> Self {
        let mut parts = path.rsplitn(3, '.').map(str::to_owned);
        match (parts.next().unwrap_or_default(), parts.next(), parts.next()) {
            (table, database, None) if !schema_first => Self { database, schema: None, table },
            (table, schema, database) => Self { database, schema, table },
        }
    }

    /// The id of a table that has no name of its own.
    pub fn of_plugin(plugin: Block) -> Result<Self> {
        let output = plugin.text(plugin.spelling(&["plugin_output", "result_table_name"]))?;
        Ok(Self::parse(output.unwrap_or("default.default.default"), false))
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.iter().chain(&self.schema).try_for_each(|part| write!(f, "{part}."))?;
        f.write_str(&self.table)
    }
}

/// A declared table.
#[derive(Clone, Default)]
pub struct Schema {
    pub id: TableId,
    pub columns: Vec<SchemaColumn>,
    pub primary_key: Key,
    pub constraints: Vec<Key>,
    pub partition_keys: Vec<String>,
}

#[derive(Clone)]
pub struct SchemaColumn {
    pub name: String,
    pub ty: Declared,
    pub at: Position,
    /// Its nullability, length, default and comment.
    pub details: [String; 4],
}

/// A primary key, or another constraint.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Key {
    pub name: String,
    pub kind: &'static str,
    pub columns: Vec<String>,
    pub descending: Vec<bool>,
}

impl Schema {
    /// What `block` declares, which is `plugin` or one of its tables. It can have no columns.
    pub fn read(block: Block, plugin: Block) -> Result<Self> {
        let mut read = Self { id: TableId::of_plugin(plugin)?, ..Self::default() };
        let Some(schema) = block.block("schema")? else { return Ok(read) };
        if let Some(table) = schema.text("table")? {
            read.id = TableId::parse(table, schema.flag("schema_first")?.unwrap_or(false));
        }
        for field in schema.whole("fields").iter().flat_map(|fields| fields.entries()) {
            let (name, ty) = (field.key.clone(), Declared::read(&field.node)?);
            read.columns.push(SchemaColumn { name, ty, at: field.at, details: usual_details() });
        }
        for column in schema.blocks("columns")? {
            read.columns.push(SchemaColumn::read(column, ["columnLength", "defaultValue"])?);
        }
        let mut columns = read.columns.iter().enumerate();
        if let Some((_, twin)) = columns.find(|(at, one)| read.columns[..*at].iter().any(|it| it.name == one.name)) {
            return twin.at.refuse(format!("`{}` is declared twice", twin.name), "remove one");
        }
        read.partition_keys = schema.list("partition_keys")?;
        if let Some(key) = schema.block("primaryKey")? {
            read.primary_key = Key::primary(key, ["name", "columnNames"])?;
        }
        for key in schema.blocks("constraintKeys")? {
            let keys = ["constraintName", "constraintType", "constraintColumns", "columnName", "sortType"];
            read.constraints.push(Key::constraint(key, keys)?);
        }
        Ok(read)
    }

    /// The same, for a plugin that cannot do without columns.
    pub fn need(block: Block, plugin: Block) -> Result<Self> {
        let schema = Self::read(block, plugin)?;
        if schema.columns.is_empty() {
            return block.refuse("schema", "this source needs a `schema`", "add schema { fields { NAME = TYPE } }");
        }
        Ok(schema)
    }
}

pub fn usual_details() -> [String; 4] {
    ["true", "0", "", ""].map(str::to_owned)
}

impl SchemaColumn {
    /// Reads a column whose length and default have these keys.
    pub fn read(column: Block, [length, default]: [&str; 2]) -> Result<Self> {
        let mut details = usual_details();
        for (detail, key) in details.iter_mut().zip(["nullable", length, default, "comment"]) {
            if let Some(text) = column.text(key)? {
                text.clone_into(detail);
            }
        }
        let ty = column.need("type", |column, key| column.whole(key).map(Declared::read).transpose())?;
        Ok(Self { name: column.need("name", Block::text)?.to_owned(), ty, at: column.at("name"), details })
    }
}

impl Key {
    pub fn primary(key: Block, [name, columns]: [&str; 2]) -> Result<Self> {
        let name = key.text(name)?.unwrap_or_default().to_owned();
        Ok(Self { name, columns: key.filled_list(columns)?, ..Self::default() })
    }

    pub fn constraint(key: Block, [name, kind, columns, column, sort]: [&str; 5]) -> Result<Self> {
        let kinds = ["INDEX_KEY", "UNIQUE_KEY", "FOREIGN_KEY", "VECTOR_INDEX_KEY"];
        let (name, kind) =
            (key.text(name)?.unwrap_or_default().to_owned(), key.word(kind, &kinds)?.unwrap_or(kinds[0]));
        let mut read = Self { name, kind, ..Self::default() };
        for part in key.blocks(columns)? {
            read.columns.push(part.need(column, Block::text)?.to_owned());
            read.descending.push(part.word(sort, &["ASC", "DESC"])? == Some("DESC"));
        }
        Ok(read)
    }
}
