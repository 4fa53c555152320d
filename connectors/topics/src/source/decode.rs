//! Turns messages into rows of tables, and learns those tables from them.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use graphferry_connector::{BadRow, Catalog, Chunk};
use graphferry_files::records::{Layout, Records};
use graphferry_model::{Column, Error, MessagePlace, Origins, Positions, Result, Table, Type, Unit, column};

use super::changes::{self, Op, Rows};
use super::lanes::Lot;
use super::metadata::lossless;
use super::options::Settings;
use super::tables::{Known, Named, Tables};
use crate::format::Format;
use crate::{Message, Partition};

/// By their index among the known tables: those that are read, each with its index among them.
pub type Wanted = BTreeMap<usize, (usize, Table)>;

pub struct Decoder {
    settings: Arc<Settings>,
    metadata: Vec<Column>,
    tables: Tables,
    topics: Vec<Arc<str>>,
    /// Each `~label` of a topic's JSON is a table.
    parts_labels: bool,
    /// Where the first malformed message is, and why.
    first_fault: Option<String>,
    /// Its types come from a sample, which differs at each start.
    pub is_followed: bool,
}

/// The records of one table in a lot.
#[derive(Default)]
struct Group {
    bytes: Vec<u8>,
    records: Vec<Record>,
}

struct Record {
    text: Range<usize>,
    /// The index of its message in the lot.
    message: usize,
    /// Its rank among the records of all tables.
    turn: u32,
    /// It is what the next record was before an update.
    is_before: bool,
}

/// A lot, by table.
#[derive(Default)]
struct Sorted {
    groups: BTreeMap<usize, Group>,
    /// The messages that belong to no table, and why.
    faults: Vec<(usize, String)>,
    turn: u32,
}

impl Sorted {
    fn add(&mut self, table: usize, message: usize, is_before: bool, write: impl FnOnce(&mut Vec<u8>)) {
        let Group { bytes, records } = self.groups.entry(table).or_default();
        let start = bytes.len();
        write(bytes);
        records.push(Record { text: start..bytes.len(), message, turn: self.turn, is_before });
        self.turn += 1;
    }
}

impl Group {
    fn scan<'a>(&'a self, settings: &'a Settings, layout: &Layout) -> Records<'a> {
        settings.syntax.scan(layout, &self.bytes, self.records.iter().map(|record| record.text.clone()))
    }
}

impl Decoder {
    pub fn new(settings: Arc<Settings>, has_ledgers: bool) -> Self {
        let metadata = settings.metadata.iter().map(|item| item.column(has_ledgers)).collect();
        let (tables, topics) = Default::default();
        Self { settings, metadata, tables, topics, parts_labels: false, first_fault: None, is_followed: false }
    }

    /// Takes note of the topics that are read, and of the tables that the job asks for.
    pub fn subscribe(&mut self, partitions: &[Partition], names: &[&str]) {
        self.topics = partitions.iter().map(|partition| partition.topic.clone()).collect();
        self.topics.dedup();
        let Settings { format, syntax, label, key, .. } = &*self.settings;
        let is_laid_out = !syntax.layout().columns().is_empty();
        if self.tables.all.is_empty() {
            let names_topics = names.iter().any(|name| self.topics.iter().any(|topic| **topic == **name));
            let is_open = *format == Format::Json && label.is_none() && key.is_none() && !is_laid_out;
            self.parts_labels = is_open && !names_topics;
        }
        if is_laid_out && !format.has_changes() {
            self.topics.clone().iter().for_each(|topic| drop(self.find(topic, Named::default())));
        }
    }

    fn find(&mut self, topic: &Arc<str>, named: Named) -> Result<usize, String> {
        let Settings { syntax, format, key, .. } = &*self.settings;
        self.tables.find(topic, named, || {
            let mut layout = syntax.layout();
            if format.has_changes() || key.is_some() {
                syntax.declare(&mut layout, column::OP, Type::Text);
            }
            layout
        })
    }

    /// A table, once it has a column of its own.
    fn table(&self, known: &Known) -> Option<Table> {
        let has_columns = known.layout.columns().iter().any(|column| column.name != column::OP);
        has_columns.then(|| known.table(self.settings.label.as_deref(), &self.metadata))
    }

    fn listed(&self) -> impl Iterator<Item = (&Known, Table)> {
        let tables = self.tables.all.iter().filter(|known| self.topics.contains(&known.topic));
        tables.filter_map(|known| Some((known, self.table(known)?)))
    }

    fn silent_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        let heard: HashSet<&Arc<str>> = self.listed().map(|(known, _)| &known.topic).collect();
        self.topics.iter().filter(move |topic| !heard.contains(topic))
    }

    /// Whether some topic has shown no table.
    pub fn lacks_topics(&self) -> bool {
        self.silent_topics().next().is_some()
    }

    /// Whether other messages could belong to tables of other labels.
    pub fn expects_more(&self) -> bool {
        let is_open = self.settings.pattern.is_some() || self.listed().any(|(known, _)| !known.owns_topic());
        self.listed().next().is_none() || self.lacks_topics() || is_open && self.settings.label.is_none()
    }

    /// Fails if messages were malformed and none was not.
    pub fn check_readable(&self) -> Result<()> {
        let Some(fault) = self.first_fault.as_ref().filter(|_| self.listed().next().is_none()) else { return Ok(()) };
        Err(Error::usage(format!("no message can be read; the first is at {fault}")).help("check the option `format`"))
    }

    /// The tables so far, without splits. Unless `can_wait`, having nothing to read is an error.
    pub fn catalog(&self, names: &[&str], can_wait: bool) -> Result<Catalog> {
        let (known, tables): (Vec<&Known>, Vec<Table>) = self.listed().unzip();
        let mut notes: Vec<String> =
            self.silent_topics().map(|topic| format!("the topic `{topic}` has no rows so far")).collect();
        match self.check_readable() {
            Err(error) if can_wait => notes.push(error.message),
            outcome => outcome?,
        }
        if tables.is_empty() && !can_wait {
            return Err(match self.topics.first() {
                Some(topic) => Error::usage(format!("the topic `{topic}` has no rows, so its columns are unknown"))
                    .help("if it may be empty, name its columns with the option `columns=a,b,c`"),
                None => Error::usage("no topic matches `pattern`"),
            });
        }
        let mut selected = Vec::new();
        for &name in names {
            let is_meant = |index: &usize| known[*index].answers_to(name) || tables[*index].label() == name;
            let own: Vec<usize> = (0..tables.len()).filter(is_meant).collect();
            let is_topic = self.topics.iter().any(|topic| **topic == *name);
            if own.is_empty() && !is_topic {
                let unknown = Error::unknown("table", name, tables.iter().map(|table| &table.name));
                if !self.expects_more() || !can_wait {
                    return Err(unknown);
                }
                let help = unknown.help.map(|help| format!("; {help}")).unwrap_or_default();
                notes.push(format!("no message has rows of `{name}` so far{help}"));
            }
            selected.push(own);
        }
        Ok(Catalog { tables, selected, notes, ..Catalog::default() })
    }

    pub fn wanted(&self, tables: &[Table]) -> Wanted {
        let known = |table: &Table| self.tables.all.iter().position(|known| known.name == table.name);
        tables.iter().enumerate().filter_map(|(index, table)| Some((known(table)?, (index, table.clone())))).collect()
    }

    /// Makes the tables fit the messages.
    pub fn learn(&mut self, lot: &Lot) {
        let (settings, sorted) = (self.settings.clone(), self.sort(lot));
        for (&table, group) in &sorted.groups {
            self.teach(&settings, table, group, lot);
        }
    }

    fn teach<'a>(&mut self, settings: &'a Settings, table: usize, group: &'a Group, lot: &Lot) -> Records<'a> {
        let Known { layout, is_in_use, .. } = &mut self.tables.all[table];
        let records = group.scan(settings, layout);
        records.teach(layout, *is_in_use);
        if self.is_followed {
            layout.keep_strings();
        }
        if let Some((record, reason)) = records.malformed().next() {
            self.note_fault(lot, group.records[record].message, reason);
        }
        records
    }

    fn note_fault(&mut self, lot: &Lot, message: usize, reason: &str) {
        self.first_fault.get_or_insert_with(|| format!("{}: {reason}", bad_message(lot, message, reason).origin));
    }

    /// The rows of a lot that the tables are known to fit.
    pub fn read(&mut self, lot: &Lot, wanted: &Wanted) -> Result<Vec<Chunk>> {
        let sorted = self.sort(lot);
        let mut chunks = Vec::new();
        for (table, group) in sorted.groups.iter().filter(|(table, _)| wanted.contains_key(table)) {
            let known = &self.tables.all[*table];
            let mut chunk =
                self.chunk(lot, known, group, &group.scan(&self.settings, &known.layout), &wanted[table])?;
            // Such a reading numbers the rows of each table apart.
            if let Positions::Messages(places) = &mut chunk.origins.positions {
                places.iter_mut().zip(0..).for_each(|(place, turn)| place.turn = turn);
            }
            chunks.push(chunk);
        }
        Ok(self.with_faults(chunks, lot, &sorted, wanted))
    }

    /// The rows of a lot, or `None` if it has changed what the catalog says.
    pub fn follow(&mut self, lot: &Lot, wanted: &Wanted) -> Result<Option<Vec<Chunk>>> {
        if lot.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let described = |decoder: &Self| {
            let tables = wanted.keys().map(|&table| decoder.table(&decoder.tables.all[table]));
            (tables.collect::<Vec<_>>(), wanted.is_empty() && decoder.first_fault.is_some())
        };
        let before = described(self);
        let (settings, known_before) = (self.settings.clone(), self.tables.all.len());
        let unlisted: HashSet<usize> = (0..known_before)
            .filter(|table| !wanted.contains_key(table) && !self.tables.all[*table].is_in_use)
            .filter(|&table| self.table(&self.tables.all[table]).is_none())
            .collect();
        let sorted = self.sort(lot);
        let (mut scanned, mut has_new) = (Vec::new(), false);
        for (&table, group) in &sorted.groups {
            if wanted.contains_key(&table) {
                scanned.push((table, group, self.teach(&settings, table, group, lot)));
            } else if table >= known_before || unlisted.contains(&table) {
                self.teach(&settings, table, group, lot);
                has_new |= self.table(&self.tables.all[table]).is_some();
            } else {
                self.tables.all[table].is_in_use = true;
            }
        }
        if has_new || described(self) != before {
            return Ok(None);
        }
        let mut chunks = Vec::new();
        for (table, group, records) in scanned {
            self.tables.all[table].is_in_use = true;
            chunks.push(self.chunk(lot, &self.tables.all[table], group, &records, &wanted[&table])?);
        }
        Ok(Some(self.with_faults(chunks, lot, &sorted, wanted)))
    }

    fn sort(&mut self, lot: &Lot) -> Sorted {
        let mut sorted = Sorted::default();
        let mut last: Option<(&Arc<str>, usize)> = None;
        for index in 0..lot.len() {
            let (Partition { topic, .. }, message) = lot.get(index);
            let unpacked = lot.fault(index).map_or_else(|| self.unpack(message), |reason| Err(reason.to_owned()));
            let outcome = match (unpacked, message.value, last) {
                (Ok(None), Some(value), Some((same, table))) if same == topic => {
                    sorted.add(table, index, false, |bytes| bytes.extend_from_slice(value));
                    Ok(())
                }
                (Ok(None), value, _) => self.find(topic, Named::default()).map(|table| {
                    last = Some((topic, table));
                    sorted.add(table, index, false, |bytes| bytes.extend_from_slice(value.unwrap_or_default()));
                }),
                (Ok(Some(rows)), ..) => self.add_rows(topic, rows, index, &mut sorted),
                (Err(reason), ..) => Err(reason),
            };
            if let Err(reason) = outcome {
                self.note_fault(lot, index, &reason);
                sorted.faults.push((index, reason));
            }
        }
        sorted
    }

    /// The rows of a message, unless its value is just one record of its topic's table.
    fn unpack<'a>(&self, message: Message<'a>) -> Result<Option<Rows<'a>>, String> {
        match (self.settings.format, &self.settings.key, message.value) {
            (Format::Debezium, ..) => changes::debezium(message).map(Some),
            (Format::Connect, ..) => changes::connect(message).map(Some),
            (Format::Canal, ..) => changes::canal(message).map(Some),
            (Format::Maxwell, ..) => changes::maxwell(message).map(Some),
            (Format::Ogg, ..) => changes::ogg(message).map(Some),
            (_, _, Some(value)) if let Some(schema) = &self.settings.schema => {
                let value = if self.settings.has_header { schema.after_header(value) } else { Some(value) };
                let record = schema.decode(value.ok_or("the message has no header of a schema registry")?)?;
                Ok(Some(Rows { images: vec![(None, record.into())], ..Rows::default() }))
            }
            (_, Some(column), _) => changes::keyed(message, column).map(Some),
            (Format::Json, _, None) => {
                Err("the message has no value; for a tombstone to delete, name its column with the option `key`".into())
            }
            (_, _, None) => Err("the message has no value".into()),
            (_, _, Some(value)) => Ok(self.parts_labels.then(|| changes::labelled(value)).flatten()),
        }
    }

    fn add_rows(&mut self, topic: &Arc<str>, rows: Rows, index: usize, sorted: &mut Sorted) -> Result<(), String> {
        let Rows { named, images, description } = rows;
        if images.is_empty() {
            return Ok(());
        }
        let table = self.find(topic, named)?;
        let known = &mut self.tables.all[table];
        description.apply(known, &self.settings.syntax)?;
        let images = images.into_iter().map(|(op, text)| Ok((op, known.stated.plain(text)?)));
        for (op, text) in images.collect::<Result<Vec<_>, String>>()? {
            sorted.add(table, index, op == Some(Op::Before), |bytes| changes::write(op, &text, bytes));
        }
        Ok(())
    }

    fn chunk(
        &self,
        lot: &Lot,
        known: &Known,
        group: &Group,
        records: &Records,
        (index, table): &(usize, Table),
    ) -> Result<Chunk> {
        let (mut arrays, errors) = records.convert(&known.layout, &table.columns)?;
        let rows: Vec<usize> = records.rows().collect();
        for (array, column) in arrays.iter_mut().zip(&table.columns) {
            if let Some(item) = self.settings.metadata.iter().find(|item| item.name() == column.name) {
                *array = item.values(&column.ty, rows.iter().map(|&record| lot.get(group.records[record].message)));
            }
        }
        let mut bad: BTreeMap<usize, BadRow> = BTreeMap::new();
        for (record, reason) in records.malformed() {
            bad.insert(record, bad_message(lot, group.records[record].message, reason));
        }
        for (row, error) in errors {
            let whole = bad_message(lot, group.records[rows[row]].message, &error.reason);
            bad.insert(rows[row], BadRow { column: error.column, row: records.row(&known.layout, row), ..whole });
        }
        // What a row was before an update means nothing without what it is after.
        let is_good = |&record: &usize| {
            !(bad.contains_key(&record) || group.records[record].is_before && bad.contains_key(&(record + 1)))
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let mut batch = RecordBatch::try_new_with_options(table.schema(), arrays, &options)?;
        if !bad.is_empty() {
            batch = filter_record_batch(&batch, &rows.iter().map(|row| Some(is_good(row))).collect::<BooleanArray>())?;
        }
        let good = rows.iter().filter(|row| is_good(row)).map(|&record| &group.records[record]);
        let places = good.map(|record| MessagePlace { turn: record.turn, ..place(lot, record.message) }).collect();
        bad.retain(|record, _| !group.records[*record].is_before);
        Ok(Chunk { table: *index, rows: batch, origins: origins(known, places), bad: bad.into_values().collect() })
    }

    /// Adds the malformed messages that belong to no table that is listed. Each counts under the first of its topic.
    fn with_faults(&self, mut chunks: Vec<Chunk>, lot: &Lot, sorted: &Sorted, wanted: &Wanted) -> Vec<Chunk> {
        let mut faults = sorted.faults.clone();
        for (table, group) in sorted.groups.iter().filter(|(table, _)| !wanted.contains_key(table)) {
            let known = &self.tables.all[*table];
            if self.table(known).is_none() {
                let records = group.scan(&self.settings, &known.layout);
                let reasons = records.malformed().chain(records.rows().map(|record| (record, "the record is empty")));
                faults.extend(reasons.map(|(record, reason)| (group.records[record].message, reason.to_owned())));
            }
        }
        for (message, reason) in faults {
            let is_near = |(table, _): &(&usize, _)| self.tables.all[**table].topic == lot.get(message).0.topic;
            let Some((&known, (index, table))) = wanted.iter().find(is_near).or(wanted.first_key_value()) else {
                break;
            };
            let place = chunks.iter().position(|chunk| chunk.table == *index).unwrap_or_else(|| {
                let (rows, origins) =
                    (RecordBatch::new_empty(table.schema()), origins(&self.tables.all[known], vec![]));
                chunks.push(Chunk { table: *index, rows, origins, bad: Vec::new() });
                chunks.len() - 1
            });
            chunks[place].bad.push(bad_message(lot, message, &reason));
        }
        chunks
    }
}

fn origins(known: &Known, places: Vec<MessagePlace>) -> Origins {
    Origins { name: known.topic.clone(), unit: Unit::Offset, positions: Positions::Messages(places) }
}

fn place(lot: &Lot, message: usize) -> MessagePlace {
    let (partition, Message { offset, .. }) = lot.get(message);
    MessagePlace { partition: partition.number, ledger: offset.ledger, offset: offset.entry, turn: 0 }
}

fn bad_message(lot: &Lot, index: usize, reason: &str) -> BadRow {
    let (partition, message) = lot.get(index);
    let row = lossless(message.value.or(message.key).unwrap_or_default()).into();
    BadRow { origin: place(lot, index).origin(&partition.topic), column: None, reason: reason.to_owned(), row }
}
