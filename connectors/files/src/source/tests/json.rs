use graphferry_model::Role;

use super::{read, refused, try_read};

#[test]
fn every_framing_gives_the_same_rows() {
    let (a, b) = (r#"{"n":1,"s":"a\"]}"}"#, r#"{"s":"\u00e9","n":2}"#);
    let pretty = |object: &str| object.replacen('{', "{\r\n  ", 1).replace(",\"", ",\r\n  \"");
    let framings = [
        format!("{a}\n\n{b}"),
        format!("\u{feff}{a},\r\n{b},\r\n"),
        format!("{a} {b}"),
        format!("[{a},{b}]"),
        format!("[\n{a},\n{b}\n]\n\n"),
        format!("// export\n[{a},{b},]"),
        format!("[{a}]\n[{b}]\n"),
        format!("{}\n{}\n", pretty(a), pretty(b)),
        format!("{{\"total\": 2, \"data\": [\n{},\n{}\n], \"next\": {{}}}}", pretty(a), pretty(b)),
    ];
    for text in framings {
        let found = read("a.json", &text);
        assert_eq!((found.rows, found.bad), (vec!["1|a\"]}".to_owned(), "2|é".to_owned()], vec![]), "{text}");
    }
    assert_eq!(read("a.json", format!("[\n{},\n{}]", pretty(a), pretty(b))).lines, [2, 5]);
    assert_eq!(read("a.json", pretty(a)).rows.len(), 1);
    assert_eq!(read("a.json", format!(r#"{{"id":1,"lines":[{a}]}}"#)).columns(), "id:long lines:json");
    let two = format!(r#"{{"nodes":[{a}],"links":[{b}]}}"#);
    refused(try_read("a.json", &two), "records=nodes");
    assert_eq!(read("a.json?records=links", &two).rows, ["é|2"]);
}

#[test]
fn types_hold_for_all_records() {
    let found = read(
        "a.jsonl",
        r#"{"~id":1,"n":1,"big":12345678901234567890,"s":"1","day":"2024-01-02","list":[1,2.5],"mixed":1,"deep":{"a": [1]}}
           {"~id":2,"n":0.5,"big":0.1234567890123456789,"s":"","day":null,"list":[],"mixed":"x\n","late":[true,null],"odd":[1,"a"]}"#,
    );
    let columns = "~id:long n:double big:string s:string day:date list:list<double> mixed:json deep:json late:list<boolean> odd:json";
    assert_eq!((found.table.role, found.columns()), (Role::Vertices, columns.into()));
    assert_eq!(found.rows[0], r#"1|1.0|12345678901234567890|1|2024-01-02|[1.0,2.5]|1|{"a":[1]}|∅|∅"#);
    assert_eq!(found.rows[1], r#"2|0.5|0.1234567890123456789||∅|[]|"x\n"|∅|[true,null]|[1,"a"]"#);
}

#[test]
fn a_bad_record_costs_only_itself() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(200), "]".repeat(200));
    let lines =
        [r#"{"a":"#, r#"{"a":1}"#, r#"{"b":1,"b":2}"#, "[1]", r#"{"a":"\ud800"}"#, &deep, r#"{"a":2} x"#, r#"{"a":3}"#];
    let found = read("a.jsonl", lines.join("\n"));
    assert_eq!(
        (found.bad_lines(), found.columns(), found.rows),
        (vec![1, 3, 4, 5, 6, 7], "a:long".into(), vec!["1".into(), "3".into()])
    );
    let found = read("a.json", "[{\"a\":1},\n5,\n{\"a\":tru},\n{\"a\":2}]");
    assert_eq!((found.bad_lines(), found.lines), (vec![2, 3], vec![1, 4]));
}

#[test]
fn a_cut_array_is_an_error() {
    refused(
        try_read("a.json", "[{\"a\":1},\n{\"a\":2}"),
        "a.json:2: invalid JSON: the file ends before its array does",
    );
    refused(try_read("a.json", "[{\"a\":1},\n{\"a\":"), "the file ends inside");
    refused(try_read("a.json", "{\"data\":[{\"a\":1},\n{\"a\":2}"), "the file ends inside");
    refused(try_read("a.json", "[{\"a\":1}] {\"a\":2}"), "text follows");
}
