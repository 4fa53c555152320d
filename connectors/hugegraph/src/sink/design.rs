//! The schema that a set of loads needs, worked out from the one that the graph has.

use graphferry_connector::Load;
use graphferry_model::{Column, EdgeKey, Error, IdRule, IndexKind, Mode, Result, Role, Type, column};

use super::checks::{check_matching, check_name, check_properties, conflict, ids_in_words, links};
use super::replace::Legacy;
use super::{indexes, keys};
use crate::options::LabelOptions;
use crate::schema::{IdStrategy, IndexLabel, Label, Native, Property, PropertyKey, SCHEME, Schema, is_temporal};

pub struct Design<'a> {
    pub loads: &'a [Load],
    /// Parent labels may be made.
    pub sub_labels: bool,
    /// The graph's schema once it is ready for the loads, without the indexes that they ask for.
    pub schema: Schema,
    pub notes: Vec<String>,
}

impl<'a> Design<'a> {
    pub fn new(current: &Schema, loads: &'a [Load], sub_labels: bool) -> Result<Self> {
        let mut design = Self { loads, sub_labels, schema: current.clone(), notes: Vec::new() };
        keys::choose(&mut design.schema, loads)?;
        let mut later = Vec::new();
        for role in [Role::Vertices, Role::Edges, Role::Rows] {
            for load in loads.iter().filter(|load| load.table.role == role) {
                let within = |error: Error| error.context(format_args!("label `{}`", load.table.label()));
                let load = &design.without_foreign_ttl(load);
                design.add(load).map_err(within)?;
                later.extend(design.check_indexes(load).map_err(within)?);
            }
        }
        design.schema.indexes.retain(|index| !later.contains(&index.name));
        Ok(design)
    }

    /// Leaves out a TTL that came from another kind of store, and that HugeGraph would refuse.
    fn without_foreign_ttl(&mut self, load: &Load) -> Load {
        let mut load = load.clone();
        let table = &load.table;
        let Some(ttl) = table.ttl.as_ref().filter(|_| table.native.keys().any(|scheme| scheme != SCHEME)) else {
            return load;
        };
        let is_time = |name: &String| self.schema.key(name).is_some_and(|key| key.ty() == Type::Timestamp);
        let is_shorter = |end: &Label| end.lifetime().is_some_and(|own| own.seconds < ttl.seconds);
        let mut ends =
            links(&load).flat_map(<[&str; 2]>::from).filter_map(|end| self.schema.label(Role::Vertices, end));
        let obstacle = match &ttl.from {
            Some(from) if !is_time(from) => {
                Some(format!("HugeGraph counts one only from a time, and `{from}` is none"))
            }
            _ => ends.find(|end| is_shorter(end)).map(|end| format!("it is longer than that of `{}`", end.name)),
        };
        drop(ends);
        if let Some(obstacle) = obstacle {
            self.notes.push(format!("the TTL of `{}` is left out: {obstacle}", table.label()));
            load.table.ttl = None;
        }
        load
    }

    fn add(&mut self, load: &Load) -> Result<()> {
        let (role, name) = (load.table.role, load.table.label());
        if role == Role::Rows {
            return Err(Error::usage("HugeGraph holds vertices and edges, not plain rows"));
        }
        let mut options = LabelOptions::of(load)?;
        if let Some(name) = options.required.iter().find(|name| load.table.column(name).is_none()) {
            let known = load.table.properties().map(|column| &column.name);
            return Err(Error::unknown("property", name, known).context("option `required`"));
        }
        let mut existing = self.schema.members(role, name).first().map(|label| (*label).clone());
        match (&existing, load.mode) {
            (None, Mode::Delete) => {
                self.notes.push(format!("label `{name}` does not exist, so there is nothing to delete from it"));
                return Ok(());
            }
            (Some(_), Mode::Replace) => self.notes.push(format!("deletes all {role} of label `{name}` first")),
            (None, Mode::Update) => {
                let error = Error::unknown("label", name, self.schema.labels(role).iter().map(|label| &label.name));
                return Err(Error { message: "it does not exist, and the mode is update".to_owned(), ..error });
            }
            _ => {}
        }
        let (mut legacy, had_parent) = (None, role == Role::Edges && self.has_parent(name));
        if let Some(conflict) = existing.as_ref().and_then(|label| conflict(&self.schema, label, load, &options)) {
            if load.mode != Mode::Replace {
                let help =
                    "HugeGraph cannot change this: follow the label, use another, or recreate it with mode replace";
                return Err(Error::usage(conflict).help(help));
            }
            legacy = existing.take().map(|label| Legacy::of(&self.schema, label, load));
            self.forget(role, name);
            self.notes.push(format!("makes label `{name}` anew, because {conflict}"));
        }
        if let Some(label) = &existing {
            check_matching(label, load, &options)?;
        }
        if load.mode == Mode::Delete {
            return self.add_key_property(load, &options);
        }
        let mut model = match existing {
            Some(label) => label,
            None => {
                let native = Native::of(&load.table).unwrap_or_default();
                options.label_index = options.label_index.or(native.label_index);
                options.split_links |= native.split_links;
                options.id_property = options.id_property.or(native.id_property.clone());
                let label = self.new_label(load, &options)?;
                self.restore(label, native, load)?
            }
        };
        if let Some(legacy) = &legacy {
            legacy.pass_to(&mut model, &options);
            if had_parent {
                self.put_under(name, &mut model);
            }
        }
        if role == Role::Edges {
            self.add_links(load, &options, model)?;
        } else if self.schema.label(role, name).is_none() {
            self.notes.push(format!("creates vertex label `{name}`, with {}", ids_in_words(&model)));
            self.schema.vertices.push(model);
        }
        self.add_key_property(load, &options)?;
        self.add_properties(load, &options);
        if let Some(legacy) = legacy {
            let kept = indexes::wanted(&self.schema, &legacy.indexes);
            self.schema.indexes.extend(kept);
        }
        check_properties(&self.schema, load)
    }

    fn forget(&mut self, role: Role, name: &str) {
        let members: Vec<Label> = self.schema.members(role, name).into_iter().cloned().collect();
        self.schema.indexes.retain(|index| !members.iter().any(|member| index.is_on(member)));
        self.schema.labels_mut(role).retain(|label| !label.answers_to(name));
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
            user_data: options.user_data.clone(),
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

    /// Gives a new label what it had in another HugeGraph.
    fn restore(&mut self, mut label: Label, native: Native, load: &Load) -> Result<Label> {
        if native.ttl.div_ceil(1000) == label.ttl / 1000 {
            label.ttl = native.ttl;
        }
        label.user_data = native.user_data.into_iter().chain(label.user_data).collect();
        if let Some(parent) = native.parent.filter(|_| links(load).count() == 1) {
            self.restore_parent(&mut label, &parent)?;
        }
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
        // Until a label that others made has this property, its ids are described as text.
        if key != Type::Text && !(key.is_integer() && (ty.is_integer() || label.properties.contains(&name))) {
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
            self.notes.push(format!("label `{}` keeps `{reserved}` in the property `{name}`", label.name));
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
        if !matches!(load.mode, Mode::Update | Mode::Delete) {
            let (name, key) = (&label.name, label.keys().concat());
            self.notes
                .push(format!("HugeGraph gives the vertices of `{name}` new ids; later loads find them by `{key}`"));
        }
        let finds = |index: &IndexLabel| {
            index.fields.starts_with(&label.keys()) && matches!(index.kind(), IndexKind::Exact | IndexKind::Range)
        };
        if !self.schema.indexes_on(&label).any(finds) {
            let key = label.keys().concat().replace(['/', '\\'], "_");
            let mut name = format!("{}_by_{}", label.name, key.trim_start_matches('_'));
            while self.schema.indexes.iter().any(|index| index.name == name) {
                name.push('_');
            }
            self.notes.push(format!("builds index `{name}` before the load, to find vertices by their ids"));
            self.schema.indexes.push(IndexLabel::new(name, &label, IndexKind::Exact, label.keys()));
        }
        self.schema.vertices[at] = label;
        Ok(())
    }

    fn add_properties(&mut self, load: &Load, options: &LabelOptions) {
        let (role, name) = (load.table.role, load.table.label());
        let members: Vec<String> = self.schema.members(role, name).iter().map(|label| label.name.clone()).collect();
        for Column { name: property, ty, required, .. } in keys::properties(load) {
            let key = self.schema.key(&property).map(|key| Property::new(key, None));
            let stored = key
                .map_or(Type::Text, |key| if key.is_object && key.as_json() == ty { ty.clone() } else { key.stored });
            let lacks = |label: &&mut Label| members.contains(&label.name) && !label.properties.contains(&property);
            let mut notes = Vec::new();
            for label in self.schema.labels_mut(role).iter_mut().filter(lacks) {
                label.properties.push(property.clone());
                let is_new = !label.exists();
                if !((required || options.required.contains(&property)) && is_new
                    || label.primary_keys.contains(&property)
                    || label.sort_keys.contains(&property))
                {
                    label.nullable_keys.push(property.clone());
                }
                notes.extend((!is_new).then(|| format!("adds property `{property}` to label `{name}`")));
                if stored != ty {
                    label.edit_memo(|memo| drop(memo.types.insert(property.clone(), ty.clone())));
                    let form = if is_temporal(&ty) && is_temporal(&stored) {
                        "a DATE in UTC, to the millisecond".to_owned()
                    } else {
                        stored.to_string()
                    };
                    notes.push(format!("property `{property}` of `{name}` is {ty}, and is stored as {form}"));
                }
            }
            for note in notes {
                if !self.notes.contains(&note) {
                    self.notes.push(note);
                }
            }
        }
    }

    /// Checks the load's indexes. The new ones join the schema for now, so that a clash of two
    /// loads is found, and their names are given.
    fn check_indexes(&mut self, load: &Load) -> Result<Vec<String>> {
        let mut new = Vec::new();
        for index in indexes::wanted(&self.schema, &load.table) {
            indexes::check(&self.schema, &self.schema.members(load.table.role, load.table.label()), &index)?;
            if self.schema.indexes.iter().all(|known| known.name != index.name) {
                self.notes.push(format!("builds index `{}` after the load", index.name));
                new.push(index.name.clone());
                self.schema.indexes.push(index);
            }
        }
        Ok(new)
    }
}
