//! Lets the tasks of a cluster sort the rows and build the tables, each those of some sections.

use arrow::array::RecordBatch;
use graphferry_connector::Sorting;
use graphferry_model::{Error, Result, RowError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::SstSink;
use super::commit::Built;
use super::places::Place;

impl Sorting for SstSink {
    fn hand_out(&self) -> Result<String> {
        self.with_commit(|commit| {
            commit.clear()?;
            commit.progress.exposed = true;
            encode(&commit.progress.journal.basis)
        })
    }

    fn scatter(&self, load: usize, rows: &RecordBatch, parcels: &mut [Vec<u8>]) -> Result<Vec<RowError>> {
        let (prepared, _) = self.prepared()?;
        prepared.encoders[load].encode(&self.destination.graphd, &prepared.space, rows, |section, key, value| {
            graphferry_sort::pack(&mut parcels[section % parcels.len()], section, key, value);
            Ok(())
        })
    }

    fn gather(&self, parcels: &mut dyn Iterator<Item = Result<Vec<u8>>>) -> Result<()> {
        let mut out = self.prepared()?.0.spool.batch(0, 0, self.destination.context.memory / 4);
        for parcel in parcels {
            out.unpack(&parcel?)?;
        }
        out.finish()
    }

    fn build(&self) -> Result<String> {
        let mut built = self.with_commit(|commit| commit.build(&commit.places()?))?;
        built.retain(|(_, tables)| !tables.files.is_empty());
        encode(&built)
    }

    fn take_in(&self, receipts: &[String]) -> Result<()> {
        let built = receipts.iter().map(|receipt| decode(receipt)).collect::<Result<Vec<Built>>>()?;
        self.prepared()?.1.lock().taken_in = Some(built.concat());
        Ok(())
    }
}

/// The run has no rows from which to build a missing table again.
pub fn check_delivered(built: &Built, places: &[Place]) -> Result<()> {
    for (section, tables) in built {
        let lacks = |place: &&Place| tables.files.iter().any(|(name, size)| !place.holds(section.part, name, *size));
        if let Some(place) = places.iter().filter(|place| place.wants(section.part)).find(lacks) {
            let message = format!("the files that a task built for partition {} are not in {place}", section.part);
            let help = "a local folder must be the same one on every executor; and a failed commit removes the files, \
                        so run the job again from its start";
            return Err(Error::failed(message).help(help));
        }
    }
    Ok(())
}

fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::failed(cause.to_string()))
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| Error::failed(format!("a record of SST files is not valid: {cause}")))
}
