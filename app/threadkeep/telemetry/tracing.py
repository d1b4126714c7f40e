"""Starts OpenTelemetry if its standard variables ask. Otherwise no exporter is even imported."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import structlog
from fastapi.telemetry import TelemetryConfig
from opentelemetry import trace

from threadkeep.errors import ConfigError

log = structlog.get_logger(__name__)

# One span a request, and none for probes. Its logs would carry exceptions' texts past our scrubbing.
FASTAPI_TELEMETRY: TelemetryConfig = {
    "operation_spans": False,
    "logs": False,
    "auto_configure": False,
    "exclude": lambda scope: scope["path"].endswith(("/ok", "/ready", "/metrics")),
}


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")


def wanted_exporter() -> str | None:
    """`otlp`, `console` or None."""
    endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    exporter = _variable("TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    if exporter == "none" or _variable("SDK_DISABLED") == "true":
        return None
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    # Warnings, not errors: a platform may set these for all of its programs.
    if exporter not in ("otlp", "console"):
        log.warning("tracing is off: set OTEL_TRACES_EXPORTER to otlp or console", given=exporter)
    elif exporter == "otlp" and protocol not in ("", "http/protobuf"):
        log.warning("tracing is off: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf", given=protocol)
    else:
        return exporter
    return None


@contextmanager
def tracing() -> Iterator[trace.Tracer | None]:
    """Sets the global provider, through which FastAPI and the project's own code join the same traces."""
    if (exporter := wanted_exporter()) is None:
        yield None
        return
    ours = version("threadkeep")
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        # The project has set up a provider, with exporters of its choice.
        yield trace.get_tracer("threadkeep", ours)
        return

    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    resource = Resource.create({"service.name": "threadkeep", "service.version": ours})
    provider = TracerProvider(
        resource=resource.merge(OTELResourceDetector().detect()), shutdown_on_exit=False
    )
    try:
        sender = BatchSpanProcessor(OTLPSpanExporter() if exporter == "otlp" else ConsoleSpanExporter())
    except ValueError as error:
        raise ConfigError(f"The OTEL_* variables don't fit together: {error}") from None
    provider.add_span_processor(sender)
    trace.set_tracer_provider(provider)
    log.info("tracing is on", exporter=exporter)
    try:
        yield provider.get_tracer("threadkeep", ours)
    finally:
        provider.shutdown()
