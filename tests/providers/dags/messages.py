from airflow.decorators import task
from airflow.providers.slack.notifications.slack_webhook import send_slack_webhook_notification
from airflow.providers.slack.operators.slack_webhook import SlackWebhookOperator
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.providers.smtp.operators.smtp import EmailOperator

from airflow import DAG

with DAG("messages", params={"item": "café"}):
    EmailOperator(task_id="mail", to="a@example.com", subject="Sold", html_content="<b>{{ params.item }}</b>")
    SlackWebhookOperator(task_id="slack", slack_webhook_conn_id="chat", message="Sold {{ params.item }}")

    @task(
        on_failure_callback=[
            send_slack_webhook_notification(slack_webhook_conn_id="chat", text="{{ ti.task_id }} failed"),
            SmtpNotifier(to="b@example.com"),
        ]
    )
    def broken():
        raise ValueError("no tea")

    broken()
