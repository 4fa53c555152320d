//! The writing side.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use arrow::array::{BinaryArray, Int64Array, RecordBatch, StringArray};
use graphferry_model::{Error, Mode, Result, Role, RowError, Strategy, Table, Type};
use serde::{Deserialize, Serialize};

/// A store that rows can be written to.
///
/// A run calls [`describe`](Sink::describe), [`plan`](Sink::plan) and [`prepare`](Sink::prepare),
/// then [`write`](Sink::write) from several threads, and at last [`commit`](Sink::commit). Nothing
/// may change at the target before `prepare`. A resumed run skips `describe` and `plan`.
///
/// A sink never retries, sleeps or splits a batch on its own: it says what happened, and the engine
/// decides. Calls other than `write` fail with kind `Transient` to be tried again.
///
/// # What a graph is given
///
/// Vertices have `~id`, which is a `long`, `string` or `uuid`. Edges have `~from`, `~to`,
/// `~from_label` and `~to_label`, then `~key` or `~id` as their [`Table::key`] says. The ends are
/// `long` if all the labels that they join have such ids, and otherwise text, which the sink reads as
/// each end's label requires. Only an end's label can be null, where dangling edges are allowed; a store
/// where they are legal is then given no end labels at all.
/// Properties follow. Where an end's label has assigned ids, batches also carry `~from_assigned` and
/// `~to_assigned`.
pub trait Sink: Send + Sync {
    /// How the engine should treat this sink.
    fn traits(&self) -> Traits;

    /// The labels that a graph holds now, with the id and edge rules stored with them, and with
    /// `rows` of zero for those that are empty. An edge label with no `key` takes the job's. `~id` of a vertex label is among the columns.
    fn describe(&self) -> Result<Vec<Table>> {
        Ok(Vec::new())
    }

    /// Whether a label that `describe` gave without `rows` is empty, for a store where that is costly to find out.
    /// With a `deadline` the answer only saves work, and can be `false` for want of time.
    fn is_empty(&self, _role: Role, _label: &str, _deadline: Option<Instant>) -> Result<bool> {
        Ok(false)
    }

    /// Whether the graph knows elements by ids of its own, and ours only as properties, so that nothing there keeps
    /// one from being stored twice. Its input is then always surveyed, for [`Load::distinct`] and [`Load::shares`].
    /// Under any id rule it gives [`Written::assigned`], and edges carry those ids where they are known.
    fn has_own_ids(&self) -> bool {
        false
    }

    /// Whether every id must be unique in the whole graph, so that `primary_key` and `assigned` ids get a prefix.
    /// An edge that needs no vertices cannot say which label's it means.
    fn needs_global_ids(&self) -> bool {
        self.traits().dangling_is_legal
    }

    /// The entry of [`Table::native`] that it makes use of, if any.
    fn scheme(&self) -> &'static str {
        ""
    }

    /// Tells a live store from others, however it is addressed, so that a job does not empty its own source.
    fn store(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// The name that a source at the same [`store`](Sink::store) gives the table which a load is written to.
    fn destination(&self, load: &Load) -> Result<String> {
        Ok(load.table.name.clone())
    }

    /// For a folder of files: the path in it that holds each load, if there is one yet. A file's name need not be that of
    /// its table, and a source can take the files of several tables for parts of one.
    fn paths(&self, _loads: &[Load]) -> Result<Vec<Option<String>>> {
        Ok(Vec::new())
    }

    /// Checks that the loads can be done, and says how. A mismatch is a usage error.
    fn plan(&self, loads: &[Load]) -> Result<SinkPlan>;

    /// Creates the schema and gets ready to write. The loads have the types that `plan` chose.
    /// Safe to repeat after a crash at any point.
    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()>;

    /// Takes the place of `prepare` in a task of a cluster, whose run has prepared the target. `basis` is that of
    /// [`Sorting::hand_out`], or empty.
    fn join(&mut self, loads: &[Load], _basis: &str) -> Result<()> {
        self.prepare(loads, &Start::Resumed { staged: vec![0; loads.len()] })
    }

    /// For [`Delivery::Ingested`]: how tasks can share the work that comes before the commit.
    fn sorting(&self) -> Option<&dyn Sorting> {
        None
    }

    /// The order in which the store writes the rows of a load fastest. `None` if no order is better.
    fn order(&self, _load: usize, _rows: &RecordBatch) -> Option<Order> {
        None
    }

    /// How many ranges of a load's [`order`](Sink::order) to write at once. Too few leave servers idle, and too many
    /// cost each the gain of an ascending stream.
    fn streams(&self, _load: usize, _half: Half) -> usize {
        1
    }

    /// Writes a batch, and returns once the store has acknowledged it.
    ///
    /// The same element can come more than once in a batch, and the rows then apply in order. It is
    /// never in two batches at the same time.
    fn write(&self, batch: &Batch) -> Result<Written, WriteError>;

    /// For a store that answers row by row: the rows of a batch that it took, although `write` failed with `Busy`
    /// or `Retry`. They are not sent again. In ascending order, with all rows of an element or none.
    fn taken(&self, _batch: &Batch) -> Vec<usize> {
        Vec::new()
    }

    /// Whether the batches of a load end in the column [`MARK`], so that the store can keep receipts for rows
    /// that nothing else tells apart. Asked after `prepare`, of a direct sink.
    fn wants_marks(&self, _load: usize) -> bool {
        false
    }

    /// Tells a direct sink that no row which this process has written so far will come again, even after a crash.
    fn checkpointed(&self) -> Result<()> {
        Ok(())
    }

    /// Reads back what became of each row of a batch that is not safe to repeat, after its answer
    /// was lost.
    fn settle(&self, batch: &Batch) -> Result<Vec<Fate>> {
        Ok(vec![Fate::Unknown; batch.len()])
    }

    /// Finds vertices by the text of their `~id`, under one label or any. A graph that is not
    /// [`Delivery::Staged`] must answer, before and after `prepare`, for up to [`Traits::max_rows`] ids at once.
    fn lookup(&self, _label: Option<&str>, _ids: &StringArray) -> Result<Vec<Option<Found>>> {
        Err(Error::usage("this target cannot look up vertices"))
    }

    /// Reads some columns, in the order given, of a label as `describe` saw it. A
    /// [`Delivery::Staged`] graph must answer.
    fn scan(&self, _role: Role, _label: &str, _columns: &[&str]) -> Result<Batches<'_>> {
        Err(Error::usage("this target cannot be read back"))
    }

    /// Rows for a label that `describe` gave, as a source at the same store would give them back. Only what no
    /// conversion of types explains need change, such as an id that is stored as its hash.
    fn as_read_back(&self, _role: Role, _label: &str, rows: RecordBatch) -> Result<RecordBatch> {
        Ok(rows)
    }

    /// Makes the staged batches survive a crash. Called before each checkpoint, with no write under way.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Publishes what was staged, all at once, or builds the indexes. Safe to repeat after a crash
    /// at any point. The loads in `unchanged` turned out to alter nothing: their stored rows stay.
    fn commit(&self, unchanged: &[usize]) -> Result<()>;

    /// What the commit has left for the user to do, in whole sentences. It ends the run's summary.
    fn closing_note(&self) -> Option<String> {
        None
    }

    /// Discards what was staged, for a run that will not be resumed. Needs no `prepare`.
    fn abort(&self) -> Result<()> {
        Ok(())
    }

    /// Checks statements without running them, if it can tell what they do, and says whether it can. If so, it describes
    /// and plans as though they had run, until one does. An error's place is the statement's index, as in `[2]`.
    fn foresee(&self, _statements: &[String]) -> Result<bool> {
        Ok(false)
    }

    /// Runs a statement in the store's own language, if [`Traits::statements`] says that it has one. It need not be safe to
    /// repeat, so an error is `Transient` only if none of it has run.
    fn execute(&self, _statement: &str) -> Result<()> {
        Err(Error::usage("this target runs no statements"))
    }
}

/// Sorts rows into files on many machines, in place of [`Sink::write`].
///
/// The run calls `hand_out`. Then, once for vertices and once for edges, tasks `scatter` the rows, and a task for each
/// bucket calls `gather` and `build`. At last the run calls `take_in`, and commits.
pub trait Sorting {
    /// Discards the files of earlier tasks, and gives what new ones need. It holds no secret.
    fn hand_out(&self) -> Result<String>;

    /// Adds rows to the parcels of their buckets, and gives the rows that it rejects.
    fn scatter(&self, load: usize, rows: &RecordBatch, parcels: &mut [Vec<u8>]) -> Result<Vec<RowError>>;

    /// Sorts all the parcels of a bucket, which come in input order.
    fn gather(&self, parcels: &mut dyn Iterator<Item = Result<Vec<u8>>>) -> Result<()>;

    /// Puts their files where the commit needs them, and gives a receipt. Safe to repeat.
    fn build(&self) -> Result<String>;

    /// Makes the files of these receipts what the commit publishes.
    fn take_in(&self, receipts: &[String]) -> Result<()>;
}

/// A column of [`MARK_BYTES`] bytes that differ for any two rows of a phase, and that are the same whenever a row
/// is sent again, also after a resume.
pub const MARK: &str = "~mark";
/// The width of a [`MARK`].
pub const MARK_BYTES: usize = 12;

/// Batches that are read one after another.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

/// When written rows become visible.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// With each write. The engine sorts rows, retries and tunes the number of writers.
    Direct,
    /// At the commit. Batches come numbered in input order, once each, with every column of their
    /// load. A staged graph is given the **whole new content** of each label, each element once:
    /// the engine merges in the stored rows, applies the mode, and does not expect rejects.
    Staged,
    /// At the commit, where a live graph takes the rows in beside those that it holds. Batches come as for
    /// `Staged`, but can lack columns, and an element can come more than once: the later batch, and in it the
    /// later row, must win.
    Ingested,
    /// As `Staged`, but a written batch cannot be taken back, so the run cannot be resumed.
    Streamed,
}

/// The fixed facts of a sink.
#[derive(Debug, Clone)]
pub struct Traits {
    /// When written rows become visible.
    pub delivery: Delivery,
    /// It holds vertices and edges with identities, not plain rows.
    pub graph: bool,
    /// One vertex can have several labels.
    pub multi_label: bool,
    /// An edge whose end is missing is ordinary here.
    pub dangling_is_legal: bool,
    /// A property has one type in the whole graph, not one for each label.
    pub shared_properties: bool,
    /// It runs statements.
    pub statements: bool,
    /// The most rows worth putting in a batch.
    pub max_rows: usize,
    /// The most bytes of Arrow data worth putting in a batch.
    pub max_bytes: usize,
    /// The most writes worth having under way.
    pub max_lanes: usize,
}

impl Traits {
    /// Those of a live store of plain rows that takes one batch at a time. A sink names what differs.
    pub const ROWS: Self = Self {
        delivery: Delivery::Direct,
        graph: false,
        multi_label: false,
        dangling_is_legal: false,
        shared_properties: false,
        statements: false,
        max_rows: 10_000,
        max_bytes: 4 << 20,
        max_lanes: 1,
    };

    /// Whether it is given the whole new content of each label, and can only be scanned.
    pub fn rewrites(&self) -> bool {
        self.graph && self.delivery == Delivery::Staged
    }
}

/// What a run writes to one table or label.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    /// The table, with every column that any of its batches has.
    pub table: Table,
    /// What its writes do.
    pub mode: Mode,
    /// The label starts empty and all batches have the same columns, so a whole-row write loses nothing.
    pub fresh: bool,
    /// Some of its batches lack some of its properties, because several mappings feed it.
    pub partial: bool,
    /// Some of its rows are deletes, although its mode is not.
    pub deletes: bool,
    /// No element comes twice, and none is deleted. Only found out for a sink that [has own ids](Sink::has_own_ids).
    pub distinct: bool,
    /// For such a sink, the other labels that its vertices can have, in the run or at the target.
    pub shares: Vec<String>,
    /// The primary key of its plain rows is only that of their source, and not one that the job asks for.
    pub key_is_inherited: bool,
    /// The properties that combine with their stored value.
    pub update: BTreeMap<String, Strategy>,
    /// Settings of the job that only this kind of sink knows. It refuses unknown ones.
    pub options: BTreeMap<String, String>,
}

/// How a sink will do the loads.
#[derive(Debug, Clone, Default)]
pub struct SinkPlan {
    /// One per load.
    pub tables: Vec<TablePlan>,
    /// What will be created, emptied or stored in another form, one sentence each.
    pub notes: Vec<String>,
}

/// How a sink will do one load.
#[derive(Debug, Clone)]
pub struct TablePlan {
    /// The type to convert each column to. Text is the reversible form of a type that the store lacks.
    pub types: Vec<Type>,
    /// Writing a batch twice leaves the same data, and gets the same answer, as writing it once.
    pub repeatable: bool,
}

impl TablePlan {
    /// The plan of a load that needs no conversion and is safe to repeat.
    pub fn unchanged(load: &Load) -> Self {
        Self { types: load.table.columns.iter().map(|column| column.ty.clone()).collect(), repeatable: true }
    }
}

/// Whether a run starts or goes on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Start {
    /// Nothing was written yet. Labels in `replace` mode are emptied now.
    Fresh,
    /// The run goes on from a checkpoint.
    Resumed {
        /// For each load, how many staged batches the checkpoint covers. Later ones are discarded.
        /// If one of these is missing, and the commit has not happened, that is an error.
        staged: Vec<u64>,
    },
}

/// Where each of some rows belongs in the order of writing.
#[derive(Debug, Clone)]
pub struct Order {
    /// Bytes that sort as the store keeps the rows. They are equal for two rows exactly if those are
    /// the same element.
    pub keys: BinaryArray,
    /// Bytes that sort as it keeps a second copy of them, such as an edge under its target vertex. The
    /// engine writes a few ranges of these one after another, each in the order of `keys`, so that both
    /// copies stay in the store's caches.
    pub second: Option<BinaryArray>,
    /// The copies can be written apart, safely twice, and `second` tells elements apart as `keys` does. Then
    /// the engine writes all first halves in the order of `keys`, and then the second ones in their own. Must
    /// be the same for all rows of a load that have the same columns.
    pub apart: bool,
}

/// Which copies of its rows a batch writes; see [`Order::apart`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Half {
    /// All that there are.
    #[default]
    Both,
    /// The first. A row that is rejected now must leave nothing behind.
    First,
    /// The second, of rows whose first is written. None can be rejected any more.
    Second,
}

/// What a batch does with its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    /// Writes them as the load's mode says.
    Write,
    /// Deletes them. Only the reserved columns matter.
    Delete,
}

/// Rows for one write.
#[derive(Debug, Clone)]
pub struct Batch {
    /// The index of their load.
    pub load: usize,
    /// Its place among the batches of its load, from 0 and without gaps, unless delivery is direct.
    /// Batches start in this order, so a write can wait for an earlier one.
    pub number: u64,
    /// What to do with them.
    pub op: Op,
    /// Which copies of them.
    pub half: Half,
    /// The rows, in pieces of one schema; a single piece if delivery is direct. A property of the
    /// load that has no column here is absent and keeps its stored value, whereas a null clears it.
    pub rows: Vec<RecordBatch>,
}

impl Batch {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.iter().map(RecordBatch::num_rows).sum()
    }

    /// Whether there are no rows, which the engine never sends.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// The answer to a write that the store acknowledged.
#[derive(Debug, Default)]
pub struct Written {
    /// The rows that were not written, each once. All the others were.
    pub rejected: Vec<RowError>,
    /// For a label with assigned ids, each row's id; null for a rejected row.
    pub assigned: Option<Int64Array>,
}

/// Why a write failed. But for `Unknown` and `Fatal`, nothing was written, or only what is safe to repeat.
#[derive(Debug)]
pub enum WriteError {
    /// Some row is bad and the store does not say which. The engine halves the batch to find it.
    BadRows(String),
    /// The batch is too large. The engine halves it, and sends smaller ones from now on.
    TooLarge(String),
    /// The store pushes back. The engine sends less at once, and tries again.
    Busy {
        /// The store's words.
        reason: String,
        /// How long the store asked us to wait.
        wait: Option<Duration>,
    },
    /// A passing fault, such as a refused connection. The engine tries again.
    Retry(String),
    /// The batch may or may not be written. The engine repeats it if that is safe, or settles it.
    Unknown(String),
    /// The run cannot go on.
    Fatal(Error),
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// What became of a row whose answer was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// The store holds it.
    Written,
    /// The store does not, so it is sent again.
    Missing,
    /// Reading back cannot tell. It is reported, and not sent again.
    Unknown,
}

/// A vertex at the target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    /// Its label.
    pub label: String,
    /// The id that the store gave it, if its label has assigned ids.
    pub assigned: Option<i64>,
}
