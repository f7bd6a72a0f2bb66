"""The `roadrank` command: its parts, and how a mistake ends."""

import atexit
import gc
import io
import logging
import os
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from roadrank.cli import (
    compare,
    data,
    evaluate,
    execute,
    init,
    models,
    monitor,
    prioritize,
    results,
    run,
    serve,
    stages,
    train,
)
from roadrank.cli.help import PlainCommand
from roadrank.errors import UserError
from roadrank.system import progress
from roadrank.text.escaping import one_line, printable

_EXIT_MISTAKE = 2
_EXIT_FAULT = 3
# Python's default of 700 spends much of the time of importing torch and MLflow on collecting
# garbage. The exact number matters little.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_TRAINING_LIBRARIES = {
    "hydra",
    "lightning",
    "omegaconf",
    "onnx",
    "onnxscript",
    "optuna",
    "pandas",
    "sklearn",
    "torch",
}

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(init.init)
app.command()(run.run)
app.command()(prioritize.prioritize)
app.command()(execute.execute)
app.command()(monitor.monitor)
app.command()(serve.serve)
app.command()(train.train)
app.command()(train.sweep)
app.command()(train.pretrain)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(models.promote)
app.command()(models.rollback)
app.command()(models.ui)
app.add_typer(data.app, name="data")
app.add_typer(results.app, name="results")
app.add_typer(models.app, name="models")
app.add_typer(stages.app, name="stage", hidden=True)
for group in (app, data.app, results.app, models.app):
    for command in group.registered_commands:
        command.cls = PlainCommand


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Orders self-driving car road tests so that failures show first."""
    if version:
        from importlib.metadata import version as installed

        print(installed("roadrank"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


class _Stderr(logging.Handler):
    """Looks stderr up each time, since a progress bar replaces it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


def main() -> None:
    _set_up_process()
    try:
        sys.exit(app(prog_name="roadrank", standalone_mode=False, windows_expand_args=False))
    except typer.TyperException as error:
        _exit_with_mistake(f"{one_line(error.format_message()).removesuffix('.')}. See --help.")
    except UserError as error:
        _exit_with_mistake(str(error))
    except ModuleNotFoundError as error:
        _exit_with_mistake(_missing_package_message(error.name or ""))
    except BrokenPipeError:
        # The reader has gone, as under `| head`. Python would fail again as it flushes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _exit_with_mistake(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception:  # Python would exit 1, which stands for a finding
        traceback.print_exc()
        print("This is a fault in roadrank. Please report it with these lines.", file=sys.stderr)
        sys.exit(_EXIT_FAULT)


def _set_up_process() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_last_garbage_collection)

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows would be cp1252
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    logger = logging.getLogger("roadrank")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Stderr()]
    logger.propagate = False
    progress.enabled = sys.stderr.isatty()


def _skip_last_garbage_collection() -> None:
    """It only delays the exit. But Triton, which torch loads, reports its objects as leaks then."""
    if "triton" not in sys.modules:
        gc.freeze()


def _missing_package_message(module: str) -> str:
    package = module.partition(".")[0]
    if package in _TRAINING_LIBRARIES:
        return f"this command needs {module}: install roadrank with its `train` extra"
    return f"this command needs the Python package {module}, which is not installed"


def _exit_with_mistake(message: str) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(_EXIT_MISTAKE)
