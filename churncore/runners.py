"""The options of a Beam job. Beam itself is imported only by the stages."""

from collections.abc import Sequence

# Beam's default runner would download a program, so the in-process one is named.
_LOCAL = "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def beam_arguments(flags: Sequence[str] = ()) -> list[str]:
    """Beam's command-line flags. A later flag overrides an earlier one."""
    return [_LOCAL, "--no_pipeline_type_check", *flags]
