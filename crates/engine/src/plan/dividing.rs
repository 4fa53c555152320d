//! Whether a phase needs one process that sees all of its rows.

use graphferry_connector::{Delivery, Load, Sink};
use graphferry_job::Dangling;
use graphferry_model::{EdgeKey, Mode, Role};

use super::Method;
use crate::env::Env;
use crate::flow::{Flow, Flows};

/// Whether loads into stored labels keep their guarantees if several processes each write some of the rows.
pub fn is_divisible(env: &Env, flows: &Flows, sink: &dyn Sink, loads: &[Load], methods: &[Method]) -> bool {
    let (phase, settings) = (&env.job.phases[env.phase], env.settings());
    let stands_alone = |load: &Load| {
        let is_identified = load.table.role == Role::Vertices
            || matches!(load.table.key, Some(EdgeKey::Columns(_) | EdgeKey::Id | EdgeKey::LastWins));
        let has_no_order = !load.deletes && load.update.is_empty();
        is_identified && has_no_order && matches!(load.mode, Mode::Upsert | Mode::Update | Mode::Delete)
    };
    // A store with ids of its own would let two processes create the same vertex.
    let is_shareable = sink.traits().delivery == Delivery::Direct && !sink.has_own_ids();
    let limits_the_whole = settings.rate.is_some()
        || !settings.rate_during.is_empty()
        || matches!(settings.dangling, Some(Dangling::Fail | Dangling::Stub));
    // Edges would not wait for the vertices of another process.
    let has_one_label = loads.len() == 1 && !flows.all.iter().any(Flow::mixes_labels);
    is_shareable
        && has_one_label
        && !limits_the_whole
        && phase.before.is_empty()
        && phase.after.is_empty()
        && loads.iter().all(stands_alone)
        && methods.iter().all(|method| method.repeatable)
}
