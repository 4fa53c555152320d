//! What the shared core asks of a database that it writes.

use arrow::array::{ArrayRef, StringArray};
use graphferry_model::{Error, Result, Type};
use sqlparser::dialect::Dialect;

use super::Statement;
use crate::database::{Database, Entry, Outcome, Session};

/// The temporary table that holds a batch while it is compared with the stored rows.
pub const STAGE: &str = "graphferry_stage";

/// A database that can be written, and how its statements are spelled.
pub trait Writable: Database {
    /// Opens a session. Nothing may be created unless it `writes`.
    fn writer(&self, writes: bool) -> Outcome<Box<dyn Writer>>;

    /// The most writes worth having under way.
    fn lanes(&self) -> usize {
        8
    }

    /// Whether one statement can insert rows or overwrite them, in a table whose only unique key is its primary one.
    fn overwrites(&self) -> bool {
        false
    }

    /// The type that a new column gets for values of a type, and its name in SQL. `key` is the number of columns
    /// in the primary key, if this is one of them.
    fn column_type(&self, ty: &Type, key: Option<usize>) -> (Type, String);

    /// Why a name cannot be that of a new table or column.
    fn refuses_name(&self, name: &str) -> Option<&'static str>;

    /// Why the value with this text form cannot be stored, where the database would change it or not say which it is.
    fn refuses(&self, text: &str, ty: &Type) -> Option<&'static str>;

    /// How its SQL is cut into words.
    fn dialect(&self) -> &'static dyn Dialect;

    /// An insert into these quoted columns that does as the option `on_duplicate` says.
    fn on_duplicate(&self, _choice: &str, _table: &str, _columns: &[String]) -> Result<Statement> {
        Err(Error::usage("only MySQL has the option `on_duplicate`").help("choose a `mode`, or write a `statement`"))
    }

    /// Starts a transaction.
    fn begin(&self) -> &'static str;

    /// Drops [`STAGE`] if it exists, and never a lasting table of that name.
    fn drop_stage(&self) -> String;

    /// Sets columns of a table `t` from the rows `s` of [`STAGE`] that meet a condition.
    fn update(&self, from: &str, columns: &[&Cells], condition: &str) -> String {
        let changes: Vec<_> = columns.iter().map(|Cells { name, .. }| format!("{name} = s.{name}")).collect();
        format!("UPDATE {from} AS t SET {} FROM {STAGE} AS s WHERE {condition}", changes.join(", "))
    }

    /// Deletes the rows whose key is in [`STAGE`], which the condition says too.
    fn delete(&self, from: &str, key: &[&Cells], _condition: &str) -> String {
        let key = names(key);
        format!("DELETE FROM {from} WHERE ({key}) IN (SELECT {key} FROM {STAGE})")
    }

    /// Empties tables that only each other refer to.
    fn empty(&self, tables: &[&Entry]) -> String;

    /// Waits, in a transaction, for the end of all others that have added rows to a table.
    fn await_writers(&self, table: &str) -> String;
}

/// A connection that can write.
pub trait Writer: Session {
    /// Runs statements, and drops their results.
    fn execute(&mut self, sql: &str) -> Outcome;

    /// Undoes the transaction, if the database has not done so itself.
    fn roll_back(&mut self) -> Outcome {
        self.execute("ROLLBACK")
    }

    /// The names that can come before a table's, and a dot.
    fn schemas(&mut self) -> Outcome<Vec<String>>;

    /// What a table takes.
    fn rules(&mut self, entry: &Entry) -> Outcome<Rules>;

    /// Creates a table unless it exists, from its quoted name and what goes in the parentheses.
    fn create(&mut self, table: &str, definition: &str) -> Outcome {
        self.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({definition})"))
    }

    /// Inserts some rows of these columns. With `overwrite`, which [`Rules::overwrites`] must allow, they set the
    /// values of stored rows of the same key.
    fn insert(&mut self, table: &str, columns: &[&Cells], rows: &[usize], overwrite: bool) -> Outcome;

    /// Runs a statement for each of some rows, in order.
    fn run_for(&mut self, statement: &Statement, columns: &[&Cells], rows: &[usize]) -> Outcome;
}

/// What a stored table takes.
pub struct Rules {
    pub columns: Vec<Slot>,
    /// A failed write leaves nothing behind.
    pub is_transactional: bool,
    /// One statement can insert rows or overwrite them, and goes by the primary key alone.
    pub overwrites: bool,
}

/// A column of a stored table.
#[derive(Clone)]
pub struct Slot {
    pub name: String,
    /// `None` if it takes any.
    pub ty: Option<Type>,
    pub limit: Option<Limit>,
    /// It has no default, and cannot be null.
    pub needs_value: bool,
    /// The database computes it.
    pub is_computed: bool,
}

/// What a column would round or cut to.
#[derive(Clone, Copy)]
pub enum Limit {
    /// This many characters.
    Length(usize),
    /// This many digits after the point.
    Fraction(usize),
    /// A 64-bit number, for any text that looks like a number.
    Number,
}

/// The values of one column of a batch.
pub struct Cells {
    /// Its name, quoted.
    pub name: String,
    pub ty: Type,
    pub array: ArrayRef,
    /// Their text forms.
    pub texts: StringArray,
}

/// The names of some columns, with commas between.
pub fn names(columns: &[&Cells]) -> String {
    columns.iter().map(|cells| cells.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// Appends bytes as hexadecimal digits.
pub fn push_hex(out: &mut String, bytes: &[u8]) {
    out.extend(
        bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|half| b"0123456789abcdef"[usize::from(half)] as char),
    );
}
