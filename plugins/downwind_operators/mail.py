"""Sends e-mail through the server that a connection, or Airflow's SMTP settings, name."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from downwind import Connection, InvalidInput, NotFound

if TYPE_CHECKING:
    from email.message import EmailMessage

DEFAULT_CONNECTION = "smtp_default"
_SETTING = "AIRFLOW__SMTP__SMTP_"


def send_mail(
    conn_id: str,
    *,
    to: str | Sequence[str],
    subject: str,
    text: str,
    sender: str | None,
    subtype: str = "plain",
    headers: Mapping[str, Any] | None = None,
    files: Sequence[str] = (),
) -> None:
    """It blocks. TLS is used if the server offers it, and a password is not sent without it."""
    import smtplib
    import ssl

    server = _server(conn_id)
    extra, host = server.extra_dejson, server.host or ""
    port = server.port or (smtplib.SMTP_SSL_PORT if _is_true(extra.get("ssl")) else smtplib.SMTP_PORT)
    sender = sender or extra.get("from_email") or "downwind@localhost"
    message = build_message({"From": sender, "To": to, **(headers or {})}, subject, text, subtype, files)

    tls, timeout = ssl.create_default_context(cafile=extra.get("cafile")), float(extra.get("timeout", 30))
    is_plain = _is_true(extra.get("disable_tls"))
    is_implicit = _is_true(extra.get("ssl")) or (port == smtplib.SMTP_SSL_PORT and not is_plain)
    with (
        smtplib.SMTP_SSL(host, port, timeout=timeout, context=tls)
        if is_implicit
        else smtplib.SMTP(host, port, timeout=timeout)
    ) as smtp:
        smtp.ehlo_or_helo_if_needed()
        if not (is_implicit or is_plain):
            if smtp.has_extn("starttls"):
                smtp.starttls(context=tls)
            elif server.login:
                raise InvalidInput(
                    f"The mail server {host} offers no TLS, so the password was not sent. "
                    f"To send it anyway, set disable_tls on the connection {conn_id!r}."
                )
        if server.login:
            smtp.login(server.login, server.password or "")
        if refused := smtp.send_message(message):
            raise smtplib.SMTPRecipientsRefused(refused)


def build_message(
    headers: Mapping[str, Any], subject: str, text: str, subtype: str, files: Sequence[str]
) -> "EmailMessage":
    from email.message import EmailMessage
    from email.utils import formatdate, make_msgid

    message = EmailMessage()
    for name, value in headers.items():
        if value:
            message[name] = _addresses(value) if name in ("To", "Cc", "Bcc") else str(value)
    message["Subject"] = " ".join(subject.split())
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain="downwind")
    message.set_content(text, subtype=subtype, cte="quoted-printable")
    for path in map(Path, files):
        message.add_attachment(path.read_bytes(), "application", "octet-stream", filename=path.name)
    return message


def _addresses(given: str | Sequence[str]) -> str:
    return ", ".join(re.split(r"\s*[,;]\s*", given.strip(" ,;")) if isinstance(given, str) else given)


def _server(conn_id: str) -> Connection:
    try:
        return Connection.get(conn_id)
    except NotFound:
        settings = {k.removeprefix(_SETTING): v for k, v in os.environ.items() if k.startswith(_SETTING)}
        if conn_id != DEFAULT_CONNECTION or "HOST" not in settings:
            raise
    return Connection(
        host=settings["HOST"],
        port=int(settings.get("PORT", 0)),
        login=settings.get("USER"),
        password=settings.get("PASSWORD"),
        extra={
            "from_email": settings.get("MAIL_FROM"),
            "ssl": settings.get("SSL"),
            "disable_tls": not _is_true(settings.get("STARTTLS", True)),
        },
    )


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "1")
