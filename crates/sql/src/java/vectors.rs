//! Lists of floats as vectors. The arithmetic is in doubles.

use std::f64::consts::TAU;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray};
use arrow::datatypes::{DataType, Float32Type};
use datafusion::common::{Result, exec_err};
use graphferry_model::Type;

use super::{Call, numbers};

/// The most numbers in the matrix of a projection.
const MAX_MATRIX: usize = 1 << 24;

pub fn data_type() -> DataType {
    Type::List(Box::new(Type::Float32)).arrow()
}

pub fn norm(call: &Call) -> Result<ArrayRef> {
    call.each::<Float64Array, _>(|row| Ok(Some(length(&vector(call, 0, row)?))))
}

pub fn compare(call: &Call) -> Result<ArrayRef> {
    call.each::<Float64Array, _>(|row| {
        let (a, b) = (vector(call, 0, row)?, vector(call, 1, row)?);
        if a.len() != b.len() {
            return exec_err!("one vector has {} dimensions, and the other {}", a.len(), b.len());
        }
        let differences = a.iter().zip(&b).map(|(a, b)| (a - b).abs());
        Ok(Some(match call.text(2, row) {
            "product" => product(&a, &b),
            "cosine" if length(&a) == 0.0 || length(&b) == 0.0 => 1.0,
            "cosine" => 1.0 - product(&a, &b) / (length(&a) * length(&b)),
            "l1" => differences.sum(),
            "l2" => length(&Vec::from_iter(differences)),
            other => return exec_err!("`{other}` is not product, cosine, l1 or l2"),
        }))
    })
}

pub fn normalize(call: &Call) -> Result<ArrayRef> {
    change(call, |given, _| {
        let length = length(&given);
        Ok(if length == 0.0 { given } else { given.iter().map(|item| item / length).collect() })
    })
}

/// All vectors of one size are projected by the same matrix, in every run, so that they can still be compared.
pub fn reduce(call: &Call) -> Result<ArrayRef> {
    let (mut shape, mut matrix) = (None, Vec::new());
    change(call, |mut given, row| {
        let (size, method) = (usize::try_from(call.long(1, row)).unwrap_or(0), call.text(2, row).to_uppercase());
        if size == 0 || !["TRUNCATE", "RANDOM_PROJECTION", "SPARSE_RANDOM_PROJECTION"].contains(&method.as_str()) {
            return exec_err!("give a size from 1, and TRUNCATE, RANDOM_PROJECTION or SPARSE_RANDOM_PROJECTION");
        }
        if method == "TRUNCATE" || size >= given.len() {
            given.truncate(size);
            return Ok(given);
        }
        let wanted = (given.len(), size, method.starts_with("SPARSE"));
        if shape.replace(wanted) != Some(wanted) {
            matrix = projection(wanted)?;
        }
        Ok(matrix.chunks(given.len()).map(|weights| product(weights, &given)).collect())
    })
}

fn projection((from, to, is_sparse): (usize, usize, bool)) -> Result<Vec<f64>> {
    if from * to > MAX_MATRIX {
        return exec_err!("the two sizes of a projection multiply to more than {MAX_MATRIX}");
    }
    let mut random = numbers::generator(42);
    let weight = |_| match random() {
        first if !is_sparse => (-2.0 * (1.0 - first).ln() / to as f64).sqrt() * (TAU * random()).cos(),
        first if first < 1.0 / 6.0 => 3_f64.sqrt(),
        first if first < 2.0 / 6.0 => -3_f64.sqrt(),
        _ => 0.0,
    };
    Ok((0..from * to).map(weight).collect())
}

fn change(call: &Call, mut changed: impl FnMut(Vec<f64>, usize) -> Result<Vec<f64>>) -> Result<ArrayRef> {
    let mut rows = Vec::new();
    for row in 0..call.arguments[0].len() {
        let items = if call.is_whole(row) { Some(changed(vector(call, 0, row)?, row)?) } else { None };
        rows.push(items.map(|items| items.into_iter().map(|item| Some(item as f32))));
    }
    Ok(Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(rows)))
}

fn vector(call: &Call, argument: usize, row: usize) -> Result<Vec<f64>> {
    let items = call.arguments[argument].as_list::<i32>().value(row);
    if items.null_count() > 0 {
        return exec_err!("a vector cannot hold a null");
    }
    Ok(items.as_primitive::<Float32Type>().values().iter().copied().map(f64::from).collect())
}

fn product(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn length(vector: &[f64]) -> f64 {
    product(vector, vector).sqrt()
}
