//! Parsing, text forms, casts and type names, through the public interface.

mod cast;
mod damage;
mod parse;
mod round_trip;
mod types;

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use graphferry_model::Type;

fn ty(name: &str) -> Type {
    name.parse().unwrap()
}

fn texts(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}
