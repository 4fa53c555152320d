//! USE, CREATE, ALTER and DROP.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::{Expr, Parser, Run, Scope, Step, action, no_such_space};
use crate::standin::nebula::catalog::{Column, Index, KINDS, Kind, Label, Of, Role, Schema, Space};
use crate::standin::nebula::fault::{Fault, Result};
use crate::standin::nebula::geography::SHAPES;
use crate::standin::nebula::key::Key;
use crate::standin::nebula::row::{convert, cut};
use crate::standin::nebula::value::{Name, Value};

const INVALID: &str = "Invalid param!";
const UNSUPPORTED: &str = "Unsupported!";
const INDEXED: &str = "Related index exists, please drop index first";

/// Fails with metad's words unless all is well.
fn ensure(well: bool, words: &str) -> Result<()> {
    if well { Ok(()) } else { Err(Fault::failed(words)) }
}

/// Changes the chosen space.
fn change(scope: &Scope, edit: impl FnOnce(&mut Space) -> Result<()> + 'static) -> Result<Step> {
    let name = scope.allow(Role::Dba)?.clone();
    action(move |run: &mut Run| {
        run.cluster.change(|catalog| edit(Arc::make_mut(catalog.spaces.get_mut(&name).ok_or_else(no_such_space)?)))
    })
}

pub fn choose(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let name = p.name()?;
    if !scope.created.contains(&name) {
        scope.find(&name)?;
    }
    scope.space = Some(name.clone());
    action(move |run| run.named(&name).map(|_| run.session.space = Some(name)))
}

fn kind(p: &mut Parser) -> Result<Kind> {
    let int = [(Kind::Int64, "int", 0, 0)];
    let Some(&(kind, ..)) = KINDS.iter().chain(&int).find(|(_, name, ..)| p.eat(name)) else { return p.unexpected() };
    match kind {
        Kind::Fixed(_) => p.between("(", ")", |p| p.integer_in(1..=32767)).map(|width| Kind::Fixed(width as u16)),
        Kind::Geography(_) => {
            Ok(Kind::Geography((1..4).find(|&shape| p.phrase(&format!("( {} )", SHAPES[shape]))).unwrap_or(0) as u8))
        }
        _ => Ok(kind),
    }
}

pub fn create_space(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (tolerant, name) = (p.phrase("IF NOT EXISTS"), p.name()?);
    let (mut partitions, mut replicas, mut vid) = (100, 1, None);
    if p.sees("(") {
        p.enclosed(|p| match () {
            () if p.phrase("partition_num =") => p.integer().map(|number| partitions = number),
            () if p.phrase("replica_factor =") => p.integer().map(|number| replicas = number),
            () if p.phrase("vid_type =") => kind(p).map(|kind| vid = Some(kind)),
            () if p.phrase("charset = utf8") || p.phrase("collate = utf8_bin") => Ok(()),
            () => p.unexpected(),
        })?;
    }
    let comment = p.after("COMMENT =", Parser::comment)?;
    scope.god("write space")?;
    let vid = match vid {
        None => Err("space vid_type must be specified explicitly"),
        _ if partitions < 1 => Err("Partition_num value should be greater than zero"),
        _ if replicas < 1 => Err("Replica_factor value should be greater than zero"),
        Some(vid @ (Kind::Int64 | Kind::Fixed(1..))) => Ok(vid),
        Some(_) => Err("Only support FIXED_STRING or INT64 vid type"),
    };
    let (vid, partitions, replicas) = (vid.map_err(Fault::semantic)?, partitions as u32, replicas as usize);
    scope.created.push(name.clone());
    action(move |run| {
        if run.cluster.catalog().spaces.contains_key(&name) {
            return ensure(tolerant, "Existed!");
        }
        ensure(replicas <= run.cluster.config.storaged, "Host not enough!")?;
        let (id, labels, indexes) = (run.cluster.next_id(), BTreeMap::new(), Vec::new());
        let space = Space { id, name: name.clone(), partitions, replicas, vid, comment, labels, indexes, last_id: id };
        run.cluster.make_folders(Some(&space)).map_err(Fault::failed)?;
        run.cluster.change(|catalog| {
            catalog.spaces.insert(name, Arc::new(space));
            Ok(())
        })
    })
}

pub fn drop_space(p: &mut Parser, scope: &mut Scope, only_data: bool) -> Result<Step> {
    let (tolerant, name) = (p.phrase("IF EXISTS"), p.name()?);
    scope.god("write space")?;
    action(move |run| {
        let Ok(space) = run.named(&name) else { return if tolerant { Ok(()) } else { Err(no_such_space()) } };
        // The range that CLEAR removes stops short of the id -1.
        let stays = |key: &[u8]| {
            only_data && Key::decode(&space, key).is_some_and(|key| key.from.iter().all(|&byte| byte == 0xff))
        };
        run.cluster.entries.entry(space.id).or_default().retain(|key, _| stays(key));
        if only_data {
            return Ok(());
        }
        run.session.space.take_if(|chosen| *chosen == name);
        run.cluster.change(|catalog| catalog.spaces.remove(&name).map(|_| ()).ok_or_else(no_such_space))
    })
}

fn columns(p: &mut Parser) -> Result<Vec<Column>> {
    let columns = p.enclosed(|p| {
        let mut column = Column { name: p.name()?, kind: kind(p)?, nullable: true, default: None, comment: None };
        loop {
            match () {
                () if p.eat("NULL") => column.nullable = true,
                () if p.phrase("NOT NULL") => column.nullable = false,
                () if p.eat("DEFAULT") => column.default = Some(p.expr()?.folded()),
                () if p.eat("COMMENT") => column.comment = Some(p.comment()?),
                () => return Ok(column),
            }
        }
    })?;
    let mut names = HashSet::new();
    if let Some(twice) = columns.iter().find(|column| !names.insert(&column.name)) {
        return Err(Fault::semantic(format_args!("Duplicate column name `{}'", twice.name)));
    }
    match columns.iter().filter_map(|column| column.default.as_ref()).find(|default| default.has_name()) {
        Some(default) => Err(Fault::semantic(format_args!("Wrong default value expression `{default}'"))),
        None => Ok(columns),
    }
}

/// metad takes a default only of the column's own type, and cuts one that is too long.
fn check_default(column: &mut Column) -> Result<()> {
    let Some(value) = column.default.as_ref().map(|default| default.eval(&[])) else { return Ok(()) };
    if let (Kind::Fixed(width), Value::Text(bytes)) = (column.kind, &value) {
        column.default = Some(Expr::Constant(Value::Text(cut(bytes, width.into()).to_vec())));
    }
    let fits = match (column.kind, &value) {
        (_, Value::Null(kind)) => column.nullable && *kind == 0,
        (Kind::Bool, _) | (_, Value::Bool(_)) => column.kind == Kind::Bool && matches!(value, Value::Bool(_)),
        (kind, _) => {
            matches!(kind, Kind::Float | Kind::Double) == matches!(value, Value::Float(_))
                && convert(kind, &value).is_ok()
        }
    };
    ensure(fits, INVALID)
}

/// The TTL and the comment after the columns.
fn settings(p: &mut Parser) -> Result<Schema> {
    let mut schema = Schema::default();
    if ["TTL_DURATION", "TTL_COL", "COMMENT"].iter().any(|word| p.sees(word)) {
        p.several(|p| match () {
            () if p.phrase("TTL_DURATION =") => {
                p.integer_in(0..=i64::MAX).map(|seconds| schema.ttl_duration = Some(seconds))
            }
            () if p.phrase("TTL_COL =") => p.string().map(|name| schema.ttl_column = Some(name)),
            () if p.phrase("COMMENT =") => p.comment().map(|text| schema.comment = Some(text)),
            () => p.unexpected(),
        })?;
    }
    Ok(schema)
}

fn check_schema(schema: &mut Schema) -> Result<()> {
    schema.columns.iter_mut().try_for_each(check_default)?;
    let Some(name) = schema.ttl_column.as_deref().filter(|name| !name.is_empty()) else {
        return ensure(schema.ttl_duration.unwrap_or(0) == 0, "Implicit ttl_col not support");
    };
    let kind = schema.columns.iter().find(|column| &*column.name == name).map(|column| column.kind);
    ensure(kind.is_some(), "Ttl column name not exist in columns")?;
    ensure(matches!(kind, Some(Kind::Int64 | Kind::Timestamp)), "Ttl column type illegal")
}

pub fn create(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (of, index, tolerant, name) = (p.of()?, p.eat("INDEX"), p.phrase("IF NOT EXISTS"), p.name()?);
    if index {
        return create_index(p, scope, of, name, tolerant);
    }
    let mut schema = Schema { columns: columns(p)?, ..settings(p)? };
    change(scope, move |space| {
        if let Some(old) = space.labels.get(&name) {
            return ensure(old.of == of, "Schema with same name exists").and(ensure(tolerant, "Existed!"));
        }
        check_schema(&mut schema)?;
        let label = Label { id: space.next_id(), of, name: name.clone(), versions: vec![schema] };
        space.labels.insert(name, Arc::new(label));
        Ok(())
    })
}

fn create_index(p: &mut Parser, scope: &Scope, of: Of, name: Name, tolerant: bool) -> Result<Step> {
    let label = p.expect("ON").and_then(|()| p.name())?;
    let asked = p.enclosed(|p| {
        Ok((p.name()?, p.sees("(").then(|| p.enclosed(Parser::integer)).transpose()?.and_then(|mut one| one.pop())))
    })?;
    let parameter =
        |p: &mut Parser| Ok(format!("{} = {}", p.name()?.to_lowercase(), p.expect("=").and_then(|()| p.integer())?));
    let mut parameters = p.after("WITH", |p| p.enclosed(parameter))?.unwrap_or_default();
    // The level is shown before the cells.
    parameters.sort_by(|a, b| b.cmp(a));
    let comment = p.after("COMMENT", Parser::comment)?;
    change(scope, move |space| {
        let same = |index: &Index| {
            index.label == label && index.fields.iter().map(|field| &field.name).eq(asked.iter().map(|(name, _)| name))
        };
        if space.indexes.iter().any(|index| index.name == name || same(index)) {
            return ensure(tolerant, "Existed!");
        }
        let distinct: HashSet<_> = asked.iter().map(|(name, _)| name).collect();
        ensure(asked.len() <= 16 && distinct.len() == asked.len(), INVALID)?;
        let mut fields = Vec::new();
        for (name, length) in &asked {
            let column = space.described(of, &label)?.column(name).ok_or_else(|| Fault::failed("Key not existed!"))?;
            let kind = match (column.kind, *length) {
                (Kind::String, Some(length @ 1..=256)) => Kind::Fixed(length as u16),
                (Kind::String | Kind::Fixed(_), Some(_)) => return Err(Fault::failed(UNSUPPORTED)),
                (Kind::String | Kind::Duration, None) | (_, Some(_)) => return Err(Fault::failed(INVALID)),
                (kind, None) => {
                    ensure(asked.len() == 1 || !matches!(kind, Kind::Geography(_)), UNSUPPORTED).map(|()| kind)?
                }
            };
            fields.push(Column { kind, ..column.clone() });
        }
        space.described(of, &label)?;
        let index = Index { id: space.next_id(), of, name, label, fields, parameters, comment };
        space.indexes.push(index);
        Ok(())
    })
}

fn widens(old: Kind, new: Kind) -> bool {
    use Kind::{Double, Fixed, Float, Int8, Int16, Int32, Int64};
    match (old, new) {
        (Int8 | Int16 | Int32, Int16 | Int32 | Int64) | (Fixed(_), Fixed(_)) => old.width() <= new.width(),
        (Fixed(_), Kind::String) | (Float, Double) => true,
        _ => old == new,
    }
}

pub fn alter(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (of, name) = (p.of()?, p.name()?);
    let (mut added, mut changed, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
    while ["ADD", "CHANGE", "DROP"].iter().any(|word| p.sees(word)) {
        added.extend(p.after("ADD", columns)?.unwrap_or_default());
        changed.extend(p.after("CHANGE", columns)?.unwrap_or_default());
        dropped.extend(p.after("DROP", |p| p.enclosed(Parser::name))?.unwrap_or_default());
        p.eat(",");
    }
    let settings = settings(p)?;
    if let Some(column) = added.iter().chain(&changed).find(|column| column.fallback().is_none()) {
        return Err(Fault::semantic(format_args!(
            "Column `{}' must have a default value if it's not nullable",
            column.name
        )));
    }
    change(scope, move |space| {
        let mut label = Label::clone(space.described(of, &name)?);
        let indexes = || space.indexes.iter().filter(|index| index.label == name);
        ensure(
            indexes().next().is_none() || (settings.ttl_duration.is_none() && settings.ttl_column.is_none()),
            UNSUPPORTED,
        )?;
        for touched in changed.iter().map(|column| &column.name).chain(&dropped) {
            ensure(label.column(touched).is_some(), &format!("{of:?} prop not existed!"))?;
            ensure(indexes().flat_map(|index| &index.fields).all(|field| field.name != *touched), INDEXED)?;
        }
        let only_widens = |new: &Column| label.column(&new.name).is_some_and(|old| widens(old.kind, new.kind));
        ensure(changed.iter().all(only_widens), UNSUPPORTED)?;
        for new in &added {
            ensure(label.column(&new.name).is_none(), "Existed!")?;
            ensure(
                label.versions.iter().flat_map(|old| &old.columns).all(|old| old.name != new.name),
                "Schema exisited before!",
            )?;
        }
        let old = label.schema().clone();
        let kept = old.columns.into_iter().filter(|column| !dropped.contains(&column.name));
        let kept = kept.map(|column| changed.iter().find(|new| new.name == column.name).cloned().unwrap_or(column));
        let mut schema = Schema {
            columns: kept.chain(added).collect(),
            ttl_duration: settings.ttl_duration.or(old.ttl_duration),
            ttl_column: settings.ttl_column.or(old.ttl_column),
            comment: settings.comment.or(old.comment),
        };
        check_schema(&mut schema)?;
        label.versions.push(schema);
        space.labels.insert(name, Arc::new(label));
        Ok(())
    })
}

pub fn drop(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (of, index, tolerant, name) = (p.of()?, p.eat("INDEX"), p.phrase("IF EXISTS"), p.name()?);
    change(scope, move |space| {
        match if index { space.index(of, &name).err() } else { space.described(of, &name).err() } {
            Some(missing) if !tolerant => return Err(missing),
            Some(_) => {}
            None if index => space.indexes.retain(|index| index.name != name),
            None => {
                ensure(space.indexes.iter().all(|index| index.label != name), INDEXED)?;
                space.labels.remove(&name);
            }
        }
        Ok(())
    })
}
