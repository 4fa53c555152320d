//! FETCH, GO, LOOKUP, and MATCH of one vertex or one edge.

use std::sync::Arc;

use super::project::{Projection, passes, sort_keys, sorted, window};
use super::write::halves;
use super::{Bindings, Expr, Parser, Scope, Step, query};
use crate::standin::nebula::catalog::{Index, Kind, Label, Of, Role, Space};
use crate::standin::nebula::fault::{Fault, Result};
use crate::standin::nebula::key::{Key, index_field, index_prefix};
use crate::standin::nebula::store::Store;
use crate::standin::nebula::value::{Edge, Name, Value, Vertex};

fn of_vertex(vertex: Arc<Vertex>) -> Bindings {
    let tags = vertex.tags.iter().map(|(name, props)| (name.clone(), Value::Map(props.clone())));
    tags.chain([("VERTEX".into(), Value::Vertex(vertex.clone()))]).collect()
}

fn of_edge(edge: Arc<Edge>) -> Bindings {
    vec![(edge.name.clone(), Value::Edge(edge.clone())), ("EDGE".into(), Value::Edge(edge))]
}

/// The ids that expressions give for each row of the input.
fn ids(space: &Space, vids: &[Expr], rows: &[Bindings]) -> Result<Vec<Vec<u8>>> {
    let wrong = || {
        Fault::semantic(format_args!(
            "Vid should be a {}",
            if space.vid == Kind::Int64 { "INT64" } else { "FIXED_STRING" }
        ))
    };
    rows.iter().flat_map(|row| vids.iter().map(|vid| space.id_bytes(&vid.eval(row)).ok_or_else(wrong))).collect()
}

/// Some labels, or all for `*`.
fn labels(p: &mut Parser, space: &Space, of: Of) -> Result<Vec<Arc<Label>>> {
    if p.eat("*") {
        Ok(space.labels(of).cloned().collect())
    } else {
        p.several(|p| space.cached(of, &p.name()?).cloned())
    }
}

pub fn fetch(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (space, start) = (scope.seen(Role::Guest)?, p.at);
    let edges = p.name().is_ok() && p.vid().is_ok() && p.sees("->");
    p.at = start;
    let labels = labels(p, &space, if edges { Of::Edge } else { Of::Tag })?;
    if edges {
        let (keys, projection) = (p.several(Parser::edge_key)?, Projection::yielded(p, &labels, &["EDGE"], None)?);
        return query(move |run| {
            let (input, store, mut rows) = (run.rows(), projection.store(run, &space)?, Vec::new());
            for (row, key) in input.iter().flat_map(|row| keys.iter().map(move |key| (row, key))) {
                let [key, _] = halves(&space, labels[0].id, key, row)?;
                rows.extend(store.get(&key)?.map(|found| of_edge(store.edge(&key, found))));
            }
            Ok(projection.apply(rows))
        });
    }
    let (vids, projection) = (p.several(Parser::vid)?, Projection::yielded(p, &labels, &["VERTEX"], None)?);
    query(move |run| {
        let (ids, store, mut rows) = (ids(&space, &vids, &run.rows())?, projection.store(run, &space)?, Vec::new());
        labels.iter().try_for_each(|label| store.space.numbered(Of::Tag, label.id).map(drop))?;
        for id in ids {
            let (wanted, others): (Vec<_>, Vec<_>) =
                store.kept_by(Of::Tag, &id)?.partition(|(key, _)| labels.iter().any(|label| label.id == key.label));
            let tags: Vec<_> = wanted.iter().filter_map(|(key, row)| store.read(key, row)).collect();
            // A vertex that has only other tags gives a row too, even if those have expired.
            if !tags.is_empty() || others.iter().any(|(key, _)| store.space.numbered(Of::Tag, key.label).is_ok()) {
                rows.push(of_vertex(Arc::new(Vertex { id: space.id_value(&id), tags })));
            }
        }
        Ok(projection.apply(rows))
    })
}

pub fn go(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (space, vids) = (scope.seen(Role::Guest)?, p.several(Parser::vid)?);
    let labels = p.expect("OVER").and_then(|()| labels(p, &space, Of::Edge))?;
    let types: Vec<_> = labels.iter().map(|label| label.id).collect();
    let signs: &[i32] = if p.eat("REVERSELY") {
        &[-1]
    } else if p.eat("BIDIRECT") {
        &[-1, 1]
    } else {
        &[1]
    };
    let filter = p.after("WHERE", Parser::expr)?;
    let projection = Projection::yielded(p, &labels, &["EDGE", "$^", "$$"], filter.as_ref())?;
    let is_end = |expr: &Expr| matches!(expr, Expr::Name(name) if matches!(&**name, "$^" | "$$"));
    let wants_ends = projection.find(&is_end).is_some() || filter.iter().any(|filter| filter.find(&is_end).is_some());
    query(move |run| {
        let (mut ids, store, mut rows) = (ids(&space, &vids, &run.rows())?, projection.store(run, &space)?, Vec::new());
        types.iter().try_for_each(|&id| store.space.numbered(Of::Edge, id).map(drop))?;
        ids.sort();
        ids.dedup();
        for id in &ids {
            for (key, row) in store
                .kept_by(Of::Edge, id)?
                .filter(|(key, _)| types.contains(&key.label.abs()) && signs.contains(&key.label.signum()))
            {
                let Some(edge) = store.read(&key, row).map(|found| store.edge(&key, found)) else { continue };
                // A loop is given once.
                if signs.len() == 2 && !edge.forward && edge.from == edge.to {
                    continue;
                }
                let mut row = of_edge(edge.clone());
                for (name, id) in [("$^", &edge.from), ("$$", &edge.to)].into_iter().filter(|_| wants_ends) {
                    let vertex =
                        end(&store, id)?.unwrap_or_else(|| Arc::new(Vertex { id: id.clone(), tags: Vec::new() }));
                    row.push((name.into(), Value::Vertex(vertex)));
                }
                rows.extend(passes(filter.as_ref(), &row).then_some(row));
            }
        }
        Ok(projection.apply(rows))
    })
}

fn end(store: &Store, id: &Value) -> Result<Option<Arc<Vertex>>> {
    Ok(store.vertex(&store.space.id_bytes(id).unwrap_or_default())?.map(Arc::new))
}

/// For `label.property == constant`: an index that can answer alone, and the value as that holds it.
fn exact_search<'a>(mut indexes: impl Iterator<Item = &'a Index>, filter: &Expr) -> Option<(&'a Index, Vec<u8>)> {
    let Expr::Operator("==", operands) = filter else { return None };
    let ((_, name), value) = (operands[0].as_property()?, operands[1].eval(&[]));
    let index = indexes.find(|index| index.fields.first().is_some_and(|field| field.name == *name))?;
    let kind = index.fields[0].kind;
    let exact = match &value {
        Value::Text(bytes) => bytes.len() < kind.width(),
        Value::Int(_) => kind.to_string().starts_with("int"),
        _ => false,
    };
    exact.then(|| (index, index_field(kind, &value)))
}

pub fn lookup(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (space, name) = (scope.seen(Role::Guest)?, p.name()?);
    let label: Arc<Label> =
        space.labels.get(&name).ok_or_else(|| Fault::failed(format_args!("Schema not exist: {name}")))?.clone();
    let mut filter = p.after("WHERE", Parser::expr)?;
    let projection =
        Projection::yielded(p, std::slice::from_ref(&label), &[label.of.pick("VERTEX", "EDGE")], filter.as_ref())?;
    let indexes = || space.indexes.iter().filter(|index| index.label == name);
    let smallest = indexes()
        .min_by_key(|index| index.fields.len())
        .ok_or_else(|| Fault::failed("There is no index to use at runtime"))?;
    // The row is then not looked at, so an entry that is out of date is found.
    let exact = filter.as_ref().and_then(|filter| exact_search(indexes(), filter)).inspect(|_| filter = None);
    let (index, value) = exact.map_or((smallest.clone(), Vec::new()), |(index, value)| (index.clone(), value));
    query(move |run| {
        let (store, mut rows) = (projection.store(run, &space)?, Vec::new());
        store.index(index.id)?;
        for part in 1..=space.partitions {
            store.reach(part)?;
            let entries = store.range([index_prefix(&index, part), value.clone()].concat(), None);
            for (key, expires) in entries.filter_map(|(entry, ttl)| {
                Some((Key::indexed(&space, label.of, label.id, part, entry)?, !ttl.is_empty()))
            }) {
                let Some(found) = store.get(&key)?.or_else(|| (!expires).then(|| (name.clone(), Arc::default())))
                else {
                    continue;
                };
                let row = match label.of {
                    Of::Tag => of_vertex(Arc::new(Vertex { id: space.id_value(&key.from), tags: vec![found] })),
                    Of::Edge => of_edge(store.edge(&key, found)),
                };
                rows.extend(passes(filter.as_ref(), &row).then_some(row));
            }
        }
        Ok(projection.apply(rows))
    })
}

/// A vertex or an edge in a pattern.
struct Element {
    variable: Option<Name>,
    labels: Vec<Arc<Label>>,
}

impl Element {
    fn read(p: &mut Parser, space: &Space, of: Of) -> Result<Self> {
        p.expect(of.pick("(", "["))?;
        let (variable, mut labels) = (p.name().ok(), Vec::new());
        while p.phrase("| :") || p.eat(":") || p.eat("|") {
            let name = p.name()?;
            let unknown = || Fault::semantic(format_args!("`{name}': Unknown {}", of.pick("tag", "edge type")));
            labels.push(space.label(of, &name).ok_or_else(unknown)?.clone());
        }
        p.expect(of.pick(")", "]")).map(|()| Self { variable, labels })
    }

    fn bind(&self, value: Value) -> Option<(Name, Value)> {
        Some((self.variable.clone()?, value))
    }

    /// The vertex, if it has a tag and all of these.
    fn vertex(&self, store: &Store, id: &Value) -> Result<Option<Arc<Vertex>>> {
        let has = |vertex: &Vertex, label: &Label| vertex.tags.iter().any(|(name, _)| *name == label.name);
        Ok(end(store, id)?.filter(|vertex| self.labels.iter().all(|label| has(vertex, label))))
    }
}

struct Pattern {
    path: Option<Name>,
    first: Element,
    /// The edge, whether it points onward, and the second vertex.
    step: Option<(Element, bool, Element)>,
    filter: Option<Expr>,
    limit: Option<i64>,
}

impl Pattern {
    fn vertices(&self, store: &Store) -> Result<Vec<Bindings>> {
        let wanted = |key: &Key| self.first.labels.first().is_none_or(|label| label.id == key.label);
        let mut ids: Vec<_> = store
            .all(Of::Tag)?
            .filter(|(key, _)| wanted(key))
            .map(|(key, _)| store.space.id_value(&key.from))
            .collect();
        ids.dedup();
        let mut rows = Vec::new();
        for id in &ids {
            let row =
                self.first.vertex(store, id)?.map(|vertex| Vec::from_iter(self.first.bind(Value::Vertex(vertex))));
            rows.extend(row.filter(|row| passes(self.filter.as_ref(), row)));
        }
        Ok(rows)
    }

    /// Also counts the edges that were scanned, before those without a vertex at their end are hidden.
    fn edges(
        &self,
        store: &Store,
        (edge, onward, second): &(Element, bool, Element),
    ) -> Result<(Vec<Bindings>, usize)> {
        // Only then does the server start from the edges, and never look for the first vertex.
        let indexed =
            matches!(&edge.labels[..], [label] if store.space.indexes.iter().any(|index| index.label == label.name));
        let scans = (self.limit.is_some() || indexed) && self.first.variable.is_none() && self.first.labels.is_empty();
        let early = self.filter.as_ref().filter(|_| scans && second.variable.is_none());
        let wanted = |id: i32| {
            (id > 0) == *onward && (edge.labels.is_empty() || edge.labels.iter().any(|label| label.id == id.abs()))
        };
        let (mut rows, mut counts) = (Vec::new(), vec![0; store.space.partitions as usize + 1]);
        for (key, row) in store.all(Of::Edge)?.filter(|(key, _)| wanted(key.label)) {
            let Some(found) = store.read(&key, row).map(|found| store.edge(&key, found)) else { continue };
            let (mut row, count) =
                (Vec::from_iter(edge.bind(Value::Edge(found.clone()))), &mut counts[key.part as usize]);
            if !passes(early, &row) || (scans && second.variable.is_none() && Some(*count) == self.limit) {
                continue;
            }
            *count += 1;
            let Some(to) = second.vertex(store, &found.to)? else { continue };
            row.extend(second.bind(Value::Vertex(to.clone())));
            if !scans {
                let Some(from) = self.first.vertex(store, &found.from)? else { continue };
                row.extend(self.first.bind(Value::Vertex(from.clone())));
                row.extend(self.path.clone().map(|path| (path, Value::Path(from, found, to))));
            }
            rows.extend((early.is_some() || passes(self.filter.as_ref(), &row)).then_some(row));
        }
        Ok((rows, counts.iter().sum::<i64>() as usize))
    }
}

pub fn pattern(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (space, path) = (scope.seen(Role::Guest)?, p.name().ok().filter(|_| p.eat("=")));
    let (first, mut step) = (Element::read(p, &space, Of::Tag)?, None);
    let onward = p.eat("-");
    if onward || p.eat("<-") {
        let edge = Element::read(p, &space, Of::Edge)?;
        p.expect(if onward { "->" } else { "-" })?;
        step = Some((edge, onward, Element::read(p, &space, Of::Tag)?));
    }
    let (filter, projection) =
        (p.after("WHERE", Parser::expr)?, p.expect("RETURN").and_then(|()| Projection::read(p))?);
    let keys = p.after("ORDER BY", sort_keys)?.unwrap_or_default();
    let (skip, limit) = (p.after("SKIP", Parser::integer)?, p.after("LIMIT", Parser::integer)?);
    let elements = step.iter().flat_map(|(edge, _, second)| [edge, second]).chain([&first]);
    let names: Vec<_> = elements.filter_map(|element| element.variable.as_deref()).chain(path.as_deref()).collect();
    projection.uses_only(&names, filter.as_ref())?;
    let pushed = limit.filter(|_| keys.is_empty()).map(|limit| limit.saturating_add(skip.unwrap_or(0)));
    let pattern = Pattern { path, first, step, filter, limit: pushed };
    query(move |run| {
        let store = run.cluster.store(space.id)?;
        let rows = match &pattern.step {
            None => pattern.vertices(&store)?,
            Some(step) => {
                let (rows, scanned) = pattern.edges(&store, step)?;
                run.counts.push(("ScanEdges", scanned));
                rows
            }
        };
        Ok(window(sorted(projection.apply(rows), &keys)?, skip, limit))
    })
}
