"""The `--trace` option."""

from typing import Annotated, Any

import typer

from downwind.core.errors import InvalidInput

Trace = Annotated[
    bool, typer.Option("--trace", help="Send OpenTelemetry spans to OTEL_EXPORTER_OTLP_ENDPOINT, over HTTP.")
]


def otlp_provider() -> Any:
    """It becomes the process's own, so that tasks' spans go the same way. It is flushed at exit."""
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise InvalidInput(
            """--trace needs the extra `otel`. In downwind's folder: pip install ".[otel]"."""
        ) from None
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider
