//! A table or a query, as far as reading it goes.

use std::collections::HashSet;

use graphferry_model::{Error, Result, Role, Table, Type};

use crate::database::{Database, Entry, Field, Session, find_named};

/// Something that rows can be selected from.
pub struct Relation {
    /// What the engine knows of it.
    pub table: Table,
    /// One for each of its columns.
    pub fields: Vec<Field>,
    /// Its entry, if it is no query.
    pub entry: Option<Entry>,
    /// The query, if it is one.
    pub query: Option<String>,
    /// It, in a `FROM` clause.
    pub from: String,
    /// What its rows are read in the order of. Nothing, if no values tell them apart.
    pub key: Vec<Field>,
    /// Without a key, the columns that its rows are stored in the order of.
    pub sorted_by: Vec<Field>,
}

impl Relation {
    /// A table or view.
    pub fn of_table(session: &mut dyn Session, entry: &Entry) -> Result<Self> {
        let mut this = Self::new(entry.name.clone(), session.table_fields(entry)?, entry.from.clone());
        this.key = match &entry.row_id {
            Some(name) => vec![Field::new(name, Type::Int64)],
            // The user may not see all of it, and a part does not tell rows apart.
            None => {
                let fields = entry.primary_key.iter().map(|name| this.field(name).cloned());
                fields.collect::<Option<_>>().unwrap_or_default()
            }
        };
        this.sorted_by = entry.sorted_by.iter().map_while(|name| this.field(name).cloned()).collect();
        this.table.primary_key.clone_from(&entry.primary_key);
        // A migration that ran twice can leave two of one key.
        for key in &entry.foreign_keys {
            if !this.table.foreign_keys.contains(key) {
                this.table.foreign_keys.push(key.clone());
            }
        }
        Ok(Self { entry: Some(entry.clone()), ..this })
    }

    /// The result of a query.
    pub fn of_query(session: &mut dyn Session, name: String, sql: &str) -> Result<Self> {
        let sql = sql.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
        let fields = session.query_fields(sql)?;
        if fields.is_empty() {
            return Err(Error::usage("this query gives no columns").help("write a SELECT"));
        }
        let names: Vec<&String> = fields.iter().map(|field| &field.column.name).collect();
        if let Some((_, twice)) = names.iter().enumerate().find(|(place, name)| names[..*place].contains(name)) {
            return Err(
                Error::usage(format!("this query gives two columns named `{twice}`")).help("rename one with AS")
            );
        }
        // Its last line can be a comment.
        Ok(Self { query: Some(sql.to_owned()), ..Self::new(name, fields, format!("({sql}\n) AS query_rows")) })
    }

    /// The query with the names `column_1` and so on for its columns, if two of them have the same.
    pub fn numbered(session: &mut dyn Session, sql: &str) -> Result<Option<String>> {
        let sql = sql.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
        let fields = session.query_fields(sql)?;
        let distinct: HashSet<_> = fields.iter().map(|field| field.column.name.to_lowercase()).collect();
        let names = Vec::from_iter((1..=fields.len()).map(|number| format!("column_{number}"))).join(", ");
        Ok((distinct.len() < fields.len())
            .then(|| format!("WITH numbered ({names}) AS ({sql}\n) SELECT * FROM numbered")))
    }

    fn new(name: String, fields: Vec<Field>, from: String) -> Self {
        let table = Table::new(name, Role::Rows, fields.iter().map(|field| field.column.clone()).collect());
        Self { table, fields, entry: None, query: None, from, key: Vec::new(), sorted_by: Vec::new() }
    }

    /// The column of this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        find_named(&self.fields, name, |field| field.column.name.clone())
    }

    /// A query for some of its columns, of the rows that meet all `conditions`.
    pub fn select(&self, database: &dyn Database, fields: &[Field], conditions: &[String]) -> String {
        // The new names leave `ORDER BY` to mean the stored columns, whose indexes then serve.
        let item = |(place, field): (usize, &Field)| {
            let value = field.expression.clone().unwrap_or_else(|| database.quote(&field.column.name));
            format!("{value} AS {}", database.quote(&format!("~{place}")))
        };
        let items: Vec<String> = fields.iter().enumerate().map(item).collect();
        let filter = conditions.iter().map(|condition| format!("({condition}\n)")).collect::<Vec<_>>().join(" AND ");
        let keyword = if filter.is_empty() { "" } else { " WHERE " };
        format!("SELECT {} FROM {}{keyword}{filter}", items.join(", "), self.from)
    }
}
