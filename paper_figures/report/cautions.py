"""What a reader should know about each dataset before trusting its scores."""

from collections.abc import Iterator

from paper_figures.names import listed, metric_title
from paper_figures.results import Results
from paper_figures.stats.baselines import training
from repro.copying import TrainingGain
from repro.store.provenance import RecordedDataset, RecordedStudy

LARGE_BATCH = 0.2  # of the pool
LOST_TEXT = {
    "prompts_shortened": "a prompt that was shortened to fit the model",
    "targets_shortened": "a target that was shortened to fit the model",
    "prompts_with_unknown_tokens": "a prompt with characters that the model reads as <unk>",
    "targets_with_unknown_tokens": "a target with characters that the model reads as <unk>",
    "targets_left_out": "a target that the model cannot write, which is not trained on",
    "references_beyond_rouge": "a reference with letters that ROUGE ignores",
}


def cautions(results: Results) -> dict[str, list[str]]:
    """Sentences by the dataset's name."""
    notes = {d.name: list(_of_training(gain, d.metric_title)) for d, gain in training(results)}
    if results.study:
        for entry in results.study.datasets:
            notes[entry.name] += _of_data(entry, results.study)
    return {name: sentences for name, sentences in notes.items() if sentences}


def rescoring(entry: RecordedDataset) -> str:
    """Where rescored outputs are not a study that was run with the new metric."""
    if not entry.rescored_from:
        return ""
    new, old = metric_title(entry.metric), metric_title(entry.rescored_from)
    return (
        f"The outputs of {entry.title} were rescored with {new}. Oracle still chose by {old}, "
        f"and Figure 5 still shows {old}."
    )


def _of_training(gain: TrainingGain, metric: str) -> Iterator[str]:
    if gain.score.trained <= gain.score.zero_shot:
        yield f"Training does not help: with random's labels, {metric} goes {gain.change}."
    yield from gain.cautions(metric)


def _of_data(entry: RecordedDataset, study: RecordedStudy) -> Iterator[str]:
    counts = ((entry.text.get(key), what) for key, what in LOST_TEXT.items())
    if lost := [f"{count:,} {'has' if count == 1 else 'have'} {what}" for count, what in counts if count]:
        yield f"Of {entry.text['examples']:,} examples, {listed(lost)}."
    pool, batch = study.settings.pool_size, study.analysis_size(entry)
    if entry.record:
        pool = min(pool, entry.record.train)
    if batch > LARGE_BATCH * pool:
        yield (
            f"The first batch of Figures 4 and 5 is {batch:,} of a pool of {pool:,}, "
            "so the strategies' batches overlap and cannot differ much."
        )
    if entry.rescored_from:
        yield rescoring(entry)
