//! A line on standard output for each row.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, RecordBatch, StringArray};
use graphferry_connector::template::{self, Part};
use graphferry_connector::{
    Address, Batch, Context, Delivery, Load, Options, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Error, Mode, Result, Table, text};

struct Console {
    prints: bool,
    prefix: Vec<Part>,
    delimiter: String,
    null: String,
    /// By load, with the number of its rows so far.
    tables: Vec<(Table, AtomicU64)>,
}

/// Opens `console://`.
pub fn console(address: Address, _: &Context) -> Result<Box<dyn Sink>> {
    let mut options = crate::options(address)?;
    let console = Console {
        prints: options.take("print")?.unwrap_or(true),
        prefix: template::parse(&options.take::<String>("prefix")?.unwrap_or_default())?,
        delimiter: options.take("delimiter")?.unwrap_or_else(|| "\t".to_owned()),
        null: options.take("null")?.unwrap_or_default(),
        tables: Vec::new(),
    };
    options.finish()?;
    Ok(Box::new(console))
}

impl Console {
    fn lines(&self, table: &Table, rows: &RecordBatch, before: u64) -> String {
        let texts = |name: &str| match (table.column(name), rows.column_by_name(name)) {
            (Some(column), Some(values)) => text::to_text(values, &column.ty),
            _ => StringArray::new_null(rows.num_rows()),
        };
        let prefix: Vec<_> = self.prefix.iter().map(|part| (part, part.name().map(texts))).collect();
        let is_in_prefix = |name: &str| is_column(name) && self.prefix.iter().any(|part| part.name() == Some(name));
        let values: Vec<_> =
            table.columns.iter().filter(|column| !is_in_prefix(&column.name)).map(|it| texts(&it.name)).collect();
        let mut out = String::new();
        for row in 0..rows.num_rows() {
            let push = |out: &mut String, texts: &StringArray| {
                out.push_str(if texts.is_valid(row) { texts.value(row) } else { &self.null });
            };
            for (part, texts) in &prefix {
                match part {
                    Part::Text(text) => out.push_str(text),
                    Part::Name(name) if name == "table" => out.push_str(&table.name),
                    Part::Name(name) if name == "row" => out.push_str(&(before + row as u64 + 1).to_string()),
                    Part::Name(_) => texts.iter().for_each(|texts| push(&mut out, texts)),
                }
            }
            for (index, texts) in values.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &self.delimiter });
                push(&mut out, texts);
            }
            out.push('\n');
        }
        out
    }
}

fn is_column(name: &str) -> bool {
    !matches!(name, "row" | "table")
}

impl Sink for Console {
    fn traits(&self) -> Traits {
        crate::traits(Delivery::Direct, 1)
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        for Load { table, options, mode, deletes, .. } in loads {
            if *deletes || *mode == Mode::Delete {
                return Err(Error::usage(format!("the console cannot delete rows of `{}`", table.name))
                    .help("list it under `tables` with its `properties`, to print `~op` like any column"));
            }
            options.iter().collect::<Options>().finish()?;
            let mut named = self.prefix.iter().filter_map(Part::name).filter(|name| is_column(name));
            if let Some(name) = named.find(|name| table.column(name).is_none()) {
                let known = table.columns.iter().map(|column| column.name.as_str()).chain(["row", "table"]);
                return Err(Error::unknown("column", name, known).context("option `prefix`"));
            }
        }
        Ok(SinkPlan { tables: loads.iter().map(TablePlan::unchanged).collect(), notes: Vec::new() })
    }

    fn prepare(&mut self, loads: &[Load], _: &Start) -> Result<()> {
        // A stream prepares again when its columns change, and its numbers go on.
        let so_far = |table: &Table| self.tables.iter().find(|(known, _)| known.name == table.name);
        let count = |table| so_far(table).map_or(0, |(_, count)| count.load(Ordering::Relaxed));
        self.tables = loads.iter().map(|load| (load.table.clone(), count(&load.table).into())).collect();
        Ok(())
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let (table, count) = &self.tables[batch.load];
        for rows in batch.rows.iter().filter(|_| self.prints) {
            let lines = self.lines(table, rows, count.fetch_add(rows.num_rows() as u64, Ordering::Relaxed));
            std::io::stdout().write_all(lines.as_bytes()).map_err(Error::from)?;
        }
        Ok(Written::default())
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        Ok(())
    }
}
