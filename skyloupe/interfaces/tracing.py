"""`skyloupe trace`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyloupe.interfaces.options import Home, Others, given, open_agent, option

if TYPE_CHECKING:
    from skyloupe.core.trace import Span, Trace

_CANDIDATES = 4  # of those kept, and as many of those dropped


def trace(
    run: Annotated[
        str | None, typer.Argument(help="A run's number, an answer's `trace`, or `last`.")
    ] = None,
    html: Annotated[
        Path | None, option("Write one page, with heat maps and crops.", metavar="FILE")
    ] = None,
    json: Annotated[bool, option("Print the whole record as JSON.", "--json")] = False,
    count: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 20,
    home: Home = None,
    others: Others = None,
) -> None:
    """List the latest runs, or explain one step by step."""
    from skyloupe.agent.diagnosis import with_earlier_work
    from skyloupe.core.output import check_output, replacing
    from skyloupe.core.settings import Settings
    from skyloupe.stores.traces import Traces

    traces = Traces(Settings.load(**given(others, home=home)))
    if html:
        if html.suffix.lower() not in (".html", ".htm"):
            raise typer.BadParameter("end the name of --html in .html.")
        found = traces.find(run or "last")
        # The pictures must be read as the run read them.
        record = found.answer and found.answer.provenance
        with open_agent(others, home=home, bands=record and record.settings.get("bands")) as agent:
            check_output(html, [])
            with replacing(html) as draft:
                draft.write_text(agent.explain(found.id), "utf-8")
    elif run:
        found = with_earlier_work(traces.find(run), traces)
        if json:
            typer.echo(found.model_dump_json())
        else:
            print_trace(found)
    else:
        runs = traces.latest(count)
        for one in reversed(runs):
            line = (
                f"{one.number:>4}  {one.started.astimezone():%m-%d %H:%M}  {one.seconds:5.1f} s"
                f"  {one.status:9}  {Path(one.image).name}  {one.question[:70]}  > {one.text[:60]}"
            )
            typer.echo(one.model_dump_json() if json else _inert(line))
        hint = "skyloupe trace NUMBER explains one." if runs else "No runs are on record."
        typer.secho(hint, dim=True, err=True)


def print_trace(trace: "Trace") -> None:
    from skyloupe.agent.diagnosis import branch_words, suspects

    _say(f"Run {trace.number}, {trace.seconds:.1f} s, on {trace.image}", dim=True)
    _say(trace.question, fg="cyan")
    _say(trace.text, bold=True)
    sure = f", confidence {trace.answer.confidence:.2f}" if trace.answer else ""
    _say(f"{trace.status.replace('_', ' ')}{sure}", dim=True)
    for number, node in enumerate(trace.nodes, 1):
        typer.echo()
        _say(f"{number}. {node.name}, {node.seconds:.2f} s", bold=True)
        _print_span(node, "   ")
        if node.branch and node.branch.because:
            _say(f"   {branch_words(node.branch)}", italic=True)
    typer.secho("\nLook first at", bold=True)
    doubts = [f"{node}: {doubt}" for node, doubt in suspects(trace)]
    for doubt in doubts or ["Nothing was a close call. Check the plan, and then the kept boxes."]:
        _say(f"   {doubt}", fg="yellow")
    typer.secho(
        f"\nFor the heat map and crops: skyloupe trace {trace.number} --html why.html", dim=True
    )


def _print_span(span: "Span", indent: str) -> None:
    if span.kind == "model":
        for line in span.inputs["prompt"].splitlines():
            _say(f"{indent}| {line}", dim=True)
    if span.summary:
        tokens = [span.outputs.get(f"{side}_tokens") for side in ("prompt", "completion")]
        _say(indent + span.summary + " ({} tokens in, {} out)".format(*tokens) * all(tokens))
    shown = [one for one in span.candidates if not one.dropped][-_CANDIDATES:]
    shown += [one for one in span.candidates if one.dropped][:_CANDIDATES]
    for one in shown:
        verdict = f"dropped: {one.dropped}" if one.dropped else "kept"
        _say(f"{indent}  {one.score:.2f}  {[*one.box.rounded()]!s:26} {verdict}", dim=True)
    if (more := span.kept + span.dropped - len(shown)) > 0:
        _say(f"{indent}  and {more:,} more", dim=True)
    for child in span.children:
        _print_span(child, indent)


def _say(text: str, fg: str | None = None, **style: bool) -> None:
    typer.secho(_inert(text), fg=fg, **style)  # type: ignore[arg-type]


def _inert(text: str) -> str:
    """A server's callers write these texts, and must not send codes to its owner's terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
