//! Writes one batch in one transaction.
//!
//! Rows that seem new are simply inserted. Once one turns out to exist, each batch first goes to a temporary table,
//! where the database itself tells which rows it holds, by its own rules for equal keys.

use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{AsArray, FixedSizeBinaryArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use graphferry_connector::{Batch, MARK, Op, WriteError, Written};
use graphferry_model::cast::Converted;
use graphferry_model::text::to_text;
use graphferry_model::{Error, Mode, RowError, Type};

use super::design::{self, Design};
use super::writable::{Cells, STAGE, Writable, Writer, names};
use super::{DatabaseSink, screen};
use crate::database::{Failure, Outcome};
use crate::rows::each_page;

/// The column of [`STAGE`] that holds a row's index in its batch.
const ROW: &str = "graphferry_row";

struct Write<'a> {
    sink: &'a DatabaseSink,
    database: &'a dyn Writable,
    design: &'a Design,
    mode: Mode,
    /// The columns that the batch has and that matter.
    columns: Vec<(&'a design::Written, Cells)>,
    marks: Option<&'a FixedSizeBinaryArray>,
    count: usize,
    /// The rows with a value that could not be converted, in order.
    unfit: Vec<RowError>,
}

/// Writes a batch, or says why not.
pub fn write(sink: &DatabaseSink, batch: &Batch) -> Result<Written, WriteError> {
    let design = &sink.designs[batch.load];
    let write =
        Write::new(sink, design, if batch.op == Op::Delete { Mode::Delete } else { design.mode }, &batch.rows[0])?;
    let mut is_committing = false;
    let outcome = sink.with_writer(|writer| match write.up_to_commit(writer) {
        Ok(rejected) => {
            is_committing = true;
            writer.execute("COMMIT").map(|()| Ok(rejected))
        }
        // Finding a bad row takes many tries, which need no new connection each.
        Err(Failure::Duplicate(words) | Failure::BadValue(words)) => writer.roll_back().map(|()| Err(words)),
        Err(failure) => Err(failure),
    });
    match outcome {
        Ok(Ok(rejected)) => Ok(Written { rejected, assigned: None }),
        Ok(Err(words)) | Err(Failure::Duplicate(words) | Failure::BadValue(words)) => Err(WriteError::BadRows(words)),
        Err(Failure::TooLarge(words)) => Err(WriteError::TooLarge(words)),
        Err(Failure::Busy(reason)) => Err(WriteError::Busy { reason, wait: None }),
        Err(Failure::Lost(words)) if is_committing => {
            sink.receipts.doubt();
            Err(WriteError::Unknown(words))
        }
        Err(Failure::Lost(words)) => Err(WriteError::Retry(words)),
        Err(Failure::Other(error)) => Err(error.context(format!("cannot write to `{}`", design.entry.name)).into()),
    }
}

impl<'a> Write<'a> {
    fn new(sink: &'a DatabaseSink, design: &'a Design, mode: Mode, rows: &'a RecordBatch) -> Result<Self, Error> {
        let database = &*sink.database;
        if let Some(lacking) = design.key().find(|column| rows.column_by_name(&column.given).is_none()) {
            return Err(Error::usage(format!(
                "a mapping of `{}` lacks its key `{}`",
                design.entry.name, lacking.given
            )));
        }
        let mut unfit = Vec::new();
        let cells = |column: &'a design::Written| {
            let Converted { array, errors } =
                sink.settings.values(rows, column).filter(|_| column.is_key || mode != Mode::Delete)?;
            unfit.extend(errors.into_iter().map(|error| error.in_column(&column.given)));
            let (name, ty) = (database.quote(&column.slot.name), column.ty.clone());
            Some((column, Cells { name, texts: to_text(&array, &ty), ty, array }))
        };
        let columns = design.columns.iter().filter_map(cells).collect();
        let marks = rows.column_by_name(MARK).and_then(|marks| marks.as_fixed_size_binary_opt());
        unfit.sort_by_key(|error| error.row);
        unfit.dedup_by_key(|error| error.row);
        Ok(Self { sink, database, design, mode, columns, marks, count: rows.num_rows(), unfit })
    }

    fn cells(&self, wanted: impl Fn(&design::Written) -> bool) -> Vec<&Cells> {
        self.columns.iter().filter(|(column, _)| wanted(column)).map(|(_, cells)| cells).collect()
    }

    /// Does all but commit, and gives the rows that it has not written.
    fn up_to_commit(&self, writer: &mut dyn Writer) -> Outcome<Vec<RowError>> {
        let mut rows = match self.marks {
            Some(marks) => self.sink.receipts.unwritten(self.database, writer, marks)?,
            None => (0..self.count).collect(),
        };
        let mut rejected = self.unfit.clone();
        rows.retain(|row| rejected.binary_search_by_key(row, |error| error.row).is_err());
        for (column, cells) in &self.columns {
            rows.retain(|&row| {
                let objection = screen::objection(self.database, column, cells, row);
                let error = objection.map(|reason| RowError::new(row, reason).in_column(&column.given));
                error.map(|error| rejected.push(error)).is_none()
            });
        }
        let key = self.cells(|column| column.is_key);
        let is_same = |a: &usize, b: &usize| {
            !key.is_empty() && key.iter().all(|cells| cells.texts.value(*a) == cells.texts.value(*b))
        };
        // The rows of one key are next to each other, and only one of them has any effect.
        let first_wins = matches!(self.mode, Mode::Insert | Mode::Skip);
        let chosen: Vec<usize> =
            rows.chunk_by(is_same).map(|same| same[if first_wins { 0 } else { same.len() - 1 }]).collect();

        let found = self.apply(writer, &chosen)?;
        let reject = |row: &usize, what: &str| {
            let key = self.columns.iter().filter(|(column, _)| column.is_key);
            let key: Vec<_> =
                key.map(|(column, cells)| format!("{} = {}", column.given, cells.texts.value(*row))).collect();
            RowError::new(*row, format!("the row where {} {what}", key.join(" and ")))
        };
        for (same, chosen) in rows.chunk_by(is_same).zip(&chosen) {
            match (self.mode, found[*chosen]) {
                (Mode::Insert, exists) => {
                    rejected.extend(same[usize::from(!exists)..].iter().map(|row| reject(row, "exists already")))
                }
                (Mode::Update, false) => rejected.extend(same.iter().map(|row| reject(row, "does not exist"))),
                _ => {}
            }
        }
        rejected.sort_by_key(|error| error.row);
        if let Some(marks) = self.marks {
            let is_written = |row: &usize| rejected.binary_search_by_key(row, |error| error.row).is_err();
            self.sink.receipts.add(writer, marks, rows.into_iter().filter(is_written))?;
        }
        Ok(rejected)
    }

    /// Starts a transaction and writes rows whose keys differ. Says for each row of the batch whether it is known to
    /// have existed.
    fn apply(&self, writer: &mut dyn Writer, rows: &[usize]) -> Outcome<Vec<bool>> {
        let (design, all) = (self.design, self.cells(|_| true));
        let none_found = vec![false; self.count];
        let insert = |writer: &mut dyn Writer, overwrite| {
            writer.execute(self.database.begin())?;
            match &design.statement {
                _ if rows.is_empty() => Ok(()),
                Some(statement) => writer.run_for(statement, &all, rows),
                None => writer.insert(&design.entry.from, &all, rows, overwrite),
            }
        };
        if rows.is_empty() || design.key().next().is_none() {
            return insert(writer, false).map(|()| none_found);
        }
        let has = |name: &String| self.columns.iter().any(|(column, _)| column.slot.name == *name);
        if !matches!(self.mode, Mode::Update | Mode::Delete) && design.needed.iter().all(has) {
            if design.overwrites && matches!(self.mode, Mode::Upsert | Mode::Replace) {
                return insert(writer, true).map(|()| none_found);
            }
            if design.seems_new.load(Relaxed) {
                match insert(writer, false) {
                    Err(Failure::Duplicate(_)) => design.seems_new.store(false, Relaxed),
                    // As an update, or as a row that is skipped, it may be fine.
                    Err(Failure::BadValue(_)) if rows.len() == 1 => {}
                    outcome => return outcome.map(|()| none_found),
                }
                writer.roll_back()?;
            }
        }
        self.apply_by_stage(writer, rows)
    }

    fn apply_by_stage(&self, writer: &mut dyn Writer, rows: &[usize]) -> Outcome<Vec<bool>> {
        let (database, table) = (self.database, &self.design.entry.from);
        let updates = matches!(self.mode, Mode::Upsert | Mode::Replace | Mode::Update);
        let (key, mut staged) = (self.cells(|column| column.is_key), self.cells(|column| column.is_key || updates));
        writer.execute(&database.drop_stage())?;
        writer.execute(&format!(
            "CREATE TEMPORARY TABLE {STAGE} AS SELECT 1000000 AS {ROW}, {} FROM {table} LIMIT 0",
            names(&staged)
        ))?;
        let array = std::sync::Arc::new(Int64Array::from_iter_values(0..self.count as i64)) as _;
        let numbers = Cells { name: ROW.to_owned(), ty: Type::Int64, texts: to_text(&array, &Type::Int64), array };
        staged.push(&numbers);
        writer.execute(database.begin())?;
        writer.insert(STAGE, &staged, rows, false)?;

        let mut found = vec![false; self.count];
        if self.mode == Mode::Delete {
            return writer.execute(&database.delete(table, &key, &matching(&key))).map(|()| found);
        }
        let stored = format!("SELECT s.{ROW} FROM {STAGE} AS s JOIN {table} AS t ON {}", matching(&key));
        each_page(writer, &stored, &[Type::Int64], |page| {
            page.arrays[0].as_primitive::<Int64Type>().values().iter().for_each(|row| found[*row as usize] = true);
            Ok(())
        })?;

        let missing: Vec<usize> = rows.iter().copied().filter(|row| !found[*row]).collect();
        let changed = self.cells(|column| !column.is_key && updates);
        if !changed.is_empty() && missing.len() < rows.len() {
            writer.execute(&database.update(table, &changed, &matching(&key)))?;
        }
        if self.mode != Mode::Update && !missing.is_empty() {
            writer.insert(table, &self.cells(|_| true), &missing, false)?;
        }
        Ok(found)
    }
}

/// The condition that a stored row `t` and a staged row `s` have the same key.
fn matching(key: &[&Cells]) -> String {
    key.iter().map(|Cells { name, .. }| format!("t.{name} = s.{name}")).collect::<Vec<_>>().join(" AND ")
}
