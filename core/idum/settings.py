"""Settings: a flag, else an `IDUM_` environment variable, else the default."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from idum.errors import IdumError

Device = Literal["auto", "cpu", "cuda"]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseSettings):
    """docs/deployment.md explains each."""

    model_config = SettingsConfigDict(env_prefix="IDUM_", env_ignore_empty=True)

    store: Path = Path("models")
    device: Device = "auto"
    database_url: str = Field("sqlite:///idum.db", repr=False)
    database_seconds: Seconds = 30
    redis_url: str | None = Field(None, repr=False)
    api_keys: str = Field("", repr=False)
    metrics_key: str = Field("", repr=False)
    cache_seconds: Seconds = 60
    feature_max_age: Seconds | None = None
    max_body_bytes: int = Field(256 * 2**20, gt=0)
    max_requests: int = Field(2_048, gt=0)
    max_users: int = Field(200_000, gt=0)

    @property
    def keys(self) -> list[str]:
        return [key.strip() for key in self.api_keys.split(",") if key.strip()]


def settings(**flags: Any) -> Settings:
    """The settings, with the flags that are not None laid over them."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise IdumError(f"IDUM_{str(first['loc'][0]).upper()}: {first['msg']}.") from None
