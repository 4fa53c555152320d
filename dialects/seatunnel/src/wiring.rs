//! Joins sources, transforms and sinks by the names of their outputs.

use graphferry_dialect::Block;
use graphferry_job::Phase;
use graphferry_job::tree::Position;
use graphferry_model::{Error, Place, Result};

use crate::build::Build;
use crate::flow::{Flow, Reading};
use crate::options::Options;
use crate::plugins::{SINKS, SOURCES, fake};
use crate::statistics::FanOut;
use crate::transform::{self, TRANSFORMS};
use crate::types::spell;
use crate::unsupported;

const INPUT: [&str; 2] = ["plugin_input", "source_table_name"];
const OUTPUT: [&str; 2] = ["plugin_output", "result_table_name"];

/// What the plugins so far give.
struct Outputs<'a> {
    all: Vec<(Option<&'a str>, Vec<Flow>)>,
    /// The job is a plain chain, so names do not matter.
    is_chain: bool,
}

/// Adds the phases of every sink to the job.
pub fn connect(build: &mut Build, root: Block) -> Result<FanOut> {
    let plugins = |key| root.need(key, |root, key| Ok(Some(root.blocks(key)?).filter(|all| !all.is_empty())));
    let (sources, mut transforms, sinks) = (plugins("source")?, root.blocks("transform")?, plugins("sink")?);
    // A misspelt plugin is found before any server is asked.
    transforms.iter().try_for_each(|block| find(*block, "transform", TRANSFORMS).map(drop))?;
    sinks.iter().try_for_each(|block| find(*block, "sink", SINKS).map(drop))?;
    sources.iter().chain(&sinks).copied().try_for_each(unsupported::refuse)?;
    let mut outputs = Outputs { all: Vec::new(), is_chain: sources.len() + sinks.len() == 2 && transforms.len() <= 1 };
    for block in sources {
        let (plugin, read) = find(block, "source", SOURCES)?;
        let mut flows = block.blame("plugin_name", read(build, block))?;
        flows.iter_mut().for_each(|flow| (flow.plugin, flow.at) = (plugin, block.at("plugin_name")));
        outputs.add(block, flows)?;
    }
    while !transforms.is_empty() {
        // A transform can come before the one that it reads from.
        let ready = transforms.iter().position(|block| outputs.input(*block).is_ok());
        let block = transforms.remove(ready.unwrap_or(0));
        let flows = transform::apply(find(block, "transform", TRANSFORMS)?.1, block, outputs.input(block)?)?;
        outputs.add(block, flows)?;
    }

    let mut uses: Vec<(Flow, Vec<(usize, u64)>)> = Vec::new();
    let mut checks = Vec::new();
    let mut phases: Vec<(Phase, Block, Vec<Position>)> = Vec::new();
    for block in sinks {
        let (flows, first) = (outputs.input(block)?, phases.len());
        let write = find(block, "sink", SINKS)?.1;
        for (index, flow) in flows.iter().enumerate() {
            let mut own = block.blame("plugin_name", write(build, block, &flows, index))?;
            let Some(phase) = own.pop() else { continue };
            checks.extend(own.into_iter().map(|check| (check, block, vec![flow.at])));
            let mappings = phase.mappings().count() as u64;
            let at = first + phases[first..].iter().take_while(|(known, ..)| known.target != phase.target).count();
            if at == phases.len() {
                phases.push((Phase { target: phase.target.clone(), ..Phase::default() }, block, Vec::new()));
            }
            merge(&mut phases[at].0, phase);
            phases[at].2.push(flow.at);
            match uses.iter_mut().find(|(known, _)| is_same_table(known, flow)) {
                Some((_, phases)) => phases.push((at, mappings)),
                None => uses.push((flow.clone(), vec![(at, mappings)])),
            }
        }
    }
    for (flow, own) in uses.iter().filter(|(flow, _)| flow.reading != Reading::Repeatable) {
        if own.iter().any(|(phase, _)| *phase != own[0].0) || build.is_streaming && own[0].0 + 1 < phases.len() {
            let help = "make a job for each target, with its own consumer group";
            return flow
                .at
                .refuse("a topic that is followed, or read from a group's position, can feed one target", help);
        }
    }
    for (phase, sink, sources) in checks.into_iter().chain(phases) {
        add_phase(build, phase, sink, &sources);
    }
    fake::repeat_rows(&mut build.job);
    let alike = |mut counts: Vec<u64>| {
        counts.dedup();
        if let [only] = counts[..] { only.max(1) } else { 1 }
    };
    let counts = uses.iter().map(|(_, phases)| phases.iter().map(|(_, mappings)| *mappings));
    Ok(FanOut {
        in_job: alike(counts.clone().map(Iterator::sum).collect()),
        in_sink: alike(counts.flatten().collect()),
    })
}

fn is_same_table(a: &Flow, b: &Flow) -> bool {
    let table =
        |Flow { at, mapping, .. }: &Flow| (*at, mapping.source.clone(), mapping.table.clone(), mapping.query.clone());
    table(a) == table(b)
}

fn merge(phase: &mut Phase, Phase { before, vertices, edges, tables, .. }: Phase) {
    for statement in before {
        if !phase.before.contains(&statement) {
            phase.before.push(statement);
        }
    }
    phase.vertices.extend(vertices);
    phase.edges.extend(edges);
    phase.tables.extend(tables);
}

fn add_phase(build: &mut Build, mut phase: Phase, sink: Block, sources: &[Position]) {
    let path = format!("phases[{}]", build.job.phases.len());
    build.places.push((path.clone(), sink.place("plugin_name")));
    if let Some(&Position(line, column)) = sources.first().filter(|first| sources.iter().all(|at| at == *first)) {
        let place = Place::File { name: String::new(), line, column: Some(column) };
        let own = phase.mappings().map(|(_, mapping, _)| format!("{path}.{mapping}.source"));
        build.places.extend(own.chain([format!("{path}.source")]).map(|path| (path, place.clone())));
    }
    // A source that all share reads better at the top.
    let first = phase.mappings().next().and_then(|(.., mapping)| mapping.source.clone());
    if phase.mappings().all(|(.., mapping)| mapping.source == first) {
        [&mut phase.vertices, &mut phase.edges, &mut phase.tables]
            .into_iter()
            .flatten()
            .for_each(|it| it.source = None);
        phase.source = first;
    }
    build.job.phases.push(phase);
}

fn find<T: Copy>(block: Block, what: &str, known: &[(&'static str, T)]) -> Result<(&'static str, T)> {
    let name = block.need("plugin_name", Block::text)?;
    known.iter().copied().find(|(known, _)| known.eq_ignore_ascii_case(name)).map_or_else(
        || {
            let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
            block.refuse(
                "plugin_name",
                format!("unknown {what} plugin `{name}`"),
                format!("known: {}", names.join(", ")),
            )
        },
        Ok,
    )
}

impl<'a> Outputs<'a> {
    fn add(&mut self, block: Block<'a>, flows: Vec<Flow>) -> Result<()> {
        let key = block.spelling(&OUTPUT);
        let name = block.text(key)?;
        if let Some(name) = name.filter(|_| !self.is_chain && self.all.iter().any(|(known, _)| *known == name)) {
            return block.refuse(key, format!("two plugins give `{name}`"), "give each output its own name");
        }
        self.all.push((name, flows));
        Ok(())
    }

    /// The flows that a plugin takes.
    fn input(&self, block: Block) -> Result<Vec<Flow>> {
        let key = block.spelling(&INPUT);
        let names = block.list(key)?;
        if names.is_empty() || self.is_chain {
            return Ok(self.all.last().map(|(_, flows)| flows.clone()).unwrap_or_default());
        }
        let mut union: Vec<Flow> = Vec::new();
        for name in &names {
            let Some((_, flows)) = self.all.iter().find(|(known, _)| *known == Some(name)) else {
                return block.blame(key, Err(Error::unknown("input", name, self.all.iter().filter_map(|it| it.0))));
            };
            union.extend(flows.iter().cloned());
        }
        if let (Some(first), 2..) = (union.first().cloned(), names.len()) {
            let types = |flow: &Flow| flow.fields.iter().map(|it| (it.name.clone(), spell(&it.ty))).collect::<Vec<_>>();
            if union.iter().any(|flow| types(flow) != types(&first)) {
                return block.refuse(
                    key,
                    "these inputs differ in their fields",
                    "give them one schema, or a sink each",
                );
            }
            union.iter_mut().for_each(|flow| flow.schema = first.schema.clone());
        }
        Ok(union)
    }
}
