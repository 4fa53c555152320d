//! Moves data into, out of and between graph databases.
fn main() {}
