"""Resamples random clips and computes their MFCCs with torchaudio."""

import torch
import torchaudio

torch.manual_seed(0)
mfcc = torchaudio.transforms.MFCC(16000, melkwargs={"n_mels": 64}).cuda()
total = torch.zeros((), device="cuda")
for clips in torch.rand(40, 16, 44100):
    resampled = torchaudio.functional.resample(clips.cuda(), 44100, 16000)
    total += torchaudio.functional.compute_deltas(mfcc(resampled)).abs().mean()
print(f"{total.item():.2f}")
