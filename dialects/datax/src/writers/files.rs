//! streamwriter, txtfilewriter, hdfswriter and osswriter.

use graphferry_dialect::{Block, stores};
use graphferry_job::{Endpoint, Phase};
use graphferry_model::{Result, Type};

use super::{numbered, parquet, rows};
use crate::context::Context;
use crate::layout::Parameters;
use crate::record::{Field, Record};

const TABLE: &str = "records";

/// A folder, and how the names of a job's files in it start.
struct Files<'a> {
    folder: Endpoint,
    prefix: &'a str,
    /// What follows that in a name.
    rest: &'static str,
    format: &'static str,
    null: &'static str,
}

pub fn stream(context: &mut Context, block: Block, records: Vec<Record>) -> Result<Phase> {
    let target = match (block.filled("path")?, block.filled("fileName")?) {
        (Some(path), Some(name)) => {
            let file = local_folder(path)?.with("file_name", as_it_is(name));
            file.with("format", "csv").with("header", false).with("quoting", "none")
        }
        _ if block.flag("print")? == Some(false) => Endpoint::new("console://").with("print", false),
        _ => Endpoint::new("console://"),
    };
    let target = target.with("delimiter", block.filled("fieldDelimiter")?.unwrap_or("\t")).with("null", "null");
    let is_discarded = target.options.contains_key("print");
    rows(target, TABLE, records, |record| {
        for (name, field) in numbered(record).iter().zip(record.fields.clone()) {
            record.write(name, if is_discarded { field } else { context.clock.spelled(&field) });
        }
        Ok(())
    })
}

pub fn local(context: &mut Context, block: Block, records: Vec<Record>) -> Result<Phase> {
    let (folder, prefix) = (local_folder(block.need("path", Block::filled)?)?, block.need("fileName", Block::filled)?);
    let format = block.word("fileFormat", &["text", "csv"])?.unwrap_or("text");
    write(context, block, records, Files { folder, prefix, rest: "__{run}", format, null: "null" })
}

pub fn hdfs(context: &mut Context, block: Block, records: Vec<Record>) -> Result<Phase> {
    let folder = context.hdfs(block, &as_folder(block.need("path", Block::filled)?))?;
    let format = block.need("fileType", |block, key| block.word(key, &["text", "csv", "orc", "parquet"]))?;
    let prefix = block.need("fileName", Block::filled)?;
    write(context, block, records, Files { folder, prefix, rest: "__{run}", format, null: "\\N" })
}

pub fn oss(context: &mut Context, block: Block, records: Vec<Record>) -> Result<Phase> {
    block.forbid(&["encrypt"], "turn on the bucket's default encryption")?;
    let format = block.word("fileFormat", &["text", "csv", "orc", "parquet"])?.unwrap_or("text");
    let (path, prefix) = match block.filled("object")? {
        None if block.filled("path")?.is_some() => {
            (block.need("path", Block::filled)?, block.need("fileName", Block::filled)?)
        }
        _ => block.need("object", Block::filled).map(|object| object.rsplit_once('/').unwrap_or(("", object)))?,
    };
    let rest = if block.flag("writeSingleObject")? == Some(true) { "" } else { "__{run}" };
    let folder = context.oss(block, &as_folder(path))?;
    write(context, block, records, Files { folder, prefix, rest, format, null: "null" })
}

fn as_folder(path: &str) -> String {
    format!("{}/", path.trim_end_matches('/'))
}

fn local_folder(path: &str) -> Result<Endpoint> {
    stores::hadoop(&as_folder(path), &Default::default())
}

/// Text in a `file_name`.
fn as_it_is(text: &str) -> String {
    text.replace('{', "{{")
}

fn write(context: &Context, block: Block, records: Vec<Record>, files: Files) -> Result<Phase> {
    let Files { folder, prefix, rest, format, null } = files;
    block.forbid(&["markDoneFileName", "markDoingFileName"], "create that file once the job has exited with 0")?;
    let others = match block.need("writeMode", |block, key| block.word(key, &["truncate", "append", "nonConflict"]))? {
        "truncate" => "remove",
        "nonConflict" => "refuse",
        _ => "keep",
    };
    let mut target = folder.with("others", others);
    if others != "keep" {
        target = target.with("others_prefix", prefix);
    }
    let mut name = format!("{}{rest}{}", as_it_is(prefix), as_it_is(block.filled("suffix")?.unwrap_or_default()));
    let (is_text, header) = (matches!(format, "text" | "csv"), block.texts("header")?);
    if is_text {
        target = text(block, target, format, null)?.with("header", !header.is_empty());
        let compression = block.filled("compress")?.map(|_| block.word("compress", &["gzip", "bzip2", "none"]));
        if let Some(compression) = compression.transpose()?.flatten().filter(|kind| *kind != "none") {
            target = target.with("compression", compression);
            name.push_str(if rest.is_empty() {
                ""
            } else if compression == "gzip" {
                ".gz"
            } else {
                ".bz2"
            });
        }
    } else {
        target = target.with("format", format);
    }
    let declared = declared(block, is_text)?;
    let pattern = block.filled("dateFormat")?.or(block.filled("format")?);
    rows(target.with("file_name", name), TABLE, records, |record| {
        let (mut names, clock) = (numbered(record), &context.clock);
        if !declared.is_empty() {
            names = declared.iter().map(|(name, _)| name.clone()).collect();
            record.check_names(&names, block, "column")?;
        }
        if is_text && !header.is_empty() {
            names = header.iter().map(|name| (*name).to_owned()).collect();
            record.check_names(&names, block, "header")?;
        }
        for (index, (name, field)) in names.iter().zip(record.fields.clone()).enumerate() {
            let field = match declared.get(index) {
                // A record holds such a value as JSON.
                Some((_, ty)) if ty.arrow().is_nested() => {
                    let json = record.keep(&format!("#{name}:"), clock.convert(&field, Type::Text));
                    record.mapping.types.insert(format!("#{name}:"), ty.clone());
                    Field::new(json.sql, ty.clone())
                }
                Some((_, ty)) => clock.convert(&field, ty.clone()),
                None => field,
            };
            record.write(
                name,
                match pattern {
                    _ if !is_text => field,
                    Some(pattern) if field.is_moment() => clock.format(&field, pattern),
                    _ => clock.spelled(&field),
                },
            );
        }
        Ok(())
    })
}

fn text(block: Block, target: Endpoint, format: &str, null: &str) -> Result<Endpoint> {
    let is_forced = block.flag("csvWriterConfig.forceQualifier")? == Some(true);
    let has_quotes = format == "csv" && block.flag("csvWriterConfig.useTextQualifier")? != Some(false);
    for (key, usual) in
        [("quoteChar", "\""), ("csvWriterConfig.textQualifier", "\""), ("csvWriterConfig.escapeMode", "1")]
    {
        if has_quotes && block.filled(key)?.is_some_and(|given| given != usual) {
            return block.refuse(key, format!("this `{key}` is not supported"), "leave it out, for double quotes");
        }
    }
    let mut target = target
        .with("format", "csv")
        .with(
            "quoting",
            if !has_quotes {
                "none"
            } else if is_forced {
                "all"
            } else {
                "minimal"
            },
        )
        .with("delimiter", block.filled("fieldDelimiter")?.unwrap_or(","))
        .with("null", block.text("nullFormat")?.unwrap_or(null));
    for (key, option) in [("lineDelimiter", "line_end"), ("encoding", "encoding")] {
        if let Some(value) = block.filled(key)? {
            target = target.with(option, value);
        }
    }
    Ok(target)
}

/// The names and types of the files' columns. Text needs none.
fn declared(block: Block, is_text: bool) -> Result<Vec<(String, Type)>> {
    let mut columns = Vec::new();
    if let Some(schema) = block.filled("parquetSchema")? {
        let help = "close each group, and write decimals, dates and times as text or plain numbers";
        let refuse = || block.refuse("parquetSchema", "this schema is malformed, or has an unsupported type", help);
        return parquet::columns(schema).map_or_else(refuse, Ok);
    }
    if block.texts("column").is_ok() && is_text {
        return Ok(columns);
    }
    for column in block.blocks("column")? {
        let Some(ty) = stored_type(column.need("type", Block::filled)?) else {
            let help = "write tinyint, smallint, int, bigint, float, double, string, boolean, date or timestamp";
            return column.refuse("type", "this `type` is not supported", help);
        };
        columns.push((column.need("name", Block::filled)?.to_owned(), ty));
    }
    if columns.is_empty() && !is_text {
        return block.refuse("column", "the columns have no names", r#"list them as {"name": "id", "type": "bigint"}"#);
    }
    Ok(columns)
}

/// A type of Hive or Parquet.
pub fn stored_type(name: &str) -> Option<Type> {
    let name = name.to_lowercase().replace(' ', "");
    Some(match name.split('(').next()? {
        "tinyint" => Type::Int8,
        "smallint" => Type::Int16,
        "varchar" | "char" => Type::Text,
        "timestamp" => Type::DateTime,
        _ => name.parse().ok().filter(|ty: &Type| !ty.arrow().is_nested())?,
    })
}
