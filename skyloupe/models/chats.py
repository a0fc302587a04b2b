"""The two chat models that the settings describe: one that sees, and one for text."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import SecretStr

from skyloupe.core.settings import BUILT_IN_MODEL, OVERVIEW_PX, Settings
from skyloupe.models.local_server import LocalServer
from skyloupe.models.spec import revision

if TYPE_CHECKING:
    from skyloupe.models.chat import ChatModel


class Chats:
    """Nothing is started or contacted until a model is asked for."""

    def __init__(
        self, settings: Settings, adapter: Callable[[str], Path | None] = lambda base: None
    ) -> None:
        """`adapter` gives the file of LoRA weights for a model, if it is to have any."""
        self._settings, self._adapter = settings, adapter
        self._local = LocalServer(
            settings.model or BUILT_IN_MODEL, settings.device, settings.overview_px > OVERVIEW_PX
        )
        self._clients: dict[tuple[str, str | None, SecretStr | None], ChatModel] = {}

    @property
    def built_in(self) -> bool:
        """Whether pictures go to the small model on the local server."""
        return not self._settings.base_url

    def multimodal(self) -> "ChatModel":
        settings = self._settings
        if settings.base_url:
            return self._client(settings.base_url, settings.model, settings.api_key)
        return self._client(
            self._local.url(self._adapter(self._local.model)), self._local.model, None
        )

    def text(self) -> "ChatModel | None":
        """None while only the built-in model is there: it is too small to plan or to word."""
        settings = self._settings
        url = settings.text_base_url or settings.base_url
        if not url:
            return None
        if url != settings.base_url:  # another server never gets the first one's key
            return self._client(url, settings.text_model, settings.text_api_key)
        key = settings.text_api_key or settings.api_key
        return self._client(url, settings.text_model or settings.model, key)

    def names(self) -> dict[str, str]:
        """By setting. A server that has only one model is not asked for its name here."""
        if self.built_in:
            local = self._local.model
            model: str | None = f"{local}@{revision(local)}".removesuffix("@")
        else:
            model = self.multimodal().known_model
        text = self.text()
        names = {"model": model, "text_model": text and text.known_model}
        return {role: name for role, name in names.items() if name}

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()
        self._local.close()

    def _client(self, url: str, model: str | None, key: SecretStr | None) -> "ChatModel":
        from skyloupe.models.chat import ChatModel  # importing openai takes half a second

        if (url, model, key) not in self._clients:
            self._clients[url, model, key] = ChatModel(url, model, key, self._settings.timeout)
        return self._clients[url, model, key]
