"""Starts the `concelier` command."""

import gc
import sys

from concelier_pipeline.model.garbage import collect_garbage_rarely


def main() -> None:
    collect_garbage_rarely()
    try:
        from concelier_pipeline.cli.main import run_command

        run_command()
    # While a class is being made, Python wraps Ctrl-C in a RuntimeError.
    except (KeyboardInterrupt, RuntimeError) as error:
        if not isinstance(error.__cause__ or error, KeyboardInterrupt):
            raise
        sys.exit("error: interrupted. Nothing stored is lost.")
    finally:
        # The interpreter would otherwise walk every object several times as it exits.
        gc.freeze()


if __name__ == "__main__":
    main()
