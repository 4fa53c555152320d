//! What can go wrong with a request, and what is to be done about it.

use graphferry_connector::WriteError;
use graphferry_model::{Error, ErrorKind};

#[derive(Debug, Clone)]
pub enum Failure {
    /// The server's own, with its status code.
    Refused { code: String, message: String },
    /// The connection failed, or something else that another try can mend.
    Lost(String),
    /// A statement has done less than it was sent for.
    BadRows(String),
    /// Nothing that another try would mend.
    Fatal(Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    BadRows,
    TooLarge,
    Busy,
    /// Another server, or this one later, may take it.
    Elsewhere,
    Passing,
    Usage,
    Failed,
}

impl Failure {
    pub fn garbled() -> Self {
        Self::Fatal(Error::failed("Neo4j gave an answer that cannot be read"))
    }

    /// Whether the last part of its code is this.
    pub fn is(&self, title: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code.rsplit('.').next() == Some(title))
    }

    pub fn class(&self) -> Class {
        let (code, message) = match self {
            Self::Refused { code, message } => (code, message),
            Self::Lost(_) => return Class::Elsewhere,
            Self::BadRows(_) => return Class::BadRows,
            Self::Fatal(_) => return Class::Failed,
        };
        match code.rsplit('.').next().unwrap_or_default() {
            "ConstraintValidationFailed"
            | "TypeError"
            | "SemanticError"
            | "ArgumentError"
            | "ArithmeticError"
            | "ProcedureCallFailed" => Class::BadRows,
            // Text that is not a time has this code too, but no place in the statement.
            "SyntaxError" if !message.contains("(offset: ") => Class::BadRows,
            _ if message.contains("too large to index") => Class::BadRows,
            "MemoryPoolOutOfMemoryError"
            | "TransactionMemoryLimit"
            | "TransactionOutOfMemoryError"
            | "OutOfMemoryError"
            | "TransactionTimedOut"
            | "TransactionTimedOutClientConfiguration" => Class::TooLarge,
            "DeadlockDetected" | "LockAcquisitionTimeout" | "NoThreadsAvailable" | "MaximumTransactionLimitReached" => {
                Class::Busy
            }
            "NotALeader" | "DatabaseUnavailable" | "AuthorizationExpired" => Class::Elsewhere,
            "Terminated" | "LockClientStopped" | "EntityNotFound" => Class::Passing,
            _ if code.starts_with("Neo.TransientError") => Class::Passing,
            _ if code.starts_with("Neo.ClientError") => Class::Usage,
            _ => Class::Failed,
        }
    }

    /// What it means for a write of so many rows that was not committed.
    pub fn of_write(self, rows: usize) -> WriteError {
        let (class, error) = (self.class(), Error::from(self));
        match class {
            Class::BadRows => WriteError::BadRows(error.message),
            Class::TooLarge if rows > 1 => WriteError::TooLarge(error.message),
            // Time and memory are shared, so a single row is not what used them up.
            Class::TooLarge | Class::Busy => WriteError::Busy { reason: error.message, wait: None },
            Class::Elsewhere | Class::Passing => WriteError::Retry(error.message),
            Class::Usage | Class::Failed => WriteError::Fatal(error),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.class() {
            Class::BadRows | Class::Usage => ErrorKind::Usage,
            Class::TooLarge | Class::Busy | Class::Elsewhere | Class::Passing => ErrorKind::Transient,
            Class::Failed => ErrorKind::Failed,
        };
        let help = [
            ("Unauthorized", "check the login, which the address gives as neo4j://user:password@host"),
            ("DatabaseNotFound", "the address ends in the database's name; without one, the home database is used"),
            ("NotALeader", "start the address with neo4j://, which follows a cluster's leader"),
            ("AccessMode", "a source's `cypher` can only read"),
        ];
        let help = help.into_iter().find(|(title, _)| failure.is(title)).map(|(_, help)| help.to_owned());
        let is_answered = matches!(failure, Failure::Refused { .. });
        let message = match failure {
            Failure::Refused { code, message } => format!("Neo4j: {} ({code})", message.trim_end()),
            Failure::Lost(message) | Failure::BadRows(message) => message,
            Failure::Fatal(error) => return error,
        };
        Self { help, is_answered, ..Self::new(kind, message) }
    }
}
