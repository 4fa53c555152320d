//! NebulaGraph as a source: partition by partition from storaged, or else label by label through graphd.

mod fetch;
mod keys;
mod listing;
mod options;
mod ranks;
mod rows;
mod scan;

use std::sync::Arc;

use graphferry_connector::{
    Address, Catalog, Context, Cursor, Event, Pace, Reader, Selection, Source, Split, ahead, saved,
};
use graphferry_model::{Error, Result, Role, Table};
pub use keys::{for_each_key, is_empty};
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use self::fetch::Fetcher;
use self::options::{Path, Settings};
use self::rows::{Decoder, Place};
use self::scan::{Asked, Scanner};
use crate::schema::{Label, Schema, Space};
use crate::wire::{Access, Answer, Endpoint, Graphd, LabelId, Metad, Obstacle, Storage};

const REACH_STORAGED: &str = "read from storaged, which the options `metad` and `address_map` can make reachable";

/// Opens `nebula[+s]://user:password@host:9669[,host:9669]/SPACE` for reading.
pub fn source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let endpoint = Endpoint::take(&mut address, context)?;
    let settings = Settings::take(&mut address.options)?;
    address.options.finish()?;
    let graphd = Arc::new(Graphd::connect(endpoint)?);
    let Some(mut schema) = Schema::fetch(&graphd)? else {
        let spaces = graphd.execute_outside("SHOW SPACES")?;
        let spaces = spaces.rows()?;
        return Err(Error::unknown(
            "space",
            &graphd.endpoint.space,
            spaces.iter().filter_map(|row| row.first()?.as_str()),
        ));
    };
    let notes: Vec<Vec<String>> = schema.labels.iter_mut().map(drop_hidden).collect();
    for label in schema.labels.iter_mut().filter(|label| settings.ranks && label.role == Role::Edges) {
        (label.rules.key, label.rules.kept_in) = (None, None);
    }
    let exported: Vec<Label> = schema.labels.iter().map(Label::exported).collect();
    let mut tables: Vec<Table> = exported.iter().map(|label| schema.source_table(label)).collect();
    settings.mark_binary(&mut tables, &exported)?;
    let storage = match settings.path {
        Path::Ngql => Err(Obstacle("`read=ngql` is set".to_owned())),
        path => match Metad::open(&graphd, Access::Read, path == Path::Auto)? {
            Ok(metad) => Storage::open(metad)?.map(Arc::new),
            Err(obstacle) => Err(obstacle),
        },
    };
    if let (Path::Direct, Err(Obstacle(why))) = (settings.path, &storage) {
        return Err(Error::usage(format!("`read=direct` is not possible: {why}"))
            .help("leave the option out to read through graphd"));
    }
    let known = |((label, table), notes)| Known { label, table, notes, id: None };
    let mut labels: Vec<_> = schema.labels.into_iter().zip(tables).zip(notes).map(known).collect();
    labels.sort_by_key(|known| known.label.role);
    Ok(Box::new(NebulaSource { graphd, storage, space: schema.space, labels, context: context.clone() }))
}

/// Removes the properties that cannot be read, and gives a note on each of these and of those that are renamed.
fn drop_hidden(label: &mut Label) -> Vec<String> {
    let of = label.name.clone();
    let (hidden, readable): (Vec<_>, _) =
        label.properties.iter().cloned().partition(|property| label.hides(&property.name));
    label.properties = readable;
    let left_out =
        hidden.iter().map(|old| format!("`{}` of `{of}` is left out, since NebulaGraph cannot read it", old.name));
    let renamed = label.properties.iter().zip(label.exported().properties).filter(|(old, new)| old.name != new.name);
    let renamed = renamed
        .map(|(old, new)| format!("`{}` of `{of}` is read as `{}`, since its name is reserved", old.name, new.name));
    left_out.chain(renamed).collect()
}

struct NebulaSource {
    graphd: Arc<Graphd>,
    storage: Result<Arc<Storage>, Obstacle>,
    space: Space,
    /// Tags, then edge types. No two have the same name.
    labels: Vec<Known>,
    context: Context,
}

struct Known {
    label: Label,
    table: Table,
    /// How its columns differ from its properties.
    notes: Vec<String>,
    /// Set if it was discovered and storaged can be reached.
    id: Option<LabelId>,
}

/// Where a split is.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Spec {
    /// One partition of some labels, from storaged.
    Partition(u32),
    /// One label, through graphd.
    Label,
}

/// A cursor, with the path's own mark of how far it is.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark<T> {
    reached: T,
    rows: u64,
}

/// The error for a label that was dropped or altered.
fn changed(label: &str) -> Error {
    Error::failed(format!("`{label}` was dropped or altered while it was read"))
        .help("run the job again from its start")
}

impl NebulaSource {
    fn position(&self, name: &str) -> Result<usize> {
        let unknown = || Error::unknown("label", name, self.labels.iter().map(|known| &known.table.name));
        self.labels.iter().position(|known| known.table.name == name).ok_or_else(unknown)
    }

    fn splits(&self, labels: &[&Label]) -> Vec<Split> {
        let split = |labels: &[&Label], spec: Spec| Split {
            tables: labels.iter().map(|label| label.name.clone()).collect(),
            spec: json!(spec),
        };
        if self.storage.is_err() {
            return labels.chunks(1).map(|label| split(label, Spec::Label)).collect();
        }
        let mut splits = Vec::new();
        for group in scan::groups(labels) {
            splits.extend((1..=self.space.partitions).map(|part| split(&labels[group.clone()], Spec::Partition(part))));
        }
        splits
    }

    /// The events of a split, from its pages and how far each reaches. `part` ends the name of their origins.
    fn events<T: Serialize + Send + 'static>(
        &self,
        tables: &[Table],
        places: Vec<Place>,
        part: &str,
        mut rows: u64,
        next_page: impl FnMut() -> Result<Option<(Answer, T)>> + Send + 'static,
    ) -> Result<Reader<'_>> {
        let mut decoders = Vec::new();
        for (wanted, place) in tables.iter().zip(places) {
            let Known { label, table, .. } = &self.labels[self.position(&wanted.name)?];
            let name = format!("{}/{}{part}", self.graphd.endpoint.space, label.name);
            decoders.push(Decoder::new(&self.space, &label.exported(), table, wanted, place, name)?);
        }
        let events = ahead(&self.context, next_page).map(move |page| {
            let (answer, reached) = page?;
            let chunks = rows::decode(&mut decoders, &answer, &mut rows)?;
            Ok(Event::Rows { chunks, cursor: json!(Bookmark { reached, rows }) })
        });
        Ok(Box::new(events.filter(|event| !matches!(event, Ok(Event::Rows { chunks, .. }) if chunks.is_empty()))))
    }

    fn scan(&self, part: u32, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let storage = self.storage.clone().map_err(|Obstacle(why)| {
            Error::failed(format!("this run began to read from storaged, and cannot go on through graphd: {why}"))
                .help("make storaged reachable and resume, or run the job again from its start")
        })?;
        let (mut asked, mut role) = (Vec::new(), Default::default());
        for table in tables {
            let Known { label, id, .. } = &self.labels[self.position(&table.name)?];
            asked.push(Asked::whole(label, id.ok_or_else(|| changed(&label.name))?));
            role = label.role;
        }
        let Bookmark { reached, rows } = cursor.map(saved).transpose()?.unwrap_or_default();
        let mut scanner = Scanner::new(role, asked, part, Pace::new(&self.context));
        scanner.reached = reached;
        self.events(tables, scanner.places(), &format!(", partition {part}"), rows, move || {
            Ok(scanner.next_page(&storage)?.map(|answer| (answer, scanner.reached.clone())))
        })
    }

    fn fetch(&self, cursor: Option<&Cursor>, table: &Table) -> Result<Reader<'_>> {
        let label = &self.labels[self.position(&table.name)?].label;
        let Bookmark { reached, rows } = cursor.map(saved).transpose()?.unwrap_or_default();
        let mut fetcher = Fetcher::new(&self.space, label, reached, &self.context);
        let (graphd, context) = (self.graphd.clone(), self.context.clone());
        let next_page = move || fetcher.next_page(&graphd, &context);
        self.events(std::slice::from_ref(table), vec![Fetcher::place(label)], "", rows, next_page)
    }
}

impl Source for NebulaSource {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let select = |name| Ok(vec![self.position(name)?]);
        let chosen = Selection::names(selections)?.into_iter().map(select).collect::<Result<Vec<_>>>()?;
        let mut catalog = Catalog { exact: true, dangling_is_legal: true, ..Catalog::default() };
        catalog.store = crate::schema::fingerprint(&self.graphd)?;
        let wanted = catalog.select(&chosen, 0..self.labels.len());
        let space = &self.graphd.endpoint.space;
        for &index in &wanted {
            let Known { label, table, notes, id } = &mut self.labels[index];
            if let Ok(storage) = &self.storage {
                *id = Some(storage.metad.label_id(label.role, &label.name)?);
            }
            // Not the indexes, since one may have to be built for a run to go on.
            let shape = json!([self.space.partitions, table.columns, table.key, table.ttl]).to_string();
            let version = format!("{:016x}", xxh3_64(shape.as_bytes()));
            catalog.versions.insert(format!("the schema of {space}/{}", label.name), version);
            catalog.tables.push(table.clone());
            catalog.notes.append(notes);
        }
        catalog.splits = self.splits(&wanted.iter().map(|&index| &self.labels[index].label).collect::<Vec<_>>());
        catalog.notes.insert(
            0,
            match &self.storage {
                Ok(_) => format!("`{space}` is read straight from storaged"),
                Err(Obstacle(why)) => format!("`{space}` is read through graphd, which is slower: {why}"),
            },
        );
        Ok(catalog)
    }

    fn narrow(&self, names: &[String]) -> Option<Vec<String>> {
        // SQL may spell a label in another letter case, and has its own words for one that is unknown.
        names.iter().all(|name| self.position(name).is_ok()).then(|| names.to_vec())
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        match (Spec::deserialize(&split.spec), tables) {
            (_, []) => Ok(Box::new(std::iter::empty())),
            (Ok(Spec::Partition(part)), _) => self.scan(part, cursor, tables),
            (Ok(Spec::Label), [table]) => self.fetch(cursor, table),
            _ => Err(Error::failed(format!("`{}` has no split {}", self.graphd.endpoint.space, split.spec))),
        }
    }
}
