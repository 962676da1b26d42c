//! How findings are grouped, ordered and suppressed.

use serde_json::{Value, json};

use crate::project::{FAILS, Project, duplicate_uploads, leaks};

#[test]
fn a_line_with_several_callers_is_one_finding_that_lists_them() {
    let project = Project::with_trace(
        &format!("{FAILS} stack=1\n{FAILS} stack=2\n{FAILS} stack=2"),
        &["1|put|io.c|7|app", "1|setup|a.c|3|app", "2|put|io.c|7|app", "2|step|b.c|9|app"],
    );
    project
        .run("app.atp")
        .prints("2 times from step (b.c:9)\n")
        .prints("once from setup (a.c:3)\n")
        .prints("1 error.");
    let callers = &project.findings("app.atp", "callers")[0];
    assert_eq!([&callers[0]["count"], &callers[1]["count"]], [1, 2]);
    assert_eq!(callers[0]["fingerprint"], project.findings("app.atp", "fingerprint")[0]);
    assert_ne!(callers[0]["fingerprint"], callers[1]["fingerprint"]);

    let sarif = project.run("app.atp --format sarif").json();
    let stacks = sarif["runs"][0]["results"][0]["stacks"].as_array().unwrap().iter();
    let line = |stack: &Value| stack["frames"][1]["location"]["physicalLocation"]["region"].clone();
    assert_eq!(
        json!(Vec::from_iter(stacks.map(line))),
        json!([{"startLine": 3}, {"startLine": 9}])
    );

    let html = project.html("app.atp");
    let listed = html.split("<h3>Callers</h3>").nth(1).unwrap().split("</section>").next().unwrap();
    assert!(["a.c:3", "b.c:9", "2 occurrences"].iter().all(|it| listed.contains(it)), "{listed}");
}

#[test]
fn errors_come_first_then_bugs_then_warnings_by_saving_then_notes() {
    let larger = duplicate_uploads(40).replace("stack=1", "stack=2").replace("0x11", "0x22");
    let script = format!(
        "X = CreateBuffer stack=5\n{}\n{}\n{}\n{FAILS} stack=4",
        duplicate_uploads(20),
        larger.split_once('\n').unwrap().1,
        leaks(20, "stack=3")
    );
    let frames = [1, 2, 3, 4, 5].map(|line| format!("{line}|f|a.c|{line}|app"));
    let project = Project::with_trace(&script, &frames.each_ref().map(String::as_str));
    let args = "app.atp -v --select failed-call,leaked-object,duplicate-upload";
    assert_eq!(project.findings(args, "line"), [4, 3, 2, 1, 5]);
    let html = project.html(args);
    let cards = html.split_once("<details class=\"finding").unwrap().1.to_owned();
    for report in
        [project.run(args).stdout, project.run(&format!("{args} --format short")).stdout, cards]
    {
        let positions = [4, 3, 2, 1, 5].map(|line| report.find(&format!("a.c:{line}")).unwrap());
        assert!(positions.is_sorted(), "{report}");
    }
}

#[test]
fn what_is_left_at_exit_takes_one_line() {
    let project = Project::with_trace(
        "X = CreateBuffer stack=1\nK2 = CreateKernel name=k stack=2",
        &["1|f|a.c|1|app", "2|f|a.c|2|app"],
    );
    project
        .run("app.atp")
        .prints("note[leaked-object]: left at exit: 1 buffer (4 KiB), 1 kernel;")
        .omits("a.c:");
    project.run("app.atp -v").prints("a.c:1").prints("a.c:2").omits("left at exit");
    assert_eq!(project.findings("app.atp", "line"), [1, 2]);
}

#[test]
fn a_suppressed_proposal_leaves_the_others_what_ignoring_its_rule_does() {
    let script = duplicate_uploads(20).replace("blocking=1", "blocking=1 size=2000000");
    let project = Project::with_trace(&format!("A = CreateBuffer size=2000000\n{script}"), &[]);
    project.write(
        "quiet.toml",
        "[[suppress]]\nrule = 'duplicate-upload'\nreason = 'kept <on> purpose'",
    );
    let savings = |args: &str| {
        let args = format!("app.atp --device-kind cpu{args}");
        (project.findings(&args, "rule"), project.findings(&args, "saving_ns"))
    };
    let (all, suppressed) = (savings(""), savings(" --config quiet.toml"));
    assert_eq!(suppressed, savings(" --ignore duplicate-upload"));
    // The saving has gone to a rule that had none of it.
    assert!(
        !all.1[1..].contains(&suppressed.1[0]) && suppressed.1[0].is_u64(),
        "{all:?} {suppressed:?}"
    );
    let html = project.html("app.atp --config quiet.toml");
    assert!(html.contains("Suppressed: kept &#60;on&#62; purpose"));
}
