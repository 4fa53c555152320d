//! INSERT, UPDATE, UPSERT and DELETE.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Expr, Parser, Run, Scope, Step, action};
use crate::standin::nebula::catalog::{Label, Of, Role, Space};
use crate::standin::nebula::fault::{Code, Fault, Result};
use crate::standin::nebula::key::Key;
use crate::standin::nebula::store::{Manner, Put, Store};
use crate::standin::nebula::value::{Name, Value, named};

fn id(space: &Space, id: &Expr, row: &[(Name, Value)]) -> Result<Vec<u8>> {
    space.id_bytes(&id.eval(row)).ok_or_else(|| Fault::failed(format_args!("Wrong vertex id type: {id}")))
}

pub fn halves(space: &Space, label: i32, [from, to, rank]: &[Expr; 3], row: &[(Name, Value)]) -> Result<[Key; 2]> {
    let Value::Int(rank) = rank.eval(row) else { return Err(Fault::semantic("Wrong rank type")) };
    Ok(space.edge_keys(&id(space, from, row)?, label, rank, &id(space, to, row)?))
}

fn no_schema(name: &str) -> Fault {
    Fault::semantic(format_args!("No schema found for `{name}'"))
}

fn manner(p: &mut Parser) -> Manner {
    Manner { if_not_exists: p.phrase("IF NOT EXISTS"), ignore_existed_index: p.eat("IGNORE_EXISTED_INDEX") }
}

/// A label, and its list of properties if it has one.
fn target(p: &mut Parser) -> Result<(Name, Option<Vec<Name>>)> {
    Ok((p.name()?, p.sees("(").then(|| p.enclosed(Parser::name)).transpose()?))
}

fn rows<'a, K>(p: &mut Parser<'a>, key: fn(&mut Parser<'a>) -> Result<K>) -> Result<Vec<(K, Vec<Expr>)>> {
    p.expect("VALUES")?;
    p.several(|p| Ok((key(p)?, p.expect(":").and_then(|()| p.enclosed(Parser::expr))?)))
}

fn checked(label: &Label, names: Option<Vec<Name>>) -> Result<Vec<Name>> {
    let names = names.unwrap_or_else(|| label.schema().columns.iter().map(|column| column.name.clone()).collect());
    match names.iter().find(|name| label.column(name).is_none()) {
        Some(name) => Err(Fault::semantic(format_args!("Unknown column `{name}' in schema"))),
        None => Ok(names),
    }
}

fn values(exprs: Vec<Expr>, count: usize) -> Result<Vec<Value>> {
    if exprs.len() != count {
        return Err(Fault::semantic("Column count doesn't match value count."));
    }
    let value = |expr: Expr| match expr {
        Expr::Constant(value) => Ok(value),
        _ if expr.has_name() => Err(Fault::semantic(format_args!("Insert wrong value: `{expr}'."))),
        _ => match expr.eval(&[]) {
            Value::Null(1..) => Err(Fault::failed(format_args!("Wrong value type: {expr}"))),
            value => Ok(value),
        },
    };
    exprs.into_iter().map(value).collect()
}

/// Each partition is written or not on its own, and one failure is told.
fn insert<'a>(run: &mut Run, space: i32, puts: impl Iterator<Item = Put<'a>>, manner: Manner) -> Result<()> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    puts.for_each(|put| parts.entry(put.key.part).or_default().push(put));
    let mut store = run.cluster.store(space)?;
    let failures =
        parts.iter().filter_map(|(part, puts)| store.reach(*part).and_then(|()| store.insert(puts, manner)).err());
    failures.reduce(|_, last| last).map_or(Ok(()), |code| Err(code.into()))
}

pub fn insert_vertices(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let manner = manner(p);
    let targets = if p.sees("VALUES") { Vec::new() } else { p.several(target)? };
    let (rows, space) = (rows(p, Parser::vid)?, scope.seen(Role::User)?);
    if targets.is_empty() {
        return Err(Fault::semantic("Insert vertex is forbidden, please specify the tag"));
    }
    let mut tags = Vec::new();
    for (name, names) in targets {
        let label = space.label(Of::Tag, &name).ok_or_else(|| no_schema(&name))?;
        tags.push((label.id, checked(label, names)?));
    }
    let count = tags.iter().map(|(_, names)| names.len()).sum();
    let rows = rows
        .into_iter()
        .map(|(vid, exprs)| Ok((id(&space, &vid, &[])?, values(exprs, count)?)))
        .collect::<Result<Vec<_>>>()?;
    action(move |run| {
        let mut puts = Vec::new();
        for (id, values) in &rows {
            let mut rest = &values[..];
            for (tag, names) in &tags {
                puts.push(Put {
                    key: space.tag_key(id, *tag),
                    names,
                    values: rest.split_off(..names.len()).unwrap_or_default(),
                });
            }
        }
        insert(run, space.id, puts.into_iter(), manner)
    })
}

pub fn insert_edges(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (manner, (name, names)) = (manner(p), target(p)?);
    let (written, space) = (rows(p, Parser::edge_key)?, scope.seen(Role::User)?);
    let label = space.cached(Of::Edge, &name)?;
    let (names, all, columns) = (checked(label, names)?, checked(label, None)?, &label.schema().columns);
    let places: Vec<_> = all.iter().map(|name| names.iter().rposition(|given| given == name)).collect();
    let mut rows = Vec::new();
    for (key, exprs) in written {
        let (keys, mut given) = (halves(&space, label.id, &key, &[])?, values(exprs, names.len())?);
        // graphd fills in the defaults of an edge, so that both halves get the same.
        let whole = columns.iter().zip(&places).map(|(column, place)| {
            let name = &column.name;
            match place.map(|at| std::mem::take(&mut given[at])).or_else(|| column.fallback()) {
                None => Err(Fault::semantic(format_args!(
                    "The property `{name}' is not nullable and has no default value."
                ))),
                Some(Value::Null(_)) if !column.nullable => {
                    Err(Fault::semantic(format_args!("The non-nullable property `{name}' could not be NULL.")))
                }
                Some(value) => Ok(value),
            }
        });
        rows.push((keys, whole.collect::<Result<Vec<_>>>()?));
    }
    action(move |run| {
        let puts = rows.iter().flat_map(|(keys, values)| keys.clone().map(|key| Put { key, names: &all, values }));
        insert(run, space.id, puts, manner)
    })
}

pub fn update(p: &mut Parser, scope: &mut Scope, upsert: bool) -> Result<Step> {
    let of = if p.eat("EDGE") { Of::Edge } else { p.expect("VERTEX").map(|()| Of::Tag)? };
    let (name, space) = (p.expect("ON").and_then(|()| p.name())?, scope.seen(Role::User)?);
    let label = space.label(of, &name).ok_or_else(|| no_schema(&name))?.id;
    let keys = match of {
        Of::Tag => vec![space.tag_key(&id(&space, &p.vid()?, &[])?, label)],
        Of::Edge => halves(&space, label, &p.edge_key()?, &[])?.into(),
    };
    p.expect("SET")?;
    let changes = p.several(|p| Ok((p.name()?, p.expect("=").and_then(|()| p.expr())?)))?;
    let condition = p.after("WHEN", Parser::expr)?;
    scope.depth += keys.len() - 1;
    action(move |run| {
        let mut store = run.cluster.store(space.id)?;
        Ok(keys.iter().try_for_each(|key| change(&mut store, key, &changes, condition.as_ref(), upsert))?)
    })
}

/// Updates a tag, or one half of an edge.
pub fn change(
    store: &mut Store,
    key: &Key,
    changes: &[(Name, Expr)],
    condition: Option<&Expr>,
    upsert: bool,
) -> Result<(), Code> {
    let label: Arc<Label> = store.space.numbered(key.of(), key.label)?.clone();
    let columns = &label.schema().columns;
    let unknown = |expr: &Expr| matches!(expr, Expr::Name(name) if label.column(name).is_none());
    if changes.iter().any(|(name, expr)| label.column(name).is_none() || expr.find(&unknown).is_some()) {
        return Err(label.of.pick(Code::NoTagProperty, Code::NoEdgeProperty));
    }
    let mut row = match store.get(key)? {
        Some((_, old)) if condition.is_some_and(|condition| condition.eval(&old) != Value::Bool(true)) => return Ok(()),
        Some((_, old)) => old.to_vec(),
        None if upsert => columns.iter().filter_map(|column| Some((column.name.clone(), column.fallback()?))).collect(),
        None => return Err(Code::NoKey),
    };
    // Each change sees those before it.
    for (name, expr) in changes {
        row.push((name.clone(), expr.eval(&row)));
    }
    let values: Option<Vec<_>> = columns.iter().map(|column| named(&row, &column.name).cloned()).collect();
    let values = values.ok_or(Code::InvalidField)?;
    if values.iter().any(|value| matches!(value, Value::Null(1..))) {
        Err(Code::InvalidData)
    } else {
        store.replace(key, &label, &values)
    }
}

pub fn delete(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let space = scope.seen(Role::User)?;
    scope.depth += 1;
    if p.eat("EDGE") {
        let (label, edges) = (space.cached(Of::Edge, &p.name()?)?.id, p.several(Parser::edge_key)?);
        return action(move |run| {
            for row in run.rows() {
                let mut store = run.cluster.store(space.id)?;
                for edge in &edges {
                    halves(&space, label, edge, &row)?.iter().try_for_each(|key| store.remove(key))?;
                }
            }
            Ok(())
        });
    }
    let whole = p.eat("VERTEX");
    let tags = if whole || p.phrase("TAG * FROM") {
        None
    } else {
        let names = p.expect("TAG").and_then(|()| p.several(Parser::name))?;
        p.expect("FROM")?;
        Some(names.iter().map(|name| Ok(space.cached(Of::Tag, name)?.id)).collect::<Result<Vec<_>>>()?)
    };
    let (vids, with_edges) = (p.several(Parser::vid)?, p.phrase("WITH EDGE"));
    scope.depth += if with_edges { 4 } else { 0 };
    action(move |run| {
        let rows = run.rows();
        let ids =
            rows.iter().flat_map(|row| vids.iter().map(|vid| id(&space, vid, row))).collect::<Result<Vec<_>>>()?;
        if !whole && ids.iter().any(|id| id.len() > space.vid.width()) {
            run.cluster.crash("DELETE TAG was given an id that is too long");
            return Err(Code::Unreachable.into());
        }
        let mut store = run.cluster.store(space.id)?;
        for id in ids {
            let found = store.kept_by(Of::Tag, &id)?.map(|(key, _)| key);
            let mut keys: Vec<_> =
                found.filter(|key| tags.as_ref().is_none_or(|tags| tags.contains(&key.label))).collect();
            for (key, _) in store.kept_by(Of::Edge, &id)?.filter(|_| with_edges) {
                let Some((rank, to)) = key.edge else { continue };
                keys.extend(space.edge_keys(&id, key.label, rank, space.unpadded(&to)));
            }
            keys.iter().try_for_each(|key| store.remove(key))?;
        }
        Ok(())
    })
}
