use std::path::Path;

use graphferry_connector::Address;
use graphferry_job::{Defines, Endpoint, JobFile, Resolver, Surroundings};
use graphferry_model::Result;
use secrecy::ExposeSecret;

use crate::{parse, parse_with};

const AWKWARD: &str = "p@s/s#?a=%41&${X}";

struct Environment<'a>(&'a [(&'a str, &'a str)]);

impl Surroundings for Environment<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
    }

    fn ask(&self, what: &str) -> Result<Option<String>> {
        Ok(Some(format!("typed {what}")))
    }
}

fn open(endpoint: &Endpoint, variables: &[(&str, &str)]) -> Address {
    let resolver = Resolver(&Environment(variables));
    resolver.log_in(resolver.locate(endpoint, Path::new("/nowhere")).unwrap()).unwrap()
}

fn password(address: &Address) -> &str {
    address.password.as_ref().map_or("", |password| password.expose_secret())
}

#[test]
fn addresses_come_apart() {
    for (text, expected) in [
        ("HugeGraph+s://u:p%2Fw@h:1/a/b%20c?x=+1", "hugegraph true u p/w h:1 a/b c +1"),
        ("db://u:p@ss#1@[::1]:80,h2:81/g", "db false u p@ss#1 [::1]:80,h2:81 g "),
        ("db://u:p?x=1@h/g?x=2", "db false u p?x=1 h g 2"),
        ("db://h:1/g?x=a@b", "db false   h:1 g a@b"),
        ("s3://bucket/a@b?.csv", "s3 false   bucket a@b?.csv "),
        ("file:///tmp/a%20b.csv", " false    /tmp/a b.csv "),
        ("part-??.csv?x=%3B", " false    part-??.csv ;"),
        ("-?x=csv", " false    - csv"),
    ] {
        let mut address = Address::parse(text).unwrap();
        let x: String = address.options.take("x").unwrap().unwrap_or_default();
        let Address { scheme, tls, user, host, path, .. } = &address;
        let user = user.as_deref().unwrap_or_default();
        assert_eq!(format!("{scheme} {tls} {user} {} {host} {path} {x}", password(&address)), expected);
    }
    for text in [
        "db://u:hunter2/x@h/g",
        "db://u:hunter2/g",
        "db://u:hunter2?x=1@h/g?x=a@b",
        "db://h:99999",
        "a?x=1&x=2",
        "a?x=1&hunter2",
        "file://h/a",
    ] {
        assert!(!format!("{:?}", Address::parse(text).unwrap_err()).contains("hunter2"));
    }
}

#[test]
fn any_password_can_come_from_a_variable() {
    let text = "source: s\ntarget: db://u:${PW}@h:${PORT:-80}/g?token=${PW}\n";
    for (job, environment) in
        [(parse(text), &[("PW", AWKWARD)][..]), (parse_with(text, &[("PW", AWKWARD)]).unwrap(), &[])]
    {
        let mut address = open(&job.phases[0].target, environment);
        assert_eq!((password(&address), &*address.host, &*address.path), (AWKWARD, "h:80", "g"));
        assert_eq!(address.options.take_secret("token").unwrap().expose_secret(), AWKWARD);
    }
    assert_eq!(password(&open(&Endpoint::new("${URL}"), &[("URL", "db://u:pw@h")])), "pw");
}

#[test]
fn secrets_are_removed_and_put_back() {
    for target in [
        "db://u:hunter2@h/g",
        "db://u:a@hunter2/b@h/g",
        "db://u:${PW:-hunter2}@h/g",
        "${URL:-db://u:hunter2@h/g}",
        "db://h/g?token=hunter2&x=1&password=hunter2",
        "{ url: 'db://u@h/g', password: hunter2 }",
        "db://h/g?dirs=sftp://u@a:22/x,sftp://u:hunter2@b/x&x=1",
        "db://h/g?to=s3%3A%2F%2Fkey%3Ahunter2%40b",
        "db://h/g?to=s3://b?endpoint=http://key:hunter2@c",
        "{ url: 'db://h/g', to: 's3://b?region=r&secret=hunter2' }",
        "{ url: 'db://h/g', to: 's3://b?endpoint=http://c:9000&access_key=k&secret_key=hunter2' }",
        "db://h/g?to=s3://b?endpoint=http://c:9000%26secret_key=hunter2",
    ] {
        let text = format!("source: s\ntarget: {target}\n");
        let job = parse(&text);
        let mut stored = job.redacted();
        let shown = format!("{} {job:?} {}", job.phases[0].target, serde_json::to_string(&stored).unwrap());
        assert!(!shown.contains("hunter2"), "{shown}");
        JobFile::new("job.yaml", text.replace("h/g", "other/g")).restore_secrets(&mut stored, &Defines::new());
        assert_eq!(stored, job.redacted(), "a secret stays with its server");
        JobFile::new("job.yaml", &text).restore_secrets(&mut stored, &Defines::new());
        assert_eq!(stored, job);
    }
}

#[test]
fn each_password_of_a_stored_job_goes_to_its_own_server() {
    let variables = [("GRAPHFERRY_PASSWORD", "first"), ("GRAPHFERRY_PASSWORD_2", "sec/ond")];
    for (source, target) in [
        ("db://u:one@a/g", "db://u:two@b/g"),
        ("db://u@a/g", "db://u:two@b/g"),
        ("{url: 'db://a/g', user: u, password: one}", "db://u@b/g?password=two"),
    ] {
        let text = format!("source: {source}\ntarget: {target}\n");
        let mut stored = parse(&text).redacted();
        let opened: Vec<_> = stored.endpoints_mut().map(|endpoint| open(endpoint, &variables)).collect();
        assert_eq!(opened.iter().map(password).collect::<Vec<_>>(), ["first", "sec/ond"], "{text}");
        assert_eq!(stored.redacted(), stored);
        JobFile::new("job.yaml", &text).restore_secrets(&mut stored, &Defines::new());
        assert_eq!(stored, parse(&text));
    }
}

#[test]
fn locations_without_secrets_are_stored_as_they_are() {
    let endpoint = Endpoint::new("db://u@h:1/g?dirs=sftp://u@a:22/x,sftp://u@b:22/x?key_file=k&to=hdfs://n:8020/x");
    assert_eq!(endpoint.redacted(), endpoint);
}

#[test]
fn a_missing_secret_comes_from_the_environment_or_the_user() {
    let endpoint = Endpoint::new("db://u:gone@h/g?token=gone").redacted();
    assert_eq!(password(&open(&endpoint, &[("GRAPHFERRY_PASSWORD", "set")])), "set");
    let mut address = open(&endpoint, &[]);
    assert_eq!(password(&address), "typed password for u@h");
    assert!(address.options.take_secret("token").unwrap().expose_secret().starts_with("typed token"));
}

#[test]
fn a_name_stands_for_a_connection() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("connections.yaml");
    std::fs::write(&file, "prod:\n  url: db://h/g?x=1\n  user: u\n  password: ${PW}\n").unwrap();
    let environment = [("GRAPHFERRY_CONNECTIONS", file.to_str().unwrap()), ("PW", AWKWARD)];
    let mut address = open(&Endpoint::new("prod?x=2"), &environment);
    assert_eq!((&*address.host, password(&address)), ("h", AWKWARD));
    assert_eq!(address.options.take("x").unwrap(), Some(2));
    assert_eq!(open(&Endpoint::new("other"), &environment).path, "other");
    std::fs::create_dir(folder.path().join("prod")).unwrap();
    assert!(Resolver(&Environment(&environment)).locate(&Endpoint::new("prod"), folder.path()).is_err());
}
