//! How the servers differ: one row each.

use graphferry_model::Type;

use crate::wire::{Format, Token};

/// What a server takes and says, as it is shipped or documented.
#[derive(Debug)]
pub struct Vendor {
    pub scheme: &'static str,
    pub name: &'static str,
    pub port: u16,
    pub format: Format,
    /// Traversals travel as scripts with bindings, not as bytecode.
    pub scripts: bool,
    /// The bytes of one request.
    pub max_request: usize,
    /// The bindings of one script.
    pub max_bindings: usize,
    /// The steps of one traversal.
    pub max_steps: usize,
    /// Ids can only be text.
    pub text_ids: bool,
    /// The property that keeps our ids, where the server assigns its own.
    pub key: Option<&'static str>,
    /// The cardinalities with which a vertex can have a property several times.
    pub cardinalities: &'static [Token],
    /// The types that it holds besides booleans, text, and numbers of 32 and 64 bits.
    pub types: &'static [Type],
    /// Its numbers are JSON's: finite, and of no stated width.
    pub plain_numbers: bool,
    /// Text can have a NUL in it.
    pub nul: bool,
    /// A script can be any Groovy, unless its owner has limited that.
    pub groovy: bool,
    /// A request that fails leaves nothing behind.
    pub transactions: bool,
    /// Two writes at once can corrupt it, as they do TinkerGraph.
    pub serial: bool,
    /// It has a schema that gives each key one cardinality.
    pub declares_cardinality: bool,
    /// It has `elementMap()`, which came with TinkerPop 3.4.4.
    pub element_map: bool,
    /// What joins the labels of a vertex that has several.
    pub label_separator: Option<&'static str>,
    /// The path names a database and a collection, which are the user's name, and not a traversal source.
    pub path_is_user: bool,
    /// It can demand Amazon's signature.
    pub iam: bool,
    /// What to do when it refuses the WebSocket.
    pub access_help: &'static str,
    /// Its error texts, besides TinkerPop's.
    pub errors: &'static [(&'static str, Meaning)],
}

/// What an error text means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Duplicate,
    MissingEnd,
    /// Throttling, or a conflict with another writer.
    Busy,
    TooLarge,
    Timeout,
    /// The server or its storage failed.
    Fault,
    /// No request of this kind will ever pass.
    Denied,
    /// The server cannot encode a result.
    Unsendable,
}

const TINKERPOP_ERRORS: &[(&str, Meaning)] = &[
    ("with id already exists", Meaning::Duplicate),
    ("does not map to a value", Meaning::MissingEnd),
    ("Can not get the attachable", Meaning::MissingEnd),
    ("rejected from", Meaning::Busy),
    ("Conflict: element modified in another transaction", Meaning::Busy),
    ("bindings which is more than is allowed", Meaning::TooLarge),
    ("StackOverflowError", Meaning::TooLarge),
    ("Method code too large", Meaning::TooLarge),
    ("is too large to evaluate", Meaning::TooLarge),
    ("Java heap space", Meaning::Fault),
    ("Error during serialization", Meaning::Unsendable),
];

const TINKERPOP: Vendor = Vendor {
    scheme: "gremlin",
    name: "Gremlin Server",
    port: 8182,
    format: Format::GraphBinary,
    scripts: false,
    max_request: 65_536,
    max_bindings: 16,
    max_steps: usize::MAX,
    text_ids: false,
    key: None,
    cardinalities: &[Token::List, Token::Set],
    types: &[Type::Int8, Type::Int16, Type::Uuid, Type::Date, Type::DateTime, Type::Timestamp],
    plain_numbers: false,
    nul: true,
    groovy: true,
    transactions: false,
    serial: true,
    declares_cardinality: false,
    element_map: true,
    label_separator: None,
    path_is_user: false,
    iam: false,
    access_help: "check that this machine may reach the server",
    errors: &[],
};

const GDB: Vendor = Vendor {
    scheme: "gdb",
    name: "GDB",
    scripts: true,
    max_bindings: 128,
    text_ids: true,
    cardinalities: &[Token::Set],
    element_map: false,
    types: &[],
    groovy: false,
    transactions: true,
    serial: false,
    errors: &[("GraphDB id exists", Meaning::Duplicate), ("Timeout waiting to lock key", Meaning::Busy)],
    ..TINKERPOP
};

/// What an address for GDB means where TinkerGraph answers.
pub const GDB_ON_TINKERGRAPH: Vendor = Vendor { groovy: true, transactions: false, serial: true, ..GDB };

pub const VENDORS: &[Vendor] = &[
    TINKERPOP,
    GDB,
    Vendor {
        scheme: "janusgraph",
        name: "JanusGraph",
        key: Some("graphferry_id"),
        declares_cardinality: true,
        transactions: true,
        serial: false,
        errors: &[
            ("with given id already exists", Meaning::Duplicate),
            ("violates a uniqueness constraint", Meaning::Duplicate),
            ("Local lock contention", Meaning::Busy),
            ("Expected value mismatch", Meaning::Busy),
            ("Lock expired", Meaning::Busy),
            ("Could not commit transaction due to exception during persistence", Meaning::Fault),
            ("Could not execute operation due to backend exception", Meaning::Fault),
            ("graph scans have been disabled", Meaning::Denied),
        ],
        ..TINKERPOP
    },
    Vendor {
        scheme: "neptune",
        name: "Neptune",
        max_bindings: 0,
        max_steps: 1500,
        text_ids: true,
        cardinalities: &[Token::Set],
        label_separator: Some("::"),
        iam: true,
        access_help: "if the cluster uses IAM, set iam=true, and check the AWS credentials and `region`",
        types: &[Type::Int8, Type::Int16, Type::Date, Type::DateTime, Type::Timestamp],
        nul: false,
        groovy: false,
        transactions: true,
        serial: false,
        errors: &[
            ("ConcurrentModificationException", Meaning::Busy),
            ("ThrottlingException", Meaning::Busy),
            ("TooManyRequestsException", Meaning::Busy),
            ("MemoryLimitExceededException", Meaning::Busy),
            ("TimeLimitExceededException", Meaning::Timeout),
            ("InternalFailureException", Meaning::Fault),
            ("AccessDeniedException", Meaning::Denied),
            ("ReadOnlyViolationException", Meaning::Denied),
        ],
        ..TINKERPOP
    },
    Vendor {
        scheme: "cosmos",
        name: "Cosmos DB",
        port: 443,
        format: Format::GraphSon2,
        scripts: true,
        max_bindings: usize::MAX,
        max_steps: 400,
        text_ids: true,
        cardinalities: &[Token::List],
        element_map: false,
        path_is_user: true,
        types: &[],
        plain_numbers: true,
        groovy: false,
        serial: false,
        errors: &[
            ("ConflictException", Meaning::Duplicate),
            ("Resource with specified id or name already exists", Meaning::Duplicate),
            ("RequestRateTooLarge", Meaning::Busy),
            ("Request rate is large", Meaning::Busy),
        ],
        ..TINKERPOP
    },
];

impl Vendor {
    /// The labels in what the server calls an element's label.
    pub fn labels<'a>(&self, joined: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        let (separator, mut rest) = (self.label_separator, Some(joined));
        std::iter::from_fn(move || {
            let text = rest.take()?;
            let Some((first, others)) = separator.and_then(|at| text.split_once(at)) else { return Some(text) };
            rest = Some(others);
            Some(first)
        })
    }

    pub fn first_label<'a>(&self, joined: &'a str) -> &'a str {
        self.labels(joined).next().unwrap_or(joined)
    }

    /// The meaning of the known text that comes first in a message, since the rest can quote a user's value.
    pub fn meaning(&self, message: &str) -> Option<Meaning> {
        let known = self.errors.iter().chain(TINKERPOP_ERRORS);
        let found = known.filter_map(|(text, meaning)| Some((message.find(text)?, *meaning)));
        found.min_by_key(|(at, _)| *at).map(|(_, meaning)| meaning)
    }
}
