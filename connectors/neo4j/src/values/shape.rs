//! The form that holds all the values of a property or column, since Neo4j declares none.

use graphferry_model::Type;

use super::{Form, Native};
use crate::wire::{Item, Unpack};

/// What some values have in common.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Shape {
    /// They are all null.
    #[default]
    Unknown,
    Single(Type),
    /// Of one of Neo4j's types, and perhaps all within one of ours.
    Special(Native, Option<Type>),
    List(Box<Shape>),
    Mixed,
}

impl Shape {
    /// Takes in one packed value.
    pub fn add(&mut self, value: &[u8]) {
        let mut value = Unpack(value);
        match value.item() {
            Some(Item::List(items)) => {
                if !matches!(self, Self::List(_)) {
                    self.merge(Self::List(Box::default()));
                }
                let Self::List(shape) = self else { return };
                for _ in 0..items {
                    match value.item() {
                        // No list of bytes has a form, and the parts of a nested value would follow.
                        None | Some(Item::Bytes(_) | Item::List(_) | Item::Map(_) | Item::Structure(..)) => {
                            return *self = Self::Mixed;
                        }
                        Some(item) => shape.merge(Self::of(item)),
                    }
                }
            }
            item => self.merge(item.map_or(Self::Mixed, Self::of)),
        }
    }

    fn of(item: Item) -> Self {
        match item {
            Item::Null => Self::Unknown,
            Item::Bool(_) => Self::Single(Type::Bool),
            Item::Int(_) => Self::Single(Type::Int64),
            Item::Float(_) => Self::Single(Type::Float64),
            Item::Text(_) => Self::Single(Type::Text),
            Item::Bytes(_) => Self::Single(Type::Bytes),
            Item::Special(special) => Self::Special(special.native(), special.ticks().map(|(ty, _)| ty)),
            Item::List(_) | Item::Map(_) | Item::Structure(..) => Self::Mixed,
        }
    }

    pub fn merge(&mut self, other: Self) {
        use Shape::{List, Mixed, Special, Unknown};
        if *self == other {
            return;
        }
        *self = match (std::mem::take(self), other) {
            (Unknown, shape) | (shape, Unknown) => shape,
            (Special(a, _), Special(b, _)) if a == b => Special(a, None),
            (List(mut a), List(b)) => {
                a.merge(*b);
                List(a)
            }
            _ => Mixed,
        };
    }

    pub fn form(&self) -> Form {
        let (ty, native) = match self {
            Self::Unknown => (Type::Text, None),
            Self::Single(ty) | Self::Special(_, Some(ty)) => (ty.clone(), None),
            Self::Special(native, None) => (Type::Text, Some(*native)),
            Self::List(item) if **item != Self::Mixed => {
                let Form { ty, native } = item.form();
                (Type::List(ty.into()), native)
            }
            Self::List(_) | Self::Mixed => (Type::Json, Some(Native::Any)),
        };
        Form { ty, native }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::decode;
    use super::*;
    use crate::wire::packed;

    #[test]
    fn the_form_holds_every_value_in_any_order() {
        for (values, ty) in [
            (json!([null]), "string"),
            (json!([1, null, i64::MAX]), "long"),
            (json!([1.0, 0.5]), "double"),
            (json!([1, 0.5]), "json"),
            (json!([i64::MAX, 1, 0.5]), "json"),
            (json!([5, "5"]), "json"),
            (json!([[], [1.0, null], [0.5], null]), "list<double>"),
            (json!([[1], [0.5]]), "json"),
            (json!([[1], ["a"]]), "json"),
            (json!([[1], 1]), "json"),
            (json!([[[1], 2], [3]]), "json"),
            (json!([{"a": 1}]), "json"),
        ] {
            let Value::Array(values) = values else { unreachable!() };
            let mut values: Vec<_> = values.iter().map(packed).collect();
            for _ in 0..values.len() {
                values.rotate_left(1);
                let mut shape = Shape::default();
                values.iter().for_each(|value| shape.add(value));
                assert_eq!(shape.form().ty.to_string(), ty);
                assert!(decode(&values.iter().map(Vec::as_slice).collect::<Vec<_>>(), &shape.form()).is_some());
            }
        }
    }
}
