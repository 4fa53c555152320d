//! Checks one mapping against the columns of its table, and builds its flow.

use std::collections::BTreeSet;

use graphferry_job::{Columns, Label, Mapping, Settings};
use graphferry_model::{Column, EdgeKey, Error, IdRule, Result, Role, Table, Type, cast, column};
use graphferry_sql::Expression;

use super::bind::Settled;
use super::conventions::ROW_KEY;
use super::unfold::item_type;
use super::{Derived, Flow, Output, UUID, Value, blame, property_names};
use crate::hash::{self, Hash};

/// The columns that one mapping can use.
pub struct Binder<'a> {
    /// The table's, and then the computed ones.
    pub columns: Vec<Column>,
    /// The mapping's path in the job.
    pub path: Option<String>,
    /// The columns that any mapping of the table reads.
    pub used: &'a mut BTreeSet<String>,
}

impl Binder<'_> {
    /// The flow of a mapping.
    pub fn flow(
        mut self,
        index: usize,
        settled: Settled,
        settings: &Settings,
        keeps_labels: bool,
        seed: Hash,
    ) -> Result<Flow> {
        let Settled { request, table, role, mode, mapping, conformer, stamps_seconds } = settled;
        if let Some(conformer) = &conformer {
            self.used.extend(conformer.inputs());
            self.columns = conformer.columns();
        }
        let makes_uuids = table.column(UUID).is_none() && mapping.compute.values().any(|sql| sql.contains(UUID));
        self.columns.extend(makes_uuids.then(|| Column::new(UUID, Type::Text)));
        let derived = self.derive(&mapping)?;
        let filter = mapping.filter.as_ref().map(|sql| self.condition(sql)).transpose()?;
        mapping.unfold.iter().try_for_each(|name| self.unfold(name))?;
        for name in &mapping.exclude {
            self.find(name, ".exclude")?;
        }
        let (label, label_column) = match &mapping.label {
            Some(Label::Column { column }) => (table.label().to_owned(), Some(self.column(column, ".label")?.name)),
            Some(Label::Fixed(label)) => (label.clone(), None),
            None => (table.label().to_owned(), None),
        };
        let key = if role == Role::Edges { edge_key(&mapping, table) } else { None };
        let mut outputs = self.outputs(&mapping, table, key.as_ref(), label_column.as_ref(), keeps_labels)?;
        if let Some(stamp) = &mapping.stamp {
            if column::is_reserved(stamp) || outputs.iter().any(|output| output.column.name == *stamp) {
                let error = Error::usage(format!("`{stamp}` is a column of the rows, so it cannot take the stamp"));
                return Err(self.blame(error.help("name another property, or list it under `exclude:`"), ".stamp"));
            }
            let column = Column::new(stamp, if stamps_seconds { Type::Int64 } else { Type::Timestamp });
            outputs.push(Output { column, value: Value::Stamp(settings.as_of) });
        }

        let reads_reserved = |id: &Columns| id.0.iter().all(|name| column::is_reserved(name));
        let id = if role == Role::Edges { mapping.from.as_ref().map(|end| &end.id) } else { mapping.id.as_ref() };
        let ids = if id.is_some_and(reads_reserved) || table.role == Role::Rows { table.ids } else { IdRule::Auto };
        let filter_inputs = filter.iter().flat_map(Expression::inputs).cloned().collect();
        Ok(Flow {
            index,
            path: self.path,
            source: (request.input, request.table),
            reading: 0,
            table: table.clone(),
            role,
            mode,
            mapping,
            ids,
            key,
            row_key: None,
            outputs,
            only: if label_column.is_some() { settings.labels.clone() } else { Vec::new() },
            keeps_labels,
            derived: stages(derived, label_column.iter().cloned().collect(), filter_inputs),
            label,
            label_column,
            conformer: conformer.map(Into::into),
            filter,
            uuid_seed: makes_uuids.then(|| hash::pair(seed, index as Hash)),
        })
    }

    fn blame(&self, error: Error, key: &str) -> Error {
        blame(self.path.as_deref(), error, key)
    }

    fn find(&self, name: &str, key: &str) -> Result<usize> {
        let unknown =
            || self.blame(Error::unknown("column", name, self.columns.iter().map(|column| &column.name)), key);
        self.columns.iter().position(|column| column.name == name).ok_or_else(unknown)
    }

    fn column(&mut self, name: &str, key: &str) -> Result<Column> {
        let index = self.find(name, key)?;
        self.used.insert(name.to_owned());
        Ok(self.columns[index].clone())
    }

    fn expression(&mut self, sql: &str, key: &str) -> Result<Expression> {
        let expression = Expression::new(sql, &self.columns).map_err(|error| self.blame(error, key))?;
        self.used.extend(expression.inputs().iter().cloned());
        Ok(expression)
    }

    fn condition(&mut self, sql: &str) -> Result<Expression> {
        let condition = self.expression(sql, ".where")?;
        if *condition.ty() != Type::Bool {
            let error = Error::usage(format!("`where` must be true or false, but this is a {}", condition.ty()));
            return Err(self.blame(error.help("compare it with something, as in `amount > 0`"), ".where"));
        }
        Ok(condition)
    }

    /// Gives a column of lists the type of their items.
    fn unfold(&mut self, name: &str) -> Result<()> {
        let (index, ty) = (self.find(name, ".unfold")?, self.column(name, ".unfold")?.ty);
        let Some(item) = item_type(&ty) else {
            let error = Error::usage(format!("`{name}` is a {ty}, and only a list can be unfolded"));
            return Err(self.blame(error.help("split it under `compute:`, with `string_to_array`"), ".unfold"));
        };
        self.columns[index] = Column::new(name, item.clone());
        Ok(())
    }

    /// Declared types of source columns, then computed columns, each with its declared type.
    fn derive(&mut self, mapping: &Mapping) -> Result<Vec<Derived>> {
        let mut derived = Vec::new();
        let is_source = |name: &String| self.columns.iter().any(|column| column.name == *name);
        let (of_computed, of_source): (Vec<_>, Vec<_>) =
            mapping.types.iter().partition(|(name, _)| mapping.compute.contains_key(*name) && !is_source(name));
        for (name, ty) in of_source {
            derived.push(self.declare(name, ty)?);
        }
        for (name, sql) in &mapping.compute {
            let expression = self.expression(sql, &format!(".compute.{name}"))?;
            let ty = expression.ty().clone();
            self.columns.retain(|column| column.name != *name);
            self.columns.push(Column::new(name, ty.clone()));
            derived.push(Derived { name: name.clone(), ty, expression: Some(expression) });
            if let Some((_, ty)) = of_computed.iter().find(|(declared, _)| *declared == name) {
                derived.push(self.declare(name, ty)?);
            }
        }
        Ok(derived)
    }

    fn declare(&mut self, name: &str, ty: &Type) -> Result<Derived> {
        let key = format!(".types.{name}");
        let from = self.column(name, &key)?.ty;
        if !cast::is_possible(&from, ty) {
            let error = Error::usage(format!("`{name}` is a {from}, which cannot become a {ty}"));
            return Err(self.blame(error.help("convert it in SQL under `compute:`"), &key));
        }
        let index = self.find(name, &key)?;
        self.columns[index] = Column::new(name, ty.clone());
        Ok(Derived { name: name.to_owned(), ty: ty.clone(), expression: None })
    }

    fn outputs(
        &mut self,
        mapping: &Mapping,
        table: &Table,
        key: Option<&EdgeKey>,
        label: Option<&String>,
        keeps_labels: bool,
    ) -> Result<Vec<Output>> {
        let text = |name: &str, value| Output { column: Column::new(name, Type::Text), value };
        let mut outputs = Vec::new();
        if let Some(id) = &mapping.id {
            outputs.push(self.identity(column::ID, id, ".id")?);
        }
        outputs.extend(label.filter(|_| keeps_labels).map(|label| text(column::LABEL, Value::Column(label.clone()))));
        let ends = [
            (&mapping.from, ".from", column::FROM, column::FROM_LABEL),
            (&mapping.to, ".to", column::TO, column::TO_LABEL),
        ];
        let ends = ends.iter().filter_map(|(end, key, id, label)| Some((end.as_ref()?, key, id, label)));
        for (end, key, id, _) in ends.clone() {
            outputs.push(self.identity(id, &end.id, &format!("{key}.id"))?);
        }
        for (end, key, _, name) in ends {
            outputs.extend(match &end.label {
                // A graph takes a fixed label from the mapping.
                Some(Label::Fixed(label)) => keeps_labels.then(|| text(name, Value::Constant(label.clone()))),
                Some(Label::Column { column }) => {
                    Some(text(name, Value::Column(self.column(column, &format!("{key}.label"))?.name)))
                }
                None => None,
            });
        }
        match (&mapping.key, key) {
            (Some(columns), Some(EdgeKey::Columns(properties))) => {
                let output = self.identity(column::KEY, columns, ".key")?;
                outputs.extend(properties.is_empty().then_some(output));
            }
            // A graph derives a key from properties anew.
            (None, Some(EdgeKey::Columns(properties))) if !properties.is_empty() && !keeps_labels => {}
            (None, Some(EdgeKey::Row | EdgeKey::Columns(_))) if table.column(column::KEY).is_some() => {
                outputs.push(Output {
                    column: self.column(column::KEY, "")?,
                    value: Value::Column(column::KEY.to_owned()),
                });
            }
            _ => {}
        }
        if let Some(op) = &mapping.op {
            outputs.push(text(column::OP, Value::Op(self.column(op, ".op")?.name)));
        }
        for (property, source) in mapping.properties.iter().flat_map(|properties| &properties.0) {
            let Column { ty, inferred, .. } = self.column(source, &format!(".properties.{property}"))?;
            if outputs.iter().any(|output| output.column.name == *property)
                || (mapping.id.is_some() || key.is_some() || mapping.from.is_some()) && column::is_reserved(property)
            {
                let error = Error::usage(format!("`{property}` is reserved, and cannot be a property"));
                return Err(
                    self.blame(error.help("give it another name, as in `properties: {name: column}`"), ".properties")
                );
            }
            if !mapping.exclude.contains(source) {
                outputs.push(Output {
                    column: Column { inferred, ..Column::new(property, ty) },
                    value: Value::Column(source.clone()),
                });
            }
        }
        Ok(outputs)
    }

    fn identity(&mut self, name: &str, Columns(sources): &Columns, key: &str) -> Result<Output> {
        let parts = sources.iter().map(|source| self.column(source, key)).collect::<Result<Vec<_>>>()?;
        let ty = match parts.as_slice() {
            [] => return Err(self.blame(Error::usage("an id needs at least one column"), key)),
            // Whole numbers turn into floating-point ones in any data frame that has a gap.
            [only]
                if only.ty.is_integer() || name != column::KEY && matches!(only.ty, Type::Float32 | Type::Float64) =>
            {
                Type::Int64
            }
            [only] if only.ty == Type::Uuid => Type::Uuid,
            _ => Type::Text,
        };
        Ok(Output { column: Column::new(name, ty), value: Value::Identity(sources.clone()) })
    }
}

/// What identifies an edge, as far as the job or the source says.
fn edge_key(mapping: &Mapping, table: &Table) -> Option<EdgeKey> {
    let of_columns = |columns: &[String]| EdgeKey::Columns(property_names(mapping, columns).unwrap_or_default());
    match (mapping.key.as_ref().map(|key| key.0.as_slice()), &table.key) {
        (Some([]), _) => Some(EdgeKey::LastWins),
        (Some([only]), _) if only == ROW_KEY => Some(EdgeKey::Row),
        (Some(columns), _) => Some(of_columns(columns)),
        (None, _) if mapping.id.is_some() => Some(EdgeKey::Id),
        (None, Some(EdgeKey::Columns(columns))) => Some(of_columns(columns)),
        (None, Some(EdgeKey::Id) | None) => mapping.op.as_ref().map(|_| EdgeKey::LastWins),
        (None, key) => key.clone(),
    }
}

/// Puts each derived column in the first stage that needs it: the label's, the filter's or the last.
fn stages(derived: Vec<Derived>, for_label: BTreeSet<String>, for_filter: BTreeSet<String>) -> [Vec<Derived>; 3] {
    let mut needed = [for_label, for_filter, BTreeSet::new()];
    let mut written: [BTreeSet<String>; 3] = Default::default();
    let mut stages: [Vec<Derived>; 3] = Default::default();
    for step in derived.into_iter().rev() {
        let inputs = step.expression.as_ref().map_or(&[][..], Expression::inputs);
        // A step must also come before a later one that replaces a column which it reads.
        let belongs = |stage: &usize| {
            needed[*stage].contains(&step.name) || inputs.iter().any(|input| written[*stage].contains(input))
        };
        let stage = (0..2).find(belongs).unwrap_or(2);
        needed[stage].extend(inputs.iter().cloned());
        written[stage].insert(step.name.clone());
        stages[stage].insert(0, step);
    }
    stages
}
