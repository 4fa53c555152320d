//! Serves the stand-in for NebulaGraph until it is stopped, and prints graphd's address.

use graphferry_testkit::standin::nebula::{Config, Nebula};

fn main() -> anyhow::Result<()> {
    let server = Nebula::start(Config::default())?;
    println!("127.0.0.1:{}", server.port());
    loop {
        std::thread::park();
    }
}
