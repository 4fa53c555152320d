//! What a table name in a query stands for: tables of the source, or their rows of one label.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::cmp::eq;
use graphferry_connector::{Context, Source, Split};
use graphferry_model::column::LABEL;
use graphferry_model::text::to_text;
use graphferry_model::{Column, Error, Result, Role, Table, Type, cast};

use super::scan::Scan;
use crate::names::same_but_for_case;

/// A source that has been discovered.
pub struct Store {
    pub source: Arc<dyn Source>,
    pub context: Context,
    pub tables: Vec<Table>,
    pub splits: Vec<Split>,
    /// The tables of the names that the source resolved itself.
    pub selected: HashMap<String, Vec<usize>>,
}

impl Store {
    /// The tables that have this name or label as a whole.
    pub fn select(&self, name: &str) -> Result<Vec<usize>> {
        let tables = self.selected.get(name).cloned().unwrap_or_else(|| self.called(name));
        if tables.is_empty() { Err(Error::unknown("table", name, self.names())) } else { Ok(tables) }
    }

    pub fn relation(self: &Arc<Self>, name: &str) -> Result<Relation> {
        let mut known = self.names();
        if let Some(relation) = self.find(name, &mut known)? {
            return Ok(relation);
        }
        let alike: Vec<&String> = known.iter().filter(|known| same_but_for_case(known, name)).collect();
        let relation = if let [only] = alike[..] { self.find(only, &mut BTreeSet::new())? } else { None };
        relation.ok_or_else(|| Error::unknown("table", name, &known))
    }

    fn names(&self) -> BTreeSet<String> {
        let is_single = self.tables.windows(2).all(|pair| pair[0].label() == pair[1].label());
        let names = self.tables.iter().flat_map(|table| [table.name.as_str(), table.label()]);
        names.chain(is_single.then_some("t").filter(|_| !self.tables.is_empty())).map(str::to_owned).collect()
    }

    /// Edges that share a label with vertices are not among those of the vertex table's name.
    fn called(&self, name: &str) -> Vec<usize> {
        let role = self.tables.iter().find(|table| table.name == name).map(|table| table.role);
        let is_called =
            |table: &Table| table.name == name || (table.label() == name && role.is_none_or(|role| role == table.role));
        (0..self.tables.len()).filter(|at| is_called(&self.tables[*at])).collect()
    }

    /// Adds to `known` the labels that it comes across.
    fn find(self: &Arc<Self>, name: &str, known: &mut BTreeSet<String>) -> Result<Option<Relation>> {
        let whole =
            |tables: Vec<usize>| tables.into_iter().map(|table| Part { table, label: None }).collect::<Vec<_>>();
        if let Some(tables) = self.selected.get(name) {
            return Ok(Some(Relation::new(self, whole(tables.clone()))));
        }
        let mut parts = whole(self.called(name));
        if parts.is_empty() && name == "t" && self.names().contains(name) {
            return Ok(Some(Relation::new(self, whole((0..self.tables.len()).collect()))));
        }
        // Once the label's role is known, tables of other roles need no search.
        for role in [Role::Vertices, Role::Edges, Role::Rows] {
            for (at, table) in self.tables.iter().enumerate().filter(|(_, table)| table.role == role) {
                let is_candidate = table.column(LABEL).is_some()
                    && parts.iter().all(|part| part.table != at)
                    && (parts.is_empty() || parts.iter().any(|part| self.tables[part.table].role == role));
                if is_candidate && self.has_label(at, name, known)? {
                    parts.push(Part { table: at, label: Some(name.to_owned()) });
                }
            }
        }
        Ok((!parts.is_empty()).then(|| Relation::new(self, parts)))
    }

    fn has_label(self: &Arc<Self>, table: usize, label: &str, known: &mut BTreeSet<String>) -> Result<bool> {
        const MAX_KNOWN: usize = 10_000;
        let mut relation = Relation::new(self, vec![Part { table, label: None }]);
        relation.table.columns.retain(|column| column.name == LABEL);
        for piece in Scan::new(relation) {
            let labels = labels(piece?.rows.column(0));
            let mut last = None;
            for seen in labels.iter().flatten().filter(|seen| last.replace(*seen) != Some(seen)) {
                if seen == label {
                    return Ok(true);
                }
                if known.len() < MAX_KNOWN && !known.contains(seen) {
                    known.insert(seen.to_owned());
                }
            }
        }
        Ok(false)
    }
}

/// A table of the store, or its rows of one label.
#[derive(Clone)]
pub struct Part {
    table: usize,
    label: Option<String>,
}

/// The rows of some parts, with their columns matched by name.
#[derive(Clone)]
pub struct Relation {
    pub store: Arc<Store>,
    pub parts: Vec<Part>,
    /// The columns that are wanted.
    pub table: Table,
}

impl Relation {
    fn new(store: &Arc<Store>, parts: Vec<Part>) -> Self {
        let mut columns: Vec<Column> = Vec::new();
        for column in parts.iter().flat_map(|part| &store.tables[part.table].columns) {
            match columns.iter_mut().find(|known| known.name == column.name) {
                Some(known) => known.ty = known.ty.widen(&column.ty).unwrap_or(Type::Text),
                None => columns.push(Column::new(&column.name, column.ty.clone())),
            }
        }
        Self { store: Arc::clone(store), parts, table: Table::new("", Role::Rows, columns) }
    }

    /// Good enough to tell a large table from a small one.
    pub fn estimated_rows(&self) -> usize {
        const ROWS_PER_SPLIT: usize = 100_000;
        let rows = self.parts.iter().map(|part| {
            let table = &self.store.tables[part.table];
            let splits = self.store.splits.iter().filter(|split| split.tables.contains(&table.name));
            table.rows.map_or_else(|| splits.count() * ROWS_PER_SPLIT, |rows| rows as usize)
        });
        rows.sum()
    }

    /// The parts that a split has rows of, each with what to ask the source for.
    pub fn requests(&self, split: &Split) -> (Vec<&Part>, Vec<Table>) {
        let parts = self.parts.iter().filter(|part| split.tables.contains(&self.store.tables[part.table].name));
        let requests = parts.map(|part| {
            let mut table = self.store.tables[part.table].clone();
            table.columns.retain_mut(|column| {
                let wanted = self.table.column(&column.name);
                if column.inferred && wanted.is_some_and(|wanted| wanted.ty == Type::Text) {
                    column.ty = Type::Text;
                }
                wanted.is_some() || (part.label.is_some() && column.name == LABEL)
            });
            (part, table)
        });
        requests.unzip()
    }

    /// The part's rows among those that the source gave for `request`, with the wanted columns.
    pub fn conform(&self, part: &Part, request: &Table, mut rows: RecordBatch) -> Result<RecordBatch> {
        if let (Some(label), Some(column)) = (&part.label, rows.column_by_name(LABEL)) {
            let keep: BooleanArray = eq(&labels(column), &StringArray::new_scalar(label))?;
            rows = filter_record_batch(&rows, &keep)?;
        }
        let columns = self.table.columns.iter().map(|wanted| {
            let (Some(given), Some(values)) = (request.column(&wanted.name), rows.column_by_name(&wanted.name)) else {
                return Ok(new_null_array(&wanted.ty.arrow(), rows.num_rows()));
            };
            let converted = cast::exact(values, &given.ty, &wanted.ty);
            converted.errors.first().map_or(Ok(converted.array), |error| {
                Err(Error::usage(format!("column `{}` of `{}`: {}", wanted.name, request.name, error.reason))
                    .help("the tables that are read as one differ in its type: query them one by one"))
            })
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.table.schema(), columns.collect::<Result<_>>()?, &options)?)
    }
}

impl fmt::Debug for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.parts.iter().map(|part| &self.store.tables[part.table].name)).finish()
    }
}

fn labels(column: &ArrayRef) -> StringArray {
    to_text(column, &Type::of(column.data_type()))
}
