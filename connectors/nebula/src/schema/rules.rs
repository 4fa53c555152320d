//! How a load's ids and edge keys are stored, and what of that its label must remember.

use graphferry_model::{Column, EdgeKey, Error, IdRule, Mode, Result, Role, Table, Type, column};

use super::design::Request;
use super::space::id_columns;
use super::{Kind, Label, Rules, Schema, VidType};

/// The rules of one load.
pub struct Decided {
    /// Those that it is written by.
    pub working: Rules,
    /// Those in its label's comment.
    pub marked: Rules,
}

/// `schema` is that before any load, and `hash_ids` the option.
pub fn decide(request: &Request, schema: &Schema, hash_ids: Option<bool>) -> Result<Decided> {
    let table = &request.load.table;
    let before = schema.label(table.role, &table.name);
    let native = request.native_label();
    let are_long = id_columns(table).all(|id| id.ty == Type::Int64);
    let is_int_space = schema.space.vid == VidType::Int;

    // The source of a hashed space gives the hashes, which must not be hashed again.
    let was_hashed = before.is_some_and(|before| before.rules.hashed);
    let gives_hashes = is_int_space && native.is_some_and(|native| native.rules.hashed) && (are_long || was_hashed);
    let is_remembered = schema.labels.iter().any(|label| label.rules.hashed)
        && (!are_long || before.is_none() && native.is_none())
        && before.is_none_or(|before| before.rules == Rules::default());
    let hashed = is_int_space && !gives_hashes && (was_hashed || hash_ids.unwrap_or(is_remembered));
    // Under `hash_ids=false`, each id that is no number rejects its row.
    if is_int_space && !are_long && !hashed && !gives_hashes && hash_ids != Some(false) {
        let message = format!("`{}` has ids that are text, and the space has `int64` ids", table.name);
        return Err(Error::usage(message).help(
            "load into a new space without `vid_type=int64`, store the ids as hashes with `hash_ids=true`, \
             or declare them as `long` under `types:`",
        ));
    }

    let mut working = Rules { hashed, ..Rules::default() };
    let id_type = match id_columns(table).next() {
        _ if is_int_space => None,
        _ if are_long => Some(Type::Int64),
        Some(id) if table.role == Role::Vertices && id.ty == Type::Uuid => Some(Type::Uuid),
        _ => None,
    };
    // The rows that a label has may not be of the load's type.
    working.id_type = id_type.filter(|ty| before.is_none_or(|before| before.rules.id_type.as_ref() == Some(ty)));
    if table.role == Role::Vertices {
        working.ids = if table.ids == IdRule::Prefixed { IdRule::Prefixed } else { IdRule::Global };
    } else {
        working.key = Some(edge_key(request, before)?);
    }
    let keeps = match table.role {
        Role::Edges => identity(table, &working).is_some_and(|own| own.ty != Type::Int64),
        _ => hashed && before.is_none_or(|before| before.rules.kept_in.is_some()),
    };
    working.kept_in = keeps.then(|| kept_name(table, &working, before, native)).transpose()?;

    let mut marked = working.clone();
    match before.or(native) {
        _ if request.load.mode == Mode::Delete => {
            marked = before.map_or(marked, |before| before.rules.clone());
            working.kept_in = working.kept_in.filter(|name| marked.kept_in.as_ref() == Some(name));
        }
        Some(origin) if gives_hashes && table.role == Role::Vertices => {
            let Rules { ids, hashed, kept_in, .. } = origin.rules.clone();
            let ids = if matches!(ids, IdRule::Auto | IdRule::Prefixed) { ids } else { IdRule::Global };
            marked = Rules { ids, hashed, kept_in, ..Rules::default() };
        }
        Some(origin) => {
            marked.hashed |= gives_hashes && origin.rules.hashed;
            leave_open(&mut marked, &origin.rules);
        }
        None => {}
    }
    Ok(Decided { working, marked })
}

/// Keeps a label that is not of our making unmarked, where tomorrow's load will agree with today's anyway.
fn leave_open(marked: &mut Rules, origin: &Rules) {
    if origin.key.is_none() && marked.key != Some(EdgeKey::Row) && marked.kept_in.is_none() {
        marked.key = None;
    }
    if origin.ids == IdRule::Auto && *marked == (Rules { ids: IdRule::Global, ..Rules::default() }) {
        marked.ids = IdRule::Auto;
    }
}

/// The column that is an element's own id or key.
pub fn identity<'a>(table: &'a Table, rules: &Rules) -> Option<&'a Column> {
    match &rules.key {
        None | Some(EdgeKey::Id) => table.column(column::ID),
        Some(EdgeKey::Columns(properties)) if properties.is_empty() => table.column(column::KEY),
        _ => None,
    }
}

fn edge_key(request: &Request, before: Option<&Label>) -> Result<EdgeKey> {
    use EdgeKey::{Ends, LastWins};
    let table = &request.load.table;
    match (before.and_then(|before| before.rules.key.clone()), table.key.clone()) {
        (Some(stored), None) => Ok(stored),
        (Some(stored), Some(own)) if stored != own && request.load.mode != Mode::Replace => match own {
            Ends | LastWins if matches!(stored, Ends | LastWins) => Ok(stored),
            _ => Err(Error::usage(format!("the stored edges of `{}` have another key than the new ones", table.name))
                .help("to change the key, load the label anew with `--mode replace`")),
        },
        (_, own) => Ok(own.unwrap_or(Ends)),
    }
}

fn kept_name(table: &Table, rules: &Rules, before: Option<&Label>, native: Option<&Label>) -> Result<String> {
    let kept_by = |label: &Label| label.rules.kept_in.clone().filter(|_| label.rules.key == rules.key);
    if let Some(name) = before.and_then(kept_by) {
        return match table.column(&name) {
            Some(_) => Err(Error::usage(format!("`{name}` of `{}` keeps its ids, and cannot be loaded", table.name))
                .help("give the column another name, or leave it out")),
            None => Ok(name),
        };
    }
    let usual = match rules.key {
        None => "vertex_id",
        Some(EdgeKey::Id) => "edge_id",
        Some(_) => "edge_key",
    };
    let mut name = native.and_then(kept_by).unwrap_or_else(|| usual.to_owned());
    let is_unfit = |name: &str| before.and_then(|old| old.property(name)).is_some_and(|old| old.kind != Kind::String);
    while table.column(&name).is_some() || is_unfit(&name) {
        name.push('_');
    }
    Ok(name)
}
