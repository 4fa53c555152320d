use graphferry_connector::Source;
use graphferry_model::Type;
use serde_json::json;

use super::{Folder, content, read, refused, try_read};

const CLEAN: &str = "id,city,area,founded\n1,Oslo,1454.5,2024-03-15\n2,,0.25,2024-01-02\n3,Bø,17,2023-12-31\n";

#[test]
fn files_as_people_save_them_equal_a_clean_one() {
    let clean = read("a.csv", CLEAN);
    assert_eq!(clean.columns(), "id:long city:string area:double founded:date");
    assert_eq!(clean.rows, ["1|Oslo|1454.5|2024-03-15", "2|∅|0.25|2024-01-02", "3|Bø|17.0|2023-12-31"]);
    let semicolons = CLEAN.replace(',', ";");
    let dates = |dates: [&str; 3]| {
        CLEAN.replace("2024-03-15", dates[0]).replace("2024-01-02", dates[1]).replace("2023-12-31", dates[2])
    };
    let variants = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        format!("\"{}\",\"\",\"\",\"\"\n", CLEAN.replace(',', "\",\"").replace('\n', "\"\n\"")),
        format!("sep=;\n{semicolons}"),
        format!("Cities\n{CLEAN}"),
        format!("Cities,,,\n,,,\n{CLEAN}"),
        format!("# Cities, with their areas\n# Second line\n{CLEAN}"),
        format!("Report,Cities\nExported,2024-05-01\n\n{CLEAN}"),
        format!("Report,Cities,,\nExported,2024-05-01,,\n,,,\n{CLEAN}"),
        format!("# {CLEAN}"),
        semicolons.replace('.', ","),
        semicolons.replace('.', ",").replace("1454", "1.454"),
        semicolons.replace('.', ",").replace("1454", "1\u{a0}454"),
        CLEAN.replace("1454.5", "\"1,454.5\""),
        CLEAN.replace("1454.5", "1.4545E+3"),
        dates(["15/03/2024", "02/01/2024", "31/12/2023"]),
        dates(["3/15/2024", "1/2/2024", "12/31/2023"]),
        dates(["15.03.2024", "02.01.2024", "31.12.2023"]),
        dates(["2024/03/15", "2024.01.02", "2023/12/31"]),
        dates(["15 Mar 2024", "\"January 2, 2024\"", "31-Dec-2023"]),
    ];
    for variant in variants {
        let found = read("a.csv", &variant);
        assert_eq!((found.columns(), &found.rows, found.bad), (clean.columns(), &clean.rows, vec![]), "{variant}");
    }
    let wide: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(read("a.csv", wide).rows, clean.rows);
    assert_eq!(read("a.csv?encoding=latin-1", encoding_rs::WINDOWS_1252.encode(CLEAN).0).rows, clean.rows);
    assert_eq!(read("a.csv?delimiter=¦¦", CLEAN.replace(',', "¦¦")).rows, clean.rows);
}

#[test]
fn a_type_holds_for_every_value_and_changes_none() {
    let cases = [
        ("1 -9223372036854775808", "long"),
        ("1 2.5 1e5 NaN", "double"),
        ("0.30000000000000004 1", "double"),
        ("true FALSE", "boolean"),
        ("2024-01-01 2024-01-01T10:00", "datetime"),
        ("2024-01-01T10:00Z 2024-01-01T10:00:00+02:00", "timestamp"),
        ("2024-01-01T10:00Z 2024-01-01T10:00", "string"),
        ("2024-01-01T10:00:00.123456789", "string"),
        ("2024-02-30", "string"),
        ("1 007", "string"),
        ("1 +5", "string"),
        ("1 10000000000000000000", "string"),
        ("0.5 9007199254740993", "string"),
        ("0.1234567890123456789", "string"),
        ("1e999", "string"),
        ("1e-999", "string"),
        ("NaN", "string"),
        ("192.168.100.200 192.168.100.201", "string"),
        ("1.2.3 2024.1.3", "string"),
    ];
    for (values, ty) in cases {
        let found = read("a.csv", format!("value\n{}\n", values.replace(' ', "\n")));
        assert_eq!((found.columns(), found.bad), (format!("value:{ty}"), vec![]), "{values}");
    }
    let late = read("a.csv", format!("n\n{}n/a\n", "1\n".repeat(100_000)));
    assert!(late.columns() == "n:string" && late.notes("`n` Type(\"is text because of `n/a`"));
}

#[test]
fn an_inferred_column_can_be_read_as_written() {
    let folder = Folder::new(&[("a.csv", "id;day\n1,50;31.01.2024\n")]);
    let mut files = folder.open("a.csv").unwrap();
    let catalog = files.discover(&[]).unwrap();
    let mut table = catalog.tables[0].clone();
    assert!(table.columns.iter().all(|column| column.inferred && column.ty != Type::Text));
    table.columns.iter_mut().for_each(|column| column.ty = Type::Text);
    assert_eq!(content(&files, &catalog, &table).unwrap().rows, ["1,50|31.01.2024"]);
}

#[test]
fn ambiguous_values_stay_text_until_an_option_or_another_column_decides() {
    let text = "day;amount\n01/02/2024;1.234\n";
    let found = read("a.csv", text);
    assert_eq!(found.rows, ["01/02/2024|1.234"]);
    assert!(found.columns() == "day:string amount:string" && found.notes("`date_format`") && found.notes("`decimal`"));
    assert_eq!(read("a.csv?date_format=dmy&decimal=,", text).rows, ["2024-02-01|1234"]);
    assert_eq!(read("a.csv?date_format=mdy&decimal=.", text).rows, ["2024-01-02|1.234"]);
    assert_eq!(read("a.csv", "a;b;c;d\n01/02/2024;1.234;13/02/2024;0,5\n").rows, ["2024-02-01|1234|2024-02-13|0.5"]);
    assert_eq!(read("a.csv", "n,m\n\"1,234\",x\n").columns(), "n:string m:string");
    let java = "a.csv?date_format=dd.MM.yyyy[ HH:mm]||yyyyMMdd&time_zone=Asia/Shanghai";
    let text =
        "a,b:timestamp,c:timestamp\n31.01.2024,20240131,31.01.2024 14:30\n20240201,01.02.2024,2024-02-01 09:00\n";
    assert_eq!(
        read(java, text).rows,
        [
            "2024-01-31|2024-01-30T16:00:00Z|2024-01-31T06:30:00Z",
            "2024-02-01|2024-01-31T16:00:00Z|2024-02-01T01:00:00Z"
        ]
    );
    assert_eq!(read("a.csv?date_format=%y%m%d %H%M", "at\n240131 1430\n").rows, ["2024-01-31T14:30:00"]);
    assert_eq!(read("a.csv", "at\n1/31/2024 3:04 PM\n").rows, ["2024-01-31T15:04:00"]);
}

#[test]
fn an_ambiguous_number_of_a_declared_type_is_a_bad_row() {
    let found = read("a.csv", "a:int,b\n4.000,x\n5,y\n");
    assert!(found.rows == ["5|y"] && found.bad[0].reason.contains("`4.000` could have"));
    assert_eq!(read("a.csv", "a:double;b\n4,000;x\n").bad_lines(), [2]);
    assert_eq!(read("a.csv", "a:int;b:double\n4.000;0,5\n").rows, ["4000|0.5"]);
    assert_eq!(read("a.csv", "a:int,b:double\n\"4,000\",1.234\n").rows, ["4000|1.234"]);
}

#[test]
fn quotes_keep_what_is_in_them() {
    let found = read("a.csv", "a,b\n\"x,\"\"y\"\"\r\nz\",1\n\"\",\"\"\n,3\n\" s \",4\n5\" pipe,5\n");
    assert_eq!(found.rows, ["x,\"y\"\r\nz|1", "∅|∅", "∅|3", " s |4", "5\" pipe|5"]);
    assert_eq!(found.lines, [2, 4, 5, 6, 7]);
    assert_eq!(read(r"a.csv?escape=\&null=\N", "a,b\n\"x\\\"y\",\\N\nc\\,d,2\n").rows, ["x\"y|∅", "c,d|2"]);
    assert_eq!(read("a.csv?quote=none&trim=false&comment=#", "a,b\n#1,2\n\"x, y\n").rows, ["\"x| y"]);
}

#[test]
fn a_bad_row_costs_only_itself() {
    let found = read("a.csv", b"id,name\n1,a\n2\n3,b,c\n4,\"d\"e\n5,\xff\n6,\"open\n7,f\n8,\"g\"\n9,\"open\n10,h");
    assert_eq!(found.rows, ["1|a", "7|f", "8|g", "10|h"]);
    assert_eq!(found.bad_lines(), [3, 4, 5, 6, 7, 10]);
    assert_eq!(found.bad[0].reason, "expected 2 fields, found 1");
    assert_eq!((found.bad[3].column.as_deref(), &found.bad[3].row), (Some("name"), &json!("5,\\xff")));
    assert!(found.bad[3].reason.contains("`encoding`") && found.bad[4].reason.contains("not closed"));
}

#[test]
fn two_stray_quotes_do_not_hide_the_rows_between_them() {
    let text = "id,name,size\n1,\"a,5\n2,b,6\n3,c\",7\n4,d,8\n";
    let found = read("a.csv", text);
    assert_eq!((found.bad_lines(), found.rows), (vec![2], vec!["4|d|8".to_owned()]));
    assert_eq!(read("a.csv?multiline=true", text).rows.len(), 2);
    assert_eq!(read("a.csv?multiline=false", text).rows, ["2|b|6", "3|c\"|7", "4|d|8"]);
}

#[test]
fn a_declared_type_rejects_rows_even_if_its_column_is_left_out() {
    let folder = Folder::new(&[("a.csv", "name,size:int\na,1\nb,big\nc,3000000000\n")]);
    let mut files = folder.open("a.csv").unwrap();
    let catalog = files.discover(&[]).unwrap();
    let mut table = catalog.tables[0].clone();
    table.columns.clear();
    let found = content(&files, &catalog, &table).unwrap();
    assert_eq!((found.rows.len(), found.bad_lines()), (1, vec![3, 4]));
    assert_eq!(
        (found.bad[0].column.as_deref(), &found.bad[0].row),
        (Some("size"), &json!({"name": "b", "size": "big"}))
    );
}

#[test]
fn headers_are_named_apart_and_never_guessed() {
    assert_eq!(
        read("a.csv", "a,,a,a_2,dc:title\nv,w,x,y,z\n").columns(),
        "a:string column_2:string a_3:string a_2:string dc:title:string"
    );
    refused(try_read("a.csv", "1,Oslo\n2,Rome\n"), "a.csv:1: the first row looks like data");
    assert_eq!(read("a.csv?columns=id,city", "1,Oslo\n2,Rome\n").rows, ["1|Oslo", "2|Rome"]);
    assert_eq!(read("a.csv?header=false", "1,Oslo\n").columns(), "column_1:long column_2:string");
    assert_eq!(read("a.csv?header=true", "city,2024\nOslo,1\n").columns(), "city:string 2024:long");
    let units = "city,area,height\n,km2,m\nOslo,454,23\nRome,1285,21\n";
    refused(try_read("a.csv", units), "skip_after_header=1");
    assert_eq!(read("a.csv?skip_after_header=1", units).lines, [3, 4]);
    assert_eq!(read("a.csv", "tags\na\nb;c\n").rows, ["a", "b;c"]);
    refused(try_read("a.csv", "tags\na;b\nc;d\n"), "a title, or the header of a single column");
    assert_eq!(read("a.csv?delimiter=,", "tags\na;b\nc;d\n").rows, ["a;b", "c;d"]);
    assert_eq!(read("a.csv", "Routes,\nfrom,to\nOSL,FCO\n").rows, ["OSL|FCO"]);
    assert_eq!(read("a.csv", "name,\na,x\nb,\n").rows, ["a|x", "b|∅"]);
    // A header that is too short is no title.
    assert_eq!(read("a.csv", "id,name\na,b,c\nd,e,f\ng,h,i\n").bad_lines(), [2, 3, 4]);
    assert_eq!(read("a.csv", "id,name\n").columns(), "id:string name:string");
    refused(try_read("a.csv", ""), "a.csv is empty");
    refused(try_read("a.csv", b"caf\xe9,b\n1,2\n"), "`encoding`");
    refused(try_read("a.csv?delimeter=;", "a\n"), "did you mean `delimiter`");
}

#[test]
fn records_have_a_limit() {
    let read = |text: String| {
        let folder = Folder::new(&[("a.csv", text)]);
        let mut source = folder.open("a.csv")?;
        (source.settings.sizes.record, source.settings.sizes.event) = (100, 50);
        let catalog = source.discover(&[])?;
        content(&source, &catalog, &catalog.tables[0])
    };
    refused(read(format!("a,b\n1,{}\n", "x".repeat(10_000))), "a record of more than");
    let found = read(format!("a,b\n1,\"x\n{}", "2,y\n".repeat(100))).unwrap();
    assert_eq!((found.bad_lines(), found.rows.len()), (vec![2], 100));
}
