use std::fs::File;
use std::io::Read;

use arrow::array::{AsArray, Float32Array, Float64Array, Int8Array, Int32Array, Int64Array};
use arrow::compute::{concat_batches, max, max_string, min, min_string};
use arrow::datatypes::{Float64Type, Int64Type};
use orc_rust::{ArrowReaderBuilder, TimestampPrecision};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;

use super::*;

/// Reads with the library alone.
fn read_parquet(path: PathBuf) -> (RecordBatch, Arc<ParquetMetaData>) {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let (schema, metadata) = (reader.schema().clone(), reader.metadata().clone());
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    (concat_batches(&schema, &batches).unwrap(), metadata)
}

#[test]
fn csv_keeps_null_apart_from_empty_text_and_quotes_what_needs_it() {
    let (site, load) = (Site::new(), products());
    let values = [["1", "∅"], ["2", ""], ["∅", "a,b"], ["4", "say \"hi\"\nnow"], ["5", " x"], ["6", "plain"]];
    site.run("out.csv", &load, &[rows(&load, &values)]);
    assert_eq!(site.text("out.csv"), "id,name\n1,\n2,\"\"\n,\"a,b\"\n4,\"say \"\"hi\"\"\nnow\"\n5,\" x\"\n6,plain\n");
    site.run("out.tsv", &load, &[rows(&load, &[["1", "a,b"], ["2", "a\tb"]])]);
    assert_eq!(site.text("out.tsv"), "id\tname\n1\ta,b\n2\t\"a\tb\"\n");
}

#[test]
fn a_row_of_nulls_is_not_an_empty_row() {
    let (site, load) = (Site::new(), load("t", Role::Rows, &[("n", "int")]));
    site.run("out.csv", &load, &[rows(&load, &[["1"], ["∅"]])]);
    assert_eq!(site.text("out.csv"), "n\n1\n\"\"\n");
    let load = products();
    site.run("two.csv", &load, &[rows(&load, &[["∅", "∅"]])]);
    assert_eq!(site.text("two.csv"), "id,name\n\"\",\"\"\n");
}

#[test]
fn a_graph_gets_typed_headers_and_a_folder_for_each_role() {
    let site = Site::new();
    let vertices = load("a/b", Role::Vertices, &[("~id", "string"), ("dc:n", "int"), ("tags", "set<string>")]);
    let mut edges = load("route_edges", Role::Edges, &[("~from", "string"), ("~to", "string"), ("on", "date")]);
    edges.table.label = Some("route".into());
    let sink = site.start("out", &[vertices.clone(), edges.clone()]).unwrap();
    sink.write(&batch(0, 0, &rows(&vertices, &[["x", "7", r#"["a"]"#]]))).unwrap();
    sink.commit(&[]).unwrap();
    assert_eq!(site.files(), ["out/edges/route.csv", "out/vertices/a%2Fb.csv"]);
    assert_eq!(site.text("out/edges/route.csv"), "~from,~to,~label,on:date\n");
    assert_eq!(
        site.text("out/vertices/a%2Fb.csv"),
        "~id,~label,dc\\:n:Int,tags:set<string>\nx,a/b,7,\"[\"\"a\"\"]\"\n"
    );
}

#[test]
fn json_is_an_array_or_lines_across_batches() {
    let (site, load) = (Site::new(), load("t", Role::Rows, &[("a\"", "double"), ("b", "json"), ("c", "string")]));
    let batches = [rows(&load, &[["1.5", "[1,\n2]", "x\ny"], ["∅", "∅", "∅"]]), rows(&load, &[["NaN", "{}", ""]])];
    let lines =
        [r#"{"a\"":1.5,"b":[1,2],"c":"x\ny"}"#, r#"{"a\"":null,"b":null,"c":null}"#, r#"{"a\"":"NaN","b":{},"c":""}"#];
    site.run("out.jsonl", &load, &batches);
    assert_eq!(site.text("out.jsonl"), lines.join("\n") + "\n");
    site.run("out.json", &load, &batches);
    assert_eq!(site.text("out.json"), format!("[\n{}\n]\n", lines.join(",\n")));
    site.run("out.json", &load, &[]);
    assert_eq!(site.text("out.json"), "[\n]\n");
}

#[test]
fn compressed_files_hold_the_same_text() {
    let (site, load) = (Site::new(), products());
    let batches = [rows(&load, &[["1", "a"]]), rows(&load, &[["2", "b"]])];
    for (plain, batches) in [("out.json", &batches[..]), ("out.csv", &batches), ("out.jsonl", &[])] {
        site.run(plain, &load, batches);
        for extension in ["gz", "zst", "bz2", "zip"] {
            let name = format!("{plain}.{extension}");
            site.run(&name, &load, batches);
            let (file, mut text) = (File::open(site.path(&name)).unwrap(), String::new());
            match extension {
                "gz" => flate2::read::MultiGzDecoder::new(file).read_to_string(&mut text),
                "zst" => zstd::Decoder::new(file).unwrap().read_to_string(&mut text),
                "bz2" => bzip2::read::MultiBzDecoder::new(file).read_to_string(&mut text),
                _ => zip::ZipArchive::new(file).unwrap().by_name(plain).unwrap().read_to_string(&mut text),
            }
            .unwrap();
            assert_eq!(text, site.text(plain), "{name}");
        }
    }
}

#[test]
fn parquet_keeps_every_type() {
    let columns = [
        ("boolean", "true"),
        ("byte", "-128"),
        ("short", "-3"),
        ("list<list<int>>", "[[1,null],[]]"),
        ("int", "7"),
        ("long", "-9223372036854775808"),
        ("float", "0.1"),
        ("double", "NaN"),
        ("decimal(30,2)", "12.34"),
        ("string", "é"),
        ("binary", "AP8="),
        ("date", "0001-01-01"),
        ("time", "23:59:59.999999"),
        ("datetime", "9999-12-31T00:00:00"),
        ("timestamp", "2024-03-01T10:00:00Z"),
        ("uuid", "00000000-0000-0000-0000-000000000001"),
        ("json", "{}"),
        ("set<string>", r#"["a"]"#),
    ];
    let (site, load) = (Site::new(), load("t", Role::Rows, &columns.map(|(ty, _)| (ty, ty))));
    let (full, null) = (columns.map(|(_, value)| value), columns.map(|_| "∅"));
    site.run("out.parquet", &load, &[rows(&load, &[full, null]), rows(&load, &[null]), rows(&load, &[full])]);
    let (read, _) = read_parquet(site.path("out.parquet"));
    assert_eq!(read.columns(), rows(&load, &[full, null, null, full]).columns());
    assert_eq!(read.schema().fields(), load.table.schema().fields());

    site.run("out.parquet", &load, &[]);
    assert_eq!(read_parquet(site.path("out.parquet")).0.schema().fields(), load.table.schema().fields());
}

#[test]
fn parquet_encodings_survive_any_width_nulls_and_page_boundaries() {
    let columns = [("a", "long"), ("b", "int"), ("c", "byte"), ("d", "double"), ("e", "float"), ("f", "string")];
    let (site, load) = (Site::new(), load("t", Role::Rows, &columns));
    let rng = &mut fastrand::Rng::with_seed(1);
    let small =
        (0..=64).map(|bits| ([1, 2, 33, 256, 257, 258, 700][bits as usize % 7], bits, [0.0, 0.3][bits as usize % 2]));
    let large = [(70_000, 0, 0.5), (70_000, 5, 0.0), (40_000, 64, 0.01), (40_000, 9, 0.99999)];
    let mut batches = Vec::new();
    for (count, bits, nulls) in small.chain(large) {
        let mut value = || (rng.f64() >= nulls).then(|| rng.i64(..).unbounded_shr(64 - bits).wrapping_mul(4097));
        let values: Vec<Option<i64>> = (0..count + 3).map(|_| value()).collect();
        let arrays: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from(values.clone())),
            Arc::new(values.iter().map(|value| value.map(|value| value as i32)).collect::<Int32Array>()),
            Arc::new(values.iter().map(|value| value.map(|value| value as i8)).collect::<Int8Array>()),
            Arc::new(values.iter().map(|value| value.map(|value| value as f64)).collect::<Float64Array>()),
            Arc::new(values.iter().map(|value| value.map(|value| value as f32)).collect::<Float32Array>()),
            Arc::new(values.iter().map(|value| value.map(|value| value.to_string())).collect::<StringArray>()),
        ];
        batches.push(RecordBatch::try_new(load.table.schema(), arrays).unwrap().slice(3, count));
    }
    site.run("out.parquet", &load, &batches);
    let (read, metadata) = read_parquet(site.path("out.parquet"));
    assert!(read.columns() == concat_batches(&load.table.schema(), &batches).unwrap().columns());

    // Readers skip row groups by their statistics, so wrong ones lose rows.
    for (group, rows) in metadata.row_groups().iter().zip(&batches) {
        let [Statistics::Int64(longs), Statistics::Double(doubles), texts] =
            [0, 3, 5].map(|column| group.column(column).statistics().unwrap())
        else {
            panic!("statistics of the wrong type");
        };
        let (a, d) = (rows.column(0).as_primitive::<Int64Type>(), rows.column(3).as_primitive::<Float64Type>());
        let f = rows.column(5).as_string::<i32>();
        assert_eq!((longs.min_opt().copied(), longs.max_opt().copied()), (min(a), max(a)));
        assert_eq!((doubles.min_opt().copied(), doubles.max_opt().copied()), (min(d), max(d)));
        assert_eq!(texts.min_bytes_opt(), min_string(f).map(str::as_bytes));
        assert_eq!(texts.max_bytes_opt(), max_string(f).map(str::as_bytes));
        assert_eq!(texts.null_count_opt(), Some(rows.column(5).null_count() as u64));
    }
    let uses =
        |group, column, encoding| metadata.row_group(group).column(column).encodings().any(|used| used == encoding);
    assert!(uses(66, 0, Encoding::RLE_DICTIONARY) && uses(66, 5, Encoding::RLE_DICTIONARY));
    assert!(uses(67, 0, Encoding::DELTA_BINARY_PACKED) && !uses(67, 5, Encoding::RLE_DICTIONARY));
}

#[test]
fn orc_joins_stripes_and_rejects_the_times_that_it_cannot_hold() {
    let (site, load) = (Site::new(), load("t", Role::Rows, &[("name", "string"), ("at", "datetime")]));
    let (first, second) = (["a", "1969-12-31T23:59:59"], ["∅", "9999-12-31T00:00:00.5"]);
    let sink = site.start("out.orc", std::slice::from_ref(&load)).unwrap();
    let rejected = sink.write(&batch(0, 0, &rows(&load, &[first, ["b", "1969-12-31T23:59:59.5"]]))).unwrap().rejected;
    assert_eq!(
        rejected.iter().map(|error| (error.row, error.column.as_deref())).collect::<Vec<_>>(),
        [(1, Some("at"))]
    );
    sink.write(&batch(0, 1, &rows(&load, &[second]))).unwrap();
    sink.commit(&[]).unwrap();
    let reader = ArrowReaderBuilder::try_new(File::open(site.path("out.orc")).unwrap()).unwrap();
    let read: Vec<_> =
        reader.with_timestamp_precision(TimestampPrecision::Microsecond).build().map(Result::unwrap).collect();
    assert_eq!(read.len(), 2);
    assert_eq!(
        (read[0].columns(), read[1].columns()),
        (rows(&load, &[first]).columns(), rows(&load, &[second]).columns())
    );
}

#[test]
fn types_that_a_format_lacks_are_planned_as_text() {
    let columns = [("a", "decimal(9,2)"), ("b", "list<int>"), ("c", "arrow:Interval(MonthDayNano)"), ("d", "long")];
    let (site, loads) = (Site::new(), [load("t", Role::Rows, &columns)]);
    let orc = site.open("out.orc").unwrap().plan(&loads).unwrap();
    assert_eq!(orc.tables[0].types, [Type::Text, Type::Text, Type::Text, Type::Int64]);
    assert!(orc.notes[0].contains("`t.a` is written as text"));
    let parquet = site.open("out.parquet").unwrap().plan(&loads).unwrap();
    assert_eq!(
        parquet.tables[0].types.iter().map(|ty| *ty == Type::Text).collect::<Vec<_>>(),
        [false, false, true, false]
    );
}

#[test]
fn a_graphs_csv_reads_back_with_its_types_and_values() {
    let columns = [
        ("~id", "string", "a"),
        ("dc:flag", "boolean", "true"),
        ("small", "short", "7"),
        ("ratio", "float", "0.1"),
        ("price", "decimal(9,2)", "1.50"),
        ("code", "string", "12"),
        ("note", "string", ""),
        ("day", "date", "2024-03-01"),
        ("wall", "datetime", "2024-03-01T10:00:00"),
        ("at", "timestamp", "2024-03-01T10:00:00.5Z"),
        ("raw", "binary", "AP8="),
        ("tags", "set<string>", r#"["a;b","c"]"#),
    ];
    let (site, load) = (Site::new(), load("city", Role::Vertices, &columns.map(|(name, ty, _)| (name, ty))));
    let written = rows(
        &load,
        &[columns.map(|(.., value)| value), columns.map(|(name, ..)| if name == "~id" { "b" } else { "∅" })],
    );
    site.run("out.csv", &load, std::slice::from_ref(&written));
    let mut source = crate::source(Address::parse("out.csv").unwrap(), &site.context()).unwrap();
    let catalog = source.discover(&[]).unwrap();
    let event = source.read(&catalog.splits[0], None, &catalog.tables).unwrap().next().unwrap().unwrap();
    let graphferry_connector::Event::Rows { chunks, .. } = event else { panic!("not rows") };
    let mut read = chunks[0].rows.clone();
    assert_eq!(read.remove_column(1).as_ref(), &StringArray::from(vec!["city"; 2]) as &dyn arrow::array::Array);
    assert_eq!(read, written);
}

#[test]
fn dates_are_written_in_their_patterns() {
    let (site, load) = (Site::new(), load("t", Role::Rows, &[("a", "date"), ("b", "time"), ("c", "timestamp")]));
    let values = rows(&load, &[["2024-03-01", "09:30", "2024-03-01T20:00:00Z"], ["∅", "00:00", "∅"]]);
    let options = "date_format=d MMM, yyyy&time_format=h.mm a&datetime_format=yyyyMMddHH&time_zone=Asia/Shanghai";
    site.run(&format!("out.csv?{options}"), &load, &[values]);
    assert_eq!(site.text("out.csv"), "a,b,c\n\"1 Mar, 2024\",9.30 AM,2024030204\n,12.00 AM,\n");
}
