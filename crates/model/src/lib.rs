//! What every part of graphferry agrees on. No I/O happens here.
//!
//! A [`Table`] is a list of [`Column`]s with a [`Role`]: plain rows, vertices or edges. Its data
//! travels as Arrow batches, one array per column, of the Arrow type that the column's [`Type`]
//! names. [`cast`] converts between types without ever losing a value, [`parse`] and [`text`]
//! read and write single values, and [`Error`] is the one error that reaches users.

pub mod calendar;
pub mod cast;
pub mod column;
mod error;
pub mod id;
pub mod parse;
mod row;
mod table;
pub mod text;
mod types;

pub use error::{Error, ErrorKind, Place, Result, suggest};
pub use row::{MessagePlace, Origin, Origins, Positions, RowError, Unit};
pub use table::{Column, EdgeKey, ForeignKey, IdRule, Index, IndexKind, Link, Mode, Role, Strategy, Table, Ttl};
pub use types::Type;
