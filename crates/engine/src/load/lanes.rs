//! Threads that take units of work from one queue.

use graphferry_model::Result;
use parking_lot::Mutex;

/// Does `work` on each unit, on up to `lanes` threads. Units are taken in order and every one that is
/// taken is finished; after the first error no more are taken.
pub fn in_lanes<U>(
    lanes: usize,
    units: impl Iterator<Item = Result<U>> + Send,
    work: impl Fn(U) -> Result<()> + Sync,
) -> Result<()> {
    let lanes = lanes.min(units.size_hint().1.unwrap_or(usize::MAX));
    let queue = Mutex::new(Some(units));
    let failure = Mutex::new(Ok(()));
    let lane = || {
        loop {
            let Some(unit) = queue.lock().as_mut().and_then(Iterator::next) else { return };
            if let Err(error) = unit.and_then(&work) {
                let mut failure = failure.lock();
                if failure.is_ok() {
                    *failure = Err(error);
                }
                drop(failure);
                *queue.lock() = None;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..lanes {
            scope.spawn(lane);
        }
        lane();
    });
    failure.into_inner()
}

/// Does `work` on each item, on up to `lanes` threads, and gives the results in the items' order.
pub fn map_in_lanes<U: Sync, T: Send>(
    lanes: usize,
    items: &[U],
    work: impl Fn(&U) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
    in_lanes(lanes, items.iter().zip(&mut results).map(Ok), |(item, result)| {
        work(item).map(|done| *result = Some(done))
    })?;
    Ok(results.into_iter().flatten().collect())
}
