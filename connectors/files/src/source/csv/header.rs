//! What a header says: names, types, and the conventions of Neptune, neo4j-admin and nebula-importer.

use std::collections::HashSet;

use graphferry_model::{Error, Result, Type, column, id};

use super::listed;
use crate::source::field::{Field, Form};
use crate::source::grouping::unique;
use crate::source::options::Settings;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    Plain,
    Neptune,
    Neo4j,
    Nebula,
}

/// `name:kind(argument)`, where `\:` is a colon in the name.
struct Heading<'a> {
    name: String,
    /// All that follows the colon.
    suffix: &'a str,
    /// In lower case.
    kind: String,
    argument: Option<&'a str>,
}

impl<'a> Heading<'a> {
    fn new(text: &'a str) -> Self {
        // Colons inside neo4j-admin's `{key:value}` and inside `arrow:` types do not count.
        let end =
            [text.find(":arrow:").map(|at| at + 1), text.find("<arrow:"), text.find('{')].into_iter().flatten().min();
        let head = &text[..end.unwrap_or(text.len())];
        let colon = head.rmatch_indices(':').map(|(at, _)| at).find(|at| !head[..*at].ends_with('\\'));
        let (name, suffix) = colon.map_or((text, ""), |at| (&text[..at], text[at + 1..].trim()));
        let kind = suffix.split(['(', '{']).next().unwrap_or_default().trim().to_ascii_lowercase();
        let argument = suffix.split_once('(').and_then(|(_, rest)| Some(rest.split_once(')')?.0.trim()));
        Self { name: name.trim().replace("\\:", ":"), suffix, kind, argument: argument.filter(|text| !text.is_empty()) }
    }

    fn reserved(&self) -> Option<String> {
        Some(self.name.to_ascii_lowercase()).filter(|name| column::is_reserved(name))
    }
}

impl Convention {
    pub fn of(names: &[String]) -> Self {
        let headings: Vec<_> = names.iter().flat_map(|name| name.split('/')).map(Heading::new).collect();
        let has = |kinds: &[&str]| headings.iter().any(|heading| kinds.contains(&heading.kind.as_str()));
        if headings.iter().any(|heading| heading.reserved().is_some()) {
            Self::Neptune
        } else if has(&["vid", "src_vid", "dst_vid"]) {
            Self::Nebula
        } else if has(&["id", "start_id", "end_id"]) {
            Self::Neo4j
        } else {
            Self::Plain
        }
    }

    fn scalar(self, name: &str) -> Result<Option<Type>> {
        let kind = name.split('(').next().unwrap_or_default().to_ascii_lowercase();
        Ok(Some(match (self, kind.as_str()) {
            (Self::Neo4j, "char" | "point" | "duration" | "time") => Type::Text,
            (Self::Neo4j, "localtime") => Type::Time,
            (Self::Neo4j, "localdatetime") => Type::DateTime,
            (Self::Nebula, "int") => Type::Int64,
            (Self::Nebula, "fixed_string" | "geography" | "duration") => Type::Text,
            // Seconds since 1970 or a date and time, and the values show which.
            (Self::Nebula, "timestamp") => return Ok(None),
            _ => name.parse()?,
        }))
    }

    /// The type and form that follow a property's colon.
    fn property_type(self, suffix: &str) -> Result<(Option<Type>, Form)> {
        let strip = |text: &'_ str, end: &str| {
            let at = text.len().checked_sub(end.len())?;
            text.get(at..)?.eq_ignore_ascii_case(end).then(|| text[..at].to_owned())
        };
        let suffix = if self == Self::Neo4j { suffix.split('{').next().unwrap_or_default() } else { suffix };
        let array = strip(suffix, "[]");
        let rest = array.as_deref().unwrap_or(suffix);
        let (set, single) = (strip(rest, "(set)"), strip(rest, "(single)"));
        let item = self.scalar(set.as_deref().or(single.as_deref()).unwrap_or(rest))?;
        let boxed = || Box::new(item.clone().unwrap_or(Type::Text));
        match (array.is_some(), set.is_some()) {
            (true, _) if single.is_some() => Err(Error::usage("a `(single)` property cannot be an array")),
            (true, true) => Ok((Some(Type::Set(boxed())), Form::Items)),
            (true, false) => Ok((Some(Type::List(boxed())), Form::Items)),
            (false, true) => Ok((Some(Type::Set(boxed())), Form::Item)),
            (false, false) => Ok((item, Form::Text)),
        }
    }
}

/// The fields of a file with these column names, and what the options `types` and `required` say of them.
pub fn fields(names: &[String], settings: &Settings) -> Result<Vec<Field>> {
    let mut fields = named_fields(names, settings.exact && settings.columns.is_none(), settings)?;
    if fields.is_empty() {
        return Ok(fields);
    }
    let find = |fields: &[Field], name: &str| {
        let found = fields.iter().position(|field| field.name == name);
        found.ok_or_else(|| Error::unknown("column", name, fields.iter().map(|field| &field.name)))
    };
    let items = |option: &Option<String>| listed(option.as_deref().unwrap_or_default(), settings);
    for typed in named_fields(&items(&settings.types), false, settings)? {
        let index = find(&fields, &typed.name)?;
        fields[index] = Field { cell: fields[index].cell, tag: fields[index].tag.take(), ..typed };
    }
    for name in items(&settings.required) {
        let index = find(&fields, &name)?;
        fields[index].required = true;
    }
    Ok(fields)
}

/// Names that are `literal` hold no type or marker.
fn named_fields(names: &[String], literal: bool, settings: &Settings) -> Result<Vec<Field>> {
    let convention = Convention::of(names);
    let mut fields = Vec::new();
    for (cell, name) in names.iter().enumerate() {
        if literal && !name.is_empty() {
            fields.push(Field::new(name, cell, Form::Text, None, settings));
            continue;
        }
        let roles = if convention == Convention::Nebula { name.split('/').collect() } else { vec![name.as_str()] };
        for role in roles {
            let found = heading_fields(role, cell, convention, settings);
            fields.extend(found.map_err(|error| error.context(format_args!("column `{name}`")))?);
        }
    }
    let has = |fields: &[Field], name: &str| fields.iter().any(|field| field.name == name);
    if has(&fields, column::FROM) != has(&fields, column::TO) {
        return Err(Error::usage("the header names only one end of an edge"));
    }
    if !has(&fields, column::FROM) {
        let labels = fields.iter_mut().filter(|field| field.name == column::LABEL && field.form == Form::Text);
        labels.for_each(|field| field.form = Form::Labels);
    }
    let key = |field: &Field, name: &str| format!("{}\0{name}", field.tag.as_deref().unwrap_or_default());
    // A repeat must not take a name that a later column has.
    let mut taken: HashSet<String> = fields.iter().map(|field| key(field, &field.name)).collect();
    let mut met = HashSet::new();
    for field in &mut fields {
        if met.insert(key(field, &field.name)) {
            continue;
        }
        if column::is_reserved(&field.name) {
            return Err(Error::usage(format!("two columns of the header give `{}`", field.name)));
        }
        field.name = unique(&key(field, &field.name), &mut taken)[key(field, "").len()..].to_owned();
    }
    Ok(fields)
}

fn heading_fields(text: &str, cell: usize, convention: Convention, settings: &Settings) -> Result<Vec<Field>> {
    use Convention::{Nebula, Neo4j, Neptune, Plain};
    let heading = Heading::new(text);
    let field = |name: &str, form, ty| Field::new(name, cell, form, ty, settings);
    let one = |name: &str, form, ty| Ok(vec![field(name, form, ty)]);
    let end = match heading.kind.as_str() {
        "start_id" | "src_vid" => column::FROM,
        "end_id" | "dst_vid" => column::TO,
        _ => column::ID,
    };
    match (convention, heading.kind.as_str()) {
        _ if text.is_empty() && (settings.exact || settings.may_be_wider) && settings.columns.is_some() => {
            Ok(Vec::new())
        }
        _ if text.is_empty() => {
            Ok(vec![Field { unnamed: true, ..field(&format!("column_{}", cell + 1), Form::Text, None) }])
        }
        (Neo4j | Nebula, "ignore") => Ok(Vec::new()),
        (Neo4j, "label" | "type") => one(column::LABEL, Form::Text, None),
        (Neo4j, "id" | "start_id" | "end_id") => {
            let mut fields = vec![heading.argument.map_or_else(
                || field(end, Form::Text, None),
                |space| {
                    let mut prefix = String::new();
                    id::push_part(&mut prefix, true, space);
                    field(end, Form::Prefixed(prefix + ":"), Some(Type::Text))
                },
            )];
            if end == column::ID && !heading.name.is_empty() {
                fields.push(Field { name: heading.name.clone(), ..field(end, Form::Text, None) });
            }
            let settings_text = heading.suffix.split_once('{').map_or("", |(_, rest)| rest.trim_end_matches('}'));
            let label = settings_text.split(',').find_map(|setting| setting.trim().strip_prefix("label:"));
            fields.extend(label.map(|label| Field::constant(column::LABEL, Some(label.trim().to_owned()), settings)));
            Ok(fields)
        }
        (Nebula, "label") => one(column::OP, Form::Sign, Some(Type::Text)),
        (Nebula, "rank") => one(column::KEY, Form::Text, Some(Type::Int64)),
        (Nebula, "vid" | "src_vid" | "dst_vid") => match heading.argument {
            Some(argument) if argument.contains('+') || argument.eq_ignore_ascii_case("hash") => {
                Err(Error::usage("a header cannot apply a function or prefix to an id")
                    .help("leave only the type in the brackets, and compute the id in a job file"))
            }
            argument => one(end, Form::Text, argument.map(|name| convention.scalar(name)).transpose()?.flatten()),
        },
        (_, "") if convention == Plain => one(text, Form::Text, None),
        _ => {
            let typed = if heading.suffix.is_empty() {
                Ok((None, Form::Text))
            } else {
                convention.property_type(heading.suffix)
            };
            let (ty, form) = match typed {
                // `dc:title` is a name.
                Err(_) if convention == Plain => return one(text, Form::Text, None),
                Err(error) if convention == Neptune && error.message.starts_with("unknown") => {
                    let help =
                        format!("{}; write a colon in a name as `\\:`", error.help.as_deref().unwrap_or_default());
                    return Err(error.help(help.replace("?;", "? Otherwise,")));
                }
                typed => typed?,
            };
            let name = heading.reserved().unwrap_or(heading.name);
            Ok(vec![match name.split_once('.').filter(|_| convention == Nebula) {
                Some((tag, name)) => Field { tag: Some(tag.to_owned()), ..field(name, form, ty) },
                None if name.is_empty() => field(&format!("column_{}", cell + 1), form, ty),
                None => field(&name, form, ty),
            }])
        }
    }
}
