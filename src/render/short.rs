//! One line per finding, for problem matchers.

use std::io::{self, Write};

use trace_lint_rules::Severity;

use crate::report::{Finding, Location, Report};
use crate::work::Growth;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    report.findings.iter().try_for_each(|finding| writeln!(out, "{}", line(finding)))?;
    for growth in &report.growth {
        for grown in &growth.lines {
            let message = format!("{}; here {}", growth.message(), growth.describe(grown));
            writeln!(out, "{}", line_at(&grown.at, Severity::Error, &message, Growth::ID))?;
        }
    }
    Ok(())
}

pub fn line(finding: &Finding) -> String {
    line_at(&finding.at, finding.severity, &finding.one_line(), finding.rule.id)
}

fn line_at(at: &Location, severity: Severity, message: &str, rule: &str) -> String {
    format!("{}:{}:{}: {}: {message} [{rule}]", at.file, at.line, at.column, severity.as_str())
}
