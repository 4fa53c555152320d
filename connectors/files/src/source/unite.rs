//! The tables that some files form, with one type for each column.

use std::collections::{HashMap, HashSet};

use graphferry_connector::{Catalog, Remark};
use graphferry_model::{Column, Role, Table, Type};
use indexmap::{IndexMap, IndexSet};

use super::field::Field;
use super::grouping::{Group, unique};
use super::infer::Guess;
use super::part::{Body, Part};
use super::spelling::Spelling;

/// A column's tag and name.
type Key = (Option<String>, String);

/// What all files say about one column.
#[derive(Default)]
struct Evidence {
    /// The types that files store or declare, each with what its values show.
    declared: IndexMap<Type, Guess>,
    inferred: Option<Guess>,
    /// Some file has it under a name, or has values for it.
    counts: bool,
}

struct Settled {
    column: Column,
    declared: HashMap<Type, Spelling>,
    inferred: Spelling,
    remarks: Vec<Remark>,
}

impl Evidence {
    fn add(&mut self, field: &Field) {
        self.counts |= !field.unnamed || field.guess.has_values();
        match &field.declared {
            Some(ty) => self.declared.entry(ty.clone()).or_insert_with(|| field.guess.clone()),
            None => self.inferred.get_or_insert_with(|| field.guess.clone()),
        }
        .merge(&field.guess);
    }

    fn guesses(&self) -> impl Iterator<Item = &Guess> {
        self.declared.values().chain(&self.inferred)
    }

    fn settle(&self, name: &str, ruled_out: u16) -> Settled {
        let mut remarks = Vec::new();
        let mut verdict = |guess: &Guess| {
            let verdict = guess.verdict(ruled_out);
            remarks.extend(verdict.remark.clone());
            verdict
        };
        let (mut types, mut declared, mut inferred) = (Vec::new(), HashMap::new(), Spelling::Plain);
        for (ty, guess) in &self.declared {
            let verdict = verdict(guess);
            types.push(with_times(ty, &verdict.ty));
            declared.insert(ty.clone(), verdict.spelling);
        }
        if let Some(guess) = self.inferred.as_ref().filter(|guess| guess.has_values()) {
            let verdict = verdict(guess);
            types.push(verdict.ty);
            inferred = verdict.spelling;
        }
        let ty = types.into_iter().reduce(|a, b| a.widen(&b).unwrap_or(Type::Text)).unwrap_or(Type::Text);
        let column = Column { inferred: self.declared.is_empty(), ..Column::new(name, ty) };
        Settled { column, declared, inferred, remarks }
    }
}

/// A declared type, widened for the times and zones that Neptune allows under `Date` and `Datetime`.
fn with_times(declared: &Type, found: &Type) -> Type {
    match (declared, found) {
        (Type::List(item), _) => Type::List(Box::new(with_times(item, found))),
        (Type::Set(item), _) => Type::Set(Box::new(with_times(item, found))),
        (Type::Date, Type::DateTime) | (Type::Date | Type::DateTime, Type::Timestamp) => found.clone(),
        _ => declared.clone(),
    }
}

/// Gives a CSV column the name that an earlier file spells in another letter case.
fn match_case(part: &mut Part, columns: &IndexMap<Key, Evidence>) {
    let is_new = |field: &Field| !columns.contains_key(&(field.tag.clone(), field.name.clone()));
    if !matches!(part.body, Body::Csv(..)) || columns.is_empty() || !part.fields.iter().any(is_new) {
        return;
    }
    let own: HashSet<String> = part.fields.iter().map(|field| field.name.clone()).collect();
    let others = columns.keys().map(|(_, name)| name).filter(|name| !own.contains(*name));
    let mut others: HashMap<String, &String> = others.map(|name| (name.to_lowercase(), name)).collect();
    for field in part.fields.iter_mut().filter(|field| is_new(field)) {
        if let Some(name) = others.remove(&field.name.to_lowercase()) {
            field.name = name.clone();
        }
    }
}

/// Settles the types of a group's fields, and adds its tables: one, or one for each tag, or none
/// if its files are empty.
pub fn unite(group: &Group, parts: &mut [Part], names: &mut HashSet<String>, catalog: &mut Catalog) {
    let mut evidence: IndexMap<Key, Evidence> = IndexMap::new();
    for part in parts.iter_mut() {
        match_case(part, &evidence);
        for field in &part.fields {
            evidence.entry((field.tag.clone(), field.name.clone())).or_default().add(field);
        }
    }
    evidence.retain(|_, column| column.counts);
    let ruled_out = evidence.values().flat_map(Evidence::guesses).fold(0, |all, guess| all | guess.rules_out());
    let columns: IndexMap<&Key, Settled> =
        evidence.iter().map(|(key, column)| (key, column.settle(&key.1, ruled_out))).collect();

    let mut rows: IndexMap<Option<String>, u64> = IndexMap::new();
    for part in parts.iter_mut().filter(|part| !part.fields.is_empty() || part.rows > 0) {
        part.fields.retain_mut(|field| {
            let Some(settled) = columns.get(&(field.tag.clone(), field.name.clone())) else { return false };
            field.ty = settled.column.ty.clone();
            field.spelling = field.declared.as_ref().map_or(settled.inferred, |ty| settled.declared[ty]);
            true
        });
        let mut tags: IndexSet<_> =
            part.fields.iter().filter(|field| field.tag.is_some()).map(|field| field.tag.clone()).collect();
        if tags.is_empty() {
            tags.insert(None);
        }
        for tag in tags {
            *rows.entry(tag.clone()).or_default() += part.rows;
            part.tables.push((tag, String::new()));
        }
    }

    for (tag, &count) in &rows {
        let name = match tag {
            Some(tag) if rows.len() > 1 => unique(&format!("{}.{tag}", group.name), names),
            _ => unique(&group.name, names),
        };
        let own = |(owner, name): &Key| {
            owner == tag || (owner.is_none() && !columns.contains_key(&(tag.clone(), name.clone())))
        };
        let own_columns = columns.iter().filter(|(key, _)| own(key)).map(|(_, settled)| {
            let remarks = settled.remarks.iter().cloned();
            catalog.remarks.extend(remarks.map(|remark| (catalog.tables.len(), settled.column.name.clone(), remark)));
            settled.column.clone()
        });
        let mut table = Table { rows: Some(count), ..Table::new(&name, Role::Rows, own_columns.collect()) };
        table.label = Some(tag.as_ref().unwrap_or(&group.label).clone()).filter(|label| *label != name);
        table.recognise_graph();
        for (_, table_name) in parts.iter_mut().flat_map(|part| &mut part.tables).filter(|(own, _)| own == tag) {
            table_name.clone_from(&name);
        }
        catalog.tables.push(table);
    }
}
