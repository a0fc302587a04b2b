"""What an answer was made with."""

from pydantic import BaseModel, Field, JsonValue


class Provenance(BaseModel):
    image: str = Field(description="A hash of the image's contents and of how they were read.")
    versions: dict[str, str] = Field(description="Of Skyloupe, and the libraries that matter.")
    models: dict[str, str] = Field(description="By role: the name, and after @ the weights.")
    settings: dict[str, JsonValue] = Field(description="Those that are not at their default.")
