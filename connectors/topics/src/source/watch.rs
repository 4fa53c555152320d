//! Asks the broker, on a thread of its own, how far behind a stream is and whether it has new partitions.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use graphferry_model::Result;
use parking_lot::Mutex;

use super::places::Subscription;
use crate::{Broker, Partition, Places};

const PERIOD: Duration = Duration::from_secs(1);
const PERIODS_PER_LISTING: u64 = 5;

/// How a stream stands.
#[derive(Default)]
pub struct Status {
    pub has_ended: bool,
    pub is_shared: bool,
    pub lag: Option<u64>,
    /// How far the target holds the partitions that this process reads.
    pub acknowledged: Option<Places>,
}

/// Watches until it is dropped.
pub struct Watch {
    news: Receiver<Result<()>>,
    _alive: Sender<()>,
}

impl Watch {
    /// With `known` partitions, it also looks for others.
    pub fn start(
        broker: Arc<dyn Broker>,
        subscription: Subscription,
        known: Option<Vec<Partition>>,
        status: Arc<Mutex<Status>>,
    ) -> Self {
        let ((tell, news), (alive, dropped)) = (mpsc::sync_channel(1), mpsc::channel());
        std::thread::spawn(move || {
            for round in (1..).take_while(|_| dropped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout)) {
                // The listing says soon enough if the broker has gone.
                let _ = measure_lag(&*broker, &status);
                if round % PERIODS_PER_LISTING == 0 {
                    match subscription.partitions(&*broker) {
                        Ok(now) if known.as_ref().is_none_or(|known| *known == now) => {}
                        outcome => drop(tell.try_send(outcome.map(drop))),
                    }
                }
            }
        });
        Self { news, _alive: alive }
    }

    /// Whether the partitions have changed. Fails if the broker has.
    pub fn has_news(&self) -> Result<bool> {
        self.news.try_recv().map_or(Ok(false), |news| news.map(|()| true))
    }
}

fn measure_lag(broker: &dyn Broker, status: &Mutex<Status>) -> Result<()> {
    let Some(places) = status.lock().acknowledged.clone() else { return Ok(()) };
    let behind = broker.behind(&places)?;
    status.lock().lag = Some(behind);
    Ok(())
}
