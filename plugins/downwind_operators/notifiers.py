"""Callbacks that tell someone, by a webhook or by e-mail."""

from collections.abc import Mapping, Sequence
from typing import Any

from downwind import BaseNotifier, Context, DagError
from downwind_operators.http import HttpOperator
from downwind_operators.mail import DEFAULT_CONNECTION as SMTP_CONNECTION
from downwind_operators.mail import send_mail
from downwind_sensors.http_request import DEFAULT_CONNECTION as HTTP_CONNECTION

_EVENTS = {
    "success": "succeeded",
    "failure": "failed",
    "retry": "failed and will be retried",
    "skipped": "was skipped",
    "missed": "is late",
    "": "is starting",
}


class WebhookNotifier(BaseNotifier):
    """Posts JSON: by default what happened, with a sentence under `text`, as chat services expect.

    Args:
        url: A whole URL, or a path on the connection.
        json: The body instead. Its strings are templates.
    """

    template_fields = ("json", "headers")

    def __init__(
        self,
        url: str | None = None,
        *,
        http_conn_id: str = HTTP_CONNECTION,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 30.0,
    ) -> None:
        if not url and http_conn_id == HTTP_CONNECTION:
            raise DagError("WebhookNotifier needs a url, or the http_conn_id of a connection.")
        self.url, self.http_conn_id, self.json, self.headers = url, http_conn_id, json, headers
        self.timeout = timeout

    def notify(self, context: Context) -> Any:
        request = HttpOperator(
            task_id="webhook",
            endpoint=self.url,
            http_conn_id=self.http_conn_id,
            headers=self.headers,
            request_kwargs={"json": _facts(context) if self.json is None else self.json},
            extra_options={"timeout": self.timeout},
        )
        return request.execute(context)


class SmtpNotifier(BaseNotifier):
    """Sends an e-mail, which by default says what happened. A task's `email` argument uses it too."""

    template_fields = ("subject", "text")

    def __init__(
        self,
        to: str | Sequence[str],
        *,
        subject: str | None = None,
        text: str | None = None,
        from_email: str | None = None,
        smtp_conn_id: str = SMTP_CONNECTION,
    ) -> None:
        self.to, self.subject, self.text = to, subject, text
        self.from_email, self.smtp_conn_id = from_email, smtp_conn_id

    def notify(self, context: Context) -> None:
        facts = _facts(context)
        lines = [f"{name}: {value}" for name, value in facts.items() if name != "text" and value is not None]
        send_mail(
            self.smtp_conn_id,
            to=self.to,
            subject=self.subject or f"[downwind] {_headline(context)}",
            text=self.text or "\n".join([f"{_headline(context)}.", "", *lines]),
            sender=self.from_email,
        )


def _headline(context: Context) -> str:
    job = context.job
    subject = f"Task {job.run.dag_id}.{job.task_id}" if job.task_id else f"DAG {job.run.dag_id}"
    return f"{subject} {_EVENTS[job.callback]} in run {job.run.run_id}"


def _facts(context: Context) -> dict[str, Any]:
    job, date = context.job, context.get("logical_date")
    reason = context.get("reason") if job.callback != "success" else None
    return {
        "text": _headline(context) + (f": {reason}" if reason else "."),
        "event": job.callback or "execute",
        "dag_id": job.run.dag_id,
        "run_id": job.run.run_id,
        "logical_date": date and date.isoformat(),
        "task_id": job.task_id or None,
        "map_index": job.map_index if job.map_index >= 0 else None,
        "try_number": job.try_number or None,
        "reason": reason or None,
    }
