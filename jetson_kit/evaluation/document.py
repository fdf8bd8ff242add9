"""What `eval --json` prints."""

from dataclasses import asdict
from typing import Any

from jetson_kit.evaluation import wording
from jetson_kit.evaluation.improving import Improvement, Search
from jetson_kit.evaluation.results import RuleResult, Tally
from jetson_kit.evaluation.rule_text import toml_of
from jetson_kit.evaluation.run import Evaluation, TestedRule

FORMAT_VERSION = 1


def document_of(evaluation: Evaluation) -> dict[str, Any]:
    winner = evaluation.winner
    return {
        "version": FORMAT_VERSION,
        "model": evaluation.model,
        "every_s": evaluation.every_s,
        "rules": [_rule(each) for each in evaluation.rules],
        "best": None if winner is None else evaluation.rules[winner].result.rule.name,
        "skipped": [{"file": str(path), "error": why} for path, why in evaluation.skipped.items()],
    }


def confidence(result: RuleResult, tally: Tally) -> dict[str, Any]:
    misses, false_alerts = result.error_rates(tally)
    return {
        "bounds": {
            "misses": [misses.low, misses.high],
            "false_alerts": [false_alerts.low, false_alerts.high],
        },
        "labels_needed": {
            "should_alert": misses.labels_needed,
            "should_not": false_alerts.labels_needed,
        },
    }


def _rule(tested: TestedRule) -> dict[str, Any]:
    result, search = tested.result, tested.search
    improvement = search and search.improvement
    return {
        "name": result.rule.name,
        "question": result.rule.question,
        "when": result.rule.when,
        "samples": result.samples,
        "positives": result.positives,
        "unknown": result.unknown,
        "at_edges": result.at_edges,
        "auc": result.auc,
        "threshold": result.threshold,
        **asdict(result.fitted),
        "held_out": result.held_out and {**asdict(result.held_out), "by": result.held_out_by},
        "current": {"threshold": result.rule.threshold, **asdict(result.current)},
        **confidence(result, result.expected),
        "too_small": result.too_small,
        "better_than_chance": result.better_than_chance,
        "events": result.replay and result.replay.document(),
        "mistakes": [
            {
                "file": str(frame.case.label.path),
                "offset_s": None if frame.case.duration_s is None else frame.offset_s,
                "label": frame.truth,
                "answer": answer,
                "score": frame.score,
                "threshold": None if frame.score is None else result.judged_at[frame],
            }
            for frame, answer in result.mistakes
        ],
        "warnings": wording.warnings_for(result),
        "toml": tested.fitted and toml_of(tested.fitted),
        "improved": improvement and _improved(result, improvement),
        "tried": search and _tried(search),
    }


def _improved(result: RuleResult, improvement: Improvement) -> dict[str, Any]:
    before_s, after_s = improvement.check_s or (None, None)
    return {
        "toml": toml_of(improvement.rule),
        "held_out": {**asdict(improvement.held_out), "by": improvement.held_out_by},
        **confidence(result, improvement.held_out),
        "events": improvement.replay and improvement.replay.document(),
        "learned": wording.learned(result.rule, improvement.rule),
        "cost": {
            "questions": len(improvement.rule.clues) + 1,
            "check_s": after_s,
            "check_s_before": before_s,
        },
    }


def _tried(search: Search) -> list[dict[str, Any]]:
    return [
        {
            "question": each.rule.question,
            "suggested": each.is_suggested,
            "max_pixels": each.rule.max_pixels,
            "zoom": each.rule.zoom,
            "auc": each.auc,
        }
        for each in search.tried
    ]
