"""Sending runs to an OpenTelemetry collector, with the attributes that its viewers know."""

import json
import os
from typing import Any
from urllib.parse import urlsplit

from skyloupe.core.errors import needing_extra
from skyloupe.core.trace import Span, Trace

with needing_extra("otel"):
    from opentelemetry.context import Context
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace import StatusCode, set_span_in_context

_SECONDS = 5  # the most that a collector which is down can hold up an exit
_KINDS = {"search": "RETRIEVER", "detection": "TOOL", "model": "LLM"}  # OpenInference's


class Exporter:
    """Sends from a thread of its own, and leaves the program's global tracer alone."""

    def __init__(self, url: str) -> None:
        url = url if urlsplit(url).path.strip("/") else f"{url.rstrip('/')}/v1/traces"
        service = os.environ.get("OTEL_SERVICE_NAME", "skyloupe")
        self._provider = TracerProvider(resource=Resource.create({"service.name": service}))
        self._provider.add_span_processor(
            BatchSpanProcessor(OTLPSpanExporter(url, timeout=_SECONDS))
        )

    def send(self, trace: Trace) -> None:
        root = Span(
            name="skyloupe",
            kind="node",
            start=trace.started.timestamp(),
            seconds=trace.seconds,
            summary=trace.text,
            inputs={"image": trace.image, "question": trace.question},
            outputs=trace.answer.model_dump(mode="json") if trace.answer else {},
            error=trace.text if trace.status == "error" else None,
            children=trace.nodes,
        )
        self._send(root, Context(), {"skyloupe.run": trace.id, "skyloupe.trace": trace.key})

    def flush(self) -> None:
        self._provider.force_flush(1000 * _SECONDS)

    def _send(self, span: Span, parent: Context, shared: dict[str, str]) -> None:
        sent = self._provider.get_tracer("skyloupe").start_span(
            span.name, parent, attributes=shared | _attributes(span), start_time=_ns(span.start)
        )
        sent.set_status(StatusCode.ERROR if span.error else StatusCode.OK, span.error)
        for child in span.children:
            self._send(child, set_span_in_context(sent), shared)
        sent.end(_ns(span.start + span.seconds))


def _attributes(span: Span) -> dict[str, Any]:
    own = {"summary", "doubts", "candidates", "kept", "dropped", "branch", "earlier"}
    facts = span.model_dump(mode="json", include=own, exclude_defaults=True)
    attributes = {
        "openinference.span.kind": _KINDS.get(span.kind, "CHAIN"),
        "input.value": span.inputs,
        "input.mime_type": "application/json",
        "output.value": span.outputs,
        "output.mime_type": "application/json",
    } | {f"skyloupe.{name}": value for name, value in facts.items()}
    if span.kind == "model":
        model, used = span.inputs.get("model"), span.outputs
        attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": used.get("prompt_tokens"),
            "gen_ai.usage.output_tokens": used.get("completion_tokens"),
            "llm.model_name": model,
            "llm.token_count.prompt": used.get("prompt_tokens"),
            "llm.token_count.completion": used.get("completion_tokens"),
        }
    return {
        name: json.dumps(value) if isinstance(value, dict | list) else value
        for name, value in attributes.items()
        if value is not None
    }


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)
