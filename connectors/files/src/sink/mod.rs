//! Writing a file, a folder of files, or standard output.

mod aligned;
mod encode;
mod naming;
mod output;
mod partition;
mod publish;
mod shape;
mod staged;
pub mod staging;
mod stream;
mod style;
#[cfg(test)]
mod tests;
mod turns;

use std::path::Path;

use graphferry_connector::{Address, Context, Delivery, Options, Sink, Traits};
use graphferry_model::{Error, Result};
use graphferry_stores::Entry;

use self::encode::Markup;
use self::naming::Naming;
use self::output::Target;
use self::partition::Folders;
use self::staged::StagedSink;
use self::staging::Site;
use self::stream::StreamSink;
use self::style::{Asked, Style};
use crate::format::{Compression, Format, split_name, unsupported};

/// Opens a file, a folder or `-` for writing, on any store. Nothing is created before [`Sink::prepare`].
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    Site::check_writable(&address)?;
    let site = Site::new(&mut address, context)?;
    let (name, mut options) = (site.name.clone(), address.options);
    let found = if name == "-" { Entry::Stream } else { site.store.entry(&site.path)? };
    let (_, format, compression) =
        split_name(Path::new(&address.path).file_name().and_then(|name| name.to_str()).unwrap_or(""));
    // A device or a named pipe must be written into, never replaced.
    let (is_stream, is_new) = (matches!(found, Entry::Stream), matches!(found, Entry::Missing));
    let asked = options.take("format")?;
    if asked == Some(Asked::Binary) {
        return binary(site, options, &found, context);
    }
    let naming = Naming::take(&mut options, context)?;
    let is_unlike_a_file = naming.is_some() || format.is_none() && compression.is_none();
    let is_folder = name.ends_with('/') || matches!(found, Entry::Folder) || (is_new && is_unlike_a_file);
    let is_named_freely = asked.or(format.map(Asked::File)).is_some() || is_stream || (is_folder && !is_new);
    if let Some(error) = unsupported(&name).filter(|_| !is_named_freely) {
        return Err(error);
    }
    let (format, compression) = if is_folder { (None, None) } else { (format, compression) };

    let asked = asked.unwrap_or(Asked::File(format.unwrap_or(Format::Csv)));
    let format = match asked {
        Asked::File(format) => format,
        Asked::Excel if is_stream => return Err(Error::usage("a workbook cannot be written to a stream")),
        Asked::Excel | Asked::Xml | Asked::Binary => Format::Json,
        Asked::Table if is_stream => Format::Csv,
        Asked::Table => return Err(Error::usage("format `table` is only for standard output").help("write to `-`")),
    };
    let style = Style::new(format, compression, &mut options)?;
    let style = match asked {
        Asked::Excel => style.with_markup(Markup::sheet(&mut options)?)?,
        Asked::Xml => style.with_markup(Markup::xml(&mut options)?)?,
        _ => style,
    };
    let folders = Folders::take(&mut options, naming.is_some())?;
    if !is_folder && (naming.is_some() || !folders.is_empty()) {
        let what = if naming.is_some() { "`file_name` is for" } else { "`partition_by` writes" };
        return Err(Error::usage(format!("{what} folders")).help("give a folder as the target, such as `out/`"));
    }
    options.finish()?;

    if !is_stream {
        return Ok(Box::new(StagedSink::new(Target { site, is_folder, style, folders, naming }, context)));
    }
    if style.compression == Some(Compression::Zip) || (asked == Asked::Table && style.compression.is_some()) {
        return Err(
            Error::usage("a stream cannot be compressed this way").help("use gzip, zstd or bzip2 on CSV or JSON")
        );
    }
    Ok(Box::new(StreamSink::new((name != "-").then_some(site.path), style, asked == Asked::Table, context)))
}

/// A folder in which each row says which file it is a part of.
fn binary(site: Site, mut options: Options, found: &Entry, context: &Context) -> Result<Box<dyn Sink>> {
    if !matches!(found, Entry::Folder | Entry::Missing) {
        return Err(Error::usage("format `binary` writes into a folder").help("give one as the target, such as `out/`"));
    }
    let naming = Some(Naming::by_rows(&mut options, context)?);
    options.finish()?;
    let target = Target { site, is_folder: true, style: Style::binary()?, folders: Folders::paths(), naming };
    Ok(Box::new(StagedSink::new(target, context)))
}

/// The traits of files. A batch becomes one row group or stripe.
pub fn traits(delivery: Delivery, context: &Context) -> Traits {
    Traits {
        delivery,
        multi_label: true,
        dangling_is_legal: true,
        max_rows: 128 * 1024,
        max_bytes: 16 << 20,
        max_lanes: context.threads.max(1),
        ..Traits::ROWS
    }
}

fn several_tables(count: usize, target: &str) -> Error {
    Error::usage(format!("{count} tables cannot go to {target}, which holds one"))
        .help("give a folder as the target, such as `out/`, to get a file for each")
}
