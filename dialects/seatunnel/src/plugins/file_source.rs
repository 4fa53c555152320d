//! LocalFile, S3File, OssFile and HdfsFile, as sources.

use graphferry_dialect::{Block, sql};
use graphferry_job::Endpoint;
use graphferry_model::{Column, Result, Table, Type};

use super::{fake, pass_on, stores, text};
use crate::build::{Build, positive};
use crate::flow::{Field, Flow};
use crate::options::Options;
use crate::schema::{Schema, SchemaColumn};
use crate::types::spell;

const LINE: &str = "whole line";

/// The fields of the format `binary`, each with the name that we have for it.
pub const BINARY: [(&str, &str, Type); 3] =
    [("data", "data", Type::Bytes), ("relativePath", "path", Type::Text), ("partIndex", "part", Type::Int64)];

pub fn source(build: &mut Build, plugin: Block) -> Result<Vec<Flow>> {
    plugin.tables(&["tables_configs"])?.into_iter().map(|block| table(build, block, plugin)).collect()
}

pub fn format(block: Block) -> Result<Option<&'static str>> {
    block.word("file_format_type", &["text", "csv", "json", "parquet", "orc", "excel", "xml", "binary"])
}

fn table(build: &mut Build, block: Block, plugin: Block) -> Result<Flow> {
    let (path, format) = (block.need("path", Block::text)?, block.need("file_format_type", |block, _| format(block))?);
    let files = listing(stores::files(build, block, plugin, path)?, block)?;
    let mut schema = Schema::read(block, plugin)?;
    if format == "binary" {
        return binary(build, block, files, schema);
    }
    let files = packing(files, block, format)?.with("exact", true);
    let is_columnar = matches!(format, "parquet" | "orc");
    let is_by_line = schema.columns.is_empty() && !is_columnar;
    if is_by_line {
        schema.columns.push(text::content(block));
    }
    let files = match format {
        "parquet" | "orc" => files.with("format", format),
        "excel" => pass_on(files.with("format", format), block, &[("sheet", "sheet_name")])?,
        "xml" => files.with("format", format).with("row_tag", block.need("xml_row_tag", Block::text)?),
        _ => pass_on(files, block, &[("encoding", "encoding")])?,
    };
    // The first line of each file is enough to find the partitions.
    let glance = match format {
        "parquet" | "orc" => files.clone(),
        _ => {
            let mut any = files.clone();
            any.options.retain(|name, _| !["sheet", "row_tag"].contains(&name.as_str()));
            lines(any).with("columns", LINE).with("limit", 1)
        }
    };
    let found = match build.describe_one(&glance, None, (block, "path")) {
        Err(error) if error.message.ends_with("holds no data files") => return Ok(no_files(schema)),
        found => found?,
    };

    if !matches!(format, "text" | "csv" | "parquet" | "orc") {
        Schema::need(block, plugin)?;
    }
    let wanted = block.list("read_columns")?;
    let is_wanted = |name: &String| wanted.is_empty() || wanted.contains(name);
    let partitions: Vec<&Column> =
        found.columns.iter().filter(|column| if is_columnar { column.inferred } else { column.name != LINE }).collect();
    let mut flow = Flow::new(files.clone(), schema, found.columns.clone());
    match format {
        "parquet" | "orc" => columnar(&mut flow, &found)?,
        "json" => {
            let keys = text::keys(&flow.schema.columns);
            flow.mapping.source = Some(text::with_dates(files.with("format", "jsonl").with("columns", keys), block)?);
            flow.schema.columns.retain(|column| is_wanted(&column.name));
            flow.read_declared()?;
        }
        "excel" | "xml" => cells(block, &mut flow, format == "xml", &is_wanted)?,
        _ if is_by_line => {
            flow.mapping.source = Some(with_lines(lines(files).with("columns", "content"), block)?);
            flow.fields = vec![flow.read("content", "content", Type::Text)];
        }
        _ => delimited(build, block, &mut flow, format == "csv", &is_wanted)?,
    }
    if !wanted.is_empty() {
        let own: Vec<_> = wanted.iter().filter(|name| partitions.iter().all(|it| it.name != **name)).cloned().collect();
        flow.fields = block.blame("read_columns", flow.select(&own))?;
    }
    if block.flag("parse_partition_from_path")?.unwrap_or(true) {
        add_partitions(&mut flow, path, &partitions)?;
    }
    Ok(flow)
}

/// Files of any kind, in parts.
fn binary(build: &mut Build, block: Block, files: Endpoint, schema: Schema) -> Result<Flow> {
    let size = positive(block, "binary_chunk_size")?.unwrap_or(1024).to_string();
    let size = if block.flag("binary_complete_file_mode")? == Some(true) { "all" } else { &size };
    let mut source = files.with("format", "binary").with("part_bytes", size);
    let columns = BINARY.map(|(_, ours, ty)| Column::new(ours, ty));
    match build.describe_one(&source, None, (block, "path")) {
        Err(error) if error.message.ends_with("holds no data files") => source = fake::empty(&columns),
        found => drop(found?),
    }
    let mut flow = Flow::new(source, Schema { columns: Vec::new(), ..schema }, columns.to_vec());
    flow.fields = BINARY.iter().zip(&columns).map(|((name, ..), column)| Field::of(name, column)).collect();
    Ok(flow)
}

/// The endpoint with the compression and the archives of its files.
fn packing(mut files: Endpoint, block: Block, format: &str) -> Result<Endpoint> {
    if !matches!(format, "parquet" | "orc") && block.word("compress_codec", &["none", "lzo"])? == Some("lzo") {
        files = files.with("compression", "lzo");
    }
    if let Some("tar" | "tar_gz") = block.word("archive_compress_codec", &["none", "zip", "gz", "tar", "tar_gz"])? {
        files = files.with("tar", true);
    }
    Ok(files)
}

/// The endpoint with the choice of its files.
fn listing(mut files: Endpoint, block: Block) -> Result<Endpoint> {
    let extension = block.text("filename_extension")?.map(|end| format!(".*{}", regex::escape(end)));
    match (block.text("file_filter_pattern")?, extension) {
        (Some(_), Some(_)) => {
            let help = "put the extension in the pattern";
            return block.refuse("filename_extension", "this does not go with `file_filter_pattern`", help);
        }
        (pattern, extension) => {
            files =
                pattern.or(extension.as_deref()).into_iter().fold(files, |it, regex| it.with("name_pattern", regex));
        }
    }
    if block.flag("recursive_file_scan")? == Some(false) {
        files = files.with("folder_exclude", ".*");
    }
    Ok(files.with("label", "files"))
}

/// Reads each line as one value.
fn lines(files: Endpoint) -> Endpoint {
    files.with("format", "csv").with("quote", "none").with("delimiter", text::NO_DELIMITER)
}

fn with_lines(files: Endpoint, block: Block) -> Result<Endpoint> {
    if block.text("row_delimiter")?.is_some_and(|end| !["\n", "\r\n", "\r"].contains(&end)) {
        return block.refuse(
            "row_delimiter",
            "rows are read only as lines",
            "replace the delimiter by line breaks first",
        );
    }
    pass_on(files, block, &[("skip", "skip_header_row_number"), ("null", "null_format")])
}

fn delimited(
    build: &mut Build,
    block: Block,
    flow: &mut Flow,
    is_csv: bool,
    is_wanted: &dyn Fn(&String) -> bool,
) -> Result<()> {
    let files = with_lines(flow.mapping.source.take().unwrap_or_default(), block)?
        .with("format", "csv")
        .with("delimiter", text::delimiter(block, if is_csv { "," } else { "\u{1}" })?)
        .with("short_rows", true)
        .with("long_rows", true);
    let quotes = [("quote", "quote_char"), ("escape", "escape_char")];
    let mut files = if is_csv { pass_on(files, block, &quotes)? } else { files.with("quote", "none") };
    let declared = flow.schema.columns.clone();
    let mut present: Vec<&SchemaColumn> = declared.iter().filter(|column| is_wanted(&column.name)).collect();
    if is_csv && block.flag("csv_use_header_line")? == Some(true) {
        let header = build.describe_one(&files.clone().with("limit", 1), None, (block, "path"))?;
        present.retain(|column| header.column(&column.name).is_some());
        if present.is_empty() {
            let help = "spell the fields as the header does, and leave the header out of `skip_header_row_number`";
            return block.refuse("csv_use_header_line", "the header has none of the schema's fields", help);
        }
        files = files.with("types", text::listed(present.iter().map(|it| text::heading(&it.name, &it.ty))));
    } else {
        let heading =
            |it: &SchemaColumn| if is_wanted(&it.name) { text::heading(&it.name, &it.ty) } else { String::new() };
        files = files.with("columns", text::listed(declared.iter().map(heading)));
    }
    flow.mapping.source = Some(text::with_dates(files, block)?);
    for SchemaColumn { name, ty, .. } in declared.iter().filter(|column| is_wanted(&column.name)) {
        let field = match present.iter().any(|column| column.name == *name) {
            true => text::read(flow, name, ty)?,
            false => flow.add(name, "CAST(NULL AS string)", Some(&ty.native()))?,
        };
        flow.fields.push(field);
    }
    Ok(())
}

/// The cells of a sheet, by position, or the values of XML, by name.
fn cells(block: Block, flow: &mut Flow, is_xml: bool, is_wanted: &dyn Fn(&String) -> bool) -> Result<()> {
    let (mut files, declared) = (flow.mapping.source.take().unwrap_or_default(), flow.schema.columns.clone());
    if is_xml {
        // Attributes and children are both read.
        block.flag("xml_use_attr_format")?;
    } else {
        files = pass_on(files, block, &[("skip", "skip_header_row_number")])?
            .with("short_rows", true)
            .with("long_rows", true);
    }
    flow.mapping.source = Some(files.with("columns", text::keys(&declared)));
    let delimiter = text::delimiter(block, "\u{1}")?;
    for SchemaColumn { name, ty, .. } in declared.iter().filter(|column| is_wanted(&column.name)) {
        flow.mapping.types.insert(name.clone(), Type::Text);
        let cell = flow.read(name, name, Type::Text);
        let field = text::read_cell(flow, block, &cell, ty, &delimiter)?;
        flow.fields.push(field);
    }
    Ok(())
}

/// The stored columns, or the declared ones made from them.
fn columnar(flow: &mut Flow, found: &Table) -> Result<()> {
    flow.fields = found.columns.iter().filter(|it| !it.inferred).map(|it| Field::of(&it.name, it)).collect();
    let mut fields = Vec::new();
    for SchemaColumn { name, ty, at, .. } in flow.schema.columns.clone() {
        let field = flow.field(&name).and_then(|stored| match (&stored.ty, ty.native()) {
            (stored_type, ty) if spell(stored_type) == spell(&ty) => Ok(stored),
            (_, Type::Text) => flow.printed(&stored),
            (stored_type, ty @ (Type::Time | Type::Date)) if spell(stored_type).starts_with("timestamp") => {
                flow.compute(&name, &format!("CAST({} AS {ty})", stored.sql()))
            }
            // Text leads from any nested type to any other that its values fit.
            (Type::Arrow(_), ty) => flow.convert(&stored, &Type::Text).and_then(|text| flow.convert(&text, &ty)),
            (_, ty) => flow.convert(&stored, &ty),
        });
        fields.push(field.map_err(|error| at.mark(error))?);
    }
    if !fields.is_empty() {
        flow.fields = fields;
    }
    Ok(())
}

/// Adds a text field for each `k=v` folder, in the job's path or below it.
fn add_partitions(flow: &mut Flow, path: &str, below: &[&Column]) -> Result<()> {
    for (name, value) in path.split('/').filter_map(|folder| folder.split_once('=')) {
        if flow.field(name).is_err() {
            let field = flow.compute(name, &sql::text(value))?;
            flow.fields.push(field);
        }
    }
    for Column { name, .. } in below {
        if flow.field(name).is_err() {
            flow.mapping.types.insert(name.clone(), Type::Text);
            let field = flow.read(name, name, Type::Text);
            flow.fields.push(field);
        }
    }
    Ok(())
}

fn no_files(schema: Schema) -> Flow {
    let mut columns: Vec<_> = schema.columns.iter().map(|it| Column::new(&it.name, it.ty.native())).collect();
    columns.extend(columns.is_empty().then(|| Column::new("content", Type::Text)));
    let mut flow = Flow::new(fake::empty(&columns), schema, columns.clone());
    flow.fields = columns.iter().map(|column| Field::of(&column.name, column)).collect();
    flow
}
