//! A job's own nGQL.

use std::time::Duration;

use graphferry_testkit::servers::Nebula;
use graphferry_testkit::standin::nebula::Config;
use graphferry_testkit::suite::Case;
use graphferry_testkit::suite::targets::Space;
use serde_json::json;

#[test]
fn each_statement_sees_the_schema_of_those_before_it() {
    let slow = Config { heartbeat: Duration::from_millis(300), ..Config::default() };
    let nebula = Nebula::real().unwrap_or_else(|| Nebula::on_stand_in(slow));
    let case = Case::new(crate::BINARY, Space::new(nebula, ""));
    // One endpoint can name the path for both directions.
    let url = case.target.url("write=ngql&read=ngql");
    let job = json!({
        "source": "item.csv",
        "target": url,
        "before": [
            format!("CREATE SPACE {}(partition_num=2, replica_factor=1, vid_type=INT64)", case.target.space()),
            "CREATE TAG item(stock int16)",
            "CREATE TAG INDEX by_stock ON item(stock)",
            "INSERT VERTEX item(stock) VALUES 3:(30)",
        ],
        "after": ["CREATE EDGE near()", "INSERT EDGE near() VALUES 1->3:()"],
    });
    case.write("item.csv", "id,stock\n1,10\n2,20\n");
    case.write("job.json", job.to_string());
    case.command(&["run", "job.json"]).finished(2, 0, 0);
    assert_eq!(case.target.run("LOOKUP ON item YIELD id(vertex)").len(), 3);
    assert_eq!(case.target.edges("near").len(), 1);
    case.command(&["copy", &url, "out.graph"]).finished(4, 0, 0);
}
