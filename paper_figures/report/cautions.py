"""What a reader should know about each dataset before trusting its scores."""

from collections.abc import Iterator

from paper_figures.names import listed, metric_title
from paper_figures.results import Results
from paper_figures.stats.baselines import TrainingGain, training
from paper_figures.study import DatasetEntry, RecordedSettings

LARGE_BATCH = 0.2  # of the pool
LOST_TEXT = {
    "prompts_shortened": "a prompt that was shortened to fit the model",
    "targets_shortened": "a target that was shortened to fit the model",
    "prompts_with_unknown_tokens": "a prompt with characters that the model reads as <unk>",
    "targets_with_unknown_tokens": "a target with characters that the model reads as <unk>",
    "references_beyond_rouge": "a reference with letters that ROUGE ignores",
}


def cautions(results: Results) -> dict[str, list[str]]:
    """Sentences by the dataset's name."""
    notes = {each.dataset.name: list(_of_training(each)) for each in training(results)}
    if results.study:
        for entry in results.study.datasets:
            notes[entry.name] += _of_data(entry, results.study.settings)
    return {name: sentences for name, sentences in notes.items() if sentences}


def _of_training(each: TrainingGain) -> Iterator[str]:
    score, metric = each.score, metric_title(each.dataset.metric)
    change = f"from {_figure(score.zero_shot)} to {_figure(score.trained)}"
    if score.trained <= score.zero_shot:
        yield f"Training does not help: with random's labels, {metric} goes {change}."
    elif each.mostly_copying:
        yield (
            f"The gain {'is' if each.nearly_copies else 'may be'} mostly copying. Training raises {metric} "
            f"{change}, and copying the input scores {_figure(score.copy)}."
        )
    if each.learns_to_copy:
        yield (
            f"Against the references, a copy of the input has {_figure(each.bleu.copy)} BLEU and the "
            f"trained model {_figure(each.bleu.trained)}. The model's BLEU against its own input rises from "
            f"{_figure(each.self_bleu.zero_shot)} to {_figure(each.self_bleu.trained)}."
        )


def _of_data(entry: DatasetEntry, settings: RecordedSettings) -> Iterator[str]:
    counts = ((entry.text.get(key), what) for key, what in LOST_TEXT.items())
    if lost := [f"{count:,} {'has' if count == 1 else 'have'} {what}" for count, what in counts if count]:
        yield f"Of {entry.text['examples']:,} examples, {listed(lost)}."
    pool = min(settings.pool_size, entry.record.train) if entry.record else settings.pool_size
    batch = settings.analysis_batch if entry.analysis_batch is None else entry.analysis_batch
    if batch > LARGE_BATCH * pool:
        yield (
            f"The first batch of Figures 4 and 5 is {batch:,} of a pool of {pool:,}, "
            "so the strategies' batches overlap and cannot differ much."
        )
    if entry.rescoring:
        yield entry.rescoring


def _figure(value: float) -> str:
    return (f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}").replace("-", "−")
