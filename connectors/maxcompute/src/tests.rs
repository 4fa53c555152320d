//! Downloads that are damaged.

use graphferry_damage::survives;

use crate::records::{Next, Records};
use crate::types::Kind;
use crate::values::Values;

#[test]
fn damaged_values_give_errors() {
    let samples: [(&str, &[u8]); 8] = [
        ("tinyint", b"\x05"),
        ("datetime", b"\x80\x80\x80\x01"),
        ("timestamp", b"\x80\x01\xd0\x0f"),
        ("decimal(10,2)", b"\x041.50"),
        ("array<string>", b"\x03\0\x02ab\x01\0\0"),
        ("vector<float,2>", b"\x02\0\0\0\0\0\0\x80\x3f"),
        ("map<string,array<date>>", b"\x01\0\x01k\x01\0\x02\0\x02\x01"),
        ("struct<a:boolean,b:decimal,c:double>", b"\0\x01\0\x02-7\x01"),
    ];
    for (name, sample) in samples {
        let kind = Kind::parse(name, false).unwrap();
        survives(&[sample], 2000, |bytes| {
            let mut values = Values::new(&kind);
            values.read(&mut Records::new(bytes), &mut None).is_ok() && values.finish().is_ok()
        });
    }
    survives(&samples.map(|(name, _)| name), 5000, |name| Kind::parse(&String::from_utf8_lossy(name), true).is_some());
}

#[test]
fn a_damaged_download_never_gives_other_records() {
    let number = |field: u64, value: u32| [varint(field << 3), varint(value.into())].concat();
    let crc = crc32c::crc32c(b"\x01\0\0\0text");
    let record = [b"\x0a\x04text".to_vec(), number(33_553_408, crc)].concat();
    let footer = [number(33_554_430, 4), number(33_554_431, crc32c::crc32c(&crc.to_le_bytes().repeat(2)))].concat();
    let read = |bytes: &[u8]| {
        let (mut records, mut texts) = (Records::new(bytes), Vec::new());
        loop {
            match records.next().ok()? {
                Next::Field(_) => texts.push(records.bytes().ok()?.to_vec()),
                Next::EndOfRecord => {}
                Next::End { is_whole } => return is_whole.then_some(texts),
            }
        }
    };
    let download = [record.repeat(2), footer].concat();
    survives(&[download], 10_000, |bytes| read(bytes).inspect(|texts| assert_eq!(texts, &[b"text"; 2])).is_some());
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}
