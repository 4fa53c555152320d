//! What a failure means. The status alone does not say: "too busy" and a bad row are both 400.

use std::io::ErrorKind as Io;

use graphferry_connector::WriteError;
use graphferry_model::Error;
use serde::Deserialize;
use ureq::Timeout;

/// Messages are matched by their start, since the rest can quote a user's value.
const BUSY: &[&str] =
    &["The rest server is too busy", "The server is too busy", "The server available memory", "Lock ["];
const TOO_LARGE: &[&str] = &["Too many vertices for one time post", "Too many edges for one time post"];
const SCHEMA_GONE: &[&str] = &[
    "Undefined vertex label",
    "Undefined edge label",
    "Undefined property key",
    "Undefined link of edge label",
    "Invalid vertex label",
    "Invalid property '",
];
/// The exceptions that blame the request, and so leave the graph as it was.
const REFUSALS: &[&str] = &[
    "IllegalArgumentException",
    "IllegalStateException",
    "NumberFormatException",
    "LimitExceedException",
    "NoIndexException",
    "ExistedException",
    "NotAllowException",
];

#[derive(Default, Deserialize)]
struct Reply {
    exception: Option<String>,
    message: Option<String>,
}

/// Classifies a reply that is not a success.
pub fn of_reply(status: u16, body: &[u8], logged_in: bool) -> WriteError {
    const SHOWN: usize = 500;
    let Reply { exception, message } = serde_json::from_slice(body).unwrap_or_default();
    let message = message.or(exception.clone()).unwrap_or_else(|| String::from_utf8_lossy(body).into_owned());
    let starts = |known: &[&str]| known.iter().any(|start| message.starts_with(start));
    let shown: String = message.trim().chars().take(SHOWN).collect();
    let reason = match status {
        400 if !shown.is_empty() => format!("HugeGraph says: {shown}"),
        _ if shown.is_empty() => format!("HugeGraph answered {status}"),
        _ => format!("HugeGraph answered {status}: {shown}"),
    };
    let is_refusal = |exception: &str| REFUSALS.iter().any(|name| exception.ends_with(name));
    match status {
        // The server's words are left out, as they can quote the token.
        401 if logged_in => {
            Error::usage("HugeGraph refused the login").help("check the user and password, or token").into()
        }
        401 => {
            Error::usage("HugeGraph needs a login").help("put user:password@ before the host, or set `token`").into()
        }
        403 => Error::usage(reason).help("give this user the permission, or log in as another").into(),
        300..400 => Error::usage(format!("the server answered {status}, a redirect"))
            .help("use the address that it redirects to; hugegraph+s:// is for TLS")
            .into(),
        429 => WriteError::Busy { reason, wait: None },
        400 | 503 if starts(BUSY) => WriteError::Busy { reason, wait: None },
        413 => WriteError::TooLarge(reason),
        400 if starts(TOO_LARGE) => WriteError::TooLarge(reason),
        400 if starts(SCHEMA_GONE) => {
            Error::failed(reason).help("the graph's schema must not change during a run").into()
        }
        400 if exception.as_deref().is_none_or(is_refusal) => WriteError::BadRows(reason),
        // The REST server could not pass a script on to the Gremlin server, which starts later.
        500.. if message.contains("Connection refused") => WriteError::Retry(reason),
        400 | 408 | 500.. => WriteError::Unknown(reason),
        _ => Error::failed(reason).into(),
    }
}

/// Classifies a request that got no whole reply.
pub fn of_transport(cause: ureq::Error, root: &str) -> WriteError {
    use ureq::Error as E;
    let unsent = |cause: &dyn std::fmt::Display| WriteError::Retry(format!("cannot reach {root}: {cause}"));
    let insecure = |cause: &dyn std::fmt::Display| {
        let help = "check that the server speaks TLS on this port; `ca_file` names a private authority's certificate";
        Error::usage(format!("no secure connection to {root}: {cause}")).help(help).into()
    };
    match &cause {
        E::HostNotFound | E::ConnectionFailed | E::ConnectProxyFailed(_) => unsent(&cause),
        E::Timeout(Timeout::Resolve | Timeout::Connect) => unsent(&cause),
        E::Rustls(_) | E::Tls(_) => insecure(&cause),
        E::Io(io) => match io.kind() {
            Io::ConnectionRefused | Io::HostUnreachable | Io::NetworkUnreachable | Io::AddrNotAvailable => unsent(io),
            _ if io.to_string().starts_with("failed to lookup address") => unsent(io),
            Io::InvalidData if root.starts_with("https") => insecure(io),
            _ => WriteError::Unknown(format!("lost the connection to {root}: {io}")),
        },
        _ => WriteError::Unknown(format!("no answer from {root}: {cause}")),
    }
}

/// A read changes nothing, so one without an answer can always be tried again.
pub fn of_read(failure: WriteError) -> WriteError {
    match failure {
        WriteError::Unknown(reason) => WriteError::Retry(reason),
        other => other,
    }
}

/// The failure of a call that is safe to repeat and has no rows to blame.
pub fn to_error(failure: WriteError) -> Error {
    match failure {
        WriteError::Busy { reason, .. } | WriteError::Retry(reason) | WriteError::Unknown(reason) => {
            Error::transient(reason)
        }
        WriteError::BadRows(reason) | WriteError::TooLarge(reason) => Error::failed(reason),
        WriteError::Fatal(error) => error,
    }
}

/// The failure of a statement, which is not safe to repeat once it may have run.
pub fn of_statement(failure: WriteError) -> Error {
    if let WriteError::Unknown(reason) = failure { Error::failed(reason) } else { to_error(failure) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class(failure: &WriteError) -> String {
        format!("{failure:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    }

    #[test]
    fn replies_are_classified_by_what_they_say() {
        let (huge, illegal) = ("class org.apache.hugegraph.HugeException", "class java.lang.IllegalArgumentException");
        let cases = [
            (400, huge, "The rest server is too busy to write", "Busy"),
            (503, "", "The server is too busy to process the request, you can config …", "Busy"),
            (503, "", "The server available memory 12(MB) is below than threshold", "Busy"),
            (400, huge, "Lock [g_il_rebuild:1] is locked by other operation", "Busy"),
            (400, illegal, "Too many edges for one time post, the maximum number is '100'", "TooLarge"),
            (400, illegal, "Invalid property value 'The rest server is too busy to write' for key 'a'", "BadRows"),
            (400, illegal, "Unique constraint by_code(id=1) conflict is found for v[1]", "BadRows"),
            (400, illegal, "Undefined vertex label: 'a'", "Fatal"),
            (400, illegal, "Invalid property 'k' for vertex label 'a(id=1)'", "Fatal"),
            (400, huge, "Interrupted, maybe it is timed out or uses too much memory", "Unknown"),
            (400, "class org.apache.hugegraph.backend.BackendException", "Failed to commit", "Unknown"),
            (500, "class java.lang.NullPointerException", "", "Unknown"),
            (503, "", "upstream connection reset", "Unknown"),
            (403, "", "User not authorized.", "Fatal"),
            (404, "", "Graph 'g' does not exist", "Fatal"),
            (302, "", "", "Fatal"),
        ];
        for (status, exception, message, wanted) in cases {
            let body = serde_json::json!({"exception": exception, "message": message}).to_string();
            assert_eq!(class(&of_reply(status, body.as_bytes(), true)), wanted, "{message}");
        }
        assert_eq!(class(&of_reply(400, b"Unexpected character", true)), "BadRows");
    }

    #[test]
    fn a_refused_login_does_not_quote_the_server() {
        let error = to_error(of_reply(401, br#"{"message": "bad token abc.def"}"#, true));
        assert_eq!(error.message, "HugeGraph refused the login");
    }

    #[test]
    fn only_a_request_that_never_left_is_simply_retried() {
        let classify = |cause| class(&of_transport(cause, "http://db:8080"));
        assert_eq!(classify(ureq::Error::Io(Io::ConnectionRefused.into())), "Retry");
        assert_eq!(classify(ureq::Error::Timeout(Timeout::Connect)), "Retry");
        assert_eq!(classify(ureq::Error::Io(Io::ConnectionReset.into())), "Unknown");
        assert_eq!(classify(ureq::Error::Timeout(Timeout::RecvResponse)), "Unknown");
    }
}
