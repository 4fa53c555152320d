//! Hostile values of every kind are stored exactly or rejected, alike on every path.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use fastrand::Rng;
use graphferry_model::EdgeKey;
use serde_json::{Map, Value, json};

use crate::harness::{Space, edges, vertices};
use crate::sst::commit;

/// A space for each way to write, and its options. Files are left out where storaged's data path is unknown.
fn each_path(id_type: &str, schema: &str) -> impl Iterator<Item = (Space, String)> {
    ["ngql", "direct", "sst"].into_iter().filter_map(move |path| {
        let (space, mut options) = (Space::lease(), format!("write={path}"));
        if path == "sst" {
            options += &format!("&data_dirs={}", space.data_dir().and(space.data_dirs())?);
        }
        space.create(id_type, schema);
        Some((space, options))
    })
}

/// Makes a value as we are given it, and as the test kit shows it.
type Maker = fn(&mut Rng) -> (Value, Value);

/// Each property's name, its type at the server, the type of its column, and its values.
const KINDS: &[(&str, &str, &str, Maker)] = &[
    ("b", "bool", "boolean", |random| same(random.bool())),
    ("i8", "int8", "byte", |random| same(number(random, 8))),
    ("i16", "int16", "short", |random| same(number(random, 16))),
    ("i32", "int32", "int", |random| same(number(random, 32))),
    ("i64", "int64", "long", |random| same(number(random, 64))),
    ("f", "float", "float", float),
    ("d", "double", "double", double),
    ("s", "string", "string", |random| same(text(random, 12))),
    ("fs", "fixed_string(8)", "string", |random| same(text(random, 2).replace('\0', ""))),
    ("ts", "timestamp", "timestamp", |random| {
        let (given, seconds) = pick(random, [("1970-01-01T00:00:00Z", 0), ("2262-04-11T23:47:16Z", 9_223_372_036_i64)]);
        (given.into(), seconds.into())
    }),
    ("da", "date", "date", |random| both(date(random))),
    ("t", "time", "time", |random| same(time(random))),
    ("dt", "datetime", "datetime", |random| {
        let ((given, shown), time) = (date(random), time(random));
        both((format!("{given}T{time}"), format!("{shown} {time}")))
    }),
    ("du", "duration", "string", duration),
    ("g", "geography", "string", |random| same(shape(random))),
];

fn same(value: impl Into<Value>) -> (Value, Value) {
    let value = value.into();
    (value.clone(), value)
}

fn both((given, shown): (String, String)) -> (Value, Value) {
    (given.into(), shown.into())
}

fn pick<T, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    random.choice(choices).unwrap()
}

fn number(random: &mut Rng, bits: u32) -> i64 {
    let any = random.i64(..) >> random.u32(..bits);
    pick(random, [0, -1, i64::MIN, i64::MAX, any, any, any]) >> (64 - bits)
}

fn shown(number: f64) -> Value {
    if number.is_finite() { number.into() } else { number.to_string().replace("inf", "Infinity").into() }
}

fn float(random: &mut Rng) -> (Value, Value) {
    let any = Some(f32::from_bits(random.u32(..))).filter(|any| any.is_finite()).unwrap_or(0.1);
    let float = pick(random, [f32::MAX, f32::MIN, f32::from_bits(1), -0.0, f32::NAN, any, any, any]);
    (format!("{float:e}").into(), shown(float.into()))
}

fn double(random: &mut Rng) -> (Value, Value) {
    let any = f64::from_bits(random.u64(..));
    let double = pick(random, [f64::MAX, 5e-324, -0.0, 1e20, f64::NAN, f64::NEG_INFINITY, any, any, any, any]);
    (format!("{double:e}").into(), shown(double))
}

fn text(random: &mut Rng, most: usize) -> String {
    let pieces = [
        "\"", "'", "\\", "\n", "\r", "\t", "\0", "\x01", "\\u", "0041", "8", ";", "/*", "#", "$", "`", " ", "中", "😀",
    ];
    (0..random.usize(..=most)).map(|_| pick(random, pieces)).collect()
}

fn date(random: &mut Rng) -> (String, String) {
    let (year, rest) = (number(random, 16), format!("{:02}-{:02}", random.u8(1..=12), random.u8(1..=28)));
    let given = if (0..=9999).contains(&year) { format!("{year:04}") } else { format!("{year:+05}") };
    (format!("{given}-{rest}"), format!("{year:04}-{rest}"))
}

fn time(random: &mut Rng) -> String {
    let any = random.u32(..1_000_000);
    let micros = pick(random, [0, 1, 999_999, any, any]);
    format!("{:02}:{:02}:{:02}.{micros:06}", random.u8(..24), random.u8(..60), random.u8(..60))
}

fn duration(random: &mut Rng) -> (Value, Value) {
    let (months, seconds, micros) = (number(random, 32), number(random, 64), number(random, 32));
    let given = format!("P{months}MT{seconds}S{:.6}S", micros as f64 / 1e6);
    (given.into(), json!({"months": months, "seconds": seconds, "microseconds": micros}))
}

fn shape(random: &mut Rng) -> String {
    let (x, y) = (random.f64() * 340.0 - 170.0, random.f64() * 160.0 - 80.0);
    let (east, north, tiny) = (x + 1.0, y + 1.0, random.f64() * 1e-20);
    let shapes = [
        format!("POINT({x} {y})"),
        format!("POINT(-0 {tiny})"),
        "POINT(-180 90)".to_owned(),
        format!("LINESTRING({x} {y}, {east} {y}, 180 -90)"),
        format!("POLYGON(({x} {y}, {east} {y}, {east} {north}, {x} {y}))"),
        "POLYGON((0 0, 9 0, 9 9, 0 9, 0 0), (1 1, 1 2, 2 2, 1 1))".to_owned(),
    ];
    pick(random, shapes)
}

#[test]
fn seeded_values_of_every_kind_are_stored_exactly() {
    let mut random = Rng::with_seed(4);
    let (mut rows, mut wanted) = (Vec::new(), Vec::new());
    for id in 0..400 {
        let values: Vec<_> =
            KINDS.iter().map(|(.., make)| if random.u8(..10) == 0 { same(()) } else { make(&mut random) }).collect();
        rows.push([id.into()].into_iter().chain(values.iter().map(|(given, _)| given.clone())).collect::<Value>());
        wanted.push(
            KINDS.iter().zip(values).map(|((name, ..), (_, shown))| ((*name).to_owned(), shown)).collect::<Map<_, _>>(),
        );
    }
    let properties = KINDS.iter().map(|(name, kind, ..)| format!("{name} {kind}")).collect::<Vec<_>>().join(", ");
    let columns: String = KINDS.iter().map(|(name, _, ty, _)| format!(" {name}:{ty}")).collect();
    // storaged reads the values back to index them.
    let indexes =
        "CREATE TAG INDEX plain ON item(b, i8, i64, f, d, s(5), fs, ts, da, t, dt); CREATE TAG INDEX shapes ON item(g)";
    for (space, path) in each_path("INT64", &format!("CREATE TAG item({properties}); {indexes}")) {
        let run = space.start(&path, &[vertices("item", &format!("~id:long{columns}"))]);
        run.write(0, json!(rows));
        commit(&run).unwrap();
        let stored = space.vertices("item");
        assert_eq!(stored.len(), wanted.len(), "{path}");
        for (vertex, wanted) in stored.iter().zip(&wanted) {
            // As text, the two zeros differ.
            assert_eq!(json!(vertex.properties).to_string(), json!(wanted).to_string(), "{path}");
        }
    }
}

#[test]
fn any_bytes_are_stored_up_to_the_limit_of_a_row() {
    let (every_byte, longest) = ((0..=255).collect::<Vec<u8>>(), vec![b'x'; 4_000_000 - 2]);
    let values = [every_byte.clone(), longest.clone(), [&longest[..], b"x"].concat(), vec![0; 700_000]];
    for (space, path) in each_path("INT64", "CREATE TAG item(s string)") {
        let run = space.start(&path, &[vertices("item", "~id:long s:binary")]);
        let mut batch = run.batch(0, json!([[0, ""], [1, ""], [2, ""], [3, ""]]));
        let columns =
            vec![batch.rows[0].column(0).clone(), Arc::new(BinaryArray::from_iter_values(&values)) as ArrayRef];
        batch.rows[0] = RecordBatch::try_new(batch.rows[0].schema(), columns).unwrap();
        let rejected = run.sink.write(&batch).unwrap().rejected;
        assert_eq!(rejected.iter().map(|error| error.row).collect::<Vec<_>>(), [2, 3], "{path}");
        commit(&run).unwrap();
        let stored = space.vertices("item");
        let hex: String = every_byte.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!((stored.len(), &stored[0].properties["s"]), (2, &json!({"hex": hex})), "{path}");
        assert!(stored[1].properties["s"].as_str().unwrap().as_bytes() == longest, "{path}");
    }
}

#[test]
fn shapes_that_graphd_refuses_are_rejected_on_every_path() {
    let rows = json!([
        [0, "POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))"],
        [1, "polygon((0 0, 1 0, 1 0, 1 1, 0 0))"],
        [2, "POLYGON((0 0, 4 0, 4 4, 0 0), (1 -1, 2 1, 3 -1, 1 -1))"],
        [3, "LINESTRING(0 0, 180 0)"],
        [4, "POINT(0 91)"],
    ]);
    for (space, path) in each_path("INT64", "CREATE TAG place(g geography); CREATE TAG INDEX shapes ON place(g)") {
        let run = space.start(&path, &[vertices("place", "~id:long g:string")]);
        run.rejects(0, rows.clone(), &[(0, "g", "crosses itself"), (2, "g", "crosses itself"), (4, "g", "latitude")]);
        commit(&run).unwrap();
        let wanted = json!([[1, {"g": "POLYGON((0 0, 1 0, 1 1, 0 0))"}], [3, {"g": "LINESTRING(0 0, 180 0)"}]]);
        assert_eq!(space.stored_vertices("place"), wanted, "{path}");
    }
}

#[test]
fn extreme_ids_and_ranks_are_found_where_graphd_looks() {
    let key = || EdgeKey::Columns(Vec::new());
    for (space, path) in each_path("INT64", "CREATE EDGE link()") {
        let run = space.start(&path, &[edges("link", key(), "~from:long ~to:long ~key:long")]);
        let rows = json!([[i64::MIN, i64::MAX, -i64::MAX], [-1, i64::MIN, i64::MAX], [1, 2, i64::MIN]]);
        run.rejects(0, rows, &[(2, "~key", "rank")]);
        commit(&run).unwrap();
        assert_eq!(
            space.stored_edges("link"),
            json!([[i64::MIN, i64::MAX, -i64::MAX, {}], [-1, i64::MIN, i64::MAX, {}]])
        );
    }
    for (space, path) in each_path("FIXED_STRING(9)", "CREATE TAG item(n int64)") {
        let run = space.start(&path, &[vertices("item", "~id:string n:long")]);
        let ids = [("", ""), ("12345678", "12345678"), ("中文字", "中文字"), ("a\"\\\n", r#"a\"\\\n"#), ("a ", "a ")];
        let all = ids.iter().map(|(id, _)| *id).chain(["1234567890", "a\0"]);
        let rows = all.enumerate().map(|(n, id)| json!([id, n])).collect();
        run.rejects(0, rows, &[(5, "~id", "10 bytes"), (6, "~id", "NUL")]);
        commit(&run).unwrap();
        for (n, (_, escaped)) in ids.iter().enumerate() {
            assert_eq!(space.run(format!("FETCH PROP ON item \"{escaped}\" YIELD item.n")), [[json!(n)]], "{path}");
        }
    }
}
