//! Writes a file of `torch.profiler` with operators and Python functions, laid out as Kineto does.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

const THREAD: u64 = 4100;
const KERNEL: &str = "void at::native::vectorized_elementwise_kernel<4, \
    at::native::CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul> >(int, \
    at::native::CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul>)";
const KERNEL_ARGUMENTS: &str = r#""queued": 0, "device": 0, "context": 1, "stream": 7,
      "registers per thread": 26, "shared memory": 0, "blocks per SM": 4.0, "warps per SM": 16.0,
      "grid": [528, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 25"#;
const OPERATOR_ARGUMENTS: &str = r#""Record function id": 0, "Concrete Inputs": ["", "", "1"],
      "Input type": ["c10::BFloat16", "c10::BFloat16", "Scalar"], "Input Dims": [[8, 4096], [8, 4096], []]"#;

fn event(
    out: &mut impl Write,
    [category, name]: [&str; 2],
    [start, length]: [u64; 2],
    arguments: &str,
) -> io::Result<()> {
    let start = 4_203_669_000_000 + start;
    writeln!(
        out,
        r#"  {{
    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {THREAD}, "tid": {THREAD},
    "ts": {start}.125, "dur": {length}.500,
    "args": {{
      {arguments}
    }}
  }},"#
    )
}

/// Each launch takes about 3 KB.
pub fn write(path: &Path, launches: u64) -> io::Result<()> {
    let out = &mut BufWriter::new(File::create(path)?);
    let device = r#"{"id": 0, "name": "NVIDIA H100 80GB HBM3", "warpSize": 32, "numSms": 132}"#;
    writeln!(out, "{{\n  \"deviceProperties\": [{device}],\n  \"traceEvents\": [")?;
    let launches = || (0..launches).map(|id| (id, 100 * id));
    for (id, time) in launches() {
        let arguments = format!("\"External id\": {id}, {OPERATOR_ARGUMENTS}");
        for (depth, name) in (20..).zip(["aten::linear", "aten::addmm", "aten::add"]) {
            event(out, ["cpu_op", name], [time + depth, 100 - 2 * depth], &arguments)?;
        }
    }
    for (id, time) in launches() {
        let arguments =
            format!("\"Python parent id\": {id}, \"Python id\": {id}, \"Ev Idx\": {id}");
        for depth in 0..5 {
            let name = format!("model/layers.py({}): forward", 10 * (id % 200) + depth + 1);
            event(out, ["python_function", &name], [time + depth, 99 - 2 * depth], &arguments)?;
        }
    }
    for (id, time) in launches() {
        let correlation = format!("\"External id\": {id}, \"correlation\": {id}");
        let arguments = format!("{correlation}, {KERNEL_ARGUMENTS}");
        event(out, ["kernel", KERNEL], [time + 60, 80], &arguments)?;
        event(out, ["cuda_runtime", "cudaLaunchKernel"], [time + 40, 8], &correlation)?;
    }
    writeln!(out, "  {{\"ph\": \"i\", \"name\": \"Record Window End\"}}\n  ]\n}}")?;
    out.flush()
}
