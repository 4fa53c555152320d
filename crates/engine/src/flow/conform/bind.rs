//! Works out what each column of a table is to a stored label.

use graphferry_job::{Columns, Conform, End, Label, Mapping, Properties};
use graphferry_model::{Column, EdgeKey, Error, Result, Role, Table, Type, column};

use super::{Conformer, Duty, Field, Source, Spelling};
use crate::flow::blame;
use crate::input::fixed_label;

/// A column of the table, as the mapping sees it.
struct Input<'a> {
    /// What the mapping calls it.
    name: &'a str,
    /// The property that it would become.
    property: &'a str,
    is_wanted: bool,
    source: Source,
}

/// The fields of one mapping, as they are found.
struct Fitting<'a> {
    inputs: &'a [Input<'a>],
    label: &'a Table,
    /// The mapping's path in the job.
    path: Option<&'a str>,
    /// Which of `~id`, `~from` and `~to` hold lists.
    unfold: Vec<String>,
    /// The table has no rows, or is a stream of which only some are known, so its columns say nothing against the job.
    is_open: bool,
    fields: Vec<Field>,
}

/// The item of this name, or else the first whose name differs only in letter case.
fn named<T>(name: &str, items: impl Iterator<Item = T> + Clone, name_of: impl Fn(&T) -> &str) -> Option<T> {
    let is_twin = |item: &T| name_of(item).eq_ignore_ascii_case(name);
    items.clone().find(|item| name_of(item) == name).or_else(|| items.into_iter().find(is_twin))
}

fn inputs<'a>(conform: &'a Conform, mapping: &Mapping, table: &'a Table) -> Result<Vec<Input<'a>>> {
    let names: Vec<&str> = match conform.header.len() {
        0 => table.columns.iter().map(|column| column.name.as_str()).collect(),
        count if count == table.columns.len() => conform.header.iter().map(String::as_str).collect(),
        count => {
            let message = format!("the header has {count} names, and `{}` {} columns", table.name, table.columns.len());
            return Err(Error::usage(message).help("name each column, or leave the header out"));
        }
    };
    let input = |(&name, column): (&&'a str, &Column)| {
        let means_it = |given: &String| named(given, names.iter(), |name| name) == Some(&name);
        let property = conform.rename.iter().find(|(given, _)| means_it(given)).map_or(name, |(_, property)| property);
        let values = conform.values.iter().filter(|(given, _)| means_it(given)).flat_map(|(_, values)| values.clone());
        let is_chosen = conform.only.is_empty() || conform.only.iter().any(means_it);
        Input {
            name,
            property,
            is_wanted: is_chosen && !mapping.exclude.iter().any(means_it) && !column::is_reserved(property),
            source: Source { column: column.name.clone(), values: values.collect() },
        }
    };
    Ok(names.iter().zip(&table.columns).map(input).collect())
}

fn stored_label<'a>(stored: &'a [Table], role: Role, name: &str) -> Result<&'a Table> {
    stored.iter().find(|label| label.role == role && label.name == name).ok_or_else(|| {
        let known = stored.iter().filter(|label| label.role == role).map(|label| &label.name);
        let mistyped = graphferry_model::suggest(name, known).filter(|help| help.starts_with("did you mean"));
        Error::usage(format!("the target has no {role} called `{name}`"))
            .help(mistyped.unwrap_or("create the label first".to_owned()))
    })
}

impl Conformer {
    /// The conformer of a mapping that has `conform`, which is rewritten to map the columns that this gives.
    pub fn bind(
        mapping: &mut Mapping,
        role: Role,
        table: &Table,
        is_stream: bool,
        stored: &[Table],
        path: Option<&str>,
    ) -> Result<Option<Self>> {
        let Some(conform) = mapping.conform.take() else { return Ok(None) };
        let written = Mapping { conform: Some(conform.clone()), ..mapping.clone() };
        let spelling = Spelling::new(&conform).map_err(|error| blame(path, error, ".conform"))?;
        let inputs = inputs(&conform, mapping, table).map_err(|error| blame(path, error, ".conform.header"))?;
        let name = fixed_label(mapping).map_or(table.label(), String::as_str);
        let label = stored_label(stored, role, name).map_err(|error| blame(path, error, ".label"))?;
        let ids: &[&str] = if role == Role::Vertices { &[column::ID] } else { &[column::FROM, column::TO] };
        if mapping.unfold.iter().any(|name| !ids.contains(&name.as_str())) {
            let error = Error::usage(format!("with `conform`, only {} can be unfolded", ids.join(" and ")));
            return Err(blame(path, error, ".unfold"));
        }
        let mut fitting = Fitting {
            inputs: &inputs,
            label,
            path,
            unfold: mapping.unfold.clone(),
            is_open: is_stream || table.rows == Some(0),
            fields: Vec::new(),
        };
        if role == Role::Vertices {
            mapping.id = Some(fitting.vertex_id(mapping.id.as_ref())?);
        } else {
            mapping.from = Some(fitting.end(mapping.from.as_ref(), 0, stored)?);
            mapping.to = Some(fitting.end(mapping.to.as_ref(), 1, stored)?);
            mapping.key = match &label.key {
                Some(EdgeKey::Columns(names)) if !names.is_empty() => Some(Columns(names.clone())),
                Some(EdgeKey::Ends | EdgeKey::LastWins) => Some(Columns::default()),
                _ => None,
            };
        }
        let strays = fitting.properties(is_stream)?;
        let fields = fitting.fields;
        mapping.properties =
            Some(Properties(label.properties().map(|it| (it.name.clone(), it.name.clone())).collect()));
        mapping.unfold = fields.iter().filter(|field| field.unfolds).map(|field| field.name.clone()).collect();
        mapping.exclude.clear();
        Ok(Some(Self { written, spelling, fields, strays }))
    }
}

impl<'a> Fitting<'a> {
    fn refuse<T>(&self, key: &str, message: String, help: &str) -> Result<T> {
        Err(blame(self.path, Error::usage(message).help(help), key))
    }

    fn columns(&self, Columns(names): &Columns, key: &str) -> Result<Vec<Option<&'a Input<'a>>>> {
        let find = |name: &String| match named(name, self.inputs.iter(), |input| input.name) {
            None if !self.is_open => {
                Err(blame(self.path, Error::unknown("column", name, self.inputs.iter().map(|it| it.name)), key))
            }
            found => Ok(found),
        };
        names.iter().map(find).collect()
    }

    fn vertex_id(&mut self, given: Option<&Columns>) -> Result<Columns> {
        let label = self.label;
        let name = &label.name;
        let parts = match (given, label.primary_key.is_empty()) {
            (Some(columns), true) => self.columns(columns, ".id")?,
            (None, true) => {
                return self.refuse("", format!("`{name}` has no primary key, so its ids need a column"), "add `id`");
            }
            (Some(_), false) => {
                return self.refuse(".id", format!("the ids of `{name}` come from its primary key"), "remove `id`");
            }
            (None, false) => {
                let wanted = self.inputs.iter().rev().filter(|input| input.is_wanted);
                label.primary_key.iter().map(|key| named(key, wanted.clone(), |input| input.property)).collect()
            }
        };
        self.identity(parts, label, ".id")
    }

    fn end(&mut self, given: Option<&End>, side: usize, stored: &[Table]) -> Result<End> {
        let (edges, key) = (self.label, [".from", ".to"][side]);
        let Some(given) = given else {
            return self.refuse("", "the ends of the edges are not named".to_owned(), "add `from` and `to`");
        };
        let linked = match (&given.label, edges.links.as_slice()) {
            (Some(Label::Fixed(label)), _) => Some(label),
            (None, [link]) => [&link.from, &link.to][side].as_ref(),
            _ => None,
        };
        let Some(linked) = linked else {
            let message = format!("`{}` does not join exactly one pair of vertex labels", edges.name);
            return self.refuse(key, message, "load into a label that does, such as one of its sub-labels");
        };
        let label = stored_label(stored, Role::Vertices, linked).map_err(|error| blame(self.path, error, key))?;
        let mut parts = self.columns(&given.id, key)?;
        let place =
            |part: &Option<&Input>| label.primary_key.iter().position(|it| Some(&**it) == part.map(|it| it.property));
        if parts.iter().all(|part| place(part).is_some()) {
            parts.sort_by_key(place);
        }
        Ok(End { label: Some(Label::Fixed(linked.clone())), id: self.identity(parts, label, key)? })
    }

    /// Adds the fields that identify a vertex of the label, and gives their names.
    fn identity(&mut self, parts: Vec<Option<&Input>>, label: &Table, key: &str) -> Result<Columns> {
        let own_id = [column::ID.to_owned()];
        let (duty, names) =
            if label.primary_key.is_empty() { (Duty::Id, &own_id[..]) } else { (Duty::Key, &label.primary_key[..]) };
        if parts.len() != names.len() {
            let (name, wanted, given) = (&label.name, names.len(), parts.len());
            let message = format!("an id of `{name}` takes {wanted} column(s), and {given} are given");
            return self.refuse(key, message, "name one column for the id, or for each part of the primary key");
        }
        let unfolds = self.unfold.iter().any(|reserved| reserved[1..] == key[1..]);
        if unfolds && parts.len() > 1 {
            let message = format!("the primary key of `{}` has several parts, so it cannot be unfolded", label.name);
            return self.refuse(key, message, "give each vertex a row of its own");
        }
        let mut columns = Columns::default();
        for (part, name) in parts.into_iter().zip(names) {
            let ty = label.column(name).map_or(Type::Text, |column| column.ty.clone());
            let ty = if unfolds { Type::List(Box::new(ty)) } else { ty };
            // Rejects show this name.
            let mut name = part.map_or("id", |part| part.name).trim_start_matches('~').to_owned();
            while self.label.column(&name).is_some() || self.fields.iter().any(|field| field.name == name) {
                name += " (id)";
            }
            columns.0.push(name.clone());
            let sources = part.iter().map(|part| part.source.clone()).collect();
            self.fields.push(Field { name, ty, sources, duty, unfolds });
        }
        Ok(columns)
    }

    /// Adds a field for each of the label's properties. It is null if no column gives it.
    /// Gives the columns of a stream that are no property: one odd message must not stop it.
    fn properties(&mut self, is_stream: bool) -> Result<Vec<String>> {
        let label = self.label;
        let all: Vec<&Column> = label.properties().collect();
        let property = |input: &Input| named(input.property, all.iter(), |it| &it.name).map(|it| it.name.as_str());
        let ids = self.fields.len();
        let id_of = |fields: &[Field], input: &Input| {
            fields[..ids].iter().position(|id| id.sources.iter().any(|it| it.column == input.source.column))
        };
        let wanted = || self.inputs.iter().filter(|input| input.is_wanted);
        let strays: Vec<_> =
            wanted().filter(|it| property(it).is_none() && id_of(&self.fields, it).is_none()).collect();
        if let Some(stray) = strays.first().filter(|_| !is_stream) {
            let known = all.iter().map(|it| format!("`{}`", it.name)).collect::<Vec<_>>().join(", ");
            let message = format!("`{}` has no property `{}`", label.name, stray.property);
            let help = format!("leave the column `{}` out, or map it to one of these: {known}", stray.name);
            return self.refuse(".label", message, &help);
        }
        for Column { name, ty, required, .. } in all.iter().copied() {
            let inputs: Vec<&Input> = wanted().filter(|input| property(input) == Some(name)).collect();
            if inputs.is_empty() && *required && !self.is_open {
                let message = format!("`{}` requires the property `{name}`, and no column gives it", label.name);
                return self.refuse(".label", message, "map a column to it, or check the header");
            }
            let is_unfolded = |input: &&Input| id_of(&self.fields, input).is_some_and(|id| self.fields[id].unfolds);
            let unfolds = label.role == Role::Vertices && inputs.iter().any(is_unfolded);
            self.fields.push(Field {
                name: name.clone(),
                ty: if unfolds { Type::List(Box::new(ty.clone())) } else { ty.clone() },
                sources: inputs.iter().map(|input| input.source.clone()).collect(),
                duty: if *required { Duty::Required } else { Duty::Nullable },
                unfolds,
            });
        }
        Ok(strays.iter().map(|stray| stray.source.column.clone()).collect())
    }
}
