//! What went wrong, and what can be done about it.

use graphferry_connector::WriteError;
use graphferry_model::{Error, ErrorKind};

use super::thrift::Malformed;

pub(super) const LEADER_CHANGED: i32 = -4;
pub(super) const PART_NOT_FOUND: i32 = -16;
const SESSION_INVALID: i32 = -1002;
const SESSION_TIMEOUT: i32 = -1003;
const SYNTAX: i32 = -1004;
const EXECUTION: i32 = -1005;
const SEMANTIC: i32 = -1009;
const PARTIAL: i32 = -1011;

/// What can be done about a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// It was not sent, or not applied: a refused connection, a change of leader, a conflict.
    Retry,
    /// The server pushes back.
    Busy,
    /// It may have been applied.
    Unknown,
    /// A daemon does not know a space, label, property or index. It may after its next heartbeat.
    Unseen,
    /// A value was refused.
    BadRow,
    /// The element to update does not exist.
    Missing,
    /// The request has too many bytes or statements.
    TooLarge,
    /// The login or its role is refused.
    Denied,
    /// Nothing helps.
    Fatal,
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub class: Class,
    /// The server's code, or zero.
    pub code: i32,
    pub message: String,
    /// Nothing of the request was applied. Otherwise some partitions or statements may have been.
    pub untouched: bool,
}

/// How graphd's messages start when it refuses a request before running any of it. Only the start of a
/// message is the server's own: the rest may quote a user's text.
const REFUSALS: &[(i32, &str, Class)] = &[
    (SYNTAX, "SyntaxError: Out of range:", Class::BadRow),
    (SYNTAX, "SyntaxError: Query is too large", Class::TooLarge),
    (SEMANTIC, "SemanticError: No schema found for `", Class::Unseen),
    (SEMANTIC, "SemanticError: Unknown column `", Class::Unseen),
    (SEMANTIC, "SemanticError: The non-nullable property `", Class::BadRow),
    (SEMANTIC, "SemanticError: The property `", Class::BadRow),
    (SEMANTIC, "SemanticError: The maximum number of statements", Class::TooLarge),
    (EXECUTION, "Wrong vertex id type", Class::BadRow),
    (EXECUTION, "Wrong value type", Class::BadRow),
    (EXECUTION, "Error found in optimization stage: The depth of plan tree", Class::TooLarge),
];

/// How its other messages start.
const FAULTS: &[(&str, Class)] = &[
    ("SpaceNotFound", Class::Unseen),
    ("TagNotFound", Class::Unseen),
    ("EdgeNotFound", Class::Unseen),
    ("IndexNotFound", Class::Unseen),
    ("PartNotFound", Class::Unseen),
    ("There is no index to use at runtime", Class::Unseen),
    ("LeaderChanged", Class::Retry),
    ("Used memory hits the high watermark", Class::Busy),
    ("GraphMemoryExceeded", Class::Busy),
    ("StorageMemoryExceeded", Class::Busy),
    ("RPC failure in ", Class::Unknown),
    ("Execution had been killed", Class::Unknown),
];

/// storaged's codes: how graphd's words for each start, if it has some, and ours.
const STORAGE: &[(i32, Class, Option<&str>, &str)] = &[
    (-3, Class::Unknown, Some("RPC failure"), "a call to another daemon failed"),
    (LEADER_CHANGED, Class::Retry, Some("Not the leader of"), "the leader has changed"),
    (-5, Class::Unseen, Some("Space not found"), "the space is unknown"),
    (-6, Class::Unseen, Some("Tag not found"), "the tag is unknown"),
    (-7, Class::Unseen, Some("Edge not found"), "the edge type is unknown"),
    (-8, Class::Unseen, Some("Index not found"), "an index is unknown"),
    (-9, Class::Unseen, Some("Edge prop not found"), "a property is unknown"),
    (-10, Class::Unseen, Some("Tag prop not found"), "a property is unknown"),
    (PART_NOT_FOUND, Class::Retry, None, "the partition is not there"),
    (-17, Class::Missing, Some("Vertex or edge not found"), "the vertex or edge does not exist"),
    (-23, Class::Retry, None, "the partition has stopped"),
    (-2600, Class::Busy, None, "memory is short"),
    (-3001, Class::Unknown, None, "the replicas do not agree"),
    (-3003, Class::BadRow, Some("The data type does not meet"), "a value has the wrong type"),
    (-3004, Class::BadRow, Some("Invalid field value"), "a value is missing or not valid"),
    (-3006, Class::BadRow, Some("The not null field cannot"), "a required property is null"),
    (-3007, Class::BadRow, Some("The not null field doesn't"), "a required property has no value"),
    (-3008, Class::BadRow, Some("Out of range value"), "a value is out of range"),
    (-3010, Class::Retry, Some("More than one request trying"), "another request is changing the same data"),
    (-3011, Class::Busy, None, "writes are stalled"),
    (-3022, Class::Unseen, Some("Invalid space vid len"), "the space is unknown"),
    (-3038, Class::BadRow, Some("The VID must be"), "an id is too long"),
    (-3044, Class::BadRow, Some("Invalid data"), "a value is not valid"),
    (-3073, Class::Retry, None, "another request is changing the same data"),
    (-3503, Class::Retry, Some("Term of part"), "the leader has changed"),
    (-3521, Class::Fatal, Some("Write wal failed"), "the log cannot be written, and the disk may be full"),
    (-3528, Class::Busy, Some("Write is blocked"), "writes are blocked for a snapshot"),
    (-3529, Class::Busy, None, "too many writes are waiting"),
    (-3530, Class::Retry, Some("Atomic operation failed"), "another request is changing the same data"),
    (-3531, Class::Retry, None, "the leader has lost its lease"),
    (-3600, Class::Busy, None, "memory is short"),
];

fn meaning(code: i32) -> (Class, &'static str) {
    match STORAGE.iter().find(|entry| entry.0 == code) {
        Some(&(_, class, _, words)) => (class, words),
        None if (-3599..=-3500).contains(&code) => (Class::Busy, "the replicas are not ready"),
        None => (Class::Fatal, "the request failed"),
    }
}

/// The code behind what follows `Storage Error: `, which quotes nothing.
fn storage_code(text: &str) -> Option<i32> {
    if text.starts_with("part: ") {
        text.rsplit_once('(')?.1.strip_suffix(").")?.parse().ok()
    } else if text.starts_with("Part ") {
        Some(if text.contains("raft buffer is full") { -3529 } else { PART_NOT_FOUND })
    } else {
        STORAGE.iter().find(|entry| entry.2.is_some_and(|start| text.starts_with(start))).map(|entry| entry.0)
    }
}

impl Failure {
    /// A failure before anything was applied.
    pub(super) fn unsent(class: Class, message: String) -> Self {
        Self { class, code: 0, message, untouched: true }
    }

    /// The same failure, of a call that changes nothing.
    pub fn harmless(self) -> Self {
        let class = if self.class == Class::Unknown { Class::Retry } else { self.class };
        Self { class, untouched: true, ..self }
    }

    /// What graphd answered.
    pub(super) fn of_graphd(code: i32, message: String) -> Self {
        let refusal = REFUSALS.iter().find(|entry| entry.0 == code && message.starts_with(entry.1));
        let class = match (refusal, code) {
            (Some(entry), _) => entry.2,
            (_, -1001 | -1008) => Class::Denied,
            (_, SESSION_INVALID) if message.starts_with("Create Session failed: Too many") => Class::Busy,
            (_, SESSION_INVALID | SESSION_TIMEOUT) => Class::Retry,
            (_, -1010) => Class::Busy,
            (_, PARTIAL) => Class::Unknown,
            (_, EXECUTION) => match message.strip_prefix("Storage Error: ") {
                Some(text) => storage_code(text).map_or(Class::Fatal, |code| meaning(code).0),
                None => FAULTS.iter().find(|entry| message.starts_with(entry.0)).map_or(Class::Fatal, |entry| entry.1),
            },
            _ => Class::Fatal,
        };
        // Some statements check the role only as they run, after those before them.
        let untouched = refusal.is_some() || !matches!(code, EXECUTION | PARTIAL | -1008);
        let message = match code {
            PARTIAL => "some partitions did not answer".to_owned(),
            _ if message.is_empty() => format!("graphd answered with error {code}"),
            _ => message,
        };
        Self { class, code, message, untouched }
    }

    /// What metad or a storaged answered.
    pub(super) fn of_daemon(daemon: impl std::fmt::Display, code: i32) -> Self {
        let (class, words) = meaning(code);
        // A leader that steps down may have passed the write on.
        let untouched = matches!(class, Class::Unseen | Class::BadRow | Class::Missing);
        Self { class, code, message: format!("{daemon}: {words} (error {code})"), untouched }
    }

    /// The login has expired or was ended.
    pub(super) fn lost_login(&self) -> bool {
        matches!(self.code, SESSION_INVALID | SESSION_TIMEOUT)
    }

    pub(super) fn lacks_space(&self) -> bool {
        self.code == SEMANTIC && self.message.starts_with("SemanticError: Space was not chosen")
    }
}

impl From<Malformed> for Failure {
    fn from(_: Malformed) -> Self {
        let message = "the server's answer is not that of NebulaGraph 3".to_owned();
        Self { class: Class::Fatal, code: 0, message, untouched: false }
    }
}

/// `Retry`, `Busy`, `Unknown` and `Unseen` are transient, and `Denied` is a usage error.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.class {
            Class::Retry | Class::Busy | Class::Unknown | Class::Unseen => ErrorKind::Transient,
            Class::Denied => ErrorKind::Usage,
            Class::BadRow | Class::Missing | Class::TooLarge | Class::Fatal => ErrorKind::Failed,
        };
        Self { is_answered: failure.code != 0, ..Self::new(kind, failure.message) }
    }
}

/// For a write that is safe to repeat.
impl From<Failure> for WriteError {
    fn from(failure: Failure) -> Self {
        match failure.class {
            Class::Retry | Class::Unseen => Self::Retry(failure.message),
            Class::Busy => Self::Busy { reason: failure.message, wait: None },
            Class::Unknown => Self::Unknown(failure.message),
            Class::BadRow | Class::Missing => Self::BadRows(failure.message),
            Class::TooLarge => Self::TooLarge(failure.message),
            Class::Denied | Class::Fatal => Self::Fatal(failure.into()),
        }
    }
}
