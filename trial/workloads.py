"""The programs of the field trial, and how to get them ready."""

import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

DRIVERS = Path(__file__).resolve().parent / "drivers"
PYOPENCL = "pyopencl==2026.1.5"
PYTHON_PACKAGES = [PYOPENCL, "opencv-python-headless==5.1.0.95", "mako", "pytest"]
BOOST_EXAMPLES = Path("/usr/share/doc/libboost1.74-doc/examples/libs/compute/example")
BOOST_PROGRAMS = [
    "longest_vector",
    "black_scholes",
    "mapped_view",
    "monte_carlo",
    "price_cross",
    "time_copy",
]
PIGLIT = "/usr/lib/x86_64-linux-gnu/piglit"

NUMBERS = r"[-\d.,e+]*\d|\binf\b|\s+"


@dataclass(frozen=True)
class Workload:
    name: str
    command: str
    """A shell-style command line. It runs in the trial's folder, whose `bin` is on the path."""
    varies: str = ""
    """A pattern for output that differs from run to run even without the recorder."""


def ffmpeg(name: str, pixels: str, filters: str) -> Workload:
    return Workload(
        f"ffmpeg-{name}",
        "ffmpeg -nostdin -v error -init_hw_device opencl=cl:0.0 -filter_hw_device cl"
        " -f lavfi -i testsrc=size=640x360:rate=25:duration=1"
        f" -vf format={pixels},hwupload,{filters},hwdownload,format={pixels} -f framemd5 -",
    )


def pytest(name: str, selection: str) -> Workload:
    command = f"python -m pytest -q -p no:cacheprovider -W ignore --tb=no pyopencl/{selection}"
    return Workload(f"pyopencl-{name}", command, r"in [\d.]+s.*|0x[0-9a-f]+")


WORKLOADS = [
    Workload("boost-monte-carlo", "monte_carlo"),
    Workload("boost-black-scholes", "black_scholes"),
    Workload("boost-mapped-view", "mapped_view"),
    Workload("boost-price-cross", "price_cross"),
    Workload("boost-longest-vector", "longest_vector"),
    Workload("boost-time-copy", "time_copy", NUMBERS),
    Workload("clblast-test-xaxpy", "clblast_test_xaxpy -q"),
    Workload("clblast-test-xdot", "clblast_test_xdot -q"),
    Workload("clblast-test-xgemv", "clblast_test_xgemv -q"),
    Workload("clblast-tuner-xdot", "clblast_tuner_xdot -runs 4", r"\* Best param.*|" + NUMBERS),
    Workload("clfft-1d", "clFFT-client -x 65536 -b 4 -p 20", NUMBERS),
    Workload("clfft-2d", "clFFT-client -x 256 -y 256 -o -p 1", NUMBERS),
    Workload("clinfo", "clinfo --raw", r".*(MEM_SIZE|ALLOC_SIZE|IMAGE|CLOCK).*"),
    Workload("clpeak-compute", "clpeak --compute-integer", NUMBERS),
    Workload("clpeak-latency", "clpeak --kernel-latency", NUMBERS),
    Workload("clpeak-transfer", "clpeak --transfer-bandwidth", NUMBERS),
    ffmpeg("blur", "yuv420p", "unsharp_opencl,avgblur_opencl=3"),
    ffmpeg("edges", "yuv420p", "sobel_opencl,transpose_opencl"),
    Workload("opencv-filters", "python opencv_filters.py"),
    # The work-groups of Canny's hysteresis race, so its count of edge pixels is not compared.
    Workload("opencv-tracking", "python opencv_tracking.py", r" \d+\n"),
    Workload("piglit-buffer-flags", f"{PIGLIT}/bin/cl-custom-buffer-flags"),
    Workload("piglit-build-program", f"{PIGLIT}/bin/cl-api-build-program"),
    Workload("piglit-create-buffer", f"{PIGLIT}/bin/cl-api-create-buffer"),
    Workload("piglit-copy-rect", f"{PIGLIT}/bin/cl-api-enqueue-copy-buffer-rect"),
    Workload("piglit-map-buffer", f"{PIGLIT}/bin/cl-api-enqueue-map-buffer"),
    Workload(
        "piglit-program",
        f"{PIGLIT}/bin/cl-program-tester {PIGLIT}/tests/cl/program/execute/global-offset.cl",
    ),
    pytest("algorithms", "test_algorithm.py -k 'elwise or test_sum or copy_if or test_unique'"),
    pytest("copies", "test_enqueue_copy.py"),
    pytest("math", "test_clmath.py -k 'test_exp or test_fmod or test_frexp'"),
    pytest("wrapper", "test_wrapper.py"),
    Workload("viennacl-solvers", "viennacl-solvers"),
]


def prepare(folder: Path) -> None:
    """Installs the Python packages and compiles the C++ programs, each only once."""
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PYTHON_PACKAGES], check=True)
    if not (folder / "pyopencl").exists():
        download = ["download", "-q", "--no-deps", "--no-binary", "pyopencl", PYOPENCL]
        subprocess.run([python, "-m", "pip", *download], cwd=folder, check=True)
        with tarfile.open(next(folder.glob("pyopencl-*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        next(folder.glob("pyopencl-*/test")).rename(folder / "pyopencl")
    for driver in DRIVERS.glob("*.py"):
        (folder / driver.name).write_bytes(driver.read_bytes())
    sources = [BOOST_EXAMPLES / f"{name}.cpp" for name in BOOST_PROGRAMS]
    for source in [*sources, DRIVERS / "viennacl-solvers.cpp"]:
        program = folder / "bin" / source.stem
        if not program.exists():
            flags = ["-g", "-w", "-DCL_TARGET_OPENCL_VERSION=220"]
            subprocess.run(["c++", *flags, source, "-o", program, "-lOpenCL"], check=True)
