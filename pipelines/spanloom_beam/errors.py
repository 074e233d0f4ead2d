"""The ways a whole run can end early. Bad input is not one of them: it goes to `rejected/`."""


class UsageError(Exception):
    """The call or the config is wrong, and nothing was done. Exit code 2."""


class RunFailed(Exception):
    """The run could not finish, and nothing was published. Exit code 1."""


class Interrupted(BaseException):
    """SIGINT or SIGTERM arrived. Exit code 1."""
