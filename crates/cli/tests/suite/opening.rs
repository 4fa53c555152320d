//! A server that is busy or restarts while it is opened.

use graphferry_testkit::hugegraph::busy_reply;
use graphferry_testkit::proxy::{Fault, When};
use graphferry_testkit::servers::HugeGraph;
use graphferry_testkit::suite::{Case, Element, Remote};
use serde_json::json;

const UNAVAILABLE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";

#[test]
fn a_server_that_has_answered_is_waited_for_and_no_other() {
    let Some(graph) = HugeGraph::v1_7().shared() else { return };
    let mut case = Case::new(crate::BINARY, graph);
    let (proxy, url) = case.target.proxy();
    case.url = url;
    case.write("item.csv", "id,stock\n1,10\n");
    let load = json!({"vertices": [{"label": "item", "table": "item.csv"}]});
    case.job(json!({"phases": [{"before": ["'one' + 'statement'"], "vertices": load["vertices"]}, load]}));
    // The target is opened for the first phase, to check the second, and for the second.
    let rules = [
        proxy.inject("/versions", When::Nth(1), Fault::Answer(UNAVAILABLE.into())),
        proxy.inject("/versions", When::Nth(4), Fault::CutRequest),
        proxy.inject("'statement'", When::Nth(1), Fault::Answer(busy_reply())),
    ];
    case.run("").finished(2, 0, 0);
    assert_eq!(rules.map(|rule| rule.fired()), [1, 1, 1]);
    case.assert_holds(&[Element::vertex("item", 1).with("stock", 10)]);

    let lost = proxy.inject("'statement'", When::Every(1), Fault::LoseReply);
    case.run("").exits(1);
    assert_eq!(lost.fired(), 1, "a statement that may have run is not sent again");

    proxy.refuse();
    let output = case.run("").exits(1).output;
    assert!(output.contains("cannot reach") && !output.contains("gave up"), "{output}");
}
