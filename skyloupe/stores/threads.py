"""Conversations, in a LangGraph checkpointer: a checkpoint for each turn, holding only JSON."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from filelock import FileLock
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from skyloupe.core.conversation import Turn
from skyloupe.core.errors import InputError, StoreError
from skyloupe.core.settings import Settings
from skyloupe.stores.database import BUSY_SECONDS, Database

FORMAT_VERSION = 1
MAX_NAME_CHARS = 200


class Threads:
    def __init__(self, settings: Settings) -> None:
        self.path = settings.data_dir / "conversations.sqlite"
        # Callers who are kept to a folder must not reach what was asked of other images.
        self._scope = f"{settings.folder.resolve() if settings.folder else ''}\n"
        # The tables are the checkpointer's; this gives the file its format version.
        Database(self.path, "SELECT 1", FORMAT_VERSION)
        connection = sqlite3.connect(self.path, BUSY_SECONDS, check_same_thread=False)
        self.saver = SqliteSaver(connection, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
        # Two processes that both turn on its write-ahead log do not wait for each other.
        with self.failures(), FileLock(self.path.with_suffix(".lock")):
            self.saver.setup()

    def config(self, thread: str) -> RunnableConfig:
        if not (0 < len(thread) <= MAX_NAME_CHARS and thread.isprintable()):
            raise InputError(f"A thread's name must be 1 to {MAX_NAME_CHARS} printable characters.")
        return {"configurable": {"thread_id": self._scope + thread}}

    def turns(self, thread: str, last: int | None = None) -> list[Turn]:
        """In order; none if there is no such thread."""
        with self.failures():
            saved = [*self.saver.list(self.config(thread), limit=last)]
        # A question that failed leaves the turn before it in place.
        texts = (one.checkpoint["channel_values"].get("turn") for one in reversed(saved))
        turns, places = list[Turn](), dict[str | None, int]()
        for turn in map(Turn.model_validate_json, filter(None, dict.fromkeys(texts))):
            places[turn.run] = at = places.get(turn.replaces, len(turns))
            turns[at : at + 1] = [turn]
        return turns

    def turn(self, thread: str, run: str) -> Turn:
        with self.failures(), closing(self.saver.list(self.config(thread))) as saved:  # type: ignore[type-var]
            texts = (one.checkpoint["channel_values"].get("turn", "") for one in saved)
            if text := next((one for one in texts if one.startswith(f'{{"run":"{run}"')), None):
                return Turn.model_validate_json(text)
        raise InputError("That answer is no longer in its conversation.")

    def latest(self, count: int) -> dict[str, Turn]:
        """The last turn of each of the threads that were most recently used."""
        query = (
            "SELECT substr(thread_id, length(?1) + 1) FROM checkpoints"
            " WHERE instr(thread_id, ?1) = 1 GROUP BY thread_id"
            " ORDER BY max(checkpoint_id) DESC LIMIT ?2"
        )
        with self.failures(), self.saver.cursor() as cursor:
            names = [name for (name,) in cursor.execute(query, (self._scope, count))]
        return {name: turn for name in names for turn in self.turns(name, last=1)}

    def delete(self, thread: str) -> None:
        with self.failures():
            self.saver.delete_thread(self.config(thread)["configurable"]["thread_id"])

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"Cannot use {self.path}: {error}.") from error

    def close(self) -> None:
        with self.saver.lock:
            self.saver.conn.close()
