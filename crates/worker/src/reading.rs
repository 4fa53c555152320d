//! `splits` and `read`.

use std::collections::BTreeMap;

use graphferry_connector::{BadRow, Learnt};
use graphferry_engine::{Host, Splits};
use graphferry_job::{Job, Mapping, Phase};
use graphferry_model::{Error, Result, Table, Type, cast};
use serde_json::json;

use crate::frames::{Output, ReadSplit, What, encode};
use crate::pipe::convert;

/// The source that was asked for last, which stays open because finding its types can take a whole reading.
#[derive(Default)]
pub struct Reading(Option<(What, Splits)>);

impl Reading {
    fn open(&mut self, host: &Host, what: What, learnt: Learnt) -> Result<&Splits> {
        let splits = match self.0.take().filter(|(open, _)| *open == what) {
            Some((_, splits)) => splits,
            None => {
                let mapping = Mapping { table: what.table.clone(), query: what.query.clone(), ..Mapping::default() };
                let phase = Phase { source: Some(what.source.clone()), tables: vec![mapping], ..Phase::default() };
                let job = Job { base_dir: std::env::current_dir()?, phases: vec![phase], ..Job::default() };
                Splits::open(&job, host, &learnt).map_err(crate::running::without_job_path)?
            }
        };
        Ok(&self.0.insert((what, splits)).1)
    }

    pub fn splits(&mut self, host: &Host, what: What, output: &Output) -> Result<()> {
        self.0 = None;
        let splits = self.open(host, what, Learnt::new())?;
        output.send_table(splits.table())?;
        let all: Vec<_> = splits.all().collect();
        output.send(&json!({ "type": "done", "splits": all, "versions": splits.versions(), "learnt": splits.learnt() }))
    }

    pub fn read(&mut self, host: &Host, request: ReadSplit, output: &Output) -> Result<()> {
        let splits = self.open(host, request.of, request.learnt)?;
        let (then, now, table) = (&request.versions, splits.versions(), splits.table());
        if let Some(name) = then.keys().chain(now.keys()).find(|name| then.get(*name) != now.get(*name)) {
            return Err(Error::usage(format!("{name} has changed since its splits were listed")).help("start again"));
        }
        let all = || table.columns.iter().map(|column| column.name.clone()).collect();
        let names: Vec<String> = request.columns.unwrap_or_else(all);
        let columns = table.columns.iter().filter(|column| names.contains(&column.name)).cloned().collect();
        let mut wanted = Table { columns, ..table.clone() };
        let place = |name: &String| {
            let place = wanted.columns.iter().position(|column| column.name == *name);
            place.ok_or_else(|| Error::unknown("column", name, all()))
        };
        let order = names.iter().map(place).collect::<Result<Vec<_>>>()?;
        let typed = with_types(&mut wanted, &request.types)?;
        let schema = typed.schema().project(&order)?;
        splits.read(host, &request.split, request.cursor, &wanted, |mut chunks, cursor| {
            for chunk in chunks.iter_mut().filter(|_| typed.columns != wanted.columns) {
                let mut converted = convert(&chunk.rows, &wanted.columns, &typed, &typed, chunk.origins.clone())?;
                chunk.rows = converted.rows;
                chunk.bad.append(&mut converted.bad);
            }
            for BadRow { origin, column, reason, row } in chunks.iter().flat_map(|chunk| &chunk.bad) {
                output.send(&json!({
                    "type": "reject", "table": table.name, "origin": origin, "column": column, "reason": reason, "row": row,
                }))?;
            }
            let batches = chunks.iter().map(|chunk| chunk.rows.project(&order)).collect::<Result<Vec<_>, _>>()?;
            output.send_with(json!({ "type": "rows", "table": table.name, "cursor": cursor }), &encode(&schema, &batches)?)
        })?;
        output.send(&json!({ "type": "done" }))
    }
}

/// The table with the caller's types. An inferred column of `wanted` becomes text where its spelling counts: `1.50` is
/// not the text `1.5`.
fn with_types(wanted: &mut Table, types: &BTreeMap<String, Type>) -> Result<Table> {
    let mut typed = wanted.clone();
    for (name, ty) in types {
        let place = typed.columns.iter().position(|column| column.name == *name);
        let place = place.ok_or_else(|| Error::unknown("column", name, typed.columns.iter().map(|it| &it.name)))?;
        let column = &mut wanted.columns[place];
        if column.inferred && matches!(ty, Type::Text | Type::Decimal(..) | Type::Uuid | Type::Json | Type::Bytes) {
            column.ty = Type::Text;
        }
        if !cast::is_possible(&column.ty, ty) {
            return Err(Error::usage(format!("`{name}` is a {}, which cannot become a {ty}", column.ty)));
        }
        typed.columns[place].ty = ty.clone();
    }
    Ok(typed)
}
