//! Writing a bundle. The engine merges; this stores the whole new content of each loaded label.

mod next;
mod remote;
mod swap;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use graphferry_connector::{
    Address, Batch, Batches, Context, Delivery, Load, Sink, SinkPlan, Start, Traits, WriteError, Written,
};
use graphferry_files::staging::{ParquetEncoder, Shape, Site, Spool, Staging, disk, plan_types};
use graphferry_model::{Column, Error, Mode, Result, Role, Table, Type};

use self::next::Next;
use crate::manifest;
use crate::stored::{Location, Stored};

/// A file is full at this length, which keeps a footer small whatever the size of a label.
const FILE_BYTES: u64 = 512 << 20;

/// The note of the bundle's version that this run builds on.
const BASE: &str = "base";
/// The folder in the staging where the next bundle is built.
const NEXT: &str = "next";
/// The note, a copy of the next manifest, that the next bundle is whole.
const SEALED: &str = "sealed";

/// Opens a bundle for writing. Nothing is created before [`Sink::prepare`].
pub fn sink(address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    Site::check_writable(&address)?;
    let location = Location::new(address, context)?;
    let sink = BundleSink {
        stored: OnceLock::new(),
        staging: Staging::new(&location.site(), location.parent(), context),
        location,
        context: context.clone(),
        was_described: AtomicBool::new(false),
        loads: Vec::new(),
    };
    if sink.is_local() {
        // An error waits until the bundle is needed, so that `abort` always works.
        sink.stored().ok();
    }
    Ok(Box::new(sink))
}

struct BundleSink {
    location: Location,
    /// The bundle when it was first read.
    stored: OnceLock<Stored>,
    staging: Staging,
    context: Context,
    was_described: AtomicBool,
    /// Empty if the run resumes after its swap.
    loads: Vec<Loading>,
}

struct Loading {
    table: Table,
    shape: Shape,
    spool: Spool,
}

impl BundleSink {
    fn stored(&self) -> Result<&Stored> {
        self.stored.get().map_or_else(|| self.location.load().map(|stored| self.stored.get_or_init(|| stored)), Ok)
    }

    fn is_local(&self) -> bool {
        self.location.store.is_local()
    }

    fn check_unchanged(&self, base: &[u8], now: &Stored) -> Result<()> {
        if base == version_of(now) {
            return Ok(());
        }
        Err(Error::usage(format!("{} was changed by something else since this run began", self.location.name))
            .help("this run has written nothing to it: run the job again from the start"))
    }

    /// Whether this run's bundle has taken the old one's place. If not, the next commit builds it anew.
    fn settle_swap(&self) -> Result<bool> {
        if self.staging.is_committed() {
            return Ok(true);
        }
        let Some(sealed) = self.staging.kept(SEALED)? else { return Ok(false) };
        if !self.is_local() {
            return self.has_arrived(&sealed);
        }
        if disk::read(&self.staging.path(NEXT).join(manifest::FILE_NAME))? != Some(sealed) {
            return Ok(true);
        }
        self.staging.forget(SEALED)?;
        Ok(false)
    }

    fn publish(&self, unchanged: &[usize]) -> Result<()> {
        let stored = self.stored()?;
        let mut next = Next::new(&stored.manifest, (!self.is_local()).then_some(&self.context.run));
        for (index, Loading { table, spool, .. }) in self.loads.iter().enumerate() {
            self.context.check_stop()?;
            match stored.manifest.label(table.role, &table.name).filter(|_| unchanged.contains(&index)) {
                Some(label) => next.keep(label, table),
                None => next.replace(table, spool.finish("")?),
            }
        }
        let _lock = self.is_local().then(|| swap::lock(&self.location, &self.context)).transpose()?;
        self.check_unchanged(version_of(stored), &self.location.load()?)?;
        if stored.version.is_some() && !next.differs() {
            return Ok(());
        }
        if !self.is_local() {
            return self.send(&next, stored);
        }
        let folder = self.staging.path(NEXT);
        let manifest = next.build(&self.location.path, &folder)?;
        self.staging.keep(SEALED, &manifest)?;
        swap::swap(&folder, &self.location)
    }
}

fn version_of(stored: &Stored) -> &[u8] {
    stored.version.as_deref().unwrap_or_default().as_bytes()
}

/// Whether both Parquet and the manifest have a form for the type.
fn holds(ty: &Type) -> bool {
    ParquetEncoder::holds(ty) && ty.to_string().parse().is_ok_and(|parsed: Type| parsed == *ty)
}

impl Sink for BundleSink {
    fn traits(&self) -> Traits {
        Traits {
            delivery: Delivery::Staged,
            graph: true,
            multi_label: true,
            max_rows: 128 * 1024,
            max_bytes: 16 << 20,
            max_lanes: self.context.threads.max(1),
            ..Traits::ROWS
        }
    }

    fn describe(&self) -> Result<Vec<Table>> {
        self.was_described.store(true, Ordering::Relaxed);
        Ok(self.stored()?.manifest.labels.iter().map(|label| label.table.clone()).collect())
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let (stored, name) = (self.stored()?, &self.location.name);
        let mut plan = plan_types(loads, "a bundle", holds)?;
        if stored.version.is_none() {
            self.location.site().nearest_folder(&self.location.path)?;
            plan.notes.insert(0, format!("creates the bundle {name}"));
        }
        if let Some(Load { table, .. }) = loads.iter().find(|load| load.table.role == Role::Rows) {
            return Err(Error::usage(format!("`{}` is neither vertices nor edges, which a bundle holds", table.name)));
        }
        let mut kept = Vec::new();
        for label in &stored.manifest.labels {
            let Table { role, name: label_name, rows, .. } = &label.table;
            let replaces = |load: &Load| {
                load.mode == Mode::Replace && load.table.role == *role && load.table.label() == label_name
            };
            if !loads.iter().any(replaces) {
                kept.extend(&label.files);
            } else if let Some(rows @ 1..) = rows {
                plan.notes.push(format!("replaces the stored {role} of `{label_name}` ({rows})"));
            }
        }
        stored.find(kept).map(|_| plan)
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        self.loads.clear();
        let base = self.staging.kept(BASE)?.filter(|_| *start != Start::Fresh || !*self.was_described.get_mut());
        self.staging.begin(start)?;
        if self.settle_swap()? {
            return Ok(());
        }
        if let Some(base) = &base {
            self.check_unchanged(base, self.stored()?)?;
        }
        if *start == Start::Fresh {
            self.staging.keep(BASE, version_of(self.stored()?))?;
        } else if base.is_none() {
            return Err(Error::usage(format!("what this run staged beside {} is missing", self.location.name))
                .help("run the job again from the start"));
        }
        for (index, load) in loads.iter().enumerate() {
            let table = Table { name: load.table.label().to_owned(), label: None, ..load.table.clone() };
            let shape = Shape::new(&table);
            let encoder = Box::new(ParquetEncoder::new(shape.columns())?);
            self.loads.push(Loading {
                table,
                shape,
                spool: self.staging.spool(index, encoder, Some(FILE_BYTES), start)?,
            });
        }
        Ok(())
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        if let Some(Loading { shape, spool, .. }) = self.loads.get(batch.load) {
            spool.write(batch.number, || Ok(vec![(String::new(), shape.apply(&batch.rows)?)]))?;
        } else if !self.settle_swap()? {
            // Only after its swap does the bundle hold every batch already.
            return Err(Error::failed("the bundle is not open").into());
        }
        Ok(Written::default())
    }

    fn scan(&self, role: Role, label: &str, columns: &[&str]) -> Result<Batches<'_>> {
        fn flatten<'a, I>(batches: Result<I>) -> Batches<'a>
        where
            I: Iterator<Item = Result<RecordBatch>> + Send + 'a,
        {
            batches.map_or_else(|error| Box::new(std::iter::once(Err(error))) as Batches, |rows| Box::new(rows))
        }
        let stored = self.stored()?;
        let Some(label) = stored.manifest.label(role, label) else { return Ok(Box::new(std::iter::empty())) };
        let column = |name: &&str| {
            let unknown = || Error::unknown("column", name, label.table.columns.iter().map(|column| &column.name));
            label.table.column(name).cloned().ok_or_else(unknown)
        };
        let columns = columns.iter().map(column).collect::<Result<Vec<Column>>>()?;
        stored.find(&label.files)?;
        Ok(Box::new(label.files.iter().flat_map(move |part| {
            let columns = columns.clone();
            flatten(stored.open(part, &columns).map(|file| {
                (0..file.groups().len()).flat_map(move |group| flatten(stored.read(part, &file, group, 0, &columns)))
            }))
        })))
    }

    fn sync(&self) -> Result<()> {
        if self.staging.is_committed() { Ok(()) } else { self.staging.sync(self.loads.iter().map(|load| &load.spool)) }
    }

    fn commit(&self, unchanged: &[usize]) -> Result<()> {
        if !self.settle_swap()? {
            self.publish(unchanged)?;
        } else if self.is_local() {
            // Taking the lock clears what a crash during the swap left behind.
            swap::lock(&self.location, &self.context)?;
        }
        self.sweep()?;
        self.staging.finish()
    }

    fn abort(&self) -> Result<()> {
        if self.is_local() && self.location.aside().exists() {
            swap::lock(&self.location, &self.context)?;
        }
        self.staging.discard()
    }
}
