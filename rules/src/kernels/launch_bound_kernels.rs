mod script;

use trace_lint_trace::Call;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{Command, CommandId, Wait};

use crate::patterns::as_tuner;
use crate::{
    Category, Cause, Change, Context, Cost, Diagnostic, Example, Groups, MIN_SAVING, MIN_SHARE,
    Meta, Need, Proposal, Remedy, Rule, Severity, Threshold, words,
};
use script::ScriptLaunches;

const LAUNCHES: Threshold =
    Threshold { name: "launches", default: 100, meaning: "How many launches in a row it takes" };

pub static META: Meta = Meta {
    id: "launch-bound-kernels",
    category: Category::Kernels,
    severity: Severity::Note,
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::Ordering, Need::DeviceTimes, Need::DeviceKind],
    thresholds: &[LAUNCHES, MIN_SAVING, MIN_SHARE],
    has_timed_trigger: true,
    summary: "Kernels finish faster than the host can launch them.",
    why: "Each launch has a fixed cost. Where the kernel takes less than that, the cost sets the \
          pace.",
    fix: "Do the work of many launches in one: widen the range, or move the loop into the kernel. \
          Work-groups of one launch cannot wait for each other, so this needs steps that are \
          independent across groups. In CUDA, launches that repeat can be replayed as a graph \
          instead.",
    silent_when: "Most launches outlast their enqueue; the host waits for each; the device is no \
                  GPU; the program is a tuner; or the cost of a launch without a recorder is \
                  unknown. A framework's launches give one finding, which is a warning if the step \
                  has no hidden wait and a graph would halve its time.",
    basis: "AMD's OpenCL optimization guide, section 1.2.1; measured on an NVIDIA H200.",
    example: Some(Example {
        before: "
            for (long step = 0; step < size; step++) {
              clEnqueueNDRangeKernel(queue, count, 1, NULL, &(size_t){1024},
                                     &(size_t){256}, 0, NULL, NULL);
            }",
        after: "
            bind(count, data, size); // An argument has the kernel take all the steps.
            clEnqueueNDRangeKernel(queue, count, 1, NULL, &(size_t){1024},
                                   &(size_t){256}, 0, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct LaunchBoundKernels {
    /// Each with how many of them were shorter than their launch.
    launches: Groups<u64>,
    /// The latest command, if it was a launch.
    latest: Option<CommandId>,
    script: ScriptLaunches,
}

impl Rule for LaunchBoundKernels {
    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let is_own_launch = !command.is_replayed && cx.model.device(command.device()).is_gpu;
        let Some(name) = command.kernel_name().filter(|_| is_own_launch) else {
            return self.latest = None;
        };
        if cx.framework_call(command.place).is_some() {
            return self.script.add(cx, command);
        }
        let (previous, driver, step) =
            (self.latest.replace(command.id), cx.timing().driver(), cx.timing().step);
        // Another recorder's overhead can be most of a launch.
        if !driver.is_probed() {
            return cx.skip(match cx.model.info().shows_overhead() {
                true => "the cost of a launch is unknown, since the device was not probed",
                false => {
                    "the cost of a launch is unknown; record the program with `trace-lint run`"
                }
            });
        }
        // The host needs each result, or does something else in between.
        let is_in_flight =
            |id: CommandId| id.queue == command.id.queue && !cx.model.order().is_complete(id);
        if !previous.is_some_and(is_in_flight) {
            return;
        }
        let group = self.launches.add(cx, Cause::at(command.place).kernel(name), || 0);
        if command.times.is_some() && step.work < step.cost.call.max(driver.empty_command()) {
            group.data += 1;
            let fused = Cost { device: step.work, ..step.cost.dropped() };
            cx.change(group.id, step.call, Change::To(fused));
        }
    }

    fn wait(&mut self, _: &mut Context, _: &Call, wait: &Wait) {
        self.script.wait(wait);
    }

    fn finish(&mut self, cx: &mut Context) {
        let (least, exemption) = (cx.threshold(&LAUNCHES).saturating_sub(1), as_tuner(cx.model));
        if let Some((group, proposal)) = self.script.finish(cx, least) {
            cx.propose(group, proposal);
        }
        for group in self.launches.drain() {
            if group.count < least || group.data <= group.count / 2 {
                continue;
            }
            let kernel = words::command(cx.model, group.cause.place, group.cause.kernel);
            let of_all =
                (group.data < group.count).then(|| format!(" of {}", words::grouped(group.count)));
            let times = words::count(group.data, "time") + &of_all.unwrap_or_default();
            let words = group.cause.place.api.vocabulary();
            let fuse = format!(
                "do the work of many launches in one, by a wider range or a loop in the kernel, \
                 unless a step needs the results of other {}s",
                words.work_group
            );
            let help = match words.launch_together {
                Some(together) => format!("if the launches repeat, {together}; or {fuse}"),
                None => fuse,
            };
            let message = format!("{kernel} takes less time than its launch, {times}");
            let diagnostic = Diagnostic::new(message, help);
            cx.propose(group, Proposal::new(Remedy::Fuse, diagnostic).withheld(exemption));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::{PROBED, saves};
    use crate::testing::silent;

    /// 1,001 rounds of a launch whose kernel takes `ns`, and of `rest`.
    fn launches(set_up: &str, ns: u64, rest: &str) -> String {
        format!(
            "{set_up}
            repeat 1001
                EnqueueNDRangeKernel took=10000 device={ns} !
                {rest}
            end
            Finish"
        )
    }

    #[test]
    fn the_launches_are_saved_at_their_cost_without_profiling() {
        // The probe's 4 µs per launch, not the trace's 10.
        saves(&META, &launches(PROBED, 3500, ""), 4_000_000);
    }

    #[test]
    fn a_busy_device_sets_the_pace_itself() {
        silent(&META, &launches(PROBED, 20_000, ""));
    }

    #[test]
    fn the_host_needs_each_result() {
        silent(&META, &launches(PROBED, 3500, "EnqueueReadBuffer blocking=1"));
    }

    #[test]
    fn an_unknown_overhead_may_explain_it() {
        silent(&META, &launches("%legacy", 3500, ""));
    }

    #[test]
    fn a_cpu_is_left_alone() {
        silent(&META, &launches(&format!("%device CPU_Device\n{PROBED}"), 3500, ""));
    }
}
