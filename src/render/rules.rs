//! The rules' own text: as a list, as one explanation, and as the reference in the manual.

use std::io::{self, Write};

use serde::Serialize;
use trace_lint_rules::{Category, MIN_SAVING, MIN_SHARE, Meta, Registry, Threshold};

use super::style::{self, BOLD, paint};
use super::{json, table};

/// The thresholds that most rules about time share.
const FLOOR: [Threshold; 2] = [MIN_SAVING, MIN_SHARE];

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

/// Code under its heading, if the rule has an example.
pub fn example(rule: &Meta) -> Vec<(&'static str, String)> {
    let parts =
        rule.example.iter().flat_map(|code| [("Before", code.before), ("After", code.after)]);
    parts.map(|(heading, code)| (heading, unindented(code))).collect()
}

fn unindented(code: &str) -> String {
    textwrap::dedent(code).trim().to_owned()
}

/// The explanation without markup.
pub fn plain(rule: &Meta) -> String {
    let prose = sections(rule).into_iter().map(|(heading, text)| format!("{heading}: {text}"));
    let code = example(rule).into_iter().map(|(heading, code)| format!("{heading}:\n{code}"));
    prose.chain(code).collect::<Vec<_>>().join("\n\n")
}

fn default(rule: &Meta) -> &'static str {
    if rule.on_by_default { "on" } else { "off" }
}

fn families(rule: &Meta) -> String {
    rule.api_families.iter().map(|family| family.name()).collect::<Vec<_>>().join(", ")
}

fn traits(rule: &Meta) -> String {
    let (category, severity) = (rule.category.as_str(), rule.severity.as_str());
    format!("{category}, {severity}, {} by default; {}", default(rule), families(rule))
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
            vec![rule.id.to_owned(), level, families(rule), rule.summary.to_owned()]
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
    for (heading, code) in example(rule) {
        writeln!(out, "\n{}\n{}", paint(BOLD, heading), textwrap::indent(&code, "  "))?;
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
    struct Setting {
        name: &'static str,
        default: u64,
        meaning: &'static str,
    }
    #[derive(Serialize)]
    struct Example {
        before: String,
        after: String,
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
        example: Option<Example>,
        needs: Vec<&'static str>,
        thresholds: Vec<Setting>,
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
        example: (rule.example)
            .map(|code| Example { before: unindented(code.before), after: unindented(code.after) }),
        needs: rule.needs.iter().map(|need| need.describe()).collect(),
        thresholds: (rule.thresholds.iter())
            .map(|known| Setting {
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
    writeln!(
        out,
        "| Rule | Category | Severity | Default | APIs | Finds |\n|---|---|---|---|---|---|"
    )?;
    for rule in by_category(registry).flat_map(|(_, rules)| rules) {
        let (id, category, severity) = (rule.id, rule.category.as_str(), rule.severity.as_str());
        let summary = rule.summary.replace('|', "\\|");
        writeln!(
            out,
            "| [{id}](#{id}) | {category} | {severity} | {} | {} | {summary} |",
            default(rule),
            families(rule)
        )?;
    }
    writeln!(out, "\nThe examples come from the programs in `testdata/`, and omit status checks.")?;
    writeln!(out, "\nA rule that is marked *with a floor* also has these thresholds:")?;
    threshold_table(out, &FLOOR)?;
    for rule in by_category(registry).flat_map(|(_, rules)| rules) {
        let (shared, own): (Vec<Threshold>, Vec<Threshold>) =
            rule.thresholds.iter().copied().partition(|threshold| FLOOR.contains(threshold));
        let floor = if shared.is_empty() { "" } else { ", with a floor" };
        writeln!(out, "\n## {}\n\n*{}{floor}*\n\n{}", rule.id, traits(rule), markdown(rule))?;
        threshold_table(out, &own)?;
    }
    Ok(())
}

fn threshold_table(out: &mut dyn Write, thresholds: &[Threshold]) -> io::Result<()> {
    if !thresholds.is_empty() {
        writeln!(out, "\n| Threshold | Default | Meaning |\n|---|---|---|")?;
    }
    for Threshold { name, default, meaning } in thresholds {
        writeln!(out, "| `{name}` | {default} | {meaning} |")?;
    }
    Ok(())
}

pub fn markdown(rule: &Meta) -> String {
    let prose = sections(rule).into_iter().map(|(heading, text)| format!("**{heading}:** {text}"));
    let code = example(rule).into_iter();
    let code = code.map(|(heading, code)| {
        let language = if code.contains(';') { "c" } else { "python" };
        format!("**{heading}:**\n\n```{language}\n{code}\n```")
    });
    [rule.summary.to_owned()].into_iter().chain(prose).chain(code).collect::<Vec<_>>().join("\n\n")
}
