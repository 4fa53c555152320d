//! Standard error as JSON Lines, for `--log-format json`.

use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Makes all that follows on standard error JSON.
pub fn turn_on() {
    IS_ON.store(true, Ordering::Relaxed);
    std::panic::set_hook(Box::new(|panic| {
        write("error", "panic", &graphferry_job::hide_secrets(&panic.to_string()), Value::Null);
    }));
}

pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// Writes a line, with those `fields` of an object that are not null.
pub fn write(level: &str, event: &str, message: &str, fields: Value) {
    let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
    let mut line = json!({ "time": time, "level": level, "event": event, "message": message });
    if let (Value::Object(line), Value::Object(fields)) = (&mut line, fields) {
        line.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
    }
    super::write_error_stream(&line.to_string());
}
