//! What a failure means. The status alone does not say: a duplicate, a missing end and a syntax error share one.

use std::fmt::Display;
use std::time::Duration;

use graphferry_connector::WriteError;
use graphferry_model::{Error, ErrorKind};

use super::message::Reply;
use crate::vendor::{Meaning, Vendor};

/// Why a request has no answer.
#[derive(Debug, Clone)]
pub struct Failure {
    pub kind: Kind,
    pub reason: String,
}

#[derive(Debug, Clone)]
pub enum Kind {
    /// An id exists already.
    Duplicate,
    /// An edge's end does not exist.
    MissingEnd,
    /// Any other objection to the request or to one of its values.
    Refused,
    /// It is over a limit of the server.
    TooLarge,
    /// The server pushes back, and may say for how long.
    Busy(Option<Duration>),
    /// It was never sent.
    Unreachable,
    /// The server gave up on it.
    Timeout,
    /// It was sent, and may have run.
    Lost,
    /// The answer cannot be read.
    Garbled,
    Fatal(Box<Error>),
}

impl Failure {
    pub fn new(kind: Kind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into() }
    }

    #[cold]
    pub fn garbled(what: impl Display) -> Self {
        Self::new(Kind::Garbled, format!("cannot read what the server sent: {what}"))
    }

    /// Classifies a reply that is not a success.
    pub(super) fn of_reply(reply: &Reply, vendor: &Vendor) -> Self {
        const SHOWN: usize = 500;
        let said: String = reply.message.trim().chars().take(SHOWN).collect();
        let reason = match said.as_str() {
            "" => format!("{} answered {}", vendor.name, reply.status),
            said => format!("{} says: {said}", vendor.name),
        };
        let kind = match (reply.inner_status.unwrap_or(reply.status), vendor.meaning(&reply.message)) {
            // The server's words are left out, as they can quote the login.
            (401, _) => {
                let refused = Error::usage(format!("{} refused the login", vendor.name));
                return refused.help("check the user and password").into();
            }
            (403, _) => return Error::usage(reason).help("give this user the permission, or log in as another").into(),
            (409, _) => Kind::Duplicate,
            (412 | 429 | 449 | 503 | 596, _) => Kind::Busy(reply.wait),
            (413, _) => Kind::TooLarge,
            (408 | 598 | 1009, _) => Kind::Timeout,
            (1007 | 1008, _) => Kind::Lost,
            (_, Some(Meaning::Duplicate)) => Kind::Duplicate,
            (_, Some(Meaning::MissingEnd)) => Kind::MissingEnd,
            (_, Some(Meaning::Busy)) => Kind::Busy(reply.wait),
            (_, Some(Meaning::TooLarge)) => Kind::TooLarge,
            (_, Some(Meaning::Timeout)) => Kind::Timeout,
            (_, Some(Meaning::Fault)) => Kind::Lost,
            (_, Some(Meaning::Denied)) => return Error::usage(reason).into(),
            (599, _) | (_, Some(Meaning::Unsendable)) => Kind::Garbled,
            _ => Kind::Refused,
        };
        Self { kind, reason }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let reason = error.message.clone();
        let kind = match error.kind {
            ErrorKind::Transient if error.is_answered => Kind::Busy(None),
            ErrorKind::Transient => Kind::Unreachable,
            _ => Kind::Fatal(error.into()),
        };
        Self::new(kind, reason)
    }
}

impl From<Failure> for WriteError {
    fn from(Failure { kind, reason }: Failure) -> Self {
        match kind {
            Kind::Duplicate | Kind::MissingEnd | Kind::Refused => Self::BadRows(reason),
            Kind::TooLarge => Self::TooLarge(reason),
            Kind::Busy(wait) => Self::Busy { reason, wait },
            Kind::Unreachable => Self::Retry(reason),
            Kind::Timeout | Kind::Lost => Self::Unknown(reason),
            Kind::Garbled => Self::Fatal(Error::failed(reason)),
            Kind::Fatal(error) => Self::Fatal(*error),
        }
    }
}

/// For a call that is safe to repeat and has no rows to blame.
impl From<Failure> for Error {
    fn from(Failure { kind, reason }: Failure) -> Self {
        match kind {
            Kind::Busy(_) => Self::transient(reason).answered(),
            Kind::Unreachable | Kind::Timeout | Kind::Lost => Self::transient(reason),
            Kind::Fatal(error) => *error,
            _ => Self::failed(reason),
        }
    }
}
