//! Writes one process's trace: the header and the sections that have a block for each thread.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};

use trace_lint_trace::api::{Effect, ObjectKind};

use super::index::{Index, Life, kernels_of};
use super::sections;
use super::spool::{Call, Record, Spool};
use super::symbols::Stacks;
use super::times::Times;
use super::values::{self, Line};
use crate::record::{BuildLogs, Options};
use crate::wire::{enter, kind, leave, outcome, tag};

pub enum End {
    Exit(i32),
    /// 0 if the number is unknown.
    Signal(i32),
    Cut(String),
}

pub struct Atp<'a> {
    pub spool: &'a Spool,
    pub index: &'a Index,
    pub stacks: &'a Stacks,
    pub options: &'a Options,
    pub end: End,
    pub end_time: u64,
    /// What ended later is left out.
    pub until: u64,
}

pub type Out<'a> = BufWriter<&'a File>;

pub fn title(out: &mut Out, title: &str) -> io::Result<()> {
    writeln!(out, "====={title}=====")
}

impl Atp<'_> {
    /// Returns the number of call records.
    pub fn write(&self, file: &File) -> io::Result<u64> {
        let out = &mut BufWriter::with_capacity(1 << 18, file);
        out.write_all(&self.header().0)?;

        let mut counts = Vec::new();
        for lives in self.index.threads.values() {
            let mut count = 0;
            self.calls(lives, |_| {
                count += 1;
                Ok(())
            })?;
            counts.push(count);
        }
        let mut times = Times::new(self.index, self.end_time);
        self.blocks(out, "ocl API Trace Output", &counts, values::call_line)?;
        self.blocks(out, "ocl Timestamp Output", &counts, |line, call| times.line(line, call))?;
        sections::devices(out, self.index)?;
        sections::kernels(out, self.index)?;
        sections::stacks(out, self.stacks)?;
        if self.options.build_logs == BuildLogs::Store {
            sections::build_logs(out, self.index)?;
        }
        self.blocks(out, "trace-lint Details", &counts, |line, call| self.details(line, call))?;
        self.callbacks(out)?;
        title(out, "trace-lint End")?;
        out.flush()?;
        Ok(counts.iter().sum())
    }

    fn header(&self) -> Line {
        let mut header = Line::default();
        let mut entry =
            |key: &str, value: &[u8]| _ = header.flat(key.as_bytes()).flat(value).put("\n");
        // An argument of several lines is a script, which can hold kernel source.
        let arguments = self.index.command_line.split(|&byte| byte == 0).skip(1);
        let arguments: Vec<&[u8]> =
            arguments.map(|text| if text.contains(&b'\n') { b"..." } else { text }).collect();
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let end = match &self.end {
            End::Exit(status) => format!("exit {status}"),
            End::Signal(number) => format!("signal {number}"),
            End::Cut(reason) => format!("cut {reason}"),
        };
        entry("TraceFileVersion=", b"3.2");
        entry("ProfilerVersion=", b"5.6.0");
        entry("Application=", &self.index.application);
        entry("ApplicationArgs=", arguments.join(&b' ').trim_ascii_end());
        entry("WorkingDirectory=", &self.index.directory);
        entry("UserTimer=", b"False");
        entry("OS Version=Linux ", release.trim().as_bytes());
        entry("DisplayName=", b"");
        entry("TraceLintFormat=", b"2");
        entry("TraceLintEnd=", end.as_bytes());
        entry("TraceLintHashes=", if self.options.hashes { b"True" } else { b"False" });
        entry("CLExcludedAPIs=", b"");
        for (_, device) in self.index.devices.values() {
            let Some(name) = &device.name else { continue };
            for (attribute, value) in [
                ("Platform Vendor", &device.platform_vendor),
                ("Platform Name", &device.platform_name),
                ("Platform Version", &device.platform_version),
                ("CLDriver Version", &device.driver_version),
                ("CLRuntime Version", &device.version),
                ("NumberAppAddressBits", &device.address_bits.map(|bits| bits.to_string())),
            ] {
                let value = value.as_deref().unwrap_or_default();
                entry(&format!("Device {name} {attribute} = "), value.as_bytes());
            }
        }
        header
    }

    fn calls(
        &self,
        lives: &[Life],
        mut visit: impl FnMut(&Call) -> io::Result<()>,
    ) -> io::Result<()> {
        // In a cut trace, a call without an end may well have returned.
        let cut = matches!(self.end, End::Cut(_));
        lives.iter().try_for_each(|life| {
            self.spool.calls(&life.spans, |call| {
                let shown = call.end().map_or(!cut, |end| end <= self.until);
                if shown { visit(&call) } else { Ok(()) }
            })
        })
    }

    fn blocks(
        &self,
        out: &mut Out,
        name: &str,
        counts: &[u64],
        mut describe: impl FnMut(&mut Line, &Call),
    ) -> io::Result<()> {
        title(out, name)?;
        let mut line = Line::default();
        for ((id, lives), count) in self.index.threads.iter().zip(counts).filter(|(_, n)| **n > 0) {
            writeln!(out, "{id}\n{count}")?;
            self.calls(lives, |call| {
                line.0.clear();
                describe(&mut line, call);
                out.write_all(&line.put("\n").0)
            })?;
        }
        Ok(())
    }

    fn details(&self, line: &mut Line, call: &Call) {
        line.flat(call.name());
        if let Some(id) = self.stacks.id(call.entry.word(enter::STACK)) {
            line.put(" stack=").number(id);
        }
        let own = [call.entry.word(enter::OWN), call.left(leave::OWN)];
        line.list([" own=", ""], own, Line::number);

        let outcome = call.outcome().unwrap_or_default();
        let hashed = outcome.word(outcome::HASHED);
        if hashed & outcome::PRESENT != 0 {
            line.put(" hash=").hex(outcome.word(outcome::HASH));
            line.put(if hashed & outcome::UNIFORM != 0 { " uniform" } else { "" });
            line.put(if hashed & outcome::INCLUDES != 0 { " includes" } else { "" });
            line.put(if hashed & outcome::NO_ATOMICS != 0 { " no_atomics" } else { "" });
        }
        if let hash @ 1.. = outcome.word(outcome::HOST_HASH) {
            line.put(" host_hash=").hex(hash);
        }
        if let status @ ..0 = outcome.word(outcome::FAILED) as i32 {
            line.put(" failed=").number(status);
        }
        if call.api.effect() == Effect::Create(ObjectKind::Kernel) {
            let kernels = kernels_of(call);
            let ids =
                kernels.iter().filter_map(|(_, kernel)| self.index.kernels.get_index_of(kernel));
            if !kernels.is_empty() {
                line.list([" kernels=", ""], ids.map(|position| position + 1), Line::number);
            }
        }
        let log = call.output(tag::LOG).filter(|_| self.options.build_logs == BuildLogs::Store);
        if let Some(at) =
            log.and_then(|log| self.index.logs.get_index_of(&*String::from_utf8_lossy(log)))
        {
            line.put(" log=").number(at + 1);
        }
        if call.exit.is_none() {
            line.put(" running");
        }
    }

    fn callbacks(&self, out: &mut Out) -> io::Result<()> {
        title(out, "trace-lint Callbacks")?;
        let each = |lives: &[Life], visit: &mut dyn FnMut(Record) -> io::Result<()>| {
            lives.iter().try_for_each(|life| {
                self.spool.records(&life.spans, |record, _| match record.kind() {
                    kind::CALLBACK_ENTER | kind::CALLBACK_EXIT if record.word(1) <= self.until => {
                        visit(record)
                    }
                    _ => Ok(()),
                })
            })
        };
        for (id, lives) in self.index.threads.iter().filter(|_| self.index.has_callbacks) {
            let mut count = 0;
            each(lives, &mut |_| {
                count += 1;
                Ok(())
            })?;
            if count > 0 {
                writeln!(out, "{id}\n{count}")?;
            }
            each(lives, &mut |record| {
                let [time, handle, status] = [1, 2, 3].map(|index| record.word(index));
                if record.kind() == kind::CALLBACK_EXIT {
                    return writeln!(out, "exit {time}");
                }
                writeln!(out, "enter {time} {} {handle:#x} {}", record.api().name(), status as i32)
            })?;
        }
        Ok(())
    }
}
