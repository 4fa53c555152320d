use graphferry_model::Type;

use crate::ty;

#[test]
fn names_read_back() {
    for name in ["boolean", "long", "decimal(18,2)", "list<set<uuid>>", "json", "arrow:UInt64", "list<arrow:UInt64>"] {
        assert_eq!(ty(name).to_string(), name);
        assert_eq!(Type::of_field(&ty(name).field("a")), ty(name));
    }
    assert_eq!(ty(" List<BIGINT> "), ty("list<long>"));
    assert_eq!(ty("Decimal( 5 )"), Type::Decimal(5, 0));
}

#[test]
fn bad_names_are_refused_with_help() {
    assert_eq!("strng".parse::<Type>().unwrap_err().help.unwrap(), "did you mean `string`?");
    for name in ["", "decimal(0,0)", "decimal(39,0)", "decimal(2,3)", "list<>", "list<int", "liséé<int>"] {
        assert!(name.parse::<Type>().is_err(), "{name}");
    }
    assert!(format!("{}int{}", "list<".repeat(10_000), ">".repeat(10_000)).parse::<Type>().is_err());
}

#[test]
fn widening_keeps_the_kind() {
    for (a, b, both) in [
        ("byte", "long", Some("long")),
        ("int", "double", Some("double")),
        ("date", "datetime", Some("datetime")),
        ("list<int>", "list<long>", Some("list<long>")),
        ("list<int>", "set<int>", None),
        ("datetime", "timestamp", None),
        ("int", "string", None),
    ] {
        assert_eq!(ty(a).widen(&ty(b)), both.map(ty), "{a} and {b}");
        assert_eq!(ty(b).widen(&ty(a)), both.map(ty), "{b} and {a}");
    }
}
