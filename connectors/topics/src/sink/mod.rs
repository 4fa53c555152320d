//! Topics as a target: one message for each row, delivered at least once and in the order of the input.

mod encode;
mod route;

use arrow::array::{BinaryArray, RecordBatch};
use graphferry_connector::{
    Address, Batch, Context, Load, Order, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Error, Mode, Result, RowError};
use indexmap::IndexMap;

use self::encode::{Encoder, Style};
use self::route::Route;
use crate::{Broker, Message, Messages};

/// Opens the topic of an address, whose options are those that the broker has not taken.
pub fn sink(broker: impl Broker + 'static, mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    let (style, partition) =
        (Style::take(&mut address.options, &context.base_dir)?, address.options.take("partition")?);
    address.options.finish()?;
    let route = Route::new(&address.path)?;
    Ok(Box::new(Topics { broker: Box::new(broker), route, style, partition, encoders: Vec::new() }))
}

struct Topics {
    broker: Box<dyn Broker>,
    route: Route,
    style: Style,
    partition: Option<u32>,
    encoders: Vec<Encoder>,
}

impl Topics {
    fn encoders(&self, loads: &[Load]) -> Result<Vec<Encoder>> {
        let sharing: Vec<_> = loads.iter().map(|load| &load.table).filter(|it| !self.route.names(it)).collect();
        let labelled = self.style.needs_labels(&sharing)?;
        loads.iter().map(|load| Encoder::new(&self.style, load, labelled)).collect()
    }

    fn check(&self, load: &Load, encoder: &Encoder) -> Result<TablePlan> {
        let name = &load.table.name;
        if matches!(load.mode, Mode::Skip | Mode::Replace) {
            return Err(Error::usage(format!("rows of `{name}` cannot be skipped or replaced in a topic"))
                .help("a topic is only appended to, so leave the mode out"));
        }
        if let Some(property) = load.update.keys().next() {
            return Err(Error::usage(format!("a topic cannot combine `{name}.{property}` with a stored value")));
        }
        if let Some(option) = load.options.keys().next() {
            return Err(Error::usage(format!("unknown option `{option}` of `{name}`"))
                .help("a topic has no options for a table"));
        }
        self.route.check(&load.table)?;
        let types = load.table.columns.iter().map(|column| encoder.ty(column)).collect();
        Ok(TablePlan { types, ..TablePlan::unchanged(load) })
    }
}

impl Sink for Topics {
    fn traits(&self) -> Traits {
        Traits {
            dangling_is_legal: true,
            max_rows: 50_000,
            max_bytes: 4 << 20,
            // A second lane could overtake the first.
            max_lanes: 1,
            ..Traits::ROWS
        }
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let tables =
            loads.iter().zip(self.encoders(loads)?).map(|(load, it)| self.check(load, &it)).collect::<Result<_>>()?;
        let mut notes = Vec::new();
        match self.route.fixed().map(|topic| Ok::<_, Error>((topic, self.broker.partitions(topic)?))).transpose()? {
            None => drop(self.broker.topics()?),
            Some((topic, None)) => notes.push(format!("the topic `{topic}` is new, so the broker must create it")),
            Some((topic, Some(count))) if self.partition >= Some(count) => {
                let last = count.saturating_sub(1);
                return Err(Error::usage(format!("option `partition` is too high: the last of `{topic}` is {last}")));
            }
            Some(_) => {}
        }
        Ok(SinkPlan { tables, notes })
    }

    fn prepare(&mut self, loads: &[Load], _: &Start) -> Result<()> {
        self.encoders = self.encoders(loads)?;
        Ok(())
    }

    /// The engine gathers deletes apart from writes, so it must know which rows have to stay in order.
    fn order(&self, load: usize, rows: &RecordBatch) -> Option<Order> {
        let encoder = self.encoders.get(load).filter(|encoder| encoder.mixes_ops)?;
        let keys = BinaryArray::from_iter_values(encoder.identities(rows));
        Some(Order { keys, second: None, apart: false })
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let (encoder, mut written) = (&self.encoders[batch.load], Written::default());
        let mut by_topic: IndexMap<String, (Messages, Vec<usize>)> = IndexMap::new();
        let (mut first, mut topic, mut key, mut value) = (0, String::new(), Vec::new(), Vec::new());
        for rows in &batch.rows {
            let (texts, topics) = (encoder.texts(rows, batch.op), self.route.over(&encoder.table, rows));
            for row in 0..rows.num_rows() {
                if let Err(reason) = topics.write(row, &mut topic).and_then(|()| texts.value(row, &mut value)) {
                    written.rejected.push(RowError::new(first + row, reason));
                    continue;
                }
                let place = by_topic.get_index_of(&topic);
                let place = place.unwrap_or_else(|| by_topic.insert_full(topic.clone(), Default::default()).0);
                let (messages, numbers) = &mut by_topic[place];
                messages.push(Message { key: texts.key(row, &mut key), value: Some(&value), ..Message::default() });
                numbers.push(first + row);
            }
            first += rows.num_rows();
        }
        for (topic, (messages, numbers)) in by_topic {
            let refused = self.broker.send(&topic, self.partition, &messages)?.rejected;
            written.rejected.extend(refused.into_iter().map(|error| RowError { row: numbers[error.row], ..error }));
        }
        Ok(written)
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        Ok(())
    }
}
