"""`export monitoring`: alert rules for Prometheus, and a Grafana dashboard with a row a site."""

import json
from typing import Any

from jetson_kit.deploy.stack import NAME
from jetson_kit.deploy.yaml_text import yaml_text

_W = "jetson_cosmos_watch_"
_REPORTED = f"last_over_time({_W}server_up[1d])"
_SCRAPE_FAILS = f"{_REPORTED} and on (job, instance) up == 0"
_VANISHED = f"max by (watcher) ({_REPORTED}) unless on (watcher) {_W}server_up"
# After a day the watcher's name is forgotten, and only the job tells that a target is ours.
_LONG_DOWN = f'up{{job=~"{NAME}.*"}} == 0 unless on (job, instance) {_REPORTED}'
_BY_ADDRESS = f'label_replace({_LONG_DOWN}, "watcher", "$1", "instance", "(.+)")'
_SILENT = f"(({_SCRAPE_FAILS}) or on (watcher) ({_VANISHED}) or {_BY_ADDRESS}) * 0 + 1"
_BLIND = f"{_W}camera_up == 0 unless {_W}camera_resting == 1"
_SITE = "{{ or $labels.watcher $labels.instance }}"

# Each has its expression, how long that must hold, its severity and its summary.
_ALERTS = {
    "BoardSilent": (_SILENT, "2m", "critical", "does not report. Nothing may be watched there."),
    "CameraBlind": (_BLIND, "1m", "critical", "has no usable picture from {{ $labels.camera }}."),
    "ModelDown": (f"{_W}server_up == 0", "10m", "critical", "gets no answers from its model."),
    "OutputFailing": (
        f"{_W}output_up == 0 or increase({_W}output_dropped_total[15m]) > 0",
        "5m",
        "critical",
        "cannot deliver alerts to {{ $labels.output }}.",
    ),
    "Overloaded": (
        # A board at its limit catches up for moments, which must not reset the time.
        f"avg_over_time({_W}overloaded[10m]) > 0.5",
        "10m",
        "warning",
        "cannot keep up with its checks.",
    ),
    "EngineRestarting": (
        # A watch sees each restart as an outage. The gateway's own count needs its key.
        "increase(jetson_cosmos_engine_restarts_total[1h]) > 2.5 "
        f"or changes({_W}server_up[1h]) >= 6",
        "1m",
        "warning",
        "has lost its engine three times or more within an hour.",
    ),
    "DiskFailing": (f"{_W}disk_ok == 0", "5m", "warning", "has a disk that is full or read-only."),
}

# Each fault has its count for a site, and its weight in the order of the rows.
_FAULTS = {
    "Silent": (_SILENT, 1000),
    "Model down": (f"1 - {_W}server_up", 100),
    "Blind cameras": (f"1 - {_W}camera_up - {_W}camera_resting", 10),
    "Failing outputs": (f"1 - {_W}output_up", 10),
    "Disk": (f"1 - {_W}disk_ok", 2),
    "Overloaded": (f"{_W}overloaded", 1),
}
_FIGURES = {
    "Alerting rules": f"{_W}alerting",
    "Alerts in a day": f"round(increase({_W}alerts_total[1d]))",
    "Waiting to be sent": f"{_W}output_waiting",
    "Checks a second": f"{_W}checks_per_second",
    "Needed a second": f"{_W}needed_checks_per_second",
}
_SOURCE = {"type": "prometheus", "uid": "${source}"}


def monitoring_files() -> dict[str, str]:
    return {
        f"{NAME}.rules.yaml": _rules(),
        f"{NAME}.dashboard.json": json.dumps(_dashboard(), indent=2) + "\n",
    }


def _rules() -> str:
    rules = [
        {
            "alert": f"JetsonCosmos{name}",
            "expr": expression,
            "for": lasting,
            "labels": {"severity": severity},
            "annotations": {"summary": f"{_SITE} {summary}"},
        }
        for name, (expression, lasting, severity, summary) in _ALERTS.items()
    ]
    usage = f"List this under rule_files, and scrape each board in a job named {NAME}."
    return yaml_text([usage], {"groups": [{"name": NAME, "rules": rules}]})


def _dashboard() -> dict[str, Any]:
    return {
        "uid": f"{NAME}-sites",
        "title": f"{NAME} sites",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {
            "list": [
                {
                    "name": "source",
                    "label": "Prometheus",
                    "type": "datasource",
                    "query": "prometheus",
                }
            ]
        },
        "panels": [_sites_table()],
    }


def _sites_table() -> dict[str, Any]:
    # The label keeps `or` from taking one fault for another.
    weighed = " or ".join(
        f'label_replace(({count}) * {weight}, "fault", "{title}", "", "")'
        for title, (count, weight) in _FAULTS.items()
    )
    columns = {"Trouble": weighed} | {title: count for title, (count, _) in _FAULTS.items()}
    queries = [
        {
            "refId": title,
            "expr": f"sum by (watcher) ({expression})",
            "datasource": _SOURCE,
            "format": "table",
            "instant": True,
        }
        for title, expression in (columns | _FIGURES).items()
    ]
    titles = {f"Value #{query['refId']}": query["refId"] for query in queries}
    red_if_any = [{"color": "transparent", "value": None}, {"color": "red", "value": 1}]
    return {
        "id": 1,
        "type": "table",
        "title": "Sites, the worst first",
        "datasource": _SOURCE,
        "gridPos": {"x": 0, "y": 0, "w": 24, "h": 24},
        "targets": queries,
        "transformations": [
            {"id": "merge", "options": {}},
            {
                "id": "organize",
                "options": {
                    "excludeByName": {"Time": True},
                    "renameByName": {"watcher": "Site", **titles},
                },
            },
        ],
        "options": {"sortBy": [{"displayName": "Trouble", "desc": True}]},
        "fieldConfig": {
            "defaults": {"noValue": "-"},
            "overrides": [
                {
                    "matcher": {"id": "byName", "options": title},
                    "properties": [
                        {"id": "thresholds", "value": {"mode": "absolute", "steps": red_if_any}},
                        {"id": "custom.cellOptions", "value": {"type": "color-background"}},
                    ],
                }
                for title in columns
            ],
        },
    }
