//! The pass over all text that infers types, counts rows, and finds where splits start.
//!
//! Each stretch of a file is surveyed at once with the others, on the bet that its first line
//! starts a record. The stretch before it then shows whether that held. If it did not, because the
//! line was inside a quoted value, the stretch is surveyed again from the right place.

use std::collections::HashMap;

use graphferry_connector::{Context, Learnt};
use graphferry_model::Result;
use graphferry_stores::parallel;
use serde::{Deserialize, Serialize};

use super::field::{Field, Form};
use super::infer::Guess;
use super::json::Framing;
use super::json::scan::{MAX_KEYS, too_many_keys};
use super::options::Settings;
use super::part::{Body, Part, Range};

/// Small enough for a block to stay in the processor's cache.
const BLOCK_BYTES: usize = 128 << 10;

/// What a stretch holds.
struct Tally {
    start: u64,
    end: u64,
    lines: u64,
    rows: u64,
    empty_rows: u64,
    fields: Vec<Field>,
    has_bare: bool,
}

/// What the survey of a file has found, for another process.
#[derive(Serialize, Deserialize)]
struct Memo {
    /// The name, the guess, and whether an id was shortened.
    fields: Vec<(String, Guess, bool)>,
    ranges: Vec<Range>,
    rows: u64,
    empty_rows: u64,
    has_bare: bool,
}

impl Memo {
    fn name(part: &Part) -> String {
        let inputs = [&part.input].into_iter().chain(part.input.header.as_deref());
        inputs.map(|input| format!("{} {}", input.key, input.object.version())).collect::<Vec<_>>().join("\n")
    }

    fn of(part: &Part) -> Self {
        let fields = part.fields.iter().map(|field| (field.name.clone(), field.guess.clone(), field.has_shortened));
        let Part { rows, empty_rows, has_bare, .. } = *part;
        Self { fields: fields.collect(), ranges: part.ranges.clone(), rows, empty_rows, has_bare }
    }

    fn apply(self, part: &mut Part, settings: &Settings) {
        let mut known = Merged::default();
        known.add(std::mem::take(&mut part.fields));
        let mut known = known.fields.into_iter();
        for (cell, (name, guess, has_shortened)) in self.fields.into_iter().enumerate() {
            let field = known.next().unwrap_or_else(|| Field::new(&name, cell, Form::Json, None, settings));
            part.fields.push(Field { guess, has_shortened, ..field });
        }
        (part.ranges, part.rows, part.empty_rows, part.has_bare) =
            (self.ranges, self.rows, self.empty_rows, self.has_bare);
    }
}

/// Where a file's rows start, and the stretches that it is cut into: one, unless it can be read from anywhere.
fn stretches(part: &Part, settings: &Settings) -> Vec<Range> {
    let (start, line, end, by_line) = match &part.body {
        Body::Csv(_, head) => (head.offset, head.line, head.end, head.end.is_none()),
        Body::Json(_, head) => (head.offset, head.line, head.end, head.framing == Framing::Lines),
        Body::Empty | Body::Columnar(_) => return Vec::new(),
    };
    let size = settings.sizes.split;
    match part.text().and_then(|text| text.seekable_length()).filter(|_| by_line) {
        Some(length) => {
            (start..length).step_by(size as usize).map(|start| Range { start, end: start + size, line }).collect()
        }
        None => vec![Range { start, end: end.unwrap_or(u64::MAX), line }],
    }
}

fn tally(part: &Part, range: Range, settings: &Settings, context: &Context) -> Result<Tally> {
    let mut blocks = part.blocks(range, BLOCK_BYTES.min(settings.sizes.event), settings)?;
    let european = matches!(&part.body, Body::Csv(_, head) if head.delimiter == ";");
    let (mut fields, mut rows, mut empty_rows) = (part.fields.clone(), 0, 0);
    while blocks.advance()? {
        context.check_stop()?;
        for (cell, key) in blocks.scanner.keys().iter().enumerate().skip(fields.len()) {
            fields.push(Field::new(key, cell, Form::Json, None, settings));
        }
        rows += (blocks.block.lines.len() + blocks.block.malformed.len()) as u64;
        empty_rows += blocks.block.empty_rows;
        for field in &mut fields {
            rows += field.observe(blocks.cells(field.cell), european, settings);
        }
    }
    let rest = blocks.rest();
    Ok(Tally {
        start: range.start,
        end: rest.start,
        lines: rest.line - range.line,
        rows,
        empty_rows,
        fields,
        has_bare: blocks.block.has_bare,
    })
}

/// Surveys a stretch from its first whole line.
fn bet(part: &Part, stretch: Range, settings: &Settings, context: &Context) -> Option<Tally> {
    let (_, next) = part.text()?.open(stretch.start - 1).ok()?.line_end(0, settings.sizes.record).ok()?;
    tally(part, Range { start: stretch.start - 1 + next as u64, ..stretch }, settings, context).ok()
}

/// Fills in the fields, ranges and row counts of text files, and reads only those that are not `recalled`.
pub fn survey(parts: &mut [Part], recalled: &Learnt, settings: &Settings, context: &Context) -> Result<Learnt> {
    let unread = |part: &mut Part| {
        let memo = recalled.get(&Memo::name(part)).and_then(|memo| serde_json::from_str::<Memo>(memo).ok());
        let Some(memo) = memo else { return stretches(part, settings) };
        memo.apply(part, settings);
        Vec::new()
    };
    let (stretches, mut learnt) = (parts.iter_mut().map(unread).collect::<Vec<_>>(), Learnt::new());
    let jobs: Vec<_> = (parts.iter().zip(&stretches))
        .flat_map(|(part, stretches)| stretches.iter().enumerate().map(move |(index, stretch)| (part, index, *stretch)))
        .collect();
    let mut bets = parallel::map(&jobs, context.threads, |&(part, index, stretch)| match index {
        0 => Some(tally(part, stretch, settings, context)),
        _ => bet(part, stretch, settings, context).map(Ok),
    })
    .into_iter();

    for (part, stretches) in parts.iter_mut().zip(stretches) {
        let Some(&Range { mut start, mut line, .. }) = stretches.first() else { continue };
        let (mut fields, mut has_bare) = (Merged::default(), false);
        for (stretch, bet) in stretches.into_iter().zip(&mut bets) {
            let found = match bet.transpose()? {
                Some(found) if found.start == start => found,
                _ => tally(part, Range { start, end: stretch.end, line }, settings, context)?,
            };
            if found.rows > 0 {
                part.ranges.push(Range { start, end: found.end, line });
            }
            (start, line) = (found.end, line + found.lines);
            part.rows += found.rows;
            part.empty_rows += found.empty_rows;
            has_bare |= found.has_bare;
            fields.add(found.fields);
        }
        part.fields = fields.fields;
        part.has_bare = has_bare;
        if matches!(part.body, Body::Json(..)) && part.fields.len() > MAX_KEYS {
            return Err(too_many_keys(&part.input.name));
        }
        part.input.object.check_unchanged()?;
        learnt.extend(serde_json::to_string(&Memo::of(part)).map(|memo| (Memo::name(part), memo)));
    }
    Ok(learnt)
}

/// The fields of several stretches of one file.
#[derive(Default)]
struct Merged {
    fields: Vec<Field>,
    indexes: HashMap<(Option<String>, String), usize>,
}

impl Merged {
    fn add(&mut self, fields: Vec<Field>) {
        for field in fields {
            let next = self.fields.len();
            match *self.indexes.entry((field.tag.clone(), field.name.clone())).or_insert(next) {
                index if index < next => {
                    self.fields[index].guess.merge(&field.guess);
                    self.fields[index].has_shortened |= field.has_shortened;
                }
                _ if field.form == Form::Json => self.fields.push(Field { cell: next, ..field }),
                _ => self.fields.push(field),
            }
        }
    }
}
