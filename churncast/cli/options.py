"""Arguments that several commands take."""

from typing import Annotated

import typer

ConfigPath = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML config file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as training.epochs=3."),
]
AsOf = Annotated[str | None, typer.Option(help="The day of the data, as YYYY-MM-DD.")]
DateFormat = Annotated[str | None, typer.Option(help="Such as %d/%m/%Y, if dates are ambiguous.")]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark, if numbers are ambiguous.")]
Json = Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")]
ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A model folder.")]
Customers = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The attributes, if the model has data.customers."),
]
BeamFlags = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[BEAM FLAGS]", help="Beam's own flags, such as --runner DataflowRunner."
    ),
]
# A command with Beam's flags lets options that it does not know through as arguments.
WITH_BEAM_FLAGS = {"ignore_unknown_options": True}
Events = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FILE", help="A table of events that the model was trained with."),
]
