//! Files of which nothing is guessed, and the options that go with that.

use super::{Folder, read, refused, try_read};

#[test]
fn nothing_is_guessed() {
    let content = read("a.csv?exact=true", "~id,n:int\n 7 ,\"1,234\"\n\n,\n~id,n:int\nTotal,9\n");
    assert_eq!(content.columns(), "~id:string n:int:string");
    assert_eq!(content.rows, [" 7 |1,234", "∅|∅", "~id|n:int", "Total|9"]);
    assert_eq!(read("a.csv?exact=true&header=false", "sep=;\na;b\n").rows, ["sep=;", "a;b"]);
    assert_eq!(read("a.csv?exact=true&columns=n:long", "\"1,234\"\n010\n").rows, ["10"]);
    let folder = Folder::new(&[("a.csv", "1\n"), ("a.dat", "2\n")]);
    assert_eq!(folder.read("a.*?exact=true&columns=n&label=a&format=csv").unwrap()[0].rows, ["1", "2"]);
}

#[test]
fn columns_go_by_position() {
    let text = ",,,\n1,x,a,9\n2,y,b\n3,z,c,9\n4,w,d,9,9\n";
    let content = read("a.csv?exact=true&columns=id:long,,name,...", text);
    assert_eq!(content.columns(), "id:long name:string");
    assert_eq!((content.bad_lines(), content.rows), (vec![3, 5], ["∅|∅", "1|a", "3|c"].map(String::from).into()));
    assert_eq!(read("a.csv?exact=true&columns=a,b,c", text).rows, ["2|y|b"]);
    assert_eq!(read("a.csv?exact=true&columns=a,b,c&long_rows=true", text).rows.len(), 5);
    let ragged = read("a.csv?exact=true&columns=a,b,c,d&long_rows=true&short_rows=true&empty=text", text);
    assert_eq!(ragged.rows, ["|||", "1|x|a|9", "2|y|b|∅", "3|z|c|9", "4|w|d|9"]);
}

#[test]
fn a_header_gets_types_and_required_columns() {
    let content = read("a.csv?exact=true&types=n:int&required=n", "name,n\na,1\nb,\nc,x\n,4\n");
    assert_eq!(content.columns(), "name:string n:int");
    assert_eq!((content.bad_lines(), content.rows), (vec![3, 4], vec!["a|1".into(), "∅|4".into()]));
    refused(try_read("a.csv?types=m:int", "name,n\na,1\n"), "unknown column `m`");
}

#[test]
fn nulls_are_as_the_options_say() {
    let rows =
        |options: &str| read(&format!("a.csv?exact=true&columns=a,b,c,d&null=N{options}"), ",\"\",N,\"N\"\n").rows;
    assert_eq!(rows(""), ["∅||∅|N"]);
    assert_eq!(rows("&empty=text"), ["||∅|N"]);
    assert_eq!(rows("&null_quoted=true"), ["∅|∅|∅|∅"]);
    assert_eq!(rows("&null_quoted=true&empty=text"), ["||∅|∅"]);
}

#[test]
fn lazy_quotes_stay_in_their_value() {
    let content = read("a.csv?exact=true&columns=a,b&lazy_quotes=true", "\"a\"b\",1\n\"5\" \"\"x\"\"\",2\na\"\"b,3\n");
    assert_eq!(content.rows, ["a\"b|1", "5\" \"x\"|2", "a\"\"b|3"]);
}

#[test]
fn a_limit_counts_good_and_bad_records() {
    let content = read("a.csv?exact=true&limit=3", "a,b\n1,\"x\ny\"\n\n2\n3,z\n4\n5,w\n");
    assert_eq!((content.bad_lines(), content.lines), (vec![5], vec![2, 6]));
    assert!(read("a.csv?exact=true&limit=0", "a,b\n1,2\n").rows.is_empty());
}

#[test]
fn names_and_escapes_can_be_sparks() {
    let names = |options: &str| read(&format!("a.csv?exact=true&spark=true{options}"), "id,,ID\n1,2,3\n").columns();
    assert_eq!(names(""), "id0:string _c1:string ID2:string");
    assert_eq!(names("&header=false"), "_c0:string _c1:string _c2:string");
    let content = read(r"a.csv?exact=true&columns=a,b&quote_escape=\", r#"C:\new\,"a\"b\\c\n,""d""""#);
    assert_eq!(content.rows, [r#"C:\new\|a"b\c\n,"d""#]);
}

#[test]
fn lines_are_skipped_by_a_pattern_and_a_header_can_be_optional() {
    let options = "exact=true&skip_matching=(#|//).*";
    let named = format!("a.csv?{options}&columns=a,b&header=optional");
    assert_eq!(read(&named, "a,b\n#1,2\n3,#4\n//\"\na,b\n").rows, ["3|#4", "a|b"]);
    assert_eq!(read(&named, "a,c\n").rows, ["a|c"]);
    assert_eq!(read(&format!("a.csv?{options}"), "#a,b\n#1,2\n3,4\n").columns(), "#a:string b:string");
    assert_eq!(read(&format!("a.json?{options}&format=jsonl"), "# x\n{\"a\":[{}]}\n# y\n").rows, ["[{}]"]);
    refused(try_read("a.csv?skip_matching=a)|(b", "a\n"), "not a regular expression");
}

#[test]
fn ragged_rows_can_differ_only_by_empty_fields() {
    let content = read("a.csv?exact=true&columns=a,b&short_rows=empty&long_rows=empty&empty=text", "1\n2,x,,\n3,y,z\n");
    assert_eq!((content.bad_lines(), content.rows), (vec![3], vec!["1|".into(), "2|x".into()]));
}

#[test]
fn files_and_folders_are_chosen_by_patterns() {
    let folder = Folder::new(&[
        ("d/1.a", "1\n"),
        ("d/2.ab", "2\n"),
        ("d/x1/3.a", "3\n"),
        ("d/x2/4.a", "4\n"),
        ("d/y/5.a", "5\n"),
    ]);
    let options = "exact=true&columns=n&label=a&name_pattern=.*[.]a&folder_pattern=x.&folder_exclude=.2";
    assert_eq!(folder.read(&format!("d?{options}")).unwrap()[0].rows, ["1", "3"]);
    let none = "d?label=a&name_pattern=none";
    assert!(
        folder.read(none).is_err() && folder.read(&format!("{none}&may_be_empty=true")).unwrap()[0].rows.is_empty()
    );
}
