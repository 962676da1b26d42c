fn main() -> std::process::ExitCode {
    trace_lint::cli::main(&trace_lint_rules::Registry::default())
}
