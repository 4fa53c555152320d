//! Opens a phase's sources, and finds the table of each mapping.

use std::collections::HashMap;

use graphferry_connector::{Catalog, Learnt, Remark, Selection, Source};
use graphferry_job::{Endpoint, Label, Mapping, Phase};
use graphferry_model::{EdgeKey, Error, Result, Role, Table, Type};
use graphferry_sql::Use;
use indexmap::IndexSet;
use parking_lot::Mutex;

use crate::env::Env;
use crate::hash::{self, Hash};
use crate::replay;
use crate::rows::Piece;

/// An open source, and what it holds.
pub struct Input {
    /// The source.
    pub source: Box<dyn Source>,
    /// Its tables and splits.
    pub catalog: Catalog,
}

impl Input {
    /// Whether it is a stream that can still bring other tables.
    pub fn has_more_tables(&self) -> bool {
        self.source.stream().is_some_and(|stream| stream.has_more_tables)
    }
}

/// One table, and what the job says about it.
#[derive(Debug, Clone)]
pub struct Request {
    /// The index of its input.
    pub input: usize,
    /// Its index in that input's catalog.
    pub table: usize,
    /// The list of the job that it is in, and its path there; `None` in a phase without mappings.
    pub listed: Option<(Role, String)>,
    /// Its mapping.
    pub mapping: Mapping,
}

/// The open sources of a phase.
#[derive(Default)]
pub struct Inputs {
    /// The sources, in the order that the job first names them.
    pub all: Vec<Input>,
    /// The tables to read, in the job's order.
    pub requests: Vec<Request>,
    /// They hold only some rows of their tables, picked by a comparison.
    pub is_excerpt: bool,
    /// The keys that are settled for edge labels which the target has none for.
    pub keys: Vec<(String, EdgeKey)>,
    /// Differs for each phase of each run, and stays the same after a resume.
    pub seed: Hash,
    /// For streams, the rows that a survey sees in place of all.
    sample: Mutex<Option<Vec<Piece>>>,
    /// For each source, what another process has learnt of it.
    recalled: Vec<Learnt>,
    /// Sources to discover again in place of new ones, the last first.
    reused: Vec<Box<dyn Source>>,
    /// If streams will be followed, what [`Source::follow`] is told.
    follower: Option<Option<String>>,
}

impl Inputs {
    /// Opens the sources, which also infers their types.
    pub fn open(env: &Env, phase: &Phase) -> Result<Self> {
        Self::default().discover(env, phase)
    }

    /// Opens the sources, each with what another process has learnt of it.
    pub fn open_knowing(env: &Env, phase: &Phase, recalled: Vec<Learnt>) -> Result<Self> {
        Self { recalled, ..Self::default() }.discover(env, phase)
    }

    /// Opens the sources, and tells those that are streams that `reader` will follow them.
    pub fn open_to_follow(env: &Env, phase: &Phase, reader: Option<String>) -> Result<Self> {
        Self { follower: Some(reader), ..Self::default() }.discover(env, phase)
    }

    /// Asks the same sources what they hold now.
    pub fn discover_again(&mut self, env: &Env, phase: &Phase) -> Result<()> {
        let reused = self.all.drain(..).rev().map(|input| input.source).collect();
        *self = Self { reused, ..Self::default() }.discover(env, phase)?;
        Ok(())
    }

    fn discover(self, env: &Env, phase: &Phase) -> Result<Self> {
        if let time @ Some(_) = env.settings().as_of {
            graphferry_sql::set_now(time);
        }
        let mut inputs = Self { seed: hash::string(&format!("{} {}", env.run, env.phase)), ..self };
        let mappings: Vec<_> = phase.mappings().collect();
        if mappings.is_empty() {
            // The phase has only statements.
            let Some(source) = &phase.source else { return Ok(inputs) };
            let input = inputs
                .next_input(env, source, &[], &[], &env.settings().labels)
                .map_err(|error| error.in_job(env.job_path("source")))?;
            let request = |table| Request { input: 0, table, listed: None, mapping: Mapping::default() };
            inputs.requests = (0..input.catalog.tables.len()).map(request).collect();
            inputs.all.push(input);
            return Ok(inputs);
        }

        let mut by_source: Vec<(Option<&Endpoint>, Vec<usize>)> = Vec::new();
        for (index, (_, _, mapping)) in mappings.iter().enumerate() {
            let source = mapping.source.as_ref().or(phase.source.as_ref());
            match by_source.iter_mut().find(|(known, _)| *known == source) {
                Some((_, users)) => users.push(index),
                None => by_source.push((source, vec![index])),
            }
        }
        let mut requests = Vec::new();
        for (source, users) in by_source {
            let listed: Vec<_> =
                users.iter().map(|&user| (env.job_path(&mappings[user].1), mappings[user].2)).collect();
            let input = inputs.all.len();
            for (user, tables) in users.into_iter().zip(inputs.open_for(env, source, &listed)?) {
                let (role, path, mapping) = &mappings[user];
                let listed = Some((*role, env.job_path(path)));
                let request =
                    |table| Request { input, table, listed: listed.clone(), mapping: Mapping::clone(mapping) };
                requests.extend(tables.into_iter().map(|table| (user, request(table))));
            }
        }
        requests.sort_by_key(|(user, _)| *user);
        inputs.requests = requests.into_iter().map(|(_, request)| request).collect();
        Ok(inputs)
    }

    /// Opens one source, and gives the tables of each of the mappings that use it.
    fn open_for(
        &mut self,
        env: &Env,
        source: Option<&Endpoint>,
        mappings: &[(String, &Mapping)],
    ) -> Result<Vec<Vec<usize>>> {
        let whole =
            source.is_some() && mappings.iter().all(|(_, mapping)| mapping.table.is_none() && mapping.query.is_none());
        let mut selections = Vec::new();
        let mut chosen = Vec::new();
        for (path, mapping) in mappings.iter().filter(|_| !whole) {
            let selection = selection(mapping).ok_or_else(|| no_table().in_job(path))?;
            chosen.push(selections.iter().position(|known| *known == selection).unwrap_or_else(|| {
                selections.push(selection);
                selections.len() - 1
            }));
        }
        let beside_the_job = Endpoint::new(".");
        let labels: Option<Vec<String>> =
            mappings.iter().map(|(_, mapping)| fixed_label(mapping).filter(|_| whole).cloned()).collect();
        let uses: Vec<Use> = mappings.iter().map(|(_, mapping)| use_of(mapping, whole)).collect();
        let mut input = self
            .next_input(env, source.unwrap_or(&beside_the_job), &selections, &uses, &labels.unwrap_or_default())
            .map_err(|error| locate(env, error, mappings))?;
        let tables: Result<Vec<Vec<usize>>> = if whole {
            mappings
                .iter()
                .map(|(path, mapping)| by_label(&input, mapping).map_err(|error| error.in_job(path)))
                .collect()
        } else {
            Ok(chosen.into_iter().map(|selection| input.catalog.selected[selection].clone()).collect())
        };
        for ((path, _), _) in mappings.iter().zip(tables.iter().flatten()).filter(|(_, own)| whole && own.is_empty()) {
            input.catalog.notes.push(format!("{path} has no rows so far, since no table has its label; see `table:`"));
        }
        self.all.push(input);
        tables
    }

    /// Whether some source never ends.
    pub fn is_endless(&self) -> bool {
        self.all.iter().filter_map(|input| input.source.stream()).any(|stream| stream.is_endless)
    }

    /// The rows that stand for streams that are being followed.
    pub fn sample(&self) -> Option<Vec<Piece>> {
        self.sample.lock().clone()
    }

    /// Adds to those rows.
    pub fn add_to_sample(&self, pieces: impl IntoIterator<Item = Piece>) {
        self.sample.lock().get_or_insert_default().extend(pieces);
    }

    /// The table of a request.
    pub fn table(&self, request: &Request) -> &Table {
        &self.all[request.input].catalog.tables[request.table]
    }

    /// What the sources inferred, but for what the job overrules.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        const SHOWN: usize = 20;
        let mut readers: HashMap<(usize, usize), Vec<&Mapping>> = HashMap::new();
        for request in &self.requests {
            readers.entry((request.input, request.table)).or_default().push(&request.mapping);
        }
        let (mut notes, mut types) = (IndexSet::new(), Vec::new());
        for (input, Input { catalog, .. }) in self.all.iter().enumerate() {
            let is_declared = |table: usize, column: &str, counts: fn(&Type) -> bool| {
                let declares = |mapping: &&Mapping| mapping.types.get(column).is_some_and(counts);
                readers.get(&(input, table)).is_some_and(|mappings| mappings.iter().all(declares))
            };
            notes.extend(catalog.notes.iter().cloned());
            for (table, column, remark) in &catalog.remarks {
                let (words, is_overruled) = match remark {
                    Remark::Type(words) => (words, is_declared(*table, column, |_| true)),
                    Remark::Spelling(words) => (words, is_declared(*table, column, |ty| *ty == Type::Text)),
                };
                notes.extend((!is_overruled).then(|| format!("{}: `{column}` {words}", catalog.tables[*table].name)));
            }
            for (index, table) in catalog.tables.iter().enumerate() {
                types.extend(inferred_types(table, |column| is_declared(index, column, |_| true)));
            }
        }
        // The lists of types are the first to go when the files are many.
        notes.extend(types);
        if notes.len() > SHOWN + 1 {
            let more = notes.split_off(SHOWN).len();
            notes.insert(format!("{more} more notes on the input; `graphferry inspect` shows every type"));
        }
        notes.into_iter()
    }
}

fn inferred_types(table: &Table, is_declared: impl Fn(&str) -> bool) -> Option<String> {
    const LISTED: usize = 12;
    let typed =
        table.columns.iter().filter(|column| column.inferred && column.ty != Type::Text && !is_declared(&column.name));
    let typed: Vec<_> = typed.map(|column| format!("`{}` {}", column.name, column.ty)).collect();
    let more = if typed.len() > LISTED { ", …" } else { "" };
    (!typed.is_empty())
        .then(|| format!("{}: inferred {}{more}", table.name, typed[..typed.len().min(LISTED)].join(", ")))
}

impl Inputs {
    fn next_input(
        &mut self,
        env: &Env,
        endpoint: &Endpoint,
        selections: &[Selection],
        uses: &[Use],
        labels: &[String],
    ) -> Result<Input> {
        let context = env.context(&format!("source-{}", self.all.len()));
        let mut source = match self.reused.pop().or(replay::source(endpoint, env)?) {
            Some(source) => source,
            None => {
                let mut source = env.open(|connectors| connectors.source(endpoint, &context))?;
                source.expect_labels(labels);
                source.leave_out(&env.settings().loaded);
                if let Some(learnt) = self.recalled.get(self.all.len()) {
                    source.recall(learnt);
                }
                if let Some(reader) = &self.follower {
                    source.follow(reader.as_ref().map(|reader| format!("{reader} {}", self.all.len())).as_deref());
                }
                graphferry_sql::prune(&mut *source, uses)?;
                graphferry_sql::with_queries(source, &context)
            }
        };
        let catalog = env.retry(|| source.discover(selections))?;
        Ok(Input { source, catalog })
    }
}

/// The label of a mapping that gives all its rows the same one.
pub fn fixed_label(mapping: &Mapping) -> Option<&String> {
    if let Some(Label::Fixed(label)) = &mapping.label { Some(label) } else { None }
}

fn selection(mapping: &Mapping) -> Option<Selection> {
    let table = || mapping.table.as_ref().or(fixed_label(mapping)).cloned().map(Selection::Table);
    mapping.query.clone().map(Selection::Query).or_else(table)
}

/// `whole` says that no mapping of the source names a table, so the only one serves for any label.
fn use_of(mapping: &Mapping, whole: bool) -> Use<'_> {
    let name = mapping.table.as_ref().or(fixed_label(mapping)).map(String::as_str);
    let table = || Use::Table {
        names: whole.then_some(None).into_iter().chain([name]).collect(),
        condition: mapping.filter.as_deref(),
        changed: mapping.types.keys().chain(mapping.compute.keys()).map(String::as_str).collect(),
    };
    mapping.query.as_deref().map_or_else(table, Use::Query)
}

/// The tables of a mapping that names none: those with its label, or the only one.
fn by_label(input: &Input, mapping: &Mapping) -> Result<Vec<usize>> {
    let (tables, has_more) = (&input.catalog.tables, input.has_more_tables());
    if tables.len() == 1 && !has_more || has_more && (tables.is_empty() || fixed_label(mapping).is_none()) {
        return Ok((0..tables.len()).collect());
    }
    let label = fixed_label(mapping).ok_or_else(no_table)?;
    let matching: Vec<usize> = (0..tables.len()).filter(|&index| tables[index].label() == label).collect();
    if matching.is_empty() && !has_more {
        return Err(Error::unknown("table", label, tables.iter().map(|table| &table.name)));
    }
    Ok(matching)
}

fn no_table() -> Error {
    Error::usage("this mapping does not say what to read").help("add `table:` or `query:`")
}

/// Points an error of a source at the key of the job that most likely caused it.
fn locate(env: &Env, error: Error, mappings: &[(String, &Mapping)]) -> Error {
    let named = mappings.iter().find_map(|(path, mapping)| {
        mapping.table.as_ref().filter(|table| error.message.contains(*table)).map(|_| format!("{path}.table"))
    });
    let mut queries = mappings.iter().filter(|(_, mapping)| mapping.query.is_some());
    let only_query = queries.next().filter(|_| queries.next().is_none()).map(|(path, _)| format!("{path}.query"));
    let own_source =
        mappings.first().filter(|(_, mapping)| mapping.source.is_some()).map(|(path, _)| format!("{path}.source"));
    error.in_job(named.or(only_query).or(own_source).unwrap_or_else(|| env.job_path("source")))
}
