//! Job files and endpoints, through the crate's public interface.

mod endpoints;
mod files;

use graphferry_job::{Defines, Job, JobFile};
use graphferry_model::Result;

/// The job in a text, with `-D` variables and an environment that holds only `CITY`.
fn parse_with(text: &str, defines: &[(&str, &str)]) -> Result<Job> {
    let defines: Defines = defines.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    JobFile::new("job.yaml", text).job(&defines, &|name| (name == "CITY").then(|| "Oslo".to_owned()))
}

fn parse(text: &str) -> Job {
    parse_with(text, &[]).unwrap_or_else(|error| panic!("{error}\n{text}"))
}
