//! `inspect`: what an endpoint holds.

use std::path::Path;

use graphferry_engine::Monitor;
use graphferry_job::{Dangling, Endpoint, Job, Phase, escape};
use graphferry_model::{ErrorKind, Mode, Result, Role, Table};
use serde_json::json;

use super::{Session, job_here, print};
use crate::args::Layout;
use crate::report_file::Reports;
use crate::{Exit, page, terminal};

impl Session<'_> {
    pub(super) fn inspect(&self, endpoint: String, format: Layout, html: Option<&Path>) -> Result<Exit> {
        let reports = Reports::new(None, html)?;
        let is_stdin = endpoint == "-" || endpoint.starts_with("-?");
        let endpoint = Endpoint::new(endpoint);
        let job = job_here(Phase { source: Some(endpoint.clone()), ..Phase::default() })?;
        let tables =
            graphferry_engine::inspect(&job, &self.host).map_err(|error| self.report_failure(error, &reports))?;
        let text = match format {
            Layout::Table => terminal::schema(&tables),
            Layout::Json => format!("{:#}\n", json!({ "tables": tables })),
        };
        let tables = if html.is_some() && !is_stdin { self.with_links(tables, job)? } else { tables };
        self.terminal.end_progress();
        reports.write(&(), || page::inspection(&endpoint.to_string(), &tables))?;
        print(&text)
    }

    /// Finds the labels that edges join where the source does not declare them, by planning a copy to a new bundle.
    fn with_links(&self, mut tables: Vec<Table>, mut job: Job) -> Result<Vec<Table>> {
        let is_unlinked = |table: &Table| table.role == Role::Edges && table.links.is_empty();
        if !tables.iter().any(is_unlinked) {
            return Ok(tables);
        }
        let scratch = tempfile::tempdir()?;
        job.phases[0].target = Endpoint::new(escape(&scratch.path().join("links.graph").to_string_lossy()));
        // A plain copy of a server would be planned without a look at its edges.
        (job.settings.mode, job.settings.dangling) = (Some(Mode::Insert), Some(Dangling::Allow));
        let planned = match graphferry_engine::plan(&job, &self.host) {
            Ok(phases) => phases.into_iter().flat_map(|phase| phase.tables),
            Err(error) if error.kind == ErrorKind::Usage => {
                self.terminal.note(&format!("the page does not show which labels the edges join: {}", error.message));
                return Ok(tables);
            }
            Err(error) => return Err(error),
        };
        for found in planned.map(|planned| planned.table).filter(|found| found.role == Role::Edges) {
            let same = tables.iter_mut().filter(|table| is_unlinked(table) && table.name == found.name);
            same.for_each(|table| table.links.clone_from(&found.links));
        }
        Ok(tables)
    }
}
