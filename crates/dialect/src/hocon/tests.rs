use std::path::Path;

use ::hocon::HoconValue;
use graphferry_job::tree::Value;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn environment(name: &str) -> Option<String> {
    (name == "REGION").then(|| "north".to_owned())
}

fn read(text: &str, flavour: Flavour) -> Result<Node> {
    parse(&JobFile::new("job.conf", text), flavour, &environment).map(|(root, _)| root)
}

fn plain(node: &Node) -> serde_json::Value {
    match &node.value {
        Value::Text { text, .. } => json!(text),
        Value::List(items) => items.iter().map(plain).collect(),
        Value::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), plain(&entry.node))).collect(),
    }
}

/// What another implementation makes of a text.
fn reference(text: &str) -> Option<serde_json::Value> {
    fn plain(value: &HoconValue) -> serde_json::Value {
        match value {
            HoconValue::Scalar(scalar) => json!(scalar.raw),
            HoconValue::Array(items) => items.iter().map(plain).collect(),
            other => other.as_object().unwrap().iter().map(|(key, value)| (key.clone(), plain(value))).collect(),
        }
    }
    let config = ::hocon::parse_with_env(text, &[("REGION".to_owned(), "north".to_owned())].into()).ok()?;
    Some(config.keys().into_iter().map(|key| (key, plain(config.get(key).unwrap()))).collect())
}

fn refusal(text: &str) -> String {
    read(text, Flavour::Standard).err().expect("it is refused").to_string()
}

#[test]
fn agrees_with_another_implementation() {
    for text in [
        "{\"a\": [1, 2.50, true, null], \"b\": {\"c\": \"x\\ty\\u00e9\"}}",
        "# note\na = one two  three // note\nb\n{ c : /tmp/x, d = 10s, }\ne = [\n1\n,2,\n]",
        "a.b.c = 1\na { b { d = 2 } }\na.\"x.y\" = 3\nb { c = 1 }\nb = null\nb { d = 2 }",
        "a = \"\"\"x\n\"y\"\"\"\"\nb = \"p\"q\"r\" s",
        "a = ${b.c}\"/\"${REGION}\nb { c = 1, d = ${b.c} }\nb.c = 2\ne = ${?none}\nf = [${?none}]\ng = 1\ng = ${?none}",
        "a = [1]\na += 2\na = ${a} [3]\nb += x\np = x\np = ${p}y",
        "base { x = 1, y = 2 }\nlist = [${base} { y = 3 }]\nc = ${base} { z = ${base.x} }",
        "bar { a = ${foo.d}, b = 1 }\nbar.b = 3\nfoo { c = ${bar.b}, d = 2 }\nfoo.d = 4",
        "foo { a { c = 1 } }\nfoo = ${foo.a}\nfoo { a = 2 }\nhidden = ${none}\nhidden = 1",
    ] {
        assert_eq!(Some(plain(&read(text, Flavour::Standard).unwrap())), reference(text), "{text}");
    }
}

#[test]
fn keeps_order_positions_and_spelling() {
    let root = read("z = 007\na { y = 1e+5 }\nz = ~\nm = ${a} { x = ${m.y} }", Flavour::Standard).unwrap();
    assert_eq!(root.entries().iter().map(|entry| &*entry.key).collect::<Vec<_>>(), ["z", "a", "m"]);
    assert_eq!(plain(&root)["m"], json!({"y": "1e+5", "x": "1e+5"}));
    assert_eq!((root.find("a.y"), root.find("z")), (Position(2, 9), Position(3, 5)));
    assert!(!root.entries()[0].node.is_null());
}

#[test]
fn reads_seatunnel() {
    let given = variables(["n=3,names=[a, b]", "q=\"x,y=z\"", "empty="]).unwrap();
    let text = r#"env { job.mode = BATCH }
        source { Fake { row.num = ${n}, t = ${names}, sink { a = 1 } }
                 Fake { mode = ${env->job.mode}, s = "${q} ${now} ${empty: d } ${REGION} ${table_name:t}${none:}" } }"#;
    let source = json!([
        {"plugin_name": "Fake", "row.num": "3", "t": ["a", "b"], "sink": {"a": "1"}},
        {"plugin_name": "Fake", "mode": "BATCH", "s": "x,y=z ${now} d ${REGION} ${table_name:t}"},
    ]);
    let root = read(text, Flavour::SeaTunnel(&given)).unwrap();
    assert_eq!(plain(&root), json!({"env": {"job.mode": "BATCH"}, "source": source}));
    assert!(variables(["table_name=x"]).is_err() && variables(["a=1,2"]).is_err());
}

#[test]
fn says_what_is_wrong_and_where() {
    for (text, expected) in [
        ("a {\n b = 1", ":1:3: this bracket is never closed"),
        ("a = x@y", ":1:6: expected a comma or a new line here"),
        ("a = \"x\nb = 1", ":1:5: this text in quotes is not valid"),
        ("a\nb = 1", ":1:2: expected `=`, `:` or `{` here"),
        ("a = ${b}", ":1:5: `b` is not set"),
        ("a = ${b}\nb = ${a}", ":2:5: `a` depends on itself"),
        ("a { b = ${a} }", ":1:9: this value depends on itself"),
        ("include url(\"http://localhost/a\")", ":1:1: only local HOCON and JSON files can be included"),
    ] {
        assert_eq!(refusal(text), expected);
    }
}

#[test]
fn refuses_absurd_files() {
    for nested in ["[", "{a=", "{a.a.a"] {
        assert!(refusal(&format!("a = {}", nested.repeat(100_000))).contains("nested more than"));
    }
    for next in ["${@}${@}", "[${@},${@},${@},${@}]", "{ x = ${@}, y = ${@} }"] {
        let lines = (0..60).map(|n| format!("a{} = {}\n", n + 1, next.replace('@', &format!("a{n}"))));
        assert!(refusal(&format!("a0 = abc\n{}", lines.collect::<String>())).contains("too large"));
    }
    let keys: String = (0..1000).map(|n| format!("a{n} = 1\n")).collect();
    assert!(refusal(&format!("{} {{ {keys} }}", "k".repeat(100_000))).contains("too large"));
    let chain: String = (0..5000).map(|n| format!("a{n} = ${{a{}}}\n", n + 1)).collect();
    assert!(refusal(&chain).contains("too large"));
}

#[test]
fn includes_files_and_names_them() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let read = |text| parse(&JobFile::new(folder.path().join("job.conf"), text), Flavour::Standard, &environment);
    let place = |error: Error| match error.place {
        Some(Place::File { name, line, .. }) => (Path::new(&name).ends_with("more.conf"), line, error.message),
        _ => panic!("no place"),
    };
    write("more.conf", "x = 1\ny = ${x}${top}");
    let (root, includes) = read("top = t\na { include \"more\"\nx = 2 }\ninclude \"absent.conf\"").unwrap();
    assert_eq!(plain(&root)["a"], json!({"x": "2", "y": "2t"}));
    let blame = |key| place(includes.locate(root.find(key).refuse("bad", "")).err().unwrap());
    assert_eq!((blame("a.y"), blame("a.x")), ((true, 2, "bad".into()), (false, 3, "bad".into())));
    assert!(read("include required(\"absent.conf\")").is_err());

    write("more.conf", "\n\ninclude \"more.conf\"");
    let (named, line, message) = place(read("include \"more.conf\"").err().unwrap());
    assert!(named && line == 3 && message.ends_with("includes itself"));
    (0..20).for_each(|n| write(&format!("{n}.conf"), &format!("include \"{}\"\n", n + 1).repeat(9)));
    assert!(read("include \"0\"").err().unwrap().message.contains("too large"));
}

/// Blocks have keys of their own: the reference lets a block merge through a value that replaced it, as Lightbend's does not.
fn document() -> impl Strategy<Value = String> {
    let block = |field: BoxedStrategy<String>| {
        let field = (field, ",|\n| # note\n").prop_map(|(field, end)| field + &end);
        prop::collection::vec(field, 0..4).prop_map(|fields| format!("{{{}}}", fields.concat()))
    };
    let single = "([ab]\\.)?[xy]( = |:)([xyz]{1,2}( [xyz])?|[1-9]|null|\"[a #:]{0,3}\"|\\[(x,){0,2}\\])";
    let field = single.prop_recursive(3, 20, 4, move |inner| {
        let nested = ("[ab](\\.[ab])?( = |:| )", block(inner.clone())).prop_map(|(key, block)| key + &block);
        prop_oneof![nested, block(inner).prop_map(|block| format!("x = [{block}]"))]
    });
    block(field.boxed())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn agrees_on_random_documents(text in document()) {
        prop_assert_eq!(Some(plain(&read(&text, Flavour::Standard).unwrap())), reference(&text));
    }

    #[test]
    fn never_panics(text in r#"([ab.é{}\[\]=:,"\\ \n#]|\$\{\??[ab](\.a)?\}|\n[ab] ?\+?=|"""|->|1e\+|sink\{|include ){0,24}"#) {
        for flavour in [Flavour::Standard, Flavour::SeaTunnel(&Defines::new())] {
            prop_assert!(read(&text, flavour).err().is_none_or(|error| error.place.is_some()));
        }
    }
}
