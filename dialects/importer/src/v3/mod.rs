//! The format up to version 3: `clientSettings` and `files`.

mod data;
mod log;
mod schema;

use std::path::Path;

use graphferry_dialect::Block;
use graphferry_job::Endpoint;
use graphferry_model::{Error, ErrorKind, Result};

use self::data::Data;
use self::log::{Log, Logged};
use self::schema::Schema;
use crate::draft::{Csv, Draft, Hooks, Input, NewManner};
use crate::output::{FanOut, Protected};
use crate::{OLDER, endpoints, values};

/// The tool's exit codes.
mod exit {
    pub const BAD_JOB: u8 = 1;
    pub const NOT_YAML: u8 = 2;
    pub const DOWNLOAD: u8 = 100;
    pub const SERVER: u8 = 200;
    pub const FAILED_ROWS: u8 = 201;
    pub const OTHER: u8 = 255;
}

pub fn refusal_code(is_yaml: bool, error: &Error) -> u8 {
    match error.kind {
        ErrorKind::Transient => exit::DOWNLOAD,
        _ if is_yaml => exit::BAD_JOB,
        _ => exit::NOT_YAML,
    }
}

pub fn read(root: Block, folder: &Path) -> Result<(Draft, NewManner)> {
    // Neither has ever changed what a job does.
    let _ = (root.node("version"), root.node("description"));
    let folder = endpoints::resolve(folder, values::text(root, "workingDir")?.unwrap_or_default());
    let settings = root.need(OLDER, Block::block)?;
    let target = (target(settings)?, settings.place("connection.address"));
    let (mut before, mut after) = (Hooks::default(), Hooks::default());
    for (hooks, key) in [(&mut before, "postStart.commands"), (&mut after, "preStop.commands")] {
        hooks.run(values::text(settings, key)?.unwrap_or_default(), settings.place(key));
    }
    before.pause(settings, "postStart.afterPeriod")?;

    let keeps_failures = !values::is_on(root, "removeTempFiles")?;
    let (mut inputs, mut files) = (Vec::new(), Vec::new());
    for (_, file) in values::numbered(root, "files")? {
        files.extend(read_file(file, &folder, keeps_failures, &mut inputs)?);
    }
    if inputs.is_empty() {
        // All files are empty, which is no failure, and a native job must do something.
        after.run(":sleep 0", root.place("files"));
    }
    if files.is_empty() {
        return root.refuse("files", "the job has no `files`", "add some");
    }

    let path = values::word(root, "logPath")?.map(|path| endpoints::resolve(&folder, path));
    let protected = Protected::new(files.iter().filter_map(|file| file.data.local()));
    root.blame("logPath", path.iter().try_for_each(|path| protected.check(path)))?;
    for Logged { failures, at, .. } in &files {
        failures.iter().try_for_each(|path| protected.check(path)).map_err(|error| at.mark(error))?;
    }
    let servers = before.places().chain(after.places()).chain([&target.1]).cloned().collect();
    let log: NewManner = Box::new(|paths| Box::new(Log { path, files, servers, fan_out: FanOut(paths) }));
    Ok((Draft { target, before, inputs, after, notes: Vec::new() }, log))
}

fn target(settings: Block) -> Result<Endpoint> {
    let connection = settings.need("connection", Block::block)?;
    let hosts = endpoints::hosts(connection, "address")?.unwrap_or_else(|| "127.0.0.1:9669".to_owned());
    let user = values::word(connection, "user")?.unwrap_or("root");
    let password = values::text(connection, "password")?.unwrap_or("nebula");
    Ok(endpoints::space("nebula", &hosts, values::needed(settings, "space")?, user, password))
}

/// Adds an entry of `files` to the inputs, and gives the files that it stands for.
fn read_file(file: Block, folder: &Path, keeps_failures: bool, inputs: &mut Vec<Input>) -> Result<Vec<Logged>> {
    file.word("type", &["csv"])?;
    // Rows always apply in order.
    values::flag(file, "inOrder")?;
    let mut csv = Csv { has_sign: values::is_on(file, "csv.withLabel")?, ..Csv::read(file)? };
    let limit = file.number::<i64>("limit")?.filter(|limit| *limit > 0);
    csv.limit = limit.map(|limit| limit.cast_unsigned() - u64::from(csv.has_header));
    let schema = Schema::read(file.need("schema", Block::block)?)?;
    let at_path = |error| file.at("path").mark(error);
    let (endpoint, found) = Data::find(values::needed(file, "path")?, folder).map_err(at_path)?;
    let failures = values::word(file, "failDataPath")?.map(|path| endpoints::resolve(folder, path));

    let header = |data: &Data| if csv.has_header { data.header(csv.delimiter).map_err(at_path) } else { Ok(None) };
    let headers: Vec<_> = found.iter().map(header).collect::<Result<_>>()?;
    // Files that agree stay a pattern, so that a converted job finds tomorrow's files too.
    let is_uniform = headers.iter().all(|header| *header == headers[0]);
    let mut logged = Vec::new();
    for (data, header) in found.into_iter().zip(headers) {
        let in_header = |error: Error| error.context(format_args!("the header of {}", data.name()));
        let mut schema = schema.clone();
        let cells = header.iter().flatten().skip(csv.has_sign.into());
        (0..).zip(cells).try_for_each(|(index, cell)| schema.add(cell, index)).map_err(in_header).map_err(at_path)?;
        // A file of no bytes lacks the header that would name its tags.
        let elements = if csv.has_header && header.is_none() { Vec::new() } else { schema.elements(csv.has_sign)? };
        let labels = elements.iter().map(|element| element.name.clone()).collect();
        if !elements.is_empty() && (!is_uniform || logged.is_empty()) {
            let endpoint = data.local().filter(|_| !is_uniform).map_or(endpoint.clone(), |path| endpoints::local(path));
            inputs.push(Input { endpoint, place: file.place("path"), csv, elements });
        }
        let failures = failures.clone().or_else(|| Some(data.local()?.parent()?.join("err")));
        let failures = failures.filter(|_| keeps_failures).map(|folder| folder.join(data.file_name()));
        logged.push(Logged { data, csv, labels, failures, at: file.at("path") });
    }
    Ok(logged)
}
