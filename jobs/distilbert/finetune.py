"""Fine-tunes DistilBERT to tell praise from complaint, with the Trainer of transformers.

It takes the Trainer's own flags, and knows nothing of trainops. The sentences come from templates.
"""

import hashlib
from itertools import product
from typing import Any

from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)

MODEL = "distilbert/distilbert-base-uncased"
FROZEN = ("embeddings", *(f"layer.{number}." for number in range(5)))
"""Only the last layer and the head are trained, so that a CPU is enough."""
THINGS = ["film", "book", "meal", "room", "service", "concert"]
TEMPLATES = ["The {0} was {1}.", "What a {1} {0}!", "I found the {0} {1}.", "A really {1} {0}."]
# Complaint, then praise. The evaluation's words are not in the training.
TRAINING_WORDS = ["bad awful boring poor dull horrible", "good great lovely superb fine wonderful"]
EVALUATION_WORDS = ["terrible dreadful disappointing", "excellent delightful fantastic"]


def examples(tokenizer: Any, words_by_label: list[str]) -> list[dict[str, Any]]:
    return [
        {**tokenizer(template.format(thing, word)), "labels": label}
        for label, words in enumerate(words_by_label)
        for word, thing, template in product(words.split(), THINGS, TEMPLATES)
    ]


def accuracy(result: Any) -> dict[str, float]:
    return {"accuracy": float((result.predictions.argmax(axis=1) == result.label_ids).mean())}


def main() -> None:
    (arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
    set_seed(arguments.seed)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)
    for name, parameter in model.named_parameters():
        parameter.requires_grad = not any(part in name for part in FROZEN)
    trainer = Trainer(
        model,
        arguments,
        train_dataset=examples(tokenizer, TRAINING_WORDS),
        eval_dataset=examples(tokenizer, EVALUATION_WORDS),
        processing_class=tokenizer,
        compute_metrics=accuracy,
    )
    trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
    trainer.save_model()
    trainer.save_metrics("eval", trainer.evaluate())
    digest = hashlib.sha256(model.classifier.weight.numpy(force=True).tobytes()).hexdigest()
    print(f"Rank {arguments.process_index} on {arguments.device} has weights {digest}")


if __name__ == "__main__":
    main()
