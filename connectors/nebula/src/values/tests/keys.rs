//! Ids, ranks and their order.

use super::*;

fn reasons(elements: &Elements) -> Vec<(usize, String)> {
    let reason = |error: &graphferry_model::RowError| format!("{}: {}", error.column.as_ref().unwrap(), error.reason);
    elements.rejected.iter().map(|error| (error.row, reason(error))).collect()
}

#[test]
fn text_is_an_int64_id_only_in_plain_digits() {
    let (space, label) = (space(VidType::Int), label(Role::Vertices, Vec::new()));
    let ids = ["7", "0", "-9223372036854775808", "007", "+7", "-0", " 7", "7.0", "", "-", "9223372036854775808"];
    let elements = Elements::new(&space, &label, &batch(&[("~id", texts(ids))])).unwrap();
    let good: Vec<_> = elements.good.iter().map(|row| elements.key(*row).from).collect();
    assert_eq!(good, [7, 0, i64::MIN].map(Vid::Int));
    assert_eq!(
        reasons(&elements)[0],
        (3, "~id: the space's ids are INT64, and `007` is not one in plain digits".into())
    );
}

#[test]
fn a_text_id_fits_its_space_and_has_no_nul() {
    let (space, label) = (space(VidType::Text(8)), label(Role::Edges, Vec::new()));
    let from = StringArray::from(vec![Some("\0"), Some(""), Some("中文字"), Some("a\0"), None, Some("a "), Some("b")]);
    let rows =
        batch(&[("~from", Arc::new(from)), ("~to", longs([0, 12_345_678, 1, 1, 1, -5, 123_456_789]))]).slice(1, 6);
    let elements = Elements::keys_only(&space, &label, &rows).unwrap();
    let wanted = [
        (1, "~from: `中文字` has 9 bytes, and the space's ids hold at most 8"),
        (2, "~from: `a\\0` has a NUL byte, and the space's ids hold none"),
        (3, "~from: an id cannot be null"),
        (5, "~to: `123456789` has 9 bytes, and the space's ids hold at most 8"),
    ];
    assert_eq!(reasons(&elements), wanted.map(|(row, reason)| (row, reason.to_owned())));
    assert_eq!(elements.good, [0, 4]);
    assert_eq!(elements.key(4), Key { from: Vid::Text(b"a "), to: Vid::Text(b"-5"), rank: 0 });
}

#[test]
fn a_hashed_id_is_the_hash_of_its_text_which_is_kept() {
    let (space, mut label) = (space(VidType::Int), label(Role::Vertices, vec![property("id", Kind::String)]));
    label.rules = Rules { hashed: true, kept_in: Some("id".into()), ..Rules::default() };
    for ids in [longs([1]), texts(["1"])] {
        let elements = Elements::new(&space, &label, &batch(&[("~id", ids)])).unwrap();
        assert_eq!(elements.key(0).from, Vid::Int(-8_286_773_200_217_731_421));
        assert_eq!((&elements.given[..], elements.value(0, 0).as_str()), (&[0][..], Some("1")));
    }
}

#[test]
fn a_rank_is_a_long_or_a_fixed_hash() {
    let (space, mut label) = (space(VidType::Int), label(Role::Edges, vec![property("edge_id", Kind::String)]));
    let edges = |name, keys| batch(&[("~from", longs([1, 1])), ("~to", longs([2, 2])), (name, keys)]);
    let elements = Elements::new(&space, &label, &edges("~key", longs([-5, i64::MIN]))).unwrap();
    assert_eq!(elements.key(0).rank, -5);
    assert_eq!(reasons(&elements), [(1, "~key: nGQL cannot write the rank `-9223372036854775808`".into())]);

    label.rules.kept_in = Some("edge_id".into());
    let elements = Elements::new(&space, &label, &edges("~id", texts(["", "abc"]))).unwrap();
    // The published values of XXH3.
    assert_eq!(
        [0, 1].map(|row| elements.key(row).rank.cast_unsigned()),
        [0x2d06_8005_38d3_94c2, 0x78af_5f94_892f_3950]
    );
    assert_eq!(elements.value(1, 0).as_str(), Some("abc"));
}

#[test]
fn order_is_that_of_the_stored_keys() {
    let mut random = fastrand::Rng::with_seed(1);
    let label = label(Role::Edges, Vec::new());
    for (vid, partitions) in [(VidType::Int, 3), (VidType::Text(256), 2), (VidType::Text(9), 1000)] {
        let mut ids = || match vid {
            VidType::Int => longs((0..200).map(|_| random.i64(-2..2) << random.choice([0, 8, 60]).unwrap())),
            VidType::Text(_) => texts(
                (0..200).map(|_| "\x01é".chars().take(random.usize(..3)).collect::<String>().repeat(random.usize(..3))),
            ),
        };
        let (from, to) = (ids(), ids());
        let ranks = longs(
            (0..200).map(|_| (random.i64(-2..2) << random.choice([0, 7, 8, 40, 61]).unwrap()) + random.i64(-1..2)),
        );
        let space = Space { partitions, ..space(vid) };
        let elements =
            Elements::keys_only(&space, &label, &batch(&[("~from", from), ("~to", to), ("~key", ranks)])).unwrap();
        let padded = |id| match id {
            Vid::Int(id) => id.to_le_bytes().to_vec(),
            Vid::Text(id) => [id, &vec![0; 256 - id.len()]].concat(),
        };
        let order = elements.order(true);
        for (keys, reversed) in [(order.keys, false), (order.second.unwrap(), true)] {
            let key = |row| if reversed { elements.key(row).reversed() } else { elements.key(row) };
            let stored: Vec<_> = (0..200)
                .map(key)
                .map(|key| (key.from.partition(partitions), padded(key.from), key.rank, padded(key.to)))
                .collect();
            for (a, b) in (0..200).flat_map(|a| (0..a).map(move |b| (a, b))) {
                assert_eq!(keys.value(a).cmp(keys.value(b)), stored[a].cmp(&stored[b]));
            }
            assert!(keys.iter().flatten().all(|key| key.len() <= 27));
        }
    }
}

#[test]
fn a_bad_id_does_not_sort_as_a_good_one() {
    let (space, label) = (space(VidType::Text(8)), label(Role::Vertices, Vec::new()));
    let ids = Arc::new(StringArray::from(vec![Some(""), None, Some("")]));
    let order = Elements::keys_only(&space, &label, &batch(&[("~id", ids)])).unwrap().order(true);
    assert!(order.keys.value(0) != order.keys.value(1) && order.keys.value(0) == order.keys.value(2));
    assert!(order.second.is_none() && !order.apart);
}
