//! The job files of DataX and DataWorks.
//!
//! Both `layout`s name a reader, transformers and a writer. The reader gives a `record` of numbered columns for each
//! table that it reads, `transform` adds to their SQL, and the writer makes mappings of them.

mod command;
mod context;
mod layout;
mod readers;
mod record;
mod settings;
mod summary;
mod transform;
mod writers;

use graphferry_dialect::{Dialect, Document, Request, Translation, json};
use graphferry_job::{Endpoint, Job, JobFile, Phase};
use graphferry_model::Result;

use crate::context::Context;
use crate::layout::Layout;
use crate::summary::Summary;

/// DataX, and DataWorks' Data Integration.
pub struct DataX;

impl Dialect for DataX {
    fn name(&self) -> &'static str {
        "datax"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["datax.py"]
    }

    fn recognises(&self, file: &JobFile) -> bool {
        let has_key = |key: &str, start: &str| {
            let pattern = format!(r#"[{{,\s]["']?{key}["']?\s*:\s*{start}"#);
            regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(file.text()))
        };
        let mut lines = file.text().lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//"));
        lines.next().is_some_and(|line| line.starts_with('{'))
            && (has_key("job", r"\{") && has_key("content", r"\[")
                || has_key("steps", r"\[") && has_key("stepType", ""))
    }

    fn command(&self) -> clap::Command {
        command::command()
    }

    fn usage_code(&self) -> u8 {
        255
    }

    fn translate(&self, request: &Request) -> Result<Translation> {
        let (text, notes) = command::fill_variables(request)?;
        let document = Document::new(json::parse(&text)?);
        let layout = Layout::of(document.root()?)?;
        let mut context = Context::new(request, &layout, notes)?;
        // An unknown writer is worth telling before a reader's server is asked anything.
        let write = writers::find(&layout.writer)?;
        let mut records = readers::find(&layout.reader)?(&mut context, layout.reader.parameter()?)?;
        for record in &mut records {
            transform::apply(&mut context, record, &layout.transformers)?;
        }
        let mut phase = write(&mut context, layout.writer.parameter()?, records)?;
        if phase.mappings().next().is_none() && phase.before.is_empty() && phase.after.is_empty() {
            // The reader has found no file, which it may, but a phase needs a source.
            let nothing = Endpoint::new("generate://").with("rows", 0).with("columns", r#"[{"name": "none"}]"#);
            phase = Phase { source: Some(nothing), target: Endpoint::new("console://"), ..Phase::default() };
        }

        let (reader, writer) = (layout.reader.step.place("parameter"), layout.writer.step.place("parameter"));
        let mut places = vec![("phases[0]".to_owned(), writer)];
        for (_, path, mapping) in phase.mappings() {
            let at = |key: &str| format!("phases[0].{path}.{key}");
            places.extend(["source", "table", "query"].map(|key| (at(key), reader.clone())));
            let computed = context.places.iter().filter(|(name, _)| mapping.compute.contains_key(name));
            places.extend(computed.map(|(name, place)| (at(&format!("compute.{name}")), place.clone())));
        }
        let settings = settings::read(&layout, &context)?;
        let manner = Summary::new(!layout.transformers.is_empty(), settings.max_rejects.is_some());
        let only_checks = layout.setting.map(|setting| setting.flag("dryRun")).transpose()?.flatten().unwrap_or(false);
        Ok(Translation {
            job: Job { base_dir: context.folder, file: None, phases: vec![phase], settings },
            places,
            ignored: [document.unread(), context.ignored, command::ignored(request.flags)].concat(),
            notes: context.notes,
            only_checks,
            manner: Box::new(manner),
        })
    }
}
