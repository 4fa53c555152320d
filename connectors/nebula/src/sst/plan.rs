//! Which loads can be done with files, and what the user should know of them.

use graphferry_connector::Load;
use graphferry_model::{Error, Mode, Result, Role};

use super::encoder::CLOCK_FUNCTIONS;
use super::settings::{Settings, Target};
use crate::schema::{Fallback, Label, Property};
use crate::sink::LoadOptions;

const OTHER_PATHS: &str = "leave out `write=sst`";

fn refusal(load: &Load, why: &str) -> Error {
    Error::usage(format!("`write=sst` cannot load `{}`: {why}", load.table.name))
}

/// Refuses what files cannot do to any label.
pub fn check_mode(load: &Load, settings: &Settings) -> Result<()> {
    let why = match load.mode {
        Mode::Delete => "files cannot delete",
        _ if load.deletes => "files cannot delete",
        Mode::Insert | Mode::Update => "files are ingested whether or not their elements exist",
        _ if !load.update.is_empty() => "files cannot combine values with the stored ones",
        Mode::Replace if !settings.ingest => {
            return Err(refusal(load, "with `ingest=false`, nothing would take the place of what `replace` removes")
                .help("use the mode `upsert`, or leave out `ingest=false`"));
        }
        Mode::Upsert | Mode::Replace => return Ok(()),
    };
    Err(refusal(load, why).help(format!("use plain `upsert` or `replace`, or {OTHER_PATHS}")))
}

/// Refuses a load that would lose values or garble an index. `occupied` is its label as it is now, unless
/// that is empty.
pub fn check_label(load: &Load, label: &Label, occupied: Option<&Label>) -> Result<()> {
    let is_given = |property: &Property| {
        load.table.column(&property.name).is_some() || label.rules.kept_in.as_ref() == Some(&property.name)
    };
    let left_out: Vec<_> = label.properties.iter().filter(|property| !is_given(property)).collect();
    for property in &left_out {
        if let Some(Fallback::Expression(text)) = &property.default
            && !CLOCK_FUNCTIONS.contains(&&*text.to_lowercase())
        {
            let why = format!("only the server can work out the default `{text}` of `{}`", property.name);
            return Err(refusal(load, &why).help(format!("map that property, or {OTHER_PATHS}")));
        }
    }
    let occupied = occupied.filter(|_| !starts_empty(load));
    // REBUILD only adds entries, so a look-up would still find an element by its old values.
    if let Some(index) = occupied.iter().flat_map(|label| &label.indexes).find(|index| !index.fields.is_empty()) {
        let why = format!("its index `{}` would keep the old values of the elements that are overwritten", index.name);
        return Err(refusal(load, &why).help(format!("drop the index first, use the mode `replace`, or {OTHER_PATHS}")));
    }
    let loss = match left_out.first() {
        _ if LoadOptions::of(load)?.whole_row => return Ok(()),
        _ if load.partial => {
            "of an element that several mappings give a part of, only the last part would stay".to_owned()
        }
        Some(property) if occupied.is_some() => format!("an element that exists would lose `{}`", property.name),
        _ => return Ok(()),
    };
    Err(refusal(load, &format!("files replace whole rows, so {loss}"))
        .help(format!("map every property, accept that with the mapping's option `whole_row: true`, or {OTHER_PATHS}")))
}

/// Whether its label holds nothing when the files are ingested.
pub fn starts_empty(load: &Load) -> bool {
    load.fresh || load.mode == Mode::Replace
}

pub fn download_statement(url: &str) -> String {
    format!("SUBMIT JOB DOWNLOAD HDFS \"{url}\"")
}

/// What will happen to the files of these labels.
pub fn notes(settings: &Settings, labels: &[&Label]) -> Vec<String> {
    const FOLDER: &str = "`nebula/SPACE_ID/download`";
    let (place, first_step) = match &settings.target {
        Target::DataDirs(_) => ("storaged's download folders".to_owned(), String::new()),
        Target::Folder { folder, hdfs: Some(url) } => {
            (folder.to_string(), format!("run `{}`, then ", download_statement(url)))
        }
        Target::Folder { folder, hdfs: None } => {
            (folder.to_string(), format!("copy its folders into {FOLDER} under the data path of every storaged, then "))
        }
    };
    if !settings.ingest {
        let is_indexed = |role| labels.iter().any(|label| label.role == role && !label.indexes.is_empty());
        let rebuilds = [(Role::Vertices, ", `REBUILD TAG INDEX`"), (Role::Edges, ", `REBUILD EDGE INDEX`")];
        let rebuilds: String =
            rebuilds.into_iter().filter(|(role, _)| is_indexed(*role)).map(|(_, text)| text).collect();
        return vec![
            format!(
                "NO ROWS ARE LOADED into the space: with `ingest=false`, they are only written to files in {place}"
            ),
            format!(
                "to load the files, {first_step}run `SUBMIT JOB INGEST`{rebuilds}, and remove {FOLDER} on every storaged"
            ),
        ];
    }
    let mut notes = vec![format!("rows are written to SST files in {place}, and ingested at the end")];
    if matches!(settings.target, Target::Folder { .. }) {
        notes.push(format!(
            "DOWNLOAD leaves files that no statement removes, and any later INGEST would load them over newer rows: \
             afterwards, remove {FOLDER} under the data path of every storaged"
        ));
    }
    notes
}
