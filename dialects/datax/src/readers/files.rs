//! txtfilereader, hdfsreader and ossreader.

use graphferry_dialect::{Block, stores};
use graphferry_job::Endpoint;
use graphferry_model::{Column, Result, Type};

use super::{from, some_texts};
use crate::context::Context;
use crate::layout::Parameters;
use crate::record::{Field, Record};

const FORMATS: [&str; 4] = ["text", "csv", "orc", "parquet"];
const MAX_COLUMNS: usize = 100_000;

pub fn local(context: &mut Context, block: Block) -> Result<Vec<Record>> {
    read(context, block, "path", "fileFormat", |_, path| stores::hadoop(path, &Default::default()))
}

pub fn hdfs(context: &mut Context, block: Block) -> Result<Vec<Record>> {
    block.need("fileType", Block::filled)?;
    read(context, block, "path", "fileType", |context, path| context.hdfs(block, path))
}

pub fn oss(context: &mut Context, block: Block) -> Result<Vec<Record>> {
    let key = if block.items("object").is_empty() && block.node("path").is_some() { "path" } else { "object" };
    read(context, block, key, "fileFormat", |context, path| context.oss(block, path))
}

fn read(
    context: &mut Context,
    block: Block,
    path_key: &str,
    format_key: &str,
    locate: impl Fn(&Context, &str) -> Result<Endpoint>,
) -> Result<Vec<Record>> {
    block.forbid(&["pathFilter", "hivePartitionColumn", "tarFileFilterPattern"], "choose the files by their `path`")?;
    let format = block.word(format_key, &FORMATS)?;
    let is_all = block.items("column").is_empty() || block.texts("column").is_ok_and(|listed| listed == ["*"]);
    let columns = if is_all { Vec::new() } else { block.blocks("column")? };
    let may_lack = block.flag("successOnNoFile")?.or(block.flag("successOnNoObject")?).unwrap_or(false);
    let mut records = Vec::new();
    for path in some_texts(block, path_key)? {
        let source = locate(context, path)?.with("label", "records");
        let (source, known) = match format {
            Some(format @ ("orc" | "parquet")) => (source.with("format", format), None),
            _ => text(context, block, source, format, &columns)?,
        };
        let mut record = Record::new(from(source));
        let stored = match known.clone().filter(|_| !may_lack).ok_or_else(|| context.table(&record.mapping, true)) {
            Ok(known) => known,
            Err(Ok(table)) => known.unwrap_or(table.columns),
            Err(Err(error)) if may_lack && is_absent(&error.message) => {
                context.notes.push(format!("there is nothing to read at {path}"));
                continue;
            }
            Err(Err(error)) => return block.blame(path_key, Err(error)),
        };
        if is_all {
            record.fields = stored.iter().map(Field::of).collect();
        }
        for column in &columns {
            let field = match (column.count::<usize>("index")?, column.text("value")?) {
                (Some(index), None) => Field::of(stored.get(index).ok_or(()).or_else(|()| {
                    let help = format!("they have {}, which are counted from 0", stored.len());
                    column.refuse("index", format!("the files have no column {index}"), help)
                })?),
                (None, Some(value)) => Field::constant(value),
                _ => return column.refuse("index", "a column has either `index` or `value`", "give it one of them"),
            };
            context.places.push((format!("#{}", record.fields.len()), column.place("type")));
            record.push(context.clock.declared(&field, *column, "format")?);
        }
        records.push(record);
    }
    Ok(records)
}

fn is_absent(message: &str) -> bool {
    ["no such file", "no file", "no data file", "does not exist"]
        .iter()
        .any(|words| message.to_lowercase().contains(words))
}

/// The source of delimited text, and its columns unless only the files can tell.
fn text(
    context: &Context,
    block: Block,
    source: Endpoint,
    format: Option<&str>,
    columns: &[Block],
) -> Result<(Endpoint, Option<Vec<Column>>)> {
    let mut source = source.with("format", "csv").with("exact", true).with("header", false).with("empty", "text");
    source = source.with("delimiter", block.filled("fieldDelimiter")?.unwrap_or(","));
    for (key, option) in [("encoding", "encoding"), ("nullFormat", "null")] {
        if let Some(value) = block.filled(key)? {
            source = source.with(option, value);
        }
    }
    if block.text("nullFormat")? == Some("") {
        source = source.with("empty", "null");
    }
    if let Some(compression) =
        block.filled("compress")?.map(|_| block.word("compress", &["gzip", "bzip2", "zip", "none"]))
    {
        source = source.with("compression", compression?.unwrap_or("none"));
    }
    if block.filled("skipHeader")?.is_some() && block.flag("skipHeader")? == Some(true) {
        source = source.with("skip", 1);
    }
    // DataX reads all text as CSV, and DataWorks only what is said to be.
    let is_csv = !(context.is_dataworks && format == Some("text"));
    let flag = |key: &str, default| block.flag(&format!("csvReaderConfig.{key}")).map(|flag| flag.unwrap_or(default));
    let setting = |key: &str| block.filled(&format!("csvReaderConfig.{key}"));
    let quote = if flag("useTextQualifier", is_csv)? { setting("textQualifier")?.unwrap_or("\"") } else { "none" };
    source = source.with("quote", quote).with("trim", flag("trimWhitespace", is_csv)?);
    if setting("escapeMode")? == Some("2") {
        source = source.with("escape", "\\");
    }
    if flag("useComments", false)? {
        source = source.with("comment", setting("comment")?.unwrap_or("#"));
    }
    if !flag("skipEmptyRecords", true)? {
        source = source.with("empty_rows", true);
    }
    block.forbid(&["csvReaderConfig.recordDelimiter"], "lines end in LF, CRLF or CR")?;
    if block.filled("lineDelimiter")?.is_some_and(|end| !["\n", "\r\n", "\r"].contains(&end)) {
        return block.refuse("lineDelimiter", "this `lineDelimiter` is not supported", "lines end in LF, CRLF or CR");
    }
    if columns.is_empty() {
        return Ok((source, None));
    }
    let mut used = Vec::new();
    for column in columns {
        used.extend(column.count::<usize>("index")?.filter(|index| *index < MAX_COLUMNS));
    }
    used.extend(used.is_empty().then_some(0));
    let name = |index| if used.contains(&index) { format!("column_{index}") } else { String::new() };
    let names: Vec<_> = (0..=used.iter().copied().max().unwrap_or(0)).map(name).collect();
    let known = names.iter().map(|name| Column::new(name, Type::Text)).collect();
    Ok((source.with("columns", names.join(",") + ",..."), Some(known)))
}
