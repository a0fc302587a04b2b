"""The limits on a question and its choices."""

import re
from collections.abc import Sequence

from skyloupe.core.errors import InputError

MAX_QUESTION_CHARS = 1000
MAX_CHOICES = 26  # one for each letter


def checked_question(question: str, choices: Sequence[str] | None) -> tuple[str, list[str]]:
    if not any(letter.isalnum() for letter in question):
        raise InputError("The question is empty.")
    if isinstance(choices, str) or not all(isinstance(c, str) and c.strip() for c in choices or []):
        raise InputError("Give the choices as a list of texts, none of them empty.")
    choices = list(choices or [])
    if len(choices) > MAX_CHOICES:
        raise InputError(f"There are {len(choices)} choices; the limit is {MAX_CHOICES}.")
    if re.search("[\ud800-\udfff]", "".join([question, *choices])):
        raise InputError("The question has bytes that are not UTF-8 text.")
    if (longest := max(map(len, [question, *choices]))) > MAX_QUESTION_CHARS:
        raise InputError(
            f"A question or choice has {longest} characters; the limit is {MAX_QUESTION_CHARS}."
        )
    return question, choices
