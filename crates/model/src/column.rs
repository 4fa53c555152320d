//! Names of the reserved columns.

/// A vertex's id, or the id of an edge that has one of its own.
pub const ID: &str = "~id";
/// The label, in a table that holds more than one.
pub const LABEL: &str = "~label";
/// The id of the vertex that an edge leaves.
pub const FROM: &str = "~from";
/// The id of the vertex that an edge reaches.
pub const TO: &str = "~to";
/// The label of the vertex that an edge leaves.
pub const FROM_LABEL: &str = "~from_label";
/// The label of the vertex that an edge reaches.
pub const TO_LABEL: &str = "~to_label";
/// What tells parallel edges apart.
pub const KEY: &str = "~key";
/// `upsert` or `delete`, in a change stream.
pub const OP: &str = "~op";
/// Says by being there that vertex ids are unique only within their label. Its value is always [`PER_LABEL`].
pub const SCOPE: &str = "~scope";
/// The value of [`SCOPE`].
pub const PER_LABEL: &str = "label";
/// The id that the target gave to the vertex in [`FROM`], where it assigns its own.
pub const FROM_ASSIGNED: &str = "~from_assigned";
/// The id that the target gave to the vertex in [`TO`], where it assigns its own.
pub const TO_ASSIGNED: &str = "~to_assigned";

/// The columns that hold ids.
pub const IDS: [&str; 3] = [ID, FROM, TO];

/// Whether a column of this name means something to graphferry, and so is not a property.
pub fn is_reserved(name: &str) -> bool {
    [ID, LABEL, FROM, TO, FROM_LABEL, TO_LABEL, KEY, OP, SCOPE, FROM_ASSIGNED, TO_ASSIGNED].contains(&name)
}
