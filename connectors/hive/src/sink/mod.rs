//! Adds files to tables that exist.
//!
//! A `form` puts rows as the table stores them, `lines` being that of text, and `limits` finds those that it cannot
//! hold. An `output` stages the files of one table, and publishes them in the folders that `folders` finds.

mod folders;
mod form;
mod limits;
mod lines;
mod output;

use std::fs;

use graphferry_connector::{
    Address, Batch, Context, Delivery, Load, Sink, SinkPlan, Start, Traits, WriteError, Written,
};
use graphferry_files::staging::{plan_types, traits};
use graphferry_model::{Error, Mode, Result};

use self::output::Output;
use crate::clock::Calendar;
use crate::options::Settings;

/// Opens `hive://HOST:PORT/DATABASE[/TABLE]` for writing.
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    let overwrite = address.options.take("overwrite")?.unwrap_or(false);
    let ignore_extra = address.options.take("ignore_extra")?.unwrap_or(false);
    let settings = Settings::new(address, context)?;
    if settings.tables.len() > 1 || !settings.partitions.is_empty() {
        return Err(Error::usage("a list of `tables` or `partitions` is only for reading")
            .help("each row goes to the table of its label, and to the partition of its values"));
    }
    if settings.clock.calendar == Some(Calendar::Julian) {
        return Err(Error::usage("dates are only written in the Gregorian calendar").help("leave `calendar` out"));
    }
    Ok(Box::new(Hive { settings, overwrite, ignore_extra, context: context.clone(), outputs: Vec::new() }))
}

struct Hive {
    settings: Settings,
    overwrite: bool,
    ignore_extra: bool,
    context: Context,
    /// By load.
    outputs: Vec<Output>,
}

/// Which of a table's rows give way to the new ones.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Replaces {
    Nothing,
    /// Those of the partitions that get rows.
    Partitions,
    Table,
}

impl Hive {
    fn open(&self, load: &Load) -> Result<Output> {
        let replaces = match load.mode {
            Mode::Replace => Replaces::Table,
            _ if self.overwrite => Replaces::Partitions,
            _ => Replaces::Nothing,
        };
        let name = self.destination(load)?;
        Output::open(&name, replaces, &self.settings, &self.context)
            .map_err(|error| error.context(format_args!("cannot write {name}")))
    }
}

impl Sink for Hive {
    fn traits(&self) -> Traits {
        traits(Delivery::Staged, &self.context)
    }

    fn destination(&self, load: &Load) -> Result<String> {
        let name = self.settings.tables.first().map_or(load.table.label(), String::as_str).to_lowercase();
        Ok(if name.contains('.') { name } else { format!("{}.{name}", self.settings.database) })
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let (mut plan, mut names) = (plan_types(loads, "a Hive table", |_| true)?, Vec::new());
        for (load, table) in loads.iter().zip(&mut plan.tables) {
            let name = self.destination(load)?;
            if load.deletes || matches!(load.mode, Mode::Update | Mode::Delete | Mode::Skip) {
                return Err(Error::usage(format!("rows of {name} cannot be updated, deleted or skipped"))
                    .help("add rows, or use `--mode replace`"));
            }
            if names.contains(&name) {
                return Err(Error::usage(format!("several tables would go to {name}")).help("give them one label"));
            }
            let output = self.open(load)?;
            plan.notes.push(output.note());
            let types = output.form.plan(&load.table, self.ignore_extra, &mut plan.notes);
            table.types = types.map_err(|error| error.context(format_args!("cannot write {name}")))?;
            names.push(name);
        }
        Ok(plan)
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        self.outputs = loads.iter().map(|load| self.open(load)).collect::<Result<_>>()?;
        self.outputs.iter_mut().enumerate().try_for_each(|(load, output)| output.begin(load, start))
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let output = self.outputs.get(batch.load).ok_or_else(|| Error::failed("the table is not open"))?;
        Ok(Written { rejected: output.write(batch)?, assigned: None })
    }

    fn sync(&self) -> Result<()> {
        self.outputs.iter().try_for_each(Output::sync)
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        self.outputs.iter().try_for_each(Output::commit)
    }

    /// Each table that was begun has a work folder of its name.
    fn abort(&self) -> Result<()> {
        for folder in fs::read_dir(&self.context.work_dir).into_iter().flatten() {
            let name = folder?.file_name();
            Output::open(&name.to_string_lossy(), Replaces::Nothing, &self.settings, &self.context)?.discard()?;
        }
        Ok(())
    }
}
