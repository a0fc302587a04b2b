"""Every prompt, as a text file beside this one."""

from importlib.resources import files


def prompt(name: str, **fields: object) -> str:
    """The named prompt with its `{fields}` filled in. Braces in the values stay as they are."""
    return (files(__name__) / f"{name}.txt").read_text(encoding="utf-8").format(**fields).strip()
