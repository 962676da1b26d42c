//! Divides what each scenario gains among the groups whose fixes it adds, by the time that each has
//! removed since the host last waited.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::clocks::Times;
use super::cost::SCENARIOS;
use super::markers::Scope;
use crate::GroupId;

/// A group, in one marked range, and either in the main loop or not.
type Holder = (GroupId, Scope, bool);

#[derive(Default)]
struct Share {
    scenario: usize,
    saved: f64,
    /// The time that it removed in the current stretch between two waits.
    weight: f64,
}

#[derive(Default)]
struct Scenario {
    /// What it had gained over the one before at the last wait.
    gain: f64,
    /// The positions of the shares that have a weight. They stay until the next fix is applied,
    /// since a gain can show one wait late.
    recent: Vec<usize>,
    is_divided: bool,
}

#[derive(Default)]
pub(super) struct Shares {
    all: IndexMap<Holder, Share, FxBuildHasher>,
    scenarios: [Scenario; SCENARIOS],
}

impl Shares {
    /// A fix takes `ns` off a step, in this scenario and the later ones.
    pub fn add(&mut self, holder: Holder, scenario: usize, ns: f32) {
        let Scenario { recent, is_divided, .. } = &mut self.scenarios[scenario];
        if std::mem::take(is_divided) {
            recent.drain(..).for_each(|old| self.all[old].weight = 0.0);
        }
        let entry = self.all.entry(holder);
        let position = entry.index();
        let share = entry.or_insert(Share { scenario, ..Share::default() });
        if share.weight == 0.0 {
            recent.push(position);
        }
        // A removed wait can gain time though it took none itself.
        share.weight += f64::from(ns.max(1.0));
    }

    /// `elapsed` is how long the program has taken so far.
    pub fn divide(&mut self, elapsed: Times) {
        for (scenario, pair) in self.scenarios[1..].iter_mut().zip(elapsed.windows(2)) {
            let gain = pair[0] - pair[1];
            let new = gain - std::mem::replace(&mut scenario.gain, gain);
            scenario.is_divided = true;
            if new != 0.0 {
                let total: f64 = scenario.recent.iter().map(|&at| self.all[at].weight).sum();
                for &position in &scenario.recent {
                    self.all[position].saved += new * self.all[position].weight / total;
                }
            }
        }
    }

    /// A gain can be lost again behind another queue or thread, and the loss be put down to another
    /// group. So the shares are scaled to add up to what their scenario gains in the end.
    pub fn finish(self) -> impl Iterator<Item = (Holder, u64)> {
        let mut sums = Times::default();
        self.all.values().for_each(|share| sums[share.scenario] += share.saved.max(0.0));
        self.all.into_iter().filter(|(_, share)| share.saved > 0.0).map(move |(holder, share)| {
            let scale = self.scenarios[share.scenario].gain / sums[share.scenario];
            (holder, (share.saved * scale.clamp(0.0, 1.0)).round() as u64)
        })
    }
}
