//! MaxCompute's types, and what each becomes.

use arrow::datatypes::{DataType, Field, TimeUnit};
use graphferry_model::Type;

const MAX_NESTING: usize = 32;

/// A type, by how its values travel.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Bool,
    Float,
    Double,
    /// A whole number that this type holds as it is: an integer, days or months.
    Whole(Type),
    /// Milliseconds since 1970.
    Millis,
    /// Seconds and nanoseconds, held as this type.
    Nanos(Type),
    /// Bytes, held as this type.
    Bytes(Type),
    /// Text with this precision and scale.
    Decimal(u8, i8),
    Array(Box<Kind>),
    /// An array whose items have no flag for null.
    Vector(Box<Kind>),
    Map(Box<Kind>, Box<Kind>),
    Struct(Vec<(String, Kind)>),
}

impl Kind {
    /// Reads a name such as `map<string,array<decimal(10,2)>>`. `None` for a type that the Tunnel service cannot give.
    pub fn parse(name: &str, nanos: bool) -> Option<Self> {
        Self::nested(name, nanos, 0)
    }

    fn nested(name: &str, nanos: bool, depth: usize) -> Option<Self> {
        let name = Some(name.trim()).filter(|_| depth < MAX_NESTING)?;
        let (head, arguments) = match name.find(['<', '(']) {
            Some(open) => (&name[..open], split_outside_brackets(name[open + 1..].strip_suffix(['>', ')'])?, ',')),
            None => (name, Vec::new()),
        };
        let inner = |name: &str| Self::nested(name, nanos, depth + 1);
        let moment = |micros: Type| match micros.arrow() {
            DataType::Timestamp(_, zone) if nanos => Type::Arrow(DataType::Timestamp(TimeUnit::Nanosecond, zone)),
            _ => micros,
        };
        let field = |text: &&str| match split_outside_brackets(text, ':')[..] {
            [name, ty] => Some((unquoted(name.trim()), inner(ty)?)),
            _ => None,
        };
        Some(match (head.trim().to_lowercase().as_str(), &arguments[..]) {
            ("boolean", []) => Self::Bool,
            ("float", []) => Self::Float,
            ("double", []) => Self::Double,
            ("tinyint", []) => Self::Whole(Type::Int8),
            ("smallint", []) => Self::Whole(Type::Int16),
            ("int", []) => Self::Whole(Type::Int32),
            ("bigint" | "interval_year_month", []) => Self::Whole(Type::Int64),
            ("date", []) => Self::Whole(Type::Date),
            ("datetime", []) => Self::Millis,
            ("timestamp", []) => Self::Nanos(moment(Type::Timestamp)),
            ("timestamp_ntz", []) => Self::Nanos(moment(Type::DateTime)),
            ("interval_day_time", []) => Self::Nanos(Type::Arrow(DataType::Duration(TimeUnit::Nanosecond))),
            ("string" | "char" | "varchar", _) => Self::Bytes(Type::Text),
            ("binary", []) => Self::Bytes(Type::Bytes),
            ("json", []) => Self::Bytes(Type::Json),
            ("decimal", []) => Self::Decimal(54, 18),
            ("decimal", [precision, scale @ ..]) => {
                let precision = precision.trim().parse().ok().filter(|digits| (1..=76).contains(digits))?;
                let scale: u8 = scale.first().map_or(Some(0), |scale| scale.trim().parse().ok())?;
                (scale <= precision).then_some(Self::Decimal(precision, scale as i8))?
            }
            ("array", [item]) => Self::Array(inner(item)?.into()),
            ("vector", [item, _]) => Self::Vector(inner(item)?.into()),
            ("map", [key, value]) => Self::Map(inner(key)?.into(), inner(value)?.into()),
            ("struct", fields @ [_, ..]) => Self::Struct(fields.iter().map(field).collect::<Option<_>>()?),
            _ => return None,
        })
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Float => Type::Float32,
            Self::Double => Type::Float64,
            Self::Millis => Type::Timestamp,
            Self::Whole(ty) | Self::Nanos(ty) | Self::Bytes(ty) => ty.clone(),
            Self::Decimal(precision @ ..=38, scale) => Type::Decimal(*precision, *scale),
            Self::Decimal(precision, scale) => Type::Arrow(DataType::Decimal256(*precision, *scale)),
            Self::Array(item) | Self::Vector(item) => Type::List(item.ty().into()),
            Self::Map(key, value) => Type::map(&key.ty(), &value.ty()),
            Self::Struct(fields) => Type::Arrow(DataType::Struct(
                fields.iter().map(|(name, kind)| Field::new(name, kind.ty().arrow(), true)).collect(),
            )),
        }
    }
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut quoted) = (0, false);
    let splits = |character| {
        quoted ^= character == '`';
        depth += i32::from(!quoted) * (i32::from("<(".contains(character)) - i32::from(">)".contains(character)));
        character == separator && depth == 0 && !quoted
    };
    text.split(splits).collect()
}

fn unquoted(name: &str) -> String {
    name.strip_prefix('`').and_then(|name| name.strip_suffix('`')).unwrap_or(name).replace("``", "`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_nested_names_in_any_case_and_refuses_the_rest() {
        let parsed = Kind::parse("ARRAY<STRUCT<`a:<b`:DECIMAL(10, 2), Zip : MAP<VARCHAR(3),INT>>>", false);
        let map = Kind::Map(Kind::Bytes(Type::Text).into(), Kind::Whole(Type::Int32).into());
        let fields = vec![("a:<b".to_owned(), Kind::Decimal(10, 2)), ("Zip".to_owned(), map)];
        assert_eq!(parsed, Some(Kind::Array(Kind::Struct(fields).into())));
        let deep = format!("{}int{}", "array<".repeat(5000), ">".repeat(5000));
        for name in
            ["", "blob", "array<", "array<int,int>", "map<int>", "struct<>", "decimal(0)", "decimal(2,3)", &deep]
        {
            assert_eq!(Kind::parse(name, false), None, "{name:.20}");
        }
    }
}
