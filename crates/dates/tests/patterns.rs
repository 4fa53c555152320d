//! Patterns and zones, against what Java gives.

use graphferry_dates::{Moment, Pattern, Zone};

fn zone(name: &str) -> Zone {
    name.parse().unwrap()
}

#[test]
fn every_letter_writes_as_in_java() {
    let moment = Moment::at("2024-12-29T16:05:09.123456".parse().unwrap(), zone("Asia/Shanghai")).unwrap();
    for (pattern, text) in [
        ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-12-30T00:05:09.123+08:00"),
        ("G y yy uuuu YYYY w W F D Q QQQ", "AD 2024 24 2024 2025 1 5 5 365 4 Q4"),
        ("M MMM MMMM E EEEE e y u", "12 Dec December Mon Monday 2 2024 1"),
        ("h K k a m s S SSSSSS n A", "12 0 24 AM 5 9 1 123456 123456000 309123"),
        ("VV z O X xx Z ZZZZ", "Asia/Shanghai CST GMT+8 +08 +0800 +0800 GMT+08:00"),
        ("yyyy年M月d日 h 'o''clock' ''", "2024年12月30日 12 o'clock '"),
    ] {
        let mut written = String::new();
        pattern.parse::<Pattern>().unwrap().write(&moment, &mut written).unwrap();
        assert_eq!(written, text);
    }
    let (day, mut written) = (Moment { date: moment.date, ..Moment::default() }, String::new());
    "d/M[ HH:mm]".parse::<Pattern>().unwrap().write(&day, &mut written).unwrap();
    assert_eq!(written, "30/12");
    assert!("HH".parse::<Pattern>().unwrap().write(&day, &mut written).is_err());
}

#[test]
fn text_is_read_whole_or_not_at_all() {
    let home = zone("GMT+8");
    for (pattern, text, utc) in [
        ("yyyyMMddHHmmssSSS", "20240301100000250", "2024-03-01 02:00:00.250"),
        ("yyyy/MM/dd[ HH:mm]", "2024/3/1", "2024-02-29 16:00:00"),
        ("yyyy-MM-dd||dd MMM yy h:mm a", "01 mar 99 12:30 AM", "1999-02-28 16:30:00"),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Fri Mar 01 10:00:00 CST 2024", "2024-03-01 02:00:00"),
        ("yyyy-MM-dd'T'HH:mmXXX", "2024-03-01T10:00Z", "2024-03-01 10:00:00"),
        ("yyyy-DDD HH Z", "2024-061 10 -0130", "2024-03-01 11:30:00"),
        ("yyyy-MM-dd HH:mm VV", "2024-03-31 02:30 Europe/Berlin", "2024-03-31 01:30:00"),
        ("yyyy-MM-dd HH:mm VV", "2024-10-27 02:30 Europe/Berlin", "2024-10-27 00:30:00"),
        ("yyyy-MM-dd", "2023-02-29", ""),
        ("yyyy-MM-dd", "2024-03-01 10:00", ""),
        ("yyyy-MM-dd", "24-03-01", ""),
        ("EEE yyyy-MM-dd", "Mon 2024-03-01", ""),
    ] {
        let read = pattern.parse::<Pattern>().unwrap().read(text.as_bytes(), home);
        assert_eq!(read.map(|moment| moment.utc(home).unwrap().to_string()).unwrap_or_default(), utc, "{text}");
    }
    assert_eq!("yyyy-MM-dd".parse::<Pattern>().unwrap().strict().read(b"2024-3-1", home), None);
}

#[test]
fn mistakes_are_named() {
    assert!("yyyy-MM-ddTHH".parse::<Pattern>().unwrap_err().message.contains("'T'"));
    assert!("yyyy 'at".parse::<Pattern>().unwrap_err().message.contains("not closed"));
    assert!("GMT+25".parse::<Zone>().is_err() && "".parse::<Zone>().is_err());
    assert_eq!([zone("UTC+08:00"), zone("+0800"), zone("gmt+8")], [zone("GMT+8"); 3]);
}

#[test]
fn nothing_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |letters: &str| -> String {
        let letters: Vec<char> = letters.chars().collect();
        (0..random.usize(..8))
            .map(|_| letters[random.usize(..letters.len())].to_string().repeat(random.usize(1..6)))
            .collect()
    };
    let moment = Moment::at("2024-12-29T16:05:09".parse().unwrap(), zone("local")).unwrap();
    for _ in 0..20_000 {
        let Ok(pattern) = text("GyuYMdDQwWEeFahKkHmsSnNAVzOXxZ[]'-:|é").parse::<Pattern>() else { continue };
        let mut written = String::new();
        pattern.write(&moment, &mut written).unwrap();
        for text in [written, text("0129+-:ZPMé")] {
            pattern.read(text.as_bytes(), Zone::default()).map(|moment| moment.utc(zone("Asia/Tokyo")));
        }
    }
}
