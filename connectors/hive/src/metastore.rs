//! The few calls to the metastore, in Thrift's binary protocol without frames.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::time::Duration;

use graphferry_model::{Error, Result};
use graphferry_net::thrift::{Malformed, Parsed, Reader, Wire, Writer};
use graphferry_net::{Host, Stream, Tls, tls_refusal, words};

use crate::options::Settings;

const CALL: [u8; 4] = [0x80, 1, 0, 1];
const EXCEPTION: u8 = 3;
const UNKNOWN_METHOD: i32 = 1;
/// With it, Hive answers `count(*)` without reading any file.
const ACCURATE: &str = "COLUMN_STATS_ACCURATE";
const MAX_REPLY: usize = 256 << 20;

pub type Properties = BTreeMap<String, String>;

/// A struct as the metastore sent it, without its end. A field that is added wins over an earlier one, so it can go
/// back with one change, and with all that we do not know.
pub type Fields = Vec<u8>;

/// Where and how a table or partition keeps its files.
#[derive(Debug, Clone, Default)]
pub struct Storage {
    /// Names and types.
    pub columns: Vec<(String, String)>,
    pub location: String,
    pub input_format: String,
    pub serde: String,
    pub serde_properties: Properties,
    pub buckets: i32,
    pub sent: Fields,
}

#[derive(Debug, Default)]
pub struct TableRecord {
    pub kind: String,
    pub storage: Storage,
    pub keys: Vec<(String, String)>,
    pub properties: Properties,
    pub sent: Fields,
}

#[derive(Debug, Clone, Default)]
pub struct PartitionRecord {
    pub values: Vec<String>,
    pub storage: Storage,
    pub properties: Properties,
    pub sent: Fields,
}

enum Answer<T> {
    Value(T),
    /// An exception that the call declares, by its field.
    Thrown(i16, String),
    UnknownMethod,
}

pub struct Metastore {
    hosts: Vec<Host>,
    tls: Option<Tls>,
    user: Option<String>,
    timeout: Duration,
    /// To the first of `hosts`.
    stream: Option<Stream>,
}

impl Metastore {
    pub fn new(settings: &Settings) -> Self {
        let Settings { hosts, tls, user, timeout, .. } = settings;
        Self { hosts: hosts.clone(), tls: tls.clone(), user: user.clone(), timeout: *timeout, stream: None }
    }

    pub fn databases(&mut self) -> Result<Vec<String>> {
        self.call("get_all_databases", &[], names)?.value()
    }

    pub fn tables(&mut self, database: &str) -> Result<Vec<String>> {
        self.call("get_all_tables", &texts(&[database]), names)?.value()
    }

    /// `None` if there is no such table.
    pub fn table(&mut self, database: &str, name: &str) -> Result<Option<TableRecord>> {
        /// Without it the server hides such tables, and we could not say why they are refused.
        const INSERT_ONLY_TABLES: i32 = 2;
        const NO_SUCH_OBJECT: i16 = 2;
        let mut request = Vec::new();
        request.field(1, Wire::Struct).raw(&texts(&[database, name]));
        request.field(3, Wire::Struct).field(1, Wire::List).list(Wire::I32, 1).i32(INSERT_ONLY_TABLES).stop().stop();
        let answer = match self.call("get_table_req", &request, |reader| table(reader.expect(1, Wire::Struct)?))? {
            Answer::UnknownMethod => self.call("get_table", &texts(&[database, name]), table)?,
            answer => answer,
        };
        if matches!(answer, Answer::Thrown(NO_SUCH_OBJECT, _)) { Ok(None) } else { answer.value().map(Some) }
    }

    /// Each is `key=value/key=value`.
    pub fn partition_names(&mut self, database: &str, table: &str) -> Result<Vec<String>> {
        let mut arguments = texts(&[database, table]);
        arguments.field(3, Wire::I16).raw(&(-1i16).to_be_bytes());
        self.call("get_partition_names", &arguments, names)?.value()
    }

    /// In any order, and without those that do not exist.
    pub fn partitions(&mut self, database: &str, table: &str, names: &[&str]) -> Result<Vec<PartitionRecord>> {
        let mut arguments = texts(&[database, table]);
        arguments.field(3, Wire::List).list(Wire::Binary, names.len());
        names.iter().for_each(|name| _ = arguments.binary(name.as_bytes()));
        self.call("get_partitions_by_names", &arguments, |reader| reader.items(Wire::Struct, partition))?.value()
    }

    /// Adds partitions, by their values and locations, that are stored as their table is. Those that exist stay.
    pub fn add_partitions(
        &mut self,
        database: &str,
        table: &str,
        storage: &Storage,
        new: &[(Vec<String>, String)],
    ) -> Result<()> {
        let mut request = Vec::new();
        request.field(1, Wire::Struct).raw(&texts(&[database, table]));
        request.field(3, Wire::List).list(Wire::Struct, new.len());
        for (values, location) in new {
            request.field(1, Wire::List).list(Wire::Binary, values.len());
            values.iter().for_each(|value| _ = request.binary(value.as_bytes()));
            request.field(2, Wire::Binary).binary(database.as_bytes()).field(3, Wire::Binary).binary(table.as_bytes());
            request.field(6, Wire::Struct).raw(&storage.sent).field(2, Wire::Binary).binary(location.as_bytes()).stop();
            request.field(7, Wire::Map).raw(&map(&Properties::new())).stop();
        }
        // `ifNotExists`, and not `needResult`.
        request.field(4, Wire::Bool).raw(&[1]).field(5, Wire::Bool).raw(&[0]).stop();
        self.call("add_partitions_req", &request, |_| Ok(()))?.value()
    }

    /// Drops a partition, if it exists, and leaves its files.
    pub fn drop_partition(&mut self, database: &str, table: &str, name: &str) -> Result<()> {
        const NO_SUCH_OBJECT: i16 = 1;
        let mut arguments = texts(&[database, table, name]);
        arguments.field(4, Wire::Bool).raw(&[0]);
        let answer = self.call("drop_partition_by_name", &arguments, |_| Ok(()))?;
        if matches!(answer, Answer::Thrown(NO_SUCH_OBJECT, _)) { Ok(()) } else { answer.value() }
    }

    /// Marks the statistics of a table, or of one of its partitions, as out of date.
    pub fn outdate(&mut self, database: &str, table: &str, partition: Option<PartitionRecord>) -> Result<()> {
        let (method, field, sent, mut properties) = match partition {
            Some(partition) => ("alter_partition", 7, partition.sent, partition.properties),
            None => {
                let record = self.table(database, table)?.unwrap_or_default();
                ("alter_table", 9, record.sent, record.properties)
            }
        };
        if properties.remove(ACCURATE).is_none() {
            return Ok(());
        }
        let mut arguments = texts(&[database, table]);
        arguments.field(3, Wire::Struct).raw(&sent).field(field, Wire::Map).raw(&map(&properties)).stop();
        self.call(method, &arguments, |_| Ok(()))?.value()
    }

    /// Every call is safe to repeat, so a failed one is sent to each address in turn.
    fn call<T>(
        &mut self,
        method: &str,
        arguments: &[u8],
        read: impl Fn(&mut Reader) -> Parsed<T>,
    ) -> Result<Answer<T>> {
        let mut failures = Vec::new();
        for _ in 0..self.hosts.len() + usize::from(self.stream.is_some()) {
            match self.try_call(method, arguments) {
                Ok(reply) => {
                    let unreadable = || Error::failed(format!("cannot understand the metastore's answer to {method}"));
                    return answer(&reply, read).map_err(|Malformed| unreadable());
                }
                Err(cause) => failures.push((self.hosts[0].clone(), cause)),
            }
            self.hosts.rotate_left(1);
        }
        let said: Vec<_> = failures.iter().map(|(host, cause)| format!("{host}: {}", words(cause))).collect();
        let is_lasting = failures.iter().all(|(_, cause)| tls_refusal(cause).is_some());
        let error = if is_lasting { Error::usage } else { Error::failed };
        Err(error(format!("no answer from the metastore at {}", said.join("; "))).help(
            "name the metastore, usually on port 9083, and not HiveServer2; one that asks for Kerberos cannot be used",
        ))
    }

    fn try_call(&mut self, method: &str, arguments: &[u8]) -> io::Result<Vec<u8>> {
        let mut stream = self.stream.take().map_or_else(|| self.connect(), Ok)?;
        let reply = exchange(&mut stream, method, arguments)?;
        self.stream = Some(stream);
        Ok(reply)
    }

    fn connect(&self) -> io::Result<Stream> {
        let mut stream = Stream::open(&self.hosts[0], self.tls.as_ref(), self.timeout)?;
        if let Some(user) = &self.user {
            exchange(&mut stream, "set_ugi", texts(&[user]).field(2, Wire::List).list(Wire::Binary, 0))?;
        }
        Ok(stream)
    }
}

impl<T> Answer<T> {
    fn value(self) -> Result<T> {
        match self {
            Self::Value(value) => Ok(value),
            // The rest is a Java stack trace.
            Self::Thrown(_, said) => {
                Err(Error::failed(format!("the metastore says: {}", said.lines().next().unwrap_or_default())))
            }
            Self::UnknownMethod => Err(Error::usage("this server does not know the calls of a Hive metastore")
                .help("name the metastore, usually on port 9083, and not HiveServer2")),
        }
    }
}

/// Text fields, numbered from 1.
fn texts(values: &[&str]) -> Vec<u8> {
    let mut fields = Vec::new();
    (1..).zip(values).for_each(|(id, value)| _ = fields.field(id, Wire::Binary).binary(value.as_bytes()));
    fields
}

fn map(properties: &Properties) -> Vec<u8> {
    let mut bytes = vec![Wire::Binary as u8];
    bytes.list(Wire::Binary, properties.len());
    properties.iter().for_each(|(key, value)| _ = bytes.binary(key.as_bytes()).binary(value.as_bytes()));
    bytes
}

fn exchange(stream: &mut Stream, method: &str, arguments: &[u8]) -> io::Result<Vec<u8>> {
    stream.write_all(Vec::new().raw(&CALL).binary(method.as_bytes()).i32(0).raw(arguments).stop())?;
    stream.flush()?;
    let (mut reply, mut piece) = (Vec::new(), vec![0; 1 << 20]);
    // A reply does not give its length: it ends where its struct does.
    let is_whole =
        |reply: &[u8]| reply.ends_with(&[0]) && body(reply).and_then(|mut body| body.skip(Wire::Struct)).is_ok();
    while !is_whole(&reply) {
        match stream.read(&mut piece)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => reply.extend_from_slice(&piece[..count]),
        }
        if reply[0] != CALL[0] || reply.len() > MAX_REPLY {
            return Err(io::Error::other("it does not answer in Thrift"));
        }
    }
    Ok(reply)
}

fn body(reply: &[u8]) -> Parsed<Reader<'_>> {
    let mut reader = Reader::new(reply);
    [Wire::I32, Wire::Binary, Wire::I32].into_iter().try_for_each(|wire| reader.skip(wire))?;
    Ok(reader)
}

fn answer<T>(reply: &[u8], read: impl Fn(&mut Reader) -> Parsed<T>) -> Parsed<Answer<T>> {
    let mut reader = body(reply)?;
    let field = if reply[3] == EXCEPTION { -1 } else { reader.field()?.map_or(0, |(field, _)| field) };
    if field == 0 {
        return read(&mut reader).map(Answer::Value);
    }
    let (mut said, mut code) = (String::new(), 0);
    reader.fields(|reader, field| match field {
        (1, Wire::Binary) => reader.text().map(|text| said = text),
        (2, Wire::I32) => reader.i32().map(|number| code = number),
        _ => Ok(()),
    })?;
    Ok(if code == UNKNOWN_METHOD { Answer::UnknownMethod } else { Answer::Thrown(field, said) })
}

fn names(reader: &mut Reader) -> Parsed<Vec<String>> {
    reader.items(Wire::Binary, Reader::text)
}

fn properties(reader: &mut Reader) -> Parsed<Properties> {
    reader.byte()?;
    (0..reader.list(Wire::Binary)?).map(|_| Ok((reader.text()?, reader.text()?))).collect()
}

fn columns(reader: &mut Reader) -> Parsed<Vec<(String, String)>> {
    reader.items(Wire::Struct, |reader| {
        let mut column = (String::new(), String::new());
        reader.fields(|reader, field| match field {
            (1, Wire::Binary) => reader.text().map(|name| column.0 = name),
            (2, Wire::Binary) => reader.text().map(|ty| column.1 = ty),
            _ => Ok(()),
        })?;
        Ok(column)
    })
}

/// The struct that comes next.
fn sent(reader: &Reader) -> Parsed<Fields> {
    let (mut start, mut end) = (reader.clone(), reader.clone());
    end.skip(Wire::Struct)?;
    (1..start.left() - end.left()).map(|_| start.byte()).collect()
}

fn storage(reader: &mut Reader) -> Parsed<Storage> {
    let mut found = Storage { sent: sent(reader)?, ..Storage::default() };
    reader.fields(|reader, field| match field {
        (1, Wire::List) => columns(reader).map(|columns| found.columns = columns),
        (2, Wire::Binary) => reader.text().map(|text| found.location = text),
        (3, Wire::Binary) => reader.text().map(|text| found.input_format = text),
        (6, Wire::I32) => reader.i32().map(|count| found.buckets = count),
        (7, Wire::Struct) => reader.fields(|reader, field| match field {
            (2, Wire::Binary) => reader.text().map(|text| found.serde = text),
            (3, Wire::Map) => properties(reader).map(|properties| found.serde_properties = properties),
            _ => Ok(()),
        }),
        _ => Ok(()),
    })?;
    Ok(found)
}

fn table(reader: &mut Reader) -> Parsed<TableRecord> {
    let mut found = TableRecord { sent: sent(reader)?, ..TableRecord::default() };
    reader.fields(|reader, field| match field {
        (7, Wire::Struct) => storage(reader).map(|storage| found.storage = storage),
        (8, Wire::List) => columns(reader).map(|keys| found.keys = keys),
        (9, Wire::Map) => properties(reader).map(|properties| found.properties = properties),
        (12, Wire::Binary) => reader.text().map(|text| found.kind = text),
        _ => Ok(()),
    })?;
    Ok(found)
}

fn partition(reader: &mut Reader) -> Parsed<PartitionRecord> {
    let mut found = PartitionRecord { sent: sent(reader)?, ..PartitionRecord::default() };
    reader.fields(|reader, field| match field {
        (1, Wire::List) => names(reader).map(|values| found.values = values),
        (6, Wire::Struct) => storage(reader).map(|storage| found.storage = storage),
        (7, Wire::Map) => properties(reader).map(|properties| found.properties = properties),
        _ => Ok(()),
    })?;
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_answers_give_errors() {
        let mut reply = Vec::new();
        reply.raw(&CALL).binary(b"get_table").i32(0).field(0, Wire::Struct).field(7, Wire::Struct);
        reply.field(1, Wire::List).list(Wire::Struct, 1).raw(&texts(&["id", "array<int>"])).stop().stop();
        reply.field(9, Wire::Map).raw(&[Wire::Binary as u8]).list(Wire::Binary, 1).binary(b"k").binary(b"v");
        reply.field(30, Wire::Map).map(Wire::List, 1).i32(1).list(Wire::I64, 1).i64(7).stop().stop();
        graphferry_damage::survives(&[reply], 10_000, |reply| {
            answer(reply, table).is_ok() | answer(reply, partition).is_ok()
        });
    }
}
