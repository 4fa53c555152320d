//! The requests that write rows. Their text is fixed or depends only on their shape: all values are bound.

use graphferry_model::Role;

use super::rows::Rows;
use super::stored::Scalar;
use crate::listing::start;
use crate::wire::{Arg, Client, Failure, Kind, Request, Token, Traversal, Value};

const PUT: &str = include_str!("put.groovy");

/// `PUT` goes past the traversal source, so that must have no strategies of its own, such as one for partitions.
const PUT_PROBE: &str = "@groovy.transform.CompileStatic class GraphferryProbe {}
def kinds = { source -> source.strategies.toList().collect { it.getClass() } as Set }
kinds(g) == kinds(g.graph.traversal()) ? 1L : 0L";

/// The most rows in a chain. The server's cost for each grows with the length.
const CHAIN: usize = 32;

/// How rows are written, from the fastest to the one that every server takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// One script that loops over the rows.
    Groovy,
    /// One traversal that the rows are fed to. It only creates, and only plain values.
    Inject,
    /// Steps of its own for each row.
    Chain,
}

impl Form {
    /// The fastest that the server seems to take. The questions write nothing.
    pub fn probe(client: &Client) -> Result<Self, Failure> {
        let passes = |request: Request| match client.run(&request) {
            Ok(answer) => Ok(answer.count()? == 1),
            Err(Failure { kind: Kind::Refused | Kind::TooLarge | Kind::Fatal(_), .. }) => Ok(false),
            Err(failure) => Err(failure),
        };
        if client.endpoint.vendor.groovy && passes(client.script(PUT_PROBE, &[]))? {
            return Ok(Self::Groovy);
        }
        let mut rows = client.values();
        [Value::Map(1), Value::Text("f"), Value::Vertex, Value::Text("1")].into_iter().for_each(|part| rows.push(part));
        let ends = Traversal::new().step("inject", [Arg::List(&rows)]).then("unfold").step("select", [Arg::Word("f")]);
        Ok(if passes(client.request(&ends.then("count")))? { Self::Inject } else { Self::Chain })
    }
}

/// A row to write, and the server's id for its element if that exists.
pub type Change<'a> = (usize, Option<&'a Scalar>);

impl Rows<'_> {
    /// The form that can write these changes, which all create or all update, and how many of them it can take at once.
    pub fn form_for(&self, form: Form, changes: &[Change]) -> (Form, usize) {
        let are_plain = || self.fields.iter().all(|field| field.cardinality == Token::Single);
        let alike =
            |most| changes.iter().take(most).take_while(|(row, _)| self.shape(*row).eq(self.shape(changes[0].0)));
        match form {
            Form::Groovy => (form, changes.len()),
            Form::Inject if changes[0].1.is_none() && are_plain() => (form, alike(usize::MAX).count()),
            // A server compiles a script for each shape and length, so those must be few.
            _ if self.graph.client.endpoint.scripts => (Form::Chain, 1 << alike(CHAIN).count().ilog2()),
            _ => (Form::Chain, changes.len().min(CHAIN)),
        }
    }

    /// How many values a row gives each property.
    pub fn shape(&self, row: usize) -> impl Iterator<Item = usize> {
        self.fields.iter().map(move |field| field.values(row).count())
    }

    pub fn request(&self, form: Form, changes: &[Change]) -> Request {
        match form {
            Form::Groovy => self.groovy(changes),
            Form::Inject => self.inject(changes),
            Form::Chain if changes[0].1.is_none() => self.create_chain(changes),
            Form::Chain => self.update_chain(changes),
        }
    }

    /// A row with more values than a script can have bindings goes as bytecode, which has no such limit.
    fn finish(&self, traversal: Traversal, changes: &[Change]) -> Request {
        let (client, traversal) = (&self.graph.client, traversal.then("count"));
        let request = client.request(&traversal);
        let is_too_wide = changes.len() == 1 && request.bindings() > client.endpoint.max_bindings;
        if is_too_wide { client.bytecode(&traversal) } else { request }
    }

    fn groovy(&self, changes: &[Change]) -> Request {
        let (graph, creates) = (self.graph, changes[0].1.is_none());
        let fields: Vec<_> = self.written(creates).collect();
        let mut cells = graph.client.values();
        for &(row, stored) in changes {
            cells.push(stored.map_or_else(|| self.id(row), Scalar::id));
            (0..self.ends.len()).filter(|_| creates).for_each(|side| cells.push(self.end(side, row)));
            for field in &fields {
                let mut values = field.values(row);
                if field.cardinality == Token::Single {
                    cells.push(values.next().unwrap_or(Value::Null));
                } else {
                    cells.push(Value::List(values.clone().count()));
                    values.for_each(|value| cells.push(value));
                }
                if !creates {
                    // A plain value takes the place of the stored ones by itself.
                    let replaces = field.cardinality == Token::Single && field.values(row).next().is_some();
                    cells.push(Value::Bool(field.clears(row) && !replaces));
                }
            }
        }
        let names = graph.list(fields.iter().map(|field| Value::Text(&field.name)));
        let kinds = graph.list(fields.iter().map(|field| Value::Token(field.cardinality)));
        let key = graph.list(graph.key().map(Value::Text));
        let bindings = [
            ("name", Arg::Name(self.target.label())),
            ("idKey", Arg::List(&key)),
            ("serial", Value::Bool(graph.client.endpoint.vendor.serial).into()),
            ("isEdge", Value::Bool(!self.ends.is_empty()).into()),
            ("creates", Value::Bool(creates).into()),
            ("names", Arg::List(&names)),
            ("kinds", Arg::List(&kinds)),
            ("cells", Arg::List(&cells)),
        ];
        graph.client.script(PUT, &bindings)
    }

    /// Adds the steps that make an element with this id, and for an edge the ends that `end` finds.
    fn add<'t>(&'t self, to: &mut Traversal<'t>, id: Arg<'t>, end: impl Fn(usize) -> Traversal<'t>) {
        to.push(if self.ends.is_empty() { "addV" } else { "addE" }, [Arg::Name(self.target.label())]);
        (0..self.ends.len()).for_each(|side| to.push(["from", "to"][side], [end(side).into()]));
        to.push("property", [self.graph.key().map_or(Token::Id.into(), Arg::Name), id]);
    }

    /// The rows have one shape, since a missing key is an error.
    fn inject(&self, changes: &[Change]) -> Request {
        const ENDS: [&str; 2] = ["f", "t"];
        let given = self.written(true).filter(|field| field.values(changes[0].0).next().is_some());
        let fields: Vec<_> = given.enumerate().map(|(index, field)| (index.to_string(), field)).collect();
        let mut maps = self.graph.client.values();
        for &(row, _) in changes {
            let head = [Value::Map(1 + self.ends.len() + fields.len()), Value::Text("i"), self.id(row)];
            let ends =
                (0..self.ends.len()).flat_map(|side| [Value::Text(ENDS[side]), Value::Vertex, self.end(side, row)]);
            let values = fields.iter().flat_map(|(key, field)| [Value::Text(key)].into_iter().chain(field.values(row)));
            head.into_iter().chain(ends).chain(values).for_each(|value| maps.push(value));
        }
        let select = |key| Traversal::new().step("select", [key]);
        let mut traversal = Traversal::new().step("inject", [Arg::List(&maps)]).then("unfold");
        self.add(&mut traversal, select(Arg::Word("i")).into(), |side| select(Arg::Word(ENDS[side])));
        for (key, field) in &fields {
            traversal.push("property", [Arg::Name(&field.name), select(Arg::Name(key)).into()]);
        }
        self.finish(traversal, changes)
    }

    /// An end is looked up inside `from` or `to`, where a missing one is an error and does not just end the chain.
    fn create_chain(&self, changes: &[Change]) -> Request {
        let mut traversal = Traversal::new();
        for &(row, _) in changes {
            self.add(&mut traversal, self.id(row).into(), |side| {
                Traversal::new().step("V", [self.end(side, row).into()])
            });
            self.set(&mut traversal, row, true);
        }
        self.finish(traversal, changes)
    }

    /// Before 3.7, only the first step can look up edges. So each element passes by the changes of all.
    fn update_chain(&self, changes: &[Change]) -> Request {
        let stored = || changes.iter().filter_map(|&(row, id)| Some((row, id?.id())));
        let ids = self.graph.list(stored().map(|(_, id)| id));
        let mut traversal = Traversal::new().step(start(self.target.role()), [Arg::List(&ids)]);
        for (row, id) in stored() {
            let mut change = Traversal::new().step("hasId", [id.into()]);
            let cleared = self.written(false).filter(|field| field.clears(row));
            let cleared =
                cleared.filter(|field| field.cardinality != Token::Single || field.values(row).next().is_none());
            let names: Vec<_> = cleared.map(|field| Arg::Name(&field.name)).collect();
            if !names.is_empty() {
                change.push("sideEffect", [Traversal::new().step("properties", names).then("drop").into()]);
            }
            self.set(&mut change, row, false);
            traversal.push("sideEffect", [change.into()]);
        }
        self.finish(traversal, changes)
    }

    fn set<'t>(&'t self, to: &mut Traversal<'t>, row: usize, creates: bool) {
        for field in self.written(creates) {
            // Edges refuse any cardinality. Neptune's default would add to a stored value.
            let is_said = self.target.role() == Role::Vertices && (!creates || field.cardinality != Token::Single);
            for value in field.values(row) {
                let cardinality = is_said.then(|| field.cardinality.into());
                to.push("property", cardinality.into_iter().chain([Arg::Name(&field.name), value.into()]));
            }
        }
    }
}
