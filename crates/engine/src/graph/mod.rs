//! Identity in a graph: which vertex an id names, and which edge a row is.
//!
//! A [`survey`] reads the input before anything is written. It fills a [`Graph`] with every vertex
//! id, settles the id and edge [`rules`], and finds the rows that repeat. The load then passes its
//! rows through the same functions, which by then have all the answers.

mod dangling;
mod edges;
mod ends;
mod exact;
mod findings;
mod ids;
mod keys;
mod outline;
mod repeats;
mod rules;
mod sample;
mod stream;
mod survey;
mod times;
mod vertices;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use arrow::array::{AsArray, Int64Array, RecordBatch, StringArray};
pub use findings::Findings;
use graphferry_connector::{Sink, Traits};
use graphferry_job::Dangling;
use graphferry_model::{EdgeKey, Error, Link, Mode, Result, Role, RowError, Table, Type, cast, column};
pub use keys::{REPEATED_ENDS, numbered_key};
use parking_lot::{Mutex, RwLock};
pub use rules::Rules;
pub use survey::{Surveyed, survey};

pub use self::ids::prefixed;
use self::rules::LabelId;
use self::vertices::{Standing, Vertices};
use crate::env::Env;
use crate::flow::{DELETE, Flows};
use crate::hash::{self, Hash};
use crate::input::Inputs;
use crate::key_index::KeyIndex;
use crate::rows::{Name, Piece, SetAside};

/// What is known of the graph that a phase writes.
pub struct Graph<'a> {
    env: &'a Env<'a>,
    flows: &'a Flows,
    traits: Traits,
    /// See [`Sink::has_own_ids`].
    own_ids: bool,
    /// See [`Sink::scheme`].
    scheme: &'static str,
    /// The id and edge rules of each label.
    pub rules: Rules,
    vertices: RwLock<Vertices>,
    /// For a row that repeats an earlier one, how many such came before it.
    repeats: KeyIndex<1>,
    /// The rows that their mode refuses, where the engine and not the sink applies it.
    refused: KeyIndex<1>,
    /// Which two labels share an id, if a prefix could part them.
    shared: OnceLock<String>,
    /// The pairs of labels that have an id in common.
    sharing: Mutex<BTreeSet<[LabelId; 2]>>,
    /// By flow, edge label and side: the label of all ends, if the survey found them all under one.
    sure_ends: HashMap<(usize, Name, usize), Option<LabelId>>,
    /// Arrays of one label over and over, which pieces share as their end labels.
    repeated_labels: Mutex<HashMap<LabelId, StringArray>>,
    /// What becomes of an edge whose end is missing.
    dangling: Dangling,
    /// The input was not surveyed, so the load indexes its vertices and notes what its edges join.
    unsurveyed: bool,
    /// Its rows come from a stream, whose plan was made from a sample.
    streams: bool,
    /// It is given such a sample, of which only what can change the plan is worth asking the target.
    is_sampled: bool,
    /// Edges are kept with the labels that they name, whether or not those have their ends, so no ids are indexed.
    trusts_labels: bool,
    unforeseen_links: Mutex<BTreeSet<(Name, Link)>>,
    /// How converting each property to its stored type has gone.
    conversions: Mutex<BTreeMap<(Name, String), Conversion>>,
}

#[derive(Default)]
struct Conversion {
    values: usize,
    failures: usize,
    example: Option<String>,
}

impl<'a> Graph<'a> {
    fn new(env: &'a Env<'a>, inputs: &Inputs, flows: &'a Flows, sink: &dyn Sink, rules: Rules) -> Self {
        inputs.keys.iter().for_each(|(label, key)| rules.settle_key(label, key.clone()));
        let traits = sink.traits();
        let mut edges = flows.all.iter().filter(|flow| flow.role == Role::Edges);
        let is_backup = traits.rewrites() && edges.all(|flow| inputs.all[flow.source.0].catalog.dangling_is_legal);
        let usual = if traits.dangling_is_legal || is_backup { Dangling::Allow } else { Dangling::Reject };
        let small_index = || KeyIndex::new(env.memory() / 16, &env.dir);
        let (vertices, repeats, refused) = (RwLock::new(Vertices::new(env)), small_index(), small_index());
        Self {
            env,
            flows,
            traits,
            own_ids: sink.has_own_ids(),
            scheme: sink.scheme(),
            rules,
            vertices,
            repeats,
            refused,
            shared: OnceLock::new(),
            sharing: Mutex::default(),
            sure_ends: HashMap::new(),
            repeated_labels: Mutex::default(),
            dangling: env.settings().dangling.unwrap_or(usual),
            unsurveyed: false,
            streams: false,
            is_sampled: inputs.sample().is_some(),
            trusts_labels: false,
            unforeseen_links: Mutex::default(),
            conversions: Mutex::default(),
        }
    }

    /// The bytes that its indexes hold in memory.
    pub fn memory(&self) -> usize {
        self.vertices.read().memory() + self.repeats.memory() + self.refused.memory()
    }

    /// Gives rows their final ids, ends and keys, and sets aside those that have none. Stub vertices
    /// come as pieces of their own.
    pub fn identify(&self, sink: &dyn Sink, mut piece: Piece, aside: &mut SetAside) -> Result<Vec<Piece>> {
        let mut stubs = Vec::new();
        if piece.name.role == Role::Vertices {
            let label = self.name_vertices(&mut piece, aside)?;
            if self.unsurveyed && !self.trusts_ends() && !self.trusts_labels {
                self.index(&piece, &label, &hash::columns(&piece.rows, &[column::ID]))?;
            }
            self.reject_taken_ids(&mut piece, aside)?;
        } else {
            let joined = self.join_edges(sink, &mut piece, aside)?;
            if self.streams || self.unsurveyed && self.traits.rewrites() {
                self.unforeseen_links.lock().extend(joined.links.into_iter().map(|link| (piece.name.clone(), link)));
            }
            stubs = joined.stubs;
            self.number_edges(&mut piece, aside)?;
            self.add_assigned_ends(sink, &mut piece)?;
        }
        if !self.refused.is_empty() {
            let reason = match self.flows.all[piece.flow].mode {
                Mode::Insert => "it exists already, and the mode is `insert`",
                _ => "it does not exist, and the mode is `update`",
            };
            let refused = self.refused.get_all(&row_keys(&piece))?.into_iter().enumerate();
            piece.reject(
                refused.filter_map(|(row, refused)| refused.map(|_| RowError::new(row, reason))).collect(),
                aside,
            )?;
        }
        stubs.push(piece);
        Ok(stubs)
    }

    /// The columns that say which element a row is.
    pub fn identity(&self, role: Role, key: Option<&EdgeKey>) -> Vec<&'static str> {
        let mut columns = vec![column::FROM, column::TO];
        if self.rules.any_per_label() {
            columns.extend([column::FROM_LABEL, column::TO_LABEL]);
        }
        match (role, key) {
            (Role::Edges, Some(EdgeKey::Row | EdgeKey::Columns(_))) => columns.push(column::KEY),
            (Role::Edges, Some(EdgeKey::Ends | EdgeKey::LastWins) | None) => {}
            _ => columns = vec![column::ID],
        }
        columns
    }

    /// The key by which [`Graph::doubt`] knows each of these vertices.
    pub fn vertex_keys(&self, label: &str, rows: &RecordBatch) -> Vec<Hash> {
        let label = hash::string(label);
        hash::columns(rows, &[column::ID]).into_iter().map(|id| hash::pair(id, label)).collect()
    }

    /// Notes that the target refused these vertices, so that only it can say whether they exist.
    pub fn doubt(&self, keys: &[Hash]) -> Result<()> {
        let mut vertices = self.vertices.write();
        keys.iter().try_for_each(|&key| vertices.set_standing(key, Standing::Doubted))
    }

    /// Notes the ids that the target gave to these vertices.
    pub fn assign(&self, keys: &[Hash], ids: &Int64Array) -> Result<()> {
        let mut vertices = self.vertices.write();
        keys.iter().zip(ids).try_for_each(|(&key, id)| id.map_or(Ok(()), |id| vertices.assign(key, id)))
    }

    /// Whether the run deletes any vertex.
    pub fn deletes_vertices(&self) -> bool {
        self.vertices.read().any_deleted()
    }

    /// For each stored edge, whether the run leaves both of its ends alone.
    pub fn survivors(&self, edges: &RecordBatch) -> Result<Vec<bool>> {
        let vertices = self.vertices.read();
        let mut survives = vec![true; edges.num_rows()];
        for (id, label) in [(column::FROM, column::FROM_LABEL), (column::TO, column::TO_LABEL)] {
            for (survives, key) in survives.iter_mut().zip(hash::columns(edges, &[id, label])) {
                *survives &= !matches!(vertices.standing(key)?, Some(Standing::Deleted | Standing::Recreated));
            }
        }
        Ok(survives)
    }

    /// Notes that two labels have the same id.
    fn share(&self, labels: [LabelId; 2], id: impl FnOnce() -> serde_json::Value) {
        let known = self.rules.vertex_labels();
        let [first, second] = labels.map(|label| &known[label as usize]);
        if first.undecided || second.undecided {
            self.shared.get_or_init(|| format!("`{}` and `{}` both have the id {}", first.name, second.name, id()));
        }
    }

    /// The other labels that vertices of this one can have: those that share an id with it, or with one that does.
    pub fn sharers(&self, label: &str) -> Vec<String> {
        let (labels, pairs) = (self.rules.vertex_labels(), self.sharing.lock());
        let mut group: Vec<LabelId> = labels.get_index_of(label).map(|label| label as LabelId).into_iter().collect();
        while let Some(pair) = pairs.iter().find(|[a, b]| group.contains(a) != group.contains(b)) {
            group.push(pair[usize::from(group.contains(&pair[0]))]);
        }
        group.iter().skip(1).map(|&other| labels[other as usize].name.to_string()).collect()
    }

    /// Whether edges are written whatever their ends are, which then need no labels.
    pub fn trusts_ends(&self) -> bool {
        self.traits.dangling_is_legal && self.dangling == Dangling::Allow
    }

    /// What the edges so far have joined, if the target records that and no survey has found it.
    pub fn unforeseen_links(&self) -> BTreeSet<(Name, Link)> {
        self.unforeseen_links.lock().clone()
    }

    /// For each row, whether it is a delete.
    fn deletes(&self, piece: &Piece) -> Vec<bool> {
        let all = self.flows.all[piece.flow].mode == Mode::Delete;
        match piece.get(column::OP).filter(|_| !all) {
            Some((ops, _)) => ops.as_string::<i32>().iter().map(|op| op == Some(DELETE)).collect(),
            None => vec![all; piece.len()],
        }
    }

    /// Converts properties to the types that their label already has. A store that is rewritten
    /// anyway can take a wider type instead.
    fn convert_to_stored(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        let Some(stored) = self.rules.stored(&piece.name) else { return Ok(()) };
        for property in stored.properties() {
            let Some((array, from)) = piece.get(&property.name) else { continue };
            let widens = self.traits.rewrites() && self.flows.all[piece.flow].mode != Mode::Delete;
            let widened = from.widen(&property.ty).filter(|_| widens);
            let also = property.also.clone().map(|also| match (&from, also) {
                // A store that takes a list here takes a set too.
                (Type::Set(_), Type::List(item)) => Type::Set(item),
                (_, also) => also,
            });
            let also = also.filter(|also| match (&from, also) {
                // Its items become what the stored ones are, and not the whole of it one value.
                (Type::List(_), Type::List(_)) | (Type::Set(_), Type::Set(_)) => cast::is_possible(&from, also),
                _ => from.widen(also).as_ref() == Some(also),
            });
            let in_utc = times::in_utc(&array, &from, property);
            let to = widened.or(also).filter(|_| in_utc.is_none()).unwrap_or_else(|| property.ty.clone());
            if from == to && in_utc.is_none() {
                continue;
            }
            if !cast::is_possible(&from, &to) && array.null_count() < array.len() {
                return Err(self.mismatch(piece.flow, stored, &property.name, &format!("the input has a {from}")));
            }
            let converted = in_utc.unwrap_or_else(|| cast::exact(&array, &from, &to));
            let mut conversions = self.conversions.lock();
            let conversion = conversions.entry((piece.name.clone(), property.name.clone())).or_default();
            conversion.values += array.len() - array.null_count();
            conversion.failures += converted.errors.len();
            let example = converted.errors.first().filter(|_| conversion.example.is_none());
            conversion.example =
                example.map(|error| piece.rejection(error.clone()).summary()).or(conversion.example.take());
            drop(conversions);
            piece.set_converted(&property.name, &to, converted, aside)?;
        }
        Ok(())
    }

    fn mismatch(&self, flow: usize, stored: &Table, property: &str, but: &str) -> Error {
        let ty = stored.column(property).map(|column| column.ty.to_string()).unwrap_or_default();
        let error = Error::usage(format!("`{property}` of `{}` is a {ty} at the target, but {but}", stored.name))
            .help("load the column as another property, convert it under `compute:`, or leave it out with `exclude:`");
        self.flows.all[flow].blame(error, ".properties")
    }
}

/// For each row, the key of its place in the input.
fn row_keys(piece: &Piece) -> Vec<Hash> {
    (0..piece.len()).map(|row| row_key(piece.flow, piece.sequence(row))).collect()
}

fn row_key(flow: usize, sequence: u64) -> Hash {
    hash::pair(flow as Hash, sequence.into())
}
