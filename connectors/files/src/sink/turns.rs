//! Lets batches that are encoded in parallel go out in order.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use graphferry_model::{Error, Result};

/// A state that batches change one after another, by number.
pub struct Turns<T> {
    queue: Mutex<Queue<T>>,
    moved: Condvar,
}

struct Queue<T> {
    next: u64,
    /// The first batch that failed, which fails all later ones.
    failure: Option<(u64, Error)>,
    state: T,
}

impl<T> Turns<T> {
    pub fn new(next: u64, state: T) -> Self {
        Self { queue: Mutex::new(Queue { next, failure: None, state }), moved: Condvar::new() }
    }

    /// Runs `prepare` at once, and `apply` when all earlier batches have been applied.
    pub fn take<P>(
        &self,
        number: u64,
        prepare: impl FnOnce() -> Result<P>,
        apply: impl FnOnce(&mut T, P) -> Result<()>,
    ) -> Result<()> {
        let _wake = Wake { turns: self, number };
        let outcome = prepare().and_then(|prepared| {
            let doomed = |queue: &Queue<T>| queue.failure.clone().filter(|(failed, _)| *failed <= number);
            let queue = self.moved.wait_while(self.lock(), |queue| queue.next < number && doomed(queue).is_none());
            let mut queue = queue.unwrap_or_else(PoisonError::into_inner);
            if let Some((_, error)) = doomed(&queue) {
                return Err(error);
            }
            if queue.next != number {
                return Err(Error::failed(format!("batch {number} was written twice")));
            }
            apply(&mut queue.state, prepared)?;
            queue.next += 1;
            Ok(())
        });
        outcome.inspect_err(|error| self.fail(number, error.clone()))
    }

    /// Uses the state between batches.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut self.lock().state)
    }

    /// Fails if any batch did.
    pub fn check(&self) -> Result<()> {
        self.lock().failure.clone().map_or(Ok(()), |(_, error)| Err(error))
    }

    fn fail(&self, number: u64, error: Error) {
        let mut queue = self.lock();
        if queue.failure.as_ref().is_none_or(|(failed, _)| number < *failed) {
            queue.failure = Some((number, error));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Wakes the later batches however this one ends, so that a panic leaves none of them waiting.
struct Wake<'a, T> {
    turns: &'a Turns<T>,
    number: u64,
}

impl<T> Drop for Wake<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.turns.fail(self.number, Error::failed("an earlier batch could not be encoded"));
        }
        self.turns.moved.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(turns: &Turns<Vec<u64>>, number: u64) -> Result<()> {
        turns.take(
            number,
            || Ok(number),
            |seen, number| {
                seen.push(number);
                Ok(())
            },
        )
    }

    #[test]
    fn batches_apply_in_order() {
        let turns = &Turns::new(0, Vec::new());
        std::thread::scope(|scope| {
            for number in (0..8).rev() {
                scope.spawn(move || push(turns, number).unwrap());
            }
        });
        assert_eq!(turns.with(|seen| seen.clone()), [0, 1, 2, 3, 4, 5, 6, 7]);
    }

    #[test]
    fn a_failure_releases_later_batches_and_spares_earlier_ones() {
        let turns = &Turns::new(0, Vec::new());
        std::thread::scope(|scope| {
            let later = scope.spawn(|| push(turns, 2));
            turns.take(1, || Err::<(), _>(Error::failed("disk full")), |_, ()| Ok(())).unwrap_err();
            assert_eq!(later.join().unwrap().unwrap_err().message, "disk full");
        });
        push(turns, 0).unwrap();
        assert!(turns.check().is_err());
    }
}
