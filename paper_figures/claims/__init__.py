"""The paper's ten claims, each with the rule that judges it on any study's results."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from paper_figures.claims import beating_random, tendencies
from paper_figures.claims.needs import Basis, Needs, all_but_one, all_of, one, two
from paper_figures.claims.verdicts import Finding
from paper_figures.names import RANDOM
from paper_figures.results import Results
from repro.strategies import ORACLE

_FIVE = (RANDOM, *beating_random.PAPER_FOUR)


@dataclass(frozen=True)
class Claim:
    text: str
    section: str
    shown_in: str
    rule: str
    judge: Callable[[Results], Finding]
    needs: Needs


CLAIMS = (
    Claim(
        "No strategy beats random on every dataset.",
        "5",
        "verdicts",
        "Each of the four strategies is worse or has no useful gain on at least one dataset.",
        beating_random.none_wins_everywhere,
        Needs(Basis.FIRST_ROUNDS, _FIVE, to_support=one, to_refute=all_of, least_datasets=2),
    ),
    Claim(
        "None clearly helps on paraphrase or formality.",
        "5",
        "verdicts",
        "The study has both tasks, and all four are worse or have no useful gain on each of their datasets.",
        beating_random.none_helps_rewriting,
        Needs(Basis.FIRST_ROUNDS, _FIVE, to_support=all_of, to_refute=one, tasks=beating_random.REWRITING),
    ),
    Claim(
        "Core-Set and MC Dropout each help on at most one dataset.",
        "5",
        "verdicts",
        "Each of the two is worse or has no useful gain on all datasets, or on all but one.",
        beating_random.two_help_once_at_most,
        Needs(
            Basis.FIRST_ROUNDS,
            (RANDOM, "coreset", "mc_dropout"),
            to_support=all_but_one,
            to_refute=two,
            least_datasets=2,
        ),
    ),
    Claim(
        "Most of the gain comes in the first few rounds.",
        "5",
        "fig6",
        "On most datasets, random gains over zero-shot, over half of it in the first quarter of the rounds.",
        tendencies.gain_comes_early,
        Needs(Basis.ALL_ROUNDS, (RANDOM,)),
    ),
    Claim(
        "Core-Set batches have the highest diversity and the highest outlier score.",
        "6.1",
        "fig4",
        "On most datasets, Core-Set is above each of the paper's other strategies on both.",
        tendencies.coreset_is_highest,
        Needs(Basis.FIRST_BATCH, _FIVE),
    ),
    Claim(
        "IDDS batches are low on both.",
        "6.1",
        "fig4",
        "On most datasets, IDDS is below random on both.",
        tendencies.idds_is_low,
        Needs(Basis.FIRST_BATCH, (RANDOM, "idds")),
    ),
    Claim(
        "The uncertainty strategies lie nearer to random on both.",
        "6.1",
        "fig4",
        "On most datasets, MTE and MC Dropout are each nearer on both than Core-Set is, and than IDDS is.",
        tendencies.uncertainty_is_near_random,
        Needs(Basis.FIRST_BATCH, _FIVE),
    ),
    Claim(
        "MC Dropout picks examples that the model does badly on; MTE does so on fewer datasets.",
        "6.2.1",
        "fig5",
        "MC Dropout's batch scores below the pool on most datasets, and MTE's on fewer than MC Dropout's.",
        tendencies.dropout_finds_hard_examples,
        Needs(Basis.FIRST_BATCH, ("mte", "mc_dropout"), least_datasets=2),
    ),
    Claim(
        "Oracle does worse than random.",
        "6.2.2",
        "fig7",
        "On most datasets, Oracle's mean over the rounds is below random's.",
        tendencies.oracle_is_worse,
        Needs(Basis.FIRST_ROUNDS, (RANDOM, ORACLE)),
    ),
    Claim(
        "Some strategies do win on some summarization or question datasets.",
        "5",
        "verdicts",
        "At least one of the four strategies is better on a summarization or question generation dataset.",
        beating_random.some_win_on_summaries_or_questions,
        Needs(
            Basis.FIRST_ROUNDS,
            _FIVE,
            to_support=one,
            to_refute=all_of,
            tasks=beating_random.SUMMARIES_OR_QUESTIONS,
        ),
    ),
)


def judge_claims(results: Results) -> list[tuple[Claim, Finding]]:
    return [(claim, _with_its_rounds(claim, claim.judge(results), results)) for claim in CLAIMS]


def _with_its_rounds(claim: Claim, finding: Finding, results: Results) -> Finding:
    if claim.needs.basis is Basis.FIRST_ROUNDS and finding.evidence and results.judged_on:
        return replace(finding, summary=f"{finding.summary} {results.judged_on}")
    return finding
