import sys


def main() -> None:
    try:
        from concelier_pipeline.cli.main import run_command

        run_command()
    # While a class is being made, Python wraps Ctrl-C in a RuntimeError.
    except (KeyboardInterrupt, RuntimeError) as error:
        if not isinstance(error.__cause__ or error, KeyboardInterrupt):
            raise
        sys.exit("error: interrupted. Nothing stored is lost.")


if __name__ == "__main__":
    main()
