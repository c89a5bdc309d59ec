"""One `[[datasets]]` entry of a study file."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict


class HubTable(BaseModel):
    """One split of a dataset on the Hugging Face Hub."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    hub: str
    split: str = "train"
    config: str | None = None
    revision: str | None = None


TableSource = Path | HubTable
