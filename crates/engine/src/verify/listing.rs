//! Spells out the differences. The marked rows of both sides are sorted once more, this time with their values.

use graphferry_model::{Error, Origin, Result, column, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::comparison::{Comparison, as_read_back, record};
use super::judge::{DIGEST_BYTES, Finding, giver, judge};
use super::layout::Layout;
use super::target::Held;
use super::{Difference, DifferenceKind, PropertyDifference};
use crate::compare::{Group, Kind, Mark, PARTS, Reading, Record, Records, Writer};
use crate::rows::{Name, Piece, SetAside};

/// A row, for a person to read.
#[derive(Serialize, Deserialize)]
struct Shown {
    key: Map<String, Value>,
    origin: Origin,
    /// For each compared column, half of the hash of its value, and the value.
    cells: Vec<(u64, Value)>,
}

/// Gives each difference among the rows that are marked to be shown.
pub fn list(
    reading: &Reading,
    held: &Held,
    comparison: &Comparison,
    mut visit: impl FnMut(Difference) -> Result<()>,
) -> Result<()> {
    let env = &reading.scope.env;
    let records = Records::new(env)?;
    records.fill(|writer| {
        comparison.given.revisit(Some(Mark::Show), |mut piece| {
            reading.spell(&mut piece, &mut SetAside::default())?;
            let (kinds, piece) = (reading.kinds(&piece), as_read_back(reading, piece)?);
            show(writer, comparison, &piece.name, &piece, &kinds)
        })?;
        comparison.found.revisit(Some(Mark::Show), |piece| {
            show(writer, comparison, &held.names[piece.flow], &piece, &vec![Kind::Found; piece.len()])
        })
    })?;
    (0..PARTS).try_for_each(|part| {
        records.groups(env, part, |group| {
            let layout = &comparison.layouts[group.label];
            judge(layout, group).findings.into_iter().try_for_each(|finding| visit(difference(layout, group, finding)?))
        })
    })
}

fn show(writer: &Writer, comparison: &Comparison, name: &Name, piece: &Piece, kinds: &[Kind]) -> Result<()> {
    let Some(number) = comparison.layouts.iter().position(|layout| layout.name == *name) else { return Ok(()) };
    let layout = &comparison.layouts[number];
    let hashes: Vec<_> = layout.columns.keys().map(|name| layout.cells(piece, name)).collect();
    let labels = [column::FROM_LABEL, column::TO_LABEL].into_iter().filter(|_| !layout.identity.scopes.is_empty());
    let values = layout.columns.keys().filter(|_| layout.identity.by_values);
    let key: Vec<&str> = layout.identity.columns.iter().chain(values).map(String::as_str).chain(labels).collect();
    record(writer, (number, layout), piece, kinds, |row, payload| {
        let value = |name: &str| piece.get(name).map_or(Value::Null, |(values, ty)| text::to_json(&values, &ty, row));
        let shown = Shown {
            key: key.iter().map(|name| (name.to_string(), value(name))).collect(),
            origin: piece.raw.origins.get(piece.raw_rows[row] as usize),
            cells: layout.columns.keys().zip(&hashes).map(|(name, hashes)| (hashes[row] as u64, value(name))).collect(),
        };
        serde_json::to_writer(payload, &shown).expect("writing to memory cannot fail");
    })
}

fn difference(layout: &Layout, group: &Group, finding: Finding) -> Result<Difference> {
    let shown = |record: &Record| -> Result<Shown> {
        serde_json::from_slice(&group.payload(record)[layout.classes.len() * DIGEST_BYTES..])
            .map_err(|cause| Error::failed(format!("cannot show a row of `{}`: {cause}", layout.name.label)))
    };
    let mut properties = Vec::new();
    let (difference, Shown { key, origin, .. }) = match finding {
        Finding::Missing(rows) => (DifferenceKind::Missing, shown(rows[rows.len() - 1])?),
        Finding::Extra(row) => (DifferenceKind::Extra, shown(row)?),
        Finding::Differs(rows, found) => {
            let givers = (0..layout.classes.len()).map(|class| giver(layout, &rows, class).map(shown).transpose());
            let givers = givers.collect::<Result<Vec<_>>>()?;
            for (index, ((name, column), (hash, target))) in layout.columns.iter().zip(shown(found)?.cells).enumerate()
            {
                let given = givers[column.class].as_ref().map(|giver| &giver.cells[index]);
                if let Some((_, source)) = given.filter(|(own, _)| *own != hash) {
                    properties.push(PropertyDifference { name: name.clone(), source: source.clone(), target });
                }
            }
            (DifferenceKind::Differing, shown(rows[rows.len() - 1])?)
        }
    };
    let origin = (difference != DifferenceKind::Extra).then_some(origin);
    Ok(Difference { table: layout.name.label.to_string(), kind: layout.name.role, difference, key, origin, properties })
}
