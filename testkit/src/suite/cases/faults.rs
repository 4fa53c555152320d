//! A connection or a server that fails.

use serde_json::json;

use crate::proxy::{Fault, Proxy, When};
use crate::suite::workload::Workload;
use crate::suite::{Case, Element, Remote};

fn put_behind_proxy(case: &mut Case<impl Remote>) -> Proxy {
    let (proxy, url) = case.target.proxy();
    case.url = url;
    proxy
}

pub fn lost_replies_and_cut_requests_lose_nothing(case: &mut Case<impl Remote>) {
    let proxy = put_behind_proxy(case);
    let lost = proxy.inject(case.target.write_mark(), When::Every(3), Fault::LoseReply);
    let cut = proxy.inject(case.target.write_mark(), When::Every(7), Fault::CutRequest);
    let outcome = Workload::write(case, 300, 0).check(case, case.run(""));
    assert!(lost.fired() > 0 && cut.fired() > 0, "{lost:?} {cut:?}");
    assert!(outcome.report["retries"].as_u64() > Some(0), "{}", outcome.report);
}

/// Sending such a batch again would reject its own rows as existing.
pub fn a_lost_reply_to_an_insert_is_settled(case: &mut Case<impl Remote>) {
    // More than two batches at any target.
    const ROWS: usize = 4200;
    let proxy = put_behind_proxy(case);
    let lost = proxy.inject(case.target.write_mark(), When::Nth(1), Fault::LoseReply);
    let cut = proxy.inject(case.target.write_mark(), When::Nth(2), Fault::CutRequest);
    let rows: String = (0..ROWS).map(|id| format!("{id},{}\n", id * 2)).collect();
    case.write("item.csv", format!("id,stock\n{rows}"));
    case.job(json!({"vertices": [{"label": "item", "table": "item.csv", "id": "id"}]}));
    case.run("--mode insert").finished(ROWS, 0, 0);
    assert_eq!((lost.fired(), cut.fired()), (1, 1));
    case.assert_holds(&(0..ROWS).map(|id| Element::vertex("item", id).with("stock", id * 2)).collect::<Vec<_>>());
}

pub fn busy_is_not_a_bad_row(case: &mut Case<impl Remote>) {
    let proxy = put_behind_proxy(case);
    let busy = proxy.inject(case.target.write_mark(), When::Every(2), Fault::Respond(case.target.busy_reply()));
    Workload::write(case, 200, 0).check(case, case.run(""));
    assert!(busy.fired() > 1, "{busy:?}");
}

pub fn a_dead_server_fails_the_run_and_it_resumes(case: &mut Case<impl Remote>) {
    let proxy = put_behind_proxy(case);
    // Keeps the run from finishing before the server is dead.
    let stalled = proxy.inject(case.target.write_mark(), When::From(5), Fault::LoseReply);
    let workload = Workload::write(case, 300, 0);
    let mut run = case.start("--retry-for 2s --checkpoint-every 20ms");
    run.runs_until(|| stalled.fired() > 0);
    case.target.kill();
    proxy.refuse();
    run.wait().failed_resumably();
    case.resume("").failed_resumably();

    case.target.restart();
    proxy.heal();
    proxy.accept();
    workload.check(case, case.resume("--retry-for 60s"));
}
