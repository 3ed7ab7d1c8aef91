"""`streamnb worker`, which turns options into settings for `service.launch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamnb.cli.options import CredentialProvider, RedisUrl, load_provider, split_at_commas
from streamnb.wire.keys import DEFAULT_MODEL, DEFAULT_URL


def _env(name: str, about: str, *flags: str) -> Any:
    """An option that can also be set in the environment, as in a container."""
    return typer.Option(*flags, envvar=f"STREAMNB_{name}", help=about)


def worker(
    redis: RedisUrl = DEFAULT_URL,
    model: Annotated[
        list[str], _env("MODEL", "A model, or a pattern like 'shop-*'. Repeat it, or use commas.")
    ] = [DEFAULT_MODEL],  # noqa: B006
    config: Annotated[
        Path | None, _env("CONFIG", "A model.toml, used only if the model does not exist yet.")
    ] = None,
    metrics_port: Annotated[
        int | None, _env("METRICS_PORT", "Serve Prometheus metrics on this port.")
    ] = None,
    metrics_host: Annotated[
        str, _env("METRICS_HOST", "The address for the metrics.")
    ] = "127.0.0.1",
    log_json: Annotated[bool, _env("LOG_JSON", "Log JSON lines.", "--log-json")] = False,
    checkpoint_seconds: Annotated[
        float, _env("CHECKPOINT_SECONDS", "Time between checkpoints.")
    ] = 5.0,
    snapshot_seconds: Annotated[
        float, _env("SNAPSHOT_SECONDS", "Time between scheduled snapshots.")
    ] = 3600.0,
    snapshot_keep: Annotated[int, _env("SNAPSHOT_KEEP", "Snapshots to keep of each kind.")] = 5,
    snapshot_dir: Annotated[
        Path | None, _env("SNAPSHOT_DIR", "Also copy scheduled snapshots here.")
    ] = None,
    max_models: Annotated[
        int, _env("MAX_MODELS", "The most models that patterns may add up to.")
    ] = 2000,
    credential_provider: CredentialProvider = None,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Start empty if every checkpoint is damaged.")
    ] = False,
) -> None:
    """Learn from the log and answer requests, until SIGTERM or Ctrl-C."""
    given = locals()  # Most options have the name of the setting that they are for.
    from streamnb.config import ModelConfig
    from streamnb.service.launch import serve
    from streamnb.service.settings import WorkerSettings

    values = {name: given[name] for name in WorkerSettings.model_fields if name in given}
    values["config"] = ModelConfig.read(config) if config else None
    values["credential_provider"] = load_provider(credential_provider)
    serve(redis, split_at_commas(model), WorkerSettings.checked(values))
