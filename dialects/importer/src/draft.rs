//! What both formats say, and the native job for it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use graphferry_dialect::{Block, Manner, Translation};
use graphferry_job::tree::MAX_WEIGHT;
use graphferry_job::{Dangling, Endpoint, Job, Mapping, Phase, Settings};
use graphferry_model::{Error, Place, Result};

use crate::element::{Action, Cells, Element, Shape};
use crate::values::{self, MAX_ITEMS};

/// A job, in either format.
pub struct Draft {
    pub target: (Endpoint, Place),
    pub before: Hooks,
    pub inputs: Vec<Input>,
    pub after: Hooks,
    pub notes: Vec<String>,
}

/// A file or pattern, and what its rows become.
pub struct Input {
    pub endpoint: Endpoint,
    pub place: Place,
    pub csv: Csv,
    pub elements: Vec<Element>,
}

/// The layout of a file.
#[derive(Clone, Copy)]
pub struct Csv {
    pub delimiter: char,
    pub comment: Option<char>,
    pub has_header: bool,
    /// Each row starts with `+` or `-`.
    pub has_sign: bool,
    pub has_lazy_quotes: bool,
    /// The most rows to read.
    pub limit: Option<u64>,
}

/// Statements and pauses, in order.
#[derive(Default)]
pub struct Hooks(Vec<(String, Place)>);

/// How a pause starts, among statements.
const PAUSE: &str = ":sleep ";

impl Csv {
    /// The keys that both formats have in the block `csv`.
    pub fn read(source: Block) -> Result<Self> {
        Ok(Self {
            delimiter: values::mark(source, "csv.delimiter")?.unwrap_or(','),
            comment: None,
            has_header: values::is_on(source, "csv.withHeader")?,
            has_sign: false,
            has_lazy_quotes: values::is_on(source, "csv.lazyQuotes")?,
            limit: None,
        })
    }

    fn describe(self, endpoint: Endpoint, cells: &Cells) -> Endpoint {
        let options = [
            ("format", Some("csv".to_owned())),
            ("exact", Some("true".to_owned())),
            ("empty", Some("text".to_owned())),
            ("columns", Some(cells.names(self.has_sign))),
            ("delimiter", Some(self.delimiter.to_string())),
            ("comment", self.comment.map(String::from)),
            ("header", self.has_header.then(|| "true".to_owned())),
            ("lazy_quotes", self.has_lazy_quotes.then(|| "true".to_owned())),
            ("limit", self.limit.map(|limit| limit.to_string())),
        ];
        // A label makes one table of all the files of a pattern.
        let name = endpoint.url.rsplit(['/', '@']).next().unwrap_or_default().to_owned();
        let given = options.into_iter().filter_map(|(option, value)| Some((option, value?)));
        given.fold(endpoint.with("label", name), |endpoint, (option, value)| endpoint.with(option, value))
    }
}

impl Hooks {
    pub fn run(&mut self, statement: &str, place: Place) {
        self.0.extend((!statement.trim().is_empty()).then(|| (statement.to_owned(), place)));
    }

    pub fn pause(&mut self, block: Block, key: &str) -> Result<()> {
        let time = values::duration(block, key)?.filter(|time| *time > Duration::ZERO);
        self.0.extend(time.map(|time| (format!("{PAUSE}{}", time.as_secs_f64()), block.place(key))));
        Ok(())
    }

    /// A load waits for new tags, edge types and properties by itself. It cannot tell when all indexes have spread.
    fn drop_last_pause(&mut self) -> bool {
        let has_index = self.0.iter().any(|(statement, _)| statement.to_lowercase().contains("index"));
        self.0.pop_if(|(statement, _)| statement.starts_with(PAUSE) && !has_index).is_some()
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().map(|(_, place)| place)
    }
}

/// The phases so far, and where their parts come from.
struct Phases {
    target: (Endpoint, Place),
    all: Vec<Phase>,
    places: Vec<(String, Place)>,
    /// What the last phase does to each of its tags and edge types.
    actions: HashMap<(bool, String), Action>,
}

impl Phases {
    fn begin(&mut self) {
        self.places.push((format!("phases[{}].target", self.all.len()), self.target.1.clone()));
        self.all.push(Phase { target: self.target.0.clone(), ..Phase::default() });
        self.actions.clear();
    }

    /// A phase has one mode for each label, and rows that delete all tags share it with no other tag.
    fn has_room_for(&self, element: &Element) -> bool {
        let takes_all = |action| action == Action::Signed { all_tags: true };
        let mut other_tags = self.actions.iter().filter(|((is_tag, name), _)| *is_tag && *name != element.name);
        self.actions.get(&(element.is_tag(), element.name.clone())).is_none_or(|action| *action == element.action)
            && !(element.is_tag() && other_tags.any(|(_, action)| takes_all(*action) || takes_all(element.action)))
    }

    /// Gives the path of the mapping.
    fn add(&mut self, element: &Element, mapping: Mapping, source: &Place) -> String {
        if !self.has_room_for(element) {
            self.begin();
        }
        self.actions.insert((element.is_tag(), element.name.clone()), element.action);
        let number = self.all.len() - 1;
        let Phase { vertices, edges, .. } = &mut self.all[number];
        let (key, list) = if element.is_tag() { ("vertices", vertices) } else { ("edges", edges) };
        let path = format!("phases[{number}].{key}[{}]", list.len());
        list.push(mapping);
        self.places.extend([(format!("{path}.source"), source.clone()), (path.clone(), element.place.clone())]);
        path
    }

    /// The statements of the last phase under a key.
    fn statements(&mut self, key: &str, Hooks(hooks): Hooks) -> Vec<String> {
        let (statements, places): (Vec<_>, Vec<_>) = hooks.into_iter().unzip();
        let phase = self.all.len() - 1;
        self.places.extend((0..).map(|index| format!("phases[{phase}].{key}[{index}]")).zip(places));
        statements
    }
}

/// Makes the manner of a job, given the paths of each input's mappings.
pub type NewManner = Box<dyn FnOnce(Vec<Vec<String>>) -> Box<dyn Manner>>;

impl Draft {
    pub fn finish(mut self, folder: &Path, ignored: Vec<String>, manner: NewManner) -> Result<Translation> {
        if self.before.drop_last_pause() {
            self.notes.push("the load starts once the servers know the schema, not after the job's wait".to_owned());
        }
        let elements = self.inputs.iter().flat_map(|input| &input.elements);
        let ranked = elements.filter(|element| matches!(element.shape, Shape::Edge { rank: Some(_), .. }));
        let ranked: HashSet<&String> = ranked.map(|element| &element.name).collect();

        let mut phases = Phases { target: self.target, all: Vec::new(), places: Vec::new(), actions: HashMap::new() };
        phases.begin();
        phases.all[0].before = phases.statements("before", self.before);
        let (mut paths, mut count, mut weight) = (Vec::new(), 0, 0);
        for Input { endpoint, place, csv, elements } in &self.inputs {
            let mut cells = Cells::default();
            let mappings: Vec<_> =
                elements.iter().map(|it| it.mapping(ranked.contains(&it.name), &mut cells)).collect();
            let source = csv.describe(endpoint.clone(), &cells);
            // Each mapping gets a copy of its source.
            count += elements.len();
            weight += elements.len() * source.options.values().chain([&source.url]).map(String::len).sum::<usize>();
            if count > MAX_ITEMS || weight > MAX_WEIGHT {
                let message = format!("the job has more than {MAX_ITEMS} tags and edges, or sources of too much text");
                return Err(Error { place: Some(place.clone()), ..Error::usage(message).help("split it") });
            }
            let source = Some(source);
            let add = |(element, mapping)| phases.add(element, Mapping { source: source.clone(), ..mapping }, place);
            paths.push(elements.iter().zip(mappings).map(add).collect());
        }
        let last = phases.all.len() - 1;
        phases.all[last].after = phases.statements("after", self.after);

        let settings = Settings { dangling: Some(Dangling::Allow), ..Settings::default() };
        let job = Job { base_dir: folder.to_owned(), file: None, phases: phases.all, settings };
        let (places, notes) = (phases.places, self.notes);
        Ok(Translation { job, places, ignored, notes, only_checks: false, manner: manner(paths) })
    }
}
