//! Writing a report loses nothing.

use std::fs;

use crate::project::{FAILS, Project, bundled};

#[test]
fn no_output_replaces_an_input_a_trace_or_source_code() {
    let project = Project::with_trace(FAILS, &[]);
    let trace = project.read("app.atp");
    project.write("other.dat", &trace);
    project.write("main.c", "int main;");
    project.write("trace-lint.toml", "# mine");
    for option in ["-o", "--perfetto"] {
        for target in ["app.atp", "./sub/../app.atp", "other.dat", "main.c", "trace-lint.toml", "."]
        {
            project.run(&format!("app.atp {option} {target}")).refuses("cannot write to");
        }
    }
    project.run("diff app.atp other.dat -o app.atp").refuses("cannot write to");
    project.run("app.atp -o one --perfetto ./one").refuses("cannot write to");
    project.run("app.atp --html out -o out/index.html").refuses("cannot write to");
    let contents =
        ["app.atp", "other.dat", "main.c", "trace-lint.toml"].map(|name| project.read(name));
    assert_eq!(contents, [&trace, &trace, "int main;", "# mine"]);
}

#[test]
fn html_replaces_only_its_own_report() {
    let project = Project::with_trace(FAILS, &[]);
    project.write("site/index.html", "mine");
    project.run("app.atp --html site").refuses("not a report of trace-lint");
    project.run("app.atp --html app.atp").refuses("not a directory");
    project.write("out/other.css", "mine");
    project.run("app.atp --html out").exits(1);
    project.run("app.atp --html out --ignore all").exits(0);
    assert!(project.read("out/index.html").contains("No findings"));
    assert_eq!([project.read("site/index.html"), project.read("out/other.css")], ["mine"; 2]);
    assert_eq!(fs::read_dir(project.path("out")).unwrap().count(), 2);
}

#[test]
fn a_failed_run_leaves_earlier_reports_alone() {
    let project = Project::with_trace(FAILS, &[]);
    let outputs = "-o new/report.txt --html out --perfetto timeline.json";
    let contents =
        || ["new/report.txt", "out/index.html", "timeline.json"].map(|name| project.read(name));
    assert_eq!(project.run(&format!("app.atp {outputs}")).exits(1).stdout, "");
    let before = contents();
    project.run(&format!("missing.atp {outputs}")).exits(2);
    project.run(&format!("app.atp --select nothing {outputs}")).exits(2);
    assert!(contents() == before);
}

#[test]
fn every_format_replaces_its_own_earlier_report() {
    let project = Project::new();
    project.write("app.log", fs::read(bundled("piglit-set-kernel-arg.clintercept.log")).unwrap());
    for format in ["text", "text", "short", "json", "sarif", "text"] {
        project.run(&format!("app.log --format {format} -o report")).exits(1);
        assert_eq!(
            project.read("report"),
            project.run(&format!("app.log --format {format} -o -")).stdout
        );
    }
}

#[test]
fn run_checks_its_options_before_it_starts_the_program() {
    let project = Project::new();
    project.run("run --select nothing -- touch started").refuses("unknown rule");
    project.run("run --save-trace a.atp -o a.atp -- touch started").refuses("cannot write to");
    project.write("file", "");
    project.run("run -o file/report -- touch started").refuses("not a directory");
    assert!(!project.path("started").exists());
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::project::Run;

    #[test]
    fn links_do_not_lead_around_the_checks() {
        let project = Project::with_trace(FAILS, &[]);
        project.write("out/mine", "mine");
        symlink("app.atp", project.path("soft")).unwrap();
        symlink("mine", project.path("out/index.html")).unwrap();
        fs::hard_link(project.path("app.atp"), project.path("hard")).unwrap();
        for args in ["app.atp -o soft", "app.atp -o hard", "app.atp --html out"] {
            project.run(args).refuses("cannot write to");
        }
    }

    #[test]
    fn a_report_keeps_its_permissions_and_devices_are_written_in_place() {
        let project = Project::with_trace(FAILS, &[]);
        project.write("report.txt", "");
        fs::set_permissions(project.path("report.txt"), fs::Permissions::from_mode(0o640)).unwrap();
        project.run("app.atp -o report.txt");
        assert_eq!(
            project.path("report.txt").metadata().unwrap().permissions().mode() & 0o777,
            0o640
        );
        assert_eq!(project.run("app.atp -o /dev/stdout").stdout, project.read("report.txt"));
        project.run("app.atp -o /dev/full").refuses("cannot write to /dev/full");
    }

    #[test]
    fn paths_need_not_be_unicode() {
        let project = Project::with_trace(FAILS, &[]);
        let [trace, report, html] = [&b"\xff.atp"[..], b"\xfe.txt", b"\xfd"].map(OsStr::from_bytes);
        project.write(trace, project.read("app.atp"));
        let args = [trace, "-o".as_ref(), report, "--html".as_ref(), html];
        Run::from(project.command(args).output().unwrap()).exits(1);
        assert!(fs::read_to_string(project.path(report)).unwrap().contains("failed-call"));
        assert!(project.path(html).join("index.html").exists());
    }
}
