"""The metrics of section 4.5, and the BLEU variance of MC Dropout."""

from pathlib import Path

from data_prep.tasks import MetricName
from repro.metrics.metric import Metric


def make_metric(name: MetricName, device: str, classifier: Path | None = None) -> Metric:
    """Only G-Score runs models: it needs the device, and the folder of a formality classifier."""
    if name == "rouge_l":
        from repro.metrics.rouge import RougeL

        return RougeL()
    if name == "g_score":
        from repro.metrics.g_score import GScore
        from repro.models.bertscore import BertScorer
        from repro.models.formality import FormalityClassifier

        assert classifier is not None
        similarity = BertScorer(device)
        signature = f"g_score|classifier:{classifier.name}|{similarity.signature}"
        return GScore(
            FormalityClassifier(classifier, device).formal_probabilities, similarity.best_f1, signature
        )
    from repro.metrics.bleu import Bleu, IBleu

    return Bleu() if name == "bleu" else IBleu()
