//! However a file is cut, and wherever reading resumes, the rows are the same.

use fastrand::Rng;
use graphferry_connector::{Event, Source};

use super::{Content, Folder, content};

fn check(folder: &Folder, address: &str, rng: &mut Rng) -> Content {
    let whole = folder.read(address).unwrap().remove(0);
    let mut files = folder.open(address).unwrap();
    (files.settings.sizes.split, files.settings.sizes.event) = (rng.u64(1..120), rng.usize(1..60));
    let catalog = files.discover(&[]).unwrap();
    let cut = content(&files, &catalog, &catalog.tables[0]).unwrap();
    assert_eq!((&cut.table, &cut.rows, &cut.lines, &cut.bad), (&whole.table, &whole.rows, &whole.lines, &whole.bad));
    for split in &catalog.splits {
        let events =
            |cursor| files.read(split, cursor, &catalog.tables).unwrap().map(Result::unwrap).collect::<Vec<_>>();
        let all = events(None);
        for (index, event) in all.iter().enumerate() {
            let Event::Rows { cursor, .. } = event else { unreachable!() };
            assert_eq!(format!("{:?}", events(Some(cursor))), format!("{:?}", &all[index + 1..]));
        }
    }
    whole
}

fn pick(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn valid_csv_comes_back_as_it_was_written() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (mut text, mut rows, mut lines, mut line) = ("n,text\n".to_owned(), Vec::new(), Vec::new(), 2);
        for number in 0..30 {
            let value =
                format!("x{}", pick(&mut rng, &["a", "é", ",", "\"", "\n", "\r\n", "7,b\n", "long enough text"], 4));
            let quoted = value.contains([',', '"', '\n']) || rng.bool();
            let cell = if quoted { format!("\"{}\"", value.replace('"', "\"\"")) } else { value.clone() };
            text += &format!("{number},{cell}{}", ["\n", "\r\n", "\r"][rng.usize(..3)]);
            rows.push(format!("{number}|{value}"));
            lines.push(line);
            line += 1 + value.matches('\n').count() as u64;
        }
        let found = check(&Folder::new(&[("a.csv", text)]), "a.csv?multiline=true", &mut rng);
        assert_eq!((found.rows, found.lines), (rows, lines), "seed {seed}");
    }
}

#[test]
fn damaged_csv() {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let pieces = ["1", "2.5", "x", " ", ",", ",", "\"", "\n", "\n", "\r", "\r\n", "1,2\n", "1,2\n", "\\", "~"];
        let text = format!("a,b\n{}", pick(&mut rng, &pieces, 150));
        let bytes: Vec<u8> = text.bytes().map(|byte| if byte == b'~' { 0xc3 } else { byte }).collect();
        let option = ["", "escape=\\", "multiline=false", "comment=x"][rng.usize(..4)];
        check(&Folder::new(&[("a.csv", bytes)]), &format!("a.csv?header=true&{option}"), &mut rng);
    }
}

#[test]
fn json_lines_and_arrays() {
    let records = [r#"{"a":1}"#, r#"{"b":"x\"","a":2.5}"#, r#"{"c":[1],"d":{"e":"]"}}"#, "{}", r#"{"f":1,"f":2}"#, "7"];
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let mut chosen = vec![records[0]; 2];
        chosen.extend((0..20).map(|_| records[rng.usize(..records.len())]));
        let folder =
            Folder::new(&[("a.jsonl", chosen.join("\r\n")), ("a.json", format!("[{} ] ", chosen.join(",\r\n")))]);
        let (lines, array) = (check(&folder, "a.jsonl", &mut rng), check(&folder, "a.json", &mut rng));
        assert_eq!(lines.rows.len() + lines.bad.len(), chosen.len());
        assert_eq!((lines.bad_lines(), lines.rows, lines.lines), (array.bad_lines(), array.rows, array.lines));
    }
}

/// Reading also checks that the rows and rejects are as many as were announced.
#[test]
fn damaged_files_of_any_text_format() {
    let samples = [
        ("a.csv", "sep=;\nTitle\n\nid;price;day\n1;\"1.234,5\";31.01.2024 14:30\n2;7;1.2.2024 9:00\nTotal;9;\n"),
        ("a.csv", "~id,n:Int[],\"d:decimal(5,2)\",t:Date\n1,1;2,1.5,2024-03-01\n2,,x,\n"),
        ("a.tsv", ":START_ID(s)\t:END_ID(s)\t:TYPE\tw:float\n1\t2\tk\t0.5\n"),
        ("a.jsonl", "{\"a\":-1.5e3,\"b\":\"\\u00e9\\ud83d\\ude00\\n\",\"c\":[1,2]}\n{\"d\":{\"e\":[null,true]}}\n"),
        ("a.json", r#"{"total": 2, "data": [{"a": "2024-03-01T10:00:00Z", "b": ["x"]}, {"a": null}]}"#),
        ("a.xml?format=xml&row_tag=r", r#"<all><r a="1"><b>x &amp; y</b><b/></r><r><c><![CDATA[z]]></c></r></all>"#),
    ];
    for (address, sample) in samples {
        let (folder, name) = (Folder::new(&[("", ""); 0]), address.split('?').next().unwrap());
        graphferry_damage::survives(&[sample], 250, |bytes| {
            folder.write(name, bytes);
            folder.read(address).is_ok()
        });
    }
}
