//! A frame is a line of JSON and then, if it names a number of `bytes`, an Arrow IPC stream of that length.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use arrow::ipc::writer::StreamWriter;
use graphferry_connector::{Context, Cursor, Learnt, Split};
use graphferry_job::{Defines, Endpoint};
use graphferry_model::{Error, Result, Table, Type};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const MAX_LINE: u64 = 64 << 20;
const MAX_PAYLOAD: u64 = 256 << 20;
/// How long a wait for input goes on without a sign of life.
pub const TICK: Duration = Duration::from_millis(50);

/// A frame from the caller.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Splits(What),
    Read(Box<ReadSplit>),
    Table { name: String, description: Option<Box<Table>> },
    Run(RunJob),
    Plan(RunJob),
    Rows { table: Option<String> },
    Task(Task),
    Parcel,
    Flush,
    End,
}

/// One table of a source.
#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct What {
    pub source: Endpoint,
    pub table: Option<String>,
    pub query: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadSplit {
    pub of: What,
    pub split: Split,
    pub versions: BTreeMap<String, String>,
    #[serde(default)]
    pub learnt: Learnt,
    pub cursor: Option<Cursor>,
    pub columns: Option<Vec<String>>,
    #[serde(default)]
    pub types: BTreeMap<String, Type>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunJob {
    /// A native job file, as its text or as an object.
    pub job: Value,
    #[serde(default)]
    pub defines: Defines,
    #[serde(default)]
    pub follow: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// As the step gave it.
    pub job: String,
    pub share: Option<usize>,
    pub bucket: Option<usize>,
    /// Higher for each later try.
    pub attempt: u64,
}

pub type Frame<T = Request> = (T, Vec<u8>);

/// The caller's frames. A thread reads them, so that waiting for one can be given up.
pub struct Input<T = Request>(Arc<Mutex<Receiver<Result<Frame<T>>>>>);

impl<T> Clone for Input<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: DeserializeOwned + Send + 'static> Input<T> {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let mut input = BufReader::new(input);
            std::iter::from_fn(|| read_frame(&mut input).transpose()).try_for_each(|frame| sender.send(frame).ok())
        });
        Self(Arc::new(Mutex::new(receiver)))
    }

    /// The next frame, or `None` at the end of the input.
    pub fn next(&self, stop: &AtomicBool) -> Result<Option<Frame<T>>> {
        while !stop.load(Ordering::Relaxed) {
            match self.0.lock().recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => {}
                received => return received.ok().transpose(),
            }
        }
        Err(Error::interrupted())
    }

    /// The next frame of a job's rows.
    pub fn wait(&self, context: &Context) -> Result<Frame<T>> {
        loop {
            context.check_stop()?;
            if let Some(frame) = self.poll()? {
                return Ok(frame);
            }
        }
    }

    /// The next frame of a job's rows, if one comes within a [`TICK`].
    pub fn poll(&self) -> Result<Option<Frame<T>>> {
        match self.0.lock().recv_timeout(TICK) {
            Err(RecvTimeoutError::Disconnected) => Err(Error::failed("the input has ended without an `end` frame")),
            received => received.ok().transpose(),
        }
    }
}

fn read_frame<T: DeserializeOwned>(input: &mut impl BufRead) -> Result<Option<Frame<T>>> {
    let mut line = Vec::new();
    if input.take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    let invalid = |cause| Error::usage(format!("a frame is not valid: {cause}"));
    let mut header: serde_json::Map<String, Value> = serde_json::from_slice(&line).map_err(invalid)?;
    let bytes = header.remove("bytes").map_or(Ok(0), u64::deserialize).map_err(invalid)?;
    if bytes > MAX_PAYLOAD {
        return Err(Error::usage("a frame has over 256 MiB of rows").help("send smaller batches"));
    }
    let mut payload = Vec::with_capacity(bytes as usize);
    if input.take(bytes).read_to_end(&mut payload)? < bytes as usize {
        return Err(Error::failed(format!("a frame is cut short after {} of its {bytes} bytes", payload.len())));
    }
    Ok(Some((T::deserialize(Value::Object(header)).map_err(invalid)?, payload)))
}

/// Our frames, from any thread.
#[derive(Clone)]
pub struct Output(Arc<Mutex<dyn Write + Send>>);

impl Output {
    pub fn new(output: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(output)))
    }

    pub fn send(&self, header: &Value) -> Result<()> {
        self.write(header, &[])
    }

    pub fn send_table(&self, table: &Table) -> Result<()> {
        let header = json!({ "type": "table", "name": table.name, "description": table });
        self.send_with(header, &encode(&table.schema(), &[])?)
    }

    pub fn send_with(&self, mut header: Value, payload: &[u8]) -> Result<()> {
        header["bytes"] = payload.len().into();
        self.write(&header, payload)
    }

    fn write(&self, header: &Value, payload: &[u8]) -> Result<()> {
        let mut output = self.0.lock();
        output.write_all(format!("{header}\n").as_bytes())?;
        output.write_all(payload)?;
        Ok(output.flush()?)
    }
}

/// Rows would pass a pipe's usual 64 KiB in so many turns that switching between the processes took a tenth of the time.
/// Linux limits all pipes of a user together, so this asks for no more than leaves room for a hundred workers.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library does not set the size of a pipe")]
pub fn widen(pipe: &impl AsFd) {
    // SAFETY: the descriptor is open, and the call touches no memory. If it fails, the pipe stays as it is.
    unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&pipe.as_fd()), libc::F_SETPIPE_SZ, 256 << 10) };
}

#[cfg(not(target_os = "linux"))]
pub fn widen(_: &impl AsFd) {}

pub fn encode(schema: &Schema, batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let columns = batches.iter().flat_map(RecordBatch::columns);
    let room = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0) + array.len() / 8 + 1024;
    let mut writer = StreamWriter::try_new(Vec::with_capacity(columns.map(room).sum()), schema)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}
