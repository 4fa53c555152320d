//! A table as a target.

mod layout;
mod request;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use arrow::array::RecordBatch;
use graphferry_connector::{
    Address, Batch, Context, Half, Load, Order, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Error, ErrorKind, Mode, Result, RowError};
use parking_lot::Mutex;
use tonic::{Code, Status};

use self::layout::{Layout, Values};
use self::request::Entries;
use crate::options::{Format, Location};
use crate::wire::api::{MutateRowsRequest, MutateRowsResponse};
use crate::wire::{Client, Message};

const MAX_MUTATIONS: usize = 100_000;
const MAX_LANES: usize = 16;

/// Opens `bigtable://PROJECT/INSTANCE/TABLE` for writing.
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    let location = Location::take(&mut address, context)?;
    let format = Format::take(&mut address.options)?;
    let version = address.options.take("version")?;
    address.options.finish()?;
    Ok(Box::new(Bigtable {
        client: Client::new(location, context)?,
        format,
        version,
        layout: None,
        families: Mutex::default(),
        clock: AtomicI64::new(0),
        unwritten: Mutex::default(),
    }))
}

struct Bigtable {
    client: Client,
    format: Format,
    version: Option<String>,
    layout: Option<Layout>,
    /// Those that the table has; `None` if we may not ask.
    families: Mutex<Option<BTreeSet<String>>>,
    /// The latest time given to cells. It never goes back, or an earlier row would win.
    clock: AtomicI64,
    /// The keys whose last write was not acknowledged, each with the time that its cells had. The next try gives
    /// them the same, so that it adds no version.
    unwritten: Mutex<HashMap<Vec<u8>, i64>>,
}

/// What the admin service says of the table.
enum Stored {
    Missing,
    Families(BTreeSet<String>),
    /// Writing rows needs no right to ask.
    Hidden,
}

impl Sink for Bigtable {
    fn traits(&self) -> Traits {
        Traits { max_rows: 1000, max_lanes: MAX_LANES, ..Traits::ROWS }
    }

    fn store(&self) -> Result<Option<String>> {
        Ok(Some(self.client.location.store()))
    }

    fn destination(&self, _: &Load) -> Result<String> {
        Ok(self.client.location.table.to_owned())
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let Some((load, layout)) = self.layout_of(loads)? else { return Ok(SinkPlan::default()) };
        let table = &self.client.location.table;
        let key: Vec<_> = layout.key.iter().map(|column| format!("`{}`", column.name)).collect();
        let mut notes = vec![match layout.values {
            Values::Cells => format!("each row is a cell of `{table}`, whose families are created as they come"),
            Values::Columns(_) => format!("the row key of `{table}` is {}", key.join(", ")),
        }];
        let mut missing: BTreeSet<&str> = layout.families().filter(|_| load.mode != Mode::Delete).collect();
        match self.stored()? {
            Stored::Missing if load.mode == Mode::Delete => {
                return Err(Error::usage(format!("there is no table `{table}` to delete from")));
            }
            Stored::Missing => notes.push(format!("the table `{table}` is created")),
            Stored::Families(families) => missing.retain(|family| !families.contains(*family)),
            Stored::Hidden => missing.clear(),
        }
        notes.extend(missing.iter().map(|family| format!("the family `{family}` is created, and keeps every version")));
        if load.mode == Mode::Replace {
            notes.push(format!("every row of `{table}` is deleted first, in all of its families"));
        }
        let types = load.table.columns.iter().map(|column| layout.type_of(column)).collect();
        Ok(SinkPlan { tables: vec![TablePlan { types, repeatable: true }], notes })
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        let Some((load, layout)) = self.layout_of(loads)? else { return Ok(()) };
        let failed = |status| self.client.admin_error(&status);
        *self.families.lock() = match self.stored()? {
            Stored::Missing => self.client.create_table().map(|()| Some(BTreeSet::new())).map_err(failed)?,
            Stored::Families(families) => Some(families),
            Stored::Hidden => None,
        };
        self.create_families(layout.families().filter(|_| load.mode != Mode::Delete)).map_err(failed)?;
        if load.mode == Mode::Replace && *start == Start::Fresh {
            self.client.drop_all_rows().map_err(failed)?;
        }
        self.layout = Some(layout);
        Ok(())
    }

    fn order(&self, _: usize, rows: &RecordBatch) -> Option<Order> {
        Some(Order { keys: self.layout.as_ref()?.keys(rows, &self.format).0, second: None, apart: false })
    }

    /// Neighbouring keys are on one node, so each lane writes a range of its own.
    fn streams(&self, _: usize, _: Half) -> usize {
        MAX_LANES
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let entries = self.entries(batch)?;
        if entries.mutations() > MAX_MUTATIONS {
            return Err(WriteError::TooLarge(format!("a request can have {MAX_MUTATIONS} cells")));
        }
        let times = self.times(&entries);
        let mut answers = vec![None; times.len()];
        let ending = self.send(&entries, &times, &mut answers).err();

        let (mut rejected, mut unwritten, mut failure) = (entries.rejected.clone(), Vec::new(), None);
        // The emulator has one word for all that is wrong with an entry. From the service, it says nothing of the rows.
        let is_refusal = |code| match code {
            Code::Internal => self.client.location.is_emulator(),
            _ => matches!(code, Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange),
        };
        for (((key, rows), answer), time) in entries.iter().zip(answers).zip(times) {
            match answer {
                Some((Code::Ok, _)) => continue,
                Some((code, words)) if is_refusal(code) => {
                    rejected
                        .extend(rows.iter().map(|row| RowError::new(*row, format!("Bigtable refuses it: {words}"))));
                }
                _ if failure.is_some() => {}
                Some((code, words)) => failure = Some(Status::new(code, words)),
                None => failure = ending.clone().or_else(|| Some(Status::unavailable("some rows got no answer"))),
            }
            unwritten.push((key, time));
        }
        let took_some = unwritten.len() < entries.iter().len();
        if let Some(failure) = failure.map(|status| self.failure(&status, took_some)) {
            if !matches!(failure, WriteError::BadRows(_) | WriteError::TooLarge(_)) {
                self.unwritten.lock().extend(unwritten.into_iter().map(|(key, time)| (key.to_vec(), time)));
            }
            return Err(failure);
        }
        Ok(Written { rejected, assigned: None })
    }

    fn taken(&self, batch: &Batch) -> Vec<usize> {
        let Ok(entries) = self.entries(batch) else { return Vec::new() };
        let unwritten = self.unwritten.lock();
        let taken = entries.iter().filter(|(key, _)| !unwritten.contains_key(*key));
        let mut rows: Vec<usize> = taken.flat_map(|(_, rows)| rows).copied().collect();
        rows.sort_unstable();
        rows
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        Ok(())
    }
}

impl Bigtable {
    /// Checks the loads, of which there can be one.
    fn layout_of<'a>(&self, loads: &'a [Load]) -> Result<Option<(&'a Load, Layout)>> {
        let load = match loads {
            [] => return Ok(None),
            [load] => load,
            [first, second, ..] => {
                let (first, second) = (&first.table.name, &second.table.name);
                return Err(Error::usage(format!("`{first}` and `{second}` would share the keys of one table"))
                    .help("choose one with --label, or give each a target of its own under `phases`"));
            }
        };
        if !matches!(load.mode, Mode::Upsert | Mode::Replace | Mode::Delete) || !load.update.is_empty() {
            return Err(Error::usage(
                "Bigtable writes a batch without looking at what it holds, so this mode cannot work",
            )
            .help("choose `upsert`, `replace` or `delete`"));
        }
        if let Some(name) = load.options.keys().next() {
            return Err(Error::usage(format!("unknown option `{name}`")).help("Bigtable's options go in its address"));
        }
        let layout = Layout::of(&load.table, &self.format, self.version.as_deref())?;
        match (&layout.values, load.mode) {
            (Values::Cells, Mode::Delete) => Err(Error::usage("these rows are cells, but a delete removes whole rows")
                .help("add key=rowkey to delete the rows that they are in")),
            (Values::Columns(columns), mode) if columns.is_empty() && mode != Mode::Delete => Err(Error::usage(
                format!("`{}` has only a key, and Bigtable keeps no row without a cell", load.table.name),
            )
            .help("add a column, for example with `compute:`")),
            _ => Ok(Some((load, layout))),
        }
    }

    fn stored(&self) -> Result<Stored> {
        match self.client.families() {
            Ok(families) => Ok(families.map_or(Stored::Missing, Stored::Families)),
            Err(status) if status.code() == Code::PermissionDenied => {
                // A request with no rows finds out whether we may write, before the run begins.
                match self.client.call("MutateRows", self.request()).and_then(|call| call.each(|(): ()| ())) {
                    Err(status) if status.code() != Code::InvalidArgument => Err(self.client.error(&status)),
                    _ => Ok(Stored::Hidden),
                }
            }
            Err(status) => Err(self.client.admin_error(&status)),
        }
    }

    fn create_families<'a>(&self, wanted: impl IntoIterator<Item = &'a str>) -> Result<(), Status> {
        let mut families = self.families.lock();
        let Some(families) = families.as_mut() else { return Ok(()) };
        for family in wanted {
            if !families.contains(family) {
                self.client.create_family(family)?;
                families.insert(family.to_owned());
            }
        }
        Ok(())
    }

    fn entries<'a>(&'a self, batch: &'a Batch) -> Result<Entries<'a>> {
        Entries::of(batch, self.layout.as_ref().expect("writes come after `prepare`"), &self.format)
    }

    /// The time of each entry's cells, in the whole milliseconds that a table takes.
    fn times(&self, entries: &Entries) -> Vec<i64> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64 * 1000;
        let now = self.clock.fetch_max(now, Ordering::Relaxed).max(now);
        let mut unwritten = self.unwritten.lock();
        entries.iter().map(|(key, _)| unwritten.remove(key).unwrap_or(now)).collect()
    }

    /// A request without entries.
    fn request(&self) -> Vec<u8> {
        let location = &self.client.location;
        let (table_name, app_profile_id) = (location.resource(), location.app_profile.clone());
        MutateRowsRequest { table_name, app_profile_id, ..Default::default() }.encode_to_vec()
    }

    /// Notes the answer to each entry that gets one. The call's own success says nothing of them.
    fn send(&self, entries: &Entries, times: &[i64], answers: &mut [Option<(Code, String)>]) -> Result<(), Status> {
        if answers.is_empty() {
            return Ok(());
        }
        self.create_families(entries.families())?;
        let mut request = self.request();
        entries.encode(times, &mut request);
        self.client.call("MutateRows", request)?.each(|response: MutateRowsResponse| {
            for entry in response.entries {
                let status = entry.status.unwrap_or_default();
                if let Some(answer) = usize::try_from(entry.index).ok().and_then(|index| answers.get_mut(index)) {
                    *answer = Some((status.code.into(), status.message));
                }
            }
        })
    }

    fn failure(&self, status: &Status, took_some: bool) -> WriteError {
        let error = self.client.error(status);
        match (status.code(), error.kind) {
            (_, ErrorKind::Interrupted) => WriteError::Fatal(error),
            (Code::ResourceExhausted, _) if status.message().contains("larger than") => {
                WriteError::TooLarge(error.message)
            }
            (Code::ResourceExhausted, _) => WriteError::Busy { reason: error.message, wait: None },
            (Code::InvalidArgument, _) => WriteError::BadRows(error.message),
            // After this the whole batch comes again, which would give the rows that were taken a second version.
            (Code::DeadlineExceeded, _) if !took_some => WriteError::Unknown(error.message),
            (_, ErrorKind::Transient) => WriteError::Retry(error.message),
            _ => WriteError::Fatal(error),
        }
    }
}
