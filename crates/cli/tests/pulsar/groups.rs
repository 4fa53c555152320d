//! Members of a group, one call at a time.

use std::ops::Range;
use std::time::Duration;

use graphferry_connector::{Address, Context};
use graphferry_model::Result;
use graphferry_pulsar::Pulsar;
use graphferry_testkit::streams::Topics;
use graphferry_topics::{Broker as _, Consumer, Messages, Offset, Partition, Places, Share};
use serde_json::Value;

use crate::{Broker, Folder, TOPICS, broker, produce, until};

const PAUSE: Duration = Duration::from_millis(20);

fn connect(url: &str) -> Pulsar {
    let (run, base_dir, work_dir, stop) = Default::default();
    let context = Context { run, base_dir, work_dir, threads: 1, memory: 1 << 20, stop };
    Pulsar::new(&mut Address::parse(url).unwrap(), &context).unwrap()
}

fn share(member: &mut dyn Consumer) -> Places {
    loop {
        match member.wait(PAUSE).unwrap() {
            Share::Holds(places) => return places,
            Share::Changing => member.restart().unwrap(),
            Share::Undecided => {}
        }
    }
}

/// Takes exactly these ids, and gives the position after them.
fn take(member: &mut dyn Consumer, partition: &Partition, ids: Range<i64>) -> Result<Offset> {
    let mut messages = Messages::default();
    loop {
        member.wait(PAUSE)?;
        let bytes = messages.bytes() + 1;
        let next = member.take(partition, bytes, &mut messages)?.next;
        let id = |value| serde_json::from_slice::<Value>(value).unwrap()["id"].as_i64().unwrap();
        let taken: Vec<_> = messages.iter().map(|message| id(message.value.unwrap())).collect();
        assert_eq!(taken, Vec::from_iter(ids.clone().take(taken.len())));
        if taken.len() == ids.clone().count() {
            return Ok(next);
        }
    }
}

#[test]
fn a_partition_is_handed_on_only_when_its_reader_has_committed_and_let_go() {
    let Some(Broker { server, .. }) = broker() else { return };
    server.create("turns", 2);
    let partitions = [0, 1].map(|number| Partition { topic: "turns".into(), number });
    let produce =
        |ids: Range<i64>| (0..2).for_each(|at| produce(server, &format!("turns-partition-{at}"), ids.clone()));
    let [one, other] = [(); 2].map(|()| connect(&server.url("")));
    produce(0..4);
    let mut first = one.join("g", &partitions, 1 << 20).unwrap();
    let starts = share(&mut *first);
    let taken: Places = partitions.iter().map(|it| (it.clone(), take(&mut *first, it, 0..4).unwrap())).collect();
    produce(4..8);
    assert_eq!([one.behind(&starts).unwrap(), one.behind(&taken).unwrap()], [16, 8]);

    let mut second = other.join("g", &partitions, 1 << 20).unwrap();
    until("the first hears of the second", || first.wait(PAUSE).unwrap() == Share::Changing);
    (0..20).for_each(|_| assert_eq!(second.wait(PAUSE).unwrap(), Share::Undecided));
    first.commit(&taken).unwrap();
    assert_eq!(other.committed("g", &partitions).unwrap(), taken);
    assert!(other.reset("g", &starts).unwrap_err().message.contains("another consumer holds"));
    first.restart().unwrap();
    let mut held = Places::new();
    for member in [&mut first, &mut second] {
        let (partition, start) = share(&mut **member).pop_first().unwrap();
        take(&mut **member, &partition, 4..8).unwrap();
        held.insert(partition, start);
    }
    assert_eq!(held, taken);

    // What a member has not committed comes again.
    drop(first);
    until("the second has both", || share(&mut *second) == taken);
    for partition in &partitions {
        take(&mut *second, partition, 4..8).unwrap();
    }
}

#[test]
fn messages_that_expire_before_their_turn_are_an_error() {
    let Some(Broker { server, .. }) = broker() else { return };
    let partition = Partition { topic: "expiring".into(), number: 0 };
    (0..30).for_each(|id| produce(server, "expiring", id..id + 1));
    let mut member = connect(&server.url("")).join("g", std::slice::from_ref(&partition), 1).unwrap();
    share(&mut *member);
    take(&mut *member, &partition, 0..1).unwrap();
    server.admin("POST", &format!("{TOPICS}/expiring/subscription/g/skip_all"), "");
    produce(server, "expiring", 30..31);
    let error = take(&mut *member, &partition, 1..31).unwrap_err();
    assert!(error.message.contains("no longer has all messages of partition 0 of `expiring`"), "{error}");
}

#[test]
fn a_start_in_a_deleted_ledger_is_an_error_but_a_finished_ledger_can_go() {
    let Some(Broker { server, .. }) = broker() else { return };
    let (folder, source) = (Folder::new(), |options: &str| server.url(&format!("trimmed?stop=latest&{options}")));
    produce(server, "trimmed", 0..3);
    let first = folder.rows(&source("group=g&metadata=_offset"))[0]["_offset"].as_str().unwrap().to_owned();
    server.admin("PUT", &format!("{TOPICS}/trimmed/unload"), "");
    server.admin("DELETE", &format!("{TOPICS}/trimmed/truncate"), "");
    produce(server, "trimmed", 3..5);
    let [_, error] = folder.run(&["copy", &source(&format!("start=0={first}")), "-"], 1);
    assert!(error.contains("no longer has all messages"), "{error}");
    assert_eq!(folder.ids(&source(&format!("start=0={first}&dropped=skip"))), [3, 4]);
    assert_eq!(folder.ids(&source("group=g")), [3, 4]);
}
