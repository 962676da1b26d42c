//! The rules' own text: as a list, as one explanation, and as the reference in the manual.

use std::io::{self, Write};

use serde::Serialize;
use trace_lint_rules::{Category, Meta, Registry};

use super::style::{self, BOLD, paint};
use super::{json, table};

/// The headed paragraphs that explain a rule.
pub fn sections(rule: &Meta) -> Vec<(&'static str, String)> {
    let needs: Vec<_> = rule.needs.iter().map(|need| need.describe()).collect();
    let mut sections = vec![
        ("Why it matters", rule.why.to_owned()),
        ("What to do", rule.fix.to_owned()),
        ("Silent when", rule.silent_when.to_owned()),
    ];
    sections.extend(
        (!needs.is_empty())
            .then(|| ("Needs", format!("The trace must show {}.", needs.join("; ")))),
    );
    sections.push(("Basis", rule.basis.to_owned()));
    sections
}

fn default(rule: &Meta) -> &'static str {
    if rule.on_by_default { "on" } else { "off" }
}

fn traits(rule: &Meta) -> String {
    format!("{}, {}, {} by default", rule.category.as_str(), rule.severity.as_str(), default(rule))
}

fn by_category(registry: &Registry) -> impl Iterator<Item = (Category, Vec<&'static Meta>)> {
    let group = |category| {
        let mut rules: Vec<_> = registry.rules().filter(|rule| rule.category == category).collect();
        rules.sort_by_key(|rule| rule.id);
        (!rules.is_empty()).then_some((category, rules))
    };
    Category::ALL.into_iter().filter_map(group)
}

pub fn list(out: &mut dyn Write, registry: &Registry) -> io::Result<()> {
    for (category, rules) in by_category(registry) {
        let row = |rule: &&Meta| {
            let level = if rule.on_by_default {
                paint(style::of(rule.severity), rule.severity.as_str())
            } else {
                "off".to_owned()
            };
            vec![rule.id.to_owned(), level, rule.summary.to_owned()]
        };
        writeln!(out, "{}", paint(BOLD, category.as_str()))?;
        table::write_rows(out, &rules.iter().map(row).collect::<Vec<_>>(), |_| false)?;
        writeln!(out)?;
    }
    writeln!(out, "`trace-lint explain RULE` says more about one.")
}

pub fn explain(out: &mut dyn Write, rule: &Meta) -> io::Result<()> {
    writeln!(
        out,
        "{} ({})\n\n{}",
        paint(BOLD, rule.id),
        traits(rule),
        style::wrap(rule.summary, 0, "")
    )?;
    for (heading, text) in sections(rule) {
        writeln!(out, "\n{}\n{}", paint(BOLD, heading), style::wrap(&text, 0, "  "))?;
    }
    if !rule.thresholds.is_empty() {
        writeln!(
            out,
            "\n{}\n  [thresholds.{}]",
            paint(BOLD, "Thresholds, for trace-lint.toml"),
            rule.id
        )?;
    }
    for threshold in rule.thresholds {
        writeln!(
            out,
            "{}\n  {} = {}",
            style::wrap(threshold.meaning, 0, "  # "),
            threshold.name,
            threshold.default
        )?;
    }
    Ok(())
}

pub fn as_json(out: &mut dyn Write, registry: &Registry) -> io::Result<()> {
    #[derive(Serialize)]
    struct Threshold {
        name: &'static str,
        default: u64,
        meaning: &'static str,
    }
    #[derive(Serialize)]
    struct Rule {
        id: &'static str,
        category: &'static str,
        severity: &'static str,
        default: bool,
        api_families: Vec<&'static str>,
        summary: &'static str,
        why: &'static str,
        fix: &'static str,
        silent_when: &'static str,
        basis: &'static str,
        needs: Vec<&'static str>,
        thresholds: Vec<Threshold>,
    }
    #[derive(Serialize)]
    struct Rules {
        rules: Vec<Rule>,
    }

    let rules = by_category(registry).flat_map(|(_, rules)| rules).map(|rule| Rule {
        id: rule.id,
        category: rule.category.as_str(),
        severity: rule.severity.as_str(),
        default: rule.on_by_default,
        api_families: rule.api_families.iter().map(|family| family.id()).collect(),
        summary: rule.summary,
        why: rule.why,
        fix: rule.fix,
        silent_when: rule.silent_when,
        basis: rule.basis,
        needs: rule.needs.iter().map(|need| need.describe()).collect(),
        thresholds: (rule.thresholds.iter())
            .map(|known| Threshold {
                name: known.name,
                default: known.default,
                meaning: known.meaning,
            })
            .collect(),
    });
    json::write(out, &Rules { rules: rules.collect() })
}

/// `docs/rules.md`.
pub fn reference(out: &mut dyn Write, registry: &Registry) -> io::Result<()> {
    writeln!(out, "# Rules\n")?;
    writeln!(
        out,
        "This page is generated: `cargo run -- rules --format markdown > docs/rules.md`."
    )?;
    writeln!(
        out,
        "[Configuration](configuration.md) says how to change a rule's level and thresholds.\n"
    )?;
    writeln!(out, "| Rule | Category | Severity | Default | Finds |\n|---|---|---|---|---|")?;
    for rule in by_category(registry).flat_map(|(_, rules)| rules) {
        let (id, category, severity) = (rule.id, rule.category.as_str(), rule.severity.as_str());
        let summary = rule.summary.replace('|', "\\|");
        writeln!(
            out,
            "| [{id}](#{id}) | {category} | {severity} | {} | {summary} |",
            default(rule)
        )?;
    }
    for rule in by_category(registry).flat_map(|(_, rules)| rules) {
        writeln!(out, "\n## {}\n\n*{}*\n\n{}", rule.id, traits(rule), markdown(rule))?;
        if !rule.thresholds.is_empty() {
            writeln!(out, "\n| Threshold | Default | Meaning |\n|---|---|---|")?;
        }
        for threshold in rule.thresholds {
            writeln!(
                out,
                "| `{}` | {} | {} |",
                threshold.name, threshold.default, threshold.meaning
            )?;
        }
    }
    Ok(())
}

pub fn markdown(rule: &Meta) -> String {
    let sections =
        sections(rule).into_iter().map(|(heading, text)| format!("\n\n**{heading}:** {text}"));
    rule.summary.to_owned() + &sections.collect::<String>()
}
