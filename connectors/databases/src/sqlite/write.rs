//! Writing to SQLite.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Float64Type, Int64Type};
use graphferry_model::{Error, Type};
use rusqlite::OpenFlags;
use rusqlite::types::{Null, ValueRef};
use sqlparser::dialect::{Dialect, SQLiteDialect};

use super::catalog::{declared, keeps_text};
use super::{Connection, Sqlite};
use crate::database::{Entry, Outcome};
use crate::sink::{Cells, Limit, Rules, STAGE, Slot, Statement, Writable, Writer, names};

impl Writable for Sqlite {
    fn writer(&self, writes: bool) -> Outcome<Box<dyn Writer>> {
        if !self.path.parent().is_some_and(|folder| folder.is_dir()) {
            return Err(Error::usage(format!("cannot create {}: no such folder", self.path.display())).into());
        }
        Ok(Box::new(match writes || self.path.exists() {
            true => self.open(OpenFlags::SQLITE_OPEN_CREATE)?,
            false => Connection { inner: rusqlite::Connection::open_in_memory()?, path: self.path.clone() },
        }))
    }

    fn lanes(&self) -> usize {
        1
    }

    fn column_type(&self, ty: &Type, _: Option<usize>) -> (Type, String) {
        // With `TEXT` in its type's name, a column does not turn what looks like a number into a double.
        let name = match ty {
            Type::Bool => "BOOLEAN",
            _ if ty.is_integer() => return (Type::Int64, "INTEGER".into()),
            Type::Float32 | Type::Float64 => return (Type::Float64, "REAL".into()),
            Type::Decimal(precision, scale @ 0..) => &format!("DECIMAL_TEXT({precision},{scale})"),
            Type::Bytes => "BLOB",
            Type::Date => "DATE",
            Type::Time => "TIME",
            Type::DateTime => "DATETIME",
            Type::Timestamp => "TIMESTAMP",
            Type::Uuid => "UUID",
            _ if *ty == Type::Json || ty.arrow().is_nested() => return (Type::Json, "JSON_TEXT".into()),
            _ => return (Type::Text, "TEXT".into()),
        };
        (ty.clone(), name.to_owned())
    }

    fn refuses_name(&self, _: &str) -> Option<&'static str> {
        None
    }

    fn refuses(&self, text: &str, ty: &Type) -> Option<&'static str> {
        (matches!(ty, Type::Float32 | Type::Float64) && matches!(text, "NaN" | "-0.0"))
            .then_some("SQLite has no such number")
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &SQLiteDialect {}
    }

    fn begin(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn drop_stage(&self) -> String {
        format!("DROP TABLE IF EXISTS temp.{STAGE}")
    }

    fn empty(&self, tables: &[&Entry]) -> String {
        let deletes: String = tables.iter().map(|entry| format!("DELETE FROM {}; ", entry.from)).collect();
        format!("BEGIN IMMEDIATE; PRAGMA defer_foreign_keys = ON; {deletes}COMMIT")
    }

    /// Only one transaction writes at a time, and this is it.
    fn await_writers(&self, _: &str) -> String {
        String::new()
    }
}

impl Writer for Connection {
    fn execute(&mut self, sql: &str) -> Outcome {
        Ok(self.inner.execute_batch(sql)?)
    }

    fn roll_back(&mut self) -> Outcome {
        if self.inner.is_autocommit() { Ok(()) } else { self.execute("ROLLBACK") }
    }

    fn schemas(&mut self) -> Outcome<Vec<String>> {
        Ok(vec!["main".to_owned()])
    }

    fn rules(&mut self, entry: &Entry) -> Outcome<Rules> {
        let slot = |column: &Vec<String>| {
            let (name, declaration) = (column[0].clone(), &column[1]);
            let ty = declared(declaration);
            let keeps_all =
                keeps_text(declaration) || declaration.is_empty() || declaration.eq_ignore_ascii_case("ANY");
            let converts = !keeps_all && matches!(ty, None | Some(Type::Decimal(..) | Type::Json));
            let needs_value = column[2] == "1" && column[3] == "0" && entry.row_id.as_ref() != Some(&name);
            Slot { name, ty, limit: converts.then_some(Limit::Number), needs_value, is_computed: column[5] == "1" }
        };
        let columns = self.columns(&entry.local)?.iter().map(slot).collect();
        Ok(Rules { columns, is_transactional: true, overwrites: false })
    }

    fn insert(&mut self, table: &str, columns: &[&Cells], rows: &[usize], _: bool) -> Outcome {
        // A table can ask for clashes to be ignored or overwritten, and those rows would go uncounted.
        let head = format!("INSERT OR ABORT INTO {table} ({})", names(columns));
        self.run_for(&Statement::of_values(&head, columns.len(), ""), columns, rows)
    }

    fn run_for(&mut self, statement: &Statement, columns: &[&Cells], rows: &[usize]) -> Outcome {
        let (mut sql, mut bound) = (String::new(), Vec::new());
        statement.push(&mut sql, |sql, column| {
            sql.push('?');
            bound.push(columns[column]);
        });
        let mut statement = self.inner.prepare(&sql)?;
        for &row in rows {
            for (place, cells) in bound.iter().enumerate() {
                bind(&mut statement, place + 1, cells, row)?;
            }
            statement.raw_execute()?;
        }
        Ok(())
    }
}

fn bind(statement: &mut rusqlite::Statement, place: usize, cells: &Cells, row: usize) -> rusqlite::Result<()> {
    let Cells { array, texts, .. } = cells;
    match cells.ty {
        _ if texts.is_null(row) => statement.raw_bind_parameter(place, Null),
        Type::Bool => statement.raw_bind_parameter(place, array.as_boolean().value(row)),
        Type::Int64 => statement.raw_bind_parameter(place, array.as_primitive::<Int64Type>().value(row)),
        Type::Float64 => statement.raw_bind_parameter(place, array.as_primitive::<Float64Type>().value(row)),
        Type::Bytes => statement.raw_bind_parameter(place, ValueRef::Blob(array.as_binary::<i32>().value(row))),
        // As SQLite's own functions write them, so that the two compare.
        Type::DateTime | Type::Timestamp => statement.raw_bind_parameter(place, texts.value(row).replace('T', " ")),
        _ => statement.raw_bind_parameter(place, texts.value(row)),
    }
}
