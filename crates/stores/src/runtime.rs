//! Runs the remote stores' asynchronous clients.

use std::sync::LazyLock;

use graphferry_model::{Error, Result};
use tokio::runtime::{Builder, Runtime};

/// Waits for some work. The first call starts the one runtime, so a run without a remote store has none.
pub fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4);
        Builder::new_multi_thread().worker_threads(threads).thread_name("stores").enable_all().build()
    });
    RUNTIME.as_ref().map_err(|cause| Error::failed(format!("cannot start threads: {cause}")))?.block_on(work)
}
