//! What the sink makes of a server or a network that fails.

use std::time::Duration;

use graphferry_connector::{Fate, Start, WriteError};
use graphferry_model::{EdgeKey, Mode, Strategy};
use graphferry_testkit::hugegraph::busy_reply;
use graphferry_testkit::proxy::{Fault, Proxy, When};
use serde_json::json;

use crate::harness::{Run, edges, in_mode, on_each_server, vertices};

#[test]
fn failures_are_told_apart() {
    on_each_server(|graph| {
        let proxy = Proxy::http(graph.port);
        let loads = [vertices("item", "~id:long n:int"), edges("near", &[("item", "item")], EdgeKey::Ends, "")];
        let run = Run::start(graph.open_at(&format!("{}?timeout=2", graph.url_through(proxy.port()))).unwrap(), &loads);
        let failing = |pattern: &str, fault, rows| {
            proxy.inject(pattern, When::Nth(1), fault);
            run.try_write(0, rows).unwrap_err()
        };
        let row = || json!([[1, 1]]);
        assert!(matches!(failing("/batch", Fault::Answer(busy_reply()), row()), WriteError::Busy { .. }));
        proxy.heal();
        assert!(matches!(failing("/batch", Fault::LoseReply, row()), WriteError::Unknown(_)));
        proxy.heal();
        assert!(matches!(failing("/batch", Fault::DelayReply(Duration::from_secs(4)), row()), WriteError::Unknown(_)));
        proxy.heal();
        assert!(matches!(failing("/traversers", Fault::LoseReply, json!([[1]])), WriteError::Retry(_)));
        proxy.refuse();
        assert!(matches!(run.try_write(0, row()), Err(WriteError::Retry(_))));
        proxy.accept();

        let many = (0..501).map(|id| json!(["item", "1", "item", id.to_string()])).collect();
        assert!(matches!(run.try_write(1, many), Err(WriteError::TooLarge(_))));
        // The server closes a connection after 256 requests.
        (0..300).for_each(|_| drop(run.write(0, row())));

        graph.rest.clear();
        assert!(matches!(run.try_write(0, row()), Err(WriteError::Fatal(_))));
        let resumed = graph.open().prepare(&loads, &Start::Resumed { staged: vec![0, 0] });
        assert!(resumed.unwrap_err().message.contains("`item` was removed"));
    });
}

#[test]
fn a_lost_insert_is_settled_by_reading_back() {
    use Fate::*;
    on_each_server(|graph| {
        let proxy = Proxy::http(graph.port);
        let loads = [in_mode(Mode::Insert, &vertices("item", "~id:long x:float at:date"))];
        let run = Run::start(graph.open_at(&graph.url_through(proxy.port())).unwrap(), &loads);
        run.write(0, json!([[1, 1.0, null], [2, 1.0, null]]));
        let batch =
            run.batch(0, json!([[1, 1.0, null], [2, 2.0, null], [3, 0.1, "2024-01-01"], [3, 0.1, "2024-01-01"]]));
        for (fault, third) in [(Fault::CutRequest, Missing), (Fault::LoseReply, Written)] {
            proxy.heal();
            proxy.inject("/batch", When::Nth(1), fault);
            assert!(matches!(run.sink.write(&batch), Err(WriteError::Unknown(_))));
            assert_eq!(run.sink.settle(&batch).unwrap(), [Missing, Missing, third, Missing]);
        }
        // After a crash, an element that equals its row counts as written by it.
        assert_eq!(graph.start(&loads).sink.settle(&batch).unwrap(), [Written, Missing, Written, Missing]);
    });
}

#[test]
fn a_lost_sum_is_never_added_twice() {
    use Fate::*;
    on_each_server(|graph| {
        let proxy = Proxy::http(graph.port);
        let mut load = vertices("item", "~id:long n:long");
        load.update.insert("n".into(), Strategy::Sum);
        let run = Run::start(graph.open_at(&graph.url_through(proxy.port())).unwrap(), std::slice::from_ref(&load));
        run.write(0, json!([[1, 10]]));
        let batch = run.batch(0, json!([[1, 1], [2, 2], [1, 3]]));
        assert_eq!(graph.start(&[load]).sink.settle(&batch).unwrap(), [Unknown, Missing, Unknown]);
        for (fault, fate) in [(Fault::CutRequest, Missing), (Fault::LoseReply, Written)] {
            proxy.heal();
            proxy.inject("/batch", When::Nth(1), fault);
            assert!(matches!(run.sink.write(&batch), Err(WriteError::Unknown(_))));
            assert_eq!(run.sink.settle(&batch).unwrap(), [fate; 3]);
        }
        assert_eq!(graph.vertex_properties(), json!([{"n": 14}, {"n": 2}]));
    });
}
