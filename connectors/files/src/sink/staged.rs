//! The sink of a file or a folder.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use graphferry_connector::{Batch, Context, Delivery, Load, Sink, SinkPlan, Start, Traits, WriteError, Written};
use graphferry_model::{Error, Mode, Result};

use super::encode::{Markup, SHEET_ROWS};
use super::output::{Output, Target};
use super::staging::{Finished, Spool, Staging, disk};
use super::{encode, publish, traits};
use crate::format::{Compression, split_name};

/// The folder in the staging where finished files get their names.
const TREE: &str = "tree";
/// The note that the tree is whole, which lists the files to remove. From then on, only moves are left.
const SEALED: &str = "sealed";

pub struct StagedSink {
    target: Target,
    context: Context,
    staging: Staging,
    /// By load. Empty if the run resumes after the files were sealed.
    outputs: Vec<(Output, Spool)>,
}

impl StagedSink {
    pub fn new(target: Target, context: &Context) -> Self {
        let staging = Staging::new(&target.site, target.root(), context);
        Self { target, context: context.clone(), staging, outputs: Vec::new() }
    }

    fn rows_per_file(&self) -> Option<u64> {
        self.target.naming.as_ref()?.rows_per_file
    }

    /// Whether the files are whole, and so hold every batch already.
    fn is_sealed(&self) -> Result<bool> {
        Ok(self.staging.is_committed() || self.staging.kept(SEALED)?.is_some())
    }

    /// Builds the tree, and returns the files of earlier runs that must go.
    fn seal(&self) -> Result<Vec<PathBuf>> {
        let tree = self.staging.path(TREE);
        disk::remove(&tree)?;
        disk::create_folders(&tree)?;
        let mut stale = Vec::new();
        for (output, spool) in &self.outputs {
            let existing = self.target.existing(output)?;
            let mut parts: HashMap<String, u64> = HashMap::new();
            let wants_empty = self.target.naming.as_ref().is_none_or(|naming| naming.empty_files);
            for file in spool.finish(&output.partitioning.of_nulls())?.iter().filter(|it| it.rows > 0 || wants_empty) {
                self.context.check_stop()?;
                let part = parts.entry(file.partition.clone()).and_modify(|part| *part += 1).or_default();
                self.place(file, &tree.join(self.target.path(output, &file.partition, &part.to_string())))?;
            }
            if output.mode == Mode::Replace {
                stale.extend(existing.into_iter().filter(|file| !tree.join(file).exists()));
            }
        }
        if let Some(naming) = &self.target.naming {
            stale = naming.stale(&self.target.site, &tree)?;
        }
        disk::sync_folders(&tree)?;
        self.staging.keep(SEALED, &serde_json::to_vec(&stale).map_err(io::Error::from)?)?;
        Ok(stale)
    }

    fn place(&self, file: &Finished, path: &Path) -> Result<()> {
        let style = &self.target.style;
        if let Some(Markup::Sheet(name)) = &style.markup {
            if file.rows > SHEET_ROWS {
                let help = "cut it into several with `file_name` and `rows_per_file`";
                return Err(Error::failed(format!("a sheet holds {SHEET_ROWS} rows, and not {}", file.rows)).help(help));
            }
            path.parent().map_or(Ok(()), disk::create_folders)?;
            return encode::workbook(&file.path, name, path);
        }
        if style.compression != Some(Compression::Zip) {
            return disk::link(&file.path, path);
        }
        path.parent().map_or(Ok(()), disk::create_folders)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        encode::zip(&file.path, &format!("{}{}", split_name(&name).0, style.format_extension()), path)
    }
}

impl Sink for StagedSink {
    fn traits(&self) -> Traits {
        let traits = traits(Delivery::Staged, &self.context);
        let most = self.rows_per_file().and_then(|rows| usize::try_from(rows).ok());
        Traits { max_rows: traits.max_rows.min(most.unwrap_or(usize::MAX)), ..traits }
    }

    fn paths(&self, loads: &[Load]) -> Result<Vec<Option<String>>> {
        self.target.outputs(loads)?.iter().map(|output| self.target.place_of(output)).collect()
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let mut plan = self.target.style.plan(loads)?;
        for output in self.target.outputs(loads)? {
            self.target.style.encoder(&output.partitioning.kept(output.shape.columns()), false)?;
            plan.notes.push(self.target.note(&output)?);
        }
        if let Some(naming) = &self.target.naming {
            plan.notes.extend(naming.plan(&self.target.site, loads)?);
        }
        Ok(plan)
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        self.outputs.clear();
        self.staging.begin(start)?;
        if self.is_sealed()? {
            return Ok(());
        }
        for (load, output) in self.target.outputs(loads)?.into_iter().enumerate() {
            let columns = output.partitioning.kept(output.shape.columns());
            let encoder = self.target.style.encoder(&columns, output.shape.is_graph())?;
            let spool = self.staging.spool(load, encoder, None, start)?.with_most_rows(self.rows_per_file());
            self.outputs.push((output, spool));
        }
        Ok(())
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let mut written = Written::default();
        if let Some((output, spool)) = self.outputs.get(batch.load) {
            spool.write(batch.number, || {
                let rows = output.shape.apply(&batch.rows)?;
                output.partitioning.split(&rows, |rows| self.target.style.refusals(rows), &mut written.rejected)
            })?;
        } else if !self.is_sealed()? {
            return Err(Error::failed("the output is not open").into());
        }
        Ok(written)
    }

    fn sync(&self) -> Result<()> {
        if self.staging.is_committed() {
            Ok(())
        } else {
            self.staging.sync(self.outputs.iter().map(|(_, spool)| spool))
        }
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        if !self.staging.is_committed() {
            let stale = match self.staging.kept(SEALED)? {
                Some(stale) => serde_json::from_slice(&stale).map_err(io::Error::from)?,
                None => self.seal()?,
            };
            let (store, tree, root) = (&self.target.site.store, self.staging.path(TREE), self.target.root());
            self.staging.publish(&tree, root)?;
            publish::remove(store, root, &stale)?;
        }
        self.staging.finish()
    }

    fn abort(&self) -> Result<()> {
        self.staging.discard()
    }
}
