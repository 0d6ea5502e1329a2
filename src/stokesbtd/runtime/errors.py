"""The one exception that users need to catch."""


class InputError(ValueError):
    """Bad input. The message is one sentence that gives the cause and the remedy.

    It names Python's keywords between backticks. The command line shows its own options in their place.
    """
