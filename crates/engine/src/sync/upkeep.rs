//! When to write an unchanged element again, so that it does not expire.

use graphferry_model::{Error, Result, Ttl};

use crate::compare::{Key, Scope};
use crate::rows::Name;

/// The schedule of a label whose elements expire some time after they were written.
#[derive(Debug, Clone, Copy)]
pub struct Upkeep {
    /// How long an element lives, in seconds.
    lifetime: i64,
    now: i64,
    /// How long it may be until the next round.
    gap: i64,
}

impl Upkeep {
    /// The schedule of a label, if it needs one. `gap` is the time between rounds.
    pub fn of(scope: &Scope, name: &Name, now: i64, gap: i64) -> Result<Option<Self>> {
        let stored = scope.stored(name).and_then(|table| table.ttl.as_ref());
        let mut upkeep = None;
        for flow in scope.feeding(name) {
            let Some(Ttl { seconds, from }) = flow.mapping.ttl.as_ref().or(stored) else { continue };
            let is_stamped = flow.mapping.stamp.is_some() && (from.is_none() || *from == flow.mapping.stamp);
            if is_stamped {
                upkeep = Some(Self { lifetime: i64::try_from(*seconds).unwrap_or(i64::MAX), now, gap });
            } else if from.as_ref().is_none_or(|from| scope.feeding(name).all(|flow| !flow.gives(from)))
                && !scope.traits.rewrites()
            {
                let error =
                    Error::usage(format!("the elements of `{}` expire, and a sync would not notice", name.label));
                let help = format!(
                    "have it renew them, with `stamp: {}` in a job file",
                    from.as_deref().unwrap_or("written_at")
                );
                return Err(flow.blame(error.help(help), ""));
            }
        }
        Ok(upkeep)
    }

    /// Whether an element that was `written` at some time must be written now.
    ///
    /// Each has its own moment in a period of six sevenths of the lifetime, which spreads the writes evenly. Where
    /// rounds are too far apart for that, it is also due if it might not last until the next one.
    pub fn is_due(self, key: Key, written: i64) -> bool {
        let period = (self.lifetime / 7 * 6).max(1);
        let moment = ((key >> 32) as u64 % period as u64) as i64;
        let turn = |time: i64| time.saturating_sub(moment).div_euclid(period);
        turn(self.now) > turn(written) || self.now - written + self.gap + self.gap / 2 >= self.lifetime
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;

    /// The number of writes in each round, after all elements were written at once. None may expire.
    fn writes(lifetime: i64, gap: i64, rounds: i64) -> Vec<usize> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut elements: Vec<(Key, i64)> = (0..3000).map(|_| (random.u128(..), 0)).collect();
        let round = |round: i64| {
            let upkeep = Upkeep { lifetime, now: round * gap, gap };
            assert!(elements.iter().all(|(_, written)| written + lifetime > upkeep.now), "expired in round {round}");
            let due = elements.iter_mut().filter(|(key, written)| upkeep.is_due(*key, *written));
            due.map(|(_, written)| *written = upkeep.now).count()
        };
        (1..=rounds).map(round).collect()
    }

    #[test]
    fn each_element_is_renewed_once_a_period_and_in_time() {
        let daily = writes(35 * DAY, DAY, 90);
        assert!(daily.iter().all(|writes| (60..=140).contains(writes)), "{daily:?}");
        assert!(daily.chunks(30).all(|month| month.iter().sum::<usize>() == 3000));
        for (lifetime, gap) in [(35 * DAY, 7 * DAY), (3 * DAY, DAY), (3, 2)] {
            writes(lifetime, gap, 40);
        }
    }
}
