//! Writing to PostgreSQL, by `COPY` in text form, which a column of any type reads.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use graphferry_model::Type;
use graphferry_model::text::to_text;
use sqlparser::dialect::{Dialect, PostgreSqlDialect};

use super::wire::Connection;
use super::{Postgres, string};
use crate::database::{Entry, ONLY, Outcome};
use crate::sink::{Cells, Rules, STAGE, Statement, Writable, Writer, names, push_hex};

impl Writable for Postgres {
    fn writer(&self, _: bool) -> Outcome<Box<dyn Writer>> {
        // Cheap random reads make the planner look a batch up in the index, and not scan the table for each.
        let settings = "SET random_page_cost = 0.1; SET idle_in_transaction_session_timeout = '5min'; \
            SET default_transaction_isolation = 'read committed'";
        Ok(Box::new(self.open(true, settings)?))
    }

    fn column_type(&self, ty: &Type, key: Option<usize>) -> (Type, String) {
        let name = match ty {
            Type::Bool => "boolean",
            Type::Int8 | Type::Int16 => "smallint",
            Type::Int32 => "integer",
            Type::Int64 => "bigint",
            Type::Arrow(DataType::UInt64) => "numeric(20)",
            Type::Float32 => "real",
            Type::Float64 => "double precision",
            Type::Decimal(precision, scale @ 0..) => &format!("numeric({precision},{scale})"),
            Type::Bytes => "bytea",
            Type::Date => "date",
            Type::Time => "time",
            Type::DateTime => "timestamp",
            Type::Timestamp => "timestamptz",
            Type::Uuid => "uuid",
            // PostgreSQL's own arrays of arrays must all be of one length.
            Type::List(item) | Type::Set(item) if !item.arrow().is_nested() => {
                let (item, name) = self.column_type(item, key);
                return (Type::List(Box::new(item)), name + "[]");
            }
            _ if key.is_none() && (*ty == Type::Json || ty.arrow().is_nested()) => return (Type::Json, "json".into()),
            _ => return (Type::Text, "text".into()),
        };
        (ty.clone(), name.to_owned())
    }

    fn refuses_name(&self, name: &str) -> Option<&'static str> {
        (name.len() > 63).then_some("PostgreSQL would cut it to 63 bytes")
    }

    fn refuses(&self, text: &str, ty: &Type) -> Option<&'static str> {
        (*ty == Type::Text && text.contains('\0')).then_some("PostgreSQL's text cannot hold a NUL character")
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &PostgreSqlDialect {}
    }

    /// A key that is checked only at the commit would say too late that a row exists.
    fn begin(&self) -> &'static str {
        "BEGIN; SET CONSTRAINTS ALL IMMEDIATE"
    }

    fn drop_stage(&self) -> String {
        format!("DROP TABLE IF EXISTS pg_temp.{STAGE}")
    }

    fn empty(&self, tables: &[&Entry]) -> String {
        format!("TRUNCATE {}", tables.iter().map(|entry| entry.from.as_str()).collect::<Vec<_>>().join(", "))
    }

    fn await_writers(&self, table: &str) -> String {
        format!("LOCK TABLE {table} IN SHARE MODE")
    }
}

impl Writer for Connection {
    fn execute(&mut self, sql: &str) -> Outcome {
        self.run(sql)
    }

    fn schemas(&mut self) -> Outcome<Vec<String>> {
        Ok(self.texts("SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_'")?.concat())
    }

    fn rules(&mut self, entry: &Entry) -> Outcome<Rules> {
        let columns = self.columns(entry)?.into_iter().map(|(_, slot)| slot).collect();
        Ok(Rules { columns, is_transactional: true, overwrites: false })
    }

    fn insert(&mut self, table: &str, columns: &[&Cells], rows: &[usize], _: bool) -> Outcome {
        let inputs = Input::all(columns);
        let (mut data, mut value) = (String::new(), String::new());
        for &row in rows {
            for input in &inputs {
                if input.texts.is_null(row) {
                    data.push_str("\\N");
                } else {
                    value.clear();
                    input.write(&mut value, row);
                    push_escaped(&mut data, &value);
                }
                data.push('\t');
            }
            data.pop();
            data.push('\n');
        }
        self.copy_in(&format!("COPY {} ({}) FROM STDIN", table.trim_start_matches(ONLY), names(columns)), data.into())
    }

    /// Text goes as a literal of no type, which the server reads as whatever its place wants.
    fn run_for(&mut self, statement: &Statement, columns: &[&Cells], rows: &[usize]) -> Outcome {
        let inputs = Input::all(columns);
        let mut sql = String::new();
        for &row in rows {
            statement.push(&mut sql, |sql, column| sql.extend([" ", &inputs[column].literal(row), " "]));
        }
        self.run(&sql)
    }
}

/// Values, as the server's input functions read them.
struct Input<'a> {
    array: &'a ArrayRef,
    ty: &'a Type,
    texts: StringArray,
    items: Option<Box<Input<'a>>>,
}

impl<'a> Input<'a> {
    fn new(array: &'a ArrayRef, ty: &'a Type, texts: StringArray) -> Self {
        let items = match ty {
            Type::List(item) => array.as_list_opt::<i32>().map(|lists| (lists.values(), item)),
            _ => None,
        };
        let items = items.map(|(items, ty)| Box::new(Self::new(items, ty, to_text(items, ty))));
        Self { array, ty, texts, items }
    }

    fn all(columns: &[&'a Cells]) -> Vec<Self> {
        columns.iter().map(|cells| Self::new(&cells.array, &cells.ty, cells.texts.clone())).collect()
    }

    fn literal(&self, row: usize) -> String {
        if self.texts.is_null(row) {
            return "NULL".to_owned();
        }
        let mut value = String::new();
        self.write(&mut value, row);
        let is_number = self.ty.arrow().is_numeric() && value.ends_with(|last: char| last.is_ascii_digit());
        if is_number || *self.ty == Type::Bool { format!("({value})") } else { string(&value) }
    }

    fn write(&self, out: &mut String, row: usize) {
        match (&self.items, self.ty) {
            (Some(items), _) => {
                let ends = &self.array.as_list::<i32>().value_offsets()[row..];
                out.push('{');
                for item in ends[0] as usize..ends[1] as usize {
                    out.push_str(if item == ends[0] as usize { "" } else { "," });
                    items.write_item(out, item);
                }
                out.push('}');
            }
            (None, Type::Bytes) => {
                out.push_str("\\x");
                push_hex(out, self.array.as_binary::<i32>().value(row));
            }
            (None, Type::Date | Type::DateTime | Type::Timestamp) => push_moment(out, self.texts.value(row)),
            (None, _) => out.push_str(self.texts.value(row)),
        }
    }

    fn write_item(&self, out: &mut String, item: usize) {
        if self.texts.is_null(item) {
            out.push_str("NULL");
        } else if self.items.is_some() {
            self.write(out, item);
        } else {
            let mut value = String::new();
            self.write(&mut value, item);
            out.extend(["\"", &value.replace('\\', "\\\\").replace('"', "\\\""), "\""]);
        }
    }
}

/// ISO 8601 gives distant years a sign and has a year 0, which PostgreSQL calls 1 BC.
fn push_moment(out: &mut String, text: &str) {
    let (year, rest) = text.split_at(text[1..].find('-').map_or(0, |end| end + 1));
    match year.parse::<i64>() {
        Ok(year @ ..=0) => out.push_str(&format!("{:04}{rest} BC", 1 - year)),
        _ => out.push_str(text.trim_start_matches('+')),
    }
}

fn push_escaped(out: &mut String, mut text: &str) {
    while let Some(place) = text.bytes().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
        let escape = match text.as_bytes()[place] {
            b'\t' => "\\t",
            b'\n' => "\\n",
            b'\r' => "\\r",
            _ => "\\\\",
        };
        out.extend([&text[..place], escape]);
        text = &text[place + 1..];
    }
    out.push_str(text);
}
