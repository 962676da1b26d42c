//! Finds the stream whose next record is the earliest, with one comparison per level of a tree.

/// The time, then the stream.
type Rank = u128;

const ENDED: Rank = Rank::MAX;

#[inline]
fn rank(stream: usize, time: Option<u64>) -> Rank {
    time.map_or(ENDED, |time| Rank::from(time) << 64 | stream as Rank)
}

/// Each inner node holds the loser of the match there. Unlike in a heap, the path of an update is
/// known beforehand, so no load waits for a comparison.
pub(super) struct Tournament {
    /// Node 0 holds the winner, and stream `n` is the leaf `losers.len() + n`.
    losers: Vec<Rank>,
    /// The streams that have not ended.
    pub players: usize,
}

impl Tournament {
    /// `times` has the first time of each stream that has any.
    pub fn new(times: &[Option<u64>]) -> Self {
        let count = times.len().max(1);
        let (mut losers, mut winners) = (vec![ENDED; count], vec![ENDED; 2 * count]);
        for (stream, &time) in times.iter().enumerate() {
            winners[count + stream] = rank(stream, time);
        }
        for node in (1..count).rev() {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], losers[node]) = (left.min(right), left.max(right));
        }
        losers[0] = winners[1];
        Self { losers, players: times.iter().flatten().count() }
    }

    /// Of equal times, the first stream's wins.
    #[inline]
    pub fn winner(&self) -> Option<usize> {
        (self.players > 0).then_some(self.losers[0] as usize)
    }

    /// Gives the winner its next time.
    #[inline]
    pub fn advance(&mut self, time: Option<u64>) {
        let stream = self.losers[0] as usize;
        self.players -= usize::from(time.is_none());
        let (mut winner, mut node) = (rank(stream, time), (self.losers.len() + stream) / 2);
        while node > 0 {
            let other = self.losers[node];
            (winner, self.losers[node]) = (winner.min(other), winner.max(other));
            node /= 2;
        }
        self.losers[0] = winner;
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_earliest_stream_wins_even_where_times_go_back(
            mut streams in vec(vec(0..9u64, 0..6), 0..20),
        ) {
            let firsts: Vec<_> = streams.iter().map(|times| times.last().copied()).collect();
            let mut tournament = Tournament::new(&firsts);
            loop {
                let ranks = streams.iter().zip(0..).map(|(times, at)| Some((*times.last()?, at)));
                let earliest = ranks.flatten().min();
                prop_assert_eq!(tournament.winner(), earliest.map(|(_, index)| index));
                let Some((_, index)) = earliest else { break };
                streams[index].pop();
                tournament.advance(streams[index].last().copied());
            }
        }
    }
}
