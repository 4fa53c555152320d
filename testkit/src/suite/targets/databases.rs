//! SQL databases, read by their vendors' clients.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::TempDir;

use super::float;
use crate::proxy::{Proxy, sql};
use crate::servers::{MariaDb, Postgres, Recipe, Server, ask};
use crate::suite::element::text;
use crate::suite::{Element, Readable, Remote, Target};
use crate::tls::Tls;

/// In PEM form: an authority, and the shared servers' certificate and key.
static TLS: LazyLock<(String, String)> = LazyLock::new(|| {
    let tls = Tls::generate().expect("a test certificate");
    (std::fs::read_to_string(&tls.ca_file).unwrap(), tls.server_pem)
});

/// The port of a server that starts when it is first needed.
fn shared<R: Recipe>(server: &OnceLock<Server<R>>, recipe: R) -> Option<u16> {
    crate::installed(&recipe.name(), recipe.install())?;
    Some(server.get_or_init(|| Server::launch(recipe).unwrap_or_else(|cause| panic!("{cause:#}"))).port())
}

/// A kind of database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the products' names")]
pub enum Vendor {
    Postgres,
    MariaDb,
    Sqlite,
}

/// What a database is on, unless that is the server which all tests of a process share.
enum Home {
    Shared,
    Postgres(Server<Postgres>),
    MariaDb(Server<MariaDb>),
    Folder(TempDir),
}

/// A new database. The suite's rows are in its table `item`.
pub struct Database {
    /// Its kind.
    pub vendor: Vendor,
    name: String,
    port: u16,
    home: Home,
}

impl Database {
    /// One on this process's server. `None` means that the test was reported as skipped.
    pub fn new(vendor: Vendor) -> Option<Self> {
        static POSTGRES: OnceLock<Server<Postgres>> = OnceLock::new();
        static MARIADB: OnceLock<Server<MariaDb>> = OnceLock::new();
        let tls_pem = || Some(TLS.1.clone());
        let port = match vendor {
            Vendor::Postgres => shared(&POSTGRES, Postgres { tls_pem: tls_pem() })?,
            Vendor::MariaDb => shared(&MARIADB, MariaDb { tls_pem: tls_pem() })?,
            Vendor::Sqlite => {
                let folder = || Self::create(vendor, 0, Home::Folder(TempDir::new().unwrap()));
                return crate::has_program("sqlite3").then(folder);
            }
        };
        Some(Self::create(vendor, port, Home::Shared))
    }

    /// One on a server of its own, which can be killed and has no TLS.
    pub fn alone(vendor: Vendor) -> Option<Self> {
        match vendor {
            Vendor::Postgres => Server::for_test(Postgres::default())
                .map(|server| Self::create(vendor, server.port(), Home::Postgres(server))),
            Vendor::MariaDb => Server::for_test(MariaDb::default())
                .map(|server| Self::create(vendor, server.port(), Home::MariaDb(server))),
            Vendor::Sqlite => Self::new(vendor),
        }
    }

    fn create(vendor: Vendor, port: u16, home: Home) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let create = |client| drop(ask(client, &format!("CREATE DATABASE {name}")).unwrap());
        match vendor {
            Vendor::Postgres => create(Postgres::client(port, "postgres")),
            Vendor::MariaDb => create(MariaDb::client(port, "mysql")),
            Vendor::Sqlite => {}
        }
        Self { vendor, name, port, home }
    }

    /// Its vendor's client.
    pub fn client(&self) -> Command {
        match (self.vendor, &self.home) {
            (_, Home::Folder(folder)) => {
                let mut command = Command::new("sqlite3");
                command.args(["-bail", "-tabs", "-cmd", ".timeout 60000"]).arg(folder.path().join(&self.name));
                command
            }
            (Vendor::Postgres, _) => Postgres::client(self.port, &self.name),
            _ => MariaDb::client(self.port, &self.name),
        }
    }

    /// Runs statements. Gives a line for each row, with tabs between its values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        ask(self.client(), sql).unwrap()
    }

    /// Its endpoint without options.
    pub fn address(&self) -> String {
        self.address_through(self.port)
    }

    fn address_through(&self, port: u16) -> String {
        match (self.vendor, &self.home) {
            (_, Home::Folder(folder)) => format!("sqlite:{}", folder.path().join(&self.name).display()),
            (Vendor::Postgres, _) => format!("postgres://graphferry:graphferry@127.0.0.1:{port}/{}", self.name),
            _ => format!("mysql://graphferry:graphferry@127.0.0.1:{port}/{}", self.name),
        }
    }

    /// The authority that signed the shared servers' certificate, in PEM form.
    pub fn authority() -> &'static str {
        &TLS.0
    }

    /// The names of its tables, in order.
    pub fn tables(&self) -> Vec<String> {
        let sql = match self.vendor {
            Vendor::Postgres => "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1",
            Vendor::MariaDb => "SHOW TABLES",
            Vendor::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1",
        };
        self.sql(sql).lines().map(str::to_owned).collect()
    }

    /// The name and type of each column of a table.
    pub fn columns(&self, table: &str) -> Vec<(String, String)> {
        let standard = |ty: &str, schema: &str| {
            format!(
                "SELECT column_name, {ty} FROM information_schema.columns WHERE table_schema = {schema} AND table_name = '{table}' ORDER BY ordinal_position"
            )
        };
        let listed = self.sql(&match self.vendor {
            Vendor::Postgres => standard("udt_name", "'public'"),
            Vendor::MariaDb => standard("column_type", "DATABASE()"),
            Vendor::Sqlite => format!("SELECT name, lower(type) FROM pragma_table_info('{table}')"),
        });
        listed
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(name, ty)| (name.to_owned(), ty.to_owned()))
            .collect()
    }

    /// An expression for the hexadecimal digits of a column's bytes or text, after an `x`; or for `-` if it is null.
    fn digits(&self, name: &str, ty: &str) -> String {
        let digits = match (self.vendor, ty) {
            (Vendor::Postgres, "bytea") => format!("'x' || encode({name}, 'hex')"),
            (Vendor::Postgres, _) => {
                let value = if ty.starts_with('_') { format!("to_json({name})") } else { name.to_owned() };
                format!("'x' || encode(convert_to({value}::text, 'UTF8'), 'hex')")
            }
            (Vendor::MariaDb, "float") => format!("concat('x', hex(concat({name} + 0e0)))"),
            (Vendor::MariaDb, _) => format!("concat('x', hex(concat({name})))"),
            // The shell prints too few digits of a double, and not all of them right.
            (Vendor::Sqlite, "real") => format!("'x' || hex(ieee754_to_blob({name}))"),
            (Vendor::Sqlite, _) => format!("'x' || hex({name})"),
        };
        format!("CASE WHEN {name} IS NULL THEN '-' ELSE {digits} END")
    }

    fn value(&self, bytes: Vec<u8>, ty: &str) -> Value {
        let text = String::from_utf8_lossy(&bytes);
        let padded = |whole: &str| {
            let text = text.trim_end_matches('Z');
            let text = text.strip_suffix("+00").unwrap_or(text);
            format!("{text}{}", &whole[text.len()..]).into()
        };
        match ty.split('(').next().unwrap_or_default() {
            "bytea" | "longblob" | "blob" => BASE64_STANDARD.encode(&bytes).into(),
            _ if ty == "tinyint(1)" || ty.starts_with("bool") => matches!(&*text, "1" | "true").into(),
            "real" => float(f64::from_be_bytes(bytes.try_into().unwrap())),
            "float4" | "float" => float(text.parse::<f64>().unwrap() as f32),
            "float8" | "double" => float(text.parse::<f64>().unwrap()),
            "date" | "datetime" | "timestamp" | "timestamptz" => padded("0000-00-00 00:00:00.000000"),
            "time" => padded("00:00:00.000000"),
            name if name == "json" || name.contains("int") || name.starts_with('_') => {
                serde_json::from_str(&text).unwrap()
            }
            _ => text.into(),
        }
    }
}

impl Target for Database {
    /// Small batches give faults more places to strike.
    fn url(&self) -> String {
        self.address() + "?batch_size=300"
    }

    fn as_source(&self, url: &str) -> String {
        url.replace("?batch_size=300", "")
    }

    fn variables(&self) -> Vec<(String, String)> {
        vec![("GRAPHFERRY_PASSWORD".to_owned(), "graphferry".to_owned())]
    }

    fn read(&self) -> Vec<Element> {
        let columns = self.columns("item");
        if columns.is_empty() {
            return Vec::new();
        }
        let digits: Vec<_> = columns.iter().map(|(name, ty)| self.digits(name, ty)).collect();
        let element = |line: &str| {
            let mut element = Element::vertex("item", "");
            for (digits, (name, ty)) in line.split('\t').zip(&columns) {
                let Some(digits) = digits.strip_prefix('x') else { continue };
                let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap());
                match self.value(bytes.collect(), ty) {
                    id if name == "id" => element.identity = text(&id),
                    value => element = element.with(name, value),
                }
            }
            element
        };
        self.sql(&format!("SELECT {} FROM item", digits.join(", "))).lines().map(element).collect()
    }

    fn clear(&mut self) {
        self.sql("DROP TABLE IF EXISTS item");
    }

    fn holds(&self, ty: &str) -> bool {
        self.vendor == Vendor::Postgres || !(ty == "json" || ty.contains('<'))
    }

    fn refuses(&self, ty: &str, text: &str) -> bool {
        match self.vendor {
            Vendor::Postgres => text.contains('\0'),
            Vendor::MariaDb => matches!(ty, "float" | "double") && (text == "NaN" || text.ends_with("Infinity")),
            Vendor::Sqlite => matches!(ty, "float" | "double") && text == "NaN",
        }
    }

    fn is_graph(&self) -> bool {
        false
    }

    fn is_keyed(&self) -> bool {
        true
    }
}

impl Remote for Database {
    /// Only the loss of a commit leaves a write in doubt.
    fn write_mark(&self) -> &'static str {
        if self.vendor == Vendor::Postgres { "COMMIT\0" } else { "\x03COMMIT" }
    }

    fn proxy(&mut self) -> (Proxy, String) {
        let proxy = Proxy::sql(self.port, if self.vendor == Vendor::Postgres { sql::postgres } else { sql::mysql });
        let url = self.address_through(proxy.port()) + "?batch_size=300";
        (proxy, url)
    }

    /// A deadlock.
    fn busy_reply(&self) -> fn(&[u8]) -> Vec<u8> {
        match self.vendor {
            Vendor::Postgres => |_| b"E\0\0\0\x1dSERROR\0C40P01\0Mdeadlock\0\0Z\0\0\0\x05E".to_vec(),
            _ => |_| b"\x11\0\0\x01\xff\xbd\x04#40001deadlock".to_vec(),
        }
    }

    fn kill(&mut self) {
        match &mut self.home {
            Home::Postgres(server) => server.kill(),
            Home::MariaDb(server) => server.kill(),
            _ => panic!("only a database that is alone can be killed"),
        }
    }

    fn restart(&mut self) {
        match &mut self.home {
            Home::Postgres(server) => server.restart(),
            Home::MariaDb(server) => server.restart(),
            _ => panic!("only a database that is alone can be restarted"),
        }
    }
}

impl Readable for Database {
    fn read_mark(&self) -> &'static str {
        if self.vendor == Vendor::Postgres { "\" ORDER BY" } else { "` ORDER BY" }
    }
}
