//! Chooses the properties and the TTL of a load's label.

use graphferry_model::{Column, Error, Mode, Result, Role, Ttl, Type};

use super::design::Request;
use super::{Fallback, Kind, Label, Property, Rules, Schema, marks, rules};
use crate::values::fits;

/// The label that a load needs, given the one that there is.
pub fn design(request: &Request, before: Option<&Label>, rules: Rules, notes: &mut Vec<String>) -> Result<Label> {
    let table = &request.load.table;
    let native = request.native_label();
    let of = &table.name;
    let mut label = Label { rules, ..before.cloned().unwrap_or_else(|| Label::new(table.role, of)) };
    let old = label.properties.len();

    let kept = label.rules.kept_in.as_ref().filter(|name| table.column(name).is_none()).map(|name| {
        let own = rules::identity(table, &label.rules).filter(|_| table.role == Role::Edges);
        Column::new(name, own.map_or(Type::Text, |own| own.ty.clone()))
    });
    for column in table.properties().chain(&kept) {
        match label.property(&column.name) {
            Some(Property { name, kind, .. }) if !fits(&column.ty, *kind) => {
                let message = format!("`{name}` of `{of}` is of type {kind}, and cannot hold a {}", column.ty);
                return Err(Error::usage(message).help("declare another type under `types:`, or rename the property"));
            }
            None if request.load.mode != Mode::Delete => {
                check_property_name(&label, &column.name)?;
                label.properties.push(property(column, native, before.is_none()));
            }
            _ => {}
        }
    }

    if before.is_some() {
        check_ttl(&label, request, notes)?;
    } else {
        check_name("a label", of)?;
        if let Some(native) = native {
            let place = |name: &str| native.properties.iter().position(|known| known.name == name);
            label.properties.sort_by_key(|property| place(&property.name).unwrap_or(usize::MAX));
            label.comment.clone_from(&native.comment);
        }
        let is_loaded = |ttl: &&Ttl| ttl.from.as_ref().is_some_and(|from| table.column(from).is_some());
        if let Some(ttl) = table.ttl.as_ref().or(native.and_then(|native| native.ttl.as_ref()).filter(is_loaded)) {
            set_ttl(&mut label, ttl, notes)?;
        }
    }

    if marks::of_label(&label).len() > marks::MAX_COMMENT {
        let error = Error::usage(format!("the key of `{of}` has too many properties to be stored with it"));
        return Err(error.help("use fewer, or `key: ~row`"));
    }
    describe(&label, before.is_none(), old, notes);
    Ok(label)
}

/// Refuses a label that the space lacks, in whole or in part.
pub fn check_exists(label: &Label, schema: &Schema) -> Result<()> {
    let Some(stored) = schema.label(label.role, &label.name) else {
        let known = schema.labels.iter().filter(|known| known.role == label.role).map(|known| &known.name);
        return Err(Error::unknown(if label.role == Role::Edges { "edge type" } else { "tag" }, &label.name, known));
    };
    label.properties.get(stored.properties.len()).map_or(Ok(()), |new| {
        let known = stored.properties.iter().map(|known| &known.name);
        Err(Error::unknown("property", &new.name, known).context(format_args!("`{}`", label.name)))
    })
}

/// Refuses a name that a statement could not use.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    const MAX_BYTES: usize = 4096;
    let problem = match name.len() {
        0 => "is empty".to_owned(),
        bytes if bytes > MAX_BYTES => format!("has more than {MAX_BYTES} bytes"),
        _ if name.contains(['.', '\0']) => "has a dot or a NUL".to_owned(),
        _ => return Ok(()),
    };
    let error = Error::usage(format!("`{name:.80}` cannot be the name of {what} in NebulaGraph: it {problem}"));
    Err(error.help("give it another name; in a job file, with `label:` or `properties: {name: column}`"))
}

fn check_property_name(label: &Label, name: &str) -> Result<()> {
    if label.hides(name) {
        let error =
            Error::usage(format!("NebulaGraph reserves `{name}`, so it cannot be a property of `{}`", label.name));
        return Err(error.help("give it another name, as in `properties: {name: column}`"));
    }
    check_name(&format!("a property of `{}`", label.name), name)
}

fn property(column: &Column, native: Option<&Label>, is_new_label: bool) -> Property {
    let native = native.and_then(|native| native.property(&column.name));
    let mut property = match native.filter(|native| native.ty == column.ty && native.kind.reads_as(&column.ty)) {
        Some(native) if is_new_label => native.clone(),
        // The rows that are there have no value for it, and must not seem to.
        Some(native) => Property { nullable: true, default: None, ..native.clone() },
        None => Property { nullable: !(column.required && is_new_label), ..Property::new(&column.name, &column.ty) },
    };
    if marks::of_property(&property).len() > marks::MAX_COMMENT {
        property.ty = Type::Text;
    }
    property
}

fn set_ttl(label: &mut Label, ttl: &Ttl, notes: &mut Vec<String>) -> Result<()> {
    let of = label.name.clone();
    if i64::try_from(ttl.seconds).is_err() {
        return Err(Error::usage(format!("the TTL of `{of}` is too long")).help("leave `ttl` out"));
    }
    let from = ttl.from.clone().unwrap_or_else(|| {
        let mut name = "written_at".to_owned();
        while label.property(&name).is_some() {
            name.push('_');
        }
        notes.push(format!("`{of}` gets a property `{name}`, the time of writing, to count its TTL from"));
        let default = Some(Fallback::Expression("now()".into()));
        label.properties.push(Property { kind: Kind::Timestamp, default, ..Property::new(&name, &Type::Timestamp) });
        name
    });
    match label.properties.iter_mut().find(|property| property.name == from) {
        Some(Property { kind: Kind::Timestamp | Kind::Int64, .. }) => {}
        Some(property) if property.ty.is_integer() => (property.kind, property.ty) = (Kind::Int64, Type::Int64),
        Some(property) if property.kind == Kind::DateTime && fits(&property.ty, Kind::Timestamp) => {
            (property.kind, property.ty, property.default) = (Kind::Timestamp, Type::Timestamp, None);
            notes.push(format!("`{from}` of `{of}` is a timestamp for the TTL, and so takes only whole seconds"));
        }
        _ => {
            let error = Error::usage(format!("the TTL of `{of}` cannot be counted from `{from}`"));
            return Err(error.help("declare that as a `timestamp`, or as a `long` of seconds, under `types:`"));
        }
    }
    label.ttl = Some(Ttl { seconds: ttl.seconds, from: Some(from) });
    Ok(())
}

/// A new TTL would remove rows that are there, so an existing label keeps its own.
fn check_ttl(label: &Label, request: &Request, notes: &mut Vec<String>) -> Result<()> {
    let Some(wanted) = request.load.table.ttl.as_ref().filter(|_| request.load.mode != Mode::Delete) else {
        return Ok(());
    };
    let is_time_of_writing =
        |name: &String| label.property(name).is_some_and(|from| matches!(from.default, Some(Fallback::Expression(_))));
    let agrees = |own: &Ttl| {
        own == wanted
            || own.seconds == wanted.seconds && wanted.from.is_none() && own.from.iter().any(is_time_of_writing)
    };
    let of = &label.name;
    if label.ttl.as_ref().is_some_and(agrees) {
        Ok(())
    } else if request.native_label().is_some_and(|native| native.ttl.as_ref() == Some(wanted)) {
        notes.push(format!("`{of}` exists, and does not get the TTL that it has at the source"));
        Ok(())
    } else {
        Err(Error::usage(format!(
            "`{of}` exists, and does not have the TTL of {} seconds that is asked for",
            wanted.seconds
        ))
        .help("leave `ttl` out, or set it at the server with `ALTER TAG` or `ALTER EDGE`"))
    }
}

/// Notes what is new in a label, whose first `old` properties are not.
fn describe(label: &Label, is_new: bool, old: usize, notes: &mut Vec<String>) {
    let (of, added) = (&label.name, &label.properties[old..]);
    if !is_new && !added.is_empty() {
        let names: Vec<&str> = added.iter().map(|property| property.name.as_str()).collect();
        notes.push(format!("`{of}` gets new properties: `{}`", names.join("`, `")));
    }
    let is_cut = |words: &Option<String>, mark: String| {
        words.as_ref().is_some_and(|words| words.len() > marks::room_beside(&mark))
    };
    if is_cut(&label.comment, marks::of_label(label)) {
        notes.push(format!("the comment of `{of}` is cut to make room for its rules"));
    }
    for property @ Property { name, ty, .. } in added {
        if label.keeps_identity_in(property) {
            notes.push(format!("the ids or keys of `{of}` are stored as hashes, and kept in `{name}`"));
        } else if property.kind == Kind::String && !matches!(ty, Type::Text | Type::Bytes) {
            notes.push(format!("`{name}` of `{of}` is stored as text, since NebulaGraph has no {ty}"));
        }
    }
}
