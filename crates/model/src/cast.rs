//! Conversions between types that never change a value.

use arrow::array::ArrayRef;

use crate::{RowError, Type};

/// The outcome of a conversion.
pub struct Converted {
    /// As long as the input, of exactly the wanted type's Arrow form, and null where a row failed.
    pub array: ArrayRef,
    /// The rows whose value the wanted type cannot hold exactly, in order. They name no column.
    pub errors: Vec<RowError>,
}

/// Whether some values of `from` can become `to`. Every type converts to and from text.
pub fn is_possible(from: &Type, to: &Type) -> bool {
    todo!("{from} {to}")
}

/// Converts values of type `from` to `to`. A value that would be rounded, cut or wrapped is an error.
///
/// The array may have any Arrow type that [`Type::of`] maps to `from`.
pub fn exact(array: &ArrayRef, from: &Type, to: &Type) -> Converted {
    todo!("{array:?} {from} {to}")
}
