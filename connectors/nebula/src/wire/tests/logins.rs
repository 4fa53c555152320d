//! The login, and the pool of connections.

use graphferry_model::ErrorKind;
use graphferry_testkit::nebula::port;
use graphferry_testkit::proxy::{Fault, Proxy, When};
use graphferry_testkit::servers::Nebula;

use super::*;

fn behind_proxy(nebula: &Nebula) -> (Proxy, String) {
    let proxy = Proxy::thrift(port(nebula.address()));
    let address = format!("127.0.0.1:{}", proxy.port());
    (proxy, address)
}

#[test]
fn a_wrong_password_is_a_usage_error() {
    let nebula = Nebula::lease();
    let error = connect(&nebula.url_at(nebula.address(), (nebula.credentials().0, "hidden"), "")).err().unwrap();
    assert_eq!(error.kind, ErrorKind::Usage);
    assert!(error.message.starts_with("cannot log in as") && !format!("{error:?}").contains("hidden"), "{error:?}");
}

#[test]
fn only_a_graphd_gets_the_password() {
    let nebula = Nebula::lease();
    for kind in ["META", "STORAGE"] {
        let proxy = Proxy::thrift(port(&nebula.hosts(kind)[0]));
        let sent = proxy.count("hidden");
        let error =
            connect(&nebula.url_at(&format!("127.0.0.1:{}", proxy.port()), ("root", "hidden"), "")).err().unwrap();
        assert!(error.message.contains("is not a graphd") && sent.matched() == 0, "{error:?}");
    }
}

#[test]
fn logins_are_renewed_and_signed_out() {
    let nebula = Nebula::lease();
    let (proxy, address) = behind_proxy(&nebula);
    let graphd = connect(&nebula.url_at(&address, nebula.credentials(), "timeout=1")).unwrap();
    let absent = failure(graphd.execute("SHOW TAGS"));
    assert!(absent.class == Class::Unseen && absent.untouched, "{absent:?}");
    assert_eq!(graphd.execute_once("SHOW TAGS").unwrap_err().class, Class::Unseen);
    graphd.execute_once("YIELD 1").unwrap();
    nebula.create("INT64", "CREATE TAG t(a int)");
    let mut used = Vec::new();
    let mut works = || {
        assert_eq!(graphd.execute("SHOW TAGS").unwrap().rows().unwrap(), [[bytes(b"t")]]);
        used.push(graphd.live_login().unwrap().0);
        used[used.len() - 1]
    };

    nebula.run(format!("KILL SESSION {}", works()));
    works();
    // A lost connection does not cost a login.
    for fault in [Fault::LoseReply, Fault::DelayReply(std::time::Duration::from_secs(2))] {
        proxy.inject("SHOW EDGES", When::Nth(1), fault);
        let lost = failure(graphd.execute("SHOW EDGES"));
        assert!(lost.class == Class::Unknown && !lost.untouched, "{lost:?}");
        proxy.heal();
        works();
    }
    drop(graphd);

    used.dedup();
    assert_eq!(used.len(), 2);
    let alive = || nebula.run("SHOW SESSIONS").iter().filter(|row| used.iter().any(|id| row[0] == *id)).count();
    // Signing out has no reply to wait for.
    for _ in (0..50).take_while(|_| alive() > 0) {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert_eq!(alive(), 0);
}

#[test]
fn requests_under_way_at_once_share_one_login() {
    let nebula = Nebula::lease();
    nebula.create("INT64", "");
    let (proxy, address) = behind_proxy(&nebula);
    let logins = proxy.count("authenticate");
    proxy.inject("SHOW TAGS", When::From(1), Fault::Delay(std::time::Duration::from_millis(50)));
    let graphd = connect(&nebula.url_at(&address, nebula.credentials(), "")).unwrap();
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| graphd.execute("SHOW TAGS").map(drop).unwrap())))
    });
    assert_eq!(logins.matched(), 1);
}

#[test]
fn too_many_logins_are_explained() {
    let nebula = Nebula::on_stand_in(Default::default());
    let mut open = Vec::new();
    let error = loop {
        match connect(&nebula.url("")) {
            Ok(graphd) => open.push(graphd),
            Err(error) => break error,
        }
    };
    assert!(error.kind == ErrorKind::Failed && error.help.as_ref().unwrap().contains("KILL SESSION"), "{error:?}");
}

#[test]
fn several_addresses_share_and_take_over() {
    let nebula = Nebula::lease();
    nebula.create("INT64", "");
    let proxies = [(); 3].map(|()| behind_proxy(&nebula));
    let counts = proxies.each_ref().map(|(proxy, _)| proxy.count("SHOW TAGS"));
    let seen = || counts.each_ref().map(|count| count.matched());
    let addresses = proxies.each_ref().map(|(_, address)| address.as_str()).join(",");
    proxies[0].0.refuse();
    let graphd = connect(&nebula.url_at(&addresses, nebula.credentials(), "")).unwrap();
    graphd.execute_on_each("SHOW TAGS").unwrap();
    assert_eq!(seen(), [0, 1, 1]);
    (0..2).for_each(|_| drop(graphd.execute("SHOW TAGS").unwrap()));
    assert_eq!(seen(), [0, 2, 2]);
    proxies[1..].iter().for_each(|(proxy, _)| proxy.refuse());
    // Each open connection is cut at its next request.
    (0..2).for_each(|_| assert_eq!(failure(graphd.execute("SHOW TAGS")).class, Class::Unknown));
    for down in [failure(graphd.execute("SHOW TAGS")), failure(graphd.execute_on_each("SHOW TAGS"))] {
        assert!(down.class == Class::Retry && down.untouched, "{down:?}");
    }
    proxies[0].0.accept();
    graphd.execute("SHOW TAGS").unwrap();
    assert_eq!(seen(), [1, 2, 2]);
}

#[test]
fn a_graphd_that_restarts_is_entered_again() {
    let nebula = Nebula::on_stand_in(Default::default());
    nebula.create("INT64", "");
    let graphd = connect(&nebula.url("")).unwrap();
    graphd.execute("SHOW TAGS").unwrap();
    let server = nebula.stand_in().unwrap();
    server.kill();
    server.restart().unwrap();
    graphd.execute("SHOW TAGS").unwrap();
    server.expire_sessions();
    graphd.execute("SHOW TAGS").unwrap();
}
