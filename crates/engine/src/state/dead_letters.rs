//! A second place for rejects: a topic, or any other store that takes plain rows as they come.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use graphferry_connector::{Batch, Delivery, Half, Load, Op, Sink, Start, WriteError};
use graphferry_model::{Column, Error, ErrorKind, Result, Role, Table, Type, cast, text};
use serde_json::{Value, json};

use super::RejectLine;
use crate::env::{Backoff, Env};

/// The fields of a [`RejectLine`].
const COLUMNS: [(&str, Type); 11] = [
    ("table", Type::Text),
    ("kind", Type::Text),
    ("origin", Type::Json),
    ("column", Type::Text),
    ("reason", Type::Text),
    ("unknown", Type::Bool),
    ("row", Type::Json),
    ("run", Type::Text),
    ("phase", Type::Int64),
    ("flow", Type::Int64),
    ("format", Type::Int64),
];

/// Sends rejects to the store of the setting `dead_letters`, at least once each.
pub struct DeadLetters<'a> {
    env: Env<'a>,
    sink: Box<dyn Sink>,
    load: Load,
    is_prepared: bool,
    unsent: Vec<Value>,
    bytes: usize,
    /// How long to keep trying the store.
    pub patience: Duration,
}

impl<'a> DeadLetters<'a> {
    /// Opens and checks the store, if the job names one. That changes nothing there.
    pub fn open(env: Env<'a>) -> Result<Option<Self>> {
        let Some(endpoint) = &env.job.settings.dead_letters else { return Ok(None) };
        let open = || {
            let sink = env.open(|connectors| connectors.sink(endpoint, &env.context("dead-letters")))?;
            if sink.traits().graph || sink.traits().delivery != Delivery::Direct {
                return Err(Error::usage(format!("{endpoint} cannot take dead letters"))
                    .help("name a topic, or a table of a database; for a file, use `--rejects`"));
            }
            if env.job.phases.iter().any(|phase| phase.target == *endpoint || phase.source.as_ref() == Some(endpoint)) {
                return Err(Error::usage("dead letters need a place of their own, not the job's source or target"));
            }
            let columns = COLUMNS.map(|(name, ty)| Column::new(name, ty));
            let mut load = Load { table: Table::new("rejects", Role::Rows, columns.into()), ..Load::default() };
            let plan = env.retry(|| sink.plan(std::slice::from_ref(&load)))?;
            let types = plan.tables.into_iter().flat_map(|table| table.types);
            load.table.columns.iter_mut().zip(types).for_each(|(column, ty)| column.ty = ty);
            Ok((sink, load))
        };
        let (sink, load) = open().map_err(|error: Error| error.in_job("dead_letters"))?;
        Ok(Some(Self { patience: env.retry_for(), env, sink, load, is_prepared: false, unsent: Vec::new(), bytes: 0 }))
    }

    /// Adds a reject that takes about `bytes`, and sends what has gathered if that is a batch.
    pub fn add(&mut self, line: &RejectLine, bytes: usize) -> Result<()> {
        self.unsent.push(json!(line));
        self.bytes += bytes;
        let traits = self.sink.traits();
        if self.unsent.len() >= traits.max_rows || self.bytes >= traits.max_bytes { self.flush() } else { Ok(()) }
    }

    /// Returns once the store has acknowledged all that was added.
    pub fn flush(&mut self) -> Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let mut backoff = Backoff::default();
        while let Err(error) = self.prepare().and_then(|()| self.send(&self.unsent)) {
            let error = error.context("cannot send the dead letters");
            if error.kind != ErrorKind::Transient {
                return Err(error);
            }
            backoff.wait(&self.env, self.patience, error)?;
        }
        (self.unsent, self.bytes) = (Vec::new(), 0);
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        if !self.is_prepared {
            self.sink.prepare(std::slice::from_ref(&self.load), &Start::Fresh)?;
            self.is_prepared = true;
        }
        Ok(())
    }

    fn send(&self, lines: &[Value]) -> Result<()> {
        let batch = Batch { load: 0, number: 0, op: Op::Write, half: Half::Both, rows: vec![self.rows(lines)?] };
        match (self.sink.write(&batch), lines) {
            (Ok(written), _) => {
                written.rejected.into_iter().try_for_each(|error| self.send_short(&lines[error.row], error.reason))
            }
            (Err(WriteError::BadRows(reason) | WriteError::TooLarge(reason)), [line]) => self.send_short(line, reason),
            (Err(WriteError::BadRows(_) | WriteError::TooLarge(_)), _) => {
                lines.chunks(lines.len().div_ceil(2)).try_for_each(|half| self.send(half))
            }
            (Err(WriteError::Busy { reason, .. } | WriteError::Retry(reason) | WriteError::Unknown(reason)), _) => {
                Err(Error::transient(reason))
            }
            (Err(WriteError::Fatal(error)), _) => Err(error),
        }
    }

    /// Sends a refused line without its row, which the rejects file still has. One message must not stop a stream.
    fn send_short(&self, line: &Value, refusal: String) -> Result<()> {
        const REASON_CHARACTERS: usize = 200;
        if line["row"].is_null() {
            return Err(Error::failed(refusal));
        }
        let mut line = line.clone();
        let reason: String = line["reason"].as_str().unwrap_or_default().chars().take(REASON_CHARACTERS).collect();
        (line["row"], line["reason"]) = (Value::Null, reason.into());
        self.send(&[line])
    }

    fn rows(&self, lines: &[Value]) -> Result<RecordBatch> {
        let columns = self.load.table.columns.iter().zip(COLUMNS).map(|(column, (name, ty))| {
            let values = lines.iter().map(|line| Some(&line[name]).filter(|value| !value.is_null()));
            let texts: StringArray = match ty {
                Type::Json => values.map(|value| value.map(Value::to_string)).collect(),
                _ => values.map(|value| text::from_json(value?, &ty)).collect(),
            };
            cast::exact(&(Arc::new(texts) as ArrayRef), &Type::Text, &column.ty).array
        });
        Ok(RecordBatch::try_new(self.load.table.schema(), columns.collect())?)
    }
}
