use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Api, CommandKind};
use trace_lint_trace::model::{Command, Object, Wait};
use trace_lint_trace::{Call, StackId};

use super::survivors;
use crate::{Category, Cause, Context, Diagnostic, Groups, Meta, Rule, Severity, Threshold, words};

const ROUNDS: Threshold = Threshold {
    name: "rounds",
    default: 100,
    meaning: "The count must have risen between this many launches",
};

const EVENTS: Threshold = Threshold {
    name: "unused-events",
    default: 1000,
    meaning: "How many unused events it takes, if they are released at the end",
};

pub static META: Meta = Meta {
    id: "growing-object-count",
    category: Category::Lifetime,
    severity: Severity::Warning,
    thresholds: &[ROUNDS, EVENTS],
    counts_faults: true,
    summary: "The live objects from one place grow with each round of launches: up to where the \
              run was cut short, or as completed events that are never used and released only at \
              the end.",
    why: "A server or a render loop never reaches its end, where a leak would show. Its memory \
          grows until a call fails.",
    fix: "Release each round's objects in that round, or create them once before the loop.",
    silent_when: "The count has levelled off, as that of a pool does, or the events are used, as \
                  those kept for profiling are. In a whole run, `leaked-object` reports what is \
                  never released.",
    basis: "Follows from the reference counts in the trace.",
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct GrowingObjectCount {
    /// How many objects from each place were released.
    released: FxHashMap<(StackId, Api), u64>,
    /// The serial number of the newest command known to be complete: now, and at the latest launch.
    complete: u32,
    complete_at_launch: u32,
    /// The unused events that were complete before the latest launch, and released since. Each
    /// group has the launches before its oldest.
    hoarded: Groups<u32>,
}

impl GrowingObjectCount {
    fn report_growth(&self, cx: &mut Context) {
        let (launches, rounds) = (u64::from(cx.model.launches()), cx.threshold(&ROUNDS));
        for (group, objects) in survivors(cx).drain().map(|group| group.split()) {
            let (Some(first), Some(last)) = (objects.first(), objects.last()) else { continue };
            let rises = objects.chunk_by(|one, next| one.launches_before == next.launches_before);
            let since = |object: &Object| launches - u64::from(object.launches_before);
            let sites = group.callers.iter().map(|caller| (caller.place.stack, caller.place.api));
            let released: u64 = sites.filter_map(|site| self.released.get(&site)).sum();
            // A pool stops growing, and a window of work in flight gives objects back.
            if (rises.count() as u64) < rounds
                || since(last) * 10 > since(first)
                || released * 10 > group.count
            {
                continue;
            }
            let (objects, api) =
                (words::count(group.count, first.noun()), first.created.api.name());
            let diagnostic = Diagnostic::new(
                format!(
                    "{objects} from `{api}` are live, and their number grows with the launches"
                ),
                "release each one in the round that made it, once that round no longer needs it",
            )
            .note("the run was cut short, so they may have been meant for a release at its end");
            cx.report_group(group, diagnostic.object(first));
        }
    }

    fn report_hoarded(&mut self, cx: &mut Context) {
        let (launches, least) = (cx.model.launches(), cx.threshold(&EVENTS));
        // Those of the last of many batches have not piled up for the whole run.
        for group in self.hoarded.drain().filter(|it| it.count >= least && it.data <= launches / 2)
        {
            let (events, api) = (words::count(group.count, "event"), group.cause.place.api);
            let diagnostic = Diagnostic::new(
                format!(
                    "{events} from `{}` pile up until the end, complete and never used",
                    api.name()
                ),
                format!(
                    "release each event once its command is complete, or {} where it is not needed",
                    api.vocabulary().omit_event
                ),
            );
            cx.report_group(group, diagnostic);
        }
    }
}

impl Rule for GrowingObjectCount {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn command(&mut self, _: &mut Context, _: &Call, _: &Command) {
        self.complete_at_launch = self.complete;
        if !self.hoarded.is_empty() {
            self.hoarded = Groups::default();
        }
    }

    fn wait(&mut self, _: &mut Context, _: &Call, wait: &Wait) {
        self.complete =
            wait.commands.iter().fold(self.complete, |newest, id| newest.max(id.serial));
    }

    fn released(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        *self.released.entry((object.created.stack, object.created.api)).or_default() += 1;
        let command =
            object.event().filter(|event| !event.is_used).and_then(|event| event.command());
        // One that is only a few launches old is part of a window of work in flight.
        let is_old = u64::from(cx.model.launches() - object.launches_before) > 10;
        if is_old
            && command.is_some_and(|id| id.serial <= self.complete_at_launch)
            && cx.model.is_counted(object)
        {
            let oldest = &mut self
                .hoarded
                .add(cx, Cause::at(object.created).variant("hoarded"), || u32::MAX)
                .data;
            *oldest = object.launches_before.min(*oldest);
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        self.report_hoarded(cx);
        if cx.outcome.is_some_and(|outcome| !outcome.is_whole()) {
            self.report_growth(cx);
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
