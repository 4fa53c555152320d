//! Gives rows the form that a graph stores, by its rules alone: without an index, and without asking the target.

use graphferry_connector::Sink;
use graphferry_model::{Result, Role, Table, Type};
use parking_lot::RwLock;

use super::Graph;
use super::dangling::End;
use super::ends::SIDES;
use super::rules::Rules;
use super::vertices::Vertices;
use crate::env::Env;
use crate::flow::Flows;
use crate::input::Inputs;
use crate::key_index::KeyIndex;
use crate::rows::{Name, Piece, SetAside};

impl<'a> Graph<'a> {
    /// A graph that knows only what the target has stored and the job states.
    pub fn unsurveyed(
        env: &'a Env<'a>,
        inputs: &Inputs,
        flows: &'a Flows,
        sink: &dyn Sink,
        stored: &[Table],
    ) -> Result<Self> {
        Ok(Self::new(env, inputs, flows, sink, Rules::new(stored, flows, &[], sink, false)?))
    }

    /// The graph without its indexes.
    pub fn only_rules(self) -> Self {
        Self { vertices: RwLock::new(Vertices::new(self.env)), repeats: KeyIndex::new(0, &self.env.dir), ..self }
    }

    /// Whether no survey is needed to tell how the rows of a label are stored.
    pub fn has_rules(&self, name: &Name) -> bool {
        match name.role {
            Role::Edges => self.rules.settled_key(&name.label).is_some(),
            _ => self.rules.stored(name).is_some(),
        }
    }

    /// Gives rows their stored ids, ends and types. An end has the label that its row names, if any.
    pub fn spell(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        if piece.name.role == Role::Vertices {
            return self.name_vertices(piece, aside).map(drop);
        }
        self.key_edges(piece, aside)?;
        for (side, [id, label, _]) in SIDES.into_iter().enumerate() {
            let ends = self.ends(piece, side)?;
            let first = ends.named.first().copied().flatten();
            let only = first.filter(|_| ends.named.iter().all(|named| *named == first));
            let labels: Vec<End> = ends.named.into_iter().map(End::Dangling).collect();
            piece.set(id, &ends.ty, ends.ids)?;
            piece.set(label, &Type::Text, self.label_names(&labels, only)?)?;
        }
        Ok(())
    }
}
