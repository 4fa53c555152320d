//! HugeGraph as a source.
//!
//! `splits` chooses between a scan and the label index. A split's `pages` are fetched one step ahead, and a slow range
//! is `cut` for an idle thread. Each `element` of a page goes to its label's `shape`; `complete` asks for what the page
//! leaves open, and `rows` makes the columns.

mod complete;
mod cut;
mod element;
mod filter;
mod keys;
mod lanes;
mod options;
mod pages;
mod rows;
mod shape;
mod spelling;
mod splits;
mod values;
mod zone;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use graphferry_connector::{
    Catalog, Chunk, Context, Cursor, Event, Pace, Reader, Selection, Source, Split, ahead, saved,
};
use graphferry_model::{Error, ErrorKind, Result, Role, Table};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::element::Element;
use self::filter::Filter;
use self::lanes::Lanes;
pub use self::options::Settings;
use self::pages::{Pages, Rest, Spec, Step};
use self::rows::{Decoder, joined};
use self::shape::Shape;
pub use self::spelling::as_read_back;
use self::splits::Chooser;
use self::zone::Zone;
use crate::ids::VertexIds;
use crate::schema::Schema;
use crate::wire::{Client, of_read, to_error};

/// Pages without wanted rows are passed on only this often, for the sake of a checkpoint: each ends a window.
const EMPTY_PAGES: usize = 64;

pub struct HugeGraph {
    client: Arc<Client>,
    context: Context,
    settings: Settings,
    schema: Schema,
    shapes: Vec<Shape>,
    derived_ids: Vec<VertexIds>,
    /// The names of the only tables that the job has use for, if it says.
    expected: Option<Vec<String>>,
    zone: OnceLock<Zone>,
    lanes: Arc<Lanes>,
    may_cut: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Bookmark {
    rest: Rest,
    /// The id of the last element, which the server may give again.
    last: String,
    elements: u64,
}

impl HugeGraph {
    pub fn new(client: Client, settings: Settings, context: Context) -> Result<Self> {
        let schema = Schema::fetch(&client)?;
        Ok(Self {
            client: Arc::new(client),
            shapes: Shape::all(&schema, settings.server_ids),
            derived_ids: if settings.server_ids { Vec::new() } else { shape::derived_ids(&schema) },
            expected: None,
            zone: settings.zone.clone().map(OnceLock::from).unwrap_or_default(),
            lanes: Lanes::new(context.threads),
            may_cut: AtomicBool::new(true),
            schema,
            settings,
            context,
        })
    }

    fn zone(&self) -> Result<&Zone> {
        match self.zone.get() {
            Some(zone) => Ok(zone),
            None => Zone::fetch(&self.client).map(|zone| self.zone.get_or_init(|| zone)),
        }
    }

    /// The shapes that a name stands for: a table, or the sub-labels of a parent.
    fn named(&self, name: &str) -> Result<Vec<usize>> {
        let is_meant = |Shape { table, members, .. }: &Shape| {
            table.name == name || members[0].parent_label.as_deref() == Some(name)
        };
        let found: Vec<usize> = (0..self.shapes.len()).filter(|index| is_meant(&self.shapes[*index])).collect();
        if found.is_empty() {
            return Err(Error::unknown("label", name, self.shapes.iter().map(|shape| &shape.table.name)));
        }
        Ok(found)
    }

    fn filters(&self, shape: &Shape) -> Result<Vec<Filter>> {
        let filter = |(name, value): &(String, String)| {
            let unknown = || Error::unknown("property", name, shape.table.properties().map(|column| &column.name));
            shape.properties.get(name).ok_or_else(unknown).and_then(|property| Filter::new(property, value))
        };
        let filters = self.settings.filters.iter().map(filter).collect::<Result<_>>();
        filters.map_err(|error| error.context(format_args!("label `{}`", shape.table.name)))
    }

    /// What a job that names no table reads: the labels that it expects, or else all that its filters can match.
    fn everything(&self) -> Result<Vec<usize>> {
        let filtered = || self.settings.filters.iter().map(|(name, _)| name);
        let is_wanted = |shape: &Shape| match &self.expected {
            Some(expected) => expected.contains(&shape.table.name),
            None => filtered().all(|name| shape.properties.contains_key(name)),
        };
        let all: Vec<usize> = (0..self.shapes.len()).filter(|index| is_wanted(&self.shapes[*index])).collect();
        if all.is_empty() && filtered().next().is_some() {
            let known = || self.schema.keys.iter().map(|key| &key.name);
            return Err(match filtered().find(|name| known().all(|known| known != *name)) {
                Some(name) => Error::unknown("property", name, known()),
                None => Error::usage("no label has all the properties of the `filter.` options"),
            });
        }
        Ok(all)
    }

    /// The chunks of a page. `bookmark` moves past its elements.
    fn decode(
        &self,
        body: &[u8],
        decoders: &[Decoder],
        name: &Arc<str>,
        bookmark: &mut Bookmark,
    ) -> Result<Vec<Chunk>> {
        let mut by_table: Vec<Vec<Chunk>> = decoders.iter().map(|_| Vec::new()).collect();
        element::parse(body, |elements| {
            let chunks = self.decode_elements(elements, decoders, name, bookmark)?;
            chunks.into_iter().for_each(|chunk| by_table[chunk.table].push(chunk));
            Ok(())
        })?;
        by_table.into_iter().filter(|chunks| !chunks.is_empty()).map(joined).collect()
    }

    fn decode_elements(
        &self,
        elements: &mut Vec<Element>,
        decoders: &[Decoder],
        name: &Arc<str>,
        bookmark: &mut Bookmark,
    ) -> Result<Vec<Chunk>> {
        // The server repeats elements, always next to each other.
        elements.dedup_by(|a, b| a.id.0 == b.id.0);
        let repeated = usize::from(elements.first().is_some_and(|first| first.id.0 == bookmark.last));
        if let Some(last) = elements.last() {
            bookmark.last = last.id.0.to_string();
        }

        let mut groups: Vec<(Vec<&mut Element>, Vec<u64>)> = decoders.iter().map(|_| Default::default()).collect();
        let mut last = (String::new(), None);
        for element in &mut elements[repeated..] {
            if !element::is_same(&element.label, &last.0) {
                let holds = |decoder: &Decoder| decoder.shape.members.iter().any(|label| label.name == element.label);
                last.0.replace_range(.., &element.label);
                last.1 = decoders.iter().position(holds);
            }
            if let Some(table) = last.1 {
                groups[table].0.push(element);
                groups[table].1.push(bookmark.elements);
            }
            bookmark.elements += 1;
        }

        let mut chunks = Vec::new();
        for (table, (mut elements, places)) in groups.into_iter().enumerate().filter(|(_, group)| !group.0.is_empty()) {
            let decoder = &decoders[table];
            let settled = decoder.settle_times(&mut elements).and_then(|()| decoder.settle_ends(&mut elements));
            settled.map_err(|failure| to_error(of_read(failure)))?;
            let chunk = decoder.chunk(table, &elements, name, &places)?;
            chunks.extend((chunk.rows.num_rows() + chunk.bad.len() > 0).then_some(chunk));
        }
        Ok(chunks)
    }
}

impl Source for HugeGraph {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let chosen: Vec<_> =
            Selection::names(selections)?.iter().map(|name| self.named(name)).collect::<Result<_>>()?;
        let everything = if chosen.is_empty() { self.everything()? } else { Vec::new() };

        let store = self.schema.fingerprint.clone();
        let mut catalog = Catalog { exact: true, dangling_is_legal: true, store, ..Catalog::default() };
        let shapes: Vec<&Shape> =
            catalog.select(&chosen, everything).iter().map(|index| &self.shapes[*index]).collect();
        for shape @ Shape { table, members, .. } in &shapes {
            self.filters(shape)?;
            // Not the indexes, which can change without harm. A label that is made anew has another id.
            let ids: Vec<i64> = members.iter().map(|label| label.id).collect();
            catalog.versions.insert(format!("the label `{}`", table.name), json!([ids, table.columns]).to_string());
            catalog.tables.push(table.clone());
        }
        // The Gremlin server starts later than the REST server, and a read is tried again.
        if shapes.iter().any(|shape| shape.has_times())
            && let Err(error) = self.zone()
            && error.kind != ErrorKind::Transient
        {
            return Err(Error { kind: ErrorKind::Usage, ..error });
        }
        for role in [Role::Vertices, Role::Edges] {
            let shapes: Vec<&Shape> = shapes.iter().copied().filter(|shape| shape.table.role == role).collect();
            if !shapes.is_empty() {
                let Self { client, schema, settings, .. } = &*self;
                let (splits, how) = Chooser { client, schema, settings, role, shapes }.splits()?;
                catalog.splits.extend(splits);
                catalog.notes.push(how);
            }
        }
        Ok(catalog)
    }

    fn narrow(&self, names: &[String]) -> Option<Vec<String>> {
        // SQL may spell a label in another letter case, and has its own words for one that is unknown.
        names.iter().all(|name| self.shapes.iter().any(|shape| shape.table.name == *name)).then(|| names.to_vec())
    }

    fn expect_labels(&mut self, labels: &[String]) {
        let tables = || self.shapes.iter().map(|shape| &shape.table);
        let are_known = !labels.is_empty() && labels.iter().all(|label| tables().any(|table| table.label() == label));
        let meant = tables().filter(|table| labels.iter().any(|label| label == table.label()));
        self.expected = are_known.then(|| meant.map(|table| table.name.clone()).collect());
    }

    fn fix_splits(&self) {
        self.may_cut.store(false, Ordering::Relaxed);
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let foreign = || Error::failed(format!("HugeGraph has no split {}", split.spec));
        let spec: Spec = saved(&split.spec)?;
        let name: Arc<str> = spec.to_string().into();
        let mut bookmark = match cursor {
            Some(cursor) => saved(cursor)?,
            None => Bookmark { rest: Rest { spec, token: Some(String::new()) }, last: String::new(), elements: 0 },
        };
        let decoder = |table: &Table| {
            let shape = self.shapes.iter().find(|shape| shape.table.name == table.name).ok_or_else(foreign)?;
            Decoder::new(self, shape, table)
        };
        let decoders = tables.iter().map(decoder).collect::<Result<Vec<_>>>()?;
        let mut pages = Pages {
            client: self.client.clone(),
            context: self.context.clone(),
            lane: self.lanes.join(),
            rest: bookmark.rest.clone(),
            pace: Pace::new(&self.context),
            most_rows: self.settings.page_size,
            uncut: self.may_cut.load(Ordering::Relaxed).then_some(0),
        };
        let names = split.tables.clone();
        let events = ahead(&self.context, move || pages.next()).map(move |step| {
            let (step, rest) = step?;
            bookmark.rest = rest;
            Ok(match step {
                Step::Cut(spec) => {
                    Event::Found { split: Split { tables: names.clone(), spec: json!(spec) }, cursor: json!(bookmark) }
                }
                Step::Page(body) => {
                    let chunks = self.decode(&body, &decoders, &name, &mut bookmark)?;
                    Event::Rows { chunks, cursor: json!(bookmark) }
                }
            })
        });
        let mut empty = 0_usize;
        Ok(Box::new(events.filter(move |event| {
            let is_empty = matches!(event, Ok(Event::Rows { chunks, .. }) if chunks.is_empty());
            empty = if is_empty { empty + 1 } else { 0 };
            empty.is_multiple_of(EMPTY_PAGES)
        })))
    }
}
