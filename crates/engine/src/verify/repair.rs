//! Writes what a comparison has marked.

use graphferry_model::{Mode, Result, Role, column};
use parking_lot::RwLock;

use super::comparison::{Comparison, ENDS, as_read_back};
use crate::compare::{Excerpt, Kind, Mark, Place, Reading, Writes};
use crate::flow::Flow;
use crate::hash;
use crate::key_index::KeyIndex;
use crate::rows::SetAside;

/// What makes the target agree with the source.
pub fn writes<'s>(reading: &Reading<'s>, comparison: &Comparison) -> Result<Writes<'s>> {
    let mut deletes = comparison.found.excerpt()?;
    deletes.retain(|flow| {
        flow.mode = Mode::Delete;
        flow.table.rows != Some(0)
    });
    if reading.graph.is_some() && deletes.flows.all.iter().any(|flow| flow.role == Role::Vertices) {
        mark_edges_of_deleted_vertices(reading, comparison)?;
    }
    let mut upserts = comparison.given.excerpt()?;
    let flows = &reading.scope.flows.all;
    let creates = |flow: &&Flow| !matches!(flow.mode, Mode::Update | Mode::Delete);
    upserts.retain(|flow| {
        let was_delete = flow.mode == Mode::Delete;
        if flows.iter().filter(creates).any(|other| other.can_meet(flow)) {
            flow.mode = Mode::Upsert;
        }
        !was_delete
    });
    let with_rows = |excerpt: Excerpt| excerpt.has_rows().then_some(excerpt);
    Ok(Writes {
        target: &reading.scope.phase.target,
        after: &[],
        deletes: with_rows(deletes),
        upserts: with_rows(upserts),
    })
}

/// A vertex takes its edges along, also those that the source has and that may dangle.
fn mark_edges_of_deleted_vertices(reading: &Reading, comparison: &Comparison) -> Result<()> {
    let env = &reading.scope.env;
    let deleted = RwLock::new(KeyIndex::<0>::new(env.memory() / 8, &env.dir));
    comparison.found.revisit(Some(Mark::Send), |piece| {
        let ids = piece.rows.column_by_name(column::ID).filter(|_| piece.name.role == Role::Vertices);
        ids.into_iter().flat_map(hash::values).try_for_each(|id| deleted.write().set(id, []))
    })?;
    comparison.given.revisit(None, |mut piece| {
        if piece.name.role != Role::Edges {
            return Ok(());
        }
        reading.spell(&mut piece, &mut SetAside::default())?;
        let (kinds, piece) = (reading.kinds(&piece), as_read_back(reading, piece)?);
        for (end, _) in ENDS {
            let gone = deleted.read().get_all(&hash::columns(&piece.rows, &[end]))?;
            let rows = (0..piece.len()).filter(|&row| gone[row].is_some() && kinds[row] == Kind::Given);
            rows.for_each(|row| comparison.given.mark(Mark::Send, Place::of(&piece, row)));
        }
        Ok(())
    })
}
