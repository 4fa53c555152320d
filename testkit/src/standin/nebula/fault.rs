//! Failures, with the server's codes and words.

use std::fmt::Display;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// What graphd answers when a request fails.
#[derive(Debug, Clone)]
pub struct Fault {
    pub code: i32,
    pub message: String,
}

impl Fault {
    pub const SYNTAX: i32 = -1004;
    pub const UNKNOWN: i32 = -1007;

    pub fn new(code: i32, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn syntax(message: impl Display) -> Self {
        Self::new(Self::SYNTAX, format_args!("SyntaxError: {message}"))
    }

    pub fn semantic(message: impl Display) -> Self {
        Self::new(-1009, format_args!("SemanticError: {message}"))
    }

    pub fn denied(action: &str) -> Self {
        Self::new(-1008, format_args!("PermissionError: No permission to {action}."))
    }

    /// A failure while running. The server cuts its text.
    pub fn failed(message: impl Display) -> Self {
        let mut fault = Self::new(-1005, message);
        fault.message.truncate(fault.message.floor_char_boundary(255));
        fault
    }

    pub fn unknown(what: impl Display) -> Self {
        Self::new(Self::UNKNOWN, format_args!("the stand-in does not know this: {what}"))
    }
}

/// What storaged answers for a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Unreachable = -3,
    NotLeader = -4,
    NoSpace = -5,
    NoTag = -6,
    NoEdge = -7,
    NoIndex = -8,
    NoEdgeProperty = -9,
    NoTagProperty = -10,
    NoPart = -16,
    NoKey = -17,
    WrongType = -3003,
    InvalidField = -3004,
    NotNullable = -3006,
    Unset = -3007,
    OutOfRange = -3008,
    InvalidVid = -3038,
    InvalidData = -3044,
}

impl From<Code> for Fault {
    fn from(code: Code) -> Self {
        let text = match code {
            Code::Unreachable | Code::NotLeader => "RPC failure, probably timeout.",
            Code::NoSpace | Code::NoPart => "Space not found.",
            Code::NoTag => "Tag not found.",
            Code::NoEdge => "Edge not found.",
            Code::NoIndex => "Index not found.",
            Code::NoEdgeProperty => "Edge prop not found.",
            Code::NoTagProperty => "Tag prop not found.",
            Code::NoKey => "Vertex or edge not found.",
            Code::WrongType => "The data type does not meet the requirements. Use the correct type of data.",
            Code::InvalidField => {
                "Invalid field value: may be the filed is not NULL or without default value or wrong schema."
            }
            Code::NotNullable => "The not null field cannot be null.",
            Code::Unset => "The not null field doesn't have a default value.",
            Code::OutOfRange => "Out of range value.",
            Code::InvalidVid => "The VID must be a 64-bit integer or a string fitting space vertex id length limit.",
            Code::InvalidData => "Invalid data, may be wrong value type.",
        };
        Self::failed(format_args!("Storage Error: {text}"))
    }
}
