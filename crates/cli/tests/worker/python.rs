//! Runs the tests in `python/tests` on this build of the binary.

use graphferry_testkit::python::{PYSPARK, Python};
use graphferry_testkit::servers::Nebula;

const PACKAGES: &str = "pyarrow==27.0.0 pandas==3.1.2 polars==2.2.0 duckdb==2.0.1 pytest==9.2.0 hatchling==1.33.0";

fn pytest(python: &Python, file: &str) {
    let (dir, nebula) = (tempfile::tempdir().unwrap(), Nebula::lease());
    let output = python
        .command()
        .args(["-m", "pytest", "--basetemp"])
        .arg(dir.path().join("tests"))
        .arg(graphferry_testkit::repository().join("python/tests").join(file))
        .current_dir(dir.path())
        .env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        .env("GRAPHFERRY_BINARY", env!("CARGO_BIN_EXE_graphferry"))
        .env("GRAPHFERRY_TEST_SPACE", nebula.url(""))
        .output()
        .unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success());
}

#[test]
fn the_package_runs_reads_and_writes() {
    let Some(python) = Python::for_test(PACKAGES) else { return };
    pytest(&python, "test_package.py");
}

#[test]
fn the_wheel_runs_the_readmes_job() {
    let Some(python) = Python::for_test(PACKAGES) else { return };
    pytest(&python, "test_wheel.py");
}

#[test]
fn spark_reads_and_writes() {
    if !graphferry_testkit::has_program("java") {
        return;
    }
    let Some((python, spark)) = Python::for_test(PACKAGES).zip(Python::for_test(PYSPARK)) else { return };
    pytest(&python.and(&spark), "test_spark.py");
}
