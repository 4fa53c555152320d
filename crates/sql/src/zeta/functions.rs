//! SeaTunnel's functions, in our SQL.

use graphferry_model::{Error, Result, suggest};

use super::typed::listed;

/// The names, the defaults of the last arguments, and our SQL with `$1` for the first argument.
#[rustfmt::skip]
const FUNCTIONS: &[(&str, &[&str], &str)] = &[
    ("abs", &[], "abs($1)"),
    ("acos", &[], "acos($1::double)"),
    ("aes_decrypt", &[], "aes_decrypt($1, coalesce($2, ''))"),
    ("aes_decrypt", &[], "aes_decrypt_with($1, coalesce($2, ''), coalesce($3, ''))"),
    ("aes_encrypt", &[], "aes_encrypt(java_text($1), coalesce($2, ''))"),
    ("aes_encrypt", &[], "aes_encrypt_with(java_text($1), coalesce($2, ''), coalesce($3, ''))"),
    ("array_max", &[], "array_max($1)"),
    ("array_min", &[], "array_min($1)"),
    ("ascii", &[], "ascii($1)"),
    ("asin", &[], "asin($1::double)"),
    ("atan", &[], "atan($1::double)"),
    ("atan2", &[], "atan2($1::double, $2::double)"),
    ("bit_length", &[], "bit_length($1)::bigint"),
    ("ceil ceiling", &["0"], "java_round($1, $2, 'ceiling')::int"),
    ("char chr", &[], "chr($1)"),
    ("char_length length", &[], "length($1)::bigint"),
    ("cos", &[], "cos($1::double)"),
    ("cosh", &[], "cosh($1::double)"),
    ("cosine_distance", &[], "vector_compare($1, $2, 'cosine')"),
    ("cot", &[], "cot($1::double)"),
    ("current_date", &[], "to_zone(now(), 'local')::date"),
    ("current_time", &[], "to_zone(now(), 'local')::time"),
    ("current_timestamp now", &[], "to_zone(now(), 'local')"),
    ("date_trunc", &["'day'"], "date_trunc(lower($2), $1::datetime)"),
    ("day_of_month", &[], "date_part('day', $1)"),
    ("day_of_week", &[], "((date_part('dow', $1) + 6) % 7 + 1)::int"),
    ("day_of_year", &[], "date_part('doy', $1)"),
    ("dayname", &[], "format_time($1, 'EEEE')"),
    ("des_decrypt", &[], "des_decrypt($1, $2)"),
    ("des_encrypt", &[], "des_encrypt($1, $2)"),
    ("exp", &[], "exp($1::double)"),
    ("floor", &["0"], "java_round($1, $2, 'floor')::int"),
    ("formatdatetime", &[], "format_time($1, $2)"),
    ("from_base64", &["'UTF-8'"], "from_base64($1, $2)"),
    ("from_unixtime", &["'local'"], "format_time(to_timestamp_seconds($1), $2, $3)"),
    ("get_json_object", &[], "get_json_object($1, $2)"),
    ("hextoraw", &[], "java_unhex($1)"),
    ("hour", &[], "date_part('hour', $1)"),
    ("inner_product", &[], "vector_compare($1, $2, 'product')"),
    ("insert", &[], "CASE WHEN $1 IS NULL THEN $4 WHEN $2 BETWEEN 1 AND length($1) + 1 AND $3 > 0 AND $4 <> '' \
                     THEN concat(left($1, $2 - 1), $4, substr($1, $2 + $3)) ELSE $1 END"),
    ("instr", &["1"], "coalesce(java_index($1, $2, $3), 0::int)"),
    ("l1_distance", &[], "vector_compare($1, $2, 'l1')"),
    ("l2_distance", &[], "vector_compare($1, $2, 'l2')"),
    ("left", &[], "left($1, $2)"),
    ("ln log", &[], "ln($1::double)"),
    ("locate position", &["1"], "coalesce(java_index($2, $1, $3), 0::int)"),
    ("log", &[], "CASE WHEN $1 = 10 THEN log10($2::double) ELSE ln($2::double) / ln($1::double) END"),
    ("log10", &[], "log10($1::double)"),
    ("lower lcase", &[], "lower($1)"),
    ("lpad", &["' '"], "lpad(java_text($1), $2, left(concat($3, ' '), 1))"),
    ("ltrim", &["' '"], "ltrim($1, $2)"),
    ("md5", &[], "md5($1)"),
    ("minute", &[], "date_part('minute', $1)"),
    ("mod", &[], "java_mod($1, $2)"),
    ("month", &[], "date_part('month', $1)"),
    ("monthname", &[], "format_time($1, 'MMMM')"),
    ("murmur64", &[], "murmur64(java_text($1))"),
    ("nullif", &[], "nullif($1, $2)"),
    ("octet_length", &[], "octet_length($1)::bigint"),
    ("pi", &[], "pi()"),
    ("power", &[], "power($1::double, $2::double)"),
    ("quarter", &[], "date_part('quarter', $1)"),
    ("radians", &[], "radians($1::double)"),
    ("rand random", &[], "random()"),
    ("rand random", &[], "java_random($1)"),
    ("rawtohex", &[], "java_hex($1)"),
    ("regexp_like", &[], "java_matches($1, $2)"),
    ("regexp_replace", &[], "java_replace($1, $2, $3, false)"),
    ("regexp_substr", &["NULL"; 3], "java_find($1, $2, coalesce($3, 1), coalesce($4, 1), coalesce($5, 0))"),
    ("repeat", &[], "repeat($1, $2)"),
    ("replace", &["''"], "CASE WHEN $2 = '' THEN $1 ELSE replace($1, $2, coalesce($3, '')) END"),
    ("right", &[], "right($1, $2)"),
    ("round", &["0"], "java_round($1, $2, 'half_up')"),
    ("rpad", &["' '"], "rpad(java_text($1), $2, left(concat($3, ' '), 1))"),
    ("rtrim", &["' '"], "rtrim($1, $2)"),
    ("second", &[], "date_part('second', $1)"),
    ("sign", &[], "CASE WHEN isnan($1::double) THEN 0::int ELSE coalesce(signum($1::double), 0)::int END"),
    ("sin", &[], "sin($1::double)"),
    ("sinh", &[], "sinh($1::double)"),
    ("soundex", &[], "soundex($1)"),
    ("space", &[], "repeat(' ', $1)"),
    ("split", &[], "java_split($1, $2, 0)"),
    ("sqrt", &[], "sqrt($1::double)"),
    ("substring substr", &["2147483647"], "nullif(substr(java_text($1), \
        CASE WHEN $2 < 0 THEN length(java_text($1)) + $2 + 1 ELSE greatest($2, 1) END, greatest($3, 0)), '')"),
    ("tan", &[], "tan($1::double)"),
    ("tanh", &[], "tanh($1::double)"),
    ("to_base64", &["'UTF-8'"], "to_base64($1, $2)"),
    ("to_char", &[], "java_text($1)"),
    ("to_char", &[], "format_time($1, $2)"),
    ("translate", &[], "translate($1, left($2, length($3)), $3)"),
    ("trim", &["' '"], "btrim($1, $2)"),
    ("trim_scale", &[], r"regexp_replace($1::string, '\.0*$|(\.[0-9]*[1-9])0+$', '\1')"),
    ("trunc truncate", &["0"], "java_round($1, $2, 'down')"),
    ("upper ucase", &[], "upper($1)"),
    ("uuid", &[], "uuid()"),
    ("vector_dims", &[], "array_length($1)::int"),
    ("vector_norm", &[], "vector_norm($1)"),
    ("vector_normalize", &[], "vector_normalize($1)"),
    ("vector_reduce", &[], "vector_reduce($1, $2, $3)"),
    ("week", &[], "((date_part('doy', $1) - (date_part('dow', $1) + 6) % 7 + 9) / 7 + 1)::int"),
    ("year", &[], "date_part('year', $1)"),
];

/// Those that take any number of arguments, or whose SQL depends on a constant or a type.
const OTHERS: &str =
    "array coalesce concat concat_ws dateadd datediff ifnull is_date map multi_if parsedatetime timestampadd to_date";

const MICROS: [(&str, i64); 8] = [
    ("microsecond", 1),
    ("millisecond", 1000),
    ("second", 1_000_000),
    ("minute", 60_000_000),
    ("hour", 3_600_000_000),
    ("day", 86_400_000_000),
    ("daytime", 86_400_000_000),
    ("week", 604_800_000_000),
];

/// Our SQL for a call. The arguments are in our SQL already, and an operator next to one cannot split it.
pub fn call(name: &str, arguments: &[String]) -> Result<String> {
    Ok(match (name, arguments) {
        ("concat", [_, ..]) => format!("concat({})", listed(arguments, true)),
        ("dateadd" | "timestampadd", [start, count, unit @ ..]) if unit.len() < 2 => {
            match unit_of(name, unit)?.as_str() {
                "year" => format!("add_months({start}, {count} * 12, 0)"),
                "month" => format!("add_months({start}, {count}, 0)"),
                "week" => format!("add_months({start}, 0, {count} * 7)"),
                "day" => format!("add_months({start}, 0, {count})"),
                unit => format!("add_micros({start}, {count} * {})", micros_in(unit)?),
            }
        }
        ("datediff", [from, to, unit @ ..]) if unit.len() < 2 => match unit_of(name, unit)?.as_str() {
            "year" => format!("(months_between({from}, {to}) / 12)"),
            "month" => format!("months_between({from}, {to})"),
            "day" => format!("(micros_between({from}::date, {to}::date) / {})", micros_in("day")?),
            unit => format!("(micros_between({from}, {to}) / {})", micros_in(unit)?),
        },
        ("is_date", [text, pattern]) => {
            format!("(try_parse_datetime({text}, {pattern}) IS NOT NULL OR {text} IS NULL)")
        }
        ("multi_if", [cases @ .., otherwise]) if !cases.is_empty() && cases.len() % 2 == 0 => {
            let cases: Vec<String> = cases.chunks(2).map(|case| format!("WHEN {} THEN {}", case[0], case[1])).collect();
            format!("CASE {} ELSE {otherwise} END", cases.join(" "))
        }
        ("parsedatetime" | "to_date", [text, pattern]) => match (pattern.contains("yy"), pattern.contains("mm")) {
            (true, false) => format!("parse_date({text}, {pattern})"),
            (false, true) => format!("parse_time({text}, {pattern})"),
            _ => format!("parse_datetime({text}, {pattern})"),
        },
        ("regexp_like", [_, _, _]) => with_flags(name, arguments, 2)?,
        ("regexp_replace", [_, _, _, _]) => with_flags(name, arguments, 3)?,
        ("regexp_substr", [_, _, _, _, _, ..]) if arguments.len() <= 6 => with_flags(name, arguments, 4)?,
        _ => from_table(name, arguments)?,
    })
}

/// Our SQL for `EXTRACT(field FROM value)`.
pub fn extract(field: &str, value: String) -> Result<String> {
    let year = format!("date_part('year', {value})");
    Ok(match field {
        "year" | "quarter" | "month" | "week" | "day" | "hour" | "minute" | "second" | "dow" | "doy" => {
            format!("date_part('{field}', {value})")
        }
        "millisecond" | "milliseconds" => format!("(date_part('millisecond', {value}) % 1000)::int"),
        "microsecond" | "microseconds" => format!("(date_part('microsecond', {value}) % 1000000)::int"),
        "epoch" => format!("floor(date_part('epoch', {value}))::bigint"),
        "decade" => format!("({year} / 10)::int"),
        "century" => format!("(({year} + 99) / 100)::int"),
        "millennium" => format!("(({year} + 999) / 1000)::int"),
        "isoyear" => format!("date_part('isoyear', {value})"),
        "dayofweek" | "isodow" => from_table("day_of_week", &[value])?,
        "dayofyear" => from_table("day_of_year", &[value])?,
        _ => return Err(Error::usage(format!("EXTRACT has no field `{field}`")).help("write one like YEAR or DOW")),
    })
}

fn from_table(name: &str, arguments: &[String]) -> Result<String> {
    let has_name = |names: &str| names.split(' ').any(|known| known == name);
    for (_, defaults, template) in FUNCTIONS.iter().filter(|(names, ..)| has_name(names)) {
        let count = (1..).take_while(|number| template.contains(&format!("${number}"))).count();
        if let Some(missing) = count.checked_sub(arguments.len()).filter(|missing| *missing <= defaults.len()) {
            let defaults = defaults[defaults.len() - missing..].iter().copied();
            return Ok(fill(template, &arguments.iter().map(String::as_str).chain(defaults).collect::<Vec<_>>()));
        }
    }
    let known = FUNCTIONS.iter().map(|(names, ..)| *names).chain([OTHERS]);
    Err(if known.clone().any(has_name) {
        Error::usage(format!("`{name}` does not take {} arguments", arguments.len()))
    } else {
        let help = suggest(name, known.flat_map(|names| names.split(' ')));
        Error { help, ..Error::usage(format!("unknown function `{name}`")) }
    })
}

fn fill(template: &str, arguments: &[&str]) -> String {
    let mut pieces = template.split('$');
    let mut sql = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.chars().next().and_then(|digit| digit.to_digit(10)) {
            Some(number) => sql.extend([arguments[number as usize - 1], &piece[1..]]),
            None => sql.extend(["$", piece]),
        }
    }
    sql
}

/// Moves the flags of a regular expression into it.
fn with_flags(name: &str, arguments: &[String], position: usize) -> Result<String> {
    let mut arguments = arguments.to_vec();
    let flags = arguments.remove(position);
    let invalid = || Error::usage(format!("{flags} are not flags of `{name}`")).help("write some of 'icnm'");
    let letters = if flags == "NULL" { "" } else { constant(&flags).ok_or_else(invalid)? };
    let inline = letters.chars().map(|letter| match letter {
        'i' => Ok("(?i)"),
        'c' => Ok("(?-i)"),
        'n' => Ok("(?s)"),
        'm' => Ok("(?m)"),
        _ => Err(invalid()),
    });
    let inline = inline.collect::<Result<String>>()?;
    arguments[1] = match constant(&arguments[1]) {
        Some(pattern) => format!("'{inline}{pattern}'"),
        None => format!("('{inline}' || {})", arguments[1]),
    };
    from_table(name, &arguments)
}

fn unit_of(function: &str, given: &[String]) -> Result<String> {
    let unit = given.first().filter(|unit| *unit != "NULL").map_or(Some("day"), |unit| constant(unit));
    unit.map(str::to_lowercase)
        .ok_or_else(|| Error::usage(format!("the unit of `{function}` must be constant text, such as 'DAY'")))
}

fn micros_in(unit: &str) -> Result<i64> {
    MICROS.iter().find(|(known, _)| *known == unit).map(|(_, micros)| *micros).ok_or_else(|| {
        let help = suggest(unit, MICROS.iter().map(|(known, _)| *known).chain(["month", "year"]));
        Error { help, ..Error::usage(format!("unknown unit of time `{unit}`")) }
    })
}

/// What is between the quotes of a text value.
fn constant(sql: &str) -> Option<&str> {
    sql.strip_prefix('\'')?.strip_suffix('\'')
}
