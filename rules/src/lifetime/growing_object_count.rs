use rustc_hash::FxHashMap;
use trace_lint_trace::api::Api;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{Command, Event, Object, Wait};
use trace_lint_trace::{Call, StackId};

use super::survivors;
use crate::{
    Category, Cause, Context, Diagnostic, Example, Group, Groups, Meta, Need, Rule, Severity,
    Threshold, words,
};

/// An event of one of the last few commands belongs to work in flight, and has not piled up.
const RECENT_COMMANDS: u32 = 10;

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
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::Handles],
    thresholds: &[ROUNDS, EVENTS],
    counts_faults: true,
    summary: "Objects from one place pile up for as long as the program runs: until it is cut \
              short, or as completed events that are never used and are released only at the end.",
    why: "A server or a render loop never reaches its end, where a leak would show. Its memory \
          grows until a call fails.",
    fix: "Release each round's objects in that round, or create them once before the loop.",
    silent_when: "The count has levelled off, as that of a pool does, or the events are used, as \
                  those kept for profiling are. In a whole run, `leaked-object` reports what is \
                  never released.",
    basis: "It follows from the reference counts in the trace.",
    example: Some(Example {
        before: "
            for (int round = 0; round < 300; round++) {
              cl_event event;
              clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event);
            }",
        after: "
            for (int round = 0; round < 300; round++) {
              cl_event event;
              clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event);
              clReleaseEvent(event);
            }",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct GrowingObjectCount {
    /// How many objects from each place were released.
    released: FxHashMap<(StackId, Api), u64>,
    /// The serial number of the newest command that is known to be complete.
    complete: u32,
    latest_round: Round,
    /// The events that were never used, were complete before the latest round, and have been
    /// released since. Each group has the serial number of its oldest command.
    hoarded: Groups<u32>,
}

/// A launch, or another command that has an event.
#[derive(Default)]
struct Round {
    serial: u32,
    /// [`GrowingObjectCount::complete`] at the time.
    complete: u32,
}

impl GrowingObjectCount {
    /// For a run that was cut short.
    fn report_growth(&self, cx: &mut Context) {
        let (launches, rounds) = (u64::from(cx.model.launches()), cx.threshold(&ROUNDS));
        for (group, objects) in survivors(cx).drain().map(Group::split) {
            let (Some(first), Some(last)) = (objects.first(), objects.last()) else { continue };
            let rises = objects.chunk_by(|one, next| one.launches_before == next.launches_before);
            let launches_since = |object: &Object| launches - u64::from(object.launches_before);
            let sites = group.callers.iter().map(|caller| (caller.place.stack, caller.place.api));
            let released: u64 = sites.filter_map(|site| self.released.get(&site)).sum();
            // A pool stops growing, and a window of work in flight gives objects back.
            if (rises.count() as u64) < rounds
                || launches_since(last) * 10 > launches_since(first)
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
        for group in self.hoarded.drain() {
            // Those of the last of many batches have not piled up for the whole run.
            if group.count < cx.threshold(&EVENTS) || group.data > self.latest_round.serial / 2 {
                continue;
            }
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
    fn command(&mut self, _: &mut Context, _: &Call, command: &Command) {
        if command.launch.is_none() && !command.has_event {
            return;
        }
        self.latest_round = Round { serial: command.id.serial, complete: self.complete };
        // The run goes on, so those releases were not at its end.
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
        let unused = object.event().filter(|event| !event.is_used && cx.model.is_counted(object));
        let Some(command) = unused.and_then(Event::command) else { return };
        let Round { serial, complete } = self.latest_round;
        if command.serial <= complete.min(serial.saturating_sub(RECENT_COMMANDS)) {
            let cause = Cause::at(object.created).variant("hoarded");
            let oldest = &mut self.hoarded.add(cx, cause, || command.serial).data;
            *oldest = command.serial.min(*oldest);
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

    /// 150 rounds that each leave a buffer behind, then `rest`, then the kill.
    fn growth(rest: &str) -> String {
        format!(
            "%cut
            repeat 150
                M$i = CreateBuffer !
                EnqueueTask
            end
            {rest}"
        )
    }

    /// 1,200 rounds that each give the event `E$i`. All are released at the end.
    fn hoard(round: &str) -> String {
        format!(
            "repeat 1200
                {round}
            end
            repeat 1200
                ReleaseEvent event=E$i
            end"
        )
    }

    #[test]
    fn growth_up_to_the_kill_fires() {
        assert_eq!(fires(&META, &growth("")).count, 150);
        assert_eq!(fires(&META, "%cut\nrepeat 9000\nEnqueueTask event=E$i !\nend").count, 9000);
    }

    #[test]
    fn a_whole_run_is_left_to_leaked_object() {
        silent(&META, "repeat 150\nM$i = CreateBuffer\nEnqueueTask\nend");
    }

    #[test]
    fn a_pool_levels_off() {
        silent(&META, &growth("repeat 50\nEnqueueTask\nend"));
        silent(&META, "%cut\nrepeat 150\nM$i = CreateBuffer\nend\nrepeat 150\nEnqueueTask\nend");
    }

    #[test]
    fn objects_may_be_released_in_bulk() {
        silent(&META, &growth("repeat 150\nReleaseMemObject memory=M$i\nend"));
        silent(&META, &growth("repeat 40\nReleaseMemObject memory=M$i\nend"));
    }

    #[test]
    fn completed_events_that_are_never_used_pile_up() {
        fires(&META, &hoard("EnqueueTask event=E$i !\nFinish"));
        fires(&META, &hoard("EnqueueWriteBuffer blocking=1 event=E$i !"));
    }

    #[test]
    fn events_may_be_kept_for_profiling_or_be_in_flight() {
        silent(&META, &hoard("EnqueueTask event=E$i\nFinish\nGetEventProfilingInfo event=E$i"));
        silent(&META, &hoard("EnqueueTask event=E$i"));
    }

    #[test]
    fn events_may_be_released_batch_by_batch() {
        let batch = hoard("EnqueueTask event=E$i\nFinish");
        silent(&META, &format!("repeat 3\n{batch}\nend"));
    }
}
