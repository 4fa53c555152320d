//! `kv.json`, `partitions.json` and `sst.json`.

use std::collections::BTreeMap;

use super::*;

/// In hexadecimal, without a row's write time.
fn masked((key, value): (Vec<u8>, Vec<u8>)) -> (String, String) {
    (hex(&key), hex(&value[..value.len() - if key[0] == 3 { 0 } else { 8 }]))
}

#[test]
fn statements_store_the_recorded_keys_and_rows() {
    let (server, kv, mut differences) = (Nebula::start(prompt()).unwrap(), recording("kv"), Differences::default());
    let root = Login::root(&server);
    for space in list(&kv["spaces"]) {
        root.set_up(&space["ddl"], space["space_id"].as_i64().unwrap());
        // Left out: the entries of the index `a_g`, because the stand-in computes no S2 cells.
        let shapes = space["index_ids"]["a_g"].as_u64().map(|id| id as u8);
        let compared = |(key, _): &(Vec<u8>, _)| key[0] != 3 || Some(key[4]) != shapes;
        let mut expected = BTreeMap::new();
        for step in list(&space["steps"]) {
            let statement = text(&step["statement"]);
            differences.check(statement, sorted(root.rows(statement)), sorted(list(&step["rows"]).to_vec()));
            expected.retain(|key: &String, _| !list(&step["removed"]).contains(&json!(key)));
            expected.extend(
                list(&step["put"])
                    .iter()
                    .map(|put| (unhex(&put["key"]), unhex(&put["value"])))
                    .filter(compared)
                    .map(masked),
            );
            let ours: BTreeMap<_, _> =
                server.entries(text(&space["space"])).into_iter().filter(compared).map(masked).collect();
            assert_eq!(ours, expected, "after {statement}");
        }
    }
    differences.none();
}

#[test]
fn ids_go_to_the_recorded_partitions() {
    let (server, partitions, mut differences) =
        (Nebula::start(prompt()).unwrap(), recording("partitions"), Differences::default());
    let root = Login::root(&server);
    for count in ["7", "10", "100"] {
        for (space, kind) in [("numbers", "INT64"), ("texts", "FIXED_STRING(64)")] {
            root.rows(&format!("CREATE SPACE {space}{count}(partition_num={count}, vid_type={kind})"));
            root.rows(&format!("USE {space}{count}; CREATE TAG t()"));
        }
    }
    for case in list(&partitions["examples"]) {
        let vid = &case["vid"];
        for (count, part) in case["part"].as_object().unwrap() {
            let space = format!("{}{count}", if vid.is_string() { "texts" } else { "numbers" });
            root.rows(&format!("USE {space}; INSERT VERTEX t() VALUES {vid}:()"));
            differences.check(case, &json!(server.entries(&space)[0].0[1]), part);
            root.rows(&format!("DELETE VERTEX {vid}"));
        }
        if let Some(hash) = case.get("hash") {
            differences.check(case, &root.plain(&format!("YIELD hash({vid})"))[0][0], hash);
        }
    }
    differences.none();
}

#[test]
fn ingest_does_with_each_file_what_was_recorded() {
    let (server, sst, mut differences) = (Nebula::start(prompt()).unwrap(), recording("sst"), Differences::default());
    let (root, folder) = (Login::root(&server), server.data_dirs()[0].join("nebula/1/download/1"));
    root.set_up(&sst["setup"], 1);
    for case in list(&sst["cases"]) {
        let name = text(&case["case"]);
        if name.contains("inserted row") || name.starts_with("INSERT") {
            root.rows("INSERT VERTEX t(s) VALUES 60:('newer')");
        }
        if !name.contains("left in place") && folder.exists() {
            std::fs::remove_dir_all(&folder).unwrap();
        }
        for (number, file) in list(&case["files"]).iter().enumerate() {
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join(format!("{number}.sst")), unhex(&file["hex"])).unwrap();
        }
        let job = root.rows(&format!("SHOW JOB {}", root.plain("SUBMIT JOB INGEST")[0][0])).remove(0);
        differences.check(name, server.crashed().is_some(), case["outcome"].is_string());
        if let Some(query) = case["query"].as_str() {
            differences.check(name, [&job[2]["sVal"], &job[5]["sVal"]], [&case["job_status"], &case["job_error"]]);
            differences.check(name, &root.plain(query), &case["rows"]);
        }
    }
    differences.none();
}
