//! One line per finding, for problem matchers.

use std::io::{self, Write};

use crate::report::{Finding, Report};

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    report.findings.iter().try_for_each(|finding| writeln!(out, "{}", line(finding)))
}

pub fn line(finding: &Finding) -> String {
    let (at, severity) = (&finding.at, finding.severity.as_str());
    format!(
        "{}:{}:{}: {severity}: {} [{}]",
        at.file,
        at.line,
        at.column,
        finding.one_line(),
        finding.rule.id
    )
}
