//! Drives a headless Chromium over its DevTools pipe. Every wait has a deadline.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::skip;

const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
];
/// Long enough for a busy machine. Only a test that fails ever waits so long.
const PATIENCE: Duration = Duration::from_secs(120);

/// The process, which ends with all its children when this is dropped.
struct Chromium {
    process: Child,
    _profile: TempDir,
}

impl Chromium {
    fn find() -> Option<PathBuf> {
        let paths = env::var_os("PATH").unwrap_or_default();
        let names = ["chromium", "chromium-browser", "google-chrome"];
        env::split_paths(&paths)
            .flat_map(|path| names.map(|name| path.join(name)))
            .find(|path| path.is_file())
    }

    fn start(program: &Path) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let is_root = fs::metadata(profile.path()).unwrap().uid() == 0;
        // Chromium takes commands on descriptor 3 and answers on 4.
        let process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(program)
            .args(FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // It is killed, and so never removes its own temporary files.
            .env("TMPDIR", profile.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        Self { process, _profile: profile }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let kill_group = format!("kill -s KILL -- -{}", self.process.id());
        let _ = Command::new("sh").args(["-c", &kill_group]).status();
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Page {
    commands: ChildStdin,
    messages: Receiver<Vec<u8>>,
    session: Option<String>,
    last_id: u64,
    events: Vec<Value>,
    _chromium: Chromium,
}

impl Page {
    /// `None` without Chromium, except in CI.
    pub fn new() -> Option<Self> {
        let Some(program) = Chromium::find() else {
            skip("Chromium on PATH");
            return None;
        };
        let mut chromium = Chromium::start(&program);
        let output = BufReader::new(chromium.process.stdout.take().unwrap());
        // A pipe cannot be read with a deadline, but a channel can.
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            output.split(0).map_while(Result::ok).try_for_each(|message| sender.send(message))
        });
        let mut page = Self {
            commands: chromium.process.stdin.take().unwrap(),
            messages,
            session: None,
            last_id: 0,
            events: Vec::new(),
            _chromium: chromium,
        };
        let target = page.send("Target.createTarget", json!({"url": "about:blank"}));
        let session = page.send(
            "Target.attachToTarget",
            json!({"targetId": target["targetId"], "flatten": true}),
        );
        page.session = session["sessionId"].as_str().map(str::to_owned);
        for domain in ["Page", "Runtime", "Log", "Network"] {
            page.send(&format!("{domain}.enable"), json!({}));
        }
        page.resize(1366, 625);
        Some(page)
    }

    pub fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = json!(session);
        }
        // This cannot block: one short command at a time always fits into the pipe.
        write!(self.commands, "{message}\0").unwrap();
        let id = self.last_id;
        let reply = self.receive(method, |message| message["id"] == id);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].clone()
    }

    /// The next message that is wanted. Events that come before it are kept.
    fn receive(&mut self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let time_left = deadline.saturating_duration_since(Instant::now());
            assert!(!time_left.is_zero(), "{what} took too long");
            let bytes = self.messages.recv_timeout(time_left).expect(what);
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            self.events.extend(message["method"].is_string().then(|| message.clone()));
            if is_wanted(&message) {
                return message;
            }
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.send("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn open(&mut self, url: &str) {
        self.navigate("Page.navigate", json!({"url": url}));
    }

    pub fn reload(&mut self) {
        self.navigate("Page.reload", json!({}));
    }

    pub fn go_back(&mut self) {
        let history = self.send("Page.getNavigationHistory", json!({}));
        let entry = &history["entries"][history["currentIndex"].as_u64().unwrap() as usize - 1];
        self.navigate("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]}));
    }

    /// Waits until the page has loaded, or has only moved within itself.
    fn navigate(&mut self, method: &str, params: Value) {
        self.assert_quiet();
        self.events.clear();
        self.send(method, params);
        let has_arrived = |event: &Value| event["method"] == "Page.frameStoppedLoading";
        if !self.events.iter().any(has_arrived) {
            self.receive(method, has_arrived);
        }
        self.settle();
    }

    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let reply = self.send("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].clone()
    }

    /// The text of all visible elements that match.
    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    /// The text of each visible element that matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({selector:?})]");
        serde_json::from_value(
            self.eval(&format!("{all}.filter(e => e.checkVisibility()).map(e => e.innerText)")),
        )
        .unwrap()
    }

    pub fn mouse(&mut self, kind: &str, x: f64, y: f64) {
        let button = if kind == "mouseMoved" { "none" } else { "left" };
        self.send(
            "Input.dispatchMouseEvent",
            json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1}),
        );
    }

    /// Waits for the page to draw. Only then does a link scroll it, and a click hit what is new.
    pub fn settle(&mut self) {
        for _ in 0..2 {
            self.send("Page.captureScreenshot", json!({"format": "jpeg", "quality": 1}));
        }
    }

    /// Scrolls to the element, and gives its bounds.
    fn scroll_to(&mut self, selector: &str) -> [f64; 4] {
        let element = format!("document.querySelector({selector:?})");
        self.eval(&format!("{element}.scrollIntoView({{block: 'nearest'}})"));
        self.settle();
        self.bounds(selector)
    }

    /// The element's left, top, width and height.
    pub fn bounds(&mut self, selector: &str) -> [f64; 4] {
        let bounds = format!("document.querySelector({selector:?}).getBoundingClientRect()");
        let numbers = self.eval(&format!("(r => [r.x, r.y, r.width, r.height])({bounds})"));
        serde_json::from_value(numbers).unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        let [x, y, width, height] = self.scroll_to(selector);
        self.click_at(x + width / 2.0, y + height / 2.0);
    }

    pub fn click_at(&mut self, x: f64, y: f64) {
        ["mousePressed", "mouseReleased"].into_iter().for_each(|kind| self.mouse(kind, x, y));
        self.settle();
    }

    /// `Shift+` may stand before the key.
    pub fn press(&mut self, key: &str) {
        let (modifiers, key) = key.strip_prefix("Shift+").map_or((0, key), |key| (8, key));
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, if key.len() == 1 { key } else { "" }),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let mut event = json!({"type": kind, "key": key, "text": text, "modifiers": modifiers});
            event["windowsVirtualKeyCode"] = json!(code);
            self.send("Input.dispatchKeyEvent", event);
        }
    }

    /// Asserts that the page has logged and thrown nothing, and asked for nothing but itself.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.eval("0");
        let is_noise = |event: &&Value| match event["method"].as_str().unwrap() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Network.requestWillBeSent" => event["params"]["type"] != "Document",
            _ => false,
        };
        assert_eq!(self.events.iter().find(is_noise), None);
    }
}
