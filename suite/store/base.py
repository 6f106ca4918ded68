"""What all stored records share. A change that old files cannot meet raises FORMAT."""

from pydantic import BaseModel, ConfigDict

FORMAT = 3


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Stored(Record):
    """A record that is a file of its own."""

    format: int = FORMAT
