//! The sink of standard output, a named pipe or a device.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;

use graphferry_connector::{Batch, Context, Delivery, Load, Sink, SinkPlan, Start, Traits, WriteError, Written};
use graphferry_model::{Error, Result};

use super::aligned::Aligned;
use super::encode::{Encoder, Piece, Placed};
use super::partition::{Folders, Partitioning};
use super::shape::Shape;
use super::style::Style;
use super::turns::Turns;
use super::{several_tables, traits};

pub struct StreamSink {
    /// `None` for standard output.
    path: Option<PathBuf>,
    style: Style,
    is_aligned: bool,
    context: Context,
    open: Option<Open>,
}

struct Open {
    shape: Shape,
    form: Form,
}

enum Form {
    Encoded(Box<dyn Encoder>, Turns<Pipe>),
    Aligned(Turns<Aligned>),
}

struct Pipe {
    out: Box<dyn Write + Send>,
    length: u64,
    pieces: Vec<Placed>,
    has_ended: bool,
}

impl Pipe {
    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        Ok(self.out.write_all(bytes).and_then(|()| self.out.flush())?)
    }

    fn push(&mut self, encoder: &dyn Encoder, piece: Piece) -> Result<()> {
        self.send(if self.pieces.is_empty() { encoder.head() } else { encoder.joint() })?;
        self.pieces.push(Placed { start: self.length, layout: piece.layout });
        self.send(&piece.bytes)
    }

    fn end(&mut self, encoder: &dyn Encoder) -> Result<()> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(());
        }
        if self.pieces.is_empty() {
            self.send(encoder.head())?;
        }
        self.send(&encoder.tail(&self.pieces)?)
    }
}

impl StreamSink {
    pub fn new(path: Option<PathBuf>, style: Style, is_aligned: bool, context: &Context) -> Self {
        Self { path, style, is_aligned, context: context.clone(), open: None }
    }

    fn connect(&self) -> Result<Box<dyn Write + Send>> {
        let Some(path) = &self.path else { return Ok(Box::new(io::stdout())) };
        Ok(Box::new(OpenOptions::new().write(true).open(path).map_err(|cause| Error::io("open", path, cause))?))
    }
}

impl Sink for StreamSink {
    fn traits(&self) -> Traits {
        traits(Delivery::Streamed, &self.context)
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        if loads.len() > 1 {
            let name = self.path.as_ref().map_or("standard output".into(), |path| path.to_string_lossy());
            return Err(several_tables(loads.len(), &name));
        }
        self.style.plan(loads)
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        if *start != Start::Fresh {
            return Err(Error::usage("a run that writes to a stream cannot be resumed").help("run the job again"));
        }
        let Some(load) = loads.first() else { return Ok(()) };
        let (shape, out) = (Shape::new(&load.table), self.connect()?);
        let form = if self.is_aligned {
            Form::Aligned(Turns::new(0, Aligned::new(shape.columns(), out)))
        } else {
            let pipe = Pipe { out, length: 0, pieces: Vec::new(), has_ended: false };
            Form::Encoded(self.style.encoder(shape.columns(), shape.is_graph())?, Turns::new(0, pipe))
        };
        self.open = Some(Open { shape, form });
        Ok(())
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let Open { shape, form } = self.open.as_ref().ok_or_else(|| Error::failed("the output is not open"))?;
        let mut written = Written::default();
        match form {
            Form::Aligned(turns) => {
                turns.take(batch.number, || shape.apply(&batch.rows), |table, rows| Ok(table.push(&rows)?))?;
            }
            Form::Encoded(encoder, turns) => {
                let encode = || {
                    let (whole, rows) =
                        (Partitioning::new(shape.columns(), &Folders::default())?, shape.apply(&batch.rows)?);
                    let mut accepted = whole.split(&rows, |rows| self.style.refusals(rows), &mut written.rejected)?;
                    accepted.pop().map(|(_, rows)| encoder.encode(&rows)).transpose()
                };
                turns.take(batch.number, encode, |pipe, piece| {
                    piece.map_or(Ok(()), |piece| pipe.push(&**encoder, piece))
                })?;
            }
        }
        Ok(written)
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        match self.open.as_ref().map(|open| &open.form) {
            Some(Form::Aligned(turns)) => turns.check().and_then(|()| Ok(turns.with(Aligned::flush)?)),
            Some(Form::Encoded(encoder, turns)) => turns.check().and_then(|()| turns.with(|pipe| pipe.end(&**encoder))),
            None => Ok(()),
        }
    }
}
