import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import zstandard
from langsmith.utils import get_env_var
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from skyloupe import Agent
from skyloupe.agent.diagnosis import suspects
from skyloupe.core.errors import ImageError, InputError, ServerError
from tests.live import recipe
from tests.objects import HARBOUR, as_detected
from tests.stand_in import quick_agent
from tests.test_cli import skyloupe

KEY = "sk-very-secret-key"


@contextmanager
def collector():
    """Keeps the body of whatever is sent to it."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}" * (self.path != "/v1/traces"))

        do_GET = do_PATCH = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def test_a_search_shows_its_scores_branches_and_candidates(agent, scene):
    answer = agent.ask(scene, "Is there an airplane in the lower right?")
    trace = agent.trace(answer)
    assert [node.name for node in trace.nodes] == answer.route
    fast = trace.nodes[2]
    assert "hunt" in fast.inputs and "searches" in fast.outputs and fast.seconds > 0
    assert (fast.branch.to, fast.branch.threshold) == ("library_lookup", 0.8)
    assert fast.branch.scores["airplane"] < 0.5
    assert fast.children[0].dropped and not fast.children[0].kept
    assert any("'airplane'" in doubt for _, doubt in suspects(trace))


def test_stored_objects_lead_back_to_the_run_that_found_them(agent, apron):
    agent.ask(apron, "How many airplanes?")
    answer = agent.ask(apron, "How many planes in the top half?")
    spans = {span.name: span for span in agent.trace(answer).spans()}
    assert spans["search"].heat and spans["detect"].kept == 6
    assert (spans["select"].kept, "outside the top (3)" in spans["select"].summary) == (3, True)
    assert agent.explain(answer).count("data:image/jpeg") > 12


def test_the_recipe(scene, tmp_path, capsys):
    recipe("tracing.md", "In Python", {"airport.tif": scene, "why.html": tmp_path / "why.html"})
    assert "text_image_retrieval" in capsys.readouterr().out
    assert "Heat runs" in (tmp_path / "why.html").read_text()


def test_the_command_lists_and_explains_and_text_stays_text(agent, harbour, tmp_path):
    answer = agent.ask(harbour, "How many red boats? <script>\x1b[2J")
    assert "How many red boats? <script> [2J" in skyloupe("trace").stdout.splitlines()[-1]
    assert "dropped: fails 'red'" in skyloupe("trace", answer.trace).stdout
    skyloupe("trace", answer.trace, "--html", tmp_path / "why.html")
    page = (tmp_path / "why.html").read_text()
    assert "data:image/jpeg" in page and "<script>" not in page
    harbour.unlink()
    assert "changed or gone" in agent.explain(answer)


def test_spans_go_out_with_prompts_and_tokens_but_no_key_or_pixels(
    agent_with, scene, server, files
):
    signed = f"{files.url}/none.tif?X-Amz-Signature={KEY[::-1]}"
    with (
        collector() as (url, bodies),
        agent_with(base_url=server.url, api_key=KEY, otlp_url=url) as agent,
    ):
        server.replies = ["no plan", "no plan", f"A coast, {KEY}."]
        traces = [agent.trace(agent.ask(scene, "Describe the image."))]
        server.replies = [(401, {"error": f"Wrong key {KEY}"})]
        for image, error in ((scene, ServerError), (signed, ImageError)):
            with pytest.raises(error):
                agent.ask(image, "Describe the image.")
            traces.append(agent.trace())
        agent.close()
    chat = [*traces[0].spans()][-1]
    assert "[a picture of 896 x 672 px]" in chat.inputs["prompt"]
    assert (chat.outputs["reply"], chat.outputs["prompt_tokens"]) == ("A coast, ***.", 5000)
    assert (traces[1].status, suspects(traces[1])[-1][0]) == ("error", "mllm_answer")

    sent = ExportTraceServiceRequest.FromString(b"".join(bodies))
    spans = [s for r in sent.resource_spans for scope in r.scope_spans for s in scope.spans]
    assert len(spans) == sum(1 + len([*trace.spans()]) for trace in traces)
    assert sum(not one.parent_span_id for one in spans) == 3
    everything = str(sent) + "".join(trace.model_dump_json() for trace in traces)
    assert not any(secret in everything for secret in (KEY, KEY[::-1], "base64", "/9j/"))


@pytest.mark.parametrize("turned_on", [False, True])
def test_langsmith_only_when_it_is_turned_on(harbour, monkeypatch, turned_on):
    with collector() as (url, bodies):
        for name, value in {"TRACING": "true", "ENDPOINT": url, "API_KEY": KEY}.items():
            monkeypatch.setenv(f"LANGSMITH_{name}", value)
        get_env_var.cache_clear()
        with Agent(langsmith=turned_on) as agent:
            agent.ask(harbour, "How many boats?")
    monkeypatch.undo()
    get_env_var.cache_clear()
    magic = zstandard.FRAME_HEADER
    sent = b"".join(zstandard.decompress(b, 10**8) if b.startswith(magic) else b for b in bodies)
    assert (b"There are 5 boats" in sent, b"scene_graph" in sent) == (turned_on, turned_on)


def test_the_cap_keeps_the_newest(harbour, tmp_path):
    with quick_agent(tmp_path, trace_mb=0.06) as agent:
        as_detected(agent, harbour, HARBOUR)
        answers = [agent.ask(harbour, f"How many boats over {n} m?") for n in range(40)]
        assert agent.toolkit.traces.path.stat().st_size <= 60_000
        assert agent.trace(answers[-1]).number == 40
        with pytest.raises(InputError, match="trace_mb"):
            agent.trace(answers[0])
