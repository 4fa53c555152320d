//! Why a request failed.

use graphferry_model::{Error, ErrorKind};
use graphferry_net::Host;

use super::proto::code;

/// An error, with the broker's [`code`] if it refused.
#[derive(Debug, Clone)]
pub struct Fault {
    pub code: Option<i32>,
    pub error: Error,
}

impl Fault {
    pub fn refusal(host: &Host, code: i32, reason: &str) -> Self {
        let reason = if reason.is_empty() && code == code::NO_TOPIC { "there is no such topic" } else { reason };
        let error = Error::failed(format!("Pulsar at {host} refused: {reason}"));
        let error = match code {
            code::AUTHENTICATION => error.help("check `token`, `token_file` or `client_cert_file`"),
            code::INVALID_NAME => Error { kind: ErrorKind::Usage, ..error },
            code::INCOMPATIBLE_SCHEMA => error.help("graphferry writes no schema, so use a topic that demands none"),
            code::AUTHORIZATION
            | code::UNSUPPORTED
            | code::NO_TOPIC
            | code::NO_SUBSCRIPTION
            | code::TERMINATED
            | code::NOT_ALLOWED
            | code::FENCED => error,
            _ => Error { kind: ErrorKind::Transient, ..error },
        };
        Self { code: Some(code), error }
    }

    /// The answer is of another kind than the request calls for.
    pub fn unexpected() -> Self {
        Error::failed("Pulsar's answer does not fit the request").into()
    }

    pub fn is(&self, code: i32) -> bool {
        self.code == Some(code)
    }

    pub fn about(self, topic: &str) -> Self {
        Self { error: self.error.context(format_args!("`{topic}`")), ..self }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { code: None, error }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}
