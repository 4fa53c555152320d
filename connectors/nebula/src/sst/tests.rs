//! Keys, rows and tables against what a server has stored and ingested.

use std::collections::{BTreeMap, HashMap};
use std::io::Cursor;

use graphferry_model::{Result, Type};
use serde_json::Value as Json;

use super::keys::{Family, Section, expand, shorten};
use super::rows::Layout;
use super::table::TableWriter;
use super::table_check::check;
use crate::schema::{Fallback, Kind, Property, VidType};
use crate::values::{Key, Vid};
use crate::wire::{Date, Duration, Geography, Time, Value};

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

fn bytes(hex: &Json) -> Vec<u8> {
    let hex = hex.as_str().unwrap();
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

/// The parts of a list between the commas that are not in brackets.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_between = move |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    };
    list.split(is_between).map(str::trim).filter(|part| !part.is_empty())
}

/// The last word before the first bracket, and what lies between that and the last one.
fn call(text: &str) -> (&str, &str) {
    let (name, rest) = text.split_once('(').unwrap();
    (name.trim().rsplit(' ').next().unwrap(), rest.rsplit_once(')').unwrap().0)
}

/// The literals that the recorded statements use.
fn literal(text: &str) -> Value<'static> {
    let numbers: Vec<u32> = text.split(|letter: char| !letter.is_ascii_digit()).flat_map(str::parse).collect();
    let date = |at: &[u32]| Date { year: at[0] as i16, month: at[1] as u8, day: at[2] as u8 };
    let time = |at: &[u32]| Time {
        hour: at[0] as u8,
        minute: at[1] as u8,
        second: at[2] as u8,
        micros: *at.get(3).unwrap_or(&0),
    };
    let line = |text: &str| -> Vec<[f64; 2]> {
        let numbers: Vec<f64> = text.split(['(', ')', ' ', ',']).flat_map(str::parse).collect();
        numbers.as_chunks().0.to_vec()
    };
    let shape = |shape| Value::Geography(std::borrow::Cow::Owned(shape));
    match text.split('(').next().unwrap() {
        "NULL" => Value::Null,
        "true" | "false" => Value::Bool(text == "true"),
        "date" => Value::Date(date(&numbers)),
        "time" => Value::Time(time(&numbers)),
        "datetime" => Value::DateTime(date(&numbers), time(&numbers[3..])),
        "duration" => {
            let parts: HashMap<_, _> =
                split(call(text).1.trim_matches(['{', '}'])).flat_map(|part| part.split_once(": ")).collect();
            let part = |unit| parts.get(unit).map_or(0, |count| count.parse::<i32>().unwrap());
            let (months, seconds) = (part("years") * 12 + part("months"), part("days") * 86_400 + part("seconds"));
            Value::Duration(Duration { months, seconds: seconds.into(), micros: part("microseconds") })
        }
        _ if text.contains("POINT") => shape(Geography::Point(line(text)[0])),
        _ if text.contains("LINESTRING") => shape(Geography::Line(line(text))),
        _ if text.contains("POLYGON") => shape(Geography::Polygon(vec![line(text)])),
        _ if text.starts_with('"') => Value::Bytes(serde_json::from_str::<String>(text).unwrap().into_bytes().into()),
        _ => text.parse().map_or_else(|_| Value::Float(text.parse().unwrap()), Value::Int),
    }
}

fn property(declaration: &str) -> Property {
    let words: Vec<_> = declaration.split(' ').collect();
    let kind: Kind = words[1].parse().unwrap();
    let default = declaration.split_once("DEFAULT ").map(|(_, value)| Fallback::Constant(literal(value)));
    let nullable = !declaration.contains("NOT NULL");
    Property { name: words[0].to_owned(), kind, nullable, default, comment: None, ty: Type::Text }
}

/// The row that an INSERT of these values stores; `None` if the server cuts one of them.
fn row(properties: &[Property], version: i64, names: &str, values: &str) -> Option<Vec<u8>> {
    let index = |name| properties.iter().position(|property| property.name == name).unwrap();
    let mut values: Vec<_> = split(names).map(index).zip(split(values).map(literal)).collect();
    for (index, property) in properties.iter().enumerate().filter(|(_, it)| split(names).all(|name| name != it.name)) {
        values.push((
            index,
            if let Some(Fallback::Constant(value)) = &property.default { value.clone() } else { Value::Null },
        ));
    }
    let (layout, mut row) = (Layout::new(properties, version), Vec::new());
    layout.start(&mut row);
    values.iter().try_for_each(|(property, value)| layout.set(*property, value, &mut row))?;
    assert_eq!(layout.check(&[&row[..], &[0; 8]].concat()), Some(&row[..]));
    Some(row)
}

fn vid(text: &str) -> Vid<'_> {
    text.parse().map_or(Vid::Text(text.trim_matches('"').as_bytes()), Vid::Int)
}

#[test]
fn keys_and_rows_are_those_that_inserts_store() {
    let vectors: Json = serde_json::from_str(include_str!("../../../../vectors/nebula/kv.json")).unwrap();
    let (mut compared, mut cut) = (0, 0);
    for space in items(&vectors["spaces"]) {
        let (partitions, ids) = if space["space"] == "kv_str" { (7, VidType::Text(12)) } else { (10, VidType::Int) };
        let ddl = items(&space["ddl"]).flat_map(Json::as_str).skip(1).filter(|ddl| !ddl.contains("INDEX")).map(call);
        let mut labels: HashMap<_, (Vec<_>, i64)> =
            ddl.map(|(name, list)| (name, (split(list).map(property).collect(), 0))).collect();
        for step in items(&space["steps"]) {
            let statement = step["statement"].as_str().unwrap();
            if statement.starts_with("ALTER") {
                let ((change, declaration), (properties, version)) =
                    (call(statement), labels.get_mut("altered").unwrap());
                // The one property that changes is the last.
                properties.retain(|property| Some(&*property.name) != declaration.split(' ').next());
                properties.extend((change != "DROP").then(|| property(declaration)));
                *version += 1;
            }
            let Some((head, elements)) = statement.split_once(" VALUES ") else { continue };
            let ((label, names), mut ours) = (call(head), BTreeMap::new());
            for (element, values) in split(elements).map(|text| text.split_once(':').unwrap()) {
                let Some(row) = row(&labels[label].0, labels[label].1, names, call(values).1) else {
                    cut += 1;
                    continue;
                };
                let (ends, rank) = element.split_once('@').unwrap_or((element, "0"));
                let (from, to) = ends.split_once("->").unwrap_or((ends, ends));
                let key = Key { from: vid(from), to: vid(to), rank: rank.parse().unwrap() };
                let copies = match space["edge_types"][label].as_i64() {
                    Some(id) => vec![(Family::Edge, key, id), (Family::Edge, key.reversed(), -id)],
                    None => vec![(Family::Tag, key, space["tag_ids"][label].as_i64().unwrap())],
                };
                for (family, key, id) in copies {
                    let (mut short, mut stored) = (Vec::new(), Vec::new());
                    shorten(family, key, id as i32, &mut short);
                    expand(Section { family, part: key.from.partition(partitions) }, ids, &short, &mut stored).unwrap();
                    ours.insert(stored, row.clone());
                }
            }
            let timeless = |value: Vec<u8>| value[..value.len() - 8].to_vec();
            let theirs = items(&step["put"]).filter(|put| put["kind"] != "index" && !ours.is_empty());
            assert_eq!(
                ours,
                theirs.map(|put| (bytes(&put["key"]), timeless(bytes(&put["value"])))).collect(),
                "{statement}"
            );
            compared += ours.len();
        }
    }
    assert_eq!((compared, cut), (54, 1));
}

#[test]
fn a_version_takes_as_many_bytes_as_at_the_server() {
    for (version, header) in
        [(255, &[9, 255][..]), (256, &[10, 0, 1]), (65_534, &[10, 254, 255]), (65_535, &[11, 255, 255, 0])]
    {
        assert_eq!(row(&[], version, "", "").unwrap(), header);
    }
}

#[test]
fn a_row_that_would_end_storaged_fails_the_check() {
    let properties = [property("n int8"), property("s string")];
    let sound = [row(&properties, 1, "n, s", "1, \"ab\"").unwrap(), vec![0; 8]].concat();
    let layout = Layout::new(&properties, 1);
    // The header, the version, the string's offset and its length.
    for at in [0, 1, 4, 7, 8, 11] {
        let mut damaged = sound.clone();
        damaged[at] ^= 0x80;
        assert_eq!(layout.check(&damaged), None, "{at}");
    }
    assert!((0..sound.len()).all(|length| layout.check(&sound[..length]).is_none()));
}

fn read(table: &[u8]) -> Result<Entries> {
    let mut entries = Vec::new();
    check(Cursor::new(table), |key, value| {
        entries.push((key.to_vec(), value.to_vec()));
        Ok(())
    })?;
    Ok(entries)
}

fn write(entries: &Entries) -> Vec<u8> {
    let mut table = Vec::new();
    let mut writer = TableWriter::new(&mut table);
    entries.iter().for_each(|(key, value)| writer.add(key, value, None).unwrap());
    assert_eq!(writer.finish().unwrap(), entries.len() as u64);
    table
}

#[test]
fn the_check_passes_the_tables_that_a_server_took_and_no_others() {
    let vectors: Json = serde_json::from_str(include_str!("../../../../vectors/nebula/sst.json")).unwrap();
    let mut passed = 0;
    for case in items(&vectors["cases"]) {
        let name = case["case"].as_str().unwrap();
        // Two of these are harmless, but not what is written here.
        let is_unfit = ["without", "wrong", "descending", "version 5"].iter().any(|word| name.contains(word));
        for file in items(&case["files"]) {
            let entries: Entries = items(&file["entries"]).map(|entry| (bytes(&entry[0]), bytes(&entry[1]))).collect();
            assert_eq!(read(&bytes(&file["hex"])).ok(), (!is_unfit).then_some(entries), "{name}");
            passed += usize::from(!is_unfit);
        }
    }
    assert_eq!(passed, 4);
}

#[test]
fn tables_read_back_unless_they_are_damaged() {
    let mut random = fastrand::Rng::with_seed(2);
    // Some blocks compress and some do not, and some values are larger than a block.
    let mut entry = |number: u32| {
        let (length, noise) = (if number % 400 == 9 { 70_000 } else { random.usize(..40) }, number % 800 < 400);
        let key = [&(number * 3).to_be_bytes()[..], &[0; 20]].concat();
        (key, (0..length).map(|_| if noise { random.u8(..) } else { 7 }).collect())
    };
    let mut entries: Entries = (0..1200).map(&mut entry).collect();
    let table = write(&entries);
    assert_eq!(read(&table).unwrap(), entries);
    for at in (0..table.len() - 53).step_by(7919).chain(table.len() - 400..table.len() - 50).chain([table.len() - 1]) {
        let mut damaged = table.clone();
        damaged[at] ^= 4;
        assert!(read(&damaged).is_err() && read(&table[..at]).is_err(), "{at}");
    }
    // Within a block, at the start of one, and at a restart.
    for at in [5, 10, 26] {
        let sound = std::mem::replace(&mut entries[at].0, vec![0; 24]);
        assert!(read(&write(&entries)).is_err(), "{at}");
        entries[at].0 = sound;
    }
}
