//! Topics as a source.
//!
//! A source that the engine follows has a `follow` reader, which merges its partitions by time (`lanes`), and a
//! `watch` beside it. Any other reads a fixed `stretch`. Both `decode` their messages into tables.

mod changes;
mod decode;
mod follow;
mod lanes;
mod metadata;
mod options;
mod places;
mod stretch;
mod tables;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use graphferry_connector::{Address, Catalog, Context, Cursor, Event, Reader, Selection, Source, Split, Stream};
use graphferry_model::{Error, ErrorKind, Result, Table};
use parking_lot::Mutex;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use self::decode::Decoder;
use self::follow::{Follow, Session};
use self::options::{Bound, Settings};
use self::places::{Finder, Subscription, from_cursor, to_cursor};
use self::stretch::Stretch;
use self::watch::Status;
use crate::{Broker, Partition, Places};

/// Opens the topics of an address, whose options are those that the broker has not taken.
pub fn source(broker: impl Broker + 'static, address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let settings = Arc::new(Settings::new(address, &context.base_dir)?);
    Ok(Box::new(Topics {
        decoder: Mutex::new(Decoder::new(settings.clone(), broker.has_ledgers())),
        broker: Arc::new(broker),
        group: settings.group.clone(),
        settings,
        context: context.clone(),
        is_followed: false,
        subscription: Subscription::Named(Vec::new()),
        partitions: Vec::new(),
        is_sampled: false,
        has_more_tables: false,
        session: Mutex::default(),
        status: Arc::default(),
    }))
}

struct Topics {
    broker: Arc<dyn Broker>,
    settings: Arc<Settings>,
    context: Context,
    is_followed: bool,
    /// The group that keeps the position of a source that is followed.
    group: Option<String>,
    subscription: Subscription,
    partitions: Vec<Partition>,
    is_sampled: bool,
    has_more_tables: bool,
    decoder: Mutex<Decoder>,
    session: Mutex<Session>,
    status: Arc<Mutex<Status>>,
}

impl Topics {
    fn finder(&self) -> Finder<'_> {
        Finder { broker: &*self.broker, settings: &self.settings, partitions: &self.partitions }
    }

    /// An error after which a running stream should look again: a topic can be missing while its broker starts.
    fn passing(error: Error) -> Error {
        if error.kind == ErrorKind::Interrupted { error } else { Error { kind: ErrorKind::Transient, ..error } }
    }

    fn subscribe(&mut self, names: &[&str]) -> Result<()> {
        self.subscription = match (&self.settings.pattern, self.settings.topics.as_slice(), names) {
            (Some(pattern), ..) => Subscription::Matching(pattern.clone()),
            (None, [], []) => {
                return Err(
                    Error::usage("no topic is named").help("put it after the host, or set the option `pattern`")
                );
            }
            (None, [], names) => Subscription::Named(names.iter().map(|name| (*name).to_owned()).collect()),
            (None, topics, _) => Subscription::Named(topics.to_vec()),
        };
        let partitions = self.subscription.partitions(&*self.broker);
        self.partitions = partitions.map_err(|error| if self.is_sampled { Self::passing(error) } else { error })?;
        self.decoder.get_mut().subscribe(&self.partitions, names);
        Ok(())
    }

    fn learn(&self, mut stretch: Stretch) -> Result<()> {
        while stretch.advance()? {
            self.decoder.lock().learn(&stretch.lot);
        }
        Ok(())
    }

    /// Fixes the stretch of a source that is read as a table, and learns its types from all of it if it has an end.
    fn survey(&self, notes: &mut Vec<String>) -> Result<(Places, Places)> {
        let finder = self.finder();
        let mut from = finder.starts()?;
        notes.extend(finder.keep_up(&mut from)?);
        let to = loop {
            match finder.ends()? {
                Some(ends) => break ends,
                None => self.context.check_stop().map(|()| std::thread::sleep(Duration::from_millis(100)))?,
            }
        };
        if self.settings.stop.is_some() {
            self.learn(Stretch::open(finder, &self.context, &from, &to, u64::MAX)?)?;
        }
        if self.settings.stop.is_none() || self.decoder.lock().lacks_topics() {
            self.learn(Stretch::sample(finder, &self.context)?)?;
        }
        Ok((from, to))
    }
}

impl Source for Topics {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let names = selections.iter().map(|selection| match selection {
            Selection::Table(name) => Ok(name.as_str()),
            Selection::Query(_) => Err(Error::usage("a broker cannot run a query itself")),
        });
        let names = names.collect::<Result<Vec<_>>>()?;
        self.subscribe(&names)?;
        let (mut notes, mut spec) = (std::mem::take(&mut self.session.get_mut().notes), json!({}));
        if !self.is_followed {
            let (from, to) = self.survey(&mut notes)?;
            spec = json!({ "from": to_cursor(&from), "to": to_cursor(&to) });
            notes.extend(self.group.iter().map(|group| format!("the group `{group}` is not moved by this reading")));
        } else if !self.is_sampled {
            if self.settings.stop.is_some() {
                self.session.get_mut().ends = self.finder().ends()?;
            }
            self.learn(Stretch::sample(self.finder(), &self.context)?)?;
            self.is_sampled = true;
            notes.extend(self.group.iter().map(|group| format!("the group `{group}` keeps the position")));
        }
        let decoder = self.decoder.get_mut();
        self.has_more_tables = decoder.expects_more();
        let mut catalog = decoder.catalog(&names, self.is_followed)?;
        catalog.notes.extend(notes);
        catalog.splits = vec![Split { tables: catalog.tables.iter().map(|table| table.name.clone()).collect(), spec }];
        if !self.is_followed {
            catalog.ordered = true;
            let version = |table: &Table| (format!("a column of `{}`", table.name), json!(table.columns).to_string());
            catalog.versions = catalog.tables.iter().map(version).collect();
        }
        Ok(catalog)
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let wanted = self.decoder.lock().wanted(tables);
        if self.is_followed {
            self.status.lock().has_ended = false;
            return Ok(Box::new(Follow::open(self, cursor, wanted)?));
        }
        let (from, to) = (from_cursor(cursor.unwrap_or(&split.spec["from"]))?, from_cursor(&split.spec["to"])?);
        let mut stretch = Stretch::open(self.finder(), &self.context, &from, &to, u64::MAX)?;
        let mut next = move || {
            let chunks = stretch.advance()?.then(|| self.decoder.lock().read(&stretch.lot, &wanted)).transpose()?;
            Ok(chunks.map(|chunks| Event::Rows { chunks, cursor: stretch.cursor() }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn stream(&self) -> Option<Stream> {
        let Status { has_ended, is_shared, lag, .. } = *self.status.lock();
        let (is_endless, has_more_tables) = (self.settings.stop.is_none(), self.has_more_tables);
        let is_acknowledged = self.status.lock().acknowledged.is_some();
        let Settings { start, group, rewind, .. } = &*self.settings;
        let is_whole = !is_endless && *start == Some(Bound::Earliest) && *rewind && group.is_none();
        Some(Stream { is_endless, is_whole, has_ended, is_shared, is_acknowledged, has_more_tables, lag })
    }

    fn follow(&mut self, reader: Option<&str>) {
        let own = reader.map(|reader| format!("graphferry-{:016x}", xxh3_64(reader.as_bytes())));
        (self.is_followed, self.group) = (true, self.group.take().or(own));
        self.decoder.get_mut().is_followed = true;
    }

    fn acknowledge(&self, _: &Split, cursor: &Cursor) -> Result<()> {
        let places = from_cursor(cursor)?;
        if !self.is_followed || places.is_empty() {
            return Ok(());
        }
        // A consumer that has failed has left its group. Whoever reads its partitions next repeats these rows.
        let mut session = self.session.lock();
        if let Some(consumer) = session.consumer.as_mut().filter(|_| self.group.is_some()) {
            consumer.commit(&places)?;
        }
        session.leave_if_done(Some(&places));
        self.status.lock().acknowledged = Some(places);
        Ok(())
    }
}
