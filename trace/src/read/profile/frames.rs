//! Turns the names of ranges into frames.

use crate::{Frame, FrameKind, framework};

/// `torch.profiler` cuts the folders of `sys.path` off a file's name, so only the first part of
/// what is left can tell installed code from the user's. These are the modules of the standard
/// library, and the packages, that are commonly on the stack of a GPU call.
const INSTALLED: &str = "asyncio bdb.py cProfile.py concurrent contextlib.py copy.py \
    dataclasses.py functools.py importlib logging multiprocessing pdb.py runpy.py threading.py \
    timeit.py unittest \
    IPython _pytest absl accelerate apex bitsandbytes click cupy deepspeed diffusers fire \
    flash_attn flashinfer hydra ipykernel lightning lightning_fabric megatron numpy peft pluggy \
    pytorch_lightning ray sglang timm torch torch_geometric torchaudio torchmetrics torchrec \
    torchvision tornado tqdm traitlets transformer_engine transformers triton trl typer vllm \
    xformers";

/// Of a name such as `train.py(12): step`.
pub(super) fn python(name: &str) -> Option<Frame> {
    let (place, function) = name.rsplit_once("): ")?;
    let (file, line) = place.rsplit_once('(')?;
    let kind = if is_installed(file) { FrameKind::PythonPackage } else { FrameKind::Python };
    let (function, file, line) = (function.into(), file.into(), line.parse().ok()?);
    Some(Frame { function, file, line, kind, ..Frame::default() })
}

fn is_installed(file: &str) -> bool {
    let file = file.replace('\\', "/");
    let top = file.split('/').next().unwrap_or_default();
    file.starts_with('<')
        || ["-packages/", "/lib/python", "/torchinductor_"].iter().any(|part| file.contains(part))
        || INSTALLED.split(' ').any(|name| name == top)
}

/// What a stack calls a marked range. Numbers become `N`, so that the calls of `step 1` and of
/// `step 2` have one place. The profiler's own steps are no place.
pub(super) fn label(name: &str) -> Option<String> {
    if framework::is_step(name) {
        return None;
    }
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_digit());
    let is_separator = |character: char| !character.is_alphanumeric();
    let words = name.split_inclusive(is_separator).flat_map(|piece| {
        let (word, separator) = piece.split_at(piece.trim_end_matches(is_separator).len());
        [if is_number(word) { "N" } else { word }, separator]
    });
    Some(words.collect())
}
