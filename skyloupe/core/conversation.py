"""What a conversation keeps. These are stored, so a change to them needs a new format."""

from datetime import datetime

from pydantic import BaseModel, Field

from skyloupe.core.answer import Answer
from skyloupe.core.plan import Plan, Target


class Subject(BaseModel):
    group: Plan | None = Field(None, description='Its targets and conditions are "they".')
    one: Target | None = Field(None, description='"It", with its pin.')


class Focus(Subject):
    """What the words of a follow-up stand for."""

    image: str = Field(description="Its fingerprint.")
    question: str = Field(description="The last that was asked in full.")
    wording: str = Field(description="The last question, as a language model is to see it.")
    asked: Plan = Field(description='What "and the red ones?" asks again.')
    before: list[Subject] = Field([], description='For "that ship"; the latest first.')
    counted: list[str] = Field([], description="The kinds of which every object is known.")
    within: str | None = None


class Turn(BaseModel):
    run: str = Field(description="The id of its run.")
    time: datetime
    image: str
    question: str
    answer: Answer
    focus: Focus | None = Field(None, description="After it.")
    replaces: str | None = Field(None, description="The run of the turn that it answers afresh.")
