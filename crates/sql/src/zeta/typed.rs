//! The calls whose SQL depends on the types of their arguments. Left to itself, SQL would make a number of `'007'` beside one.

use arrow::datatypes::DataType;
use graphferry_model::Column;

use crate::Expression;

/// Our SQL for such a call. The arguments are in our SQL already.
pub fn call(name: &str, arguments: &[String], columns: &[Column]) -> Option<String> {
    let is_given = |sql: &&String| *sql != "NULL";
    let type_of = |sql: &String| Expression::new(sql, columns).map_or(DataType::Null, |it| it.ty().arrow());
    let is_text = |sql: &String| type_of(sql) == DataType::Utf8;
    let array = |items: &[String]| format!("[{}]", listed(items, items.iter().filter(is_given).any(is_text)));
    Some(match (name, arguments) {
        ("array", _) => array(arguments),
        ("bit_length" | "octet_length", [bytes]) if type_of(bytes) == DataType::Binary => {
            format!("(length(java_hex({bytes}))::bigint / 2 * {})", if name == "bit_length" { 8 } else { 1 })
        }
        ("coalesce", [_, ..]) | ("ifnull", [_, _]) => {
            format!("coalesce({})", listed(arguments, arguments.iter().find(is_given).is_some_and(is_text)))
        }
        ("concat_ws", [separator, values @ ..]) if !values.is_empty() => {
            let separator = format!("coalesce({separator}, '')");
            let joined = values.iter().map(|value| match type_of(value) {
                DataType::List(_) => format!("nullif(array_to_string({value}, {separator}), '')"),
                _ => value.clone(),
            });
            format!("concat_ws({separator}, {})", listed(&Vec::from_iter(joined), true))
        }
        ("map", [_, _, ..]) if arguments.len().is_multiple_of(2) => {
            let [keys, values] = [0, 1].map(|first| Vec::from_iter(arguments[first..].iter().step_by(2).cloned()));
            format!("map([{}], {})", listed(&keys, true), array(&values))
        }
        _ => return None,
    })
}

/// The values with commas between.
pub fn listed(values: &[String], as_text: bool) -> String {
    let each = values.iter().map(|value| if as_text { format!("java_text({value})") } else { value.clone() });
    Vec::from_iter(each).join(", ")
}
