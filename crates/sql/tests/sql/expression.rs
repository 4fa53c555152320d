use graphferry_model::{Error, ErrorKind, Table};
use graphferry_sql::Expression;

use crate::{batch, table, texts};

const ROWS: [&str; 3] = [
    "1,Ab,007,0,2024-03-01T10:00:00Z,x,1,2,123e4567-e89b-12d3-a456-426614174000",
    "9223372036854775807,Cd,10,2,2025-01-01T00:00:00Z,y,1,2,",
    "-9223372036854775808,,n/a,4,,z,1,2,",
];

fn items() -> Table {
    table("items", "~id:long,firstName:string,code:string,n:int,at:timestamp,a.b:string,dup:int,DUP:int,key:uuid")
}

/// The type, then each value or its error.
fn evaluate(sql: &str) -> String {
    let expression = Expression::new(sql, &items().columns).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let values = expression.evaluate(&batch(&items(), &items(), &ROWS));
    assert_eq!(*values.array.data_type(), expression.ty().arrow());
    let mut texts = texts(&values.array);
    for error in values.errors {
        assert!(values.array.is_null(error.row));
        texts[error.row] = "!".into();
    }
    format!("{}: {}", expression.ty(), texts.join("|"))
}

fn refuse(sql: &str) -> Error {
    let error = Expression::new(sql, &items().columns).expect_err(sql);
    assert_eq!(error.kind, ErrorKind::Usage);
    error
}

#[test]
fn names_match_as_written_or_else_in_any_case() {
    for sql in ["firstName", "FIRSTNAME", r#""firstname""#] {
        assert_eq!(evaluate(sql), "string: Ab|Cd|");
    }
    for sql in ["a.b", r#""a.b""#, "A.B"] {
        assert_eq!(evaluate(sql), "string: x|y|z");
    }
    assert_eq!(evaluate(r#""~id" = 1 and ~id > 0"#), "boolean: true|false|false");
    assert_eq!(evaluate("dup * 10 + DUP"), "long: 12|12|12");
    assert_eq!(refuse("Dup").message, "unknown column `Dup`");
    assert_eq!(Expression::new("CODE || firstname || code", &items().columns).unwrap().inputs(), ["firstName", "code"]);
}

#[test]
fn results_have_our_types() {
    for (sql, expected) in [
        ("UPPER(substr(firstName, 2))", "string: B|D|"),
        ("cast(n / 20.0 as float) = 0.1", "boolean: false|true|false"),
        ("'a'", "string: a|a|a"),
        ("null", "string: ||"),
        ("key", "uuid: 123e4567-e89b-12d3-a456-426614174000||"),
        ("coalesce(firstName, 'none')", "string: Ab|Cd|none"),
        ("string_to_array(code, '/')", r#"list<string>: ["007"]|["10"]|["n","a"]"#),
        ("cardinality([n, 1])", "long: 2|2|2"),
        ("cast(at as date)", "date: 2024-03-01|2025-01-01|"),
        ("cast(n as long)", "long: 0|2|4"),
        ("at + interval '1 day' > '2024-12-31'", "boolean: false|true|"),
        ("at < now() + interval '20 years'", "boolean: true|true|"),
        ("cast('9999-12-31 00:00:00' as datetime) > at", "boolean: true|true|"),
        ("to_timestamp(n)", "timestamp: 1970-01-01T00:00:00Z|1970-01-01T00:00:02Z|1970-01-01T00:00:04Z"),
    ] {
        assert_eq!(evaluate(sql), expected, "{sql}");
    }
}

#[test]
fn a_failing_row_fails_alone() {
    for (sql, expected) in [
        ("8 / n", "long: !|4|2"),
        ("n <> 0 and 8 / n > 2", "boolean: false|true|false"),
        ("~id + 1", "long: 2|!|-9223372036854775807"),
        ("~id * 2", "long: 2|!|!"),
        ("-\"~id\"", "long: -1|-9223372036854775807|!"),
        ("9223372036854775807 + 1", "long: !|!|!"),
        ("cast(code as int)", "int: 7|10|!"),
        ("try_cast(code as int)", "int: 7|10|"),
    ] {
        assert_eq!(evaluate(sql), expected, "{sql}");
    }
    let reason = |sql| {
        Expression::new(sql, &items().columns)
            .unwrap()
            .evaluate(&batch(&items(), &items(), &ROWS))
            .errors
            .remove(0)
            .reason
    };
    assert_eq!(reason("8 / n"), "division by zero");
    assert_eq!(reason("cast(code as int)"), "cannot cast string 'n/a' to value of int type");
}

#[test]
fn text_is_compared_with_a_number_as_a_number() {
    for sql in
        ["code < 9", "code = 7", "code in (7, 8)", "code between 2 and 9", "case code when 7 then true else false end"]
    {
        assert_eq!(evaluate(sql), "boolean: true|false|!", "{sql}");
    }
}

#[test]
fn now_is_fixed_when_compiled() {
    let now = Expression::new("now()", &[]).unwrap();
    let rows = batch(&items(), &items(), &ROWS);
    let (first, second) =
        (now.evaluate(&rows), std::thread::scope(|scope| scope.spawn(|| now.evaluate(&rows)).join().unwrap()));
    assert_eq!((now.ty().to_string().as_str(), first.array.null_count()), ("timestamp", 0));
    assert_eq!(&first.array, &second.array);
    assert_eq!(now.evaluate(&rows.slice(0, 0)).array.len(), 0);
}

#[test]
fn mistakes_are_explained() {
    for (sql, message, help) in [
        ("fristName", "unknown column `fristName`", "did you mean `firstName`?"),
        (r#"code = "void""#, "unknown column `void`", "single quotes"),
        ("lowr(code)", "invalid function 'lowr'", "did you mean `lower`?"),
        ("lower(code, 1)", "wrong arguments for `lower`", "CAST"),
        ("sqrt(at)", "wrong arguments for `sqrt`", "CAST"),
        ("cast(at as date) > 2024-03-01", "cannot compare a date or time with a number", "'2024-03-01'"),
        ("regexp_like(code, '(')", "regex parse error: unclosed group", ""),
        ("at * n", "cannot coerce arithmetic expression timestamp * int to valid types", ""),
        ("n +", "invalid SQL: expected an expression, found the end", ""),
        ("n n", "invalid SQL: expected the end, found n at line 1, column 3", ""),
        ("sum(n)", "an expression works on one row, so it cannot hold an aggregate, a window or unnest", "query:"),
        ("n in (select 1)", "an expression works on one row, so it cannot hold a subquery", "query:"),
    ] {
        let error = refuse(sql);
        assert_eq!(error.message, message);
        assert!(error.help.clone().unwrap_or_default().contains(help), "{error:?}");
    }
}

#[test]
fn size_is_limited_above_what_people_write() {
    assert_eq!(evaluate(&["n"; 120].join(" + ")), "int: 0|240|480");
    let codes: Vec<String> = (1..5000).map(|code| code.to_string()).collect();
    assert_eq!(evaluate(&format!("n in ({})", codes.join(", "))), "boolean: false|true|true");
    assert!(refuse(&["1"; 9000].join("+")).message.contains("nested too deeply"));
    assert!(refuse(&format!("{}n{}", "(".repeat(500), ")".repeat(500))).message.contains("nested too deeply"));
    assert!(refuse(&["n"; 100_000].join("+")).message.contains("more than"));
}

#[test]
fn dates_take_java_patterns_and_zones() {
    assert_eq!(evaluate("format_time(at, 'd MMM yy HH:mm', 'GMT+8')"), "string: 1 Mar 24 18:00|1 Jan 25 08:00|");
    assert_eq!(evaluate("parse_date(code, 'D')"), "date: 1970-01-07|1970-01-10|!");
    assert_eq!(evaluate("try_parse_time(code, 'H')"), "time: 07:00:00|10:00:00|");
    assert_eq!(evaluate("parse_timestamp(code, 'H', '+02')"), "timestamp: 1970-01-01T05:00:00Z|1970-01-01T08:00:00Z|!");
    assert_eq!(evaluate("to_zone(at, 'Europe/Berlin')"), "datetime: 2024-03-01T11:00:00|2025-01-01T01:00:00|");
    assert_eq!(evaluate("from_zone(to_zone(at, 'GMT-3'), 'GMT-3') = at"), "boolean: true|true|");
    assert!(refuse("parse_date(code, 'yyyyTMM')").message.contains("unknown letter"));
    assert!(refuse("to_zone(at, 'Mars')").message.contains("unknown time zone"));
}

#[test]
fn nebulas_hash_and_literals() {
    assert_eq!(evaluate("nebula_hash('Hello') = 2275118702903107253"), "boolean: true|true|true");
    assert_eq!(evaluate("nebula_hash(firstName) is null"), "boolean: false|false|true");
    assert_eq!(evaluate("nebula_literal(code)"), "string: 007|10|n/a");
    for (literal, value) in [("Null", ""), ("-0X1f", "-31"), ("0x", "0x"), (r#"hash("a")"#, "4993892634952068459")] {
        assert_eq!(evaluate(&format!("nebula_literal('{literal}')")), format!("string: {value}|{value}|{value}"));
    }
}
