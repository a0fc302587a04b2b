"""An agent with real stores, whose models take no time: for tests that crash it many times."""

import numpy as np

from skyloupe import Agent, Answer, Box, Evidence
from skyloupe.models.encoder import Encoder, unit
from skyloupe.models.spec import EncoderInfo
from skyloupe.stores import images
from skyloupe.stores.texts import TextVectors


class _Runtime:
    info = EncoderInfo(name="colours", weights="none", side=224, logit_scale=10)
    batch_size = workers = 1

    def images(self, pictures):
        patches = pictures[:, 28::56, 28::56].reshape(len(pictures), 16, 3) + 1.0
        return unit(np.concatenate([patches.mean(1, keepdims=True), patches], axis=1))

    def texts(self, texts):
        return unit(np.array([[len(text), ord(text[0]), ord(text[-1])] for text in texts], float))


def quick_agent(home, **settings):
    agent, encoder = Agent(home=home, **settings), Encoder(_Runtime())
    agent.toolkit.encoder = encoder
    agent.toolkit.sentences = TextVectors(encoder.texts, lambda: "none", agent.settings.models_dir)
    return agent


def long_answer(count):
    evidence = [Evidence(label="ship", score=1, box=Box(n, 0, n + 9, 9)) for n in range(count)]
    return Answer(text="", status="answered", confidence=1, evidence=evidence)


def work(task, home, image, argument=None, started=None):
    """One piece of work, as a process of its own does it."""
    images.IN_MEMORY_PIXELS = 0
    with quick_agent(home) as agent:
        if started:
            started.set()
        if task == "index":
            agent.index(image, full=True)
        elif task == "add":
            agent.add_examples(argument)
        else:
            agent.export(image, long_answer(300), argument)
