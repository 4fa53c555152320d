//! LocalFile, S3File, OssFile and HdfsFile, as sinks.

use std::path::Path;

use graphferry_connector::template::literal;
use graphferry_dialect::{Block, sql};
use graphferry_job::{Endpoint, Phase};
use graphferry_model::Result;

use super::{file_source, filled, pass_on, stores, text};
use crate::build::{Build, positive};
use crate::flow::{Flow, Reading};
use crate::options::Options;

pub const SCHEMA_MODES: [&str; 4] =
    ["CREATE_SCHEMA_WHEN_NOT_EXIST", "RECREATE_SCHEMA", "ERROR_WHEN_SCHEMA_NOT_EXIST", "IGNORE"];

const TABLE_FOLDER: &str = "table folder";

pub fn sink(build: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let mut flow = flows[index].clone();
    check_reading(&flow)?;
    let (path, format) = (filled(block, "path", &flow)?, file_source::format(block)?.unwrap_or("csv"));
    let mut fields = block.blame("sink_columns", flow.select(&flow.fill_list(block.list("sink_columns")?)?))?;
    if fields.is_empty() {
        fields.clone_from(&flow.fields);
    }
    let mut target = with_save_modes(stores::files(build, block, block, &path)?, block)?;
    spare_earlier_sinks(build, block, &mut target)?;
    if format == "binary" {
        return binary(target, block, &flow);
    }
    let codec = block.word("compress_codec", &["none", "lzo", "snappy", "lz4", "gzip", "brotli", "zstd", "zlib"])?;
    let mut extension = format!(
        ".{}",
        match format {
            "text" => "txt",
            "excel" => "xlsx",
            same => same,
        }
    );
    match (format, codec.unwrap_or("none")) {
        ("parquet" | "orc", "snappy") | ("text" | "csv" | "json" | "excel" | "xml", "none") => {}
        ("parquet" | "orc", _) => build.note(format!("{format} files are always compressed with Snappy")),
        (_, "lzo") => (target, extension) = (target.with("compression", "lzo"), format!(".lzo{extension}")),
        _ => return block.refuse("compress_codec", "text is compressed with lzo, or not at all", "write lzo or none"),
    }
    target = match format {
        "parquet" | "orc" => target.with("format", format),
        "json" => target.with("format", "jsonl"),
        "excel" | "xml" => {
            let delimiter = block.text("field_delimiter")?.unwrap_or(";");
            let cells = fields.iter().map(|field| text::write_cell(&mut flow, block, field, delimiter));
            fields = cells.collect::<Result<_>>()?;
            markup(target.with("format", format), block, format == "xml")?
        }
        _ => {
            fields = text::write(&mut flow, block, &fields)?;
            delimited(target, block, format == "csv")?
        }
    };
    if matches!(format, "text" | "csv" | "json") {
        target = pass_on(target, block, &[("encoding", "encoding"), ("line_end", "row_delimiter")])?;
    }
    if let Some(own) = block.text("filename_extension")? {
        extension = format!(".{}", own.trim_start_matches('.'));
    }
    let mut is_shared = flows
        .iter()
        .any(|other| other.schema.id != flow.schema.id && filled(block, "path", other).ok() == Some(path.clone()));
    let mut above = String::new();
    if let Some((parent, own)) = plain_folder(&path).filter(|_| !is_shared && can_share_scan(block, flows, &target)) {
        target.url = stores::files(build, block, block, parent)?.url;
        fields.push(flow.compute(TABLE_FOLDER, &sql::text(own))?);
        (is_shared, above) = (true, format!("{{{TABLE_FOLDER}}}/"));
        target = target.with("folders", &above);
    }
    target = with_names(target, block, &flow, &extension, is_shared)?;

    let by = flow.fill_list(block.list("partition_by")?)?;
    if !by.is_empty() {
        let keeps = block.flag("is_partition_field_write_in_file")?.unwrap_or(false);
        let mut folders = match block.text("partition_dir_expression")? {
            Some(form) => literal(form),
            None => (0..by.len()).map(|at| format!("${{{{k{at}}}}}=${{{{v{at}}}}}/")).collect(),
        };
        fields.retain(|field| keeps || !by.contains(&field.name));
        for (at, key) in block.blame("partition_by", flow.select(&by))?.iter().enumerate() {
            let (value, column) = (format!("${{{{v{at}}}}}"), format!("partition {at}"));
            if folders.contains(&value) {
                fields.push(flow.printed(key)?.named(&column));
            }
            folders = folders
                .replace(&format!("${{{{k{at}}}}}"), &literal(&key.name))
                .replace(&value, &format!("{{{column}}}"));
        }
        if folders.contains("${{") {
            let help = "use ${k0} and ${v0} for the first field of `partition_by`, and so on";
            return block.refuse("partition_dir_expression", "this names a partition that there is not", help);
        }
        target = target.with("folders", above + folders.trim_start_matches('/'));
    }
    Ok(vec![super::rows(target, flow.write(&flow.schema.id, &fields))])
}

/// Refuses a flow that files cannot take.
pub fn check_reading(flow: &Flow) -> Result<()> {
    if flow.reading != Reading::Committed {
        return Ok(());
    }
    let help = "give the source a start of its own, such as a timestamp, or remove `checkpoint.interval`";
    flow.at.refuse("a run that writes files does not move the group, so the next would repeat its rows", help)
}

/// The files whose parts a source of the format `binary` has read.
fn binary(target: Endpoint, block: Block, flow: &Flow) -> Result<Vec<Phase>> {
    let given = flow.fields.iter().map(|field| (field.name.as_str(), &field.ty));
    if !given.eq(file_source::BINARY.iter().map(|(name, _, ty)| (*name, ty))) {
        let help = "read the files as `binary` too, and keep the fields `data`, `relativePath` and `partIndex`";
        return block.refuse("file_format_type", "these rows are not the parts of files", help);
    }
    let fields: Vec<_> = flow.fields.iter().zip(file_source::BINARY).map(|(it, (_, ours, _))| it.named(ours)).collect();
    Ok(vec![super::rows(target.with("format", "binary"), flow.write(&flow.schema.id, &fields))])
}

/// A folder's parent and its name, if a partition could have that name without escapes.
fn plain_folder(path: &str) -> Option<(&str, &str)> {
    let (parent, name) = path.trim_end_matches('/').rsplit_once('/')?;
    let is_plain =
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    (is_plain && !parent.is_empty() && !parent.ends_with(['/', ':'])).then_some((parent, name))
}

/// Each target has its own reading, which can be a scan of all tables. So where nothing but the files' names
/// would change, the tables' folders are written as partitions of one target.
fn can_share_scan(block: Block, flows: &[Flow], target: &Endpoint) -> bool {
    flows.len() > 1
        && flows.iter().all(|flow| flow.scans_all_tables)
        && ["others", "create"].iter().all(|option| !target.options.contains_key(*option))
        && block.node("file_name_expression").is_none()
        && !matches!(block.flag("create_empty_file_when_no_data"), Ok(Some(true)))
}

fn with_save_modes(target: Endpoint, block: Block) -> Result<Endpoint> {
    let schema = block.word("schema_save_mode", &SCHEMA_MODES)?;
    let data = block.word("data_save_mode", &["APPEND_DATA", "DROP_DATA", "ERROR_WHEN_DATA_EXISTS"])?;
    let target = if schema == Some("ERROR_WHEN_SCHEMA_NOT_EXIST") { target.with("create", false) } else { target };
    Ok(match (schema, data) {
        (Some("RECREATE_SCHEMA"), _) | (_, Some("DROP_DATA")) => target.with("others", "remove"),
        (_, Some("ERROR_WHEN_DATA_EXISTS")) => target.with("others", "refuse"),
        _ => target,
    })
}

/// SeaTunnel looks at all folders before any sink writes, and here the sinks run in turn.
fn spare_earlier_sinks(build: &mut Build, block: Block, target: &mut Endpoint) -> Result<()> {
    let (line, whole) = (block.at("path").0, target.clone());
    let others = whole.options.get("others");
    let is_inside = |earlier: &Endpoint| Path::new(&earlier.url).starts_with(&whole.url);
    for (_, earlier) in build.folders.iter().filter(|(at, it)| others.is_some() && *at != line && is_inside(it)) {
        if Path::new(&earlier.url) != Path::new(&whole.url) || earlier.options.get("others") != others {
            return block.refuse(
                "path",
                "this save mode would meet the files of an earlier sink",
                "put this sink first",
            );
        }
        target.options.remove("others");
    }
    build.folders.push((line, whole));
    Ok(())
}

fn delimited(target: Endpoint, block: Block, is_csv: bool) -> Result<Endpoint> {
    let quoting = block.word("csv_string_quote_mode", &["minimal", "all", "none"])?.unwrap_or("minimal");
    let delimiter = block.text("field_delimiter")?.unwrap_or(if is_csv { "," } else { "\u{1}" });
    Ok(pass_on(target, block, &[("null", "null_format")])?
        .with("format", "csv")
        .with("delimiter", delimiter)
        .with("quoting", if is_csv { quoting } else { "none" })
        .with("header", block.flag("enable_header_write")?.unwrap_or(false)))
}

fn markup(target: Endpoint, block: Block, is_xml: bool) -> Result<Endpoint> {
    if !is_xml {
        return pass_on(target, block, &[("sheet", "sheet_name")]);
    }
    Ok(target
        .with("root_tag", block.text("xml_root_tag")?.unwrap_or("RECORDS"))
        .with("row_tag", block.text("xml_row_tag")?.unwrap_or("RECORD"))
        .with("attributes", block.need("xml_use_attr_format", Block::flag)?))
}

/// `is_shared` says that other tables go to the same folder.
fn with_names(target: Endpoint, block: Block, flow: &Flow, extension: &str, is_shared: bool) -> Result<Endpoint> {
    let transaction = "T_{run}";
    let now = format!("{{now:{}}}", block.text("filename_time_format")?.unwrap_or("yyyy.MM.dd"));
    let written = flow.fill(block.text("file_name_expression")?.unwrap_or("${transactionId}"))?;
    let mut name = literal(&written)
        .replace("${{transactionId}}", transaction)
        .replace("${{uuid}}", "{run}")
        .replace("${{now}}", &now);
    if block.flag("is_enable_transaction")?.unwrap_or(true) && !written.contains("${transactionId}") {
        name = format!("{transaction}_{name}");
    }
    if is_shared {
        name.push_str("_{table}");
    }
    let mut target = target.with("empty_files", block.flag("create_empty_file_when_no_data")?.unwrap_or(false));
    if block.flag("single_file_mode")? != Some(true) {
        name.push_str("_{part}");
        target = target.with("rows_per_file", positive(block, "batch_size")?.unwrap_or(1_000_000));
    }
    Ok(target.with("file_name", name + &literal(extension)))
}
