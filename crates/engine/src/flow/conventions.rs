//! Fills in what a mapping leaves out, from a table's reserved and conventional columns.

use graphferry_job::{Columns, End, Label, Mapping, Properties};
use graphferry_model::{Error, IdRule, Result, Role, Table, column};

use crate::input::fixed_label;

/// The key that keeps every edge row.
pub const ROW_KEY: &str = "~row";

/// The columns of an edge's ends, in the order that they are tried.
const ENDS: [[&str; 2]; 8] = [
    [column::FROM, column::TO],
    ["from", "to"],
    ["src", "dst"],
    ["source", "target"],
    ["from_id", "to_id"],
    ["src_id", "dst_id"],
    ["source_id", "target_id"],
    ["start_id", "end_id"],
];

/// The column that is called `name`, in that letter case or else in any.
fn find(table: &Table, name: &str) -> Option<String> {
    let any_case = || table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
    table.column(name).or_else(any_case).map(|column| column.name.clone())
}

fn id(table: &Table) -> Option<String> {
    find(table, column::ID).or_else(|| find(table, "id"))
}

fn ends(table: &Table) -> Option<[String; 2]> {
    ENDS.iter().find_map(|[from, to]| Some([find(table, from)?, find(table, to)?]))
}

/// What a table's rows are in a graph, if its columns show that.
pub fn role(table: &Table) -> Option<Role> {
    match table.role {
        Role::Rows if table.column(column::ID).is_some() && table.column(column::FROM).is_none() => {
            Some(Role::Vertices)
        }
        Role::Rows if ends(table).is_some() => Some(Role::Edges),
        Role::Rows => id(table).map(|_| Role::Vertices),
        role => Some(role),
    }
}

/// The error for a table that a graph cannot take without a mapping.
pub fn no_role(table: &Table) -> Error {
    let columns: Vec<_> = table.columns.iter().take(12).map(|column| format!("`{}`", column.name)).collect();
    Error::usage(format!("cannot tell if `{}` holds vertices or edges; its columns are {}", table.name, columns.join(", ")))
        .help("vertices need a column `id`, and edges `from` and `to`; or name the columns in a job file, which `graphferry init` drafts")
}

/// The mapping with its label, id, ends, key, operation and properties spelled out.
pub fn complete(mapping: &Mapping, role: Role, table: &Table) -> Result<Mapping> {
    let mut mapping = mapping.clone();
    let reserved = |name: &str| table.column(name).map(|column| column.name.clone());
    let label_in = |name: &str| reserved(name).map(|column| Label::Column { column });
    let one = |name: String| Columns(vec![name]);
    let missing = |what: &str, fix: &str| Error::usage(format!("cannot tell {what} of `{}`", table.name)).help(fix);

    let own_label = label_in(column::LABEL).filter(|_| role != Role::Rows);
    mapping.label = mapping.label.or(own_label).or_else(|| Some(Label::Fixed(table.label().to_owned())));
    if role == Role::Vertices && mapping.id.is_none() {
        mapping.id = Some(one(id(table).ok_or_else(|| missing("the id", "add `id: COLUMN`"))?));
    }
    if role == Role::Edges {
        let says_all = mapping.key.is_some() && mapping.properties.is_some();
        let sides = [(&mut mapping.from, column::FROM_LABEL), (&mut mapping.to, column::TO_LABEL)];
        let plain = sides.iter().all(|(end, _)| end.is_none());
        for (side, (end, label_column)) in sides.into_iter().enumerate() {
            let end = match end {
                Some(end) => end,
                None => {
                    let ends = ends(table).ok_or_else(|| missing("the ends", "add `from: COLUMN` and `to: COLUMN`"))?;
                    end.insert(End { label: None, id: one(ends[side].clone()) })
                }
            };
            end.label = end.label.take().or_else(|| label_in(label_column));
        }
        // A source that has settled its edges' identity is followed as it is.
        if mapping.key.is_none() && table.key.is_none() {
            mapping.key = reserved(column::KEY).map(one);
        }
        if mapping.id.is_none() && !says_all {
            let plain_id = || id(table).filter(|_| plain && mapping.key.is_none() && table.role == Role::Rows);
            mapping.id = reserved(column::ID).or_else(plain_id).filter(|id| !mapping.exclude.contains(id)).map(one);
        }
    }
    if role != Role::Rows {
        mapping.op = mapping.op.or_else(|| reserved(column::OP));
    }
    if mapping.properties.is_none() {
        mapping.properties = Some(default_properties(&mapping, role, table));
    }
    Ok(mapping)
}

/// Every column that has no other job. The parts of a composite id stay properties, since the id
/// holds them only as text.
fn default_properties(mapping: &Mapping, role: Role, table: &Table) -> Properties {
    let ends = [&mapping.from, &mapping.to].into_iter().flatten();
    let labels = ends.clone().map(|end| &end.label).chain([&mapping.label]).flatten();
    let mut taken: Vec<&String> =
        labels.filter_map(|label| if let Label::Column { column } = label { Some(column) } else { None }).collect();
    taken.extend(ends.flat_map(|end| &end.id.0));
    let keeps_id = mapping.ids == Some(IdRule::PrimaryKey);
    taken.extend(mapping.id.iter().filter(|id| id.0.len() == 1 && !keeps_id).flat_map(|id| &id.0));
    taken.extend(&mapping.op);
    taken.extend(&mapping.exclude);
    let names = table.columns.iter().map(|column| &column.name).chain(mapping.compute.keys());
    let kept = names.filter(|name| !taken.contains(name) && (role == Role::Rows || !column::is_reserved(name)));
    Properties(kept.map(|name| (name.clone(), name.clone())).collect())
}

/// The one of `names` that differs from `name` only in letter case, unless `name` itself is among them.
fn twin<'a>(name: &str, names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let lower = name.to_lowercase();
    let mut twins = names.filter(|other| other.to_lowercase() == lower);
    twins.next().filter(|first| *first != name && twins.all(|other| other == *first))
}

/// Refuses to make a second label of `Item.csv` beside `item`. To take one for the other could empty the wrong label.
pub fn check_label_case(mapping: &Mapping, table: &Table, stored: &[&Table]) -> Result<()> {
    let is_text = table.columns.iter().any(|column| column.inferred);
    let Some(label) = fixed_label(mapping).filter(|_| is_text) else { return Ok(()) };
    let names = || stored.iter().map(|stored| &stored.name);
    twin(label, names()).map_or(Ok(()), |known| {
        Err(Error::usage(format!("`{label}` would be a new label beside `{known}`, which differs only in letter case"))
            .help("rename the file, or say which is meant with `label:` in a job file, which `graphferry init` drafts"))
    })
}

/// Gives the columns of a plain header the letter case that their properties have at the target, and says so.
pub fn match_property_case(mapping: &mut Mapping, table: &Table, stored: &[&Table]) -> Option<String> {
    let label = fixed_label(mapping).cloned();
    let labels = stored.iter().filter(|stored| label.as_ref().is_none_or(|label| *label == stored.name));
    let known = labels.flat_map(|label| &label.columns).map(|column| &column.name);
    let own = std::mem::take(&mut mapping.properties.as_mut()?.0);
    let mut changed = Vec::new();
    let respelled = own.iter().map(|(property, source)| {
        let is_plain = table.column(source).is_some_and(|column| column.inferred);
        let is_alone = || own.keys().filter(|other| other.to_lowercase() == property.to_lowercase()).count() == 1;
        let stored = twin(property, known.clone()).filter(|_| is_plain && is_alone());
        changed.extend(stored.map(|stored| format!("`{property}` as `{stored}`")));
        (stored.unwrap_or(property).clone(), source.clone())
    });
    mapping.properties = Some(Properties(respelled.collect()));
    (!changed.is_empty()).then(|| format!("{}: loads {}, as the target spells it", table.name, changed.join(", ")))
}

/// In words, what was made of a table that has only conventional columns.
pub fn describe(mapping: &Mapping, role: Role, table: &Table) -> Option<String> {
    let names = |columns: &Columns| format!("`{}`", columns.0.join("`, `"));
    let own_id = mapping.id.as_ref().map(|id| format!(", with the id in {}", names(id))).unwrap_or_default();
    let ends = mapping.from.as_ref().zip(mapping.to.as_ref());
    let ends = ends.map(|(from, to)| format!(" from {} to {}", names(&from.id), names(&to.id))).unwrap_or_default();
    (table.role != role).then(|| format!("`{}` is read as {role}{ends}{own_id}", table.name))
}
