//! Tells the monitor how far behind the streams are.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::env::Env;
use crate::input::Inputs;

/// Does the work while another thread asks, since the lag matters most when the work is stuck.
pub fn while_watching_lag<T>(env: &Env, inputs: &Inputs, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
                env.host.monitor.lag(inputs.all.iter().map(|input| input.source.stream()?.lag).sum());
            }
        });
        work()
    })
}
