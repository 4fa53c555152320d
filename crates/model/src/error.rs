//! The error that reaches users: what went wrong, where, and how to fix it.

use std::fmt;
use std::path::Path;

/// A result whose error can be shown to a user.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller can do about an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The job, the arguments or the input must change.
    Usage,
    /// A connection or server failed in a way that may pass: worth another try.
    Transient,
    /// A disk, a server or graphferry itself failed.
    Failed,
    /// The user asked to stop.
    Interrupted,
    /// Whoever read our standard output has gone.
    ClosedPipe,
}

/// Where the cause of an error is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// In a file.
    File {
        /// The file, as the user named it.
        name: String,
        /// Counted from 1.
        line: u64,
        /// In characters, counted from 1.
        column: Option<u64>,
    },
    /// At a key of the job, such as `edges[0].from.id`. Whoever has the job's text finds the line.
    Job(String),
}

/// An error for a person to read.
#[derive(Debug, Clone)]
pub struct Error {
    /// What the caller can do about it.
    pub kind: ErrorKind,
    /// What went wrong, in lower case and without a final stop.
    pub message: String,
    /// How to fix it.
    pub help: Option<String>,
    /// Where the cause is.
    pub place: Option<Place>,
    /// A server has answered at the address, so a `Transient` failure to open it does not come from a wrong one.
    pub is_answered: bool,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None, place: None, is_answered: false }
    }

    /// The job, the arguments or the input must change.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// A failure that may pass.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    /// A failure that the user did not cause.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// The user asked to stop.
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// A failure to `action` (a verb) the file at `path`.
    pub fn io(action: &str, path: &Path, cause: std::io::Error) -> Self {
        Self::from(cause).context(format_args!("cannot {action} {}", path.display()))
    }

    /// A name that is not among the `known` ones, with the nearest of them as help.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        Self { help: suggest(name, known), ..Self::usage(format!("unknown {what} `{name}`")) }
    }

    /// Says how to fix it.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Says that a server has answered at the address.
    pub fn answered(self) -> Self {
        Self { is_answered: true, ..self }
    }

    /// The error as one that is not tried again.
    pub fn lasting(self) -> Self {
        if self.kind == ErrorKind::Transient { Self { kind: ErrorKind::Failed, ..self } } else { self }
    }

    /// Puts what was being done before the message.
    pub fn context(self, doing: impl fmt::Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    /// Points at a line of a file.
    pub fn at(self, name: impl Into<String>, line: u64, column: Option<u64>) -> Self {
        Self { place: Some(Place::File { name: name.into(), line, column }), ..self }
    }

    /// Points at a key of the job, unless the error already has a more exact place.
    pub fn in_job(self, path: impl Into<String>) -> Self {
        Self { place: self.place.or_else(|| Some(Place::Job(path.into()))), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(Place::File { name, line, column: Some(column) }) => write!(f, "{name}:{line}:{column}: ")?,
            Some(Place::File { name, line, column: None }) => write!(f, "{name}:{line}: ")?,
            Some(Place::Job(path)) => write!(f, "{path}: ")?,
            None => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        let closed = cause.kind() == std::io::ErrorKind::BrokenPipe;
        Self::new(if closed { ErrorKind::ClosedPipe } else { ErrorKind::Failed }, cause.to_string())
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Self {
        match cause {
            arrow::error::ArrowError::IoError(_, cause) => cause.into(),
            other => Self::failed(other.to_string()),
        }
    }
}

/// Help for a mistyped name: the nearest known one, or else some of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    const LISTED: usize = 20;
    let known: Vec<S> = known.into_iter().collect();
    let likeness = |other: &S| strsim::jaro_winkler(&name.to_lowercase(), &other.as_ref().to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    if likeness(nearest) > 0.82 {
        return Some(format!("did you mean `{}`?", nearest.as_ref()));
    }
    let listed: Vec<String> = known.iter().take(LISTED).map(|other| format!("`{}`", other.as_ref())).collect();
    Some(format!("choose from {}{}", listed.join(", "), if known.len() > LISTED { ", …" } else { "" }))
}
