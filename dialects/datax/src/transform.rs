//! The transformers.

use graphferry_dialect::{Block, sql};
use graphferry_model::{Result, Type, parse};

use crate::context::Context;
use crate::record::{Clock, Field, Record};

/// Starts the name of each column that a transformer computes.
pub const MARK: &str = "#transformer";

/// Each transformer, with what its `paras` are.
const KNOWN: [(&str, &[&str]); 5] = [
    ("dx_substr", &["start", "length"]),
    ("dx_pad", &["l or r", "length", "fill"]),
    ("dx_replace", &["start", "length", "text"]),
    ("dx_filter", &["operator", "value"]),
    ("dx_digest", &["md5 or sha1", "toUpperCase or toLowerCase"]),
];

pub fn apply(context: &mut Context, record: &mut Record, transformers: &[Block]) -> Result<()> {
    for (number, transformer) in transformers.iter().enumerate() {
        let name = transformer.need("name", Block::text)?;
        let Some((_, wanted)) = KNOWN.iter().find(|(known, _)| *known == name) else {
            let known = KNOWN.map(|(known, _)| known).join(", ");
            let help = format!("known: {known}; for others, write SQL under `compute:` in the output of `convert`");
            return transformer.refuse("name", format!("the transformer `{name}` is not supported"), help);
        };
        let parameter = transformer.need("parameter", Block::block)?;
        let (index, paras) = (parameter.need("columnIndex", Block::number)?, parameter.texts("paras")?);
        let field = record.field(index, parameter, "columnIndex")?;
        let Some(sql) = expression(&context.clock, name, &field, &paras) else {
            let help = format!("write \"paras\": {wanted:?}, with a value that fits the column");
            return parameter.refuse("paras", format!("`{name}` cannot take these `paras`"), help);
        };
        // A row that an earlier filter drops must not fail here.
        let kept = record.mapping.filter.as_ref();
        let sql = kept.map(|kept| format!("CASE WHEN {kept} THEN {sql} END")).unwrap_or(sql);
        let column = format!("{MARK} {number} {name}");
        let computed = record.keep(&column, Field::new(sql, Type::Text));
        context.places.push((column, parameter.place("paras")));
        match name {
            "dx_filter" => record.mapping.filter = Some(computed.sql),
            _ => record.fields[index] = computed,
        }
    }
    Ok(())
}

/// The new value, or for a filter whether the row stays. `None` if the `paras` are wrong.
fn expression(clock: &Clock, name: &str, field: &Field, paras: &[&str]) -> Option<String> {
    let text = clock.text(field);
    let count = |digits: &str| digits.parse::<u32>().ok().map(u64::from);
    let reaching =
        |start| format!("ensure({text}, length({text}) >= {start}, 'the text ends before position {start}')");
    Some(match (name, paras) {
        ("dx_substr", [start, length]) => {
            format!("substr({}, {}, {})", reaching(count(start)?), count(start)? + 1, count(length)?)
        }
        ("dx_replace", [start, length, new]) => {
            let (start, length) = (count(start)?, count(length)?);
            format!(
                "left({}, {start}) || {} || substr({text}, {})",
                reaching(start),
                sql::text(new),
                start + length + 1
            )
        }
        ("dx_pad", [side, length, fill]) => {
            let side = ["l", "r"].into_iter().find(|known| known.eq_ignore_ascii_case(side) && !fill.is_empty())?;
            let length = count(length).filter(|length| *length <= 1 << 16)?;
            format!("{side}pad(coalesce({text}, ''), {length}, {})", sql::text(fill))
        }
        ("dx_digest", [kind, case]) => {
            let kind = ["md5", "sha1"].into_iter().find(|known| known.eq_ignore_ascii_case(kind))?;
            let case =
                ["upper", "lower"].into_iter().find(|known| format!("to{known}case").eq_ignore_ascii_case(case))?;
            format!("{case}({kind}(coalesce({text}, '')))")
        }
        ("dx_filter", [operator, value]) if !value.is_empty() => {
            format!("NOT {}", drops(clock, field, &operator.to_lowercase(), value)?)
        }
        _ => return None,
    })
}

/// Whether a filter drops the row, which is never null.
fn drops(clock: &Clock, field: &Field, operator: &str, value: &str) -> Option<String> {
    let matches = format!("java_matches({}, {})", clock.text(field), sql::text(&format!(r"\A(?:{value})\z")));
    let is_null = value.eq_ignore_ascii_case("null");
    let (operator, drops_null) = match operator {
        "like" => return Some(format!("coalesce({matches}, false)")),
        "not like" => return Some(format!("coalesce(NOT {matches}, true)")),
        "=" | "==" => ("=", is_null),
        "!=" => ("<>", !is_null),
        "<" | "<=" | ">" | ">=" => (operator, false),
        _ => return None,
    };
    let is_whole = field.ty.is_integer() || field.is_moment();
    let is_number = is_whole || field.is_spelled_number || field.ty.arrow().is_numeric();
    let (left, right) = match operator {
        "=" if is_number && is_null => return Some(format!("({} IS NULL)", field.sql)),
        "<>" if is_number && is_null => return Some(format!("({} IS NOT NULL)", field.sql)),
        _ if is_whole => (clock.convert(field, Type::Int64).sql, parse::integer(value.as_bytes())?.to_string()),
        _ if is_number => {
            let number = parse::double(value.as_bytes())?;
            (clock.convert(field, Type::Float64).sql, format!("CAST('{number}' AS double)"))
        }
        _ => (clock.text(field), sql::text(value)),
    };
    Some(format!("coalesce({left} {operator} {right}, {drops_null})"))
}
