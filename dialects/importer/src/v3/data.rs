//! A data file, for what only its text can tell: its typed header, and its failed rows as they were written.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use graphferry_connector::{Address, Context};
use graphferry_job::{Endpoint, escape};
use graphferry_model::{Error, ErrorKind, Result};
use graphferry_stores::{Entry, Store};

use crate::draft::Csv;
use crate::endpoints;
use crate::output::Lines;

const MAX_HEADER_BYTES: u64 = 1 << 20;

pub enum Data {
    Local(PathBuf),
    Web(Box<Address>),
}

impl Data {
    /// The endpoint of a path, pattern or URL, and its files, of which there is at least one.
    pub fn find(path: &str, folder: &Path) -> Result<(Endpoint, Vec<Self>)> {
        if path.starts_with("http://") || path.starts_with("https://") {
            let (url, query) = path.split_once('?').unwrap_or((path, ""));
            let (mut endpoint, mut address) = (Endpoint::new(escape(url)), Address::parse(url)?);
            if !query.is_empty() {
                // It may be a signature.
                endpoint = endpoint.with("secret_query", query);
                address.options.add("secret_query", query.to_owned())?;
            }
            return Ok((endpoint, vec![Self::Web(Box::new(address))]));
        }
        let path = endpoints::resolve(folder, &endpoints::pattern(path));
        let files: Vec<_> = endpoints::matches(&path).into_iter().map(Self::Local).collect();
        if files.is_empty() {
            return Err(Error::usage(format!("no file matches `{}`", path.display())).help("correct the path"));
        }
        Ok((endpoints::local(&path), files))
    }

    pub fn local(&self) -> Option<&PathBuf> {
        if let Self::Local(path) = self { Some(path) } else { None }
    }

    /// As messages and rejects have it.
    pub fn name(&self) -> String {
        match self {
            Self::Local(path) => path.display().to_string(),
            Self::Web(address) => format!("{}://{}/{}", address.scheme, address.host, address.path),
        }
    }

    pub fn file_name(&self) -> String {
        self.name().rsplit('/').next().unwrap_or_default().to_owned()
    }

    fn read<T>(&self, work: impl FnOnce(&mut dyn BufRead) -> io::Result<T>) -> Result<T> {
        let failure = |cause| Error::io("read", self.name().as_ref(), cause);
        let address = match self {
            Self::Local(path) => {
                return std::fs::File::open(path).and_then(|file| work(&mut BufReader::new(file))).map_err(failure);
            }
            Self::Web(address) => address,
        };
        let download = || {
            let scratch = tempfile::tempdir()?;
            let (base_dir, work_dir) = (scratch.path().to_owned(), scratch.path().to_owned());
            let stop = Default::default();
            let context = Context { run: "header".into(), base_dir, work_dir, threads: 1, memory: 64 << 20, stop };
            let (store, path) = Store::open(&mut address.clone(), &context)?;
            let Entry::File(object) = store.entry(&path)? else {
                return Err(Error::usage(format!("there is no file `{}`", self.name())));
            };
            work(&mut BufReader::new(object.open(0)?)).map_err(failure)
        };
        download().map_err(|error| Error { kind: ErrorKind::Transient, ..error })
    }

    /// The cells of the first record, if there is one.
    pub fn header(&self, delimiter: char) -> Result<Option<Vec<String>>> {
        let record = self.read(|text| first_record(&mut text.take(MAX_HEADER_BYTES), delimiter))?;
        let record = String::from_utf8_lossy(&record);
        let record = record.trim_start_matches(['\u{feff}', '\r', '\n']).trim_end_matches(['\r', '\n']);
        let mut splitter = Splitter::new(delimiter);
        splitter.push(record);
        if splitter.state == State::Quoted || record.len() as u64 >= MAX_HEADER_BYTES {
            return Err(Error::usage(format!("the header of {} does not end", self.name())).help("check its quotes"));
        }
        Ok((!record.is_empty()).then_some(splitter.cells))
    }

    /// Copies the header and some rows, so that the same job can load the copy.
    pub fn copy(&self, csv: Csv, rows: &Lines, out: &mut dyn Write) -> Result<()> {
        self.read(|text| {
            let count = |record: &[u8]| record.iter().filter(|byte| **byte == b'\n').count() as u64;
            let mut record = if csv.has_header { first_record(text, csv.delimiter)? } else { Vec::new() };
            let mut next = 1 + count(&record);
            out.write_all(&record)?;
            for (&line, length) in rows {
                (next..line).try_for_each(|_| text.skip_until(b'\n').map(drop))?;
                record.clear();
                match length {
                    Some(length) => (0..*length).try_for_each(|_| text.read_until(b'\n', &mut record).map(drop))?,
                    None => record = first_record(text, csv.delimiter)?,
                }
                record.extend((!record.ends_with(b"\n")).then_some(b'\n'));
                next = next.max(line) + count(&record);
                out.write_all(&record)?;
            }
            Ok(())
        })
    }
}

/// The bytes up to the end of the next record, with any empty lines before it.
fn first_record(text: &mut dyn BufRead, delimiter: char) -> io::Result<Vec<u8>> {
    let (mut record, mut splitter) = (Vec::new(), Splitter::new(delimiter));
    loop {
        let start = record.len();
        let has_ended = text.read_until(b'\n', &mut record)? == 0;
        let line = String::from_utf8_lossy(&record[start..]);
        let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        splitter.push(line);
        if has_ended || splitter.state != State::Quoted && !line.is_empty() {
            return Ok(record);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Start,
    Bare,
    Quoted,
    /// After a quote that may be the closing one.
    Closing,
}

struct Splitter {
    delimiter: char,
    state: State,
    cells: Vec<String>,
}

impl Splitter {
    fn new(delimiter: char) -> Self {
        Self { delimiter, state: State::Start, cells: vec![String::new()] }
    }

    fn push(&mut self, text: &str) {
        for character in text.chars() {
            self.state = match (self.state, character) {
                (State::Start, '"') => State::Quoted,
                (State::Quoted, '"') => State::Closing,
                (State::Start | State::Bare | State::Closing, _) if character == self.delimiter => {
                    self.cells.push(String::new());
                    State::Start
                }
                (state, _) => {
                    self.cells.last_mut().into_iter().for_each(|cell| cell.push(character));
                    if matches!(state, State::Start | State::Bare) { State::Bare } else { State::Quoted }
                }
            };
        }
    }
}
