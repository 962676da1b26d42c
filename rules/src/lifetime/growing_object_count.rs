use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Api, CommandKind};
use trace_lint_trace::model::{Command, Object, ObjectId};
use trace_lint_trace::{Call, StackId};

use super::survivors;
use crate::{Category, Context, Diagnostic, Meta, Rule, Severity, Threshold, words};

const ROUNDS: Threshold = Threshold {
    name: "rounds",
    default: 100,
    meaning: "The count must have risen between this many launches",
};

pub static META: Meta = Meta {
    id: "growing-object-count",
    category: Category::Lifetime,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[],
    thresholds: &[ROUNDS],
    summary: "In a run that was cut short, the live objects from one place were still growing with each round of launches.",
    why: "A server or a render loop never reaches its end, where a leak would show. Its memory \
          grows until a call fails.",
    fix: "Release each round's objects in that round, or create them once before the loop.",
    silent_when: "The run is whole, so that `leaked-object` decides; the count has levelled off, as \
                  that of a pool does; or the objects are released in bulk, as events kept for \
                  profiling are.",
    basis: "Follows from the reference counts in the trace.",
};

const MAX_SAMPLES: usize = 4096;

#[derive(Default)]
pub struct GrowingObjectCount {
    launches: u64,
    /// The newest object at every `1 << shift`-th launch.
    samples: Vec<ObjectId>,
    shift: u32,
    released: FxHashMap<(StackId, Api), u64>,
}

#[derive(Default)]
struct Growth {
    first: Option<(ObjectId, usize)>,
    last_sample: usize,
    /// Between how many samples the count rose.
    steps: u64,
}

impl Rule for GrowingObjectCount {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        *self.released.entry((object.created.stack, object.created.api)).or_default() += 1;
    }

    fn command(&mut self, cx: &mut Context, _: &Call, _: &Command) {
        if self.launches.trailing_zeros() >= self.shift {
            if self.samples.len() == MAX_SAMPLES {
                self.samples = self.samples.iter().copied().step_by(2).collect();
                self.shift += 1;
            }
            self.samples.push(cx.model.newest_object());
        }
        self.launches += 1;
    }

    fn finish(&mut self, cx: &mut Context) {
        if cx.outcome.is_none_or(|outcome| outcome.cut.is_none() && outcome.damaged_from.is_none())
        {
            return;
        }
        let (model, rounds) = (cx.model, cx.threshold(&ROUNDS));
        let mut groups = survivors(model, |growth: &mut Growth, object| {
            let sample = self.samples.partition_point(|newest| *newest < object.id);
            growth.steps += u64::from(growth.first.is_none() || sample != growth.last_sample);
            growth.first.get_or_insert((object.id, sample));
            growth.last_sample = sample;
        });
        for group in groups.drain() {
            let Growth { first: Some((first, first_sample)), last_sample, steps } = group.data
            else {
                continue;
            };
            let Some(object) = model.object(first) else { continue };
            // A pool stops growing, and a window of work in flight gives objects back.
            let still_grows =
                (self.samples.len() - last_sample) * 10 <= self.samples.len() - first_sample;
            let released = self
                .released
                .get(&(object.created.stack, object.created.api))
                .copied()
                .unwrap_or(0);
            if group.count.min(steps << self.shift) < rounds
                || !still_grows
                || released * 10 > group.count
            {
                continue;
            }
            let message = format!(
                "{} from `{}` are live, and their number grows with the launches",
                words::count(group.count, object.noun()),
                object.created.api.name()
            );
            let diagnostic = Diagnostic::new(
                message,
                "release each one in the round that made it, once that round no longer needs it",
            );
            cx.report_group(group, diagnostic.note("the run was cut short, so they may have been meant for a release at its end").object(object));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    const GROWTH: &str = "repeat 150\nM$i = CreateBuffer !\nEnqueueTask\nend";

    #[test]
    fn growth_up_to_the_kill_fires() {
        assert_eq!(fires(&META, &format!("%cut\n{GROWTH}")).count, 150);
        assert_eq!(fires(&META, "%cut\nrepeat 9000\nEnqueueTask event=E$i !\nend").count, 9000);
    }

    #[test]
    fn a_whole_run_is_left_to_leaked_object() {
        silent(&META, GROWTH);
    }

    #[test]
    fn a_pool_levels_off() {
        silent(&META, &format!("%cut\n{GROWTH}\nrepeat 50\nEnqueueTask\nend"));
        silent(&META, "%cut\nrepeat 150\nM$i = CreateBuffer\nend\nrepeat 150\nEnqueueTask\nend");
    }

    #[test]
    fn objects_may_be_released_in_bulk() {
        silent(&META, &format!("%cut\n{GROWTH}\nrepeat 150\nReleaseMemObject memory=M$i\nend"));
        silent(
            &META,
            "%cut\nrepeat 150\nEnqueueTask event=E$i\nend\nrepeat 40\nReleaseEvent event=E$i\nend",
        );
    }
}
