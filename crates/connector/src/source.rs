//! The reading side.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use graphferry_model::{Error, Origin, Origins, Result, Table};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A store that rows can be read from.
///
/// The engine calls [`discover`](Source::discover) until it succeeds, then [`read`](Source::read) from several
/// threads. It may read a split more than once: first to survey a graph's labels and keys, then to
/// load it. An error of kind `Transient` makes it read again from the last cursor.
pub trait Source: Send + Sync {
    /// Finds the tables and their splits, and works out types that hold for all of their rows.
    ///
    /// With no selections it gives everything. Otherwise each selection gives one table or more,
    /// listed in [`Catalog::selected`], and one that matches nothing is a usage error.
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog>;

    /// The names of the only tables that can hold rows of these tables or labels, where selecting
    /// just those saves work. `None` says that everything must be discovered.
    fn narrow(&self, _names: &[String]) -> Option<Vec<String>> {
        None
    }

    /// For a source that keeps its tables in partitions: those of the table that a name stands for, or of the only
    /// table. Called before `discover`, as is [`prune`](Source::prune).
    fn partitions(&mut self, _name: Option<&str>) -> Result<Option<Partitions>> {
        Ok(None)
    }

    /// Says which partitions of a table can hold a row that the job has use for. Such calls name all the tables
    /// that it reads, so "everything" need be no more than those.
    fn prune(&mut self, _table: &str, _wanted: &[bool]) {}

    /// Whether queries over it are written in the SQL of Hive and Spark.
    fn takes_hive_sql(&self) -> bool {
        false
    }

    /// Says before `discover` that the job has use only for these labels. If a graph has them all, "everything" need
    /// be no more than those.
    fn expect_labels(&mut self, _labels: &[String]) {}

    /// Says before `discover` that parts which still have these [versions](Catalog::versions) are loaded already. A source
    /// that cannot leave them out gives them again.
    fn leave_out(&mut self, _versions: &BTreeMap<String, String>) {}

    /// Gives before `discover` what an earlier one has [learnt](Catalog::learnt), at the same address.
    fn recall(&mut self, _learnt: &Learnt) {}

    /// Says before any `read` that the run knows rows by their place in a split. Each reading of a split must then
    /// give the same rows, so a slow one must not be cut.
    fn fix_splits(&self) {}

    /// Whether it answers [`Selection::Query`] itself, in its store's own language.
    fn runs_queries(&self) -> bool {
        false
    }

    /// Reads the rows of a split that come after `cursor`, or all of them.
    ///
    /// `tables` are those of the split that are wanted, each with the columns wanted: some of the
    /// discovered ones, in their order, and possibly none. An inferred column may be asked for as
    /// text, and then comes exactly as it was written. Which rows are bad must not depend on which
    /// columns are left out.
    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>>;

    /// How things stand, if it is a [stream](Stream). Called often and from any thread, so it must be quick.
    fn stream(&self) -> Option<Stream> {
        None
    }

    /// Says before `discover` that a stream will be followed. `reader` names the target and its labels, for a source
    /// that keeps a position for each reader; it is `None` if the target keeps nothing.
    fn follow(&mut self, _reader: Option<&str>) {}

    /// Says that every row of the split up to `cursor` is written or set aside, and that this is saved.
    /// Only a direct target holds rows before the run ends, so a staged one gives no such calls.
    fn acknowledge(&self, _split: &Split, _cursor: &Cursor) -> Result<()> {
        Ok(())
    }
}

/// The events of one split, in order. The split is finished when they end, which is also how a source
/// gives one up in a rebalance. A reader has its thread until then.
pub type Reader<'a> = Box<dyn Iterator<Item = Result<Event>> + Send + 'a>;

/// A source whose rows are changes, which apply in the order that they come.
///
/// It has one split. Its tables can be inferred from a sample, and `discover` may wait for one. Into a live target
/// the engine *follows* it: it reads each row once, with no survey, and acknowledges what the target holds. A reader then
///
/// - gives an event at least every 100 ms, with no rows if there are none, and each cursor covers all partitions;
/// - starts where the user asked if it has no cursor, and otherwise after what was last acknowledged;
/// - ends to lose partitions, or when its tables no longer fit the rows, before any such row. The engine writes and
///   acknowledges what it can, drops the reader, and calls `discover` and `read` again. So it does after a `Transient` error.
///
/// A stream that is not endless can also be read as any table: more than once, with the same rows each time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stream {
    /// The user has given it no end.
    pub is_endless: bool,
    /// The user has asked for all that it holds up to its end, and not for a position to go on from.
    pub is_whole: bool,
    /// Its last reader reached that end.
    pub has_ended: bool,
    /// Other processes read some of its partitions.
    pub is_shared: bool,
    /// Its store holds a position that this reader has reached.
    pub is_acknowledged: bool,
    /// Tables that it has not met yet can appear, so its only table is not meant for every label.
    pub has_more_tables: bool,
    /// How many messages it has yet to read, if it knows.
    pub lag: Option<u64>,
}

/// A place in a split, in a form that only its source understands. Saved in checkpoints.
pub type Cursor = Value;

/// Facts that only their source understands, each under a name that changes when the fact can.
pub type Learnt = BTreeMap<String, String>;

/// A part of a source that a job asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    /// A table, label or topic by name, or files by pattern.
    Table(String),
    /// The result of a query.
    Query(String),
}

impl Selection {
    /// The names that they ask for, of a source that does not [run queries](Source::runs_queries) and so is given none.
    pub fn names(selections: &[Self]) -> Result<Vec<&str>> {
        let names = selections.iter().map(|selection| match selection {
            Self::Table(name) => Ok(name.as_str()),
            Self::Query(_) => Err(Error::usage("this source cannot run a query itself")),
        });
        names.collect()
    }
}

/// Reads back a [`Split::spec`] or a [`Cursor`].
pub fn saved<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|cause| {
        Error::failed(format!("a saved split or position is not one of this source: {cause}"))
            .help("run the job again from its start")
    })
}

/// A table, and what is known of its partitions without reading them.
#[derive(Debug, Clone)]
pub struct Partitions {
    /// The table, by the name that `discover` will give it.
    pub table: Table,
    /// A row for each partition, of the columns that have one value in all of it.
    pub values: RecordBatch,
}

/// What a source holds.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    /// The tables.
    pub tables: Vec<Table>,
    /// For each selection, the indexes of its tables.
    pub selected: Vec<Vec<usize>>,
    /// The splits. They do not depend on the number of threads or on the memory budget.
    pub splits: Vec<Split>,
    /// Rows of a later split must win over those of an earlier one, as with the parts of a file.
    /// Otherwise order holds only within a split, and splits need not end.
    pub ordered: bool,
    /// It is a graph that gives each element once, with settled ids and declared types. A copy of it needs no survey.
    /// Its edges declare [`Table::links`] only if these are all, and if no vertex has several labels.
    pub exact: bool,
    /// An edge whose end is missing is ordinary here, so a copy keeps it if the target can.
    pub dangling_is_legal: bool,
    /// Tells a live store from others, however it is addressed: what its sink gives as `store`.
    pub store: Option<String>,
    /// A version of each input that could change, by name. A resume refuses any difference.
    pub versions: BTreeMap<String, String>,
    /// What was costly to find out, so that another process need not.
    pub learnt: Learnt,
    /// What was guessed or skipped, one sentence each, for the user to see.
    pub notes: Vec<String>,
    /// Notes on single columns, each after the index of its table and the column's name.
    pub remarks: Vec<(usize, String, Remark)>,
}

impl Catalog {
    /// Fills in [`Catalog::selected`] from the indexes, among all of a source's tables, of those that each selection
    /// stands for. Gives the indexes of the tables to add, in order: without selections, those of `everything`.
    pub fn select(&mut self, chosen: &[Vec<usize>], everything: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut wanted = if chosen.is_empty() { Vec::from_iter(everything) } else { chosen.concat() };
        wanted.sort_unstable();
        wanted.dedup();
        let place = |index: &usize| wanted.partition_point(|other| other < index);
        self.selected = chosen.iter().map(|indexes| indexes.iter().map(place).collect()).collect();
        wanted
    }
}

/// Words that follow a column's name, and that a type declared in the job can make untrue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remark {
    /// Why the column has its type.
    Type(String),
    /// How its numbers or dates are read.
    Spelling(String),
}

/// A part of a source that one thread reads, on this machine or another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The names of the tables that it has rows of.
    pub tables: Vec<String>,
    /// Where it is, in a form that only its source understands. Holds no secret.
    pub spec: Value,
}

/// What reading a split gives.
#[derive(Debug)]
pub enum Event {
    /// The next rows: a few megabytes at most. They count, and are checkpointed, as a whole.
    Rows {
        /// The rows, by table. None at all says that a stream has nothing new for now.
        chunks: Vec<Chunk>,
        /// Where to go on from, after these rows.
        cursor: Cursor,
    },
    /// A new split: a new partition, or the rest of this one, which ends sooner in return.
    Found {
        /// The new split.
        split: Split,
        /// Where this split goes on from, now that the new one exists.
        cursor: Cursor,
    },
}

/// Rows of one table.
#[derive(Debug, Clone)]
pub struct Chunk {
    /// The table's index among those that were asked for.
    pub table: usize,
    /// The rows that could be read, with the schema of the table that was asked for.
    pub rows: RecordBatch,
    /// Where each of them came from.
    pub origins: Origins,
    /// The rows that could not be read.
    pub bad: Vec<BadRow>,
}

/// A row that a source could not read.
#[derive(Debug, Clone, PartialEq)]
pub struct BadRow {
    /// Where it is.
    pub origin: Origin,
    /// The column at fault, if it is one column.
    pub column: Option<String>,
    /// What is wrong, naming the value.
    pub reason: String,
    /// The row as read: an object keyed by the table's column names if its fields could be told
    /// apart, and otherwise its text as a string.
    pub row: Value,
}
