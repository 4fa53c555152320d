//! Checks the loads, and chooses the type of each column.

use graphferry_connector::{Load, SinkPlan, TablePlan};
use graphferry_model::{EdgeKey, Error, Mode, Result, Role, Strategy, Type, cast, column};

use super::stored::IdKind;
use super::target::Target;
use super::{Graph, janus, types};
use crate::listing::start;
use crate::wire::{Failure, Kind, Token, Traversal, Value};

impl Graph {
    pub fn design(&self, loads: &[Load]) -> Result<SinkPlan> {
        let vendor = self.client.endpoint.vendor;
        let mut plan = SinkPlan::default();
        for load in loads {
            self.check(load).map_err(|error| error.context(format_args!("cannot load `{}`", load.table.name)))?;
            let types = load.table.columns.iter().map(|column| match column::is_reserved(&column.name) {
                true => column.ty.clone(),
                false => types::stored(vendor, load.table.role, &column.ty),
            });
            plan.tables.push(TablePlan { types: types.collect(), repeatable: load.mode != Mode::Insert });
        }
        if let Some(id_key) = self.key() {
            self.fit_to_schema(id_key, loads, &mut plan)?;
        }
        for (Load { table, mode, options, .. }, TablePlan { types, .. }) in loads.iter().zip(&plan.tables) {
            let label = &table.name;
            for (column, stored) in table.columns.iter().zip(types) {
                let (name, ty) = (&column.name, &column.ty);
                if options.get("spread").is_some_and(|names| names.split(',').any(|spread| spread == name)) {
                    continue;
                }
                if types::item(stored) != stored {
                    plan.notes.push(format!(
                        "`{name}` of `{label}` gets a value for each item of its list, and none for an empty one"
                    ));
                }
                if stored != ty && *types::item(stored) == Type::Text {
                    plan.notes.push(format!("`{name}` of `{label}`, a {ty}, is stored as a {stored}"));
                }
            }
            if table.ttl.is_some() || !table.indexes.is_empty() {
                plan.notes.push(format!("`{label}` gets no indexes and no time to live in {}", vendor.name));
            }
            if *mode == Mode::Replace && table.role == Role::Vertices {
                plan.notes
                    .push(format!("emptying `{label}` also removes the edges of its vertices, whatever their label"));
            }
        }
        Ok(plan)
    }

    fn check(&self, load: &Load) -> Result<()> {
        let (endpoint, table) = (&self.client.endpoint, &load.table);
        let target = Target::new(endpoint, load, self.labels()?, None)?;
        let has_sets = table.role == Role::Vertices && endpoint.vendor.cardinalities.contains(&Token::Set);
        for (name, strategy) in &load.update {
            // Stored values do not show whether they are a set or a list.
            let is_set = has_sets && table.column(name).is_some_and(|column| *types::item(&column.ty) != column.ty);
            if *strategy != Strategy::Override && (*strategy != Strategy::Union || !is_set) {
                let strategy = format!("{strategy:?}").to_lowercase();
                return Err(Error::usage(format!("`{strategy}` cannot update `{name}`"))
                    .help("a Gremlin server has `override`, and `union` for a set on vertices"));
            }
        }
        // TinkerPop is shipped to take only numbers as ids, and would refuse each row.
        if self.key().is_none() && !endpoint.vendor.text_ids && target.ids == IdKind::Text {
            let find = Traversal::new().step(start(table.role), [Value::Text("graphferry").into()]).then("count");
            if let Err(failure) = self.client.run(&self.client.request(&find)) {
                let Failure { kind: Kind::Refused, reason } = failure else { return Err(failure.into()) };
                let manager = if table.role == Role::Edges { "edgeIdManager" } else { "vertexIdManager" };
                return Err(Error::usage(format!("its ids are text, which the server refuses ({reason})")).help(
                    format!("set gremlin.tinkergraph.{manager}=ANY in the graph's properties, or load numbers as ids"),
                ));
            }
        }
        Ok(())
    }

    fn fit_to_schema(&self, id_key: &str, loads: &[Load], plan: &mut SinkPlan) -> Result<()> {
        let mut keys = janus::keys(&self.client)?;
        janus::check_names(&keys, self.labels()?.iter().map(|label| &label.table), loads)?;
        match keys.get(id_key) {
            None => plan.notes.push(format!("ids are kept in the new property `{id_key}`, which gets a unique index")),
            Some(key) if !key.is_indexed => {
                let message = format!("the ids go into the property `{id_key}`, which has no enabled index of its own");
                return Err(Error::usage(message)
                    .help("give it a composite index on vertices, or name another property with the option `key`"));
            }
            Some(key) if key.item != Some(Type::Text) => {
                let makes_ids = |load: &&Load| load.table.role == Role::Edges && load.table.key != Some(EdgeKey::Id);
                if let Some(load) = loads.iter().find(makes_ids) {
                    return Err(Error::usage(format!(
                        "edges of `{}` get text as ids, which `{id_key}` cannot hold",
                        load.table.name
                    ))
                    .help("give the edges an `id`, or name a string property with the option `key`"));
                }
            }
            Some(_) => {}
        }
        let columns =
            loads.iter().zip(&plan.tables).flat_map(|(load, plan)| load.table.columns.iter().zip(&plan.types));
        let properties = columns.filter(|(column, _)| !column::is_reserved(&column.name) && column.name != id_key);
        janus::add_keys(&mut keys, properties.map(|(column, ty)| (column.name.as_str(), ty)));
        for (load, plan) in loads.iter().zip(&mut plan.tables) {
            for (column, ty) in load.table.columns.iter().zip(&mut plan.types) {
                let Some(key) = keys.get(&column.name) else { continue };
                *ty = key.takes(ty);
                let unites = load.update.get(&column.name) == Some(&Strategy::Union);
                if !cast::is_possible(&column.ty, ty) || unites && !matches!(ty, Type::Set(_)) {
                    let (name, label) = (&column.name, &load.table.name);
                    return Err(Error::usage(format!("`{name}` is a {ty} in the whole graph, but `{label}` has a {}", column.ty))
                        .help("load the column as another property, convert it under `compute:`, or leave it out with `exclude:`"));
                }
            }
        }
        Ok(())
    }
}
