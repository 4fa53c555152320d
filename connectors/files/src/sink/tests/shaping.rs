//! The options that shape lines and names.

use super::*;

#[test]
fn lines_take_any_delimiter_null_and_end() {
    let (site, load) = (Site::new(), products());
    let values = rows(&load, &[["1", "∅"], ["2", "NULL"], ["3", "a|b"]]);
    site.run("a.csv?delimiter=||&null=NULL&line_end=crlf&header=false", &load, std::slice::from_ref(&values));
    assert_eq!(site.text("a.csv"), "1||NULL\r\n2||\"NULL\"\r\n3||\"a|b\"\r\n");
    site.run("b.csv?quoting=all", &load, &[values]);
    assert_eq!(site.text("b.csv"), "\"id\",\"name\"\n\"1\",\n\"2\",\"NULL\"\n\"3\",\"a|b\"\n");
}

#[test]
fn what_a_file_cannot_hold_is_rejected() {
    let (site, load) = (Site::new(), products());
    let values = [["1", "\"a|b"], ["2", "a||b"], ["3", "a|"], ["4", "a\nb"], ["5", "😀"], ["6", "é"], ["∅", "∅"]];
    let target = "out.csv?delimiter=||&quoting=none&encoding=latin1&header=false";
    let sink = site.start(target, std::slice::from_ref(&load)).unwrap();
    let rejected = sink.write(&batch(0, 0, &rows(&load, &values))).unwrap().rejected;
    assert_eq!(rejected.iter().map(|error| error.row).collect::<Vec<_>>(), [1, 2, 3, 4]);
    sink.commit(&[]).unwrap();
    assert_eq!(fs::read(site.path("out.csv")).unwrap(), b"1||\"a|b\n6||\xe9\n||\n");
}

#[test]
fn named_files_are_cut_and_placed_as_asked() {
    let (site, load) = (Site::new(), products());
    let batches = [[["1", "a"], ["2", ".."]], [["3", "a"], ["4", "a"]]].map(|values| rows(&load, &values));
    let options = "file_name={table}-{run}-{part}.txt&rows_per_file=2&folders={name}/x&keep_partition_columns=true";
    site.run(&format!("out.d?{options}"), &load, &batches);
    let expected = ["%2E./x/products-run-1-0", "a/x/products-run-1-0", "a/x/products-run-1-1"];
    assert_eq!(site.files(), expected.map(|file| format!("out.d/{file}.txt")));
    assert_eq!(site.text("out.d/a/x/products-run-1-1.txt"), "id,name\n3,a\n4,a\n");
    for bad in ["file_name=a/b", "file_name=a&rows_per_file=2", "file_name=a&folders=../{name}", "file_name={x}"] {
        assert!(site.open(&format!("out?{bad}")).is_err(), "{bad}");
    }
}

#[test]
fn other_files_are_kept_refused_or_removed() {
    let (site, load) = (Site::new(), products());
    let loads = std::slice::from_ref(&load);
    assert!(site.start("out?file_name=a&create=false", loads).is_err());
    fs::create_dir_all(site.path("out/deep")).unwrap();
    for file in ["out/old-1", "out/other", "out/deep/old-2"] {
        fs::write(site.path(file), "").unwrap();
    }
    assert!(site.start("out?file_name=a&others=refuse", loads).is_err());
    site.run("out?file_name=a&others=remove&others_prefix=old", &load, &[]);
    assert_eq!(site.files(), ["out/a", "out/deep/old-2", "out/other"]);
    let site = Site { state: tempfile::tempdir().unwrap(), ..site };
    site.run("out?file_name=b&others=remove&empty_files=false", &load, &[]);
    assert_eq!(site.files(), [""; 0]);
}
