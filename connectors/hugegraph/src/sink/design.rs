//! The schema that a set of loads needs, worked out from the one that the graph has.

use graphferry_connector::Load;
use graphferry_model::{Column, EdgeKey, Error, IdRule, IndexKind, Mode, Result, Role, Type, column};

use super::{indexes, keys, merge};
use crate::options::LabelOptions;
use crate::schema::{IdStrategy, IndexLabel, Kinship, Label, PropertyKey, Schema, is_temporal};

pub struct Design<'a> {
    loads: &'a [Load],
    /// The graph's schema once it is ready for the loads, without the indexes that they ask for.
    pub schema: Schema,
    pub notes: Vec<String>,
}

impl<'a> Design<'a> {
    pub fn new(current: &Schema, loads: &'a [Load]) -> Result<Self> {
        let mut design = Self { loads, schema: current.clone(), notes: Vec::new() };
        keys::choose(&mut design.schema, loads)?;
        let mut later = Vec::new();
        for role in [Role::Vertices, Role::Edges, Role::Rows] {
            for load in loads.iter().filter(|load| load.table.role == role) {
                let within = |error: Error| error.context(format_args!("label `{}`", load.table.label()));
                design.add(load).map_err(within)?;
                later.extend(design.check_indexes(load).map_err(within)?);
            }
        }
        design.schema.indexes.retain(|index| !later.contains(&index.name));
        Ok(design)
    }

    fn add(&mut self, load: &Load) -> Result<()> {
        let (role, name) = (load.table.role, load.table.label());
        if role == Role::Rows {
            return Err(Error::usage("HugeGraph holds vertices and edges, not plain rows"));
        }
        let options = LabelOptions::of(load)?;
        let mut existing = self.schema.members(role, name).first().map(|label| (*label).clone());
        match (&existing, load.mode) {
            (None, Mode::Delete) => {
                self.notes.push(format!("Label `{name}` does not exist, so there is nothing to delete from it."));
                return Ok(());
            }
            (Some(_), Mode::Replace) => self.notes.push(format!("Deletes all {role} of label `{name}` first.")),
            (None, Mode::Update) => {
                let error = Error::unknown("label", name, self.schema.labels(role).iter().map(|label| &label.name));
                return Err(Error { message: "it does not exist, and the mode is update".to_owned(), ..error });
            }
            _ => {}
        }
        if let Some(conflict) = existing.as_ref().and_then(|label| self.conflict(label, load, &options)) {
            if load.mode != Mode::Replace {
                let help =
                    "HugeGraph cannot change this: follow the label, use another, or recreate it with mode replace";
                return Err(Error::usage(conflict).help(help));
            }
            self.forget(role, name);
            self.notes.push(format!("Makes label `{name}` anew, without its indexes, because {conflict}."));
            existing = None;
        }
        if load.mode == Mode::Delete {
            return Ok(());
        }
        let model = match existing {
            Some(label) => label,
            None => self.new_label(load, &options)?,
        };
        if role == Role::Edges {
            self.add_links(load, &options, model)?;
        } else if self.schema.label(role, name).is_none() {
            self.notes.push(format!("Creates vertex label `{name}`, with {}.", ids_in_words(&model)));
            self.schema.vertices.push(model);
        }
        self.add_key_property(load, &options)?;
        self.add_properties(load);
        self.check_properties(load)
    }

    /// How an existing label differs from what the load asks for, in a way that cannot be altered.
    fn conflict(&self, label: &Label, load: &Load, options: &LabelOptions) -> Option<String> {
        let table = &load.table;
        let is_replace = load.mode == Mode::Replace;
        if table.role == Role::Vertices {
            let (stored, wanted) = (label.id_rule(), table.ids);
            let other_keys = wanted == IdRule::PrimaryKey
                && !table.primary_key.is_empty()
                && table.primary_key != label.primary_keys;
            let other_type = table.column(column::ID).is_some_and(|id| id.ty != self.schema.id_type(label));
            if wanted != IdRule::Auto && wanted != stored
                || other_keys
                || is_replace && other_type && label.keys().is_empty()
            {
                return Some(format!("it has {}, and the load has other ids", ids_in_words(label)));
            }
        } else {
            let by_ends = |key: &EdgeKey| matches!(key, EdgeKey::Ends | EdgeKey::LastWins);
            let stored = label.edge_key();
            if let Some(wanted) =
                table.key.as_ref().filter(|key| **key != stored && !(by_ends(key) && by_ends(&stored)))
            {
                let (stored, wanted) = (key_in_words(&stored), key_in_words(wanted));
                return Some(format!("its edges are identified by {stored}, and the load's by {wanted}"));
            }
            let is_alone = label.name == table.label() && load.mode != Mode::Delete && load.mode != Mode::Update;
            if let Some((from, to)) = label.link().filter(|_| is_alone) {
                if let Some((other_from, other_to)) = links(load).find(|link| *link != (from, to)) {
                    return Some(format!(
                        "it joins only {from} -> {to}, and the load has {other_from} -> {other_to} \
                         (a label made with `options: {{sub_labels: true}}` can gain links)"
                    ));
                }
                if options.sub_labels {
                    return Some("it was made without sub-labels".to_owned());
                }
            }
        }
        if table.ttl.is_some() && table.ttl != label.lifetime() {
            return Some(label.lifetime().map_or("it has no TTL, and the load has one".to_owned(), |ttl| {
                let start = ttl.from.map_or("the write".to_owned(), |name| format!("`{name}`"));
                format!("it has a TTL of {} s from {start}, and the load has another", ttl.seconds)
            }));
        }
        if options.label_index.is_some_and(|wanted| Some(wanted) != label.enable_label_index) {
            return Some("it was made with the opposite `label_index`".to_owned());
        }
        let stored =
            label.memo().id_property.filter(|name| options.id_property.as_ref().is_some_and(|new| new != name));
        stored.map(|name| format!("its `id_property` is `{name}`"))
    }

    fn forget(&mut self, role: Role, name: &str) {
        let members: Vec<Label> = self.schema.members(role, name).into_iter().cloned().collect();
        self.schema.indexes.retain(|index| !members.iter().any(|member| index.is_on(member)));
        self.schema.labels_mut(role).retain(|label| label.name != name && label.parent_label.as_deref() != Some(name));
    }

    /// A label with its identity and its lifetime, but without links or other properties.
    fn new_label(&mut self, load: &Load, options: &LabelOptions) -> Result<Label> {
        let table = &load.table;
        check_name("label", table.label())?;
        let mut label = Label {
            name: table.label().to_owned(),
            ttl: table.ttl.as_ref().map_or(0, |ttl| ttl.seconds.saturating_mul(1000)),
            ttl_start_time: table.ttl.as_ref().and_then(|ttl| ttl.from.clone()),
            enable_label_index: Some(options.label_index.unwrap_or(true)),
            ..Label::default()
        };
        if table.ttl.is_some() && !(1..1 << 62).contains(&label.ttl) {
            return Err(Error::usage("its TTL is out of range"));
        }
        if table.role == Role::Vertices {
            label.id_strategy = Some(match (table.ids, table.column(column::ID).map(|id| &id.ty)) {
                (IdRule::Assigned, _) => IdStrategy::Automatic,
                (IdRule::PrimaryKey, _) => IdStrategy::PrimaryKey,
                (_, Some(Type::Int64)) => IdStrategy::CustomizeNumber,
                (_, Some(Type::Uuid)) => IdStrategy::CustomizeUuid,
                _ => IdStrategy::CustomizeString,
            });
            label.edit_memo(|memo| memo.ids = Some(if table.ids == IdRule::Auto { IdRule::Global } else { table.ids }));
            if table.ids == IdRule::PrimaryKey {
                label.primary_keys = match &table.primary_key[..] {
                    [] => vec![self.keep_id(&mut label, load, options)?],
                    names => names.to_vec(),
                };
            }
            return Ok(label);
        }
        let key = table.key.clone().unwrap_or_else(|| match (table.column(column::ID), table.column(column::KEY)) {
            (Some(_), _) => EdgeKey::Id,
            (None, Some(_)) => EdgeKey::Columns(Vec::new()),
            (None, None) => EdgeKey::Ends,
        });
        label.edit_memo(|memo| memo.key = Some(key.clone()));
        label.sort_keys = match key {
            EdgeKey::Ends | EdgeKey::LastWins => Vec::new(),
            EdgeKey::Columns(names) if !names.is_empty() => names,
            _ => vec![self.keep_id(&mut label, load, options)?],
        };
        label.frequency = Some(if label.sort_keys.is_empty() { "SINGLE" } else { "MULTIPLE" }.to_owned());
        Ok(label)
    }

    /// Gives the label a property for its `~id` or `~key`, and says which.
    fn keep_id(&mut self, label: &mut Label, load: &Load, options: &LabelOptions) -> Result<String> {
        let reserved = label.key_column();
        let ty = load.table.column(reserved).map_or(Type::Text, |column| column.ty.clone());
        let stored = if ty.is_integer() { Type::Int64 } else { Type::Text };
        let is_column =
            |name: &str| load.table.column(name).is_some() || label.properties.iter().any(|own| own == name);
        let is_free = |name: &String| {
            self.loads.iter().all(|load| load.table.column(name).is_none())
                && !is_column(name)
                && self.schema.key(name).is_none_or(|key| key.ty() == stored)
        };
        let usual = reserved.replace('~', "_");
        let mut spare = std::iter::once(usual.clone()).chain((2..).map(|number| format!("{usual}{number}")));
        let name = options.id_property.clone().or_else(|| spare.find(is_free)).unwrap_or_default();
        check_name("property", &name)?;
        let key = self.schema.key(&name).map_or(stored.clone(), PropertyKey::ty);
        if key != Type::Text && !(key.is_integer() && ty.is_integer()) {
            return Err(Error::usage(format!(
                "`id_property` names `{name}`, which is {key}, but `{reserved}` is {ty}"
            )));
        }
        if self.schema.key(&name).is_none() {
            self.schema.keys.push(PropertyKey::new(&name, &stored));
        }
        let is_column = is_column(&name);
        label.edit_memo(|memo| {
            (memo.id_property, memo.id_is_column) = (Some(name.clone()), is_column);
            memo.types.extend((key != ty && !is_column).then(|| (name.clone(), ty)));
        });
        if !is_column {
            label.properties.push(name.clone());
            self.notes.push(format!("Label `{}` keeps `{reserved}` in the property `{name}`.", label.name));
        }
        Ok(name)
    }

    /// A label with assigned ids needs an indexed property to find its vertices by our ids.
    fn add_key_property(&mut self, load: &Load, options: &LabelOptions) -> Result<()> {
        let is_ours =
            |label: &Label| label.name == load.table.label() && label.id_strategy == Some(IdStrategy::Automatic);
        let at = self.schema.vertices.iter().position(is_ours).filter(|_| load.table.role == Role::Vertices);
        let Some(at) = at else { return Ok(()) };
        let mut label = self.schema.vertices[at].clone();
        if label.keys().is_empty() {
            let name = self.keep_id(&mut label, load, options)?;
            label.nullable_keys.extend((!label.memo().id_is_column).then_some(name));
        }
        let finds = |index: &IndexLabel| {
            index.fields.starts_with(&label.keys()) && matches!(index.kind(), IndexKind::Exact | IndexKind::Range)
        };
        if !self.schema.indexes_on(&label).any(finds) {
            let name = format!("{}_by_{}", label.name, label.keys().concat().trim_start_matches('_'));
            self.schema.indexes.push(IndexLabel::new(name, &label, IndexKind::Exact, label.keys()));
        }
        self.schema.vertices[at] = label;
        Ok(())
    }

    /// Makes an edge label like `model` for each new link: a plain one if that will be the only
    /// one, and otherwise a sub-label, since a label joins just one pair of vertex labels.
    fn add_links(&mut self, load: &Load, options: &LabelOptions, model: Label) -> Result<()> {
        let name = load.table.label();
        let members = self.schema.members(Role::Edges, name);
        let is_new = |link: &(&str, &str)| members.iter().all(|member| member.link() != Some(*link));
        let new: Vec<_> = links(load).filter(|link| load.mode != Mode::Update && is_new(link)).collect();
        if members.is_empty() && new.is_empty() {
            return Err(Error::usage("HugeGraph must know which labels its edges join, and no edge has both ends")
                .help("load the vertices too, or give `label` under `from` and `to`"));
        }
        let mut has_parent = self.schema.label(Role::Edges, name).is_some_and(Label::is_parent);
        if members.is_empty() {
            self.notes.push(format!("Creates edge label `{name}`, identified by {}.", key_in_words(&model.edge_key())));
            if !has_parent && (new.len() > 1 || options.sub_labels) {
                let (name, enable_label_index) = (name.to_owned(), model.enable_label_index);
                self.schema.edges.push(Label {
                    name,
                    enable_label_index,
                    kinship: Some(Kinship::Parent),
                    ..Label::default()
                });
                has_parent = true;
            }
        }
        for (from, to) in new {
            let mut label = Label { source_label: Some(from.into()), target_label: Some(to.into()), ..model.clone() };
            for end in [from, to] {
                let known = self.schema.vertices.iter().map(|label| &label.name);
                let end =
                    self.schema.label(Role::Vertices, end).ok_or_else(|| Error::unknown("vertex label", end, known))?;
                if end.ttl > 0 && label.ttl > end.ttl {
                    return Err(Error::usage(format!(
                        "its TTL must not be longer than that of its end `{}`",
                        end.name
                    )));
                }
            }
            if has_parent {
                let is_taken = |name: &String| {
                    self.schema.label(Role::Edges, name).is_some()
                        || self.loads.iter().any(|load| load.table.label() == name)
                };
                label.name = format!("{name}_{from}_{to}");
                while is_taken(&label.name) {
                    label.name.push('_');
                }
                check_name("label", &label.name)?;
                (label.kinship, label.parent_label) = (Some(Kinship::Sub), Some(name.to_owned()));
                self.notes
                    .push(format!("Edges of `{name}` from {from} to {to} go into its sub-label `{}`.", label.name));
            }
            self.schema.edges.push(label);
        }
        Ok(())
    }

    fn add_properties(&mut self, load: &Load) {
        let (role, name) = (load.table.role, load.table.label());
        let members: Vec<String> = self.schema.members(role, name).iter().map(|label| label.name.clone()).collect();
        for Column { name: property, ty, .. } in keys::properties(load) {
            let stored = self.schema.key(&property).map_or(Type::Text, PropertyKey::ty);
            let lacks = |label: &&mut Label| members.contains(&label.name) && !label.properties.contains(&property);
            let mut notes = Vec::new();
            for label in self.schema.labels_mut(role).iter_mut().filter(lacks) {
                label.properties.push(property.clone());
                if !label.primary_keys.contains(&property) && !label.sort_keys.contains(&property) {
                    label.nullable_keys.push(property.clone());
                }
                // Only a label that the server has given an id exists already.
                notes.extend((label.id != 0).then(|| format!("Adds property `{property}` to label `{name}`.")));
                if stored != ty {
                    label.edit_memo(|memo| drop(memo.types.insert(property.clone(), ty.clone())));
                    let form = if is_temporal(&ty) && is_temporal(&stored) {
                        "a DATE in UTC".to_owned()
                    } else {
                        stored.to_string()
                    };
                    notes.push(format!("Property `{property}` of `{name}` is {ty}, and is stored as {form}."));
                }
            }
            for note in notes {
                if !self.notes.contains(&note) {
                    self.notes.push(note);
                }
            }
        }
    }

    fn check_properties(&self, load: &Load) -> Result<()> {
        let members = self.schema.members(load.table.role, load.table.label());
        let properties = self.schema.all_properties(&members);
        let find = |name: &str| {
            let unknown = || Error::unknown("property", name, properties.iter().map(|property| &property.name));
            properties.iter().find(|property| property.name == name).ok_or_else(unknown)
        };
        for label in &members {
            let keys = label.keys();
            for key in &keys {
                if find(key)?.is_collection() {
                    return Err(Error::usage(format!("`{key}` is a list or set, which HugeGraph cannot use as a key")));
                }
                if load.update.contains_key(key) {
                    return Err(Error::usage(format!("`{key}` is a key, so it cannot have an `update` strategy")));
                }
            }
            let keeps_stored = !load.fresh && matches!(load.mode, Mode::Upsert | Mode::Update);
            let is_unmapped = |name: &&String| load.table.column(name).is_none() && !keys.contains(name);
            if let Some(name) = label.required().find(is_unmapped).filter(|_| !keeps_stored) {
                return Err(Error::usage(format!("it requires the property `{name}`, which the load lacks")).help(
                    format!("map a column to it with `properties`, or give it a value with `compute: {{{name}: …}}`"),
                ));
            }
            if let Some(start) = &label.ttl_start_time
                && find(start)?.stored != Type::Timestamp
            {
                return Err(Error::usage(format!("its TTL counts from `{start}`, which is {}", find(start)?.stored))
                    .help(format!("make it a time with `types: {{{start}: timestamp}}`")));
            }
        }
        for (name, strategy) in &load.update {
            let property = find(name)?;
            if !merge::suits(*strategy, property) {
                let strategy = format!("{strategy:?}").to_lowercase();
                let message = format!("`{name}` is stored as {}, which `{strategy}` cannot combine", property.stored);
                return Err(Error::usage(message));
            }
        }
        Ok(())
    }

    /// Checks the load's indexes. The new ones join the schema for now, so that a clash of two
    /// loads is found, and their names are given.
    fn check_indexes(&mut self, load: &Load) -> Result<Vec<String>> {
        let mut new = Vec::new();
        for index in indexes::wanted(&self.schema, load) {
            indexes::check(&self.schema, &self.schema.members(load.table.role, load.table.label()), &index)?;
            if self.schema.indexes.iter().all(|known| known.name != index.name) {
                self.notes.push(format!("Builds index `{}` after the load.", index.name));
                new.push(index.name.clone());
                self.schema.indexes.push(index);
            }
        }
        Ok(new)
    }
}

/// The load's links that name both labels.
fn links(load: &Load) -> impl Iterator<Item = (&str, &str)> {
    load.table.links.iter().filter_map(|link| link.from.as_deref().zip(link.to.as_deref()))
}

fn ids_in_words(label: &Label) -> String {
    match label.id_strategy {
        Some(IdStrategy::Automatic) => "assigned ids".to_owned(),
        Some(IdStrategy::PrimaryKey) => format!("the primary key ({})", label.primary_keys.join(", ")),
        Some(IdStrategy::CustomizeNumber) => "number ids".to_owned(),
        Some(IdStrategy::CustomizeUuid) => "UUID ids".to_owned(),
        _ if label.id_rule() == IdRule::Global => "text ids".to_owned(),
        _ => "prefixed ids".to_owned(),
    }
}

fn key_in_words(key: &EdgeKey) -> String {
    match key {
        EdgeKey::Ends | EdgeKey::LastWins => "their ends".to_owned(),
        EdgeKey::Row => "their ends and `~row`".to_owned(),
        EdgeKey::Id => "their ends and `~id`".to_owned(),
        EdgeKey::Columns(names) if names.is_empty() => "their ends and `~key`".to_owned(),
        EdgeKey::Columns(names) => format!("their ends and ({})", names.join(", ")),
    }
}

/// Refuses a name that the server would.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    // The server takes a slash, but labels and indexes are changed by URL, and there it does not.
    let forbidden = if what == "property" { "#>:!" } else { "#>:!/\\" };
    let rule = match name.chars().find(|character| forbidden.contains(*character)) {
        Some(character) => format!("it holds `{character}`"),
        None if name.is_empty() => "it is empty".to_owned(),
        None if name.starts_with('~') => "it starts with `~`".to_owned(),
        None if name.ends_with(|last: char| last.is_ascii_whitespace()) => "it ends with a space".to_owned(),
        None if name.encode_utf16().count() > 255 => "it is over 255 characters long".to_owned(),
        None => return Ok(()),
    };
    let help = if what == "property" {
        "rename it with `properties: {NEW_NAME: COLUMN}`, or `exclude` it"
    } else {
        "choose another name"
    };
    Err(Error::usage(format!("HugeGraph refuses the {what} name `{name}`: {rule}")).help(help))
}
