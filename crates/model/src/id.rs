//! Ids and keys made of several values.

use crate::Type;

/// The ending that a value's text loses in an id or a key, so that it stays the same when tomorrow's file gives
/// its column a wider type.
pub fn padding(ty: &Type) -> &'static str {
    match ty {
        Type::Float32 | Type::Float64 => ".0",
        Type::DateTime => "T00:00:00",
        _ => "",
    }
}

/// Appends one value of a composite id. Values are joined by `:`, and a `:` or `\` inside one is
/// escaped with `\`, so different values never give the same id.
pub fn push_part(id: &mut String, first: bool, value: &str) {
    if !first {
        id.push(':');
    }
    for character in value.chars() {
        if matches!(character, ':' | '\\') {
            id.push('\\');
        }
        id.push(character);
    }
}

/// The values that [`push_part`] joined.
pub fn split(id: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut characters = id.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => part.extend(characters.next()),
            ':' => parts.push(std::mem::take(&mut part)),
            other => part.push(other),
        }
    }
    parts.push(part);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_inside_values_survive() {
        let values = ["a:b", "", "c\\", ":"];
        let mut id = String::new();
        for (index, value) in values.iter().enumerate() {
            push_part(&mut id, index == 0, value);
        }
        assert_eq!(id, r"a\:b::c\\:\:");
        assert_eq!(split(&id), values);
    }
}
