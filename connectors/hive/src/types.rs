//! Hive's names of types.

use arrow::datatypes::DataType;
use graphferry_model::Type;

const MAX_NESTING: usize = 24;

/// Our type for one such as `map<string,array<int>>`, if we have one.
pub fn parse(name: &str) -> Option<Type> {
    within(name, MAX_NESTING)
}

fn within(name: &str, depth: usize) -> Option<Type> {
    let inner = |name: &str| within(name, depth.checked_sub(1)?);
    let name = name.trim();
    let (word, arguments) = parts(name)?;
    Some(match (word.as_str(), &arguments[..]) {
        ("tinyint", []) => Type::Int8,
        ("smallint", []) => Type::Int16,
        ("int" | "integer", []) => Type::Int32,
        ("bigint", []) => Type::Int64,
        ("boolean", []) => Type::Bool,
        ("float", []) => Type::Float32,
        ("double" | "double precision", []) => Type::Float64,
        ("decimal", []) => Type::Decimal(10, 0),
        ("decimal", _) => name.parse().ok()?,
        ("string" | "void", []) | ("char" | "varchar", [_]) => Type::Text,
        ("binary", []) => Type::Bytes,
        ("date", []) => Type::Date,
        ("timestamp" | "timestamp_ntz", []) => Type::DateTime,
        ("timestamp with local time zone", _) => Type::Timestamp,
        ("array", [item]) => Type::List(Box::new(inner(item)?)),
        ("map", [key, value]) => Type::map(&inner(key)?, &inner(value)?),
        ("struct", [_, ..]) => {
            let fields = arguments.iter().map(|field| {
                let (name, ty) = field.split_once(':')?;
                Some(inner(ty)?.field(&name.trim().trim_matches('`').to_lowercase()))
            });
            Type::Arrow(DataType::Struct(fields.collect::<Option<_>>()?))
        }
        _ => return None,
    })
}

/// A type's word in lower case, and what it has in brackets.
pub fn parts(name: &str) -> Option<(String, Vec<&str>)> {
    let (word, arguments) = match name.trim().split_once(['<', '(']) {
        Some((word, rest)) => (word, arguments(rest.strip_suffix(['>', ')'])?)),
        None => (name, Vec::new()),
    };
    Some((word.trim().to_lowercase(), arguments))
}

/// Splits at the commas that are in no brackets.
fn arguments(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = list.split(|character| {
        depth += i32::from(matches!(character, '<' | '(')) - i32::from(matches!(character, '>' | ')'));
        character == ',' && depth == 0
    });
    parts.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_nest_and_unknown_ones_are_refused() {
        assert_eq!(parse("ARRAY< array<decimal(9, 2)> >").unwrap().to_string(), "list<list<decimal(9,2)>>");
        assert_eq!(parse("varchar(8)"), Some(Type::Text));
        for name in ["uniontype<int,string>", "array<int", "map<int>", "struct<>", "decimal(50,2)", ""] {
            assert_eq!(parse(name), None, "{name}");
        }
        assert_eq!(parse(&format!("{}int{}", "array<".repeat(1000), ">".repeat(1000))), None);
    }
}
