"""A period's summary with its alerts' pictures, as a page to hand to somebody else."""

from datetime import datetime
from pathlib import Path

from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.summary import Summary, alert_facts
from jetson_kit.watch.report_page import MOST_CARDS, ReportPage
from jetson_kit.watch.wording import local


def save_summary_page(path: Path, history: History, summary: Summary) -> None:
    """It names no file of this machine."""
    now = datetime.now().astimezone()
    page = ReportPage(summary.headline().removesuffix("."))
    page.paragraph(f"Written on {local(now)}. Times are in {now:%Z}.")
    page.table(summary.alert_rows())
    page.heading("Cameras")
    page.table(summary.coverage_rows() or [["No camera was watched."]])
    if alerts := history.alerts(summary.among, limit=MOST_CARDS):
        is_cut = summary.alerts > len(alerts)
        page.heading(f"The newest {len(alerts)} alerts" if is_cut else "Alerts")
        page.cards(
            (
                alert.picture or alert.evidence,
                [
                    summary.place(alert.watcher, alert.source, alert.rule),
                    f"{local(alert.time)}, {alert_facts(alert)}",
                    alert.question + (" (alerts on no)" if alert.when == "no" else ""),
                    alert.reason,
                ],
            )
            for alert in alerts
        )
    if outages := summary.outage_rows():
        page.heading("Outages, in which an alert could have been missed")
        page.table(outages)
    page.save(path)
