//! `verify` and `sync`.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::suite::{Case, Element, Outcome, Target};

impl Outcome {
    /// Each difference that `verify` has listed, as `extra item 7` or `differing link 1 2 weight`, in order.
    pub fn differences(&self) -> Vec<String> {
        let words = |difference: &Value| {
            let key = difference["key"].as_object().unwrap().iter().filter(|(name, _)| !name.ends_with("label"));
            let names = difference["properties"].as_array().into_iter().flatten().map(|property| &property["name"]);
            let all = [&difference["difference"], &difference["table"]].into_iter().chain(key.map(|(_, value)| value));
            all.chain(names).map(crate::suite::element::text).collect::<Vec<_>>().join(" ")
        };
        let mut all: Vec<String> =
            self.report["differences"].as_array().expect("a verdict").iter().map(words).collect();
        all.sort();
        all
    }

    /// Panics unless `sync` has inserted, updated and deleted so many elements, and sent nothing else.
    #[track_caller]
    pub fn changed(self, counts: [u64; 3]) -> Self {
        let this = self.exits(0);
        let total =
            |name| this.report["changes"].as_array().unwrap().iter().map(|it| it[name].as_u64().unwrap()).sum::<u64>();
        assert_eq!(["inserted", "updated", "deleted"].map(total), counts, "{}", this.output);
        assert_eq!(this.report["written"], counts.iter().sum::<u64>(), "{}", this.output);
        this
    }
}

fn item(id: u32, name: impl Into<Value>, stock: u32) -> Element {
    Element::vertex("item", id).with("name", name).with("stock", stock)
}

fn link(label: &str, from: u32, to: u32, weight: u32) -> Element {
    Element::edge(label, ("item", from), ("item", to)).with("weight", weight)
}

fn items(table: &str) -> Value {
    json!({"label": "item", "table": table, "id": "id"})
}

fn links(label: &str, table: &str, more: Value) -> Value {
    let end = |id| json!({"label": "item", "id": id});
    let mut mapping = json!({"label": label, "table": table, "from": end("src"), "to": end("dst")});
    mapping.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    mapping
}

pub fn corruptions_are_found_and_repaired(case: &mut Case<impl Target>) {
    let job = json!({"vertices": [items("item.csv")], "edges": [links("link", "link.csv", json!({}))]});
    case.write("item.csv", "id,name,stock\n1,bolt,10\n2,,20\n3,\"\",30\n4,nut,40\n");
    case.write("link.csv", "src,dst,weight\n1,2,5\n2,3,6\n3,4,7\n");
    let vertices = [item(1, "bolt", 10), item(2, Value::Null, 20), item(3, "", 30), item(4, "nut", 40)];
    let expected = [&vertices[..], &[link("link", 1, 2, 5), link("link", 2, 3, 6), link("link", 3, 4, 7)]].concat();
    let verify = |flags: &[&str]| case.command(&[&["verify", "job.yaml"], flags].concat());
    case.job(job.clone());
    case.run("").finished(7, 0, 0);
    let tables = verify(&[]).exits(0).report["tables"].clone();
    assert_eq!([&tables[0]["source"], &tables[0]["target"], &tables[1]["source"], &tables[1]["target"]], [4, 4, 3, 3]);

    case.write("wrong.csv", "id,name,stock\n1,bolt,11\n2,\"\",20\n3,,30\n9,stray,90\n");
    case.write("wrong_links.csv", "src,dst,weight,op\n2,3,,delete\n3,4,8,upsert\n4,1,9,upsert\n");
    case.job(
        json!({"vertices": [items("wrong.csv")], "edges": [links("link", "wrong_links.csv", json!({"op": "op"}))]}),
    );
    case.run("").finished(7, 0, 0);
    case.job(job);
    let found = verify(&[]).exits(3).differences();
    let (extras, others) = (["extra item 9", "extra link 4 1"], ["missing link 2 3"]);
    let differing =
        ["differing item 1 stock", "differing item 2 name", "differing item 3 name", "differing link 3 4 weight"];
    assert_eq!(found, [&differing[..], &extras, &others].concat());

    assert_eq!(verify(&["--repair"]).exits(3).report["repair"]["written"], 5);
    case.assert_holds(&[&expected[..], &[item(9, "stray", 90), link("link", 4, 1, 9)]].concat());
    assert_eq!(verify(&[]).exits(3).differences(), extras);
    assert_eq!(verify(&["--repair", "--delete-extras"]).exits(0).report["repair"]["written"], 2);
    case.assert_holds(&expected);
    verify(&[]).exits(0);
}

pub fn a_sync_writes_only_what_has_changed(case: &mut Case<impl Target>) {
    let edges = [
        links("link", "link.csv", json!({})),
        links("keyed", "keyed.csv", json!({"key": "weight"})),
        links("named", "named.csv", json!({"id": "name"})),
        links("twin", "twin.csv", json!({})),
    ];
    case.job(json!({"vertices": [items("item.csv")], "edges": edges}));
    let day = |items: &str, [link, keyed, named, twin]: [&str; 4]| {
        case.write("item.csv", format!("id,name,stock\n{items}"));
        for (label, rows) in [("link", link), ("keyed", keyed), ("twin", twin)] {
            case.write(&format!("{label}.csv"), format!("src,dst,weight\n{rows}"));
        }
        case.write("named.csv", format!("src,dst,weight,name\n{named}"));
        case.command(&["sync", "job.yaml", "--max-deletes", "100%"])
    };
    let first = ["1,2,5\n2,3,6\n1,3,7\n", "1,2,1\n1,2,2\n", "1,2,1,a\n1,2,2,b\n", "1,2,1\n1,2,1\n1,2,1\n1,2,2\n"];
    day("1,bolt,10\n2,nut,20\n3,screw,30\n", first).changed([14, 0, 0]);
    day("3,screw,30\n2,nut,20\n1,bolt,10\n", first).changed([0, 0, 0]);
    case.command(&["verify", "job.yaml"]).exits(0);

    let second = ["1,2,50\n2,4,8\n", "1,2,2\n1,2,3\n", "2,1,1,a\n1,2,20,b\n", "1,2,1\n1,2,3\n"];
    // The twin that stays is written again, since it stands for all three.
    day("1,bolt,10\n2,,21\n4,rivet,40\n", second).changed([5, 4, 8]);
    let vertices = [item(1, "bolt", 10), item(2, Value::Null, 21), item(4, "rivet", 40)];
    let edges = [
        [link("link", 1, 2, 50), link("link", 2, 4, 8)],
        [link("keyed", 1, 2, 2), link("keyed", 1, 2, 3)],
        [link("named", 2, 1, 1), link("named", 1, 2, 20)],
        [link("twin", 1, 2, 1), link("twin", 1, 2, 3)],
    ];
    // Stores keep an edge's id and key in places of their own.
    let mut found = case.target.read();
    found
        .iter_mut()
        .for_each(|it| it.properties.retain(|name, _| ["name", "stock", "weight"].contains(&name.as_str())));
    crate::suite::assert_same(&found, &[&vertices[..], edges.as_flattened()].concat());
    case.command(&["verify", "job.yaml"]).exits(0);
}

/// Copies a graph from each store to each other one, and verifies that.
pub fn copies_between_stores_verify(case: &Case<impl Target>, stores: &mut [&mut dyn Target]) {
    let mut people = "id,name,age,score,born,seen,active,price,tags\n".to_owned();
    let mut knows = "src,dst,weight\n".to_owned();
    for id in 0..20 {
        let (name, tags) = (["Ann", "\"\"", "", "北京"][id % 4], ["[]", "[1]", "\"[3,1]\"", ""][id % 4]);
        let day = format!("2024-03-{:02}", id + 1);
        writeln!(people, "p{id},{name},{id},{id}.1,{day},{day}T10:00:00.5Z,{},{id}.50,{tags}", id % 2 == 0).unwrap();
        writeln!(knows, "p{id},p{},{}", (id + 1) % 20, id % 3).unwrap();
    }
    case.write("person.csv", people);
    case.write("city.csv", "id,name\nc1,Bern\nc2,\n");
    case.write("knows.csv", knows);
    case.write("visited.csv", "src,dst,weight\np1,c1,1\np1,c1,1\np1,c1,2\np2,c2,\n");
    case.write("lives.csv", "src,dst,year\np1,c1,2020\np1,c1,2024\n");
    case.write("pays.csv", "src,dst,code\np1,p2,x\np1,p2,y\n");
    let edges = |label: &str, to: &str| {
        json!({"label": label, "table": format!("{label}.csv"),
            "from": {"label": "person", "id": "src"}, "to": {"label": to, "id": "dst"}})
    };
    let types = json!({"age": "short", "score": "float", "price": "decimal(6,2)", "tags": "list<long>"});
    let mut job = json!({
        "vertices": [{"label": "person", "table": "person.csv", "id": "id", "types": types},
            {"label": "city", "table": "city.csv", "id": "id"}],
        "edges": [edges("knows", "person"), edges("visited", "city"), edges("lives", "city"), edges("pays", "person")],
    });
    (job["edges"][2]["key"], job["edges"][3]["id"]) = ("year".into(), "code".into());
    let count = |verdict: &Value| -> u64 {
        verdict["tables"].as_array().unwrap().iter().map(|table| table["target"].as_u64().unwrap()).sum()
    };
    for from in 0..stores.len() {
        stores[from].clear();
        let source = stores[from].as_source(&stores[from].url());
        job["target"] = stores[from].url().into();
        case.write("job.yaml", job.to_string());
        case.run("").finished(50, 0, 0);
        assert_eq!(count(&case.command(&["verify", "job.yaml"]).exits(0).report), 50, "{source}");
        for to in (0..stores.len()).filter(|to| *to != from) {
            stores[to].clear();
            let target = stores[to].url();
            let copied = case.command(&["copy", &source, &target, "--verify"]);
            assert_eq!(copied.code, Some(0), "from {source} to {target}:\n{}", copied.output);
            assert_eq!(count(&copied.report["verify"]), 50, "from {source} to {target}");
        }
    }
}
