//! Which daemons a load reaches, how, and with whose leave.

use graphferry_testkit::nebula::port;
use graphferry_testkit::proxy::Proxy;
use graphferry_testkit::servers::{Nebula, free_port};
use graphferry_testkit::suite::targets::Space;
use graphferry_testkit::suite::{Case, Element, Outcome};

use super::by_each_path;

fn new_case(options: &str) -> Case<Space> {
    Case::new(crate::BINARY, Space::new(Nebula::lease(), options))
}

fn copy(case: &Case<Space>, url: &str) -> Outcome {
    case.write("item.csv", "id,stock\n1,10\n2,20\n");
    case.command(&["copy", "item.csv", url, "--retry-for", "5s"])
}

fn items() -> [Element; 2] {
    [1, 2].map(|id| Element::vertex("item", id).with("stock", id * 10))
}

/// A proxy in front of each daemon of some kinds, and the option that leads there.
fn behind(nebula: &Nebula, kinds: &[&str], proxy: fn(u16) -> Proxy) -> (Vec<Proxy>, String) {
    let hosts: Vec<String> = kinds.iter().flat_map(|kind| nebula.hosts(kind)).collect();
    let proxies: Vec<Proxy> = hosts.iter().map(|host| proxy(port(host))).collect();
    let pairs: Vec<_> =
        hosts.iter().zip(&proxies).map(|(host, proxy)| format!("{host}=127.0.0.1:{}", proxy.port())).collect();
    (proxies, format!("address_map={}", pairs.join(",")))
}

#[test]
fn the_default_is_to_write_to_storaged() {
    let case = new_case("");
    let (proxies, map) = behind(&case.target, &["STORAGE"], Proxy::thrift);
    let writes: Vec<_> = proxies.iter().map(|proxy| proxy.count("addVertices")).collect();
    let output = copy(&case, &case.target.url_through(case.target.address(), &map)).finished(2, 0, 0).output;
    assert!(writes.iter().any(|writes| writes.matched() > 0) && !output.contains("write=ngql"), "{output}");
    case.assert_holds(&items());
}

#[test]
fn auto_falls_back_to_ngql_and_says_why() {
    let case = new_case("");
    let closed = format!("127.0.0.1:{}", free_port());
    let map = format!("address_map={}={closed}", case.target.hosts("STORAGE")[0]);
    let url = case.target.url_through(case.target.address(), &map);

    let refused = copy(&case, &format!("{url}&write=direct"));
    assert!(refused.code != Some(0) && refused.output.contains(&closed), "{}", refused.output);
    assert!(case.target.reader().is_none(), "the space was created");

    let output = copy(&case, &url).finished(2, 0, 0).output;
    let reasons: Vec<_> = output.lines().filter(|line| line.contains("write=ngql")).collect();
    assert!(matches!(reasons[..], [reason] if reason.contains(&closed)), "{output}");
    case.assert_holds(&items());
}

fn tls_needs_a_trusted_certificate(path: &str) {
    let case = new_case(&format!("write={path}"));
    let (mut proxies, map) = behind(&case.target, &["META", "STORAGE"], Proxy::thrift_tls);
    let graphd = Proxy::thrift_tls(port(case.target.address()));
    let logins = graphd.count("authenticate");
    let url =
        case.target.url_through(&format!("localhost:{}", graphd.port()), &map).replace("nebula://", "nebula+s://");

    let refused = copy(&case, &url);
    assert!(refused.code != Some(0) && refused.output.contains("certificate"), "{}", refused.output);
    assert_eq!(logins.matched(), 0, "the password was sent");

    proxies.push(graphd);
    case.write("ca.pem", proxies.iter().flat_map(|proxy| std::fs::read(proxy.ca_file()).unwrap()).collect::<Vec<_>>());
    copy(&case, &format!("{url}&ca_file=ca.pem")).finished(2, 0, 0);
    case.assert_holds(&items());
}
by_each_path!(tls_needs_a_trusted_certificate: direct, ngql);

/// storaged checks no roles, and neither does a folder.
fn a_guest_cannot_write(path: &str) {
    let Some(space) = Space::written_by(path) else { return };
    let case = Case::new(crate::BINARY, space);
    let (name, user) = (case.target.space(), format!("u{}", &case.target.space()[16..]));
    let grant = format!("CREATE USER {user} WITH PASSWORD \"opal\"; GRANT ROLE GUEST ON {name} TO {user}");
    case.target.create("INT64", &format!("CREATE TAG item(stock int64); {grant}"));
    let (_, place) = case.url.split_once('@').unwrap();
    let url = format!("nebula://{user}:opal@{place}");

    let as_guest = copy(&case, &url);
    let stored = case.target.vertices("item");
    case.target.define(&format!("GRANT ROLE USER ON {name} TO {user}"));
    let as_user = copy(&case, &url);
    case.target.run(format!("DROP USER {user}"));

    assert!(as_guest.code == Some(2) && as_guest.output.contains("No permission"), "{}", as_guest.output);
    assert_eq!(stored, []);
    as_user.finished(2, 0, 0);
    case.assert_holds(&items());
}
by_each_path!(a_guest_cannot_write: auto, direct, ngql, sst);
