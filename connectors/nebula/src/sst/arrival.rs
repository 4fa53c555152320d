//! Finds out whether ingested rows have arrived. INGEST succeeds even if it finds no files.

use std::collections::HashMap;

use graphferry_connector::Context;
use graphferry_model::{Result, Role};

use super::build::Sample;
use super::encoder::Encoder;
use super::keys::{self, Section};
use super::table_check::fault;
use crate::schema::{Pauses, Space, run_job};
use crate::values::name;
use crate::wire::{Graphd, Value};

/// The server's clock may be ahead of ours.
const CLOCK_SLACK_SECONDS: i64 = 600;

/// Names the element of a sample, unless the server gives it with the values that it was written with.
pub fn missing(
    graphd: &Graphd,
    space: &Space,
    section: Section,
    encoder: &Encoder,
    sample: &Sample,
) -> Result<Option<String>> {
    if sample.expires < chrono::Utc::now().timestamp() + CLOCK_SLACK_SECONDS {
        return Ok(None);
    }
    let (key, id) = keys::parse(section, space.vid, &sample.key).ok_or_else(|| fault("a sampled key is damaged"))?;
    let Encoder { label, layout, .. } = encoder;
    let (label_name, mut element) = (name(&label.name), Vec::new());
    key.from.literal(&mut element);
    let ask =
        |start: &str, element: &[u8], end: &str| graphd.execute([start.as_bytes(), element, end.as_bytes()].concat());
    if id < 0 {
        let edges =
            ask("GO FROM ", &element, &format!(" OVER {label_name} REVERSELY YIELD rank(edge) AS r | LIMIT 1"))?;
        let is_missing = edges.rows()?.is_empty();
        return Ok(is_missing.then(|| format!("an edge of {label_name} to {}", String::from_utf8_lossy(&element))));
    }
    let mut wanted = String::from(if label.role == Role::Edges { " YIELD rank(edge)" } else { " YIELD id(vertex)" });
    wanted.extend(label.properties.iter().map(|property| format!(", {label_name}.{}", name(&property.name))));
    if label.role == Role::Edges {
        element.extend_from_slice(b"->");
        key.to.literal(&mut element);
        element.extend_from_slice(format!("@{}", key.rank).as_bytes());
    }
    let is_same = |values: &Vec<Value>| {
        let mut row = Vec::new();
        layout.start(&mut row);
        let mut values = values.iter().skip(1).enumerate();
        values.all(|(property, value)| layout.set(property, value, &mut row).is_some())
            && layout.digest(&row) == sample.digest
    };
    let has_arrived = ask(&format!("FETCH PROP ON {label_name} "), &element, &wanted)?.rows()?.iter().any(is_same);
    Ok((!has_arrived).then(|| format!("{} of {label_name}", String::from_utf8_lossy(&element))))
}

/// The number of elements of each label. The server walks all keys of the space for this.
pub fn counts(graphd: &Graphd, context: &Context) -> Result<HashMap<(Role, String), u64>> {
    run_job(graphd, context, "SUBMIT JOB STATS")?;
    let count = |row: &Vec<Value>| {
        let [kind, label, count] = row.as_slice() else { return None };
        let (role, _) = [(Role::Vertices, "Tag"), (Role::Edges, "Edge")]
            .into_iter()
            .find(|(_, word)| kind.as_str() == Some(word))?;
        Some(((role, label.as_str()?.to_owned()), count.as_int()? as u64))
    };
    let pauses = Pauses::new();
    loop {
        match graphd.execute("SHOW STATS") {
            // metad stores the figures a moment after it shows the job as finished.
            Err(failure) if failure.message.contains("not finished") && !pauses.is_overdue() => {
                pauses.pause(context)?
            }
            answer => return Ok(answer?.rows()?.iter().filter_map(count).collect()),
        }
    }
}
