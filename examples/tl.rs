use clap::Parser;
use trace_lint::live::*;
#[derive(Parser)]
enum C {
    Devices(DevicesArgs),
    Record(RecordArgs),
    Run(RunArgs),
}
fn main() -> anyhow::Result<std::process::ExitCode> {
    match C::parse() {
        C::Devices(a) => devices(&a).map(|_| 0.into()),
        C::Record(a) => record(&a).map(Into::into),
        C::Run(a) => record_for_run(&a).map(|r| r.exit_code().into()),
    }
}
