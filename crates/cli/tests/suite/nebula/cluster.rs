//! Daemons and logins that go away during a load.

use std::process::Command;

use graphferry_testkit::nebula::port;
use graphferry_testkit::proxy::Proxy;
use graphferry_testkit::servers::{Nebula, free_port};
use graphferry_testkit::standin::nebula::Config;
use graphferry_testkit::suite::targets::Space;
use graphferry_testkit::suite::{Case, Workload};

use super::by_each_path;

/// Runs a load that is slow enough to be disturbed once its first vertices have arrived, and checks it.
fn load_while(case: &Case<Space>, disturb: impl FnOnce()) {
    let workload = Workload::write(case, 300, 0);
    let mut run = case.start(&format!("--rate {}", workload.rows() / 3));
    let has_begun = || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        !case.target.vertices("item").is_empty()
    };
    assert!(run.runs_until(has_begun), "the run ended by itself:\n{}", run.wait().output);
    disturb();
    assert!(case.target.edge_copies("visit", true).is_empty(), "the disturbance came too late");
    workload.check(case, run.wait());
}

fn a_load_survives_the_kill_of_a_leader(path: &str) {
    let command = std::env::var("GRAPHFERRY_TEST_NEBULA_KILL");
    let nebula = match command {
        Ok(_) => Nebula::real().expect("GRAPHFERRY_TEST_NEBULA names the server"),
        Err(_) => Nebula::on_stand_in(Config { storaged: 3, ..Config::default() }),
    };
    nebula.create_with("partition_num=6, replica_factor=3, vid_type=INT64", "");
    let case = Case::new(crate::BINARY, Space::new(nebula, &format!("write={path}")));
    load_while(&case, || {
        let partitions = case.target.run("SHOW PARTS");
        let leader = partitions.iter().filter_map(|row| row[1].as_str()).find(|leader| !leader.is_empty()).unwrap();
        match case.target.stand_in() {
            Some(server) => {
                server.kill_storaged(server.storaged_ports().iter().position(|known| *known == port(leader)).unwrap())
            }
            None => assert!(
                Command::new("sh").args(["-c", &command.unwrap()]).env("LEADER", leader).status().unwrap().success()
            ),
        }
    });
}
by_each_path!(a_load_survives_the_kill_of_a_leader: direct, ngql);

/// On the stand-in, since a real server's other logins are not ours to end.
fn an_expired_login_is_renewed(path: &str) {
    let case = Case::new(crate::BINARY, Space::on(Nebula::on_stand_in(Config::default()), path).unwrap());
    load_while(&case, || case.target.stand_in().unwrap().expire_sessions());
}
by_each_path!(an_expired_login_is_renewed: direct, ngql);

#[test]
fn any_graphd_that_is_up_will_do() {
    let mut case = Case::new(crate::BINARY, Space::written_by("ngql").unwrap());
    let [failing, lasting] = [(); 2].map(|()| Proxy::thrift(port(case.target.address())));
    let addresses = [free_port(), failing.port(), lasting.port()].map(|port| format!("127.0.0.1:{port}"));
    case.url = case.target.url_through(&addresses.join(","), "");
    let (before, after) = (failing.count("execute"), lasting.count("INSERT EDGE"));
    load_while(&case, || failing.refuse());
    assert!(before.matched() > 0 && after.matched() > 0, "{before:?} {after:?}");
}
