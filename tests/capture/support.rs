//! Builds and records the programs of `testdata/capture`, and takes their traces apart.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use trace_lint_trace::Trace;

pub const BINARY: &str = env!("CARGO_BIN_EXE_trace-lint");

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/capture").join(name)
}

/// A directory to work in, or an early return where there is no driver.
macro_rules! bench {
    () => {
        match $crate::support::Bench::with_driver() {
            Some(bench) => bench,
            None => return,
        }
    };
}
pub(crate) use bench;

pub struct Bench {
    folder: TempDir,
    /// For every command.
    variables: Vec<(&'static str, PathBuf)>,
}

impl Bench {
    pub fn new() -> Self {
        let bench = Self { folder: TempDir::new().unwrap(), variables: Vec::new() };
        fs::create_dir(bench.path("tmp")).unwrap();
        bench
    }

    pub fn with_driver() -> Option<Self> {
        crate::common::has_driver().then(Self::new)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn set_variable(&mut self, name: &'static str, value: PathBuf) {
        self.variables.push((name, value));
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("TMPDIR", self.path("tmp"));
        command.envs(self.variables.iter().cloned());
        command
    }

    /// `flags` are separated by spaces.
    pub fn compile(&self, file: &Path, output: &str, flags: &str) -> &Self {
        let is_c = file.extension().is_some_and(|extension| extension == "c");
        let mut compiler = self.command(if is_c { "cc" } else { "c++" });
        compiler.args(["-Wall", "-Wextra", "-Werror", "-o", output]).arg(file);
        let compiled = compiler.args(flags.split_whitespace()).output().unwrap();
        assert!(compiled.status.success(), "{}", stderr(&compiled));
        self
    }

    pub fn build(&self, name: &str) -> &Self {
        self.compile(&source(&format!("{name}.c")), name, "-g -lOpenCL -pthread")
    }

    /// `arguments` are separated by spaces.
    pub fn trace_lint(&self, arguments: &str) -> Command {
        let mut command = self.command(BINARY);
        command.args(arguments.split(' '));
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        let output = self.trace_lint(arguments).output().unwrap();
        self.assert_tidy();
        output
    }

    /// Runs a shell script in which `$0` is trace-lint.
    pub fn shell(&self, script: &str) -> Output {
        self.command("bash").args(["-c", script, BINARY]).output().unwrap()
    }

    /// Runs `PREFIX trace-lint run ARGUMENTS` in a shell, and returns the JSON report.
    pub fn report(&self, prefix: &str, arguments: &str) -> (Value, Output) {
        let run = "run --no-measure --format json -o report.json";
        let output = self.shell(&format!("rm -f report.json; {prefix} \"$0\" {run} {arguments}"));
        let report = fs::read(self.path("report.json"));
        let report = report.unwrap_or_else(|_| panic!("{}", stderr(&output)));
        (serde_json::from_slice(&report).unwrap(), output)
    }

    /// Records a command that succeeds.
    pub fn record(&self, command: &str) -> Atp {
        let output = self.run(&format!("record -o out.atp {command}"));
        assert!(output.status.success(), "{}: {}", output.status, stderr(&output));
        self.trace("out.atp")
    }

    pub fn scene(&self, name: &str) -> Atp {
        self.build("scenes").record(&format!("./scenes {name}"))
    }

    pub fn trace(&self, name: &str) -> Atp {
        Atp::read(&self.path(name))
    }

    pub fn files(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub fn assert_tidy(&self) {
        let left = [self.files("tmp"), self.files(".")].concat();
        assert!(!left.iter().any(|name| name.contains("trace-lint")), "{left:?}");
    }
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(90), "it did not come true");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
pub fn assert_fails(output: &Output, cause: &str) {
    assert_eq!(output.status.code(), Some(2), "{}", stderr(output));
    assert!(stderr(output).contains(cause), "{}", stderr(output));
}

/// The line and the message of each finding, by line.
pub fn findings(report: &Value) -> Vec<(usize, String)> {
    let place = |it: &Value| Some((it["line"].as_u64()? as usize, it["message"].as_str()?.into()));
    let mut all: Vec<_> = report["findings"].as_array().unwrap().iter().flat_map(place).collect();
    all.sort();
    all
}

/// Asserts that the findings are those at `expected` lines, with their words.
#[track_caller]
pub fn assert_findings(report: &Value, mut expected: Vec<(usize, String)>) {
    expected.sort();
    let found = findings(report);
    let lines = |all: &[(usize, String)]| all.iter().map(|(line, _)| *line).collect::<Vec<_>>();
    assert_eq!(lines(&found), lines(&expected), "{found:#?}");
    for ((_, message), (_, words)) in found.iter().zip(&expected) {
        assert!(message.contains(words), "{message}");
    }
}

/// All the reasons for which the rule did not check everything.
pub fn unchecked(report: &Value, rule: &str) -> String {
    let entries = report["traces"][0]["unchecked"].as_array().unwrap().iter();
    let own = entries.filter(|entry| entry["rules"].as_array().unwrap().contains(&rule.into()));
    own.map(|entry| entry["reason"].as_str().unwrap()).collect()
}

/// A trace as text, so that these tests hold the format and not only what the reader makes of it.
pub struct Atp {
    pub text: String,
    pub calls: Vec<Call>,
}

#[derive(Debug)]
pub struct Call {
    pub thread: u64,
    pub name: String,
    pub line: String,
    /// The columns of its timestamp line.
    pub columns: Vec<String>,
    /// A word without a value has an empty one.
    pub details: HashMap<String, String>,
}

impl Call {
    pub fn detail(&self, key: &str) -> Option<&str> {
        self.details.get(key).map(String::as_str)
    }

    pub fn result(&self) -> &str {
        self.line.split(' ').next().unwrap()
    }

    pub fn arguments(&self) -> Vec<&str> {
        let (_, arguments) = self.line.split_once(" ( ").unwrap();
        arguments.trim_end_matches(" )").split(';').collect()
    }

    pub fn column(&self, position: usize) -> u64 {
        self.columns[position].parse().unwrap()
    }
}

#[derive(Debug)]
pub struct Frame<'a> {
    pub function: &'a str,
    pub file: &'a str,
    pub line: usize,
    pub module: &'a str,
    /// Empty for a native frame.
    pub kind: &'a str,
}

impl Atp {
    fn read(path: &Path) -> Self {
        let mut atp = Self { text: fs::read_to_string(path).unwrap(), calls: Vec::new() };
        let [lines, times, details] =
            ["ocl API Trace Output", "ocl Timestamp Output", "trace-lint Details"]
                .map(|title| atp.blocks(title));
        assert_eq!([times.len(), details.len()], [lines.len(); 2]);
        let calls =
            lines.iter().zip(times).zip(details).map(|((&(thread, line), times), details)| {
                let mut words = details.1.split(' ');
                let name = words.next().unwrap().to_owned();
                let details = words.map(|word| word.split_once('=').unwrap_or((word, "")));
                let details =
                    details.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
                let columns: Vec<String> = times.1.split(' ').map(str::to_owned).collect();
                assert!(line.contains(&format!(" = {name} ( ")) && columns[1] == name, "{line}");
                Call { thread, name, line: line.to_owned(), columns, details }
            });
        atp.calls = calls.collect();

        let mut records = 0;
        let outcome = Trace::open(path)
            .unwrap()
            .replay(|call| records += usize::from(call.is_record()))
            .unwrap();
        assert!(outcome.problems.is_empty(), "{:?}", outcome.problems);
        assert_eq!(records, atp.calls.len());
        atp
    }

    pub fn header(&self, key: &str) -> &str {
        self.text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap()
    }

    pub fn section(&self, title: &str) -> Vec<&str> {
        let title = format!("====={title}=====");
        let lines = self.text.lines().skip_while(|line| *line != title).skip(1);
        lines.take_while(|line| !line.starts_with("=====")).collect()
    }

    /// Each line with its thread.
    pub fn blocks(&self, title: &str) -> Vec<(u64, &str)> {
        let (mut lines, mut records) = (self.section(title).into_iter(), Vec::new());
        while let Some(thread) = lines.next() {
            let count = lines.next().unwrap().parse().unwrap();
            records.extend(
                (0..count).map(|_| (thread.parse::<u64>().unwrap(), lines.next().unwrap())),
            );
        }
        records
    }

    pub fn named<'a>(&'a self, name: &str) -> Vec<&'a Call> {
        self.calls.iter().filter(|call| call.name == name).collect()
    }

    /// Holds the calls against the program's `// hash:` comments, and returns the hashes by name.
    pub fn marked_hashes(&self, program: &str) -> HashMap<String, Option<&str>> {
        let mut hashes = HashMap::new();
        for (line, mark) in marks(program, "hash") {
            let here = |site: &Frame| site.line == line && site.file.ends_with(program);
            let call = self.calls.iter().find(|call| here(&self.stack(call)[0])).unwrap();
            let (mark, before) =
                mark.split_once(", before: ").map_or((&*mark, None), |(a, b)| (a, Some(b)));
            let name = mark.trim_end_matches(" uniform").to_owned();
            let hash = call.detail("hash");
            assert_eq!(hash.is_none(), name == "none", "line {line}");
            assert_eq!(call.detail("uniform").is_some(), name != mark, "line {line}");
            assert_eq!(hash, *hashes.entry(name).or_insert(hash), "line {line}");
            if let Some(before) = before {
                assert_eq!(call.detail("host_hash"), hashes[before], "line {line}");
            }
        }
        assert_eq!(hashes.values().collect::<HashSet<_>>().len(), hashes.len());
        hashes
    }

    pub fn stack(&self, call: &Call) -> Vec<Frame<'_>> {
        self.stack_with_id(call.detail("stack"))
    }

    pub fn stack_with_id(&self, id: Option<&str>) -> Vec<Frame<'_>> {
        let rows = self.section("trace-lint Stacks").into_iter();
        let rows = rows.map(|row| row.split('\t').collect::<Vec<_>>());
        let own = rows.filter(|row| Some(row[0]) == id);
        own.map(|row| Frame {
            function: row[1],
            file: row[2],
            line: row[3].parse().unwrap(),
            module: row[5],
            kind: row.get(6).unwrap_or(&""),
        })
        .collect()
    }
}

/// The lines of a program that have a comment `// KEY: TEXT`, with their text.
pub fn marks(name: &str, key: &str) -> Vec<(usize, String)> {
    let (text, key) = (fs::read_to_string(source(name)).unwrap(), format!("// {key}: "));
    (1..)
        .zip(text.lines())
        .filter_map(|(number, line)| Some((number, line.split_once(&key)?.1.to_owned())))
        .collect()
}
