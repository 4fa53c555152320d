//! Finds the least of the next keys of several runs, with one comparison for each level of a tree.

use std::hint::select_unpredictable;

use super::{Prefix, prefix};

/// A tree of losers. Its methods are given each run's next key, which is `None` at its end.
pub struct Tournament {
    /// The winner, then the loser of each match. The players of match `n` come from `2n` and `2n + 1`.
    nodes: Vec<Player>,
}

#[derive(Clone, Copy, Default)]
struct Player {
    prefix: Prefix,
    run: usize,
}

impl Player {
    #[inline]
    fn new<'a>(run: usize, key: &impl Fn(usize) -> Option<&'a [u8]>) -> Self {
        Self { prefix: key(run).map_or((u64::MAX, u64::MAX), prefix), run }
    }

    /// Of equal keys, that of the later run comes first.
    #[inline]
    fn beats<'a>(self, other: Self, key: &impl Fn(usize) -> Option<&'a [u8]>) -> bool {
        let number = |player: Self| u128::from(player.prefix.0) << 64 | u128::from(player.prefix.1);
        if number(self) != number(other) {
            return number(self) < number(other);
        }
        match (key(self.run), key(other.run)) {
            (Some(ours), Some(theirs)) => (ours, other.run) < (theirs, self.run),
            (ours, _) => ours.is_some(),
        }
    }
}

impl Tournament {
    pub fn new<'a>(runs: usize, key: impl Fn(usize) -> Option<&'a [u8]>) -> Self {
        let mut nodes = vec![Player::default(); runs];
        let mut winners = nodes.clone();
        winners.extend((0..runs).map(|run| Player::new(run, &key)));
        for node in (1..runs).rev() {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], nodes[node]) = if left.beats(right, &key) { (left, right) } else { (right, left) };
        }
        if runs > 0 {
            nodes[0] = winners[1];
        }
        Self { nodes }
    }

    /// The run with the least key. It is at its end only if all are.
    #[inline]
    pub fn winner(&self) -> Option<usize> {
        self.nodes.first().map(|player| player.run)
    }

    /// Plays again, after the winner has moved to its next key.
    #[inline]
    pub fn replay<'a>(&mut self, key: impl Fn(usize) -> Option<&'a [u8]>) {
        let mut winner = Player::new(self.nodes[0].run, &key);
        let mut node = (self.nodes.len() + winner.run) / 2;
        while node > 0 {
            let other = self.nodes[node];
            let lost = other.beats(winner, &key);
            // Field by field, so that these become conditional moves.
            let pick = |yes: Player, no: Player| Player {
                prefix: (
                    select_unpredictable(lost, yes.prefix.0, no.prefix.0),
                    select_unpredictable(lost, yes.prefix.1, no.prefix.1),
                ),
                run: select_unpredictable(lost, yes.run, no.run),
            };
            (self.nodes[node], winner) = (pick(winner, other), pick(other, winner));
            node /= 2;
        }
        self.nodes[0] = winner;
    }
}
