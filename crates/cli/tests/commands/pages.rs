//! The pages of `--html`.

use std::collections::BTreeSet;

use graphferry_testkit::servers::Nebula;
use regex::Regex;

use crate::Folder;

/// What a reader sees of a page, with a space for each run of tags. Fails if it has an element that is not ours.
fn words(page: &str) -> String {
    let ours = "html head meta title style body header main footer section h1 h2 p div span b i code br ul li dl dt dd \
                table tr th td details summary label input svg g a rect path text";
    let tags = Regex::new(r"<(\w+)").unwrap();
    let used: BTreeSet<_> = tags.captures_iter(page).map(|found| found[1].to_owned()).collect();
    assert!(used.iter().all(|tag| ours.split(' ').any(|known| known == tag)), "{used:?}");
    assert!(!Regex::new(r#"<[^>]* (src|on\w+|href="[^#])|url\(|@import"#).unwrap().is_match(page));
    let text = Regex::new(r"(?s)(?: *(?:<style>.*?</style>|<[^>]*>))+ *").unwrap().replace_all(page, " ");
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

#[track_caller]
fn shows(folder: &Folder, page: &str, parts: &[&str]) {
    let words = words(&folder.read(page));
    parts.iter().for_each(|part| assert!(words.contains(part), "no `{part}` in {words}"));
}

#[test]
fn a_plan_and_its_run_show_the_mapping_and_group_the_rejects() {
    let folder = Folder::new();
    folder.write("data/route.csv", "from,to,km\nOSL,LIS,2740\nOSL,A,1\nOSL,B,2\nOSL,C,3\nLIS,OSL,far\n");
    let job = "{ target: air.graph, source: data, vertices: [{ label: airport, properties: { city: name } }],
        edges: [{ label: route, types: { km: int }, compute: { m: km * 1000 }, where: km > 0 }] }";
    folder.write("job.yaml", job);
    let both = [
        "from airport ~id string id city string name",
        "km * 1000",
        "where km > 0",
        "link airport -> airport",
        "3 there is no",
        "3 in route to",
        "1 cannot hold … exactly as int",
        "route.csv:6: cannot hold `far`",
    ];
    folder.run("plan job.yaml --mode replace --html plan.html", 0);
    shows(&folder, "plan.html", &[&both[..], &["nothing was written", "This removes data"]].concat());
    assert!(!folder.has("air.graph"));
    folder.run("run job.yaml --html run.html", 3);
    shows(
        &folder,
        "run.html",
        &[&both[..], &["finished with rejects", "7 read 3 written 4 rejected", "Throughput"]].concat(),
    );
    // This process loads nothing, and has it all from the state.
    folder.run("resume --html again.html", 3);
    shows(&folder, "again.html", &both);
}

#[test]
fn each_command_writes_its_page() {
    let folder = Folder::new();
    folder.run("inspect data --html page.html", 0);
    shows(&folder, "page.html", &["2 vertices 1 vertex label 1 edges 1 edge label", "link airport -> airport"]);
    folder.run("copy data air.graph --verify --html page.html", 0);
    shows(&folder, "page.html", &["succeeded", "Source and target"]);
    folder.write("data/airport.csv", "id,name\nOSL,Oslo\nLIS,Lisboa\n");
    folder.run("verify data air.graph --html page.html", 3);
    shows(&folder, "page.html", &["the target differs", "airport vertices 2 2 0 0 1"]);
    folder.run("sync data other.graph --html page.html", 0);
    shows(&folder, "page.html", &["Changes", "airport vertices 2 0 0 0"]);
    folder.run("inspect nothing --html page.html", 2);
    shows(&folder, "page.html", &["Error failed", "nothing"]);

    folder.run("copy --html data/airport.csv data/route.csv", 2);
    assert!(folder.read("data/airport.csv").starts_with("id,name"));
    folder.run("copy data new.graph --html no/page.html", 2);
    assert!(!folder.has("new.graph"));
}

#[test]
fn edges_have_their_arrows_although_nebula_records_no_links() {
    let (folder, space) = (Folder::new(), Nebula::lease());
    let shows_an_arrow = |command: String| {
        folder.run(&format!("{command} --html page.html"), 0);
        let page = folder.read("page.html");
        assert!(page.contains(r#"<g class="arrow a0 a0">"#) && !page.contains("without an arrow"), "{command}");
        assert!(!page.contains(&format!(":{}@", space.credentials().1)));
    };
    shows_an_arrow(format!("copy data '{}'", space.url("")));
    shows_an_arrow(format!("inspect '{}'", space.url("")));
    let edges = "{ label: route, from: { label: airport, id: from }, to: { label: airport, id: to } }";
    folder.write("job.yaml", &format!("{{ source: data, target: '{}', edges: [{edges}] }}", space.url("")));
    shows_an_arrow("plan job.yaml".to_owned());
}

#[test]
fn text_stays_text_and_secrets_stay_out() {
    let folder = Folder::new();
    let name = "</style></title></svg><img src=x>&amp;";
    folder.write("odd/v.csv", &format!("~id,~label,{name}:int\n1,{name},2\n2,a\u{202e}b,3\n3,{name},<script>\n"));
    folder.write("odd/e.csv", &format!("~from,~to,~label\n1,2,{name}\n"));
    for (command, code) in [("inspect odd", 0), ("plan odd odd.graph", 0), ("copy odd odd.graph", 3)] {
        folder.run(&format!("{command} --html page.html"), code);
        shows(&folder, "page.html", &[name, r"a\u{202e}b"]);
    }

    let job = r#"{ source: data/airport.csv, target: out.csv,
        tables: [{ compute: { code: "aes_encrypt(name, 'hunter2')" } }] }"#;
    folder.write("job.yaml", job);
    folder.run("plan job.yaml --html sql.html --report sql.json", 0);
    shows(&folder, "sql.html", &["code string (SQL that may hold a secret)"]);
    folder.run("copy data 'hugegraf://me:hunter2@127.0.0.1/g?token=hunter2' --html url.html", 2);
    assert!(["sql.html", "sql.json", "url.html"].iter().all(|file| !folder.read(file).contains("hunter2")));
}
