//! What the tests that need more than Rust share.

use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

/// Says that a test lacks something, which in CI is a failure.
pub fn skip(needed: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must have {needed}");
    // The test harness would swallow `eprintln!`.
    let _ = writeln!(std::io::stderr(), "skipped: this test needs {needed}");
}

/// Whether an OpenCL program can be built and run here. If not, the test is skipped.
pub fn has_driver() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/capture/scenes.c");
        let program = folder.path().join("scenes");
        let ran = |command: &mut Command| command.output().is_ok_and(|out| out.status.success());
        ran(Command::new("cc").args([source, "-lOpenCL", "-pthread", "-o"]).arg(&program))
            && ran(Command::new(&program).arg("nothing"))
    });
    if !*WORKS {
        skip("a C compiler, OpenCL's headers and loader, and a driver such as PoCL");
    }
    *WORKS
}
