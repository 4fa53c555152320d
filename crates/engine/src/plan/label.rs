//! The columns and rules of one label of a graph.

use std::collections::BTreeSet;

use graphferry_connector::{Load, Sink};
use graphferry_model::{Column, EdgeKey, Error, IdRule, Mode, Result, Role, Table, Type, column};

use crate::census::{Seen, is_beyond_double};
use crate::flow::{Flow, Flows};
use crate::graph::Graph;

/// The reserved columns that a graph is given, in their order.
const GRAPH_COLUMNS: [&str; 6] =
    [column::ID, column::FROM, column::TO, column::FROM_LABEL, column::TO_LABEL, column::KEY];

/// All that is known of one label of a graph.
pub struct Label<'a> {
    /// What the survey learnt of the graph.
    pub graph: &'a Graph<'a>,
    /// The flows of the phase.
    pub flows: &'a Flows,
    /// Those that feed the label.
    pub feeding: &'a [&'a Flow],
    /// What they gave it.
    pub seen: &'a Seen,
    /// The label as the target has it.
    pub before: Option<&'a Table>,
    /// The load replaces the stored label, and so must keep what that has.
    pub rewritten: bool,
    /// The survey saw only the first rows of a stream.
    pub is_stream: bool,
}

/// Fills in the columns and rules of a graph's label.
pub fn describe_label(load: &mut Load, label: &Label, notes: &mut Vec<String>) -> Result<()> {
    let &Label { flows, feeding, seen, before, rewritten, .. } = label;
    let blame = |error, key| feeding.iter().take(1).fold(error, |error, flow| flow.blame(error, key));
    let table = &mut load.table;
    if before.is_none() && matches!(load.mode, Mode::Update | Mode::Delete) {
        let error = Error::usage(format!("the target has no {} called `{}` to change", table.role, table.name));
        return Err(blame(error.help("check the label, or load it with `--mode upsert`"), ".label"));
    }

    if seen.stubs.is_some() && matches!(load.mode, Mode::Update | Mode::Delete) {
        let error = Error::usage(format!("edges need stub vertices of `{}`, but its mode creates none", table.name));
        return Err(blame(
            error.help("put the edges in a phase of their own, or choose another `--dangling`"),
            ".mode",
        ));
    }

    let is_needed = |column: &&Column| {
        column.required && !rewritten && before.is_some_and(|table| !table.primary_key.contains(&column.name))
    };
    if let Some(required) = before.filter(|_| seen.stubs.is_some()).and_then(|table| table.properties().find(is_needed))
    {
        let error =
            Error::usage(format!("edges need stub vertices of `{}`, but it requires `{}`", table.name, required.name));
        return Err(error.help("add the missing vertices, or choose another `--dangling`"));
    }

    let kept = before.filter(|_| rewritten);
    let mut columns = seen.columns(flows, kept.map_or(&[], |kept| &kept.columns), |name| {
        before.is_some_and(|table| table.column(name).is_some())
    });
    let is_complete = |given: &indexmap::IndexMap<String, _>| {
        columns.iter().all(|column| column::is_reserved(&column.name) || given.contains_key(&column.name))
    };
    load.partial = !seen.flows.values().all(is_complete);
    load.fresh = before.is_none_or(|table| table.rows == Some(0)) && !load.partial;
    if load.mode == Mode::Delete {
        // A delete adds no property. Those that make up a key are still needed to find the element.
        columns.retain(|column| {
            column::is_reserved(&column.name) || before.is_some_and(|table| table.column(&column.name).is_some())
        });
    }
    for column in columns.iter_mut().filter(|_| seen.stubs.is_none()) {
        let was_required = |before: &Table| before.column(&column.name).is_some_and(|stored| stored.required);
        column.required = match load.mode {
            Mode::Delete => before.is_some_and(was_required),
            _ => {
                feeding.iter().all(|flow| flow.requires(&column.name))
                    && before.is_none_or(|before| before.rows == Some(0) || was_required(before))
            }
        };
    }
    table.columns = columns;
    if let Some(kept) = kept {
        table.native = kept.native.clone().into_iter().chain(std::mem::take(&mut table.native)).collect();
        table.ttl = table.ttl.take().or_else(|| kept.ttl.clone());
        let others = kept.indexes.iter().filter(|old| table.indexes.iter().all(|new| new.name != old.name));
        let others = others.filter(|index| index.properties.iter().all(|property| table.column(property).is_some()));
        table.indexes = others.cloned().chain(table.indexes.clone()).collect();
    }
    if table.role == Role::Vertices {
        describe_vertices(table, label).map_err(|error| blame(error, ".id"))?;
    } else {
        describe_edges(table, label, notes);
    }
    table.columns.retain(|column| !column::is_reserved(&column.name) || GRAPH_COLUMNS.contains(&&*column.name));
    table
        .columns
        .sort_by_key(|column| GRAPH_COLUMNS.iter().position(|name| *name == column.name).unwrap_or(usize::MAX));

    let declared = feeding.iter().flat_map(|flow| &flow.table.columns).filter_map(|column| column.width);
    let width = declared.max().filter(|_| seen.id_width == 0).unwrap_or(seen.id_width);
    for id in table.columns.iter_mut().filter(|column| column::IDS.contains(&&*column.name) && !rewritten) {
        id.width = (id.ty.arrow() == Type::Text.arrow()).then_some(width);
    }

    let known =
        |name: &String| table.column(name).is_some() || before.is_some_and(|table| table.column(name).is_some());
    let used = load.update.keys().map(|name| (name, ".update"));
    let used = used.chain(table.indexes.iter().flat_map(|index| &index.properties).map(|name| (name, ".indexes")));
    match used
        .chain(table.ttl.iter().flat_map(|ttl| &ttl.from).map(|name| (name, ".ttl")))
        .find(|(name, _)| !known(name))
    {
        Some((name, key)) => {
            Err(blame(Error::unknown("property", name, table.properties().map(|column| &column.name)), key))
        }
        None => Ok(()),
    }
}

fn describe_vertices(table: &mut Table, label: &Label) -> Result<()> {
    table.ids = label.graph.rules.vertex_labels().get(table.name.as_str()).map_or(IdRule::Global, |label| label.rule);
    let stored_key = label.before.filter(|before| before.ids == table.ids).map(|before| before.primary_key.clone());
    let own_key =
        || label.feeding.iter().find_map(|flow| flow.id_properties()).filter(|_| table.ids == IdRule::PrimaryKey);
    table.primary_key = stored_key.or_else(own_key).unwrap_or_default();
    let key = &table.primary_key;
    let is_shuffled =
        |own: &Vec<String>| own != key && own.len() == key.len() && own.iter().all(|name| key.contains(name));
    let mut own_keys =
        label.feeding.iter().filter_map(|flow| flow.id_properties().or_else(|| Some(flow.mapping.id.clone()?.0)));
    if own_keys.any(|own| is_shuffled(&own)) {
        let error =
            Error::usage(format!("the id of `{}` lists the parts of its primary key in another order", table.name));
        return Err(error.help(format!("write `id: [{}]`, here and at the ends of edges", key.join(", "))));
    }
    if table.ids == IdRule::PrimaryKey && table.primary_key.is_empty() {
        let error = Error::usage(format!(
            "the id of `{}` is to be its primary key, but is not among its properties",
            table.name
        ));
        return Err(error.help("list the id's columns under `properties` too"));
    }
    Ok(())
}

fn describe_edges(table: &mut Table, label: &Label, notes: &mut Vec<String>) {
    let &Label { graph, seen, before, rewritten, .. } = label;
    let kept = before.filter(|_| rewritten);
    table.ids = IdRule::Global;
    table.key = graph.rules.settled_key(&table.name);
    table.links = seen
        .links
        .iter()
        .chain(kept.iter().flat_map(|kept| &kept.links))
        .cloned()
        .chain(label.feeding.iter().flat_map(|flow| graph.declared_links(flow)))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    if table.key == Some(EdgeKey::Row) && table.column(column::KEY).is_none() {
        table.columns.push(Column::new(column::KEY, Type::Int64));
    }

    let (labels, is_blank) = (graph.rules.vertex_labels(), label.feeding.iter().all(|flow| flow.is_blank()));
    for (side, name) in [column::FROM, column::TO].into_iter().enumerate() {
        let end_labels = table.links.iter().filter_map(|link| [&link.from, &link.to][side].as_deref());
        let id_types: Vec<_> =
            end_labels.map(|label| labels.get(label).and_then(|label| label.id_type.as_ref())).collect();
        let stored_type = kept.and_then(|kept| Some(&kept.column(name)?.ty));
        let all_numbers = id_types.iter().copied().flatten().chain(stored_type).all(Type::is_integer);
        if let Some(end) = table.columns.iter_mut().find(|column| column.name == name) {
            // An end that was found is a number if its label's ids are. A missing one can be anything.
            let fits = end.ty == Type::Int64 || seen.dangling == 0 && (stored_type.is_some() || !id_types.is_empty());
            end.ty = if all_numbers && fits { Type::Int64 } else { Type::Text };
            // With no rows, the type is a guess that the target might refuse.
            if let Some(stored) = before.filter(|_| is_blank).and_then(|before| before.column(name)) {
                end.ty = stored.ty.clone();
            }
        }
    }

    let name = &table.name;
    let decided = before.is_none() && label.feeding.iter().all(|flow| flow.key.is_none());
    match table.key {
        Some(EdgeKey::Row) if decided => {
            notes.push(format!("`{name}` repeats some pairs of vertices, so its edges are told apart by their values"))
        }
        Some(EdgeKey::Ends) if decided => {
            notes.push(format!("`{name}` repeats no pair of vertices, so its edges are identified by their ends"))
        }
        _ => {}
    }
    if seen.dangling > 0 && !label.is_stream {
        let (edges, verb) = if seen.dangling == 1 { ("edge", "names") } else { ("edges", "name") };
        notes.push(format!(
            "{}{} {edges} of `{name}` {verb} a vertex that is neither in the input nor at the target",
            if seen.dangling_is_estimated { "by a sample, about " } else { "" },
            seen.dangling
        ));
    }
}

/// Refuses to make doubles of a column of whole numbers if that would round one of them.
pub fn check_widening(sink: &dyn Sink, table: &Table, seen: &Seen, before: Option<&Table>) -> Result<()> {
    for name in table.properties().filter(|column| column.ty == Type::Float64).map(|column| column.name.as_str()) {
        let mut rounds = seen.flows.values().any(|columns| columns.get(name).is_some_and(|given| given.beyond_double));
        if before.and_then(|before| before.column(name)).is_some_and(|stored| stored.ty == Type::Int64) {
            for rows in sink.scan(table.role, &table.name, &[name])? {
                rounds |= is_beyond_double(rows?.column(0));
            }
        }
        if rounds {
            let message =
                format!("`{name}` of `{}` has fractions, and whole numbers too large for a double", table.name);
            return Err(
                Error::usage(message).help("declare one type for it under `types:`, such as `long` or `string`")
            );
        }
    }
    Ok(())
}
