//! The order in which mappings are loaded.

use std::collections::BTreeMap;

use graphferry_job::{Endpoint, Phase};
use graphferry_model::{Error, Place, Result, Role};

use crate::input::Reading;
use crate::structs::Element;

/// Mappings that can share a phase.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Batch {
    Tables,
    /// Those of one topic that is read up to its end. Beside a table it would not move its group, and beside another
    /// topic of that group each would wait for the other.
    Topic(usize),
    Endless,
}

/// Puts the mappings into as few phases as can be: vertices before edges, and topics with no end after all else. In
/// one phase, the mappings of a label must have the same update strategies.
pub fn arrange(first: Phase, elements: Vec<Element>, places: &mut Vec<(String, Place)>) -> Result<Vec<Phase>> {
    let blank = Phase { target: first.target.clone(), ..Phase::default() };
    let (mut phases, mut last) = (vec![first], None);
    // Those of each label in the last phase.
    let mut strategies = BTreeMap::new();
    for (batch, element) in in_order(elements)? {
        let label = (element.role, element.label.clone());
        let goes_on = last.replace(batch).is_none_or(|last| last == batch);
        let clashes = goes_on && strategies.get(&label).is_some_and(|earlier| *earlier != element.mapping.update);
        if clashes && batch != Batch::Tables {
            let message = "the mappings of this label from topics differ in `update_strategies`";
            return Err(refusal(&element, message, "make them the same, or run two jobs"));
        }
        if clashes || !goes_on {
            phases.push(blank.clone());
            strategies.clear();
        }
        let Element { role, mapping, places: own, .. } = element;
        strategies.insert(label, mapping.update.clone());
        let index = phases.len() - 1;
        let list = if role == Role::Vertices { &mut phases[index].vertices } else { &mut phases[index].edges };
        let path = format!("phases[{index}].{role}[{}]", list.len());
        places.extend(own.into_iter().map(|(key, place)| (format!("{path}{key}"), place)));
        list.push(mapping);
    }
    Ok(phases)
}

fn in_order(elements: Vec<Element>) -> Result<Vec<(Batch, Element)>> {
    // Each topic, and whether it gives vertices and whether it gives edges.
    let mut topics: Vec<(Endpoint, [bool; 2])> = Vec::new();
    let mut all = Vec::new();
    for element in elements {
        let (endpoint, reading) = (&element.input.endpoint, element.input.reading);
        if reading == Reading::Table {
            all.push((Batch::Tables, element));
            continue;
        }
        let group = endpoint.options.get("group");
        let shares_messages = |other: &Endpoint| other.url == endpoint.url && other.options.get("group") == group;
        let known = topics.iter().position(|(other, _)| other == endpoint || group.is_some() && shares_messages(other));
        let index = known.unwrap_or_else(|| {
            topics.push((endpoint.clone(), [false; 2]));
            topics.len() - 1
        });
        if topics[index].0 != *endpoint {
            let message = "another input reads this topic in the same group, so each would miss messages";
            return Err(refusal(&element, message, "give it a group of its own, or the same keys as the other"));
        }
        topics[index].1[usize::from(element.role == Role::Edges)] = true;
        all.push((if reading == Reading::Endless { Batch::Endless } else { Batch::Topic(index) }, element));
    }
    // What gives only vertices comes first, and what gives only edges last.
    all.sort_by_key(|(batch, element)| {
        let is_edge = element.role == Role::Edges;
        match *batch {
            Batch::Tables => (false, is_edge, is_edge, None),
            Batch::Topic(index) => (false, !topics[index].1[0], topics[index].1[1], Some(index)),
            Batch::Endless => (true, is_edge, is_edge, None),
        }
    });
    Ok(all)
}

fn refusal(element: &Element, message: &str, help: &str) -> Error {
    Error { place: element.places.first().map(|(_, place)| place.clone()), ..Error::usage(message).help(help) }
}
