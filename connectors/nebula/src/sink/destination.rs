//! The space that is written to: what it holds, and the way to its storaged.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema as ArrowSchema;
use graphferry_connector::{Context, Found};
use graphferry_model::{Error, Result, Role, Table, Type, column};
use parking_lot::Mutex;

use super::{WritePath, stored};
use crate::schema::{Label, Schema, VidType, Wishes, wait_for_all};
use crate::source::is_empty;
use crate::values::{Elements, Vid, as_exported, name};
use crate::wire::{Access, Class, Endpoint, Graphd, Metad, Obstacle, Storage};

/// The storaged daemons, or why graphd cannot be passed by.
pub type Route = Result<Arc<Storage>, Obstacle>;

/// A space that is written to, by any path.
pub struct Destination {
    pub graphd: Arc<Graphd>,
    pub wishes: Wishes,
    pub context: Context,
    pub(super) path: WritePath,
    /// Held while the files of unfinished deletes are in use.
    pub(super) sweeps: Mutex<()>,
    route: Mutex<Option<Route>>,
    schema: Mutex<Option<Arc<Schema>>>,
}

impl Destination {
    pub(super) fn new(graphd: Graphd, wishes: Wishes, context: Context, path: WritePath) -> Self {
        let (sweeps, route, schema) = Default::default();
        Self { graphd: Arc::new(graphd), wishes, context, path, sweeps, route, schema }
    }

    /// [`Sink::describe`](graphferry_connector::Sink::describe).
    pub fn describe(&self) -> Result<Vec<Table>> {
        let Some(schema) = self.schema()? else { return Ok(Vec::new()) };
        let utc_offset = self.wishes.in_server_zone.then(|| self.graphd.utc_offset());
        Ok(schema.labels.iter().map(|label| schema.target_table(label, utc_offset)).collect())
    }

    /// [`Sink::as_read_back`](graphferry_connector::Sink::as_read_back).
    pub fn as_read_back(&self, role: Role, name: &str, rows: RecordBatch) -> Result<RecordBatch> {
        match self.schema()?.as_ref().and_then(|schema| schema.label(role, name)) {
            Some(label) => as_exported(label, &rows),
            None => Ok(rows),
        }
    }

    /// [`Sink::is_empty`](graphferry_connector::Sink::is_empty).
    pub fn is_empty(&self, role: Role, name: &str, deadline: Option<Instant>) -> Result<bool> {
        let Some(schema) = self.schema()? else { return Ok(true) };
        let Some(label) = schema.label(role, name) else { return Ok(true) };
        let storage = self.route()?.ok();
        let outcome = is_empty(&self.graphd, storage.as_deref(), &schema.space, label, &self.context, deadline);
        outcome.or_else(|error| if deadline.is_some() { Ok(false) } else { Err(error) })
    }

    /// [`Sink::lookup`](graphferry_connector::Sink::lookup).
    pub fn lookup(&self, label: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        let mut found = vec![None; ids.iter().len()];
        let Some(schema) = self.schema()? else { return Ok(found) };
        let fields = ArrowSchema::new(vec![Type::Text.field(column::ID)]);
        let rows = RecordBatch::try_new(Arc::new(fields), vec![Arc::new(ids.clone()) as ArrayRef])?;
        let is_asked = |tag: &&Label| tag.role == Role::Vertices && label.is_none_or(|label| label == tag.name);
        // An id is another vertex to a tag that hashes its ids.
        for hashed in [false, true] {
            let tags: Vec<&Label> =
                schema.labels.iter().filter(is_asked).filter(|tag| tag.rules.hashed == hashed).collect();
            let Some(first) = tags.first() else { continue };
            let elements = Elements::keys_only(&schema.space, first, &rows)?;
            let vids: Vec<Vid> = elements.good.iter().map(|&row| elements.key(row).from).collect();
            for (&row, own) in elements.good.iter().zip(stored::tags(&self.graphd, &vids)?) {
                if let Some(tag) = own.and_then(|own| tags.iter().find(|tag| own.contains(&tag.name))) {
                    found[row] = Some(Found { label: tag.name.clone(), assigned: None });
                }
            }
        }
        Ok(found)
    }

    /// [`Sink::execute`](graphferry_connector::Sink::execute).
    pub fn execute(&self, statement: &str) -> Result<()> {
        self.forget();
        self.graphd.execute_once(statement).map_err(|failure| match failure.class {
            Class::Retry | Class::Busy if failure.untouched => failure.into(),
            _ => Error::from(failure).lasting(),
        })?;
        // The next statement, or the load, may need what this one has created.
        wait_for_all(&self.graphd, &self.context).map_err(Error::lasting)
    }

    /// Refuses a login that may not write to the space. EXPLAIN checks the id and the role, and runs nothing.
    pub(super) fn check_role(&self) -> Result<()> {
        let Some(schema) = self.schema()? else { return Ok(()) };
        let id = if schema.space.vid == VidType::Int { "0" } else { "\"0\"" };
        let Err(failure) = self.graphd.execute(format!("EXPLAIN DELETE VERTEX {id}")) else { return Ok(()) };
        if failure.class != Class::Denied {
            return Ok(());
        }
        let Endpoint { user, space, .. } = &self.graphd.endpoint;
        let help = format!("have it granted a role: GRANT ROLE USER ON {} TO {}", name(space), name(user));
        Err(Error::from(failure).context(format_args!("`{user}` cannot write to the space `{space}`")).help(help))
    }

    /// The schema as last seen; `None` if there is no such space.
    pub(super) fn schema(&self) -> Result<Option<Arc<Schema>>> {
        let mut schema = self.schema.lock();
        if schema.is_none() {
            *schema = self.wishes.fetch(&self.graphd)?.map(Arc::new);
        }
        Ok(schema.clone())
    }

    /// Takes note of the schema that was just applied. Rights in a space can only be proved once it exists.
    pub(super) fn adopt(&self, schema: Schema) -> Arc<Schema> {
        let schema = Arc::new(schema);
        if self.schema.lock().replace(schema.clone()).is_none() {
            *self.route.lock() = None;
        }
        schema
    }

    fn forget(&self) {
        (*self.schema.lock(), *self.route.lock()) = (None, None);
    }

    /// An obstacle is an error if the user asked for `write=direct`.
    pub(super) fn route(&self) -> Result<Route> {
        let mut known = self.route.lock();
        let route = match &*known {
            Some(route) => route.clone(),
            None => known.insert(self.find_route()?).clone(),
        };
        match route {
            Err(Obstacle(why)) if self.path == WritePath::Direct => {
                Err(Error::usage(format!("`write=direct` is not possible, because {why}"))
                    .help("`write=ngql` needs only graphd"))
            }
            route => Ok(route),
        }
    }

    fn find_route(&self) -> Result<Route> {
        if self.path == WritePath::Ngql {
            return Ok(Err(Obstacle("the target says `write=ngql`".to_owned())));
        }
        Ok(match Metad::open(&self.graphd, Access::Write, self.path != WritePath::Direct)? {
            Ok(metad) => Storage::open(metad)?.map(Arc::new),
            Err(obstacle) => Err(obstacle),
        })
    }
}
