"""Fine-tunes a small BERT with random weights through `Trainer`."""

import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

torch.manual_seed(0)
model = BertForSequenceClassification(BertConfig(num_hidden_layers=2))
rows = [{"input_ids": torch.randint(1, 30000, (128,)), "labels": row % 2} for row in range(960)]
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        output_dir=folder,
        per_device_train_batch_size=32,
        num_train_epochs=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    result = Trainer(model=model, args=arguments, train_dataset=rows).train()
print(f"{result.training_loss:.2f}")
