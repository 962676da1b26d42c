//! No advice breaks a program. Random valid programs are analyzed, each finding's advice is
//! followed as it is worded, and a naive model checks that no conflicting accesses have become
//! unordered and that no read sees other data.
//!
//! `PROPTEST_CASES=100000 cargo test --release --test advice` tries more programs.

mod generate;
mod naive;
mod program;

use std::cell::RefCell;
use std::collections::BTreeMap;

use naive::{Fault, Run};
use program::{Action, CallId, Command, Kind, Program, Work};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use trace_lint_rules::{Finding, Registry, Settings, Severity, analyze};
use trace_lint_trace::Place;
use trace_lint_trace::script::Script;

const PROGRAMS: u32 = 1500;
/// The rules that say to take a call out, or to stop blocking.
const RULES: [&str; 9] = [
    "blocking-transfer-run",
    "blocking-write",
    "dead-upload",
    "duplicate-upload",
    "redundant-wait",
    "repeated-readback",
    "round-trip-transfer",
    "unused-buffer",
    "wait-between-launches",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    TakeOut,
    /// A marker with the same wait list and event takes its place, and is awaited if it blocked.
    PutMarker,
    StopBlocking,
}

/// What one finding says to do.
struct Advice {
    rule: &'static str,
    help: String,
    edits: Vec<(CallId, Edit)>,
}

/// Every occurrence is worth a finding, however few and cheap they are.
fn settings(registry: &Registry) -> Settings {
    let mut settings = Settings::default();
    for rule in registry.rules() {
        for name in ["min-saving-us", "min-share-percent", "rounds", "writes", "bytes"] {
            settings.thresholds.insert((rule.id, name), 0);
        }
    }
    settings.thresholds.insert(("blocking-transfer-run", "transfers"), 2);
    settings
}

/// Whether the next command after this wait is a launch on the queue of the one before it.
fn is_between_launches(program: &Program, wait: CallId) -> bool {
    let (before, after) = program.calls.split_at(program.position(wait));
    let launch = |command: Option<&Command>| {
        let is_launch = |command: &&Command| matches!(command.work, Work::Launch(_));
        Some(command.filter(is_launch)?.queue)
    };
    let previous = launch(before.iter().rev().find_map(|call| call.command()));
    previous.is_some() && previous == launch(after.iter().find_map(|call| call.command()))
}

/// Reads a finding as a user would. `call_at` gives the call at a place in the trace.
fn read(program: &Program, finding: &Finding, call_at: impl Fn(Place) -> CallId) -> Option<Advice> {
    let (rule, help) = (finding.rule.id, finding.diagnostic.help.clone());
    let mut calls: Vec<_> = finding.occurrences.iter().map(|&place| call_at(place)).collect();
    let first = &program.calls[program.position(calls[0])];
    let is_alike = |other: &&program::Call| {
        other.line == first.line
            && std::mem::discriminant(&other.action) == std::mem::discriminant(&first.action)
    };
    let whole_line = program.calls.iter().filter(is_alike).map(|call| call.id);
    let keeps_order = help.contains(&format!("`{}` also orders", finding.place().api.name()));
    let removal = if keeps_order { Edit::PutMarker } else { Edit::TakeOut };
    let edit = match rule {
        "redundant-wait" if help.starts_with("remove this wait") => {
            calls = whole_line.collect();
            removal
        }
        "wait-between-launches"
            if help.starts_with("leave out the waits that a launch follows") =>
        {
            calls.extend(whole_line.filter(|&wait| is_between_launches(program, wait)));
            removal
        }
        // This asks for another buffer, which is more than taking a call out.
        _ if help.starts_with("keep it on the device") => return None,
        "blocking-write" => {
            calls = whole_line.collect();
            Edit::StopBlocking
        }
        "blocking-transfer-run" => {
            let last = program.position(call_at(finding.diagnostic.related[0].place));
            let run = &program.calls[program.position(first.id)..last];
            calls =
                run.iter().filter(|call| call.command().is_some()).map(|call| call.id).collect();
            Edit::StopBlocking
        }
        _ => removal,
    };
    Some(Advice { rule, help, edits: calls.into_iter().map(|call| (call, edit)).collect() })
}

fn apply(program: &mut Program, id: CallId, edit: Edit) {
    let position = program.position(id);
    let call = &mut program.calls[position];
    match (edit, call.command_mut()) {
        (Edit::TakeOut, _) => call.action = Action::TakenOut,
        (Edit::PutMarker, Some(command)) => command.work = Work::Marker,
        (Edit::StopBlocking, Some(command)) => command.blocks = false,
        (_, None) => {}
    }
}

/// Says how the program breaks if all this advice is followed.
fn breakage(program: &Program, original: &Run, advice: &[Advice]) -> Option<String> {
    let edits: Vec<_> = advice.iter().flat_map(|advice| advice.edits.clone()).collect();
    let mut program = program.clone();
    edits.iter().for_each(|&(id, edit)| apply(&mut program, id, edit));
    loop {
        let (earlier, later, memory) = match naive::run(&program) {
            Err(Fault::Race { earlier, later, memory }) => (earlier, later, memory),
            Err(fault) => return Some(format!("{fault:?}")),
            Ok(run) => {
                let changed = run.seen.iter().find(|(id, seen)| original.seen[id] != **seen);
                return changed.map(|(id, _)| format!("call {id} reads other data"));
            }
        };
        // Advice to stop blocking says to leave the host memory alone until a later wait. The user
        // has to see to that for the host's own accesses, which no trace shows, and where another
        // finding takes the later wait out.
        let position = program.position(later);
        let is_hosts_own =
            matches!(program.calls[position].action, Action::HostRead(_) | Action::HostWrite(..));
        let is_left_to_user = is_hosts_own || (advice.len() > 1 && memory.kind == Kind::Host);
        if !is_left_to_user || !edits.contains(&(earlier, Edit::StopBlocking)) {
            return Some(format!("calls {earlier} and {later} race"));
        }
        program.insert(position, 0, Action::WaitFor(earlier));
    }
}

/// Returns the advice that was followed, or how it broke the program.
fn check(program: &Program, registry: &Registry) -> Result<Vec<Advice>, String> {
    let run = naive::run(program).unwrap();
    let (ids, lines): (Vec<_>, Vec<_>) = program.script(&run).into_iter().unzip();
    let script = Script::new(&lines.join("\n"));
    let analysis = analyze(&script.trace(), registry, &settings(registry), &mut ()).unwrap();
    let call_at = |place: Place| ids[script.origin(place.line).unwrap() - 1].unwrap();
    let listing = || {
        let line = |(id, line): (&Option<CallId>, &String)| Some(format!("{}: {line}\n", (*id)?));
        ids.iter().zip(&lines).filter_map(line).collect::<String>()
    };
    let findings = &analysis.findings;
    if let Some(error) = findings.iter().find(|finding| finding.severity == Severity::Error) {
        let (call, message) = (call_at(error.place()), &error.diagnostic.message);
        return Err(format!(
            "an error on call {call} of a valid program: {message}\n{}",
            listing()
        ));
    }
    let findings = findings.iter().filter(|finding| RULES.contains(&finding.rule.id));
    let advice: Vec<_> = findings.filter_map(|finding| read(program, finding, call_at)).collect();
    // A user may follow one finding, or all.
    for followed in advice.chunks(1).chain([&advice[..]]) {
        if let Some(fault) = breakage(program, &run, followed) {
            let describe = |one: &Advice| format!("{} {:?}: {}\n", one.rule, one.edits, one.help);
            let followed: String = followed.iter().map(describe).collect();
            return Err(format!("{fault} after\n{followed}in\n{}", listing()));
        }
    }
    Ok(advice)
}

#[test]
fn following_the_advice_keeps_a_program_valid() {
    let mut config = ProptestConfig { rng_seed: RngSeed::Fixed(14), ..Default::default() };
    (config.cases, config.failure_persistence) = (config.cases.max(PROGRAMS), None);
    let (registry, followed) = (Registry::default(), RefCell::new(BTreeMap::<_, usize>::new()));
    let result = TestRunner::new(config).run(&generate::lines(), |lines| {
        let Some(program) = generate::program(&lines) else { return Ok(()) };
        for advice in check(&program, &registry).map_err(TestCaseError::fail)? {
            *followed.borrow_mut().entry(advice.rule).or_default() += 1;
        }
        Ok(())
    });
    if let Err(TestError::Fail(reason, _) | TestError::Abort(reason)) = result {
        panic!("{reason}");
    }
    let followed = followed.into_inner();
    println!("findings followed: {followed:?}");
    assert!(RULES.iter().all(|rule| followed.get(rule) >= Some(&30)), "{followed:?}");
}
