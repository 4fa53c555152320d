use std::path::Path;

use graphferry_model::{IdRule, Role};

use super::{Folder, read, refused, try_read};

#[test]
fn neptune_headers() {
    let text = "~ID,~label,name:String(single),tags:string[],sizes:Int(set)[],a\\:b:Bool,born:Date,\"price:decimal(18,2)\",ids:list<int>,age\n\
                v1,city;port,Oslo,a;b\\;c,1;2,true,2024-01-02T10:00:00Z,1.5,\"[1,2]\",7\n\
                v2,city,\"\",,,,2024-01-03,,,\n\
                v3,city,,,1;x,,,,,\n";
    let found = read("a.csv", text);
    assert_eq!((found.table.role, found.table.ids), (Role::Vertices, IdRule::Global));
    let columns = "~id:string ~label:string name:string tags:list<string> sizes:set<int> a:b:boolean born:timestamp \
                   price:decimal(18,2) ids:list<int> age:long";
    assert_eq!(found.columns(), columns);
    let first = r#"Oslo|["a","b;c"]|[1,2]|true|2024-01-02T10:00:00Z|1.50|[1,2]|7"#;
    let last = "v2|city||∅|∅|∅|2024-01-03T00:00:00Z|∅|∅|∅".to_owned();
    assert_eq!(found.rows, [format!("v1|city|{first}"), format!("v1|port|{first}"), last]);
    assert_eq!((&found.lines, found.bad_lines()), (&vec![2, 2, 3], vec![4]));

    let edges = read("a.csv", "~id,~from,~to,~label,day:Date\n1e5,1,2,a;b,2024-01-02\n");
    assert_eq!(
        (edges.table.role, edges.columns()),
        (Role::Edges, "~id:string ~from:long ~to:long ~label:string day:date".into())
    );
    assert_eq!(edges.rows, ["1e5|1|2|a;b|2024-01-02"]);
    refused(try_read("a.csv", "~id,age:Itn\n"), "a.csv:1: column `age:Itn`: unknown type");
    refused(try_read("a.csv", "~id,~from\n"), "only one end");
    assert_eq!(read("a.csv", "from,to\n1,2\n").table.role, Role::Rows);
}

#[test]
fn neo4j_headers_also_in_files_of_their_own() {
    let folder = Folder::new(&[
        ("airports-header.csv", "code:ID(Airport),:IGNORE,runways:int[],:LABEL\n"),
        ("airports-part1.csv", "OSL,x,1;2,Airport;Hub\n"),
        ("airports-part2.csv", "FCO,y,,Airport\n"),
        ("routes.csv", ":START_ID(Airport),:END_ID(Airport),:TYPE,at:localdatetime\nOSL,FCO,ROUTE,2024-01-02T10:00\n"),
    ]);
    let found = folder.read(".").unwrap();
    assert_eq!(
        (&*found[0].table.name, found[0].columns()),
        ("airports", "~id:string code:string runways:list<int> ~label:string".into())
    );
    assert_eq!(
        found[0].rows,
        ["Airport:OSL|OSL|[1,2]|Airport", "Airport:OSL|OSL|[1,2]|Hub", "Airport:FCO|FCO|∅|Airport"]
    );
    assert_eq!(
        (found[1].table.role, &found[1].rows[0]),
        (Role::Edges, &"Airport:OSL|Airport:FCO|ROUTE|2024-01-02T10:00:00".into())
    );
}

#[test]
fn nebula_headers() {
    let folder = Folder::new(&[
        ("e.csv", ":LABEL,:SRC_VID(int),:DST_VID(int),:RANK,route.km:int\n+,1,2,0,5\n-,1,3,1,\n?,1,4,0,\n"),
        (
            "v.csv",
            ":VID(string)/city.code:string,city.name:string,:IGNORE,port.name:string,port.berths:int\n1,Oslo,x,Vippa,many\n",
        ),
    ]);
    let found = folder.read(".").unwrap();
    let names: Vec<_> = found.iter().map(|found| (&*found.table.name, found.table.label())).collect();
    assert_eq!(names, [("e", "route"), ("v.city", "city"), ("v.port", "port")]);
    assert_eq!(found[0].columns(), "~op:string ~from:long ~to:long ~key:long km:long");
    assert_eq!(
        (&found[0].rows, found[0].bad_lines()),
        (&vec!["upsert|1|2|0|5".into(), "delete|1|3|1|∅".into()], vec![4])
    );
    assert_eq!(
        (found[1].columns(), &found[1].rows[0]),
        ("~id:string code:string name:string".into(), &"1|1|Oslo".into())
    );
    assert_eq!(found[2].bad_lines(), [2]);
    assert_eq!(folder.select(".", &["v.city"]).unwrap()[0].rows, found[1].rows);
    refused(try_read("a.csv", ":VID(hash+int)\n"), "job file");
}

#[test]
fn air_routes() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/air-routes");
    if !corpus.exists() {
        // The test runner hides `eprintln!`, but not a write to the handle.
        let line = b"SKIPPED air_routes: ../shared/corpus/air-routes is missing\n";
        return std::io::Write::write_all(&mut std::io::stderr(), line).unwrap();
    }
    let found = Folder::new::<&str>(&[]).read(corpus.to_str().unwrap()).unwrap();
    assert_eq!(
        found.iter().map(|found| (found.rows.len(), found.bad.len())).collect::<Vec<_>>(),
        [(57_645, 0), (3_749, 0)]
    );
    let distances = found[0].rows.iter().filter_map(|row| row.rsplit('|').next()?.parse::<u64>().ok());
    assert_eq!(distances.sum::<u64>(), 61_418_542);
}
