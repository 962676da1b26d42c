//! Text from a trace neither gives secrets away nor commands a CI runner.

use std::fs;

use crate::project::{FAILS, Project, Run, bundled, leaks, trace};

/// Every command that quotes `app.atp`, with all that it prints and writes.
fn outputs(project: &Project) -> Vec<(&'static str, String)> {
    project.write("clean.atp", trace("", &[]));
    let commands = [
        "app.atp -v --summary --html out --perfetto timeline.json",
        "app.atp",
        "app.atp --format short",
        "app.atp --format json",
        "app.atp --format sarif",
        "calls app.atp",
        "calls app.atp --format json",
        "diff clean.atp app.atp",
        "diff clean.atp app.atp --format json",
    ];
    let printed = |args| {
        let Run { stdout, stderr, .. } = project.run(args);
        (args, stdout + &stderr)
    };
    commands.map(printed).into()
}

#[test]
fn macros_keep_their_names_and_lose_their_values() {
    let build = "CL_BUILD_PROGRAM_FAILURE = BuildProgram options=OPTIONS stack=1 hash=0x99";
    let project = Project::with_trace(build, &["1|f|a.c|1|app"]);
    let log = r"<command line>:1:15: note: expanded from here\n#define TOKEN hunter1";
    let text = project
        .read("app.atp")
        .replace("OPTIONS", "-DTOKEN=hunter1 -D KEY=\"a -b hunter2\" -cl-mad-enable")
        .replace("hash=0x99", "log=1")
        .replace(
            "=====trace-lint Details",
            &format!("=====trace-lint Build Logs=====\n1\t{log}\n=====trace-lint Details"),
        );
    project.write("app.atp", text);
    for source in [None, Some(r#"clBuildProgram(p, 0, 0, "-DTOKEN=hunter1", 0, 0);"#)] {
        source.into_iter().for_each(|source| project.write("a.c", source));
        let mut all = outputs(&project);
        all.extend(["out/index.html", "timeline.json"].map(|file| (file, project.read(file))));
        for (args, output) in all {
            assert!(!output.contains("hunter"), "{args}: {output:.3000}");
        }
        project.run("app.atp").prints("-DTOKEN=…").prints("#define TOKEN …");
    }
    project.run("calls app.atp").prints("-DTOKEN=… -D KEY=… -cl-mad-enable");
}

#[test]
fn a_value_that_goes_on_in_the_next_line_is_hidden_too() {
    let project = Project::new();
    let text = fs::read_to_string(bundled("own-newline-in-options.atp")).unwrap();
    project.write("app.atp", text.replace(" -D B=2", "hunter1 -D B=hunter2"));
    let mut all = outputs(&project);
    all.push(("HTML", project.read("out/index.html")));
    for (args, output) in all {
        assert!(!output.contains("hunter"), "{args}: {output:.3000}");
    }
    project.run("app.atp").prints("-D A=…");
}

#[test]
fn no_line_is_a_command_to_a_runner() {
    let command = "::error::x ##[error]x ##vso[task.complete]";
    let script = format!(
        "K2 = CreateKernel name=NAME\nbegin NAME\n{}\nclose\n{FAILS} stack=1
        CL_INVALID_KERNEL_ARGS = EnqueueNDRangeKernel kernel=K2 stack=2\nReleaseKernel kernel=K2",
        leaks(20, "kernel=K2 stack=1")
    );
    // The function's name is long enough to be wrapped.
    let frames = [
        format!("1|{}|{command}.c|1|app", [command; 8].join(" ")),
        format!("2|f|\u{a0} {command}.c|1|app"),
    ];
    let project = Project::with_trace(&script, &frames.each_ref().map(String::as_str));
    project.write("app.atp", project.read("app.atp").replace("NAME", "::error::x##[error]x"));
    let mut all = outputs(&project);
    project.run("app.atp --format short -o report.txt");
    all.push(("a file", project.read("report.txt")));
    project.write("trace-lint.toml", "'##[error]' = 1");
    all.push(("a message", project.run("app.atp").stderr));
    for (args, output) in all {
        assert!(output.contains(r"#\u0023[error]"), "{args}: {output}");
        for line in output.lines() {
            let is_command = line.trim_start().starts_with("::error")
                || ["##[", "##vso["].iter().any(|prefix| line.contains(prefix));
            assert!(!is_command, "{args}: {line}");
        }
    }
    let files = project.findings("app.atp --no-config", "file");
    assert!(files.contains(&format!("{command}.c").into()), "{files:?}");
}
