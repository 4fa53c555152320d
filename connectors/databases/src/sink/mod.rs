//! Any database as a target.

mod design;
mod receipts;
mod screen;
mod statement;
mod writable;
mod write;

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::row::{RowConverter, SortField};
use graphferry_connector::{Batch, Context, Load, Options, Order, Sink, SinkPlan, Start, Traits, WriteError, Written};
use graphferry_model::cast::{Converted, DataX};
use graphferry_model::{Error, Mode, Result, Type};
use parking_lot::Mutex;

use self::design::{Design, Designer};
pub use self::receipts::RECEIPTS;
use self::receipts::Receipts;
pub use self::statement::Statement;
pub use self::writable::{Cells, Limit, Rules, STAGE, Slot, Writable, Writer, names, push_hex};
use crate::database::{Entry, Outcome};

const BATCH_ROWS: usize = 10_000;
/// As text, this still fits the 4 MiB that older MySQL servers take at once.
const BATCH_BYTES: usize = 1 << 20;

/// The options that all databases have as targets.
struct Settings {
    table: Option<String>,
    key: Option<Vec<String>>,
    create: bool,
    receipts: bool,
    batch_size: usize,
    /// The user's own, which writes each row in place of ours.
    statement: Option<String>,
    /// What a plain insert does about any unique key, not only the one that rows are matched by.
    on_duplicate: Option<String>,
    /// The rows' columns are the stored ones in their order, whatever their names.
    by_position: bool,
    /// Values come as they are, and are converted by these rules.
    datax: Option<DataX>,
    /// Under those rules, empty text is a null number.
    empty_is_null: bool,
}

impl Settings {
    /// The values that some rows give a column, in its type.
    fn values(&self, rows: &RecordBatch, column: &design::Written) -> Option<Converted> {
        let (index, field) = rows.schema_ref().column_with_name(&column.given)?;
        let (mut array, from) = (rows.column(index).clone(), Type::of_field(field));
        let Some(datax) = self.datax else { return Some(Converted { array, errors: Vec::new() }) };
        if self.empty_is_null && from == Type::Text && column.ty.arrow().is_numeric() {
            let texts = array.as_string::<i32>().iter().map(|text| text.filter(|text| !text.is_empty()));
            array = Arc::new(texts.collect::<StringArray>());
        }
        Some(datax.convert(&array, &from, &column.ty))
    }

    fn has_statement(&self) -> bool {
        self.statement.is_some() || self.on_duplicate.is_some()
    }
}

struct DatabaseSink {
    database: Box<dyn Writable>,
    settings: Settings,
    idle: Mutex<Vec<Box<dyn Writer>>>,
    /// The job's statements share a session, so that one can build on another.
    statements: Mutex<Option<Box<dyn Writer>>>,
    /// One for each load, once prepared.
    designs: Vec<Design>,
    receipts: Receipts,
}

/// A database as a target. It takes the options that the database's own module has left.
pub fn open(database: impl Writable + 'static, mut options: Options, context: &Context) -> Result<Box<dyn Sink>> {
    let key = options.take::<String>("key")?;
    let settings = Settings {
        table: options.take("table")?,
        key: key
            .map(|names| names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()),
        create: options.take("create")?.unwrap_or(true),
        receipts: options.take("receipts")?.unwrap_or(true),
        batch_size: options.take("batch_size")?.map_or(BATCH_ROWS, NonZeroUsize::get),
        statement: options.take("statement")?,
        on_duplicate: options.take("on_duplicate")?,
        by_position: options.take("by_position")?.unwrap_or(false),
        datax: options.take::<String>("datax_zone")?.as_deref().map(DataX::in_zone).transpose()?,
        empty_is_null: options.take("empty_is_null")?.unwrap_or(false),
    };
    options.finish()?;
    let about_table = [settings.table.is_some(), settings.on_duplicate.is_some(), settings.by_position];
    if settings.statement.is_some() && about_table.contains(&true) || settings.has_statement() && settings.key.is_some()
    {
        return Err(Error::usage("the options disagree on how a row is written")
            .help("`statement` takes no `table`, `key`, `by_position` or `on_duplicate`, and that takes no `key`"));
    }
    if settings.datax.is_none() && settings.empty_is_null {
        return Err(Error::usage("option `empty_is_null` is one of DataX's rules").help("set `datax_zone` too"));
    }
    let (database, receipts) = (Box::new(database), Receipts::new(&context.run));
    Ok(Box::new(DatabaseSink {
        database,
        settings,
        idle: Mutex::default(),
        statements: Mutex::default(),
        designs: Vec::new(),
        receipts,
    }))
}

impl DatabaseSink {
    /// Lends a session, and keeps it for later unless the work has failed.
    fn with_writer<T>(&self, work: impl FnOnce(&mut dyn Writer) -> Outcome<T>) -> Outcome<T> {
        let idle = self.idle.lock().pop();
        let mut writer = idle.map_or_else(|| self.database.writer(true), Ok)?;
        work(&mut *writer).inspect(|_| self.idle.lock().push(writer))
    }

    fn keeps_receipts(&self) -> bool {
        (0..self.designs.len()).any(|load| self.wants_marks(load))
    }

    fn design(&self, writer: &mut dyn Writer, loads: &[Load]) -> Result<(Vec<Design>, Vec<String>)> {
        let entries = writer.entries()?;
        Designer { database: &*self.database, settings: &self.settings, entries, notes: Vec::new() }.all(writer, loads)
    }
}

impl Sink for DatabaseSink {
    fn traits(&self) -> Traits {
        Traits {
            statements: true,
            max_rows: self.settings.batch_size,
            max_bytes: BATCH_BYTES,
            // Nothing tells which rows of a statement must keep their order.
            max_lanes: if self.settings.has_statement() { 1 } else { self.database.lanes() },
            ..Traits::ROWS
        }
    }

    fn store(&self) -> Result<Option<String>> {
        Ok(self.database.writer(false)?.store()?)
    }

    fn destination(&self, load: &Load) -> Result<String> {
        let name = self.settings.table.as_ref().unwrap_or(&load.table.name);
        Ok(Entry::find(&self.database.writer(false)?.entries()?, name).map_or(name, |entry| &entry.name).clone())
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let (designs, notes) = self.design(&mut *self.database.writer(false)?, loads)?;
        let plan = |(design, load): (&Design, &Load)| design.plan(load, self.settings.receipts);
        Ok(SinkPlan { tables: designs.iter().zip(loads).map(plan).collect(), notes })
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        *self.statements.get_mut() = None;
        let mut writer = self.database.writer(true)?;
        self.designs = self.design(&mut *writer, loads)?.0;
        self.designs.iter_mut().zip(loads).for_each(|(design, load)| design.keep_planned_types(load));
        if self.keeps_receipts() {
            self.receipts.open(&*self.database, &mut *writer, *start != Start::Fresh)?;
        }
        for design in &self.designs {
            if let Some(definition) = &design.definition {
                let created = writer.create(&design.entry.from, definition);
                created.map_err(|failure| {
                    Error::from(failure).context(format!("cannot create `{}`", design.entry.name))
                })?;
            }
        }
        let is_emptied = |design: &&Design| design.mode == Mode::Replace && design.definition.is_none();
        let emptied: Vec<&Entry> = self.designs.iter().filter(is_emptied).map(|design| &design.entry).collect();
        if *start == Start::Fresh && !emptied.is_empty() {
            writer.execute(&self.database.empty(&emptied))?;
        }
        Ok(())
    }

    /// Rows in the order of their key fill an index from one end, and writers do not wait for each other's locks.
    fn order(&self, load: usize, rows: &RecordBatch) -> Option<Order> {
        let key = self.designs[load].key().map(|column| Some(self.settings.values(rows, column)?.array));
        let key = key.collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())?;
        let converter = RowConverter::new(key.iter().map(|array| SortField::new(array.data_type().clone())).collect());
        let keys = converter.ok()?.convert_columns(&key).ok()?.try_into_binary().ok()?;
        Some(Order { keys, second: None, apart: false })
    }

    fn wants_marks(&self, load: usize) -> bool {
        self.settings.receipts && !self.designs[load].is_repeatable()
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        write::write(self, batch)
    }

    fn checkpointed(&self) -> Result<()> {
        if self.keeps_receipts() {
            self.with_writer(|writer| self.receipts.clear(writer))?;
        }
        Ok(())
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        self.idle.lock().clear();
        if self.keeps_receipts() { self.abort() } else { Ok(()) }
    }

    fn abort(&self) -> Result<()> {
        Ok(self.receipts.close(&mut *self.database.writer(false)?)?)
    }

    fn execute(&self, statement: &str) -> Result<()> {
        let mut session = self.statements.lock();
        let mut writer = session.take().map_or_else(|| self.database.writer(true), Ok)?;
        writer.execute(statement).map_err(|failure| Error::from(failure).lasting())?;
        *session = Some(writer);
        Ok(())
    }
}
