use chrono::{Days, NaiveDate};
use graphferry_model::parse::{self, Moment};

#[test]
fn integers_agree_with_the_standard_library() {
    let limits = ["9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809"];
    for text in ["0", "-7", "+7", "007", "", "-", "1.0", " 1", "1e3", "٣", "999999999999999999"].iter().chain(&limits)
    {
        assert_eq!(parse::integer(text.as_bytes()), text.parse().ok(), "{text}");
    }
}

#[test]
fn doubles_refuse_overflow_but_take_infinity() {
    assert_eq!(parse::double(b"-.5e1"), Some(-5.0));
    assert_eq!(parse::double(b"-Infinity"), Some(f64::NEG_INFINITY));
    assert!(parse::double(b"NaN").unwrap().is_nan());
    for text in ["1e999", "", ".", "-", "e5", "1e", "1,5", "0x10", "1 "] {
        assert_eq!(parse::double(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn dates_agree_with_chrono() {
    let epoch = NaiveDate::from_ymd_opt(1970, 1, 1).unwrap();
    for step in 0..50_000 {
        let date = NaiveDate::from_ymd_opt(-500, 1, 1).unwrap() + Days::new(step * 97);
        assert_eq!(parse::date(date.to_string().as_bytes()).map(i64::from), Some((date - epoch).num_days()), "{date}");
    }
    assert_eq!(parse::date(b"1970/1/2"), Some(1));
    for text in ["2023-02-29", "1900-02-29", "2024-13-01", "2024-01-00", "2024-01/01", "01/02/2024", "2024-01-011"] {
        assert_eq!(parse::date(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn times_are_never_cut() {
    assert_eq!(parse::time(b"0:01"), Some(60_000_000));
    assert_eq!(parse::time(b"00:00:01.500000000000"), Some(1_500_000));
    for text in ["00:00:01.0000001", "00:00:01.0000000001", "24:00", "00:60", "00:00:60", "00:00:01.", "12"] {
        assert_eq!(parse::time(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn zones_are_applied() {
    assert_eq!(parse::moment(b"1970-01-01"), Some(Moment { micros: 0, zoned: false }));
    for clock in ["T00:00Z", " 08:00:00+08", "T05:30+0530", "T01:00:00.0 +01:00", " 00:00:00 UTC"] {
        let text = format!("1970-01-01{clock}");
        assert_eq!(parse::moment(text.as_bytes()), Some(Moment { micros: 0, zoned: true }), "{text}");
    }
    assert_eq!(parse::moment(b"1970-01-01T00:00-01:00").unwrap().micros, 3_600_000_000);
    assert_eq!(parse::moment(b"1970-01-01T00:00 CST"), None);
}

#[test]
fn whole_numbers_are_read_as_the_standard_library_reads_them() {
    let limits = ["9223372036854775807", "9223372036854775808", "9223372036854775809", "9999999999999999999"];
    for digits in limits.iter().flat_map(|limit| (0..=limit.len()).map(|length| &limit[..length])) {
        for sign in ["", "-", "+", "-000"] {
            let text = format!("{sign}{digits}").into_bytes();
            let spoilt = (0..text.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)));
            for text in spoilt.map(|(at, byte)| [&text[..at], &[byte], &text[at + 1..]].concat()) {
                let expected = str::from_utf8(&text).ok().and_then(|text| text.parse().ok());
                assert_eq!(parse::integer(&text), expected, "{text:?}");
            }
        }
    }
}
