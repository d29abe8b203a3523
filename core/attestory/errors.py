"""Errors that a user can act on, each with its exit code and HTTP status."""

lazy import traceback

lazy from attestory.masking.text import mask_text


class AttestoryError(Exception):
    exit_code = 1
    status = 500

    def __str__(self) -> str:
        """The message may quote a user's input, so the secrets in it are masked."""
        return mask_text(super().__str__())


class Unavailable(AttestoryError):
    """A read or write failed. This implies nothing about the ledger's integrity."""

    status = 503


class BadInput(AttestoryError):
    exit_code = 2
    status = 400


class NotFound(BadInput):
    status = 404


class KeyLocked(BadInput):
    """The key's passphrase is missing or incorrect."""


class NotAllowed(AttestoryError):
    exit_code = 3
    status = 403


class Unauthenticated(NotAllowed):
    status = 401


class Conflict(NotAllowed):
    """The request conflicts with an earlier change."""

    status = 409


class Overtaken(Conflict):
    """The value that a statement replaces changed between signing and submission."""


class Unverified(AttestoryError):
    """No external evidence attests the ledger, so it is read-only."""

    exit_code = 4
    status = 423


class Invalidated(AttestoryError):
    """Verification failed: the ledger is corrupt or contradicts the evidence."""

    exit_code = 5
    status = 423


def get_error_class(name: str) -> type[AttestoryError]:
    """Return the error class for a transmitted `name`, or AttestoryError if it is unknown."""
    error_class = globals().get(name)
    if isinstance(error_class, type) and issubclass(error_class, AttestoryError):
        return error_class
    return AttestoryError


def describe_exception(error: BaseException) -> str:
    """Return text about `error` that is safe to show and to log.

    The message and repr of an unexpected exception can quote its input, which may be a secret. It
    is therefore described only by its type and the source line that raised it.
    """
    if isinstance(error, AttestoryError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return (
            mask_text(f"{error.filename}: {error.strerror}") if error.filename else error.strerror
        )
    description = f"unexpected {type(error).__name__}"
    if frames := list(traceback.walk_tb(error.__traceback__)):
        frame, line_number = frames[-1]
        description += f" in {frame.f_globals.get('__name__')}, line {line_number}"
    return description
