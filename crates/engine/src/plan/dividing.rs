//! Whether a phase needs one process that sees all of its rows.

use graphferry_connector::{Delivery, Load, Sink};
use graphferry_job::{Dangling, Endpoint};
use graphferry_model::{EdgeKey, Mode, Role};

use super::{Method, Plan};
use crate::env::Env;
use crate::flow::{Flow, Flows};
use crate::input::Inputs;

/// Whether loads into stored labels keep their guarantees if several processes each run the job on some of the rows.
pub fn is_divisible(env: &Env, flows: &Flows, sink: &dyn Sink, loads: &[Load], methods: &[Method]) -> bool {
    let phase = &env.job.phases[env.phase];
    let stands_alone = |load: &Load| {
        let is_identified = load.table.role == Role::Vertices
            || matches!(load.table.key, Some(EdgeKey::Columns(_) | EdgeKey::Id | EdgeKey::LastWins));
        is_identified && load.update.is_empty() && load.mode != Mode::Replace
    };
    // Edges would not wait for the vertices of another process.
    let has_one_label = loads.len() == 1 && !flows.all.iter().any(Flow::mixes_labels);
    sink.traits().delivery == Delivery::Direct
        && obstacle(env, sink, loads, methods).is_none()
        && has_one_label
        && phase.before.is_empty()
        && phase.after.is_empty()
        && loads.iter().all(stands_alone)
}

/// Why the tasks of a cluster cannot write the steps of a plan, if they cannot.
pub fn obstacle_to_tasks(env: &Env, inputs: &Inputs, sink: &dyn Sink, plan: &Plan) -> Option<&'static str> {
    let is_ours = |source: &Endpoint| source.url.split('?').next() == Some("-") || source.url.starts_with("/dev/");
    let mut sources = env.job.phases[env.phase].sources();
    let is_stream = inputs.all.iter().any(|input| input.source.stream().is_some());
    obstacle(env, sink, &plan.loads, &plan.methods)
        .or((!sink.traits().graph).then_some("the target is not a graph"))
        .or((is_stream || sources.any(is_ours)).then_some("it reads a stream"))
}

/// Why several processes cannot write at once, and each again after a failure.
fn obstacle(env: &Env, sink: &dyn Sink, loads: &[Load], methods: &[Method]) -> Option<&'static str> {
    let settings = env.settings();
    let is_repeatable = |(load, method): (&Load, &Method)| {
        method.repeatable && matches!(load.mode, Mode::Upsert | Mode::Replace | Mode::Update | Mode::Delete)
    };
    let obstacles = [
        (
            sink.traits().delivery != Delivery::Direct && sink.sorting().is_none(),
            "the target takes all rows in one commit",
        ),
        (sink.has_own_ids(), "two processes could create the same vertex there"),
        (!loads.iter().zip(methods).all(is_repeatable), "its writes are not safe to repeat"),
        (loads.iter().any(|load| load.deletes), "it mixes writes and deletes"),
        (settings.rate.is_some() || !settings.rate_during.is_empty(), "it has a rate"),
        (matches!(settings.dangling, Some(Dangling::Fail | Dangling::Stub)), "`dangling` is `fail` or `stub`"),
    ];
    obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
}
