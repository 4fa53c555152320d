//! Matches each load with its table, or works out the table to create.

use std::sync::atomic::AtomicBool;

use graphferry_connector::{Load, TablePlan};
use graphferry_model::{Column, Error, Mode, Result, Type, cast, column};

use super::writable::{Rules, Slot, Writable, Writer};
use super::{Settings, Statement};
use crate::database::{Entry, find_named};

/// How a load is written.
pub struct Design {
    pub entry: Entry,
    /// What goes in the parentheses of `CREATE TABLE`, if the table does not exist.
    pub definition: Option<String>,
    pub mode: Mode,
    pub columns: Vec<Written>,
    /// The stored columns that no new row can do without.
    pub needed: Vec<String>,
    /// The database can upsert by the key in one statement.
    pub overwrites: bool,
    /// A row that exists would fail a plain insert, and none has yet.
    pub seems_new: AtomicBool,
    /// What writes each row, if not a plain insert. Then there is no key.
    pub statement: Option<Statement>,
    /// Rows come in their own types, and the sink converts them.
    pub converts: bool,
}

/// A column of a load, and where it goes.
pub struct Written {
    /// Its name in the load.
    pub given: String,
    pub ty: Type,
    pub slot: Slot,
    pub is_key: bool,
}

impl Design {
    /// The columns that rows are matched by. Without any, they are added.
    pub fn key(&self) -> impl Iterator<Item = &Written> {
        self.columns.iter().filter(|column| column.is_key)
    }

    /// Whether a batch can be written twice without receipts.
    pub fn is_repeatable(&self) -> bool {
        self.key().next().is_some() && self.mode != Mode::Insert
    }

    /// Goes by the types that the rows come in. On a resume, a table that the run created can show others, such as
    /// `TINYINT` for `BOOLEAN`.
    pub fn keep_planned_types(&mut self, load: &Load) {
        for column in &mut self.columns {
            if let Some(planned) = load.table.column(&column.given).filter(|_| !self.converts) {
                column.ty = planned.ty.clone();
            }
        }
    }

    /// What the engine must know of it.
    pub fn plan(&self, load: &Load, has_receipts: bool) -> TablePlan {
        let ty = |given: &Column| {
            self.columns
                .iter()
                .find(|column| column.given == given.name && !self.converts)
                .map_or(&given.ty, |column| &column.ty)
                .clone()
        };
        TablePlan {
            types: load.table.columns.iter().map(ty).collect(),
            repeatable: has_receipts || self.is_repeatable(),
        }
    }
}

/// Makes designs, and notes what users should know of them.
pub struct Designer<'a> {
    pub database: &'a dyn Writable,
    pub settings: &'a Settings,
    pub entries: Vec<Entry>,
    pub notes: Vec<String>,
}

impl Designer<'_> {
    /// A design for each load, and the notes.
    pub fn all(mut self, writer: &mut dyn Writer, loads: &[Load]) -> Result<(Vec<Design>, Vec<String>)> {
        let mut designs: Vec<Design> = Vec::new();
        for load in loads {
            let name = self.settings.table.as_ref().unwrap_or(&load.table.name);
            let design = self.one(writer, name, load).map_err(|error| error.context(format!("table `{name}`")))?;
            let is_same = |other: &Design| other.entry.name.to_lowercase() == design.entry.name.to_lowercase();
            if let Some(other) = designs.iter().position(is_same) {
                let (first, second) = (&loads[other].table.name, &load.table.name);
                return Err(Error::usage(format!("both `{first}` and `{second}` would be written to `{name}`"))
                    .help("give them one `label` in a job file to unite them, or two to keep them apart"));
            }
            designs.push(design);
        }
        self.check_emptied(&designs)?;
        Ok((designs, self.notes))
    }

    fn one(&mut self, writer: &mut dyn Writer, name: &str, load: &Load) -> Result<Design> {
        if let Some(option) = load.options.keys().next() {
            return Err(Error::usage(format!("unknown option `{option}`")).help("a database's options go in its URL"));
        }
        if !load.update.is_empty() {
            return Err(Error::usage("a database cannot combine values by `update`")
                .help("load them into another table, and combine them in an `after` statement"));
        }
        if !load.table.indexes.is_empty() || load.table.ttl.is_some() {
            self.notes.push(format!("`{name}` gets no indexes and no expiry; `after` statements can add them"));
        }
        let is_data = |given: &&Column| given.name != column::OP;
        let given: Vec<&Column> = load.table.columns.iter().filter(is_data).collect();
        if self.settings.has_statement() && (load.deletes || !matches!(load.mode, Mode::Upsert | Mode::Insert)) {
            return Err(Error::usage("a statement does the same with every row")
                .help("leave out `mode` and `op`, or else `statement` and `on_duplicate`"));
        }
        if let Some(sql) = &self.settings.statement {
            return self.of_statement(sql, name, &given);
        }
        let names = || given.iter().map(|column| &column.name);
        let mut key = self.settings.key.clone().unwrap_or_else(|| load.table.primary_key.clone());
        if let Some(unknown) = key.iter().find(|name| !names().any(|known| known == *name)) {
            return Err(Error::unknown("key column", unknown, names()));
        }

        let (entry, rules, definition) = match Entry::find(&self.entries, name).cloned() {
            Some(entry) => {
                if load.key_is_inherited && self.settings.key.is_none() {
                    key.clear();
                }
                let rules = writer.rules(&entry)?;
                (entry, rules, None)
            }
            None if self.settings.create && !matches!(load.mode, Mode::Update | Mode::Delete) => {
                // A label is a name, dots and all.
                let schemas = if self.settings.table.is_some() { writer.schemas()? } else { Vec::new() };
                let parts = name.split_once('.').filter(|(schema, _)| schemas.iter().any(|known| known == schema));
                self.new_table(&parts.map_or(vec![name], |(schema, local)| vec![schema, local]), &given, &key)?
            }
            None => return Err(Error::unknown("table", name, self.entries.iter().map(|entry| &entry.name))),
        };
        let mut columns = self.match_columns(name, &given, &rules, load.mode == Mode::Delete)?;
        let is_primary = |column: &Written| entry.primary_key.contains(&column.slot.name);
        let has_primary = columns.iter().filter(|column| is_primary(column)).count() == entry.primary_key.len();
        for column in &mut columns {
            column.is_key = !self.settings.has_statement()
                && if key.is_empty() { has_primary && is_primary(column) } else { key.contains(&column.given) };
        }
        let quoted: Vec<_> = columns.iter().map(|column| self.database.quote(&column.slot.name)).collect();
        let insert = |choice| self.database.on_duplicate(choice, &entry.from, &quoted);
        let statement = self.settings.on_duplicate.as_deref().map(insert).transpose()?;
        let is_unique = has_primary && columns.iter().all(|column| column.is_key == is_primary(column));
        let design = Design {
            needed: rules
                .columns
                .iter()
                .filter(|slot| slot.needs_value && !slot.is_computed)
                .map(|slot| slot.name.clone())
                .collect(),
            overwrites: rules.overwrites && is_unique,
            seems_new: (is_unique && rules.is_transactional).into(),
            mode: load.mode,
            entry,
            definition,
            columns,
            statement,
            converts: self.settings.datax.is_some(),
        };
        self.check(&design, load, &rules).map(|()| design)
    }

    /// Only the database knows where a user's statement puts each value.
    fn of_statement(&self, sql: &str, name: &str, given: &[&Column]) -> Result<Design> {
        let names: Vec<&str> = given.iter().map(|column| column.name.as_str()).collect();
        let written = |Column { name, ty, .. }: &Column| Written {
            given: name.clone(),
            ty: self.database.column_type(ty, None).0,
            slot: Slot { name: name.clone(), ty: None, limit: None, needs_value: false, is_computed: false },
            is_key: false,
        };
        Ok(Design {
            entry: Entry { name: name.to_owned(), ..Entry::default() },
            definition: None,
            mode: Mode::Upsert,
            columns: given.iter().copied().map(written).collect(),
            needed: Vec::new(),
            overwrites: false,
            seems_new: false.into(),
            statement: Some(Statement::parse(sql, self.database.dialect(), &names)?),
            converts: self.settings.datax.is_some(),
        })
    }

    /// `path` is its name, after that of its schema if it has one.
    fn new_table(
        &mut self,
        path: &[&str],
        given: &[&Column],
        key: &[String],
    ) -> Result<(Entry, Rules, Option<String>)> {
        let name = path.join(".");
        for name in given.iter().map(|column| column.name.as_str()).chain(path.iter().copied()) {
            if let Some(why) = self.database.refuses_name(name) {
                return Err(Error::usage(format!("`{name}` cannot be a name: {why}")).help("rename it in a job file"));
            }
        }
        let (mut columns, mut parts) = (Vec::new(), Vec::new());
        for Column { name: column, ty: given, .. } in given {
            let is_key = key.contains(column);
            let (ty, sql) = self.database.column_type(given, is_key.then_some(key.len()));
            if ty != *given && matches!(ty, Type::Text | Type::Json) {
                self.notes.push(format!("{name}: `{column}` is a {given}, and is stored as {ty}"));
            }
            parts.push(format!("{} {sql}{}", self.database.quote(column), if is_key { " NOT NULL" } else { "" }));
            columns.push(Slot {
                name: column.clone(),
                ty: Some(ty),
                limit: None,
                needs_value: is_key,
                is_computed: false,
            });
        }
        let quoted: Vec<_> = key.iter().map(|name| self.database.quote(name)).collect();
        parts.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ({})", quoted.join(", "))));
        let keyed = if key.is_empty() { "no key".to_owned() } else { format!("the key `{}`", key.join("`, `")) };
        self.notes.push(format!("creates the table `{name}`, with {keyed}"));
        let from = path.iter().map(|part| self.database.quote(part)).collect::<Vec<_>>().join(".");
        let entry = Entry { name, from, primary_key: key.to_vec(), ..Entry::default() };
        let rules = Rules { columns, is_transactional: true, overwrites: self.database.overwrites() };
        Ok((entry, rules, Some(parts.join(", "))))
    }

    /// The stored column of each given one. A delete has no use for those that the table lacks.
    fn match_columns(&mut self, table: &str, given: &[&Column], rules: &Rules, deletes: bool) -> Result<Vec<Written>> {
        let mut columns: Vec<Written> = Vec::new();
        if self.settings.by_position && given.len() != rules.columns.len() {
            return Err(Error::usage(format!(
                "it has {} columns, and the rows have {}",
                rules.columns.len(),
                given.len()
            )));
        }
        for (index, Column { name, ty, .. }) in given.iter().enumerate() {
            let placed = rules.columns.get(index).filter(|_| self.settings.by_position);
            let slot = match placed.or_else(|| find_named(&rules.columns, name, |slot| slot.name.clone())) {
                Some(slot) => slot.clone(),
                None if deletes => continue,
                None => return Err(Error::unknown("column", name, rules.columns.iter().map(|slot| &slot.name))),
            };
            if slot.is_computed {
                self.notes.push(format!("{table}: `{name}` is left out, since the database computes it"));
                continue;
            }
            if let Some(other) = columns.iter().find(|other| other.slot.name == slot.name) {
                return Err(Error::usage(format!(
                    "both `{}` and `{name}` would be written to one column",
                    other.given
                )));
            }
            let stored = slot.ty.clone().unwrap_or_else(|| self.database.column_type(ty, None).0);
            if !cast::is_possible(ty, &stored) && self.settings.datax.is_none() {
                return Err(Error::usage(format!("`{name}` is a {ty}, which cannot become its stored {stored}"))
                    .help("convert it in SQL under `compute:`"));
            }
            columns.push(Written { given: name.clone(), ty: stored, slot, is_key: false });
        }
        if columns.is_empty() { Err(Error::usage("no column is written to it")) } else { Ok(columns) }
    }

    fn check(&mut self, design: &Design, load: &Load, rules: &Rules) -> Result<()> {
        let (name, has_key) = (&design.entry.name, design.key().next().is_some());
        if !has_key && (load.deletes || matches!(load.mode, Mode::Skip | Mode::Update | Mode::Delete)) {
            return Err(Error::usage("this mode must find rows by a key, and the rows have none")
                .help("name its columns with ?key=COLUMN, or with `key:` in the mapping"));
        }
        let only_adds = !has_key || matches!(load.mode, Mode::Insert | Mode::Replace);
        let is_lacking = |needed: &&String| !design.columns.iter().any(|column| column.slot.name == **needed);
        if let Some(lacking) = design.needed.iter().find(is_lacking).filter(|_| only_adds) {
            return Err(Error::usage(format!("its column `{lacking}` needs a value, and the rows have none")));
        }
        if !rules.is_transactional && !design.is_repeatable() {
            return Err(Error::usage("it has no transactions, so a failed write could leave rows twice")
                .help("give it a key and upsert, or change its engine to InnoDB"));
        }
        if design.definition.is_none() {
            if load.mode == Mode::Replace {
                self.notes.push(format!("empties the table `{name}`"));
            } else if !has_key && design.statement.is_none() {
                self.notes.push(format!("the rows have no key in `{name}`, so they are added to those that it holds"));
            }
        }
        Ok(())
    }

    /// Refuses to leave rows that refer to nothing, or to let a cascade remove them.
    fn check_emptied(&self, designs: &[Design]) -> Result<()> {
        let is_emptied =
            |name: &str| designs.iter().any(|design| design.mode == Mode::Replace && design.entry.name == name);
        for entry in self.entries.iter().filter(|entry| !is_emptied(&entry.name)) {
            if let Some(key) = entry.foreign_keys.iter().find(|key| is_emptied(&key.table)) {
                return Err(Error::usage(format!(
                    "`{}` cannot be emptied, since `{}` refers to it",
                    key.table, entry.name
                ))
                .help("replace both in one job, or upsert"));
            }
        }
        Ok(())
    }
}
