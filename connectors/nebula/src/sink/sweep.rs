//! Deletes elements that were found by reading: those of a replaced label, and the edges of a deleted vertex.
//!
//! A delete of edges that fails halfway can remove the copy by which an edge was found, and leave the other one,
//! which no second reading finds. So the statement is kept in the run's folder until it has succeeded.

use std::path::PathBuf;
use std::{fs, io};

use graphferry_connector::{Load, WriteError};
use graphferry_model::{Error, Mode, Result, Role};
use xxhash_rust::xxh3::xxh3_128;

use super::Destination;
use super::direct::Direct;
use super::ngql::Statement;
use crate::schema::Label;
use crate::source::for_each_key;
use crate::values::Key;

/// With an index, storaged compares each key of a request with all the others.
pub const KEYS_PER_DELETE: usize = 1000;
/// The kept statements. The number is the version of their format.
const FOLDER: &str = "unfinished-deletes-1";

impl Destination {
    /// Removes all elements of the labels that are loaded in `replace` mode. Safe to repeat.
    ///
    /// Dropping and creating a label would be faster, but a daemon that had not heard of it would write to the old one.
    pub fn empty_replaced(&self, loads: &[Load]) -> Result<()> {
        // Edges first, since graphd hides those that have lost both vertices.
        let mut replaced: Vec<&Load> = loads.iter().filter(|load| load.mode == Mode::Replace).collect();
        replaced.sort_by_key(|load| load.table.role != Role::Edges);
        for Load { table, .. } in replaced {
            let schema = self.schema()?;
            let Some(schema) = schema.as_deref() else { continue };
            let Some(label) = schema.label(table.role, &table.name) else { continue };
            self.finish_sweeps().map_err(to_error)?;
            let storage = self.route()?.ok();
            let direct = storage.clone().map(|storage| Direct::new(storage, &schema.space, label)).transpose()?;
            let delete = |keys: &[Key]| self.delete_in_parallel(direct.as_ref(), label, keys).map_err(to_error);
            for_each_key(&self.graphd, storage.as_deref(), &schema.space, label, &self.context, delete)?;
        }
        Ok(())
    }

    fn delete_in_parallel(&self, direct: Option<&Direct>, label: &Label, keys: &[Key]) -> Result<(), WriteError> {
        let delete = |keys: &[Key]| match direct {
            Some(direct) => Ok(direct.delete(keys)?),
            None if label.role == Role::Edges => self.sweep(&Statement::delete(label, keys)),
            None => Ok(self.graphd.execute(Statement::delete(label, keys)).map(drop)?),
        };
        std::thread::scope(|scope| {
            let lanes: Vec<_> = keys.chunks(KEYS_PER_DELETE).map(|keys| scope.spawn(move || delete(keys))).collect();
            lanes.into_iter().try_for_each(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// Runs a delete of edges, and keeps it for [`finish_sweeps`](Self::finish_sweeps) if it fails halfway.
    pub(super) fn sweep(&self, delete: &Statement) -> Result<(), WriteError> {
        let Err(failure) = self.graphd.execute(delete) else { return Ok(()) };
        if !failure.untouched {
            let _alone = self.sweeps.lock();
            let (folder, draft) = (self.sweep_folder(), self.sweep_folder().with_extension("draft"));
            let path = folder.join(format!("{:x}", xxh3_128(delete.as_ref())));
            let keep =
                || fs::create_dir_all(&folder).and(fs::write(&draft, delete)).and_then(|()| fs::rename(&draft, &path));
            keep().map_err(|cause| Error::io("write", &path, cause))?;
        }
        Err(failure.into())
    }

    pub(super) fn finish_sweeps(&self) -> Result<(), WriteError> {
        let _alone = self.sweeps.lock();
        let folder = self.sweep_folder();
        let unreadable = |cause| Error::io("read", &folder, cause);
        let entries = match fs::read_dir(&folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            entries => entries.map_err(unreadable)?,
        };
        for entry in entries {
            let path = entry.map_err(unreadable)?.path();
            self.graphd.execute(fs::read(&path).map_err(unreadable)?)?;
            fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, cause))?;
        }
        Ok(())
    }

    fn sweep_folder(&self) -> PathBuf {
        self.context.work_dir.join(FOLDER)
    }
}

fn to_error(error: WriteError) -> Error {
    match error {
        WriteError::Fatal(error) => error,
        WriteError::BadRows(reason) | WriteError::TooLarge(reason) => Error::failed(reason),
        WriteError::Busy { reason, .. } | WriteError::Retry(reason) | WriteError::Unknown(reason) => {
            Error::transient(reason)
        }
    }
}
