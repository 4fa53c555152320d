//! Writing to MySQL, by statements of many rows.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float32Type};
use graphferry_model::{Error, Result, Type};
use sqlparser::dialect::{Dialect, MySqlDialect};

use super::wire::Connection;
use super::{MySql, PATIENT, push_literal};
use crate::database::{Entry, Failure, Outcome};
use crate::server::LOCK_SECONDS;
use crate::sink::{Cells, Rules, STAGE, Statement, Writable, Writer, names, push_hex};

/// The collations under which only equal text is equal, trailing spaces included, and the next best.
const COLLATION: &str = "SELECT collation_name FROM information_schema.collations WHERE collation_name IN \
    ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin', 'utf8mb4_bin') ORDER BY collation_name = 'utf8mb4_bin' LIMIT 1";
/// The most bytes in a key, and in a part of it that is not text.
const KEY_BYTES: usize = 3072;
const NUMBER_BYTES: usize = 16;
/// The warning that a value was cut or rounded, which even strict mode does not always make an error.
const CUT: &str = "1265";

impl Writable for MySql {
    fn writer(&self, _: bool) -> Outcome<Box<dyn Writer>> {
        let mut connection = Connection::open(self)?;
        connection.run(&format!(
            "{PATIENT}, autocommit = 1, innodb_lock_wait_timeout = {LOCK_SECONDS}, lock_wait_timeout = {LOCK_SECONDS}"
        ))?;
        if self.collation.get().is_none() {
            let _ = self.collation.set(connection.texts(COLLATION)?.concat().concat());
        }
        Ok(Box::new(connection))
    }

    fn overwrites(&self) -> bool {
        true
    }

    fn column_type(&self, ty: &Type, key: Option<usize>) -> (Type, String) {
        let key_bytes = key.map(|parts| KEY_BYTES / parts - if parts > 1 { NUMBER_BYTES } else { 0 });
        let name = match ty {
            Type::Bool => "BOOLEAN",
            Type::Int8 => "TINYINT",
            Type::Int16 => "SMALLINT",
            Type::Int32 => "INT",
            Type::Int64 => "BIGINT",
            Type::Arrow(DataType::UInt64) => "BIGINT UNSIGNED",
            Type::Float32 => "FLOAT",
            Type::Float64 => "DOUBLE",
            Type::Decimal(precision, scale @ 0..=30) => &format!("DECIMAL({precision},{scale})"),
            Type::Bytes => &key_bytes.map_or("LONGBLOB".to_owned(), |bytes| format!("VARBINARY({bytes})")),
            Type::Date => "DATE",
            Type::Time => "TIME(6)",
            // MySQL's own `TIMESTAMP` holds only the years 1970 to 2038.
            Type::DateTime | Type::Timestamp => "DATETIME(6)",
            Type::Uuid => "CHAR(36)",
            _ if key.is_none() && (*ty == Type::Json || ty.arrow().is_nested()) => return (Type::Json, "JSON".into()),
            _ => {
                let text = key_bytes.map_or("LONGTEXT".to_owned(), |bytes| format!("VARCHAR({})", bytes / 4));
                let collation = self.collation.get().map_or("utf8mb4_bin", String::as_str);
                return (Type::Text, format!("{text} CHARACTER SET utf8mb4 COLLATE {collation}"));
            }
        };
        (ty.clone(), name.to_owned())
    }

    fn refuses_name(&self, name: &str) -> Option<&'static str> {
        (name.chars().count() > 64).then_some("MySQL takes 64 characters at most")
    }

    fn refuses(&self, text: &str, ty: &Type) -> Option<&'static str> {
        match ty {
            Type::Float32 | Type::Float64 if matches!(text, "NaN" | "Infinity" | "-Infinity" | "-0.0") => {
                Some("MySQL has no such number")
            }
            Type::Date | Type::DateTime | Type::Timestamp if text.find('-') != Some(4) => {
                Some("MySQL's years go from 0 to 9999")
            }
            _ => None,
        }
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &MySqlDialect {}
    }

    fn on_duplicate(&self, choice: &str, table: &str, columns: &[String]) -> Result<Statement> {
        let (verb, tail) = match choice {
            "update" => ("INSERT", overwriting(columns.iter())),
            "replace" => ("REPLACE", String::new()),
            // `INSERT IGNORE` would also store something else in place of a bad value.
            "ignore" => ("INSERT", format!("ON DUPLICATE KEY UPDATE {0} = {0}", columns[0])),
            other => return Err(Error::unknown("value of `on_duplicate`", other, ["update", "replace", "ignore"])),
        };
        Ok(Statement::of_values(&format!("{verb} INTO {table} ({})", columns.join(", ")), columns.len(), &tail))
    }

    fn begin(&self) -> &'static str {
        "START TRANSACTION"
    }

    fn drop_stage(&self) -> String {
        format!("DROP TEMPORARY TABLE IF EXISTS {STAGE}")
    }

    fn update(&self, from: &str, columns: &[&Cells], condition: &str) -> String {
        let changes: Vec<_> = columns.iter().map(|Cells { name, .. }| format!("t.{name} = s.{name}")).collect();
        format!("UPDATE {STAGE} AS s STRAIGHT_JOIN {from} AS t ON {condition} SET {}", changes.join(", "))
    }

    fn delete(&self, from: &str, _: &[&Cells], condition: &str) -> String {
        format!("DELETE t FROM {STAGE} AS s STRAIGHT_JOIN {from} AS t ON {condition}")
    }

    fn empty(&self, tables: &[&Entry]) -> String {
        let statements: String = tables.iter().map(|entry| format!("TRUNCATE TABLE {}; ", entry.from)).collect();
        format!("SET foreign_key_checks = 0; {statements}SET foreign_key_checks = 1")
    }

    fn await_writers(&self, table: &str) -> String {
        format!("SELECT count(*) FROM {table} LOCK IN SHARE MODE")
    }
}

impl Writer for Connection {
    fn execute(&mut self, sql: &str) -> Outcome {
        self.run(sql)
    }

    fn schemas(&mut self) -> Outcome<Vec<String>> {
        Ok(vec![self.database.clone()])
    }

    fn rules(&mut self, entry: &Entry) -> Outcome<Rules> {
        let about = self.about(&entry.local);
        let has_transactions = self.texts(&format!(
            "SELECT e.transactions FROM information_schema.tables JOIN information_schema.engines e USING (engine) WHERE {about}"
        ))?;
        // `ON DUPLICATE KEY` would overwrite another row that has the same value in any unique key.
        let other_keys = self.texts(&format!(
            "SELECT 1 FROM information_schema.statistics WHERE {about} AND non_unique = 0 AND index_name <> 'PRIMARY'"
        ))?;
        let columns = self.columns(entry)?.into_iter().map(|(_, slot)| slot).collect();
        Ok(Rules { columns, is_transactional: has_transactions.concat() != ["NO"], overwrites: other_keys.is_empty() })
    }

    fn create(&mut self, table: &str, definition: &str) -> Outcome {
        self.run(&format!("CREATE TABLE IF NOT EXISTS {table} ({definition}) ENGINE = InnoDB"))
    }

    fn insert(&mut self, table: &str, columns: &[&Cells], rows: &[usize], overwrite: bool) -> Outcome {
        let tail = if overwrite { overwriting(columns.iter().map(|cells| &cells.name)) } else { String::new() };
        let head = format!("INSERT INTO {table} ({})", names(columns));
        self.run_for(&Statement::of_values(&head, columns.len(), &tail), columns, rows)
    }

    fn run_for(&mut self, statement: &Statement, columns: &[&Cells], rows: &[usize]) -> Outcome {
        let Some((head, listed, tail)) = statement.around_values() else {
            return rows.iter().try_for_each(|&row| {
                let mut sql = String::new();
                statement.push(&mut sql, |sql, column| push_value(sql, columns[column], row));
                self.write(&sql)
            });
        };
        let mut sql = head.to_owned();
        for &row in rows {
            sql.push('(');
            for &column in &listed {
                push_value(&mut sql, columns[column], row);
                sql.push(',');
            }
            sql.pop();
            sql.push_str("),");
        }
        sql.pop();
        self.write(&(sql + tail))
    }
}

impl Connection {
    /// Runs a statement, which must cut no value.
    fn write(&mut self, sql: &str) -> Outcome {
        self.run(sql)?;
        let warnings = if self.inner.warnings() > 0 { self.texts("SHOW WARNINGS")? } else { Vec::new() };
        warnings
            .into_iter()
            .find(|warning| warning[1] == CUT)
            .map_or(Ok(()), |cut| Err(Failure::BadValue(cut[2].clone())))
    }
}

fn overwriting<'a>(columns: impl Iterator<Item = &'a String>) -> String {
    let changes: Vec<_> = columns.map(|name| format!("{name} = VALUES({name})")).collect();
    format!("ON DUPLICATE KEY UPDATE {}", changes.join(", "))
}

fn push_value(sql: &mut String, Cells { ty, array, texts, .. }: &Cells, row: usize) {
    match ty {
        _ if texts.is_null(row) => sql.push_str("NULL"),
        // The shortest text of the largest float is a larger double, and so out of range.
        Type::Float32 => sql.push_str(&format!("{:e}", f64::from(array.as_primitive::<Float32Type>().value(row)))),
        Type::Bytes => {
            sql.push_str("x'");
            push_hex(sql, array.as_binary::<i32>().value(row));
            sql.push('\'');
        }
        _ => push_literal(sql, texts.value(row), ty),
    }
}
