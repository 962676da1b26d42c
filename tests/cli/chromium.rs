//! Drives a headless Chromium over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::skip;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-dev-shm-usage";

pub struct Page {
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session: Option<String>,
    last_id: u64,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Page {
    /// `None` without Chromium, except in CI.
    pub fn new() -> Option<Self> {
        let paths = env::var_os("PATH").unwrap_or_default();
        let names = ["chromium", "chromium-browser", "google-chrome"];
        let found = env::split_paths(&paths)
            .flat_map(|path| names.map(|name| path.join(name)))
            .find(|path| path.is_file());
        let Some(program) = found else {
            skip("Chromium on PATH");
            return None;
        };
        let profile = tempfile::tempdir().unwrap();
        let is_root =
            std::os::unix::fs::MetadataExt::uid(&fs::metadata(profile.path()).unwrap()) == 0;
        // Chromium takes commands on descriptor 3 and answers on 4.
        let mut chromium = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(program)
            .args(FLAGS.split(' ').chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut page = Self {
            chromium,
            replies,
            session: None,
            last_id: 0,
            events: Vec::new(),
            _profile: profile,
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
        page.resize(1280, 800);
        Some(page)
    }

    pub fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = json!(session);
        }
        write!(self.chromium.stdin.as_mut().unwrap(), "{message}\0").unwrap();
        loop {
            let reply = self.receive();
            if reply["id"] == self.last_id {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].clone();
            }
        }
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        self.events.extend(message["method"].is_string().then(|| message.clone()));
        message
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.send("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn open(&mut self, file: &Path) {
        self.events.clear();
        self.send("Page.navigate", json!({"url": format!("file://{}", file.display())}));
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            self.receive();
        }
    }

    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let reply =
            self.send("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].clone()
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

    /// Waits for the page to draw. A link scrolls it only then, and the pointer hits what was drawn.
    fn settle(&mut self) {
        for _ in 0..2 {
            self.send("Page.captureScreenshot", json!({"format": "jpeg", "quality": 1}));
        }
    }

    /// Scrolls to the element, and gives its left, top, width and height.
    pub fn bounds(&mut self, selector: &str) -> [f64; 4] {
        let find = format!(
            "const e = document.querySelector({selector:?}); e.scrollIntoView({{block: 'nearest'}})"
        );
        let bounds = format!(
            "{{ {find}; const r = e.getBoundingClientRect(); [r.x, r.y, r.width, r.height] }}"
        );
        self.eval(&bounds);
        self.settle();
        serde_json::from_value(self.eval(&bounds)).unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        let [x, y, width, height] = self.bounds(selector);
        self.click_at(x + width / 2.0, y + height / 2.0);
    }

    pub fn click_at(&mut self, x: f64, y: f64) {
        ["mousePressed", "mouseReleased"].into_iter().for_each(|kind| self.mouse(kind, x, y));
        self.settle();
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, if key.len() == 1 { key } else { "" }),
        };
        self.send(
            "Input.dispatchKeyEvent",
            json!({"type": "keyDown", "key": key, "windowsVirtualKeyCode": code, "text": text}),
        );
        self.send(
            "Input.dispatchKeyEvent",
            json!({"type": "keyUp", "key": key, "windowsVirtualKeyCode": code}),
        );
    }

    /// Asserts that the page has logged and thrown nothing, and asked for nothing but itself.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.eval("0");
        let count = |method| self.events.iter().filter(|event| event["method"] == method).count();
        let methods = [
            "Runtime.exceptionThrown",
            "Runtime.consoleAPICalled",
            "Log.entryAdded",
            "Network.requestWillBeSent",
        ];
        assert_eq!(methods.map(count), [0, 0, 0, 1], "{:#?}", self.events);
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // Waiting closes the pipe, on which Chromium ends along with its children.
        let _ = self.chromium.wait();
    }
}
