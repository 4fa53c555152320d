//! What spreadsheets, data frames and nightly exports add to a plain table.

use graphferry_connector::Source;

use super::{Folder, content, read, refused, try_read};

#[test]
fn ids_that_went_through_a_double_are_whole() {
    let found = read("a.csv", "from,to,store_id,price\n1.0,2,7.0,1.0\n2.0,3.0,,2.0\n");
    assert_eq!(found.columns(), "from:long to:long store_id:long price:double");
    assert_eq!(found.rows, ["1|2|7|1.0", "2|3|∅|2.0"]);
    assert_eq!(read("a.csv", "~from,~to\n1.0,2.0\n").rows, ["1|2"]);
    assert_eq!(read("a.jsonl", r#"{"from":1.0,"to":"2.0"}"#).rows, ["1|2.0"]);
    assert_eq!(read("a.csv", "~id\n1.0\n1.5\n").rows, ["1.0", "1.5"]);
    assert_eq!(read("a.csv", "~id\n9007199254740992.0\n").columns(), "~id:string");
}

#[test]
fn an_id_that_a_spreadsheet_shortened_is_a_bad_row() {
    for name in ["id", "~id"] {
        let found = read("a.csv", format!("{name},size\nx,1.5E+15\n1.23457E+15,2\n"));
        assert_eq!((found.rows.len(), found.bad_lines()), (1, vec![3]));
        assert!(found.bad[0].reason.contains("shortened"));
    }
    assert_eq!(read("a.csv", "id,size\n5,1\n1.23457E+15,2\n").bad_lines(), [3]);
    assert_eq!(read("a.csv", "id:string\n1.23457E+15\n").rows, ["1.23457E+15"]);
}

#[test]
fn a_last_row_of_totals_or_a_note_is_not_data() {
    let rows = "id,name,size\n1,a,2\n2,b,3\n";
    for totals in ["Total,,5", "TOTAL:,,$5\r\n", ",Grand Total,5\n,,\n\n", "Source: a survey,,"] {
        let text = format!("{rows}{totals}");
        let found = read("a.csv", &text);
        assert_eq!((found.columns().as_str(), found.bad_lines()), ("id:long name:string size:long", vec![4]));
        let found = read("a.csv?footer=true", &text);
        assert_eq!((found.rows, found.bad), (read("a.csv", rows).rows, vec![]));
        assert_eq!(read("a.csv?footer=false", &text).rows.len(), 3);
    }
    assert_eq!(read("a.csv", format!("{rows}3,Total,5\n")).rows.len(), 3);
    assert_eq!(read("a.csv", format!("{rows}Total,oil,5\n")).rows.len(), 3);
}

#[test]
fn only_the_last_row_is_totals_wherever_blocks_end() {
    let folder = Folder::new(&[("a.csv", format!("name,size\n{}\n\n", "Total,1\n".repeat(20)))]);
    for size in [1, 7, 8, 30] {
        let mut files = folder.open("a.csv").unwrap();
        (files.settings.sizes.split, files.settings.sizes.event) = (2 * size as u64, size);
        let catalog = files.discover(&[]).unwrap();
        let found = content(&files, &catalog, &catalog.tables[0]).unwrap();
        assert_eq!((found.rows.len(), found.bad_lines(), catalog.tables[0].rows), (19, vec![21], Some(20)));
    }
}

#[test]
fn a_row_of_units_is_refused_and_a_row_of_gaps_is_not() {
    let with = |second: &str| try_read("a.csv", format!("city,area,height\n{second}\nOslo,454,23\nRome,1285,21\n"));
    for units in [",m,m", ",-,-", ",km2,", "name,[m],[m]"] {
        refused(with(units), "skip_after_header=1");
    }
    assert_eq!(with("Bern,n/a,n/a").unwrap().rows.len(), 3);
}

#[test]
fn a_row_of_nulls_is_kept_if_quoted_and_counted_if_not() {
    assert_eq!(read("a.csv", "a,b\nx,1\n\"\",\"\"\n").rows, ["x|1", "∅|∅"]);
    assert_eq!(read("a.csv", "a\nx\n\"\"\ny\n").rows, ["x", "∅", "y"]);
    let bare = "a,b\nx,1\n,\n\ny,2\n";
    assert!(read("a.csv", bare).notes("left out 1 empty row;"));
    assert_eq!(read("a.csv?empty_rows=true", bare).rows, ["x|1", "∅|∅", "y|2"]);
    assert_eq!(read("a.csv?empty_rows=true", "a\n1\n\n2\n").rows, ["1", "∅", "2"]);
}

#[test]
fn named_columns_make_a_table_of_an_empty_file() {
    let files = [("a.json", "[]"), ("a.json", r#"{"total":0,"data":[]}"#), ("a.jsonl", ""), ("a.csv", "\n")];
    for (name, text) in files {
        refused(try_read(name, text), "`columns=a,b,c`");
        let found = read(&format!("{name}?columns=id,name"), text);
        assert_eq!((found.columns().as_str(), found.rows.len()), ("id:string name:string", 0));
    }
    assert_eq!(read("a.json?columns=id&records=hits", r#"{"hits":[]}"#).rows.len(), 0);
    assert_eq!(read("a.json?columns=id,name", r#"[{"size":2,"id":1}]"#).rows, ["1|∅|2"]);
}

#[test]
fn an_object_of_columns_is_not_one_record() {
    let frames = [r#"{"id":{"0":1,"1":2},"n":{"0":5,"1":6}}"#, r#"{"id":[1,2]}"#, r#"{"columns":["id"],"data":[[1]]}"#];
    for text in frames {
        refused(try_read("a.json", text), "orient='records'");
        assert_eq!(read("a.json?records=none", text).rows.len(), 1);
    }
}

#[test]
fn the_header_of_a_joined_file_is_a_bad_row() {
    for part in ["id,n\n1,2\n", "\u{feff}id,n\r\n1,2\r\n", "\"id\",\"n\"\n1,2\n"] {
        let found = read("a.csv", part.repeat(2));
        assert_eq!((found.columns().as_str(), found.rows.len(), found.bad_lines()), ("id:long n:long", 2, vec![3]));
    }
    assert_eq!(read("a.csv", "word\nword\n").rows, ["word"]);
}

#[test]
fn no_break_spaces_and_a_missing_zero_leave_numbers_numbers() {
    let found = read("a.csv", "id,n,name\n1\u{a0},.5,à\n\u{a0} 2,-.25,\"\u{a0}\"\n");
    assert_eq!(found.columns(), "id:long n:double name:string");
    assert_eq!(found.rows, ["1|0.5|à", "2|-0.25|\u{a0}"]);
}

#[test]
fn another_format_is_not_read_as_csv() {
    refused(try_read("a.yaml", "- id: 1\n- id: 2\n"), "YAML");
    refused(try_read("a.xlsx", b"PK\x03\x04"), "a workbook");
    assert_eq!(read("a.xls?format=tsv", "a\tb\nx\ty\n").rows, ["x|y"]);
}
