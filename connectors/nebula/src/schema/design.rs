//! Works out the schema that some loads need, and brings the server to it.

use std::collections::HashSet;

use graphferry_connector::{Context, Load};
use graphferry_model::{Error, Mode, Result, Role};

use super::native::{self, Native};
use super::space::id_columns;
use super::{Label, Schema, Space, VidType, Wishes, ddl, indexes, labels, read, rules, wait};
use crate::values::name;
use crate::wire::{Class, Graphd};

/// Well under the server's limit.
const STATEMENTS_PER_REQUEST: usize = 100;

/// A load, and the definition that its label had in another space.
pub struct Request<'a> {
    pub load: &'a Load,
    pub native: Option<Native>,
}

pub fn no_space(name: &str) -> Error {
    Error::usage(format!("there is no space `{name}`")).help("create it, or correct its name")
}

impl Request<'_> {
    pub fn native_label(&self) -> Option<&Label> {
        self.native.as_ref().map(|native| &native.label)
    }
}

/// The schema that some loads need, and how it differs from the server's.
pub struct Design {
    /// As it will be, new indexes included, with the rules that the loads are written by.
    pub schema: Schema,
    /// What will be created or stored in another form, one sentence each.
    pub notes: Vec<String>,
    before: Option<Schema>,
    /// The label of each load, with the rules that go in its comment.
    loaded: Vec<Label>,
    /// The indexes that the loads ask for, new or not.
    asked: HashSet<String>,
}

impl Design {
    /// Changes nothing at the server. A mismatch is a usage error. The loads keep their own types.
    pub fn new(graphd: &Graphd, wishes: &Wishes, loads: &[Load]) -> Result<Self> {
        let called = &graphd.endpoint.space;
        let mut notes = Vec::new();
        let requests: Vec<_> =
            loads.iter().map(|load| Request { load, native: native::of(&load.table, &mut notes) }).collect();
        let before = Schema::fetch(graphd)?;
        let start = match &before {
            Some(before) => wishes.check(called, before).map(|()| before.clone())?,
            None if wishes.keeps_schema && !loads.is_empty() => return Err(no_space(called)),
            None => {
                labels::check_name("a space", called)?;
                let space = wishes.new_space(&requests, read::online_hosts(graphd)?)?;
                let Space { partitions, replicas, vid, .. } = &space;
                notes.push(if loads.is_empty() {
                    format!("the space `{called}` is not created, since no label says what ids it needs")
                } else {
                    format!("the space `{called}` is created with partitions={partitions}, replicas={replicas} and vid_type={vid}")
                });
                Schema { space, labels: Vec::new() }
            }
        };

        let mut taken = start.labels.iter().flat_map(|label| &label.indexes).map(|index| index.name.clone()).collect();
        let mut design = Self { schema: start.clone(), notes, before, loaded: Vec::new(), asked: HashSet::new() };
        wishes.assume(&mut design.schema);
        for request in &requests {
            design.add(request, &start, wishes, &mut taken)?;
        }
        design.note_creations(&start);
        if !loads.is_empty() {
            design.check_rights(graphd)?;
        }
        Ok(design)
    }

    /// Creates the space, labels and properties, waits until every daemon knows them, and gives the schema as
    /// it is now, with the rules that the loads are written by. Safe to repeat.
    pub fn apply(&self, graphd: &Graphd, context: &Context) -> Result<Schema> {
        if self.loaded.is_empty() {
            return Ok(self.schema.clone());
        }
        let is_ready = self.before.as_ref().filter(|before| self.changes(Some(before)).is_empty());
        if is_ready.is_none() {
            self.create(graphd)?;
        }
        wait::for_labels(graphd, context, &self.schema.space, &self.loaded, is_ready.is_none())?;

        let now = is_ready.map_or_else(|| Schema::fetch(graphd), |before| Ok(Some(before.clone())))?;
        let is_as_designed =
            |now: &Schema| now.space.vid == self.schema.space.vid && self.changes(Some(now)).is_empty();
        let mut now = now.filter(is_as_designed).ok_or_else(|| {
            Error::failed("someone else changed the schema while it was being created").help("run the job again")
        })?;
        for label in &mut now.labels {
            if let Some(designed) = self.schema.label(label.role, &label.name) {
                label.rules.clone_from(&designed.rules);
            }
        }
        Ok(now)
    }

    /// Creates and builds the new indexes; with `all`, builds the loaded labels' old ones too. Safe to repeat.
    pub fn build_indexes(&self, graphd: &Graphd, context: &Context, all: bool) -> Result<()> {
        for statements in self.new_indexes().chunks(STATEMENTS_PER_REQUEST) {
            graphd.execute(statements.join(&b';'))?;
        }
        for role in [Role::Vertices, Role::Edges] {
            let labels = || self.loaded.iter().filter(|label| label.role == role);
            let of_role = labels().flat_map(|label| &label.indexes).map(|index| index.name.as_str());
            let mut names: Vec<&str> = of_role.filter(|name| all || self.asked.contains(*name)).collect();
            if !all && names.iter().any(|name| !self.is_new_index(name)) {
                // An earlier run may have ended between creating an index and building it.
                let is_built = indexes::built(graphd, role)?;
                names.retain(|name| self.is_new_index(name) || !is_built(name));
            }
            let is_first_indexed =
                |label: &&Label| label.indexes.first().is_some_and(|index| self.is_new_index(&index.name));
            if let Some(label) = labels().rfind(is_first_indexed) {
                wait::for_index(graphd, context, label)?;
            }
            if !names.is_empty() {
                indexes::rebuild(graphd, context, role, &names)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, request: &Request, start: &Schema, wishes: &Wishes, taken: &mut HashSet<String>) -> Result<()> {
        let table = &request.load.table;
        let of = &table.name;
        if self.schema.labels.iter().any(|label| label.name == *of && label.role != table.role) {
            let error = Error::usage(format!("`{of}` cannot be both a tag and an edge type in one space"));
            return Err(error.help("give one of them another `label`"));
        }
        let rules::Decided { working, marked } = rules::decide(request, start, wishes.hash_ids)?;
        let mut label = labels::design(request, start.label(table.role, of), marked, &mut self.notes)?;
        if wishes.keeps_schema {
            labels::check_exists(&label, start)?;
        }
        if request.load.mode != Mode::Delete {
            self.asked.extend(indexes::design(&mut label, table, request.native_label(), taken, &mut self.notes));
        }
        if let VidType::Text(bytes) = start.space.vid
            && id_columns(table).any(|id| id.width > Some(bytes.into()))
        {
            self.notes.push(format!("rows of `{of}` with an id of more than {bytes} bytes are rejected"));
        }
        let designed = Label { rules: working, ..label.clone() };
        match self.schema.labels.iter_mut().find(|known| known.name == *of) {
            Some(known) => *known = designed,
            None => self.schema.labels.push(designed),
        }
        self.loaded.push(label);
        Ok(())
    }

    fn note_creations(&mut self, start: &Schema) {
        const LISTED: usize = 10;
        let labels = |role| {
            let new = self.loaded.iter().filter(|label| label.role == role && start.label(role, &label.name).is_none());
            new.map(|label| label.name.as_str()).collect()
        };
        let indexes = self.loaded.iter().flat_map(|label| &label.indexes).map(|index| index.name.as_str());
        let lists: [(_, Vec<_>); 3] = [
            ("new tags", labels(Role::Vertices)),
            ("new edge types", labels(Role::Edges)),
            ("new indexes, built after the data", indexes.filter(|name| self.is_new_index(name)).collect()),
        ];
        for (what, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
            let (listed, rest) = names.split_at(names.len().min(LISTED));
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            self.notes.push(format!("{what}: `{}`{more}", listed.join("`, `")));
        }
    }

    /// The statements that bring the labels from what they are `now` to the design.
    fn changes(&self, now: Option<&Schema>) -> Vec<Vec<u8>> {
        let change = |label: &Label| ddl::change_label(now.and_then(|now| now.label(label.role, &label.name)), label);
        self.loaded.iter().filter_map(change).collect()
    }

    fn is_new_index(&self, name: &str) -> bool {
        let labels = self.before.iter().flat_map(|before| &before.labels);
        labels.flat_map(|label| &label.indexes).all(|index| index.name != name)
    }

    fn new_indexes(&self) -> Vec<Vec<u8>> {
        let indexes = self.loaded.iter().flat_map(|label| label.indexes.iter().map(move |index| (label, index)));
        let new = indexes.filter(|(_, index)| self.is_new_index(&index.name));
        new.map(|(label, index)| ddl::create_index(label, index)).collect()
    }

    /// Has graphd check the first statement, without running it.
    fn check_rights(&self, graphd: &Graphd) -> Result<()> {
        let space = &graphd.endpoint.space;
        let explain = |statement: &[u8]| [b"EXPLAIN ", statement].concat();
        let (outcome, what, role) = if self.before.is_none() {
            let statement = ddl::create_space(space, &self.schema.space);
            (graphd.execute_outside(explain(&statement)), "create the space", "GOD")
        } else if self.changes(self.before.as_ref()).is_empty() && self.new_indexes().is_empty() {
            return Ok(());
        } else {
            (graphd.execute(explain(b"CREATE TAG IF NOT EXISTS `t`()")), "change the schema of", "DBA")
        };
        match outcome {
            Err(failure) if failure.class == Class::Denied => {
                let needs = self.notes.iter().rev().take(3).map(|note| format!("; {note}")).collect::<String>();
                let error =
                    Error::usage(format!("this login may not {what} `{space}`, and the plan needs that{needs}"));
                Err(error.help(format!("log in with the role {role}, or have the schema created first")))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    fn create(&self, graphd: &Graphd) -> Result<()> {
        let space = &graphd.endpoint.space;
        let now = Schema::fetch(graphd)?;
        let changes = self.changes(now.as_ref());
        let mut requests = changes.chunks(STATEMENTS_PER_REQUEST).map(|statements| statements.join(&b';'));
        let outcome = if now.is_some() {
            requests.try_for_each(|request| graphd.execute(request).map(drop))
        } else {
            // A request that creates a space can use it at once, which saves a heartbeat.
            let start =
                [ddl::create_space(space, &self.schema.space), format!("; USE {};", name(space)).into()].concat();
            let mut requests = requests.chain(changes.is_empty().then(Vec::new));
            requests.try_for_each(|request| graphd.execute_outside([&start[..], &request].concat()).map(drop))
        };
        outcome.map_err(|failure| Error::from(failure).context(format_args!("cannot create the schema of `{space}`")))
    }
}
