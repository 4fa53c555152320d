//! Labels as the engine's tables.

use graphferry_model::{self as model, Column, EdgeKey, IdRule, Role, Table, Type, column};

use super::{Kind, Label, Property, Schema, VidType, native};

impl Schema {
    /// A label as a sink describes it, with no `rows`.
    pub fn target_table(&self, label: &Label, utc_offset: Option<i32>) -> Table {
        let id_type = match &label.rules.id_type {
            _ if label.rules.hashed => Type::Text,
            Some(ty) if label.role == Role::Vertices => ty.clone(),
            _ => self.space.vid.own_type(),
        };
        let is_loadable =
            |property: &&Property| !label.keeps_identity_in(property) && !column::is_reserved(&property.name);
        let properties = label.properties.iter().filter(is_loadable);
        let properties = properties.map(|property| Column {
            required: !property.nullable && property.default.is_none(),
            also: second_type(property),
            utc_offset: utc_offset.filter(|_| matches!(property.kind, Kind::Time | Kind::DateTime | Kind::Timestamp)),
            ..Column::new(&property.name, property.ty.clone())
        });
        let mut table = self.table(label, &id_type, label.rules.key.clone(), properties);
        if label.rules.hashed && label.role == Role::Vertices {
            // The hashes themselves, as an export gives them.
            table.columns[0].also = Some(Type::Int64);
        }
        table
    }

    /// A label as a source gives it: the reserved columns, then the properties, with `native`. An edge's `kept_in`
    /// is its `~id` or `~key`. Hashed ids are the hashes, and the text that a tag keeps of them is a property.
    pub fn source_table(&self, label: &Label) -> Table {
        let id_type = match self.space.vid {
            VidType::Int => Type::Int64,
            VidType::Text(_) => label.rules.id_type.clone().unwrap_or(Type::Text),
        };
        let is_edge = label.role == Role::Edges;
        let properties = label.properties.iter().filter(|property| !(is_edge && label.keeps_identity_in(property)));
        let properties = properties.map(|property| Column {
            required: !property.nullable,
            ..Column::new(&property.name, property.ty.clone())
        });
        let key = is_edge.then(|| label.rules.key.clone().unwrap_or(EdgeKey::Columns(Vec::new())));
        let mut table = self.table(label, &id_type, key, properties);
        if label.rules.hashed {
            table.ids = IdRule::Global;
        }
        native::attach(&mut table, &self.space, label);
        table
    }

    fn table(
        &self,
        label: &Label,
        id_type: &Type,
        key: Option<EdgeKey>,
        properties: impl Iterator<Item = Column>,
    ) -> Table {
        let width = match self.space.vid {
            VidType::Text(bytes) if *id_type == Type::Text => Some(bytes.into()),
            _ => None,
        };
        let id = |name: &str| Column { width, ..Column::new(name, id_type.clone()) };
        let kept = label.properties.iter().find(|property| label.keeps_identity_in(property));
        let own = |name: &str| Column::new(name, kept.map_or(Type::Int64, |kept| kept.ty.clone()));
        let (from, to) = (id(column::FROM), id(column::TO));
        let mut columns = match &key {
            _ if label.role == Role::Vertices => vec![id(column::ID)],
            Some(EdgeKey::Id) => vec![own(column::ID), from, to],
            Some(EdgeKey::Row) => vec![from, to, own(column::KEY)],
            Some(EdgeKey::Columns(names)) if names.is_empty() => vec![from, to, own(column::KEY)],
            _ => vec![from, to],
        };
        columns.extend(properties);
        let indexes = label.indexes.iter().map(|index| model::Index {
            name: index.name.clone(),
            properties: index.properties().cloned().collect(),
            kind: model::IndexKind::default(),
        });
        Table {
            ids: if label.rules.ids == IdRule::Prefixed { IdRule::Prefixed } else { IdRule::Global },
            key,
            ttl: label.ttl.clone().filter(|ttl| ttl.seconds > 0),
            indexes: indexes.collect(),
            ..Table::new(&label.name, label.role, columns)
        }
    }
}

impl Label {
    /// As it is exported: a property that is named like a reserved column has `_` in place of its `~`.
    pub fn exported(&self) -> Self {
        let mut label = self.clone();
        for old in self.properties.iter().map(|property| &property.name).filter(|name| column::is_reserved(name)) {
            let mut new = old.replace('~', "_");
            while label.property(&new).is_some() {
                new.push('_');
            }
            let properties = label.properties.iter_mut().map(|property| &mut property.name);
            let fields = label.indexes.iter_mut().flat_map(|index| &mut index.fields).map(|(name, _)| name);
            let uses = properties.chain(fields).chain(label.ttl.iter_mut().flat_map(|ttl| &mut ttl.from));
            uses.filter(|name| *name == old).for_each(|name| name.clone_from(&new));
        }
        label
    }
}

fn second_type(property: &Property) -> Option<Type> {
    match (property.kind, &property.ty) {
        (Kind::Timestamp, _) => Some(Type::Int64),
        (Kind::DateTime, Type::DateTime) => Some(Type::Timestamp),
        (Kind::DateTime, _) => Some(Type::DateTime),
        _ => None,
    }
}
