//! Reads a space's schema.
//!
//! `SHOW CREATE` escapes nothing, so it cannot be parsed alone. Names, defaults and comments are taken from
//! statements that give them as values, and then serve to find the rest in its text.

use std::collections::BTreeSet;
use std::thread;

use graphferry_model::{Error, Result, Role, Ttl};

use super::ddl::keyword;
use super::{Fallback, Index, Kind, Label, Property, Schema, Space, marks};
use crate::values::name;
use crate::wire::{Answer, Class, Graphd, Value};

const ROLES: [Role; 2] = [Role::Vertices, Role::Edges];

type Row = Vec<Value<'static>>;

impl Schema {
    /// Reads it through graphd; `None` if there is no such space.
    pub fn fetch(graphd: &Graphd) -> Result<Option<Self>> {
        let Some(space) = space(graphd)? else { return Ok(None) };
        let mut names = Vec::new();
        for role in ROLES {
            let indexes = ask(graphd, &format!("SHOW {} INDEXES", keyword(role)))?;
            for row in ask(graphd, &format!("SHOW {}S", keyword(role)))? {
                let own: Vec<Row> = indexes.iter().filter(|index| index.get(1) == row.first()).cloned().collect();
                names.push((role, text(&row, 0).unwrap_or_default(), own));
            }
        }
        let read = |share: &[(Role, String, Vec<Row>)]| -> Result<Vec<Label>> {
            share.iter().map(|(role, name, indexes)| label(graphd, *role, name, indexes)).collect()
        };
        // Each thread needs a connection, which only many labels repay.
        let shares = names.chunks(names.len().div_ceil(8).max(16));
        let labels = thread::scope(|scope| {
            let threads: Vec<_> = shares.map(|share| scope.spawn(move || read(share))).collect();
            threads.into_iter().map(|thread| thread.join().expect("reading cannot panic")).collect::<Result<Vec<_>>>()
        })?;
        Ok(Some(Self { space, labels: labels.concat() }))
    }
}

/// The rows that a statement gives in the space.
pub fn ask(graphd: &Graphd, statement: &str) -> Result<Vec<Row>> {
    rows(&graphd.execute(statement)?)
}

pub fn text(row: &[Value], column: usize) -> Option<String> {
    match row.get(column)? {
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        _ => None,
    }
}

/// The number of storaged that are online.
pub fn online_hosts(graphd: &Graphd) -> Result<u32> {
    let hosts = rows(&graphd.execute_outside("SHOW HOSTS")?)?;
    Ok(hosts.iter().filter(|row| row.iter().any(|value| value.as_str() == Some("ONLINE"))).count() as u32)
}

/// What tells the space from all others: its name, its id and its cluster's storaged. `None` if it does not exist.
pub fn fingerprint(graphd: &Graphd) -> Result<Option<String>> {
    let space = &graphd.endpoint.space;
    let described = match graphd.execute_outside(format!("DESCRIBE SPACE {}", name(space))) {
        Err(failure) if failure.class == Class::Unseen => return Ok(None),
        answer => rows(&answer?)?,
    };
    let hosts = rows(&graphd.execute_outside("SHOW HOSTS")?)?;
    let hosts: BTreeSet<_> = hosts.iter().map(|row| (text(row, 0), row.get(1).and_then(Value::as_int))).collect();
    Ok(Some(format!("{space} {:?} {hosts:?}", described.first().and_then(|row| row.first()))))
}

fn rows(answer: &Answer) -> Result<Vec<Row>> {
    Ok(answer.rows()?.into_iter().map(|row| row.into_iter().map(Value::into_owned).collect()).collect())
}

fn space(graphd: &Graphd) -> Result<Option<Space>> {
    let space = &graphd.endpoint.space;
    let answer = match graphd.execute_outside(format!("DESCRIBE SPACE {}", name(space))) {
        Err(failure) if failure.class == Class::Unseen => return Ok(None),
        Err(failure) if failure.class == Class::Denied => {
            let user = &graphd.endpoint.user;
            let help = format!("have it granted a role: GRANT ROLE USER ON {} TO {}", name(space), name(user));
            return Err(Error::from(failure)
                .context(format_args!("`{user}` cannot open the space `{space}`"))
                .help(help));
        }
        answer => answer?,
    };
    let (columns, rows) = (answer.columns()?, rows(&answer)?);
    let parse = || {
        let row = rows.first()?;
        let at = |wanted: &str| columns.iter().position(|column| column == wanted);
        let number = |column| row.get(at(column)?)?.as_int()?.try_into().ok().filter(|number| *number > 0);
        Some(Space {
            partitions: number("Partition Number")?,
            replicas: number("Replica Factor")?,
            vid: text(row, at("Vid Type")?)?.parse().ok()?,
            comment: at("Comment").and_then(|column| text(row, column)),
        })
    };
    parse().map(Some).ok_or_else(|| unclear(space))
}

fn label(graphd: &Graphd, role: Role, label: &str, indexes: &[Row]) -> Result<Label> {
    let described = ask(graphd, &format!("DESCRIBE {} {}", keyword(role), name(label)))?;
    let created = show_create(graphd, keyword(role), label)?;
    let properties = described.iter().map(|row| property(row, &created)).collect::<Result<Vec<_>>>();
    let properties = properties.map_err(|error| error.context(format_args!("cannot read `{label}`")))?;
    let (ttl, comment) = settings(&created, &described).ok_or_else(|| unclear(label))?;
    let (comment, rules) = marks::read_label(comment, role, &properties);
    let mut label = Label { properties, ttl, comment, rules, ..Label::new(role, label) };
    for row in indexes {
        let name = text(row, 0).unwrap_or_default();
        let created = show_create(graphd, &format!("{} INDEX", keyword(role)), &name)?;
        label.indexes.push(index(&label, row, &created).ok_or_else(|| unclear(&name))?);
    }
    Ok(label)
}

fn show_create(graphd: &Graphd, what: &str, called: &str) -> Result<String> {
    let rows = ask(graphd, &format!("SHOW CREATE {what} {}", name(called)))?;
    rows.first().and_then(|row| text(row, 1)).ok_or_else(|| unclear(called))
}

fn property(row: &Row, created: &str) -> Result<Property> {
    let name = text(row, 0).unwrap_or_default();
    let kind: Kind = text(row, 1).unwrap_or_default().parse().map_err(Error::usage)?;
    let nullable = text(row, 2).as_deref() != Some("NO");
    // `DESCRIBE` shows `now()` and `"now()"` alike.
    let is_quoted = |default: &str| {
        let null = if nullable { "NULL" } else { "NOT NULL" };
        created.contains(&format!("\n `{name}` {kind} {null} DEFAULT \"{default}\""))
    };
    let default = match (row.get(3), text(row, 3)) {
        (None | Some(Value::Empty), _) => None,
        (_, Some(expression)) if !is_quoted(&expression) => Some(Fallback::Expression(expression)),
        (Some(value), _) => Some(Fallback::Constant(value.clone())),
    };
    let (comment, ty) = marks::read_property(text(row, 4), kind);
    Ok(Property { name, kind, nullable, default, comment, ty })
}

/// The TTL and the comment that end a label's `SHOW CREATE`.
fn settings(created: &str, described: &[Row]) -> Option<(Option<Ttl>, Option<String>)> {
    const START: &str = "\n) ttl_duration = ";
    let texts = described.iter().flat_map(|row| [0, 3, 4].map(|column| text(row, column))).flatten();
    let lookalikes: usize = texts.map(|text| text.matches(START).count()).sum();
    let (seconds, rest) = created.splitn(lookalikes + 2, START).nth(lookalikes + 1)?.split_once(", ttl_col = \"")?;
    let seconds = seconds.parse::<i64>().ok()?.max(0).unsigned_abs();
    described.iter().map(|row| text(row, 0)).chain([None]).find_map(|from| {
        let rest = rest.strip_prefix(from.as_deref().unwrap_or_default())?.strip_prefix('"')?;
        let comment = trailing_comment(rest, ", comment = \"")?;
        Some((from.is_some().then_some(Ttl { seconds, from }), comment))
    })
}

fn index(label: &Label, listed: &Row, created: &str) -> Option<Index> {
    let Value::List(names) = listed.get(2)? else { return None };
    let mut index = Index { name: text(listed, 0)?, ..Index::default() };
    let mut rest = created.split_once(&format!("`{}` ON `{}` (\n", index.name, label.name))?.1;
    for place in 0..names.len() {
        let field = text(names, place)?;
        let length;
        (length, rest) = rest.strip_prefix(&format!(" `{field}`"))?.split_once('\n')?;
        // A `fixed_string` shows its own length, which a statement may not repeat.
        let is_string = label.property(&field)?.kind == Kind::String;
        index.fields.push((field, length.trim_matches(['(', ')', ',']).parse().ok().filter(|_| is_string)));
    }
    rest = rest.strip_prefix(')')?;
    if let Some(with) = rest.strip_prefix(" WITH (") {
        let settings;
        (settings, rest) = with.split_once(')')?;
        let number = |start: &str| settings.split(", ").find_map(|setting| setting.strip_prefix(start)?.parse().ok());
        (index.s2_max_level, index.s2_max_cells) = (number("s2_max_level = "), number("s2_max_cells = "));
    }
    index.comment = trailing_comment(rest, " comment \"")?;
    Some(index)
}

/// The comment in text that is either empty or just that; `None` for any other text.
fn trailing_comment(rest: &str, start: &str) -> Option<Option<String>> {
    if rest.is_empty() { Some(None) } else { Some(Some(rest.strip_prefix(start)?.strip_suffix('"')?.to_owned())) }
}

/// It may have been altered between two statements.
fn unclear(name: &str) -> Error {
    Error::transient(format!("cannot understand how the server describes `{name}`"))
}
