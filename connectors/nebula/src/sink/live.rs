//! The sink whose rows are visible with each write: `write=auto`, `ngql` and `direct`.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{RecordBatch, StringArray};
use graphferry_connector::{
    Batch, Fate, Found, Half, Load, Op, Order, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Error, Mode, Result, Role, Table};

use super::target::{Target, check_removals};
use super::{Destination, WritePath, Writer};
use crate::schema::{Design, online_hosts};
use crate::values::Elements;
use crate::wire::Obstacle;

/// For each storaged.
const INDEXED_STREAMS: usize = 3;

pub struct Live {
    destination: Arc<Destination>,
    design: Option<Design>,
    /// One per load.
    writers: Vec<Writer>,
    /// The number of storaged.
    servers: usize,
}

impl Live {
    pub fn new(destination: Destination) -> Self {
        Self { destination: Arc::new(destination), design: None, writers: Vec::new(), servers: 1 }
    }

    fn writer<'a>(&self, batch: &'a Batch) -> Result<(&Writer, &'a RecordBatch)> {
        match (self.writers.get(batch.load), &batch.rows[..]) {
            (Some(writer), [rows]) => Ok((writer, rows)),
            _ => Err(Error::failed(format!("a batch of load {} is not prepared for, or not in one piece", batch.load))),
        }
    }
}

impl Sink for Live {
    fn traits(&self) -> Traits {
        let is_direct = self.writers.iter().any(|writer| writer.direct.is_some());
        Traits {
            graph: true,
            multi_label: true,
            dangling_is_legal: true,
            statements: true,
            max_rows: if is_direct { 2000 } else { 1000 },
            // As text it grows, and graphd takes statements of 4 MiB. Even a direct load sends it updates and deletes.
            max_bytes: 1 << 20,
            max_lanes: (4 * self.servers).clamp(8, 64),
            ..Traits::ROWS
        }
    }

    fn scheme(&self) -> &'static str {
        crate::schema::SCHEME
    }

    fn describe(&self) -> Result<Vec<Table>> {
        self.destination.describe()
    }

    fn as_read_back(&self, role: Role, label: &str, rows: RecordBatch) -> Result<RecordBatch> {
        self.destination.as_read_back(role, label, rows)
    }

    fn is_empty(&self, role: Role, label: &str, deadline: Option<Instant>) -> Result<bool> {
        self.destination.is_empty(role, label, deadline)
    }

    fn store(&self) -> Result<Option<String>> {
        crate::schema::fingerprint(&self.destination.graphd)
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let destination = &self.destination;
        check_removals(loads)?;
        destination.check_role()?;
        let design = Design::new(&destination.graphd, &destination.wishes, loads)?;
        // Values are converted here and not by the engine, so that `prepare` sees their own types.
        let table = |load| {
            Ok(TablePlan {
                repeatable: Target::new(&design.schema, load)?.is_repeatable(),
                ..TablePlan::unchanged(load)
            })
        };
        let tables = loads.iter().map(table).collect::<Result<_>>()?;
        let mut notes = design.notes;
        let stored = destination.schema()?;
        for Load { table, .. } in loads.iter().filter(|load| load.mode == Mode::Replace) {
            if stored.as_ref().is_some_and(|schema| schema.label(table.role, &table.name).is_some()) {
                notes.push(format!("all {} of `{}` are deleted first", table.role, table.name));
            }
        }
        if destination.path != WritePath::Ngql {
            notes.push(match destination.route()? {
                Ok(_) => "rows go straight to storaged (`write=direct`): it is reachable, and this login may write"
                    .to_owned(),
                Err(Obstacle(why)) => format!("rows go through graphd (`write=ngql`), because {why}"),
            });
        }
        Ok(SinkPlan { tables, notes })
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        let destination = &self.destination;
        let design = Design::new(&destination.graphd, &destination.wishes, loads)?;
        let schema = destination.adopt(design.apply(&destination.graphd, &destination.context)?);
        let storage = destination.route()?.ok();
        let writer = |load| Writer::new(destination.clone(), Target::new(&schema, load)?, storage.clone());
        self.writers = loads.iter().map(writer).collect::<Result<_>>()?;
        self.design = Some(design);
        // A role that may not list them still loads, only less widely.
        self.servers = online_hosts(&destination.graphd).map_or(1, |hosts| hosts.max(1) as usize);
        if *start == Start::Fresh {
            destination.empty_replaced(loads)?;
        }
        if storage.is_some() {
            // Whole rows need no login, so a run that is killed leaves none behind.
            destination.graphd.sign_out();
        }
        Ok(())
    }

    fn order(&self, load: usize, rows: &RecordBatch) -> Option<Order> {
        let writer = self.writers.get(load)?;
        let elements = Elements::keys_only(&writer.target.space, &writer.target.label, rows).ok()?;
        Some(elements.order(writer.writes_apart(rows)))
    }

    fn streams(&self, load: usize, half: Half) -> usize {
        // A partition works out its index entries for one batch at a time.
        let has_index = self.writers.get(load).is_some_and(|writer| !writer.target.label.indexes.is_empty());
        self.servers * if has_index && half != Half::Second { INDEXED_STREAMS } else { 1 }
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let (writer, rows) = self.writer(batch)?;
        match batch.op {
            Op::Write => writer.write(rows, batch.half),
            Op::Delete => writer.delete(rows).map(|()| Written::default()),
        }
    }

    fn settle(&self, batch: &Batch) -> Result<Vec<Fate>> {
        let (writer, rows) = self.writer(batch)?;
        if batch.op == Op::Delete || writer.target.is_repeatable() {
            // Sending these again is as good as finding out.
            return Ok(vec![Fate::Missing; batch.len()]);
        }
        writer.settle(rows)
    }

    fn lookup(&self, label: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        self.destination.lookup(label, ids)
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        let Destination { graphd, context, .. } = &*self.destination;
        self.design.iter().try_for_each(|design| design.build_indexes(graphd, context, false))
    }

    fn execute(&self, statement: &str) -> Result<()> {
        self.destination.execute(statement)
    }
}
