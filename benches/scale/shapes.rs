//! Writes legacy traces of any size, in ordinary and awkward shapes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use trace_lint_trace::api::Api;

const CONTEXT: u64 = 0x55c6_a9e7_0000;
const DEVICE: u64 = 0x55c6_a9e6_0000;
const PROGRAM: u64 = 0x55c6_a9e5_0000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Upload, launch, wait and read back, as a video filter does.
    Frames,
    /// The same on 1,000 threads, each with its own queue.
    Threads,
    /// Every call is a launch whose event is never released.
    LeakedEvents,
    /// The frames use this many buffers, which all stay live.
    LiveBuffers(u64),
    /// Chains of launches on an out-of-order queue that nothing waits for.
    NeverAwaited,
}

/// Writes either the calls or their timestamps; a file takes one pass for each.
struct Pen<'a> {
    out: &'a mut dyn Write,
    writes_times: bool,
    calls: u64,
    now: u64,
    queue: u64,
}

impl Pen<'_> {
    fn line(
        &mut self,
        result: &str,
        name: &str,
        arguments: std::fmt::Arguments,
        tail: Option<&str>,
    ) -> io::Result<()> {
        self.calls += 1;
        let start = self.now;
        let end =
            start + if name == "clFinish" || name == "clWaitForEvents" { 60_000 } else { 700 };
        self.now = end + 300;
        if !self.writes_times {
            return writeln!(self.out, "{result} = {name} ( {arguments} )");
        }
        let id = Api::from_name(name.as_bytes()).map_or(0, |api| api.signature().id);
        write!(self.out, "{id:<5}{name:<45}{start:<21}{end:<21}")?;
        if let Some(tail) = tail {
            let (queued, started, ended) = (start + 30, start + 200, start + 900);
            write!(
                self.out,
                "{:<8}{:<40}{queued:<21}{queued:<21}{started:<21}{ended:<21}",
                4592, "CL_COMMAND"
            )?;
            write!(
                self.out,
                "{:<10}{:<#25x}{:<10}{CONTEXT:<#25x}{:<30}{tail}",
                0, self.queue, 0, "gfx900"
            )?;
        }
        writeln!(self.out)
    }

    fn call(&mut self, name: &str, arguments: std::fmt::Arguments) -> io::Result<()> {
        self.line("CL_SUCCESS", name, arguments, None)
    }

    fn create(
        &mut self,
        handle: u64,
        name: &str,
        arguments: std::fmt::Arguments,
    ) -> io::Result<()> {
        self.line(&format!("{handle:#x}"), name, format_args!("{arguments};[CL_SUCCESS]"), None)
    }

    fn buffer(&mut self, handle: u64) -> io::Result<()> {
        self.create(
            handle,
            "clCreateBuffer",
            format_args!("{CONTEXT:#x};CL_MEM_READ_WRITE;4096;NULL"),
        )
    }

    fn bind(&mut self, kernel: u64, index: u64, buffer: u64) -> io::Result<()> {
        self.call("clSetKernelArg", format_args!("{kernel:#x};{index};8;[{:#X}]", buffer as u32))
    }

    /// `events` is the wait list with its count, then the command's own event.
    fn launch(&mut self, kernel: u64, events: &str) -> io::Result<()> {
        let (queue, tail) =
            (self.queue, format!("{kernel:<#25x}blur      {{512,512}}     {{16,16}}"));
        let arguments = format_args!("{queue:#x};{kernel:#x};2;NULL;[512,512];[16,16];{events}");
        self.line("CL_SUCCESS", "clEnqueueNDRangeKernel", arguments, Some(&tail))
    }

    fn transfer(&mut self, name: &str, buffer: u64, event: u64) -> io::Result<()> {
        let (queue, host) = (self.queue, buffer << 4);
        let arguments =
            format_args!("{queue:#x};{buffer:#x};CL_FALSE;0;4096;{host:#x};0;NULL;[{event:#x}]");
        self.line("CL_SUCCESS", name, arguments, Some("4096                "))?;
        self.call("clWaitForEvents", format_args!("1;[{event:#x}]"))?;
        self.call("clReleaseEvent", format_args!("{event:#x}"))
    }

    fn frame(&mut self, kernel: u64, [input, output]: [u64; 2], event: u64) -> io::Result<()> {
        self.transfer("clEnqueueWriteBuffer", input, event)?;
        for _ in 0..3 {
            self.bind(kernel, 0, input)?;
            self.bind(kernel, 1, output)?;
            self.call("clSetKernelArg", format_args!("{kernel:#x};2;4;0x7ffddb1f7750"))?;
            for _ in 0..3 {
                self.call(
                    "clGetMemObjectInfo",
                    format_args!("{output:#x};CL_MEM_SIZE;8;[4096];NULL"),
                )?;
            }
            self.launch(kernel, "0;NULL;NULL")?;
        }
        let queue = self.queue;
        self.call("clFinish", format_args!("{queue:#x}"))?;
        self.transfer("clEnqueueReadBuffer", output, event)
    }

    fn thread(&mut self, shape: Shape, thread: u64, calls: u64) -> io::Result<()> {
        let handle = |index: u64| 0x55c6_b000_0000 + thread * 0x1000 + index * 0x100;
        let fresh = |index: u64| 0x7f00_c000_0000 + index * 0x40;
        let (kernel, buffers, event) = (handle(1), [handle(2), handle(3)], handle(4));
        (self.calls, self.queue) = (0, handle(0));
        self.now = 1_000_000_000_000 + if thread == 0 { 0 } else { 10_000 + thread };
        if thread == 0 {
            self.create(
                CONTEXT,
                "clCreateContext",
                format_args!("NULL;1;[{DEVICE:#x}];NULL;NULL"),
            )?;
            self.create(
                PROGRAM,
                "clCreateProgramWithSource",
                format_args!("{CONTEXT:#x};1;0x7ffc;NULL"),
            )?;
        }
        let properties = u8::from(shape == Shape::NeverAwaited);
        self.create(
            self.queue,
            "clCreateCommandQueue",
            format_args!("{CONTEXT:#x};{DEVICE:#x};{properties}"),
        )?;
        self.create(kernel, "clCreateKernel", format_args!("{PROGRAM:#x};\"blur\""))?;
        for (index, buffer) in (0..).zip(buffers) {
            self.buffer(buffer)?;
            self.bind(kernel, index, buffer)?;
        }
        for round in 0.. {
            match shape {
                _ if self.calls >= calls => break,
                Shape::Frames | Shape::Threads => self.frame(kernel, buffers, event)?,
                Shape::LeakedEvents => {
                    self.launch(kernel, &format!("0;NULL;[{:#x}]", fresh(round)))?
                }
                Shape::LiveBuffers(live) if round < live => self.buffer(fresh(round))?,
                Shape::LiveBuffers(live) => {
                    self.frame(
                        kernel,
                        [0, 1].map(|side| fresh((round * 7919 + side) % live)),
                        event,
                    )?;
                }
                Shape::NeverAwaited if round < 3 => {
                    self.launch(kernel, &format!("0;NULL;[{:#x}]", fresh(round)))?
                }
                Shape::NeverAwaited => {
                    let (earlier, own) = (fresh((round - 3) % 8), fresh(round % 8));
                    self.launch(kernel, &format!("1;[{earlier:#x}];[{own:#x}]"))?;
                    self.call("clReleaseEvent", format_args!("{earlier:#x}"))?;
                }
            }
        }
        Ok(())
    }
}

/// Writes a trace of at least `calls` calls.
pub fn write(path: &Path, shape: Shape, calls: u64) -> io::Result<()> {
    let threads = if shape == Shape::Threads { 1000 } else { 1 };
    let mut out = BufWriter::new(File::create(path)?);
    let mut counts = Vec::new();
    for thread in 0..threads {
        let mut pen = Pen { out: &mut io::sink(), writes_times: false, calls: 0, now: 0, queue: 0 };
        pen.thread(shape, thread, calls / threads)?;
        counts.push(pen.calls);
    }
    writeln!(out, "TraceFileVersion=3.2\nProfilerVersion=5.6.0")?;
    for (title, writes_times) in [("API Trace", false), ("Timestamp", true)] {
        writeln!(out, "=====ocl {title} Output=====")?;
        for (thread, count) in (0..).zip(&counts) {
            writeln!(out, "{}\n{count}", 1000 + thread)?;
            Pen { out: &mut out, writes_times, calls: 0, now: 0, queue: 0 }.thread(
                shape,
                thread,
                calls / threads,
            )?;
        }
    }
    // Else the disk would still be busy while the trace is timed.
    out.into_inner()?.sync_all()
}
